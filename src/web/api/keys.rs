//! Refuses query keys that a route does not know.
//!
//! If they were ignored, a misspelt `commit` would answer with another run's numbers.

use std::sync::LazyLock;

use axum::extract::{MatchedPath, Request};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use serde_json::{Value, json};

use crate::web::body;
use crate::web::problem::{Problem, Result};

/// Returns the query keys that the OpenAPI document lists for a route.
pub fn of(method: &Method, route: &str) -> Vec<&'static str> {
    static DOCUMENT: LazyLock<Value> = LazyLock::new(|| json!(super::described().into_openapi()));

    let method = match *method {
        Method::HEAD => "get".into(),
        _ => method.as_str().to_lowercase(),
    };
    let Some(parameters) = DOCUMENT["paths"][route][method]["parameters"].as_array() else {
        return Vec::new();
    };
    parameters
        .iter()
        .filter(|parameter| parameter["in"] == "query")
        .filter_map(|parameter| parameter["name"].as_str())
        .collect()
}

pub async fn refuse_unknown(route: MatchedPath, request: Request, next: Next) -> Result<Response> {
    let known = of(request.method(), route.as_str());
    let query = request.uri().query().unwrap_or_default();
    let Some(key) = first_unknown_key(query, &known) else {
        return Ok(next.run(request).await);
    };

    let known = if known.is_empty() {
        "none".into()
    } else {
        known.join(", ")
    };
    let mut problem = Problem::invalid(format!("unknown key {key:?}; this route takes {known}"));
    problem.field = Some(key);
    body::refuse(request, problem).await
}

fn first_unknown_key(query: &str, known: &[&str]) -> Option<String> {
    for (key, value) in form_urlencoded::parse(query.as_bytes()) {
        // An empty value counts as absent, and clients get past caches with a key such as `_`.
        let is_ignored = value.is_empty() || key.starts_with('_');
        if !is_ignored && !known.contains(&key.as_ref()) {
            return Some(key.into_owned());
        }
    }
    None
}
