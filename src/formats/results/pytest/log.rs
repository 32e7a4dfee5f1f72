//! pytest's console output in every verbosity. Follows each session through its sections.

use std::mem::take;

use regex::{Regex, regex};

use super::line::{self, Expected, LastLine, StatusWord};
use super::session::{Session, Shown};
use super::{Tests, node_id};
use crate::formats::results::{Cases, PROCESS_DIED, Result};
use crate::formats::text::{self, ClippedText};
use crate::parity::{Cause, Status};

/// The part of a session that the log is in.
#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    /// No session is open.
    #[default]
    Outside,
    /// The header, and the tests as they run.
    Running,
    /// `ERRORS` and `FAILURES`.
    Traces,
    /// The output of passes, warnings and the like, which name tests but decide nothing.
    Remarks,
    Summary,
}

/// The test that started last. Further output may still change its verdict.
#[derive(Default)]
struct RunningTest {
    /// Empty if no test is running.
    id: String,
    word: Option<StatusWord>,
    /// What stands between the id and `word`, if that may be the rest of a name with spaces.
    rest_of_name: String,
    /// The reason after the word, with its brackets.
    reason: String,
}

#[derive(Default)]
pub struct PytestLog {
    pub tests: Tests,
    has_ended_a_session: bool,
    section: Section,
    session: Session,
    /// The last line was certainly pytest's own.
    owns_line: bool,
    running: RunningTest,
    /// The heading of the trace that is being read.
    trace_heading: Option<String>,
    /// That trace, or what the running test printed.
    output: ClippedText,
    is_in_captured_output: bool,
    /// How many sessions that a test ran itself are open in its captured output.
    nested_sessions: u32,
    /// The xdist worker that has just died. Its next verdict is for the test that killed it.
    lost_worker: Option<String>,
    /// The last line, if it was only a test's id and no session is open.
    lone_id: Option<String>,
}

impl PytestLog {
    pub fn new(cases: Cases) -> Self {
        Self {
            tests: Tests::new(cases),
            ..Self::default()
        }
    }

    pub fn is_in_session(&self) -> bool {
        self.section != Section::Outside
    }

    pub fn is_recognised(&self) -> bool {
        self.has_ended_a_session || self.is_in_session()
    }

    pub fn owns_output(&self) -> bool {
        self.owns_line || matches!(self.section, Section::Traces | Section::Remarks)
    }

    pub fn line(&mut self, line: &str) -> Result {
        self.owns_line = false;
        if line.ends_with('=') && self.try_title_line(line)? {
            return Ok(());
        }
        if self.nested_sessions > 0 {
            return Ok(());
        }

        // With `-q` there is no header, and the totals have no rule around them.
        if !self.session.has_header
            && let Some(totals) = line::totals(line)
            && !line.contains(" collected")
        {
            self.enter(Section::Summary)?;
            return self.end_session(Some(totals));
        }
        if self.section != Section::Outside
            && let Some(reason) = reason_for_stopping(line)
        {
            return self.stop_early(reason);
        }

        match self.section {
            Section::Outside | Section::Running => self.read_running_line(line),
            Section::Traces | Section::Remarks => self.read_trace_line(line),
            Section::Summary => self.read_summary_line(line),
        }
    }

    pub fn end_of_file(&mut self) -> Result {
        self.end_session(None)
    }
}

/// Returns pytest's words, if the line says that it stopped early.
fn reason_for_stopping(line: &str) -> Option<&str> {
    if line.starts_with("INTERNALERROR>") {
        return Some("internal error");
    }
    let title = line::title(line, '!')?;
    let pattern = regex!(r"^stopping after|Interrupt|\bExit: |^xdist: |^session-timeout");
    pattern.is_match(title).then_some(title)
}

/// Splits a line into any text before its `==== title ====`, and the rest.
fn split_before_rule(line: &str) -> (&str, &str) {
    if !line.starts_with('=')
        && let Some(space) = line.find(" ==")
    {
        return line.split_at(space + 1);
    }
    ("", line)
}

/// Returns the number that the pattern's first group matches.
fn captured_count(pattern: &Regex, line: &str) -> Option<u64> {
    let count: u32 = pattern.captures(line)?[1].parse().ok()?;
    Some(count.into())
}

impl PytestLog {
    /// Reads one of pytest's `==== titles ====`. Returns false for any other line.
    fn try_title_line(&mut self, line: &str) -> Result<bool> {
        let (before, rule) = split_before_rule(line);
        let Some(title) = line::title(rule, '=') else {
            return Ok(false);
        };
        if title == "test session starts" {
            self.start_session(before)?;
            return Ok(true);
        }
        if !before.is_empty() {
            return Ok(false);
        }
        if let Some(totals) = line::totals(title) {
            self.read_totals(title, totals)?;
            return Ok(true);
        }
        if self.nested_sessions > 0 {
            return Ok(true);
        }

        match title {
            "short test summary info" | "rerun test summary info" => {
                self.enter(Section::Summary)?;
            }
            _ if self.section == Section::Outside => return Ok(false),
            "ERRORS" | "FAILURES" => self.enter(Section::Traces)?,
            "PASSES" | "XPASSES" | "XFAILURES" | "RERUNS" => self.enter(Section::Remarks)?,
            _ if title.starts_with("warnings summary") || title.starts_with("slowest ") => {
                self.enter(Section::Remarks)?;
            }
            _ if title.starts_with("xdist: ") => self.stop_early(title)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// After a crash, the next session begins on the line of the test that died. `before` is
    /// that part of the line.
    fn start_session(&mut self, before: &str) -> Result {
        if self.is_in_captured_output {
            self.nested_sessions += 1;
            return Ok(());
        }
        if self.section == Section::Running {
            self.read_running_line(before.trim_end())?;
        }
        self.end_session(None)?;
        self.section = Section::Running;
        self.session.has_header = true;
        Ok(())
    }

    fn read_totals(&mut self, title: &str, totals: LastLine) -> Result {
        if self.nested_sessions > 0 {
            self.nested_sessions -= 1;
        } else if title.contains(" collected") {
            // `--collect-only` runs nothing.
            self.enter(Section::Outside)?;
            self.session = Session::default();
        } else {
            self.enter(Section::Summary)?;
            self.end_session(Some(totals))?;
        }
        Ok(())
    }

    fn stop_early(&mut self, reason: &str) -> Result {
        self.session.stop_reason = Some(text::message(reason));
        self.enter(Section::Summary)
    }

    /// Ends the current test or trace, and goes on in this section.
    fn enter(&mut self, section: Section) -> Result {
        self.end_trace()?;
        self.end_test()?;
        self.section = section;
        self.is_in_captured_output = false;
        Ok(())
    }

    /// Reads a line while tests may be running.
    fn read_running_line(&mut self, line: &str) -> Result {
        // With `-q` and live logging, only the heading of a test's log shows that pytest runs.
        if let Some(id) = self.lone_id.take()
            && line::title(line, '-').is_some_and(|title| title.starts_with("live log "))
        {
            self.start_test(&id, "")?;
        }
        if line.starts_with("[gw") {
            return self.read_worker_line(line);
        }
        if self.session.is_xdist {
            // With `-s`, a test's output may stand before the worker's name.
            if let Some(start) = line.find("[gw") {
                return self.read_worker_line(&line[start..]);
            }
            // xdist prints a test's id when the test starts, and again with its verdict.
            if node_id::path_end(line).is_some() {
                self.owns_line = true;
                return Ok(());
            }
        }

        let (text, progress) = line::split_progress(line);
        let has_progress = !progress.is_empty();
        let id_and_rest = line::id_and_rest(text, progress, self.expected(text));
        if let Some((id, rest)) = id_and_rest
            && self.id_starts_a_test(rest, progress)
        {
            self.start_test(id, rest)?;
        } else if self.is_stray_pass(text, progress) {
            // This is other text, such as follows a crash.
        } else if !self.running.id.is_empty() {
            self.read_test_output(text);
        } else if self.section == Section::Running {
            self.read_header_line(line);
        } else if line::is_dots(text, progress) {
            self.enter(Section::Running)?;
        } else {
            if let Some((id, "")) = id_and_rest {
                self.lone_id = Some(id.to_owned());
            }
            return Ok(());
        }

        let has_verdict = self.running.word.is_some();
        self.owns_line = has_progress || (has_verdict && line.starts_with(&self.running.id));
        if has_progress && has_verdict {
            self.end_test()?;
        }
        self.session.has_progress |= has_progress;
        self.session.ran_all |= line::is_last_mark(progress);
        Ok(())
    }

    fn expected(&self, line: &str) -> Expected {
        let test = &self.running;
        let is_between_tests = test.word.is_some() || line.starts_with(&test.id);
        if self.section == Section::Running && is_between_tests {
            Expected::Test
        } else {
            Expected::AnyText
        }
    }

    /// Returns true if a line that begins with an id starts a test. `rest` follows the id.
    /// Outside a session, and inside a skip's reason, an id alone does not.
    fn id_starts_a_test(&self, rest: &str, progress: &str) -> bool {
        if self.section == Section::Outside {
            return line::leading_word(rest).is_some() && !progress.is_empty();
        }
        !self.running.has_open_reason() || line::leading_word(rest).is_some()
    }

    /// Returns true for a `PASSED` without a progress mark, in a session whose verdicts have one.
    fn is_stray_pass(&self, text: &str, progress: &str) -> bool {
        self.running.word.is_none()
            && self.session.has_progress
            && progress.is_empty()
            && text.ends_with("PASSED")
    }

    /// Reads how many tests the session will run.
    fn read_header_line(&mut self, line: &str) {
        if !line.contains(" item") && !line.starts_with("gw0 [") {
            return;
        }
        if let Some(selected) = captured_count(regex!(r"^(?:\d+ workers?|gw0) \[(\d+)"), line) {
            self.session.is_xdist = true;
            self.session.selected = selected;
        } else if let Some(collected) = captured_count(regex!(r"collected (\d+) item"), line) {
            let selected = captured_count(regex!(r"/ (\d+) selected"), line);
            let skipped = captured_count(regex!(r"/ (\d+) skipped"), line);
            self.session.selected = selected.unwrap_or(collected);
            self.session.skipped_modules = skipped.unwrap_or_default();
        }
    }

    /// Starts a test. `rest` is what follows its id on the same line.
    fn start_test(&mut self, id: &str, mut rest: &str) -> Result {
        // The lines about a unittest class's subtests are captured, and only its id is repeated.
        if self.running.word.is_none() && self.running.id == id && node_id::has_class(id) {
            self.session.note_hidden_subtests(id);
        }
        self.enter(Section::Running)?;
        self.running.id.push_str(id);

        let mut rest_of_name = "";
        if !id.ends_with(']')
            && let Some(name_and_verdict) = line::rest_of_name_and_verdict(rest)
            && node_id::has_class(id)
        {
            (rest_of_name, rest) = name_and_verdict;
        }

        if let Some((word, reason)) = line::verdict_after_output(rest) {
            self.running.set_verdict(word, reason);
        } else if let Some((word, _)) = line::leading_word(rest) {
            // The test's teardown printed something straight after the verdict.
            self.running.word = Some(word);
        } else if !rest.is_empty() {
            self.output.push_line(rest);
        }
        self.running.rest_of_name.push_str(rest_of_name);
        Ok(())
    }

    /// Reads a later line of the running test. A test may print verdicts before its own, so the
    /// last one counts.
    fn read_test_output(&mut self, text: &str) {
        const PASSED: StatusWord = StatusWord::Test(Status::Passed);
        if self.running.reason_goes_on_in(text) {
            self.running.extend_reason(text);
        } else if let Some((word, reason)) = line::verdict_after_output(text) {
            self.running.set_verdict(word, reason);
        } else if self.running.word.is_none()
            && let Some((PASSED, _)) = line::leading_word(text)
        {
            // The test's teardown printed something straight after the verdict.
            self.running.word = Some(PASSED);
        } else if !text.is_empty() {
            self.output.push_line(text);
        }
    }

    /// Records the running test. One without a verdict stays unnamed, unless the summary has it.
    fn end_test(&mut self) -> Result {
        let test = &mut self.running;
        if !test.rest_of_name.is_empty() {
            test.id = format!("{} {}", test.id, take(&mut test.rest_of_name));
        }
        if let Some(word) = test.word.take() {
            let reason = test.reason_without_brackets();
            self.session
                .record(&mut self.tests, &test.id, word, reason, Shown::Live)?;
        } else if !test.id.is_empty() {
            self.tests.cases.charge_text(test.id.len())?;
            self.session.without_verdict.insert(take(&mut test.id));
        }
        test.id.clear();
        test.reason.clear();
        self.output.clear();
        Ok(())
    }

    /// Reads a line that begins with the name of an xdist worker, such as `[gw0]`.
    fn read_worker_line(&mut self, line: &str) -> Result {
        let Some(verdict) = line::worker_verdict(line) else {
            if let Some((worker, _why)) = line[1..].split_once("] node down: ") {
                self.lost_worker = Some(text::message(worker));
            }
            return Ok(());
        };
        self.enter(Section::Running)?;
        self.owns_line = true;
        self.session.is_xdist = true;
        self.session.ran_all |= line::is_last_mark(verdict.progress);

        let id = verdict.id;
        let message = match self.lost_worker.take_if(|lost| lost == verdict.worker) {
            Some(worker) => format!("worker '{worker}' crashed while running '{id}'"),
            None => String::new(),
        };
        self.session
            .record(&mut self.tests, id, verdict.word, &message, Shown::Live)
    }

    fn read_trace_line(&mut self, line: &str) -> Result {
        // A line of `_ _ _` only separates the frames of one trace.
        if let Some(heading) = line::title(line, '_')
            && !heading.starts_with("_ ")
        {
            self.end_trace()?;
            self.is_in_captured_output = false;
            if self.section == Section::Traces {
                self.trace_heading = Some(heading.to_owned());
            }
        } else if let Some(title) = line::title(line, '-') {
            self.end_trace()?;
            self.is_in_captured_output |= title.starts_with("Captured ");
        } else if self.trace_heading.is_some() {
            self.output.push_line(line);
        }
        Ok(())
    }

    fn end_trace(&mut self) -> Result {
        let Some(heading) = self.trace_heading.take() else {
            return Ok(());
        };
        self.session
            .add_trace(&mut self.tests, &heading, self.output.take())
    }

    fn read_summary_line(&mut self, line: &str) -> Result {
        let Some((word, rest)) = line::word_and_id(line) else {
            // Under `-qq` nothing marks the end of a session but the next one's dots.
            let (text, progress) = line::split_progress(line);
            if line::is_dots(text, progress) {
                self.end_session(None)?;
                self.read_running_line(line)?;
            }
            return Ok(());
        };
        self.owns_line = true;

        // `PASSED` has no message, so a dash after it is part of the id.
        let (id, message) = if line.starts_with('P') {
            (rest, "")
        } else if let Some(id_and_message) = self.session.split_after_failed_test(rest) {
            id_and_message
        } else {
            line::id_and_message(rest)
        };
        // `SKIPPED [2] a.py:7: reason` names no test.
        let is_test = node_id::path_end(id)
            .is_some_and(|end| !id.starts_with('[') && !id[..end].contains(": "));
        let may_be_folder = word == StatusWord::Test(Status::Error) && self.session.has_header;
        let is_module = id.ends_with(".py") && line::may_be_path(id);
        let is_path = is_module || (may_be_folder && !id.contains(' '));
        if !is_test && !is_path {
            return Ok(());
        }
        self.session
            .record(&mut self.tests, id, word, message, Shown::InSummary)
    }

    fn end_session(&mut self, totals: Option<LastLine>) -> Result {
        if self.section == Section::Outside {
            return Ok(());
        }
        if self.running.word.is_none() && !self.running.id.is_empty() {
            self.blame_running_test()?;
        }
        self.enter(Section::Outside)?;
        self.has_ended_a_session = true;
        take(&mut self.session).end(&mut self.tests, totals)
    }

    /// Fails the test in which the session broke off.
    fn blame_running_test(&mut self) -> Result {
        let output = self.output.take();
        let fatal_error = regex!(r"(?m)Fatal Python error: .*|Segmentation fault").find(&output);
        let (cause, message) = if output.contains("+ Timeout +") || output.contains("Timeout (0:") {
            (Cause::Timeout, "Timed out".to_owned())
        } else if let Some(fatal_error) = fatal_error {
            (Cause::Crash, fatal_error.as_str().to_owned())
        } else {
            (Cause::Crash, PROCESS_DIED.to_owned())
        };
        self.session.selected = self.session.selected.saturating_sub(1);
        self.tests
            .add_crash(&self.running.id, cause, &message, output)
    }
}

impl RunningTest {
    fn set_verdict(&mut self, word: StatusWord, reason: &str) {
        self.word = Some(word);
        self.reason
            .replace_range(.., line::reason_without_output(reason));
        // An earlier verdict was printed by the test, and so was the text before it.
        self.rest_of_name.clear();
    }

    /// Returns true if a reason has begun, and its closing bracket is yet to come.
    fn has_open_reason(&self) -> bool {
        !self.reason.is_empty() && !self.reason.ends_with(')')
    }

    /// Returns true if the line is part of a reason that pytest wrapped.
    fn reason_goes_on_in(&self, line: &str) -> bool {
        let may_have_reason = matches!(
            self.word,
            Some(StatusWord::Test(
                Status::Skipped | Status::Xfailed | Status::Passed
            ))
        );
        let opens_reason = self.reason.is_empty() && line.starts_with('(');
        may_have_reason
            && (opens_reason || self.has_open_reason())
            && self.reason.len() < text::DETAIL_BYTES
    }

    fn extend_reason(&mut self, line: &str) {
        if !self.reason.is_empty() {
            self.reason.push(' ');
        }
        self.reason.push_str(line);
        let length = line::reason_without_output(&self.reason).len();
        self.reason.truncate(length);
    }

    fn reason_without_brackets(&self) -> &str {
        let reason = self.reason.strip_prefix('(').unwrap_or_default();
        reason.strip_suffix(')').unwrap_or(reason)
    }
}
