//! Each platform's latest number, and whether newer runs are held back.

use serde::Serialize;
use time::Duration;
use utoipa::ToSchema;

use super::trend::TrendPoint;
use crate::parity::{Platform, Role, Series};
use crate::report::Score;
use crate::report::comparison::HeldBack;
use crate::service::{Error, History, Result};

/// After this long without a complete run, a platform's number is no longer today's.
const STALE_AFTER: Duration = Duration::days(14);
/// A fall of so many points in a week needs attention.
const FALL: f64 = 1.0;
const SPARK_POINTS: usize = 30;

#[derive(Serialize, ToSchema)]
pub struct Card {
    pub platform: Platform,
    /// Whose numbers these are: of the series that still run, the lowest. Null on a platform that is not split.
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
    /// A newer run that does not count, and why.
    pub held_back: Option<HeldBack>,
    /// Points still being recomputed.
    pub pending: usize,
}

impl Card {
    /// In points of parity.
    pub fn week_change(&self) -> Option<f64> {
        self.latest
            .as_ref()?
            .figures
            .change_from(&self.week_before.as_ref()?.figures)
    }

    pub fn is_falling(&self) -> bool {
        self.week_change().is_some_and(|change| change <= -FALL)
    }
}

pub async fn card(
    history: &History,
    platform: &Platform,
    series: Option<&str>,
    branch: &str,
) -> Result<Card> {
    let project = &history.project;
    let lines = history.lines(platform, series, branch).await?;
    let line = lines.first().cloned().unwrap_or_default();
    let now = project.now();
    let latest = line.latest_complete();
    // A line with holes would give a change over some other time.
    let week_ago = latest
        .filter(|_| line.pending == 0)
        .map(|latest| latest.pairing.target.time - Duration::WEEK);
    let week_before = week_ago.and_then(|time| {
        line.complete()
            .rfind(|point| point.pairing.target.time <= time)
    });
    let mut recent: Vec<_> = line
        .complete()
        .rev()
        .take(SPARK_POINTS)
        .filter_map(|point| point.total.counted.parity())
        .collect();
    recent.reverse();
    let others = lines
        .iter()
        .skip(1)
        .filter_map(|line| line.latest_complete());
    let mut all_held = Vec::new();
    for line in &lines {
        all_held.extend(held_back(history, platform, &line.series, branch).await?);
    }
    Ok(Card {
        platform: platform.clone(),
        series: line.series.name(),
        other_series: others.map(TrendPoint::of_whole_run).collect(),
        baseline_platform: project.timeline.baseline_for(platform, now),
        latest: latest.map(TrendPoint::of_whole_run),
        score: latest.map(|point| (&point.total).into()),
        week_before: week_before.map(TrendPoint::of_whole_run),
        stale: latest.is_some_and(|point| now - point.pairing.target.time > STALE_AFTER),
        recent_parity: recent,
        held_back: all_held.into_iter().next(),
        pending: lines.iter().map(|line| line.pending).sum(),
    })
}

pub async fn cards(history: &History) -> Result<Vec<Card>> {
    let project = &history.project;
    let mut cards = Vec::new();
    for platform in project.targets() {
        cards.push(card(history, &platform, None, &project.settings.default_branch).await?);
    }
    Ok(cards)
}

/// The newest run of each series on the default branch, where it does not count.
pub async fn all_held_back(history: &History) -> Result<Vec<HeldBack>> {
    let mut all = Vec::new();
    for platform in history.project.targets() {
        for series in history.project.timeline.series_of(&platform) {
            all.extend(
                held_back(
                    history,
                    &platform,
                    &series,
                    &history.project.settings.default_branch,
                )
                .await?,
            );
        }
    }
    Ok(all)
}

pub async fn held_back(
    history: &History,
    platform: &Platform,
    series: &Series,
    branch: &str,
) -> Result<Option<HeldBack>> {
    let timeline = &history.project.timeline;
    let newest_first = || timeline.runs_in(platform, series, branch).rev();
    let latest = history
        .comparisons
        .first_complete(newest_first())
        .await?
        .map(|pairing| pairing.target.id);
    let newer: Vec<_> = newest_first()
        .take_while(|run| Some(run.id) != latest)
        .collect();
    let (Some(run), Some(oldest)) = (newer.first(), newer.last()) else {
        return Ok(None);
    };
    let (incomplete_because, what_to_do) = match timeline.pair(run) {
        Some(pairing) => {
            let of_side = |role| timeline.what_to_do(pairing.side(role), role);
            let of_configs =
                "Upload that config, or name those to compare with `configs` in the rules";
            let what_to_do = of_side(Role::Target)
                .or(of_side(Role::Baseline))
                .unwrap_or(of_configs);
            match history.comparisons.compare(&pairing).await {
                Err(Error::Gone(why)) => (vec![why], None),
                comparison => (comparison?.incomplete_because, Some(what_to_do.into())),
            }
        }
        None => (timeline.why_unpaired(run).into_iter().collect(), None),
    };
    let series = series.name();
    Ok(Some(HeldBack {
        run: (&***run).into(),
        series,
        runs: newer.len(),
        since: oldest.time,
        incomplete_because,
        what_to_do,
    }))
}
