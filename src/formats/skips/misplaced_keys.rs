//! Warns of YAML keys that look as if they disabled tests, but are misspelt or misplaced.
//!
//! The lists' own loaders ignore such keys too, so they give no entries.

use std::rc::Rc;

use foldhash::HashSet;

use super::builder::ListBuilder;
use super::yaml::{MERGE_KEY, Node, Value};

pub struct MisplacedKeys {
    /// How the keys that disable tests are spelt.
    keywords: &'static [&'static str],
    /// The keys that need no warning, or have had one. An alias shares its anchor's keys, so a
    /// key's address identifies it wherever it is used.
    known: HashSet<*const Value>,
}

impl MisplacedKeys {
    pub fn new(keywords: &'static [&'static str]) -> Self {
        Self {
            keywords,
            known: HashSet::default(),
        }
    }

    /// Records that a key was understood, and so gets no warning.
    pub fn mark_known(&mut self, key: &Node) {
        self.known.insert(Rc::as_ptr(&key.value));
    }

    /// Warns of this key if it is suspect, or else of the suspect keys below it.
    pub fn report(&mut self, key: &Node, value: &Node, advice: &str, list: &mut ListBuilder) {
        // A definition is checked where it is used.
        let name = key.text().unwrap_or_default();
        if name == MERGE_KEY || value.defines_anchor {
            return;
        }

        let items = value.items();
        let is_known = self.known.contains(&Rc::as_ptr(&key.value));
        if !is_known && !items.is_empty() && self.resembles_keyword(name) {
            self.mark_known(key);
            let warning =
                format!("`{name}` is left out: {advice}; check its spelling and indentation");
            list.warn(key.line, &warning);
            return;
        }

        for (inner_key, inner_value) in items.into_iter().flat_map(Node::pairs) {
            self.report(inner_key, inner_value, advice, list);
        }
    }

    fn resembles_keyword(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        self.keywords.iter().any(|keyword| {
            // The stem `disabl` also finds `disable` and `disabling`.
            let stem = keyword.trim_end_matches(['e', 'd']);
            name.starts_with(stem) || is_typo_of(&name, keyword)
        })
    }
}

/// Whether at most one letter is wrong, missing, added or swapped.
fn is_typo_of(name: &str, keyword: &str) -> bool {
    // Comparing the lengths first saves the slow distance for nearly all keys.
    name.len().abs_diff(keyword.len()) <= 2 && strsim::osa_distance(name, keyword) <= 1
}
