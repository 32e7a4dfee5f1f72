//! Since when each gap has been open: a fold over a platform's complete comparisons, oldest first.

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
    pub fn after(
        mut self,
        run: &Arc<Run>,
        breakdown: &Breakdown,
        catalog: &RenamedCatalog,
    ) -> Self {
        let before = std::mem::take(&mut self.began);
        let gaps = breakdown
            .gaps
            .iter()
            .map(|gap| catalog.renamed_id(gap.test));
        self.began = gaps
            .map(|test| (test, Arc::clone(before.get(&test).unwrap_or(run))))
            .collect();
        // One failure on the baseline must not reset a gap's age.
        let failing_on_baseline = breakdown
            .failing_on_baseline
            .iter()
            .map(|&test| catalog.renamed_id(test));
        self.began.extend(
            failing_on_baseline.filter_map(|test| Some((test, Arc::clone(before.get(&test)?)))),
        );
        let ran = breakdown
            .areas
            .iter()
            .filter(|area| area.matrix.present_on_target() > 0);
        self.last_ran
            .extend(ran.map(|area| ((area.config.clone(), area.area.clone()), Arc::clone(run))));
        self.first.get_or_insert(run.id);
        self
    }

    pub fn began(&self, test: RenamedId) -> Option<&Arc<Run>> {
        self.began.get(&test)
    }

    pub fn since(&self, test: RenamedId) -> Option<Since> {
        self.began(test)
            .map(|run| Since::of(run, self.first == Some(run.id)))
    }

    pub fn last_ran(&self, config: &str, area: &str) -> Option<&Arc<Run>> {
        self.last_ran.get(&(config.to_owned(), area.to_owned()))
    }

    pub fn bytes(&self) -> usize {
        self.began.len() * 32 + self.last_ran.len() * 128
    }
}
