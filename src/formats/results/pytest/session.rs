//! What the console has shown of one pytest session. At the session's end, that is checked
//! against pytest's own totals.

use std::collections::VecDeque;
use std::mem::take;

use foldhash::{HashMap, HashSet};

use super::line::{LastLine, StatusWord};
use super::{LOST_WORKER_PHASE, Tests, bare_reason, failure, keep_worst, node_id};
use crate::formats::results::{Cases, Ending, FullReport, Result, Tally, Totals, Verdict, python};
use crate::formats::{IndexMap, text};
use crate::parity::Status;
use crate::parity::ingest::python_names::without_xdist_group;

const ADVICE: &str = "run pytest with -v, or upload the report of --junitxml too";
const PRINTED_PASS_ADVICE: &str = "run pytest without -s, or upload the report of --junitxml too";
/// Beyond this, traces are dropped and only their messages are kept.
const MAX_TRACE_BYTES: usize = 64 * 1024 * 1024;

const MAX_DASHES_IN_ID: usize = 8;

/// Where a verdict was printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    /// As the test ran.
    Live,
    InSummary,
}

/// A verdict that waits for its trace and message, which pytest prints at the session's end.
#[derive(Default)]
struct Pending {
    verdict: Verdict,
    was_shown_live: bool,
    is_in_summary: bool,
}

struct Trace {
    phase: &'static str,
    message: String,
    detail: String,
}

/// Traces by their heading. Tests of different modules may share one, and keep their order.
type Traces = HashMap<String, VecDeque<Trace>>;

#[derive(Default)]
pub struct Session {
    /// It began with `test session starts`, which `-q` leaves out.
    pub has_header: bool,
    pub is_xdist: bool,
    /// How many tests pytest said that it would run.
    pub selected: u64,
    pub skipped_modules: u64,
    /// Its verdicts are followed by progress marks.
    pub has_progress: bool,
    /// The tests whose verdict was lost in their output.
    pub without_verdict: HashSet<String>,
    /// The progress reached 100%.
    pub ran_all: bool,
    /// pytest's own words for why it stopped early.
    pub stop_reason: Option<String>,
    /// Tests were named as they ran.
    is_verbose: bool,
    passes: u64,
    skips: u64,
    live_failures: u64,
    failures_in_summary: u64,
    pending: IndexMap<String, Pending>,
    retried: HashSet<String>,
    /// The last test whose subtests the log does not show.
    test_with_hidden_subtests: String,
    /// Such tests that pytest calls passed, which it does even if all their subtests skip.
    doubtful_passes: Vec<String>,
    error_traces: Traces,
    failure_traces: Traces,
    trace_bytes: usize,
}

impl Session {
    /// Records a verdict that the log shows for a test.
    pub fn record(
        &mut self,
        tests: &mut Tests,
        id: &str,
        word: StatusWord,
        message: &str,
        shown: Shown,
    ) -> Result {
        // The summary of a verbose session repeats each verdict, and makes up for the lost ones.
        let mut is_repeat = false;
        if shown == Shown::Live {
            self.is_verbose = true;
            // A test with subtests is named several times, and may get its verdict only now.
            if matches!(word, StatusWord::Test(_)) && !self.without_verdict.is_empty() {
                self.without_verdict.remove(id);
            }
        } else if self.is_verbose {
            let was_lost = self.without_verdict.remove(id);
            is_repeat = !was_lost;
        }

        match word {
            StatusWord::Rerun => self.record_rerun(tests, id, shown),
            StatusWord::Subtest(Status::Passed) => Ok(()),
            StatusWord::Test(Status::Passed) if is_repeat => Ok(()),
            StatusWord::Test(Status::Passed) => self.record_pass(tests, id),
            StatusWord::Test(Status::Skipped) if node_id::path_end(id).is_none() => {
                tests.add_skipped_module(id, message)
            }
            StatusWord::Test(status @ (Status::Skipped | Status::Xfailed)) if !is_repeat => {
                self.skips += 1;
                tests.add(id, Verdict::new(status, None, bare_reason(message)))
            }
            // A repeated skip matters only under xdist, which gives reasons only in the summary.
            StatusWord::Test(Status::Skipped | Status::Xfailed) if !self.is_xdist => Ok(()),
            StatusWord::Test(status) | StatusWord::Subtest(status) => {
                if !status.is_failure() && !is_repeat {
                    self.skips += 1;
                }
                let verdict = Verdict::new(status, None, bare_reason(&text::message(message)));
                self.add_pending(tests, id, verdict, shown)
            }
        }
    }

    fn record_pass(&mut self, tests: &mut Tests, id: &str) -> Result {
        self.passes += 1;
        let has_skipped_subtest = self.pending.get(id).is_some_and(|pending| {
            matches!(pending.verdict.status, Status::Skipped | Status::Xfailed)
        });
        if has_skipped_subtest {
            return Ok(());
        }
        if id == self.test_with_hidden_subtests {
            self.doubtful_passes.push(id.to_owned());
            return tests.cases.charge_text(id.len());
        }
        self.add_pass(tests, id)
    }

    fn add_pass(&self, tests: &mut Tests, id: &str) -> Result {
        let mut verdict = Verdict::passed();
        verdict.retried = self.retried.contains(id);
        tests.add(id, verdict)
    }

    pub fn note_hidden_subtests(&mut self, id: &str) {
        id.clone_into(&mut self.test_with_hidden_subtests);
    }

    /// Splits the summary's `id - message` after the id of a test that was seen to fail. Such an
    /// id may hold a dash of its own.
    pub fn split_after_failed_test<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str)> {
        if self.pending.contains_key(text) {
            return Some((text, ""));
        }
        let dashes = text.match_indices(" - ").take(MAX_DASHES_IN_ID);
        dashes
            .map(|(start, dash)| (&text[..start], &text[start + dash.len()..]))
            .find(|(id, _message)| self.pending.contains_key(*id))
    }

    fn record_rerun(&mut self, tests: &mut Tests, id: &str, shown: Shown) -> Result {
        if shown == Shown::Live
            && let Some(pending) = self.pending.get_mut(id)
        {
            *pending = Pending::default();
        }
        self.retried.insert(id.to_owned());
        tests.cases.charge_text(id.len())
    }

    fn add_pending(
        &mut self,
        tests: &mut Tests,
        id: &str,
        verdict: Verdict,
        shown: Shown,
    ) -> Result {
        tests.cases.charge_text(id.len() + verdict.message.len())?;
        let pending = self.pending.entry(id.to_owned()).or_default();
        let failures = u64::from(verdict.status.is_failure());
        match shown {
            Shown::Live => {
                pending.was_shown_live = true;
                self.live_failures += failures;
            }
            Shown::InSummary => {
                pending.is_in_summary = true;
                self.failures_in_summary += failures;
            }
        }

        if verdict.status == pending.verdict.status && pending.verdict.message.is_empty() {
            pending.verdict = verdict;
        } else {
            keep_worst(&mut pending.verdict, verdict);
        }
        Ok(())
    }

    /// Keeps one trace of the sections `ERRORS` and `FAILURES`.
    pub fn add_trace(&mut self, tests: &mut Tests, heading: &str, mut detail: String) -> Result {
        let (phase, name) = phase_and_name(heading);
        if phase == "collect" {
            let verdict = Verdict::new(Status::Error, None, "");
            self.add_pending(tests, name, verdict, Shown::Live)?;
        }

        let message = text::message(&python::message_of(&detail));
        tests.cases.charge_text(name.len() + message.len())?;
        self.trace_bytes += detail.len();
        if self.trace_bytes > MAX_TRACE_BYTES {
            detail = String::new();
        }

        let traces = if phase == "call" {
            &mut self.failure_traces
        } else {
            &mut self.error_traces
        };
        traces.entry(name.to_owned()).or_default().push_back(Trace {
            phase,
            message,
            detail,
        });
        Ok(())
    }

    /// Ends the session. It has no totals if it broke off, or ran with `-qq`.
    pub fn end(mut self, tests: &mut Tests, totals: Option<LastLine>) -> Result {
        self.add_doubtful_passes(tests, totals.unwrap_or_default())?;
        let failures = self.add_pending_tests(tests, totals)?;
        let read = Tally {
            passed: self.passes,
            failed: match totals {
                Some(totals) => self
                    .live_failures
                    .max(self.failures_in_summary)
                    .min(totals.failed),
                None => failures,
            },
            skipped: self.skips + self.skipped_modules,
        };

        let cases = &mut tests.cases;
        self.totals(totals, read, cases).check(read, cases)?;
        if let Some(totals) = totals {
            cases.add_elapsed(totals.millis);
        }
        tests.end_session()
    }

    /// Adds the tests with hidden subtests. Skips that pytest counts and the log does not name
    /// are among those subtests.
    fn add_doubtful_passes(&mut self, tests: &mut Tests, counts: LastLine) -> Result {
        let ids = take(&mut self.doubtful_passes);
        let hidden_skips = counts
            .skipped
            .saturating_sub(self.skips + self.skipped_modules);
        let all_have_a_skip = hidden_skips > 0 && (ids.len() == 1 || counts.passed_subtests == 0);
        for id in &ids {
            if all_have_a_skip {
                tests.add(id, Verdict::skipped("A subtest was skipped"))?;
            } else {
                self.add_pass(tests, id)?;
            }
        }

        if hidden_skips == 0 || ids.is_empty() {
            return Ok(());
        }
        self.skips += hidden_skips;
        if !all_have_a_skip {
            let problem = "does not show which tests skipped their subtests; \
                           upload the report of --junitxml too";
            tests.cases.needs(FullReport::SameTests, problem)?;
        }
        Ok(())
    }

    /// Adds the tests that waited for the session's end. Returns how many of them failed.
    fn add_pending_tests(&mut self, tests: &mut Tests, totals: Option<LastLine>) -> Result<u64> {
        // A test can print what looks like a verdict, so a summary of all failures is trusted more.
        let has_full_summary =
            totals.is_some_and(|totals| self.failures_in_summary >= totals.failed);
        let mut failures = 0;
        for (id, pending) in take(&mut self.pending) {
            let status = pending.verdict.status;
            if status.is_failure() && (pending.is_in_summary || !has_full_summary) {
                failures += 1;
                self.add_failure(tests, &id, pending)?;
            } else if matches!(status, Status::Skipped | Status::Xfailed) {
                tests.add(&id, pending.verdict)?;
            }
        }
        Ok(failures)
    }

    fn reason_for_tests_left_out(&self) -> Option<&str> {
        let reason = self.stop_reason.as_deref()?;
        // `--maxfail` may be reached by the very last test.
        if self.ran_all && reason.contains("stopping after") {
            return None;
        }
        Some(reason)
    }

    /// Returns what pytest says about the session.
    fn totals(&self, last_line: Option<LastLine>, read: Tally, cases: &Cases) -> Totals {
        let ending = match (self.reason_for_tests_left_out(), last_line) {
            (Some(reason), _) if reason.contains("during collection") => {
                let error = python::first_collection_error(cases);
                Ending::Stopped(error.unwrap_or_else(|| reason.to_owned()))
            }
            (Some(reason), _) => Ending::Stopped(reason.to_owned()),
            (None, Some(_)) => Ending::Finished,
            (None, None) if self.has_header => Ending::BrokeOff,
            (None, None) => Ending::LeftTestsUnnamed,
        };
        let unnamed = match last_line {
            // A pass that goes on to fail in its teardown is named after all.
            Some(counts) => counts.passed.saturating_sub(read.passed + counts.failed),
            None => self.selected.saturating_sub(read.tests()),
        };
        let names_too_many = last_line.is_some_and(|counts| read.passed > counts.passed);
        let (full_report, advice) = if names_too_many {
            (FullReport::SameTests, PRINTED_PASS_ADVICE)
        } else {
            let report = FullReport::Tests {
                at_least: unnamed.max(1),
                millis: last_line.map(|counts| counts.millis),
            };
            (report, ADVICE)
        };
        Totals {
            runner: "pytest",
            passed: last_line.map(|counts| counts.passed),
            failed: last_line.map(|counts| counts.failed),
            skipped: last_line.map(|counts| counts.skipped),
            ending,
            full_report: Some(full_report),
            advice,
            ..Totals::default()
        }
    }

    /// Adds a failure or an error with its trace, if the log has one.
    fn add_failure(&mut self, tests: &mut Tests, id: &str, pending: Pending) -> Result {
        let mut verdict = pending.verdict;
        let is_error = verdict.status == Status::Error;
        let traces = if is_error {
            &mut self.error_traces
        } else {
            &mut self.failure_traces
        };
        let trace = traces
            .get_mut(&heading_of(id))
            .and_then(VecDeque::pop_front);
        if let Some(trace) = trace {
            return tests.add(id, failure(trace.phase, &trace.message, trace.detail));
        }

        if is_error {
            let (path, names) = id.split_once(node_id::SEPARATOR).unwrap_or((id, ""));
            let is_whole_file = names.is_empty();
            // The heading for a class that could not be collected names only its file.
            let trace_of_file = self.error_traces.get(path).and_then(VecDeque::front);
            if let Some(trace) = trace_of_file
                && (is_whole_file || !pending.was_shown_live)
            {
                return tests.add_uncollected(id, Status::Error, trace.detail.clone());
            }
            if is_whole_file {
                let detail = format!("E {}", verdict.message);
                return tests.add_uncollected(id, Status::Error, detail);
            }
        }

        if verdict.message.starts_with("worker '") {
            verdict = failure(LOST_WORKER_PHASE, &verdict.message, String::new());
        } else {
            python::refine(&mut verdict);
        }
        tests.add(id, verdict)
    }
}

/// Splits the heading of a trace into the phase that failed and the name of the test or file.
fn phase_and_name(heading: &str) -> (&'static str, &str) {
    if let Some(name) = heading.strip_prefix("ERROR at setup of ") {
        ("setup", name)
    } else if let Some(name) = heading.strip_prefix("ERROR at teardown of ") {
        ("teardown", name)
    } else if let Some(name) = heading.strip_prefix("ERROR collecting ") {
        ("collect", name)
    } else {
        ("call", heading)
    }
}

/// Returns how the heading of a trace names a test: `C.test_a` for `a.py::C::test_a`.
fn heading_of(id: &str) -> String {
    let (_path, names) = id.split_once(node_id::SEPARATOR).unwrap_or_default();
    let (_parent, name) = node_id::split(id).unwrap_or_default();
    let classes = names.strip_suffix(name).unwrap_or_default();
    classes.replace(node_id::SEPARATOR, ".") + without_xdist_group(name)
}
