//! pytest's console output in every verbosity: follows each session through its sections.

use std::mem::take;

use regex::regex;

use super::Tests;
use super::line::{self, Totals, Word};
use super::session::{Session, Shown};
use crate::formats::results::{Cases, Format, LogReader, PROCESS_DIED, Result};
use crate::formats::text::{self, ClippedText};
use crate::parity::{Cause, Status};

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    Outside,
    Running,
    /// `ERRORS` and `FAILURES`.
    Traces,
    /// Passes' output, warnings and the like, which name tests and decide nothing.
    Remarks,
    Summary,
}

#[derive(Default)]
struct PytestLog {
    tests: Tests,
    /// One has ended.
    has_a_session: bool,
    section: Section,
    session: Session,
    /// The last line was surely pytest's own.
    owns_line: bool,
    /// The test that started last, while output may still change its verdict. Empty if there is none.
    running: String,
    word: Option<Word>,
    reason: String,
    /// Of the trace being read.
    heading: Option<String>,
    /// That trace, or what the running test printed.
    output: ClippedText,
    /// Inside a test's captured output, and how many sessions of its own are open there.
    is_captured: bool,
    nested: u32,
    /// The xdist worker that has just died. Its next verdict is for the test that killed it.
    lost_worker: Option<String>,
}

pub fn reader(cases: Cases) -> Box<dyn LogReader> {
    Box::new(PytestLog {
        tests: Tests::new(cases),
        ..Default::default()
    })
}

impl LogReader for PytestLog {
    fn is_recognised(&self) -> bool {
        self.has_a_session || self.section != Section::Outside
    }

    fn owns_output(&self) -> bool {
        self.owns_line || matches!(self.section, Section::Traces | Section::Remarks)
    }

    fn line(&mut self, line: &str) -> Result {
        self.owns_line = false;
        if line.ends_with('=') && self.rule(line)? || self.nested > 0 {
            return Ok(());
        }
        if !self.session.has_header
            && let Some(totals) = line::totals(line).filter(|_| !line.contains(" collected"))
        {
            self.enter(Section::Summary)?;
            return self.end_session(Some(totals));
        }
        if self.section != Section::Outside && line.starts_with(['!', 'I']) && self.stop(line)? {
            return Ok(());
        }
        match self.section {
            Section::Outside | Section::Running => self.progress(line),
            Section::Traces | Section::Remarks => self.trace(line),
            Section::Summary => self.summary(line),
        }
    }

    fn finish(mut self: Box<Self>, _: &[Format]) -> Result<Cases> {
        self.end_session(None)?;
        Ok(self.tests.cases)
    }
}

impl PytestLog {
    /// True if the line is one of pytest's `==== titles ====`.
    fn rule(&mut self, line: &str) -> Result<bool> {
        // After a crash, the next session begins on the line of the test that died.
        let (before, rule) = line.split_at(
            line.find(" ==")
                .filter(|_| !line.starts_with('='))
                .map_or(0, |at| at + 1),
        );
        let Some(title) = line::title(rule, '=') else {
            return Ok(false);
        };
        let totals = line::totals(title);
        if title == "test session starts" && self.is_captured {
            self.nested += 1;
        } else if title == "test session starts" {
            if self.section == Section::Running {
                self.progress(before.trim_end())?;
            }
            self.end_session(None)?;
            (self.section, self.session.has_header) = (Section::Running, true);
        } else if !before.is_empty() {
            return Ok(false);
        } else if self.nested > 0 {
            self.nested -= u32::from(totals.is_some());
        } else if totals.is_some() && title.contains(" collected") {
            // `--collect-only` runs nothing.
            self.enter(Section::Outside)?;
            self.session = Session::default();
        } else if totals.is_some() {
            self.enter(Section::Summary)?;
            self.end_session(totals)?;
        } else {
            let section = match title {
                "short test summary info" | "rerun test summary info" => Section::Summary,
                _ if self.section == Section::Outside => return Ok(false),
                "ERRORS" | "FAILURES" => Section::Traces,
                "PASSES" | "XPASSES" | "XFAILURES" | "RERUNS" => Section::Remarks,
                _ if title.starts_with("warnings summary") || title.starts_with("slowest ") => {
                    Section::Remarks
                }
                _ if title.starts_with("xdist: ") => return self.stop(&format!("! {title} !")),
                _ => return Ok(false),
            };
            self.enter(section)?;
        }
        Ok(true)
    }

    /// True if the line says that pytest stopped early.
    fn stop(&mut self, line: &str) -> Result<bool> {
        let pattern = regex!(r"^stopping after|Interrupt|\bExit: |^xdist: |^session-timeout");
        let title = line::title(line, '!').filter(|title| pattern.is_match(title));
        let Some(why) = title.or(line
            .starts_with("INTERNALERROR>")
            .then_some("internal error"))
        else {
            return Ok(false);
        };
        self.session.stopped = Some(text::message(why));
        self.enter(Section::Summary).map(|()| true)
    }

    fn enter(&mut self, section: Section) -> Result {
        self.end_trace()?;
        self.end_test()?;
        (self.section, self.is_captured) = (section, false);
        Ok(())
    }

    fn progress(&mut self, line: &str) -> Result {
        if line.starts_with("[gw") {
            return self.worker(line);
        } else if self.session.is_xdist && line.contains("[gw") {
            // With `-s`, a test's output may stand before it.
            return self.worker(&line[line.find("[gw").unwrap_or_default()..]);
        } else if self.session.is_xdist && line::path_end(line).is_some() {
            self.owns_line = true;
            return Ok(());
        }
        let (text, progress) = line::without_progress(line);
        // Outside a session, and inside a skip's reason, an id alone does not start a test.
        let is_start = |rest| match self.section {
            Section::Outside => line::word(rest).is_some() && !progress.is_empty(),
            _ => self.reason.is_empty() || self.reason.ends_with(')') || line::word(rest).is_some(),
        };
        match line::test(text, !progress.is_empty()) {
            Some((id, rest)) if is_start(rest) => {
                self.enter(Section::Running)?;
                self.running.push_str(id);
                self.test_output(rest, true);
            }
            // Where verdicts have a progress mark, `PASSED` without one is other text, such as follows a crash.
            _ if self.word.is_none()
                && self.session.has_progress
                && progress.is_empty()
                && text.ends_with("PASSED") => {}
            _ if !self.running.is_empty() => self.test_output(text, false),
            _ if self.section == Section::Running => self.header(line),
            _ if is_dots(text, progress) => self.enter(Section::Running)?,
            _ => return Ok(()),
        }
        self.owns_line =
            !progress.is_empty() || self.word.is_some() && line.starts_with(&self.running);
        if !progress.is_empty() && self.word.is_some() {
            self.end_test()?;
        }
        self.session.has_progress |= !progress.is_empty();
        self.session.ran_all |= line::is_last_mark(progress);
        Ok(())
    }

    fn header(&mut self, line: &str) {
        if !line.contains(" item") && !line.starts_with("gw0 [") {
            return;
        }
        let count = |pattern: &regex::Regex| {
            pattern.captures(line)?[1]
                .parse::<u32>()
                .ok()
                .map(u64::from)
        };
        if let Some(selected) = count(regex!(r"^(?:\d+ workers?|gw0) \[(\d+)")) {
            (self.session.is_xdist, self.session.selected) = (true, selected);
        } else if let Some(collected) = count(regex!(r"collected (\d+) item")) {
            self.session.selected = count(regex!(r"/ (\d+) selected")).unwrap_or(collected);
            self.session.skipped_modules = count(regex!(r"/ (\d+) skipped")).unwrap_or_default();
        }
    }

    /// What follows a test's id. A test may print verdicts before its own, so the last one counts.
    fn test_output(&mut self, text: &str, is_first: bool) {
        let is_wrapped = if self.reason.is_empty() {
            text.starts_with('(')
        } else {
            !self.reason.ends_with(')')
        };
        let has_reason = matches!(
            self.word,
            Some(Word::Test(
                Status::Skipped | Status::Xfailed | Status::Passed
            ))
        );
        let opening =
            || line::word(text).filter(|(word, _)| is_first || *word == Word::Test(Status::Passed));
        if is_wrapped && has_reason && self.reason.len() < text::DETAIL_BYTES {
            self.reason
                .extend([if self.reason.is_empty() { "" } else { " " }, text]);
        } else if let Some((word, reason)) = line::verdict_after_output(text) {
            self.word = Some(word);
            self.reason.replace_range(.., reason);
        } else if let Some((word, _)) = opening().filter(|_| self.word.is_none()) {
            // Its teardown printed something straight after the verdict.
            self.word = Some(word);
        } else if !text.is_empty() {
            self.output.push_line(text);
        }
    }

    /// A test whose verdict was not found stays unnamed, unless the summary has it.
    fn end_test(&mut self) -> Result {
        if let Some(word) = self.word.take() {
            let reason = self
                .reason
                .strip_prefix('(')
                .map_or("", |reason| reason.strip_suffix(')').unwrap_or(reason));
            self.session
                .record(&mut self.tests, &self.running, word, reason, Shown::Live)?;
        } else if !self.running.is_empty() {
            self.tests.cases.charge_text(self.running.len())?;
            self.session.without_verdict.insert(take(&mut self.running));
        }
        self.running.clear();
        self.reason.clear();
        self.output.clear();
        Ok(())
    }

    fn worker(&mut self, line: &str) -> Result {
        let Some((progress, word, id)) =
            line::worker_verdict(line).filter(|(.., id)| line::path_end(id).is_some())
        else {
            if let Some((worker, _)) = line.split_once("] node down: ") {
                self.lost_worker = Some(text::message(&worker[1..]));
            }
            return Ok(());
        };
        self.enter(Section::Running)?;
        (self.owns_line, self.session.is_xdist) = (true, true);
        self.session.ran_all |= line::is_last_mark(progress);
        let lost = self.lost_worker.take_if(|worker| {
            line[1..]
                .strip_prefix(&**worker)
                .is_some_and(|rest| rest.starts_with(']'))
        });
        let message = lost.map(|worker| format!("worker '{worker}' crashed while running '{id}'"));
        self.session.record(
            &mut self.tests,
            id,
            word,
            &message.unwrap_or_default(),
            Shown::Live,
        )
    }

    fn trace(&mut self, line: &str) -> Result {
        if let Some(heading) = line::title(line, '_').filter(|heading| !heading.starts_with("_ ")) {
            self.end_trace()?;
            self.is_captured = false;
            self.heading = (self.section == Section::Traces).then(|| heading.to_owned());
        } else if let Some(title) = line::title(line, '-') {
            self.end_trace()?;
            self.is_captured |= title.starts_with("Captured ");
        } else if self.heading.is_some() {
            self.output.push_line(line);
        }
        Ok(())
    }

    fn end_trace(&mut self) -> Result {
        let Some(heading) = self.heading.take() else {
            return Ok(());
        };
        self.session
            .add_trace(&mut self.tests, &heading, self.output.take())
    }

    fn summary(&mut self, line: &str) -> Result {
        let Some((word, rest)) = line::word_and_id(line) else {
            // Under `-qq` nothing marks the end of a session but the next one's dots.
            let (text, progress) = line::without_progress(line);
            return if is_dots(text, progress) {
                self.end_session(None).and_then(|()| self.progress(line))
            } else {
                Ok(())
            };
        };
        let (id, message) = if line.starts_with('P') {
            (rest, "")
        } else {
            line::id_and_message(rest)
        };
        // `SKIPPED [2] a.py:7: reason` names no test.
        let is_test = line::path_end(id).is_some() && !id.starts_with('[');
        let is_file = !id.contains(' ')
            && (id.ends_with(".py")
                || word == Word::Test(Status::Error) && self.session.has_header);
        self.owns_line = true;
        if is_test || is_file {
            self.session
                .record(&mut self.tests, id, word, message, Shown::InSummary)
        } else {
            Ok(())
        }
    }

    fn end_session(&mut self, totals: Option<Totals>) -> Result {
        if self.section == Section::Outside {
            return Ok(());
        }
        if self.word.is_none() && !self.running.is_empty() {
            let output = self.output.take();
            let fatal = regex!(r"(?m)Fatal Python error: .*|Segmentation fault")
                .find(&output)
                .map(|found| found.as_str().to_owned());
            let (cause, message) =
                match output.contains("+ Timeout +") || output.contains("Timeout (0:") {
                    true => (Cause::Timeout, "Timed out"),
                    false => (Cause::Crash, fatal.as_deref().unwrap_or(PROCESS_DIED)),
                };
            self.tests
                .add_crash(&self.running, cause, message, output)?;
            self.session.selected = self.session.selected.saturating_sub(1);
        }
        self.enter(Section::Outside)?;
        self.has_a_session = true;
        take(&mut self.session).end(&mut self.tests, totals)
    }
}

/// A line of `-q`, which has a letter for each test.
fn is_dots(text: &str, progress: &str) -> bool {
    progress.starts_with('[')
        && !text.is_empty()
        && text.bytes().all(|letter| b".FEsxXRuy,-".contains(&letter))
}
