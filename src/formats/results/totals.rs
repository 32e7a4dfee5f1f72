//! The one check of what was read against what the runner says about its own run.
//!
//! A line that no reader foresaw then makes the run incomplete, and does not change its numbers.

use super::{Cases, FullReport, Result};
use crate::formats::text;
use crate::parity::Status;
use crate::parity::display::{plural, thousands};

/// What a runner says about one of its runs. A count that it does not give is None.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// The runner's name, as a message spells it.
    pub runner: &'static str,
    /// How many tests it said that it would run.
    pub planned: Option<u64>,
    /// How many tests it says that it ran, whatever their results.
    pub tests: Option<u64>,
    pub passed: Option<u64>,
    /// Failures and errors.
    pub failed: Option<u64>,
    /// Skips and expected failures.
    pub skipped: Option<u64>,
    /// Its exit status, or its last line, says that the run failed.
    pub has_failed: bool,
    pub ending: Ending,
    /// A report that makes up for this file, unless the runner stopped early.
    pub full_report: Option<FullReport>,
    /// How to get a file that names every test. May be empty.
    pub advice: &'static str,
}

/// How a run ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Ending {
    #[default]
    Finished,
    /// The runner says that it stopped before every test had run. Holds its reason, if any.
    Stopped(String),
    /// The file ends before the runner's last line.
    BrokeOff,
    /// The run came to its end in a mode that leaves tests unnamed, and gives no count of them.
    LeftTestsUnnamed,
}

/// The results that a reader found, counted in the runner's own way. If the runner counts each
/// subtest or each try, so does the reader.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub passed: u64,
    /// Failures and errors.
    pub failed: u64,
    /// Skips and expected failures.
    pub skipped: u64,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, status: Status) {
        match status {
            Status::Passed => self.passed += 1,
            Status::Failed | Status::Error => self.failed += 1,
            Status::Skipped | Status::Xfailed => self.skipped += 1,
            Status::Missed => {}
        }
    }

    pub fn tests(self) -> u64 {
        self.passed + self.failed + self.skipped
    }
}

impl Totals {
    /// Compares the totals with what was read, and makes the file incomplete if they disagree.
    pub fn check(self, read: Tally, cases: &mut Cases) -> Result {
        if let Some(problem) = self.early_stop(read) {
            cases.incomplete.get_or_insert(problem);
            return Ok(());
        }

        let Some(problem) = self.disagreement(read) else {
            self.warn_of_unnamed_skips(read, cases);
            return Ok(());
        };
        match self.full_report {
            Some(report) => cases.needs(report, &problem)?,
            None => {
                cases.incomplete.get_or_insert(problem);
            }
        }
        Ok(())
    }

    /// Returns the problem, if the runner itself says that some tests did not run.
    fn early_stop(&self, read: Tally) -> Option<String> {
        let runner = self.runner;
        let ran = self.tests.unwrap_or(read.tests());
        let when = match self.planned {
            Some(planned) if ran < planned => progress(ran, planned),
            _ => "before every test had run".to_owned(),
        };
        let problem = format!("shows that {runner} stopped {when}");

        match (&self.ending, self.tests, self.planned) {
            (Ending::Stopped(reason), ..) if !reason.is_empty() => {
                Some(format!("{problem}: {}", text::message(reason)))
            }
            (Ending::Stopped(_), ..) => Some(problem),
            (_, Some(ran), Some(planned)) if ran < planned => Some(problem),
            _ => None,
        }
    }

    /// Returns the problem, if the file does not show the whole of a run that may have been whole.
    fn disagreement(&self, read: Tally) -> Option<String> {
        let runner = self.runner;
        if self.ending == Ending::BrokeOff {
            let when = match self.planned {
                Some(planned) if read.tests() <= planned => progress(read.tests(), planned),
                _ => format!("after {}", plural(read.tests(), "test")),
            };
            return Some(format!("is truncated: {runner}'s output breaks off {when}"));
        }

        let problem = if let Some(difference) = self.difference(read) {
            format!("disagrees with {runner}'s totals: {difference}")
        } else if self.ending == Ending::LeftTestsUnnamed {
            "may not name every test".to_owned()
        } else if self.has_failed && read.failed == 0 {
            format!("shows that {runner} failed, but names no test that did")
        } else {
            return None;
        };
        Some(self.with_advice(problem))
    }

    /// Gives both numbers of the first count that differs.
    fn difference(&self, read: Tally) -> Option<String> {
        let unnamed_skips = self.unnamed_skips(read);
        let tests = self.tests.or(self.planned);
        let counts = [
            ("passed test", self.passed, read.passed),
            ("failure", self.failed, read.failed),
            ("test", tests, read.tests() + unnamed_skips),
        ];
        for (noun, counted, named) in counts {
            if let Some(counted) = counted
                && counted != named
            {
                return Some(format!(
                    "{} counted {}, and the file names {}",
                    self.runner,
                    plural(counted, noun),
                    thousands(named)
                ));
            }
        }
        None
    }

    fn unnamed_skips(&self, read: Tally) -> u64 {
        self.skipped.unwrap_or(0).saturating_sub(read.skipped)
    }

    /// A skip is a gap whether or not the file names it, so the run's parity is still right.
    fn warn_of_unnamed_skips(&self, read: Tally, cases: &mut Cases) {
        let unnamed = self.unnamed_skips(read);
        if unnamed > 0 {
            let skips = plural(unnamed, "skipped test");
            let warning = format!("it does not name {skips}, which will show as missed");
            cases.warn(&self.with_advice(warning));
        }
    }

    fn with_advice(&self, problem: String) -> String {
        if self.advice.is_empty() {
            return problem;
        }
        format!("{problem}; {}", self.advice)
    }
}

/// Returns `after 3 of 1,200 tests`.
fn progress(done: u64, planned: u64) -> String {
    format!("after {} of {}", thousands(done), plural(planned, "test"))
}
