//! Releases, as the API gives them.
//!
//! A release never changes, so a key that older releases lack is left out when it is empty.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::VariantArray;
use time::OffsetDateTime;
use utoipa::ToSchema;

use super::ledger::{Exclusion, GapEntry};
use super::{Comparison, Score};
use crate::parity::compare::across_rules::LikeForLike;
use crate::parity::compare::movement::{Change, Moved};
use crate::parity::history::gap_ages::Since;
use crate::parity::history::series::title;
use crate::parity::support::changes::SupportChange;
use crate::parity::support::patterns::Pattern;
use crate::parity::{Platform, ReasonGroup, RunId, Stamp, Status, TestName};

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChangeCount {
    pub change: Change,
    pub tests: usize,
    /// What it adds to the number of gaps; negative for the parts that close gaps.
    pub gaps: i64,
}

impl ChangeCount {
    /// One count for each kind of change. Those caused by rules are left out if they are zero.
    pub fn of(moves: &[Moved]) -> Vec<Self> {
        let count = |change: Change| {
            let tests = moves.iter().filter(|moved| moved.change == change).count();
            Self {
                change,
                tests,
                gaps: if change.opens_a_gap() {
                    tests as i64
                } else {
                    -(tests as i64)
                },
            }
        };
        let parts = Change::VARIANTS.iter().copied().map(count);
        parts
            .filter(|part| part.tests > 0 || !part.change.is_by_rules())
            .collect()
    }
}

/// One platform, from one release to another.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub before: Score,
    pub after: Score,
    pub changes: Vec<ChangeCount>,
    /// The first 500.
    pub fixed: Vec<TestName>,
    /// The first 500 tests that passed on both sides and are now gaps. Releases of onpar's first version lack it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regressed: Option<Vec<TestName>>,
    /// Given if the suite or the rules changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub like_for_like: Option<LikeForLike>,
}

impl Progress {
    /// In points of parity.
    pub fn change(&self) -> Option<f64> {
        self.after.figures.change_from(&self.before.figures)
    }

    pub fn tests_fixed(&self) -> usize {
        self.changes
            .iter()
            .filter(|part| part.change == Change::Fixed)
            .map(|part| part.tests)
            .sum()
    }

    pub fn tests_regressed(&self) -> usize {
        self.changes
            .iter()
            .filter(|part| part.change.is_regression())
            .map(|part| part.tests)
            .sum()
    }

    /// What a change of renames added to the number of gaps. No test moved, so `changes` leaves it out.
    pub fn gaps_by_renames(&self) -> i64 {
        let moved: i64 = self.changes.iter().map(|part| part.gaps).sum();
        i64::from(self.after.figures.gaps) - i64::from(self.before.figures.gaps) - moved
    }

    pub fn gaps_opened(&self) -> usize {
        self.changes
            .iter()
            .filter(|part| part.change.opens_a_gap())
            .map(|part| part.tests)
            .sum()
    }
}

/// Two releases, for each platform that both have.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct ReleaseComparison {
    pub from: String,
    pub to: String,
    /// For a split platform, the series that is the lowest in `to`.
    pub platforms: BTreeMap<Platform, Progress>,
    /// Each series of the split platforms, against the same series.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub series: BTreeMap<Platform, BTreeMap<String, Progress>>,
    /// The platforms that only one has.
    pub only_in_from: Vec<Platform>,
    pub only_in_to: Vec<Platform>,
    /// The series that only one has, of the platforms that both have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub series_only_in_from: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub series_only_in_to: Vec<String>,
}

impl ReleaseComparison {
    /// Each series, and each platform that is not split.
    pub fn rows(&self) -> Vec<(EntryName<'_>, &Progress)> {
        let whole = self
            .platforms
            .iter()
            .filter(|(platform, _)| !self.series.contains_key(*platform));
        let mut rows: Vec<_> = whole
            .map(|(platform, one)| {
                (
                    EntryName {
                        platform,
                        series: None,
                    },
                    one,
                )
            })
            .collect();
        for (platform, all) in &self.series {
            rows.extend(all.iter().map(|(name, one)| {
                (
                    EntryName {
                        platform,
                        series: Some(name),
                    },
                    one,
                )
            }));
        }
        rows.sort_by_key(|(name, _)| *name);
        rows
    }

    /// What each release alone has, if anything, with its name.
    pub fn only_in(&self) -> Vec<(&str, String)> {
        let sides = [
            (&self.from, &self.only_in_from, &self.series_only_in_from),
            (&self.to, &self.only_in_to, &self.series_only_in_to),
        ];
        let lists = sides.into_iter().map(|(release, platforms, series)| {
            (
                release.as_str(),
                platforms
                    .iter()
                    .map(Platform::as_str)
                    .chain(series.iter().map(String::as_str))
                    .join(", "),
            )
        });
        lists.filter(|(_, names)| !names.is_empty()).collect()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReleasedPlatform {
    /// Absent on a platform that is not split.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
    pub reasons: Vec<ReasonGroup>,
    pub exclusions: Vec<Exclusion>,
    pub since_previous: Option<Progress>,
    /// What else changed since the previous release, such as the baseline or a label.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marks: Vec<String>,
    /// Words and tags that cover its unexplained gaps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patterns: Vec<Pattern>,
    /// The values that became supported since the previous release, or stopped being so.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub support_changes: Vec<SupportChange>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReleasedSeries {
    pub comparison: Comparison,
    #[serde(flatten)]
    pub released: ReleasedPlatform,
}

/// A platform, and one of its series if it is split.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryName<'a> {
    pub platform: &'a Platform,
    pub series: Option<&'a str>,
}

impl fmt::Display for EntryName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&title(self.platform, self.series))
    }
}

/// One comparison of a release.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: EntryName<'a>,
    pub comparison: &'a Comparison,
    pub released: &'a ReleasedPlatform,
}

impl<'a> Entry<'a> {
    fn new(
        platform: &'a Platform,
        comparison: &'a Comparison,
        released: &'a ReleasedPlatform,
    ) -> Self {
        Self {
            name: EntryName {
                platform,
                series: released.series.as_deref(),
            },
            comparison,
            released,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Release {
    pub project: String,
    pub name: String,
    pub commit: String,
    pub created: Stamp,
    /// The release that its changes are measured against.
    pub previous: Option<String>,
    pub rules_text: String,
    pub rules_version: i32,
    /// For a split platform, this and `platforms` hold its lowest series.
    pub comparisons: BTreeMap<Platform, Comparison>,
    pub platforms: BTreeMap<Platform, ReleasedPlatform>,
    /// Every series of the split platforms.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub series: BTreeMap<Platform, BTreeMap<String, ReleasedSeries>>,
    /// The series of those platforms that it does not hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub series_left_out: Vec<String>,
    /// Platforms that had no run of the commit.
    pub without_a_run: Vec<Platform>,
    /// Which runs an editor had accepted as they were, and why.
    pub acceptances: Vec<String>,
}

impl Release {
    /// Each series, and each platform that is not split.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        self.comparisons
            .keys()
            .flat_map(|platform| self.entries_of(platform))
            .collect()
    }

    pub fn entries_of(&self, platform: &Platform) -> Vec<Entry<'_>> {
        match self.series.get_key_value(platform) {
            Some((platform, all)) => all
                .values()
                .map(|one| Entry::new(platform, &one.comparison, &one.released))
                .collect(),
            None => self.lowest(platform).into_iter().collect(),
        }
    }

    /// The entry that stands for the platform.
    pub fn lowest(&self, platform: &Platform) -> Option<Entry<'_>> {
        let (platform, comparison) = self.comparisons.get_key_value(platform)?;
        Some(Entry::new(
            platform,
            comparison,
            self.platforms.get(platform)?,
        ))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FrozenGap {
    #[serde(flatten)]
    pub test: TestName,
    pub status: Status,
    pub message: String,
    /// The `group` of its reason.
    pub group: String,
    pub since: Option<Since>,
}

impl From<GapEntry> for FrozenGap {
    fn from(
        GapEntry {
            test,
            status,
            message,
            context,
            ..
        }: GapEntry,
    ) -> Self {
        Self {
            test,
            status,
            message,
            group: context.why.group,
            since: context.since,
        }
    }
}

pub struct FrozenRelease {
    pub release: Release,
    /// For a split platform, those of its lowest series.
    pub gaps: BTreeMap<Platform, Vec<FrozenGap>>,
    /// Those of the other series.
    pub series_gaps: BTreeMap<Platform, BTreeMap<String, Vec<FrozenGap>>>,
}

impl FrozenRelease {
    pub fn gaps_of(&self, EntryName { platform, series }: EntryName<'_>) -> &[FrozenGap] {
        let of_series = series.and_then(|series| self.series_gaps.get(platform)?.get(series));
        of_series
            .or(self.gaps.get(platform))
            .map_or(&[], Vec::as_slice)
    }

    pub fn gap_count(&self) -> usize {
        self.release
            .entries()
            .iter()
            .map(|entry| self.gaps_of(entry.name).len())
            .sum()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Headline {
    pub parity: Option<f64>,
    pub excluded: u32,
    /// For a split platform: its lowest series, whose numbers these are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
}

/// What lists, charts and badges need of a release. Stored as JSON, so a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReleaseHead {
    pub commit: String,
    /// The branch of its runs. Releases of onpar's first version lack it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The time of its newest run's commit.
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
    pub created: Stamp,
    pub scores: BTreeMap<Platform, Headline>,
    /// Its baseline and target runs. Releases of onpar's first version lack them.
    #[serde(skip)]
    pub runs: Vec<RunId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Superseded {
    /// The release to read instead, if there is one.
    pub successor: Option<String>,
    #[serde(flatten)]
    pub stamp: Stamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ReleaseRow)]
pub struct ReleaseSummary {
    #[serde(skip)]
    pub id: i32,
    pub name: String,
    #[serde(flatten)]
    pub head: ReleaseHead,
    pub superseded: Option<Superseded>,
}

impl Superseded {
    pub fn notice(&self) -> String {
        let successor = self
            .successor
            .as_ref()
            .map(|name| format!(" Read {name} instead."))
            .unwrap_or_default();
        let notice = format!(
            "Marked as superseded on {}.{successor} {}",
            self.stamp.at.date(),
            self.stamp.reason
        );
        notice.trim_end().to_owned()
    }
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRelease {
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9._+-]{0,99}$")]
    pub name: String,
    #[schema(min_length = 1, max_length = 128)]
    pub commit: String,
    /// Every platform with a run of the commit, unless this or `runs` is given.
    #[serde(default)]
    pub platforms: Vec<Platform>,
    /// Target runs to take instead of their platforms' runs of the commit.
    #[serde(default)]
    pub runs: Vec<RunId>,
    /// Allows a run whose baseline ran another commit, or that is of another commit itself.
    #[serde(default)]
    pub allow_unaligned: bool,
    /// The release to measure changes against. Default: the last earlier one of its branch, else of the default branch.
    pub previous: Option<String>,
    /// A mistaken release that this one replaces. It is marked as superseded, and so is not the predecessor.
    pub supersedes: Option<String>,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Supersession {
    /// The release to read instead.
    pub successor: Option<String>,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ReleaseInfo {
    #[serde(flatten)]
    pub release: Release,
    pub superseded: Option<Superseded>,
}
