//! Groups missed tests by a guess at why they are missing.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::difference::{Difference, differences};
use super::twins::{self, Twins};
use crate::parity::{Breakdown, Pair, RenamedId};

/// Why some tests are missing.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Guess<'a> {
    /// A crash or the like took them. The number is an index in [`Breakdown::facts`].
    Lost(usize),
    /// They have twins that differ in these ways.
    Twin(Vec<Difference>),
    Absent(AbsentArea<'a>),
}

/// A suite that the target lacks altogether.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct AbsentArea<'a> {
    pub name: &'a str,
    /// True if it is a class without a suite.
    pub is_class: bool,
}

/// A missed test, with its twin if it has one.
pub struct MissedTest {
    pub test: RenamedId,
    pub twin: Option<RenamedId>,
}

impl MissedTest {
    pub fn with_twin(&self) -> Option<Twins> {
        Some(Twins {
            missed: self.test,
            extra: self.twin?,
        })
    }
}

/// The missed tests of one absent suite in one config.
#[derive(Default)]
struct AbsentTests {
    with_twin: usize,
    without_twin: Vec<RenamedId>,
}

/// Returns the missed tests for each guess. A test for which there is no guess is left out.
pub fn classify<'a>(
    pair: &'a Pair,
    breakdown: &Breakdown,
    missed: impl Iterator<Item = RenamedId>,
) -> BTreeMap<Guess<'a>, Vec<MissedTest>> {
    let names = pair.names();
    let mut guesses = BTreeMap::<_, Vec<_>>::new();

    let mut not_lost = Vec::new();
    for test in missed {
        if let Some(fact) = breakdown.fact_about(names.test(test).group) {
            let tests = guesses.entry(Guess::Lost(fact)).or_default();
            tests.push(MissedTest { test, twin: None });
        } else {
            not_lost.push(test);
        }
    }
    if not_lost.is_empty() {
        return guesses;
    }

    let twins = twins::find(pair, &not_lost);
    for &test in &not_lost {
        if let Some(&twin) = twins.get(&test) {
            let guess = Guess::Twin(differences(names.test(twin), names.test(test)));
            let tests = guesses.entry(guess).or_default();
            tests.push(MissedTest {
                test,
                twin: Some(twin),
            });
        }
    }

    for test in in_absent_suites(pair, breakdown, &not_lost, &twins) {
        let group = names.test(test).group;
        let guess = Guess::Absent(AbsentArea {
            name: group.area(),
            is_class: group.suite.is_empty(),
        });
        guesses
            .entry(guess)
            .or_default()
            .push(MissedTest { test, twin: None });
    }
    guesses
}

/// Returns the missed tests that have no twin, and whose whole suite is absent.
fn in_absent_suites(
    pair: &Pair,
    breakdown: &Breakdown,
    missed: &[RenamedId],
    twins: &HashMap<RenamedId, RenamedId>,
) -> Vec<RenamedId> {
    let mut by_area: HashMap<_, _> = breakdown
        .absent_areas()
        .map(|area| (area, AbsentTests::default()))
        .collect();
    for &test in missed {
        let group = pair.names().test(test).group;
        let Some(tests) = by_area.get_mut(&(group.config.as_str(), group.area())) else {
            continue;
        };
        if twins.contains_key(&test) {
            tests.with_twin += 1;
        } else {
            tests.without_twin.push(test);
        }
    }

    // A suite that mostly ran under another name is not absent, and excluding it would hide its
    // real gaps.
    by_area
        .into_values()
        .filter(|tests| tests.with_twin < tests.without_twin.len())
        .flat_map(|tests| tests.without_twin)
        .collect()
}
