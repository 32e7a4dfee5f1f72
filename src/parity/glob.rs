//! Patterns in which only `*` and `?` are special, since test names hold brackets.
//!
//! These compile to one regular expression, which is fastest for a few. Skip lists have thousands, and their own matcher.

use itertools::Itertools;
use regex::Regex;

/// Matches a text that any one of its patterns matches.
#[derive(Clone, Debug)]
pub struct Globs {
    patterns: Vec<String>,
    exact: foldhash::HashSet<String>,
    wild: Option<Regex>,
}

impl Globs {
    pub fn new(patterns: Vec<String>) -> Result<Self, regex::Error> {
        let (wild, exact): (Vec<_>, Vec<_>) = patterns
            .iter()
            .cloned()
            .partition(|pattern| is_wild(pattern));
        let either = wild
            .iter()
            .map(|pattern| expression(pattern, ".*"))
            .join("|");
        let wild = (!wild.is_empty())
            .then(|| Regex::new(&format!("^(?s:{either})$")))
            .transpose()?;
        Ok(Self {
            patterns,
            exact: exact.into_iter().collect(),
            wild,
        })
    }

    pub fn matches(&self, text: &str) -> bool {
        self.exact.contains(text) || self.wild.as_ref().is_some_and(|wild| wild.is_match(text))
    }

    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }
}

pub fn is_wild(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

/// One pattern whose stars remember what they matched.
pub fn capturing(pattern: &str) -> Result<Regex, regex::Error> {
    Regex::new(&format!("^(?s:{})$", expression(pattern, "(.*)")))
}

pub(super) fn expression(pattern: &str, star: &str) -> String {
    let literal = |text: &str| text.split('?').map(regex::escape).join(".");
    pattern.split('*').map(literal).join(star)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_are_text_and_a_star_crosses_slashes() {
        let globs = Globs::new(vec!["test_x[f?]".into(), "rocm/*".into(), "a.b".into()]).unwrap();
        assert!(
            ["test_x[f3]", "rocm/gfx942/j16", "a.b"]
                .iter()
                .all(|text| globs.matches(text))
        );
        assert!(
            !["test_xf", "rocm", "aXb", "a.b.c"]
                .iter()
                .any(|text| globs.matches(text))
        );
    }
}
