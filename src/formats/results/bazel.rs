//! The XML that Bazel writes for a test that wrote none, and the lines that Bazel adds to logs.

use super::{Cases, FAILED_TO_BUILD, Parent, Result, Verdict, WHOLE_SUITE};
use crate::formats::{layout, text};
use crate::parity::{Cause, Status};

/// From the head of a `test.log`.
pub fn target_in(log: &str) -> Option<String> {
    if !log.contains("Executing") {
        return None;
    }
    let label = log
        .split(['\n', '\r'])
        .filter(|line| !line.is_empty())
        .take(5)
        .find_map(|line| line.trim().strip_prefix("Executing tests from "))?;
    label
        .contains("//")
        .then(|| layout::canonical_label(&text::name(label)))
}

/// From the heading under which Bazel's console repeats a target's log.
pub fn target_of_output(line: &str) -> Option<String> {
    let heading = line
        .strip_prefix("==================== Test output for ")?
        .trim_end_matches(':');
    Some(layout::canonical_label(&text::name(
        heading.split(" (").next()?,
    )))
}

/// For a target's status as the console spells it. None for one that is unknown, or never came to a verdict.
pub fn verdict(status: &str) -> Option<Verdict> {
    Some(match status {
        "PASSED" => Verdict::passed(),
        "FLAKY" => Verdict {
            retried: true,
            ..Verdict::passed()
        },
        "FAILED" => Verdict::new(Status::Failed, None, "Failed"),
        "TIMEOUT" => Verdict::new(Status::Failed, Some(Cause::Timeout), "Timed out"),
        "FAILED TO BUILD" => Verdict::new(Status::Error, Some(Cause::Build), FAILED_TO_BUILD),
        "REMOTE FAILURE" => Verdict::new(Status::Error, None, "The remote executor failed"),
        "SKIPPED" => Verdict::new(
            Status::Skipped,
            None,
            "Skipped by Bazel, as an incompatible target is",
        ),
        _ => return None,
    })
}

pub fn timed_out(log: &str) -> bool {
    log.contains("-- Test timed out at")
}

pub fn add_stand_in(cases: &mut Cases, executable: &str, verdict: Verdict, log: &str) -> Result {
    cases.target = target_in(log.trim_start());
    let exit_code = verdict
        .message
        .strip_prefix("exited with error code ")
        .and_then(|code| code.trim().parse::<u32>().ok());
    let cause = match exit_code {
        _ if !verdict.status.is_failure() => None,
        _ if timed_out(log) => Some(Cause::Timeout),
        Some(142) => Some(Cause::Timeout),
        Some(129..=159) => Some(Cause::Crash),
        _ => None,
    };
    let parent = cases.parent(Parent::new(executable, ""));
    add_target(
        cases,
        parent,
        Verdict {
            cause,
            detail: log.to_owned(),
            ..verdict
        },
    )
}

/// Adds a whole target's result. It counts as a test only if the run has no test of that target.
pub fn add_target(cases: &mut Cases, parent: usize, verdict: Verdict) -> Result {
    if let Some(cause) = verdict.cause.filter(|_| verdict.status.is_failure()) {
        cases.add_fact(parent, false, cause, &verdict.message);
    }
    cases.add(
        parent,
        WHOLE_SUITE,
        Verdict {
            stand_in: true,
            ..verdict
        },
    )
}
