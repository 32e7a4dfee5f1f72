//! Scores only the tests that a query names, for their own trend.

use std::sync::Arc;

use crate::parity::query::{ExpectedReads, Facts, Filter, PlatformResults, TestQuery, Value};
use crate::parity::{Pairing, Partial, RenamedCatalog, RenamedId, Status, Tally, WHOLE_SUITE};
use crate::service::cache::{QueryTallyOf, TextHash};
use crate::service::{History, Result};

/// For more tests than this, whole runs are quicker to read than single tests.
const MAX_READ_SINGLY: usize = 20_000;

/// The tests that match a query, and the request's texts that chose them.
pub(super) struct ChosenTests {
    tests: Vec<RenamedId>,
    query: TextHash,
    config: TextHash,
    suite: TextHash,
}

/// A test's statuses in one comparison.
struct TestStatuses {
    test: RenamedId,
    baseline: Status,
    target: Status,
}

impl ChosenTests {
    /// Finds the tests that match `query`, within a config and a suite if those are given.
    pub async fn find(
        history: &History,
        query: &str,
        config: Option<&str>,
        suite: Option<&str>,
    ) -> Result<Self> {
        let mut conditions = vec![history.project.query(Some(query), Facts::Names)?];
        if let Some(config) = config {
            conditions.push(TestQuery::tag("config", Value::Exactly(config.to_owned())));
        }
        if let Some(suite) = suite {
            conditions.push(TestQuery::in_area(suite));
        }
        let combined = TestQuery::All(conditions);

        let tags = history.results.tags().await?;
        let find = move || {
            let filter = Filter::new(
                &combined,
                &tags,
                &PlatformResults::default(),
                ExpectedReads::Most,
            );
            filter.all_tests(&[])
        };
        Ok(Self {
            tests: history.service.compute(find).await?,
            query: TextHash::of(Some(query)),
            config: TextHash::of(config),
            suite: TextHash::of(suite),
        })
    }

    /// Returns the score of these tests in one comparison.
    pub async fn tally(&self, history: &History, pairing: &Pairing) -> Result<Arc<Tally>> {
        let project = &history.project;
        let key = QueryTallyOf {
            pair: project.pair_key(pairing),
            rules_version: project.rules_version(),
            query: self.query,
            config: self.config,
            suite: self.suite,
        };
        let make = self.count(history, pairing);
        history.service.cache.get(project.id, key, make).await
    }

    async fn count(&self, history: &History, pairing: &Pairing) -> Result<Tally> {
        let catalog = history.results.catalog().await?;
        let rules = history.project.scoring_rules(pairing);
        let excluded = history.results.excluded(rules).await?;
        let rows = if self.needs_whole_runs(pairing, &catalog) {
            self.read_whole_runs(history, pairing).await?
        } else {
            self.read_single_tests(history, pairing).await?
        };

        let mut tally = Tally::default();
        for row in rows {
            let inclusion = excluded.inclusion_of(row.test, catalog.names.group_of(row.test));
            tally.count(inclusion, row.baseline, row.target);
        }
        Ok(tally)
    }

    fn needs_whole_runs(&self, pairing: &Pairing, catalog: &RenamedCatalog) -> bool {
        if self.tests.len() > MAX_READ_SINGLY {
            return true;
        }
        // Whether a test that a partial run lacks counts depends on the rest of the run. So does
        // whether a stand-in for a whole suite counts.
        let is_stand_in = |&test: &RenamedId| catalog.names.name(test) == WHOLE_SUITE;
        pairing.partial() != Partial::default() || self.tests.iter().any(is_stand_in)
    }

    /// Returns the statuses of the chosen tests that the comparison has.
    async fn read_whole_runs(
        &self,
        history: &History,
        pairing: &Pairing,
    ) -> Result<Vec<TestStatuses>> {
        let pair = history.comparisons.uncached().pair(pairing).await?;
        let mut rows = Vec::new();
        for row in self.tests.iter().filter_map(|&test| pair.row(test)) {
            rows.push(TestStatuses {
                test: row.test,
                baseline: row.baseline.status,
                target: row.target.status,
            });
        }
        Ok(rows)
    }

    /// Returns the same as [`Self::read_whole_runs`], from only the blocks that hold these tests.
    async fn read_single_tests(
        &self,
        history: &History,
        pairing: &Pairing,
    ) -> Result<Vec<TestStatuses>> {
        let runs = [Arc::clone(&pairing.baseline), Arc::clone(&pairing.target)];
        let statuses_by_run = history.results.statuses(&runs, &self.tests).await?;
        let on_baseline = &statuses_by_run[0];
        let on_target = &statuses_by_run[1];

        let mut rows = Vec::new();
        for (position, &test) in self.tests.iter().enumerate() {
            let (baseline, _) = on_baseline[position];
            let (target, _) = on_target[position];
            if baseline != Status::Missed || target != Status::Missed {
                rows.push(TestStatuses {
                    test,
                    baseline,
                    target,
                });
            }
        }
        Ok(rows)
    }
}
