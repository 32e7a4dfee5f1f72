//! What the console has shown of one pytest session, checked at its end against pytest's own totals.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::line::{self, Totals, Word};
use super::{Tests, failure, keep_worst, skipped, split};
use crate::formats::results::{Result, Verdict, python};
use crate::formats::{IndexMap, text};
use crate::parity::Status;
use crate::parity::display::{plural, thousands};
use crate::parity::ingest::python_names::without_xdist_group;

const ADVICE: &str = "run pytest with -v, or upload the report of --junitxml too";
/// Beyond this, traces are dropped and only their messages kept.
const MAX_TRACE_BYTES: usize = 64 << 20;

/// Where a verdict was printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    Live,
    InSummary,
}

/// A verdict that waits for its trace and message.
#[derive(Default)]
struct Held {
    verdict: Verdict,
    is_live: bool,
    is_in_summary: bool,
}

struct Trace {
    phase: &'static str,
    message: String,
    detail: String,
}

#[derive(Default)]
pub struct Session {
    pub has_header: bool,
    pub is_xdist: bool,
    pub selected: u64,
    pub skipped_modules: u64,
    pub has_progress: bool,
    /// Tests whose verdict was lost in their output.
    pub without_verdict: HashSet<String>,
    /// The progress reached 100%.
    pub ran_all: bool,
    /// pytest's own words for why it stopped early.
    pub stopped: Option<String>,
    is_verbose: bool,
    passes: u64,
    skips: u64,
    /// By [`Shown`].
    failures: [u64; 2],
    held: IndexMap<String, Held>,
    retried: HashSet<String>,
    /// By whether it is an error's, and by heading. Modules may share a heading, and keep their order.
    traces: HashMap<(bool, String), VecDeque<Trace>>,
    trace_bytes: usize,
}

impl Session {
    pub fn record(
        &mut self,
        tests: &mut Tests,
        id: &str,
        word: Word,
        message: &str,
        shown: Shown,
    ) -> Result {
        let is_repeat =
            self.is_verbose && shown == Shown::InSummary && !self.without_verdict.remove(id);
        self.is_verbose |= shown == Shown::Live;
        match word {
            Word::Rerun => {
                if shown == Shown::Live
                    && let Some(held) = self.held.get_mut(id)
                {
                    *held = Held::default();
                }
                self.retried.insert(id.to_owned());
                tests.cases.charge_text(id.len())
            }
            Word::Subtest(Status::Passed) => Ok(()),
            Word::Test(Status::Passed) if is_repeat => Ok(()),
            Word::Test(Status::Passed) => {
                self.passes += 1;
                tests.add(
                    id,
                    Verdict {
                        retried: !self.retried.is_empty() && self.retried.contains(id),
                        ..Verdict::passed()
                    },
                )
            }
            Word::Test(Status::Skipped) if line::path_end(id).is_none() => {
                tests.add_uncollected(id, Status::Skipped, format!("('', 0, '{message}')"))
            }
            // xdist gives reasons only in the summary.
            Word::Test(Status::Skipped | Status::Xfailed) if is_repeat && !self.is_xdist => Ok(()),
            Word::Test(status @ (Status::Skipped | Status::Xfailed)) if !is_repeat => {
                self.skips += 1;
                tests.add(
                    id,
                    Verdict {
                        status,
                        ..skipped(message)
                    },
                )
            }
            Word::Test(status) | Word::Subtest(status) => {
                self.failures[shown as usize] += u64::from(status.is_failure());
                self.skips += u64::from(!status.is_failure() && !is_repeat);
                self.hold(
                    tests,
                    id,
                    Verdict {
                        status,
                        ..skipped(&text::message(message))
                    },
                    shown,
                )
            }
        }
    }

    fn hold(&mut self, tests: &mut Tests, id: &str, verdict: Verdict, shown: Shown) -> Result {
        tests.cases.charge_text(id.len() + verdict.message.len())?;
        let held = self.held.entry(id.to_owned()).or_default();
        held.is_live |= shown == Shown::Live;
        held.is_in_summary |= shown == Shown::InSummary;
        if verdict.status == held.verdict.status && held.verdict.message.is_empty() {
            held.verdict = verdict;
        } else {
            keep_worst(&mut held.verdict, verdict);
        }
        Ok(())
    }

    /// Takes one entry of the sections `ERRORS` and `FAILURES`.
    pub fn add_trace(&mut self, tests: &mut Tests, heading: &str, mut detail: String) -> Result {
        let openings = [
            ("ERROR at setup of ", "setup"),
            ("ERROR at teardown of ", "teardown"),
            ("ERROR collecting ", "collect"),
        ];
        let error = openings
            .iter()
            .find_map(|(opening, phase)| Some((heading.strip_prefix(opening)?, *phase)));
        let (heading, phase) = error.unwrap_or((heading, "call"));
        if phase == "collect" {
            self.failures[Shown::Live as usize] += 1;
            self.hold(
                tests,
                heading,
                Verdict::new(Status::Error, None, ""),
                Shown::Live,
            )?;
        }
        let message = text::message(&python::message_of(&detail));
        tests.cases.charge_text(heading.len() + message.len())?;
        self.trace_bytes += detail.len();
        if self.trace_bytes > MAX_TRACE_BYTES {
            detail = String::new();
        }
        self.traces
            .entry((error.is_some(), heading.to_owned()))
            .or_default()
            .push_back(Trace {
                phase,
                message,
                detail,
            });
        Ok(())
    }

    /// `totals` are absent if the session broke off, or ran with `-qq`.
    pub fn end(mut self, tests: &mut Tests, totals: Option<Totals>) -> Result {
        let [live, in_summary] = self.failures;
        // Tests can print what looks like a verdict. A summary that names every failure is the better witness.
        let has_full_summary = totals.is_some_and(|totals| in_summary >= totals.failed);
        let mut named = self.passes + self.skips;
        for (id, held) in std::mem::take(&mut self.held) {
            if held.verdict.status.is_failure() && (held.is_in_summary || !has_full_summary) {
                named += 1;
                self.add_failure(tests, &id, held)?;
            } else if matches!(held.verdict.status, Status::Skipped | Status::Xfailed) {
                tests.add(&id, held.verdict)?;
            }
        }
        let cases = &mut tests.cases;
        if let Some(why) = self
            .stopped
            .filter(|why| !(self.ran_all && why.contains("stopping after")))
        {
            cases.incomplete = Some(format!(
                "shows that pytest stopped before every test had run: {why}"
            ));
        } else if let Some(Totals {
            passed,
            failed,
            skipped,
            millis,
        }) = totals
        {
            let passes = passed.saturating_sub(self.passes);
            let unnamed = passes + failed.saturating_sub(live.max(in_summary));
            let skips = skipped.saturating_sub(self.skips + self.skipped_modules);
            if unnamed > 0 {
                let problem = format!(
                    "does not name {} of its results; {ADVICE}",
                    thousands(unnamed)
                );
                // A pass that goes on to fail in its teardown is named after all.
                cases.leave_unnamed(passes.saturating_sub(failed), millis, problem);
            } else if skips > 0 {
                cases.warn(&format!(
                    "it does not name {}, which will show as missed; {ADVICE}",
                    plural(skips, "skipped test")
                ));
            } else if self.passes > passed {
                cases.warn("it shows more passes than pytest counted, so tests printed some; run pytest without -s");
            }
        } else if self.has_header {
            let problem = "is truncated: a pytest session breaks off before its totals";
            cases.leave_unnamed(self.selected.saturating_sub(named), None, problem.into());
        } else {
            cases.leave_unnamed(
                1,
                None,
                format!("has no totals, and may not name every test; {ADVICE}"),
            );
        }
        if let Some(millis) = totals.and_then(|totals| totals.millis) {
            // Sessions in one log came one after the other.
            *cases.elapsed_millis.get_or_insert(0) += millis;
        }
        tests.end_session()
    }

    fn add_failure(&mut self, tests: &mut Tests, id: &str, held: Held) -> Result {
        let Verdict {
            status, message, ..
        } = held.verdict;
        let is_error = status == Status::Error;
        let (path, names) = line::path_end(id).map_or((id, ""), |at| (&id[..at], &id[at + 2..]));
        let name = split(id).map_or("", |(_, name)| name);
        let classes = names.strip_suffix(name).unwrap_or_default();
        let heading = classes.replace("::", ".") + without_xdist_group(name);
        let trace = self
            .traces
            .get_mut(&(is_error, heading))
            .and_then(VecDeque::pop_front);
        // The heading of a class that could not be collected names only its file.
        let of_file = self
            .traces
            .get(&(true, path.to_owned()))
            .and_then(VecDeque::front);
        if is_error && trace.is_none() && (names.is_empty() || !held.is_live && of_file.is_some()) {
            let detail =
                of_file.map_or_else(|| format!("E {message}"), |trace| trace.detail.clone());
            return tests.add_uncollected(id, status, detail);
        }
        let verdict = match trace {
            Some(trace) => failure(trace.phase, &trace.message, trace.detail),
            None if message.starts_with("worker '") => failure("???", &message, String::new()),
            None => {
                let mut verdict = Verdict::new(status, None, message);
                python::refine(&mut verdict);
                verdict
            }
        };
        tests.add(id, verdict)
    }
}
