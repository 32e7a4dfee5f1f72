//! The subcommands that need neither a database nor the server's code.

pub mod compare;
pub mod gate;
pub mod inspect;
pub mod ledger;
pub mod project;
pub mod prune;
mod prune_skips;
pub mod release;
pub mod report;
pub mod rules;
pub mod run;
pub mod skips;
pub mod subscription;
pub mod summary;
pub mod support;
pub mod token;
pub mod upload;
