//! Queries and the support matrix, for result files.

use std::sync::Arc;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::offline::Compared;
use crate::parity::query::{ExpectedReads, Facts, Filter, Language, PlatformResults, RowEvidence};
use crate::parity::rerun::RerunTests;
use crate::parity::support::table::{Keys, SupportSort, SupportTable};
use crate::parity::{ExplainedGap, Platform};
use crate::report::support::SupportMatrix;

/// Compared targets, and the `--where` query that chooses among their tests.
pub struct QueriedTargets<'a> {
    targets: &'a [Compared<'a>],
    filter: Filter,
}

impl<'a> QueriedTargets<'a> {
    /// Parses the query. Without one, every test is chosen.
    ///
    /// There must be at least one target. `platforms` has one for each target, or is empty.
    pub fn new(
        targets: &'a [Compared<'a>],
        platforms: &[Platform],
        query: Option<&str>,
    ) -> Result<Self> {
        let tags = &targets[0].tags;
        let language = Language {
            rules: &tags.rules,
            platforms,
            facts: Facts::Results,
        };
        let query = language.parse(query.unwrap_or_default())?;

        // A query may ask how a test does on another platform.
        let mut elsewhere = PlatformResults::default();
        for (platform, target) in platforms.iter().zip(targets) {
            let study = &target.study;
            if query.needs_gaps_of(platform) {
                let gaps = study.explained.gaps.iter().map(|gap| gap.test).collect();
                elsewhere.gaps.push((platform.clone(), gaps));
            }
            if query.needs_statuses_of().contains(&platform) {
                let statuses = Arc::new(PlatformResults::statuses_in(&study.pair.target.results));
                elsewhere.statuses.push((platform.clone(), statuses));
            }
        }

        let filter = Filter::new(&query, tags, &elsewhere, ExpectedReads::Most);
        Ok(Self { targets, filter })
    }

    /// Returns one target's gaps for which the query holds.
    pub fn gaps(&self, target: &'a Compared<'a>) -> Vec<&'a ExplainedGap> {
        let evidence = evidence(target);
        let query_holds = self.filter.on(&evidence);
        let catalog = &target.study.pair.catalog;

        let gaps = target.study.explained.gaps.iter();
        gaps.filter(|gap| query_holds(&gap.row(catalog))).collect()
    }

    /// Returns every target's gaps for which the query holds, by the names in the target's files.
    pub fn tests_to_rerun(&self) -> RerunTests {
        let mut tests = RerunTests::default();
        for target in self.targets {
            let catalog = &target.study.pair.catalog;
            let ids = self.gaps(target).into_iter().map(|gap| gap.test);
            tests.append(RerunTests::of_run(catalog, target.stored_target, ids));
        }
        tests
    }

    /// Counts the tests for which the query holds, by the values of one key or of two.
    pub fn support_matrix(
        &self,
        row_key: &str,
        column_key: Option<&str>,
        sort: SupportSort,
    ) -> Result<SupportMatrix> {
        let keys = Keys::new(&self.targets[0].tags, Some(row_key), column_key)?;

        let mut counts = Vec::new();
        let mut platforms = Vec::new();
        let mut warnings = Vec::new();
        for target in self.targets {
            let only_series = (target.study.pair.clone().into(), evidence(target));
            counts.push(keys.count_where(&[only_series], &self.filter));

            let comparison = &target.study.comparison;
            let name = comparison.target.label.as_deref().unwrap_or("target");
            platforms.push(name.to_owned());
            for reason in &comparison.incomplete_because {
                warnings.push(format!("the comparison of {name} is incomplete: {reason}"));
            }
        }
        ensure!(
            platforms.iter().all_unique(),
            "two targets have one name; give each its own --platform"
        );

        Ok(SupportMatrix {
            table: SupportTable::new(keys, counts, sort),
            platforms,
            warnings,
        })
    }
}

/// Returns what a query can know of a target's gaps. Files have reasons, but no history.
fn evidence(target: &Compared<'_>) -> RowEvidence {
    RowEvidence {
        explained: Arc::clone(&target.study.explained),
        ..RowEvidence::default()
    }
}
