//! pytest-reportlog's file: a line of JSON for each phase of each test.

use std::fmt::Write;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Tests, failure, keep_worst, problem_of_exit, skipped};
use crate::formats::results::json_stream::{self, Plain, Text, string};
use crate::formats::results::{Cases, FileError, PROCESS_DIED, Result, Verdict};
use crate::formats::source::Source;
use crate::formats::{IndexMap, text};
use crate::parity::{Cause, Status};

/// More tests than this seldom run at once, so further ones count against the limits.
const USUAL_RUNNING: usize = 256;

pub fn recognises(head: &str, _path: &str) -> bool {
    head.starts_with('{') && head.contains("\"$report_type\"")
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Report<'a> {
    #[serde(borrow, rename = "$report_type")]
    kind: Text<'a>,
    nodeid: Option<Text<'a>>,
    when: Option<Text<'a>>,
    outcome: Text<'a>,
    duration: f64,
    longrepr: Option<&'a RawValue>,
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

#[derive(Default)]
struct Log {
    tests: Tests,
    /// Tests whose teardown is yet to come, with their verdict and seconds so far.
    running: IndexMap<String, (Verdict, f64)>,
    is_open: bool,
}

pub fn read(mut source: Source<'_>, cases: Cases) -> Result<Cases> {
    let mut log = Log {
        tests: Tests::new(cases),
        ..Log::default()
    };
    let read = json_stream::records(&mut source, |text| {
        let mut add = |(report, length): &(Report<'_>, usize)| {
            if log.running.len() > USUAL_RUNNING {
                log.tests.cases.charge_text(*length)?;
            }
            log.add(report).map(|()| *length)
        };
        match &plain_phase(text) {
            Some(plain) => add(plain),
            None => add(&json_stream::value(text)?),
        }
    });
    match read {
        Err(FileError::Truncated { .. }) => log.is_open = true,
        other => other?,
    }
    log.end_session()?;
    Ok(log.tests.cases)
}

/// Nearly every line is a phase that passed or was skipped, and printed nothing. Most of its text need not be parsed.
fn plain_phase(text: &str) -> Option<(Report<'_>, usize)> {
    static OUTCOME: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#"outcome": ""#));
    static ID: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#"nodeid": ""#));
    let line = json_stream::short_line(text)?;
    let mut plain = Plain(&line[OUTCOME.find(line.as_bytes())?..]);
    let outcome = plain.string(r#"outcome": ""#)?;
    plain.expect(r#", "longrepr": "#)?;
    let mut longrepr = None;
    if &*outcome == "skipped" && plain.0.starts_with('[') {
        longrepr = Some(plain.value()?);
    } else {
        plain.expect("null").filter(|()| &*outcome == "passed")?;
    }
    let when = Some(plain.string(r#", "when": ""#)?);
    let duration = plain.number(r#", "user_properties": [], "sections": [], "duration": "#)?;
    // Older versions of pytest put the id first.
    let id = line
        .strip_prefix("{\"")
        .filter(|rest| rest.starts_with("nodeid"));
    let nodeid = Some(
        Plain(id.or_else(|| Some(&plain.0[ID.find(plain.0.as_bytes())?..]))?)
            .string(r#"nodeid": ""#)?,
    );
    if !line.ends_with(r#""$report_type": "TestReport"}"#)
        && (!line.ends_with('}') || plain.0.contains("SubTestReport"))
    {
        return None;
    }
    let kind = Text("TestReport".into());
    Some((
        Report {
            kind,
            nodeid,
            when,
            outcome,
            duration,
            longrepr,
            wasxfail: None,
            exitstatus: 0,
        },
        line.len(),
    ))
}

impl Log {
    fn add(&mut self, report: &Report<'_>) -> Result {
        let id = report.nodeid.as_deref().unwrap_or_default();
        match (&*report.kind, &*report.outcome) {
            ("TestReport" | "SubTestReport", _) => self.add_phase(id, report)?,
            ("CollectReport", "passed") => {}
            ("CollectReport", "skipped") => {
                let tuple = format!("('', 0, '{}')", skip_reason(report.longrepr));
                self.tests.add_uncollected(id, Status::Skipped, tuple)?;
            }
            ("CollectReport", _) => {
                self.tests
                    .add_uncollected(id, Status::Error, explain(report.longrepr).1)?
            }
            ("SessionStart", _) => {
                self.end_session()?;
                self.is_open = true;
            }
            ("SessionFinish", _) => {
                if let Some(problem) = problem_of_exit(report.exitstatus) {
                    self.tests.cases.incomplete = Some(problem.into());
                }
                self.is_open = false;
            }
            _ => {}
        }
        Ok(())
    }

    fn add_phase(&mut self, id: &str, report: &Report<'_>) -> Result {
        self.is_open = true;
        let phase = report.when.as_deref().unwrap_or_default();
        let at = self
            .running
            .get_index_of(id)
            .unwrap_or_else(|| self.running.insert_full(id.into(), Default::default()).0);
        let (verdict, seconds) = &mut self.running[at];
        // A subtest's time is part of its test's.
        *seconds += if &*report.kind == "TestReport" {
            report.duration
        } else {
            0.0
        };
        match (&*report.outcome, report.wasxfail.as_deref()) {
            ("passed", _) if phase == "call" => keep_worst(verdict, Verdict::passed()),
            ("passed", _) => {}
            ("rerun", _) => {
                (*verdict, *seconds) = (
                    Verdict {
                        retried: true,
                        ..Verdict::default()
                    },
                    0.0,
                )
            }
            ("skipped", None) => keep_worst(verdict, skipped(&skip_reason(report.longrepr))),
            ("skipped", Some(reason)) => {
                keep_worst(
                    verdict,
                    Verdict::new(Status::Xfailed, None, reason.trim_start_matches("reason: ")),
                );
            }
            ("failed", _) => {
                let (message, detail) = explain(report.longrepr);
                keep_worst(verdict, failure(phase, &message, detail));
            }
            (unknown, _) => keep_worst(verdict, self.tests.cases.unknown_status(unknown)),
        }
        if matches!(phase, "setup" | "call") || verdict.status == Status::Missed {
            return Ok(());
        }
        let Some((_, (verdict, seconds))) = self.running.swap_remove_index(at) else {
            return Ok(());
        };
        self.tests.add(
            id,
            Verdict {
                millis: text::millis_of(seconds).unwrap_or_default(),
                ..verdict
            },
        )
    }

    fn end_session(&mut self) -> Result {
        // Under xdist several tests are running, and any one may be at fault.
        let has_crashed = self.is_open && self.running.len() == 1;
        for (id, (verdict, _)) in std::mem::take(&mut self.running) {
            if has_crashed && !verdict.status.is_failure() {
                self.tests
                    .add_crash(&id, Cause::Crash, PROCESS_DIED, String::new())?;
            } else if verdict.status != Status::Missed {
                self.tests.add(&id, verdict)?;
            }
        }
        if self.is_open {
            self.tests.cases.leave_unnamed(
                1,
                None,
                "is truncated: pytest's session never finished".into(),
            );
        }
        self.tests.end_session()
    }
}

/// A skip has a list of file, line and reason.
fn skip_reason(longrepr: Option<&RawValue>) -> String {
    let parts = longrepr
        .and_then(|raw| serde_json::from_str::<(&RawValue, &RawValue, &RawValue)>(raw.get()).ok());
    string(parts.map(|(.., reason)| reason).or(longrepr))
}

/// A failure's message and trace. It has either an exception or plain text.
fn explain(longrepr: Option<&RawValue>) -> (String, String) {
    let Some(exception) =
        longrepr.and_then(|raw| serde_json::from_str::<Exception>(raw.get()).ok())
    else {
        return (string(longrepr), string(longrepr));
    };
    let mut trace = String::new();
    for Entry { data } in exception.reprtraceback.reprentries {
        if let Some(Location {
            path,
            lineno,
            message,
        }) = data.reprfileloc
        {
            _ = writeln!(trace, "{path}:{lineno}: {message}");
        }
        trace.extend(data.lines.iter().flat_map(|line| [line.trim_end(), "\n"]));
    }
    (
        exception
            .reprcrash
            .map(|crash| crash.message)
            .unwrap_or_default(),
        trace,
    )
}
