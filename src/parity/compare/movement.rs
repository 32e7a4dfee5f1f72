//! Splits the change in gaps between two comparisons into parts that add up exactly.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::ingest::pages::PAGE;
use crate::parity::{Pair, Partial, RenamedId, Row, Status, TestId};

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
    /// Statuses are `[baseline, target]`. None if the test is a gap both times, or neither time.
    pub fn between(before: [Status; 2], after: [Status; 2]) -> Option<Self> {
        use Status::{Error, Failed, Missed, Passed};
        let is_gap = |[baseline, target]: [Status; 2]| baseline == Passed && target != Passed;
        Some(match (is_gap(before), is_gap(after), after) {
            (false, false, _) | (true, true, _) => return None,
            (false, true, _) if before[0] != Passed => Self::NewOnBaseline,
            (false, true, [_, Failed | Error]) => Self::NewlyFailing,
            (false, true, [_, Missed]) => Self::NewlyMissed,
            (false, true, _) => Self::NewlySkipped,
            (true, false, [Passed, _]) => Self::Fixed,
            (true, false, [Missed, _]) => Self::Removed,
            (true, false, _) => Self::NoLongerPassingOnBaseline,
        })
    }

    pub fn opens_a_gap(self) -> bool {
        self <= Self::NoLongerExcluded
    }

    /// These occur only if the two comparisons have different rules, as two releases can.
    pub fn is_by_rules(self) -> bool {
        matches!(self, Self::NoLongerExcluded | Self::NewlyExcluded)
    }

    /// Whether a test that passed on both sides no longer does on the target.
    pub fn is_regression(self) -> bool {
        self < Self::NewOnBaseline
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Moved {
    pub change: Change,
    pub test: RenamedId,
    /// None where the test was on neither side, or was not counted.
    pub before: Option<Row>,
    pub after: Option<Row>,
}

/// Sorted by change, then name. Both pairs must have the same renames. Tests outside a partial run are ignored.
pub fn between(before: &Pair, after: &Pair) -> Vec<Moved> {
    let statuses = |row: Option<Row>| {
        row.map_or([Status::Missed; 2], |row| {
            [row.baseline.status, row.target.status]
        })
    };
    let is_partial = |pair: &Pair| pair.partial != Partial::default();
    let moved = |test| {
        let was = before.row(test).filter(Row::is_counted);
        let is = after.row(test).filter(Row::is_counted);
        if was.is_none() && is_partial(before) || is.is_none() && is_partial(after) {
            return None;
        }
        let change = match (Change::between(statuses(was), statuses(is))?, was, is) {
            (_, None, _) if before.row(test).is_some() => Change::NoLongerExcluded,
            (_, _, None) if after.row(test).is_some() => Change::NewlyExcluded,
            (change, ..) => change,
        };
        Some(Moved {
            change,
            test,
            before: was,
            after: is,
        })
    };
    let ids = before
        .pages()
        .merge(after.pages())
        .dedup()
        .flat_map(|page| page * PAGE..(page + 1) * PAGE);
    let mut moves: Vec<_> = ids.map(RenamedId::at).filter_map(moved).collect();
    moves.sort_by_cached_key(|moved| (moved.change, after.names().test(moved.test)));
    moves
}

/// The moves of one change, or all of them. `moves` are sorted by change.
pub fn of_change(moves: &[Moved], change: Option<Change>) -> &[Moved] {
    let Some(change) = change else { return moves };
    &moves[moves.partition_point(|moved| moved.change < change)
        ..moves.partition_point(|moved| moved.change <= change)]
}
