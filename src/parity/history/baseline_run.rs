//! Chooses the baseline run that a run is compared with.

use std::cmp::Reverse;
use std::sync::Arc;

use time::{Duration, OffsetDateTime};

use super::timeline::resolve_backend;
use crate::parity::display::{plural, short_commit};
use crate::parity::ingest::run::Order;
use crate::parity::rules::PairBy;
use crate::parity::{Pairing, Platform, Role, Run, Timeline};

impl Timeline {
    /// Returns the project's baseline at that time.
    pub fn project_baseline(&self, time: OffsetDateTime) -> Option<&Platform> {
        let in_force = self
            .baselines
            .iter()
            .rfind(|change| change.from.is_none_or(|from| from <= time))?;
        Some(&in_force.platform)
    }

    /// Returns the platform's baseline at that time, or None if it is its own baseline.
    pub fn baseline_for(&self, platform: &Platform, time: OffsetDateTime) -> Option<Platform> {
        let baseline = match self.rules.baseline(platform) {
            Some(named) => resolve_backend(named, &self.platforms),
            None => self.project_baseline(time)?.clone(),
        };
        (baseline != *platform).then_some(baseline)
    }

    /// Returns the platforms that have this baseline at that time.
    pub fn targets_of(
        &self,
        baseline: &Platform,
        time: OffsetDateTime,
    ) -> impl Iterator<Item = &Platform> {
        self.platforms
            .iter()
            .filter(move |platform| self.baseline_for(platform, time).as_ref() == Some(baseline))
    }

    /// Returns the role in which to check a run's completeness outside a comparison.
    pub fn role(&self, run: &Run) -> Role {
        if self.baseline_for(&run.platform, run.time).is_none() {
            return Role::Baseline;
        }
        let has_targets = self.targets_of(&run.platform, run.time).next().is_some();
        if has_targets {
            Role::Baseline
        } else {
            Role::Target
        }
    }

    /// Pairs a run with its baseline run, if it has one.
    pub fn pair(&self, target: &Arc<Run>) -> Option<Pairing> {
        let baseline = self.baseline_run(target)?;
        Some(Pairing {
            baseline: Arc::clone(baseline),
            target: Arc::clone(target),
        })
    }

    fn baseline_run(&self, target: &Run) -> Option<&Arc<Run>> {
        if target.pruned {
            return self.run(target.pruned_against?);
        }
        let baseline = self.baseline_for(&target.platform, target.time)?;
        match self.rules.pair_by(&target.platform) {
            Some(PairBy::Commit(commit)) => self.whole_run_at(&baseline, commit, target),
            Some(PairBy::Labels(keys)) => self.run_with_same_labels(&baseline, keys, target),
            None => self.run_of_nearest_commit(&baseline, target),
        }
    }

    /// Prefers the target's own commit, then its merge base, then the nearest earlier complete run.
    fn run_of_nearest_commit(&self, baseline: &Platform, target: &Run) -> Option<&Arc<Run>> {
        let counterpart = self.counterpart_of_partial_run(baseline, target);
        if let Some(run) = counterpart
            && (!run.tags.partial || test_count(run) >= test_count(target))
        {
            return Some(run);
        }

        if let Some(run) = self.whole_run_at(baseline, &target.commit, target) {
            return Some(run);
        }

        let base_commit = target.tags.base_commit.as_ref();
        let at_base = base_commit.and_then(|commit| self.whole_run_at(baseline, commit, target));
        if at_base.is_some() && !target.is_branch_run() {
            return at_base;
        }

        // A branch that lives long moves far from its base, so the newer of the two counts.
        let on_its_branches = target
            .tags
            .branches
            .iter()
            .filter_map(|branch| self.nearest_earlier_run(baseline, branch, target));
        let newest = on_its_branches
            .chain(at_base)
            .max_by_key(|run| (run.commit_time, run.order()));
        if let Some(run) = newest {
            return Some(run);
        }
        if let Some(run) = self.nearest_earlier_run(baseline, &self.default_branch, target) {
            return Some(run);
        }

        // A partial run with fewer tests than the target is better than none.
        counterpart
    }

    /// For a partial target, returns the baseline's run of the same commit and the same build or
    /// pull request. This is the only way in which a partial run can be a baseline run.
    fn counterpart_of_partial_run(&self, baseline: &Platform, target: &Run) -> Option<&Arc<Run>> {
        if !target.tags.partial {
            return None;
        }
        let candidates = self.runs_at(baseline, &target.commit).filter(|run| {
            let same_pull_request =
                target.is_pull_request() && run.pull_request() == target.pull_request();
            run.build == target.build || same_pull_request
        });
        best_for(target, candidates)
    }

    fn whole_run_at(&self, baseline: &Platform, commit: &str, target: &Run) -> Option<&Arc<Run>> {
        let whole_runs = self
            .runs_at(baseline, commit)
            .filter(|run| !run.tags.partial);
        best_for(target, whole_runs)
    }

    /// Returns the branch's last complete run up to the target's commit, unless it is too old.
    fn nearest_earlier_run(
        &self,
        baseline: &Platform,
        branch: &str,
        target: &Run,
    ) -> Option<&Arc<Run>> {
        let max_age = self.max_baseline_age(&target.platform);
        // The code must be alike, so the times of the tests play no role.
        let runs = self.runs_in_commit_order(baseline);
        let end = runs.partition_point(|run| run.commit_time <= target.commit_time);
        let candidates = runs[..end]
            .iter()
            .rev()
            .take_while(|run| target.commit_time - run.commit_time <= max_age)
            .filter(|run| run.is_on(branch) && self.is_complete(run, Role::Baseline));
        best_of_first_commit(target, candidates)
    }

    /// Returns a complete run that has the target's value for each of the label keys.
    ///
    /// It is the newest one up to the target's time, or else the first one after it.
    fn run_with_same_labels(
        &self,
        baseline: &Platform,
        keys: &[String],
        target: &Run,
    ) -> Option<&Arc<Run>> {
        let (earlier, later) = split_at_time(self.runs_of(baseline), target.time);
        let candidates = earlier.iter().rev().chain(later).filter(|run| {
            keys.iter().all(|key| share_label(target, run, key))
                && !run.tags.partial
                && !run.is_pull_request()
                && self.is_complete(run, Role::Baseline)
        });
        best_of_first_commit(target, candidates)
    }

    /// Returns how far in time a baseline run of another commit may be from the platform's run.
    fn max_baseline_age(&self, platform: &Platform) -> Duration {
        Duration::days(self.rules.baseline_days(platform).into())
    }

    /// Explains why [`Self::pair`] found no baseline run, and which rule would help.
    ///
    /// Returns None for a run of the baseline itself.
    pub fn why_unpaired(&self, target: &Run) -> Option<String> {
        let baseline = self.baseline_for(&target.platform, target.time)?;
        let reason = match self.rules.pair_by(&target.platform) {
            Some(PairBy::Commit(commit)) => format!(
                "the baseline {baseline} has no whole run of commit {commit}, \
                 which `baseline_commit` names"
            ),
            Some(PairBy::Labels(keys)) => why_no_run_with_same_labels(&baseline, keys, target),
            None => self.why_no_run_of_near_commit(&baseline, target),
        };
        Some(reason)
    }

    fn why_no_run_of_near_commit(&self, baseline: &Platform, target: &Run) -> String {
        let commit = short_commit(&target.commit);
        let period = match self.rules.baseline_days(&target.platform) {
            7 => "week".into(),
            days => plural(days, "day"),
        };
        format!(
            "the baseline {baseline} has no run of commit {commit} yet, and no complete one in \
             the {period} before; the comparison appears when it arrives, or with `pair_by`, \
             `baseline_commit` or `baseline_days` in the rules"
        )
    }

    /// Returns true if both runs are of one commit, or a rule pairs them.
    pub fn is_aligned(&self, pairing: &Pairing) -> bool {
        if pairing.baseline.is_at(&pairing.target.commit) {
            return true;
        }
        let has_pairing_rule = self.rules.pair_by(&pairing.target.platform).is_some();
        has_pairing_rule && self.is_default_pairing(pairing)
    }

    /// Returns the runs that a `baseline_commit` names, on today's baseline or any earlier one.
    pub fn pinned_runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        let mut pinned = Vec::new();
        for target in &self.platforms {
            let Some(PairBy::Commit(commit)) = self.rules.pair_by(target) else {
                continue;
            };
            for change in &self.baselines {
                let start = change.from.unwrap_or(OffsetDateTime::UNIX_EPOCH);
                if let Some(baseline) = self.baseline_for(target, start) {
                    pinned.extend(self.runs_at(&baseline, commit));
                }
            }
        }
        pinned.into_iter()
    }

    /// Returns true if [`Self::pair`] would choose this baseline run for the target.
    pub fn is_default_pairing(&self, pairing: &Pairing) -> bool {
        self.baseline_run(&pairing.target)
            .is_some_and(|chosen| chosen.id == pairing.baseline.id)
    }

    /// Pairs the platform's newest run that has a baseline run, for the table of experiments.
    ///
    /// A partial run is taken only if no whole run has a baseline run.
    pub fn newest_experiment(&self, platform: &Platform) -> Option<Pairing> {
        let mut newest_partial = None;
        for target in self.runs_of(platform).iter().rev() {
            // Two pull requests of one experiment share no commit and no branch, so the baseline
            // run that is nearest in time will do.
            let baseline = self
                .baseline_run(target)
                .or_else(|| self.baseline_run_nearest_in_time(target));
            let Some(baseline) = baseline else {
                continue;
            };

            let pairing = Pairing {
                baseline: Arc::clone(baseline),
                target: Arc::clone(target),
            };
            if pairing.has_pruned_side() {
                continue;
            }
            if !target.tags.partial {
                return Some(pairing);
            }
            newest_partial.get_or_insert(pairing);
        }
        newest_partial
    }

    /// Looks both before and after the target, and prefers whole runs.
    fn baseline_run_nearest_in_time(&self, target: &Run) -> Option<&Arc<Run>> {
        let baseline = self.baseline_for(&target.platform, target.time)?;
        let max_distance = self.max_baseline_age(&target.platform);
        let distance = |run: &Run| (run.time - target.time).abs();
        self.runs_of(&baseline)
            .iter()
            .filter(|run| distance(run) <= max_distance)
            .min_by_key(|run| (run.tags.partial, distance(run)))
    }
}

fn why_no_run_with_same_labels(baseline: &Platform, keys: &[String], target: &Run) -> String {
    let mut labels = Vec::new();
    for key in keys {
        let Some(value) = target.label(key) else {
            return format!(
                "the run has no label `{key}`, which `pair_by` names; upload it with that label"
            );
        };
        labels.push(format!("{key}={value}"));
    }
    let labels = labels.join(",");
    format!("the baseline {baseline} has no complete run with {labels}, which `pair_by` looks for")
}

fn test_count(run: &Run) -> u32 {
    run.summary.counts().tests()
}

/// Returns true if both runs have the label, with the same value.
fn share_label(target: &Run, run: &Run, key: &str) -> bool {
    target
        .label(key)
        .is_some_and(|value| run.label(key) == Some(value))
}

/// Splits runs that are oldest first into those up to the time, and those after it.
fn split_at_time(runs: &[Arc<Run>], time: OffsetDateTime) -> (&[Arc<Run>], &[Arc<Run>]) {
    runs.split_at(runs.partition_point(|run| run.time <= time))
}

/// How well a run suits a target as its baseline run. The greater value is the better one, and an
/// earlier field outweighs all later ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Suitability<'a> {
    same_pull_request: bool,
    is_branch_run: bool,
    shared_labels: usize,
    same_build: bool,
    conflicting_labels: Reverse<usize>,
    order: Order<'a>,
}

impl<'a> Suitability<'a> {
    fn of(run: &'a Run, target: &Run) -> Self {
        let conflicts = run
            .label_keys()
            .filter(|key| match (run.label(key), target.label(key)) {
                (Some(value), Some(target_value)) => value != target_value,
                _ => false,
            });
        Self {
            same_pull_request: run.pull_request() == target.pull_request(),
            is_branch_run: run.is_branch_run(),
            shared_labels: target.labels_shared_with(run),
            same_build: run.build == target.build,
            conflicting_labels: Reverse(conflicts.count()),
            order: run.order(),
        }
    }
}

/// Returns the run that suits the target best, among runs of one commit.
pub fn best_for<'a>(
    target: &Run,
    runs: impl Iterator<Item = &'a Arc<Run>>,
) -> Option<&'a Arc<Run>> {
    runs.max_by_key(|&run| Suitability::of(run, target))
}

/// Returns the run that suits the target best, among those that have the first run's commit.
fn best_of_first_commit<'a>(
    target: &Run,
    runs: impl Iterator<Item = &'a Arc<Run>>,
) -> Option<&'a Arc<Run>> {
    let mut runs = runs.peekable();
    let first = *runs.peek()?;
    best_for(target, runs.take_while(|run| run.commit == first.commit))
}
