//! pytest-json-report's file, read one test at a time.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    EXIT_OK, EXIT_TESTS_FAILED, LOST_WORKER_PHASE, Tests, bare_reason, ending_of_exit, failure,
    keep_worst, node_id,
};
use crate::formats::results::json::{self, JsonStream, Text, decode_output};
use crate::formats::results::{
    Cases, FileError, FullReport, Result, Tally, Totals, Verdict, python,
};
use crate::formats::source::Source;
use crate::formats::text;
use crate::parity::{Span, Status};

const SUBTEST_ADVICE: &str = "this report can lose a failed subtest; upload that of --junitxml too";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    total: u32,
    collected: u32,
    deselected: u32,
}

#[derive(Deserialize)]
struct Test<'a> {
    #[serde(borrow)]
    nodeid: Text<'a>,
    outcome: Text<'a>,
    setup: Option<Phase<'a>>,
    call: Option<Phase<'a>>,
    teardown: Option<Phase<'a>>,
    #[serde(rename = "???")]
    lost_worker: Option<Phase<'a>>,
}

#[derive(Deserialize)]
struct Phase<'a> {
    #[serde(borrow)]
    outcome: Text<'a>,
    duration: Option<&'a RawValue>,
    crash: Option<Crash<'a>>,
    /// The trace of a failure, or the place and reason of a skip.
    longrepr: Option<&'a RawValue>,
    stdout: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Crash<'a> {
    #[serde(borrow)]
    message: Option<&'a RawValue>,
}

/// What has been read of one report, or of several that were joined.
#[derive(Default)]
struct Report {
    tests: Tests,
    /// How many tests pytest meant to run, by its summary.
    selected: u64,
    /// How many tests it ran, by its summary.
    ran: u64,
    read: Tally,
    has_collection_error: bool,
    /// A test that seems to have passed, though one of its subtests may have failed.
    doubtful_pass: Option<String>,
    worst_exit_code: i64,
    /// When the report was written, in milliseconds since 1970.
    end_time: Option<i64>,
}

pub fn recognises(head: &str, _path: &str) -> bool {
    // The plugin's options leave out different keys.
    head.starts_with('{')
        && (has_keys(head, &["created", "exitcode", "root"])
            || has_keys(head, &["exitcode", "summary", "nodeid"])
            || has_keys(head, &["collectors", "nodeid", "outcome"]))
}

fn has_keys(head: &str, keys: &[&str]) -> bool {
    keys.iter().all(|key| head.contains(&format!("\"{key}\"")))
}

pub fn read(source: Source<'_>, cases: Cases) -> Result<Cases> {
    let mut report = Report {
        tests: Tests::new(cases),
        ..Report::default()
    };
    JsonStream::new(source).documents(|stream, key| report.read_member(stream, key))?;
    report.finish()
}

impl Report {
    fn read_member(&mut self, stream: &mut JsonStream<'_>, key: &str) -> Result {
        match key {
            "tests" => stream.list_of_records(|text| self.read_test(text))?,
            "collectors" => stream.list(|stream| self.read_collector(stream))?,
            "summary" => {
                let summary: Summary = stream.value()?;
                self.selected += u64::from(summary.collected.saturating_sub(summary.deselected));
                self.ran += u64::from(summary.total);
            }
            "duration" => {
                self.tests.cases.elapsed_millis = text::seconds_to_millis(stream.value()?)
            }
            "created" => {
                let seconds: f64 = stream.value()?;
                self.end_time = Some((seconds * 1000.0) as i64);
            }
            "exitcode" => {
                let exit_code = stream.value()?;
                self.worst_exit_code = self.worst_exit_code.max(exit_code);
                // Each of several joined reports has one exit code, before its tests.
                self.tests.end_session()?;
            }
            _ => stream.skip()?,
        }
        Ok(())
    }

    /// Reads the test that the text begins with, and returns its length.
    fn read_test(&mut self, text: &str) -> Result<usize> {
        let (test, length) = json::parse::<Test<'_>>(text)?;
        let mut verdict = test.verdict(&mut self.tests.cases);
        if verdict.status == Status::Passed && test.may_hide_failed_subtest() {
            self.look_for_failed_subtest(&test, &mut verdict);
        }
        self.read.add(verdict.status);
        self.tests.add(&test.nodeid, verdict)?;
        Ok(length)
    }

    /// pytest's lines about subtests end up in the test's output, unless it ran with `-s` or xdist.
    fn look_for_failed_subtest(&mut self, test: &Test<'_>, verdict: &mut Verdict) {
        let stdout = test.call.as_ref().and_then(|call| call.stdout);
        let output = stdout.map(RawValue::get).unwrap_or_default();
        if output.contains("SUBFAILED") {
            *verdict = Verdict::failed("A subtest failed").with_millis(verdict.millis);
            self.tests
                .cases
                .warn("it lacks the trace of a failed subtest, which --junitxml has");
        } else if output.contains("SUBSKIPPED") {
            *verdict = Verdict::skipped("A subtest was skipped").with_millis(verdict.millis);
        } else if !output.contains("SUBPASSED") && self.doubtful_pass.is_none() {
            self.doubtful_pass = Some(text::message(&test.nodeid));
        }
    }

    /// Reads the result of collecting a folder, module or class.
    ///
    /// It is read member by member, since it lists all its tests and may be too long for a record.
    fn read_collector(&mut self, stream: &mut JsonStream<'_>) -> Result {
        let mut id: Option<String> = None;
        let mut outcome: Option<String> = None;
        let mut longrepr: Option<Box<RawValue>> = None;
        stream.object(|stream, key| {
            match key {
                "nodeid" => id = stream.value()?,
                "outcome" => outcome = stream.value()?,
                "longrepr" => longrepr = stream.value()?,
                _ => stream.skip()?,
            }
            Ok(())
        })?;

        let (Some(id), Some(outcome)) = (id, outcome) else {
            let why = "is not valid: a collector lacks its `nodeid` or its `outcome`";
            return Err(FileError::Invalid(why.into()));
        };
        let status = match outcome.as_str() {
            "passed" => return Ok(()),
            "skipped" => Status::Skipped,
            _ => Status::Error,
        };
        self.has_collection_error |= status == Status::Error;
        let detail = decode_output(longrepr.as_deref());
        self.tests.add_uncollected(&id, status, detail)
    }

    /// Checks the tests that were read against pytest's own summary.
    fn finish(mut self) -> Result<Cases> {
        if self.worst_exit_code == EXIT_OK && self.ran == 0 && self.selected > 0 {
            return Err(FileError::unrelated(
                "lists tests that pytest collected and did not run",
            ));
        }
        self.tests.end_session()?;

        let mut cases = self.tests.cases;
        if let (Some(end), Some(millis)) = (self.end_time, cases.elapsed_millis) {
            let start = end.saturating_sub_unsigned(millis);
            cases.sessions[0].span = Some(Span { start, end });
        }

        let has_failed = self.worst_exit_code == EXIT_TESTS_FAILED;
        let mut totals = Totals {
            runner: "pytest",
            planned: Some(self.selected),
            tests: Some(self.ran.max(self.read.tests())),
            has_failed: has_failed && !self.has_collection_error,
            ending: ending_of_exit(self.worst_exit_code, &cases),
            full_report: Some(FullReport::SameTests),
            advice: SUBTEST_ADVICE,
            ..Totals::default()
        };
        if self.read.tests() < self.ran {
            totals.advice = "run pytest without --json-report-summary";
            totals.full_report = Some(FullReport::Tests {
                at_least: self.ran - self.read.tests(),
                millis: cases.elapsed_millis,
            });
        }
        totals.check(self.read, &mut cases)?;

        if has_failed && let Some(id) = self.doubtful_pass {
            let problem = format!("does not show whether {id} passed: {SUBTEST_ADVICE}");
            cases.needs(FullReport::SameTests, &problem)?;
        }
        python::check_some_test_ran(&mut cases)?;
        Ok(cases)
    }
}

impl Test<'_> {
    /// A test of unittest passes whatever its subtests do, and `outcome` is only the last one's.
    fn may_hide_failed_subtest(&self) -> bool {
        &*self.outcome == "subtests passed" && node_id::has_class(&self.nodeid)
    }

    /// Returns the test's verdict. Its phases come first, since its `outcome` is only that of
    /// the last try or subtest that did not pass.
    fn verdict(&self, cases: &mut Cases) -> Verdict {
        let mut verdict = self.verdict_of_phases(cases);
        let stated_status = match &*self.outcome {
            "failed" | "subtests failed" if !verdict.status.is_failure() => Status::Failed,
            "error" => Status::Error,
            "skipped" => Status::Skipped,
            "xfailed" => Status::Xfailed,
            _ if verdict.status != Status::Missed => return verdict,
            // `passed` is the default, which a test keeps if it is interrupted after its set-up.
            "passed" | "xpassed" if self.setup.is_none() => Status::Passed,
            _ => return Verdict::new(Status::Error, None, "The test never finished"),
        };
        let stated = Verdict::new(stated_status, None, "").with_millis(verdict.millis);
        keep_worst(&mut verdict, stated);
        verdict
    }

    /// Returns the worst verdict of the phases, with their total time. Its status is `Missed` if
    /// no phase decides anything.
    fn verdict_of_phases(&self, cases: &mut Cases) -> Verdict {
        let mut worst = Verdict {
            retried: &*self.outcome == "rerun",
            ..Verdict::default()
        };
        let mut seconds = 0.0;
        let phases = [
            ("setup", &self.setup),
            ("call", &self.call),
            ("teardown", &self.teardown),
            (LOST_WORKER_PHASE, &self.lost_worker),
        ];
        for (name, phase) in phases {
            let Some(phase) = phase else { continue };
            seconds += phase.seconds().unwrap_or_default();
            let verdict = match &*phase.outcome {
                "passed" if name == "call" => Verdict::passed(),
                "passed" | "rerun" => continue,
                "skipped" if &*self.outcome == "xfailed" => Verdict::new(Status::Xfailed, None, ""),
                "skipped" => phase.skip(),
                "failed" => phase.failure(name),
                unknown => cases.unknown_status(unknown),
            };
            keep_worst(&mut worst, verdict);
        }
        worst.with_millis(text::seconds_to_millis(seconds).unwrap_or_default())
    }
}

impl Phase<'_> {
    fn seconds(&self) -> Option<f64> {
        self.duration?.get().parse().ok()
    }

    fn skip(&self) -> Verdict {
        let reason = skip_reason(&decode_output(self.longrepr)).unwrap_or_default();
        Verdict::skipped(bare_reason(&reason))
    }

    fn failure(&self, phase_name: &str) -> Verdict {
        let trace = decode_output(self.longrepr);
        let message = match &self.crash {
            Some(crash) => decode_output(crash.message),
            None => without_worker_line(&trace).to_owned(),
        };
        failure(phase_name, &message, trace)
    }
}

/// Under xdist, a trace opens with a line about the worker.
fn without_worker_line(trace: &str) -> &str {
    match trace.split_once('\n') {
        Some((first_line, rest)) if first_line.starts_with("[gw") => rest,
        _ => trace,
    }
}

/// Returns the reason in a Python tuple such as `('a.py', 3, 'Skipped: no GPU')`.
fn skip_reason(tuple: &str) -> Option<String> {
    let (_, rest) = tuple.split_once("Skipped: ")?;
    let reason = rest.trim_end().strip_suffix(')')?;
    let reason = reason.strip_suffix(['\'', '"'])?;
    Some(python::unescape(reason))
}
