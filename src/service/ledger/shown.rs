//! Remembers which gaps a triage form showed, so that saving it covers none that came later.

use std::fmt;
use std::str::FromStr;

use foldhash::HashSet;
use itertools::Itertools;

use crate::parity::ledger::annotations::Cover;
use crate::parity::{Status, StoredId};

/// The tests that a form showed for one platform glob and one status.
///
/// As text it is `rocm/mi350 failed 4,7-9`: the ids are ranges, since there may be thousands.
#[derive(Clone, Debug, PartialEq)]
pub struct ShownTests {
    glob: String,
    status: Status,
    /// The first and last id of each range, in order.
    ranges: Vec<(u32, u32)>,
}

#[derive(Debug)]
pub struct Garbled;

impl ShownTests {
    /// Returns None for a cover that is no list of tests on one platform glob with one status.
    pub fn of(cover: &Cover) -> Option<Self> {
        let [glob] = cover.platforms.as_slice() else {
            return None;
        };
        let mut ranges: Vec<(u32, u32)> = Vec::new();
        for id in cover.tests.iter().map(|test| test.0).sorted() {
            match ranges.last_mut() {
                Some((_, last)) if *last + 1 == id => *last = id,
                _ => ranges.push((id, id)),
            }
        }
        Some(Self {
            glob: glob.clone(),
            status: cover.status?,
            ranges,
        })
    }

    fn contains(&self, test: StoredId) -> bool {
        let index = self.ranges.partition_point(|&(_, last)| last < test.0);
        self.ranges
            .get(index)
            .is_some_and(|&(first, _)| first <= test.0)
    }
}

/// Takes out of the covers each test that the form did not show on that platform.
///
/// A platform that the form did not show at all was added by its author, and keeps its tests.
pub(super) fn keep_only_shown(covers: &mut Vec<Cover>, shown: &[ShownTests]) {
    let shown_globs: HashSet<&String> = shown.iter().map(|tests| &tests.glob).collect();
    covers.retain_mut(|cover| {
        let [glob] = cover.platforms.as_slice() else {
            return true;
        };
        if cover.pattern.is_some() || !shown_globs.contains(glob) {
            return true;
        }
        let same = shown
            .iter()
            .find(|tests| tests.glob == *glob && Some(tests.status) == cover.status);
        cover
            .tests
            .retain(|&test| same.is_some_and(|shown| shown.contains(test)));
        !cover.tests.is_empty()
    });
}

impl fmt::Display for ShownTests {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = self.ranges.iter().map(|(first, last)| {
            if first == last {
                first.to_string()
            } else {
                format!("{first}-{last}")
            }
        });
        let ranges = ranges.format(",");
        write!(formatter, "{} {} {ranges}", self.glob, self.status)
    }
}

impl FromStr for ShownTests {
    type Err = Garbled;

    fn from_str(text: &str) -> Result<Self, Garbled> {
        let (glob, status, ranges) = text.split(' ').collect_tuple().ok_or(Garbled)?;
        let mut ranges: Vec<_> = ranges
            .split_terminator(',')
            .map(parse_range)
            .try_collect()?;
        ranges.sort_unstable();
        Ok(Self {
            glob: glob.to_owned(),
            status: status.parse().map_err(|_| Garbled)?,
            ranges,
        })
    }
}

fn parse_range(text: &str) -> Result<(u32, u32), Garbled> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) => Ok((first, last)),
        _ => Err(Garbled),
    }
}
