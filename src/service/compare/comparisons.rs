//! Lines up two runs and scores them.

use std::sync::Arc;

use super::choose::{self, PairQuery};
use crate::parity::compare::key::PairKey;
use crate::parity::history::trend_line::lowest_first;
use crate::parity::support::ParityRows;
use crate::parity::{Pair, Pairing, Partial, RenamedResults, Role, Run, Scored, Scores};
use crate::report::Comparison;
use crate::service::cache::ScoresOf;
use crate::service::{Access, Error, ProjectState, Result, Service, StoredResults};
use crate::store::comparisons::AsOf;
use crate::store::{self, Connection};

#[derive(Clone)]
pub struct Comparisons {
    pub project: Arc<ProjectState>,
    pub results: StoredResults,
    pub(in crate::service) service: Service,
}

impl Comparisons {
    pub fn new(access: &Access) -> Self {
        let results = StoredResults::new(access);
        Self {
            project: Arc::clone(&access.project),
            results,
            service: access.service.clone(),
        }
    }

    /// For a walk through history.
    pub fn uncached(&self) -> Self {
        Self {
            results: StoredResults {
                is_cached: false,
                ..self.results.clone()
            },
            ..self.clone()
        }
    }

    /// The two runs that a request names. Where it leaves the series open, those with the lowest parity.
    pub async fn choose(&self, query: &PairQuery) -> Result<Pairing> {
        let queries = choose::each_series(&self.project, query);
        let mut found = Vec::new();
        for pairing in queries
            .iter()
            .filter(|_| queries.len() > 1)
            .filter_map(|one| choose::pairing(&self.project, one).ok())
        {
            let scores = &self.scored(&pairing).await?.scores;
            found.push((
                self.project
                    .timeline
                    .is_comparable(&pairing, scores)
                    .then(|| scores.total()),
                pairing,
            ));
        }
        let lowest = found
            .into_iter()
            .min_by(|(one, _), (other, _)| lowest_first(one.as_ref(), other.as_ref()));
        lowest.map_or_else(
            || choose::pairing(&self.project, query),
            |(_, pairing)| Ok(pairing),
        )
    }

    pub async fn pair(&self, pairing: &Pairing) -> Result<Pair> {
        self.pair_with(self.results.of_run(&pairing.baseline), pairing)
            .await
    }

    /// For a caller that may have the baseline's results already.
    pub(in crate::service) async fn pair_with(
        &self,
        baseline: impl Future<Output = Result<RenamedResults>>,
        pairing: &Pairing,
    ) -> Result<Pair> {
        let Self {
            project, results, ..
        } = self;
        let catalog = results.catalog().await?;
        let excluded = results.excluded(project.scoring_rules(pairing));
        let (baseline, target, excluded) =
            tokio::try_join!(baseline, results.of_run(&pairing.target), excluded)?;
        Ok(Pair::new(
            catalog,
            excluded,
            [baseline, target],
            pairing.partial(),
        ))
    }

    /// Reads the baseline's run and the stored gaps, so that many platforms cost little more than one.
    pub async fn parity_rows(&self, pairing: &Pairing) -> Result<ParityRows> {
        if pairing.partial().target {
            return Ok(self.pair(pairing).await?.into());
        }
        let Self {
            project, results, ..
        } = self;
        let excluded = results.excluded(project.scoring_rules(pairing));
        let (baseline, excluded, scored) = tokio::try_join!(
            results.of_run(&pairing.baseline),
            excluded,
            self.scored(pairing)
        )?;
        let twice = Pair::new(
            results.catalog().await?,
            excluded,
            [baseline.clone(), baseline],
            Partial::default(),
        );
        Ok(ParityRows::from_gaps(twice, &scored.breakdown.gaps))
    }

    pub async fn scored(&self, pairing: &Pairing) -> Result<Arc<Scored>> {
        let key = self.project.pair_key(pairing);
        let make = self.fetch_or_score(pairing, key.clone());
        self.service
            .cache
            .get_or_pass(
                self.results.is_cached,
                self.project.id,
                ScoresOf { pair: key },
                make,
            )
            .await
    }

    async fn fetch_or_score(&self, pairing: &Pairing, key: PairKey) -> Result<Scored> {
        let service = &self.service;
        // Readers may compare any two runs, so only a run's comparison with its own baseline is stored.
        let is_own = self.project.timeline.is_own(pairing);
        if is_own {
            let wanted = (!pairing.has_pruned_side()).then_some(&key);
            let stored =
                store::comparisons::get(&mut *service.connection().await?, pairing, wanted).await?;
            if let Some((scores, packed)) = stored {
                let breakdown = service
                    .compute(move || store::comparisons::unpack(&packed))
                    .await??;
                return Ok(Scored {
                    scores: Arc::new(scores),
                    breakdown,
                });
            }
        }
        let pair = self.pair(pairing).await?;
        let score = move || {
            let scored = pair.score();
            (
                is_own
                    .then(|| store::comparisons::pack(&scored.breakdown))
                    .transpose(),
                scored,
            )
        };
        let (packed, scored) = service.compute(score).await?;
        // A full disk must not keep anyone from reading.
        if let Some(packed) = packed?
            && let Err(error) = self
                .store(
                    &mut *service.connection().await?,
                    pairing,
                    &scored.scores,
                    &packed,
                )
                .await
        {
            tracing::warn!("cannot store a comparison: {error}");
        }
        metrics::counter!("onpar_comparisons_scored_total").increment(1);
        Ok(scored)
    }

    /// False if the scores are out of date already.
    pub(in crate::service) async fn store(
        &self,
        db: &mut Connection,
        pairing: &Pairing,
        scores: &Scores,
        packed: &[u8],
    ) -> Result<bool> {
        let project = &self.project;
        let as_of = AsOf {
            project: project.id,
            revision: project.revision,
            rules_version: project.rules_version(),
            day: project.today,
        };
        Ok(store::comparisons::put(
            db,
            pairing,
            &project.pair_key(pairing),
            &as_of,
            scores,
            packed,
        )
        .await?)
    }

    /// Fails unless the pair's scores are in the database afterwards.
    pub async fn ensure_stored(&self, pairing: &Pairing) -> Result<()> {
        let Scored { scores, breakdown } = &*self.scored(pairing).await?;
        let key = self.project.pair_key(pairing);
        let mut db = self.service.connection().await?;
        if store::comparisons::get(&mut db, pairing, Some(&key))
            .await?
            .is_none()
            && !self
                .store(
                    &mut db,
                    pairing,
                    scores,
                    &store::comparisons::pack(breakdown)?,
                )
                .await?
        {
            return Err(Error::Unavailable(
                "the project changed meanwhile; try again".into(),
            ));
        }
        Ok(())
    }

    pub async fn compare(&self, pairing: &Pairing) -> Result<Comparison> {
        Ok(Comparison::of_runs(
            &self.project.timeline,
            pairing,
            &self.scored(pairing).await?.scores,
        ))
    }

    /// The first of the runs whose own comparison is complete.
    pub async fn first_complete<'a>(
        &self,
        runs: impl Iterator<Item = &'a Arc<Run>> + Send,
    ) -> Result<Option<Pairing>> {
        let timeline = &self.project.timeline;
        for run in runs {
            if !timeline.is_complete(run, Role::Target) {
                continue;
            }
            let Some(pairing) = timeline
                .pair(run)
                .filter(|pairing| timeline.sides_are_complete(pairing))
            else {
                continue;
            };
            match self.scored(&pairing).await {
                Ok(scored) if timeline.is_comparable(&pairing, &scored.scores) => {
                    return Ok(Some(pairing));
                }
                Ok(_) | Err(Error::Gone(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
