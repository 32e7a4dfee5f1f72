//! How many of a list's tests have each value of a field.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::report::facet::Facet;

pub const MOST_FACETS: usize = 200;

/// The largest first.
pub fn facets<'a>(counts: impl IntoIterator<Item = (&'a str, u32)>) -> Vec<Facet> {
    let named = counts
        .into_iter()
        .filter(|(value, tests)| *tests > 0 && !value.is_empty());
    let sums = named
        .into_grouping_map()
        .sum()
        .into_iter()
        .sorted_by_key(|&(value, tests)| (Reverse(tests), value));
    sums.take(MOST_FACETS)
        .map(|(value, tests)| Facet {
            value: value.to_owned(),
            tests,
        })
        .collect()
}
