//! Tests that became gaps, or ceased to be, between two comparisons.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::releases::ChangeCount;
use super::{Comparison, Page, RunRef, Top};
use crate::parity::compare::movement::Change;
use crate::parity::history::marks::Mark;
use crate::parity::{Platform, Status, TestName};

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct Statuses {
    pub baseline: Status,
    pub target: Status,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct MovedTest {
    #[serde(flatten)]
    pub test: TestName,
    pub change: Change,
    pub before: Statuses,
    pub after: Statuses,
    /// The target's, from when it was a gap.
    pub message: String,
}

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

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Movement {
    pub before: Comparison,
    pub after: Comparison,
    /// The parts that open gaps, less those that close them, are the change in gaps.
    pub changes: Vec<ChangeCount>,
    /// What changed in between, besides the code.
    pub marks: Vec<Mark>,
    #[schema(inline)]
    pub tests: Page<MovedTest>,
}
