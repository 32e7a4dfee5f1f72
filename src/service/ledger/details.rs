//! Reads the details of some gaps: their flakiness, parameter sets and other platforms.
//!
//! That is expensive, so it is done only for the gaps that an answer shows.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use crate::parity::compare::parameter_sets::{Family, ParameterSets};
use crate::parity::{
    GapDetails, GapSources, Inclusion, Pairing, Platform, RenamedId, Scored, Status,
};
use crate::service::cache::DetailsOf;
use crate::service::{Gaps, Result};

impl Gaps {
    pub async fn details(
        &self,
        sources: &GapSources,
        mut tests: Vec<RenamedId>,
    ) -> Result<Arc<GapDetails>> {
        if tests.is_empty() {
            return Ok(Arc::default());
        }
        tests.sort_unstable();
        tests.dedup();

        let id_bytes = tests.iter().flat_map(|test| test.0.to_le_bytes());
        let key = DetailsOf {
            version: self.project.cache_version(),
            pair: self.project.pair_key(&sources.pairing),
            tests: blake3::hash(&id_bytes.collect_vec()),
        };
        let read = self.read_details(sources, &tests);
        self.service.cache.get(self.project.id, key, read).await
    }

    async fn read_details(&self, sources: &GapSources, tests: &[RenamedId]) -> Result<GapDetails> {
        // Only a failure can be flaky, and flakiness costs a read of twenty runs.
        let all_gaps = &sources.scored.breakdown.gaps;
        let has_failures = all_gaps.iter().any(|gap| gap.status.is_failure());
        let maybe_flaky = if has_failures { tests } else { &[] };

        let (records, parameter_sets, others) = tokio::try_join!(
            self.history
                .records_at(&sources.pairing.target, maybe_flaky),
            self.parameter_sets(sources, tests),
            self.others(&sources.pairing)
        )?;
        let shared_with = tests
            .iter()
            .map(|&test| (test, sources.shared_with(test, &others)))
            .collect();
        Ok(GapDetails {
            records,
            parameter_sets,
            shared_with,
        })
    }

    /// Returns the other platforms' scores at the same commit, or else their latest.
    pub async fn others(&self, pairing: &Pairing) -> Result<Vec<(Platform, Arc<Scored>)>> {
        let mut others = Vec::new();
        for other in self.history.neighbours(pairing).await? {
            let scored = self.comparisons.scored(&other).await?;
            others.push((other.target.platform.clone(), scored));
        }
        Ok(others)
    }

    /// Returns, for each gap whose test has other parameter sets, how those fared on the target.
    async fn parameter_sets(
        &self,
        sources: &GapSources,
        tests: &[RenamedId],
    ) -> Result<HashMap<RenamedId, ParameterSets>> {
        let mut sets_of_test = HashMap::default();
        if sources.pairing.has_pruned_side() {
            return Ok(sets_of_test);
        }

        let catalog = Arc::clone(&sources.catalog);
        let owned_tests = tests.to_vec();
        let find_families = move || Family::members(&catalog.names, &owned_tests);
        let families = self.service.compute(find_families).await?;
        let members = families.iter().filter(|family| family.len() > 1).flatten();
        let members = members.copied().unique().collect_vec();
        let statuses = self.statuses_on_target(sources, members).await?;

        for (&test, family) in tests.iter().zip(&families) {
            let of_family = family.iter().filter_map(|member| statuses.get(member));
            if let Some(gap) = sources.explained.find(test)
                && let Some(sets) = ParameterSets::new(gap.status, of_family.copied())
            {
                sets_of_test.insert(test, sets);
            }
        }
        Ok(sets_of_test)
    }

    /// Returns the target's status of each of these tests that counts towards parity.
    async fn statuses_on_target(
        &self,
        sources: &GapSources,
        mut tests: Vec<RenamedId>,
    ) -> Result<HashMap<RenamedId, Status>> {
        let pairing = &sources.pairing;
        let rules = self.project.scoring_rules(pairing);
        let excluded = self.results.excluded(rules).await?;
        let names = &sources.catalog.names;
        tests.retain(|&test| {
            excluded.inclusion_of(test, names.group_of(test)) == Inclusion::Counted
        });

        let runs = [Arc::clone(&pairing.baseline), Arc::clone(&pairing.target)];
        let by_run = self.results.statuses(&runs, &tests).await?;

        // A test counts if it is a gap or passes on both sides.
        let mut statuses = HashMap::default();
        for (index, &test) in tests.iter().enumerate() {
            if let Some(gap) = sources.explained.find(test) {
                statuses.insert(test, gap.status);
            } else if by_run.iter().all(|run| run[index].0 == Status::Passed) {
                statuses.insert(test, Status::Passed);
            }
        }
        Ok(statuses)
    }
}
