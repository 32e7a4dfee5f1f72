//! The page that shows scores over time.

use askama::Template;
use axum::response::Response;
use itertools::Itertools;

use super::charts::{self, ChartQuery, Drawn, Measure};
use super::frame::{Frame, render};
use super::show::{ShowCount, ShowList, ShowOptionalText, ShowText, ShowTime};
use crate::parity::Platform;
use crate::parity::goal::{GoalProgress, Outlook};
use crate::report::comparison::IncompleteRuns;
use crate::service::history::cards::all_held_back;
use crate::service::history::goals;
use crate::service::history::trend::{Trend, TrendFilter};
use crate::service::{Wait, overview};
use crate::web::extract::Query;
use crate::web::problem::Result;
use crate::web::site::Link;

const CHART_HEIGHT: f64 = 400.0;

#[derive(Template)]
#[template(path = "trend.html")]
struct TrendPage {
    frame: Frame,
    drawn: Drawn,
    measure: Measure,
    days: u16,
    /// The platforms that the visitor ticked.
    chosen: Vec<Platform>,
    /// The configs and the suites that the filters offer.
    configs: Vec<String>,
    suites: Vec<String>,
    /// The incomplete runs that keep a line from reaching its platform's newest run.
    held_back: Vec<IncompleteRuns>,
    goals: Vec<GoalProgress>,
}

impl TrendPage {
    /// The ranges on offer: each a number of days, and its name.
    const RANGES: [(u16, &str); 5] = [
        (14, "2 weeks"),
        (30, "30 days"),
        (90, "90 days"),
        (365, "A year"),
        (0, "Everything"),
    ];

    fn has_range(&self, days: &u16) -> bool {
        self.days == *days
    }

    /// Returns whether the lines count only some of the runs' tests.
    fn is_filtered(&self) -> bool {
        ["suite", "config", "where"]
            .into_iter()
            .any(|key| !self.frame.here.get(key).is_empty())
    }

    /// Links to the trend of the tests that a goal is about.
    fn trend_of(&self, progress: &GoalProgress) -> Link {
        self.frame
            .page("/trend")
            .and("platform", &progress.goal.platform)
            .and("where", progress.goal.r#where.or_empty())
    }

    /// Links to one line's points in the API.
    fn as_json(&self, trend: &Trend) -> Link {
        self.frame
            .view_in_api("/trend")
            .with("platform", &trend.platform)
            .with("series", &trend.series)
            .with("from", &self.drawn.from)
    }

    /// Returns Markdown that embeds this chart, and a badge for each of its lines.
    fn embed_markdown(&self) -> String {
        let frame = &self.frame;
        let home = frame.site.absolute(frame.page(""));
        let chart = frame.here.onto(frame.page("/trend.svg"));
        let chart = frame.site.absolute(chart);

        let mut lines = vec![format!("![{}]({chart})", self.drawn.title)];
        for trend in &self.drawn.trends {
            let badge = frame
                .page("/badge.svg")
                .and("platform", &trend.platform)
                .and("series", &trend.series)
                .and("branch", frame.here.get("branch"));
            let badge = frame.site.absolute(badge);
            lines.push(format!("[![{} parity]({badge})]({home})", trend.title()));
        }
        lines.join("\n")
    }
}

impl Outlook {
    /// Returns the CSS class of a goal's tag.
    fn tone(&self) -> &'static str {
        match self {
            Self::Met | Self::OnTrack => "good",
            Self::NotAtThisPace => "bad",
            Self::TooLittleHistory => "",
        }
    }
}

pub async fn show(
    frame: Frame,
    Query(query): Query<ChartQuery>,
    Query(filter): Query<TrendFilter>,
) -> Result<Response> {
    let project = &frame.project;
    let branch = project.branch_or_default(filter.branch.as_deref());
    let is_default_branch = branch == project.settings.default_branch;

    let history = frame.history().waiting(Wait::FOR_API);
    let drawn = charts::trend(&history, Some(&frame.site), &query, filter, CHART_HEIGHT).await?;
    let platforms = drawn
        .trends
        .iter()
        .map(|trend| trend.platform.clone())
        .collect_vec();

    // Incomplete runs are tracked only on the default branch.
    let mut held_back = all_held_back(&frame.history()).await?;
    held_back.retain(|held| is_default_branch && platforms.contains(&held.run.platform));

    let (configs, suites) = overview::configs_and_suites(&frame.history()).await?;
    let history = frame.history().waiting(Wait::FOR_API);
    let goals = goals::progress(&history, &platforms, project.today).await?;

    render(&TrendPage {
        frame,
        drawn,
        measure: query.measure(),
        days: query.days(),
        chosen: query.platform,
        configs,
        suites,
        held_back,
        goals,
    })
}
