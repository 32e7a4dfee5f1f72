//! lit's console output: a numbered verdict for each test, then lists and totals.

use std::mem::take;

use regex::regex;

use crate::formats::results::parents::Parents;
use crate::formats::results::{Cases, Format, LogReader, Result};
use crate::formats::text::{self, ClippedText};
use crate::parity::display::thousands;

const RULE: &str = "********************";
/// Each code, with its labels in the closing lists and totals.
const CODES: [(&str, &[&str]); 9] = [
    ("PASS", &["Passed"]),
    ("UNSUPPORTED", &["Unsupported"]),
    ("XFAIL", &["Expectedly Failed", "Expected Failing"]),
    ("FAIL", &["Failed", "Failing"]),
    ("FLAKYPASS", &["Passed With Retry"]),
    ("FIXED", &["Passed After Update"]),
    ("UNRESOLVED", &["Unresolved"]),
    ("TIMEOUT", &["Timed Out"]),
    ("XPASS", &["Unexpectedly Passed", "Unexpected Passing"]),
];

#[derive(Default)]
struct Run {
    announced: Option<u64>,
    /// The number of the last verdict.
    last: u64,
    named: u64,
    /// By position in [`CODES`]: whether verdict lines have named such tests.
    shown: [bool; CODES.len()],
    /// The code of the closing list that is being read, if no verdict line has named its tests.
    list: Option<&'static str>,
    is_in_totals: bool,
    millis: Option<u64>,
}

#[derive(Default)]
struct LitLog {
    cases: Cases,
    parents: Parents,
    is_recognised: bool,
    run: Option<Run>,
    owns_line: bool,
    /// The code and name of a test that did not pass, which waits for the output that `-v` prints below it.
    waiting: (String, String),
    is_in_output: bool,
    output: ClippedText,
}

pub fn reader(cases: Cases) -> Box<dyn LogReader> {
    Box::new(LitLog {
        cases,
        ..Default::default()
    })
}

impl LogReader for LitLog {
    fn is_recognised(&self) -> bool {
        self.is_recognised
    }

    fn owns_output(&self) -> bool {
        self.owns_line || self.is_in_output
    }

    fn line(&mut self, whole: &str) -> Result {
        let line = whole.trim_ascii_start();
        self.owns_line = false;
        if self.is_in_output {
            self.is_in_output = line != RULE;
            self.output
                .push_line(if self.is_in_output { whole } else { "" });
        } else if let Some((code, test, number, total)) = verdict_line(line) {
            self.add_verdict(code, test, number, total)?;
        } else if line
            .strip_prefix(RULE)
            .is_some_and(|rest| rest.starts_with(" TEST '"))
        {
            self.is_in_output = !self.waiting.1.is_empty();
        } else if line.starts_with("-- Testing: ")
            && let Some(found) = regex!(r"^-- Testing: (\d+)(?: of \d+)? tests").captures(line)
        {
            self.start_run(found[1].parse().ok())?;
        } else {
            self.closing_line(line)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, _: &[Format]) -> Result<Cases> {
        self.end_run()?;
        Ok(self.cases)
    }
}

/// `FAIL: suite :: a.ll (3 of 10)`, which may end in `, 2 of 3 attempts)`.
fn verdict_line(line: &str) -> Option<(&str, &str, u64, u64)> {
    let line = line.strip_suffix(')')?;
    let (code, rest) = line.split_at(
        line.bytes()
            .position(|byte| !byte.is_ascii_uppercase() && byte != b'_')?,
    );
    let rest = rest.strip_prefix(": ").filter(|_| !code.is_empty())?;
    let (test, counts) = rest.split_at(memchr::memrchr(b'(', rest.as_bytes())?);
    let (number, rest) = counts[1..].split_at(counts[1..].bytes().position(|byte| byte == b' ')?);
    let total = rest.strip_prefix(" of ")?.split(',').next()?;
    test.contains(" :: ").then_some((
        code,
        test.trim_ascii_end(),
        number.parse().ok()?,
        total.parse().ok()?,
    ))
}

impl LitLog {
    fn add_verdict(&mut self, code: &str, test: &str, number: u64, total: u64) -> Result {
        // A test may print verdicts too. They do not fit the count of the run around them.
        match &self.run {
            Some(run) if run.announced == Some(total) && number > run.last => {}
            Some(run)
                if run.announced.is_some_and(|announced| run.last < announced)
                    && !run.is_in_totals =>
            {
                return Ok(());
            }
            _ => self.start_run(Some(total))?,
        }
        self.flush()?;
        let run = self.run.get_or_insert_default();
        (run.last, run.named, self.owns_line) = (number, run.named + 1, true);
        if let Some(at) = CODES.iter().position(|(known, _)| *known == code) {
            run.shown[at] = true;
        }
        if matches!(code, "PASS" | "UNSUPPORTED") {
            return self.add(code, test);
        }
        self.waiting = (code.to_owned(), test.to_owned());
        Ok(())
    }

    fn add(&mut self, code: &str, test: &str) -> Result {
        let verdict = super::verdict(&mut self.cases, code, || self.output.take());
        self.output.clear();
        // lit shows a test once, so a second verdict is from other work, and no retry.
        self.cases.origin += 1;
        super::add(&mut self.cases, &mut self.parents, test, verdict)
    }

    fn flush(&mut self) -> Result {
        let (code, test) = take(&mut self.waiting);
        if test.is_empty() {
            Ok(())
        } else {
            self.add(&code, &test)
        }
    }

    fn closing_line(&mut self, line: &str) -> Result {
        if let Some((label, _)) = line
            .strip_suffix("):")
            .and_then(|line| line.split_once(" Tests ("))
            && let Some(at) = CODES.iter().position(|(_, labels)| labels.contains(&label))
        {
            self.flush()?;
            // With `-q`, older versions print nothing before their lists.
            let run = self.run.get_or_insert_default();
            run.list = Some(CODES[at].0).filter(|_| !run.shown[at]);
        } else if let Some(run) = &mut self.run {
            if let Some(code) = run.list.filter(|_| line.contains(" :: ")) {
                (run.named, self.is_recognised, self.owns_line) = (run.named + 1, true, true);
                return self.add(code, line);
            }
            run.list = None;
            if let Some(seconds) = line.strip_prefix("Testing Time: ") {
                (run.millis, run.is_in_totals) = (text::millis(seconds), true);
            } else if line.starts_with("Total Discovered Tests: ") {
                run.is_in_totals = true;
            } else if run.is_in_totals
                && regex!(r"^Skipped *: +\d+(?: \([\d.]+%\))?$").is_match(line)
                && run.announced > Some(run.last)
            {
                self.cases.incomplete = Some(super::STOPPED.into());
            }
        }
        Ok(())
    }

    fn start_run(&mut self, announced: Option<u64>) -> Result {
        self.end_run()?;
        (self.run, self.is_recognised) = (
            Some(Run {
                announced,
                ..Run::default()
            }),
            true,
        );
        Ok(())
    }

    fn end_run(&mut self) -> Result {
        self.flush()?;
        let Some(Run {
            announced,
            named,
            is_in_totals,
            millis,
            ..
        }) = self.run.take()
        else {
            return Ok(());
        };
        let unnamed = announced.map_or(u64::from(named > 0), |announced| {
            announced.saturating_sub(named)
        });
        if unnamed > 0 {
            let start = if is_in_totals {
                "names only"
            } else {
                "is truncated after"
            };
            let of = announced.map_or("its".into(), thousands);
            let advice = "run lit without -s or -q, or upload the JSON of `lit -o` too";
            self.cases.leave_unnamed(
                unnamed,
                millis,
                format!("{start} {} of {of} tests; {advice}", thousands(named)),
            );
        }
        if let Some(millis) = millis {
            // Runs in one log came one after the other.
            *self.cases.elapsed_millis.get_or_insert(0) += millis;
        }
        Ok(())
    }
}
