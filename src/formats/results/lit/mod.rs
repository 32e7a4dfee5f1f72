//! LLVM's lit. Its JSON and its console output give each test the identity that it has in lit's XML.

pub mod json;
pub mod log;

use super::parents::Parents;
use super::{Cases, Result, Verdict, python};
use crate::parity::{Cause, Status};

const STOPPED: &str = "shows that lit stopped before every test had run";

/// True for `suite.folder`, in which lit leaves no other dot.
pub fn is_classname(classname: &str, suite: &str) -> bool {
    classname
        .split_once('.')
        .is_some_and(|(start, folder)| start == suite && !folder.contains('.'))
}

pub fn refine_xml(cases: &mut Cases, verdict: Verdict) -> Verdict {
    if verdict.status == Status::Skipped && verdict.message == "User interrupt" {
        cases.incomplete = Some(STOPPED.into());
    }
    if verdict.status.is_failure() && !verdict.detail.is_empty() {
        return Verdict {
            millis: verdict.millis,
            ..failure(verdict.status, verdict.cause, verdict.detail)
        };
    }
    verdict
}

/// The output opens with the exit code, so a tool's first error says more.
fn failure(status: Status, cause: Option<Cause>, output: String) -> Verdict {
    let timeout = output
        .lines()
        .take(3)
        .find(|line| line.contains("Reached timeout of "));
    let error = || {
        output
            .lines()
            .find(|line| line.contains("error: ") && !line.starts_with("# error: "))
    };
    let message = timeout
        .or_else(error)
        .or_else(|| output.trim_start().lines().next())
        .unwrap_or_default();
    let verdict = Verdict::new(
        status,
        timeout.map(|_| Cause::Timeout).or(cause),
        message.trim_start_matches("# | "),
    );
    Verdict {
        detail: output,
        ..verdict
    }
}

/// `output` is called only for a result that it explains.
fn verdict(cases: &mut Cases, code: &str, output: impl FnOnce() -> String) -> Verdict {
    match code {
        "PASS" | "FIXED" => Verdict::passed(),
        "FLAKYPASS" => Verdict {
            retried: true,
            ..Verdict::passed()
        },
        "XFAIL" => Verdict::new(Status::Xfailed, None, ""),
        "UNSUPPORTED" | "SKIPPED" | "EXCLUDED" => {
            let mut reason = output();
            // The XML's words, so that one reason is one group.
            const OPENING: &str = "Test requires the following unavailable features";
            if reason.starts_with(OPENING) {
                reason.replace_range(..OPENING.len(), "Missing required feature(s)");
            }
            Verdict::new(Status::Skipped, None, reason)
        }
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

/// Adds the test `suite :: folder/file`.
fn add(cases: &mut Cases, parents: &mut Parents, test: &str, verdict: Verdict) -> Result {
    let path = memchr::memchr_iter(b':', test.as_bytes())
        .find(|&at| test[at..].starts_with(":: "))
        .map_or(0, |at| at + 3);
    let name_at = memchr::memrchr(b'/', &test.as_bytes()[path..]).map_or(path, |at| path + at + 1);
    let parent = parents.find(cases, &test[..name_at], || {
        let suite = test[..path].trim_end_matches(" :: ").replace('.', "-");
        let folder = test[path..name_at].trim_end_matches('/').replace('.', "_");
        python::parent(
            &format!(
                "{suite}.{}",
                if folder.is_empty() { &suite } else { &folder }
            ),
            "",
            "",
        )
    })?;
    cases.add(parent, &test[name_at..], verdict)
}
