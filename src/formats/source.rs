//! One file as a stream of valid UTF-8, whatever encoding it was saved in.

use std::borrow::Cow;
use std::io::{self, BufRead, Cursor, Read};

use encoding_rs::{CoderResult, Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::{KIB, MIB};

/// How much of a file is looked at to detect its format.
pub const HEAD_BYTES: usize = 16 * KIB;
/// How much of a file is searched for an XML declaration.
const DECLARATION_BYTES: usize = 200;
const BUFFER_BYTES: usize = 64 * KIB;
/// Room for at least one more character, so that every call of the decoder makes progress.
const DECODER_SPARE_BYTES: usize = 16;
/// Parsers hold one tag, line or record at a time. The largest real one seen had 146 kB.
const MAX_TOKEN_BYTES: usize = 64 * MIB;

/// A buffered reader that decodes to UTF-8, counts lines, and limits the size of a token.
pub struct Source<'a> {
    reader: &'a mut dyn Read,
    undecoded: Vec<u8>,
    /// None until the first bytes have shown the encoding.
    decoder: Option<Decoder>,
    reader_has_ended: bool,
    /// The decoded text that is in memory.
    text: String,
    /// How much of `text` has been consumed.
    position: usize,
    /// The number of line feeds before `text`.
    lines_before: u64,
    bytes_since_mark: usize,
}

impl<'a> Source<'a> {
    pub fn new(reader: &'a mut dyn Read) -> Self {
        Self {
            reader,
            undecoded: vec![0; BUFFER_BYTES],
            decoder: None,
            reader_has_ended: false,
            text: String::new(),
            position: 0,
            lines_before: 0,
            bytes_since_mark: 0,
        }
    }

    /// Returns at least `length` bytes without consuming them, or fewer at the end of the file.
    #[inline]
    pub fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        while self.text.len() - self.position < length && !self.reader_has_ended {
            self.refill()?;
        }
        Ok(&self.text.as_bytes()[self.position..])
    }

    /// Returns what [`Self::peek`] has shown, as text. It is empty in the middle of a character.
    #[inline]
    pub fn text(&self) -> &str {
        self.text.get(self.position..).unwrap_or_default()
    }

    /// Consumes and returns `length` bytes of what [`Self::peek`] has shown.
    ///
    /// They must be whole characters.
    #[inline]
    pub fn take_text(&mut self, length: usize) -> &str {
        let start = self.position;
        self.position += length;
        self.text.get(start..self.position).unwrap_or_default()
    }

    /// Starts a new token: the size limit counts from here.
    pub fn mark(&mut self) {
        self.bytes_since_mark = 0;
    }

    /// Returns the line of the next byte, counted from 1.
    pub fn line_number(&self) -> u64 {
        let consumed = &self.text.as_bytes()[..self.position];
        let line_feeds = memchr::memchr_iter(b'\n', consumed).count() as u64;
        self.lines_before + line_feeds + 1
    }

    /// Returns the next line without its ending and cut to `max_bytes`, or None at the file's end.
    ///
    /// A line that is not wholly in the buffer is put together in `spare`.
    #[inline]
    pub fn line<'s>(
        &'s mut self,
        spare: &'s mut Vec<u8>,
        max_bytes: usize,
    ) -> io::Result<Option<Cow<'s, str>>> {
        let text = self.text().as_bytes();
        // The byte after the line's end must be in the buffer too, to tell `\r` from `\r\n`.
        if let Some(end) = memchr::memchr2(b'\n', b'\r', text)
            && end + 1 < text.len()
            && end <= max_bytes
        {
            let length_with_ending = end + line_ending_length(&text[end..]);
            let line = &self.take_text(length_with_ending)[..end];
            return Ok(Some(line.into()));
        }

        if self.copy_line(spare, max_bytes)? {
            Ok(Some(String::from_utf8_lossy(spare)))
        } else {
            Ok(None)
        }
    }

    /// Copies the next line, across as many buffers as it takes. Returns false if there is none.
    fn copy_line(&mut self, line: &mut Vec<u8>, max_bytes: usize) -> io::Result<bool> {
        line.clear();
        let mut has_line = false;
        loop {
            self.mark();
            let text = self.peek(1)?;
            if text.is_empty() {
                return Ok(has_line);
            }
            has_line = true;

            let line_end = memchr::memchr2(b'\n', b'\r', text);
            let length = line_end.unwrap_or(text.len());
            let kept_length = length.min(max_bytes - line.len());
            line.extend_from_slice(&text[..kept_length]);
            self.consume(length);

            if line_end.is_some() {
                let ending_length = line_ending_length(self.peek(2)?);
                self.consume(ending_length);
                return Ok(true);
            }
        }
    }

    /// Drops the consumed text, and decodes one more buffer of the file.
    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        if self.bytes_since_mark > MAX_TOKEN_BYTES {
            let limit = MAX_TOKEN_BYTES / MIB;
            let problem = format!("one tag or record is over {limit} MiB long");
            return Err(io::Error::other(problem));
        }

        self.lines_before = self.line_number() - 1;
        let consumed = self.text.floor_char_boundary(self.position);
        self.text.drain(..consumed);
        self.position -= consumed;

        let bytes_read = fill(self.reader, &mut self.undecoded)?;
        self.reader_has_ended = bytes_read < BUFFER_BYTES;
        let mut rest = &self.undecoded[..bytes_read];
        let decoder = self
            .decoder
            .get_or_insert_with(|| encoding(rest).new_decoder_with_bom_removal());

        let length_before = self.text.len();
        loop {
            self.text.reserve(rest.len() + DECODER_SPARE_BYTES);
            let (result, bytes_decoded, _had_errors) =
                decoder.decode_to_string(rest, &mut self.text, self.reader_has_ended);
            rest = &rest[bytes_decoded..];
            if result == CoderResult::InputEmpty {
                break;
            }
        }
        self.bytes_since_mark += self.text.len() - length_before;
        Ok(())
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes_read = self.peek(1)?.read(buffer)?;
        self.consume(bytes_read);
        Ok(bytes_read)
    }
}

impl BufRead for Source<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1)
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.position += amount;
    }
}

/// Returns the length of the line ending with which `text` starts.
#[inline]
fn line_ending_length(text: &[u8]) -> usize {
    match text {
        [b'\r', b'\n', ..] => 2,
        _ => 1,
    }
}

/// Returns the encoding that a file's first bytes show. The default is UTF-8.
pub fn encoding(head: &[u8]) -> &'static Encoding {
    if let Some((encoding, _)) = Encoding::for_bom(head) {
        return encoding;
    }
    // In UTF-16, every second byte of ASCII text is zero.
    match head {
        [1..=127, 0, 1..=127, 0, ..] => UTF_16LE,
        [0, 1..=127, 0, 1..=127, ..] => UTF_16BE,
        _ => declared_encoding(head).unwrap_or(UTF_8),
    }
}

/// Returns the encoding that an XML declaration names.
fn declared_encoding(head: &[u8]) -> Option<&'static Encoding> {
    // The most common declaration needs no regular expression.
    if head.starts_with(br#"<?xml version="1.0" encoding="utf-8"?>"#) {
        return Some(UTF_8);
    }
    let declaration = regex::bytes::regex!(r#"^\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)"#);
    let captures = declaration.captures(&head[..head.len().min(DECLARATION_BYTES)])?;
    let declared = Encoding::for_label(&captures[1])?;
    // This turns UTF-16 into UTF-8: a declaration that is readable as ASCII is not in UTF-16.
    Some(declared.output_encoding())
}

/// Appends `length` bytes, or fewer if the input ends first. Returns their number.
pub fn read_more(reader: &mut dyn Read, buffer: &mut Vec<u8>, length: usize) -> io::Result<usize> {
    buffer.reserve(length);
    reader.take(length as u64).read_to_end(buffer)
}

/// Returns the first bytes of a stream, and a reader of the whole stream from its start.
pub fn peeked<R: Read>(mut reader: R, length: usize) -> io::Result<(Vec<u8>, impl Read)> {
    let mut head = Vec::new();
    read_more(&mut reader, &mut head, length)?;
    let whole_stream = Cursor::new(head.clone()).chain(reader);
    Ok((head, whole_stream))
}

/// Fills the buffer, unless the input ends first. Returns the number of bytes read.
fn fill(reader: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match reader.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(bytes_read) => filled += bytes_read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// A reader made of a closure.
pub struct ReadFn<F>(pub F);

impl<F: FnMut(&mut [u8]) -> io::Result<usize>> Read for ReadFn<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0(buffer)
    }
}
