//! A project's runs, in order and by platform and commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

use super::completeness::Verdicts;
use super::series::split_keys;
use super::shrinkage::ConfigCounts;
use crate::parity::display::first_few;
use crate::parity::{Partial, Platform, Role, Rules, Run, RunId, Series};

/// The project's baseline from a date on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BaselineChange {
    /// A bare backend stays bare until its first platform uploads.
    pub platform: Platform,
    /// None for the baseline that the project began with.
    #[serde(with = "time::serde::rfc3339::option")]
    pub from: Option<OffsetDateTime>,
}

/// A run and the baseline run that it is compared with.
#[derive(Clone, Debug)]
pub struct Pairing {
    pub baseline: Arc<Run>,
    pub target: Arc<Run>,
}

impl Pairing {
    pub fn side(&self, role: Role) -> &Run {
        if role == Role::Baseline {
            &self.baseline
        } else {
            &self.target
        }
    }

    pub fn partial(&self) -> Partial {
        Partial {
            baseline: self.baseline.tags.partial,
            target: self.target.tags.partial,
        }
    }

    pub fn has_pruned_side(&self) -> bool {
        self.baseline.pruned || self.target.pruned
    }
}

pub struct Timeline {
    pub default_branch: String,
    pub rules: Arc<Rules>,
    /// Oldest first.
    pub baselines: Vec<BaselineChange>,
    /// In the order of their first uploads, those without a run last.
    pub(super) platforms: Vec<Platform>,
    by_platform: HashMap<Platform, Arc<PlatformRuns>>,
    by_id: HashMap<RunId, Arc<Run>>,
    /// Some runs' counts without their excluded tests; see [`Self::runs_to_count`].
    pub(super) counted: HashMap<(RunId, Role), Arc<ConfigCounts>>,
    pub(super) verdicts: HashMap<Platform, Arc<Verdicts>>,
}

/// Each list is oldest first, and has no void run.
#[derive(Default)]
struct PlatformRuns {
    all: Vec<Arc<Run>>,
    by_series: BTreeMap<Series, Vec<Arc<Run>>>,
    by_commit: HashMap<String, Vec<Arc<Run>>>,
}

impl PlatformRuns {
    /// Gives each run its series.
    fn new(
        platform: &Platform,
        mut runs: Vec<Arc<Run>>,
        default_branch: &str,
        rules: &Rules,
    ) -> Self {
        runs.sort_by(|one, other| one.order().cmp(&other.order()));
        let found = || {
            split_keys(
                runs.iter()
                    .map(Arc::as_ref)
                    .filter(|run| run.is_on(default_branch)),
            )
        };
        let keys = rules
            .series_keys(platform)
            .map_or_else(found, <[String]>::to_vec);
        let mut sorted = Self::default();
        for mut run in runs {
            let series = Series::of(&run, &keys);
            if run.series != series {
                Arc::make_mut(&mut run).series = series.clone();
            }
            sorted
                .by_series
                .entry(series)
                .or_default()
                .push(Arc::clone(&run));
            sorted
                .by_commit
                .entry(commit_key(&run.commit))
                .or_default()
                .push(Arc::clone(&run));
            sorted.all.push(run);
        }
        sorted
    }
}

impl Timeline {
    /// The runs of `older`, and those that have `changed` since. Only their platforms are sorted and judged again.
    pub fn new(
        older: Option<&Self>,
        changed: Vec<Run>,
        mut platforms: Vec<Platform>,
        mut baselines: Vec<BaselineChange>,
        default_branch: String,
        rules: Arc<Rules>,
    ) -> Self {
        let mut by_id = older.map(|older| older.by_id.clone()).unwrap_or_default();
        let older = older.filter(|older| {
            Arc::ptr_eq(&older.rules, &rules) && older.default_branch == default_branch
        });
        let mut by_platform = older
            .map(|older| older.by_platform.clone())
            .unwrap_or_default();
        for run in changed {
            by_platform.remove(&run.platform);
            by_id.insert(run.id, Arc::new(run));
        }
        let mut verdicts = older
            .map(|older| older.verdicts.clone())
            .unwrap_or_default();
        verdicts.retain(|platform, verdicts| {
            by_platform.contains_key(platform) && !verdicts.needs_counts
        });

        let mut unsorted = HashMap::<_, Vec<_>>::default();
        for run in by_id
            .values()
            .filter(|run| !by_platform.contains_key(&run.platform) && !run.is_void())
        {
            unsorted
                .entry(run.platform.clone())
                .or_default()
                .push(Arc::clone(run));
        }
        for (platform, runs) in unsorted {
            let sorted = PlatformRuns::new(&platform, runs, &default_branch, &rules);
            by_id.extend(sorted.all.iter().map(|run| (run.id, Arc::clone(run))));
            by_platform.insert(platform, Arc::new(sorted));
        }
        // A bare backend must not resolve to a misspelt platform whose uploads were all voided.
        platforms.sort_by_key(|platform| !by_platform.contains_key(platform));
        for change in &mut baselines {
            change.platform = resolve_backend(change.platform.clone(), &platforms);
        }
        let counted = HashMap::default();
        let mut timeline = Self {
            default_branch,
            rules,
            baselines,
            platforms,
            by_platform,
            by_id,
            counted,
            verdicts,
        };
        timeline.judge_platforms();
        timeline
    }

    pub fn run(&self, id: RunId) -> Option<&Arc<Run>> {
        self.by_id.get(&id)
    }

    /// In no order, and including void runs.
    pub fn all_runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.by_id.values()
    }

    /// Oldest first.
    pub fn runs_of(&self, platform: &Platform) -> &[Arc<Run>] {
        self.by_platform.get(platform).map_or(&[], |runs| &runs.all)
    }

    /// Oldest first.
    pub fn runs_on<'a>(
        &'a self,
        platform: &Platform,
        branch: &'a str,
    ) -> impl DoubleEndedIterator<Item = &'a Arc<Run>> + use<'a> {
        self.runs_of(platform)
            .iter()
            .filter(move |run| run.is_on(branch))
    }

    /// On any branch or pull request.
    pub fn all_series(&self, platform: &Platform) -> impl Iterator<Item = &Series> + use<'_> {
        self.by_platform
            .get(platform)
            .into_iter()
            .flat_map(|runs| runs.by_series.keys())
    }

    /// Oldest first.
    pub fn runs_of_series(&self, platform: &Platform, series: &Series) -> &[Arc<Run>] {
        self.by_platform
            .get(platform)
            .and_then(|runs| runs.by_series.get(series))
            .map_or(&[], Vec::as_slice)
    }

    /// Oldest first.
    pub fn runs_in<'a>(
        &'a self,
        platform: &Platform,
        series: &Series,
        branch: &'a str,
    ) -> impl DoubleEndedIterator<Item = &'a Arc<Run>> + use<'a> {
        self.runs_of_series(platform, series)
            .iter()
            .filter(move |run| run.is_on(branch))
    }

    /// Oldest first.
    pub fn runs_at<'a>(
        &'a self,
        platform: &Platform,
        commit: &str,
    ) -> impl Iterator<Item = &'a Arc<Run>> + use<'a> {
        let runs = self
            .by_platform
            .get(platform)
            .and_then(|runs| runs.by_commit.get(&commit_key(commit)));
        let commit = commit.to_owned();
        runs.into_iter()
            .flatten()
            .filter(move |run| run.is_at(&commit))
    }

    /// One of the commit's runs that are wanted. Prefers whole runs, then branch runs, then the last in order.
    pub fn run_at(
        &self,
        platform: &Platform,
        commit: &str,
        is_wanted: impl Fn(&Run) -> bool,
    ) -> Option<&Arc<Run>> {
        let runs = self.runs_at(platform, commit).filter(|run| is_wanted(run));
        runs.max_by_key(|run| (!run.tags.partial, !run.is_pull_request(), run.order()))
    }

    /// The branch whose history a run continues.
    pub fn home_branch<'a>(&'a self, run: &'a Run) -> &'a str {
        let default = &self.default_branch;
        run.tags
            .branches
            .iter()
            .find(|branch| run.is_on(branch) && !run.is_on(default))
            .unwrap_or(default)
    }

    /// The series' runs on the branch before this one, newest first.
    pub fn runs_before<'a>(
        &'a self,
        run: &'a Run,
        branch: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Run>> {
        self.runs_in(&run.platform, &run.series, branch)
            .rev()
            .filter(|earlier| earlier.order() < run.order())
    }

    /// A warning that the commit has other builds, for a reader who did not choose one.
    pub fn other_builds(&self, run: &Run) -> Option<String> {
        let others = self
            .runs_at(&run.platform, &run.commit)
            .filter(|other| other.series == run.series);
        let others =
            others.filter(|other| other.id != run.id && other.pull_request() == run.pull_request());
        let others: Vec<_> = others.map(|other| format!("{:?}", other.build)).collect();
        (!others.is_empty()).then(|| {
            format!(
                "this is build {:?} alone; the commit also has {}",
                run.build,
                first_few(others, 5)
            )
        })
    }

    /// The same runs under other rules.
    pub fn with_rules(&self, rules: Arc<Rules>) -> Self {
        Self::new(
            Some(self),
            Vec::new(),
            self.platforms.clone(),
            self.baselines.clone(),
            self.default_branch.clone(),
            rules,
        )
    }
}

/// Short and long forms of a hash share their first seven digits. Names such as `nightly-12` share more, and stay whole.
fn commit_key(commit: &str) -> String {
    let may_be_hash = commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    commit
        .get(..7)
        .filter(|_| may_be_hash)
        .unwrap_or(commit)
        .to_ascii_lowercase()
}

/// A bare backend, such as `cuda`, means the first of its platforms to upload.
pub(super) fn resolve_backend(named: Platform, platforms: &[Platform]) -> Platform {
    platforms
        .iter()
        .find(|known| known.matches(&named))
        .cloned()
        .unwrap_or(named)
}
