//! The list of projects, and a project's overview.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;

use super::charts::{self, ChartQuery, MAX_TOGETHER};
use super::concerns::{self, Concern, count_by_kind};
use super::fleet::FleetView;
use super::frame::{Frame, render};
use super::set_up::{self, SetUpQuery};
use super::shell::Shell;
use super::show::{ShowCount, ShowNumber, ShowOptionalText, ShowText, ShowTime};
use crate::parity::history::series::title;
use crate::report::chart::{Chart, sparkline};
use crate::service::compare::timing::{self, Experiment, Trial};
use crate::service::history::cards::{Card, cards};
use crate::service::history::trend::{TrendFilter, TrendPoint};
use crate::service::overview::{self, Overview};
use crate::service::{Caller, History, ProjectState, Wait};
use crate::web::extract::Query;
use crate::web::problem::Result;
use crate::web::site::Link;
use crate::web::{App, auth};

const CHART_HEIGHT: f64 = 280.0;
/// A run that is this many days older than the latest is too old to be called last week's.
const DAYS_PAST_LAST_WEEK: i64 = 10;

#[derive(Template)]
#[template(path = "projects.html")]
struct ProjectsPage {
    frame: Shell,
    projects: Vec<(Arc<ProjectState>, Vec<Card>)>,
}

/// Lists the projects that the visitor may read.
pub async fn projects(
    State(app): State<App>,
    frame: Shell,
    caller: Caller,
    headers: HeaderMap,
) -> Result<Response> {
    let mut projects = Vec::new();
    for access in auth::readable_projects(&app, &caller, &headers).await? {
        let history = History::new(&access).waiting(Wait::FOR_PAGE);
        let cards = cards(&history).await?;
        projects.push((access.project, cards));
    }
    render(&ProjectsPage { frame, projects })
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage {
    frame: Frame,
    overview: Overview,
    concerns: Vec<Concern>,
    /// None if there are too many lines for one chart.
    chart: Option<Chart>,
    view: FleetView,
    experiments: Vec<Experiment>,
    baseline: String,
}

impl OverviewPage {
    fn has_a_comparison(&self) -> bool {
        let cards = &self.overview.platforms;
        cards.iter().any(|card| card.latest.is_some())
    }

    /// Returns the style that the card's line has in charts.
    fn style_of(&self, card: &Card) -> usize {
        charts::style_of(&self.frame.project, &card.platform, &card.series).unwrap_or_default()
    }

    /// Links to the comparison whose parity the card shows.
    fn comparison_of(&self, card: &Card, latest: &TrendPoint) -> Link {
        // A link by platform would lead to the newest run, which is then an incomplete one.
        if card.held_back.is_some() {
            return self.frame.comparison_page(latest.run);
        }
        self.frame
            .page("/compare")
            .and("platform", &card.platform)
            .and("series", card.series.or_empty())
    }

    /// Links to the times of a trial. The link names both runs, because an experiment's baseline
    /// need not be the run that its target is compared with by default.
    fn timing_page(&self, trial: &Trial) -> Link {
        let mut link = self.frame.page("/compare/timing");
        if let Some(baseline) = &trial.comparison.baseline.stored {
            link = link.and("baseline", baseline.run);
        }
        if let Some(target) = &trial.comparison.target.stored {
            link = link.and("target", target.run);
        }
        link
    }

    /// Returns the text that a preview of a shared link shows.
    fn parities(&self) -> String {
        let mut parities = Vec::new();
        for card in &self.overview.platforms {
            if let Some(latest) = &card.latest {
                let name = title(&card.platform, card.series.as_deref());
                parities.push(format!("{name} {}", latest.figures.parity.as_percent()));
            }
        }
        format!("Test parity: {}", parities.join(", "))
    }
}

/// Says when the run was that a card's change is measured from: `last week`, or its date.
fn week_before_in_words(card: &Card, before: &TrendPoint, latest: &TrendPoint) -> String {
    let days_apart = (latest.time - before.time).whole_days();
    if card.stale || days_apart >= DAYS_PAST_LAST_WEEK {
        before.time.as_date()
    } else {
        "last week".to_owned()
    }
}

/// Draws the parity of every target, unless they are too many for one chart.
async fn parity_chart(frame: &Frame) -> Result<Option<Chart>> {
    if frame.project.lines().len() > MAX_TOGETHER {
        return Ok(None);
    }
    let mut drawn = charts::trend(
        &frame.history(),
        Some(&frame.site),
        &ChartQuery::default(),
        TrendFilter::default(),
        CHART_HEIGHT,
    )
    .await?;
    Ok(drawn.charts.pop())
}

/// Shows a project's overview, or the set-up page while no target has results.
pub async fn overview(
    app: State<App>,
    frame: Frame,
    Query(view): Query<FleetView>,
) -> Result<Response> {
    if frame.project.targets().is_empty() {
        return set_up::show(app, frame, Query(SetUpQuery::default())).await;
    }

    let chart = parity_chart(&frame).await?;
    let experiments = timing::experiments(&frame.history().comparisons).await?;
    let overview = overview::overview(&frame.gaps()).await?;

    render(&OverviewPage {
        concerns: concerns::find(&frame, &overview),
        baseline: frame.baseline_name(),
        frame,
        overview,
        chart,
        view,
        experiments,
    })
}
