//! Splits Python source into strings, words and brackets, without running any of it.

use foldhash::HashMap;
use regex::regex;

use super::comments::{self, CommentsByLine};
use super::{FileError, file};

const MAX_DEPTH: usize = 64;

pub enum Token<'a> {
    /// A string's content as it is written, and its line.
    Text(&'a str, usize),
    /// A name, a number or one mark, and its line.
    Word(&'a str, usize),
    /// The opening bracket, its line, and all up to the closing one.
    Brackets(&'a str, usize, Vec<Token<'a>>),
}

impl Token<'_> {
    pub fn is(&self, word: &str) -> bool {
        matches!(self, Self::Word(own, _) if *own == word)
    }

    pub fn line(&self) -> usize {
        let (Self::Text(_, line) | Self::Word(_, line) | Self::Brackets(_, line, _)) = self;
        *line
    }
}

pub fn parse(text: &str) -> Result<(Vec<Token<'_>>, CommentsByLine), FileError> {
    file::check_size(text, "Python")?;
    let token_pattern = regex!(
        r#"(?x) \#.* | (?i:[rbuf]{0,2}) (?s: """(?:[^\\]|\\.)*?""" | '{3}(?:[^\\]|\\.)*?'{3}
        | "(?:[^"\\\n]|\\.)*" | '(?:[^'\\\n]|\\.)*' ) | \w+ | [^\s\\]"#
    );
    let line_at = file::line_numbers(text);
    let mut found = HashMap::default();
    let mut tokens = Vec::new();
    // Each open bracket, with its line and the tokens before it.
    let mut open = Vec::new();
    for token in token_pattern.find_iter(text) {
        let line = line_at(token.start());
        let mistake = |cause: &str| {
            Err(FileError::Invalid(
                line,
                format!("not valid Python: {cause}"),
            ))
        };
        match token.as_str() {
            "\"" | "'" => return mistake("a string is never closed"),
            "(" | "[" | "{" if open.len() >= MAX_DEPTH => {
                return mistake("too many brackets are open");
            }
            bracket @ ("(" | "[" | "{") => open.push((bracket, line, std::mem::take(&mut tokens))),
            closing @ (")" | "]" | "}") => match open.pop() {
                Some((bracket, line, before))
                    if "()[]{}".contains(&format!("{bracket}{closing}")) =>
                {
                    let inside = std::mem::replace(&mut tokens, before);
                    tokens.push(Token::Brackets(bracket, line, inside));
                }
                _ => return mistake(&format!("`{closing}` closes no bracket of its kind")),
            },
            comment if comment.starts_with('#') => {
                found.insert(line, comment.trim_matches(['#', '=', ' ', '\t']).to_owned());
            }
            string if string.ends_with(['"', '\'']) => {
                tokens.push(Token::Text(
                    string
                        .trim_start_matches(char::is_alphabetic)
                        .trim_matches(['"', '\'']),
                    line,
                ));
            }
            word => tokens.push(Token::Word(word, line)),
        }
    }
    match open.pop() {
        Some((bracket, line, _)) => Err(FileError::Invalid(
            line,
            format!("not valid Python: `{bracket}` is never closed"),
        )),
        None => Ok((tokens, comments::attach(text, &found, &["#"]))),
    }
}
