//! doctest's JUnit reporter. Its subcases and its texts are laid out like Catch2's.

use super::{Cases, Result, Tally, Totals};

/// Returns true for the `type` of a `<failure>` that only warns, and fails no test.
pub fn is_warning(kind: &str) -> bool {
    kind == "WARN" || kind.starts_with("WARN_")
}

/// The checks that failed. doctest counts these, and not tests.
#[derive(Default)]
pub struct FailedChecks {
    /// By the suites' `failures`.
    pub counted: u64,
    /// By the `<failure>` elements.
    pub named: u64,
}

impl FailedChecks {
    /// Older versions count a `FAIL()`, but write its test as a pass.
    pub fn check(&self, cases: &mut Cases) -> Result {
        if self.counted <= self.named {
            return Ok(());
        }
        let totals = Totals {
            runner: "doctest",
            failed: Some(self.counted),
            advice: "older versions of doctest write a test that calls FAIL() as a pass",
            ..Totals::default()
        };
        let read = Tally {
            failed: self.named,
            ..Tally::default()
        };
        totals.check(read, cases)
    }
}
