//! Runs over time: their series, their completeness, their baseline runs, flakiness and the age of
//! gaps.

mod absences;
pub mod baseline_run;
pub mod completeness;
pub mod flakiness;
pub mod gap_ages;
pub mod marks;
pub mod series;
pub mod shrinkage;
pub mod thinning;
pub mod timeline;
pub mod times;
pub mod trend_line;
