//! Warns of YAML keys that look as if they disabled tests, but are misspelt or misplaced.
//!
//! The lists' own loaders ignore them too, so they give no entries.

use std::rc::Rc;

use foldhash::HashSet;

use super::builder::ListBuilder;
use super::yaml::{MERGE_KEY, Node, Value};

pub struct MisplacedKeys {
    /// How the keys that disable tests are spelt.
    keywords: &'static [&'static str],
    /// An alias shares its anchor's keys, so a key's address identifies it wherever it is used.
    known: HashSet<*const Value>,
}

impl MisplacedKeys {
    pub fn new(keywords: &'static [&'static str]) -> Self {
        Self {
            keywords,
            known: HashSet::default(),
        }
    }

    pub fn mark_known(&mut self, key: &Node) -> bool {
        self.known.insert(Rc::as_ptr(&key.value))
    }

    /// Looks at the key, and at all that is below it.
    pub fn report(&mut self, (key, value): &(Node, Node), advice: &str, list: &mut ListBuilder) {
        let name = key.text().unwrap_or_default();
        if name == MERGE_KEY || value.defines_anchor {
            return;
        }
        if self.resembles_keyword(name) && !value.items().is_empty() && self.mark_known(key) {
            list.warn(
                key.line,
                &format!("`{name}` is left out: {advice}; check its spelling and indentation"),
            );
        } else {
            value
                .items()
                .into_iter()
                .flat_map(Node::pairs)
                .for_each(|pair| self.report(pair, advice, list));
        }
    }

    fn resembles_keyword(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        let is_typo = |keyword: &str| {
            name.len().abs_diff(keyword.len()) <= 2 && strsim::osa_distance(&name, keyword) < 2
        };
        self.keywords.iter().any(|keyword| {
            name.starts_with(keyword.trim_end_matches(['e', 'd'])) || is_typo(keyword)
        })
    }
}
