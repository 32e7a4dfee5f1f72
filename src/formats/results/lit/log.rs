//! lit's console output: a numbered verdict for each test, then lists and totals.

use regex::regex;

use crate::formats::results::parents::Parents;
use crate::formats::results::{
    Cases, Ending, Format, FullReport, LogReader, Result, Tally, Totals,
};
use crate::formats::text::{self, ClippedText};

/// The line that ends a test's output. The line that opens it begins the same way.
const RULE: &str = "********************";

/// Each result code, with the labels that the closing lists have for it.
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

/// One invocation of lit.
#[derive(Default)]
struct Run {
    /// How many tests lit said that it would run.
    announced: Option<u64>,
    /// The number in the last verdict line.
    last_number: u64,
    /// The tests that the log has named.
    named: Tally,
    /// For each of [`CODES`], whether a verdict line has had it.
    is_code_shown: [bool; CODES.len()],
    /// The code of the closing list that is being read, unless verdict lines named its tests.
    list_code: Option<&'static str>,
    is_in_totals: bool,
    /// Its totals count tests that it never got to.
    was_stopped: bool,
    millis: Option<u64>,
}

/// A test that waits for the output that `-v` prints below its verdict.
struct PendingTest {
    code: String,
    name: String,
}

#[derive(Default)]
struct LitLog {
    cases: Cases,
    parents: Parents,
    is_recognised: bool,
    run: Option<Run>,
    /// The last line was certainly lit's own.
    owns_line: bool,
    pending: Option<PendingTest>,
    is_in_output: bool,
    output: ClippedText,
}

/// `FAIL: suite :: a.ll (3 of 10)`, which may end in `, 2 of 3 attempts)`.
struct VerdictLine<'a> {
    code: &'a str,
    test: &'a str,
    number: u64,
    total: u64,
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

    fn line(&mut self, indented_line: &str) -> Result {
        let line = indented_line.trim_ascii_start();
        self.owns_line = false;

        if self.is_in_output && line == RULE {
            self.is_in_output = false;
            self.output.push_line("");
        } else if self.is_in_output {
            self.output.push_line(indented_line);
        } else if let Some(verdict) = VerdictLine::parse(line) {
            self.add_verdict(&verdict)?;
        } else if opens_test_output(line) {
            self.is_in_output = self.pending.is_some();
        } else if line.starts_with("-- Testing: ")
            && let Some(found) = regex!(r"^-- Testing: (\d+)(?: of \d+)? tests").captures(line)
        {
            self.start_run(found[1].parse().ok())?;
        } else if let Some(code_index) = code_of_list_heading(line) {
            self.start_list(code_index)?;
        } else {
            self.read_closing_line(line)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, _unread: &[Format]) -> Result<Cases> {
        self.end_run()?;
        Ok(self.cases)
    }
}

impl<'a> VerdictLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let line = line.strip_suffix(')')?;
        let code_length = line
            .bytes()
            .position(|byte| !byte.is_ascii_uppercase() && byte != b'_')?;
        let (code, rest) = line.split_at(code_length);
        let rest = rest.strip_prefix(": ")?;

        let bracket = memchr::memrchr(b'(', rest.as_bytes())?;
        let test = &rest[..bracket];
        if code.is_empty() || !test.contains(" :: ") {
            return None;
        }

        let counts = &rest[bracket + 1..];
        let number_length = counts.bytes().position(|byte| byte == b' ')?;
        let (number, rest) = counts.split_at(number_length);
        let total = rest.strip_prefix(" of ")?.split(',').next()?;
        Some(Self {
            code,
            test: test.trim_ascii_end(),
            number: number.parse().ok()?,
            total: total.parse().ok()?,
        })
    }
}

fn opens_test_output(line: &str) -> bool {
    line.strip_prefix(RULE)
        .is_some_and(|rest| rest.starts_with(" TEST '"))
}

/// Returns the index in [`CODES`] for a heading such as `Failed Tests (2):`.
fn code_of_list_heading(line: &str) -> Option<usize> {
    let (label, _count) = line.strip_suffix("):")?.split_once(" Tests (")?;
    CODES.iter().position(|(_, labels)| labels.contains(&label))
}

impl Run {
    fn is_continued_by(&self, verdict: &VerdictLine<'_>) -> bool {
        self.announced == Some(verdict.total) && verdict.number > self.last_number
    }

    fn has_tests_left(&self) -> bool {
        self.announced
            .is_some_and(|announced| self.last_number < announced)
    }

    /// The closing counts are of no use here. They count the cases of a googletest program, where
    /// the verdict lines and the opening count have its shards.
    fn totals(&self) -> Totals {
        let named = self.named.tests();
        let unnamed = self.announced.unwrap_or(0).saturating_sub(named);
        let ending = if self.was_stopped {
            Ending::Stopped(String::new())
        } else if unnamed > 0 && !self.is_in_totals {
            Ending::BrokeOff
        } else if self.announced.is_none() && named > 0 {
            Ending::LeftTestsUnnamed
        } else {
            Ending::Finished
        };
        Totals {
            runner: "lit",
            planned: self.announced.map(|announced| announced.max(named)),
            ending,
            full_report: Some(FullReport::Tests {
                at_least: unnamed.max(1),
                millis: self.millis,
            }),
            advice: "run lit without -s or -q, or upload the JSON of `lit -o` too",
            ..Totals::default()
        }
    }
}

impl LitLog {
    fn add_verdict(&mut self, verdict: &VerdictLine<'_>) -> Result {
        match &self.run {
            Some(run) if run.is_continued_by(verdict) => {}
            // A test may print verdicts too. They do not fit the count of the run around them.
            Some(run) if run.has_tests_left() && !run.is_in_totals => return Ok(()),
            _ => self.start_run(Some(verdict.total))?,
        }
        self.add_pending_test()?;
        self.owns_line = true;

        let run = self.run.get_or_insert_default();
        run.last_number = verdict.number;
        if let Some(index) = CODES.iter().position(|(code, _)| *code == verdict.code) {
            run.is_code_shown[index] = true;
        }

        if matches!(verdict.code, "PASS" | "UNSUPPORTED") {
            return self.add_test(verdict.code, verdict.test);
        }
        if !verdict.test.is_empty() {
            self.pending = Some(PendingTest {
                code: verdict.code.to_owned(),
                name: verdict.test.to_owned(),
            });
        }
        Ok(())
    }

    fn add_test(&mut self, code: &str, test: &str) -> Result {
        let verdict = super::verdict(&mut self.cases, code, || self.output.take());
        self.output.clear();
        if let Some(run) = &mut self.run {
            run.named.add(verdict.status);
        }
        super::add(&mut self.cases, &mut self.parents, test, verdict)
    }

    fn add_pending_test(&mut self) -> Result {
        match self.pending.take() {
            Some(test) => self.add_test(&test.code, &test.name),
            None => Ok(()),
        }
    }

    fn start_list(&mut self, code_index: usize) -> Result {
        self.add_pending_test()?;
        // With `-q`, older versions print nothing before their lists.
        let run = self.run.get_or_insert_default();
        let (code, _labels) = CODES[code_index];
        run.list_code = if run.is_code_shown[code_index] {
            None
        } else {
            Some(code)
        };
        Ok(())
    }

    /// Reads what may be a line of the closing lists or of the totals.
    fn read_closing_line(&mut self, line: &str) -> Result {
        let Some(run) = &mut self.run else {
            return Ok(());
        };
        if let Some(code) = run.list_code
            && line.contains(" :: ")
        {
            self.is_recognised = true;
            self.owns_line = true;
            return self.add_test(code, line);
        }

        run.list_code = None;
        if let Some(seconds) = line.strip_prefix("Testing Time: ") {
            run.millis = text::millis(seconds);
            run.is_in_totals = true;
        } else if line.starts_with("Total Discovered Tests: ") {
            run.is_in_totals = true;
        } else if run.is_in_totals
            && run.has_tests_left()
            && regex!(r"^Skipped *: +\d+(?: \([\d.]+%\))?$").is_match(line)
        {
            run.was_stopped = true;
        }
        Ok(())
    }

    fn start_run(&mut self, announced: Option<u64>) -> Result {
        self.end_run()?;
        self.is_recognised = true;
        self.run = Some(Run {
            announced,
            ..Run::default()
        });
        Ok(())
    }

    fn end_run(&mut self) -> Result {
        self.add_pending_test()?;
        let Some(run) = self.run.take() else {
            return Ok(());
        };
        run.totals().check(run.named, &mut self.cases)?;
        if let Some(millis) = run.millis {
            self.cases.add_elapsed(millis);
        }
        Ok(())
    }
}
