//! Writes regular expressions for `ctest -R`.

use itertools::Itertools;

use super::qualified;
use crate::parity::TestName;

pub const USAGE: &str = r"xargs -d '\n' -n 1 ctest -R < tests.txt";

/// Old versions of CTest compile an expression into at most 32,767 bytes. For a larger one, they
/// run nothing and exit with 0.
const MAX_COMPILED_BYTES: usize = 32_000;

/// The most bytes that an alternative or a special character adds to a compiled expression.
const NODE_BYTES: usize = 10;

/// Returns as few expressions as CTest accepts, one on each line.
pub fn expressions<'a>(tests: impl Iterator<Item = &'a TestName>) -> String {
    let mut text = String::new();
    let mut line = Vec::new();
    let mut line_bytes = 0;
    for pattern in tests.map(pattern).sorted().dedup() {
        let bytes = compiled_bytes(&pattern);
        if line_bytes + bytes > MAX_COMPILED_BYTES && !line.is_empty() {
            text += &any_of(&line);
            line.clear();
            line_bytes = 0;
        }
        line.push(pattern);
        line_bytes += bytes;
    }
    text + &any_of(&line)
}

fn any_of(patterns: &[String]) -> String {
    if patterns.is_empty() {
        return "^$\n".into();
    }
    format!("^({})$\n", patterns.join("|"))
}

/// Returns an upper bound on what a pattern adds to a compiled expression.
fn compiled_bytes(pattern: &str) -> usize {
    let special_characters = pattern.matches(['\\', '*']).count();
    pattern.len() + NODE_BYTES * (1 + special_characters)
}

fn pattern(test: &TestName) -> String {
    const SPECIAL: &str = r"\^$.|?*+()[]{}";
    let mut pattern = String::new();
    for letter in qualified(&test.class, &test.name).chars() {
        match letter {
            // `…` stands for text that was masked on upload, such as an address that differs from
            // build to build.
            '…' | '\n' => pattern.push_str(".*"),
            _ if SPECIAL.contains(letter) => pattern.extend(['\\', letter]),
            _ => pattern.push(letter),
        }
    }
    pattern
}
