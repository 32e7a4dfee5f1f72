//! A forgiving stream of XML elements.
//!
//! Most tags are read by [`plain_tag`], and the others by quick-xml. Neither sees every tag, so
//! this module checks that each end tag matches its start tag.

mod content;
mod plain_tag;
mod tag;
#[cfg(test)]
mod tests;

use std::io::{self, BufRead};
use std::mem::take;

use quick_xml::Reader;
use quick_xml::errors::{Error, IllFormedError};
use quick_xml::events::Event;

use self::plain_tag::PlainTag;
pub use self::tag::Tag;
use super::{FileError, Result};
use crate::formats::source::Source;
use crate::formats::text::{self, ClippedText};

const MAX_DEPTH: usize = 2000;
const MAX_NAME_BYTES: usize = 1000;

pub enum Node<'a> {
    Open(Tag<'a>),
    /// The end of an element, also of an empty one such as `<a/>`.
    Close,
    /// A comment or a declaration.
    Other,
    /// The end of the file.
    End,
}

pub struct Xml<'a> {
    parser: Reader<Source<'a>>,
    parser_buffer: Vec<u8>,
    /// The content of the last start tag that quick-xml read.
    parsed_tag: String,
    /// The layout of the last plain tag.
    plain_tag: PlainTag,
    open: OpenElements,
    /// The last node was an empty element, so the next one is its [`Node::Close`].
    pending_close: bool,
}

/// The stack of elements whose end tag is yet to come.
#[derive(Default)]
struct OpenElements {
    elements: Vec<Element>,
    /// Their names, joined, so that an element needs no allocation of its own.
    names: String,
}

struct Element {
    /// Where its name begins in [`OpenElements::names`].
    name_start: usize,
    opened_by: Tokenizer,
}

#[derive(PartialEq)]
enum Tokenizer {
    Plain,
    /// quick-xml keeps a stack too, so it must see the end of each element that it opened.
    QuickXml,
}

impl<'a> Xml<'a> {
    pub fn new(source: Source<'a>) -> Self {
        let mut parser = Reader::from_reader(source);
        parser.config_mut().check_end_names = false;
        parser.config_mut().allow_unmatched_ends = true;
        Self {
            parser,
            parser_buffer: Vec::new(),
            parsed_tag: String::new(),
            plain_tag: PlainTag::default(),
            open: OpenElements::default(),
            pending_close: false,
        }
    }

    /// Returns how many elements have been opened and not closed.
    pub fn depth(&self) -> usize {
        self.open.depth() + usize::from(self.pending_close)
    }

    /// Returns the next node, and skips any text before it.
    #[inline]
    pub fn next(&mut self) -> Result<Node<'_>> {
        if take(&mut self.pending_close) {
            return Ok(Node::Close);
        }
        self.read_node(None)
    }

    /// Skips the rest of the element that was just opened.
    pub fn skip(&mut self) -> Result {
        self.finish_element(None)
    }

    /// Returns the text in the rest of the element that was just opened, cut to fit `clip`.
    pub fn text(&mut self, clip: &mut ClippedText) -> Result<String> {
        self.finish_element(Some(clip))?;
        Ok(content::unescape(&clip.take()).into_owned())
    }

    fn finish_element(&mut self, mut clip: Option<&mut ClippedText>) -> Result {
        if take(&mut self.pending_close) {
            return Ok(());
        }
        let depth = self.open.depth();
        while self.open.depth() >= depth {
            if let Node::End = self.read_node(clip.as_deref_mut())? {
                break;
            }
            self.pending_close = false;
        }
        Ok(())
    }

    /// Reads the next node. The text before it goes into `clip`, if there is one.
    fn read_node(&mut self, clip: Option<&mut ClippedText>) -> Result<Node<'_>> {
        content::read_up_to_tag(self.parser.get_mut(), clip)?;
        let text = self.parser.get_ref().text().as_bytes();

        if let Some(length) = self.open.length_of_plain_end_tag(text) {
            self.parser.get_mut().consume(length);
            self.open.pop();
            return Ok(Node::Close);
        }

        if let Some(length) = self.plain_tag.read(text)
            && self.open.has_room_for(self.plain_tag.name_end)
        {
            let tag = Tag::plain(self.parser.get_mut().take_text(length), &self.plain_tag);
            self.pending_close = self.plain_tag.is_empty;
            if !self.pending_close {
                self.open.push(tag.name(), Tokenizer::Plain);
            }
            return Ok(Node::Open(tag));
        }

        self.read_node_with_parser()
    }

    fn read_node_with_parser(&mut self) -> Result<Node<'_>> {
        self.parser_buffer.clear();
        let event = match self.parser.read_event_into(&mut self.parser_buffer) {
            Ok(event) => event,
            Err(error) => return Err(describe(error, self.parser.get_mut())),
        };
        let source = self.parser.get_mut();
        self.pending_close = matches!(event, Event::Empty(_));

        match event {
            Event::Start(tag) | Event::Empty(tag) => {
                let name = tag.name().0;
                if !self.open.has_room_for(name.len()) {
                    return Err(past_limits(source));
                }
                if !self.pending_close {
                    self.open.push(name, Tokenizer::QuickXml);
                }
                self.parsed_tag.clear();
                self.parsed_tag.extend([name, tag.attributes_raw()]);
                Ok(Node::Open(Tag::new(&self.parsed_tag)))
            }
            Event::End(tag) => match self.open.close(tag.name().0) {
                Ok(()) => Ok(Node::Close),
                Err(error) => Err(describe(Error::IllFormed(error), source)),
            },
            Event::Eof if self.open.depth() == 0 => Ok(Node::End),
            Event::Eof => Err(truncated(source)),
            _ => Ok(Node::Other),
        }
    }
}

impl OpenElements {
    fn depth(&self) -> usize {
        self.elements.len()
    }

    /// Returns true if one more element, with a name of this length, is within the limits.
    fn has_room_for(&self, name_length: usize) -> bool {
        self.depth() < MAX_DEPTH && name_length <= MAX_NAME_BYTES
    }

    fn push(&mut self, name: &str, opened_by: Tokenizer) {
        self.elements.push(Element {
            name_start: self.names.len(),
            opened_by,
        });
        self.names.push_str(name);
    }

    fn pop(&mut self) {
        if let Some(element) = self.elements.pop() {
            self.names.truncate(element.name_start);
        }
    }

    /// Closes the innermost element, which must have this name.
    fn close(&mut self, name: &str) -> Result<(), IllFormedError> {
        let Some(element) = self.elements.last() else {
            return Err(IllFormedError::UnmatchedEndTag(name.into()));
        };
        let expected = &self.names[element.name_start..];
        if name != expected {
            return Err(IllFormedError::MismatchedEndTag {
                expected: expected.into(),
                found: name.into(),
            });
        }
        self.pop();
        Ok(())
    }

    /// Returns the length of `</name>`, if the text begins with just that for the innermost
    /// element, and that element's start tag was plain.
    fn length_of_plain_end_tag(&self, text: &[u8]) -> Option<usize> {
        let rest = text.strip_prefix(b"</")?;
        let element = self.elements.last()?;
        if element.opened_by != Tokenizer::Plain {
            return None;
        }
        let name = &self.names.as_bytes()[element.name_start..];
        let rest = rest.strip_prefix(name)?.strip_prefix(b">")?;
        Some(text.len() - rest.len())
    }
}

/// Turns an error of quick-xml into one that names its line.
fn describe(error: Error, source: &mut Source<'_>) -> FileError {
    match error {
        Error::Io(error) => io::Error::other(error).into(),
        Error::Syntax(_) if is_at_end(source) => truncated(source),
        error => FileError::Xml {
            line: source.line_number(),
            why: text::message(&error.to_string()),
        },
    }
}

fn is_at_end(source: &mut Source<'_>) -> bool {
    matches!(source.peek(1), Ok([]))
}

fn truncated(source: &Source<'_>) -> FileError {
    FileError::Truncated {
        syntax: "XML",
        line: source.line_number(),
    }
}

fn past_limits(source: &Source<'_>) -> FileError {
    let line = source.line_number();
    FileError::Invalid(format!(
        "nests over {MAX_DEPTH} elements deep, or has an overlong tag name, at line {line}"
    ))
}
