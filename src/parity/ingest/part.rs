//! The pieces that a run is merged from.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use regex::regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::parity::{Cause, Group, Merge, Outcome, Span, StoredId, stable_hash};

/// One of the pieces that a job's tests are split into, written `3/8` and counted from 1.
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
    const MAX_TOTAL: u16 = 10_000;

    /// Returns None if the index is not within the total, or the total is too large.
    pub fn new(index: u16, total: u16) -> Option<Self> {
        if total > Self::MAX_TOTAL || !(1..=total).contains(&index) {
            return None;
        }
        Some(Self { index, total })
    }

    /// Returns true if the two are different shards of the same total.
    pub fn is_sibling_of(self, other: Self) -> bool {
        self.total == other.total && self.index != other.index
    }

    fn parse(text: &str) -> Option<Self> {
        let (index, total) = text.split_once('/')?;
        Self::new(index.trim().parse().ok()?, total.trim().parse().ok()?)
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a shard; write i/n, counted from 1, such as 3/8 (at most {max} shards)",
    max = Shard::MAX_TOTAL
)]
pub struct BadShard(String);

impl FromStr for Shard {
    type Err = BadShard;

    fn from_str(text: &str) -> Result<Self, BadShard> {
        Self::parse(text).ok_or_else(|| BadShard(text.into()))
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
        if let Some(shard) = self.shard {
            write!(f, ", shard {shard}")?;
        }
        Ok(())
    }
}

/// One try of a slot. For each test, the highest attempt that reports it decides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Attempt {
    pub number: i64,
    /// Orders the retries that the files of one upload show. Bazel's earlier tries are negative.
    pub round: i32,
}

/// Which work a part holds the results of.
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
    /// Returns true if the fact is about the tests of this group.
    pub fn covers(&self, group: &Group) -> bool {
        match &self.class {
            Some(class) if *class != group.class => false,
            _ => self.covers_suite(&group.suite),
        }
    }

    fn covers_suite(&self, suite: &str) -> bool {
        let Some(rest) = suite.strip_prefix(&self.suite) else {
            return false;
        };
        // A package that is skipped, or fails to import, takes its modules with it.
        let covers_modules = matches!(self.cause, Cause::Collection | Cause::Disabled);
        rest.is_empty() || (covers_modules && rest.starts_with('.'))
    }

    /// Returns the sentence that tells a user why the tests are absent.
    pub fn explanation(&self) -> String {
        let summary = match self.cause {
            Cause::Disabled => "The whole module was skipped".to_owned(),
            Cause::OutOfMemory => "Lost to running out of memory".to_owned(),
            cause => format!("Lost to a {cause}"),
        };
        if self.message.is_empty() {
            summary
        } else {
            format!("{summary}: {}", self.message)
        }
    }
}

/// Stands for the path of a file that was uploaded without a name.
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
    /// The indexes of the shards that are present, or None if all are.
    pub only: Option<BTreeSet<u16>>,
}

impl TargetShards {
    pub fn new(target: String, total: u16, present: BTreeSet<u16>) -> Self {
        let has_all = present.len() >= total.into();
        Self {
            target,
            total,
            only: if has_all { None } else { Some(present) },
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
    /// One invocation of a runner. The fingerprint is of the tests that it ran, so its log and its
    /// XML report are the same session.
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
    /// Combines what two files or parts of the same slot say about its time.
    pub fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Self::Stated(left), Self::Stated(right)) => Self::Stated(left.max(right)),
            (Self::Stated(_), _) => self,
            (_, Self::Stated(_)) => other,
            (Self::NothingRan, _) => other,
            (_, Self::NothingRan) => self,
            (
                Self::Session {
                    fingerprint,
                    millis,
                },
                Self::Session {
                    fingerprint: other_fingerprint,
                    millis: other_millis,
                },
            ) if fingerprint == other_fingerprint => Self::Session {
                fingerprint,
                millis: millis.max(other_millis),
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
    /// Hashes of the readable files' names, which show whether a broken file has arrived again.
    /// Empty for a numbered shard, since its number shows that.
    pub files: BTreeSet<u32>,
    /// The names of its files, as a warning shows them.
    pub file_names: String,
    pub span: Option<Span>,
    pub is_pytorch: bool,
    pub merge: Option<Merge>,
    /// The uploader selected one backend's tests from a report of several. The tests' names are
    /// stored without that backend.
    pub is_selection: bool,
}

/// What one upload holds for one slot and attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub key: PartKey,
    pub findings: Findings,
    /// Sorted by id, each id once.
    pub results: Vec<(StoredId, Outcome)>,
    /// The long text of failures and errors, such as a stack trace.
    pub details: BTreeMap<StoredId, String>,
}

impl Part {
    /// Returns a hash that is equal for parts with the same content, however their files were
    /// packed and whichever job sent them.
    ///
    /// Digests are stored to recognize repeated uploads, so the hashed bytes must never change.
    pub fn digest(&self) -> blake3::Hash {
        const BYTES_PER_RESULT: usize = 20;

        let mut bytes = self.digest_header().to_string().into_bytes();
        bytes.reserve(self.results.len() * BYTES_PER_RESULT);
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

    /// Returns all that the digest covers besides the results. It is made of arrays, so that it
    /// depends on no field's name.
    fn digest_header(&self) -> Value {
        let PartKey { slot, attempt } = &self.key;
        let findings = &self.findings;

        let key = json!([
            slot.config,
            slot.job,
            slot.shard,
            attempt.number,
            attempt.round,
            findings.job_id,
        ]);
        let facts: Vec<_> = findings
            .facts
            .iter()
            .map(|fact| json!([fact.suite, fact.class, fact.cause as u8, fact.message]))
            .collect();
        let broken_paths: Vec<_> = findings.broken.iter().map(|file| &file.path).collect();
        let bazel_shards: Vec<_> = findings
            .bazel_shards
            .iter()
            .map(|shards| json!([shards.target, shards.total, shards.only]))
            .collect();
        let details: Vec<_> = self.details.iter().collect();

        json!([
            key,
            findings.elapsed.millis(),
            facts,
            broken_paths,
            bazel_shards,
            details,
        ])
    }
}

/// Hashed in place of a file's folders, so that the file can be found by its name alone.
const ANY_FOLDER: &str = "*";

/// Returns a file's name, and the nearest folders, which tell it from files of the same name.
///
/// Folders further up are left out, since they depend on where the files were packed.
fn name_and_folders(path: &str) -> (&str, String) {
    let mut segments = path.rsplit('/');
    let name = segments.next().unwrap_or_default();
    // Bazel calls every file test.xml, so one folder is not enough.
    let depth = if name == "test.xml" { 2 } else { 1 };
    (name, segments.take(depth).collect())
}

fn file_hash(folders: &str, name: &str) -> u32 {
    stable_hash(format!("{folders}/{name}").as_bytes()) as u32
}

/// Returns the path without any time or random number, so that it is the same in every attempt.
pub fn in_any_attempt(path: &str) -> Cow<'_, str> {
    regex!(r"(?-u)[0-9a-f]{8,}").replace_all(path, "#")
}

/// Returns the hashes to keep for a file, so that [`has_file`] finds it.
pub fn file_hashes(path: &str) -> [u32; 2] {
    let (name, folders) = name_and_folders(path);
    [file_hash(&folders, name), file_hash(ANY_FOLDER, name)]
}

/// Returns true if `hashes` are of a set of files that includes this one.
///
/// A file that was sent without its folder matches every file of that name.
pub fn has_file(path: &str, hashes: &BTreeSet<u32>) -> bool {
    let (name, folders) = name_and_folders(path);
    let folders = if folders.is_empty() {
        ANY_FOLDER
    } else {
        &folders
    };
    hashes.contains(&file_hash(folders, name)) || hashes.contains(&file_hash("", name))
}
