//! Logs with one verdict on each line, which a regular expression is enough to read.
//!
//! A [`Row`] describes one such format. `rows` has the built-in ones, and `own` makes one of the
//! uploader's `--pattern`.

mod own;
pub mod rows;

use std::mem::take;

use regex::{Captures, Regex};

pub use self::own::Pattern;
use super::parents::Parents;
use super::{
    Cases, Ending, FileError, Format, LogReader, PROCESS_DIED, Parent, Repeats, Result, Tally,
    Totals, Verdict,
};
use crate::formats::text;
use crate::parity::{Cause, Status};

/// The groups that a pattern may capture.
const CAPTURES: [&str; 6] = ["name", "status", "suite", "message", "seconds", "millis"];

/// How one runner's log is read.
struct Row<'a> {
    runner: &'static str,
    /// A quick test that spares most lines of other logs the patterns.
    may_be_first_line: fn(&str) -> bool,
    /// A line that captures `name` and `suite`, for a runner that prints them before the verdict.
    start: Option<&'a Regex>,
    /// The line of a verdict, with any of the [`CAPTURES`].
    verdict: &'a Regex,
    statuses: &'static [Meaning],
    /// The line that ends a run. It captures the counts `tests`, and `passed` or `failed`.
    totals: Option<&'a Regex>,
    /// The start of a line below which verdicts are only repeated, up to the totals.
    recap: Option<&'static str>,
    /// The line with which the runner says that it gave up.
    aborted: Option<&'static str>,
}

/// What some of a runner's words for a status mean.
struct Meaning {
    words: &'static [&'static str],
    status: Status,
    cause: Option<Cause>,
}

impl Meaning {
    const fn new(status: Status, words: &'static [&'static str]) -> Self {
        Self {
            words,
            status,
            cause: None,
        }
    }

    const fn failure(cause: Cause, words: &'static [&'static str]) -> Self {
        Self {
            words,
            status: Status::Failed,
            cause: Some(cause),
        }
    }

    fn has(&self, word: &str) -> bool {
        self.words
            .iter()
            .any(|known| known.eq_ignore_ascii_case(word))
    }
}

pub struct PatternLog<'a> {
    row: Row<'a>,
    cases: Cases,
    parents: Parents,
    is_recognised: bool,
    /// The test that has started, and has no verdict yet.
    running: Option<RunningTest>,
    is_in_recap: bool,
    /// The verdicts since the last totals.
    verdicts: Tally,
}

struct RunningTest {
    suite: String,
    name: String,
}

impl<'a> PatternLog<'a> {
    fn new(row: Row<'a>, mut cases: Cases) -> Self {
        cases.sessions[0].repeats = Repeats::Unexplained;
        Self {
            row,
            cases,
            parents: Parents::default(),
            is_recognised: false,
            running: None,
            is_in_recap: false,
            verdicts: Tally::default(),
        }
    }

    /// Reads a line without its CI prefix, or else whole, since a user's pattern may expect either.
    pub fn read_either(&mut self, without_prefix: &str, whole: &str) -> Result {
        let verdict = self.row.verdict;
        let mut found = verdict.captures(without_prefix);
        if found.is_none() && whole.len() > without_prefix.len() {
            found = verdict.captures(whole);
        }
        match found {
            Some(found) => self.read_verdict(&found),
            None => Ok(()),
        }
    }

    fn start_test(&mut self, found: &Captures<'_>) -> Result {
        self.blame_running_test()?;
        self.is_recognised = true;
        self.running = Some(RunningTest {
            suite: captured(found, "suite").to_owned(),
            name: captured(found, "name").to_owned(),
        });
        Ok(())
    }

    fn blame_running_test(&mut self) -> Result {
        let Some(test) = self.running.take() else {
            return Ok(());
        };
        let verdict = Verdict::failed(PROCESS_DIED).with_cause(Cause::Crash);
        self.add(&test.suite, &test.name, verdict)
    }

    fn read_verdict(&mut self, found: &Captures<'_>) -> Result {
        if self.row.start.is_none() {
            let verdict = self.verdict_of(found)?;
            return self.add(captured(found, "suite"), captured(found, "name"), verdict);
        }
        let Some(test) = self.running.take() else {
            return Ok(());
        };
        let verdict = self.verdict_of(found)?;
        self.add(&test.suite, &test.name, verdict)
    }

    fn verdict_of(&mut self, found: &Captures<'_>) -> Result<Verdict> {
        let word = captured(found, "status");
        let Some(meaning) = self.row.statuses.iter().find(|meaning| meaning.has(word)) else {
            if self.cases.format == Format::Pattern {
                return Err(own::unknown_status(word, found.get_match().as_str()));
            }
            return Ok(self.cases.unknown_status(word));
        };

        let message = match captured(found, "message") {
            _ if meaning.status == Status::Passed => "",
            "" => word,
            message => message,
        };
        let millis = match found.name("seconds") {
            Some(seconds) => text::millis(seconds.as_str()),
            None => captured(found, "millis").parse().ok(),
        };
        let verdict = Verdict::new(meaning.status, meaning.cause, message);
        Ok(verdict.with_millis(millis.unwrap_or_default()))
    }

    fn add(&mut self, suite: &str, name: &str, verdict: Verdict) -> Result {
        if name.is_empty() {
            let why = "has a line for which the pattern captures an empty `name`";
            return Err(FileError::BadPattern(why.into()));
        }
        self.is_recognised = true;
        self.verdicts.add(verdict.status);
        let parent = self
            .parents
            .find(&mut self.cases, suite, || Parent::new(suite, ""))?;
        self.cases.add(parent, name, verdict)
    }

    fn read_totals(&mut self, found: &Captures<'_>) -> Result {
        self.blame_running_test()?;
        self.is_recognised = true;
        self.is_in_recap = false;
        let totals = Totals {
            runner: self.row.runner,
            tests: captured(found, "tests").parse().ok(),
            passed: captured(found, "passed").parse().ok(),
            failed: captured(found, "failed").parse().ok(),
            ..Totals::default()
        };
        totals.check(take(&mut self.verdicts), &mut self.cases)
    }

    fn end_early(&mut self, ending: Ending) -> Result {
        let totals = Totals {
            runner: self.row.runner,
            ending,
            ..Totals::default()
        };
        totals.check(self.verdicts, &mut self.cases)
    }
}

impl LogReader for PatternLog<'_> {
    fn is_recognised(&self) -> bool {
        self.is_recognised
    }

    fn line(&mut self, line: &str) -> Result {
        let row = &self.row;
        if !self.is_recognised && !(row.may_be_first_line)(line) {
            return Ok(());
        }

        if let Some(found) = row.start.and_then(|start| start.captures(line)) {
            self.start_test(&found)?;
        } else if let Some(found) = row.verdict.captures(line) {
            if !self.is_in_recap {
                self.read_verdict(&found)?;
            }
        } else if let Some(found) = row.totals.and_then(|totals| totals.captures(line)) {
            self.read_totals(&found)?;
        } else if row.recap.is_some_and(|heading| line.starts_with(heading)) {
            self.is_in_recap = true;
        } else if row.aborted == Some(line) {
            self.end_early(Ending::Stopped(String::new()))?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, _unread: &[Format]) -> Result<Cases> {
        self.blame_running_test()?;
        if self.row.totals.is_some() && self.verdicts.tests() > 0 {
            self.end_early(Ending::BrokeOff)?;
        }
        Ok(self.cases)
    }
}

/// Returns a group's text without the spaces around it. It is empty if the group took no part.
fn captured<'t>(found: &Captures<'t>, group: &str) -> &'t str {
    found.name(group).map_or("", |text| text.as_str().trim())
}
