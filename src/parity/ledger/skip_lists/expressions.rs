//! The regular expressions of skip lists.
//!
//! A list may hold thousands, so each is compiled when a test first needs it.

use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind};

const MAX_COMPILED_BYTES: usize = 64 * 1024;

/// Compiles an entry's regular expression.
///
/// Unicode's classes are off, because each takes more memory than a whole list of patterns.
pub fn compile(source: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(source)
        .unicode(false)
        .size_limit(MAX_COMPILED_BYTES)
        .dfa_size_limit(MAX_COMPILED_BYTES)
        .build()
}

/// A regular expression that is compiled on first use. It holds None if that failed.
#[derive(Debug, Default)]
pub struct LazyRegex(OnceLock<Option<Box<Regex>>>);

impl LazyRegex {
    /// Returns true if the expression is found in the text. An invalid one matches nothing.
    ///
    /// `source` must be the same in every call.
    pub fn is_match(&self, source: &str, text: &str) -> bool {
        let compiled = self.0.get_or_init(|| compile(source).ok().map(Box::new));
        match compiled {
            Some(regex) => regex.is_match(text.as_bytes()),
            None => false,
        }
    }
}

/// Returns a glob that matches at least every text in which the expression is found.
pub fn wider_glob(source: &str) -> String {
    let mut parser = ParserBuilder::new().unicode(false).utf8(false).build();
    let glob = match parser.parse(source) {
        Ok(expression) => as_glob(&expression),
        Err(_) => String::new(),
    };
    format!("*{glob}*")
}

/// Keeps the literal text of an expression, and writes `*` for everything else.
fn as_glob(part: &Hir) -> String {
    match part.kind() {
        HirKind::Literal(literal) => str::from_utf8(&literal.0).unwrap_or("*").to_owned(),
        HirKind::Concat(parts) => parts.iter().map(as_glob).collect(),
        HirKind::Capture(group) => as_glob(&group.sub),
        _ => "*".into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest::proptest! {
        #![proptest_config(Config {
            rng_seed: RngSeed::Fixed(16),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn the_glob_misses_no_match(
            source in r"\^?(a|b|é|\.|\\\*|a\*|b\?|\(a\|bb\)|\(ab\)|\[ab\]){0,4}\$?",
            text in "[aabbé*]{0,8}",
        ) {
            let is_found = compile(&source).unwrap().is_match(text.as_bytes());
            assert!(!is_found || wildmatch::WildMatch::new(&wider_glob(&source)).matches(&text));
        }
    }
}
