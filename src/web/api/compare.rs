//! Comparisons, trends, the gate, and single tests.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{csv_download, markdown};
use crate::parity::compare::timing::Timing;
use crate::parity::{Platform, TestName};
use crate::report::Comparison;
use crate::report::gate::Gate;
use crate::report::ledger::Analysis;
use crate::report::movement::Movement;
use crate::service::browse::export::{self, Sheet, SideNames, SummaryQuery};
use crate::service::browse::flaky::{self, FlakyQuery, FlakyTest};
use crate::service::browse::search::{self, Found, SearchQuery};
use crate::service::browse::test_history::{self, HistoryQuery, TestHistory};
use crate::service::browse::test_list::{self, TestFilter, TestList};
use crate::service::compare::choose::PairQuery;
use crate::service::compare::timing::{self, Experiment};
use crate::service::gate::{self, GateQuery};
use crate::service::history::movement::{self, MovementQuery};
use crate::service::history::trend::{self, Trend, TrendFilter};
use crate::service::overview::{self, Overview};
use crate::service::{Comparisons, Gaps, History, Page, Paging};
use crate::web::App;
use crate::web::extract::Query;
use crate::web::problem::Result;
use crate::web::site::Site;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(overview))
        .routes(routes!(compare))
        .routes(routes!(compared_tests))
        .routes(routes!(analysis))
        .routes(routes!(timing))
        .routes(routes!(status_csv))
        .routes(routes!(timing_csv))
        .routes(routes!(summary))
        .routes(routes!(trend))
        .routes(routes!(movement))
        .routes(routes!(gate))
        .routes(routes!(experiments))
        .routes(routes!(test_history))
        .routes(routes!(search_tests))
        .routes(routes!(flaky_tests))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OfPlatform {
    platform: Platform,
}

/// Get how every platform stands
#[utoipa::path(get, path = "/overview", responses((status = OK, body = Overview)))]
async fn overview(gaps: Gaps) -> Result<Json<Overview>> {
    Ok(Json(overview::overview(&gaps).await?))
}

/// Compare two runs
#[utoipa::path(
    get,
    path = "/compare",
    params(PairQuery),
    responses((status = OK, body = Comparison))
)]
async fn compare(
    comparisons: Comparisons,
    Query(pair): Query<PairQuery>,
) -> Result<Json<Comparison>> {
    let pairing = comparisons.choose(&pair).await?;
    Ok(Json(comparisons.compare(&pairing).await?))
}

/// List a comparison's gaps, or any other of its tests
#[utoipa::path(
    get,
    path = "/compare/tests",
    params(PairQuery, TestFilter, Paging),
    responses((status = OK, body = TestList))
)]
async fn compared_tests(
    gaps: Gaps,
    Query(pair): Query<PairQuery>,
    Query(filter): Query<TestFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<TestList>> {
    let pairing = gaps.comparisons.choose(&pair).await?;
    let tests = test_list::test_list(&gaps, &pairing, filter, paging).await?;
    Ok(Json(tests))
}

/// Get a comparison's reasons, suspect gaps, exclusions and collisions
#[utoipa::path(
    get,
    path = "/compare/analysis",
    params(PairQuery),
    responses((status = OK, body = Analysis))
)]
async fn analysis(gaps: Gaps, Query(pair): Query<PairQuery>) -> Result<Json<Analysis>> {
    let pairing = gaps.comparisons.choose(&pair).await?;
    Ok(Json(gaps.analysis(&pairing).await?))
}

/// Compare two runs' time
#[utoipa::path(
    get,
    path = "/compare/timing",
    params(PairQuery),
    responses((status = OK, body = Timing))
)]
async fn timing(comparisons: Comparisons, Query(pair): Query<PairQuery>) -> Result<Json<Timing>> {
    let pairing = comparisons.choose(&pair).await?;
    let timing = timing::timing(&comparisons, &pairing).await?;
    Ok(Json(Timing::clone(&timing)))
}

/// Export every test, with the columns of the ROCm status CSV
#[utoipa::path(
    get,
    path = "/compare/status.csv",
    params(PairQuery, SideNames),
    responses((status = OK, content_type = "text/csv", body = String))
)]
async fn status_csv(
    State(app): State<App>,
    gaps: Gaps,
    Query(pair): Query<PairQuery>,
    Query(names): Query<SideNames>,
) -> Result<Response> {
    let pairing = gaps.comparisons.choose(&pair).await?;
    let (file_name, export) = export::csv(&gaps, &pairing, Sheet::Status, &names).await?;
    csv_download(&app, &file_name, export)
}

/// Export every suite, with the columns of the ROCm running-time CSV
#[utoipa::path(
    get,
    path = "/compare/timing.csv",
    params(PairQuery, SideNames),
    responses((status = OK, content_type = "text/csv", body = String))
)]
async fn timing_csv(
    State(app): State<App>,
    gaps: Gaps,
    Query(pair): Query<PairQuery>,
    Query(names): Query<SideNames>,
) -> Result<Response> {
    let pairing = gaps.comparisons.choose(&pair).await?;
    let (file_name, export) = export::csv(&gaps, &pairing, Sheet::Timing, &names).await?;
    csv_download(&app, &file_name, export)
}

/// Get platforms side by side, as Markdown for a CI summary
#[utoipa::path(
    get,
    path = "/summary.md",
    params(SummaryQuery),
    responses((status = OK, content_type = "text/markdown", body = String))
)]
async fn summary(gaps: Gaps, Query(query): Query<SummaryQuery>) -> Result<Response> {
    Ok(markdown(export::summary(&gaps, &query).await?))
}

/// Get a platform's scores over time
#[utoipa::path(
    get,
    path = "/trend",
    params(OfPlatform, TrendFilter),
    responses((status = OK, body = Trend))
)]
async fn trend(
    history: History,
    Query(chosen): Query<OfPlatform>,
    Query(filter): Query<TrendFilter>,
) -> Result<Json<Trend>> {
    Ok(Json(
        trend::trend(&history, &chosen.platform, &filter).await?,
    ))
}

/// Split the change in gaps between two runs into its parts
#[utoipa::path(
    get,
    path = "/movement",
    params(MovementQuery, Paging),
    responses((status = OK, body = Movement))
)]
async fn movement(
    history: History,
    Query(query): Query<MovementQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<Movement>> {
    Ok(Json(movement::movement(&history, &query, paging).await?))
}

/// Judge whether a run may pass
#[utoipa::path(get, path = "/gate", params(GateQuery), responses((status = OK, body = Gate)))]
async fn gate(gaps: Gaps, site: Site, Query(query): Query<GateQuery>) -> Result<Json<Gate>> {
    let mut gates = gate::judge(&gaps, &query).await?;
    for gate in &mut gates {
        if let Some(comparison) = &gate.comparison
            && let Some(target) = &comparison.target.stored
        {
            let page = site.project(&gaps.project.name, "/compare");
            gate.url = Some(site.absolute(page.and("target", target.run)));
        }
    }
    Ok(Json(Gate::of_all(gates)))
}

/// List the platforms that rules give baselines of their own, with their times
#[utoipa::path(
    get,
    path = "/experiments",
    params(Paging),
    responses((status = OK, body = Page<Experiment>))
)]
async fn experiments(
    comparisons: Comparisons,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Experiment>>> {
    let experiments = timing::experiments(&comparisons).await?;
    Ok(Json(paging.of(&experiments, Experiment::clone)))
}

/// Get one test's recent results on every platform
#[utoipa::path(
    get,
    path = "/test",
    params(TestName, HistoryQuery),
    responses((status = OK, body = TestHistory))
)]
async fn test_history(
    gaps: Gaps,
    Query(test): Query<TestName>,
    Query(query): Query<HistoryQuery>,
) -> Result<Json<TestHistory>> {
    let history = test_history::test_history(&gaps, &test, &query).await?;
    Ok(Json(history))
}

/// Search for tests
#[utoipa::path(
    get,
    path = "/search",
    params(SearchQuery, Paging),
    responses((status = OK, body = Found))
)]
async fn search_tests(
    gaps: Gaps,
    Query(query): Query<SearchQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<Found>> {
    Ok(Json(search::search(&gaps, &query, paging).await?))
}

/// Rank a platform's flaky tests
#[utoipa::path(
    get,
    path = "/flaky",
    params(FlakyQuery, Paging),
    responses((status = OK, body = Page<FlakyTest>))
)]
async fn flaky_tests(
    gaps: Gaps,
    Query(query): Query<FlakyQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<FlakyTest>>> {
    Ok(Json(flaky::list(&gaps, &query, paging).await?))
}
