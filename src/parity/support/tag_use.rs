//! How far `[[tag]]` rules reach.

use foldhash::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::display::{plural, thousands};
use crate::parity::ledger::rule_effects::Sample;
use crate::parity::rules::tags::Tagger;
use crate::parity::{RenamedId, Rules, TestId, TestName};

const EXAMPLES: usize = 5;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TagUse {
    pub key: String,
    /// The tests to which rules give the key, and how many different values those have.
    pub tests: u32,
    pub values: usize,
    /// The tests to which no rule does, and a few of them.
    pub untagged: usize,
    pub untagged_examples: Vec<TestName>,
    /// The lines of the rules that give no test the key.
    pub unused_lines: Vec<usize>,
}

impl TagUse {
    pub fn summary(&self) -> String {
        let Self {
            tests,
            values,
            untagged,
            ..
        } = *self;
        format!(
            "{} with {}; {} without",
            plural(tests, "test"),
            plural(values, "value"),
            thousands(untagged)
        )
    }
}

/// Over the tests that count in some sample. The samples must have the same renames.
pub fn tag_uses(rules: &Rules, samples: &[Sample]) -> Vec<TagUse> {
    let Some(names) = samples
        .first()
        .filter(|_| !rules.tags.is_empty())
        .map(|sample| sample.pair.names())
    else {
        return Vec::new();
    };
    let mut is_counted = vec![false; names.len()];
    samples
        .iter()
        .flat_map(|sample| sample.pair.counted())
        .for_each(|row| is_counted[row.test.index()] = true);
    let of_key = |key: &str| {
        let mut tagger = Tagger::new(rules, key);
        let (mut lines, mut values, mut untagged) =
            (HashSet::default(), HashSet::default(), Vec::new());
        let mut tests = 0;
        for test in is_counted.iter().positions(|it| *it).map(RenamedId::at) {
            let Some((rule, value)) = tagger.by_rule(names.test(test)) else {
                untagged.push(test);
                continue;
            };
            tests += 1;
            lines.insert(rule.line);
            values.insert(value);
        }
        let examples = untagged
            .iter()
            .step_by(untagged.len().div_ceil(EXAMPLES).max(1));
        let unused = rules
            .tags
            .iter()
            .filter(|rule| rule.key == key && !lines.contains(&rule.line));
        TagUse {
            key: key.into(),
            tests,
            values: values.len(),
            untagged: untagged.len(),
            untagged_examples: examples.map(|&test| names.test(test).into()).collect(),
            unused_lines: unused.map(|rule| rule.line).collect(),
        }
    };
    rules.own_tag_keys().map(of_key).collect()
}
