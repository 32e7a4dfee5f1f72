//! Decides when something that happened in a project deserves an event.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use time::{Date, Duration, OffsetDateTime};

use crate::parity::history::flakiness::RECENT_RUNS;
use crate::parity::{Pairing, Run, RunId, Status, Timeline, stable_hash};

/// How many of a series' latest runs show how often it runs.
const RHYTHM_RUNS: usize = 15;
/// A series may always pause for this long, which covers a weekend.
const MIN_SILENCE: Duration = Duration::days(3);
/// How long before an explanation expires its event is recorded.
pub const EXPIRES_SOON: Duration = Duration::WEEK;
/// How long a run's events wait for the baseline run that it would usually be compared with.
pub const BASELINE_WAIT: Duration = Duration::DAY;
/// How many of a series' earlier runs show what it is usually compared with.
const USUAL_PAIRING_RUNS: usize = 10;
/// A run that is this much older than its series' newest is a backfill, and causes no event.
const BACKFILL_AGE: Duration = Duration::WEEK;

/// The state of a project when its events were last detected.
#[derive(Clone, PartialEq)]
pub struct Cursor {
    /// Events older than this are not recorded.
    pub since: OffsetDateTime,
    pub day: Date,
    /// None if no series has its [`SeriesCursor::checked`] runs yet.
    pub rules_version: Option<i32>,
    /// The state of each series, by platform id and series name.
    pub series: BTreeMap<String, SeriesCursor>,
}

/// The state of one series when its events were last detected.
#[derive(Clone, Default, PartialEq)]
pub struct SeriesCursor {
    /// The latest complete run whose events were detected.
    pub reported: Option<RunId>,
    /// The recent runs whose events were detected, oldest first.
    pub checked: Vec<CheckedRun>,
    /// The recent runs that lack their usual baseline run, and since when, by the server's clock.
    pub lacks_baseline_since: BTreeMap<RunId, WaitStart>,
    /// When its newest run last changed, by the server's clock.
    pub last_upload: Option<OffsetDateTime>,
}

/// When a run began to wait for its baseline run.
#[derive(Clone, Copy, PartialEq)]
pub struct WaitStart {
    pub time: OffsetDateTime,
}

/// A run as it was when its events were detected.
#[derive(Clone, PartialEq)]
pub struct CheckedRun {
    pub run: RunId,
    /// A hash of its uploads and those of its baseline run.
    pub uploads_hash: u64,
}

impl CheckedRun {
    pub fn of(pairing: &Pairing) -> Self {
        let target_uploads = pairing.target.tags.uploads.iter();
        let uploads = target_uploads
            .chain(&pairing.baseline.tags.uploads)
            .join(" ");
        Self {
            run: pairing.target.id,
            uploads_hash: stable_hash(uploads.as_bytes()),
        }
    }
}

/// Returns those of a series' runs that may cause new events, oldest first.
pub fn recent_runs<'a>(newest_first: impl Iterator<Item = &'a Arc<Run>>) -> Vec<Arc<Run>> {
    let mut runs = newest_first.take(RECENT_RUNS).cloned().collect_vec();
    if let Some(newest_time) = runs.first().map(|run| run.time) {
        runs.retain(|run| newest_time - run.time <= BACKFILL_AGE);
    }
    runs.reverse();
    runs
}

/// Returns true if most of the series' earlier runs had a closer baseline run than this one has,
/// so that a closer one is likely to come.
pub fn lacks_usual_baseline(timeline: &Timeline, pairing: &Pairing) -> bool {
    let target = &pairing.target;
    if timeline.rules.pair_by(&target.platform).is_some() {
        return false;
    }

    // Runs that the baseline has not reached may be waiting too, so they show nothing.
    let earlier = timeline
        .runs_before(target, &timeline.default_branch)
        .filter(|run| run.time <= pairing.baseline.time)
        .take(USUAL_PAIRING_RUNS)
        .filter_map(|run| timeline.pair(run))
        .collect_vec();
    let lacks_usual = |quality: fn(&Pairing) -> bool| {
        let with_quality = earlier.iter().filter(|pairing| quality(pairing)).count();
        !quality(pairing) && with_quality * 2 > earlier.len()
    };
    lacks_usual(shares_commit) || lacks_usual(shares_commit_or_base) || lacks_usual(shares_series)
}

fn shares_commit(pairing: &Pairing) -> bool {
    pairing.baseline.is_at(&pairing.target.commit)
}

fn shares_commit_or_base(pairing: &Pairing) -> bool {
    let base_commit = pairing.target.tags.base_commit.as_deref();
    shares_commit(pairing) || base_commit.is_some_and(|base| pairing.baseline.is_at(base))
}

fn shares_series(pairing: &Pairing) -> bool {
    pairing.baseline.series == pairing.target.series
}

/// How often a series runs.
pub struct Rhythm {
    /// The median time between two runs.
    pub usual_pause: Duration,
    /// The second longest pause. The longest is ignored, so that one outage does not hide the next.
    long_pause: Duration,
    /// When tests last ran.
    newest: OffsetDateTime,
}

impl Rhythm {
    /// Measures the pauses between the times of runs' tests. Returns None for fewer than three.
    pub fn of(tested: impl Iterator<Item = OffsetDateTime>) -> Option<Self> {
        let newest_first = tested.sorted().rev();
        let times = newest_first.dedup().take(RHYTHM_RUNS).collect_vec();
        if times.len() < 3 {
            return None;
        }

        let pauses = times
            .iter()
            .tuple_windows()
            .map(|(&later, &earlier)| later - earlier)
            .sorted()
            .collect_vec();
        Some(Self {
            usual_pause: pauses[(pauses.len() - 1) / 2],
            long_pause: pauses[pauses.len() - 2],
            newest: times[0],
        })
    }

    /// Returns how long the series may go without a run before it counts as silent.
    fn allowed_pause(&self) -> Duration {
        let by_usual_pause = self.usual_pause * 3_i32;
        let by_long_pause = self.long_pause * 1.5_f64;
        by_usual_pause.max(by_long_pause).max(MIN_SILENCE)
    }

    /// Returns true if the newest run arrived long after its tests. Such an upload of old results
    /// does not show whether the series still runs.
    fn is_backfill(&self, last_upload: OffsetDateTime) -> bool {
        last_upload - self.newest > self.allowed_pause()
    }

    /// Returns true if the series' next run is long overdue.
    pub fn is_silent(&self, last_upload: OffsetDateTime, now: OffsetDateTime) -> bool {
        let last_activity = self.newest.max(last_upload);
        !self.is_backfill(last_upload) && now - last_activity > self.allowed_pause()
    }

    /// Returns true if the series' runs have been incomplete for long enough to report it.
    pub fn is_incomplete_too_long(
        &self,
        incomplete_since: OffsetDateTime,
        last_upload: OffsetDateTime,
        now: OffsetDateTime,
    ) -> bool {
        // Shards take hours to arrive, and the next run may fix one broken night.
        let allowed = (self.usual_pause * 1.5_f64).max(Duration::DAY);
        !self.is_backfill(last_upload) && now - incomplete_since > allowed
    }
}

/// Returns true if a test has switched between passing and failing so often that one more switch
/// is not worth an event. It does not matter how long each streak was.
pub fn switches_often(statuses: impl Iterator<Item = Status>) -> bool {
    const MIN_SWITCHES: usize = 4;
    let streaks = statuses
        .filter(|status| *status == Status::Passed || status.is_failure())
        .map(Status::is_failure)
        .dedup()
        .count();
    let switches = streaks.saturating_sub(1);
    switches >= MIN_SWITCHES
}

/// Returns the Monday of the day's week.
pub fn week_of(day: Date) -> Date {
    day - Duration::days(day.weekday().number_days_from_monday().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(number: i64) -> OffsetDateTime {
        OffsetDateTime::UNIX_EPOCH + Duration::days(number)
    }

    fn first_silent_day(runs: &[i64], last_upload: i64) -> Option<i64> {
        let rhythm = Rhythm::of(runs.iter().rev().copied().map(day))?;
        (last_upload..200).find(|&today| rhythm.is_silent(day(last_upload), day(today)))
    }

    #[test]
    fn silence_is_measured_by_a_series_own_rhythm() {
        assert_eq!(first_silent_day(&[1, 2, 3, 4], 4), Some(8));
        assert_eq!(first_silent_day(&[1, 8, 15], 15), Some(37));
        assert_eq!(
            first_silent_day(&[1, 2, 5, 6, 7, 8, 9, 12, 13], 13),
            Some(18),
            "weekends are usual"
        );
        assert_eq!(
            first_silent_day(&[1, 2, 3, 50, 51, 52], 52),
            Some(56),
            "one outage is not"
        );
    }

    #[test]
    fn a_backfill_or_a_new_series_is_never_silent() {
        assert_eq!(first_silent_day(&[1, 2, 3, 4], 100), None);
        assert_eq!(first_silent_day(&[1, 2], 2), None);
    }
}
