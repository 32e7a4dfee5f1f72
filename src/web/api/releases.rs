//! Releases.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{download, markdown};
use crate::report::movement::MovedTest;
use crate::report::releases::{
    FrozenGap, NewRelease, ReleaseComparison, ReleaseInfo, ReleaseSummary, Supersession,
};
use crate::service::releases::changes::{self, ChangesQuery, Earlier};
use crate::service::releases::create;
use crate::service::releases::read::{self, GapsQuery};
use crate::service::{Access, Page, Paging, StoredResults};
use crate::web::App;
use crate::web::extract::{Body, Item, Query};
use crate::web::problem::Result;
use crate::web::site::Site;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_releases, create_release))
        .routes(routes!(get_release))
        .routes(routes!(release_gaps))
        .routes(routes!(release_notes))
        .routes(routes!(export_release))
        .routes(routes!(compare_releases))
        .routes(routes!(release_changes))
        .routes(routes!(supersede_release, reinstate_release))
}

/// List releases, newest first
#[utoipa::path(
    get,
    path = "/releases",
    params(Paging),
    responses((status = OK, body = Page<ReleaseSummary>))
)]
async fn list_releases(
    access: Access,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ReleaseSummary>>> {
    Ok(Json(read::list(&access.project, paging)))
}

/// Freeze a commit's runs, rules, reasons and scores (edit)
#[utoipa::path(
    post,
    path = "/releases",
    request_body = NewRelease,
    responses(
        (status = CREATED, body = ReleaseInfo),
        (status = OK, description = "A dry run", body = ReleaseInfo),
    )
)]
async fn create_release(
    access: Access,
    Body(new): Body<NewRelease>,
) -> Result<(StatusCode, Json<ReleaseInfo>)> {
    let status = if new.dry_run {
        StatusCode::OK
    } else {
        StatusCode::CREATED
    };
    let release = create::create(&access, new).await?;
    Ok((status, Json(release)))
}

/// Get a release
#[utoipa::path(get, path = "/releases/{name}", responses((status = OK, body = ReleaseInfo)))]
async fn get_release(
    results: StoredResults,
    Item(name): Item<String>,
) -> Result<Json<ReleaseInfo>> {
    Ok(Json(read::info(&results, &name).await?))
}

/// List a release's gaps on one platform
#[utoipa::path(
    get,
    path = "/releases/{name}/gaps",
    params(GapsQuery, Paging),
    responses((status = OK, body = Page<FrozenGap>))
)]
async fn release_gaps(
    results: StoredResults,
    Item(name): Item<String>,
    Query(query): Query<GapsQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<FrozenGap>>> {
    Ok(Json(read::gaps(&results, &name, &query, paging).await?))
}

/// Get release notes, as Markdown
#[utoipa::path(
    get,
    path = "/releases/{name}/notes.md",
    responses((status = OK, content_type = "text/markdown", body = String))
)]
async fn release_notes(
    results: StoredResults,
    site: Site,
    Item(name): Item<String>,
) -> Result<Response> {
    let url = site.absolute(site.project(&results.project.name, &format!("/releases/{name}")));
    Ok(markdown(read::notes(&results, &name, &url).await?))
}

/// Export a release as one HTML file that loads nothing
#[utoipa::path(
    get,
    path = "/releases/{name}/export.html",
    responses((status = OK, content_type = "text/html", body = String))
)]
async fn export_release(results: StoredResults, Item(name): Item<String>) -> Result<Response> {
    let html = read::html(&results, &name).await?;
    let file_name = format!("{}-{name}.html", results.project.name);
    Ok(download("text/html", &file_name, html))
}

/// Compare a release with another
#[utoipa::path(
    get,
    path = "/releases/{name}/compare",
    params(Earlier),
    responses((status = OK, body = ReleaseComparison))
)]
async fn compare_releases(
    results: StoredResults,
    Item(name): Item<String>,
    Query(earlier): Query<Earlier>,
) -> Result<Json<ReleaseComparison>> {
    Ok(Json(changes::compare(&results, &name, &earlier).await?))
}

/// List the tests that moved between two releases
#[utoipa::path(
    get,
    path = "/releases/{name}/changes",
    params(Earlier, ChangesQuery, Paging),
    responses((status = OK, body = Page<MovedTest>))
)]
async fn release_changes(
    results: StoredResults,
    Item(name): Item<String>,
    Query(earlier): Query<Earlier>,
    Query(query): Query<ChangesQuery>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<MovedTest>>> {
    let tests = changes::tests(&results, &name, &earlier, &query, paging).await?;
    Ok(Json(tests))
}

/// Mark a release as superseded, leaving its numbers alone (edit)
#[utoipa::path(
    put,
    path = "/releases/{name}/supersede",
    request_body = Supersession,
    responses((status = OK, body = ReleaseInfo))
)]
async fn supersede_release(
    access: Access,
    Item(name): Item<String>,
    Body(how): Body<Supersession>,
) -> Result<Json<ReleaseInfo>> {
    Ok(Json(read::supersede(&access, &name, Some(how)).await?))
}

/// Take that mark back (edit)
#[utoipa::path(
    delete,
    path = "/releases/{name}/supersede",
    responses((status = OK, body = ReleaseInfo))
)]
async fn reinstate_release(access: Access, Item(name): Item<String>) -> Result<Json<ReleaseInfo>> {
    Ok(Json(read::supersede(&access, &name, None).await?))
}
