//! Why a file gave no results.

use crate::formats::limits::LimitExceeded;

pub type Result<T = (), E = FileError> = std::result::Result<T, E>;

/// Each message completes a sentence that begins with the file's name.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// The file holds no results, so it is ignored. It may still name its Bazel target.
    #[error("{why}")]
    Unrelated { why: String, target: Option<String> },
    /// The file is from a PyTorch job that reruns tests in a special mode. It is ignored with a
    /// warning.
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
    #[error("is not valid: {why} at line {line}")]
    Json {
        why: String,
        line: u64,
        /// The JSON is well-formed, but is not what the reader expected. `why` may quote a value.
        is_wrong_shape: bool,
    },
    /// The file breaks a rule of its format, or is not the report that its name promises.
    #[error("{0}")]
    Invalid(String),
    /// The uploader's pattern misreads a line, and so cannot be trusted with any file.
    #[error("{0}")]
    BadPattern(String),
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
        let line = error.line() as u64;
        if error.is_eof() {
            return Self::Truncated {
                syntax: "JSON",
                line,
            };
        }

        // serde counts lines from the start of a record, so the place is kept apart and corrected.
        let message = error.to_string();
        let why = match message.rsplit_once(" at line ") {
            Some((why, _place)) => why.to_owned(),
            None => message,
        };
        Self::Json {
            why,
            line,
            is_wrong_shape: error.is_data(),
        }
    }
}
