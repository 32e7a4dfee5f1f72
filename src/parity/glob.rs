//! Patterns in which only `*` and `?` are special, since test names hold brackets.
//!
//! The patterns compile to one regular expression, which is fastest when they are few. Skip lists
//! have thousands of patterns, so they have a matcher of their own.

use itertools::Itertools;
use regex::Regex;

/// Matches a text that any one of its patterns matches.
#[derive(Clone, Debug)]
pub struct Globs {
    patterns: Vec<String>,
    /// The patterns without a wildcard.
    exact: foldhash::HashSet<String>,
    /// One expression for all the patterns with a wildcard, if there are any.
    wildcards: Option<Regex>,
}

impl Globs {
    pub fn new(patterns: Vec<String>) -> Result<Self, regex::Error> {
        let mut exact = foldhash::HashSet::default();
        let mut expressions = Vec::new();
        for pattern in &patterns {
            if is_wild(pattern) {
                expressions.push(expression(pattern, ".*"));
            } else {
                exact.insert(pattern.clone());
            }
        }

        let wildcards = if expressions.is_empty() {
            None
        } else {
            Some(whole_text_regex(&expressions.join("|"))?)
        };
        Ok(Self {
            patterns,
            exact,
            wildcards,
        })
    }

    pub fn matches(&self, text: &str) -> bool {
        self.exact.contains(text)
            || self
                .wildcards
                .as_ref()
                .is_some_and(|regex| regex.is_match(text))
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }
}

/// Returns true if the pattern has a wildcard.
pub fn is_wild(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

/// Compiles one pattern, with a capture group for each `*`.
pub fn capturing(pattern: &str) -> Result<Regex, regex::Error> {
    whole_text_regex(&expression(pattern, "(.*)"))
}

/// Compiles an expression so that it must match the whole text, and `.` matches line breaks too.
fn whole_text_regex(expression: &str) -> Result<Regex, regex::Error> {
    Regex::new(&format!("^(?s:{expression})$"))
}

/// Translates a pattern into a regular expression, with `star` in place of each `*`.
pub(super) fn expression(pattern: &str, star: &str) -> String {
    pattern
        .split('*')
        .map(|between_stars| between_stars.split('?').map(regex::escape).join("."))
        .join(star)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_are_text_and_a_star_crosses_slashes() {
        let globs = Globs::new(vec!["test_x[f?]".into(), "rocm/*".into(), "a.b".into()]).unwrap();
        for text in ["test_x[f3]", "rocm/gfx942/j16", "a.b"] {
            assert!(globs.matches(text), "{text}");
        }
        for text in ["test_xf", "rocm", "aXb", "a.b.c"] {
            assert!(!globs.matches(text), "{text}");
        }
    }
}
