//! What piglit's JSON and its JUnit XML have in common. Tests are named as the XML names them.

use super::{Cases, Parent, Verdict, python};
use crate::parity::{Cause, Status};

/// How many of a test's last lines make the message of a failure. A skip gets one.
const FAILURE_MESSAGE_LINES: usize = 3;

/// Appends one level of a name, escaped as piglit does it. A dot would be taken for the end of a
/// group, and Jenkins reserves two words.
pub fn push_escaped(name: &mut String, level: &str) {
    for (index, piece) in level.split('.').enumerate() {
        if index > 0 {
            name.push('_');
        }
        name.push_str(piece);
    }
    if matches!(level, "api" | "search") {
        name.push('_');
    }
}

/// Returns the parent of the tests in a group such as `spec@arb_sync`.
pub fn parent(group: &str) -> Parent {
    let mut classname = "piglit".to_owned();
    for level in group.split('@') {
        classname.push('.');
        push_escaped(&mut classname, level);
    }
    python::parent_of_classname(&classname)
}

/// Returns the verdict for one of piglit's statuses.
pub fn verdict(status: &str, cases: &mut Cases) -> Verdict {
    match status {
        "pass" | "warn" | "dmesg-warn" => Verdict::passed(),
        "skip" | "notrun" => Verdict::new(Status::Skipped, None, ""),
        "fail" | "dmesg-fail" => Verdict::new(Status::Failed, None, ""),
        "crash" | "abort" => Verdict::new(Status::Failed, Some(Cause::Crash), ""),
        "timeout" => Verdict::new(Status::Failed, Some(Cause::Timeout), ""),
        "incomplete" => {
            let problem = "has a test that never finished; go on with `piglit resume`";
            cases.incomplete = Some(problem.into());
            Verdict::new(Status::Failed, Some(Cause::Crash), "Never finished")
        }
        unknown => cases.unknown_status(unknown),
    }
}

/// Adds a message and a detail to the verdict, from the last lines that the test printed.
pub fn explain(mut verdict: Verdict, stdout: &str, stderr: &str) -> Verdict {
    let mut line_count = 1;
    if verdict.status.is_failure() {
        line_count = FAILURE_MESSAGE_LINES;
        verdict.detail = format!("{}\n{}", stdout.trim_end(), stderr.trim_end());
    }

    let best_stream_first = if verdict.cause == Some(Cause::Crash) {
        [stderr, stdout]
    } else {
        [stdout, stderr]
    };
    for stream in best_stream_first {
        if verdict.message.is_empty() {
            verdict.message = last_lines(stream, line_count);
        }
    }
    verdict
}

/// Joins the last lines, leaving out blank ones and those of piglit's own protocol.
fn last_lines(output: &str, count: usize) -> String {
    let mut lines: Vec<&str> = output
        .lines()
        .rev()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("PIGLIT:"))
        .take(count)
        .collect();
    lines.reverse();
    lines.join(" ")
}

/// Like [`explain`], for the streams as the XML has them.
pub fn explain_from_xml(verdict: Verdict, system_out: &str, system_err: &str) -> Verdict {
    let stdout = match system_out.split_once('\n') {
        Some((_command, printed)) => printed,
        None => "",
    };
    let stderr = match system_err.rsplit_once("\npid: ") {
        Some((printed, _process)) => printed,
        None => system_err,
    };
    explain(verdict, stdout, stderr)
}
