//! YAML as a tree that keeps lines and comments, and survives duplicate keys and undefined anchors.
//!
//! Only this file knows the parser.

use std::iter::Peekable;
use std::rc::Rc;

use foldhash::HashMap;
use granit_parser::{Event, Parser, ScalarStyle};

use super::builder::duplicate;
use super::comments::{self, Comments, CommentsByLine};
use super::{FileError, file};
use crate::formats::IndexMap;
use crate::parity::display::thousands;

pub const MERGE_KEY: &str = "<<";
/// Each takes some hundred bytes, however short it is in the file. A test of hip-tests has about 15.
const MAX_EVENTS: usize = 250_000;
const MAX_DEPTH: usize = 64;
/// In bytes, over all of a file's aliases. Nested aliases grow exponentially.
const MAX_EXPANDED: usize = 64 << 20;
const BYTES_PER_NODE: usize = 64;

type Anchors = HashMap<String, Node>;

/// The anchors that files may use without defining them.
#[derive(Default)]
pub struct SharedAnchors {
    anchors: Anchors,
    bytes: usize,
}

impl SharedAnchors {
    pub fn learn(&mut self, text: &str) -> Result<(), FileError> {
        let defined = parse(text, &Self::default())?.anchors;
        self.bytes += defined.values().map(|node| node.bytes).sum::<usize>();
        if self.bytes > MAX_EXPANDED {
            return Err(FileError::Invalid(
                1,
                format!("definitions expand to over {} MiB", MAX_EXPANDED >> 20),
            ));
        }
        self.anchors.extend(defined);
        Ok(())
    }
}

pub struct Document {
    pub root: Node,
    anchors: Anchors,
    pub warnings: Vec<(usize, String)>,
}

#[derive(Clone, Default)]
pub struct Node {
    pub line: usize,
    /// Those of the node's first line.
    pub comments: Rc<Comments>,
    pub defines_anchor: bool,
    pub value: Rc<Value>,
    /// With every alias expanded.
    bytes: usize,
    height: usize,
}

#[derive(Default)]
pub enum Value {
    #[default]
    Null,
    Text(String),
    List(Vec<Node>),
    /// Keys with their values, each key once.
    Map(Vec<(Node, Node)>),
    /// An alias whose anchor is in a file that was not given.
    Undefined(String),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &*self.value {
            Some(text.trim())
        } else {
            None
        }
    }

    pub fn pairs(&self) -> &[(Node, Node)] {
        if let Value::Map(pairs) = &*self.value {
            pairs
        } else {
            &[]
        }
    }

    /// The node itself, or all that nested lists hold.
    pub fn items(&self) -> Vec<&Node> {
        match &*self.value {
            Value::Null => Vec::new(),
            Value::List(items) => items.iter().flat_map(Node::items).collect(),
            _ => vec![self],
        }
    }

    pub fn texts(&self) -> Vec<String> {
        self.items()
            .into_iter()
            .filter_map(Node::text)
            .map(str::to_owned)
            .collect()
    }

    /// What `<<` merges into this mapping.
    pub fn merged(&self) -> Vec<&Node> {
        self.own(MERGE_KEY)
            .map(|(_, merged)| merged.items())
            .unwrap_or_default()
    }

    fn own(&self, key: &str) -> Option<&(Node, Node)> {
        self.pairs()
            .iter()
            .find(|(name, _)| name.text() == Some(key))
    }

    /// The key and its value, here or in what is merged in.
    pub fn field(&self, key: &str) -> Option<&(Node, Node)> {
        self.own(key).or_else(|| {
            self.merged()
                .into_iter()
                .find_map(|merged| merged.field(key))
        })
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.field(key).map(|(_, value)| value)
    }
}

/// All the nodes' comments as one text, each once.
pub fn comments<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> String {
    joined(nodes.into_iter().flat_map(|node| {
        [
            &node.comments.above,
            &node.comments.beside,
            &node.comments.within,
        ]
    }))
}

pub fn joined<'a>(comments: impl IntoIterator<Item = &'a String>) -> String {
    let mut seen = foldhash::HashSet::default();
    let distinct = comments
        .into_iter()
        .filter(|comment| !comment.is_empty() && seen.insert(*comment));
    distinct.map(String::as_str).collect::<Vec<_>>().join(" ")
}

/// Several documents read as one mapping, or as one list if none is a mapping.
pub fn parse(text: &str, shared: &SharedAnchors) -> Result<Document, FileError> {
    file::check_size(text, "YAML")?;
    let options = granit_parser::options! {
        emit_anchor_events: true,
        emit_unresolved_aliases: true,
        max_buffered_comment_events: 100_000,
    };
    let mut events = Vec::new();
    let mut found = HashMap::default();
    for (count, next) in Parser::new_from_str_with_options(text, options).enumerate() {
        let (event, span) = next.map_err(|error| {
            FileError::Invalid(
                error.marker().line(),
                format!("not valid YAML: {}", error.info()),
            )
        })?;
        let line = span.start.line();
        if count >= MAX_EVENTS {
            let cause = format!(
                "a YAML file can hold at most {} keys, values and comments",
                thousands(MAX_EVENTS)
            );
            return Err(FileError::Invalid(line, cause));
        }
        match event {
            Event::Comment { value, .. } => {
                found.insert(line, value.trim_matches(['#', '=', ' ', '\t']).to_owned());
            }
            Event::StreamStart { .. } | Event::StreamEnd { .. } => {}
            Event::DocumentStart { .. } | Event::DocumentEnd { .. } => {}
            event => events.push((event, line)),
        }
    }
    let mut builder = Builder {
        events: events.into_iter().peekable(),
        comments: comments::attach(text, &found, &["#"]),
        shared: &shared.anchors,
        anchor_names: HashMap::default(),
        anchors: Anchors::default(),
        expanded: 0,
        warnings: Vec::new(),
    };
    let mut pairs = Vec::new();
    let mut lists = Vec::new();
    while let Some(document) = builder.next(0)? {
        pairs.extend_from_slice(document.pairs());
        lists.extend(matches!(*document.value, Value::List(_)).then_some(document));
    }
    let value = if pairs.is_empty() {
        Value::List(lists)
    } else {
        builder.map(pairs)
    };
    let root = Node {
        value: Rc::new(value),
        ..Node::default()
    };
    Ok(Document {
        root,
        anchors: builder.anchors,
        warnings: builder.warnings,
    })
}

struct Builder<'a> {
    events: Peekable<std::vec::IntoIter<(Event<'a>, usize)>>,
    comments: CommentsByLine,
    shared: &'a Anchors,
    anchor_names: HashMap<usize, String>,
    anchors: Anchors,
    expanded: usize,
    warnings: Vec<(usize, String)>,
}

impl Builder<'_> {
    /// None at the end of a list, a mapping or the file.
    fn next(&mut self, depth: usize) -> Result<Option<Node>, FileError> {
        let Some((event, line)) = self.events.next() else {
            return Ok(None);
        };
        let too_deep = || FileError::Invalid(line, format!("nested more than {MAX_DEPTH} deep"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let mut anchor = None;
        if let Some((
            Event::Anchor {
                anchor_id, name, ..
            },
            _,
        )) = self
            .events
            .next_if(|(next, _)| matches!(next, Event::Anchor { .. }))
        {
            self.anchor_names.insert(anchor_id, name.to_string());
            anchor = Some(name.into_owned());
        }
        let node = match event {
            Event::Scalar { value, style, .. } => {
                let is_null = matches!(style, ScalarStyle::Plain { .. })
                    && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                node_with_size(if is_null {
                    Value::Null
                } else {
                    Value::Text(value.into_owned())
                })
            }
            Event::SequenceStart { .. } => node_with_size(Value::List(self.children(depth)?)),
            Event::MappingStart { .. } => {
                let mut children = self.children(depth)?.into_iter();
                node_with_size(
                    self.map(std::iter::from_fn(|| children.next().zip(children.next())).collect()),
                )
            }
            Event::Alias { anchor_id, .. } => self.alias(
                self.anchor_names
                    .get(&anchor_id)
                    .cloned()
                    .unwrap_or_default(),
                line,
            )?,
            Event::UnresolvedAlias { name, .. } => self.alias(name.into_owned(), line)?,
            _ => return Ok(None),
        };
        if node.height > MAX_DEPTH {
            return Err(too_deep());
        }
        let comments = self.comments.at(line);
        let node = Node {
            line,
            comments,
            defines_anchor: anchor.is_some(),
            ..node
        };
        self.anchors.extend(anchor.map(|name| (name, node.clone())));
        Ok(Some(node))
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Node>, FileError> {
        std::iter::from_fn(|| self.next(depth + 1).transpose()).collect()
    }

    fn alias(&mut self, name: String, line: usize) -> Result<Node, FileError> {
        let Some(node) = self.anchors.get(&name).or(self.shared.get(&name)).cloned() else {
            // hip-tests' levels are known by their names.
            if !name.starts_with("level_") {
                self.warnings.push((
                    line,
                    format!("*{name} is not defined; give the file that defines it too"),
                ));
            }
            return Ok(node_with_size(Value::Undefined(name)));
        };
        self.expanded += node.bytes;
        if self.expanded > MAX_EXPANDED {
            return Err(FileError::Invalid(
                line,
                format!("aliases expand to over {} MiB", MAX_EXPANDED >> 20),
            ));
        }
        Ok(node)
    }

    /// The last of a duplicated key wins, as in the loaders that the lists are written for.
    fn map(&mut self, pairs: Vec<(Node, Node)>) -> Value {
        let mut kept = IndexMap::default();
        for (key, value) in pairs {
            let name = key.text().unwrap_or_default();
            if let Some((earlier, _)) = kept.insert(name.to_owned(), (key.clone(), value)) {
                self.warnings
                    .push((key.line, duplicate(name, earlier.line, key.line)));
            }
        }
        Value::Map(kept.into_values().collect())
    }
}

fn node_with_size(value: Value) -> Node {
    let (own_bytes, children): (usize, Vec<&Node>) = match &value {
        Value::Null => (0, Vec::new()),
        Value::Text(text) | Value::Undefined(text) => (text.len(), Vec::new()),
        Value::List(items) => (0, items.iter().collect()),
        Value::Map(pairs) => (
            0,
            pairs.iter().flat_map(|(key, value)| [key, value]).collect(),
        ),
    };
    let bytes =
        BYTES_PER_NODE + own_bytes + children.iter().map(|child| child.bytes).sum::<usize>();
    let height = 1 + children
        .iter()
        .map(|child| child.height)
        .max()
        .unwrap_or_default();
    Node {
        value: Rc::new(value),
        bytes,
        height,
        ..Node::default()
    }
}
