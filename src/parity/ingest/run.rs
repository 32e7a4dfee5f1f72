//! One platform's results of one commit and build.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

use super::build;
use crate::parity::{Platform, RunId, RunSummary, UploadId};

pub type Order<'a> = (OffsetDateTime, &'a str, usize, &'a str);

/// Such as `python=3.12`. Empty on a platform that is not split.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, derive_more::Display)]
pub struct Series(String);

impl Series {
    pub(in crate::parity) fn of(run: &Run, keys: &[String]) -> Self {
        Self(
            keys.iter()
                .map(|key| format!("{key}={}", run.label(key).unwrap_or_default()))
                .join(","),
        )
    }

    pub fn name(&self) -> Option<String> {
        Some(self.0.clone()).filter(|name| !name.is_empty())
    }

    /// A user may write its labels in any order.
    pub fn is_named(&self, text: &str) -> bool {
        text.split(',')
            .map(str::trim)
            .sorted()
            .eq(self.0.split(',').map(str::trim).sorted())
    }
}

const BUILD_LABEL: &str = "build";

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
    pub branches: Vec<String>,
    pub base_commit: Option<String>,
    pub partial: bool,
    /// The earliest time that an upload gave for the commit.
    pub time: Option<OffsetDateTime>,
    /// The uploads that count. They never change, so this list says exactly what the results are.
    pub uploads: Vec<UploadId>,
}

impl RunTags {
    /// True if `other` would add nothing to these.
    pub fn include(&self, other: &Self) -> bool {
        (self.time, self.partial, &self.base_commit)
            == (other.time, other.partial, &other.base_commit)
            && other
                .branches
                .iter()
                .all(|branch| self.branches.contains(branch))
    }

    /// The order does not matter. A run is partial only if all its uploads are.
    pub fn merged<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let all = all.into_iter().collect_vec();
        let labels = all
            .iter()
            .flat_map(|tags| tags.labels.clone())
            .into_grouping_map()
            .max();
        Self {
            labels: labels.into_iter().collect(),
            branches: all
                .iter()
                .flat_map(|tags| tags.branches.clone())
                .sorted()
                .dedup()
                .collect(),
            base_commit: all.iter().filter_map(|tags| tags.base_commit.clone()).max(),
            partial: !all.is_empty() && all.iter().all(|tags| tags.partial),
            time: all.iter().filter_map(|tags| tags.time).min(),
            uploads: Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub platform: Platform,
    pub commit: String,
    pub build: String,
    /// Set by the timeline, since it depends on the platform's other runs.
    pub series: Series,
    pub time: OffsetDateTime,
    pub tags: RunTags,
    pub summary: RunSummary,
    pub accepted: Option<Stamp>,
    /// Its results were deleted; its summary and scores remain.
    pub pruned: bool,
    /// Its baseline run at the time of pruning.
    pub pruned_against: Option<RunId>,
}

impl Run {
    pub fn pull_request(&self) -> Option<&str> {
        build::pull_request_of(&self.build)
    }

    pub fn is_pull_request(&self) -> bool {
        self.pull_request().is_some()
    }

    /// Whether every upload was voided.
    pub fn is_void(&self) -> bool {
        self.tags.uploads.is_empty()
    }

    /// Whether it belongs on the branch's trend.
    pub fn is_on(&self, branch: &str) -> bool {
        !self.is_pull_request()
            && !self.tags.partial
            && self.tags.branches.iter().any(|name| name == branch)
    }

    /// Arrival plays no role. The length comes before the name so that `rocm=7.10` follows `rocm=7.9`.
    pub fn order(&self) -> Order<'_> {
        (self.time, &self.commit, self.build.len(), &self.build)
    }

    /// A named build counts as the label `build`.
    pub fn label(&self, key: &str) -> Option<&str> {
        let named =
            || build::given_name(&self.build, &self.tags.labels).filter(|_| key == BUILD_LABEL);
        self.tags.labels.get(key).map(String::as_str).or_else(named)
    }

    /// The keys for which [`Self::label`] may have a value.
    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.tags
            .labels
            .keys()
            .map(String::as_str)
            .filter(|key| *key != BUILD_LABEL)
            .chain([BUILD_LABEL])
    }

    pub fn labels_shared_with(&self, other: &Self) -> usize {
        self.label_keys()
            .filter(|key| {
                self.label(key)
                    .is_some_and(|value| other.label(key) == Some(value))
            })
            .count()
    }

    /// Commits may be named by a prefix.
    pub fn is_at(&self, commit: &str) -> bool {
        let is_prefix = |short: &str, long: &str| {
            short.len() >= 7
                && long.get(..short.len()).is_some_and(|start| start.eq_ignore_ascii_case(short))
                && long.bytes().all(|byte| byte.is_ascii_hexdigit())
                // Dates and build numbers are no hashes.
                && (long.len() >= 40 || long.bytes().any(|byte| byte.is_ascii_alphabetic()))
        };
        self.commit == commit || is_prefix(commit, &self.commit) || is_prefix(&self.commit, commit)
    }
}
