//! The pieces that a run is merged from.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use regex::regex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::{Cause, Group, Merge, Outcome, Span, StoredId, stable_hash};

/// `3/8`, counted from 1.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    derive_more::Display,
)]
#[display("{index}/{total}")]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    pub total: u16,
    pub index: u16,
}

impl Shard {
    const MOST: u16 = 10_000;

    pub fn new(index: u16, total: u16) -> Option<Self> {
        (total <= Self::MOST && (1..=total).contains(&index)).then_some(Self { index, total })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a shard; write i/n, counted from 1, such as 3/8 (at most {most} shards)", most = Shard::MOST)]
pub struct BadShard(String);

impl FromStr for Shard {
    type Err = BadShard;

    fn from_str(text: &str) -> Result<Self, BadShard> {
        let parse = |(index, total): (&str, &str)| {
            Self::new(index.trim().parse().ok()?, total.trim().parse().ok()?)
        };
        text.split_once('/')
            .and_then(parse)
            .ok_or_else(|| BadShard(text.into()))
    }
}

impl TryFrom<String> for Shard {
    type Error = BadShard;

    fn try_from(text: String) -> Result<Self, BadShard> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

/// A piece of work that CI runs, and may run again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Slot {
    pub config: String,
    /// Empty when the uploader named none.
    pub job: String,
    #[schema(value_type = Option<String>, example = "3/8")]
    pub shard: Option<Shard>,
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.config)?;
        if !self.job.is_empty() {
            write!(f, ", job {}", self.job)?;
        }
        self.shard
            .map_or(Ok(()), |shard| write!(f, ", shard {shard}"))
    }
}

/// For each test, the highest attempt that reports it decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attempt {
    pub number: i64,
    /// Orders the retries that files show within one upload's attempt. Bazel's earlier tries are negative.
    pub round: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartKey {
    pub slot: Slot,
    pub attempt: Attempt,
}

/// Something that befell a whole suite or class, and explains why its tests are absent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct SuiteFact {
    pub suite: String,
    pub class: Option<String>,
    pub cause: Cause,
    pub message: String,
}

impl SuiteFact {
    pub fn covers(&self, group: &Group) -> bool {
        // A package that fails to import takes its modules with it.
        let nests = matches!(self.cause, Cause::Collection | Cause::Disabled);
        let in_suite = group
            .suite
            .strip_prefix(&self.suite)
            .is_some_and(|rest| rest.is_empty() || nests && rest.starts_with('.'));
        in_suite
            && self
                .class
                .as_ref()
                .is_none_or(|class| *class == group.class)
    }

    pub fn explanation(&self) -> String {
        let what = match self.cause {
            Cause::Disabled => "The whole module was skipped".to_owned(),
            Cause::OutOfMemory => "Lost to running out of memory".to_owned(),
            cause => format!("Lost to a {cause}"),
        };
        if self.message.is_empty() {
            what
        } else {
            format!("{what}: {}", self.message)
        }
    }
}

/// The path of a request's body that has no name.
pub const UNNAMED_FILE: &str = "the uploaded file";

/// A file whose results are missing in whole or in part.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BrokenFile {
    pub path: String,
    pub problem: String,
}

/// Which of a Bazel target's shards a part holds.
#[derive(Clone, Debug, PartialEq)]
pub struct TargetShards {
    pub target: String,
    pub total: u16,
    /// None for all of them.
    pub only: Option<BTreeSet<u16>>,
}

impl TargetShards {
    pub fn new(target: String, total: u16, present: BTreeSet<u16>) -> Self {
        Self {
            target,
            total,
            only: Some(present).filter(|present| present.len() < total.into()),
        }
    }

    pub fn has(&self, index: u16) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(&index))
    }
}

/// Wall-clock time. It is taken from the input, never computed by adding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Elapsed {
    #[default]
    NothingRan,
    /// One invocation of a runner, identified by the tests it ran. Its log and its XML are one session.
    Session {
        fingerprint: u32,
        millis: Option<u64>,
    },
    /// Several invocations, which may or may not have overlapped.
    Unknown,
    /// Given for the whole part, by the uploader or by the build tool.
    Stated(u64),
}

impl Elapsed {
    pub fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Stated(a), Self::Stated(b)) => Self::Stated(a.max(b)),
            (stated @ Self::Stated(_), _) | (_, stated @ Self::Stated(_)) => stated,
            (Self::NothingRan, other) | (other, Self::NothingRan) => other,
            (
                Self::Session {
                    fingerprint,
                    millis: a,
                },
                Self::Session {
                    fingerprint: other,
                    millis: b,
                },
            ) if fingerprint == other => Self::Session {
                fingerprint,
                millis: a.max(b),
            },
            _ => Self::Unknown,
        }
    }

    pub fn millis(self) -> Option<u64> {
        match self {
            Self::Session { millis, .. } => millis,
            Self::Stated(millis) => Some(millis),
            Self::NothingRan | Self::Unknown => None,
        }
    }
}

/// What a part's files contain besides test results.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    pub tests: u32,
    pub job_url: Option<String>,
    /// The CI's own number for the job, from PyTorch's folder names.
    pub job_id: Option<u64>,
    pub elapsed: Elapsed,
    /// Each suite's time as its runner reported it, retries and set-up included.
    pub suite_millis: BTreeMap<String, u64>,
    pub facts: BTreeSet<SuiteFact>,
    pub broken: BTreeSet<BrokenFile>,
    pub bazel_shards: Vec<TargetShards>,
    /// Hashes of the readable files' names, by which one of them can replace a broken file. A numbered shard has none.
    pub files: BTreeSet<u32>,
    /// Its files in words, for a warning.
    pub file_names: String,
    pub span: Option<Span>,
    pub is_pytorch: bool,
    pub merge: Option<Merge>,
    /// It holds one backend's tests from a report of several, under names without that backend.
    pub is_selection: bool,
}

/// What one upload holds for one slot and attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub key: PartKey,
    pub findings: Findings,
    /// Sorted by id, each id once.
    pub results: Vec<(StoredId, Outcome)>,
    /// Failures' and errors' long text.
    pub details: BTreeMap<StoredId, String>,
}

impl Part {
    /// Equal for parts with the same content, however they were packed and whichever job sent them. Stored, so it must not change.
    pub fn digest(&self) -> blake3::Hash {
        let PartKey { slot, attempt } = &self.key;
        let findings = &self.findings;
        let facts: Vec<_> = findings
            .facts
            .iter()
            .map(|fact| (&fact.suite, &fact.class, fact.cause as u8, &fact.message))
            .collect();
        let broken: Vec<_> = findings.broken.iter().map(|file| &file.path).collect();
        let shards: Vec<_> = findings
            .bazel_shards
            .iter()
            .map(|one| (&one.target, one.total, &one.only))
            .collect();
        let place = (
            &slot.config,
            &slot.job,
            slot.shard,
            attempt.number,
            attempt.round,
            findings.job_id,
        );
        let head = serde_json::json!([
            place,
            findings.elapsed.millis(),
            facts,
            broken,
            shards,
            Vec::from_iter(&self.details)
        ]);
        let mut bytes = head.to_string().into_bytes();
        bytes.reserve(self.results.len() * 20);
        for (test, outcome) in &self.results {
            let cause = outcome.cause.map_or(0, |cause| cause as u8);
            bytes.extend([
                outcome.status as u8,
                cause,
                outcome.saw_failure.into(),
                outcome.stand_in.into(),
            ]);
            bytes.extend(test.0.to_le_bytes());
            bytes.extend(outcome.millis.to_le_bytes());
            bytes.extend(outcome.message.0.to_le_bytes());
        }
        blake3::hash(&bytes)
    }
}

/// A file's name, and the folders that tell it from files of the same name. Folders further up depend on where it was packed.
fn name_and_folders(path: &str) -> (&str, String) {
    let mut segments = path.rsplit('/');
    let name = segments.next().unwrap_or_default();
    // Bazel calls every file test.xml.
    (
        name,
        segments
            .take(if name == "test.xml" { 2 } else { 1 })
            .collect(),
    )
}

fn file_hash(folders: &str, name: &str) -> u32 {
    stable_hash(format!("{folders}/{name}").as_bytes()) as u32
}

/// The name that a file has in every attempt, without any time or random number in it.
pub fn in_any_attempt(path: &str) -> Cow<'_, str> {
    regex!(r"(?-u)[0-9a-f]{8,}").replace_all(path, "#")
}

/// The hashes that [`has_file`] looks for.
pub fn file_hashes(path: &str) -> [u32; 2] {
    let (name, folders) = name_and_folders(path);
    [file_hash(&folders, name), file_hash("*", name)]
}

/// A file that was sent without its folder matches every file of that name.
pub fn has_file(path: &str, hashes: &BTreeSet<u32>) -> bool {
    let (name, folders) = name_and_folders(path);
    let wanted = if folders.is_empty() { "*" } else { &folders };
    hashes.contains(&file_hash(wanted, name)) || hashes.contains(&file_hash("", name))
}
