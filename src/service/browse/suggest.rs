//! Completes the last term of a query that is being typed.

use std::sync::Arc;

use itertools::Itertools;

use crate::parity::Tags;
use crate::parity::query::{self, Facts, Language};
use crate::parity::rules::tags::{CATEGORY, OWNER};
use crate::service::{ProjectState, Result, StoredResults};

/// How many values are suggested for a key.
const MAX_VALUES: usize = 20;

/// Returns the ways to complete the text. Each is the whole query, with its last term completed.
pub async fn completions(results: &StoredResults, text: &str) -> Result<Vec<String>> {
    let last_word = text.rsplit([' ', '(']).next().unwrap_or_default();
    let last_term = last_word.trim_start_matches('-');
    let before = &text[..text.len() - last_term.len()];

    let project = Arc::clone(&results.project);
    let tags = results.tags().await?;
    let typed = last_term.to_lowercase();
    let complete = move || complete_term(&project, &tags, &typed);
    let terms = results.service.compute(complete).await?;
    Ok(terms.iter().map(|term| format!("{before}{term}")).collect())
}

/// Completes a key, or the value after a key and its colon. `typed` is in lower case.
fn complete_term(project: &ProjectState, tags: &Tags, typed: &str) -> Vec<String> {
    let language = Language {
        rules: project.rules(),
        platforms: &project.active_platforms(),
        facts: Facts::History,
    };
    let Some((key, typed_value)) = typed.split_once(':') else {
        let keys = language.keys().into_iter();
        return keys
            .filter(|key| key.starts_with(typed))
            .map(|key| format!("{key}:"))
            .collect();
    };

    let mut terms = Vec::new();
    for value in language.fixed_values(key) {
        if value.to_lowercase().contains(typed_value) {
            terms.push(format!("{key}:{value}"));
        }
    }

    let column = tags.column(key).ok();
    // A column's first value stands for the tests that lack the tag.
    let of_tests = column.iter().flat_map(|column| &column.values()[1..]);
    let values = of_tests.chain(values_of_reasons(project, key));
    for value in closest(values, typed_value) {
        terms.push(query::tag_term(key, Some(value)));
    }

    terms.truncate(MAX_VALUES);
    terms
}

/// Returns the owners, the categories or the tickets that rules and notes name.
fn values_of_reasons<'a>(project: &'a ProjectState, key: &str) -> Vec<&'a String> {
    let of_rules = project.rules().known.iter().map(|rule| &rule.reason);
    let of_notes = project.annotations.in_force().map(|note| &note.body.reason);

    let mut values = Vec::new();
    for reason in of_rules.chain(of_notes) {
        match key {
            OWNER => values.extend(&reason.owner),
            CATEGORY => values.extend(&reason.category),
            "ticket" => values.extend(&reason.ticket),
            _ => {}
        }
    }
    values
}

/// Returns the values that contain `typed`: first those that start with it, and short ones first.
fn closest<'a>(values: impl Iterator<Item = &'a String>, typed: &str) -> Vec<&'a String> {
    values
        .filter(|value| value.to_lowercase().contains(typed))
        .unique()
        .k_smallest_by_key(MAX_VALUES, |value| {
            let is_in_the_middle = !value.to_lowercase().starts_with(typed);
            (is_in_the_middle, value.len(), *value)
        })
        .collect()
}
