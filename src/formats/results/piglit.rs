//! What piglit's JSON and its JUnit XML have in common. Tests are named as the XML names them.

use super::{Cases, Parent, Verdict, python};
use crate::parity::{Cause, Status};

/// Appends one level of a name. Dots would be taken for groups, and Jenkins reserves two words.
pub fn push_escaped(name: &mut String, level: &str) {
    for (index, piece) in level.split('.').enumerate() {
        name.extend([if index > 0 { "_" } else { "" }, piece]);
    }
    if matches!(level, "api" | "search") {
        name.push('_');
    }
}

/// Of the tests in a group such as `spec@arb_sync`.
pub fn parent(group: &str) -> Parent {
    let mut classname = "piglit".to_owned();
    for level in group.split('@') {
        classname.push('.');
        push_escaped(&mut classname, level);
    }
    python::parent(&classname, "", "")
}

pub fn verdict(status: &str, cases: &mut Cases) -> Verdict {
    let (status, cause) = match status {
        "pass" | "warn" | "dmesg-warn" => (Status::Passed, None),
        "skip" | "notrun" => (Status::Skipped, None),
        "fail" | "dmesg-fail" => (Status::Failed, None),
        "crash" | "abort" => (Status::Failed, Some(Cause::Crash)),
        "timeout" => (Status::Failed, Some(Cause::Timeout)),
        "incomplete" => {
            cases.incomplete =
                Some("has a test that never finished; go on with `piglit resume`".into());
            return Verdict::new(Status::Failed, Some(Cause::Crash), "Never finished");
        }
        unknown => return cases.unknown_status(unknown),
    };
    Verdict::new(status, cause, "")
}

/// Adds the reason, which is the last that the test printed.
pub fn explain(mut verdict: Verdict, out: &str, err: &str) -> Verdict {
    let is_failure = verdict.status.is_failure();
    let last_lines = |text: &str| {
        let lines = text
            .lines()
            .rev()
            .map(str::trim)
            .filter(|line| !line.is_empty() && !line.starts_with("PIGLIT:"));
        let lines = Vec::from_iter(lines.take(if is_failure { 3 } else { 1 }));
        (!lines.is_empty()).then(|| itertools::join(lines.iter().rev(), " "))
    };
    let streams = if verdict.cause == Some(Cause::Crash) {
        [err, out]
    } else {
        [out, err]
    };
    if verdict.message.is_empty() {
        verdict.message = streams.into_iter().find_map(last_lines).unwrap_or_default();
    }
    if is_failure {
        verdict.detail = format!("{}\n{}", out.trim_end(), err.trim_end());
    }
    verdict
}

/// As [`explain`], for the XML, which puts the command before one stream and the process's id after the other.
pub fn explain_from_xml(verdict: Verdict, out: &str, err: &str) -> Verdict {
    let out = out.split_once('\n').map_or("", |(_, printed)| printed);
    explain(
        verdict,
        out,
        err.rsplit_once("\npid: ")
            .map_or(err, |(printed, _)| printed),
    )
}
