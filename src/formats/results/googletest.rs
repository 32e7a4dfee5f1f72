//! What googletest's XML, JSON and log have in common.

use regex::regex;

use super::{Cases, FileError, Parent, Result, Verdict};
use crate::parity::{Cause, Status};

/// The name of the entry that stands for a failure of `SetUpTestSuite`.
const SUITE_SETUP: &str = "(suite set-up)";

pub fn parent(class: &str) -> Parent {
    Parent {
        is_googletest: true,
        ..Parent::new("", class)
    }
}

/// Returns true if a test's timestamp is the start of 1970, which means that it never started.
///
/// When a global environment skips or fails, googletest writes every test as completed, and only
/// this date shows otherwise.
pub fn is_epoch(timestamp: &str) -> bool {
    // The timestamp is in local time, so the hour and the minute may be any.
    let is_on_that_day =
        timestamp.starts_with("1970-01-01T") || timestamp.starts_with("1969-12-31T");
    // A machine without a clock starts in 1970 too, but it has run for some seconds.
    let seconds = timestamp.get("1970-01-01T00:00".len()..);
    is_on_that_day && matches!(seconds, Some(":00" | ":00Z" | ":00.000"))
}

/// Returns the error for the output of `--gtest_list_tests`.
pub fn only_a_list() -> FileError {
    FileError::unrelated("lists tests (--gtest_list_tests), and holds no results")
}

/// Returns the verdict of a test that is dated at the epoch. See [`is_epoch`].
pub fn never_started() -> Verdict {
    Verdict::skipped("Never started, as when the global test environment skips or fails")
}

/// Adds a test. An entry without a name holds the failure of `SetUpTestSuite`.
pub fn add(cases: &mut Cases, parent: Parent, name: &str, mut verdict: Verdict) -> Result {
    let parent = cases.parent(parent);
    if !verdict.message.is_empty() {
        verdict.message = without_location(&verdict.message);
    }
    if !name.is_empty() {
        return cases.add(parent, name, verdict);
    }
    if !verdict.status.is_failure() {
        return Ok(());
    }

    cases.add_class_fact(parent, Cause::Setup, &verdict.message);
    verdict.status = Status::Error;
    cases.add(parent, SUITE_SETUP, verdict.with_cause(Cause::Setup))
}

/// Removes a first line such as `a_test.cc:12: Failure`.
fn without_location(message: &str) -> String {
    let location = regex!(
        r"^(?:unknown file|[^\n]*?(?::\d+|\(\d+\)))(?:: (?:Failure|Skipped|error:))?(?:\r?\n|$)"
    );
    location.replace(message, "").into_owned()
}
