//! YAML as a tree that keeps lines and comments. `yaml_parser` builds it.

use std::rc::Rc;

use itertools::Itertools;

use super::comments::Comments;

/// The key whose value is merged into the mapping that has it.
pub const MERGE_KEY: &str = "<<";
/// What a node is taken to cost in memory, apart from its text.
const BYTES_PER_NODE: usize = 64;

#[derive(Clone, Default)]
pub struct Node {
    pub line: usize,
    /// The comments about the node's first line.
    pub comments: Rc<Comments>,
    pub defines_anchor: bool,
    /// An alias shares its anchor's value.
    pub value: Rc<Value>,
    /// The node's size with every alias in it expanded.
    pub expanded_bytes: usize,
    /// The number of levels from this node down to its deepest value.
    pub height: usize,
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
    /// Returns a node that has its size and height, but no line or comments yet.
    pub fn new(value: Value) -> Self {
        let mut expanded_bytes = BYTES_PER_NODE;
        let mut children = Vec::new();
        match &value {
            Value::Null => {}
            Value::Text(text) | Value::Undefined(text) => expanded_bytes += text.len(),
            Value::List(items) => children.extend(items),
            Value::Map(pairs) => {
                children.extend(pairs.iter().flat_map(|(key, value)| [key, value]))
            }
        }

        let mut height = 1;
        for child in children {
            expanded_bytes += child.expanded_bytes;
            height = height.max(child.height + 1);
        }
        Self {
            value: Rc::new(value),
            expanded_bytes,
            height,
            ..Self::default()
        }
    }

    pub fn is_list(&self) -> bool {
        matches!(*self.value, Value::List(_))
    }

    pub fn is_map(&self) -> bool {
        matches!(*self.value, Value::Map(_))
    }

    /// Returns a scalar's text, trimmed.
    pub fn text(&self) -> Option<&str> {
        match &*self.value {
            Value::Text(text) => Some(text.trim()),
            _ => None,
        }
    }

    /// Returns a mapping's own keys with their values. Any other node has none.
    pub fn pairs(&self) -> &[(Node, Node)] {
        match &*self.value {
            Value::Map(pairs) => pairs,
            _ => &[],
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Node> {
        self.pairs().iter().map(|(key, _)| key)
    }

    /// Returns a list's items, with nested lists flattened. A single value is a list of one.
    pub fn items(&self) -> Vec<&Node> {
        match &*self.value {
            Value::Null => Vec::new(),
            Value::List(items) => items.iter().flat_map(Node::items).collect(),
            _ => vec![self],
        }
    }

    /// Returns those of the [`Self::items`] that are text.
    pub fn texts(&self) -> Vec<String> {
        self.items()
            .into_iter()
            .filter_map(Node::text)
            .map(str::to_owned)
            .collect()
    }

    /// Returns what `<<` merges into this mapping.
    pub fn merged(&self) -> Vec<&Node> {
        match self.own_field(MERGE_KEY) {
            Some((_, merged)) => merged.items(),
            None => Vec::new(),
        }
    }

    /// Returns a key and its value, from this mapping or from what is merged into it.
    pub fn field(&self, name: &str) -> Option<&(Node, Node)> {
        if let Some(field) = self.own_field(name) {
            return Some(field);
        }
        self.merged().into_iter().find_map(|map| map.field(name))
    }

    /// Returns the value of a [`Self::field`].
    pub fn get(&self, name: &str) -> Option<&Node> {
        self.field(name).map(|(_, value)| value)
    }

    /// Returns the [`Self::texts`] of a field, or none if there is no such field.
    pub fn texts_of(&self, name: &str) -> Vec<String> {
        self.get(name).map(Node::texts).unwrap_or_default()
    }

    fn own_field(&self, name: &str) -> Option<&(Node, Node)> {
        self.pairs()
            .iter()
            .find(|(key, _)| key.text() == Some(name))
    }
}

/// Returns all the nodes' comments as one text.
pub fn all_comments<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> String {
    let mut texts = Vec::new();
    for Node { comments, .. } in nodes {
        texts.extend([&comments.above, &comments.beside, &comments.within]);
    }
    join_distinct(&texts)
}

/// The same without the comments within the nodes' blocks, which may be about only some items.
pub fn comments_on_the_lines<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> String {
    let mut texts = Vec::new();
    for Node { comments, .. } in nodes {
        texts.extend([&comments.above, &comments.beside]);
    }
    join_distinct(&texts)
}

/// Nodes on one line have the same comments, which must not be repeated.
fn join_distinct(texts: &[&String]) -> String {
    let non_empty = texts.iter().filter(|text| !text.is_empty());
    non_empty.unique().join(" ")
}
