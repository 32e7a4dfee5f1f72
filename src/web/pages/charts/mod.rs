//! Turns trends into charts, for the pages and for `trend.svg`.

mod annotations;
mod burn_down;
mod measure;

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Deserialize;
use time::{Duration, OffsetDateTime};

pub use self::burn_down::burn_down;
pub use self::measure::Measure;
use crate::parity::Platform;
use crate::report::chart::{Chart, HUES, Plot, Sample, Series};
use crate::service::history::trend::{self, PointBudget, Trend, TrendFilter, TrendPoint};
use crate::service::{History, ProjectState, Result};
use crate::web::site::Site;

/// The most lines that are still legible in one chart.
pub const MAX_TOGETHER: usize = 6;
/// The lines of a chart share this many points, so that it stays light however long the history.
const POINTS_PER_CHART: usize = 400;
const MIN_POINTS_PER_LINE: usize = 24;
const MAX_POINTS_PER_LINE: usize = 100;
const DEFAULT_DAYS: u16 = 90;
/// The height of each chart when every line has its own.
const SMALL_HEIGHT: f64 = 150.0;

/// What a chart is asked to show.
#[derive(Default, Deserialize)]
pub struct ChartQuery {
    /// Default: every target.
    #[serde(default)]
    pub platform: Vec<Platform>,
    measure: Option<Measure>,
    /// How far to go back from the newest run. 0 means all of history.
    days: Option<u16>,
}

impl ChartQuery {
    pub fn measure(&self) -> Measure {
        self.measure.unwrap_or_default()
    }

    pub fn days(&self) -> u16 {
        self.days.unwrap_or(DEFAULT_DAYS)
    }

    fn platforms(&self, project: &ProjectState) -> Result<BTreeSet<Platform>> {
        if self.platform.is_empty() {
            return Ok(project.targets().into_iter().collect());
        }
        let names = self.platform.iter();
        names.map(|name| project.platform(name)).collect()
    }
}

/// Charts, and the trends that they show.
pub struct Drawn {
    /// One chart with all lines, or a small chart for each line.
    pub charts: Vec<Chart>,
    pub title: &'static str,
    pub trends: Vec<Trend>,
    /// The style of each trend's line.
    pub styles: Vec<usize>,
    /// Where the range begins. It is empty for all of history.
    pub from: String,
}

impl Drawn {
    pub fn has_lines(&self) -> bool {
        self.charts.iter().any(|chart| !chart.lines.is_empty())
    }
}

/// Returns the colour and shape that a series has on every page. None if the project has more
/// series than there are colours.
pub fn style_of(
    project: &ProjectState,
    platform: &Platform,
    series: &Option<String>,
) -> Option<usize> {
    let lines = project.lines();
    if lines.len() > HUES {
        return None;
    }
    lines
        .iter()
        .position(|(target, name)| target == platform && name == series)
}

/// Draws the trends that `query` and `filter` ask for.
///
/// A page passes its `site`. Each point then links to why it moved, and many lines get a chart
/// each, unless the query names their platforms. Without a site there is always one chart.
pub async fn trend(
    history: &History,
    site: Option<&Site>,
    query: &ChartQuery,
    mut filter: TrendFilter,
    height: f64,
) -> Result<Drawn> {
    let project = &history.project;
    let measure = query.measure();
    let platforms = query.platforms(project)?;

    let has_dates = filter.from.is_some() || filter.to.is_some();
    if !has_dates && query.days() > 0 {
        filter.from = first_day(project, &platforms, &filter, query.days());
    }
    let trends = load_trends(history, &platforms, &filter, measure).await?;

    let painter = Painter {
        project,
        site,
        measure,
        filter: &filter,
    };
    let is_split = site.is_some() && query.platform.is_empty() && trends.len() > MAX_TOGETHER;
    let (styles, charts) = if is_split {
        (vec![0; trends.len()], painter.small_charts(&trends))
    } else {
        let styles = distinct_styles(project, &trends);
        let chart = painter.one_chart(&trends, &styles, height);
        (styles, vec![chart])
    };

    Ok(Drawn {
        charts,
        title: measure.title(),
        trends,
        styles,
        from: filter.from.unwrap_or_default(),
    })
}

/// Returns the date that lies `days` before the platforms' newest run. None if they have no run,
/// or if the date is too early to limit anything.
fn first_day(
    project: &ProjectState,
    platforms: &BTreeSet<Platform>,
    filter: &TrendFilter,
    days: u16,
) -> Option<String> {
    let branch = project.branch_or_default(filter.branch.as_deref());
    let newest = platforms
        .iter()
        .filter_map(|platform| project.timeline.runs_on(platform, branch).next_back())
        .map(|run| run.time)
        .max()?;

    let first = newest - Duration::days(days.into());
    if first.year() <= OffsetDateTime::UNIX_EPOCH.year() {
        return None;
    }
    Some(first.date().to_string())
}

/// Loads a trend for each series of each platform, thinned to the points that a chart can show.
async fn load_trends(
    history: &History,
    platforms: &BTreeSet<Platform>,
    filter: &TrendFilter,
    measure: Measure,
) -> Result<Vec<Trend>> {
    let project = &history.project;
    let branch = project.branch_or_default(filter.branch.as_deref());

    let mut lines = Vec::new();
    for platform in platforms {
        for series in project.timeline.series_on(platform, branch) {
            let wanted = filter.series.as_ref();
            if wanted.is_none_or(|name| series.is_named(name)) {
                lines.push((platform, series));
            }
        }
    }

    let points_per_line = POINTS_PER_CHART / lines.len().max(1);
    let budget = PointBudget {
        points: points_per_line.clamp(MIN_POINTS_PER_LINE, MAX_POINTS_PER_LINE),
        value: &|point| measure.value(point),
    };
    let mut trends = Vec::new();
    for (platform, series) in lines {
        trends.push(trend::of_series(history, platform, series, filter, Some(budget)).await?);
    }
    Ok(trends)
}

/// Returns each trend's own style if all have one, and otherwise numbers them in order.
fn distinct_styles(project: &ProjectState, trends: &[Trend]) -> Vec<usize> {
    let own_styles: Option<Vec<usize>> = trends
        .iter()
        .map(|trend| style_of(project, &trend.platform, &trend.series.name()))
        .collect();
    own_styles.unwrap_or_else(|| (0..trends.len()).collect())
}

/// What the charts of one request have in common.
struct Painter<'a> {
    project: &'a ProjectState,
    site: Option<&'a Site>,
    measure: Measure,
    filter: &'a TrendFilter,
}

impl Painter<'_> {
    fn one_chart(&self, trends: &[Trend], styles: &[usize], height: f64) -> Chart {
        let lines = trends
            .iter()
            .zip(styles)
            .map(|(trend, &style)| self.line(trend, style))
            .collect();

        let mut plot = Plot::new(self.measure.title(), self.measure.unit(), height, lines);
        plot.events = annotations::events(self.project, trends);
        plot.goals = self.goals(trends);
        Chart::new(plot)
    }

    /// Draws a chart for each trend. All of them cover the same days.
    fn small_charts(&self, trends: &[Trend]) -> Vec<Chart> {
        let points = trends.iter().flat_map(|trend| &trend.points);
        let span = match points.map(|point| point.time).minmax().into_option() {
            Some((first, last)) => vec![first, last],
            None => Vec::new(),
        };

        let mut charts = Vec::new();
        for trend in trends {
            let lines = vec![self.line(trend, 0)];
            let mut plot = Plot::new(trend.title(), self.measure.unit(), SMALL_HEIGHT, lines);
            plot.span = span.clone();
            plot.goals = self.goals(std::slice::from_ref(trend));
            charts.push(Chart::new(plot));
        }
        charts
    }

    /// Returns the goals to draw. A goal is about parity, and never about one suite or config.
    fn goals(&self, trends: &[Trend]) -> Vec<(f64, String)> {
        let is_narrowed = self.filter.suite.is_some() || self.filter.config.is_some();
        if self.measure != Measure::Parity || is_narrowed {
            return Vec::new();
        }
        annotations::goal_lines(self.project, trends, self.filter)
    }

    fn line(&self, trend: &Trend, style: usize) -> Series {
        let name = trend.title();
        let first_complete = trend.points.iter().find(|point| point.complete);

        let mut samples = Vec::new();
        for point in &trend.points {
            let value = match self.measure.value(point) {
                Some(value) => value,
                // An incomplete run is drawn off the scale, so it needs no value.
                None if !point.complete => 0.0,
                None => continue,
            };
            samples.push(Sample {
                time: point.time,
                value,
                is_doubtful: !point.complete,
                follows_pause: point.follows_pause,
                tip: annotations::tooltip(&name, point, self.measure),
                href: self.link(point, first_complete),
            });
        }

        Series {
            name,
            style,
            samples,
        }
    }

    /// Links a point to why it moved, or to its comparison if there is no movement to explain.
    fn link(&self, point: &TrendPoint, first_complete: Option<&TrendPoint>) -> Option<String> {
        let site = self.site?;
        let project = &self.project.name;
        let is_first = first_complete.is_some_and(|first| first.run == point.run);

        let link = if point.complete && !is_first {
            site.project(project, "/movement").and("to", point.run)
        } else {
            site.project(project, "/compare").and("target", point.run)
        };
        Some(link.to_string())
    }
}
