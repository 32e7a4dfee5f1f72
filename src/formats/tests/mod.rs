//! The readers, tested through [`super::read`].

mod archives;
mod bazel;
mod console_logs;
mod fixtures;
mod go_json;
mod limits;
mod lit;
mod merging;
mod name_clashes;
mod native_logs;
mod native_properties;
mod native_reports;
mod native_truth;
mod patterns;
mod properties;
mod pytest;
mod pytorch;
mod reports;
mod runner_properties;
mod selection;
mod support;
mod tap;
mod totals;
mod unittest;
// The benchmark's, so that it is known to measure files that are read in full.
#[path = "../../../benches/yardsticks/formats/mod.rs"]
mod writers;
