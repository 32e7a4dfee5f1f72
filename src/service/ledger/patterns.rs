//! Finds the patterns in a comparison's unexplained gaps.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use crate::parity::support::patterns::{self, Pattern};
use crate::parity::{GapSources, Pairing};
use crate::report::ledger::PlatformPatterns;
use crate::service::cache::PatternsOf;
use crate::service::{Gaps, Result};

/// On how many platforms the ledger looks for patterns.
const MAX_PLATFORMS: usize = 3;

impl Gaps {
    pub async fn patterns(&self, pairing: &Pairing) -> Result<Arc<Vec<Pattern>>> {
        let key = PatternsOf {
            reasons: self.project.reasons_key(pairing),
        };
        let find = async {
            let (rows, explained, tags) = tokio::try_join!(
                self.comparisons.parity_rows(pairing),
                self.explained(pairing),
                self.results.tags()
            )?;
            let find = move || patterns::find(&rows, &explained, &tags);
            self.service.compute(find).await
        };
        self.service.cache.get(self.project.id, key, find).await
    }

    /// Returns the patterns of the platforms with the most unexplained gaps, each in its lowest
    /// series.
    pub(super) async fn main_patterns(
        &self,
        latest: &[GapSources],
    ) -> Result<Vec<PlatformPatterns>> {
        let chosen = latest
            .iter()
            .unique_by(|sources| sources.platform())
            .filter(|sources| !sources.pairing.has_pruned_side())
            .sorted_by_cached_key(|sources| Reverse(count_unexplained(sources)))
            .take(MAX_PLATFORMS)
            .collect_vec();

        let mut found = Vec::new();
        for sources in chosen {
            let target = &sources.pairing.target;
            let patterns = self.patterns(&sources.pairing).await?;
            if !patterns.is_empty() {
                found.push(PlatformPatterns {
                    platform: target.platform.clone(),
                    series: target.series.name(),
                    patterns: patterns.to_vec(),
                });
            }
        }
        Ok(found)
    }
}

fn count_unexplained(sources: &GapSources) -> usize {
    let explained = &sources.explained;
    explained
        .gaps
        .iter()
        .filter(|gap| !explained.why(gap).source.explains())
        .count()
}
