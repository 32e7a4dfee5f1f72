//! Why a file gave no results.

use crate::formats::limits::LimitExceeded;

pub type Result<T = (), E = FileError> = std::result::Result<T, E>;

/// Each message completes a sentence that begins with the file's name.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// Not a result file, so it is ignored. It may still name the Bazel target that it came from.
    #[error("{why}")]
    Unrelated { why: String, target: Option<String> },
    /// Ignored too, with a warning.
    #[error("is from a rerun_disabled_tests or mem_leak_check job")]
    SideJob,
    #[error("cannot be read: {0}")]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    #[error("is truncated: the {syntax} breaks off at line {line}")]
    Truncated { syntax: &'static str, line: u64 },
    #[error("is not well-formed XML at line {line}: {why}")]
    Xml { line: u64, why: String },
    #[error("is not valid: {0}")]
    Json(serde_json::Error),
    /// Breaks a rule of its own format, or is not the report that its name promises.
    #[error("{0}")]
    Invalid(String),
}

impl FileError {
    pub fn unrelated(why: impl Into<String>) -> Self {
        Self::Unrelated {
            why: why.into(),
            target: None,
        }
    }
}

impl From<serde_json::Error> for FileError {
    fn from(error: serde_json::Error) -> Self {
        if error.is_eof() {
            Self::Truncated {
                syntax: "JSON",
                line: error.line() as u64,
            }
        } else {
            Self::Json(error)
        }
    }
}
