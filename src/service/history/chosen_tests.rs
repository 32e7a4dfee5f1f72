//! Scores only the tests that a query names, for their own trend.

use std::sync::Arc;

use super::trend::TrendFilter;
use crate::parity::query::{Elsewhere, Facts, Filter, Reads, TestQuery, Value};
use crate::parity::{Pairing, Partial, RenamedId, Status, Tally, WHOLE_SUITE};
use crate::service::cache::{QueryTallyOf, Text};
use crate::service::{History, Result};

/// For more tests than this, whole runs are quicker to read.
const FEW: usize = 20_000;

pub(super) struct ChosenTests {
    tests: Vec<RenamedId>,
    query: Text,
    config: Text,
    suite: Text,
}

impl ChosenTests {
    /// None without a query.
    pub async fn new(history: &History, filter: &TrendFilter) -> Result<Option<Self>> {
        let TrendFilter {
            r#where: Some(text),
            config,
            suite,
            ..
        } = filter
        else {
            return Ok(None);
        };
        let parts = [
            Some(history.project.query(Some(text), Facts::Names)?),
            config
                .clone()
                .map(|config| TestQuery::tag("config", Value::Exactly(config))),
            suite.as_deref().map(TestQuery::in_area),
        ];
        let (query, tags) = (
            TestQuery::All(parts.into_iter().flatten().collect()),
            history.results.tags().await?,
        );
        let find =
            move || Filter::new(&query, &tags, &Elsewhere::default(), Reads::Most).all_tests(&[]);
        let [query, config, suite] =
            [Some(text.as_str()), config.as_deref(), suite.as_deref()].map(Text::of);
        Ok(Some(Self {
            tests: history.service.compute(find).await?,
            query,
            config,
            suite,
        }))
    }

    pub async fn tally(&self, history: &History, pairing: &Pairing) -> Result<Arc<Tally>> {
        let History {
            project, service, ..
        } = history;
        let Self {
            query,
            config,
            suite,
            ..
        } = *self;
        let key = QueryTallyOf {
            pair: project.pair_key(pairing),
            rules_version: project.rules_version(),
            query,
            config,
            suite,
        };
        let make = async {
            let catalog = history.results.catalog().await?;
            let excluded = history
                .results
                .excluded(project.scoring_rules(pairing))
                .await?;
            let mut tally = Tally::default();
            for (test, [baseline, target]) in self.statuses(history, pairing).await? {
                tally.count(
                    excluded.of(test, catalog.names.group_of(test)),
                    baseline,
                    target,
                );
            }
            Ok(tally)
        };
        service.cache.get(project.id, key, make).await
    }

    /// Of the tests that the comparison has.
    async fn statuses(
        &self,
        history: &History,
        pairing: &Pairing,
    ) -> Result<Vec<(RenamedId, [Status; 2])>> {
        let catalog = history.results.catalog().await?;
        // Whether a stand-in counts, or a test that a partial run lacks, depends on the rest of the run.
        let stands_in = || {
            self.tests
                .iter()
                .any(|&test| catalog.names.name(test) == WHOLE_SUITE)
        };
        if self.tests.len() > FEW || pairing.partial() != Partial::default() || stands_in() {
            let pair = history.comparisons.uncached().pair(pairing).await?;
            let rows = self.tests.iter().filter_map(|&test| pair.row(test));
            return Ok(rows
                .map(|row| (row.test, [row.baseline.status, row.target.status]))
                .collect());
        }
        let sides = history
            .results
            .statuses(
                &[&pairing.baseline, &pairing.target].map(Arc::clone),
                &self.tests,
            )
            .await?;
        let all = self
            .tests
            .iter()
            .enumerate()
            .map(|(at, &test)| (test, [sides[0][at].0, sides[1][at].0]));
        Ok(all
            .filter(|(_, statuses)| *statuses != [Status::Missed; 2])
            .collect())
    }
}
