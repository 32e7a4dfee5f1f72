//! A config of IREE's test suites: the test folders that it skips, or expects to fail.

use jsonc_parser::ast::Value;
use jsonc_parser::common::Ranged;
use regex::regex;

use super::heading::Block;
use super::{FileError, ListBuilder, file, jsonc, python_ids};
use crate::parity::ledger::skip_lists::Listing;

/// The lists have no other reason than their names.
const LISTS: [(&str, &str); 4] = [
    ("skip_compile_tests", "Not compiled"),
    ("skip_run_tests", "Compiled, but not run"),
    ("expected_compile_failures", "Expected to fail to compile"),
    ("expected_run_failures", "Expected to fail when run"),
];

pub fn recognises(_: &str, text: &str) -> bool {
    let key = regex!(
        r#"\b(?:skip_(?:compile|run)_tests|expected_(?:compile|run)_failures|tests_and_expected_outcomes)["']?\s*:"#
    );
    file::is_json(text) && key.is_match(text)
}

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    let (members, comments) = jsonc::parse(text)?;
    let line_at = file::line_numbers(text);
    for member in &members {
        let key = member.name.as_str();
        if let ("tests_and_expected_outcomes", Value::Object(outcomes)) = (key, &member.value) {
            for test in &outcomes.properties {
                let outcome = test
                    .value
                    .as_string_lit()
                    .map_or("", |outcome| &outcome.value);
                add_outcome(test.name.as_str(), outcome, line_at(test.start()), list)?;
            }
        }
        let Some((_, reason)) = LISTS.iter().find(|(name, _)| *name == key) else {
            continue;
        };
        let mistake =
            |at| FileError::Invalid(line_at(at), format!("{key} must be a list of test folders"));
        let mut block = Block::new(String::new());
        for item in &member
            .value
            .as_array()
            .ok_or_else(|| mistake(member.start()))?
            .elements
        {
            let folder = &item
                .as_string_lit()
                .ok_or_else(|| mistake(item.start()))?
                .value;
            let line = line_at(item.start());
            let mut listing = Listing {
                tags: vec![key.to_owned()],
                ..block.listing(folder, line, &comments.at(line))
            };
            if listing.reason.is_empty() {
                listing.reason = (*reason).to_owned();
            }
            list.add_or_merge(listing, python_ids::folder(folder))?;
        }
    }
    Ok(())
}

/// The model suites map node ids to `pass`, `skip`, `fail-compile` and the like.
fn add_outcome(
    id: &str,
    outcome: &str,
    line: usize,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    match (id, outcome) {
        (_, "pass") => {}
        ("default", _) => list.warn(
            line,
            "the default outcome is left out: only tests that are named have entries",
        ),
        _ => {
            let reason = format!("Expected outcome: {outcome}");
            list.add(
                Listing {
                    test: id.to_owned(),
                    reason,
                    line,
                    ..Listing::default()
                },
                python_ids::exact(id),
            )?;
        }
    }
    Ok(())
}
