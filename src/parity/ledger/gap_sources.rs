//! All that is known of a comparison's gaps: their reasons, ages and flakiness, and which platforms share them.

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

/// How far a gap reaches among the platforms of its backend.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    Backend,
    Several,
    Architecture,
}

#[derive(Clone)]
pub struct GapSources {
    pub pairing: Pairing,
    pub catalog: Arc<RenamedCatalog>,
    pub scored: Arc<Scored>,
    pub explained: Arc<Explained>,
    /// Empty while they are pending.
    pub ages: Arc<GapAges>,
}

/// What is read only for the gaps that are shown.
#[derive(Default)]
pub struct GapDetails {
    pub records: Records,
    pub parameter_sets: HashMap<RenamedId, ParameterSets>,
    /// The other platforms that have each gap, and how far it reaches within its own backend.
    pub shared_with: HashMap<RenamedId, (Vec<Platform>, Option<Reach>)>,
}

impl GapDetails {
    pub fn bytes(&self) -> usize {
        self.shared_with
            .values()
            .map(|(platforms, _)| 150 + platforms.len() * 48)
            .sum()
    }
}

impl GapSources {
    pub fn platform(&self) -> &Platform {
        &self.pairing.target.platform
    }

    /// A skip list may date a gap to before the first upload.
    pub fn began(&self, gap: &ExplainedGap) -> Option<OffsetDateTime> {
        let listed = self
            .explained
            .why(gap)
            .listed_since
            .map(|day| day.midnight().assume_utc());
        self.ages
            .began(gap.test)
            .map(|run| run.time)
            .into_iter()
            .chain(listed)
            .min()
    }

    /// `others` are the other platforms' comparisons of the same commit, else their latest.
    pub fn shared_with(
        &self,
        test: RenamedId,
        others: &[(Platform, Arc<Scored>)],
    ) -> (Vec<Platform>, Option<Reach>) {
        let test = self.catalog.stored_id(test);
        let (with, without): (Vec<_>, Vec<_>) = others
            .iter()
            .partition(|(_, other)| other.breakdown.has_gap(test));
        let is_sibling = |other: &&(Platform, _)| other.0.backend() == self.platform().backend();
        let reach = match (with.iter().any(is_sibling), without.iter().any(is_sibling)) {
            (true, false) => Some(Reach::Backend),
            (true, true) => Some(Reach::Several),
            (false, true) => Some(Reach::Architecture),
            (false, false) => None,
        };
        (
            with.into_iter()
                .map(|(platform, _)| platform.clone())
                .collect(),
            reach,
        )
    }
}
