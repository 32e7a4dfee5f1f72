//! The list of projects, a project's overview, and its trends.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use itertools::Itertools;

use super::charts::{self, ChartQuery, MOST_TOGETHER};
use super::fleet::{self, FleetView};
use super::frame::{Frame, Shell, render};
use super::set_up::{self, Job};
use super::show::{ShowCount, ShowNumber, ShowText, ShowTime};
use crate::parity::history::series::title;
use crate::report::chart::{Chart, sparkline};
use crate::report::{Comparison, Side};
use crate::service::admin::projects;
use crate::service::compare::timing::{self, Experiment, Trial};
use crate::service::history::cards::{Card, cards};
use crate::service::history::trend::TrendFilter;
use crate::service::overview::{self, Overview};
use crate::service::{Caller, History, ProjectState, Wait};
use crate::web::extract::Query;
use crate::web::problem::Result;
use crate::web::site::Link;
use crate::web::{App, auth};

#[derive(Template)]
#[template(path = "projects.html")]
struct ProjectsPage {
    f: Shell,
    projects: Vec<(Arc<ProjectState>, Vec<Card>)>,
}

pub async fn projects(
    State(app): State<App>,
    f: Shell,
    caller: Caller,
    headers: HeaderMap,
) -> Result<Response> {
    let mut projects = Vec::new();
    for access in auth::readable_projects(&app, &caller, &headers).await? {
        let cards = cards(&History::new(&access).waiting(Wait::FOR_PAGE)).await?;
        projects.push((access.project, cards));
    }
    render(&ProjectsPage { f, projects })
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage {
    f: Frame,
    overview: Overview,
    /// None for a fleet, whose rows have a small line each.
    chart: Option<Chart>,
    view: FleetView,
    experiments: Vec<Experiment>,
    baseline: String,
}

impl OverviewPage {
    /// By both ids, since the two runs of an experiment may not be each other's own pairing.
    fn time_of(&self, trial: &Trial) -> Link {
        let id = |side: &Side| {
            side.stored
                .as_ref()
                .map(|run| run.run.to_string())
                .unwrap_or_default()
        };
        let Comparison {
            baseline, target, ..
        } = &trial.comparison;
        self.f
            .to("/compare/timing")
            .and("baseline", id(baseline))
            .and("target", id(target))
    }

    fn has_a_comparison(&self) -> bool {
        self.overview
            .platforms
            .iter()
            .any(|card| card.latest.is_some())
    }

    /// For the text under a shared link.
    fn parities(&self) -> String {
        let parity = |card: &Card| {
            Some(format!(
                "{} {}",
                title(&card.platform, card.series.as_deref()),
                card.latest.as_ref()?.figures.parity.pct()
            ))
        };
        format!(
            "Test parity: {}",
            self.overview.platforms.iter().filter_map(parity).join(", ")
        )
    }
}

pub async fn overview(
    app: State<App>,
    f: Frame,
    Query(view): Query<FleetView>,
) -> Result<Response> {
    if f.project.targets().is_empty() {
        return set_up::show(app, f, Query(Job::default())).await;
    }
    let history = f.history();
    let mut chart = None;
    if f.project.lines().len() <= MOST_TOGETHER {
        chart = charts::trend(
            &history,
            Some(&f.site),
            &ChartQuery::default(),
            TrendFilter::default(),
            280.0,
        )
        .await?
        .charts
        .pop();
    }
    let baseline = projects::info(&f.project)
        .baseline
        .map(|platform| platform.to_string())
        .unwrap_or_default();
    let experiments = timing::experiments(&history.comparisons).await?;
    render(&OverviewPage {
        overview: overview::overview(&f.gaps()).await?,
        experiments,
        chart,
        view,
        baseline,
        f,
    })
}
