//! The tests of a comparison, as far as parity depends on them.

use itertools::Itertools;

use crate::parity::{Gap, Outcome, Pair, RenamedId, Row};

/// Its gaps say all that parity needs of a whole target, so a fleet's runs need not be read.
pub struct ParityRows {
    pair: Pair,
    /// By test.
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
    /// `baseline_twice` has the baseline on both sides.
    pub fn from_gaps(baseline_twice: Pair, gaps: &[Gap]) -> Self {
        let outcome = |&Gap {
                           test,
                           status,
                           cause,
                           message,
                       }: &Gap| {
            (
                baseline_twice.catalog.renamed_id(test),
                Outcome {
                    cause,
                    message,
                    ..Outcome::new(status)
                },
            )
        };
        Self {
            gaps: gaps
                .iter()
                .map(outcome)
                .sorted_by_key(|(test, _)| *test)
                .collect(),
            pair: baseline_twice,
        }
    }

    /// The counted tests that the baseline has. The target's result holds only where the baseline's is a pass.
    pub fn iter(&self) -> impl Iterator<Item = Row> {
        let mut gaps = self.gaps.as_slice();
        self.pair
            .counted()
            .filter(|row| row.baseline.is_present())
            .map(move |mut row| {
                while let [(test, outcome), rest @ ..] = gaps
                    && *test <= row.test
                {
                    if *test == row.test {
                        row.target = *outcome;
                    }
                    gaps = rest;
                }
                row
            })
    }
}
