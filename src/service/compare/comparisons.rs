//! Chooses two runs and lines up their results.

use std::sync::Arc;

use super::choose::{self, PairQuery};
use crate::parity::history::trend_line::lowest_parity_first;
use crate::parity::support::ParityRows;
use crate::parity::{Pair, Pairing, Partial, RenamedResults, Role, Run};
use crate::report::Comparison;
use crate::service::{Access, Error, ProjectState, Result, Service, StoredResults};

/// A reader of a project's comparisons. Its lookup of scores is in [`super::scores`].
#[derive(Clone)]
pub struct Comparisons {
    pub project: Arc<ProjectState>,
    pub results: StoredResults,
    pub(in crate::service) service: Service,
}

impl Comparisons {
    pub fn new(access: &Access) -> Self {
        Self {
            project: Arc::clone(&access.project),
            results: StoredResults::new(access),
            service: access.service.clone(),
        }
    }

    /// Returns a reader that adds nothing to the cache. A walk through history uses it, so that old
    /// runs do not evict today's.
    pub fn uncached(&self) -> Self {
        let mut uncached = self.clone();
        uncached.results.is_cached = false;
        uncached
    }

    /// Returns the two runs that a request names. If it could mean several series, returns those
    /// with the lowest parity.
    pub async fn choose(&self, query: &PairQuery) -> Result<Pairing> {
        let project = &self.project;
        let queries = choose::each_series(project, query);
        if queries.len() == 1 {
            return choose::pairing(project, query);
        }

        let mut candidates = Vec::new();
        for series_query in &queries {
            let Ok(pairing) = choose::pairing(project, series_query) else {
                continue;
            };
            let scores = &self.scored(&pairing).await?.scores;
            // An incomplete comparison has no parity, and so sorts last.
            let is_complete = project.timeline.is_comparable(&pairing, scores);
            let total = is_complete.then(|| scores.total());
            candidates.push((total, pairing));
        }

        let lowest = candidates
            .into_iter()
            .min_by(|(left, _), (right, _)| lowest_parity_first(left.as_ref(), right.as_ref()));
        match lowest {
            Some((_, pairing)) => Ok(pairing),
            None => choose::pairing(project, query),
        }
    }

    /// Reads both runs' results, and lines them up test by test.
    pub async fn pair(&self, pairing: &Pairing) -> Result<Pair> {
        let baseline = self.results.of_run(&pairing.baseline);
        self.pair_with(baseline, pairing).await
    }

    /// Like [`Self::pair`], for a caller that may have the baseline's results already.
    pub(super) async fn pair_with(
        &self,
        baseline: impl Future<Output = Result<RenamedResults>>,
        pairing: &Pairing,
    ) -> Result<Pair> {
        let results = &self.results;
        let catalog = results.catalog().await?;
        let (baseline, target, excluded) = tokio::try_join!(
            baseline,
            results.of_run(&pairing.target),
            results.excluded(self.project.scoring_rules(pairing)),
        )?;
        let sides = [baseline, target];
        Ok(Pair::new(catalog, excluded, sides, pairing.partial()))
    }

    /// Returns the rows that count towards parity.
    ///
    /// They are made from the baseline's run and the stored gaps, without reading the target's run.
    /// So many platforms cost little more than one.
    pub async fn parity_rows(&self, pairing: &Pairing) -> Result<ParityRows> {
        // The gaps do not say which tests a partial target left out.
        if pairing.partial().target {
            return Ok(self.pair(pairing).await?.into());
        }

        let results = &self.results;
        let (baseline, excluded, scored) = tokio::try_join!(
            results.of_run(&pairing.baseline),
            results.excluded(self.project.scoring_rules(pairing)),
            self.scored(pairing),
        )?;
        let catalog = results.catalog().await?;
        let sides = [baseline.clone(), baseline];
        let without_gaps = Pair::new(catalog, excluded, sides, Partial::default());
        Ok(ParityRows::from_gaps(without_gaps, &scored.breakdown.gaps))
    }

    /// Returns the comparison as the API shows it.
    pub async fn compare(&self, pairing: &Pairing) -> Result<Comparison> {
        let timeline = &self.project.timeline;
        let scored = self.scored(pairing).await?;
        Ok(Comparison::of_runs(timeline, pairing, &scored.scores))
    }

    /// Returns the first complete comparison of one of these runs with its own baseline run.
    pub async fn first_complete<'a>(
        &self,
        runs: impl Iterator<Item = &'a Arc<Run>> + Send,
    ) -> Result<Option<Pairing>> {
        let timeline = &self.project.timeline;
        for run in runs {
            if !timeline.is_complete(run, Role::Target) {
                continue;
            }
            let Some(pairing) = timeline.pair(run) else {
                continue;
            };
            if !timeline.sides_are_complete(&pairing) {
                continue;
            }

            let scored = match self.scored(&pairing).await {
                Ok(scored) => scored,
                // A run was pruned before this pair was ever scored.
                Err(Error::Gone(_)) => continue,
                Err(error) => return Err(error),
            };
            if timeline.is_comparable(&pairing, &scored.scores) {
                return Ok(Some(pairing));
            }
        }
        Ok(None)
    }
}
