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

use super::App;
use super::problem::Result;

pub const PROJECT: &str = "/api/v1/projects/{project}";

fn described() -> OpenApiRouter<App> {
    let of_project = [
        projects::routes(),
        runs::routes(),
        compare::routes(),
        rules::routes(),
        ledger::routes(),
        releases::routes(),
        support::routes(),
        rerun::routes(),
        events::routes(),
    ];
    let of_project = of_project
        .into_iter()
        .fold(OpenApiRouter::new(), OpenApiRouter::merge);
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

/// They name no project, so they are open to a scraper without a token.
async fn metrics(State(app): State<App>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4")],
        app.metrics.render(),
    )
}

fn download(content_type: &str, file_name: &str, body: impl IntoResponse) -> Response {
    let file_name = file_name.replace(
        |letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter),
        "-",
    );
    let headers = [
        (
            header::CONTENT_TYPE,
            format!("{content_type}; charset=utf-8"),
        ),
        (
            header::CONTENT_DISPOSITION,
            format!("attachment; filename=\"{file_name}\""),
        ),
    ];
    (headers, body).into_response()
}

fn markdown(text: String) -> Response {
    (
        [(header::CONTENT_TYPE, "text/markdown; charset=utf-8")],
        text,
    )
        .into_response()
}
