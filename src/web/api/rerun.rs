//! Each list of tests as text that a test runner takes, to run those tests again.

use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::parity::rerun::RerunTests;
use crate::report::rerun::Rerun;
use crate::service::browse::flaky::{self, FlakyQuery};
use crate::service::browse::search::{self, SearchQuery};
use crate::service::browse::test_list::{self, TestFilter};
use crate::service::compare::choose::PairQuery;
use crate::service::ledger::list::{self, LedgerFilter};
use crate::service::releases::read::{self, GapsQuery};
use crate::service::{Gaps, StoredResults};
use crate::web::App;
use crate::web::extract::{Item, Query};
use crate::web::problem::Result;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(rerun_ledger))
        .routes(routes!(rerun_compared))
        .routes(routes!(rerun_found))
        .routes(routes!(rerun_flaky))
        .routes(routes!(rerun_release_gaps))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RerunFormat {
    /// Default: `names`.
    #[param(inline)]
    format: Option<Rerun>,
    /// List only the tests that the target's results lack. The format `pytest` leaves them out.
    absent: Option<bool>,
}

impl RerunFormat {
    fn text(&self, tests: &RerunTests) -> String {
        let format = self.format.unwrap_or_default();
        if self.absent == Some(true) {
            format.text(&tests.absent())
        } else {
            format.text_for(tests)
        }
    }
}

/// Get the ledger's tests, to rerun them
#[utoipa::path(
    get,
    path = "/ledger.txt",
    params(LedgerFilter, RerunFormat),
    responses((status = OK, body = String))
)]
async fn rerun_ledger(
    gaps: Gaps,
    Query(filter): Query<LedgerFilter>,
    Query(format): Query<RerunFormat>,
) -> Result<String> {
    let tests = list::tests(&gaps, filter).await?;
    Ok(format.text(&tests))
}

/// Get a comparison's tests, to rerun them
#[utoipa::path(
    get,
    path = "/compare/tests.txt",
    params(PairQuery, TestFilter, RerunFormat),
    responses((status = OK, body = String))
)]
async fn rerun_compared(
    gaps: Gaps,
    Query(pair): Query<PairQuery>,
    Query(filter): Query<TestFilter>,
    Query(format): Query<RerunFormat>,
) -> Result<String> {
    let pairing = gaps.comparisons.choose(&pair).await?;
    let tests = test_list::tests(&gaps, &pairing, &filter).await?;
    Ok(format.text(&tests))
}

/// Get the tests that a search finds, to rerun them
#[utoipa::path(
    get,
    path = "/search.txt",
    params(SearchQuery, RerunFormat),
    responses((status = OK, body = String))
)]
async fn rerun_found(
    gaps: Gaps,
    Query(query): Query<SearchQuery>,
    Query(format): Query<RerunFormat>,
) -> Result<String> {
    let tests = search::tests(&gaps, &query).await?;
    Ok(format.text(&tests))
}

/// Get a platform's flaky tests, to rerun them
#[utoipa::path(
    get,
    path = "/flaky.txt",
    params(FlakyQuery, RerunFormat),
    responses((status = OK, body = String))
)]
async fn rerun_flaky(
    gaps: Gaps,
    Query(query): Query<FlakyQuery>,
    Query(format): Query<RerunFormat>,
) -> Result<String> {
    let tests = flaky::tests(&gaps, &query).await?;
    Ok(format.text(&tests))
}

/// Get a release's gaps on one platform, to rerun them
#[utoipa::path(
    get,
    path = "/releases/{name}/gaps.txt",
    params(GapsQuery, RerunFormat),
    responses((status = OK, body = String))
)]
async fn rerun_release_gaps(
    results: StoredResults,
    Item(name): Item<String>,
    Query(query): Query<GapsQuery>,
    Query(format): Query<RerunFormat>,
) -> Result<String> {
    let tests = read::tests(&results, &name, &query).await?;
    Ok(format.text(&tests))
}
