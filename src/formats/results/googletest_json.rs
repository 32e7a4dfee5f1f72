//! `--gtest_output=json`, read one test at a time.

use itertools::Itertools;
use regex::regex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::googletest_fail_fast::FailFastInReport;
use super::json::{self, JsonStream};
use super::{Cases, FileError, Result, Tally, Totals, Verdict, googletest};
use crate::formats::source::Source;
use crate::formats::text;
use crate::parity::Cause;

#[derive(Deserialize)]
struct Test {
    name: String,
    #[serde(default)]
    classname: String,
    status: Option<String>,
    #[serde(default)]
    result: String,
    time: Option<Box<RawValue>>,
    #[serde(default)]
    timestamp: String,
    #[serde(default)]
    failures: Vec<Message>,
    #[serde(default)]
    skipped: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    #[serde(alias = "failure")]
    message: String,
}

#[derive(Default)]
struct Report {
    cases: Cases,
    /// The name of the suite that is being read.
    suite: String,
    /// When the program started.
    timestamp: String,
    has_suites: bool,
    /// The count at the top of the report. Those of joined reports add up.
    counted_tests: Option<u64>,
    read: Tally,
    fail_fast: FailFastInReport,
    /// Some tests have only a name, as `--gtest_list_tests` writes them.
    has_listed_tests: bool,
}

pub fn recognises(head: &str, _path: &str) -> bool {
    if !head.starts_with('{') {
        return false;
    }
    if has_key(head, "tests") {
        let has_totals = has_key(head, "failures") && has_key(head, "disabled");
        if has_totals || has_key(head, "testsuites") {
            return true;
        }
    }
    // A report may break off just after its first key.
    regex!(r#"^\{+\s*"tests"[^}\[]*$"#).is_match(head)
}

fn has_key(head: &str, key: &str) -> bool {
    let quoted = format!("\"{key}\"");
    let mut after_each_match = head.split(&quoted).skip(1);
    after_each_match.any(|after| after.trim_start().starts_with(':'))
}

pub fn read(source: Source<'_>, cases: Cases) -> Result<Cases> {
    let mut report = Report {
        cases,
        ..Report::default()
    };
    let documents =
        JsonStream::new(source).documents(|stream, key| report.read_root_member(stream, key))?;

    let mut cases = report.cases;
    if report.has_listed_tests && cases.cases.is_empty() {
        return Err(googletest::only_a_list());
    }
    if !report.has_suites {
        return Err(FileError::unrelated("is JSON of another kind"));
    }

    let totals = Totals {
        runner: "googletest",
        tests: report.counted_tests,
        ..Totals::default()
    };
    totals.check(report.read, &mut cases)?;

    // Reports that were joined end to end have no one time.
    if documents != 1 {
        cases.elapsed_millis = None;
    }
    if let Some(millis) = cases.elapsed_millis {
        cases.sessions[0].span = text::span(&report.timestamp, millis, false);
    }
    Ok(cases)
}

impl Report {
    fn read_root_member(&mut self, stream: &mut JsonStream<'_>, key: &str) -> Result {
        match key {
            "time" => {
                let seconds: Box<RawValue> = stream.value()?;
                self.cases.elapsed_millis = json::millis(&seconds);
            }
            "tests" => {
                let count: Box<RawValue> = stream.value()?;
                if let Ok(count) = count.get().parse::<u32>() {
                    *self.counted_tests.get_or_insert(0) += u64::from(count);
                }
            }
            "timestamp" => self.timestamp = stream.value()?,
            "testsuites" => {
                self.has_suites = true;
                stream.list(|stream| self.read_suite(stream))?;
            }
            _ => stream.skip()?,
        }
        Ok(())
    }

    fn read_suite(&mut self, stream: &mut JsonStream<'_>) -> Result {
        stream.object(|stream, key| {
            match key {
                "name" => self.suite = stream.value()?,
                "timestamp" => {
                    let timestamp: String = stream.value()?;
                    self.fail_fast.start_suite(googletest::is_epoch(&timestamp));
                }
                "testsuite" => stream.list(|stream| self.add_test(stream.value()?))?,
                _ => stream.skip()?,
            }
            Ok(())
        })
    }

    fn add_test(&mut self, test: Test) -> Result {
        if test.status.is_none() && test.classname.is_empty() && test.failures.is_empty() {
            self.has_listed_tests = true;
            return Ok(());
        }

        let class = if test.classname.is_empty() {
            &self.suite
        } else {
            &test.classname
        };
        let parent = googletest::parent(class);
        let millis = test.time.as_deref().and_then(json::millis);
        let verdict = test
            .verdict(&mut self.cases)
            .with_millis(millis.unwrap_or_default());
        // An entry without a name holds a failure outside the tests.
        if !test.name.is_empty() {
            self.read.add(verdict.status);
        }
        let never_started = googletest::is_epoch(&test.timestamp);
        self.fail_fast
            .read_test(&verdict, never_started, &mut self.cases);
        googletest::add(&mut self.cases, parent, &test.name, verdict)
    }
}

impl Test {
    fn verdict(&self, cases: &mut Cases) -> Verdict {
        if let Some(first) = self.failures.first() {
            let mut messages = self.failures.iter().map(|failure| &failure.message);
            return Verdict::failed(&first.message).with_detail(messages.join("\n\n"));
        }

        let status = self.status.as_deref().unwrap_or_default();
        match (status, self.result.as_str()) {
            ("NOTRUN", _) | (_, "SUPPRESSED") => Verdict::skipped("").with_cause(Cause::Disabled),
            ("SKIPPED", _) | (_, "SKIPPED") => match self.skipped.first() {
                Some(reason) => Verdict::skipped(&reason.message),
                None => Verdict::skipped(""),
            },
            ("RUN", "COMPLETED") if googletest::is_epoch(&self.timestamp) => {
                googletest::never_started()
            }
            ("RUN", "COMPLETED" | "") => Verdict::passed(),
            ("RUN", unknown) | (unknown, _) => cases.unknown_status(unknown),
        }
    }
}
