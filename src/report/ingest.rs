//! What is recorded of an upload.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{RunRef, Side};
use crate::parity::{Counts, RunId, Slot, Stamp, SuiteFact, UploadId};

/// Stored as JSON, so a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub uploaded: Stamp,
    pub counts: Counts,
    /// Result files, readable or not.
    pub file_count: u64,
    /// Files that hold no test results.
    pub passed_over: u64,
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Uploaded {
    pub upload: UploadId,
    pub run: RunId,
    /// The run's page.
    pub url: String,
    /// Whether the same upload was there already.
    pub duplicate: bool,
    /// Of this upload alone.
    pub counts: Counts,
    /// Of the whole run, as are the next two.
    pub run_counts: Counts,
    pub complete: bool,
    pub incomplete_because: Vec<String>,
    pub warnings: Vec<String>,
    /// Result files, readable or not.
    pub file_count: u64,
    /// Files that hold no test results.
    pub passed_over: u64,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Because {
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RunEntry {
    #[serde(flatten)]
    pub side: Side,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    pub branches: Vec<String>,
    pub base_commit: Option<String>,
    /// Who accepted it as it is.
    pub accepted: Option<Stamp>,
    pub pruned: bool,
    /// Its baseline run.
    pub held_against: Option<RunRef>,
    /// Why a target's run has no baseline run.
    pub unpaired_because: Option<String>,
    /// What would make an incomplete run count.
    pub what_to_do: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub entry: RunEntry,
    /// What the files themselves lack, whether or not the run was accepted.
    pub lacks: Vec<String>,
    pub configs: BTreeMap<String, Counts>,
    pub uploads: Vec<UploadEntry>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct UploadEntry {
    pub upload: UploadId,
    #[serde(flatten)]
    pub receipt: Receipt,
    pub voided: Option<Stamp>,
    pub parts: Vec<PartEntry>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct PartEntry {
    #[serde(flatten)]
    pub slot: Slot,
    pub attempt: i64,
    pub tests: u32,
    pub job_url: Option<String>,
    pub facts: Vec<SuiteFact>,
}
