//! The table of baseline status by target status, from which every score is computed.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::parity::Status;

const STATUS_COUNT: usize = Status::ALL.len();

/// A [`Matrix`] as JSON has it: by baseline status, then by target status, without the zeros.
type Cells = BTreeMap<Status, BTreeMap<Status, u32>>;

/// The number of tests for each baseline status (a row) and target status (a column).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Cells", into = "Cells")]
pub struct Matrix([[u32; STATUS_COUNT]; STATUS_COUNT]);

impl Matrix {
    /// Adds one test with these statuses.
    #[inline]
    pub fn count(&mut self, baseline: Status, target: Status) {
        self.0[baseline as usize][target as usize] += 1;
    }

    pub fn get(&self, baseline: Status, target: Status) -> u32 {
        self.0[baseline as usize][target as usize]
    }

    /// Returns how many tests have this status on the baseline.
    pub fn on_baseline(&self, status: Status) -> u32 {
        self.0[status as usize].iter().sum()
    }

    /// Returns how many tests have this status on the target.
    pub fn on_target(&self, status: Status) -> u32 {
        self.0.iter().map(|row| row[status as usize]).sum()
    }

    /// Returns how many tests at least one side has.
    pub fn tests(&self) -> u32 {
        self.0.iter().flatten().sum()
    }

    pub fn present_on_baseline(&self) -> u32 {
        self.tests() - self.on_baseline(Status::Missed)
    }

    pub fn present_on_target(&self) -> u32 {
        self.tests() - self.on_target(Status::Missed)
    }

    pub fn passed_on_both(&self) -> u32 {
        self.get(Status::Passed, Status::Passed)
    }

    pub fn passed_on_baseline(&self) -> u32 {
        self.on_baseline(Status::Passed)
    }

    pub fn passed_only_on_target(&self) -> u32 {
        self.on_target(Status::Passed) - self.passed_on_both()
    }

    /// Returns how many tests pass on the baseline and not on the target.
    pub fn gaps(&self) -> u32 {
        self.passed_on_baseline() - self.passed_on_both()
    }

    /// Returns how many gaps have this status on the target.
    pub fn gaps_that_are(&self, status: Status) -> u32 {
        self.get(Status::Passed, status)
    }

    pub fn present_on_both(&self) -> u32 {
        self.present_on_baseline() + self.present_on_target() - self.tests()
    }

    /// Returns how many tests pass on one side and fail on the other.
    pub fn one_sided_failures(&self) -> u32 {
        self.get(Status::Passed, Status::Failed)
            + self.get(Status::Passed, Status::Error)
            + self.get(Status::Failed, Status::Passed)
            + self.get(Status::Error, Status::Passed)
    }

    /// Returns how many gaps the target skips or lacks.
    pub fn disagreeing(&self) -> u32 {
        self.gaps_that_are(Status::Skipped) + self.gaps_that_are(Status::Missed)
    }

    /// Subtracts `subset`, all of whose tests must be counted in this matrix.
    pub fn without(mut self, subset: &Self) -> Self {
        for (cell, count) in self
            .0
            .as_flattened_mut()
            .iter_mut()
            .zip(subset.0.as_flattened())
        {
            *cell -= count;
        }
        self
    }

    /// Returns the percentage of the baseline's passing tests that also pass on the target.
    pub fn parity(&self) -> Option<f64> {
        share(self.passed_on_both(), self.passed_on_baseline())
    }

    /// Returns the gaps that the target skips or lacks, as a percentage of the baseline's tests.
    pub fn disagree(&self) -> Option<f64> {
        share(self.disagreeing(), self.present_on_baseline())
    }
}

/// Returns `part` as a percentage of `whole`, or None if `whole` is 0.
pub fn share(part: u32, whole: u32) -> Option<f64> {
    (whole > 0).then(|| 100.0 * f64::from(part) / f64::from(whole))
}

impl AddAssign<&Self> for Matrix {
    fn add_assign(&mut self, other: &Self) {
        for (cell, count) in self
            .0
            .as_flattened_mut()
            .iter_mut()
            .zip(other.0.as_flattened())
        {
            *cell += count;
        }
    }
}

impl<'a> std::iter::Sum<&'a Self> for Matrix {
    fn sum<I: Iterator<Item = &'a Self>>(matrices: I) -> Self {
        let mut sum = Self::default();
        for matrix in matrices {
            sum += matrix;
        }
        sum
    }
}

impl From<Matrix> for Cells {
    fn from(matrix: Matrix) -> Self {
        let mut cells = Self::new();
        for baseline in Status::ALL {
            for target in Status::ALL {
                let count = matrix.get(baseline, target);
                if count > 0 {
                    cells.entry(baseline).or_default().insert(target, count);
                }
            }
        }
        cells
    }
}

impl From<Cells> for Matrix {
    fn from(cells: Cells) -> Self {
        let mut matrix = Self::default();
        for (baseline, row) in cells {
            for (target, count) in row {
                matrix.0[baseline as usize][target as usize] = count;
            }
        }
        matrix
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_xfail_is_a_gap_but_no_disagreement() {
        let mut matrix = Matrix::default();
        assert_eq!((matrix.parity(), matrix.disagree()), (None, None));
        for target in [
            Status::Passed,
            Status::Xfailed,
            Status::Skipped,
            Status::Failed,
        ] {
            matrix.count(Status::Passed, target);
        }
        matrix.count(Status::Skipped, Status::Skipped);
        matrix.count(Status::Missed, Status::Passed);

        assert_eq!(matrix.parity(), Some(25.0));
        assert_eq!(matrix.disagree(), Some(20.0));
        assert_eq!(matrix.gaps(), 3);
    }
}
