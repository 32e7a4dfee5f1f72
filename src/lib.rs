//! onpar measures test parity between a baseline backend and its ports.
//!
//! Its interfaces are the `onpar` command and the HTTP API. This library exists only to back the
//! command.

// Much of `parity` and `report` is used by the server alone. The full build is the one that finds
// dead code.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

mod cli;
mod clock;
#[cfg(feature = "server")]
mod cluster;
mod formats;
mod http_client;
#[cfg(feature = "server")]
mod notify;
mod parity;
mod report;
#[cfg(feature = "server")]
mod service;
#[cfg(feature = "server")]
mod store;
#[cfg(feature = "server")]
mod web;

/// Runs the command that the process's arguments name.
pub fn run() -> std::process::ExitCode {
    cli::run()
}
