//! One file as a stream of valid UTF-8, whatever it was saved as.

use std::borrow::Cow;
use std::io::{self, BufRead, Cursor, Read};

use encoding_rs::{CoderResult, Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// How much of a file is looked at to tell its format.
pub const HEAD_BYTES: usize = 16 * 1024;
const DECLARATION_BYTES: usize = 200;
const BUFFER: usize = 64 * 1024;
/// Parsers hold one tag, line or record at a time. The largest real one seen had 146 kB.
const MAX_TOKEN_BYTES: usize = 64 << 20;

pub struct Source<'a> {
    reader: &'a mut dyn Read,
    undecoded: Vec<u8>,
    /// Chosen by the first bytes.
    decoder: Option<Decoder>,
    ended: bool,
    text: String,
    at: usize,
    lines_before: u64,
    since_mark: usize,
}

/// Appends `length` bytes, or fewer if the input ends first. Gives their number.
pub fn read_more(reader: &mut dyn Read, buffer: &mut Vec<u8>, length: usize) -> io::Result<usize> {
    buffer.reserve(length);
    reader.take(length as u64).read_to_end(buffer)
}

/// A reader made of a closure.
pub struct ReadFn<F>(pub F);

impl<F: FnMut(&mut [u8]) -> io::Result<usize>> Read for ReadFn<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0(buffer)
    }
}

/// The first bytes of a stream, and the whole stream again.
pub fn peeked<R: Read>(mut reader: R, length: usize) -> io::Result<(Vec<u8>, impl Read)> {
    let mut head = Vec::new();
    read_more(&mut reader, &mut head, length)?;
    Ok((head.clone(), Cursor::new(head).chain(reader)))
}

/// By the byte order mark, else by the zero bytes of UTF-16, else by an XML declaration.
pub fn encoding(head: &[u8]) -> &'static Encoding {
    let declaration = || regex::bytes::regex!(r#"^\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)"#);
    match head {
        _ if let Some((marked, _)) = Encoding::for_bom(head) => marked,
        [1..=127, 0, 1..=127, 0, ..] => UTF_16LE,
        [0, 1..=127, 0, 1..=127, ..] => UTF_16BE,
        // A declaration that is readable as ASCII is not UTF-16, whatever it says.
        _ if head.starts_with(br#"<?xml version="1.0" encoding="utf-8"?>"#) => UTF_8,
        _ => (declaration()
            .captures(&head[..head.len().min(DECLARATION_BYTES)])
            .and_then(|found| Encoding::for_label(&found[1])))
        .map_or(UTF_8, Encoding::output_encoding),
    }
}

impl<'a> Source<'a> {
    pub fn new(reader: &'a mut dyn Read) -> Self {
        let (undecoded, text) = (vec![0; BUFFER], String::new());
        Self {
            reader,
            undecoded,
            decoder: None,
            ended: false,
            text,
            at: 0,
            lines_before: 0,
            since_mark: 0,
        }
    }

    /// At least `length` bytes, unless the file ends first.
    #[inline]
    pub fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        while self.text.len() - self.at < length && !self.ended {
            self.refill()?;
        }
        Ok(&self.text.as_bytes()[self.at..])
    }

    /// What [`Self::peek`] has shown. Empty in the middle of a letter.
    #[inline]
    pub fn text(&self) -> &str {
        self.text.get(self.at..).unwrap_or_default()
    }

    /// Consumes whole letters that [`Self::peek`] has shown, and gives them.
    #[inline]
    pub fn take_text(&mut self, length: usize) -> &str {
        self.at += length;
        self.text.get(self.at - length..self.at).unwrap_or_default()
    }

    /// Starts a new token: the size limit counts from here.
    pub fn mark(&mut self) {
        self.since_mark = 0;
    }

    pub fn line_number(&self) -> u64 {
        self.lines_before
            + memchr::memchr_iter(b'\n', &self.text.as_bytes()[..self.at]).count() as u64
            + 1
    }

    /// The next line without its ending, cut to `max_bytes`. None at the end of the file.
    #[inline]
    pub fn line<'s>(
        &'s mut self,
        spare: &'s mut Vec<u8>,
        max_bytes: usize,
    ) -> io::Result<Option<Cow<'s, str>>> {
        let text = self.text().as_bytes();
        match memchr::memchr2(b'\n', b'\r', text) {
            Some(end) if end + 1 < text.len() && end <= max_bytes => {
                let ending = if matches!(text[end..], [b'\r', b'\n', ..]) {
                    2
                } else {
                    1
                };
                Ok(Some(self.take_text(end + ending)[..end].into()))
            }
            _ => Ok(self
                .copy_line(spare, max_bytes)?
                .then(|| String::from_utf8_lossy(spare))),
        }
    }

    /// For a line that goes on in the next buffer. False at the end of the file.
    fn copy_line(&mut self, line: &mut Vec<u8>, max_bytes: usize) -> io::Result<bool> {
        line.clear();
        let mut any = false;
        loop {
            self.mark();
            let text = self.peek(1)?;
            if text.is_empty() {
                return Ok(any);
            }
            any = true;
            let end = memchr::memchr2(b'\n', b'\r', text);
            let available = text.len();
            line.extend_from_slice(&text[..end.unwrap_or(available).min(max_bytes - line.len())]);
            self.consume(end.unwrap_or(available));
            if end.is_some() {
                let ending = if self.peek(2)?.starts_with(b"\r\n") {
                    2
                } else {
                    1
                };
                self.consume(ending);
                return Ok(true);
            }
        }
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        if self.since_mark > MAX_TOKEN_BYTES {
            return Err(io::Error::other(format!(
                "one tag or record is over {} MiB long",
                MAX_TOKEN_BYTES >> 20
            )));
        }
        self.lines_before = self.line_number() - 1;
        let used = self.text.floor_char_boundary(self.at);
        self.text.drain(..used);
        self.at -= used;
        let read = fill(self.reader, &mut self.undecoded)?;
        self.ended = read < BUFFER;
        let mut rest = &self.undecoded[..read];
        let decoder = self
            .decoder
            .get_or_insert_with(|| encoding(rest).new_decoder_with_bom_removal());
        let before = self.text.len();
        loop {
            self.text.reserve(rest.len() + 16);
            let (result, decoded, _) = decoder.decode_to_string(rest, &mut self.text, self.ended);
            rest = &rest[decoded..];
            if result == CoderResult::InputEmpty {
                self.since_mark += self.text.len() - before;
                return Ok(());
            }
        }
    }
}

/// Fills the buffer, unless the input ends first. Gives the number of bytes read.
fn fill(reader: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match reader.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.peek(1)?.read(buffer)?;
        self.consume(read);
        Ok(read)
    }
}

impl BufRead for Source<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1)
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.at += amount;
    }
}
