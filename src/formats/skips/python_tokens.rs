//! Splits Python source into strings, words and brackets, without running any of it.

use std::mem::{replace, take};

use foldhash::HashMap;
use regex::regex;

use super::comments::{self, CommentsByLine};
use super::file::LineIndex;
use super::{FileError, file};

const MAX_DEPTH: usize = 64;
const QUOTES: [char; 2] = ['"', '\''];

pub enum Token<'a> {
    /// A string's content, with its escapes as they are written.
    String { content: &'a str, line: usize },
    /// A name, a number or one punctuation mark.
    Word { text: &'a str, line: usize },
    /// A pair of brackets, and everything between them.
    Brackets {
        opening: &'a str,
        line: usize,
        inside: Vec<Token<'a>>,
    },
}

impl<'a> Token<'a> {
    pub fn is_word(&self, word: &str) -> bool {
        matches!(self, Self::Word { text, .. } if *text == word)
    }

    pub fn as_string(&self) -> Option<&'a str> {
        match self {
            Self::String { content, .. } => Some(content),
            _ => None,
        }
    }

    /// Returns the line on which the token starts.
    pub fn line(&self) -> usize {
        match self {
            Self::String { line, .. } | Self::Word { line, .. } | Self::Brackets { line, .. } => {
                *line
            }
        }
    }
}

/// A bracket that is not closed yet.
struct OpenBracket<'a> {
    opening: &'a str,
    line: usize,
    tokens_before: Vec<Token<'a>>,
}

impl OpenBracket<'_> {
    fn is_closed_by(&self, closing: &str) -> bool {
        matches!(
            (self.opening, closing),
            ("(", ")") | ("[", "]") | ("{", "}")
        )
    }
}

/// Returns the tokens outside any brackets, and the file's comments.
pub fn parse(text: &str) -> Result<(Vec<Token<'_>>, CommentsByLine), FileError> {
    file::check_size(text, "Python")?;
    let lines = LineIndex::new(text);
    let mut found_comments = HashMap::default();
    let mut open_brackets: Vec<OpenBracket<'_>> = Vec::new();
    // The tokens since the innermost open bracket.
    let mut tokens = Vec::new();

    for found in token_pattern().find_iter(text) {
        let line = lines.line_at(found.start());
        match found.as_str() {
            "\"" | "'" => return Err(syntax_error(line, "a string is never closed")),
            "(" | "[" | "{" if open_brackets.len() >= MAX_DEPTH => {
                return Err(syntax_error(line, "too many brackets are open"));
            }
            opening @ ("(" | "[" | "{") => open_brackets.push(OpenBracket {
                opening,
                line,
                tokens_before: take(&mut tokens),
            }),
            closing @ (")" | "]" | "}") => {
                let Some(bracket) = open_brackets.pop_if(|open| open.is_closed_by(closing)) else {
                    let problem = format!("`{closing}` closes no bracket of its kind");
                    return Err(syntax_error(line, &problem));
                };
                let inside = replace(&mut tokens, bracket.tokens_before);
                tokens.push(Token::Brackets {
                    opening: bracket.opening,
                    line: bracket.line,
                    inside,
                });
            }
            comment if comment.starts_with('#') => {
                found_comments.insert(line, comments::trim_hash_comment(comment).to_owned());
            }
            string if string.ends_with(QUOTES) => {
                let without_prefix = string.trim_start_matches(char::is_alphabetic);
                let content = without_prefix.trim_matches(QUOTES);
                tokens.push(Token::String { content, line });
            }
            text => tokens.push(Token::Word { text, line }),
        }
    }

    if let Some(bracket) = open_brackets.last() {
        let problem = format!("`{}` is never closed", bracket.opening);
        return Err(syntax_error(bracket.line, &problem));
    }
    Ok((tokens, comments::attach(text, &found_comments, &["#"])))
}

fn token_pattern() -> &'static regex::Regex {
    regex!(
        r#"(?x)
        # A comment.
        \#.*
        # A string, with any prefix and any kind of quotes.
        | (?i:[rbuf]{0,2}) (?s:
            """(?:[^\\]|\\.)*?""" | '{3}(?:[^\\]|\\.)*?'{3}
            | "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*'
        )
        # A word, or one mark.
        | \w+ | [^\s\\]"#
    )
}

fn syntax_error(line: usize, problem: &str) -> FileError {
    FileError::invalid(line, format!("not valid Python: {problem}"))
}
