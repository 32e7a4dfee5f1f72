//! Checks a list's regular expressions, and rewrites those of Python or CMake in Rust's syntax.

use regex::{Captures, regex};

use super::{FileError, ListBuilder};
use crate::formats::text;
use crate::parity::ledger::skip_lists::expressions::compile;

/// Rewrites an expression for Rust, mostly by escaping what is plain text there and syntax here.
pub fn from_python(source: &str) -> String {
    let token = regex!(
        r"(?sx)
        \\.                                 # An escape.
        | \[ \^? \]? (?:\\.|[^\]\\])* \]    # A class.
        | \{ (?:[0-9]+,?[0-9]*|,[0-9]+) \}  # A repetition.
        | \{                                # Any other brace.
        "
    );
    let rewritten = token.replace_all(source, |found: &Captures<'_>| rewrite_token(&found[0]));
    rewritten.into_owned()
}

fn rewrite_token(token: &str) -> String {
    if let Some(class) = token.strip_prefix('[') {
        return format!("[{}", escape_in_class(class));
    }
    match token {
        // In Rust, these two are word boundaries.
        r"\<" => "<".to_owned(),
        r"\>" => ">".to_owned(),
        r"\Z" => r"\z".to_owned(),
        "{" => r"\{".to_owned(),
        _ => token.replace("{,", "{0,"),
    }
}

/// Escapes the characters with which Rust nests and combines classes.
fn escape_in_class(class: &str) -> String {
    let mut escaped = String::new();
    let mut characters = class.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => {
                escaped.push(character);
                escaped.extend(characters.next());
            }
            '[' | '&' | '~' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// Fails if the expression has a mistake, and warns if only the list's own tool can match it.
pub fn check(source: &str, line: usize, list: &mut ListBuilder) -> Result<(), FileError> {
    list.count_expression(line)?;

    // An entry's texts are stored as names are, which would cut a very long expression.
    let is_stored_whole = text::name(source) == source;
    let cause = match compile(source) {
        Ok(_) if is_stored_whole => return Ok(()),
        Err(regex::Error::Syntax(message)) => {
            let cause = syntax_error_cause(&message);
            let is_valid_elsewhere = cause.contains("not supported") || cause.contains("Unicode");
            if !is_valid_elsewhere {
                let problem = format!("not a valid regular expression: {cause}");
                return Err(FileError::invalid(line, problem));
            }
            cause.to_owned()
        }
        _ => "it is too large".to_owned(),
    };

    let warning = format!("the regular expression explains no gap: {cause}");
    list.warn(line, &warning);
    Ok(())
}

/// The regex crate's message first shows the expression, and has the cause on its last line.
fn syntax_error_cause(message: &str) -> &str {
    let last_line = message.lines().last().unwrap_or_default();
    last_line.trim_start_matches("error: ")
}
