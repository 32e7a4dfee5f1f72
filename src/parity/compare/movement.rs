//! Splits the change in gaps between two comparisons into parts that add up exactly.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::ingest::pages::PAGE;
use crate::parity::{Pair, RenamedId, Row, Status, TestId};

/// How a gap opened or closed between two comparisons.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    #[strum(to_string = "Newly failing")]
    NewlyFailing,
    #[strum(to_string = "Newly skipped or xfailed")]
    NewlySkipped,
    #[strum(to_string = "Newly missed")]
    NewlyMissed,
    #[strum(to_string = "New on the baseline, not passing here")]
    NewOnBaseline,
    #[strum(to_string = "No longer excluded by rules")]
    NoLongerExcluded,
    Fixed,
    #[strum(to_string = "No longer passing on the baseline")]
    NoLongerPassingOnBaseline,
    Removed,
    #[strum(to_string = "Newly excluded by rules")]
    NewlyExcluded,
}

impl Change {
    /// Classifies one test. Returns None if it is a gap both times, or neither time.
    ///
    /// Each pair of statuses is `[baseline, target]`.
    pub fn between(before: [Status; 2], after: [Status; 2]) -> Option<Self> {
        let [baseline_before, target_before] = before;
        let [baseline_after, target_after] = after;
        let was_gap = baseline_before == Status::Passed && target_before != Status::Passed;
        let is_gap = baseline_after == Status::Passed && target_after != Status::Passed;

        match (was_gap, is_gap) {
            (false, true) => Some(Self::for_opened_gap(baseline_before, target_after)),
            (true, false) => Some(Self::for_closed_gap(baseline_after)),
            (false, false) | (true, true) => None,
        }
    }

    fn for_opened_gap(baseline_before: Status, target_after: Status) -> Self {
        if baseline_before != Status::Passed {
            return Self::NewOnBaseline;
        }
        match target_after {
            Status::Failed | Status::Error => Self::NewlyFailing,
            Status::Missed => Self::NewlyMissed,
            _ => Self::NewlySkipped,
        }
    }

    fn for_closed_gap(baseline_after: Status) -> Self {
        match baseline_after {
            Status::Passed => Self::Fixed,
            Status::Missed => Self::Removed,
            _ => Self::NoLongerPassingOnBaseline,
        }
    }

    pub fn opens_a_gap(self) -> bool {
        self.is_regression() || matches!(self, Self::NewOnBaseline | Self::NoLongerExcluded)
    }

    /// Returns true for the changes that come from a change of rules, as between two releases.
    pub fn is_by_rules(self) -> bool {
        matches!(self, Self::NoLongerExcluded | Self::NewlyExcluded)
    }

    /// Returns true if a test that passed on both sides has stopped passing on the target.
    pub fn is_regression(self) -> bool {
        matches!(
            self,
            Self::NewlyFailing | Self::NewlySkipped | Self::NewlyMissed
        )
    }
}

/// A test whose gap opened or closed.
#[derive(Clone, Copy, Debug)]
pub struct Moved {
    pub change: Change,
    pub test: RenamedId,
    /// None if the test was on neither side, or was not counted.
    pub before: Option<Row>,
    /// None if the test is on neither side, or is not counted.
    pub after: Option<Row>,
}

/// Returns the tests whose gap opened or closed, sorted by change and then by name.
///
/// Both pairs must have the same renames. Tests outside a partial run are ignored.
pub fn between(before: &Pair, after: &Pair) -> Vec<Moved> {
    let mut moves = Vec::new();
    for page in before.pages().merge(after.pages()).dedup() {
        for index in page * PAGE..(page + 1) * PAGE {
            if let Some(moved) = move_of(RenamedId::at(index), before, after) {
                moves.push(moved);
            }
        }
    }
    moves.sort_by_cached_key(|moved| (moved.change, after.names().test(moved.test)));
    moves
}

/// Returns how one test moved, or None if no gap opened or closed.
#[inline]
fn move_of(test: RenamedId, before: &Pair, after: &Pair) -> Option<Moved> {
    let counted_before = before.row(test).filter(Row::is_counted);
    let counted_after = after.row(test).filter(Row::is_counted);
    if counted_before.is_none() && has_partial_side(before) {
        return None;
    }
    if counted_after.is_none() && has_partial_side(after) {
        return None;
    }

    let mut change = Change::between(statuses(counted_before), statuses(counted_after))?;
    // A test that has a row, but not a counted one, is excluded by the rules.
    if counted_before.is_none() && before.row(test).is_some() {
        change = Change::NoLongerExcluded;
    } else if counted_after.is_none() && after.row(test).is_some() {
        change = Change::NewlyExcluded;
    }

    Some(Moved {
        change,
        test,
        before: counted_before,
        after: counted_after,
    })
}

fn has_partial_side(pair: &Pair) -> bool {
    pair.partial.baseline || pair.partial.target
}

/// Returns the baseline's and the target's status. Without a row, both are missed.
fn statuses(row: Option<Row>) -> [Status; 2] {
    match row {
        Some(row) => [row.baseline.status, row.target.status],
        None => [Status::Missed, Status::Missed],
    }
}

/// Returns the moves that have this change, or all moves for None. They must be sorted by change.
pub fn of_change(moves: &[Moved], change: Option<Change>) -> &[Moved] {
    let Some(change) = change else {
        return moves;
    };
    let start = moves.partition_point(|moved| moved.change < change);
    let end = moves.partition_point(|moved| moved.change <= change);
    &moves[start..end]
}
