//! Reads JSON files of any size in bounded memory.
//!
//! A reader walks through the large lists and objects of its file with [`JsonStream`], and serde
//! parses the records inside them, such as one test. A record is parsed straight from the file's
//! buffer, so it can borrow its text.

use std::borrow::Cow;
use std::io::BufRead;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use super::{FileError, Result};
use crate::formats::source::Source;
use crate::formats::text;

/// The error for text that ends inside a record. The stream corrects its line number.
pub const TRUNCATED_RECORD: FileError = FileError::Truncated {
    syntax: "JSON",
    line: 1,
};

/// Beyond this size the buffer grows slowly, so that it ends close to the limit on one record.
const FAST_GROWTH_BYTES: usize = 32 * 1024 * 1024;

/// A string that is copied only if it has escapes. A plain `Cow` inside an `Option` always is.
#[derive(Default, Deserialize, derive_more::Deref)]
#[serde(transparent)]
#[deref(forward)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A position in a JSON file.
pub struct JsonStream<'a> {
    source: Source<'a>,
    /// How many bytes from the position on are buffered and safe to parse.
    available: usize,
    /// The buffer holds all the rest of the file.
    is_last_buffer: bool,
}

impl<'a> JsonStream<'a> {
    pub fn new(source: Source<'a>) -> Self {
        Self {
            source,
            available: 0,
            is_last_buffer: false,
        }
    }

    /// Reads the rest of the file as records that follow one another. See [`Self::record`].
    pub fn records(&mut self, mut read: impl FnMut(&str) -> Result<usize>) -> Result {
        while self.peek_byte()?.is_some() {
            self.record(&mut read)?;
        }
        Ok(())
    }

    /// Reads the rest of the file as one object, or as several that were joined end to end.
    /// Returns their number. See [`Self::object`].
    pub fn documents(
        &mut self,
        mut read_member: impl FnMut(&mut Self, &str) -> Result,
    ) -> Result<usize> {
        let mut count = 0;
        while let Some(first_byte) = self.peek_byte()? {
            if first_byte != b'{' {
                return Err(FileError::Invalid("has other text after its JSON".into()));
            }
            self.object(&mut read_member)?;
            count += 1;
        }
        Ok(count)
    }

    /// Reads an object. `read_member` is given each key, and must read or skip its value.
    pub fn object(&mut self, mut read_member: impl FnMut(&mut Self, &str) -> Result) -> Result {
        let mut key = String::new();
        self.items(b'{', b'}', |stream| {
            stream.record(|text| {
                let (parsed, length) = parse::<Text<'_>>(text)?;
                key.replace_range(.., &parsed);
                Ok(length)
            })?;
            stream.expect(b':')?;
            read_member(stream, &key)
        })
    }

    /// Reads a list. `read_item` is called at each item, and must read or skip it.
    pub fn list(&mut self, read_item: impl FnMut(&mut Self) -> Result) -> Result {
        self.items(b'[', b']', read_item)
    }

    /// Reads a list of records. See [`Self::record`].
    pub fn list_of_records(&mut self, mut read: impl FnMut(&str) -> Result<usize>) -> Result {
        self.list(|stream| stream.record(&mut read))
    }

    /// Reads one record. `read` is given the text from the record on, and returns its length.
    ///
    /// If `read` finds the text truncated, it is called again with more. It must therefore
    /// change nothing until it has parsed the whole record.
    pub fn record(&mut self, mut read: impl FnMut(&str) -> Result<usize>) -> Result {
        self.next_byte()?;
        loop {
            match read(self.text()) {
                Ok(length) => {
                    self.consume(length);
                    return Ok(());
                }
                Err(FileError::Truncated { .. }) if !self.is_last_buffer => self.grow_buffer()?,
                Err(error) => return Err(self.locate(error)),
            }
        }
    }

    /// Reads a small value that borrows nothing.
    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.next_byte()?;
        loop {
            match parse(self.text()) {
                Ok((value, length)) => {
                    self.consume(length);
                    return Ok(value);
                }
                Err(FileError::Truncated { .. }) if !self.is_last_buffer => self.grow_buffer()?,
                Err(error) => return Err(self.locate(error)),
            }
        }
    }

    /// Skips a value. A list or an object is skipped item by item, so it may be of any length.
    pub fn skip(&mut self) -> Result {
        match self.next_byte()? {
            b'[' => self.list(Self::skip_record),
            b'{' => self.object(|stream, _key| stream.skip_record()),
            _ => self.skip_record(),
        }
    }

    fn skip_record(&mut self) -> Result {
        self.value::<IgnoredAny>()?;
        Ok(())
    }

    /// Reads the items that stand between two brackets, with commas between them.
    fn items(
        &mut self,
        opening: u8,
        closing: u8,
        mut read_item: impl FnMut(&mut Self) -> Result,
    ) -> Result {
        self.expect(opening)?;
        if self.accept(closing)? {
            return Ok(());
        }
        loop {
            read_item(self)?;
            if self.accept(closing)? {
                return Ok(());
            }
            if !self.accept(b',')? {
                return Err(self.syntax_error("a list or an object lacks a comma".into()));
            }
        }
    }

    /// Consumes this punctuation mark if it comes next, and returns whether it did.
    fn accept(&mut self, mark: u8) -> Result<bool> {
        let is_next = self.next_byte()? == mark;
        if is_next {
            self.consume(1);
        }
        Ok(is_next)
    }

    fn expect(&mut self, mark: u8) -> Result {
        if self.accept(mark)? {
            return Ok(());
        }
        Err(self.syntax_error(format!("expected `{}`", char::from(mark))))
    }

    fn syntax_error(&self, why: String) -> FileError {
        FileError::Json {
            why,
            line: self.source.line_number(),
            is_wrong_shape: false,
        }
    }

    /// Like [`Self::peek_byte`], for a place where the file must go on.
    fn next_byte(&mut self) -> Result<u8> {
        match self.peek_byte()? {
            Some(byte) => Ok(byte),
            None => Err(self.locate(TRUNCATED_RECORD)),
        }
    }

    /// Skips white space, and returns the byte after it. Returns None at the end of the file.
    fn peek_byte(&mut self) -> Result<Option<u8>> {
        loop {
            let rest = self.text().trim_ascii_start();
            let first_byte = rest.bytes().next();
            let spaces = self.available - rest.len();
            if spaces > 0 {
                self.consume(spaces);
            }
            if first_byte.is_some() || self.is_last_buffer {
                return Ok(first_byte);
            }
            self.grow_buffer()?;
        }
    }

    fn text(&self) -> &str {
        &self.source.text()[..self.available]
    }

    /// Moves on, and starts the count for the limit on one record's size afresh.
    fn consume(&mut self, length: usize) {
        self.source.consume(length);
        self.source.mark();
        self.available -= length;
    }

    /// Buffers more of the file. Growing by a factor keeps the time for a long record linear.
    fn grow_buffer(&mut self) -> Result {
        let buffered = self.source.text().len();
        let fast_growth = (4 * buffered).min(FAST_GROWTH_BYTES);
        let slow_growth = buffered + buffered / 4;
        let wanted = fast_growth.max(slow_growth) + 1;

        self.is_last_buffer = self.source.peek(wanted)?.len() < wanted;
        self.available = if self.is_last_buffer {
            self.source.text().len()
        } else {
            without_unfinished_end(self.source.text()).len()
        };
        Ok(())
    }

    /// Turns a line number within the current record into one within the file.
    fn locate(&self, mut error: FileError) -> FileError {
        if let FileError::Truncated { line, .. } | FileError::Json { line, .. } = &mut error {
            *line += self.source.line_number();
            *line -= 1;
        }
        error
    }
}

/// Leaves out a last line or number, which may go on in the next buffer.
fn without_unfinished_end(text: &str) -> &str {
    match memchr::memrchr2(b'\n', b'\r', text.as_bytes()) {
        Some(line_end) => &text[..=line_end],
        None => text.trim_end_matches(is_part_of_number),
    }
}

fn is_part_of_number(letter: char) -> bool {
    matches!(letter, '0'..='9' | '+' | '-' | '.' | 'e' | 'E')
}

/// Parses the value that the text begins with. Returns it and its length.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<(T, usize)> {
    // No report ends in a bare number, but serde would call one such as `1.` invalid.
    if text.chars().all(is_part_of_number) {
        return Err(TRUNCATED_RECORD);
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let Some(value) = values.next() else {
        return Err(TRUNCATED_RECORD);
    };
    Ok((value?, values.byte_offset()))
}

/// Decodes what a test printed. Returns an empty string if the value is absent.
///
/// Python writes bytes that it could not decode as invalid escapes. Those are left as they are.
pub fn decode_output(raw: Option<&RawValue>) -> String {
    let Some(raw) = raw else {
        return String::new();
    };
    match serde_json::from_str(raw.get()) {
        Ok(output) => output,
        Err(_) => raw.get().trim_matches('"').replace("\\n", "\n"),
    }
}

/// Converts seconds that are written as a number or as a string.
///
/// They are taken raw, since a `serde_json::Value` of any shape takes many times its size.
pub fn millis(seconds: &RawValue) -> Option<u64> {
    text::millis(seconds.get().trim_matches('"'))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the numbers in the lists named `numbers`, and skips every other member.
    fn read_numbers(json: &str) -> Result<Vec<f64>> {
        let mut bytes = json.as_bytes();
        let mut numbers = Vec::new();
        JsonStream::new(Source::new(&mut bytes)).documents(|stream, key| {
            if key != "numbers" {
                return stream.skip();
            }
            stream.list(|stream| {
                numbers.push(stream.value()?);
                Ok(())
            })
        })?;
        Ok(numbers)
    }

    #[test]
    fn a_buffer_may_end_anywhere() {
        let members = r#""other":{"a":[1.5e3,true]},"numbers":[-12.5e1,1234]"#;
        let count = 1400;
        for padding in 0..=members.len() + 2 {
            let json = " ".repeat(padding) + &format!("{{{members}}}").repeat(count);
            assert_eq!(read_numbers(&json).unwrap(), [-125.0, 1234.0].repeat(count));
        }
    }

    #[test]
    fn a_file_that_is_cut_anywhere_is_truncated() {
        let json = r#"{"other": 1.5e3, "numbers": [-12.5, 3], "last": {"a": "b"}}"#;
        for length in 1..json.len() {
            let result = read_numbers(&json[..length]);
            assert!(
                matches!(result, Err(FileError::Truncated { line: 1, .. })),
                "{length}: {result:?}"
            );
        }
    }

    #[test]
    fn an_error_names_its_line_in_the_file() {
        let error = read_numbers("{\n\"numbers\": [1\n2]}").unwrap_err();
        assert_eq!(
            error.to_string(),
            "is not valid: a list or an object lacks a comma at line 3"
        );

        let error = read_numbers("{\n\"other\": [{\n\"a\": nil}]}").unwrap_err();
        assert_eq!(error.to_string(), "is not valid: expected ident at line 3");
    }
}
