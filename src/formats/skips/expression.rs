//! Checks a list's regular expression, and rewrites one of Python or CMake in Rust's syntax.

use regex::{Captures, regex};

use super::{FileError, ListBuilder};
use crate::formats::text;
use crate::parity::display::thousands;
use crate::parity::ledger::skip_lists::expressions::compile;

/// Each takes far more memory than a name, once it is compiled.
const MAX_EXPRESSIONS: usize = 20_000;

/// Escapes what is plain text there and syntax here.
pub fn from_python(source: &str) -> String {
    let token = regex!(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{(?:[0-9]+,?[0-9]*|,[0-9]+)\}|\{");
    let rewrite = |found: &Captures<'_>| match &found[0] {
        r"\<" | r"\>" => found[0][1..].to_owned(),
        r"\Z" => r"\z".to_owned(),
        "{" => r"\{".to_owned(),
        class if class.starts_with('[') => {
            let escape = |found: &Captures<'_>| {
                format!(r"\{}", found[0].strip_prefix('\\').unwrap_or(&found[0]))
            };
            format!(
                "[{}",
                regex!(r"\\.|[\[&~]").replace_all(&class[1..], escape)
            )
        }
        other => other.replace("{,", "{0,"),
    };
    token.replace_all(source, rewrite).into_owned()
}

/// A mistake is an error. An expression that only the list's own tool can match is a warning.
pub fn check(source: &str, line: usize, list: &mut ListBuilder) -> Result<(), FileError> {
    list.expressions += 1;
    if list.expressions > MAX_EXPRESSIONS {
        let cause = format!(
            "a list can hold at most {} regular expressions",
            thousands(MAX_EXPRESSIONS)
        );
        return Err(FileError::Invalid(line, cause));
    }
    let cause = match compile(source) {
        Ok(_) if text::name(source) == source => return Ok(()),
        Err(regex::Error::Syntax(error)) => {
            let cause = error
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ");
            if !cause.contains("not supported") && !cause.contains("Unicode") {
                return Err(FileError::Invalid(
                    line,
                    format!("not a valid regular expression: {cause}"),
                ));
            }
            cause.to_owned()
        }
        _ => "it is too large".to_owned(),
    };
    list.warn(
        line,
        &format!("the regular expression explains no gap: {cause}"),
    );
    Ok(())
}
