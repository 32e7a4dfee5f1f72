//! Counts how many of a list's tests have each value of a field.

use std::cmp::Reverse;

use foldhash::HashMap;
use itertools::Itertools;

use crate::report::facet::Facet;

pub const MAX_FACETS: usize = 200;

/// Sums the counts of each value, and returns the largest sums first. Empty values are left out.
pub fn facets<'a>(counts: impl IntoIterator<Item = (&'a str, u32)>) -> Vec<Facet> {
    let mut sums = HashMap::<&str, u32>::default();
    for (value, tests) in counts {
        if tests > 0 && !value.is_empty() {
            *sums.entry(value).or_default() += tests;
        }
    }

    sums.into_iter()
        .sorted_by_key(|&(value, tests)| (Reverse(tests), value))
        .take(MAX_FACETS)
        .map(|(value, tests)| Facet {
            value: value.to_owned(),
            tests,
        })
        .collect()
}
