//! Trends as charts, for the pages and for `trend.svg`.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::Deserialize;
use time::Duration;

use crate::parity::display::{duration, first_few, percent, plural, short_commit, thousands};
use crate::parity::rules::Goal;
use crate::parity::{self, Platform, Status};
use crate::report::chart::{Chart, Event, HUES, Plot, Sample, Series, Unit};
use crate::service::history::trend::{self, PointBudget, Trend, TrendFilter, TrendPoint};
use crate::service::ledger::burn_down::BurnDownPoint;
use crate::service::{History, ProjectState, Result};
use crate::web::site::Site;

/// A chart stays light and legible however long the history.
const MOST_POINTS: usize = 400;
const MOST_PER_LINE: usize = 100;
pub const USUAL_DAYS: u16 = 90;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    #[default]
    Parity,
    Disagree,
    Gaps,
    Failed,
    Skipped,
    Xfailed,
    Missed,
    Seconds,
    WallSeconds,
}

impl Measure {
    /// Each with its name in a query and on a page.
    pub const ALL: [(Self, &str, &str); 9] = [
        (Self::Parity, "parity", "Parity"),
        (
            Self::Disagree,
            "disagree",
            "Disagree, which leaves out failures",
        ),
        (Self::Gaps, "gaps", "Gaps"),
        (Self::Failed, "failed", "Gaps that fail"),
        (Self::Skipped, "skipped", "Gaps that are skipped"),
        (Self::Xfailed, "xfailed", "Gaps that xfail"),
        (Self::Missed, "missed", "Gaps that are missed"),
        (Self::Seconds, "seconds", "Summed test time"),
        (Self::WallSeconds, "wall_seconds", "Elapsed time"),
    ];

    fn unit(self) -> Unit {
        match self {
            Self::Parity | Self::Disagree => Unit::Percent,
            Self::Seconds | Self::WallSeconds => Unit::Seconds,
            _ => Unit::Count,
        }
    }

    pub fn of(self, point: &TrendPoint) -> Option<f64> {
        let gaps = |statuses: &[Status]| {
            Some(
                statuses
                    .iter()
                    .filter_map(|status| point.gaps_by_status.get(status))
                    .sum::<u32>()
                    .into(),
            )
        };
        match self {
            Self::Parity => point.figures.parity,
            Self::Disagree => point.figures.disagree,
            Self::Gaps => gaps(&Status::GAPS),
            Self::Failed => gaps(&[Status::Failed, Status::Error]),
            Self::Skipped => gaps(&[Status::Skipped]),
            Self::Xfailed => gaps(&[Status::Xfailed]),
            Self::Missed => gaps(&[Status::Missed]),
            Self::Seconds => point.seconds,
            Self::WallSeconds => point.wall_seconds,
        }
    }

    pub fn text(self, point: &TrendPoint) -> String {
        match (self.unit(), self.of(point)) {
            (Unit::Seconds, Some(seconds)) => duration(seconds),
            (Unit::Count, Some(count)) => thousands(count as i64),
            (_, value) => percent(value),
        }
    }
}

#[derive(Default, Deserialize)]
pub struct ChartQuery {
    /// Every target unless given.
    #[serde(default)]
    pub platform: Vec<Platform>,
    pub measure: Option<Measure>,
    /// Back from the newest run; 0 for all.
    pub days: Option<u16>,
}

pub struct Drawn {
    /// One for all lines, or a small one for each.
    pub charts: Vec<Chart>,
    pub title: &'static str,
    /// For each trend.
    pub styles: Vec<usize>,
    pub trends: Vec<Trend>,
    /// Where the range begins; empty for all of history.
    pub from: String,
}

impl Drawn {
    pub fn has_lines(&self) -> bool {
        self.charts.iter().any(|chart| !chart.lines.is_empty())
    }
}

/// More lines than this are a tangle.
pub const MOST_TOGETHER: usize = 6;
const SMALL_HEIGHT: f64 = 150.0;

/// A series keeps its colour and shape on every page, while there are colours enough.
pub fn style_of(
    project: &ProjectState,
    platform: &Platform,
    series: &Option<String>,
) -> Option<usize> {
    let lines = Some(project.lines()).filter(|lines| lines.len() <= HUES)?;
    lines
        .iter()
        .position(|(target, name)| target == platform && name == series)
}

/// With a `site`, each point links to why it moved, and many lines get a chart each unless their platforms are named.
pub async fn trend(
    history: &History,
    site: Option<&Site>,
    query: &ChartQuery,
    mut filter: TrendFilter,
    height: f64,
) -> Result<Drawn> {
    let project = &history.project;
    let measure = query.measure.unwrap_or_default();
    let days = query.days.unwrap_or(USUAL_DAYS);
    let platforms: BTreeSet<_> = if query.platform.is_empty() {
        project.targets().into_iter().collect()
    } else {
        query
            .platform
            .iter()
            .map(|name| project.platform(name))
            .collect::<Result<_>>()?
    };
    let branch = &project
        .branch_or_default(filter.branch.as_deref())
        .to_owned();
    let newest_of = |platform| {
        project
            .timeline
            .runs_on(platform, branch)
            .next_back()
            .map(|run| run.time)
    };
    let newest = platforms.iter().filter_map(newest_of).max();
    if let Some(newest) =
        newest.filter(|_| days > 0 && filter.from.is_none() && filter.to.is_none())
    {
        let from = newest - Duration::days(days.into());
        filter.from = (from.year() > 1970).then(|| from.date().to_string());
    }
    let is_wanted = |series: &parity::Series| {
        filter
            .series
            .as_ref()
            .is_none_or(|name| series.is_named(name))
    };
    let mut lines = Vec::new();
    for platform in &platforms {
        let all = project
            .timeline
            .series_on(platform, branch)
            .into_iter()
            .filter(is_wanted);
        lines.extend(all.map(|series| (platform, series)));
    }
    let mut trends = Vec::new();
    let budget = PointBudget {
        points: (MOST_POINTS / lines.len().max(1)).clamp(24, MOST_PER_LINE),
        value: &|point| measure.of(point),
    };
    for (platform, series) in lines {
        trends.push(trend::of_series(history, platform, series, &filter, Some(budget)).await?);
    }
    let is_apart = site.is_some() && query.platform.is_empty() && trends.len() > MOST_TOGETHER;
    let usual: Option<Vec<_>> = trends
        .iter()
        .map(|it| style_of(project, &it.platform, &it.series.name()))
        .collect();
    let styles = if is_apart {
        vec![0; trends.len()]
    } else {
        usual.unwrap_or_else(|| (0..trends.len()).collect())
    };
    let series = |(trend, &style): (&Trend, &usize)| {
        let first = trend
            .points
            .iter()
            .find(|point| point.complete)
            .map(|point| point.run);
        let sample = |point: &TrendPoint| {
            let (path, key) = if point.complete && Some(point.run) != first {
                ("/movement", "to")
            } else {
                ("/compare", "target")
            };
            let href = site.map(|site| {
                site.project(&project.name, path)
                    .and(key, point.run)
                    .to_string()
            });
            let value = measure.of(point).or((!point.complete).then_some(0.0))?;
            let tip = tip(&trend.title(), point, measure);
            Some(Sample {
                time: point.time,
                value,
                is_doubtful: !point.complete,
                follows_pause: point.follows_pause,
                tip,
                href,
            })
        };
        Series {
            name: trend.title(),
            style,
            samples: trend.points.iter().filter_map(sample).collect(),
        }
    };
    let title = Measure::ALL
        .iter()
        .find(|(one, ..)| *one == measure)
        .map_or("", |(.., words)| *words);
    let is_whole = measure == Measure::Parity && filter.suite.is_none() && filter.config.is_none();
    let goals = |trends: &[Trend]| {
        if is_whole {
            goal_lines(project, trends, &filter)
        } else {
            Vec::new()
        }
    };
    let all = trends.iter().zip(&styles).map(series);
    let charts = if is_apart {
        let times = trends
            .iter()
            .flat_map(|trend| &trend.points)
            .map(|point| point.time)
            .minmax();
        let span = times
            .into_option()
            .map(<[_; 2]>::from)
            .into_iter()
            .flatten()
            .collect_vec();
        let small = |(series, trend): (Series, &[Trend])| Plot {
            span: span.clone(),
            goals: goals(trend),
            ..Plot::new(
                series.name.clone(),
                measure.unit(),
                SMALL_HEIGHT,
                vec![series],
            )
        };
        all.zip(trends.chunks(1))
            .map(small)
            .map(Chart::new)
            .collect()
    } else {
        let plot = Plot::new(title, measure.unit(), height, all.collect());
        vec![Chart::new(Plot {
            events: events(project, &trends),
            goals: goals(&trends),
            ..plot
        })]
    };
    Ok(Drawn {
        charts,
        title,
        styles,
        from: filter.from.unwrap_or_default(),
        trends,
    })
}

fn goal_lines(
    project: &ProjectState,
    trends: &[Trend],
    filter: &TrendFilter,
) -> Vec<(f64, String)> {
    let is_drawn = |platform| trends.iter().any(|trend| trend.platform == platform);
    let is_shown = |goal: &&Goal| {
        goal.r#where == filter.r#where && project.platform(&goal.platform).is_ok_and(is_drawn)
    };
    let by_parity = project
        .rules()
        .goals
        .iter()
        .filter(is_shown)
        .into_group_map_by(|goal| goal.parity.to_bits());
    let label = |goals: &[&Goal]| {
        format!(
            "Goal: {}",
            first_few(
                goals
                    .iter()
                    .map(|it| format!("{} by {}", it.platform, it.by)),
                2
            )
        )
    };
    by_parity
        .into_iter()
        .sorted_by_key(|(parity, _)| *parity)
        .map(|(_, goals)| (goals[0].parity, label(&goals)))
        .collect()
}

fn tip(platform: &str, point: &TrendPoint, measure: Measure) -> String {
    let figures = point.figures;
    let passed = figures.passed_as_text();
    let gaps = plural(figures.gaps, "gap");
    let marks = [
        (!point.complete, "\nIncomplete: it does not count"),
        (
            !point.aligned,
            "\nUnaligned: the baseline ran another commit",
        ),
        (point.pruned, "\nPruned: scored under the rules of that day"),
    ];
    let marks: String = marks
        .into_iter()
        .filter_map(|(holds, mark)| holds.then_some(mark))
        .collect();
    let changes: String = point
        .marks
        .iter()
        .map(|mark| format!("\n{}", mark.text))
        .collect();
    let run = format!(
        "{} on {} {}",
        short_commit(&point.commit),
        point.time.date(),
        point.build
    );
    format!(
        "{platform}: {}\n{passed} pass, {gaps}\n{run}{marks}{changes}",
        measure.text(point)
    )
}

/// Releases, and the first appearance of each mark.
fn events(project: &ProjectState, trends: &[Trend]) -> Vec<Event> {
    let marks = trends
        .iter()
        .flat_map(|trend| &trend.marks)
        .sorted_by_key(|(time, _)| *time);
    let changes = marks
        .unique_by(|(_, mark)| &mark.caption)
        .map(|(time, mark)| (mark.caption.clone(), *time));
    let releases = project
        .releases
        .iter()
        .filter(|row| row.superseded.is_none());
    let releases = releases.map(|row| Event {
        time: row.head.time,
        label: row.name.clone(),
        is_release: true,
    });
    releases
        .chain(changes.map(|(label, time)| Event {
            time,
            label,
            is_release: false,
        }))
        .collect()
}

/// A line for each of the largest categories, and one for the rest.
pub fn burn_down(points: &[BurnDownPoint]) -> Chart {
    const LINES: usize = 6;
    let mut peaks = BTreeMap::<&str, u32>::new();
    for (category, &gaps) in points.iter().flat_map(|point| &point.categories) {
        peaks
            .entry(category)
            .and_modify(|peak| *peak = gaps.max(*peak))
            .or_insert(gaps);
    }
    let mut names: Vec<_> = peaks.keys().copied().collect();
    names.sort_by_key(|name| std::cmp::Reverse(peaks[name]));
    let rest = names.split_off(names.len().min(LINES));
    let groups = names
        .iter()
        .map(|name| (*name, vec![*name]))
        .chain((!rest.is_empty()).then_some(("Other categories", rest)));
    let series = groups.enumerate().map(|(style, (name, members))| {
        let sample = |point: &BurnDownPoint| {
            let gaps: u32 = members
                .iter()
                .filter_map(|member| point.categories.get(*member))
                .sum();
            let tip = format!("{name}: {}\n{}", plural(gaps, "gap"), point.time.date());
            Sample {
                time: point.time,
                value: gaps.into(),
                is_doubtful: false,
                follows_pause: false,
                tip,
                href: None,
            }
        };
        Series {
            name: name.to_owned(),
            style,
            samples: points.iter().map(sample).collect(),
        }
    });
    Chart::new(Plot::new(
        "Gaps by category",
        Unit::Count,
        220.0,
        series.collect(),
    ))
}
