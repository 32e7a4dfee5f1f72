//! Releases: scores, reasons and results that never change.

pub mod changes;
mod choose_runs;
pub mod create;
mod entries;
mod freeze;
pub mod frozen;
mod predecessor;
pub mod read;
