//! pytest's console output and its plugins' reports. All give the tests and verdicts of its JUnit XML.

pub mod json_report;
mod line;
pub mod log;
pub mod reportlog;
mod session;

use memchr::{memchr, memrchr};

use super::parents::Parents;
use super::{Cases, Result, Session, Verdict, python};
use crate::parity::{Cause, Status};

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
        let Some((owner, name)) = split(id) else {
            // A plugin may make a whole file one test.
            let parent = self.cases.parent(python::parent("", "", "pytest"));
            return self.cases.add(parent, &dotted(id), verdict);
        };
        let parent = self.parents.find(&mut self.cases, owner, || {
            python::parent(&dotted(owner), "", "pytest")
        })?;
        python::add(&mut self.cases, parent, name, verdict)
    }

    /// Adds a module or class that was skipped as a whole, or could not be collected.
    fn add_uncollected(&mut self, id: &str, status: Status, detail: String) -> Result {
        let (classname, name) = split(id).map_or((String::new(), dotted(id)), |(owner, name)| {
            (dotted(owner), name.into())
        });
        let name = if name.is_empty() { "." } else { &name };
        let message = if status == Status::Skipped {
            "collection skipped"
        } else {
            "collection failure"
        };
        let entry = Verdict {
            detail,
            ..Verdict::new(status, None, message)
        };
        python::add_setup_failure(&mut self.cases, &classname, name, "", &entry).map(drop)
    }

    /// The process ended during this test, so the rest of its file is absent too.
    fn add_crash(&mut self, id: &str, cause: Cause, message: &str, detail: String) -> Result {
        self.add(
            id,
            Verdict {
                detail,
                ..Verdict::new(Status::Failed, Some(cause), message)
            },
        )?;
        let Some(parent) = self.cases.cases.last().map(|case| case.parent) else {
            return Ok(());
        };
        self.cases
            .add_fact(parent, false, cause, &format!("the process ended in {id}"));
        Ok(())
    }

    fn end_session(&mut self) -> Result {
        // With names of their own, sessions that are no retry give the worst result.
        self.cases.begin_session(Session {
            name: self.cases.session + 1,
            ..Session::default()
        });
        self.cases.charge_budget()
    }
}

/// `a.py::C::t[x::y]` as `a.py::C` and `t[x::y]`.
fn split(id: &str) -> Option<(&str, &str)> {
    let path_end = line::path_end(id)?;
    let end = memchr(b'[', &id.as_bytes()[path_end..]).map_or(id.len(), |at| path_end + at);
    let last = memrchr(b':', &id.as_bytes()[..end])?;
    let at = if id[..last].ends_with(':') {
        last - 1
    } else {
        id[..end].rfind("::")?
    };
    Some((&id[..at], &id[at + 2..]))
}

/// `a/b.py::C` as the XML's `a.b.C`. The console's paths begin at the working folder, and may lead out of it.
fn dotted(id: &str) -> String {
    let (path, classes) = id.split_at(line::path_end(id).unwrap_or(id.len()));
    let path = path.replace('\\', "/");
    let path = path.trim_start_matches("../");
    path.strip_suffix(".py").unwrap_or(path).replace('/', ".") + &classes.replace("::", ".")
}

/// A phase of a test that failed. The phase of a killed xdist worker is `???`, which the XML calls set-up.
fn failure(phase: &str, message: &str, detail: String) -> Verdict {
    let (status, message) = match phase {
        "call" => (Status::Failed, message.to_owned()),
        "teardown" => (
            Status::Error,
            format!("failed on teardown with \"{message}\""),
        ),
        _ => (Status::Error, format!("failed on setup with \"{message}\"")),
    };
    let mut verdict = Verdict {
        detail,
        ..Verdict::new(status, None, message)
    };
    python::refine(&mut verdict);
    // The phases are folded here, so the collector must not take this for a second entry.
    Verdict {
        in_teardown: false,
        ..verdict
    }
}

/// The worst of a test's phases and subtests decides, and of equals the first.
fn keep_worst(kept: &mut Verdict, other: Verdict) {
    if other.status.severity() > kept.status.severity() {
        *kept = Verdict {
            retried: kept.retried,
            ..other
        };
    }
}

fn skipped(reason: &str) -> Verdict {
    Verdict::new(
        Status::Skipped,
        None,
        reason.strip_prefix("Skipped: ").unwrap_or(reason),
    )
}

/// Why a run with this exit status is not whole.
fn problem_of_exit(status: i64) -> Option<&'static str> {
    match status {
        2 => Some("shows that pytest was interrupted before every test had run"),
        3 => Some(python::INTERNAL_ERROR),
        4 => Some("shows that pytest refused its command line"),
        _ => None,
    }
}
