//! All that is known of a comparison's gaps: their reasons, ages and flakiness, and which
//! platforms share them.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

use crate::parity::compare::parameter_sets::ParameterSets;
use crate::parity::history::flakiness::Records;
use crate::parity::history::gap_ages::GapAges;
use crate::parity::{
    Explained, ExplainedGap, Pairing, Platform, RenamedCatalog, RenamedId, Scored,
};

/// Rough sizes in memory, for the cache's budget.
const BYTES_PER_GAP: usize = 150;
const BYTES_PER_PLATFORM: usize = 48;

/// How far a gap reaches among the platforms of its backend.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    Backend,
    Several,
    Architecture,
}

/// One comparison, with what is needed to list its gaps.
#[derive(Clone)]
pub struct GapSources {
    pub pairing: Pairing,
    pub catalog: Arc<RenamedCatalog>,
    pub scored: Arc<Scored>,
    pub explained: Arc<Explained>,
    /// Empty while the ages are still being worked out.
    pub ages: Arc<GapAges>,
}

/// Details that are read only for the gaps that are shown.
#[derive(Default)]
pub struct GapDetails {
    pub records: Records,
    pub parameter_sets: HashMap<RenamedId, ParameterSets>,
    /// The other platforms that have each gap, and how far it reaches within its own backend.
    pub shared_with: HashMap<RenamedId, (Vec<Platform>, Option<Reach>)>,
}

impl GapDetails {
    /// Estimates the memory that this takes.
    pub fn bytes(&self) -> usize {
        self.shared_with
            .values()
            .map(|(platforms, _)| BYTES_PER_GAP + platforms.len() * BYTES_PER_PLATFORM)
            .sum()
    }
}

impl GapSources {
    /// Returns the target's platform.
    pub fn platform(&self) -> &Platform {
        &self.pairing.target.platform
    }

    /// Returns when the gap began. A skip list may date it to before the first upload.
    pub fn began(&self, gap: &ExplainedGap) -> Option<OffsetDateTime> {
        let first_run = self.ages.began(gap.test).map(|run| run.time);
        let listed_since = self.explained.why(gap).listed_since;
        let first_listed = listed_since.map(|day| day.midnight().assume_utc());
        first_run.into_iter().chain(first_listed).min()
    }

    /// Returns the other platforms on which the test is a gap, and how far the gap reaches.
    ///
    /// `others` holds each other platform's comparison of the same commit, or else its latest.
    pub fn shared_with(
        &self,
        test: RenamedId,
        others: &[(Platform, Arc<Scored>)],
    ) -> (Vec<Platform>, Option<Reach>) {
        let test = self.catalog.stored_id(test);
        let mut platforms = Vec::new();
        // A sibling is another platform of the same backend.
        let mut sibling_has_gap = false;
        let mut sibling_lacks_gap = false;
        for (platform, scored) in others {
            let is_sibling = platform.backend() == self.platform().backend();
            if scored.breakdown.has_gap(test) {
                platforms.push(platform.clone());
                sibling_has_gap |= is_sibling;
            } else {
                sibling_lacks_gap |= is_sibling;
            }
        }

        let reach = match (sibling_has_gap, sibling_lacks_gap) {
            (true, false) => Some(Reach::Backend),
            (true, true) => Some(Reach::Several),
            (false, true) => Some(Reach::Architecture),
            (false, false) => None,
        };
        (platforms, reach)
    }
}
