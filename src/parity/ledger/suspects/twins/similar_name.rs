//! Finds the twins that have a similar name in the same class.
//!
//! Comparing every missed test with every extra would take quadratic time. So only the first few
//! tests of a class are searched thoroughly. The way in which their twins are spelt is then tried
//! on the rest of the class, and on later classes.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::{Search, Unmatched};
use crate::parity::ledger::suspects::backend_words::without_backend;
use crate::parity::ledger::suspects::difference::Difference;
use crate::parity::ledger::suspects::similarity::{differing_bytes, is_near};
use crate::parity::ledger::suspects::values::differ_in_a_value;
use crate::parity::rules::Field;
use crate::parity::{Catalog, GroupId, Pair, RenamedId};

/// How many tests of a class are compared with all its extras.
const THOROUGH_SEARCHES: usize = 32;
/// How many extras each later test is compared with.
const QUICK_SEARCH_LIMIT: usize = 200;
/// How many differences are remembered for later classes.
const MAX_LEARNED: usize = 16;
/// Names that differ in more than this are not even ranked.
const MAX_DIFFERING_PERCENT: usize = 40;
/// How many of a class's names on the baseline are read to learn its words.
const VOCABULARY_SAMPLE: usize = 500;
/// A prime, so that the sample does not follow the cycles in which parameters repeat.
const SAMPLE_STRIDE: usize = 7919;

impl Search<'_> {
    /// Matches tests of one class whose names are spelt a little differently.
    pub(super) fn match_similar_names(&mut self, unmatched: &Unmatched) {
        let mut learned = Vec::new();
        for class in classes_with_new_words(self.pair, unmatched).into_values() {
            self.match_within_class(class, &mut learned);
        }
    }

    /// Matches one class's tests. `learned` holds the differences that explained several tests.
    fn match_within_class(&mut self, mut class: Unmatched, learned: &mut Vec<Difference>) {
        for difference in learned.iter() {
            self.match_by_difference(difference, &mut class);
        }

        let queue = class.missed.clone();
        let mut searches = 0;
        for (position, &missed) in queue.iter().enumerate() {
            if !self.is_free(missed) {
                continue;
            }
            searches += 1;
            let is_thorough = searches <= THOROUGH_SEARCHES;
            let limit = if is_thorough {
                usize::MAX
            } else {
                QUICK_SEARCH_LIMIT
            };

            let extras = class.extras.iter().copied().take(limit);
            let Some(extra) = self.nearest(missed, extras) else {
                continue;
            };
            // The extra may be nearer still to a later test.
            let later_tests = queue[position..].iter().copied().take(limit);
            let rivals = later_tests.filter(|&test| self.is_free(test));
            let missed = match self.nearest(extra.test, rivals) {
                Some(rival) => rival.test,
                None => missed,
            };

            let missed_name = self.names.name(missed);
            let extra_name = self.names.name(extra.test);
            if !is_near(missed_name, extra_name) || are_siblings(missed_name, extra_name) {
                continue;
            }
            self.join(missed, extra.test);
            class.extras.remove(extra.position);

            if is_thorough {
                let difference = Difference::new(Field::Name, extra_name, missed_name);
                let found_more = self.match_by_difference(&difference, &mut class);
                if found_more && learned.len() < MAX_LEARNED {
                    learned.push(difference);
                }
            }
        }
    }

    /// Returns the first candidate whose name differs least from the test's, if any is close.
    fn nearest(
        &self,
        test: RenamedId,
        candidates: impl Iterator<Item = RenamedId>,
    ) -> Option<Nearest> {
        let name = self.names.name(test);
        let mut nearest = None;
        let mut fewest_differing = usize::MAX;
        for (position, candidate) in candidates.enumerate() {
            let candidate_name = self.names.name(candidate);
            let differing = differing_bytes(name, candidate_name);
            let longer = name.len().max(candidate_name.len());
            let is_close = differing * 100 <= longer * MAX_DIFFERING_PERCENT;
            if is_close && differing < fewest_differing {
                fewest_differing = differing;
                nearest = Some(Nearest {
                    test: candidate,
                    position,
                });
            }
        }
        nearest
    }

    /// Matches all the tests of a class that differ in just this way. Returns true if any did.
    fn match_by_difference(&mut self, difference: &Difference, class: &mut Unmatched) -> bool {
        class.missed.retain(|&test| self.is_free(test));
        let mut found_any = false;
        for &missed in &class.missed {
            if let Some(twin) = self.respelt_extra(missed, difference, &class.missed) {
                self.join(missed, twin);
                found_any = true;
            }
        }

        if found_any {
            // The other extras that are spelt this way are new tests.
            class.extras.retain(|&extra| {
                self.is_free(extra) && !self.names.name(extra).contains(&difference.on_target)
            });
        }
        found_any
    }

    /// Returns the free extra whose name is the test's with the difference applied in one place.
    ///
    /// `class_missed` holds the missed tests of the class, sorted.
    fn respelt_extra(
        &self,
        missed: RenamedId,
        difference: &Difference,
        class_missed: &[RenamedId],
    ) -> Option<RenamedId> {
        let group = self.names.group_of(missed);
        let name = self.names.name(missed);
        for (start, found) in name.match_indices(&difference.on_baseline) {
            let before = &name[..start];
            let after = &name[start + found.len()..];
            let respelt = [before, &difference.on_target, after].concat();
            if let Some(test) = self.names.find(group, &respelt)
                && self.is_free(test)
                && class_missed.binary_search(&test).is_err()
                && !are_siblings(name, &respelt)
            {
                return Some(test);
            }
        }
        None
    }
}

/// The candidate with the nearest name, and its position among the candidates.
struct Nearest {
    test: RenamedId,
    position: usize,
}

/// Splits the unmatched tests by class, keeping only the extras that have a new word.
///
/// An extra whose name is made of the baseline's own words is not a twin. It is a sibling with
/// other parameters.
fn classes_with_new_words(pair: &Pair, unmatched: &Unmatched) -> BTreeMap<GroupId, Unmatched> {
    let names = pair.names();
    let mut classes = BTreeMap::<GroupId, Unmatched>::new();
    for &test in &unmatched.missed {
        classes
            .entry(names.group_of(test))
            .or_default()
            .missed
            .push(test);
    }
    for &test in &unmatched.extras {
        if let Some(class) = classes.get_mut(&names.group_of(test)) {
            class.extras.push_back(test);
        }
    }
    classes.retain(|_, class| !class.extras.is_empty());

    let mut is_wanted = vec![false; names.groups().len()];
    for &group in classes.keys() {
        is_wanted[group as usize] = true;
    }
    let mut baseline_tests = vec![Vec::new(); names.groups().len()];
    for (test, _) in pair.baseline.results.present() {
        let group = names.group_of(test) as usize;
        if is_wanted[group] {
            baseline_tests[group].push(test);
        }
    }

    for (&group, class) in &mut classes {
        let vocabulary = sample_vocabulary(names, &baseline_tests[group as usize]);
        class
            .extras
            .retain(|&test| words(names.name(test)).any(|word| !vocabulary.contains(word)));
        class.missed.sort_unstable();
    }
    classes.retain(|_, class| !class.extras.is_empty());
    classes
}

/// Returns the words in the names of a sample of the tests.
fn sample_vocabulary<'a>(names: &'a Catalog<RenamedId>, tests: &[RenamedId]) -> HashSet<&'a str> {
    let mut vocabulary = HashSet::default();
    for step in 0..tests.len().min(VOCABULARY_SAMPLE) {
        let test = tests[step * SAMPLE_STRIDE % tests.len()];
        vocabulary.extend(words(names.name(test)));
    }
    vocabulary
}

/// Returns the runs of letters and digits that begin with a letter.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| word.starts_with(char::is_alphabetic))
}

/// Returns true if the names are those of two parameter sets, and so of different tests.
fn are_siblings(a: &str, b: &str) -> bool {
    differ_only_in_digits(a, b) || differ_in_a_value(a, b)
}

/// Returns true if only numbers tell the names apart, as with `test_sum` and `test_sum2`.
fn differ_only_in_digits(a: &str, b: &str) -> bool {
    let a = without_backend(a);
    let b = without_backend(b);
    a != b && without_digits(&a) == without_digits(&b)
}

fn without_digits(name: &str) -> String {
    name.replace(|letter: char| letter.is_ascii_digit(), "")
}
