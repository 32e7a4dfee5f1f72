//! torch-xpu-ops' `skip_dict`, which maps each test file to words for `pytest -k "not …"`.
//!
//! ```python
//! skip_dict = {
//!     "test_ops.py": ("test_add", "test_mul"),
//! }
//! ```

use std::collections::HashMap;

use itertools::Itertools;
use regex::regex;

use super::builder::{MAX_VALUES, duplicate_key_warning};
use super::comments::CommentsByLine;
use super::heading::Block;
use super::python_tokens::{self, Token};
use super::{FileError, ListBuilder};
use crate::formats::{IndexMap, text};
use crate::parity::ledger::skip_lists::SkipMatcher;

const NOT_A_LITERAL: &str = "the code here is left out: only literal strings are read";

/// What the dict has for one test file.
struct FileValue<'a> {
    line: usize,
    tokens: &'a [Token<'a>],
}

/// A word that skips every test whose name contains it.
struct Keyword {
    word: String,
    line: usize,
}

pub fn recognises(_name: &str, text: &str) -> bool {
    regex!(r"(?mi)^\w*skip\w* *(?::[^=\n]+)?= *\{").is_match(text)
}

/// Reads every dict that is assigned to a variable with `skip` in its name.
pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    let (tokens, comments) = python_tokens::parse(text)?;
    for statement in tokens.chunk_by(|left, right| left.line() == right.line()) {
        let Token::Word {
            text: variable,
            line,
        } = &statement[0]
        else {
            continue;
        };
        if !variable.to_lowercase().contains("skip") {
            continue;
        }

        if let [.., operator, value] = statement
            && operator.is_word("=")
            && let Token::Brackets {
                opening: "{",
                inside,
                ..
            } = value
        {
            read_dict(inside, &comments, list)?;
        } else {
            list.warn(*line, NOT_A_LITERAL);
        }
    }
    Ok(())
}

fn read_dict(
    tokens: &[Token<'_>],
    comments: &CommentsByLine,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    let files = values_by_file(tokens, list);
    let modules_by_stem = files
        .keys()
        .map(|file| module_of(file))
        .into_group_map_by(|module| stem(module).to_owned());

    for (file, value) in &files {
        let module = module_of(file);
        let other_modules = modules_ending_in(&module, &modules_by_stem);
        let mut keywords = Vec::new();
        collect_keywords(value.tokens, &mut keywords, list);

        let mut block = Block::new(comments.at(value.line).on_the_line());
        for Keyword { word, line } in keywords {
            let mut listing = block.listing(&word, line, &comments.at(line));
            listing.test = format!("{file}::{word}");
            let matcher = SkipMatcher::Keyword {
                module: module.clone(),
                word,
                other_modules: other_modules.clone(),
            };
            list.add_or_merge(listing, matcher)?;
        }
    }
    Ok(())
}

/// Splits a dict into its items. The last of a duplicated key wins, as in Python.
fn values_by_file<'a>(
    tokens: &'a [Token<'a>],
    list: &mut ListBuilder,
) -> IndexMap<String, FileValue<'a>> {
    let mut files = IndexMap::default();
    for item in tokens.split(|token| token.is_word(",")) {
        let Some(line) = item.first().map(Token::line) else {
            continue;
        };
        let Some(colon) = item.iter().position(|token| token.is_word(":")) else {
            list.warn(line, NOT_A_LITERAL);
            continue;
        };
        let file = text::name(&concatenate_strings(&item[..colon])).into_owned();
        if file.is_empty() {
            list.warn(line, NOT_A_LITERAL);
            continue;
        }

        let tokens = &item[colon + 1..];
        if let Some(earlier) = files.insert(file.clone(), FileValue { line, tokens }) {
            list.warn(line, &duplicate_key_warning(&file, earlier.line, line));
        }
    }
    files
}

/// Returns the dict's other modules whose names end in this one, such as `nn.test_a` for `test_a`.
///
/// They have their own keywords, so this module's must not be applied to them.
fn modules_ending_in(module: &str, modules_by_stem: &HashMap<String, Vec<String>>) -> Vec<String> {
    let Some(same_stem) = modules_by_stem.get(stem(module)) else {
        return Vec::new();
    };
    let ending = format!(".{module}");
    same_stem
        .iter()
        .take(MAX_VALUES)
        .filter(|candidate| candidate.ends_with(&ending))
        .cloned()
        .collect()
}

/// Collects the literal strings in a value, at any depth of tuples and lists.
fn collect_keywords(value: &[Token<'_>], keywords: &mut Vec<Keyword>, list: &mut ListBuilder) {
    for item in value.split(|token| token.is_word(",")) {
        let line = match item {
            [] | [Token::Word { text: "None", .. }] => continue,
            [first, ..] => first.line(),
        };

        if item.iter().all(is_part_of_literal) {
            let word = concatenate_strings(item).trim().to_owned();
            if !word.is_empty() {
                keywords.push(Keyword { word, line });
            }
            continue;
        }
        // Even of `SHARED + ("a",)`, the tuple can be read.
        for operand in item.split(|token| token.is_word("+")) {
            match operand {
                [Token::Brackets { inside, .. }] => collect_keywords(inside, keywords, list),
                _ => list.warn(line, NOT_A_LITERAL),
            }
        }
    }
}

/// Whether the token is a `+`, or a string with no placeholder.
fn is_part_of_literal(token: &Token<'_>) -> bool {
    match token.as_string() {
        Some(content) => !content.contains('{'),
        None => token.is_word("+"),
    }
}

fn concatenate_strings(tokens: &[Token<'_>]) -> String {
    tokens.iter().filter_map(Token::as_string).collect()
}

/// Returns the part of a file's module that every run has in its suite.
///
/// That is `nn.test_a` for both `../../test/nn/test_a.py` and `{FOLDER}/nn/test_a.py`.
fn module_of(file: &str) -> String {
    let pattern = regex!(r"^(?:.*(?:\.\.|\})[/\\]+(?:test[/\\]+)?)?(?<path>.*?)(?:\.py)?$");
    let path = pattern.replace(file, "$path");
    path.split(['/', '\\', '.'])
        .filter(|segment| !segment.is_empty())
        .join(".")
}

/// Returns the last segment of a module.
fn stem(module: &str) -> &str {
    module.rsplit('.').next().unwrap_or(module)
}
