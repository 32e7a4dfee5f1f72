//! The one owner of scores: no other module reads, computes or stores them.
//!
//! A lookup tries this server's memory, then the `comparisons` table, and then scores the two runs.
//! `docs/design/scores.md` explains the keys, and what pruning does to them.

use std::sync::Arc;

use super::comparisons::Comparisons;
use crate::parity::compare::key::PairKey;
use crate::parity::{Pair, Pairing, RenamedResults, RunId, Scored, Scores};
use crate::service::cache::ScoresOf;
use crate::service::{Error, Result};
use crate::store::comparisons::AsOf;
use crate::store::{self, Connection};

/// A comparison's scores without their breakdown.
pub struct KeyedScores {
    /// Changes whenever the scores or today's rules do, so gap ages can be stored under it.
    pub key: PairKey,
    pub scores: Arc<Scores>,
}

/// The baseline run that was read last, which the next target of the same commit shares.
#[derive(Default)]
pub struct LastBaseline(Option<(RunId, RenamedResults)>);

impl Comparisons {
    /// Returns a comparison's scores and their breakdown, and computes them if nobody has.
    pub async fn scored(&self, pairing: &Pairing) -> Result<Arc<Scored>> {
        let key = self.cache_key(pairing);
        let make = self.read_or_compute(pairing);
        let cache = &self.service.cache;
        cache
            .get_or_pass(self.results.is_cached, self.project.id, key, make)
            .await
    }

    /// Returns each comparison's scores if they are in memory or in the database, and computes
    /// nothing. It reads no breakdown, so it can take a whole history at once.
    pub(in crate::service) async fn known_scores(
        &self,
        pairings: &[Pairing],
    ) -> Result<Vec<Option<KeyedScores>>> {
        let mut known = Vec::with_capacity(pairings.len());
        let mut missing = Vec::new();
        let mut missing_positions = Vec::new();
        for (position, pairing) in pairings.iter().enumerate() {
            let todays_key = self.project.inputs_key(pairing);
            let scores = self.indexed_scores(pairing, &todays_key);
            if scores.is_none() {
                missing.push((pairing, required_key(pairing, todays_key)));
                missing_positions.push(position);
            }
            known.push(scores);
        }
        if missing.is_empty() {
            return Ok(known);
        }

        let mut db = self.service.connection().await?;
        for row in store::comparisons::scores(&mut db, &missing).await? {
            let position = missing_positions[row.position];
            let pairing = &pairings[position];
            let scores = Arc::new(row.scores);
            let key = if pairing.has_pruned_side() {
                key_of_pruned(&self.project.inputs_key(pairing), &row.key)
            } else {
                row.key.clone()
            };
            let index = &self.project.cache.scores;
            index.insert(pairing, row.key, Arc::clone(&scores));
            known[position] = Some(KeyedScores { key, scores });
        }
        Ok(known)
    }

    /// Returns those of the comparisons whose scores under today's rules are not in the database.
    pub(in crate::service) async fn out_of_date(
        &self,
        db: &mut Connection,
        mut pairings: Vec<Pairing>,
    ) -> Result<Vec<Pairing>> {
        let targets: Vec<_> = pairings.iter().map(|pairing| pairing.target.id).collect();
        let stored_keys = store::comparisons::keys(db, &targets).await?;
        pairings.retain(|pairing| {
            let stored_key = stored_keys.get(&(pairing.baseline.id, pairing.target.id));
            stored_key != Some(&self.project.inputs_key(pairing))
        });
        Ok(pairings)
    }

    /// Returns true if the comparison's scores under today's rules are in the database.
    pub(in crate::service) async fn is_stored(
        &self,
        db: &mut Connection,
        pairing: &Pairing,
    ) -> Result<bool> {
        let outdated = self.out_of_date(db, vec![pairing.clone()]).await?;
        Ok(outdated.is_empty())
    }

    /// Scores a comparison for the background job, and adds nothing to the cache.
    ///
    /// Returns false, and stores nothing, if the rules or either run have changed meanwhile.
    pub(in crate::service) async fn score_and_store(
        &self,
        db: &mut Connection,
        pairing: &Pairing,
        last_baseline: &mut LastBaseline,
    ) -> Result<bool> {
        let cache = &self.service.cache;
        let scored = match cache.peek(self.project.id, self.cache_key(pairing)).await {
            Some(scored) => scored,
            None => {
                let pair = self.uncached().pair_reusing(last_baseline, pairing).await?;
                Arc::new(self.compute(pair).await?)
            }
        };

        let scores = Arc::clone(&scored.scores);
        let pack = move || store::comparisons::pack(&scored.breakdown);
        let packed = self.service.compute(pack).await??;
        self.store(db, pairing, &scores, &packed).await
    }

    /// Fails unless the comparison's scores are in the database afterwards.
    pub async fn ensure_stored(&self, pairing: &Pairing) -> Result<()> {
        let scored = self.scored(pairing).await?;
        let mut db = self.service.connection().await?;
        if self.is_stored(&mut db, pairing).await? {
            return Ok(());
        }

        let packed = store::comparisons::pack(&scored.breakdown)?;
        let was_stored = self
            .store(&mut db, pairing, &scored.scores, &packed)
            .await?;
        if !was_stored {
            let why = "the project changed meanwhile; try again";
            return Err(Error::Unavailable(why.into()));
        }
        Ok(())
    }

    fn cache_key(&self, pairing: &Pairing) -> ScoresOf {
        ScoresOf {
            pair: self.project.pair_key(pairing),
        }
    }

    /// Returns the scores that this server has in its index.
    fn indexed_scores(&self, pairing: &Pairing, todays_key: &PairKey) -> Option<KeyedScores> {
        let index = &self.project.cache.scores;
        if pairing.has_pruned_side() {
            let (stored_key, scores) = index.get_final(pairing)?;
            let key = key_of_pruned(todays_key, &stored_key);
            Some(KeyedScores { key, scores })
        } else {
            let scores = index.get(pairing, todays_key)?;
            let key = todays_key.clone();
            Some(KeyedScores { key, scores })
        }
    }

    /// Does the steps of [`Self::scored`] that follow a miss in the cache.
    async fn read_or_compute(&self, pairing: &Pairing) -> Result<Scored> {
        // Readers may compare any two runs, so only a run's comparison with its own baseline run is
        // stored.
        let is_own = self.project.timeline.is_default_pairing(pairing);
        if is_own && let Some(scored) = self.read_with_breakdown(pairing).await? {
            return Ok(scored);
        }

        let pair = self.pair(pairing).await?;
        let scored = self.compute(pair).await?;
        if !is_own || self.project.is_proposal {
            return Ok(scored);
        }

        let pack = move || (store::comparisons::pack(&scored.breakdown), scored);
        let (packed, scored) = self.service.compute(pack).await?;
        let mut db = self.service.connection().await?;
        // A full disk must not keep anyone from reading.
        if let Err(error) = self.store(&mut db, pairing, &scored.scores, &packed?).await {
            tracing::warn!("cannot store a comparison: {error}");
        }

        let index = &self.project.cache.scores;
        let key = self.project.inputs_key(pairing);
        index.insert(pairing, key, Arc::clone(&scored.scores));
        Ok(scored)
    }

    async fn read_with_breakdown(&self, pairing: &Pairing) -> Result<Option<Scored>> {
        let key = required_key(pairing, self.project.inputs_key(pairing));
        let mut db = self.service.connection().await?;
        let row = store::comparisons::get(&mut db, pairing, key.as_ref()).await?;
        drop(db);
        let Some((scores, packed)) = row else {
            return Ok(None);
        };

        let unpack = move || store::comparisons::unpack(&packed);
        Ok(Some(Scored {
            scores: Arc::new(scores),
            breakdown: self.service.compute(unpack).await??,
        }))
    }

    /// Like [`Self::pair`], but reads the baseline's run only if it is not the last one read.
    async fn pair_reusing(&self, last: &mut LastBaseline, pairing: &Pairing) -> Result<Pair> {
        // Another run's results are dropped first, so that two are never in memory together.
        last.0.take_if(|(id, _)| *id != pairing.baseline.id);
        let baseline = match last.0.take() {
            Some((_, results)) => results,
            None => self.results.of_run(&pairing.baseline).await?,
        };
        last.0 = Some((pairing.baseline.id, baseline.clone()));
        self.pair_with(async { Ok(baseline) }, pairing).await
    }

    async fn compute(&self, pair: Pair) -> Result<Scored> {
        let scored = self.service.compute(move || pair.score()).await?;
        metrics::counter!("onpar_comparisons_scored_total").increment(1);
        Ok(scored)
    }

    /// Writes a row. Returns false, and writes nothing, if the scores are out of date already.
    async fn store(
        &self,
        db: &mut Connection,
        pairing: &Pairing,
        scores: &Scores,
        packed_breakdown: &[u8],
    ) -> Result<bool> {
        let project = &self.project;
        let key = project.inputs_key(pairing);
        let as_of = AsOf {
            project: project.id,
            revision: project.revision,
            rules_version: project.rules_version(),
            day: project.today,
        };
        Ok(store::comparisons::put(db, pairing, &key, &as_of, scores, packed_breakdown).await?)
    }
}

/// Returns the key that a stored row must have. A pruned pair cannot be scored again, so its row is
/// good under any key.
fn required_key(pairing: &Pairing, todays_key: PairKey) -> Option<PairKey> {
    if pairing.has_pruned_side() {
        return None;
    }
    Some(todays_key)
}

/// Returns [`KeyedScores::key`] for a pruned pair whose row has `stored_key`.
fn key_of_pruned(todays_key: &PairKey, stored_key: &PairKey) -> PairKey {
    // Pruning alone changes no key, so that it makes no stored gap ages out of date.
    if todays_key == stored_key {
        return todays_key.clone();
    }
    PairKey(format!("{} {}", todays_key.0, stored_key.0))
}
