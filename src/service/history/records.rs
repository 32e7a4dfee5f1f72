//! Finds the flaky and the steadily failing tests in a series' recent runs.

use std::sync::Arc;

use crate::parity::history::flakiness::{PassesAndFailures, RECENT_RUNS, Records, Window};
use crate::parity::{Platform, RenamedId, Run, Series};
use crate::service::cache::{PassesOf, RecordsOf};
use crate::service::{History, Result};

impl History {
    /// Returns the recent runs of this run's series on the default branch, and then the run itself.
    pub fn runs_up_to(&self, run: &Arc<Run>) -> Vec<Arc<Run>> {
        let timeline = &self.project.timeline;
        let earlier = timeline.runs_before(run, &timeline.default_branch);
        recent_runs(std::iter::once(run).chain(earlier))
    }

    /// Returns the records of those of `tests` that are flaky or failing as of this run.
    pub async fn records_at(&self, run: &Arc<Run>, tests: &[RenamedId]) -> Result<Records> {
        let runs = self.runs_up_to(run);
        let window = Window::new(&self.project.timeline, &runs, Some(run.id));
        let statuses_by_run = self.results.statuses(&runs, tests).await?;

        let mut records = Records::default();
        for (position, &test) in tests.iter().enumerate() {
            let mut results = Vec::with_capacity(runs.len());
            for statuses in &statuses_by_run {
                let (_, result) = statuses[position];
                results.push(result);
            }
            if let Some(record) = window.record_if_flaky_or_failing(&results) {
                records.insert(test, record);
            }
        }
        Ok(records)
    }

    /// Returns the flaky and failing tests of the series' recent runs on the default branch.
    pub async fn latest_records(
        &self,
        platform: &Platform,
        series: &Series,
    ) -> Result<Arc<Records>> {
        let project = &self.project;
        let timeline = &project.timeline;
        let all_runs = timeline.runs_in(platform, series, &timeline.default_branch);
        let runs = recent_runs(all_runs.rev());
        let window = Window::new(timeline, &runs, None);

        let key = RecordsOf {
            runs: runs.iter().map(|run| project.run_key(run)).collect(),
            window: window.clone(),
        };
        let make = async {
            let mut by_run = Vec::new();
            for run in &runs {
                by_run.push(self.passes_and_failures(run).await?);
            }
            self.service.compute(move || window.records(&by_run)).await
        };
        self.service.cache.get(project.id, key, make).await
    }

    /// Returns which tests passed and which failed, which is much smaller than the run's results.
    async fn passes_and_failures(&self, run: &Run) -> Result<Arc<PassesAndFailures>> {
        let key = PassesOf {
            run: self.project.run_key(run),
        };
        let make = async {
            let catalog = self.results.catalog().await?;
            let stored = self.results.load(run).await?;
            self.service
                .compute(move || PassesAndFailures::of(&catalog.rename_results(stored).results))
                .await
        };
        self.service.cache.get(self.project.id, key, make).await
    }
}

/// Returns the latest runs that still have their results, oldest first.
fn recent_runs<'a>(newest_first: impl Iterator<Item = &'a Arc<Run>>) -> Vec<Arc<Run>> {
    let mut runs: Vec<_> = newest_first
        .filter(|run| !run.pruned)
        .take(RECENT_RUNS)
        .cloned()
        .collect();
    runs.reverse();
    runs
}
