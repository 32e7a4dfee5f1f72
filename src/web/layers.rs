//! What every request passes through.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use tokio::sync::Semaphore;
use tower::Layer;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::{CompressionLayer, CompressionLevel};
use tower_http::set_header::SetResponseHeaderLayer;
use tracing::Instrument;

use super::App;
use super::extract::SMALL_BODY;
use super::problem::Problem;
use super::site::SitePath;
use crate::report::VERSION_HEADER;
use crate::service::WriteRequest;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; \
                      connect-src 'self'; base-uri 'none'; frame-ancestors 'none'";
/// Reads at work at once, and with those that wait their turn. Past that the answer is 503.
const READS_AT_ONCE: usize = 16;
const MOST_READS: usize = 1024;

pub fn around(routes: Router<App>, app: App) -> Router {
    let usually =
        |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    let panicked = |_| {
        Problem::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the server failed; its log has the cause",
        )
        .into_response()
    };
    let readers = Arc::new([READS_AT_ONCE, MOST_READS].map(Semaphore::new));
    let routes = routes
        .layer(middleware::from_fn_with_state(app.clone(), identify_write))
        .layer(middleware::from_fn_with_state(readers, queue_reads))
        .layer(CatchPanicLayer::custom(panicked))
        .layer(usually(header::CONTENT_SECURITY_POLICY, POLICY))
        .layer(usually(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(usually(header::REFERRER_POLICY, "same-origin"))
        .layer(usually(
            HeaderName::from_static(VERSION_HEADER),
            env!("CARGO_PKG_VERSION"),
        ))
        .layer(middleware::from_fn(limit_caching))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .layer(middleware::from_fn(observe))
        .with_state(app.clone());
    Router::new()
        .fallback_service(middleware::map_request_with_state(app, without_prefix).layer(routes))
}

/// What needed a sign-in must not come back with the Back button after signing out.
async fn limit_caching(request: Request, next: Next) -> Response {
    let is_personal = [header::COOKIE, header::AUTHORIZATION]
        .iter()
        .any(|name| request.headers().contains_key(name));
    let mut response = next.run(request).await;
    let usual = HeaderValue::from_static(if is_personal {
        "no-store"
    } else {
        "private, no-cache"
    });
    response
        .headers_mut()
        .entry(header::CACHE_CONTROL)
        .or_insert(usual);
    response
}

/// A proxy may pass the public URL's path on, or strip it.
async fn without_prefix(State(app): State<App>, mut request: Request) -> Request {
    let prefix = app.public_url.as_ref().map_or("", |url| &url.prefix);
    let path = request.uri().path();
    let rest = path
        .strip_prefix(prefix)
        .filter(|rest| rest.is_empty() || rest.starts_with('/'))
        .unwrap_or(path);
    let query = request
        .uri()
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    let path = format!("/{}", rest.trim_matches('/'));
    if let Ok(uri) = format!("{path}{query}").parse() {
        *request.uri_mut() = uri;
    }
    request.extensions_mut().insert(SitePath(path));
    request
}

async fn queue_reads(
    State(readers): State<Arc<[Semaphore; 2]>>,
    request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path();
    if !request.method().is_safe()
        || !(path.starts_with("/p/") || path.starts_with("/api/") || path == "/")
    {
        return next.run(request).await;
    }
    let Ok(_place) = readers[1].try_acquire() else {
        return Problem::busy().into_response();
    };
    let _turn = readers[0].acquire().await;
    next.run(request).await
}

/// Lets the service tell a write that is sent again. An upload needs no help, since its results identify it.
async fn identify_write(State(app): State<App>, request: Request, next: Next) -> Response {
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("", MatchedPath::as_str);
    if request.method().is_safe() || route.ends_with("/uploads") {
        return next.run(request).await;
    }
    let pairs = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    if !route.starts_with("/p/") || !pairs.into_iter().any(|(key, _)| key == "_key") {
        let key = request
            .headers()
            .get("idempotency-key")
            .filter(|key| !key.is_empty())
            .cloned();
        return write_once(&app, key.as_ref().map(HeaderValue::as_bytes), request, next).await;
    }
    // A second click may find the first under way. A browser would show that answer, and not ask again.
    let (parts, body) = request.into_parts();
    let Ok(Ok(body)) =
        tokio::time::timeout(app.intake.stall, axum::body::to_bytes(body, SMALL_BODY)).await
    else {
        return Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the form is too large, or broke off",
        )
        .into_response();
    };
    let send = || {
        write_once(
            &app,
            Some(b"form"),
            Request::from_parts(parts.clone(), body.clone().into()),
            next.clone(),
        )
    };
    match send().await {
        response if response.status() == StatusCode::SERVICE_UNAVAILABLE => send().await,
        response => response,
    }
}

async fn write_once(app: &App, key: Option<&[u8]>, mut request: Request, next: Next) -> Response {
    let write = WriteRequest::new(request.method().as_str(), &request.uri().to_string(), key);
    request.extensions_mut().insert(Arc::clone(&write));
    let reading = Arc::clone(&write);
    let watch = |body: Body| {
        Body::from_stream(
            body.into_data_stream()
                .inspect_ok(move |bytes| reading.add_to_body(bytes)),
        )
    };
    let response = next.run(request.map(watch)).await;
    if !response.status().is_server_error() {
        write.answered(&app.service).await;
    }
    response
}

/// Logs the path alone: a query or a header may hold a secret.
async fn observe(request: Request, next: Next) -> Response {
    let is_plain = |id: &&str| {
        (1..=64).contains(&id.len())
            && id
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let given = request
        .headers()
        .get(REQUEST_ID)
        .and_then(|id| id.to_str().ok())
        .filter(is_plain);
    let id = given.map_or_else(|| hex::encode(rand::random::<[u8; 8]>()), str::to_owned);
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("other", MatchedPath::as_str)
        .to_owned();
    let method = request.method().clone();
    let started = Instant::now();
    // Whoever revokes a token may name it by its secret.
    let path = if route.ends_with("/{name_or_id}") {
        &route
    } else {
        request.uri().path()
    };
    let span = tracing::info_span!("request", %id, %method, path);
    let mut response = next.run(request).instrument(span.clone()).await;
    let status = response.status().as_u16();
    let took = started.elapsed();
    match route.as_str() {
        "/healthz" | "/metrics" | "/static/{file}" if status < 400 => {
            tracing::debug!(parent: &span, status, ?took)
        }
        _ => tracing::info!(parent: &span, status, ?took),
    }
    metrics::counter!("onpar_requests_total", "route" => route.clone(), "status" => status.to_string()).increment(1);
    metrics::histogram!("onpar_request_seconds", "route" => route).record(took);
    response
        .headers_mut()
        .extend(HeaderValue::try_from(id).map(|id| (REQUEST_ID, id)));
    response
}
