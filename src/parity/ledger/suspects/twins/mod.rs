//! Finds each missed test's twin.
//!
//! An *extra* is a test that only the target has. A missed test's *twin* is the extra that is
//! probably the same test under another name.

mod other_checkout;
mod same_name;
mod shifted_index;
mod similar_name;

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::parity::{Catalog, Pair, RenamedId, Row, TestId};

/// A missed test with its twin.
#[derive(Clone, Copy)]
pub struct Twins {
    pub missed: RenamedId,
    pub extra: RenamedId,
}

/// Returns the twin of each missed test that has one. An extra is the twin of one test at most.
pub fn find(pair: &Pair, missed: &[RenamedId]) -> HashMap<RenamedId, RenamedId> {
    let on_target = pair.target.results.present().map(|(test, _)| test);
    let extras = on_target.filter(|&test| !pair.baseline.results.get(test).is_present());
    let mut unmatched = Unmatched {
        missed: missed.to_vec(),
        extras: extras.collect(),
    };
    let mut search = Search::new(pair, &unmatched);

    // The most reliable step runs first, over all tests, so that a guess never takes another
    // test's certain twin.
    let steps = [
        Search::match_moved,
        Search::match_on_another_backend,
        Search::match_in_other_checkout,
        Search::match_shifted_indexes,
        Search::match_in_similar_group,
        Search::match_similar_names,
        Search::match_in_another_suite,
    ];
    for step in steps {
        unmatched.missed.retain(|&test| search.is_free(test));
        unmatched.extras.retain(|&test| search.is_free(test));
        if unmatched.missed.is_empty() || unmatched.extras.is_empty() {
            break;
        }
        step(&mut search, &unmatched);
    }
    search.twins
}

/// The tests that have no twin yet.
#[derive(Default)]
struct Unmatched {
    missed: Vec<RenamedId>,
    extras: VecDeque<RenamedId>,
}

/// The twins found so far.
struct Search<'a> {
    pair: &'a Pair,
    names: &'a Catalog<RenamedId>,
    /// By test: true for the missed tests and the extras that have no twin yet.
    free: Vec<bool>,
    /// The extra of each missed test that has one.
    twins: HashMap<RenamedId, RenamedId>,
}

impl<'a> Search<'a> {
    fn new(pair: &'a Pair, unmatched: &Unmatched) -> Self {
        let names = pair.names();
        let mut free = vec![false; names.len()];
        for test in unmatched.missed.iter().chain(&unmatched.extras) {
            free[test.index()] = true;
        }
        Self {
            pair,
            names,
            free,
            twins: HashMap::default(),
        }
    }

    fn is_free(&self, test: RenamedId) -> bool {
        self.free[test.index()]
    }

    fn is_on_baseline(&self, test: RenamedId) -> bool {
        self.pair.baseline.results.get(test).is_present()
    }

    /// Returns, for each class in which a missed test and an extra have a wanted name, all the rows
    /// with such a name.
    fn classes_with_names(
        &self,
        unmatched: &Unmatched,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<Vec<Row>> {
        let names = self.names;
        let mut with_extra = HashSet::default();
        for &test in &unmatched.extras {
            let group = names.group_of(test);
            if !with_extra.contains(&group) && is_wanted(names.name(test)) {
                with_extra.insert(group);
            }
        }
        let mut with_both = HashSet::default();
        for &test in &unmatched.missed {
            let group = names.group_of(test);
            if with_extra.contains(&group) && is_wanted(names.name(test)) {
                with_extra.remove(&group);
                with_both.insert(group);
            }
        }
        if with_both.is_empty() {
            return Vec::new();
        }

        self.pair
            .rows()
            .filter(|row| with_both.contains(&row.group) && is_wanted(names.name(row.test)))
            .into_group_map_by(|row| row.group)
            .into_values()
            .collect()
    }

    /// Records that the two tests are twins.
    fn join(&mut self, missed: RenamedId, extra: RenamedId) {
        self.free[missed.index()] = false;
        self.free[extra.index()] = false;
        self.twins.insert(missed, extra);
    }
}
