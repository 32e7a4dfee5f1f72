//! One platform's results of one commit and build.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

use super::build;
use crate::parity::{Platform, RunId, RunSummary, UploadId};

/// The label under which a named build counts.
const BUILD_LABEL: &str = "build";
/// The shortest prefix that may stand for a commit's hash.
const MIN_HASH_PREFIX: usize = 7;
const FULL_HASH_LENGTH: usize = 40;

/// A run's place in history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order<'a> {
    time: OffsetDateTime,
    commit_time: OffsetDateTime,
    commit: &'a str,
    /// Compared before the name, so that `rocm=7.10` follows `rocm=7.9`.
    build_length: usize,
    build: &'a str,
}

/// The labels that set some of a platform's runs apart from its others, such as `python=3.12`.
///
/// It is empty on a platform that is not split into series.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
pub struct Series(String);

impl Series {
    /// Returns the series of a run on a platform that is split by these label keys.
    pub(in crate::parity) fn of(run: &Run, keys: &[String]) -> Self {
        let mut labels = keys.iter().map(|key| {
            let value = run.label(key).unwrap_or_default();
            format!("{key}={value}")
        });
        Self(labels.join(","))
    }

    /// Returns None on a platform that is not split.
    pub fn name(&self) -> Option<String> {
        if self.0.is_empty() {
            return None;
        }
        Some(self.0.clone())
    }

    /// Returns true if `text` has this series' labels, in any order.
    pub fn is_named(&self, text: &str) -> bool {
        sorted_labels(text) == sorted_labels(&self.0)
    }
}

fn sorted_labels(series: &str) -> Vec<&str> {
    series.split(',').map(str::trim).sorted().collect()
}

/// Who did something, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stamp {
    /// The token's name.
    pub by: String,
    #[serde(with = "time::serde::rfc3339")]
    pub at: OffsetDateTime,
    #[serde(default)]
    pub reason: String,
}

/// What a run's uploads said about it, without the voided ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunTags {
    pub labels: BTreeMap<String, String>,
    /// Empty for a run that is on no branch, and so on no trend.
    pub branches: Vec<String>,
    pub base_commit: Option<String>,
    pub partial: bool,
    /// The earliest time that an upload gave for the commit.
    pub time: Option<OffsetDateTime>,
    /// When the first upload's tests ran, and when the last one's did. An upload has one time.
    pub first_tested: Option<OffsetDateTime>,
    pub last_tested: Option<OffsetDateTime>,
    /// The uploads that count. An upload never changes, so this list determines the results.
    pub uploads: Vec<UploadId>,
}

impl RunTags {
    /// Returns true if `other` has the same time, base commit and `partial`, and no new branch.
    pub fn include(&self, other: &Self) -> bool {
        let has_all_branches = other
            .branches
            .iter()
            .all(|branch| self.branches.contains(branch));
        has_all_branches
            && self.time == other.time
            && self.partial == other.partial
            && self.base_commit == other.base_commit
    }

    /// Combines the tags of several uploads. The result has an empty list of uploads.
    ///
    /// Where they conflict, the greater value counts, so that their order plays no role. A run is
    /// partial only if all its uploads are. If any upload is on the default branch, the others have
    /// no say in the times.
    pub fn merged<'a>(
        of_uploads: impl IntoIterator<Item = &'a Self>,
        default_branch: &str,
    ) -> Self {
        let of_uploads = of_uploads.into_iter().collect_vec();

        let mut labels = BTreeMap::<String, String>::new();
        let mut branches = BTreeSet::new();
        for tags in &of_uploads {
            for (key, value) in &tags.labels {
                let kept = labels.entry(key.clone()).or_default();
                if value > kept {
                    kept.clone_from(value);
                }
            }
            branches.extend(tags.branches.iter().cloned());
        }
        let base_commits = of_uploads
            .iter()
            .filter_map(|tags| tags.base_commit.clone());

        let mut dating = of_uploads.clone();
        if branches.contains(default_branch) {
            dating.retain(|tags| tags.branches.iter().any(|name| name == default_branch));
        }

        Self {
            labels,
            branches: branches.into_iter().collect(),
            base_commit: base_commits.max(),
            partial: !of_uploads.is_empty() && of_uploads.iter().all(|tags| tags.partial),
            time: dating.iter().filter_map(|tags| tags.time).min(),
            first_tested: dating.iter().filter_map(|tags| tags.first_tested).min(),
            last_tested: dating.iter().filter_map(|tags| tags.last_tested).max(),
            uploads: Vec::new(),
        }
    }
}

/// Everything about a run but its results.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub platform: Platform,
    pub commit: String,
    pub build: String,
    /// Set by the timeline, since it depends on the platform's other runs.
    pub series: Series,
    /// Where it stands in history. Set by the timeline too; see [`crate::parity::history::times`].
    pub time: OffsetDateTime,
    pub commit_time: OffsetDateTime,
    pub tags: RunTags,
    pub summary: RunSummary,
    pub accepted: Option<Stamp>,
    /// Its results were deleted; its summary and scores remain.
    pub pruned: bool,
    /// Its baseline run at the time of pruning.
    pub pruned_against: Option<RunId>,
}

impl Run {
    /// Returns `pr/N` for a run of a pull request.
    pub fn pull_request(&self) -> Option<&str> {
        build::pull_request_of(&self.build)
    }

    pub fn is_pull_request(&self) -> bool {
        self.pull_request().is_some()
    }

    /// Returns true if every upload was voided.
    pub fn is_void(&self) -> bool {
        self.tags.uploads.is_empty()
    }

    /// Returns true if the run belongs on the branch's trend.
    pub fn is_on(&self, branch: &str) -> bool {
        !self.is_pull_request()
            && !self.tags.partial
            && self.tags.branches.iter().any(|name| name == branch)
    }

    /// Returns the branch on whose trend the run is: the default branch if possible, else its
    /// first. A pull request's run, a partial one and one without a branch have none.
    pub fn trend_branch<'a>(&'a self, default_branch: &'a str) -> Option<&'a str> {
        if self.is_on(default_branch) {
            return Some(default_branch);
        }
        let mut branches = self.tags.branches.iter().map(String::as_str);
        branches.find(|branch| self.is_on(branch))
    }

    /// Returns true for a run that has a branch and is no pull request's.
    pub fn is_branch_run(&self) -> bool {
        !self.is_pull_request() && !self.tags.branches.is_empty()
    }

    /// Returns when the run's first tests ran. Further uploads of later tests do not change it.
    pub fn first_tested(&self) -> OffsetDateTime {
        self.tags.first_tested.unwrap_or(self.commit_time)
    }

    /// Returns when the run's latest tests ran, which says how fresh it is.
    pub fn last_tested(&self) -> OffsetDateTime {
        self.tags.last_tested.unwrap_or(self.commit_time)
    }

    pub fn order(&self) -> Order<'_> {
        Order {
            time: self.time,
            commit_time: self.commit_time,
            commit: &self.commit,
            build_length: self.build.len(),
            build: &self.build,
        }
    }

    /// Returns a label's value. A named build counts as the label `build`.
    pub fn label(&self, key: &str) -> Option<&str> {
        match self.tags.labels.get(key) {
            Some(value) => Some(value),
            None if key == BUILD_LABEL => build::given_name(&self.build, &self.tags.labels),
            None => None,
        }
    }

    /// Returns the keys for which [`Self::label`] may have a value.
    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.tags
            .labels
            .keys()
            .map(String::as_str)
            .filter(|key| *key != BUILD_LABEL)
            .chain([BUILD_LABEL])
    }

    /// Returns how many labels have the same value in both runs.
    pub fn labels_shared_with(&self, other: &Self) -> usize {
        let mut shared = 0;
        for key in self.label_keys() {
            let value = self.label(key);
            if value.is_some() && value == other.label(key) {
                shared += 1;
            }
        }
        shared
    }

    /// Returns true if the run is of this commit. Either hash may be shortened.
    pub fn is_at(&self, commit: &str) -> bool {
        self.commit == commit
            || is_shortened_hash(commit, &self.commit)
            || is_shortened_hash(&self.commit, commit)
    }
}

/// Returns true if `long` is a commit's hash, and `short` is enough of its start to stand for it.
fn is_shortened_hash(short: &str, long: &str) -> bool {
    let Some(start) = long.get(..short.len()) else {
        return false;
    };
    short.len() >= MIN_HASH_PREFIX && start.eq_ignore_ascii_case(short) && looks_like_hash(long)
}

fn looks_like_hash(commit: &str) -> bool {
    let is_hexadecimal = commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    // Dates and build numbers are used as commits too, and have only decimal digits.
    let has_letter = commit.bytes().any(|byte| byte.is_ascii_alphabetic());
    is_hexadecimal && (has_letter || commit.len() >= FULL_HASH_LENGTH)
}
