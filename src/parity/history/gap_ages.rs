//! Tracks since when each gap has been open.
//!
//! The ages are built from a platform's complete comparisons, one at a time and oldest first.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use utoipa::ToSchema;

use crate::parity::{Breakdown, RenamedCatalog, RenamedId, Run, RunId};

/// The date and commit since which a test has been a gap.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Since {
    pub run: RunId,
    pub commit: String,
    #[serde(with = "time::serde::rfc3339")]
    pub time: OffsetDateTime,
    /// It was a gap in the platform's first complete run already, so it may be older.
    pub from_the_start: bool,
}

impl Since {
    pub fn of(run: &Run, from_the_start: bool) -> Self {
        Self {
            run: run.id,
            commit: run.commit.clone(),
            time: run.time,
            from_the_start,
        }
    }
}

/// The ages of the gaps as of one run.
#[derive(Clone, Default)]
pub struct GapAges {
    /// The run in which each open gap began.
    pub began: HashMap<RenamedId, Arc<Run>>,
    /// By config and suite: the last run that had any of its tests.
    pub last_ran: HashMap<(String, String), Arc<Run>>,
    /// The first complete run.
    pub first: Option<RunId>,
}

impl GapAges {
    /// Returns the ages as of `run`, which is the next complete run.
    pub fn after(
        mut self,
        run: &Arc<Run>,
        breakdown: &Breakdown,
        catalog: &RenamedCatalog,
    ) -> Self {
        let began_before = std::mem::take(&mut self.began);

        self.began.reserve(breakdown.gaps.len());
        for gap in &breakdown.gaps {
            let test = catalog.renamed_id(gap.test);
            let began = began_before.get(&test).unwrap_or(run);
            self.began.insert(test, Arc::clone(began));
        }

        // One failure on the baseline must not reset a gap's age.
        for &test in &breakdown.failing_on_baseline {
            let test = catalog.renamed_id(test);
            if let Some(began) = began_before.get(&test) {
                self.began.insert(test, Arc::clone(began));
            }
        }

        for tally in &breakdown.areas {
            if tally.matrix.present_on_target() > 0 {
                let suite = (tally.config.clone(), tally.area.clone());
                self.last_ran.insert(suite, Arc::clone(run));
            }
        }

        self.first.get_or_insert(run.id);
        self
    }

    /// Returns the run in which the test became a gap.
    pub fn began(&self, test: RenamedId) -> Option<&Arc<Run>> {
        self.began.get(&test)
    }

    pub fn since(&self, test: RenamedId) -> Option<Since> {
        let run = self.began(test)?;
        let from_the_start = self.first == Some(run.id);
        Some(Since::of(run, from_the_start))
    }

    /// Returns the last run that had any of the suite's tests.
    pub fn last_ran(&self, config: &str, area: &str) -> Option<&Arc<Run>> {
        self.last_ran.get(&(config.to_owned(), area.to_owned()))
    }

    /// Estimates the memory that this takes in a cache.
    pub fn bytes(&self) -> usize {
        const BYTES_PER_GAP: usize = 32;
        const BYTES_PER_SUITE: usize = 128;
        self.began.len() * BYTES_PER_GAP + self.last_ran.len() * BYTES_PER_SUITE
    }
}
