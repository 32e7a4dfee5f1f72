//! Decides where in time each run stands.
//!
//! A commit's first run on a trend stands at the commit's time. A later build of that commit stands
//! where it was tested, so a port that pins its upstream and moves its SDK has a trend too.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use time::OffsetDateTime;

use crate::parity::Run;

/// Sorts runs by their commits, and those of one commit by when they were tested.
pub(super) fn sort_by_commit(runs: &mut [Arc<Run>]) {
    fn key(run: &Run) -> impl Ord {
        (
            run.commit_time,
            run.commit.as_str(),
            run.first_tested(),
            run.build.len(),
            run.build.as_str(),
        )
    }
    runs.sort_by(|left, right| key(left).cmp(&key(right)));
}

/// Returns the time at which each of a platform's runs stands.
///
/// The runs must have their series, and be in the order of [`sort_by_commit`]. Each trend is worked
/// out alone, so no run moves one of another branch or series.
pub(super) fn standing_times(runs: &[Arc<Run>], default_branch: &str) -> Vec<OffsetDateTime> {
    let mut trends = HashMap::<_, Trend>::default();
    let mut times = Vec::new();
    for run in runs {
        let time = match run.trend_branch(default_branch) {
            Some(branch) => trends.entry((&run.series, branch)).or_default().add(run),
            None => run.commit_time,
        };
        times.push(time);
    }
    times
}

/// What the runs so far of one series on one branch mean for the next.
#[derive(Default)]
struct Trend<'a> {
    newest_commit: Option<&'a str>,
    /// The times of the runs that are not their commit's first.
    later_builds: BTreeSet<OffsetDateTime>,
}

impl<'a> Trend<'a> {
    /// Adds the next run, and returns the time at which it stands.
    fn add(&mut self, run: &'a Run) -> OffsetDateTime {
        let is_later_build = self.newest_commit == Some(run.commit.as_str());
        self.newest_commit = Some(&run.commit);

        if is_later_build {
            let time = run.first_tested().max(run.commit_time);
            self.later_builds.insert(time);
            return time;
        }

        // A port may move its pin to a commit that is older than its last build of the old pin. The
        // new run has newer code and newer tests, so it must still come after that build.
        match self.later_builds.range(..=run.first_tested()).next_back() {
            Some(&build_time) => build_time.max(run.commit_time),
            None => run.commit_time,
        }
    }
}
