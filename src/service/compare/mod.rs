//! Comparing two runs: choosing them, scoring them, and comparing their durations.

pub mod choose;
pub mod comparisons;
pub mod run_name;
pub(super) mod score_index;
pub(super) mod scores;
pub mod timing;
