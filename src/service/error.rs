//! Why a use case failed, in words for the person who asked.

use crate::formats::fields::BadField;
use crate::formats::{LimitExceeded, ReadError};
use crate::parity::query::QueryError;
use crate::parity::rules::tag_index::UnknownKey;
use crate::report::problem::Code;
use crate::store;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request itself is wrong.
    #[error("{0}")]
    Invalid(String),
    /// A test query has a mistake.
    #[error(transparent)]
    Query(Box<QueryError>),
    #[error(transparent)]
    Field(Box<FieldError>),
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// The results were pruned.
    #[error("{0}")]
    Gone(String),
    #[error("{0}")]
    TooLarge(String),
    /// The request is well formed, but its content cannot be used.
    #[error("{0}")]
    Unusable(String),
    /// Trying again in a moment may work.
    #[error("{0}")]
    Unavailable(String),
    #[error("the server's disk is full, and nothing was stored; free some space and try again")]
    DiskFull,
    /// A fault of the server. The message goes to the log, and never to the caller.
    #[error("{0}")]
    Internal(String),
}

/// An error that one field of the request caused, or would avoid.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct FieldError {
    pub code: Code,
    pub field: String,
    pub detail: String,
    /// The cause without the field's name, for a form to show beside that field.
    pub beside_field: String,
}

impl Error {
    pub fn code(&self) -> Code {
        match self {
            Self::Invalid(_) => Code::Invalid,
            Self::Query(_) => Code::InvalidQuery,
            Self::Field(error) => error.code,
            Self::Unauthenticated(_) => Code::Unauthenticated,
            Self::Forbidden(_) => Code::Forbidden,
            Self::NotFound(_) => Code::NotFound,
            Self::Conflict(_) => Code::Conflict,
            Self::Gone(_) => Code::Pruned,
            Self::TooLarge(_) => Code::TooLarge,
            Self::Unusable(_) => Code::Unusable,
            Self::Unavailable(_) => Code::Unavailable,
            Self::DiskFull => Code::DiskFull,
            Self::Internal(_) => Code::Internal,
        }
    }

    /// Says that a field is invalid. `predicate` follows its name, as in "is too long".
    pub fn invalid_field(field: &str, predicate: &str) -> Self {
        Self::Field(Box::new(FieldError {
            code: Code::Invalid,
            field: field.into(),
            detail: format!("`{field}` {predicate}"),
            beside_field: format!("this {predicate}"),
        }))
    }

    /// Blames this error on a field, and puts the field's name before its message.
    pub fn in_field(self, field: &str) -> Self {
        Self::Field(Box::new(FieldError {
            code: self.code(),
            field: field.into(),
            detail: format!("`{field}`: {self}"),
            beside_field: self.to_string(),
        }))
    }

    /// Names the field that would avoid this error. The message stays as it is.
    pub fn avoided_by(self, field: &str) -> Self {
        Self::Field(Box::new(FieldError {
            code: self.code(),
            field: field.into(),
            detail: self.to_string(),
            beside_field: self.to_string(),
        }))
    }

    pub fn internal(cause: impl ToString) -> Self {
        Self::Internal(cause.to_string())
    }

    /// Describes an error in one of the server's own temporary files.
    pub fn scratch(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::DiskFull,
            _ => Self::internal(error),
        }
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        if error.is_disk_full() {
            Self::DiskFull
        } else if error.is_transient() {
            tracing::warn!("the database is unavailable: {error}");
            Self::Unavailable("the database is unavailable; try again in a moment".into())
        } else {
            Self::internal(error)
        }
    }
}

impl From<BadField> for Error {
    fn from(error: BadField) -> Self {
        match error {
            BadField::Must(field, rule) => Self::invalid_field(field, &format!("must {rule}")),
            other => Self::Invalid(other.to_string()),
        }
    }
}

impl From<QueryError> for Error {
    fn from(mistake: QueryError) -> Self {
        Self::Query(Box::new(mistake))
    }
}

impl From<UnknownKey> for Error {
    fn from(error: UnknownKey) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// The service compiles only escaped text, which can fail only by being too large.
impl From<regex::Error> for Error {
    fn from(_: regex::Error) -> Self {
        Self::Invalid("the text to look for is too long".into())
    }
}

impl From<LimitExceeded> for Error {
    fn from(exceeded: LimitExceeded) -> Self {
        Self::TooLarge(exceeded.to_string())
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::NothingReadable(why) => Self::Unusable(why),
            ReadError::Limit(exceeded) => exceeded.into(),
            ReadError::Scratch(error) => Self::scratch(error),
        }
    }
}
