//! Errors as pages that say what does exist.

use askama::Template;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::header;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::frame::{Shell, render};
use crate::service::Caller;
use crate::web::problem::{Problem, Result};
use crate::web::site::Link;
use crate::web::{App, auth};

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    f: Shell,
    problem: Problem,
    projects: Vec<String>,
    sign_in: Option<Link>,
}

pub async fn not_found(State(app): State<App>, parts: Parts) -> Response {
    if parts.uri.path().starts_with("/api/") {
        return Problem::not_found("there is no such route; /api/v1/openapi.json lists them all")
            .into_response();
    }
    show(
        &app,
        parts,
        Problem::not_found("there is no page at this address").into_response(),
    )
    .await
}

pub async fn as_page(State(app): State<App>, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let response = next.run(Request::from_parts(parts.clone(), body)).await;
    show(&app, parts, response).await
}

async fn show(app: &App, parts: Parts, response: Response) -> Response {
    let Some(problem) = response.extensions().get::<Problem>().cloned() else {
        return response;
    };
    let Ok(page) = page(app, parts, problem).await else {
        return response;
    };
    let mut head = response.into_parts().0;
    let (own, body) = page.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.extend(own.headers);
    Response::from_parts(head, body)
}

async fn page(app: &App, mut parts: Parts, problem: Problem) -> Result<Response> {
    let mut f = Shell::from_request_parts(&mut parts, app).await?;
    let name = parts
        .uri
        .path()
        .strip_prefix("/p/")
        .and_then(|rest| rest.split('/').next())
        .map(str::to_lowercase);
    let mut readable = Vec::new();
    if problem.status < 500 {
        readable = auth::readable_projects(app, &Caller::Anonymous, &parts.headers).await?;
    }
    f.access = readable
        .iter()
        .find(|one| Some(&one.project.name) == name.as_ref())
        .cloned();
    let needs_a_token =
        matches!(problem.status, 401 | 403) || problem.status == 404 && f.access.is_none();
    let sign_in = name.filter(|_| needs_a_token).map(|name| {
        let next = if parts.method.is_safe() {
            f.here.to_string()
        } else {
            String::new()
        };
        f.site.project(&name, "/sign-in").and("next", next)
    });
    let projects = readable
        .iter()
        .map(|one| one.project.name.clone())
        .collect();
    render(&ErrorPage {
        f,
        problem,
        projects,
        sign_in,
    })
}
