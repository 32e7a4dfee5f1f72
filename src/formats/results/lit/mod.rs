//! LLVM's lit. Its JSON and its console output give each test the identity that it has in lit's
//! JUnit XML.

pub mod json;
pub mod log;

use memchr::{memchr_iter, memrchr};

use super::parents::Parents;
use super::{Cases, Parent, Result, Verdict, python};
use crate::parity::{Cause, Status};

const STOPPED: &str = "shows that lit stopped before every test had run";

/// lit reports a timeout within this many lines of a test's output.
const TIMEOUT_NOTICE_LINES: usize = 3;

/// Returns true for `suite.folder`. lit leaves no other dot in a class name.
pub fn is_classname(classname: &str, suite: &str) -> bool {
    classname
        .split_once('.')
        .is_some_and(|(start, folder)| start == suite && !folder.contains('.'))
}

/// Finds a better message for an entry of lit's XML, and notes an interrupted run.
pub fn refine_xml(cases: &mut Cases, verdict: Verdict) -> Verdict {
    if verdict.status == Status::Skipped && verdict.message == "User interrupt" {
        cases.incomplete = Some(STOPPED.into());
    }
    if verdict.status.is_failure() && !verdict.detail.is_empty() {
        return failure(verdict.status, verdict.cause, verdict.detail).with_millis(verdict.millis);
    }
    verdict
}

/// Returns the verdict of a failed test, with a message from its output.
fn failure(status: Status, cause: Option<Cause>, output: String) -> Verdict {
    let timeout_notice = output
        .lines()
        .take(TIMEOUT_NOTICE_LINES)
        .find(|line| line.contains("Reached timeout of "));
    let (cause, message) = match timeout_notice {
        Some(notice) => (Some(Cause::Timeout), notice),
        None => (cause, first_error(&output)),
    };
    Verdict::new(status, cause, message.trim_start_matches("# | ")).with_detail(output)
}

/// Returns the first error of a tool, or else the first line, which has only the exit code.
fn first_error(output: &str) -> &str {
    for line in output.lines() {
        if line.contains("error: ") && !line.starts_with("# error: ") {
            return line;
        }
    }
    output.trim_start().lines().next().unwrap_or_default()
}

/// Returns the verdict for one of lit's result codes. `output` is called only if it is needed.
fn verdict(cases: &mut Cases, code: &str, output: impl FnOnce() -> String) -> Verdict {
    match code {
        "PASS" | "FIXED" => Verdict::passed(),
        "FLAKYPASS" => Verdict::passed_on_retry(),
        "XFAIL" => Verdict::new(Status::Xfailed, None, ""),
        "UNSUPPORTED" | "SKIPPED" | "EXCLUDED" => Verdict::skipped(reason_as_in_xml(output())),
        "FAIL" => failure(Status::Failed, None, output()),
        "XPASS" => Verdict {
            message: "Unexpectedly passed".into(),
            ..failure(Status::Failed, Some(Cause::UnexpectedPass), output())
        },
        "TIMEOUT" => failure(Status::Failed, Some(Cause::Timeout), output()),
        "UNRESOLVED" => failure(Status::Error, None, output()),
        unknown => cases.unknown_status(unknown),
    }
}

/// Words a skip's reason as the XML does, so that its gaps are grouped alike in every format.
fn reason_as_in_xml(mut reason: String) -> String {
    const OPENING: &str = "Test requires the following unavailable features";
    if reason.starts_with(OPENING) {
        reason.replace_range(..OPENING.len(), "Missing required feature(s)");
    }
    reason
}

/// Adds the test `suite :: folder/file`.
fn add(cases: &mut Cases, parents: &mut Parents, test: &str, verdict: Verdict) -> Result {
    let separator = memchr_iter(b':', test.as_bytes()).find(|&i| test[i..].starts_with(":: "));
    let path_start = separator.map_or(0, |start| start + ":: ".len());
    let last_slash = memrchr(b'/', &test.as_bytes()[path_start..]);
    let name_start = path_start + last_slash.map_or(0, |slash| slash + 1);

    let (location, name) = test.split_at(name_start);
    let parent = parents.find(cases, location, || {
        let (suite, folder) = location.split_at(path_start);
        parent_as_in_xml(suite.trim_end_matches(" :: "), folder.trim_end_matches('/'))
    })?;

    // lit lists a test once, so a second entry of this name is another test, not a retry.
    cases.begin_new_origin();
    cases.add(parent, name, verdict)
}

fn parent_as_in_xml(suite: &str, folder: &str) -> Parent {
    let suite = suite.replace('.', "-");
    let classname = if folder.is_empty() {
        format!("{suite}.{suite}")
    } else {
        format!("{suite}.{}", folder.replace('.', "_"))
    };
    python::parent_of_classname(&classname)
}
