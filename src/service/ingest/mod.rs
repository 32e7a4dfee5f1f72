//! Storing uploads, and reading their results back.

pub mod catalog;
mod merge;
mod messages;
mod pack;
pub mod results;
pub mod runs;
pub mod upload;
mod write;
