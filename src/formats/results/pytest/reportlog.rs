//! pytest-reportlog's file: a line of JSON for each phase of each test.

use std::mem::take;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{EXIT_TESTS_FAILED, Tests, bare_reason, ending_of_exit, failure, keep_worst};
use crate::formats::results::json::{self, JsonStream, Text, decode_output};
use crate::formats::results::{
    Cases, Ending, FileError, FullReport, PROCESS_DIED, Result, Tally, Totals, Verdict, python,
};
use crate::formats::source::Source;
use crate::formats::{IndexMap, text};
use crate::parity::{Cause, Status};

/// More tests than this seldom run at once, so further ones count against the limits.
const USUAL_RUNNING: usize = 256;

/// One line of the file.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Report<'a> {
    #[serde(borrow, rename = "$report_type")]
    kind: Text<'a>,
    nodeid: Option<Text<'a>>,
    /// The phase: `setup`, `call` or `teardown`.
    when: Option<Text<'a>>,
    outcome: Text<'a>,
    duration: f64,
    /// The exception of a failure, or the file, line and reason of a skip.
    longrepr: Option<&'a RawValue>,
    /// The reason, if the test was expected to fail.
    wasxfail: Option<Text<'a>>,
    exitstatus: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Exception {
    reprcrash: Option<Location>,
    reprtraceback: Traceback,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Traceback {
    reprentries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    data: Frame,
}

#[derive(Deserialize)]
struct Frame {
    lines: Vec<String>,
    reprfileloc: Option<Location>,
}

#[derive(Deserialize)]
struct Location {
    path: String,
    lineno: i64,
    message: String,
}

/// What the phases of a test have shown so far.
#[derive(Default)]
struct RunningTest {
    verdict: Verdict,
    seconds: f64,
}

#[derive(Default)]
struct Log {
    tests: Tests,
    /// The tests whose teardown is yet to come, by node id.
    running: IndexMap<String, RunningTest>,
    /// A session has begun, and has not finished.
    is_in_session: bool,
    exit_status: i64,
    read: Tally,
}

struct Failure {
    message: String,
    trace: String,
}

pub fn recognises(head: &str, _path: &str) -> bool {
    head.starts_with('{') && head.contains("\"$report_type\"")
}

pub fn read(source: Source<'_>, cases: Cases) -> Result<Cases> {
    let mut log = Log {
        tests: Tests::new(cases),
        ..Log::default()
    };
    let result = JsonStream::new(source).records(|text| {
        let (report, length) = json::parse(text)?;
        if log.running.len() > USUAL_RUNNING {
            log.tests.cases.charge_text(length)?;
        }
        log.add(&report)?;
        Ok(length)
    });
    match result {
        Ok(()) => {}
        Err(FileError::Truncated { .. }) => log.is_in_session = true,
        Err(error) => return Err(error),
    }
    log.end_session()?;
    python::check_some_test_ran(&mut log.tests.cases)?;
    Ok(log.tests.cases)
}

impl Log {
    fn add(&mut self, report: &Report<'_>) -> Result {
        let id = report.nodeid.as_deref().unwrap_or_default();
        match &*report.kind {
            "TestReport" | "SubTestReport" => self.add_phase(id, report)?,
            "CollectReport" => self.add_collection(id, report)?,
            "SessionStart" => {
                self.end_session()?;
                self.is_in_session = true;
            }
            "SessionFinish" => {
                self.exit_status = report.exitstatus;
                self.is_in_session = false;
            }
            _ => {}
        }
        Ok(())
    }

    fn add_collection(&mut self, id: &str, report: &Report<'_>) -> Result {
        match &*report.outcome {
            "passed" => Ok(()),
            "skipped" => self.tests.add_skipped_module(id, &report.skip_reason()),
            _ => {
                let trace = report.failure().trace;
                self.read.add(Status::Error);
                self.tests.add_uncollected(id, Status::Error, trace)
            }
        }
    }

    /// Adds a phase to its test, and adds the test once its last phase is over.
    fn add_phase(&mut self, id: &str, report: &Report<'_>) -> Result {
        self.is_in_session = true;
        let index = match self.running.get_index_of(id) {
            Some(index) => index,
            None => {
                self.running.insert(id.to_owned(), RunningTest::default());
                self.running.len() - 1
            }
        };
        let test = &mut self.running[index];
        test.add_phase(report, &mut self.tests.cases);

        let has_more_phases = matches!(report.phase(), "setup" | "call");
        // A try that will be run again has a teardown too, and no verdict.
        let has_verdict = test.verdict.status != Status::Missed;
        if has_more_phases || !has_verdict {
            return Ok(());
        }
        let Some((_, test)) = self.running.swap_remove_index(index) else {
            return Ok(());
        };
        let millis = text::seconds_to_millis(test.seconds).unwrap_or_default();
        self.read.add(test.verdict.status);
        self.tests.add(id, test.verdict.with_millis(millis))
    }

    fn end_session(&mut self) -> Result {
        // Under xdist several tests are running, and there is no telling which one crashed.
        let is_to_blame = self.is_in_session && self.running.len() == 1;
        for (id, test) in take(&mut self.running) {
            if is_to_blame && !test.verdict.status.is_failure() {
                self.tests
                    .add_crash(&id, Cause::Crash, PROCESS_DIED, String::new())?;
            } else if test.verdict.status != Status::Missed {
                self.read.add(test.verdict.status);
                self.tests.add(&id, test.verdict)?;
            }
        }

        let exit_status = take(&mut self.exit_status);
        let mut totals = Totals {
            runner: "pytest",
            has_failed: exit_status == EXIT_TESTS_FAILED,
            ending: ending_of_exit(exit_status, &self.tests.cases),
            full_report: Some(FullReport::SameTests),
            advice: "upload the report of --junitxml too",
            ..Totals::default()
        };
        if self.is_in_session {
            totals.ending = Ending::BrokeOff;
            totals.full_report = Some(FullReport::Tests {
                at_least: 1,
                millis: None,
            });
        }
        totals.check(take(&mut self.read), &mut self.tests.cases)?;
        self.tests.end_session()
    }
}

impl RunningTest {
    fn add_phase(&mut self, report: &Report<'_>, cases: &mut Cases) {
        // A subtest's time is part of its test's.
        if &*report.kind == "TestReport" {
            self.seconds += report.duration;
        }

        let verdict = match &*report.outcome {
            "passed" if report.phase() == "call" => Verdict::passed(),
            "passed" => return,
            "rerun" => {
                *self = Self::default();
                self.verdict.retried = true;
                return;
            }
            "skipped" => match report.wasxfail.as_deref() {
                Some(reason) => {
                    Verdict::new(Status::Xfailed, None, reason.trim_start_matches("reason: "))
                }
                None => Verdict::skipped(bare_reason(&report.skip_reason())),
            },
            "failed" => {
                let Failure { message, trace } = report.failure();
                failure(report.phase(), &message, trace)
            }
            unknown => cases.unknown_status(unknown),
        };
        keep_worst(&mut self.verdict, verdict);
    }
}

impl Report<'_> {
    fn phase(&self) -> &str {
        self.when.as_deref().unwrap_or_default()
    }

    fn skip_reason(&self) -> String {
        let Some(longrepr) = self.longrepr else {
            return String::new();
        };
        match serde_json::from_str::<[&RawValue; 3]>(longrepr.get()) {
            Ok([_file, _line, reason]) => decode_output(Some(reason)),
            Err(_) => decode_output(Some(longrepr)),
        }
    }

    /// Reads a failure, which has either an exception or plain text.
    fn failure(&self) -> Failure {
        if let Some(longrepr) = self.longrepr
            && let Ok(exception) = serde_json::from_str::<Exception>(longrepr.get())
        {
            let message = exception.reprcrash.map(|crash| crash.message);
            return Failure {
                message: message.unwrap_or_default(),
                trace: exception.reprtraceback.to_text(),
            };
        }
        let text = decode_output(self.longrepr);
        Failure {
            message: text.clone(),
            trace: text,
        }
    }
}

impl Traceback {
    fn to_text(&self) -> String {
        let mut text = String::new();
        for Entry { data: frame } in &self.reprentries {
            if let Some(place) = &frame.reprfileloc {
                text += &format!("{}:{}: {}\n", place.path, place.lineno, place.message);
            }
            for line in &frame.lines {
                text.push_str(line.trim_end());
                text.push('\n');
            }
        }
        text
    }
}
