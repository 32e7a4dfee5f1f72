//! When something is worth telling.

use std::collections::BTreeMap;

use itertools::Itertools;
use time::{Date, Duration, OffsetDateTime};

use crate::parity::{Run, RunId, Status, Timeline};

const RHYTHM_RUNS: usize = 15;
pub const EXPIRES_SOON: Duration = Duration::WEEK;

/// What the last look at a project saw.
#[derive(Clone, PartialEq)]
pub struct Cursor {
    /// Nothing from before this is told.
    pub since: OffsetDateTime,
    pub day: Date,
    /// By platform id and series.
    pub series: BTreeMap<String, Watch>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Watch {
    /// The latest complete run that was looked at, and the run that it was compared with.
    pub told: Option<RunId>,
    pub before: Option<RunId>,
    /// When its newest run last changed, by the server's clock.
    pub last_upload: Option<OffsetDateTime>,
}

/// What to compare a series' latest complete run with, after an upload to it or to its baseline run.
#[derive(Debug, PartialEq)]
pub enum Step {
    /// A newer run was told of already, and has been voided or lost its baseline.
    Nothing,
    Since(RunId),
    SincePrevious,
}

impl Watch {
    pub fn step(&self, timeline: &Timeline, latest: &Run) -> Step {
        match self.told.and_then(|id| timeline.run(id)) {
            Some(told) if told.id == latest.id => {
                self.before.map_or(Step::SincePrevious, Step::Since)
            }
            Some(told) if told.order() > latest.order() => Step::Nothing,
            Some(told) => Step::Since(told.id),
            None => Step::SincePrevious,
        }
    }
}

/// How often a series runs.
pub struct Rhythm {
    pub usual_pause: Duration,
    /// Leaves out the very longest, so that one outage does not hide the next.
    long_pause: Duration,
    newest: OffsetDateTime,
}

impl Rhythm {
    /// None for fewer than three runs.
    pub fn of(newest_first: impl Iterator<Item = OffsetDateTime>) -> Option<Self> {
        let times = newest_first.dedup().take(RHYTHM_RUNS).collect_vec();
        let pauses = times
            .windows(2)
            .map(|two| two[0] - two[1])
            .sorted()
            .collect_vec();
        let long_pause = *pauses.get(pauses.len().checked_sub(2)?)?;
        Some(Self {
            usual_pause: pauses[(pauses.len() - 1) / 2],
            long_pause,
            newest: times[0],
        })
    }

    /// Long enough for a weekend.
    fn patience(&self) -> Duration {
        (self.usual_pause * 3_i32)
            .max(self.long_pause * 1.5_f64)
            .max(Duration::days(3))
    }

    /// A run that arrived long after its commit is a backfill, and says nothing of today.
    fn is_live(&self, last_upload: OffsetDateTime) -> bool {
        last_upload - self.newest <= self.patience()
    }

    pub fn is_silent(&self, last_upload: OffsetDateTime, now: OffsetDateTime) -> bool {
        self.is_live(last_upload) && now - self.newest.max(last_upload) > self.patience()
    }

    /// Shards take hours to arrive, and one broken night may be fixed by the next.
    pub fn is_held_too_long(
        &self,
        since: OffsetDateTime,
        last_upload: OffsetDateTime,
        now: OffsetDateTime,
    ) -> bool {
        self.is_live(last_upload) && now - since > (self.usual_pause * 1.5_f64).max(Duration::DAY)
    }
}

/// True for a test that has come and gone twice, however long each spell was. One more turn is no news.
pub fn wavers(statuses: impl Iterator<Item = Status>) -> bool {
    const TURNS: usize = 4;
    statuses
        .filter(|status| *status == Status::Passed || status.is_failure())
        .map(Status::is_failure)
        .dedup()
        .count()
        > TURNS
}

/// The Monday of the day's week.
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
