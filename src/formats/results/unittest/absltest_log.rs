//! absltest's console output. It has googletest's markers, but no banner and no times, and its
//! names may hold any text.

use std::mem::take;

use regex::regex;

use super::description::{Description, TestId};
use super::report::{Item, Report};
use super::run::{Run, Runner};
use crate::formats::results::googletest_line::{MarkedLine, Marker};
use crate::formats::results::{Cases, Format, LogReader, Result, Verdict};

/// absltest leaves this module out of the names in its markers.
const MAIN_MODULE: &str = "__main__";
const BEFORE_REASON: &str = " - ";

#[derive(Default)]
struct AbsltestLog {
    cases: Cases,
    is_recognised: bool,
    /// A program has printed its header, and not yet its totals.
    is_running: bool,
    run: Run,
    report: Report,
    /// The running test, as its marker spells it. Empty if there is none.
    running_test: String,
}

pub fn reader(cases: Cases) -> Box<dyn LogReader> {
    Box::new(AbsltestLog {
        cases,
        ..Default::default()
    })
}

/// Returns true for the first line that a program prints.
pub fn is_header(line: &str) -> bool {
    line.starts_with("Running tests under Python ")
}

impl LogReader for AbsltestLog {
    fn is_recognised(&self) -> bool {
        self.is_recognised
    }

    fn line(&mut self, line: &str) -> Result {
        if is_header(line) {
            self.break_off()?;
            self.is_running = true;
        }
        if !self.is_running {
            return Ok(());
        }

        if let Some(item) = self.report.line(line) {
            return self.read_item(item);
        }
        if self.report.is_open() {
            return Ok(());
        }
        match MarkedLine::parse(line) {
            Some(marked) => self.read_marker(marked.marker, marked.after),
            None => {
                self.run.output.push_line(line);
                Ok(())
            }
        }
    }

    fn finish(mut self: Box<Self>, _unread: &[Format]) -> Result<Cases> {
        self.break_off()?;
        Ok(self.cases)
    }
}

impl AbsltestLog {
    fn read_item(&mut self, item: Item) -> Result {
        self.is_recognised = true;
        match item {
            Item::Failure(id, verdict) => self.run.record_listed(id, verdict, &mut self.cases),
            Item::Counts(counts) => {
                self.is_running = false;
                take(&mut self.run).end(Runner::Absltest, counts, &mut self.cases)
            }
        }
    }

    /// Ends a run that has no totals, if one is open.
    fn break_off(&mut self) -> Result {
        if let Some(item) = take(&mut self.report).take_failure() {
            self.read_item(item)?;
        }
        self.running_test.clear();
        let run = take(&mut self.run);
        if run.is_empty() {
            return Ok(());
        }
        run.break_off(Runner::Absltest, &mut self.cases)
    }

    fn read_marker(&mut self, marker: Marker, text: &str) -> Result {
        let verdict = match marker {
            Marker::Run => return self.start(text),
            Marker::Ok if text == self.running_test => Verdict::passed(),
            Marker::Failed if text == self.running_test => Verdict::failed(""),
            Marker::Failed if fixture_in(text).is_some() => {
                self.start(text)?;
                Verdict::failed("")
            }
            Marker::Skipped => return self.read_skip(text),
            // A googletest program follows one that crashed.
            Marker::Banner => {
                self.is_running = false;
                return self.break_off();
            }
            _ => return Ok(()),
        };
        self.run.record(verdict, &mut self.cases)
    }

    fn start(&mut self, name: &str) -> Result {
        let Some(id) = fixture_in(name).or_else(|| test_in(name)) else {
            return Ok(());
        };
        self.is_recognised = true;
        name.clone_into(&mut self.running_test);
        self.run.start(id, &mut self.cases)
    }

    /// Reads `name - reason`, where a subtest's description may follow the name.
    fn read_skip(&mut self, text: &str) -> Result {
        let after_running_test = text
            .strip_prefix(&self.running_test)
            .filter(|rest| rest.is_empty() || rest.starts_with(' '));
        let (name, reason) = split_reason(after_running_test.unwrap_or(text));
        if after_running_test.is_none() {
            // Fixtures are never started, and in some versions of Python nor are skipped tests.
            if fixture_in(name).or_else(|| test_in(name)).is_none() {
                return Ok(());
            }
            self.start(name)?;
        }
        self.run.record(Verdict::skipped(reason), &mut self.cases)
    }
}

fn split_reason(text: &str) -> (&str, &str) {
    text.split_once(BEFORE_REASON).unwrap_or((text, ""))
}

/// Parses `setUpClass (module.Class)`.
fn fixture_in(text: &str) -> Option<TestId> {
    if !text.starts_with("setUp") && !text.starts_with("tearDown") {
        return None;
    }
    let id = Description::parse(text)?.id;
    id.is_fixture().then_some(id)
}

/// Parses `Class.test_a`, or `module.Class.test_a` for a class that was imported.
fn test_in(text: &str) -> Option<TestId> {
    let with_usual_names = regex!(r"^((?:\w+\.)*?_*[A-Z][\w<>]*(?:\.[\w<>]+)*?)\.(test.*)$");
    let with_any_names = regex!(r"^([\w<>.]+)\.(\w.*)$");
    let found = with_usual_names
        .captures(text)
        .or_else(|| with_any_names.captures(text))?;

    let owner = &found[1];
    let has_module = owner.contains('.') && owner.starts_with(char::is_lowercase);
    if has_module {
        return Some(TestId::new(owner, &found[2]));
    }
    Some(TestId::new(&format!("{MAIN_MODULE}.{owner}"), &found[2]))
}
