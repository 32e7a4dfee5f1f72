//! Extractors that refuse bad input with a problem document.
//!
//! Text from a path, a query or a form is checked for NUL characters, which Postgres cannot store.

use std::fmt::Display;
use std::str::FromStr;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::App;
use super::problem::{Code, Problem, Result};
use crate::service::Error;

/// The limit for JSON, forms and rules files.
const MAX_SMALL_BODY_MIB: usize = 4;

fn refuse_nul(text: &str) -> Result<()> {
    if text.contains('\0') {
        return Err(Problem::invalid(
            "the request holds a NUL character; remove it",
        ));
    }
    Ok(())
}

/// Describes a value that could not be deserialized, and names its field if it has one.
fn invalid_value<E: Display>(error: serde_path_to_error::Error<E>) -> Problem {
    let invalid = Error::Invalid(error.inner().to_string());
    match error.path().to_string().as_str() {
        // The whole document, or a place that serde cannot name.
        "." | "?" => invalid.into(),
        field => invalid.in_field(field).into(),
    }
}

/// Deserializes a query string or a form's body.
///
/// An empty value counts as absent, since that is what an empty field or an unset variable sends.
fn from_url_encoded<T: DeserializeOwned>(encoded: &[u8]) -> Result<T> {
    let mut kept = form_urlencoded::Serializer::new(String::new());
    for (key, value) in form_urlencoded::parse(encoded) {
        if value.is_empty() || key == "_form" {
            continue;
        }
        refuse_nul(&key)?;
        refuse_nul(&value)?;
        kept.append_pair(&key, &value);
    }

    let kept = kept.finish();
    let deserializer = serde_html_form::Deserializer::from_bytes(kept.as_bytes());
    serde_path_to_error::deserialize(deserializer).map_err(invalid_value)
}

/// The request's query string.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequestParts<App> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        let query = parts.uri.query().unwrap_or_default();
        from_url_encoded(query.as_bytes()).map(Self)
    }
}

/// Returns the values of the path's parameters, in order.
pub async fn path_values(parts: &mut Parts) -> Result<Vec<String>> {
    let parameters = RawPathParams::from_request_parts(parts, &())
        .await
        .map_err(|error| Problem::invalid(error.body_text()))?;

    let mut values = Vec::new();
    for (_, value) in &parameters {
        refuse_nul(value)?;
        values.push(value.to_owned());
    }
    Ok(values)
}

/// The path's last parameter.
pub struct Item<T>(pub T);

impl<T: FromStr> FromRequestParts<App> for Item<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        let value = path_values(parts).await?.pop().unwrap_or_default();
        match value.parse() {
            Ok(item) => Ok(Self(item)),
            Err(_) => Err(Problem::not_found(format!(
                "there is nothing with the id {value:?}"
            ))),
        }
    }
}

/// Reads a whole body into memory, within the limits of size and time.
pub async fn read_small_body(body: axum::body::Body, app: &App) -> Result<Bytes> {
    let reading = axum::body::to_bytes(body, MAX_SMALL_BODY_MIB * 1024 * 1024);
    match tokio::time::timeout(app.intake.stall, reading).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) => Err(Problem::new(
            Code::TooLarge,
            format!("the body is over {MAX_SMALL_BODY_MIB} MiB, or broke off"),
        )),
        Err(_timed_out) => Err(super::body::stalled()),
    }
}

/// A JSON object in the body. An empty body counts as an empty object.
///
/// The `Content-Type` is ignored, so that a plain `curl -d` works.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let bytes = read_small_body(request.into_body(), app).await?;
        let json: serde_json::Value = match bytes.trim_ascii() {
            [] => serde_json::json!({}),
            bytes => serde_json::from_slice(bytes)
                .map_err(|error| Problem::invalid(format!("the body is not JSON: {error}")))?,
        };
        if !json.is_object() {
            return Err(Problem::invalid("the body must be a JSON object"));
        }
        let value = serde_path_to_error::deserialize(json).map_err(invalid_value)?;
        Ok(Self(value))
    }
}

/// A form's fields and values as they were sent, so that a page can show them again.
#[derive(Clone, Default)]
pub struct Typed(pub Vec<(String, String)>);

/// A form's body: its parsed value or the reason why that failed, and what was typed.
///
/// The field `_form` says which of a page's forms was sent.
pub struct Form<T>(pub Result<T>, pub Typed);

impl<T: DeserializeOwned> FromRequest<App> for Form<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let body = read_small_body(request.into_body(), app).await?;
        let typed = Typed(form_urlencoded::parse(&body).into_owned().collect());
        Ok(Self(from_url_encoded(&body), typed))
    }
}

/// A text file in the body, in UTF-8 or in the encoding that its byte order mark names.
pub struct Text(pub String);

impl FromRequest<App> for Text {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let body = read_small_body(request.into_body(), app).await?;
        let (text, _encoding, _had_errors) = encoding_rs::UTF_8.decode(&body);
        Ok(Self(text.into_owned()))
    }
}
