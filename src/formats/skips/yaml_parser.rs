//! Parses YAML into the tree of `yaml`. Duplicate keys and undefined anchors are only warnings.
//!
//! No other file knows which parser is used.

use std::iter::Peekable;
use std::rc::Rc;

use foldhash::HashMap;
use granit_parser::{Event, Parser, ScalarStyle};
use itertools::Itertools;

use super::builder::{Warning, duplicate_key_warning};
use super::comments::{self, CommentsByLine};
use super::yaml::{Node, Value};
use super::{FileError, file};
use crate::formats::{IndexMap, MIB};
use crate::parity::display::thousands;

/// An event takes some hundred bytes, however short it is in the file. One test of hip-tests has
/// about 15 events.
const MAX_EVENTS: usize = 250_000;
const MAX_DEPTH: usize = 64;
/// The limit for all of a file's aliases together. Nested aliases grow exponentially.
const MAX_EXPANDED_BYTES: usize = 64 * MIB;

type Anchors = HashMap<String, Node>;

/// The anchors that files may use without defining them.
#[derive(Default)]
pub struct SharedAnchors {
    anchors: Anchors,
    expanded_bytes: usize,
}

impl SharedAnchors {
    /// Adds the anchors that a file defines.
    pub fn learn(&mut self, text: &str) -> Result<(), FileError> {
        let document = parse(text, &Self::default())?;
        for node in document.anchors.values() {
            self.expanded_bytes += node.expanded_bytes;
        }
        if self.expanded_bytes > MAX_EXPANDED_BYTES {
            return Err(expands_too_much(1, "definitions"));
        }
        self.anchors.extend(document.anchors);
        Ok(())
    }
}

/// A parsed file.
pub struct Document {
    pub root: Node,
    pub warnings: Vec<Warning>,
    anchors: Anchors,
}

/// Parses a file. Several documents read as one mapping, or as one list if none is a mapping.
pub fn parse(text: &str, shared: &SharedAnchors) -> Result<Document, FileError> {
    file::check_size(text, "YAML")?;
    let (events, comments) = read_events(text)?;
    let mut builder = TreeBuilder {
        events: events.into_iter().peekable(),
        comments,
        shared_anchors: &shared.anchors,
        anchor_names: HashMap::default(),
        anchors: Anchors::default(),
        expanded_bytes: 0,
        warnings: Vec::new(),
    };

    let mut pairs = Vec::new();
    let mut lists = Vec::new();
    while let Some(document) = builder.next_node(0)? {
        pairs.extend_from_slice(document.pairs());
        if document.is_list() {
            lists.push(document);
        }
    }
    let value = if pairs.is_empty() {
        Value::List(lists)
    } else {
        builder.mapping(pairs)
    };

    let root = Node {
        value: Rc::new(value),
        ..Node::default()
    };
    Ok(Document {
        root,
        warnings: builder.warnings,
        anchors: builder.anchors,
    })
}

struct EventOnLine<'a> {
    event: Event<'a>,
    line: usize,
}

/// Returns the events that make up the tree, and the file's comments.
fn read_events(text: &str) -> Result<(Vec<EventOnLine<'_>>, CommentsByLine), FileError> {
    let options = granit_parser::options! {
        emit_anchor_events: true,
        emit_unresolved_aliases: true,
        max_buffered_comment_events: 100_000,
    };
    let mut events = Vec::new();
    let mut found_comments = HashMap::default();
    for (index, parsed) in Parser::new_from_str_with_options(text, options).enumerate() {
        let (event, span) = parsed.map_err(|error| {
            let problem = format!("not valid YAML: {}", error.info());
            FileError::invalid(error.marker().line(), problem)
        })?;
        let line = span.start.line();
        if index >= MAX_EVENTS {
            let limit = thousands(MAX_EVENTS);
            let problem = format!("a YAML file can hold at most {limit} keys, values and comments");
            return Err(FileError::invalid(line, problem));
        }

        match event {
            Event::Comment { value, .. } => {
                found_comments.insert(line, comments::trim_hash_comment(&value).to_owned());
            }
            Event::StreamStart { .. } | Event::StreamEnd { .. } => {}
            Event::DocumentStart { .. } | Event::DocumentEnd { .. } => {}
            event => events.push(EventOnLine { event, line }),
        }
    }
    Ok((events, comments::attach(text, &found_comments, &["#"])))
}

struct TreeBuilder<'a> {
    events: Peekable<std::vec::IntoIter<EventOnLine<'a>>>,
    comments: CommentsByLine,
    shared_anchors: &'a Anchors,
    /// By the parser's id for the anchor.
    anchor_names: HashMap<usize, String>,
    anchors: Anchors,
    /// The size of all the aliases so far.
    expanded_bytes: usize,
    warnings: Vec<Warning>,
}

impl TreeBuilder<'_> {
    /// Builds the next node. Returns None at the end of a list, a mapping or the file.
    fn next_node(&mut self, depth: usize) -> Result<Option<Node>, FileError> {
        let Some(EventOnLine { event, line }) = self.events.next() else {
            return Ok(None);
        };
        check_depth(depth, line)?;
        let anchor = self.take_anchor();

        let mut node = match event {
            Event::Scalar { value, style, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                if is_plain && matches!(&*value, "" | "~" | "null" | "Null" | "NULL") {
                    Node::new(Value::Null)
                } else {
                    Node::new(Value::Text(value.into_owned()))
                }
            }
            Event::SequenceStart { .. } => Node::new(Value::List(self.children(depth)?)),
            Event::MappingStart { .. } => {
                let pairs = self.children(depth)?.into_iter().tuples().collect();
                Node::new(self.mapping(pairs))
            }
            Event::Alias { anchor_id, .. } => {
                let name = self.anchor_names.get(&anchor_id).cloned();
                self.resolve_alias(name.unwrap_or_default(), line)?
            }
            Event::UnresolvedAlias { name, .. } => self.resolve_alias(name.into_owned(), line)?,
            _ => return Ok(None),
        };
        // Aliases can make the tree deeper than the file is nested.
        check_depth(node.height, line)?;

        node.line = line;
        node.comments = self.comments.at(line);
        node.defines_anchor = anchor.is_some();
        if let Some(name) = anchor {
            self.anchors.insert(name, node.clone());
        }
        Ok(Some(node))
    }

    /// Returns the name of a node's anchor. Its event follows the event that starts the node.
    fn take_anchor(&mut self) -> Option<String> {
        let next = self.events.peek()?;
        let Event::Anchor {
            anchor_id, name, ..
        } = &next.event
        else {
            return None;
        };
        let name = name.to_string();
        self.anchor_names.insert(*anchor_id, name.clone());
        self.events.next();
        Some(name)
    }

    /// Builds the nodes up to the end of the list or mapping that has just started.
    fn children(&mut self, depth: usize) -> Result<Vec<Node>, FileError> {
        let mut children = Vec::new();
        while let Some(child) = self.next_node(depth + 1)? {
            children.push(child);
        }
        Ok(children)
    }

    fn resolve_alias(&mut self, name: String, line: usize) -> Result<Node, FileError> {
        let anchored = self.anchors.get(&name).or(self.shared_anchors.get(&name));
        let Some(node) = anchored.cloned() else {
            // hip-tests' levels need no definitions, since their names say what they are.
            if !name.starts_with("level_") {
                let message = format!("*{name} is not defined; give the file that defines it too");
                self.warnings.push(Warning { line, message });
            }
            return Ok(Node::new(Value::Undefined(name)));
        };

        self.expanded_bytes += node.expanded_bytes;
        if self.expanded_bytes > MAX_EXPANDED_BYTES {
            return Err(expands_too_much(line, "aliases"));
        }
        Ok(node)
    }

    /// Builds a mapping. The last of a duplicated key wins, as in the lists' own loaders.
    fn mapping(&mut self, pairs: Vec<(Node, Node)>) -> Value {
        let mut pairs_by_name = IndexMap::default();
        for (key, value) in pairs {
            let name = key.text().unwrap_or_default().to_owned();
            let line = key.line;
            if let Some((earlier_key, _)) = pairs_by_name.insert(name.clone(), (key, value)) {
                let message = duplicate_key_warning(&name, earlier_key.line, line);
                self.warnings.push(Warning { line, message });
            }
        }
        Value::Map(pairs_by_name.into_values().collect())
    }
}

fn check_depth(depth: usize, line: usize) -> Result<(), FileError> {
    if depth > MAX_DEPTH {
        let problem = format!("nested more than {MAX_DEPTH} deep");
        return Err(FileError::invalid(line, problem));
    }
    Ok(())
}

fn expands_too_much(line: usize, subject: &str) -> FileError {
    let limit = MAX_EXPANDED_BYTES / MIB;
    FileError::invalid(line, format!("{subject} expand to over {limit} MiB"))
}
