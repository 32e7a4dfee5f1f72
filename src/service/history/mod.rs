//! Platforms over time.

mod ages;
pub mod cards;
mod chosen_tests;
pub mod goals;
mod lines;
pub mod movement;
pub mod reader;
mod records;
pub mod rescore;
mod thinning;
pub mod trend;
pub mod wait;
