//! Notices when the two sides did not run the same version of a suite.
//!
//! A port that lacks tests has few that its baseline lacks. Files that are months apart each have
//! many tests of their own, because tests were added, removed and given other parameters.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::display::{percent, thousands};
use crate::parity::{Matrix, Status, share};

/// Each side must have more tests of its own than this, and the two must share more passes.
const MIN_TESTS: u32 = 50;
/// Each side's own tests must also be over this percentage of its tests.
const MIN_PERCENT: f64 = 5.0;

const LIKELY_CAUSE: &str = "the two sides ran different versions of the suite, \
    or name their tests differently";

/// A second figure for a comparison in which each side has many tests that the other lacks.
///
/// It never replaces the parity, since a port could raise it by dropping a test.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Drift {
    /// The parity of only the tests that both sides have, in percent.
    pub parity_on_shared_tests: f64,
    /// How many of those pass on the baseline.
    pub passed_on_baseline: u32,
    pub only_on_baseline: u32,
    pub only_on_target: u32,
    pub likely_cause: String,
}

impl Drift {
    /// Returns None unless each side has many tests of its own.
    pub fn of(matrix: &Matrix) -> Option<Self> {
        let missed_gaps = matrix.gaps_that_are(Status::Missed);
        let only_on_target = matrix.on_baseline(Status::Missed);
        let shared_passes = matrix.passed_on_baseline() - missed_gaps;

        let has_drifted = are_many(missed_gaps, matrix.passed_on_baseline())
            && are_many(only_on_target, matrix.present_on_target());
        if !has_drifted || shared_passes <= MIN_TESTS {
            return None;
        }
        Some(Self {
            parity_on_shared_tests: share(matrix.passed_on_both(), shared_passes)?,
            passed_on_baseline: shared_passes,
            only_on_baseline: matrix.on_target(Status::Missed),
            only_on_target,
            likely_cause: LIKELY_CAUSE.into(),
        })
    }
}

fn are_many(part: u32, whole: u32) -> bool {
    part > MIN_TESTS && share(part, whole) > Some(MIN_PERCENT)
}

impl fmt::Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "on the tests that both sides have, parity would be {}; \
             {} tests are only on the baseline and {} only on the target, so probably {}",
            percent(Some(self.parity_on_shared_tests)),
            thousands(self.only_on_baseline),
            thousands(self.only_on_target),
            self.likely_cause
        )
    }
}
