//! The API's errors, which are RFC 9457 problem documents.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::query::QueryError;

/// Why a request failed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    /// Always `about:blank`. See `code` for the kind of error.
    #[schema(value_type = String)]
    pub r#type: Box<str>,
    /// The name of the HTTP status.
    #[schema(value_type = String)]
    pub title: Box<str>,
    pub status: u16,
    pub code: Code,
    /// The query key, JSON key, form field or header that caused the error, or would avoid it.
    pub field: Option<String>,
    /// The cause and what to do, for a person to read. Its wording may change.
    pub detail: String,
    /// The cause without the field's name, for a form to show beside that field.
    #[serde(skip)]
    pub beside_field: Option<String>,
    /// The wrong part of a test query, for a page to highlight.
    #[serde(skip)]
    pub mistake: Option<Box<QueryError>>,
}

/// The kind of an error, for a program to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ProblemCode)]
pub enum Code {
    /// The request is malformed.
    Invalid,
    /// A test query has a mistake.
    InvalidQuery,
    /// The request has no token, or one that is not valid.
    Unauthenticated,
    /// The token's scope is too narrow.
    Forbidden,
    NotFound,
    MethodNotAllowed,
    /// The request's body stopped arriving.
    Stalled,
    Conflict,
    /// The results were deleted by pruning.
    Pruned,
    TooLarge,
    /// The request is well formed, but its content cannot be used.
    Unusable,
    /// The server has a fault.
    Internal,
    /// The server is busy or has lost its database, so the request may be sent again.
    Unavailable,
    DiskFull,
    /// What a client makes of a newer server's code. No server sends it.
    #[serde(other)]
    Unknown,
}
