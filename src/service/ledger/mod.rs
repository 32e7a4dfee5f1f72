//! Open gaps, and the rules, notes and skip lists that explain them.

pub mod attention;
pub mod burn_down;
mod covers;
mod details;
pub mod draft;
mod filter;
pub mod gaps;
pub mod list;
pub mod notes;
pub mod patterns;
pub mod preview;
mod query;
pub mod regressions;
pub mod rules;
mod selection;
pub mod shown;
pub mod skip_lists;
pub mod warnings;
