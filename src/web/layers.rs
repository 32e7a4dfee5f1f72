//! The middleware that every request passes through.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderName, HeaderValue, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;
use tower::Layer;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::{CompressionLayer, CompressionLevel};
use tower_http::set_header::SetResponseHeaderLayer;
use tracing::Instrument;

use super::problem::{Code, Problem};
use super::site::SitePath;
use super::{App, idempotency};
use crate::report::VERSION_HEADER;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MAX_REQUEST_ID_LENGTH: usize = 64;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; \
     img-src 'self'; form-action 'self'; connect-src 'self'; base-uri 'none'; \
     frame-ancestors 'none'";

/// How many reads run at once.
const MAX_RUNNING_READS: usize = 16;
/// How many reads may run or wait for their turn. Further ones are answered with 503.
const MAX_ADMITTED_READS: usize = 1024;

/// Wraps the routes in all middleware. A request passes the last layer first.
pub fn around(routes: Router<App>, app: App) -> Router {
    let read_queue = Arc::new(ReadQueue {
        admitted: Semaphore::new(MAX_ADMITTED_READS),
        running: Semaphore::new(MAX_RUNNING_READS),
    });
    let routes = routes
        .layer(middleware::from_fn_with_state(
            app.clone(),
            idempotency::recognise_repeats,
        ))
        .layer(middleware::from_fn_with_state(read_queue, queue_reads))
        .layer(CatchPanicLayer::custom(|_| panic_response()))
        .layer(default_header(
            header::CONTENT_SECURITY_POLICY,
            CONTENT_SECURITY_POLICY,
        ))
        .layer(default_header(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(default_header(header::REFERRER_POLICY, "same-origin"))
        .layer(default_header(
            HeaderName::from_static(VERSION_HEADER),
            env!("CARGO_PKG_VERSION"),
        ))
        .layer(middleware::from_fn(limit_caching))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .layer(middleware::from_fn(log_and_measure))
        .with_state(app.clone());

    // The path has to change before routing, so this layer goes around the whole router.
    let routes = middleware::map_request_with_state(app, strip_public_prefix).layer(routes);
    Router::new().fallback_service(routes)
}

/// Adds a header to each response that does not have it yet.
fn default_header(name: HeaderName, value: &'static str) -> SetResponseHeaderLayer<HeaderValue> {
    SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value))
}

fn panic_response() -> Response {
    Problem::new(Code::Internal, "the server failed; its log has the cause").into_response()
}

/// Returns the pattern of the route that a request matched, such as `/p/{project}/runs`.
pub fn route_of(extensions: &axum::http::Extensions) -> Option<&str> {
    extensions.get::<MatchedPath>().map(MatchedPath::as_str)
}

/// Sets the default cache policy.
///
/// A page that needed a sign-in is never stored, or the Back button would show it after sign-out.
async fn limit_caching(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let has_credentials =
        headers.contains_key(header::COOKIE) || headers.contains_key(header::AUTHORIZATION);
    let policy = if has_credentials {
        "no-store"
    } else {
        "private, no-cache"
    };

    let mut response = next.run(request).await;
    response
        .headers_mut()
        .entry(header::CACHE_CONTROL)
        .or_insert(HeaderValue::from_static(policy));
    response
}

/// Removes the public URL's path from the request's, since a proxy may or may not have done so.
/// It also removes a trailing slash.
async fn strip_public_prefix(State(app): State<App>, mut request: Request) -> Request {
    let prefix = app.public_url.as_ref().map_or("", |url| &url.prefix);
    let full_path = request.uri().path();
    let path = match full_path.strip_prefix(prefix) {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => rest,
        _ => full_path,
    };
    let path = format!("/{}", path.trim_matches('/'));

    let uri = match request.uri().query() {
        Some(query) => format!("{path}?{query}"),
        None => path.clone(),
    };
    if let Ok(uri) = uri.parse() {
        *request.uri_mut() = uri;
    }
    request.extensions_mut().insert(SitePath(path));
    request
}

/// Limits how many pages and API reads are worked on at once.
struct ReadQueue {
    admitted: Semaphore,
    running: Semaphore,
}

async fn queue_reads(
    State(queue): State<Arc<ReadQueue>>,
    request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path();
    let needs_database = path == "/" || path.starts_with("/p/") || path.starts_with("/api/");
    if !request.method().is_safe() || !needs_database {
        return next.run(request).await;
    }

    let Ok(_admission) = queue.admitted.try_acquire() else {
        return Problem::busy().into_response();
    };
    let _turn = queue.running.acquire().await;
    next.run(request).await
}

/// Returns the id that came with the request, if it is safe to log, and else a new one.
fn request_id(request: &Request) -> String {
    let given = request.headers().get(REQUEST_ID);
    let given = given.and_then(|id| id.to_str().ok()).unwrap_or_default();
    let is_plain = given
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if is_plain && (1..=MAX_REQUEST_ID_LENGTH).contains(&given.len()) {
        given.to_owned()
    } else {
        hex::encode(rand::random::<[u8; 8]>())
    }
}

/// Logs each request and records its metrics. Queries and headers may hold secrets, and stay out.
async fn log_and_measure(request: Request, next: Next) -> Response {
    let id = request_id(&request);
    let route = route_of(request.extensions()).unwrap_or("other").to_owned();
    let method = request.method().clone();
    // The path that revokes a token may hold that token's secret.
    let path = if route.ends_with("/{name_or_id}") {
        &route
    } else {
        request.uri().path()
    };
    let span = tracing::info_span!("request", %id, %method, path);

    let started = Instant::now();
    let mut response = next.run(request).instrument(span.clone()).await;
    let took = started.elapsed();
    let status = response.status().as_u16();

    let is_routine = matches!(route.as_str(), "/healthz" | "/metrics" | "/static/{file}");
    if is_routine && status < 400 {
        tracing::debug!(parent: &span, status, ?took);
    } else {
        tracing::info!(parent: &span, status, ?took);
    }
    let labels = [("route", route.clone()), ("status", status.to_string())];
    metrics::counter!("onpar_requests_total", &labels).increment(1);
    metrics::histogram!("onpar_request_seconds", "route" => route).record(took);

    if let Ok(id) = HeaderValue::try_from(id) {
        response.headers_mut().insert(REQUEST_ID, id);
    }
    response
}
