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

/// How many tests had one kind of change.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChangeCount {
    pub change: Change,
    pub tests: usize,
    /// What this change adds to the number of gaps. It is negative if the change closes gaps.
    pub gaps: i64,
}

impl ChangeCount {
    /// Counts each kind of change. The kinds that rules cause are left out if no test has them.
    pub fn of(moves: &[Moved]) -> Vec<Self> {
        let mut counts = Vec::new();
        for &change in Change::VARIANTS {
            let tests = moves.iter().filter(|moved| moved.change == change).count();
            if tests == 0 && change.is_by_rules() {
                continue;
            }
            let sign = if change.opens_a_gap() { 1 } else { -1 };
            counts.push(Self {
                change,
                tests,
                gaps: sign * tests as i64,
            });
        }
        counts
    }
}

/// How one platform changed from one release to another.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub before: Score,
    pub after: Score,
    pub changes: Vec<ChangeCount>,
    /// The first 500 tests that were fixed.
    pub fixed: Vec<TestName>,
    /// The first 500 tests that passed on both sides and became gaps. Releases that onpar's first
    /// version made lack this key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regressed: Option<Vec<TestName>>,
    /// Present if the suite or the rules changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub like_for_like: Option<LikeForLike>,
}

impl Progress {
    /// Returns the change in parity, in percentage points.
    pub fn change(&self) -> Option<f64> {
        self.after.figures.change_from(&self.before.figures)
    }

    pub fn tests_fixed(&self) -> usize {
        self.count_tests(|change| change == Change::Fixed)
    }

    pub fn tests_regressed(&self) -> usize {
        self.count_tests(Change::is_regression)
    }

    pub fn gaps_opened(&self) -> usize {
        self.count_tests(Change::opens_a_gap)
    }

    fn count_tests(&self, is_wanted: impl Fn(Change) -> bool) -> usize {
        self.changes
            .iter()
            .filter(|count| is_wanted(count.change))
            .map(|count| count.tests)
            .sum()
    }

    /// Returns what a change of renames added to the number of gaps.
    ///
    /// No test moved in that case, so it is the part of the difference that `changes` lacks.
    pub fn gaps_by_renames(&self) -> i64 {
        let difference = i64::from(self.after.figures.gaps) - i64::from(self.before.figures.gaps);
        let by_changes: i64 = self.changes.iter().map(|count| count.gaps).sum();
        difference - by_changes
    }
}

/// The progress from one release to another, for each platform that both have.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct ReleaseComparison {
    pub from: String,
    pub to: String,
    /// A split platform is shown by the series that has the lowest parity in `to`.
    pub platforms: BTreeMap<Platform, Progress>,
    /// Each series of the split platforms, compared with the same series.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub series: BTreeMap<Platform, BTreeMap<String, Progress>>,
    /// The platforms that only `from` has.
    pub only_in_from: Vec<Platform>,
    /// The platforms that only `to` has.
    pub only_in_to: Vec<Platform>,
    /// The series that only `from` has, on platforms that both releases have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub series_only_in_from: Vec<String>,
    /// The series that only `to` has, on platforms that both releases have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub series_only_in_to: Vec<String>,
}

impl ReleaseComparison {
    /// Returns the progress of each series, and of each platform that is not split, by name.
    pub fn rows(&self) -> Vec<(EntryName<'_>, &Progress)> {
        let mut rows = Vec::new();
        for (platform, progress) in &self.platforms {
            if !self.series.contains_key(platform) {
                rows.push((
                    EntryName {
                        platform,
                        series: None,
                    },
                    progress,
                ));
            }
        }
        for (platform, by_series) in &self.series {
            for (series, progress) in by_series {
                let name = EntryName {
                    platform,
                    series: Some(series),
                };
                rows.push((name, progress));
            }
        }
        rows.sort_by_key(|(name, _)| *name);
        rows
    }

    /// For each release that has platforms or series that the other lacks, returns the release's
    /// name and a list of those.
    pub fn only_in(&self) -> Vec<(&str, String)> {
        let mut lists = vec![
            (
                self.from.as_str(),
                list_names(&self.only_in_from, &self.series_only_in_from),
            ),
            (
                self.to.as_str(),
                list_names(&self.only_in_to, &self.series_only_in_to),
            ),
        ];
        lists.retain(|(_, names)| !names.is_empty());
        lists
    }
}

fn list_names(platforms: &[Platform], series: &[String]) -> String {
    let platforms = platforms.iter().map(Platform::as_str);
    let series = series.iter().map(String::as_str);
    platforms.chain(series).join(", ")
}

/// What a release keeps of one platform or series, besides its comparison.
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

/// What a release keeps of one series of a split platform.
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

/// The comparisons of one commit, frozen under a name.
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
    /// For a split platform, this and `platforms` hold the series with the lowest parity.
    pub comparisons: BTreeMap<Platform, Comparison>,
    pub platforms: BTreeMap<Platform, ReleasedPlatform>,
    /// Every series of the split platforms.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub series: BTreeMap<Platform, BTreeMap<String, ReleasedSeries>>,
    /// The series of those platforms that the release does not hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub series_left_out: Vec<String>,
    /// Platforms that had no run of the commit.
    pub without_a_run: Vec<Platform>,
    /// Which runs an editor had accepted as they were, and why.
    pub acceptances: Vec<String>,
}

impl Release {
    /// Returns an entry for each series, and for each platform that is not split.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        self.comparisons
            .keys()
            .flat_map(|platform| self.entries_of(platform))
            .collect()
    }

    /// Returns an entry for each of the platform's series, or one entry if it is not split.
    pub fn entries_of(&self, platform: &Platform) -> Vec<Entry<'_>> {
        let Some((platform, by_series)) = self.series.get_key_value(platform) else {
            return self.lowest(platform).into_iter().collect();
        };
        by_series
            .values()
            .map(|series| Entry::new(platform, &series.comparison, &series.released))
            .collect()
    }

    /// Returns the entry that stands for the platform. For a split one, that is its lowest series.
    pub fn lowest(&self, platform: &Platform) -> Option<Entry<'_>> {
        let (platform, comparison) = self.comparisons.get_key_value(platform)?;
        let released = self.platforms.get(platform)?;
        Some(Entry::new(platform, comparison, released))
    }
}

/// A gap as a release keeps it.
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
    fn from(gap: GapEntry) -> Self {
        Self {
            test: gap.test,
            status: gap.status,
            message: gap.message,
            group: gap.context.why.group,
            since: gap.context.since,
        }
    }
}

/// A release with all of its gaps.
pub struct FrozenRelease {
    pub release: Release,
    /// Each platform's gaps. For a split platform, they are those of its lowest series.
    pub gaps: BTreeMap<Platform, Vec<FrozenGap>>,
    /// The gaps of the split platforms' other series.
    pub series_gaps: BTreeMap<Platform, BTreeMap<String, Vec<FrozenGap>>>,
}

impl FrozenRelease {
    pub fn gaps_of(&self, name: EntryName<'_>) -> &[FrozenGap] {
        if let Some(series) = name.series
            && let Some(by_series) = self.series_gaps.get(name.platform)
            && let Some(gaps) = by_series.get(series)
        {
            return gaps;
        }
        self.gaps.get(name.platform).map_or(&[], Vec::as_slice)
    }

    pub fn gap_count(&self) -> usize {
        self.release
            .entries()
            .iter()
            .map(|entry| self.gaps_of(entry.name).len())
            .sum()
    }
}

/// One platform's parity in a release.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Headline {
    pub parity: Option<f64>,
    pub excluded: u32,
    /// For a split platform, the series with the lowest parity. The numbers are that series'.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
}

/// What lists, charts and badges need of a release.
// It is stored as JSON, so a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReleaseHead {
    pub commit: String,
    /// The branch of its runs. The key is absent if they are on none, and in releases that onpar's
    /// first version made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The time of its newest run's commit.
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
    pub created: Stamp,
    pub scores: BTreeMap<Platform, Headline>,
    /// Its baseline and target runs. Empty for releases that onpar's first version made.
    #[serde(skip)]
    pub runs: Vec<RunId>,
}

/// Marks a release as one that readers should not rely on.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Superseded {
    /// The release to read instead, if there is one.
    pub successor: Option<String>,
    #[serde(flatten)]
    pub stamp: Stamp,
}

/// One entry in the list of releases.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ReleaseRow)]
pub struct ReleaseSummary {
    #[serde(skip)]
    pub id: i32,
    /// False for a release of onpar 0.2, whose support matrix has each platform's lowest series.
    #[serde(skip)]
    pub support_needs_every_series: bool,
    pub name: String,
    #[serde(flatten)]
    pub head: ReleaseHead,
    pub superseded: Option<Superseded>,
}

impl Superseded {
    /// Returns the notice that heads a superseded release.
    pub fn notice(&self) -> String {
        let mut notice = format!("Marked as superseded on {}.", self.stamp.at.date());
        if let Some(successor) = &self.successor {
            notice += &format!(" Read {successor} instead.");
        }
        notice += &format!(" {}", self.stamp.reason);
        notice.trim_end().to_owned()
    }
}

/// A request to create a release.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRelease {
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9._+-]{0,99}$")]
    pub name: String,
    #[schema(min_length = 1, max_length = 128)]
    pub commit: String,
    /// Default: every platform that has a run of the commit, unless `runs` is given.
    #[serde(default)]
    pub platforms: Vec<Platform>,
    /// Target runs to take instead of their platforms' runs of the commit.
    #[serde(default)]
    pub runs: Vec<RunId>,
    /// Allows a run whose baseline ran another commit, or that is of another commit itself.
    #[serde(default)]
    pub allow_unaligned: bool,
    /// The release to measure changes against. Default: the latest one that this descends from,
    /// by branch or base commit.
    pub previous: Option<String>,
    /// A mistaken release that this one replaces. That release is marked as superseded, and is not
    /// chosen as `previous`.
    pub supersedes: Option<String>,
    /// Answers with what would be frozen, and stores nothing.
    #[serde(default)]
    pub dry_run: bool,
}

/// A request to mark a release as superseded.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Supersession {
    /// The release to read instead.
    pub successor: Option<String>,
    pub reason: Option<String>,
}

/// A release, and whether it is superseded.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ReleaseInfo {
    #[serde(flatten)]
    pub release: Release,
    pub superseded: Option<Superseded>,
}
