//! Checks the entries of a suite against the counts in its attributes.
//!
//! JUnit has no standard, and many writers count more than entries: subtests, assertions or tries.
//! So only a count that is higher than all of those can explain makes a file incomplete.

use super::entry::Entry;
use crate::formats::results::{Cases, Result, Tag, Tally, Totals};
use crate::parity::Status;

/// What a writer's `tests` and `failures` count. A later variant says less about the entries.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    #[default]
    Entries,
    /// pytest's `tests` includes subtests that passed, which leave no trace in the file.
    Subtests,
    /// Catch2 counts assertions, and writes only some of those that failed.
    Assertions,
    /// doctest counts assertions too, but its reader has a check of its own.
    Unknown,
}

/// The counts that a `<testsuite>` or `<testsuites>` states. One that it lacks is zero.
#[derive(Clone, Copy, Default)]
pub struct Stated {
    tests: u64,
    /// Failures and errors.
    failures: u64,
    /// Skipped and disabled tests, which some writers count and leave out.
    skips: u64,
    pub unit: Unit,
}

impl Stated {
    pub fn new(tag: &Tag<'_>, unit: Unit) -> Result<Self> {
        let [tests, failures, errors, skipped, disabled] =
            tag.raw_values(["tests", "failures", "errors", "skipped", "disabled"])?;
        Ok(Self {
            tests: number(tests),
            failures: number(failures) + number(errors),
            skips: number(skipped) + number(disabled),
            unit,
        })
    }

    pub fn check(self, found: Found, cases: &mut Cases) -> Result {
        let read = found.entries;
        let unlisted_skips = self.skips.saturating_sub(read.skipped);
        let tests = self
            .tests
            .saturating_sub(unlisted_skips + found.further_failures);
        let failures = self.failures.saturating_sub(found.further_failures);

        let mut totals = Totals {
            runner: "the runner",
            ..Totals::default()
        };
        let lacks_tests = match self.unit {
            Unit::Entries => tests > read.tests(),
            Unit::Subtests => tests > 0 && read.tests() == 0,
            Unit::Assertions | Unit::Unknown => false,
        };
        if lacks_tests {
            totals.tests = Some(tests);
        }
        match self.unit {
            Unit::Entries | Unit::Subtests if failures > read.failed => {
                totals.failed = Some(failures);
            }
            Unit::Assertions => totals.has_failed = failures > 0,
            _ => {}
        }
        totals.check(read, cases)
    }
}

fn number(value: Option<&str>) -> u64 {
    let number: u32 = value.unwrap_or_default().parse().unwrap_or_default();
    number.into()
}

/// What the file has shown so far.
#[derive(Clone, Copy, Default)]
pub struct Found {
    entries: Tally,
    /// Failed tries, and failures after an entry's first. Some writers count each of them.
    further_failures: u64,
}

impl Found {
    #[inline]
    pub fn add(&mut self, entry: &Entry) {
        // Catch2 does not count expected failures, so they must not explain a failure that it does.
        if entry.may_fail() {
            self.entries.add(Status::Xfailed);
            return;
        }
        let status = entry.written_status();
        self.entries.add(status);
        let first_failure = u64::from(status.is_failure());
        self.further_failures += entry.failure_children.saturating_sub(first_failure);
    }

    pub fn add_suite_error(&mut self) {
        self.entries.add(Status::Error);
    }

    /// Returns what was found after `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            entries: Tally {
                passed: self.entries.passed - earlier.entries.passed,
                failed: self.entries.failed - earlier.entries.failed,
                skipped: self.entries.skipped - earlier.entries.skipped,
            },
            further_failures: self.further_failures - earlier.further_failures,
        }
    }
}
