//! What Bazel's formats have in common: targets, their statuses, and the lines that Bazel adds
//! to a test's log.

use super::{Cases, FAILED_TO_BUILD, Parent, Result, Verdict, WHOLE_SUITE};
use crate::formats::{layout, text};
use crate::parity::{Cause, Status};

/// A `test.log` names its target within this many lines.
const HEADER_LINES: usize = 5;

// A shell reports death by a signal as 128 plus the signal's number.
const EXIT_BY_FIRST_SIGNAL: u32 = 129;
const EXIT_BY_SIGALRM: u32 = 142;
const EXIT_BY_LAST_SIGNAL: u32 = 159;

/// Returns the target that the head of a `test.log` names.
pub fn target_in(log: &str) -> Option<String> {
    if !log.contains("Executing") {
        return None;
    }
    let label = log
        .split(['\n', '\r'])
        .filter(|line| !line.is_empty())
        .take(HEADER_LINES)
        .find_map(|line| line.trim().strip_prefix("Executing tests from "))?;
    if !label.contains("//") {
        return None;
    }
    Some(clean_label(label))
}

/// Returns the target, if the line is the heading under which Bazel's console repeats its log.
pub fn target_of_output(line: &str) -> Option<String> {
    let heading = line.strip_prefix("==================== Test output for ")?;
    let heading = heading.trim_end_matches(':');
    let (label, _shard) = heading.split_once(" (").unwrap_or((heading, ""));
    Some(clean_label(label))
}

/// Returns a target's label in the one spelling that onpar uses.
pub fn clean_label(label: &str) -> String {
    layout::canonical_label(&text::name(label))
}

/// Returns the verdict for a target's status, as the console spells it. Returns None for an
/// unknown status, and for a target that never came to a verdict.
pub fn verdict(status: &str) -> Option<Verdict> {
    let verdict = match status {
        "PASSED" => Verdict::passed(),
        "FLAKY" => Verdict::passed_on_retry(),
        "FAILED" => Verdict::failed("Failed"),
        "TIMEOUT" => Verdict::failed("Timed out").with_cause(Cause::Timeout),
        "FAILED TO BUILD" => Verdict::build_error(FAILED_TO_BUILD),
        "REMOTE FAILURE" => Verdict::new(Status::Error, None, "The remote executor failed"),
        "SKIPPED" => Verdict::skipped("Skipped by Bazel, as an incompatible target is"),
        _ => return None,
    };
    Some(verdict)
}

/// Returns true if a test's log shows that Bazel stopped it for taking too long.
pub fn timed_out(log: &str) -> bool {
    log.contains("-- Test timed out at")
}

/// Adds the entry of the XML that Bazel writes for a test program that wrote none itself.
pub fn add_stand_in(
    cases: &mut Cases,
    executable: &str,
    mut verdict: Verdict,
    log: &str,
) -> Result {
    cases.target = target_in(log.trim_start());
    verdict.cause = cause_of_failure(&verdict, log);
    verdict.detail = log.to_owned();
    let parent = cases.parent(Parent::new(executable, ""));
    add_target(cases, parent, verdict)
}

fn cause_of_failure(verdict: &Verdict, log: &str) -> Option<Cause> {
    if !verdict.status.is_failure() {
        return None;
    }
    if timed_out(log) {
        return Some(Cause::Timeout);
    }
    let exit_code = verdict.message.strip_prefix("exited with error code ")?;
    match exit_code.trim().parse().ok()? {
        EXIT_BY_SIGALRM => Some(Cause::Timeout),
        EXIT_BY_FIRST_SIGNAL..=EXIT_BY_LAST_SIGNAL => Some(Cause::Crash),
        _ => None,
    }
}

/// Adds the result of a whole target or program. It counts as a test only if the run has none
/// of that target's own tests.
pub fn add_target(cases: &mut Cases, parent: usize, mut verdict: Verdict) -> Result {
    if verdict.status.is_failure()
        && let Some(cause) = verdict.cause
    {
        cases.add_suite_fact(parent, cause, &verdict.message);
    }
    verdict.stand_in = true;
    cases.add(parent, WHOLE_SUITE, verdict)
}
