//! Reads a project's comparisons over time.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::wait::{Budget, Wait};
use crate::parity::compare::movement::{self, Moved};
use crate::parity::history::baseline_run::best_for;
use crate::parity::history::trend_line::lowest_parity_first;
use crate::parity::{Pairing, Platform, Run};
use crate::service::cache::{CacheKey, MovesOf};
use crate::service::{Access, Comparisons, ProjectState, Result, Service, StoredResults};

/// One request's reader of trend lines, gap ages, flakiness and what moved between two runs.
#[derive(Clone)]
pub struct History {
    pub project: Arc<ProjectState>,
    pub results: StoredResults,
    pub comparisons: Comparisons,
    pub(in crate::service) service: Service,
    pub(super) budget: Arc<Budget>,
}

impl History {
    /// Returns a reader that waits as [`Wait::FOR_API`] says.
    pub fn new(access: &Access) -> Self {
        Self {
            project: Arc::clone(&access.project),
            results: StoredResults::new(access),
            comparisons: Comparisons::new(access),
            service: access.service.clone(),
            budget: Arc::new(Budget::new(Wait::FOR_API)),
        }
    }

    /// Returns a reader of the same project, with a budget of its own.
    pub fn waiting(&self, wait: Wait) -> Self {
        Self {
            budget: Arc::new(Budget::new(wait)),
            ..self.clone()
        }
    }

    /// Returns true if something was left out of this reader's answers because it was not ready.
    pub fn is_pending(&self) -> bool {
        self.budget.is_exceeded()
    }

    /// Returns true if this request may do missing work on these runs.
    ///
    /// If it may not, its answer is pending, and the background is asked to do the work.
    pub(super) fn may_work_on<'a>(&self, runs: impl Iterator<Item = &'a Arc<Run>>) -> bool {
        let is_affordable = self.budget.try_spend(runs);
        if !is_affordable {
            self.service.to_warm.add(&self.project.name);
        }
        is_affordable
    }

    /// Returns a cached value, or makes it, which reads the runs in `inputs`.
    ///
    /// Returns None if the value is not cached and this request cannot afford to make it.
    pub(in crate::service) fn when_ready<'a, K: CacheKey + Clone + 'a>(
        &'a self,
        key: K,
        inputs: impl Iterator<Item = &'a Arc<Run>> + Send + 'a,
        make: impl Future<Output = Result<K::Value>> + Send + 'a,
    ) -> BoxFuture<'a, Result<Option<Arc<K::Value>>>> {
        // Boxed at once, since futures that nest by value outgrow the stack.
        let make = make.boxed();
        let lookup = async move {
            let cache = &self.service.cache;
            if let Some(value) = cache.peek(self.project.id, key.clone()).await {
                return Ok(Some(value));
            }
            if !self.may_work_on(inputs) {
                return Ok(None);
            }
            let value = cache.get(self.project.id, key, make).await?;
            Ok(Some(value))
        };
        lookup.boxed()
    }

    /// Returns the latest complete comparison of each series that still runs on the default
    /// branch, the lowest parity first. It reads nothing of the history before those.
    pub async fn latest_of(&self, platform: &Platform) -> Result<Vec<Pairing>> {
        let timeline = &self.project.timeline;
        let mut latest = Vec::new();
        for series in timeline.series_of(platform) {
            let runs = timeline.runs_in(platform, &series, &timeline.default_branch);
            if let Some(pairing) = self.comparisons.first_complete(runs.rev()).await? {
                let total = self.comparisons.scored(&pairing).await?.scores.total();
                latest.push((total, pairing));
            }
        }

        latest.sort_by(|(left, _), (right, _)| lowest_parity_first(Some(left), Some(right)));
        Ok(latest.into_iter().map(|(_, pairing)| pairing).collect())
    }

    /// Returns [`Self::latest_of`] for each target.
    pub async fn latest(&self) -> Result<Vec<Pairing>> {
        let mut latest = Vec::new();
        for platform in self.project.targets() {
            latest.extend(self.latest_of(&platform).await?);
        }
        Ok(latest)
    }

    /// Returns the last complete comparison before this run on its branch, or else on the default
    /// branch.
    pub async fn previous(&self, run: &Run) -> Result<Option<Pairing>> {
        let timeline = &self.project.timeline;
        for branch in [timeline.home_branch(run), &timeline.default_branch] {
            let earlier = timeline.runs_before(run, branch);
            if let Some(previous) = self.comparisons.first_complete(earlier).await? {
                return Ok(Some(previous));
            }
        }
        Ok(None)
    }

    /// Returns a comparison for each other target: that of the same commit, or else its latest
    /// complete one.
    pub async fn neighbours(&self, pairing: &Pairing) -> Result<Vec<Pairing>> {
        let mut neighbours = Vec::new();
        for platform in self.project.targets() {
            if platform == pairing.target.platform || platform == pairing.baseline.platform {
                continue;
            }
            match self.at_same_commit(&platform, &pairing.target) {
                Some(neighbour) => neighbours.push(neighbour),
                None => {
                    let latest = self.latest_of(&platform).await?;
                    neighbours.extend(latest.into_iter().next());
                }
            }
        }
        Ok(neighbours)
    }

    /// Returns the platform's comparison of `target`'s commit, if both its runs are complete and
    /// still have their results.
    fn at_same_commit(&self, platform: &Platform, target: &Run) -> Option<Pairing> {
        let timeline = &self.project.timeline;
        // A partial run can stand only beside another partial run.
        let candidates = timeline
            .runs_at(platform, &target.commit)
            .filter(|run| !run.tags.partial || target.tags.partial);
        let pairing = timeline.pair(best_for(target, candidates)?)?;

        let is_usable = !pairing.has_pruned_side() && timeline.sides_are_complete(&pairing);
        is_usable.then_some(pairing)
    }

    /// Returns the tests whose part in the score differs between two comparisons.
    pub async fn moves(&self, before: &Pairing, after: &Pairing) -> Result<Arc<Vec<Moved>>> {
        let key = MovesOf {
            before: self.project.pair_key(before),
            after: self.project.pair_key(after),
        };
        let make = async {
            let comparisons = self.comparisons.uncached();
            let (before, after) =
                tokio::try_join!(comparisons.pair(before), comparisons.pair(after))?;
            self.service
                .compute(move || movement::between(&before, &after))
                .await
        };
        self.service.cache.get(self.project.id, key, make).await
    }
}
