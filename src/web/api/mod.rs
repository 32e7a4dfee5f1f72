//! The JSON API. A handler's comment is its description in the OpenAPI document.

mod compare;
mod events;
pub mod keys;
mod ledger;
mod openapi;
mod projects;
mod releases;
mod rerun;
mod rules;
mod runs;
mod support;

use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, middleware};
use utoipa_axum::router::OpenApiRouter;

use super::problem::Result;
use super::{App, exports};
use crate::report::csv::Export;

pub const PROJECT: &str = "/api/v1/projects/{project}";

/// Returns the routes under `/api/v1`, with their OpenAPI descriptions.
fn described() -> OpenApiRouter<App> {
    let of_project = projects::routes()
        .merge(runs::routes())
        .merge(compare::routes())
        .merge(rules::routes())
        .merge(ledger::routes())
        .merge(releases::routes())
        .merge(support::routes())
        .merge(rerun::routes())
        .merge(events::routes());
    projects::top_routes().nest(PROJECT, of_project)
}

pub fn routes() -> Router<App> {
    let strict = described().route_layer(middleware::from_fn(keys::refuse_unknown));
    let (routes, described) = strict
        .routes(utoipa_axum::routes!(health))
        .split_for_parts();
    let document = axum::Json(openapi::complete(described));
    routes
        .route("/api/v1/openapi.json", get(document))
        .route("/metrics", get(metrics))
}

/// Check that the database answers
#[utoipa::path(get, path = "/healthz", responses((status = OK, body = String)))]
async fn health(State(app): State<App>) -> Result<&'static str> {
    app.service.ping().await?;
    Ok("ok\n")
}

/// Serves Prometheus metrics. They name no project, so a scraper needs no token.
async fn metrics(State(app): State<App>) -> impl IntoResponse {
    let content_type = [(header::CONTENT_TYPE, "text/plain; version=0.0.4")];
    (content_type, app.metrics.render())
}

/// Answers with a file that a browser saves rather than shows.
fn download(content_type: &str, file_name: &str, body: impl IntoResponse) -> Response {
    // The name may hold a user's text, which must not break out of the header's quotes.
    let is_safe = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    let file_name = file_name.replace(|character| !is_safe(character), "-");

    let content_type = format!("{content_type}; charset=utf-8");
    let disposition = format!("attachment; filename=\"{file_name}\"");
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_DISPOSITION, disposition),
    ];
    (headers, body).into_response()
}

/// Answers with a CSV file that is streamed as it is written.
fn csv_download(app: &App, file_name: &str, export: Export) -> Result<Response> {
    let body = exports::stream(&app.exports, export)?;
    Ok(download("text/csv", file_name, body))
}

fn markdown(text: String) -> Response {
    let content_type = [(header::CONTENT_TYPE, "text/markdown; charset=utf-8")];
    (content_type, text).into_response()
}
