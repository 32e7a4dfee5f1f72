//! Says which of a commit's runs the gate judges, and which series must be among them.

use std::collections::BTreeSet;

use itertools::Itertools;
use time::Duration;

use crate::parity::{Run, Series, Timeline};

/// A branch's build that was tested this long before the commit's last one has been replaced by it.
const SIDE_BY_SIDE: Duration = Duration::hours(12);
/// A series stays expected for at least this long after the others began to run without it.
const RECENT: Duration = Duration::WEEK;
/// This many pull requests count as recent, however old they are.
const MIN_RECENT_PULL_REQUESTS: usize = 5;

/// Returns the runs that must pass, among one platform's runs of one commit.
///
/// In each series that is the last run, and the builds that ran beside it. A branch's run is
/// preferred to a pull request's, and a whole run to a partial one.
pub fn to_judge<'a>(runs: &[&'a Run]) -> Vec<&'a Run> {
    let last_first = runs
        .iter()
        .sorted_by_key(|run| (!run.tags.partial, run.is_branch_run(), run.order()))
        .rev();
    let last_of_each_series = last_first
        .unique_by(|run| &run.series)
        .sorted_by_key(|run| &run.series);

    let mut judged = Vec::new();
    for last in last_of_each_series {
        judged.extend(runs.iter().filter(|run| ran_beside(run, last)));
    }
    judged
}

/// Returns true if `run` stands side by side with `last`, a build of the same commit.
pub(super) fn ran_beside(run: &Run, last: &Run) -> bool {
    let is_replaced =
        !run.is_pull_request() && last.first_tested() - run.last_tested() > SIDE_BY_SIDE;
    run.series == last.series && run.pull_request() == last.pull_request() && !is_replaced
}

/// Returns the series that must run the commit of this run.
pub fn expected_series(timeline: &Timeline, run: &Run) -> BTreeSet<Series> {
    if run.is_pull_request() {
        return series_of_pull_requests(timeline, run);
    }

    // The default branch's series count on other branches too, since a branch may break one of
    // them so badly that it never uploads there.
    let mut expected = running_series(timeline, run, &timeline.default_branch);
    expected.extend(running_series(timeline, run, timeline.home_branch(run)));
    expected
}

/// Returns the series that still run on the branch, at the time of `run`.
fn running_series(timeline: &Timeline, run: &Run, branch: &str) -> BTreeSet<Series> {
    let platform = &run.platform;
    let running_today = timeline.running_series(platform, branch);

    let mut running = BTreeSet::new();
    for series in timeline.series_on(platform, branch) {
        let last_run = timeline
            .runs_in(platform, &series, branch)
            .rfind(|earlier| earlier.time <= run.time);
        let is_running = match last_run {
            // A branch's own history does not lack a series that began later.
            None if run.is_on(branch) => false,
            None => running_today.contains(&series),
            Some(last_run) => {
                running_today.contains(&series) || is_only_late(timeline, last_run, run, branch)
            }
        };
        if is_running {
            running.insert(series);
        }
    }
    running
}

/// Returns true if, at the time of `run`, the branch has only recently begun to run without the
/// series of `last_run`. A pause in which nothing ran is no sign that a series has stopped.
fn is_only_late(timeline: &Timeline, last_run: &Run, run: &Run, branch: &str) -> bool {
    let first_without_it = timeline
        .runs_on(&run.platform, branch)
        .find(|later| later.time > last_run.time && !later.is_at(&last_run.commit));
    first_without_it.is_none_or(|first| run.time - first.time <= RECENT)
}

/// Returns the series that recent pull requests ran. The platform's first pull request has no
/// others to go by, and is expected to run what the default branch does.
fn series_of_pull_requests(timeline: &Timeline, run: &Run) -> BTreeSet<Series> {
    let on_default_branch = running_series(timeline, run, &timeline.default_branch);
    let (own, others): (Vec<_>, Vec<_>) = timeline
        .runs_of(&run.platform)
        .iter()
        .map(AsRef::<Run>::as_ref)
        .filter(|candidate| candidate.is_pull_request())
        .partition(|candidate| candidate.pull_request() == run.pull_request());

    let mut expected: BTreeSet<_> = recent(&own).map(|run| run.series.clone()).collect();
    if others.is_empty() {
        expected.extend(on_default_branch);
        return expected;
    }

    let pull_requests_by_series = recent(&others)
        .map(|other| (&other.series, other.pull_request()))
        .unique()
        .into_group_map();
    for (series, pull_requests) in pull_requests_by_series {
        // One pull request that tries out a new series must not hold up all the others.
        if on_default_branch.contains(series) || pull_requests.len() > 1 {
            expected.insert(series.clone());
        }
    }
    expected
}

/// Returns the runs of the last few pull requests, and of all those of the last week.
fn recent<'a>(oldest_first: &[&'a Run]) -> impl Iterator<Item = &'a Run> {
    let newest_first = oldest_first.iter().rev().copied();
    let newest = oldest_first.last();
    let oldest_of_last_few = newest_first
        .clone()
        .unique_by(|run| run.pull_request())
        .take(MIN_RECENT_PULL_REQUESTS)
        .last();

    newest_first.take_while(move |run| {
        newest.is_some_and(|newest| newest.time - run.time <= RECENT)
            || oldest_of_last_few.is_some_and(|oldest| run.time >= oldest.time)
    })
}
