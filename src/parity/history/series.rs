//! Splits a platform's runs into series, by the labels that run side by side night after night.

use std::collections::BTreeSet;

use foldhash::HashSet;
use itertools::Itertools;
use time::{Duration, OffsetDateTime};

use crate::parity::{Platform, Run, Series, Timeline};

/// How many of a series' latest runs show how often it runs.
const RHYTHM_RUNS: usize = 10;
/// A series has stopped only if it has not run for this many times its longest recent pause.
const PAUSES_UNTIL_STOPPED: i32 = 3;

/// Returns a platform with its series, as pages and messages name them.
pub fn title(platform: &Platform, series: Option<&str>) -> String {
    match series {
        Some(series) => format!("{platform} ({series})"),
        None => platform.to_string(),
    }
}

/// Returns the label keys that split these runs into series.
///
/// A key does so once the same two of its values occur together on two commits. Lacking the label
/// counts as a value.
pub(super) fn split_keys<'a>(oldest_first: impl Iterator<Item = &'a Run>) -> Vec<String> {
    let mut split_keys = BTreeSet::new();
    let mut seen_together = HashSet::default();

    let runs = oldest_first.collect_vec();
    for builds in runs.chunk_by(|run, next| run.commit == next.commit) {
        if builds.len() == 1 {
            continue;
        }
        for key in builds.iter().flat_map(|run| run.label_keys()).unique() {
            if split_keys.contains(key) {
                continue;
            }
            let values: BTreeSet<_> = builds.iter().map(|run| run.label(key)).collect();
            for (&first, &second) in values.iter().tuple_combinations() {
                let is_new = seen_together.insert((key, first, second));
                if !is_new {
                    split_keys.insert(key);
                    break;
                }
            }
        }
    }
    split_keys.into_iter().map(str::to_owned).collect()
}

impl Timeline {
    /// Returns every series that has had a run on the branch.
    pub fn series_on(&self, platform: &Platform, branch: &str) -> Vec<Series> {
        self.all_series(platform)
            .filter(|series| self.runs_in(platform, series, branch).next().is_some())
            .cloned()
            .collect()
    }

    /// Returns the series that still run on the branch. The list is never empty.
    pub fn running_series(&self, platform: &Platform, branch: &str) -> Vec<Series> {
        let tested = self.runs_on(platform, branch).map(|run| run.last_tested());
        let Some(platform_last_ran) = tested.max() else {
            return vec![Series::default()];
        };

        let mut running = Vec::new();
        for series in self.all_series(platform) {
            let recent_times = self
                .runs_in(platform, series, branch)
                .map(|run| run.last_tested())
                .k_largest(RHYTHM_RUNS)
                .collect_vec();
            if still_runs(&recent_times, platform_last_ran) {
                running.push(series.clone());
            }
        }
        running
    }

    /// Returns the series that still run on the default branch.
    pub fn series_of(&self, platform: &Platform) -> Vec<Series> {
        self.running_series(platform, &self.default_branch)
    }
}

/// Returns false if the platform has run without this series for over a week, and for much longer
/// than the series usually pauses. `newest_first` says when its recent runs were tested.
fn still_runs(newest_first: &[OffsetDateTime], platform_last_ran: OffsetDateTime) -> bool {
    let Some(&last_ran) = newest_first.first() else {
        return false;
    };
    let longest_pause = newest_first
        .iter()
        .tuple_windows()
        .map(|(&later, &earlier)| later - earlier)
        .max()
        .unwrap_or_default();
    let allowed_pause = Duration::WEEK.max(longest_pause * PAUSES_UNTIL_STOPPED);
    platform_last_ran - last_ran <= allowed_pause
}
