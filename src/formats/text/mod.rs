//! Makes text from files safe to store and show.

use std::borrow::Cow;

use regex::regex;

use super::fields;
use crate::parity::Span;
use crate::parity::stable_hash;

const NAME_BYTES: usize = 2000;
const MESSAGE_BYTES: usize = 1000;
pub const DETAIL_BYTES: usize = 16 * 1024;

/// Several times faster than `contains` with a letter.
#[inline]
pub fn has(text: &str, ascii: u8) -> bool {
    memchr::memchr(ascii, text.as_bytes()).is_some()
}

/// `==` calls `memcmp` even for empty strings, whose dangling pointers make its vector loads very slow.
#[inline]
pub fn is_same(one: &str, other: &str) -> bool {
    one.len() == other.len() && (one.is_empty() || one == other)
}

/// Removes colour codes, also as pytest and CTest spell them in XML, and the hidden notes of CI systems.
pub fn without_colours(text: &str) -> Cow<'_, str> {
    if !has(text, b'\x1b') && !text.contains("x1B") {
        return Cow::Borrowed(text);
    }
    let codes = regex!(
        r"\x1b\[8mha:[^\x1b]*|(?:\x1b|#x1B|\[NON-XML-CHAR-0x1B\])\[[0-?]*[ -/]*[@-~]|\x1b[\]_][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\(B"
    );
    codes.replace_all(text, "")
}

/// No terminal codes, and no control characters but tabs and line feeds.
pub fn plain(text: &str) -> String {
    let text = without_colours(text)
        .replace("\r\n", "\n")
        .replace('\r', "\n");
    text.replace(
        |letter: char| letter.is_control() && letter != '\n' && letter != '\t',
        "",
    )
    .trim()
    .to_owned()
}

pub fn message(text: &str) -> String {
    head_and_tail(plain(text), MESSAGE_BYTES)
}

pub fn detail(text: &str) -> String {
    head_and_tail(plain(text), DETAIL_BYTES + 100)
}

fn head_and_tail(text: String, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text;
    }
    let head = text.floor_char_boundary(max_bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 2);
    format!("{} […] {}", &text[..head], &text[tail..])
}

/// Control characters are spelled out and a very long name ends in a hash, so different names stay different.
#[inline]
pub fn name(text: &str) -> Cow<'_, str> {
    if has_suspect_byte(text.as_bytes()) || text.len() > NAME_BYTES {
        clean_name(text).into()
    } else {
        text.into()
    }
}

/// False if the text has no control characters.
pub fn has_suspect_byte(text: &[u8]) -> bool {
    // Without an early exit this compiles to vector instructions. 0xC2 opens the C1 controls.
    let any = |bytes: &[u8]| {
        bytes.iter().fold(false, |found, &byte| {
            found | (byte < 0x20) | (byte == 0x7f) | (byte == 0xc2)
        })
    };
    match text.last_chunk::<16>() {
        Some(last) => text
            .as_chunks::<16>()
            .0
            .iter()
            .fold(any(last), |found, block| found | any(block)),
        None => any(text),
    }
}

fn clean_name(text: &str) -> String {
    let mut clean = String::new();
    for letter in without_colours(text).chars().take(NAME_BYTES + 1) {
        if letter.is_control() {
            clean.extend(letter.escape_default())
        } else {
            clean.push(letter)
        }
    }
    if clean.len() > NAME_BYTES {
        clean.truncate(clean.floor_char_boundary(NAME_BYTES - 20));
        clean += &format!("…{:016x}", stable_hash(text.as_bytes()));
    }
    clean
}

/// Seconds as runners write them: `0.25`, `1.7e-05`, `0s`, `2,405.5`, `0,750`, `1.234,5`.
pub fn millis(seconds: &str) -> Option<u64> {
    if let [
        whole @ b'0'..=b'9',
        b'.',
        a @ b'0'..=b'9',
        b @ b'0'..=b'9',
        c @ b'0'..=b'9',
    ] = *seconds.as_bytes()
    {
        return Some(
            [whole, a, b, c]
                .iter()
                .fold(0, |millis, digit| millis * 10 + u64::from(digit - b'0')),
        );
    }
    let seconds = seconds.parse::<f64>().ok().or_else(|| {
        let bare = seconds
            .trim()
            .trim_end_matches('s')
            .replace([' ', '\'', '\u{a0}', '\u{202f}'], "");
        let comma_is_decimal = bare.matches(',').count() == 1 && bare.rfind(',') > bare.rfind('.');
        if comma_is_decimal {
            bare.replace('.', "").replace(',', ".")
        } else {
            bare.replace(',', "")
        }
        .parse()
        .ok()
    })?;
    millis_of(seconds)
}

/// The time in which a runner certainly ran. `timestamp` is its start, unless `is_end`.
pub fn span(timestamp: &str, millis: u64, is_end: bool) -> Option<Span> {
    // Some runners date everything at the epoch.
    let time = fields::time("timestamp", timestamp)
        .ok()
        .filter(|time| time.year() > 1970)?;
    let length = i64::try_from(millis).ok()?;
    let start = (time.unix_timestamp_nanos() / 1_000_000) as i64 - if is_end { length } else { 0 };
    let cut_off = if timestamp.contains('.') { 0 } else { 1000 };
    Some(Span {
        start: start + cut_off,
        end: start.checked_add(length)?,
    })
}

/// Cheap enough to compute for every name, and the same on every machine. Zero for an empty one.
pub fn checksum(name: &str) -> u32 {
    let word = |bytes: &[u8]| {
        bytes
            .iter()
            .fold(0, |word, &byte| word << 8 | u64::from(byte))
    };
    let (words, rest) = name.as_bytes().as_chunks::<8>();
    let mix =
        |sum: u64, word: u64| (sum.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (words
        .iter()
        .map(|bytes| u64::from_le_bytes(*bytes))
        .fold(word(rest), mix)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        >> 32) as u32
}

/// None for what no test can have taken: a clock that jumped must not wreck every sum.
pub fn millis_of(seconds: f64) -> Option<u64> {
    (0.0..=f64::from(u32::MAX) / 1000.0)
        .contains(&seconds)
        .then_some((seconds * 1000.0 + 0.5) as u64)
}

/// Keeps the head and the tail of however much is pushed.
pub struct ClippedText {
    half: usize,
    bytes: Vec<u8>,
    dropped: u64,
}

impl Default for ClippedText {
    fn default() -> Self {
        Self::new(DETAIL_BYTES)
    }
}

impl ClippedText {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            half: max_bytes / 2,
            bytes: Vec::new(),
            dropped: 0,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        if self.bytes.len() > 4 * self.half {
            self.drop_middle();
        }
    }

    pub fn push_line(&mut self, line: &str) {
        self.push(line.as_bytes());
        self.push(b"\n");
    }

    /// Gives the text, and leaves the clip empty.
    pub fn take(&mut self) -> String {
        self.drop_middle();
        let (head, tail) = self.bytes.split_at(if self.dropped > 0 {
            self.half
        } else {
            self.bytes.len()
        });
        let mut text = str::from_utf8(head).map_or_else(
            |_| String::from_utf8_lossy(head).into_owned(),
            str::to_owned,
        );
        if self.dropped > 0 {
            text += &format!(
                "\n[… {} bytes left out …]\n{}",
                self.dropped,
                String::from_utf8_lossy(tail)
            );
        }
        self.clear();
        text
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.dropped = 0;
    }

    fn drop_middle(&mut self) {
        if let Some(excess) = self.bytes.len().checked_sub(2 * self.half) {
            self.bytes.drain(self.half..self.half + excess);
            self.dropped += excess as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_in_any_locale() {
        let cases = [
            ("2,405.5", 2_405_500),
            ("0,750", 750),
            ("1.234,5", 1_234_500),
            ("0.", 0),
            ("7.025", 7025),
            ("1.5s", 1500),
            (" 2e-3", 2),
        ];
        assert!(cases.iter().all(|(text, want)| millis(text) == Some(*want)));
        assert!(
            ["", "NaN", "-1", "inf", "1e30"]
                .iter()
                .all(|text| millis(text).is_none())
        );
    }

    #[test]
    fn text_loses_its_control_characters() {
        assert_eq!(
            message("\x1b[31mbad\x1b[0m\0 #x1B[1mnews\r\nhere "),
            "bad news\nhere"
        );
        assert_eq!(name("a\0b\n"), "a\\u{0}b\\n");
    }

    #[test]
    fn long_names_stay_distinct_and_long_text_keeps_both_ends() {
        let long = "é".repeat(3000);
        assert_ne!(name(&format!("{long}a")), name(&format!("{long}b")));
        assert!(name(&long).len() <= NAME_BYTES);
        let mut clip = ClippedText::new(8);
        "head-middle-middle-middle-tail"
            .as_bytes()
            .chunks(3)
            .for_each(|piece| clip.push(piece));
        assert_eq!(clip.take(), "head\n[… 22 bytes left out …]\ntail");
    }
}
