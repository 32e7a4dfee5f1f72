//! Baseline status by target status. Every score is a function of it.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::parity::Status;

type Cells = BTreeMap<Status, BTreeMap<Status, u32>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Cells", into = "Cells")]
pub struct Matrix([[u32; 6]; 6]);

impl Matrix {
    #[inline]
    pub fn count(&mut self, baseline: Status, target: Status) {
        self.0[baseline as usize][target as usize] += 1;
    }

    pub fn get(&self, baseline: Status, target: Status) -> u32 {
        self.0[baseline as usize][target as usize]
    }

    pub fn on_baseline(&self, status: Status) -> u32 {
        self.0[status as usize].iter().sum()
    }

    pub fn on_target(&self, status: Status) -> u32 {
        self.0.iter().map(|row| row[status as usize]).sum()
    }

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

    pub fn gaps(&self) -> u32 {
        self.passed_on_baseline() - self.passed_on_both()
    }

    /// The gaps that have this status on the target.
    pub fn gaps_that_are(&self, status: Status) -> u32 {
        self.get(Status::Passed, status)
    }

    pub fn present_on_both(&self) -> u32 {
        self.present_on_baseline() + self.present_on_target() - self.tests()
    }

    /// Tests that pass on one side and fail on the other.
    pub fn one_sided_failures(&self) -> u32 {
        let either_way = |bad| self.get(Status::Passed, bad) + self.get(bad, Status::Passed);
        either_way(Status::Failed) + either_way(Status::Error)
    }

    pub fn disagreeing(&self) -> u32 {
        self.gaps_that_are(Status::Skipped) + self.gaps_that_are(Status::Missed)
    }

    /// Subtracts `part`, which must be a subset of these tests.
    pub fn less(mut self, part: &Self) -> Self {
        self.0
            .iter_mut()
            .flatten()
            .zip(part.0.iter().flatten())
            .for_each(|(cell, less)| *cell -= less);
        self
    }

    pub fn parity(&self) -> Option<f64> {
        share(self.passed_on_both(), self.passed_on_baseline())
    }

    pub fn disagree(&self) -> Option<f64> {
        share(self.disagreeing(), self.present_on_baseline())
    }
}

/// As a percentage. None if `whole` is 0.
pub fn share(part: u32, whole: u32) -> Option<f64> {
    (whole > 0).then(|| 100.0 * f64::from(part) / f64::from(whole))
}

impl AddAssign<&Self> for Matrix {
    fn add_assign(&mut self, other: &Self) {
        self.0
            .iter_mut()
            .flatten()
            .zip(other.0.iter().flatten())
            .for_each(|(cell, more)| *cell += more);
    }
}

impl<'a> std::iter::Sum<&'a Self> for Matrix {
    fn sum<I: Iterator<Item = &'a Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|matrix| sum += matrix);
        sum
    }
}

impl From<Matrix> for Cells {
    fn from(matrix: Matrix) -> Self {
        let row = |baseline| {
            Status::ALL
                .into_iter()
                .map(move |target| (target, matrix.get(baseline, target)))
        };
        let present = Status::ALL
            .into_iter()
            .filter(|&baseline| matrix.on_baseline(baseline) > 0);
        present
            .map(|baseline| {
                (
                    baseline,
                    row(baseline).filter(|(_, count)| *count > 0).collect(),
                )
            })
            .collect()
    }
}

impl From<Cells> for Matrix {
    fn from(cells: Cells) -> Self {
        let mut matrix = Self::default();
        for (baseline, row) in cells {
            row.into_iter()
                .for_each(|(target, count)| matrix.0[baseline as usize][target as usize] = count);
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
        assert_eq!(
            (matrix.parity(), matrix.disagree(), matrix.gaps()),
            (Some(25.0), Some(20.0), 3)
        );
    }
}
