//! Explains a comparison's gaps, and gathers their ages.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::parity::{Explained, Explainer, GapSources, Pairing, Role};
use crate::report::ledger::Analysis;
use crate::service::cache::{AnalysisOf, ExplainedOf};
use crate::service::{
    Access, Comparisons, History, ProjectState, Result, Service, StoredResults, Wait,
};

/// How many platforms are read at once.
pub(in crate::service) const SIDE_BY_SIDE: usize = 3;

/// Reads a project's gaps with their reasons.
#[derive(Clone)]
pub struct Gaps {
    pub project: Arc<ProjectState>,
    pub results: StoredResults,
    pub comparisons: Comparisons,
    pub history: History,
    pub(in crate::service) service: Service,
}

impl Gaps {
    pub fn new(access: &Access) -> Self {
        Self::of(History::new(access))
    }

    /// Returns the same reader with another limit on the missing work that it does.
    pub fn waiting(&self, wait: Wait) -> Self {
        Self::of(self.history.waiting(wait))
    }

    fn of(history: History) -> Self {
        Self {
            project: Arc::clone(&history.project),
            results: history.results.clone(),
            comparisons: history.comparisons.clone(),
            service: history.service.clone(),
            history,
        }
    }

    /// Returns the comparison's gaps with their reasons, and caches them.
    pub async fn explained(&self, pairing: &Pairing) -> Result<Arc<Explained>> {
        let key = ExplainedOf {
            reasons: self.project.reasons_key(pairing),
        };
        let cache = &self.service.cache;
        cache.get(self.project.id, key, self.explain(pairing)).await
    }

    /// Like [`Self::explained`], but caches nothing. It suits a walk through history.
    pub async fn explain(&self, pairing: &Pairing) -> Result<Explained> {
        let scored = self.comparisons.uncached().scored(pairing).await?;
        let catalog = self.results.catalog().await?;
        let message_keys = scored.breakdown.gaps.iter().map(|gap| gap.message);
        let messages = self.results.messages(message_keys.collect()).await?;

        let project = Arc::clone(&self.project);
        let platform = pairing.target.platform.clone();
        let explain = move || {
            let explainer = Explainer {
                rules: project.rules(),
                annotations: &project.annotations,
                platform: Some(&platform),
                catalog: &catalog,
                today: project.today,
            };
            explainer.explain(&scored.breakdown, Arc::new(messages))
        };
        self.service.compute(explain).await
    }

    /// Returns all that is needed to list a comparison's gaps.
    pub async fn sources(&self, pairing: &Pairing) -> Result<GapSources> {
        // Gaps have ages only along the trend, where each run is compared with its usual baseline.
        let ages = if self.project.timeline.is_default_pairing(pairing) {
            self.history.gap_ages(&pairing.target).await?
        } else {
            None
        };
        Ok(GapSources {
            pairing: pairing.clone(),
            catalog: self.results.catalog().await?,
            scored: self.comparisons.scored(pairing).await?,
            explained: self.explained(pairing).await?,
            ages: ages.unwrap_or_default(),
        })
    }

    /// Returns the ledger's sources: each series' latest complete comparison, by platform. A
    /// platform's lowest series comes first.
    pub async fn latest(&self) -> Result<Vec<GapSources>> {
        let pairings = self.history.latest().await?;
        self.sources_of(&pairings).await
    }

    pub async fn sources_of(&self, pairings: &[Pairing]) -> Result<Vec<GapSources>> {
        let reads: Vec<_> = pairings
            .iter()
            .map(|pairing| self.sources(pairing))
            .collect();
        stream::iter(reads)
            .buffered(SIDE_BY_SIDE)
            .try_collect()
            .await
    }

    /// Returns a comparison's reasons, patterns, suspect gaps, exclusions and collisions.
    pub async fn analysis(&self, pairing: &Pairing) -> Result<Analysis> {
        let project = &self.project;
        let key = AnalysisOf {
            reasons: project.reasons_key(pairing),
        };
        let cached = self
            .service
            .cache
            .get(project.id, key, self.analyse(pairing));
        let mut analysis = Arc::unwrap_or_clone(cached.await?);

        // The rest depends on other runs too, so it is not part of the cached value.
        let suspects = &mut analysis.suspects;
        if suspects.iter().any(|suspect| suspect.suite.is_some()) {
            let ages = self.history.gap_ages(&pairing.target).await?;
            let ages = ages.unwrap_or_default();
            for suspect in suspects {
                suspect.add_history(&ages);
            }
        }
        if !project.timeline.is_complete(&pairing.target, Role::Target) {
            analysis.withhold_exclusions();
        }
        Ok(analysis)
    }

    async fn analyse(&self, pairing: &Pairing) -> Result<Analysis> {
        let pair = self.comparisons.pair(pairing).await?;
        let scored = self.comparisons.scored(pairing).await?;
        let explained = self.explained(pairing).await?;
        let rules = Arc::clone(&self.project.timeline.rules);
        let scoring = self.project.scoring_rules(pairing);
        let platform = pairing.target.platform.clone();

        let analyse = move || {
            Analysis::new(
                &pair,
                &scored.breakdown,
                &explained,
                &rules,
                &scoring,
                Some(&platform),
            )
        };
        let (mut analysis, patterns) =
            tokio::try_join!(self.service.compute(analyse), self.patterns(pairing))?;
        analysis.patterns = patterns.to_vec();
        Ok(analysis)
    }
}
