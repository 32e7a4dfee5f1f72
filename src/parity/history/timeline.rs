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
use super::times::{sort_by_commit, standing_times};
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
        match role {
            Role::Baseline => &self.baseline,
            Role::Target => &self.target,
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

/// All of a project's runs without their results, and what follows from their order.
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

/// One platform's runs. Each list is oldest first, and has no void run.
#[derive(Default)]
struct PlatformRuns {
    all: Vec<Arc<Run>>,
    /// The same runs in the order of their commits, wherever they stand.
    in_commit_order: Vec<Arc<Run>>,
    by_series: BTreeMap<Series, Vec<Arc<Run>>>,
    by_commit: HashMap<String, Vec<Arc<Run>>>,
}

impl PlatformRuns {
    /// Sorts and indexes the runs, and gives each its series and its time.
    fn new(
        platform: &Platform,
        mut runs: Vec<Arc<Run>>,
        default_branch: &str,
        rules: &Rules,
    ) -> Self {
        sort_by_commit(&mut runs);

        let series_keys = match rules.series_keys(platform) {
            Some(keys) => keys.to_vec(),
            None => {
                let on_default_branch = runs.iter().filter(|run| run.is_on(default_branch));
                split_keys(on_default_branch.map(Arc::as_ref))
            }
        };

        for run in &mut runs {
            let series = Series::of(run, &series_keys);
            if run.series != series {
                Arc::make_mut(run).series = series;
            }
        }

        let times = standing_times(&runs, default_branch);
        for (run, time) in runs.iter_mut().zip(times) {
            if run.time != time {
                Arc::make_mut(run).time = time;
            }
        }

        let mut indexed = Self {
            in_commit_order: runs.clone(),
            ..Self::default()
        };
        runs.sort_by(|left, right| left.order().cmp(&right.order()));
        for run in runs {
            indexed.push(run);
        }
        indexed
    }

    fn push(&mut self, run: Arc<Run>) {
        let of_series = self.by_series.entry(run.series.clone()).or_default();
        of_series.push(Arc::clone(&run));
        let of_commit = self.by_commit.entry(commit_key(&run.commit)).or_default();
        of_commit.push(Arc::clone(&run));
        self.all.push(run);
    }
}

impl Timeline {
    /// Builds a timeline from the runs of `older` and those that have `changed` since.
    ///
    /// It reuses the work of `older` for each platform that has no changed run.
    pub fn new(
        older: Option<&Self>,
        changed: Vec<Run>,
        platforms: Vec<Platform>,
        baselines: Vec<BaselineChange>,
        default_branch: String,
        rules: Arc<Rules>,
    ) -> Self {
        let mut timeline = Self {
            default_branch,
            rules,
            baselines,
            platforms,
            by_platform: HashMap::default(),
            by_id: HashMap::default(),
            counted: HashMap::default(),
            verdicts: HashMap::default(),
        };
        if let Some(older) = older {
            timeline.copy_from(older);
        }
        timeline.add_changed_runs(changed);
        timeline.index_platforms();
        timeline.resolve_baselines();
        timeline.judge_platforms();
        timeline
    }

    /// Copies the runs of `older`, and its indexes and verdicts if they still hold.
    fn copy_from(&mut self, older: &Self) {
        self.by_id = older.by_id.clone();
        if Arc::ptr_eq(&older.rules, &self.rules) && older.default_branch == self.default_branch {
            self.by_platform = older.by_platform.clone();
            self.verdicts = older.verdicts.clone();
        }
    }

    /// Adds or replaces these runs, and drops the indexes and verdicts that may be out of date.
    fn add_changed_runs(&mut self, changed: Vec<Run>) {
        for run in changed {
            self.by_platform.remove(&run.platform);
            self.by_id.insert(run.id, Arc::new(run));
        }
        self.verdicts.retain(|platform, verdicts| {
            self.by_platform.contains_key(platform) && !verdicts.needs_counts
        });
    }

    /// Indexes the runs of each platform that has no index yet.
    fn index_platforms(&mut self) {
        let mut unindexed = HashMap::<Platform, Vec<Arc<Run>>>::default();
        for run in self.by_id.values() {
            if !self.by_platform.contains_key(&run.platform) && !run.is_void() {
                let runs = unindexed.entry(run.platform.clone()).or_default();
                runs.push(Arc::clone(run));
            }
        }

        for (platform, runs) in unindexed {
            let indexed = PlatformRuns::new(&platform, runs, &self.default_branch, &self.rules);
            // Giving a run its series or its time may have made a copy of it.
            for run in &indexed.all {
                self.by_id.insert(run.id, Arc::clone(run));
            }
            self.by_platform.insert(platform, Arc::new(indexed));
        }
    }

    /// Replaces each baseline that is a bare backend with that backend's first platform.
    fn resolve_baselines(&mut self) {
        // Platforms without runs go last, so that a backend does not resolve to a misspelt
        // platform whose uploads were all voided.
        self.platforms
            .sort_by_key(|platform| !self.by_platform.contains_key(platform));
        for change in &mut self.baselines {
            change.platform = resolve_backend(change.platform.clone(), &self.platforms);
        }
    }

    pub fn run(&self, id: RunId) -> Option<&Arc<Run>> {
        self.by_id.get(&id)
    }

    /// Returns every run, including the void ones, in no order.
    pub fn all_runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        self.by_id.values()
    }

    /// Returns the platform's runs, oldest first.
    pub fn runs_of(&self, platform: &Platform) -> &[Arc<Run>] {
        self.by_platform.get(platform).map_or(&[], |runs| &runs.all)
    }

    /// Returns the platform's runs, those of the oldest commit first.
    pub(super) fn runs_in_commit_order(&self, platform: &Platform) -> &[Arc<Run>] {
        match self.by_platform.get(platform) {
            Some(runs) => &runs.in_commit_order,
            None => &[],
        }
    }

    /// Returns the platform's runs on the branch, oldest first.
    pub fn runs_on<'a>(
        &'a self,
        platform: &Platform,
        branch: &'a str,
    ) -> impl DoubleEndedIterator<Item = &'a Arc<Run>> + use<'a> {
        self.runs_of(platform)
            .iter()
            .filter(move |run| run.is_on(branch))
    }

    /// Returns every series that the platform has had, on any branch or pull request.
    pub fn all_series(&self, platform: &Platform) -> impl Iterator<Item = &Series> + use<'_> {
        self.by_platform
            .get(platform)
            .into_iter()
            .flat_map(|runs| runs.by_series.keys())
    }

    /// Returns the series' runs, oldest first.
    pub fn runs_of_series(&self, platform: &Platform, series: &Series) -> &[Arc<Run>] {
        let Some(runs) = self.by_platform.get(platform) else {
            return &[];
        };
        runs.by_series.get(series).map_or(&[], Vec::as_slice)
    }

    /// Returns the series' runs on the branch, oldest first.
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

    /// Returns the platform's runs of the commit, oldest first. The commit may be a short hash.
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

    /// Returns the best of the commit's wanted runs. It prefers whole runs, then runs of a branch,
    /// and then the last in order.
    pub fn run_at(
        &self,
        platform: &Platform,
        commit: &str,
        is_wanted: impl Fn(&Run) -> bool,
    ) -> Option<&Arc<Run>> {
        let runs = self.runs_at(platform, commit).filter(|run| is_wanted(run));
        runs.max_by_key(|run| (!run.tags.partial, run.is_branch_run(), run.order()))
    }

    /// Returns the branch whose history the run is measured against. For a run that is on no trend,
    /// that is the default branch. [`Run::trend_branch`] says where a run is.
    pub fn home_branch<'a>(&'a self, run: &'a Run) -> &'a str {
        run.trend_branch(&self.default_branch)
            .unwrap_or(&self.default_branch)
    }

    /// Returns the runs of the same series that come before `run` on the branch, newest first.
    pub fn runs_before<'a>(
        &'a self,
        run: &'a Run,
        branch: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Run>> {
        self.runs_in(&run.platform, &run.series, branch)
            .rev()
            .filter(|earlier| earlier.order() < run.order())
    }

    /// Returns a warning if the commit has other builds, for a user who did not choose one.
    pub fn other_builds(&self, run: &Run) -> Option<String> {
        const MAX_LISTED: usize = 5;
        let mut builds = Vec::new();
        for other in self.runs_at(&run.platform, &run.commit) {
            let is_alternative =
                other.series == run.series && other.pull_request() == run.pull_request();
            if is_alternative && other.id != run.id {
                builds.push(format!("{:?}", other.build));
            }
        }

        if builds.is_empty() {
            return None;
        }
        Some(format!(
            "this is build {:?} alone; the commit also has {}",
            run.build,
            first_few(builds, MAX_LISTED)
        ))
    }

    /// Returns a timeline of the same runs under other rules.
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

/// Returns the key under which a commit's runs are indexed.
///
/// A hash is cut to the digits that its short and long forms share. Other names stay whole, since
/// many of them start alike, as `nightly-12` and `nightly-13` do.
fn commit_key(commit: &str) -> String {
    const SHORTEST_HASH: usize = 7;
    let may_be_hash = commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    if may_be_hash && commit.len() > SHORTEST_HASH {
        commit[..SHORTEST_HASH].to_ascii_lowercase()
    } else {
        commit.to_ascii_lowercase()
    }
}

/// Turns a bare backend, such as `cuda`, into the first of its platforms to upload.
pub(super) fn resolve_backend(named: Platform, platforms: &[Platform]) -> Platform {
    platforms
        .iter()
        .find(|known| known.matches(&named))
        .cloned()
        .unwrap_or(named)
}
