//! A config of IREE's test suites: the test folders that it skips, or expects to fail.

use jsonc_parser::ast::{ObjectProp, Value};
use regex::regex;

use super::builder::new_listing;
use super::heading::Block;
use super::jsonc::Document;
use super::{FileError, ListBuilder, file, jsonc, python_ids};

pub fn recognises(_name: &str, text: &str) -> bool {
    let key = regex!(
        r#"(?x) \b(?:
            skip_(?:compile|run)_tests
            | expected_(?:compile|run)_failures
            | tests_and_expected_outcomes
        ) ["']? \s* :"#
    );
    file::is_json(text) && key.is_match(text)
}

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    let document = jsonc::parse(text)?;
    for member in &document.members {
        let key = member.name.as_str();
        if let Some(reason) = default_reason(key) {
            read_folders(member, reason, &document, list)?;
        } else if key == "tests_and_expected_outcomes"
            && let Value::Object(outcomes) = &member.value
        {
            for test in &outcomes.properties {
                read_outcome(test, document.line_of(test), list)?;
            }
        }
    }
    Ok(())
}

/// Returns the reason for the folders that have no comment, or None if the key lists no folders.
fn default_reason(key: &str) -> Option<&'static str> {
    match key {
        "skip_compile_tests" => Some("Not compiled"),
        "skip_run_tests" => Some("Compiled, but not run"),
        "expected_compile_failures" => Some("Expected to fail to compile"),
        "expected_run_failures" => Some("Expected to fail when run"),
        _ => None,
    }
}

fn read_folders(
    member: &ObjectProp<'_>,
    default_reason: &str,
    document: &Document<'_>,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    let key = member.name.as_str();
    let Some(array) = member.value.as_array() else {
        return Err(not_a_list_error(key, document.line_of(member)));
    };

    let mut block = Block::new(String::new());
    for element in &array.elements {
        let line = document.line_of(element);
        let Some(string) = element.as_string_lit() else {
            return Err(not_a_list_error(key, line));
        };
        let folder = &string.value;

        let mut listing = block.listing(folder, line, &document.comments.at(line));
        listing.tags.push(key.to_owned());
        if listing.reason.is_empty() {
            listing.reason = default_reason.to_owned();
        }
        list.add_or_merge(listing, python_ids::folder(folder))?;
    }
    Ok(())
}

fn not_a_list_error(key: &str, line: usize) -> FileError {
    FileError::invalid(line, format!("{key} must be a list of test folders"))
}

/// Reads a member of a model suite, which maps a node id to `pass`, `fail-compile` or the like.
fn read_outcome(
    test: &ObjectProp<'_>,
    line: usize,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    let id = test.name.as_str();
    let outcome = test
        .value
        .as_string_lit()
        .map_or("", |string| &string.value);
    if outcome == "pass" {
        return Ok(());
    }
    if id == "default" {
        let warning = "the default outcome is left out: only tests that are named have entries";
        list.warn(line, warning);
        return Ok(());
    }

    let mut listing = new_listing(id, line);
    listing.reason = format!("Expected outcome: {outcome}");
    list.add(listing, python_ids::exact(id))
}
