//! unittest's own console output, in which `-v` gives lines such as `test_a (module.Class) ... ok`.
//!
//! What a test prints stands between the dots and the verdict, and may look like a verdict. So a
//! test's worst result counts, and its failures are taken from the closing report.

use std::mem::take;

use regex::regex;

use super::absltest_log;
use super::description::{Description, TestId};
use super::report::{self, Item, Report};
use super::run::{Run, Runner};
use crate::formats::results::{Cases, Format, LogReader, Result, Verdict, python};
use crate::formats::text;
use crate::parity::{Cause, Status};

const DOTS: &str = " ...";
/// A docstring takes one line after the test's name. absltest's test cases take two.
const MAX_DOCSTRING_LINES: u8 = 2;

#[derive(Default)]
struct UnittestLog {
    cases: Cases,
    is_recognised: bool,
    run: Run,
    report: Report,
    /// A test whose dots are yet to come, since its docstring stands before them.
    announced: Option<Announced>,
    /// The run is absltest's or xmlrunner's, which end with the same report.
    is_other_runner: bool,
    /// The run is of Python 3.11 or later, which names the class or module that skips as a whole.
    names_skipped_classes: bool,
    /// If the next line is a skip without a name, it is the skip of a whole class.
    expects_class_skip: bool,
}

struct Announced {
    id: TestId,
    lines_left: u8,
}

pub fn reader(cases: Cases) -> Box<dyn LogReader> {
    Box::new(UnittestLog {
        cases,
        ..Default::default()
    })
}

impl LogReader for UnittestLog {
    fn is_recognised(&self) -> bool {
        self.is_recognised
    }

    fn line(&mut self, line: &str) -> Result {
        if self.run.is_empty() && (absltest_log::is_header(line) || line == "Running tests...") {
            self.is_other_runner = true;
        }
        if self.is_other_runner {
            if let Some(Item::Counts(_)) = self.report.line(line) {
                // The other runner's report has ended.
                self.is_other_runner = false;
            }
            return Ok(());
        }

        match self.report.line(line) {
            Some(item) => self.read_item(item),
            None if self.report.is_open() => Ok(()),
            None => self.read_running_line(line),
        }
    }

    fn finish(mut self: Box<Self>, _unread: &[Format]) -> Result<Cases> {
        if !self.is_other_runner
            && let Some(item) = self.report.take_failure()
        {
            self.read_item(item)?;
        }
        if !self.run.is_empty() {
            self.run.break_off(Runner::Unittest, &mut self.cases)?;
        }
        Ok(self.cases)
    }
}

impl UnittestLog {
    fn read_item(&mut self, item: Item) -> Result {
        match item {
            Item::Failure(id, verdict) => self.run.record_listed(id, verdict, &mut self.cases),
            Item::Counts(counts) => {
                self.is_recognised |= counts.tests > 0 || !self.run.is_empty();
                take(&mut self.run).end(Runner::Unittest, counts, &mut self.cases)
            }
        }
    }

    /// Reads a line that stands before the closing report.
    fn read_running_line(&mut self, line: &str) -> Result {
        let expected_class_skip = take(&mut self.expects_class_skip);
        let ends_docstring = self.read_docstring(line)?;
        let Some(rest) = self.start_tests_in(line)? else {
            return Ok(());
        };
        let starts_test = ends_docstring || rest.len() < line.len();

        let is_bare_skip = line.starts_with("skipped ");
        if self.run.is_empty() && !is_bare_skip {
            return Ok(());
        }
        let Some(verdict) = verdict_at_end(rest) else {
            self.run.output.push_line(rest);
            return Ok(());
        };
        if is_bare_skip && expected_class_skip {
            self.run.record_unnamed_skip();
            self.expects_class_skip = true;
            return Ok(());
        }

        let is_from_runner = starts_test || expected_class_skip || is_bare_skip || line == "ok";
        self.expects_class_skip = self.may_precede_class_skip(&verdict, is_from_runner);
        if verdict.status.is_failure() && verdict.cause.is_none() {
            self.run.record_apparent_failure(verdict.status);
            return Ok(());
        }
        self.run.record(verdict, &mut self.cases)
    }

    /// Starts each test that the line names, and returns the text after the last one's dots.
    ///
    /// It returns none if those dots are yet to come. A line names several tests only before
    /// Python 3.11, where the line of a test whose subtest failed goes on with the next test.
    fn start_tests_in<'a>(&mut self, line: &'a str) -> Result<Option<&'a str>> {
        let mut rest = line;
        while text::contains_ascii(rest, b'(') {
            let (before_dots, after_dots) = split_at_dots(rest);
            let Some(id) = self.test_in(before_dots) else {
                break;
            };
            let Some(after_dots) = after_dots else {
                let lines_left = MAX_DOCSTRING_LINES;
                self.announced = Some(Announced { id, lines_left });
                return Ok(None);
            };
            self.start(id)?;
            rest = after_dots;
        }
        Ok(Some(rest))
    }

    /// Returns true if a class that is skipped next would be printed without its name.
    ///
    /// Python 3.11 and later omit that name only after a test that was expected to fail. Earlier
    /// versions omit it after any verdict that is the runner's own, and not a test's output.
    fn may_precede_class_skip(&self, verdict: &Verdict, is_from_runner: bool) -> bool {
        let was_expected_to_fail =
            verdict.status == Status::Xfailed || verdict.cause == Some(Cause::UnexpectedPass);
        was_expected_to_fail || (is_from_runner && !self.names_skipped_classes)
    }

    /// Starts the announced test if this line has its dots, and returns whether it did.
    fn read_docstring(&mut self, line: &str) -> Result<bool> {
        let Some(mut announced) = self.announced.take() else {
            return Ok(false);
        };
        if line.contains(DOTS) {
            self.start(announced.id)?;
            return Ok(true);
        }
        announced.lines_left -= 1;
        if announced.lines_left > 0 {
            self.announced = Some(announced);
        }
        Ok(false)
    }

    /// Returns the test that the text describes. The description of a subtest gives none.
    fn test_in(&mut self, text: &str) -> Option<TestId> {
        if !text.ends_with(')') || text.starts_with(' ') {
            return None;
        }
        let Description {
            id,
            repeats_name,
            rest,
        } = Description::parse(text)?;
        let is_named_like_a_test = id.name.starts_with("test")
            || id.name == "runTest"
            || id.is_fixture()
            || id.owner.starts_with("unittest.loader.");
        if !rest.is_empty() || !(repeats_name || is_named_like_a_test) {
            return None;
        }
        self.names_skipped_classes |= repeats_name;
        Some(id)
    }

    fn start(&mut self, id: TestId) -> Result {
        self.is_recognised = true;
        // A test is described again for each further result, such as an error in its teardown.
        if self.run.current() == Some(&id) {
            return Ok(());
        }
        self.run.start(id, &mut self.cases)
    }
}

/// Returns the text before the first ` ... `, and the text after it if there are such dots.
fn split_at_dots(line: &str) -> (&str, Option<&str>) {
    if let Some((before, after)) = line.split_once(") ... ") {
        return (&line[..before.len() + ")".len()], Some(after));
    }
    match line.strip_suffix(DOTS) {
        Some(before) => (before, Some("")),
        None => (line, None),
    }
}

/// Returns the verdict that ends the text. It follows what the test printed without any space.
fn verdict_at_end(text: &str) -> Option<Verdict> {
    if text.ends_with("ok") {
        Some(Verdict::passed())
    } else if text.ends_with("FAIL") {
        Some(Verdict::failed(""))
    } else if text.ends_with("ERROR") {
        Some(Verdict::new(Status::Error, None, ""))
    } else if text.ends_with("expected failure") {
        Some(Verdict::new(Status::Xfailed, None, ""))
    } else if text.ends_with("unexpected success") {
        Some(report::unexpected_success())
    } else {
        let skip = regex!(r#"skipped (?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")$"#);
        let found = skip.captures(text)?;
        let reason = found.get(1).or(found.get(2))?;
        Some(Verdict::skipped(python::unescape(reason.as_str())))
    }
}
