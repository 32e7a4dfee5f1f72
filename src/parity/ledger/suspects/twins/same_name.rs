//! Finds the twins that have the same name, apart from a backend's words, in another group.

use std::borrow::Cow;
use std::collections::{VecDeque, vec_deque};
use std::hash::Hash;
use std::iter::{Copied, Take};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{Search, Twins, Unmatched};
use crate::parity::ledger::suspects::backend_words::without_backend;
use crate::parity::ledger::suspects::similarity::{differing_bytes, extra_folders, is_near};
use crate::parity::ledger::suspects::values::differ_in_a_value;
use crate::parity::{Catalog, Group, GroupId, RenamedId, Test};

/// How many extras of its own name one test is compared with.
const MAX_CANDIDATES: usize = 2000;
/// How many extras of its own class and name are tried for one test in other suites.
const MAX_NAMESAKES: usize = 16;
/// One test may share its class and name with a test of another suite by chance.
const MIN_TWINS_IN_ANOTHER_SUITE: usize = 2;

/// The extras from which a missed test's twin is chosen.
type Candidates<'a> = Take<Copied<vec_deque::Iter<'a, RenamedId>>>;

impl Search<'_> {
    /// Lets each missed test choose its twin among the free extras that have the same key.
    fn match_by_key<K: Hash + Eq>(
        &mut self,
        unmatched: &Unmatched,
        mut key_of: impl FnMut(RenamedId) -> K,
        mut choose: impl FnMut(RenamedId, Candidates<'_>) -> Option<RenamedId>,
    ) {
        let mut extras_by_key = HashMap::<K, VecDeque<RenamedId>>::default();
        for &extra in &unmatched.extras {
            extras_by_key
                .entry(key_of(extra))
                .or_default()
                .push_back(extra);
        }

        for &missed in &unmatched.missed {
            let Some(extras) = extras_by_key.get_mut(&key_of(missed)) else {
                continue;
            };
            let candidates = extras.iter().copied().take(MAX_CANDIDATES);
            if let Some(twin) = choose(missed, candidates)
                && let Some(position) = extras.iter().position(|&extra| extra == twin)
            {
                extras.remove(position);
                self.join(missed, twin);
            }
        }
    }

    /// Matches tests that ran under another config, or whose module has other folders before it.
    pub(super) fn match_moved(&mut self, unmatched: &Unmatched) {
        let names = self.names;
        self.match_by_key(
            unmatched,
            |test| file_class_and_name(names.test(test)),
            |missed, extras| choose_moved(names, missed, extras),
        );
    }

    /// Matches tests that are the same once the words that name a backend are removed.
    pub(super) fn match_on_another_backend(&mut self, unmatched: &Unmatched) {
        let names = self.names;
        let mut groups = BackendFreeGroups::new(names);
        self.match_by_key(
            unmatched,
            |test| (groups.number_of(test), without_backend(names.name(test))),
            |_, mut extras| extras.next(),
        );
    }

    /// Matches tests of one name whose config, suite or class is spelt a little differently.
    pub(super) fn match_in_similar_group(&mut self, unmatched: &Unmatched) {
        let names = self.names;
        let mut last_matches = HashMap::default();
        self.match_by_key(
            unmatched,
            |test| names.name(test),
            |missed, extras| choose_in_similar_group(names, &mut last_matches, missed, extras),
        );
    }

    /// Matches by class and name, where one other suite has at least half a suite's missed tests.
    pub(super) fn match_in_another_suite(&mut self, unmatched: &Unmatched) {
        let names = self.names;
        let extras = unmatched.extras.iter().copied();
        let extras_by_key = extras.into_group_map_by(|&test| key_across_suites(names.test(test)));
        let missed = unmatched.missed.iter().copied();
        let missed_by_area = missed.into_group_map_by(|&test| area_of(names.test(test)));

        // Sorting keeps the result independent of the hash map's order.
        for ((_, missed_area), missed_tests) in missed_by_area.into_iter().sorted() {
            let mut twins_by_area = HashMap::<_, Vec<Twins>>::default();
            for &missed in &missed_tests {
                let Some(namesakes) = extras_by_key.get(&key_across_suites(names.test(missed)))
                else {
                    continue;
                };
                for &extra in namesakes.iter().take(MAX_NAMESAKES) {
                    if self.is_free(extra) {
                        let area = area_of(names.test(extra));
                        twins_by_area
                            .entry(area)
                            .or_default()
                            .push(Twins { missed, extra });
                    }
                }
            }

            let best_areas = twins_by_area
                .into_iter()
                .filter(|((_, area), _)| !differ_in_a_value(missed_area, area))
                .map(|(_, twins)| one_to_one(twins))
                .max_set_by_key(Vec::len);
            let [best] = best_areas.as_slice() else {
                continue;
            };
            let half = missed_tests.len().div_ceil(2);
            if best.len() >= half.max(MIN_TWINS_IN_ANOTHER_SUITE) {
                for twins in best {
                    self.join(twins.missed, twins.extra);
                }
            }
        }
    }
}

/// Keeps the first pair of each test. A suite and a class of the same name are one area, so a test
/// may have two namesakes in it.
fn one_to_one(mut pairs: Vec<Twins>) -> Vec<Twins> {
    let mut taken = HashSet::default();
    pairs.retain(|twins| {
        if taken.contains(&twins.missed) || taken.contains(&twins.extra) {
            return false;
        }
        taken.extend([twins.missed, twins.extra]);
        true
    });
    pairs
}

/// Returns what stays the same when a test moves to another config or folder.
fn file_class_and_name(test: Test<'_>) -> [&str; 3] {
    let file = test.group.suite.rsplit('.').next().unwrap_or_default();
    [file, &test.group.class, test.name]
}

/// Returns what stays the same when a test moves to another suite.
fn key_across_suites(test: Test<'_>) -> [&str; 3] {
    let group = test.group;
    // Without a suite, the class stands for one, so it may change.
    let class = if group.suite.is_empty() {
        ""
    } else {
        &group.class
    };
    [&group.config, class, test.name]
}

/// Returns the test's config, and its suite or else its class.
fn area_of(test: Test<'_>) -> (&str, &str) {
    (&test.group.config, test.group.area())
}

/// Chooses the first extra in the same suite, or else the first whose suite has other folders.
fn choose_moved(
    names: &Catalog<RenamedId>,
    missed: RenamedId,
    extras: Candidates<'_>,
) -> Option<RenamedId> {
    let missed_group = names.test(missed).group;
    let mut in_other_folder = None;
    for extra in extras {
        let group = names.test(extra).group;
        if group.suite == missed_group.suite {
            return Some(extra);
        }
        if group.config == missed_group.config
            && extra_folders(&group.suite, &missed_group.suite).is_some()
        {
            in_other_folder.get_or_insert(extra);
        }
    }
    in_other_folder
}

/// Numbers the groups, so that those that differ only in a backend's words share a number.
struct BackendFreeGroups<'a> {
    names: &'a Catalog<RenamedId>,
    by_fields: HashMap<[Cow<'a, str>; 3], usize>,
    /// By group: its number, once it has been asked for.
    by_group: Vec<Option<usize>>,
}

impl<'a> BackendFreeGroups<'a> {
    fn new(names: &'a Catalog<RenamedId>) -> Self {
        Self {
            names,
            by_fields: HashMap::default(),
            by_group: vec![None; names.groups().len()],
        }
    }

    /// Returns the number of the test's group.
    fn number_of(&mut self, test: RenamedId) -> usize {
        let group = self.names.group_of(test);
        if let Some(number) = self.by_group[group as usize] {
            return number;
        }
        let fields = fields_of(self.names.group(group)).map(without_backend);
        let next_number = self.by_fields.len();
        let number = *self.by_fields.entry(fields).or_insert(next_number);
        self.by_group[group as usize] = Some(number);
        number
    }
}

/// Chooses the extra whose group is most like the missed test's.
///
/// `last_matches` holds the group in which each group's last twin was found, which is tried first.
fn choose_in_similar_group(
    names: &Catalog<RenamedId>,
    last_matches: &mut HashMap<GroupId, GroupId>,
    missed: RenamedId,
    extras: Candidates<'_>,
) -> Option<RenamedId> {
    let group = names.group_of(missed);
    if let Some(&last_match) = last_matches.get(&group)
        && let Some(twin) = names.find(last_match, names.name(missed))
        && extras.clone().contains(&twin)
    {
        return Some(twin);
    }

    let (twin, field) = extras
        .filter_map(|extra| {
            let field = only_differing_field(names.group(group), names.test(extra).group)?;
            Some((extra, field))
        })
        .min_by_key(|(extra, field)| (field.differing_per_mille(), *extra))?;
    if !is_near(field.missed, field.extra) || differ_in_a_value(field.missed, field.extra) {
        return None;
    }
    last_matches.insert(group, names.group_of(twin));
    Some(twin)
}

/// A config, suite or class, as a missed test and an extra spell it.
struct DifferingField<'a> {
    missed: &'a str,
    extra: &'a str,
}

impl DifferingField<'_> {
    fn differing_per_mille(&self) -> usize {
        let longer = self.missed.len().max(self.extra.len());
        differing_bytes(self.missed, self.extra) * 1000 / longer
    }
}

/// Returns the field in which two groups differ, or None unless there is exactly one.
fn only_differing_field<'a>(missed: &'a Group, extra: &'a Group) -> Option<DifferingField<'a>> {
    let fields = fields_of(missed).into_iter().zip(fields_of(extra));
    let differing = fields.filter(|(missed, extra)| missed != extra);
    let (missed, extra) = differing.exactly_one().ok()?;
    Some(DifferingField { missed, extra })
}

fn fields_of(group: &Group) -> [&str; 3] {
    [&group.config, &group.suite, &group.class]
}
