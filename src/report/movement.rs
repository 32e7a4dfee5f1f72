//! Tests that became gaps, or ceased to be, between two comparisons.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::releases::ChangeCount;
use super::{Comparison, Page, RunRef, Top};
use crate::parity::compare::movement::Change;
use crate::parity::history::marks::Mark;
use crate::parity::{Platform, Status, TestName};

/// A test's status on each side of one comparison.
#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Statuses {
    pub baseline: Status,
    pub target: Status,
}

/// A test whose gap opened or closed.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct MovedTest {
    #[serde(flatten)]
    pub test: TestName,
    pub change: Change,
    pub before: Statuses,
    pub after: Statuses,
    /// The target's message in the comparison in which the test is a gap.
    pub message: String,
}

/// The tests that passed on both sides in one run, and are gaps in a later one.
#[derive(Clone, Serialize, ToSchema)]
pub struct Regressions {
    pub platform: Platform,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    pub from: RunRef,
    pub to: RunRef,
    #[schema(inline)]
    pub tests: Top<MovedTest>,
}

/// Why the number of gaps changed between two comparisons.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Movement {
    pub before: Comparison,
    pub after: Comparison,
    /// How many tests had each kind of change. Their `gaps` add up to the change in gaps.
    pub changes: Vec<ChangeCount>,
    /// What changed in between, besides the code.
    pub marks: Vec<Mark>,
    #[schema(inline)]
    pub tests: Page<MovedTest>,
}
