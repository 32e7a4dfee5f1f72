//! Finds each missed test's twin: a test that only the target has (an "extra"), and that is probably the same one.

use std::collections::{BTreeMap, VecDeque, vec_deque};
use std::hash::Hash;
use std::iter::{Copied, Take};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::backend_words;
use super::difference::{Difference, common_ends, extra_folders};
use crate::parity::rules::Field;
use crate::parity::{Catalog, Group, GroupId, Pair, RenamedId, TestId};

/// How many extras one test is compared with: of its own name, and of its own class.
const MOST_CANDIDATES: usize = 2000;
const MOST_COMPARED: usize = 200;
/// This many tests of a class are compared with all its extras, to learn how its names have changed.
const THOROUGH_SEARCHES: usize = 32;
const MOST_LEARNED: usize = 16;
const MOST_NAMESAKES: usize = 16;
const VOCABULARY_SAMPLE: usize = 500;

/// Each missed test that has a twin, with it. An extra is the twin of one test at most.
pub fn find(pair: &Pair, missed: &[RenamedId]) -> HashMap<RenamedId, RenamedId> {
    let names = pair.names();
    let extras = pair
        .target
        .results
        .present()
        .filter(|(test, _)| !pair.baseline.results.get(*test).is_present());
    let mut left = Unmatched {
        missed: missed.to_vec(),
        extras: extras.map(|(test, _)| test).collect(),
    };
    let mut search = Search {
        names,
        is_taken: vec![true; names.len()],
        twins: HashMap::default(),
    };
    left.extras
        .iter()
        .chain(missed)
        .for_each(|&test| search.is_taken[test.index()] = false);
    // The most reliable step runs first, over all tests, so that a guess never takes another test's certain twin.
    for step in [
        Search::moved,
        Search::on_another_backend,
        Search::in_a_similar_class,
    ] {
        if search.any_left(&mut left) {
            step(&mut search, &left);
        }
    }
    if search.any_left(&mut left) {
        let mut learned = Vec::new();
        with_new_words(pair, &left)
            .into_values()
            .for_each(|class| search.with_a_similar_name(class, &mut learned));
    }
    if search.any_left(&mut left) {
        search.in_another_suite(&left);
    }
    search.twins
}

/// The tests that have no twin yet.
#[derive(Default)]
struct Unmatched {
    missed: Vec<RenamedId>,
    extras: VecDeque<RenamedId>,
}

type Candidates<'a> = Take<Copied<vec_deque::Iter<'a, RenamedId>>>;

struct Search<'a> {
    names: &'a Catalog<RenamedId>,
    /// False for the missed tests and extras that have no twin yet.
    is_taken: Vec<bool>,
    twins: HashMap<RenamedId, RenamedId>,
}

impl Search<'_> {
    fn is_free(&self, test: RenamedId) -> bool {
        !self.is_taken[test.index()]
    }

    fn join(&mut self, missed: RenamedId, extra: RenamedId) {
        self.is_taken[missed.index()] = true;
        self.is_taken[extra.index()] = true;
        self.twins.insert(missed, extra);
    }

    fn any_left(&self, left: &mut Unmatched) -> bool {
        left.missed.retain(|&test| self.is_free(test));
        left.extras.retain(|&test| self.is_free(test));
        !left.missed.is_empty() && !left.extras.is_empty()
    }

    /// Lets each missed test choose among the free extras that have its key.
    fn join_by<K: Hash + Eq>(
        &mut self,
        left: &Unmatched,
        mut key: impl FnMut(RenamedId) -> K,
        mut choose: impl FnMut(RenamedId, Candidates<'_>) -> Option<RenamedId>,
    ) {
        let mut by_key = HashMap::<K, VecDeque<RenamedId>>::default();
        left.extras
            .iter()
            .for_each(|&extra| by_key.entry(key(extra)).or_default().push_back(extra));
        for &missed in &left.missed {
            let Some(free) = by_key.get_mut(&key(missed)) else {
                continue;
            };
            let chosen = choose(missed, free.iter().copied().take(MOST_CANDIDATES));
            if let Some(twin) =
                chosen.and_then(|twin| free.remove(free.iter().position(|one| *one == twin)?))
            {
                self.join(missed, twin);
            }
        }
    }

    /// The same test under another config, or with its module seen from another folder.
    fn moved(&mut self, left: &Unmatched) {
        let names = self.names;
        let key = |test| {
            let test = names.test(test);
            (
                test.group.suite.rsplit('.').next(),
                &test.group.class,
                test.name,
            )
        };
        self.join_by(left, key, |missed, extras| {
            let own = names.test(missed).group;
            let moves =
                extras
                    .map(|extra| (extra, names.test(extra).group))
                    .filter(|(_, other)| {
                        other.suite == own.suite
                            || other.config == own.config
                                && extra_folders(&other.suite, &own.suite).is_some()
                    });
            moves
                .min_by_key(|(_, other)| other.suite != own.suite)
                .map(|(extra, _)| extra)
        });
    }

    fn on_another_backend(&mut self, left: &Unmatched) {
        let names = self.names;
        let mut numbers = HashMap::default();
        let mut of_group = vec![None; names.groups().len()];
        let key = |test| {
            let group = names.group_of(test);
            let number = *of_group[group as usize].get_or_insert_with(|| {
                let next = numbers.len();
                *numbers
                    .entry(fields(names.group(group)).map(|text| backend_words::replaced(text, "")))
                    .or_insert(next)
            });
            (number, backend_words::replaced(names.name(test), ""))
        };
        self.join_by(left, key, |_, mut extras| extras.next());
    }

    /// The same name, where one of config, suite and class is spelt a little differently.
    fn in_a_similar_class(&mut self, left: &Unmatched) {
        let names = self.names;
        let mut found_in = HashMap::<GroupId, GroupId>::default();
        let choose = |missed, extras: Candidates<'_>| {
            let own = names.group_of(missed);
            let known = found_in
                .get(&own)
                .and_then(|group| names.find(*group, names.name(missed)));
            let twin = known
                .filter(|known| extras.clone().any(|extra| extra == *known))
                .or_else(|| {
                    let ranked = extras.filter_map(|extra| {
                        let (a, b) = only_difference(names.group(own), names.test(extra).group)?;
                        Some((unshared(a, b) * 1000 / a.len().max(b.len()), extra, a, b))
                    });
                    ranked
                        .min()
                        .filter(|(_, _, a, b)| is_near(a, b))
                        .map(|(_, extra, ..)| extra)
                })?;
            found_in.insert(own, names.group_of(twin));
            Some(twin)
        };
        self.join_by(left, |test| names.name(test), choose);
    }

    /// The same class and name, in the one suite that has at least half of a suite's missed tests.
    fn in_another_suite(&mut self, left: &Unmatched) {
        let names = self.names;
        let area = |test| {
            (
                &names.test(test).group.config,
                names.test(test).group.area(),
            )
        };
        // Without a suite, the class stands for one.
        let key = |test| {
            let group = names.test(test).group;
            (
                &group.config,
                if group.suite.is_empty() {
                    ""
                } else {
                    &*group.class
                },
                names.name(test),
            )
        };
        let by_key = left
            .extras
            .iter()
            .copied()
            .into_group_map_by(|&extra| key(extra));
        for missed in left
            .missed
            .iter()
            .copied()
            .into_group_map_by(|&test| area(test))
            .into_values()
            .sorted()
        {
            let namesakes = missed.iter().flat_map(|&test| {
                by_key
                    .get(&key(test))
                    .into_iter()
                    .flatten()
                    .take(MOST_NAMESAKES)
                    .map(move |&extra| (test, extra))
            });
            let by_area = namesakes
                .filter(|(_, extra)| self.is_free(*extra))
                .into_group_map_by(|(_, it)| area(*it));
            if let [twins] = &by_area.into_values().max_set_by_key(Vec::len)[..]
                && twins.len() >= missed.len().div_ceil(2).max(2)
            {
                twins
                    .iter()
                    .for_each(|&(test, extra)| self.join(test, extra));
            }
        }
    }

    /// A similar name in the same class. `learned` has the differences that have explained several tests.
    fn with_a_similar_name(&mut self, mut class: Unmatched, learned: &mut Vec<Difference>) {
        let names = self.names;
        for difference in learned.iter() {
            self.apply(difference, &mut class);
        }
        let queue = class.missed.clone();
        let mut searches = 0;
        for (position, &missed) in queue.iter().enumerate() {
            if !self.is_free(missed) {
                continue;
            }
            searches += 1;
            let is_thorough = searches <= THOROUGH_SEARCHES;
            let most = if is_thorough {
                usize::MAX
            } else {
                MOST_COMPARED
            };
            let Some(at) = self.nearest(missed, class.extras.iter().copied().take(most)) else {
                continue;
            };
            let extra = class.extras[at];
            // The extra may be nearer still to a later test.
            let rivals = || {
                queue[position..]
                    .iter()
                    .copied()
                    .take(most)
                    .filter(|&test| self.is_free(test))
            };
            let owner = self
                .nearest(extra, rivals())
                .and_then(|at| rivals().nth(at))
                .unwrap_or(missed);
            if !is_near(names.name(owner), names.name(extra))
                || are_siblings(names.name(owner), names.name(extra))
            {
                continue;
            }
            self.join(owner, extra);
            class.extras.remove(at);
            if is_thorough {
                let difference = Difference::new(Field::Name, names.name(extra), names.name(owner));
                if self.apply(&difference, &mut class) && learned.len() < MOST_LEARNED {
                    learned.push(difference);
                }
            }
        }
    }

    /// The position of the first name that differs least, of those that share most of their ends with the test's.
    fn nearest(&self, test: RenamedId, others: impl Iterator<Item = RenamedId>) -> Option<usize> {
        let name = self.names.name(test);
        let near = others.enumerate().filter_map(|(position, other)| {
            let other = self.names.name(other);
            let unshared = unshared(name, other);
            (unshared * 10 <= name.len().max(other.len()) * 4).then_some((unshared, position))
        });
        near.min().map(|(_, position)| position)
    }

    /// Joins all the tests of a class that differ in just this way, and tells whether there were any.
    fn apply(
        &mut self,
        Difference { here, there, .. }: &Difference,
        class: &mut Unmatched,
    ) -> bool {
        let names = self.names;
        let before = self.twins.len();
        class.missed.retain(|&test| self.is_free(test));
        for &missed in &class.missed {
            let group = names.group_of(missed);
            let name = names.name(missed);
            let spellings = name
                .match_indices(there)
                .map(|(at, _)| [&name[..at], here, &name[at + there.len()..]].concat());
            let is_extra =
                |test: &RenamedId| self.is_free(*test) && class.missed.binary_search(test).is_err();
            if let Some(twin) = spellings
                .filter_map(|name| names.find(group, &name))
                .find(is_extra)
            {
                self.join(missed, twin);
            }
        }
        let has_joined = self.twins.len() > before;
        if has_joined {
            // The other extras that are spelt this way are new tests.
            class
                .extras
                .retain(|&test| self.is_free(test) && !names.name(test).contains(here));
        }
        has_joined
    }
}

/// By class, in the order of ids. A name made of the baseline's own words is a sibling with other parameters.
fn with_new_words(pair: &Pair, left: &Unmatched) -> BTreeMap<GroupId, Unmatched> {
    let names = pair.names();
    let mut classes = BTreeMap::<GroupId, Unmatched>::new();
    left.missed.iter().for_each(|&test| {
        classes
            .entry(names.group_of(test))
            .or_default()
            .missed
            .push(test)
    });
    let mut members: Vec<Option<Vec<RenamedId>>> = vec![None; names.groups().len()];
    for &test in &left.extras {
        if let Some(class) = classes.get_mut(&names.group_of(test)) {
            class.extras.push_back(test);
            members[names.group_of(test) as usize] = Some(Vec::new());
        }
    }
    for (test, _) in pair.baseline.results.present() {
        if let Some(members) = &mut members[names.group_of(test) as usize] {
            members.push(test);
        }
    }
    classes.retain(|group, class| {
        let Some(members) = &members[*group as usize] else {
            return false;
        };
        let sample =
            (0..members.len().min(VOCABULARY_SAMPLE)).map(|at| members[at * 7919 % members.len()]);
        let vocabulary: HashSet<&str> = sample
            .flat_map(|member| words(names.name(member)))
            .collect();
        class.missed.sort_unstable();
        class
            .extras
            .retain(|&test| words(names.name(test)).any(|word| !vocabulary.contains(word)));
        !class.extras.is_empty()
    });
    classes
}

/// True if only their numbers tell them apart, as with two values of a parameter.
fn are_siblings(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|name| backend_words::replaced(name, ""));
    let letters = |name: &str| name.replace(|letter: char| letter.is_ascii_digit(), "");
    a != b && letters(&a) == letters(&b)
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| word.starts_with(char::is_alphabetic))
}

fn fields(group: &Group) -> [&str; 3] {
    [&group.config, &group.suite, &group.class]
}

fn only_difference<'a>(a: &'a Group, b: &'a Group) -> Option<(&'a str, &'a str)> {
    let mut differing = fields(a).into_iter().zip(fields(b)).filter(|(a, b)| a != b);
    differing.next().filter(|_| differing.next().is_none())
}

/// The bytes of the longer text that lie between the common ends. It ranks far faster than edit distance.
fn unshared(a: &str, b: &str) -> usize {
    let (prefix, suffix) = common_ends(a, b);
    a.len().max(b.len()) - prefix - suffix
}

pub fn is_near(a: &str, b: &str) -> bool {
    let longer = a.len().max(b.len());
    // The edit distance is at most what is unshared.
    unshared(a, b) * 10 <= longer * 3 || longer < 300 && strsim::normalized_levenshtein(a, b) >= 0.7
}
