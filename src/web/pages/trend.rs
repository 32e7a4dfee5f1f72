//! Scores over time.

use askama::Template;
use axum::response::Response;

use super::charts::{self, ChartQuery, Drawn, Measure, USUAL_DAYS};
use super::frame::{Frame, render};
use super::show::{ShowCount, ShowText, ShowTime};
use crate::parity::Platform;
use crate::parity::goal::{GoalProgress, Outlook};
use crate::report::comparison::HeldBack;
use crate::service::history::cards::all_held_back;
use crate::service::history::goals;
use crate::service::history::trend::TrendFilter;
use crate::service::{Wait, overview};
use crate::web::extract::Query;
use crate::web::problem::Result;
use crate::web::site::Link;

#[derive(Template)]
#[template(path = "trend.html")]
struct TrendPage {
    f: Frame,
    drawn: Drawn,
    measure: Measure,
    days: u16,
    chosen: Vec<Platform>,
    configs: Vec<String>,
    suites: Vec<String>,
    held_back: Vec<HeldBack>,
    goals: Vec<GoalProgress>,
}

impl TrendPage {
    fn trend_of(&self, GoalProgress { goal, .. }: &GoalProgress) -> Link {
        self.f
            .to("/trend")
            .and("platform", &goal.platform)
            .and("where", goal.r#where.as_deref().unwrap_or_default())
    }
}

pub async fn trend(
    f: Frame,
    Query(query): Query<ChartQuery>,
    Query(filter): Query<TrendFilter>,
) -> Result<Response> {
    let is_default_branch =
        f.project.branch_or_default(filter.branch.as_deref()) == f.project.settings.default_branch;
    let drawn = charts::trend(
        &f.history().waiting(Wait::FOR_API),
        Some(&f.site),
        &query,
        filter,
        400.0,
    )
    .await?;
    let mut held_back = all_held_back(&f.history()).await?;
    held_back.retain(|held| {
        is_default_branch
            && drawn
                .trends
                .iter()
                .any(|trend| trend.platform == held.run.platform)
    });
    let (configs, suites) = overview::configs_and_suites(&f.history()).await?;
    let measure = query.measure.unwrap_or_default();
    let days = query.days.unwrap_or(USUAL_DAYS);
    let shown: Vec<_> = drawn
        .trends
        .iter()
        .map(|trend| trend.platform.clone())
        .collect();
    let goals =
        goals::progress(&f.history().waiting(Wait::FOR_API), &shown, f.project.today).await?;
    render(&TrendPage {
        f,
        goals,
        drawn,
        measure,
        days,
        chosen: query.platform,
        configs,
        suites,
        held_back,
    })
}
