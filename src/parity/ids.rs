//! The numbers that stand for tests.
//!
//! Each kind of id indexes different lists, so each has its own type.

use serde::{Deserialize, Serialize};

/// An id that is also an index into a list of tests.
pub trait TestId: Copy + Ord + std::hash::Hash + Default + Send + Sync {
    /// Returns the id of the test at this index.
    fn at(index: usize) -> Self;
    fn index(self) -> usize;
}

/// A test as result files name it. It never changes, and is the only kind that may be stored.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct StoredId(pub u32);

impl TestId for StoredId {
    #[inline]
    fn at(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    fn index(self) -> usize {
        self.0 as usize
    }
}

/// A test under one set of renames. Several stored ids may share one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RenamedId(pub u32);

impl TestId for RenamedId {
    #[inline]
    fn at(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    fn index(self) -> usize {
        self.0 as usize
    }
}

/// A test's place in a short list of tests that a caller chose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u32);

impl TestId for Position {
    #[inline]
    fn at(index: usize) -> Self {
        Self(index as u32)
    }

    #[inline]
    fn index(self) -> usize {
        self.0 as usize
    }
}
