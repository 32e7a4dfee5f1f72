//! The patterns in a comparison's unexplained gaps.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use crate::parity::support::patterns::{self, Pattern};
use crate::parity::{GapSources, Pairing};
use crate::report::ledger::PlatformPatterns;
use crate::service::cache::PatternsOf;
use crate::service::{Gaps, Result};

/// The ledger looks for patterns on so many platforms.
const MOST_PLATFORMS: usize = 3;

impl Gaps {
    pub async fn patterns(&self, pairing: &Pairing) -> Result<Arc<Vec<Pattern>>> {
        let Self {
            project,
            results,
            comparisons,
            service,
            ..
        } = self;
        let make = async {
            let (rows, explained, tags) = tokio::try_join!(
                comparisons.parity_rows(pairing),
                self.explained(pairing),
                results.tags()
            )?;
            service
                .compute(move || patterns::find(&rows, &explained, &tags))
                .await
        };
        service
            .cache
            .get(
                project.id,
                PatternsOf {
                    reasons: project.reasons_key(pairing),
                },
                make,
            )
            .await
    }

    /// Of the platforms with the most unexplained gaps.
    pub(super) async fn main_patterns(&self, all: &[GapSources]) -> Result<Vec<PlatformPatterns>> {
        let unexplained = |it: &GapSources| {
            it.explained
                .gaps
                .iter()
                .filter(|gap| !it.explained.why(gap).source.explains())
                .count()
        };
        let lowest = all
            .iter()
            .unique_by(|it| it.platform())
            .filter(|it| !it.pairing.has_pruned_side());
        let chosen = lowest
            .sorted_by_cached_key(|it| Reverse(unexplained(it)))
            .take(MOST_PLATFORMS)
            .collect_vec();
        let mut found = Vec::new();
        for GapSources { pairing, .. } in chosen {
            let patterns = self.patterns(pairing).await?.to_vec();
            found.push(PlatformPatterns {
                platform: pairing.target.platform.clone(),
                series: pairing.target.series.name(),
                patterns,
            });
        }
        found.retain(|one| !one.patterns.is_empty());
        Ok(found)
    }
}
