//! Collects a test's output in bounded memory.

use super::DETAIL_BYTES;

/// Keeps the head and the tail of however much is pushed.
pub struct ClippedText {
    /// How many bytes are kept at each end.
    end_bytes: usize,
    bytes: Vec<u8>,
    dropped_bytes: u64,
}

impl Default for ClippedText {
    fn default() -> Self {
        Self::new(DETAIL_BYTES)
    }
}

impl ClippedText {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            end_bytes: max_bytes / 2,
            bytes: Vec::new(),
            dropped_bytes: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        // Dropping moves the tail, so it waits until there is twice as much as is kept.
        if self.bytes.len() > 2 * self.max_bytes() {
            self.drop_middle();
        }
    }

    pub fn push_line(&mut self, line: &str) {
        self.push(line.as_bytes());
        self.push(b"\n");
    }

    /// Returns the text, with a note where its middle was dropped, and starts again empty.
    pub fn take(&mut self) -> String {
        self.drop_middle();
        let text = if self.dropped_bytes == 0 {
            to_text(&self.bytes)
        } else {
            let (head, tail) = self.bytes.split_at(self.end_bytes);
            format!(
                "{}\n[… {} bytes left out …]\n{}",
                to_text(head),
                self.dropped_bytes,
                to_text(tail)
            )
        };
        self.clear();
        text
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.dropped_bytes = 0;
    }

    fn max_bytes(&self) -> usize {
        2 * self.end_bytes
    }

    fn drop_middle(&mut self) {
        if let Some(excess) = self.bytes.len().checked_sub(self.max_bytes()) {
            self.bytes.drain(self.end_bytes..self.end_bytes + excess);
            self.dropped_bytes += excess as u64;
        }
    }
}

/// A cut may fall inside a character. The strict check comes first because it is faster.
fn to_text(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => text.to_owned(),
        Err(_) => String::from_utf8_lossy(bytes).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_text_keeps_both_ends() {
        let mut clip = ClippedText::new(8);
        for piece in b"head-middle-middle-middle-tail".chunks(3) {
            clip.push(piece);
        }
        assert_eq!(clip.take(), "head\n[… 22 bytes left out …]\ntail");
    }
}
