//! How uploads merge into a run, and what the run is missing.

pub mod build;
pub mod empty_shards;
pub mod merge_warnings;
pub mod merging;
pub mod missing;
pub mod native_names;
pub mod pages;
pub mod parameters;
pub mod part;
pub mod python_names;
pub mod results;
pub mod run;
pub mod summary;
