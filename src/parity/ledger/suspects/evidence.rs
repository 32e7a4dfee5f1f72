//! Decides whether a suspect's rule is safe to offer.
//!
//! A wrong rule would raise parity, so none is offered when in doubt.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use regex::regex;

use super::backend_words::{are_counterparts, counterpart_key, first_chip, without_backend};
use super::difference::Difference;
use super::similarity::{extra_folders, is_near};
use super::twins::Twins;
use crate::parity::rules::Field;
use crate::parity::{Breakdown, Group, Pair, Row};

/// With fewer twins than this, two classes may have the same test names by chance.
const MIN_TWINS_PER_MOVE: usize = 3;
/// How many of a moved suite's or class's gaps must have a twin.
const MIN_MOVED_PERCENT: usize = 75;
/// A suite may have been renamed if this many of its gaps' names are found among the extras.
const MIN_FOUND_PERCENT: usize = 20;
/// A suspect's twins all differ in one way, so it is enough to check this many.
const SAMPLE_SIZE: usize = 200;

/// Returns true if the twins differ only in their config, their rootdir, or backends' words.
pub fn are_respelt(pair: &Pair, twins: &[Twins]) -> bool {
    twins.iter().take(SAMPLE_SIZE).all(|twins| {
        let missed = pair.names().test(twins.missed);
        let extra = pair.names().test(twins.extra);
        let is_same_suite = are_counterparts(&missed.group.suite, &extra.group.suite)
            || extra_folders(&missed.group.suite, &extra.group.suite).is_some();
        is_same_suite
            && are_counterparts(&missed.group.class, &extra.group.class)
            && are_counterparts(missed.name, extra.name)
    })
}

/// Returns true if the twins differ in a chip, and a side has one of them for several chips.
///
/// A rename would then choose one of that side's results, and might choose the only pass.
pub fn have_several_chips(pair: &Pair, differences: &[Difference], twins: &[Twins]) -> bool {
    let differ_in_chip = differences.iter().any(|difference| {
        first_chip(&difference.on_target).is_some() || first_chip(&difference.on_baseline).is_some()
    });
    if !differ_in_chip {
        return false;
    }

    let names = pair.names();
    let mut places = HashSet::default();
    let mut keys = HashSet::default();
    for twins in twins {
        let test = names.test(twins.missed);
        places.insert(counterpart_place(test.group));
        keys.insert((counterpart_place(test.group), counterpart_key(test.name)));
    }

    let mut results = 0;
    for id in names.ids_in(|group| places.contains(&counterpart_place(group))) {
        let test = names.test(id);
        let key = (counterpart_place(test.group), counterpart_key(test.name));
        if keys.contains(&key)
            && let Some(row) = pair.row(id)
        {
            results += usize::from(row.baseline.is_present());
            results += usize::from(row.target.is_present());
        }
    }
    // Each test of `keys` has one result on each side, if there is no further chip.
    results > 2 * keys.len()
}

/// Returns a text that is the same for a group and all its counterparts.
fn counterpart_place(group: &Group) -> String {
    let place = format!("{}\n{}\n{}", group.config, group.suite, group.class);
    counterpart_key(&place).into_owned()
}

/// Returns true if whole suites or classes have a new name.
///
/// Each side must have only one of the two names, and nearly the same tests under it.
pub fn have_moved(pair: &Pair, difference: &Difference, twins: &[Twins]) -> bool {
    if !may_be_a_move(difference) {
        return false;
    }
    let field = difference.field;
    let names = pair.names();
    let mut old_places = HashSet::default();
    let mut new_places = HashSet::default();
    for twins in twins {
        old_places.insert(Place::of(names.test(twins.missed).group, field));
        new_places.insert(Place::of(names.test(twins.extra).group, field));
    }

    let old_rows = rows_in(pair, &old_places, field);
    let old_gaps = old_rows.iter().filter(|row| row.is_gap()).count();
    let has_enough_twins = twins.len() >= MIN_TWINS_PER_MOVE * old_places.len()
        && twins.len() * 100 >= old_gaps * MIN_MOVED_PERCENT;
    if !has_enough_twins || old_rows.iter().any(|row| row.target.is_present()) {
        return false;
    }

    let new_rows = rows_in(pair, &new_places, field);
    new_rows.iter().all(|row| !row.baseline.is_present())
}

/// Returns false if the two names may be siblings, which share their tests' names too.
///
/// Examples are `Conv2d` and `Conv3d`, `FloatSort` and `HalfSort`, and `Min` and `Max`.
fn may_be_a_move(difference: &Difference) -> bool {
    let on_target = &difference.on_target;
    let on_baseline = &difference.on_baseline;
    let parameter = regex!(r"(?i)[0-9{\[<=]|float|double|half|int|long|bool|complex|cpu|gpu");
    if parameter.is_match(on_target) || parameter.is_match(on_baseline) {
        return false;
    }
    match difference.field {
        Field::Suite => true,
        Field::Class => on_target.contains(on_baseline) || on_baseline.contains(on_target),
        Field::Config | Field::Name => false,
    }
}

/// A whole suite, or one class of it.
#[derive(PartialEq, Eq, Hash)]
struct Place<'a> {
    config: &'a str,
    suite: &'a str,
    class: Option<&'a str>,
}

impl<'a> Place<'a> {
    /// Returns the group's class if it is classes that moved, and else its suite.
    fn of(group: &'a Group, moved_field: Field) -> Self {
        Self {
            config: &group.config,
            suite: &group.suite,
            class: (moved_field == Field::Class).then_some(&group.class),
        }
    }
}

fn rows_in(pair: &Pair, places: &HashSet<Place<'_>>, moved_field: Field) -> Vec<Row> {
    pair.names()
        .ids_in(|group| places.contains(&Place::of(group, moved_field)))
        .filter_map(|test| pair.row(test))
        .collect()
}

/// The test names and suites that only the target has, without backends' words.
///
/// They show whether an absent suite may have run under another name.
pub struct Extras<'a> {
    names: HashSet<Cow<'a, str>>,
    areas: Vec<Cow<'a, str>>,
}

impl<'a> Extras<'a> {
    pub fn new(pair: &'a Pair, breakdown: &'a Breakdown) -> Self {
        let names = pair
            .rows()
            .filter(|row| !row.baseline.is_present())
            .map(|row| without_backend(pair.names().name(row.test)))
            .collect();

        let mut tests_on_baseline = HashMap::<&str, u32>::default();
        for tally in &breakdown.areas {
            let tests = tests_on_baseline.entry(&tally.area).or_default();
            *tests += tally.matrix.present_on_baseline();
        }
        let areas = tests_on_baseline
            .into_iter()
            .filter(|&(_, tests)| tests == 0)
            .map(|(area, _)| without_backend(area))
            .collect();

        Self { names, areas }
    }

    /// Returns true if the target may have run this absent suite under another name.
    pub fn may_include(&self, pair: &Pair, area: &str) -> bool {
        self.has_test_names_of(pair, area) || self.has_area_like(area)
    }

    fn has_test_names_of(&self, pair: &Pair, area: &str) -> bool {
        let names = pair.names();
        let mut gaps = 0;
        let mut found = 0;
        for test in names.ids_in(|group| group.area() == area) {
            if !pair.row(test).is_some_and(|row| row.is_gap()) {
                continue;
            }
            gaps += 1;
            if self.names.contains(&without_backend(names.name(test))) {
                found += 1;
            }
        }
        found * 100 >= gaps * MIN_FOUND_PERCENT
    }

    fn has_area_like(&self, area: &str) -> bool {
        let area = without_backend(area);
        self.areas
            .iter()
            .any(|extra| file_name(extra) == file_name(&area) || is_near(extra, &area))
    }
}

/// Returns the last part of a module, a path or a Bazel label.
fn file_name(area: &str) -> &str {
    area.rsplit(['.', '/', ':']).next().unwrap_or(area)
}
