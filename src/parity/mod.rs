//! Statuses, merging, scores, rules, history and verdicts. This layer has no I/O and no clock.
//!
//! Each subject builds on those before it: `ingest`, `rules`, `compare`, `history`, `ledger`,
//! `gate`, `query`, `support`, `goal`, `events`. The one exception is the rules file, which checks
//! a goal's query.

mod catalog;
pub mod compare;
pub mod display;
pub mod events;
pub mod gate;
pub mod glob;
pub mod goal;
pub mod history;
mod ids;
pub mod ingest;
pub mod ledger;
mod message;
mod platform;
#[cfg(test)]
mod properties;
pub mod python_place;
pub mod query;
pub mod rerun;
mod row_ids;
pub mod rules;
mod status;
pub mod support;

pub use self::catalog::{Catalog, DEFAULT_CONFIG, Group, GroupId, Test, TestName, WHOLE_SUITE};
pub use self::compare::completeness::Role;
pub use self::compare::exclusions::{ExcludedTests, Inclusion, ScoringRules};
pub use self::compare::matrix::{Matrix, share};
pub use self::compare::pair::{
    AreaTally, Breakdown, Gap, Pair, Partial, Row, Scored, Scores, Tally,
};
pub use self::glob::Globs;
pub use self::history::timeline::{BaselineChange, Pairing, Timeline};
pub use self::ids::{Position, RenamedId, StoredId, TestId};
pub use self::ingest::merging::{Merge, Span};
pub use self::ingest::part::{
    Attempt, BrokenFile, Elapsed, Findings, Part, PartKey, Shard, Slot, SuiteFact, TargetShards,
};
pub use self::ingest::results::{Merger, PartInfo, Results};
pub use self::ingest::run::{Run, RunTags, Series, Stamp};
pub use self::ingest::summary::RunSummary;
pub use self::ledger::explain::{Excuse, Explained, ExplainedGap, Explainer};
pub use self::ledger::gap_sources::{GapDetails, GapSources};
pub use self::ledger::reasons::{ReasonGroup, Why};
pub use self::message::{Message, MessageKey, Messages, stable_hash};
pub use self::platform::{BadPlatform, Platform};
pub use self::row_ids::{ProjectId, RunId, UploadId};
pub use self::rules::renames::{RenamedCatalog, RenamedResults};
pub use self::rules::tag_index::Tags;
pub use self::rules::{Reason, Rules};
pub use self::status::{Cause, Counts, Outcome, Status};
