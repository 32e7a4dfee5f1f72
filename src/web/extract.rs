//! Extractors whose refusals are problem documents. None lets a NUL through, which Postgres refuses.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::App;
use super::problem::{Problem, Result};

/// For JSON, forms and rules files.
pub const SMALL_BODY: usize = 4 << 20;

fn no_nul() -> Problem {
    Problem::invalid("the request holds a NUL character; remove it")
}

fn with_field<E: std::fmt::Display>(error: &serde_path_to_error::Error<E>) -> String {
    match error.path().to_string().as_str() {
        "." | "?" => error.inner().to_string(),
        path => format!("`{path}`: {}", error.inner()),
    }
}

/// Empty values count as absent, since forms and unset variables send them.
fn from_pairs<T: DeserializeOwned>(encoded: &[u8]) -> Result<T> {
    let pairs: Vec<_> = form_urlencoded::parse(encoded)
        .filter(|(key, value)| !value.is_empty() && key != "_form")
        .collect();
    if pairs
        .iter()
        .any(|(key, value)| key.contains('\0') || value.contains('\0'))
    {
        return Err(no_nul());
    }
    let encoded = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs)
        .finish();
    let pairs = serde_html_form::Deserializer::from_bytes(encoded.as_bytes());
    serde_path_to_error::deserialize(pairs).map_err(|error| Problem::invalid(with_field(&error)))
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        from_pairs(parts.uri.query().unwrap_or_default().as_bytes()).map(Self)
    }
}

/// The path's last parameter.
pub struct Item<T>(pub T);

/// The values of the path's parameters, in order.
pub async fn path_values(parts: &mut Parts) -> Result<Vec<String>> {
    let params = RawPathParams::from_request_parts(parts, &())
        .await
        .map_err(|error| Problem::invalid(error.body_text()))?;
    let values: Vec<_> = params.iter().map(|(_, value)| value.to_owned()).collect();
    if values.iter().any(|value| value.contains('\0')) {
        Err(no_nul())
    } else {
        Ok(values)
    }
}

impl<T: std::str::FromStr> FromRequestParts<App> for Item<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        let value = path_values(parts).await?.pop().unwrap_or_default();
        let unknown = |_| {
            Problem::new(
                StatusCode::NOT_FOUND,
                format!("there is nothing with the id {value:?}"),
            )
        };
        value.parse().map(Self).map_err(unknown)
    }
}

async fn small_body(request: Request, app: &App) -> Result<Bytes> {
    let reading = tokio::time::timeout(
        app.intake.stall,
        axum::body::to_bytes(request.into_body(), SMALL_BODY),
    );
    let read = reading.await.map_err(|_| super::body::stalled())?;
    read.map_err(|_| {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is over {} MiB, or broke off", SMALL_BODY >> 20),
        )
    })
}

/// Whatever the `Content-Type`, so that plain `curl -d` works. No body is an empty object.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let bytes = small_body(request, app).await?;
        let json: serde_json::Value = match bytes.trim_ascii() {
            [] => serde_json::json!({}),
            bytes => serde_json::from_slice(bytes)
                .map_err(|error| Problem::invalid(format!("the body is not JSON: {error}")))?,
        };
        if !json.is_object() {
            return Err(Problem::invalid("the body must be a JSON object"));
        }
        serde_path_to_error::deserialize(json)
            .map(Self)
            .map_err(|error| Problem::invalid(with_field(&error)))
    }
}

/// A form's fields as they were sent, to show them again.
#[derive(Clone, Default)]
pub struct Typed(pub Vec<(String, String)>);

/// `_form` says which of a page's forms it is.
pub struct Form<T>(pub Result<T>, pub Typed);

impl<T: DeserializeOwned> FromRequest<App> for Form<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let body = small_body(request, app).await?;
        Ok(Self(
            from_pairs(&body),
            Typed(form_urlencoded::parse(&body).into_owned().collect()),
        ))
    }
}

/// A text file, however an editor saved it.
pub struct Text(pub String);

impl FromRequest<App> for Text {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        Ok(Self(
            encoding_rs::UTF_8
                .decode(&small_body(request, app).await?)
                .0
                .into_owned(),
        ))
    }
}
