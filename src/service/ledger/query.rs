//! Loads the data that a test query needs, and only that.

use std::sync::Arc;

use itertools::Itertools;

use crate::parity::history::flakiness::Records;
use crate::parity::query::{
    ExpectedReads, Filter, PlatformResults, RowEvidence, RowTerm, TestQuery,
};
use crate::parity::{Pairing, Platform, RenamedId, Run, Status};
use crate::service::cache::StatusesOf;
use crate::service::{Gaps, Result};

impl Gaps {
    /// Prepares a query to be tried on tests.
    ///
    /// Terms about other platforms look at their runs of the same commit as `near`. Without it,
    /// they look at their latest runs.
    pub async fn filter(
        &self,
        query: &TestQuery,
        near: Option<&Pairing>,
        reads: ExpectedReads,
    ) -> Result<Arc<Filter>> {
        let tags = self.results.tags().await?;
        let elsewhere = self.elsewhere(query, near).await?;
        let query = query.clone();
        let compile = move || Arc::new(Filter::new(&query, &tags, &elsewhere, reads));
        self.service.compute(compile).await
    }

    /// Loads the gaps and statuses of the platforms that the query names.
    async fn elsewhere(
        &self,
        query: &TestQuery,
        near: Option<&Pairing>,
    ) -> Result<PlatformResults> {
        let mut elsewhere = PlatformResults::default();
        let platforms_with_statuses = query.needs_statuses_of();
        let targets = self.project.targets();
        let needs_gaps = targets.iter().any(|target| query.needs_gaps_of(target));
        if platforms_with_statuses.is_empty() && !needs_gaps {
            return Ok(elsewhere);
        }

        let pairings = match near {
            Some(near) => {
                let mut pairings = vec![near.clone()];
                pairings.extend(self.history.neighbours(near).await?);
                pairings
            }
            None => self.history.latest().await?,
        };

        let catalog = self.results.catalog().await?;
        for pairing in &pairings {
            let platform = &pairing.target.platform;
            if query.needs_gaps_of(platform) {
                let scored = self.comparisons.scored(pairing).await?;
                let gaps = scored.breakdown.gaps.iter();
                let tests = gaps.map(|gap| catalog.renamed_id(gap.test)).collect();
                elsewhere.gaps.push((platform.clone(), tests));
            }
        }

        for platform in platforms_with_statuses {
            for run in self.runs_to_ask(platform, &pairings, near) {
                let statuses = self.all_statuses(&run).await?;
                elsewhere.statuses.push((platform.clone(), statuses));
            }
        }
        Ok(elsewhere)
    }

    /// Returns the runs that answer a question about a platform's statuses: its runs among the
    /// targets, else the baseline of `near`, else its latest.
    fn runs_to_ask(
        &self,
        platform: &Platform,
        pairings: &[Pairing],
        near: Option<&Pairing>,
    ) -> Vec<Arc<Run>> {
        let can_answer = |run: &Run| run.platform == *platform && !run.pruned;
        let targets = pairings
            .iter()
            .filter(|pairing| can_answer(&pairing.target))
            .map(|pairing| Arc::clone(&pairing.target))
            .collect_vec();
        if !targets.is_empty() {
            return targets;
        }
        match near {
            Some(near) if can_answer(&near.baseline) => vec![Arc::clone(&near.baseline)],
            _ => self.project.shown_runs(platform),
        }
    }

    /// Returns the run's status of every test, by id.
    async fn all_statuses(&self, run: &Arc<Run>) -> Result<Arc<Vec<Status>>> {
        let key = StatusesOf {
            run: self.project.run_key(run),
        };
        let read = async {
            let renamed = self.comparisons.uncached().results.of_run(run).await?;
            let extract = move || PlatformResults::statuses_in(&renamed.results);
            self.service.compute(extract).await
        };
        self.service.cache.get(self.project.id, key, read).await
    }

    /// Loads what the query needs to know about a comparison's gaps.
    ///
    /// To try the query on its other tests too, the caller must add their `messages`.
    pub async fn evidence(&self, query: &TestQuery, pairing: &Pairing) -> Result<RowEvidence> {
        let mut evidence = RowEvidence::default();

        if query.asks(needs_reasons) {
            evidence.explained = self.explained(pairing).await?;
        }
        if query.asks(|term| matches!(term, RowTerm::Age(..))) {
            let sources = self.sources(pairing).await?;
            let now = self.project.now();
            let gaps = sources.explained.gaps.iter();
            evidence.ages = gaps
                .filter_map(|gap| Some((gap.test, now - sources.began(gap)?)))
                .collect();
        }
        if query.asks(|term| matches!(term, RowTerm::New))
            && let Some(previous) = self.history.previous(&pairing.target).await?
        {
            let previous = self.comparisons.scored(&previous).await?;
            let catalog = self.results.catalog().await?;
            evidence.old_gaps = Some(previous.breakdown.old_gaps(&catalog));
        }
        evidence.records = self.flakiness_if_asked(query, &pairing.target).await?;
        Ok(evidence)
    }

    async fn flakiness_if_asked(&self, query: &TestQuery, run: &Run) -> Result<Arc<Records>> {
        if !query.asks(|term| matches!(term, RowTerm::Flaky)) {
            return Ok(Arc::default());
        }
        let history = &self.history;
        history.latest_records(&run.platform, &run.series).await
    }

    /// Returns every test for which the query holds on one of these platforms, sorted by id.
    pub async fn tests_where(
        &self,
        query: &TestQuery,
        platforms: &[Platform],
    ) -> Result<Vec<RenamedId>> {
        let query = query.on_any_of(platforms);
        let asks_about_results = query.asks(|_| true);
        let mut evidence = Vec::new();
        if asks_about_results {
            for platform in platforms {
                evidence.extend(self.latest_evidence(&query, platform).await?);
            }
        }

        let filter = self.filter(&query, None, ExpectedReads::Most).await?;
        let find = move || filter.all_tests(&evidence);
        self.service.compute(find).await
    }

    /// Loads the evidence of each of the platform's series, from its latest run.
    async fn latest_evidence(
        &self,
        query: &TestQuery,
        platform: &Platform,
    ) -> Result<Vec<RowEvidence>> {
        let mut of_series = Vec::new();
        for pairing in self.history.latest_of(platform).await? {
            let mut evidence = self.evidence(query, &pairing).await?;
            evidence.explained = self.explained(&pairing).await?;
            of_series.push(evidence);
        }
        if !of_series.is_empty() {
            return Ok(of_series);
        }

        // A baseline has no comparison and no gaps, but it may have flaky tests.
        for run in self.project.shown_runs(platform) {
            of_series.push(RowEvidence {
                records: self.flakiness_if_asked(query, &run).await?,
                ..RowEvidence::default()
            });
        }
        Ok(of_series)
    }
}

/// Whether a term can be judged only with the gaps' reasons and messages.
fn needs_reasons(term: &RowTerm) -> bool {
    !matches!(
        term,
        RowTerm::Status(_) | RowTerm::Cause(_) | RowTerm::Gap | RowTerm::New
    )
}
