//! Each platform's latest score, and whether newer runs are incomplete.

use serde::Serialize;
use time::Duration;
use utoipa::ToSchema;

use super::trend::TrendPoint;
use crate::parity::history::trend_line::{Point, TrendLine};
use crate::parity::{Pairing, Platform, Role, Series, Timeline};
use crate::report::Score;
use crate::report::comparison::IncompleteRuns;
use crate::service::{Error, History, Result};

/// After this long without a complete run, a platform's number is no longer today's.
const STALE_AFTER: Duration = Duration::days(14);
/// A fall of this many points of parity in a week needs attention.
const NOTABLE_FALL: f64 = 1.0;
/// How many of the latest runs a card's small chart shows.
const SPARK_POINTS: usize = 30;

#[derive(Serialize, ToSchema)]
pub struct Card {
    pub platform: Platform,
    /// The series that the card shows: the one with the lowest parity among those that still run.
    /// Null on a platform that is not split.
    pub series: Option<String>,
    /// The latest complete point of each other series that still runs, the lowest first.
    pub other_series: Vec<TrendPoint>,
    pub baseline_platform: Option<Platform>,
    /// The latest complete point, and its scores.
    pub latest: Option<TrendPoint>,
    pub score: Option<Score>,
    /// The last complete point at least a week older.
    pub week_before: Option<TrendPoint>,
    pub stale: bool,
    /// Parity in the latest complete runs, oldest first.
    pub recent_parity: Vec<f64>,
    /// A newer run that is incomplete, and why.
    pub held_back: Option<IncompleteRuns>,
    /// Points still being recomputed.
    pub pending: usize,
}

impl Card {
    /// Returns the change over the last week, in points of parity.
    pub fn week_change(&self) -> Option<f64> {
        let latest = self.latest.as_ref()?;
        let week_before = self.week_before.as_ref()?;
        latest.figures.change_from(&week_before.figures)
    }

    pub fn is_falling(&self) -> bool {
        self.week_change()
            .is_some_and(|change| change <= -NOTABLE_FALL)
    }
}

/// Returns the card of the named series, or else of the platform's series with the lowest parity.
pub async fn card(
    history: &History,
    platform: &Platform,
    series: Option<&str>,
    branch: &str,
) -> Result<Card> {
    let project = &history.project;
    let now = project.now();
    let lines = history.lines(platform, series, branch).await?;
    let lowest = lines.first().cloned().unwrap_or_default();
    let latest = lowest.latest_complete();

    let other_series = lines
        .iter()
        .skip(1)
        .filter_map(|line| line.latest_complete())
        .map(TrendPoint::of_whole_run)
        .collect();

    let mut first_held_back = None;
    for line in &lines {
        first_held_back = held_back(history, platform, &line.series, branch).await?;
        if first_held_back.is_some() {
            break;
        }
    }

    Ok(Card {
        platform: platform.clone(),
        series: lowest.series.name(),
        other_series,
        baseline_platform: project.timeline.baseline_for(platform, now),
        latest: latest.map(TrendPoint::of_whole_run),
        score: latest.map(|point| Score::from(&point.total)),
        week_before: week_before(&lowest).map(TrendPoint::of_whole_run),
        stale: latest.is_some_and(|point| now - point.pairing.target.last_tested() > STALE_AFTER),
        recent_parity: recent_parity(&lowest),
        held_back: first_held_back,
        pending: lines.iter().map(|line| line.pending).sum(),
    })
}

/// Returns the last complete point that is at least a week older than the latest one.
fn week_before(line: &TrendLine) -> Option<&Point> {
    // In a line with holes, that point might be much more than a week older.
    if line.pending > 0 {
        return None;
    }
    let week_ago = line.latest_complete()?.pairing.target.time - Duration::WEEK;
    line.complete()
        .rfind(|point| point.pairing.target.time <= week_ago)
}

/// Returns the parity of the latest complete points, oldest first.
fn recent_parity(line: &TrendLine) -> Vec<f64> {
    let newest_first = line.complete().rev().take(SPARK_POINTS);
    let mut parities: Vec<_> = newest_first
        .filter_map(|point| point.total.counted.parity())
        .collect();
    parities.reverse();
    parities
}

/// Returns each target's card on the default branch.
pub async fn cards(history: &History) -> Result<Vec<Card>> {
    let project = &history.project;
    let mut cards = Vec::new();
    for platform in project.targets() {
        cards.push(card(history, &platform, None, &project.settings.default_branch).await?);
    }
    Ok(cards)
}

/// Returns [`held_back`] for each target's series on the default branch.
pub async fn all_held_back(history: &History) -> Result<Vec<IncompleteRuns>> {
    let project = &history.project;
    let branch = &project.settings.default_branch;
    let mut found = Vec::new();
    for platform in project.targets() {
        for series in project.timeline.series_of(&platform) {
            found.extend(held_back(history, &platform, &series, branch).await?);
        }
    }
    Ok(found)
}

/// Describes the incomplete runs that follow the series' latest complete comparison, if any do.
pub async fn held_back(
    history: &History,
    platform: &Platform,
    series: &Series,
    branch: &str,
) -> Result<Option<IncompleteRuns>> {
    let timeline = &history.project.timeline;
    let newest_first = || timeline.runs_in(platform, series, branch).rev();
    let latest_complete = history.comparisons.first_complete(newest_first()).await?;
    let latest_complete_id = latest_complete.map(|pairing| pairing.target.id);

    // A former baseline's runs were never meant to be compared, so they lack nothing.
    let incomplete: Vec<_> = newest_first()
        .take_while(|run| Some(run.id) != latest_complete_id)
        .filter(|run| timeline.baseline_for(platform, run.time).is_some())
        .collect();
    let (Some(&newest), Some(oldest)) = (incomplete.first(), incomplete.last()) else {
        return Ok(None);
    };

    let mut held_back = IncompleteRuns {
        run: newest.as_ref().into(),
        series: series.name(),
        runs: incomplete.len(),
        since: oldest.first_tested(),
        incomplete_because: Vec::new(),
        what_to_do: None,
    };
    match timeline.pair(newest) {
        Some(pairing) => match history.comparisons.compare(&pairing).await {
            Ok(comparison) => {
                held_back.incomplete_because = comparison.incomplete_because;
                held_back.what_to_do = Some(advice(timeline, &pairing));
            }
            Err(Error::Gone(why)) => held_back.incomplete_because.push(why),
            Err(error) => return Err(error),
        },
        None => held_back
            .incomplete_because
            .extend(timeline.why_unpaired(newest)),
    }
    Ok(Some(held_back))
}

/// Returns what a user can do about an incomplete comparison.
fn advice(timeline: &Timeline, pairing: &Pairing) -> String {
    for role in [Role::Target, Role::Baseline] {
        if let Some(advice) = timeline.what_to_do(pairing.side(role), role) {
            return advice.into();
        }
    }
    // Both runs are complete, so one of them must have a config that the other lacks.
    "Upload that config, or name those to compare with `configs` in the rules".into()
}
