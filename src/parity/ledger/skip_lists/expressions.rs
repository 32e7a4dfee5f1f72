//! The regular expressions of skip lists. A list may hold thousands, so each is compiled when a test first needs it.

use std::sync::OnceLock;

use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind};

const MAX_COMPILED_BYTES: usize = 64 << 10;

/// Without Unicode's classes, each of which takes more room than a whole list of patterns.
pub fn compile(source: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(source)
        .unicode(false)
        .size_limit(MAX_COMPILED_BYTES)
        .dfa_size_limit(MAX_COMPILED_BYTES)
        .build()
}

#[derive(Debug, Default)]
pub struct LazyRegex(OnceLock<Option<Box<Regex>>>);

impl LazyRegex {
    /// `source` must be the same in every call. One that cannot be compiled matches nothing.
    pub fn is_match(&self, source: &str, text: &str) -> bool {
        let regex = self.0.get_or_init(|| compile(source).ok().map(Box::new));
        regex
            .as_ref()
            .is_some_and(|regex| regex.is_match(text.as_bytes()))
    }
}

/// A glob that matches at least every text in which the expression is found.
pub fn wider_glob(source: &str) -> String {
    let parsed = ParserBuilder::new()
        .unicode(false)
        .utf8(false)
        .build()
        .parse(source);
    format!("*{}*", parsed.as_ref().map(as_glob).unwrap_or_default())
}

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
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::default() })]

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
