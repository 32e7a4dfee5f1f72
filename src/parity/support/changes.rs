//! The values that became supported between two comparisons, or stopped being so.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::table::{Count, Keys, Support};
use crate::parity::rules::tag_index::TagColumn;
use crate::parity::rules::tags::{DTYPE, FUNCTION};
use crate::parity::{Pair, Rules, Tags};

const MAX_LISTED_VALUES: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SupportChange {
    pub key: String,
    /// True for the values that became supported, and false for those that stopped being so.
    pub supported: bool,
    /// The first hundred.
    pub values: Vec<String>,
    pub total: usize,
}

impl SupportChange {
    fn new(column: &TagColumn, direction: Direction, values: &[&String]) -> Self {
        let listed = values.iter().take(MAX_LISTED_VALUES);
        Self {
            key: column.key.clone(),
            supported: direction == Direction::Gained,
            values: listed.map(|&value| value.clone()).collect(),
            total: values.len(),
        }
    }
}

#[derive(PartialEq)]
enum Direction {
    Gained,
    Lost,
}

/// Returns the changes in support for each key. A value that one side does not test is left out.
pub fn between(before: &Pair, after: &Pair, tags: &Tags) -> Vec<SupportChange> {
    let mut changes = Vec::new();
    for key in reported_keys(&tags.rules) {
        let Ok(by) = tags.column(key) else {
            continue;
        };
        let keys = Keys { by, across: None };
        let counts_before = keys.count(before.counted()).by_value;
        let counts_after = keys.count(after.counted()).by_value;

        let gained = supported_only_in(&keys.by, &counts_after, &counts_before);
        if !gained.is_empty() {
            changes.push(SupportChange::new(&keys.by, Direction::Gained, &gained));
        }
        let lost = supported_only_in(&keys.by, &counts_before, &counts_after);
        if !lost.is_empty() {
            changes.push(SupportChange::new(&keys.by, Direction::Lost, &lost));
        }
    }
    changes
}

/// Returns the project's own keys, or `function` if it has none, and then `dtype`.
fn reported_keys(rules: &Rules) -> Vec<&str> {
    // `function` is the first built-in key, and the project's own come before it.
    let all_keys = rules.tag_keys().into_iter();
    let mut keys: Vec<_> = all_keys.take_while(|key| *key != FUNCTION).collect();
    if keys.is_empty() {
        keys.push(FUNCTION);
    }
    if !keys.contains(&DTYPE) {
        keys.push(DTYPE);
    }
    keys
}

/// Returns the values that are supported in the first counts and have gaps in the second, sorted.
fn supported_only_in<'a>(
    column: &'a TagColumn,
    first: &[Option<Count>],
    second: &[Option<Count>],
) -> Vec<&'a String> {
    let mut values = Vec::new();
    // The first value stands for the tests that lack the key.
    for (id, value) in column.values().iter().enumerate().skip(1) {
        let is_supported = first[id].is_some_and(|count| count.support() == Support::Supported);
        let has_gaps = second[id].is_some_and(|count| count.gaps > 0);
        if is_supported && has_gaps {
            values.push(value);
        }
    }
    values.sort();
    values
}
