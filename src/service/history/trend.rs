//! A platform's scores over time, always under today's rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::{IntoParams, ToSchema};

use super::chosen_tests::ChosenTests;
use crate::formats::fields;
use crate::parity::history::marks::Mark;
use crate::parity::history::series::title;
use crate::parity::history::thinning;
use crate::parity::history::trend_line::Point;
use crate::parity::{AreaTally, Pairing, Platform, RunId, Series, Status, Tally};
use crate::report::Score;
use crate::report::comparison::Figures;
use crate::service::cache::{SuiteTallyOf, Text};
use crate::service::compare::run_name::{RunName, end_of};
use crate::service::{History, ProjectState, Result};
use itertools::Itertools;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TrendFilter {
    /// Such as `python=3.12`. By default, every series.
    pub series: Option<String>,
    /// The default branch unless given.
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
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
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
    /// Whether its results were pruned, so that it keeps the scores that the rules of that day gave it.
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
    /// Of one series' trend: which it is.
    #[serde(skip)]
    pub series: Series,
    /// The marks of every point in the span, even if it is thinned.
    #[serde(skip)]
    pub marks: Vec<(OffsetDateTime, Mark)>,
}

impl Trend {
    pub fn title(&self) -> String {
        title(&self.platform, self.series.name().as_deref())
    }

    pub fn pruned(&self) -> usize {
        self.points.iter().filter(|point| point.pruned).count()
    }

    /// Its first and last complete points.
    pub fn ends(&self) -> Option<(&TrendPoint, &TrendPoint)> {
        self.points
            .iter()
            .find(|point| point.complete)
            .zip(self.points.iter().rfind(|point| point.complete))
    }
}

impl TrendPoint {
    pub fn of_whole_run(point: &Point) -> Self {
        Self::new(point, &point.total, None)
    }

    fn new(point: &Point, tally: &Tally, config: Option<&str>) -> Self {
        let Pairing { baseline, target } = &point.pairing;
        let score = Score::from(tally);
        let of_config = |config| {
            target
                .summary
                .millis
                .get(config)
                .map(|millis| *millis as f64 / 1000.0)
        };
        Self {
            run: target.id,
            commit: target.commit.clone(),
            build: target.build.clone(),
            series: target.series.name(),
            time: target.time,
            labels: target.tags.labels.clone(),
            baseline_platform: baseline.platform.clone(),
            baseline_run: baseline.id,
            figures: score.figures,
            excluded: score.excluded,
            gaps_by_status: Status::GAPS
                .map(|status| (status, tally.counted.gaps_that_are(status)))
                .into(),
            seconds: config.map_or(Some(target.summary.seconds()), of_config),
            wall_seconds: target.summary.wall_seconds().filter(|_| config.is_none()),
            complete: point.complete,
            aligned: point.aligned,
            marks: point.marks.clone(),
            follows_pause: false,
            pruned: point.pairing.has_pruned_side(),
        }
    }
}

impl TrendFilter {
    fn span(
        &self,
        project: &ProjectState,
        platform: &Platform,
    ) -> Result<impl Fn(OffsetDateTime) -> bool + use<>> {
        // A release or a commit has one time on all platforms, so a platform that did not run it still has a line.
        let or_run = |text: &String, time: Result<OffsetDateTime>| {
            let all =
                std::iter::once(platform).chain(project.platforms.iter().map(|row| &row.platform));
            let mut runs = all.filter_map(|platform| {
                RunName::from(text).find(project, Some(platform), None).ok()
            });
            time.or_else(|why| runs.next().map(|run| run.time).ok_or(why))
        };
        let from = self
            .from
            .as_ref()
            .map(|text| or_run(text, fields::time("from", text).map_err(Into::into)))
            .transpose()?;
        let to = self
            .to
            .as_ref()
            .map(|text| or_run(text, end_of("to", text)))
            .transpose()?;
        Ok(move |time| from.is_none_or(|from| from <= time) && to.is_none_or(|to| time <= to))
    }
}

/// The points of the chosen series together, by time.
pub async fn trend(history: &History, platform: &Platform, filter: &TrendFilter) -> Result<Trend> {
    let project = &history.project;
    let platform = project.platform(platform)?;
    let all_series = match &filter.series {
        Some(name) => vec![project.series(&platform, name)?],
        None => project.timeline.all_series(&platform).cloned().collect(),
    };
    let mut all = Trend {
        platform,
        points: Vec::new(),
        pending: 0,
        series: Series::default(),
        marks: Vec::new(),
    };
    for series in all_series {
        let one = of_series(history, &all.platform, series, filter, None).await?;
        all.points.extend(one.points);
        all.pending += one.pending;
    }
    all.points.sort_by_key(|point| point.time);
    Ok(all)
}

/// How many points a chart has room for, and what it draws of each.
#[derive(Clone, Copy)]
pub struct Room<'a> {
    pub points: usize,
    pub value: &'a (dyn Fn(&TrendPoint) -> Option<f64> + Sync),
}

/// Each with whether it follows a pause. A suite's or a query's points are dear, so those of the whole run choose.
fn thinned<'a>(
    points: &[&'a Point],
    config: Option<&str>,
    room: Option<Room<'_>>,
) -> Vec<(&'a Point, bool)> {
    let (complete, incomplete): (Vec<_>, Vec<_>) =
        (0..points.len()).partition(|&at| points[at].complete);
    let pauses = thinning::after_pauses(
        &complete
            .iter()
            .map(|&at| points[at].pairing.target.time)
            .collect_vec(),
    );
    let Some(room) = room.filter(|room| points.len() > room.points) else {
        let follows_pause = |at| complete.binary_search(&at).is_ok_and(|place| pauses[place]);
        return points
            .iter()
            .enumerate()
            .map(|(at, point)| (*point, follows_pause(at)))
            .collect();
    };
    let value = |&at: &usize| {
        let tally = config
            .and_then(|config| points[at].scores.configs.get(config))
            .map_or(&points[at].total, Box::as_ref);
        (room.value)(&TrendPoint::new(points[at], tally, config)).unwrap_or_default()
    };
    let beside_pauses = pauses
        .iter()
        .positions(|it| *it)
        .flat_map(|place| [place - 1, place]);
    let kept = thinning::kept(
        &complete.iter().map(value).collect_vec(),
        beside_pauses,
        room.points,
    );
    let off_the_line = incomplete
        .iter()
        .rev()
        .step_by(incomplete.len().div_ceil(room.points / 4).max(1))
        .map(|&at| (at, false));
    let all = kept
        .into_iter()
        .map(|place| (complete[place], pauses[place]))
        .chain(off_the_line);
    all.sorted()
        .map(|(at, follows_pause)| (points[at], follows_pause))
        .collect()
}

/// With `room`, a long history is thinned to fit.
pub async fn of_series(
    history: &History,
    platform: &Platform,
    series: Series,
    filter: &TrendFilter,
    room: Option<Room<'_>>,
) -> Result<Trend> {
    let is_in_span = filter.span(&history.project, platform)?;
    let chosen = ChosenTests::new(history, filter).await?;
    let line = history
        .trend_line(
            platform,
            &series,
            history.project.branch_or_default(filter.branch.as_deref()),
        )
        .await?;
    let in_span: Vec<_> = line
        .points
        .iter()
        .filter(|point| is_in_span(point.pairing.target.time))
        .collect();
    let config = filter.config.as_deref();
    let mut points = Vec::new();
    for (point, follows_pause) in thinned(&in_span, config, room) {
        let of_part = match (&chosen, &filter.suite) {
            (Some(_), _) if point.pairing.has_pruned_side() => continue,
            (Some(chosen), _) => Some(chosen.tally(history, &point.pairing).await?),
            (None, Some(suite)) => Some(suite_tally(history, &point.pairing, suite, config).await?),
            (None, None) => None,
        };
        if let Some(tally) = of_part {
            let new = || TrendPoint {
                seconds: None,
                wall_seconds: None,
                follows_pause,
                ..TrendPoint::new(point, &tally, None)
            };
            points.extend((tally.counted.tests() > 0).then(new));
        } else if let Some(tally) = config.map_or(Some(&point.total), |config| {
            point.scores.configs.get(config).map(Box::as_ref)
        }) {
            points.push(TrendPoint {
                follows_pause,
                ..TrendPoint::new(point, tally, config)
            });
        }
    }
    let marks = in_span.iter().flat_map(|point| {
        point
            .marks
            .iter()
            .map(|mark| (point.pairing.target.time, mark.clone()))
    });
    Ok(Trend {
        platform: platform.clone(),
        points,
        pending: line.pending,
        series,
        marks: marks.collect(),
    })
}

async fn suite_tally(
    history: &History,
    pairing: &Pairing,
    suite: &str,
    config: Option<&str>,
) -> Result<Arc<Tally>> {
    let History {
        project,
        comparisons,
        service,
        ..
    } = history;
    let key = SuiteTallyOf {
        pair: project.pair_key(pairing),
        suite: Text::of(Some(suite)),
        config: Text::of(config),
    };
    let make = async {
        let scored = comparisons.scored(pairing).await?;
        let is_wanted = |area: &&AreaTally| {
            area.area == suite && config.is_none_or(|config| area.config == config)
        };
        let areas = || scored.breakdown.areas.iter().filter(is_wanted);
        let counted = areas().map(|area| &area.matrix).sum();
        Ok(Tally {
            counted,
            excluded: areas().map(|area| &area.excluded).sum(),
        })
    };
    service.cache.get(project.id, key, make).await
}
