//! What googletest's XML, JSON and log have in common.

use regex::regex;

use super::{Cases, FileError, Parent, Result, Verdict};
use crate::parity::{Cause, Status};

const SUITE_SETUP: &str = "(suite set-up)";

pub fn parent(class: &str) -> Parent {
    Parent {
        is_googletest: true,
        ..Parent::new("", class)
    }
}

/// When a global environment skips or fails, googletest writes every test as completed, and dates it at the epoch.
pub fn is_epoch(timestamp: &str) -> bool {
    // In local time, and so at any hour. A machine without a clock has run for some seconds.
    let is_its_day = timestamp.starts_with("1970-01-01T") || timestamp.starts_with("1969-12-31T");
    is_its_day
        && matches!(
            timestamp.get("1970-01-01T00:00".len()..),
            Some(":00" | ":00Z" | ":00.000")
        )
}

pub fn only_a_list() -> FileError {
    FileError::unrelated("lists tests (--gtest_list_tests), and holds no results")
}

pub fn never_started() -> Verdict {
    Verdict::new(
        Status::Skipped,
        None,
        "Never started, as when the global test environment skips or fails",
    )
}

/// An entry with no name holds the failure of `SetUpTestSuite`.
pub fn add(cases: &mut Cases, parent: Parent, name: &str, mut verdict: Verdict) -> Result {
    let parent = cases.parent(parent);
    let place_pattern = regex!(
        r"^(?:unknown file|[^\n]*?(?::\d+|\(\d+\)))(?:: (?:Failure|Skipped|error:))?(?:\r?\n|$)"
    );
    if !verdict.message.is_empty() {
        verdict.message = place_pattern.replace(&verdict.message, "").into_owned();
    }
    if !name.is_empty() {
        return cases.add(parent, name, verdict);
    }
    if !verdict.status.is_failure() {
        return Ok(());
    }
    cases.add_fact(parent, true, Cause::Setup, &verdict.message);
    cases.add(
        parent,
        SUITE_SETUP,
        Verdict {
            status: Status::Error,
            cause: Some(Cause::Setup),
            ..verdict
        },
    )
}
