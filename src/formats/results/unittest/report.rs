//! The report at the end of a run: a trace for each failure, and then the totals.

use regex::regex;

use super::description::{Description, TestId};
use crate::formats::results::Verdict;
use crate::formats::text::{self, ClippedText};
use crate::parity::{Cause, Status};

/// The width of the lines of `=` and `-` around a heading.
const RULE_WIDTH: usize = 70;

/// What a line of the report completes.
pub enum Item {
    Failure(TestId, Verdict),
    /// The last line of the run.
    Counts(Counts),
}

/// unittest's totals. `tests` counts tests, and the others count results: a subtest or a fixture
/// may fail or skip, and a test may fail and then have an error in its teardown.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub tests: u64,
    pub millis: u64,
    /// Failures and errors.
    pub failures: u64,
    pub skips: u64,
    pub expected_failures: u64,
    pub has_failed: bool,
}

#[derive(Default)]
pub struct Report {
    follows_rule: bool,
    /// The failure whose trace is being read.
    failure: Option<(TestId, Verdict)>,
    /// The heading of that failure, which may take several lines, is over.
    is_in_trace: bool,
    trace: ClippedText,
    /// The counts of `Ran 3 tests in 0.1s`, until the last line completes them.
    counts: Option<Counts>,
}

impl Report {
    /// Returns true from the report's first heading to its last line.
    pub fn is_open(&self) -> bool {
        self.failure.is_some() || self.counts.is_some()
    }

    pub fn line(&mut self, line: &str) -> Option<Item> {
        let follows_rule = self.follows_rule;
        self.follows_rule = ends_in_rule(line, b'=');

        if let Some(counts) = self.counts {
            if line.is_empty() {
                return None;
            }
            self.counts = None;
            return with_last_line(counts, line).map(Item::Counts);
        }
        if let Some(counts) = counts_of_tests(line) {
            self.counts = Some(counts);
            return self.take_failure();
        }
        if follows_rule && let Some(next) = heading(line) {
            let finished = self.take_failure();
            self.failure = Some(next);
            return finished;
        }

        if self.failure.is_none() || self.follows_rule {
            return None;
        }
        if ends_in_rule(line, b'-') {
            self.is_in_trace = true;
        } else if self.is_in_trace {
            self.trace.push_line(line);
        }
        None
    }

    /// Ends the failure whose trace is being read.
    pub fn take_failure(&mut self) -> Option<Item> {
        let (id, mut verdict) = self.failure.take()?;
        self.is_in_trace = false;
        verdict.detail = self.trace.take();
        if verdict.message.is_empty() {
            verdict.message = text::message(last_exception(&verdict.detail));
        }
        Some(Item::Failure(id, verdict))
    }
}

pub fn unexpected_success() -> Verdict {
    Verdict::failed("Unexpected success").with_cause(Cause::UnexpectedPass)
}

/// Output without a line break may stand before a rule.
fn ends_in_rule(line: &str, letter: u8) -> bool {
    line.as_bytes().ends_with(&[letter; RULE_WIDTH])
}

/// Parses `FAIL: test_a (module.Class.test_a)`.
fn heading(line: &str) -> Option<(TestId, Verdict)> {
    let (word, description) = line.split_once(": ")?;
    let verdict = match word {
        "FAIL" => Verdict::failed(""),
        "ERROR" => Verdict::new(Status::Error, None, ""),
        "UNEXPECTED SUCCESS" => unexpected_success(),
        _ => return None,
    };
    Some((Description::parse(description)?.id, verdict))
}

/// Parses `Ran 3 tests in 0.1s`.
fn counts_of_tests(line: &str) -> Option<Counts> {
    let rest = line.strip_prefix("Ran ")?;
    let found = regex!(r"^(\d{1,9}) tests? in ([\d.]+)s$").captures(rest)?;
    Some(Counts {
        tests: found[1].parse().ok()?,
        millis: text::millis(&found[2])?,
        ..Counts::default()
    })
}

/// Adds what a line such as `FAILED (failures=1, skipped=2)` says.
fn with_last_line(mut counts: Counts, line: &str) -> Option<Counts> {
    let found = regex!(r"^(OK|FAILED|NO TESTS RAN)(?: \((.*)\))?$").captures(line)?;
    counts.has_failed = &found[1] == "FAILED";
    let Some(list) = found.get(2) else {
        return Some(counts);
    };
    for item in list.as_str().split(", ") {
        let (kind, number) = item.split_once('=')?;
        let number = u64::from(number.parse::<u32>().ok()?);
        match kind {
            "failures" | "errors" => counts.failures += number,
            "skipped" => counts.skips += number,
            "expected failures" => counts.expected_failures += number,
            _ => {}
        }
    }
    Some(counts)
}

/// Returns the text after the last frame of a trace, without any output that `-b` adds.
fn last_exception(trace: &str) -> &str {
    let trace = match regex!(r"\n\nStd(?:out|err):\n").find(trace) {
        Some(output) => &trace[..output.start()],
        None => trace,
    };
    let last_frame = trace.rfind("\n  File \"").unwrap_or(0);
    match regex!(r"(?m)^\S").find_at(trace, last_frame) {
        Some(exception) => trace[exception.start()..].trim_end(),
        None => "",
    }
}
