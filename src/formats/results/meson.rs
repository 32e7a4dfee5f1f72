//! The files that `meson test` leaves in `meson-logs`.
//!
//! The JUnit XML has the subtests of TAP and googletest programs, but writes an expected failure
//! as a pass. `testlog.json` has the true result of each program. Only `testlog.txt` shows how many
//! programs were to run.

use regex::regex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{self, JsonStream, Text};
use super::parents::Parents;
use super::{Cases, FileError, Parent, Repeats, Result, Tally, Totals, Verdict, python};
use crate::formats::source::Source;
use crate::parity::{Cause, Status};

/// The XML's words for a test that Meson killed, after `--maxfail` or a signal.
pub const INTERRUPTED: &str = "Test was interrupted by user.";
pub const STOPPED: &str = "shows that Meson stopped before every test had run";

/// A heading of `testlog.txt` is never longer than this.
const MAX_HEADING_BYTES: usize = 200;

/// One line of `testlog.json`. Its `env` may hold secrets, and is not read.
#[derive(Deserialize)]
struct Test<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    result: Text<'a>,
    duration: Option<&'a RawValue>,
    /// Negative if a signal ended the program.
    returncode: Option<i64>,
    stdout: Option<&'a RawValue>,
    stderr: Option<&'a RawValue>,
}

pub fn recognises_json(head: &str, _path: &str) -> bool {
    if !head.starts_with('{') {
        return false;
    }
    if regex!(r#""starttime"\s*:"#).is_match(head) {
        return regex!(r#""result"\s*:\s*"[A-Z]+""#).is_match(head) && head.contains("\"stdout\"");
    }
    // The first test's output may fill the head.
    let opening = regex!(r#"^\{"name": "(?:[^"\\]|\\.)*", "stdout": "#);
    opening.is_match(head) && !head.contains("\"status\"")
}

pub fn read_json(source: Source<'_>, mut cases: Cases) -> Result<Cases> {
    // `--repeat` runs a test again whatever its result.
    cases.sessions[0].repeats = Repeats::Unexplained;
    let mut parents = Parents::default();
    JsonStream::new(source).records(|text| {
        let (test, length) = json::parse::<Test<'_>>(text)?;
        let project = project_of(&test.name);
        let parent = parents.find(&mut cases, project, || python::parent_of_classname(project))?;
        let verdict = test.verdict(&mut cases);
        cases.add(parent, &test.name, verdict)?;
        test.add_expected_failures_of_tap(&mut cases)?;
        Ok(length)
    })?;
    Ok(cases)
}

/// Returns the project in `suite - project:test`. Older versions name it only if there are several.
fn project_of(name: &str) -> &str {
    let found = regex!(r"^(?:\S+ - )?([^:]+):").captures(name);
    let project = found.and_then(|found| found.get(1));
    project.map_or("", |project| project.as_str())
}

impl Test<'_> {
    fn verdict(&self, cases: &mut Cases) -> Verdict {
        let verdict = match &*self.result {
            "OK" => Verdict::passed(),
            "SKIP" | "IGNORED" => self.with_output(Status::Skipped),
            "EXPECTEDFAIL" => self.with_output(Status::Xfailed),
            "FAIL" if self.returncode.is_some_and(i64::is_negative) => {
                self.with_output(Status::Failed).with_cause(Cause::Crash)
            }
            "FAIL" => self.with_output(Status::Failed),
            "ERROR" => self.with_output(Status::Error),
            "TIMEOUT" => Verdict {
                message: "Timed out".into(),
                ..self.with_output(Status::Failed).with_cause(Cause::Timeout)
            },
            "UNEXPECTEDPASS" => {
                Verdict::failed("Test unexpectedly passed.").with_cause(Cause::UnexpectedPass)
            }
            "INTERRUPT" => {
                cases.incomplete = Some(STOPPED.into());
                Verdict::new(Status::Error, None, INTERRUPTED)
            }
            unknown => cases.unknown_status(unknown),
        };
        verdict.with_millis(self.duration.and_then(json::millis).unwrap_or_default())
    }

    /// Returns a verdict whose message is the last line that the program printed.
    fn with_output(&self, status: Status) -> Verdict {
        let output = json::decode_output(self.stdout) + &json::decode_output(self.stderr);
        let last_line = output.trim_end().lines().next_back().unwrap_or_default();
        Verdict::new(status, None, last_line).with_detail(output)
    }

    /// Adds each `not ok 2 name # TODO` of a TAP program, under the name that it has in the XML.
    fn add_expected_failures_of_tap(&self, cases: &mut Cases) -> Result {
        if !self.stdout.is_some_and(|raw| raw.get().contains("not ok")) {
            return Ok(());
        }
        let todo = regex!(r"(?m)^not ok *([0-9]+) *([^#\n]*)# *(?i:TODO)\b(.*)");
        for found in todo.captures_iter(&json::decode_output(self.stdout)) {
            let (_line, [number, description, reason]) = found.extract();
            let parent = cases.parent(Parent::fixed(&self.name, ""));
            let name = format!("{number} {description}");
            let verdict = Verdict::new(Status::Xfailed, None, reason);
            cases.add(parent, name.trim_end(), verdict)?;
        }
        Ok(())
    }
}

/// Returns the program, if this is the parent of a subtest from `testlog.json`.
///
/// Such an entry counts only if the XML has it too.
pub fn program_of_subtest(parent: &Parent) -> Option<&str> {
    parent.is_fixed.then_some(&parent.module)
}

pub fn recognises_text(head: &str, _path: &str) -> bool {
    head.starts_with("Log of Meson test suite run on ")
}

/// Reads no results from `testlog.txt`, which cannot tell an expected failure from another. The
/// file matters only if it shows that the run stopped early.
pub fn read_text(mut source: Source<'_>, mut cases: Cases) -> Result<Cases> {
    let heading = regex!(r"^={20,} [0-9]+/([0-9]+) ={20,}$");
    let mut finished: u64 = 0;
    let mut planned: u64 = 0;
    let mut line_buffer = Vec::new();
    while let Some(line) = source.line(&mut line_buffer, MAX_HEADING_BYTES)? {
        if let Some(found) = heading.captures(&line) {
            finished += 1;
            planned = found[1].parse().unwrap_or_default();
        }
    }

    if finished >= planned {
        return Err(FileError::unrelated(
            "is Meson's testlog.txt; upload the whole folder meson-logs",
        ));
    }
    let totals = Totals {
        runner: "Meson",
        planned: Some(planned),
        tests: Some(finished),
        ..Totals::default()
    };
    totals.check(Tally::default(), &mut cases)?;
    Ok(cases)
}
