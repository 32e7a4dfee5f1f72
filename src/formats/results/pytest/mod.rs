//! pytest's console output and its plugins' reports. All of them give the same tests and
//! verdicts as its JUnit XML.

pub mod json_report;
mod line;
mod log;
mod node_id;
pub mod ranks;
pub mod reportlog;
mod session;

use super::parents::Parents;
use super::{Cases, Ending, Parent, Result, Session, Verdict, python};
use crate::parity::{Cause, Status};

/// The phase in which pytest-xdist reports a worker that died. The XML calls it set-up.
const LOST_WORKER_PHASE: &str = "???";

const EXIT_OK: i64 = 0;
const EXIT_TESTS_FAILED: i64 = 1;
const EXIT_INTERRUPTED: i64 = 2;
const EXIT_INTERNAL_ERROR: i64 = 3;
const EXIT_USAGE_ERROR: i64 = 4;

/// Adds tests by their node ids.
#[derive(Default)]
struct Tests {
    cases: Cases,
    parents: Parents,
}

impl Tests {
    fn new(cases: Cases) -> Self {
        Self {
            cases,
            ..Self::default()
        }
    }

    fn add(&mut self, id: &str, verdict: Verdict) -> Result {
        let Some((parent_id, name)) = node_id::split(id) else {
            // A plugin may make a whole file one test.
            let parent = self.cases.parent(parent_as_in_xml(""));
            return self.cases.add(parent, &node_id::dotted(id), verdict);
        };
        let parent = self
            .parents
            .find(&mut self.cases, parent_id, || parent_as_in_xml(parent_id))?;
        python::add(&mut self.cases, parent, name, verdict)
    }

    /// Adds a module or class that was skipped as a whole, or could not be collected.
    fn add_uncollected(&mut self, id: &str, status: Status, detail: String) -> Result {
        let (classname, name) = match node_id::split(id) {
            Some((parent_id, name)) => (node_id::dotted(parent_id), name.to_owned()),
            None => (String::new(), node_id::dotted(id)),
        };
        let name = if name.is_empty() { "." } else { &name };
        let message = if status == Status::Skipped {
            python::COLLECTION_SKIPPED
        } else {
            python::COLLECTION_FAILURE
        };
        let verdict = Verdict::new(status, None, message).with_detail(detail);
        python::add_setup_failure(&mut self.cases, &classname, name, "", &verdict)?;
        Ok(())
    }

    /// Adds a module or class that was skipped as a whole, with the detail that the XML has.
    fn add_skipped_module(&mut self, id: &str, reason: &str) -> Result {
        let file_line_and_reason = format!("('', 0, '{reason}')");
        self.add_uncollected(id, Status::Skipped, file_line_and_reason)
    }

    /// Adds the test during which the process ended. That explains the absent tests of its file.
    fn add_crash(&mut self, id: &str, cause: Cause, message: &str, detail: String) -> Result {
        let verdict = Verdict::failed(message).with_cause(cause);
        self.add(id, verdict.with_detail(detail))?;
        if let Some(added) = self.cases.cases.last() {
            let fact = format!("the process ended in {id}");
            self.cases.add_suite_fact(added.parent, cause, &fact);
        }
        Ok(())
    }

    fn end_session(&mut self) -> Result {
        // Each session has a name of its own, so a test that is in two keeps its worst result.
        self.cases.begin_session(Session {
            name: self.cases.sessions.len() as u32,
            ..Session::default()
        });
        self.cases.charge_budget()
    }
}

fn parent_as_in_xml(parent_id: &str) -> Parent {
    python::parent(&node_id::dotted(parent_id), "", "pytest")
}

/// Returns the verdict for a phase of a test that failed, worded as in the XML.
fn failure(phase: &str, message: &str, detail: String) -> Verdict {
    let (status, message) = match phase {
        "call" => (Status::Failed, message.to_owned()),
        "teardown" => (
            Status::Error,
            format!("failed on teardown with \"{message}\""),
        ),
        _ => (Status::Error, format!("failed on setup with \"{message}\"")),
    };
    let mut verdict = Verdict::new(status, None, message).with_detail(detail);
    python::refine(&mut verdict);
    // These readers fold a test's phases into one entry, so the collector need not.
    verdict.in_teardown = false;
    verdict
}

/// Replaces `kept` if `new` is worse. Of a test's phases and subtests, the first worst decides.
fn keep_worst(kept: &mut Verdict, new: Verdict) {
    if new.status.severity() > kept.status.severity() {
        *kept = Verdict {
            retried: kept.retried,
            ..new
        };
    }
}

/// Returns a reason without the `Skipped: ` that pytest puts before it.
fn bare_reason(reason: &str) -> &str {
    reason.strip_prefix("Skipped: ").unwrap_or(reason)
}

/// Returns how a session ended, by pytest's exit status.
fn ending_of_exit(status: i64, cases: &Cases) -> Ending {
    let reason = match (status, python::first_collection_error(cases)) {
        (EXIT_INTERRUPTED, Some(error)) => error,
        (EXIT_INTERRUPTED, None) => "it was interrupted".into(),
        (EXIT_INTERNAL_ERROR, _) => "it had an internal error".into(),
        // pytest also exits so if the module of a test that was chosen by id fails to import.
        (EXIT_USAGE_ERROR, None) => "it refused its command line".into(),
        _ => return Ending::Finished,
    };
    Ending::Stopped(reason)
}
