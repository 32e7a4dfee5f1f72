//! The support matrix, of the latest runs and of each release.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{csv_download, markdown};
use crate::report::support::SupportPage;
use crate::service::support::{self, SupportQuery};
use crate::service::{Gaps, Paging};
use crate::web::App;
use crate::web::extract::{Item, Query};
use crate::web::problem::Result;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(support_rows))
        .routes(routes!(support_markdown))
        .routes(routes!(support_csv))
        .routes(routes!(release_support_rows))
        .routes(routes!(release_support_markdown))
        .routes(routes!(release_support_csv))
}

async fn csv(
    app: &App,
    gaps: &Gaps,
    release: Option<&str>,
    query: &SupportQuery,
) -> Result<Response> {
    let matrix = support::matrix(gaps, release, query).await?;
    let subject = release.unwrap_or(&gaps.project.name);
    let file_name = format!("{subject}-support-{}.csv", matrix.by());
    csv_download(app, &file_name, Box::new(move |out| matrix.csv(out)))
}

/// Get the support matrix
#[utoipa::path(
    get,
    path = "/support",
    params(SupportQuery, Paging),
    responses((status = OK, body = SupportPage))
)]
async fn support_rows(
    gaps: Gaps,
    Query(query): Query<SupportQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<SupportPage>> {
    let matrix = support::matrix(&gaps, None, &query).await?;
    Ok(Json(SupportPage::new(&matrix, paging)))
}

/// Get the support matrix, as Markdown
#[utoipa::path(
    get,
    path = "/support.md",
    params(SupportQuery),
    responses((status = OK, content_type = "text/markdown", body = String))
)]
async fn support_markdown(gaps: Gaps, Query(query): Query<SupportQuery>) -> Result<Response> {
    let matrix = support::matrix(&gaps, None, &query).await?;
    Ok(markdown(matrix.document().markdown()))
}

/// Export the support matrix
#[utoipa::path(
    get,
    path = "/support.csv",
    params(SupportQuery),
    responses((status = OK, content_type = "text/csv", body = String))
)]
async fn support_csv(
    State(app): State<App>,
    gaps: Gaps,
    Query(query): Query<SupportQuery>,
) -> Result<Response> {
    csv(&app, &gaps, None, &query).await
}

/// Get a release's support matrix
#[utoipa::path(
    get,
    path = "/releases/{name}/support",
    params(SupportQuery, Paging),
    responses((status = OK, body = SupportPage))
)]
async fn release_support_rows(
    gaps: Gaps,
    Item(name): Item<String>,
    Query(query): Query<SupportQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<SupportPage>> {
    let matrix = support::matrix(&gaps, Some(&name), &query).await?;
    Ok(Json(SupportPage::new(&matrix, paging)))
}

/// Get a release's support matrix, as Markdown
#[utoipa::path(
    get,
    path = "/releases/{name}/support.md",
    params(SupportQuery),
    responses((status = OK, content_type = "text/markdown", body = String))
)]
async fn release_support_markdown(
    gaps: Gaps,
    Item(name): Item<String>,
    Query(query): Query<SupportQuery>,
) -> Result<Response> {
    let matrix = support::matrix(&gaps, Some(&name), &query).await?;
    Ok(markdown(matrix.document().markdown()))
}

/// Export a release's support matrix
#[utoipa::path(
    get,
    path = "/releases/{name}/support.csv",
    params(SupportQuery),
    responses((status = OK, content_type = "text/csv", body = String))
)]
async fn release_support_csv(
    State(app): State<App>,
    gaps: Gaps,
    Item(name): Item<String>,
    Query(query): Query<SupportQuery>,
) -> Result<Response> {
    csv(&app, &gaps, Some(&name), &query).await
}
