//! Uploads and runs, as the API gives them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

use super::{RunRef, Side};
use crate::parity::{Counts, RunId, Slot, Stamp, SuiteFact, UploadId};

/// Who made an upload, and what was read from it.
// It is stored as JSON, so a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub uploaded: Stamp,
    pub counts: Counts,
    /// The number of result files, readable or not.
    pub file_count: u64,
    /// The number of files that were ignored, since they hold no test results.
    pub passed_over: u64,
    pub warnings: Vec<String>,
}

/// The answer to an upload.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Uploaded {
    pub upload: UploadId,
    pub run: RunId,
    /// The run's page.
    pub url: String,
    /// Whether the same upload was there already.
    pub duplicate: bool,
    /// The counts of this upload alone.
    pub counts: Counts,
    /// The counts of the whole run.
    pub run_counts: Counts,
    /// Whether the whole run is complete.
    pub complete: bool,
    pub incomplete_because: Vec<String>,
    pub warnings: Vec<String>,
    /// The number of result files, readable or not.
    pub file_count: u64,
    /// The number of files that were ignored, since they hold no test results.
    pub passed_over: u64,
}

/// The reason for a correction, such as accepting a run.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Because)]
pub struct CorrectionReason {
    pub reason: Option<String>,
}

/// One entry in the list of runs.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct RunEntry {
    #[serde(flatten)]
    pub side: Side,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    /// The commit's time. `time` is where the run stands in history, which may be later.
    #[serde(with = "time::serde::rfc3339")]
    pub commit_time: OffsetDateTime,
    /// When its latest tests ran.
    #[serde(with = "time::serde::rfc3339")]
    pub tested: OffsetDateTime,
    /// Empty for a run that is on no branch.
    pub branches: Vec<String>,
    pub base_commit: Option<String>,
    /// Who accepted it as it is.
    pub accepted: Option<Stamp>,
    pub pruned: bool,
    /// The baseline run that it is compared with.
    pub held_against: Option<RunRef>,
    /// Why a target's run has no baseline run.
    pub unpaired_because: Option<String>,
    /// What would make an incomplete run count.
    pub what_to_do: Option<String>,
}

/// A run with its configs and uploads.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub entry: RunEntry,
    /// What the files themselves lack, whether or not the run was accepted.
    pub lacks: Vec<String>,
    pub configs: BTreeMap<String, Counts>,
    pub uploads: Vec<UploadEntry>,
}

/// One of a run's uploads.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct UploadEntry {
    pub upload: UploadId,
    #[serde(flatten)]
    pub receipt: Receipt,
    pub voided: Option<Stamp>,
    pub parts: Vec<PartEntry>,
}

/// What one upload holds for one config, job, shard and attempt.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct PartEntry {
    #[serde(flatten)]
    pub slot: Slot,
    pub attempt: i64,
    pub tests: u32,
    pub job_url: Option<String>,
    pub facts: Vec<SuiteFact>,
}
