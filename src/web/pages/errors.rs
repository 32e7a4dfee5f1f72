//! Turns errors into pages that say what does exist.

use askama::Template;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::frame::render;
use super::shell::Shell;
use super::sign_in;
use crate::service::Caller;
use crate::web::problem::{Problem, Result};
use crate::web::site::Link;
use crate::web::{App, auth};

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    frame: Shell,
    problem: Problem,
    /// The names of the projects that the visitor may read.
    projects: Vec<String>,
    /// Set if signing in might help.
    sign_in: Option<Link>,
}

impl ErrorPage {
    async fn new(app: &App, mut request: Parts, problem: Problem) -> Result<Self> {
        let mut frame = Shell::from_request_parts(&mut request, app).await?;
        let status = problem.status_code();

        // After a server error the database may be down, so it is not asked.
        let readable = if status.is_server_error() {
            Vec::new()
        } else {
            auth::readable_projects(app, &Caller::Anonymous, &request.headers).await?
        };

        let mut sign_in = None;
        if let Some(name) = project_in_path(request.uri.path()) {
            let access = readable.iter().find(|access| access.project.name == name);
            frame.access = access.cloned();

            let signing_in_may_help = match status {
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => true,
                // A private project looks like one that does not exist.
                StatusCode::NOT_FOUND => access.is_none(),
                _ => false,
            };
            if signing_in_may_help {
                sign_in = Some(sign_in_link(&frame, &name, &request));
            }
        }

        if request.uri.path().starts_with("/sign-in/") {
            let project = sign_in::project_of_attempt(&frame, &request.headers);
            sign_in = project.map(|name| frame.site.project(&name, "/sign-in"));
        }

        let projects = readable
            .iter()
            .map(|access| access.project.name.clone())
            .collect();
        Ok(Self {
            frame,
            problem,
            projects,
            sign_in,
        })
    }
}

/// Returns the wrong part of a query, or a space to mark if the mistake is a missing part.
fn visible(wrong_part: &str) -> &str {
    if wrong_part.is_empty() {
        " "
    } else {
        wrong_part
    }
}

/// Returns the name in a path that starts with `/p/NAME`.
fn project_in_path(path: &str) -> Option<String> {
    let name = path.strip_prefix("/p/")?.split('/').next()?;
    Some(name.to_lowercase())
}

/// Links to the project's sign-in form, which leads back here if the request can be repeated.
fn sign_in_link(frame: &Shell, project: &str, request: &Parts) -> Link {
    let form = frame.site.project(project, "/sign-in");
    if request.method.is_safe() {
        form.and("next", &frame.here)
    } else {
        form
    }
}

/// Answers a request that matches no route.
pub async fn not_found(State(app): State<App>, request: Parts) -> Response {
    if request.uri.path().starts_with("/api/") {
        let detail = "there is no such route; /api/v1/openapi.json lists them all";
        return Problem::not_found(detail).into_response();
    }

    let problem = Problem::not_found("there is no page at this address");
    with_error_page(&app, request, problem.into_response()).await
}

/// A middleware that shows the errors of the pages' handlers as pages.
pub async fn as_page(State(app): State<App>, request: Request, next: Next) -> Response {
    let (request, body) = request.into_parts();
    let response = next.run(Request::from_parts(request.clone(), body)).await;
    with_error_page(&app, request, response).await
}

/// Replaces the body of an error response with a page, and keeps its status and other headers.
///
/// The response stays as it is if it is no error, or if the page cannot be made.
async fn with_error_page(app: &App, request: Parts, response: Response) -> Response {
    let Some(problem) = response.extensions().get::<Problem>().cloned() else {
        return response;
    };
    let page = ErrorPage::new(app, request, problem).await;
    let Ok(page) = page.and_then(|page| render(&page)) else {
        return response;
    };

    let (mut head, _) = response.into_parts();
    let (page_head, page_body) = page.into_parts();
    head.headers.remove(header::CONTENT_LENGTH);
    head.headers.extend(page_head.headers);
    Response::from_parts(head, page_body)
}
