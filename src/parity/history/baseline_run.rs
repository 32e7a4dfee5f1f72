//! Chooses the baseline run that a run is compared with.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use time::{Duration, OffsetDateTime};

use super::timeline::resolve_backend;
use crate::parity::display::{plural, short_commit};
use crate::parity::rules::PairBy;
use crate::parity::{Pairing, Platform, Role, Run, Timeline};

impl Timeline {
    pub fn project_baseline(&self, at: OffsetDateTime) -> Option<&Platform> {
        let change = self
            .baselines
            .iter()
            .rfind(|change| change.from.is_none_or(|from| from <= at));
        change.map(|change| &change.platform)
    }

    /// None for a platform that is itself the baseline.
    pub fn baseline_for(&self, platform: &Platform, at: OffsetDateTime) -> Option<Platform> {
        let own = self
            .rules
            .baseline(platform)
            .map(|named| resolve_backend(named, &self.platforms));
        own.or_else(|| self.project_baseline(at).cloned())
            .filter(|baseline| baseline != platform)
    }

    /// The platforms whose baseline it is at that time.
    pub fn targets_of(
        &self,
        baseline: &Platform,
        at: OffsetDateTime,
    ) -> impl Iterator<Item = &Platform> {
        self.platforms
            .iter()
            .filter(move |other| self.baseline_for(other, at).as_ref() == Some(baseline))
    }

    /// The role used to check a run's completeness when it is shown outside a comparison.
    pub fn role(&self, run: &Run) -> Role {
        let serves = || self.targets_of(&run.platform, run.time).next().is_some();
        if self.baseline_for(&run.platform, run.time).is_none() || serves() {
            Role::Baseline
        } else {
            Role::Target
        }
    }

    pub fn pair(&self, target: &Arc<Run>) -> Option<Pairing> {
        let baseline = if target.pruned {
            self.run(target.pruned_against?)?
        } else {
            let platform = self.baseline_for(&target.platform, target.time)?;
            match self.rules.pair_by(&target.platform) {
                Some(PairBy::Commit(commit)) => self.whole_run_at(&platform, commit, target)?,
                Some(PairBy::Labels(keys)) => self.with_same_labels(&platform, keys, target)?,
                None => self.of_nearest_commit(&platform, target)?,
            }
        };
        Some(Pairing {
            baseline: Arc::clone(baseline),
            target: Arc::clone(target),
        })
    }

    /// Prefers the target's own commit, then its merge base, then the nearest earlier complete run.
    fn of_nearest_commit<'a>(&'a self, platform: &Platform, target: &Run) -> Option<&'a Arc<Run>> {
        // A partial run can be the baseline only of a partial run of the same build or pull request.
        let is_same_request =
            |run: &Run| target.is_pull_request() && run.pull_request() == target.pull_request();
        let is_counterpart = |run: &&Arc<Run>| {
            target.tags.partial && (run.build == target.build || is_same_request(run))
        };
        let counterpart = best_for(
            target,
            self.runs_at(platform, &target.commit)
                .filter(is_counterpart),
        );
        let is_large_enough = |run: &&Arc<Run>| {
            !run.tags.partial || run.summary.counts().tests() >= target.summary.counts().tests()
        };
        let runs = self.runs_of(platform);
        let earlier = &runs[..runs.partition_point(|run| run.time <= target.time)];
        let reach = self.baseline_reach(&target.platform);
        let nearest_on = |branch: &String| {
            let recent = earlier
                .iter()
                .rev()
                .take_while(|run| target.time - run.time <= reach);
            best_of_first_commit(
                target,
                recent.filter(|run| run.is_on(branch) && self.is_complete(run, Role::Baseline)),
            )
        };
        (counterpart.filter(is_large_enough))
            .or_else(|| self.whole_run_at(platform, &target.commit, target))
            .or_else(|| self.whole_run_at(platform, target.tags.base_commit.as_ref()?, target))
            .or_else(|| {
                target
                    .tags
                    .branches
                    .iter()
                    .filter_map(nearest_on)
                    .max_by_key(|run| run.order())
            })
            .or_else(|| nearest_on(&self.default_branch))
            .or(counterpart)
    }

    fn whole_run_at<'a>(
        &'a self,
        platform: &Platform,
        commit: &str,
        target: &Run,
    ) -> Option<&'a Arc<Run>> {
        best_for(
            target,
            self.runs_at(platform, commit)
                .filter(|run| !run.tags.partial),
        )
    }

    /// The newest complete run with the target's value of each key, up to the target's time; else the first after it.
    fn with_same_labels<'a>(
        &'a self,
        platform: &Platform,
        keys: &[String],
        target: &Run,
    ) -> Option<&'a Arc<Run>> {
        let fits = |run: &&Arc<Run>| {
            keys.iter().all(|key| {
                target
                    .label(key)
                    .is_some_and(|value| run.label(key) == Some(value))
            }) && !(run.tags.partial || run.is_pull_request())
                && self.is_complete(run, Role::Baseline)
        };
        let runs = self.runs_of(platform);
        let (earlier, later) = runs.split_at(runs.partition_point(|run| run.time <= target.time));
        best_of_first_commit(target, earlier.iter().rev().chain(later).filter(fits))
    }

    fn baseline_reach(&self, platform: &Platform) -> Duration {
        Duration::days(self.rules.baseline_days(platform).into())
    }

    /// What [`Self::pair`] looked for in vain, and which rule would help. None for a run of the baseline itself.
    pub fn why_unpaired(&self, target: &Run) -> Option<String> {
        let baseline = self.baseline_for(&target.platform, target.time)?;
        Some(match self.rules.pair_by(&target.platform) {
            Some(PairBy::Commit(commit)) => {
                format!(
                    "the baseline {baseline} has no whole run of commit {commit}, which `baseline_commit` names"
                )
            }
            Some(PairBy::Labels(keys)) => match keys.iter().find(|key| target.label(key).is_none())
            {
                Some(key) => format!(
                    "the run has no label `{key}`, which `pair_by` names; upload it with that label"
                ),
                None => {
                    let labels = keys
                        .iter()
                        .filter_map(|key| Some(format!("{key}={}", target.label(key)?)))
                        .join(",");
                    format!(
                        "the baseline {baseline} has no complete run with {labels}, which `pair_by` looks for"
                    )
                }
            },
            None => {
                let commit = short_commit(&target.commit);
                let days = self.rules.baseline_days(&target.platform);
                let span = if days == 7 {
                    "week".into()
                } else {
                    plural(days, "day")
                };
                format!(
                    "the baseline {baseline} has no run of commit {commit} yet, and no complete one in the {span} before; \
                     the comparison appears when it arrives, or with `pair_by`, `baseline_commit` or `baseline_days` in \
                     the rules"
                )
            }
        })
    }

    /// True if both runs are of one commit, or a rule pairs them.
    pub fn is_aligned(&self, pairing: &Pairing) -> bool {
        pairing.baseline.is_at(&pairing.target.commit)
            || self.rules.pair_by(&pairing.target.platform).is_some() && self.is_own(pairing)
    }

    /// The baseline runs that a `baseline_commit` names, now or at any earlier time.
    pub fn pinned_runs(&self) -> impl Iterator<Item = &Arc<Run>> {
        let pinned = |platform| match self.rules.pair_by(platform) {
            Some(PairBy::Commit(commit)) => Some((platform, commit)),
            _ => None,
        };
        self.platforms
            .iter()
            .filter_map(pinned)
            .flat_map(move |(target, commit)| {
                let starts = self
                    .baselines
                    .iter()
                    .map(|change| change.from.unwrap_or(OffsetDateTime::UNIX_EPOCH));
                starts
                    .filter_map(move |at| self.baseline_for(target, at))
                    .flat_map(move |baseline| self.runs_at(&baseline, commit))
            })
    }

    /// True if [`Self::pair`] would choose this baseline run for the target.
    pub fn is_own(&self, pairing: &Pairing) -> bool {
        self.pair(&pairing.target)
            .is_some_and(|own| own.baseline.id == pairing.baseline.id)
    }

    /// The platform's newest run that has a baseline run. Two pull requests of one experiment share no commit and no
    /// branch, so the baseline run that is nearest in time will do. A partial run is taken only if no whole one
    /// has a baseline run.
    pub fn newest_experiment(&self, platform: &Platform) -> Option<Pairing> {
        let nearest_in_time = |target: &Arc<Run>| {
            let runs = self
                .runs_of(&self.baseline_for(platform, target.time)?)
                .iter();
            let recent =
                runs.filter(|run| (run.time - target.time).abs() <= self.baseline_reach(platform));
            let baseline =
                recent.min_by_key(|run| (run.tags.partial, (run.time - target.time).abs()))?;
            Some(Pairing {
                baseline: Arc::clone(baseline),
                target: Arc::clone(target),
            })
        };
        let runs = self.runs_of(platform).iter().rev();
        let pairings = runs.filter_map(|run| self.pair(run).or_else(|| nearest_in_time(run)));
        let mut kept = pairings.filter(|pairing| !pairing.has_pruned_side());
        kept.clone()
            .find(|pairing| !pairing.target.tags.partial)
            .or_else(|| kept.next())
    }
}

/// Among runs of one commit: those of the target's pull request, else of a branch; then the most labels in common.
pub fn best_for<'a>(
    target: &Run,
    runs: impl Iterator<Item = &'a Arc<Run>>,
) -> Option<&'a Arc<Run>> {
    runs.max_by_key(|&run| {
        let place = (
            run.pull_request() == target.pull_request(),
            !run.is_pull_request(),
        );
        let conflicts = run.label_keys().filter(|key| {
            run.label(key)
                .zip(target.label(key))
                .is_some_and(|(a, b)| a != b)
        });
        (
            place,
            target.labels_shared_with(run),
            run.build == target.build,
            Reverse(conflicts.count()),
            run.order(),
        )
    })
}

fn best_of_first_commit<'a>(
    target: &Run,
    runs: impl Iterator<Item = &'a Arc<Run>>,
) -> Option<&'a Arc<Run>> {
    let mut runs = runs.peekable();
    let first = *runs.peek()?;
    best_for(target, runs.take_while(|run| run.commit == first.commit))
}
