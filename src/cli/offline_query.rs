//! Queries and the support matrix, for result files.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::offline::Compared;
use crate::parity::query::{Elsewhere, Evidence, Facts, Filter, Language, Reads};
use crate::parity::support::table::{Keys, SupportSort, SupportTable};
use crate::parity::{ExplainedGap, Platform, TestName};
use crate::report::support::SupportMatrix;

/// Some targets, and a query that is ready for their tests.
pub struct Queried<'a> {
    compared: &'a [Compared<'a>],
    filter: Filter,
}

impl<'a> Queried<'a> {
    /// There is at least one target. `platforms` has one for each, or is empty.
    pub fn new(
        compared: &'a [Compared<'a>],
        platforms: &[Platform],
        query: Option<&str>,
    ) -> Result<Self> {
        let tags = &compared[0].tags;
        let query = Language {
            rules: &tags.rules,
            platforms,
            facts: Facts::Results,
        }
        .parse(query.unwrap_or_default())?;
        let mut elsewhere = Elsewhere::default();
        for (platform, Compared { study, .. }) in platforms.iter().zip(compared) {
            if query.needs_gaps_of(platform) {
                elsewhere.gaps.push((
                    platform.clone(),
                    study.explained.gaps.iter().map(|gap| gap.test).collect(),
                ));
            }
            if query.needs_statuses_of().contains(&platform) {
                elsewhere.statuses.push((
                    platform.clone(),
                    Arc::new(Elsewhere::statuses_in(&study.pair.target.results)),
                ));
            }
        }
        Ok(Self {
            filter: Filter::new(&query, tags, &elsewhere, Reads::Most),
            compared,
        })
    }

    /// Those for which the query holds.
    pub fn gaps(&self, target: &'a Compared<'a>) -> Vec<&'a ExplainedGap> {
        let (study, evidence) = (&target.study, evidence(target));
        let holds = self.filter.on(&evidence);
        study
            .explained
            .gaps
            .iter()
            .filter(|gap| holds(&gap.row(&study.pair.catalog)))
            .collect()
    }

    /// Every target's gaps, as its files name them.
    pub fn tests(&self) -> Vec<TestName> {
        let of_target = |target: &'a Compared<'a>| {
            self.gaps(target).into_iter().flat_map(|gap| {
                target
                    .study
                    .pair
                    .catalog
                    .as_written(gap.test, target.stored_target)
            })
        };
        self.compared.iter().flat_map(of_target).collect()
    }

    pub fn matrix(
        &self,
        by: &str,
        columns: Option<&str>,
        sort: SupportSort,
    ) -> Result<SupportMatrix> {
        let keys = Keys::new(&self.compared[0].tags, Some(by), columns)?;
        let count = |target: &Compared<'_>| {
            keys.count_where(
                &target.study.pair.clone().into(),
                &self.filter,
                &evidence(target),
            )
        };
        let counts = self.compared.iter().map(count).collect();
        let comparisons = self.compared.iter().map(|target| &target.study.comparison);
        let platforms = comparisons
            .clone()
            .map(|one| one.target.label.clone().unwrap_or("target".into()))
            .collect_vec();
        anyhow::ensure!(
            platforms.iter().all_unique(),
            "two targets have one name; give each its own --platform"
        );
        let incomplete = comparisons.zip(&platforms).flat_map(|(one, name)| {
            one.incomplete_because
                .iter()
                .map(move |reason| format!("the comparison of {name} is incomplete: {reason}"))
        });
        Ok(SupportMatrix {
            warnings: incomplete.collect(),
            table: SupportTable::new(keys, counts, sort),
            platforms,
        })
    }
}

fn evidence(target: &Compared<'_>) -> Evidence {
    Evidence {
        explained: Arc::clone(&target.study.explained),
        ..Evidence::default()
    }
}
