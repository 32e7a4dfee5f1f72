//! Streams JSON straight from the file's buffer, so that records can borrow their text.

use std::borrow::Cow;
use std::io::BufRead;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{FileError, Result};
use crate::formats::source::Source;

/// The text ends inside a record.
pub const CUT: FileError = FileError::Truncated {
    syntax: "JSON",
    line: 1,
};

/// A string that is copied only if it has escapes, also inside an `Option`.
#[derive(Default, Deserialize, derive_more::Deref)]
#[serde(transparent)]
#[deref(forward)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// Reads a record whose keys come in a known order and spelling, several times faster than the parser.
/// Each step gives none if the text is otherwise, and the caller then turns to the parser.
pub struct Plain<'a>(pub &'a str);

impl<'a> Plain<'a> {
    /// Unlike `strip_prefix`, this always compiles to a comparison with a constant.
    #[inline(always)]
    pub fn expect(&mut self, text: &str) -> Option<()> {
        if self.0.as_bytes().get(..text.len())? != text.as_bytes() {
            return None;
        }
        self.0 = self.0.get(text.len()..)?;
        Some(())
    }

    /// A string without escapes. `opening` ends in its first quote.
    #[inline(always)]
    pub fn string(&mut self, opening: &str) -> Option<Text<'a>> {
        self.expect(opening)?;
        let (string, rest) = self
            .0
            .split_at(memchr::memchr2(b'"', b'\\', self.0.as_bytes())?);
        self.0 = rest;
        self.expect("\"")?;
        Some(Text(string.into()))
    }

    #[inline(always)]
    pub fn number(&mut self, opening: &str) -> Option<f64> {
        self.expect(opening)?;
        let (number, rest) = self
            .0
            .split_at(memchr::memchr2(b',', b'}', self.0.as_bytes())?);
        self.0 = rest;
        number.parse().ok()
    }

    /// Any value, read by the parser.
    pub fn value<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let (value, length) = value(self.0).ok()?;
        self.0 = &self.0[length..];
        Some(value)
    }
}

/// The text up to the end of its line, if that is near. A search without a bound could take quadratic time.
pub fn short_line(text: &str) -> Option<&str> {
    Some(&text[..memchr::memchr2(b'\n', b'\r', &text.as_bytes()[..text.len().min(4096)])?])
}

/// The value that the text begins with, and its length.
pub fn value<'a, T: Deserialize<'a>>(text: &'a str) -> Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    Ok((values.next().ok_or(CUT)??, values.byte_offset()))
}

pub fn skip(text: &str) -> Result<usize> {
    Ok(value::<IgnoredAny>(text)?.1)
}

/// A test's output. Python writes bytes that it could not decode as invalid escapes, which are then left as they are.
pub fn string(raw: Option<&RawValue>) -> String {
    let decode = |raw: &RawValue| {
        serde_json::from_str(raw.get())
            .unwrap_or_else(|_| raw.get().trim_matches('"').replace("\\n", "\n"))
    };
    raw.map(decode).unwrap_or_default()
}

pub fn seconds(raw: Option<&RawValue>) -> f64 {
    raw.and_then(|raw| raw.get().parse().ok())
        .unwrap_or_default()
}

/// Calls `read` with the text from each record on, and takes the record's length from it.
/// If `read` finds the text truncated, it must have changed nothing, since it is called again with more.
pub fn records(source: &mut Source<'_>, mut read: impl FnMut(&str) -> Result<usize>) -> Result {
    let mut wanted = 1;
    loop {
        let buffered = source.peek(wanted)?.len();
        let is_last = buffered < wanted;
        let text = if is_last {
            source.text()
        } else {
            parseable(source.text())
        };
        let mut rest = text.trim_ascii_start();
        let mut stop = Ok(());
        while !rest.is_empty() && stop.is_ok() {
            stop = read(rest).map(|length| rest = rest[length..].trim_ascii_start());
        }
        let used = text.len() - rest.len();
        source.consume(used);
        if used > 0 {
            source.mark();
        }
        match stop {
            // Growing by a share keeps the time for a long record linear. Near the size limit the share is small.
            Ok(()) | Err(FileError::Truncated { .. }) if !is_last => {
                let left = buffered - used;
                wanted = (4 * left).min(32 << 20).max(left + left / 4) + 1;
            }
            _ => return stop.map_err(|error| at_line(error, source.line_number())),
        }
    }
}

/// Leaves out a last line or number that may go on in the next buffer.
fn parseable(text: &str) -> &str {
    let end = memchr::memrchr2(b'\n', b'\r', text.as_bytes()).map_or(text.len(), |at| at + 1);
    text[..end].trim_end_matches(['+', '-', '.', 'e', 'E'])
}

/// The parser counts lines from the start of its record, which is on line `first`.
fn at_line(error: FileError, first: u64) -> FileError {
    match error {
        FileError::Truncated { syntax, line } => FileError::Truncated {
            syntax,
            line: first + line - 1,
        },
        FileError::Json(error) => {
            let (message, line) = (error.to_string(), first + error.line() as u64 - 1);
            let why = message
                .rsplit_once(" at line ")
                .map_or(&*message, |(why, _)| why);
            FileError::Invalid(format!("is not valid: {why} at line {line}"))
        }
        other => other,
    }
}

/// Where a value lies in a large object.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub key: &'a str,
    /// Its key in an inner object, else empty.
    pub member: &'a str,
}

/// Reads one large object, or several joined. `read` gets each key with its value, or with each item of its list.
/// For the keys in `opened` it gets each member of the inner object.
pub fn fields(
    source: &mut Source<'_>,
    opened: &[&str],
    mut read: impl FnMut(Field<'_>, &str) -> Result<usize>,
) -> Result {
    let mut key: Option<String> = None;
    let mut member = String::new();
    let mut is_in_object = false;
    let mut awaits_member = false;
    let mut depth = 0;
    records(source, |text| {
        match (text.as_bytes()[0], depth, &key) {
            (b'{', 0, _) | (b'[', 1, Some(_)) => depth += 1,
            (b'{', 1, Some(key)) if opened.contains(&key.as_str()) => {
                (depth, is_in_object, awaits_member) = (2, true, true)
            }
            (_, 0, _) => return Err(FileError::Invalid("has other text after its JSON".into())),
            (b'}', 1, None) | (b']', 2, _) => (depth, key) = (depth - 1, None),
            (b'}', 2, _) if awaits_member => {
                (depth, key, is_in_object, awaits_member) = (1, None, false, false)
            }
            (b',' | b':', ..) => {}
            (_, _, None) => {
                let (name, length) = value(text)?;
                key = Some(name);
                member.clear();
                return Ok(length);
            }
            _ if awaits_member => {
                let (name, length): (Text<'_>, _) = value(text)?;
                (*name).clone_into(&mut member);
                awaits_member = false;
                return Ok(length);
            }
            _ if text.bytes().all(|byte| b"0123456789+-.eE".contains(&byte)) => return Err(CUT),
            (_, _, Some(name)) => {
                let length = read(
                    Field {
                        key: name,
                        member: &member,
                    },
                    text,
                )?;
                key.take_if(|_| depth == 1);
                awaits_member = is_in_object;
                return Ok(length);
            }
        }
        Ok(1)
    })?;
    if depth == 0 {
        Ok(())
    } else {
        Err(at_line(CUT, source.line_number()))
    }
}
