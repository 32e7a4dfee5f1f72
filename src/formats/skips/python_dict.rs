//! torch-xpu-ops' `skip_dict`, which maps each test file to words for `pytest -k "not …"`.

use itertools::Itertools;
use regex::regex;

use super::builder::{MAX_VALUES, duplicate};
use super::comments::CommentsByLine;
use super::heading::Block;
use super::python_tokens::{self, Token};
use super::{FileError, ListBuilder};
use crate::formats::{IndexMap, text};
use crate::parity::ledger::skip_lists::{Listing, SkipMatcher};

const NOT_A_LITERAL: &str = "the code here is left out: only literal strings are read";

pub fn recognises(_: &str, text: &str) -> bool {
    regex!(r"(?mi)^\w*skip\w* *(?::[^=\n]+)?= *\{").is_match(text)
}

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    let (tokens, comments) = python_tokens::parse(text)?;
    let is_list_name = |token: &Token| matches!(token, Token::Word(name, _) if name.to_lowercase().contains("skip"));
    for statement in tokens
        .chunk_by(|one, next| one.line() == next.line())
        .filter(|it| is_list_name(&it[0]))
    {
        match statement {
            [.., equals, Token::Brackets("{", _, items)] if equals.is("=") => {
                read_dict(items, &comments, list)?
            }
            _ => list.warn(statement[0].line(), NOT_A_LITERAL),
        }
    }
    Ok(())
}

fn read_dict(
    items: &[Token],
    comments: &CommentsByLine,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    let mut files = IndexMap::default();
    for item in items
        .split(|token| token.is(","))
        .filter(|item| !item.is_empty())
    {
        let line = item[0].line();
        let (key, value) = item.split_at(
            item.iter()
                .position(|token| token.is(":"))
                .unwrap_or_default(),
        );
        let file = text::name(&joined(key)).into_owned();
        if file.is_empty() {
            list.warn(line, NOT_A_LITERAL);
        } else if let Some((earlier, _)) = files.insert(file.clone(), (line, &value[1..])) {
            list.warn(line, &duplicate(&file, earlier, line));
        }
    }
    let by_stem = files
        .keys()
        .map(|file| module(file))
        .into_group_map_by(|module| stem(module).to_owned());
    for (file, (line, value)) in &files {
        let module = module(file);
        let namesakes = by_stem
            .get(stem(&module))
            .into_iter()
            .flatten()
            .take(MAX_VALUES);
        let other_modules = namesakes
            .filter(|other| other.ends_with(&format!(".{module}")))
            .cloned()
            .collect_vec();
        let mut words = Vec::new();
        add_words(value, &mut words, list);
        let mut block = Block::new(comments.at(*line).on_the_line());
        for (word, line) in words {
            let listing = Listing {
                test: format!("{file}::{word}"),
                ..block.listing(&word, line, &comments.at(line))
            };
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

/// The strings among the tokens, as one.
fn joined(tokens: &[Token]) -> String {
    tokens
        .iter()
        .filter_map(|token| {
            if let Token::Text(text, _) = token {
                Some(*text)
            } else {
                None
            }
        })
        .collect()
}

fn add_words(value: &[Token], words: &mut Vec<(String, usize)>, list: &mut ListBuilder) {
    for item in value.split(|token| token.is(",")) {
        let is_literal = |token: &Token| {
            token.is("+") || matches!(token, Token::Text(text, _) if !text.contains('{'))
        };
        match item {
            [] | [Token::Word("None", _)] => {}
            [Token::Brackets(_, _, inside)] => add_words(inside, words, list),
            [first, ..] if item.iter().all(is_literal) => {
                words.extend(
                    Some((joined(item).trim().to_owned(), first.line()))
                        .filter(|(word, _)| !word.is_empty()),
                );
            }
            [first, ..] => {
                // Of `SHARED + ("a",)`, the tuple can be read.
                for part in item.split(|token| token.is("+")) {
                    match part {
                        [Token::Brackets(_, _, inside)] => add_words(inside, words, list),
                        _ => list.warn(first.line(), NOT_A_LITERAL),
                    }
                }
            }
        }
    }
}

/// `nn.test_a` of `../../test/nn/test_a.py` or `{FOLDER}/nn/test_a.py`: the part that every run has in its suite.
fn module(file: &str) -> String {
    let path =
        regex!(r"^(?:.*(?:\.\.|\})[/\\]+(?:test[/\\]+)?)?(.*?)(?:\.py)?$").replace(file, "$1");
    path.split(['/', '\\', '.'])
        .filter(|segment| !segment.is_empty())
        .join(".")
}

fn stem(module: &str) -> &str {
    module.rsplit('.').next().unwrap_or(module)
}
