//! Explains a comparison's gaps, and gathers their ages, flakiness and other context.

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

    pub fn waiting(&self, wait: Wait) -> Self {
        Self::of(self.history.waiting(wait))
    }

    fn of(history: History) -> Self {
        let History {
            project,
            results,
            comparisons,
            service,
            ..
        } = history.clone();
        Self {
            project,
            results,
            comparisons,
            history,
            service,
        }
    }

    pub async fn explained(&self, pairing: &Pairing) -> Result<Arc<Explained>> {
        let key = ExplainedOf {
            reasons: self.project.reasons_key(pairing),
        };
        self.service
            .cache
            .get(self.project.id, key, self.explain(pairing))
            .await
    }

    /// Not cached.
    pub async fn explain(&self, pairing: &Pairing) -> Result<Explained> {
        let scored = self.comparisons.uncached().scored(pairing).await?;
        let catalog = self.results.catalog().await?;
        let messages = self
            .results
            .messages(
                scored
                    .breakdown
                    .gaps
                    .iter()
                    .map(|gap| gap.message)
                    .collect(),
            )
            .await?;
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

    pub async fn sources(&self, pairing: &Pairing) -> Result<GapSources> {
        let Self {
            project,
            results,
            comparisons,
            history,
            ..
        } = self;
        let ages = if project.timeline.is_own(pairing) {
            history.gap_ages(&pairing.target).await?
        } else {
            None
        };
        Ok(GapSources {
            pairing: pairing.clone(),
            catalog: results.catalog().await?,
            scored: comparisons.scored(pairing).await?,
            explained: self.explained(pairing).await?,
            ages: ages.unwrap_or_default(),
        })
    }

    /// The gaps of each series' latest complete comparison, a platform's lowest first. Together they are the ledger.
    pub async fn latest(&self) -> Result<Vec<GapSources>> {
        self.sources_of(&self.history.latest().await?).await
    }

    pub async fn sources_of(&self, pairings: &[Pairing]) -> Result<Vec<GapSources>> {
        let all: Vec<_> = pairings
            .iter()
            .map(|pairing| self.sources(pairing))
            .collect();
        stream::iter(all).buffered(SIDE_BY_SIDE).try_collect().await
    }

    pub async fn analysis(&self, pairing: &Pairing) -> Result<Analysis> {
        let Self {
            project,
            comparisons,
            history,
            service,
            ..
        } = self;
        let make = async {
            let pair = comparisons.pair(pairing).await?;
            let scored = comparisons.scored(pairing).await?;
            let explained = self.explained(pairing).await?;
            let rules = Arc::clone(&project.timeline.rules);
            let scoring = project.scoring_rules(pairing);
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
            let (analysis, patterns) =
                tokio::try_join!(service.compute(analyse), self.patterns(pairing))?;
            Ok(Analysis {
                patterns: patterns.to_vec(),
                ..analysis
            })
        };
        let key = AnalysisOf {
            reasons: project.reasons_key(pairing),
        };
        let mut analysis = Arc::unwrap_or_clone(service.cache.get(project.id, key, make).await?);
        if analysis
            .suspects
            .iter()
            .any(|suspect| suspect.suite.is_some())
        {
            let ages = history.gap_ages(&pairing.target).await?.unwrap_or_default();
            analysis
                .suspects
                .iter_mut()
                .for_each(|suspect| suspect.add_history(&ages));
        }
        if !project.timeline.is_complete(&pairing.target, Role::Target) {
            analysis.withhold_exclusions();
        }
        Ok(analysis)
    }
}
