//! Splits a platform's runs into series, by the labels that stand side by side night after night.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use time::Duration;

use crate::parity::{Platform, Run, Series, Timeline};

/// How many of a series' latest runs show its rhythm.
const RHYTHM_RUNS: usize = 10;

/// A platform with its series, as pages and messages name them.
pub fn title(platform: &Platform, series: Option<&str>) -> String {
    series.map_or_else(
        || platform.to_string(),
        |series| format!("{platform} ({series})"),
    )
}

/// The keys of which the same two values occur together on two or more commits. Lacking the label counts as a value.
pub(super) fn split_keys<'a>(oldest_first: impl Iterator<Item = &'a Run>) -> Vec<String> {
    let mut split = BTreeSet::new();
    let mut seen = HashSet::default();
    let runs = oldest_first.collect_vec();
    for builds in runs
        .chunk_by(|one, next| one.commit == next.commit)
        .filter(|builds| builds.len() > 1)
    {
        let keys = builds
            .iter()
            .flat_map(|run| run.label_keys())
            .filter(|key| !split.contains(key));
        for key in keys.unique().collect_vec() {
            let values: BTreeSet<_> = builds.iter().map(|run| run.label(key)).collect();
            if values
                .iter()
                .tuple_combinations()
                .any(|(one, other)| !seen.insert((key, *one, *other)))
            {
                split.insert(key);
            }
        }
    }
    split.into_iter().map(str::to_owned).collect()
}

impl Timeline {
    /// Every series that has had a run on the branch.
    pub fn series_on(&self, platform: &Platform, branch: &str) -> Vec<Series> {
        self.all_series(platform)
            .filter(|series| self.runs_in(platform, series, branch).next().is_some())
            .cloned()
            .collect()
    }

    /// Never empty. A series has stopped if the others ran on without it for a week, and for three of its own pauses.
    pub fn running_series(&self, platform: &Platform, branch: &str) -> Vec<Series> {
        let Some(newest) = self.runs_on(platform, branch).next_back() else {
            return vec![Series::default()];
        };
        let still_runs = |series: &&Series| {
            let recent: Vec<&Arc<Run>> = self
                .runs_in(platform, series, branch)
                .rev()
                .take(RHYTHM_RUNS)
                .collect();
            let longest_pause = recent
                .iter()
                .tuple_windows()
                .map(|(later, earlier)| later.time - earlier.time)
                .max();
            let patience = Duration::WEEK.max(longest_pause.unwrap_or_default() * 3);
            recent
                .first()
                .is_some_and(|last| newest.time - last.time <= patience)
        };
        self.all_series(platform)
            .filter(still_runs)
            .cloned()
            .collect()
    }

    /// The series that still run on the default branch.
    pub fn series_of(&self, platform: &Platform) -> Vec<Series> {
        self.running_series(platform, &self.default_branch)
    }
}
