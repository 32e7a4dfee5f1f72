//! A forgiving XML stream. quick-xml reads the tags that are not plain; text is skipped here, so any amount takes no memory.
//! Entities other than XML's own are left as written, so none is ever fetched or expanded.

use std::borrow::Cow;
use std::io::{self, BufRead};

use quick_xml::Reader;
use quick_xml::errors::{Error, IllFormedError};
use quick_xml::events::Event;
use quick_xml::events::attributes::Attributes;

use super::plain_tag::{Attribute, PlainTag};
use super::{FileError, Result};
use crate::formats::source::Source;
use crate::formats::text::{self, ClippedText};

const MAX_DEPTH: usize = 2000;
const MAX_NAME_BYTES: usize = 1000;
const CDATA: &[u8] = b"<![CDATA[";

pub struct Xml<'a> {
    reader: Reader<Source<'a>>,
    buffer: Vec<u8>,
    plain: PlainTag,
    /// The last tag that quick-xml read.
    parsed: String,
    open: Vec<Element>,
    /// Those of the open elements, joined.
    names: String,
    /// An empty element's end is given like any other.
    pending_close: bool,
}

struct Element {
    name_start: usize,
    /// quick-xml has not seen it, and so need not see its end.
    is_plain: bool,
}

pub enum Node<'a> {
    Open(Tag<'a>),
    Close,
    /// A comment or a declaration.
    Other,
    End,
}

#[derive(Clone, Copy)]
pub struct Tag<'a> {
    /// With its brackets if it is plain.
    text: &'a str,
    plain: Option<&'a PlainTag>,
}

impl<'a> Tag<'a> {
    /// From what stands between the brackets.
    pub fn new(content: &'a str) -> Self {
        Self {
            text: content,
            plain: None,
        }
    }

    pub fn content(self) -> &'a str {
        if self.plain.is_some() {
            self.text.trim_matches(['<', '/', '>'])
        } else {
            self.text
        }
    }

    /// Without its namespace.
    #[inline]
    pub fn name(self) -> &'a str {
        match self.plain {
            Some(plain) => &self.text[1..plain.name_end],
            None => self
                .whole_name()
                .split_once(':')
                .map_or(self.whole_name(), |(_, name)| name),
        }
    }

    fn whole_name(self) -> &'a str {
        self.text
            .split([' ', '\t', '\r', '\n'])
            .next()
            .unwrap_or_default()
    }

    /// Gives each attribute's key and value, still escaped.
    #[inline]
    pub fn attributes(self, mut each: impl FnMut(&[u8], &'a str)) -> Result {
        let Some(plain) = self.plain else {
            return self.parse_attributes(&mut each);
        };
        for Attribute { key, value } in &plain.attributes {
            each(
                &self.text.as_bytes()[key.clone()],
                self.text.get(value.clone()).unwrap_or_default(),
            );
        }
        Ok(())
    }

    fn parse_attributes(self, each: &mut dyn FnMut(&[u8], &'a str)) -> Result {
        let malformed = |_| {
            FileError::Invalid(format!(
                "has a malformed attribute in a <{}> tag",
                self.name()
            ))
        };
        for attribute in Attributes::new(self.text, self.whole_name().len()).with_checks(false) {
            let attribute = attribute.map_err(malformed)?;
            if let Cow::Borrowed(value) = attribute.value {
                each(attribute.key.0.as_bytes(), value);
            }
        }
        Ok(())
    }

    /// The values of the wanted attributes, still escaped.
    pub fn raw<const N: usize>(self, wanted: [&str; N]) -> Result<[Option<&'a str>; N]> {
        let mut values = [None; N];
        self.attributes(|key, value| {
            if let Some(at) = wanted.iter().position(|name| name.as_bytes() == key) {
                values[at] = Some(value);
            }
        })?;
        Ok(values)
    }

    /// The text that one of its values stands for.
    #[inline(always)]
    pub fn unescape(self, value: &'a str) -> Cow<'a, str> {
        if self.plain.is_some_and(|plain| !plain.has_entities) {
            value.into()
        } else {
            unescape(value)
        }
    }

    /// The values of the wanted attributes; empty where one is absent.
    pub fn values<const N: usize>(self, wanted: [&str; N]) -> Result<[String; N]> {
        Ok(self
            .raw(wanted)?
            .map(|value| self.unescape(value.unwrap_or_default()).into_owned()))
    }
}

impl<'a> Xml<'a> {
    pub fn new(source: Source<'a>) -> Self {
        let mut reader = Reader::from_reader(source);
        // quick-xml sees only some of the tags, so their ends are checked here.
        reader.config_mut().check_end_names = false;
        reader.config_mut().allow_unmatched_ends = true;
        let (buffer, plain, parsed, open, names) = Default::default();
        Self {
            reader,
            buffer,
            plain,
            parsed,
            open,
            names,
            pending_close: false,
        }
    }

    pub fn depth(&self) -> usize {
        self.open.len() + usize::from(self.pending_close)
    }

    #[inline]
    pub fn next(&mut self) -> Result<Node<'_>> {
        if std::mem::take(&mut self.pending_close) {
            Ok(Node::Close)
        } else {
            self.next_keeping(None)
        }
    }

    /// Skips the rest of the element that was just opened.
    pub fn skip(&mut self) -> Result {
        self.finish_element(None)
    }

    /// The text in the rest of the element that was just opened.
    pub fn text(&mut self, clip: &mut ClippedText) -> Result<String> {
        self.finish_element(Some(clip))?;
        Ok(unescape(&clip.take()).into_owned())
    }

    fn finish_element(&mut self, mut clip: Option<&mut ClippedText>) -> Result {
        if std::mem::take(&mut self.pending_close) {
            return Ok(());
        }
        let depth = self.open.len();
        while self.open.len() >= depth
            && !matches!(self.next_keeping(clip.as_deref_mut())?, Node::End)
        {
            self.pending_close = false;
        }
        Ok(())
    }

    fn next_keeping(&mut self, clip: Option<&mut ClippedText>) -> Result<Node<'_>> {
        skip_text(self.reader.get_mut(), clip)?;
        let text = self.reader.get_ref().text().as_bytes();
        if let [b'<', b'/', end @ ..] = text {
            if let Some(&Element {
                name_start,
                is_plain: true,
            }) = self.open.last()
                && let Some([b'>', after @ ..]) =
                    end.strip_prefix(&self.names.as_bytes()[name_start..])
            {
                let length = text.len() - after.len();
                self.reader.get_mut().consume(length);
                self.open.pop();
                self.names.truncate(name_start);
                return Ok(Node::Close);
            }
        } else if let Some(length) = self.plain.read(text)
            && self.plain.name_end <= MAX_NAME_BYTES
            && self.open.len() < MAX_DEPTH
        {
            let tag = Tag {
                text: self.reader.get_mut().take_text(length),
                plain: Some(&self.plain),
            };
            self.pending_close = self.plain.is_empty;
            if !self.pending_close {
                self.open.push(Element {
                    name_start: self.names.len(),
                    is_plain: true,
                });
                self.names.push_str(tag.name());
            }
            return Ok(Node::Open(tag));
        }
        self.next_from_parser()
    }

    fn next_from_parser(&mut self) -> Result<Node<'_>> {
        self.buffer.clear();
        let event = self.reader.read_event_into(&mut self.buffer);
        let line = || self.reader.get_ref().line_number();
        self.pending_close = matches!(event, Ok(Event::Empty(_)));
        let error = match event {
            Ok(Event::Start(tag) | Event::Empty(tag)) => {
                if self.open.len() >= MAX_DEPTH || tag.name().0.len() > MAX_NAME_BYTES {
                    let why = format!(
                        "nests over {MAX_DEPTH} elements deep, or has an overlong tag name, at line {}",
                        line()
                    );
                    return Err(FileError::Invalid(why));
                }
                if !self.pending_close {
                    self.open.push(Element {
                        name_start: self.names.len(),
                        is_plain: false,
                    });
                    self.names.push_str(tag.name().0);
                }
                self.parsed.clear();
                self.parsed.extend([tag.name().0, tag.attributes_raw()]);
                return Ok(Node::Open(Tag::new(&self.parsed)));
            }
            Ok(Event::End(tag)) => {
                let found = tag.name().0;
                Error::IllFormed(
                    match self
                        .open
                        .pop()
                        .map(|element| self.names.split_off(element.name_start))
                    {
                        Some(expected) if expected == found => return Ok(Node::Close),
                        Some(expected) => IllFormedError::MismatchedEndTag {
                            expected,
                            found: found.into(),
                        },
                        None => IllFormedError::UnmatchedEndTag(found.into()),
                    },
                )
            }
            Ok(Event::Eof) if self.open.is_empty() => return Ok(Node::End),
            Ok(Event::Eof) => return Err(truncated(line())),
            Ok(_) => return Ok(Node::Other),
            Err(error) => error,
        };
        let line = line();
        Err(match error {
            Error::Syntax(_) if self.reader.get_mut().peek(1).is_ok_and(<[u8]>::is_empty) => {
                truncated(line)
            }
            Error::Io(error) => io::Error::other(error).into(),
            error => FileError::Xml {
                line,
                why: text::message(&error.to_string()),
            },
        })
    }
}

fn truncated(line: u64) -> FileError {
    FileError::Truncated {
        syntax: "XML",
        line,
    }
}

/// Moves on to the next tag. What goes into `clip` is escaped alike, CDATA too.
#[inline]
fn skip_text(source: &mut Source<'_>, mut clip: Option<&mut ClippedText>) -> io::Result<()> {
    loop {
        source.mark();
        let text = source.peek(CDATA.len())?;
        let length = match text {
            [b'<', b'!', ..] if text.starts_with(CDATA) => {
                source.consume(CDATA.len());
                skip_cdata(source, clip.as_deref_mut())?;
                continue;
            }
            [] | [b'<', ..] => return Ok(()),
            _ => memchr::memchr(b'<', text).unwrap_or(text.len()),
        };
        if let Some(clip) = &mut clip {
            clip.push(&text[..length]);
        }
        source.consume(length);
    }
}

fn skip_cdata(source: &mut Source<'_>, mut clip: Option<&mut ClippedText>) -> io::Result<()> {
    loop {
        source.mark();
        let text = source.peek(3)?;
        let end = memchr::memmem::find(text, b"]]>");
        let is_last = text.len() < 3;
        // The last two bytes may begin the end marker.
        let length = end.unwrap_or(if is_last { text.len() } else { text.len() - 2 });
        if let Some(clip) = &mut clip {
            for piece in text[..length].split_inclusive(|&byte| byte == b'&') {
                clip.push(piece);
                clip.push(if piece.ends_with(b"&") { b"amp;" } else { b"" });
            }
        }
        source.consume(end.map_or(length, |end| end + 3));
        if end.is_some() || is_last {
            return Ok(());
        }
    }
}

/// Unlike a conforming parser this takes `&#27;` and a bare `&`, which runners do write.
#[inline]
fn unescape(text: &str) -> Cow<'_, str> {
    if memchr::memchr(b'&', text.as_bytes()).is_none() {
        return Cow::Borrowed(text);
    }
    let resolve = |entity: &str| match entity.strip_prefix('#') {
        Some(number) => char::from_u32(match number.strip_prefix(['x', 'X']) {
            Some(hex) => u32::from_str_radix(hex, 16).ok()?,
            None => number.parse().ok()?,
        }),
        None => quick_xml::escape::resolve_xml_entity(entity)?
            .chars()
            .next(),
    };
    let mut pieces = text.split('&');
    let mut plain = String::with_capacity(text.len());
    plain.push_str(pieces.next().unwrap_or_default());
    for piece in pieces {
        let resolved = piece
            .split_once(';')
            .and_then(|(entity, rest)| Some((resolve(entity)?, rest)));
        let (letter, rest) = resolved.unwrap_or(('&', piece));
        plain.push(letter);
        plain.push_str(rest);
    }
    Cow::Owned(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_cuts_read_a_tag_as_quick_xml_does() {
        let tags = [
            r#"<testcase name="a" time="1"/>"#,
            r#"<testcase name="a/>b" time="1" />"#,
            r#"<testcase name='a"/>"b' time="1"/>"#,
            r#"<testcase name="it's" x-y="2"  time = "1"/>"#,
            "<testcase time=\"1\"\n\tname=\"größe\"/>",
            r#"<testcase name="a"time="1"/>"#,
            r#"<testcase name="a" name="b" time=""></testcase>"#,
        ];
        for text in tags {
            let (Event::Empty(tag) | Event::Start(tag)) =
                Reader::from_str(text).read_event().unwrap()
            else {
                panic!("{text}")
            };
            let last = |key| {
                tag.attributes()
                    .with_checks(false)
                    .map(Result::unwrap)
                    .filter(|one| one.key.0 == key)
                    .last()
            };
            let want = ["name", "time"].map(|key| last(key).unwrap().value.into_owned());
            let mut bytes = text.as_bytes();
            let mut xml = Xml::new(Source::new(&mut bytes));
            let Node::Open(tag) = xml.next().unwrap() else {
                panic!("{text}")
            };
            assert_eq!(
                (tag.name(), tag.values(["name", "time"]).unwrap()),
                ("testcase", want)
            );
            assert!(
                matches!(xml.next(), Ok(Node::Close)) && matches!(xml.next(), Ok(Node::End)),
                "{text}"
            );
        }
    }

    #[test]
    fn ends_are_checked_whoever_reads_the_tags() {
        let problem = |text: &str| {
            let mut bytes = text.as_bytes();
            let mut xml = Xml::new(Source::new(&mut bytes));
            loop {
                match xml.next() {
                    Ok(Node::End) => return None,
                    Ok(_) => {}
                    Err(error) => return Some(error.to_string()),
                }
            }
        };
        assert_eq!(problem("<a><b x='1'><c></c ></b><d/></a>"), None);
        for text in [
            "<a><b></a></b>",
            "<a x='1'></b>",
            "<a></ab>",
            "<a></a></a>",
            "<a><b></b>",
        ] {
            assert!(problem(text).is_some(), "{text}");
        }
    }
}
