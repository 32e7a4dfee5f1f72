//! The stored shapes of uploads, runs and their scores.

use std::collections::{BTreeMap, BTreeSet};

use time::OffsetDateTime;

use super::Stored;
use crate::parity::ingest::missing::{AbsentShards, Missing};
use crate::parity::ingest::summary::JobSize;
use crate::parity::{
    AreaTally, BrokenFile, Cause, Counts, Elapsed, Findings, Matrix, Merge, RunSummary, RunTags,
    Scores, Shard, Slot, Span, Stamp, SuiteFact, Tally, TargetShards, UploadId,
};
use crate::report::ingest::Receipt;

shapes! {
    #[derive(Default)]
    #[serde(default)]
    struct StoredTags for RunTags {
        labels: BTreeMap<String, String>,
        branches: Vec<String>,
        base_commit: Option<String>,
        partial: bool,
        #[serde(with = "time::serde::rfc3339::option")]
        time: Option<OffsetDateTime>,
        #[serde(with = "time::serde::rfc3339::option")]
        first_tested: Option<OffsetDateTime>,
        #[serde(with = "time::serde::rfc3339::option")]
        last_tested: Option<OffsetDateTime>,
        uploads: Vec<UploadId>,
    }

    #[derive(Default)]
    #[serde(default)]
    struct StoredSummary for RunSummary {
        configs: BTreeMap<String, Counts>,
        millis: BTreeMap<String, u64>,
        wall_millis: Option<u64>,
        #[serde(rename = "lacks")]
        missing: Vec<Missing>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        empty_shards: BTreeSet<Slot>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        jobs: Vec<JobSize>,
    }

    struct StoredJobSize for JobSize {
        config: String,
        job: String,
        tests: u64,
    }

    #[derive(Default)]
    #[serde(default)]
    struct StoredFindings for Findings {
        tests: u32,
        job_url: Option<String>,
        job_id: Option<u64>,
        elapsed: Elapsed,
        suite_millis: BTreeMap<String, u64>,
        facts: BTreeSet<SuiteFact>,
        broken: BTreeSet<BrokenFile>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        bazel_shards: Vec<TargetShards>,
        files: BTreeSet<u32>,
        file_names: String,
        span: Option<Span>,
        is_pytorch: bool,
        merge: Option<Merge>,
        is_selection: bool,
    }

    struct StoredAbsentShards for AbsentShards {
        config: String,
        job: String,
        target: Option<String>,
        absent: Vec<Shard>,
    }

    struct StoredSpan for Span {
        start: i64,
        end: i64,
    }

    struct StoredTargetShards for TargetShards {
        target: String,
        total: u16,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        only: Option<BTreeSet<u16>>,
    }

    struct StoredReceipt for Receipt {
        uploaded: Stamp,
        counts: Counts,
        file_count: u64,
        passed_over: u64,
        warnings: Vec<String>,
    }

    struct StoredCounts for Counts {
        passed: u32,
        failed: u32,
        error: u32,
        skipped: u32,
        xfailed: u32,
        flaky: u32,
    }

    struct StoredFact for SuiteFact {
        suite: String,
        class: Option<String>,
        cause: Cause,
        message: String,
    }

    struct StoredBrokenFile for BrokenFile {
        path: String,
        problem: String,
    }

    struct StoredSlot for Slot {
        config: String,
        job: String,
        shard: Option<Shard>,
    }

    #[derive(Default)]
    #[serde(default)]
    struct StoredScores for Scores {
        configs: BTreeMap<String, Box<Tally>>,
        not_compared: Vec<String>,
        collisions: u32,
    }

    struct StoredTally for Tally {
        counted: Matrix,
        excluded: Matrix,
    }

    struct StoredArea for AreaTally {
        config: String,
        area: String,
        matrix: Matrix,
        #[serde(default)]
        excluded: Matrix,
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoredMissing {
    Shards(StoredAbsentShards),
    File {
        file: StoredBrokenFile,
        slot: StoredSlot,
    },
    MoreFiles(usize),
    NoTests,
}

impl Stored for Missing {
    type Shape = StoredMissing;

    fn into_shape(self) -> StoredMissing {
        match self {
            Self::Shards(shards) => StoredMissing::Shards(shards.into_shape()),
            Self::File { file, slot } => StoredMissing::File {
                file: file.into_shape(),
                slot: slot.into_shape(),
            },
            Self::MoreFiles(files) => StoredMissing::MoreFiles(files),
            Self::NoTests => StoredMissing::NoTests,
        }
    }

    fn from_shape(shape: StoredMissing) -> Self {
        match shape {
            StoredMissing::Shards(shards) => Self::Shards(Stored::from_shape(shards)),
            StoredMissing::File { file, slot } => Self::File {
                file: Stored::from_shape(file),
                slot: Stored::from_shape(slot),
            },
            StoredMissing::MoreFiles(files) => Self::MoreFiles(files),
            StoredMissing::NoTests => Self::NoTests,
        }
    }
}
