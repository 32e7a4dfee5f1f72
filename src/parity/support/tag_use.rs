//! Reports how many tests the `[[tag]]` rules reach, and which rules reach none.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::display::{plural, thousands};
use crate::parity::ledger::rule_effects::Sample;
use crate::parity::rules::tags::Tagger;
use crate::parity::{Catalog, RenamedId, Rules, TestId, TestName};

const MAX_EXAMPLES: usize = 5;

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
    /// Describes the counts in one line.
    pub fn summary(&self) -> String {
        let tests = plural(self.tests, "test");
        let values = plural(self.values, "value");
        let untagged = thousands(self.untagged);
        format!("{tests} with {values}; {untagged} without")
    }
}

/// Returns the reach of each key that rules give, among the tests that count in some sample.
///
/// The samples must all have the same renames.
pub fn tag_uses(rules: &Rules, samples: &[Sample]) -> Vec<TagUse> {
    if rules.tags.is_empty() || samples.is_empty() {
        return Vec::new();
    }
    let names = samples[0].pair.names();

    let mut is_counted = vec![false; names.len()];
    for row in samples.iter().flat_map(|sample| sample.pair.counted()) {
        is_counted[row.test.index()] = true;
    }

    rules
        .own_tag_keys()
        .map(|key| use_of_key(key, rules, names, &is_counted))
        .collect()
}

fn use_of_key(key: &str, rules: &Rules, names: &Catalog<RenamedId>, is_counted: &[bool]) -> TagUse {
    let mut tagger = Tagger::new(rules, key);
    let mut tagged = 0;
    let mut untagged = Vec::new();
    let mut used_lines = HashSet::default();
    let mut values = HashSet::default();
    for test in names.ids().filter(|test| is_counted[test.index()]) {
        match tagger.by_rule(names.test(test)) {
            Some((rule, value)) => {
                tagged += 1;
                used_lines.insert(rule.line);
                values.insert(value);
            }
            None => untagged.push(test),
        }
    }

    // The examples are spread out, since neighbouring tests are much alike.
    let step = untagged.len().div_ceil(MAX_EXAMPLES).max(1);
    let untagged_examples = untagged
        .iter()
        .step_by(step)
        .map(|&test| names.test(test).into())
        .collect();
    let unused_lines = rules
        .tags
        .iter()
        .filter(|rule| rule.key == key && !used_lines.contains(&rule.line))
        .map(|rule| rule.line)
        .collect();
    TagUse {
        key: key.into(),
        tests: tagged,
        values: values.len(),
        untagged: untagged.len(),
        untagged_examples,
        unused_lines,
    }
}
