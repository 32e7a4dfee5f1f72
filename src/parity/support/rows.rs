//! The tests of a comparison, as far as parity depends on them.

use crate::parity::{Gap, Outcome, Pair, RenamedId, Row};

/// The rows of a comparison, which may be rebuilt from its baseline and its gaps.
///
/// The gaps say all that parity needs to know about a target. So a table of many platforms need
/// not read every platform's run.
pub struct ParityRows {
    pair: Pair,
    /// Results that replace the pair's on the target, sorted by test.
    gaps: Vec<(RenamedId, Outcome)>,
}

impl From<Pair> for ParityRows {
    fn from(pair: Pair) -> Self {
        Self {
            pair,
            gaps: Vec::new(),
        }
    }
}

impl ParityRows {
    /// Rebuilds a comparison from its gaps. `baseline_twice` has the baseline on both sides.
    pub fn from_gaps(baseline_twice: Pair, gaps: &[Gap]) -> Self {
        let mut outcomes = Vec::with_capacity(gaps.len());
        for gap in gaps {
            let outcome = Outcome {
                cause: gap.cause,
                message: gap.message,
                ..Outcome::new(gap.status)
            };
            outcomes.push((baseline_twice.catalog.renamed_id(gap.test), outcome));
        }
        outcomes.sort_by_key(|(test, _)| *test);
        Self {
            pair: baseline_twice,
            gaps: outcomes,
        }
    }

    /// Returns the counted tests that the baseline has.
    ///
    /// A row's result on the target is reliable only where the baseline passes.
    pub fn iter(&self) -> impl Iterator<Item = Row> {
        // The rows and the gaps are both sorted by test, so one pass merges them.
        let mut gaps = self.gaps.iter().peekable();
        let rows = self.pair.counted().filter(|row| row.baseline.is_present());
        rows.map(move |mut row| {
            while let Some((test, outcome)) = gaps.next_if(|(test, _)| *test <= row.test) {
                if *test == row.test {
                    row.target = *outcome;
                }
            }
            row
        })
    }
}
