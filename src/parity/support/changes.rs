//! The values that became supported between two comparisons, or stopped being so.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::table::{Count, Keys, Support};
use crate::parity::rules::tags::{DTYPE, FUNCTION};
use crate::parity::{Pair, Tags};

const MOST_LISTED: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SupportChange {
    pub key: String,
    /// True for the values that became supported, and false for those that stopped being so.
    pub supported: bool,
    /// The first hundred.
    pub values: Vec<String>,
    pub total: usize,
}

/// By the project's own keys, else by `function`; and by `dtype`. A value that one side does not test is left out.
pub fn between(before: &Pair, after: &Pair, tags: &Tags) -> Vec<SupportChange> {
    let own = tags
        .rules
        .tag_keys()
        .into_iter()
        .take_while(|key| *key != FUNCTION);
    let keys = own.pad_using(1, |_| FUNCTION).chain([DTYPE]).unique();
    let mut changes = Vec::new();
    for by in keys.filter_map(|key| tags.column(key).ok()) {
        let keys = Keys { by, across: None };
        let [before, after] = [before, after].map(|pair| keys.count(pair.counted()).by_value);
        for (supported, with_gaps, without) in [(true, &before, &after), (false, &after, &before)] {
            let has_changed = |&(_, with_gaps, without): &(_, &Option<Count>, &Option<Count>)| {
                with_gaps.is_some_and(|it| it.gaps > 0)
                    && without.is_some_and(|it| it.support() == Support::Supported)
            };
            let all = itertools::izip!(keys.by.values(), with_gaps, without)
                .skip(1)
                .filter(has_changed);
            let all = all.map(|(value, ..)| value).sorted().collect_vec();
            let values = all.iter().copied().take(MOST_LISTED).cloned().collect();
            changes.push(SupportChange {
                key: keys.by.key.clone(),
                supported,
                values,
                total: all.len(),
            });
        }
    }
    changes.retain(|change| change.total > 0);
    changes
}
