//! Refuses query keys that a route does not know. If it were ignored, a misspelt `commit` would give another run's number.

use std::sync::LazyLock;

use axum::extract::{MatchedPath, Request};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use serde_json::{Value, json};

use crate::web::body;
use crate::web::problem::{Problem, Result};

/// The keys that the OpenAPI document gives the route.
pub fn of(method: &Method, route: &str) -> Vec<&'static str> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| json!(super::described().into_openapi()));
    let method = if method == Method::HEAD {
        "get".into()
    } else {
        method.as_str().to_lowercase()
    };
    let parameters = DOCUMENT["paths"][route][method]["parameters"]
        .as_array()
        .into_iter()
        .flatten();
    parameters
        .filter(|one| one["in"] == "query")
        .filter_map(|one| one["name"].as_str())
        .collect()
}

pub async fn refuse_unknown(route: MatchedPath, request: Request, next: Next) -> Result<Response> {
    let known = of(request.method(), route.as_str());
    let mut pairs = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    // Clients get past caches with a key such as `_`.
    let unknown = pairs.find(|(key, value)| {
        !value.is_empty() && !key.starts_with('_') && !known.contains(&&**key)
    });
    let Some(key) = unknown.map(|(key, _)| key.into_owned()) else {
        return Ok(next.run(request).await);
    };
    let known = if known.is_empty() {
        "none".into()
    } else {
        known.join(", ")
    };
    body::refuse(
        request,
        Problem::invalid(format!("unknown key {key:?}; this route takes {known}")),
    )
    .await
}
