//! Compares two runs test by test: which tests count, the scores, and the time that they took.

pub mod across_rules;
pub mod completeness;
pub mod drift;
pub mod exclusions;
pub mod key;
pub mod matrix;
pub mod movement;
pub mod pair;
pub mod parameter_sets;
pub mod timing;
