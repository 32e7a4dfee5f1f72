//! Finds a write's idempotency key, by which the service recognises a repeat.
//!
//! An API client sends the header `Idempotency-Key`. A page's form has `_key` in its address.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;

use super::App;
use super::extract::read_small_body;
use super::layers::route_of;
use crate::service::KeyedWrite;

const KEY_HEADER: &str = "idempotency-key";
const FORM_KEY: &str = "_key";

pub async fn recognise_repeats(State(app): State<App>, request: Request, next: Next) -> Response {
    let route = route_of(request.extensions()).unwrap_or_default();
    // An upload needs no key, since its results identify it.
    if request.method().is_safe() || route.ends_with("/uploads") {
        return next.run(request).await;
    }
    if route.starts_with("/p/") && has_form_key(&request) {
        return run_form(&app, request, next).await;
    }

    match request.headers().get(KEY_HEADER).cloned() {
        Some(key) if !key.is_empty() => run_with_key(key.as_bytes(), request, next).await,
        _ => next.run(request).await,
    }
}

fn has_form_key(request: &Request) -> bool {
    let query = request.uri().query().unwrap_or_default();
    form_urlencoded::parse(query.as_bytes()).any(|(key, _)| key == FORM_KEY)
}

/// Runs a form's write, and runs it once more after a 503.
///
/// The second request of a double click may find the first one under way. A browser would show
/// that 503 rather than ask again.
async fn run_form(app: &App, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let body = match read_small_body(body, app).await {
        Ok(body) => body,
        Err(problem) => return problem.into_response(),
    };
    let send = || {
        let request = Request::from_parts(parts.clone(), body.clone().into());
        // The form's own key is in the address, which is part of the digest too.
        run_with_key(b"form", request, next.clone())
    };

    let response = send().await;
    if response.status() == StatusCode::SERVICE_UNAVAILABLE {
        return send().await;
    }
    response
}

/// Attaches a [`KeyedWrite`] to the request, and feeds it the body as the handler reads that.
async fn run_with_key(key: &[u8], request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let write = KeyedWrite::new(parts.method.as_str(), &parts.uri.to_string(), key);
    parts.extensions.insert(Arc::clone(&write));

    let chunks = body
        .into_data_stream()
        .inspect_ok(move |chunk| write.add_to_body(chunk));
    next.run(Request::from_parts(parts, Body::from_stream(chunks)))
        .await
}
