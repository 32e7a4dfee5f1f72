//! The console output of Python's unittest, and of absltest, which is built on it.
//!
//! The two show running tests in different ways. Both end with the same report, which lists the
//! failures and gives the totals.

pub mod absltest_log;
mod description;
pub mod log;
mod report;
mod run;
