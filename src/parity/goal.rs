//! How far a platform is from a goal, and whether it gets there at its recent pace.

use serde::Serialize;
use time::{Date, Duration};
use utoipa::ToSchema;

use crate::parity::display::{percent, plural};
use crate::parity::rules::Goal;
use crate::parity::share;

/// The pace is that of so many days, and needs runs that span half of them.
pub const RECENT: Duration = Duration::days(28);
const FEWEST_RUNS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outlook {
    Met,
    OnTrack,
    NotAtThisPace,
    TooLittleHistory,
}

/// A complete comparison, over the goal's tests.
#[derive(Clone, Copy)]
pub struct Standing {
    pub day: Date,
    pub passed_on_baseline: u32,
    pub gaps: u32,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct GoalProgress {
    #[serde(flatten)]
    pub goal: Goal,
    pub outlook: Outlook,
    /// Null without a complete run in the last 28 days.
    pub parity_now: Option<f64>,
    /// How many gaps must close.
    pub gaps_left: Option<u32>,
    /// By how many those fell in a week, over the last 28 days.
    pub gaps_a_week: Option<f64>,
    /// Only when it is on track.
    pub expected: Option<Date>,
}

impl Goal {
    /// The small term keeps a share such as 99.9% of 1,000 from needing a test more than it does.
    fn gaps_left(&self, standing: &Standing) -> u32 {
        let allowed = f64::from(standing.passed_on_baseline) * (100.0 - self.parity) / 100.0 + 1e-6;
        standing.gaps.saturating_sub(allowed as u32)
    }

    /// `history` is oldest first, and ends by `today`.
    pub fn progress(&self, history: &[Standing], today: Date) -> GoalProgress {
        let recent: Vec<_> = history
            .iter()
            .filter(|it| it.day >= today - RECENT && it.passed_on_baseline > 0)
            .collect();
        let gaps_left = recent.last().map(|last| self.gaps_left(last));
        let ends = recent
            .first()
            .zip(recent.last())
            .filter(|_| recent.len() >= FEWEST_RUNS);
        let gaps_a_day = ends
            .filter(|(first, last)| last.day - first.day >= RECENT / 2)
            .map(|(first, last)| {
                (f64::from(self.gaps_left(first)) - f64::from(self.gaps_left(last)))
                    / (last.day - first.day).whole_days() as f64
            });
        let days_needed = gaps_left
            .zip(gaps_a_day)
            .filter(|&(left, pace)| left > 0 && pace > 0.0);
        let days_needed = days_needed.map(|(left, pace)| (f64::from(left) / pace).ceil() as i64);
        let expected = days_needed
            .filter(|days| *days <= (self.by - today).whole_days())
            .map(|days| today + Duration::days(days));
        let outlook = match (gaps_left, gaps_a_day, expected) {
            (Some(0), ..) => Outlook::Met,
            (_, None, _) => Outlook::TooLittleHistory,
            (.., None) => Outlook::NotAtThisPace,
            (.., Some(_)) => Outlook::OnTrack,
        };
        let parity_now = recent
            .last()
            .and_then(|it| share(it.passed_on_baseline - it.gaps, it.passed_on_baseline));
        let gaps_a_week = gaps_a_day.map(|pace| pace * 7.0);
        GoalProgress {
            goal: self.clone(),
            outlook,
            parity_now,
            gaps_left,
            gaps_a_week,
            expected,
        }
    }
}

impl std::fmt::Display for GoalProgress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Goal {
            platform,
            parity,
            by,
            r#where,
        } = &self.goal;
        let tests = r#where
            .as_ref()
            .map(|query| format!(" for {query}"))
            .unwrap_or_default();
        write!(f, "{parity}%{tests} on {platform} by {by}: ")?;
        match (self.outlook, self.expected) {
            (Outlook::Met, _) => return write!(f, "met, at {}.", percent(self.parity_now)),
            (_, Some(day)) => write!(f, "on track for about {day}.")?,
            (Outlook::TooLittleHistory, _) => write!(f, "too little history to say when.")?,
            _ => write!(f, "not at this pace.")?,
        }
        let Some(left) = self.gaps_left else {
            return Ok(());
        };
        write!(
            f,
            " It is at {}, with {} to close",
            percent(self.parity_now),
            plural(left, "gap")
        )?;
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

    /// 99.9% of 1,000 tests by the end of March, as of the 1st. `weeks` end on that day.
    fn progress(weeks: &[u32]) -> GoalProgress {
        let today = date!(2026 - 03 - 01);
        let standing = |(ago, &gaps)| Standing {
            day: today - Duration::weeks(ago as i64),
            passed_on_baseline: 1000,
            gaps,
        };
        let history: Vec<_> = weeks.iter().rev().enumerate().map(standing).rev().collect();
        let platform = "rocm".parse().expect("a platform");
        Goal {
            platform,
            parity: 99.9,
            by: date!(2026 - 03 - 31),
            r#where: None,
        }
        .progress(&history, today)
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
