//! Reads what a query asks for, and nothing else.

use std::sync::Arc;

use itertools::Itertools;

use crate::parity::history::flakiness::Records;
use crate::parity::query::{Elsewhere, Evidence, Filter, Here, Reads, TestQuery};
use crate::parity::{Pairing, Platform, RenamedId, Run};
use crate::service::cache::StatusesOf;
use crate::service::{Gaps, Result};

impl Gaps {
    /// Other platforms are judged by their runs of the same commit as `near`, else by their latest.
    pub async fn filter(
        &self,
        query: &TestQuery,
        near: Option<&Pairing>,
        reads: Reads,
    ) -> Result<Arc<Filter>> {
        let (tags, elsewhere) = (
            self.results.tags().await?,
            self.elsewhere(query, near).await?,
        );
        let query = query.clone();
        self.service
            .compute(move || Arc::new(Filter::new(&query, &tags, &elsewhere, reads)))
            .await
    }

    async fn elsewhere(&self, query: &TestQuery, near: Option<&Pairing>) -> Result<Elsewhere> {
        let Self {
            project,
            results,
            comparisons,
            history,
            service,
        } = self;
        let mut elsewhere = Elsewhere::default();
        let with_statuses = query.needs_statuses_of();
        if with_statuses.is_empty()
            && !project
                .targets()
                .iter()
                .any(|target| query.needs_gaps_of(target))
        {
            return Ok(elsewhere);
        }
        let pairings = match near {
            Some(own) => [vec![own.clone()], history.neighbours(own).await?].concat(),
            None => history.latest().await?,
        };
        let catalog = results.catalog().await?;
        for pairing in pairings
            .iter()
            .filter(|pairing| query.needs_gaps_of(&pairing.target.platform))
        {
            let scored = comparisons.scored(pairing).await?;
            let gaps = scored
                .breakdown
                .gaps
                .iter()
                .map(|gap| catalog.renamed_id(gap.test));
            elsewhere
                .gaps
                .push((pairing.target.platform.clone(), gaps.collect()));
        }
        for platform in with_statuses {
            let is_wanted = |run: &&Arc<Run>| run.platform == *platform && !run.pruned;
            let mut runs = pairings
                .iter()
                .map(|pairing| &pairing.target)
                .filter(is_wanted)
                .cloned()
                .collect_vec();
            if runs.is_empty() {
                let own_baseline = near.map(|own| &own.baseline).filter(is_wanted);
                runs = own_baseline
                    .map_or_else(|| project.shown_runs(platform), |run| vec![Arc::clone(run)]);
            }
            for run in runs {
                let make = async {
                    let whole = comparisons.uncached().results.of_run(&run).await?.results;
                    service
                        .compute(move || Elsewhere::statuses_in(&whole))
                        .await
                };
                let statuses = service
                    .cache
                    .get(
                        project.id,
                        StatusesOf {
                            run: project.run_key(&run),
                        },
                        make,
                    )
                    .await?;
                elsewhere.statuses.push((platform.clone(), statuses));
            }
        }
        Ok(elsewhere)
    }

    /// Enough to judge the comparison's gaps. Its other tests also need their `messages`.
    pub async fn evidence(&self, query: &TestQuery, pairing: &Pairing) -> Result<Evidence> {
        let Self {
            project,
            results,
            comparisons,
            history,
            ..
        } = self;
        let mut evidence = Evidence::default();
        if query.asks(|term| {
            !matches!(
                term,
                Here::Status(_) | Here::Cause(_) | Here::Gap | Here::New
            )
        }) {
            evidence.explained = self.explained(pairing).await?;
        }
        if query.asks(|term| matches!(term, Here::Age(..))) {
            let (sources, now) = (self.sources(pairing).await?, project.now());
            let ages = sources
                .explained
                .gaps
                .iter()
                .filter_map(|gap| Some((gap.test, now - sources.began(gap)?)));
            evidence.ages = ages.collect();
        }
        if query.asks(|term| matches!(term, Here::New))
            && let Some(before) = history.previous(&pairing.target).await?
        {
            let (before, catalog) = (comparisons.scored(&before).await?, results.catalog().await?);
            evidence.old_gaps = Some(before.breakdown.old_gaps(&catalog));
        }
        evidence.records = self.records(query, &pairing.target).await?;
        Ok(evidence)
    }

    async fn records(&self, query: &TestQuery, run: &Run) -> Result<Arc<Records>> {
        match query.asks(|term| matches!(term, Here::Flaky)) {
            true => {
                self.history
                    .latest_records(&run.platform, &run.series)
                    .await
            }
            false => Ok(Arc::default()),
        }
    }

    /// Every test for which the query holds on some of these platforms, by id.
    pub async fn tests_where(
        &self,
        query: &TestQuery,
        platforms: &[Platform],
    ) -> Result<Vec<RenamedId>> {
        let query = query.on_any_of(platforms);
        let mut all = Vec::new();
        for platform in platforms.iter().filter(|_| query.asks(|_| true)) {
            let latest = self.history.latest_of(platform).await?;
            for pairing in &latest {
                let explained = self.explained(pairing).await?;
                all.push(Evidence {
                    explained,
                    ..self.evidence(&query, pairing).await?
                });
            }
            // A baseline has no gaps, but it has flaky tests.
            for run in self
                .project
                .shown_runs(platform)
                .iter()
                .filter(|_| latest.is_empty())
            {
                all.push(Evidence {
                    records: self.records(&query, run).await?,
                    ..Evidence::default()
                });
            }
        }
        let filter = self.filter(&query, None, Reads::Most).await?;
        self.service.compute(move || filter.all_tests(&all)).await
    }
}
