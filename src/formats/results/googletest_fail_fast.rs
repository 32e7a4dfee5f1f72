//! Finds out whether `--gtest_fail_fast` stopped a run.
//!
//! googletest does not say so. It reports the tests after the first failure as skips.

use super::{Cases, Verdict};
use crate::parity::{Cause, Status};

/// A test's own `GTEST_SKIP()` without a reason looks the same in a log, so one proves nothing.
const MIN_BARE_SKIPS: u32 = 2;

/// What a log has shown so far.
#[derive(Default)]
pub enum FailFast {
    #[default]
    NoFailure,
    /// One test failed, and all since then were skipped without a word.
    Possible {
        bare_skips: u32,
    },
    RuledOut,
}

impl FailFast {
    pub fn read_verdict(&mut self, verdict: &Verdict) {
        match self {
            Self::NoFailure if verdict.status.is_failure() => {
                *self = Self::Possible { bare_skips: 0 };
            }
            Self::NoFailure | Self::RuledOut => {}
            Self::Possible { bare_skips } if is_bare_skip(verdict) => *bare_skips += 1,
            Self::Possible { .. } => *self = Self::RuledOut,
        }
    }

    /// Such output may be from a suite's set-up, which skips the suite's tests in the same way.
    pub fn read_output_between_tests(&mut self) {
        if matches!(self, Self::Possible { .. }) {
            *self = Self::RuledOut;
        }
    }

    pub fn is_likely(&self) -> bool {
        matches!(self, Self::Possible { bare_skips } if *bare_skips >= MIN_BARE_SKIPS)
    }
}

/// Returns true for a skip that printed only its place in the source.
fn is_bare_skip(verdict: &Verdict) -> bool {
    verdict.status == Status::Skipped && verdict.detail.trim().lines().count() == 1
}

/// What an XML or JSON report has shown so far. It dates a test that never started at the epoch.
#[derive(Default)]
pub struct FailFastInReport {
    has_failure: bool,
    has_failed_test_in_suite: bool,
    suite_never_started: bool,
}

impl FailFastInReport {
    pub fn start_suite(&mut self, never_started: bool) {
        self.suite_never_started = never_started;
        self.has_failed_test_in_suite = false;
    }

    /// Marks the file as incomplete if this test was left out because of an earlier failure.
    ///
    /// If a suite's set-up skips or fails, its tests never start either, but the suite itself does.
    pub fn read_test(&mut self, verdict: &Verdict, never_started: bool, cases: &mut Cases) {
        if verdict.status.is_failure() {
            self.has_failure = true;
            self.has_failed_test_in_suite |= !never_started;
        }
        let was_left_out = never_started && verdict.status == Status::Skipped;
        let is_disabled = verdict.cause == Some(Cause::Disabled);
        let follows_failure =
            self.has_failed_test_in_suite || (self.has_failure && self.suite_never_started);
        if was_left_out && !is_disabled && follows_failure {
            let problem = "shows that --gtest_fail_fast stopped the run at its first failure";
            cases.incomplete.get_or_insert_with(|| problem.into());
        }
    }
}
