//! The use cases.
//!
//! A use case is a function whose first parameter says what it can reach:
//!
//! | Parameter | What it gives |
//! |---|---|
//! | [`ProjectState`] | Settings, runs, rules, notes and releases at one revision. No I/O |
//! | [`StoredResults`] | Test names, each run's results, and messages |
//! | [`Comparisons`] | Two runs lined up, and their scores |
//! | [`History`] | Trend lines, gap ages, flakiness and what moved |
//! | [`Gaps`] | Each gap's reason, and the ledger's open gaps |
//! | [`Access`] | The caller, and a [`access::Writer`] if the caller may change something |
//!
//! Each reader, from `StoredResults` to `Gaps`, contains those in the rows above it. So its folder
//! imports only from their folders.

mod access;
pub mod admin;
pub mod background;
pub mod browse;
mod cache;
mod caller;
pub mod compare;
pub mod demo;
mod error;
pub mod events;
mod facets;
pub mod gate;
pub mod history;
pub mod ingest;
pub mod ledger;
mod load;
pub mod overview;
mod paging;
pub mod period;
mod queue;
pub mod releases;
mod repeats;
mod shared;
mod state;
pub mod support;
mod to_warm;

pub use self::access::Access;
pub use self::caller::{Caller, Person, Workflow};
pub use self::compare::comparisons::Comparisons;
pub use self::error::{Error, Result};
pub use self::facets::MAX_FACETS;
pub use self::history::reader::History;
pub use self::history::wait::Wait;
pub use self::ingest::results::StoredResults;
pub use self::ledger::gaps::Gaps;
pub use self::paging::{Page, Paging};
pub use self::repeats::KeyedWrite;
pub use self::shared::{Options, Service, blocking};
pub use self::state::ProjectState;
