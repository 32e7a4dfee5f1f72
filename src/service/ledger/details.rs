//! Reads the flakiness, parameter sets and other platforms of the gaps that are shown, and of no others.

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
        let pairing = &sources.pairing;
        let hash = blake3::hash(
            &tests
                .iter()
                .flat_map(|test| test.0.to_le_bytes())
                .collect_vec(),
        );
        let key = DetailsOf {
            version: self.project.cache_version(),
            pair: self.project.pair_key(pairing),
            tests: hash,
        };
        let make = async {
            let has_failures = sources
                .scored
                .breakdown
                .gaps
                .iter()
                .any(|gap| gap.status.is_failure());
            let records = self
                .history
                .records_at(&pairing.target, if has_failures { &tests } else { &[] });
            let (records, parameter_sets, others) = tokio::try_join!(
                records,
                self.parameter_sets(sources, &tests),
                self.others(pairing)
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
        };
        self.service.cache.get(self.project.id, key, make).await
    }

    /// The other platforms' comparisons of the same commit, else their latest.
    pub async fn others(&self, pairing: &Pairing) -> Result<Vec<(Platform, Arc<Scored>)>> {
        let mut others = Vec::new();
        for other in self.history.neighbours(pairing).await? {
            others.push((
                other.target.platform.clone(),
                self.comparisons.scored(&other).await?,
            ));
        }
        Ok(others)
    }

    async fn parameter_sets(
        &self,
        sources: &GapSources,
        tests: &[RenamedId],
    ) -> Result<HashMap<RenamedId, ParameterSets>> {
        let GapSources {
            pairing,
            catalog,
            explained,
            ..
        } = sources;
        if pairing.has_pruned_side() {
            return Ok(HashMap::default());
        }
        let find = {
            let catalog = Arc::clone(catalog);
            let tests = tests.to_vec();
            move || Family::members(&catalog.names, &tests)
        };
        let families = self.service.compute(find).await?;
        let excluded = self
            .results
            .excluded(self.project.scoring_rules(pairing))
            .await?;
        let is_counted = |&test: &RenamedId| {
            excluded.of(test, catalog.names.group_of(test)) == Inclusion::Counted
        };
        let members = families
            .iter()
            .filter(|family| family.len() > 1)
            .flatten()
            .copied()
            .filter(is_counted)
            .unique()
            .collect_vec();
        // A member that passes on the baseline is a gap, passes here too, or lies outside a partial run.
        let sides = self
            .results
            .statuses(
                &[&pairing.baseline, &pairing.target].map(Arc::clone),
                &members,
            )
            .await?;
        let status = |(at, &test): (usize, &RenamedId)| {
            let passes = sides.iter().all(|side| side[at].0 == Status::Passed);
            Some((
                test,
                explained
                    .find(test)
                    .map(|gap| gap.status)
                    .or(passes.then_some(Status::Passed))?,
            ))
        };
        let on_target: HashMap<_, _> = members.iter().enumerate().filter_map(status).collect();
        let sets = |(&test, family): (&RenamedId, &Vec<RenamedId>)| {
            let statuses = family
                .iter()
                .filter_map(|member| on_target.get(member).copied());
            Some((
                test,
                ParameterSets::new(explained.find(test)?.status, statuses)?,
            ))
        };
        Ok(tests.iter().zip(&families).filter_map(sets).collect())
    }
}
