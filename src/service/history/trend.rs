//! A platform's scores over time, always under today's rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::{IntoParams, ToSchema};

use super::chosen_tests::ChosenTests;
use super::thinning::{self, KeptPoint};
use crate::formats::fields;
use crate::parity::history::marks::Mark;
use crate::parity::history::series::title;
use crate::parity::history::trend_line::Point;
use crate::parity::{Pairing, Platform, RunId, Series, Status, Tally};
use crate::report::Score;
use crate::report::comparison::Figures;
use crate::service::cache::{SuiteTallyOf, TextHash};
use crate::service::compare::run_name::{RunName, end_of};
use crate::service::{History, ProjectState, Result};

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TrendFilter {
    /// Such as `python=3.12`. By default, every series.
    pub series: Option<String>,
    /// Default: the project's default branch.
    pub branch: Option<String>,
    pub config: Option<String>,
    /// A suite, or a class where there is none.
    pub suite: Option<String>,
    /// A query of names and tags, such as `op:Cast`.
    pub r#where: Option<String>,
    /// A date, a time, or a run's id, release, commit or label.
    pub from: Option<String>,
    /// Likewise. It is included.
    pub to: Option<String>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct TrendPoint {
    pub run: RunId,
    pub commit: String,
    pub build: String,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    /// Where the point stands: at its commit's time, or for a later build where it was tested.
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
    /// When the run's latest tests ran.
    #[serde(with = "time::serde::rfc3339")]
    pub tested: OffsetDateTime,
    pub labels: BTreeMap<String, String>,
    pub baseline_platform: Platform,
    pub baseline_run: RunId,
    #[serde(flatten)]
    pub figures: Figures,
    pub excluded: u32,
    pub gaps_by_status: BTreeMap<Status, u32>,
    /// The target's summed test time; none for a suite or a query.
    pub seconds: Option<f64>,
    pub wall_seconds: Option<f64>,
    /// An incomplete point is not on the line.
    pub complete: bool,
    pub aligned: bool,
    /// Whether its results were pruned, so that it keeps the scores that the rules of that day
    /// gave it.
    pub pruned: bool,
    /// What changed since the last complete point of its series, besides the code.
    pub marks: Vec<Mark>,
    /// An unusually long time lies between it and the last complete point.
    #[serde(skip)]
    pub follows_pause: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Trend {
    pub platform: Platform,
    /// Oldest first.
    pub points: Vec<TrendPoint>,
    /// How many older points are left out while their scores are being recomputed.
    pub pending: usize,
    /// Which series it is, in the trend of a single series.
    #[serde(skip)]
    pub series: Series,
    /// The marks of every point in the span, including the points that thinning left out.
    #[serde(skip)]
    pub marks: Vec<(OffsetDateTime, Mark)>,
}

/// How many points a chart has room for, and what it draws of each.
#[derive(Clone, Copy)]
pub struct PointBudget<'a> {
    pub points: usize,
    pub value: &'a (dyn Fn(&TrendPoint) -> Option<f64> + Sync),
}

/// The times that a trend is limited to. Both ends are included.
struct Span {
    from: Option<OffsetDateTime>,
    to: Option<OffsetDateTime>,
}

/// The tests that a trend is made of.
enum Subject<'a> {
    /// All tests of the runs, or of one config. The stored scores have these.
    WholeRuns,
    Suite(&'a str),
    Query(ChosenTests),
}

impl Trend {
    pub fn title(&self) -> String {
        title(&self.platform, self.series.name().as_deref())
    }

    /// Returns the number of points whose results were pruned.
    pub fn pruned(&self) -> usize {
        self.points.iter().filter(|point| point.pruned).count()
    }

    /// Returns the first and the last complete point.
    pub fn ends(&self) -> Option<(&TrendPoint, &TrendPoint)> {
        let first = self.points.iter().find(|point| point.complete)?;
        let last = self.points.iter().rfind(|point| point.complete)?;
        Some((first, last))
    }
}

impl TrendPoint {
    pub fn of_whole_run(point: &Point) -> Self {
        let summary = &point.pairing.target.summary;
        Self {
            seconds: Some(summary.seconds()),
            wall_seconds: summary.wall_seconds(),
            ..Self::without_durations(point, &point.total)
        }
    }

    fn of_config(point: &Point, config: &str, tally: &Tally) -> Self {
        let millis = point.pairing.target.summary.millis.get(config);
        Self {
            seconds: millis.map(|&millis| millis as f64 / 1000.0),
            ..Self::without_durations(point, tally)
        }
    }

    /// Returns the point of one config, or of the whole run. Returns None if it lacks that config.
    fn of_stored_scores(point: &Point, config: Option<&str>) -> Option<Self> {
        let Some(config) = config else {
            return Some(Self::of_whole_run(point));
        };
        let tally = point.scores.configs.get(config)?;
        Some(Self::of_config(point, config, tally))
    }

    fn without_durations(point: &Point, tally: &Tally) -> Self {
        let Pairing { baseline, target } = &point.pairing;
        let score = Score::from(tally);
        let gaps_by_status = Status::GAPS
            .into_iter()
            .map(|status| (status, tally.counted.gaps_that_are(status)))
            .collect();
        Self {
            run: target.id,
            commit: target.commit.clone(),
            build: target.build.clone(),
            series: target.series.name(),
            time: target.time,
            tested: target.last_tested(),
            labels: target.tags.labels.clone(),
            baseline_platform: baseline.platform.clone(),
            baseline_run: baseline.id,
            figures: score.figures,
            excluded: score.excluded,
            gaps_by_status,
            seconds: None,
            wall_seconds: None,
            complete: point.complete,
            aligned: point.aligned,
            marks: point.marks.clone(),
            follows_pause: false,
            pruned: point.pairing.has_pruned_side(),
        }
    }
}

impl Span {
    /// Reads the filter's `from` and `to`, each as a time or else as the name of a run.
    fn of(filter: &TrendFilter, project: &ProjectState, platform: &Platform) -> Result<Self> {
        let mut span = Self {
            from: None,
            to: None,
        };
        if let Some(text) = &filter.from {
            span.from = match fields::time("from", text) {
                Ok(time) => Some(time),
                Err(error) => Some(time_of_run(project, platform, text).ok_or(error)?),
            };
        }
        if let Some(text) = &filter.to {
            span.to = match end_of("to", text) {
                Ok(time) => Some(time),
                Err(error) => Some(time_of_run(project, platform, text).ok_or(error)?),
            };
        }
        Ok(span)
    }

    fn contains(&self, time: OffsetDateTime) -> bool {
        self.from.is_none_or(|from| from <= time) && self.to.is_none_or(|to| time <= to)
    }
}

/// Returns the time of the run with this name, on the given platform or else on any other.
///
/// A release or a commit has one time on all platforms, so it can also limit the trend of a
/// platform that did not run it.
fn time_of_run(project: &ProjectState, platform: &Platform, name: &str) -> Option<OffsetDateTime> {
    let name = RunName::from(&name);
    let all_platforms = project.platforms.iter().map(|row| &row.platform);
    let run = std::iter::once(platform)
        .chain(all_platforms)
        .find_map(|platform| name.find(project, Some(platform), None).ok())?;
    Some(run.time)
}

impl<'a> Subject<'a> {
    async fn of(history: &History, filter: &'a TrendFilter) -> Result<Self> {
        let config = filter.config.as_deref();
        let suite = filter.suite.as_deref();
        if let Some(query) = &filter.r#where {
            let tests = ChosenTests::find(history, query, config, suite).await?;
            return Ok(Self::Query(tests));
        }
        Ok(suite.map_or(Self::WholeRuns, Self::Suite))
    }

    /// Returns the score of these tests at one point, or None if it has none of them.
    async fn point(
        &self,
        history: &History,
        point: &Point,
        config: Option<&str>,
    ) -> Result<Option<TrendPoint>> {
        let pairing = &point.pairing;
        let tally = match self {
            Self::WholeRuns => return Ok(TrendPoint::of_stored_scores(point, config)),
            Self::Suite(suite) => suite_tally(history, pairing, suite, config).await?,
            // Pruning keeps the scores of suites, but not the results of single tests.
            Self::Query(_) if pairing.has_pruned_side() => return Ok(None),
            Self::Query(tests) => tests.tally(history, pairing).await?,
        };
        if tally.counted.tests() == 0 {
            return Ok(None);
        }
        Ok(Some(TrendPoint::without_durations(point, &tally)))
    }
}

/// Returns the points of the chosen series together, oldest first.
pub async fn trend(history: &History, platform: &Platform, filter: &TrendFilter) -> Result<Trend> {
    let project = &history.project;
    let platform = project.platform(platform)?;
    let chosen_series = match &filter.series {
        Some(name) => vec![project.series(&platform, name)?],
        None => project.timeline.all_series(&platform).cloned().collect(),
    };

    let mut points = Vec::new();
    let mut pending = 0;
    for series in chosen_series {
        let trend = of_series(history, &platform, series, filter, None).await?;
        points.extend(trend.points);
        pending += trend.pending;
    }
    points.sort_by_key(|point| point.time);

    Ok(Trend {
        platform,
        points,
        pending,
        series: Series::default(),
        marks: Vec::new(),
    })
}

/// Returns the trend of one series. With a `budget`, a long history is thinned to fit it.
pub async fn of_series(
    history: &History,
    platform: &Platform,
    series: Series,
    filter: &TrendFilter,
    budget: Option<PointBudget<'_>>,
) -> Result<Trend> {
    let project = &history.project;
    let span = Span::of(filter, project, platform)?;
    let subject = Subject::of(history, filter).await?;
    let config = filter.config.as_deref();

    let branch = project.branch_or_default(filter.branch.as_deref());
    let line = history.trend_line(platform, &series, branch).await?;
    let in_span: Vec<_> = line
        .points
        .iter()
        .filter(|point| span.contains(point.pairing.target.time))
        .collect();

    let mut points = Vec::new();
    for kept in points_to_draw(&in_span, config, budget) {
        if let Some(mut point) = subject.point(history, in_span[kept.index], config).await? {
            point.follows_pause = kept.follows_pause;
            points.push(point);
        }
    }

    let mut marks = Vec::new();
    for point in in_span {
        let time = point.pairing.target.time;
        marks.extend(point.marks.iter().map(|mark| (time, mark.clone())));
    }

    Ok(Trend {
        platform: platform.clone(),
        points,
        pending: line.pending,
        series,
        marks,
    })
}

/// Chooses the points that fit the budget.
///
/// The points of a suite or a query are costly to compute, so the choice always goes by the stored
/// scores.
fn points_to_draw(
    points: &[&Point],
    config: Option<&str>,
    budget: Option<PointBudget<'_>>,
) -> Vec<KeptPoint> {
    match budget {
        Some(budget) if points.len() > budget.points => {
            thinning::keep_about(budget.points, points, |point| {
                let drawn = match config {
                    Some(config) => {
                        let of_config = point.scores.configs.get(config);
                        let tally = of_config.map_or(&point.total, Box::as_ref);
                        TrendPoint::of_config(point, config, tally)
                    }
                    None => TrendPoint::of_whole_run(point),
                };
                (budget.value)(&drawn).unwrap_or_default()
            })
        }
        _ => thinning::keep_all(points),
    }
}

/// Returns the score of one suite, in one config or in all.
async fn suite_tally(
    history: &History,
    pairing: &Pairing,
    suite: &str,
    config: Option<&str>,
) -> Result<Arc<Tally>> {
    let project = &history.project;
    let key = SuiteTallyOf {
        pair: project.pair_key(pairing),
        suite: TextHash::of(Some(suite)),
        config: TextHash::of(config),
    };
    let make = async {
        let scored = history.comparisons.scored(pairing).await?;
        let mut areas = Vec::new();
        for area in &scored.breakdown.areas {
            if area.area == suite && config.is_none_or(|config| area.config == config) {
                areas.push(area);
            }
        }
        Ok(Tally {
            counted: areas.iter().map(|area| &area.matrix).sum(),
            excluded: areas.iter().map(|area| &area.excluded).sum(),
        })
    };
    history.service.cache.get(project.id, key, make).await
}
