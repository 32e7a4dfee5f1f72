//! The result of one entry of a file, as a reader hands it over.

use crate::parity::{Cause, Status};

// Gaps are grouped by their messages, so every reader uses the same words for these.
pub const FAILED_TO_BUILD: &str = "Failed to build";
pub const PROCESS_DIED: &str = "The process died during this test";

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub status: Status,
    pub cause: Option<Cause>,
    pub millis: u64,
    /// A short reason for a failure or a skip.
    pub message: String,
    /// The trace or the output of a failure.
    pub detail: String,
    /// An earlier try failed.
    pub retried: bool,
    /// The entry reports an error in the teardown of a test that may have another entry.
    pub in_teardown: bool,
    /// The entry is the result of a whole program, and counts only if none of its tests is known.
    pub stand_in: bool,
}

impl Verdict {
    pub fn new(status: Status, cause: Option<Cause>, message: impl Into<String>) -> Self {
        Self {
            status,
            cause,
            message: message.into(),
            ..Self::default()
        }
    }

    pub fn passed() -> Self {
        Self {
            status: Status::Passed,
            ..Self::default()
        }
    }

    pub fn passed_on_retry() -> Self {
        Self {
            retried: true,
            ..Self::passed()
        }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Status::Failed, None, message)
    }

    pub fn skipped(reason: impl Into<String>) -> Self {
        Self::new(Status::Skipped, None, reason)
    }

    pub fn build_error(message: impl Into<String>) -> Self {
        Self::new(Status::Error, Some(Cause::Build), message)
    }

    pub fn with_cause(mut self, cause: Cause) -> Self {
        self.cause = Some(cause);
        self
    }

    pub fn with_millis(mut self, millis: u64) -> Self {
        self.millis = millis;
        self
    }

    pub fn with_detail(mut self, detail: String) -> Self {
        self.detail = detail;
        self
    }
}
