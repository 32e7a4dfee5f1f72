//! Decides whether a suspect's rule is safe to offer. A wrong one would raise parity, so in doubt there is none.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use regex::regex;

use super::backend_words::{are_counterparts, replaced};
use super::difference::{Difference, extra_folders};
use super::twins::is_near;
use crate::parity::rules::Field;
use crate::parity::{Breakdown, Group, Pair, RenamedId};

/// Fewer tests may have the same names in two classes by chance.
const FEWEST_MOVED: usize = 3;
/// A suspect's twins all differ in one way, so some stand for all.
const SAMPLE: usize = 200;

/// True if the twins differ only in their config, their rootdir, or backends' words.
pub fn are_respelt(pair: &Pair, twins: &[(RenamedId, RenamedId)]) -> bool {
    twins.iter().take(SAMPLE).all(|&(missed, extra)| {
        let [a, b] = [missed, extra].map(|test| pair.names().test(test));
        let is_same_suite = are_counterparts(&a.group.suite, &b.group.suite)
            || extra_folders(&a.group.suite, &b.group.suite).is_some();
        is_same_suite
            && are_counterparts(&a.group.class, &b.group.class)
            && are_counterparts(a.name, b.name)
    })
}

/// True if whole suites or classes have a new name: each side has only one of the two, with nearly the same tests.
pub fn have_moved(pair: &Pair, difference: &Difference, twins: &[(RenamedId, RenamedId)]) -> bool {
    let Difference {
        field, here, there, ..
    } = difference;
    // Siblings share their tests' names too: `Conv2d` and `Conv3d`, `FloatSort` and `HalfSort`, `Min` and `Max`.
    let is_value = |text| {
        regex!(r"(?i)[0-9{\[<=]|float|double|half|int|long|bool|complex|cpu|gpu").is_match(text)
    };
    let has_more_words = here.contains(there) || there.contains(here);
    if is_value(here)
        || is_value(there)
        || !(*field == Field::Suite || *field == Field::Class && has_more_words)
    {
        return false;
    }
    let names = pair.names();
    fn place(group: &Group, field: Field) -> [&str; 3] {
        [
            &group.config,
            &group.suite,
            if field == Field::Class {
                &group.class
            } else {
                ""
            },
        ]
    }
    let old: HashSet<_> = twins
        .iter()
        .map(|(missed, _)| place(names.test(*missed).group, *field))
        .collect();
    let new: HashSet<_> = twins
        .iter()
        .map(|(_, extra)| place(names.test(*extra).group, *field))
        .collect();
    let rows = |places: &HashSet<[&str; 3]>| -> Vec<_> {
        names
            .ids_in(|group| places.contains(&place(group, *field)))
            .filter_map(|test| pair.row(test))
            .collect()
    };
    let old_rows = rows(&old);
    twins.len() >= FEWEST_MOVED * old.len()
        && twins.len() * 4 >= old_rows.iter().filter(|row| row.is_gap()).count() * 3
        && old_rows.iter().all(|row| !row.target.is_present())
        && rows(&new).iter().all(|row| !row.baseline.is_present())
}

/// What only the target has, as signs that an absent suite ran under another name.
pub struct Extras<'a> {
    names: HashSet<Cow<'a, str>>,
    areas: Vec<Cow<'a, str>>,
}

impl<'a> Extras<'a> {
    pub fn new(pair: &'a Pair, breakdown: &'a Breakdown) -> Self {
        let extras = pair.rows().filter(|row| !row.baseline.is_present());
        let mut on_baseline = HashMap::<&str, u32>::default();
        for tally in &breakdown.areas {
            *on_baseline.entry(&tally.area).or_default() += tally.matrix.present_on_baseline();
        }
        Self {
            names: extras
                .map(|row| replaced(pair.names().name(row.test), ""))
                .collect(),
            areas: on_baseline
                .iter()
                .filter(|(_, tests)| **tests == 0)
                .map(|(area, _)| replaced(area, ""))
                .collect(),
        }
    }

    /// True if a new suite has a similar name, or a fifth of the suite's tests are found by name.
    pub fn may_hold(&self, pair: &Pair, area: &str) -> bool {
        let names = pair.names();
        let rows = names
            .ids_in(|group| group.area() == area)
            .filter_map(|test| pair.row(test));
        let gaps: Vec<_> = rows
            .filter(|row| row.is_gap())
            .map(|row| replaced(names.name(row.test), ""))
            .collect();
        let area = replaced(area, "");
        let file = |area: &str| area.rsplit(['.', '/', ':']).next().map(str::to_owned);
        gaps.iter()
            .filter(|name| self.names.contains(*name))
            .count()
            * 5
            >= gaps.len()
            || self
                .areas
                .iter()
                .any(|new| file(new) == file(&area) || is_near(new, &area))
    }
}
