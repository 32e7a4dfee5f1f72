//! A comparison's gaps, each with its reason.

use std::sync::Arc;

use foldhash::HashMap;

use crate::parity::ledger::reasons::group_by_reason;
use crate::parity::{
    Cause, Inclusion, MessageKey, Messages, Outcome, ReasonGroup, RenamedCatalog, RenamedId, Row,
    Status, Why,
};

/// Rough sizes in memory, for the cache's budget.
const BYTES_PER_GAP: usize = 80;
const BYTES_PER_WHY: usize = 600;

/// One gap: the test, its result on the target, and where to find its reason.
#[derive(Clone, Copy, Debug)]
pub struct ExplainedGap {
    pub test: RenamedId,
    pub status: Status,
    pub cause: Option<Cause>,
    pub message: MessageKey,
    /// The index of its reason in [`Explained::whys`].
    pub why: usize,
    /// The index of a reason that has expired, if no rule or note has replaced it.
    pub expired: Option<usize>,
    /// What the gate goes by. A skip list gives no excuse, since that is where gaps get forgotten.
    pub excuse: Option<Excuse>,
}

/// A current rule or note about a gap, as an index in [`Explained::whys`].
#[derive(Clone, Copy, Debug)]
pub enum Excuse {
    /// It selects the test by name, class or suite.
    ByName(usize),
    /// It covers any test with such a message or status.
    ByResult(usize),
}

impl ExplainedGap {
    /// Returns the gap as a row of its comparison.
    pub fn row(&self, catalog: &RenamedCatalog) -> Row {
        let target = Outcome {
            cause: self.cause,
            message: self.message,
            ..Outcome::new(self.status)
        };
        Row {
            test: self.test,
            group: catalog.names.group_of(self.test),
            baseline: Outcome::new(Status::Passed),
            target,
            inclusion: Inclusion::Counted,
        }
    }
}

/// A comparison's gaps with their reasons.
#[derive(Default)]
pub struct Explained {
    /// Sorted by test name.
    pub gaps: Vec<ExplainedGap>,
    /// The reasons. Many gaps may share one.
    pub whys: Vec<Why>,
    /// Holds at least the messages of the gaps.
    pub messages: Arc<Messages>,
    /// Each test's index in `gaps`.
    positions: HashMap<RenamedId, usize>,
}

impl Explained {
    pub fn new(gaps: Vec<ExplainedGap>, whys: Vec<Why>, messages: Arc<Messages>) -> Self {
        let positions = gaps
            .iter()
            .enumerate()
            .map(|(position, gap)| (gap.test, position))
            .collect();
        Self {
            gaps,
            whys,
            messages,
            positions,
        }
    }

    /// Returns the test's gap, or None if the test is not a gap.
    pub fn find(&self, test: RenamedId) -> Option<&ExplainedGap> {
        let position = *self.positions.get(&test)?;
        Some(&self.gaps[position])
    }

    /// Returns the reason for one of these gaps.
    pub fn why(&self, gap: &ExplainedGap) -> &Why {
        &self.whys[gap.why]
    }

    /// Groups the gaps by their reason, largest group first.
    pub fn reasons(&self, passed_on_baseline: u32) -> Vec<ReasonGroup> {
        let gaps = self.gaps.iter().map(|gap| (self.why(gap), gap.status));
        group_by_reason(gaps, passed_on_baseline)
    }

    /// Estimates the memory that this takes.
    pub fn bytes(&self) -> usize {
        self.gaps.len() * BYTES_PER_GAP + self.whys.len() * BYTES_PER_WHY + self.messages.bytes()
    }
}
