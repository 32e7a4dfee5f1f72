//! How far a platform is from a goal, and whether it gets there at its recent pace.

use serde::Serialize;
use time::{Date, Duration};
use utoipa::ToSchema;

use crate::parity::display::{percent, plural};
use crate::parity::rules::Goal;
use crate::parity::share;

/// The period over which the pace is measured. The runs must span at least half of it.
pub const RECENT: Duration = Duration::days(28);
/// How many recent runs it takes to measure a pace.
const MIN_RUNS: usize = 3;
const DAYS_PER_WEEK: f64 = 7.0;
/// Keeps a rounding error from making a share such as 99.9% of 1,000 need one test too many.
const ROUNDING_MARGIN: f64 = 1e-6;

/// Whether a goal will be met by its date.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outlook {
    Met,
    OnTrack,
    NotAtThisPace,
    TooLittleHistory,
}

/// The counts of one complete comparison, over the goal's tests.
#[derive(Clone, Copy)]
pub struct Standing {
    pub day: Date,
    pub passed_on_baseline: u32,
    pub gaps: u32,
}

/// A goal, and how far its platform is from it.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct GoalProgress {
    #[serde(flatten)]
    pub goal: Goal,
    pub outlook: Outlook,
    /// Null without a complete run in the last 28 days.
    pub parity_now: Option<f64>,
    /// How many gaps must close.
    pub gaps_left: Option<u32>,
    /// How much `gaps_left` fell each week, on average over the last 28 days.
    pub gaps_a_week: Option<f64>,
    /// The day on which the goal will be met at this pace. Null unless it is on track.
    pub expected: Option<Date>,
}

impl Standing {
    fn parity(&self) -> Option<f64> {
        share(self.passed_on_baseline - self.gaps, self.passed_on_baseline)
    }
}

impl Goal {
    /// Measures the progress towards this goal. `history` is oldest first, and ends by `today`.
    pub fn progress(&self, history: &[Standing], today: Date) -> GoalProgress {
        let recent: Vec<&Standing> = history
            .iter()
            .filter(|standing| standing.day >= today - RECENT && standing.passed_on_baseline > 0)
            .collect();
        let latest = recent.last();
        let gaps_left = latest.map(|standing| self.gaps_left(standing));
        let pace = self.gaps_closed_per_day(&recent);

        let (outlook, expected) = match (gaps_left, pace) {
            (Some(0), _) => (Outlook::Met, None),
            (Some(gaps_left), Some(pace)) => match self.expected_day(gaps_left, pace, today) {
                Some(day) => (Outlook::OnTrack, Some(day)),
                None => (Outlook::NotAtThisPace, None),
            },
            _ => (Outlook::TooLittleHistory, None),
        };

        GoalProgress {
            goal: self.clone(),
            outlook,
            parity_now: latest.and_then(|standing| standing.parity()),
            gaps_left,
            gaps_a_week: pace.map(|pace| pace * DAYS_PER_WEEK),
            expected,
        }
    }

    /// Returns how many gaps must close to reach the goal's parity.
    fn gaps_left(&self, standing: &Standing) -> u32 {
        let allowed_gaps = f64::from(standing.passed_on_baseline) * (100.0 - self.parity) / 100.0;
        standing
            .gaps
            .saturating_sub((allowed_gaps + ROUNDING_MARGIN) as u32)
    }

    /// Returns the pace from the first recent run to the last, or None for too little history.
    fn gaps_closed_per_day(&self, recent: &[&Standing]) -> Option<f64> {
        let first = recent.first()?;
        let last = recent.last()?;
        let span = last.day - first.day;
        if recent.len() < MIN_RUNS || span < RECENT / 2 {
            return None;
        }

        let closed = f64::from(self.gaps_left(first)) - f64::from(self.gaps_left(last));
        Some(closed / span.whole_days() as f64)
    }

    /// Returns the day on which the last gap closes, or None if that is not by the goal's date.
    fn expected_day(&self, gaps_left: u32, gaps_per_day: f64, today: Date) -> Option<Date> {
        if gaps_per_day <= 0.0 {
            return None;
        }
        let days_needed = (f64::from(gaps_left) / gaps_per_day).ceil() as i64;
        let days_left = (self.by - today).whole_days();
        (days_needed <= days_left).then(|| today + Duration::days(days_needed))
    }
}

impl std::fmt::Display for GoalProgress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let goal = &self.goal;
        write!(f, "{}%", goal.parity)?;
        if let Some(query) = &goal.r#where {
            write!(f, " for {query}")?;
        }
        write!(f, " on {} by {}: ", goal.platform, goal.by)?;

        let parity_now = percent(self.parity_now);
        match (self.outlook, self.expected) {
            (Outlook::Met, _) => return write!(f, "met, at {parity_now}."),
            (_, Some(day)) => write!(f, "on track for about {day}.")?,
            (Outlook::TooLittleHistory, None) => write!(f, "too little history to say when.")?,
            (_, None) => write!(f, "not at this pace.")?,
        }

        let Some(gaps_left) = self.gaps_left else {
            return Ok(());
        };
        let gaps_left = plural(gaps_left, "gap");
        write!(f, " It is at {parity_now}, with {gaps_left} to close")?;
        match self.gaps_a_week {
            Some(pace) if pace > 0.0 => write!(f, "; {pace:.1} have closed in a week lately."),
            Some(pace) if pace < 0.0 => write!(f, "; {:.1} have opened in a week lately.", -pace),
            Some(_) => write!(f, "; that has not changed lately."),
            None => write!(f, "."),
        }
    }
}

#[cfg(test)]
mod tests {
    use time::macros::date;

    use super::*;

    /// Returns the progress on 1 March towards 99.9% of 1,000 tests by the end of March.
    /// There is one run a week, and the last is on that day.
    fn progress(weekly_gaps: &[u32]) -> GoalProgress {
        let today = date!(2026 - 03 - 01);
        let mut history = Vec::new();
        for (week, &gaps) in weekly_gaps.iter().enumerate() {
            let weeks_ago = weekly_gaps.len() - 1 - week;
            history.push(Standing {
                day: today - Duration::weeks(weeks_ago as i64),
                passed_on_baseline: 1000,
                gaps,
            });
        }

        let goal = Goal {
            platform: "rocm".parse().expect("a platform"),
            parity: 99.9,
            by: date!(2026 - 03 - 31),
            r#where: None,
        };
        goal.progress(&history, today)
    }

    #[test]
    fn a_date_is_given_only_when_the_pace_reaches_the_goal_in_time() {
        let on_track = progress(&[43, 29, 15]);
        assert_eq!(
            (on_track.gaps_left, on_track.expected),
            (Some(14), Some(date!(2026 - 03 - 08)))
        );
        for weeks in [[52, 51, 50], [50, 50, 50], [10, 20, 30]] {
            assert_eq!(
                (progress(&weeks).outlook, progress(&weeks).expected),
                (Outlook::NotAtThisPace, None)
            );
        }
        assert_eq!(progress(&[1]).outlook, Outlook::Met);
    }

    #[test]
    fn old_progress_and_short_histories_give_no_pace() {
        assert_eq!(
            progress(&[900, 20, 20, 20, 20, 20]).outlook,
            Outlook::NotAtThisPace
        );
        assert_eq!(progress(&[90, 10]).outlook, Outlook::TooLittleHistory);
        assert_eq!(
            progress(&[]).to_string(),
            "99.9% on rocm by 2026-03-31: too little history to say when."
        );
    }
}
