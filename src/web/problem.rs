//! Turns errors into HTTP responses.

use std::time::Duration;

use axum::Json;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use headers::{HeaderMapExt, RetryAfter};

pub use crate::report::problem::{Code, Problem};
use crate::service::Error;

pub type Result<T> = std::result::Result<T, Problem>;

/// How long a client is asked to wait after a 503.
const RETRY_AFTER: Duration = Duration::from_secs(2);

fn status_of(code: Code) -> StatusCode {
    match code {
        Code::Invalid | Code::InvalidQuery => StatusCode::BAD_REQUEST,
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Code::Stalled => StatusCode::REQUEST_TIMEOUT,
        Code::Conflict => StatusCode::CONFLICT,
        Code::Pruned => StatusCode::GONE,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::Unusable => StatusCode::UNPROCESSABLE_ENTITY,
        Code::Internal | Code::Unknown => StatusCode::INTERNAL_SERVER_ERROR,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
    }
}

impl Problem {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        let status = status_of(code);
        Self {
            r#type: "about:blank".into(),
            title: status.canonical_reason().unwrap_or_default().into(),
            status: status.as_u16(),
            code,
            field: None,
            detail: detail.into(),
            beside_field: None,
            mistake: None,
        }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(Code::Invalid, detail)
    }

    pub fn not_found(detail: impl Into<String>) -> Self {
        Self::new(Code::NotFound, detail)
    }

    pub fn busy() -> Self {
        Self::new(
            Code::Unavailable,
            "the server is busy; try again in a moment",
        )
    }

    pub fn status_code(&self) -> StatusCode {
        status_of(self.code)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let mut problem = Self::new(error.code(), error.to_string());
        match error {
            Error::Field(error) => {
                problem.field = Some(error.field);
                problem.beside_field = Some(error.beside_field);
            }
            Error::Query(mistake) => {
                problem.field = Some("where".into());
                problem.mistake = Some(mistake);
            }
            Error::Internal(cause) => {
                // The cause may hold SQL or paths, so only the log gets it.
                tracing::error!("{cause}");
                problem.detail =
                    "the server failed; its log has the cause, under this answer's X-Request-Id"
                        .into();
            }
            _ => {}
        }
        problem
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        let mut response = (self.status_code(), content_type, Json(&self)).into_response();

        let headers = response.headers_mut();
        match self.code {
            Code::Unauthenticated => {
                headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            Code::Unavailable => headers.typed_insert(RetryAfter::delay(RETRY_AFTER)),
            _ => {}
        }

        // The pages' error layer takes it from here, to show it as HTML instead.
        response.extensions_mut().insert(self);
        response
    }
}

pub async fn method_not_allowed(method: Method) -> Problem {
    Problem::new(
        Code::MethodNotAllowed,
        format!("this address does not take {method}; see the Allow header"),
    )
}
