//! The packed form of a comparison's breakdown: columns of small numbers, as compressed JSON.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::shapes::{Shape, Stored};
use super::{Error, Result};
use crate::parity::{AreaTally, Breakdown, Cause, Gap, MessageKey, Status, StoredId, SuiteFact};

/// What a gap is, apart from its test. Many gaps share one. It is stored as an array.
type GapKind = (Status, Option<Cause>, MessageKey);

/// A breakdown as it is stored. It cannot be computed again once a run is pruned, so a new field
/// needs a default.
#[derive(Serialize, Deserialize)]
struct Columns {
    areas: Shape<Vec<AreaTally>>,
    /// The difference between each gap's test id and the previous one.
    steps: Vec<u32>,
    /// Each gap's index in `kinds`.
    kind_of: Vec<usize>,
    kinds: Vec<GapKind>,
    #[serde(rename = "dormant")]
    failing_on_baseline: Vec<StoredId>,
    facts: Shape<Vec<(String, SuiteFact)>>,
}

pub fn pack(breakdown: &Breakdown) -> Result<Vec<u8>> {
    let Breakdown {
        areas,
        gaps,
        failing_on_baseline,
        facts,
    } = breakdown.clone();

    let mut steps = Vec::new();
    let mut kind_of = Vec::new();
    let mut kinds = IndexSet::<GapKind, RandomState>::default();
    let mut previous_id = 0;
    for gap in gaps {
        steps.push(gap.test.0 - previous_id);
        previous_id = gap.test.0;
        let (kind, _) = kinds.insert_full((gap.status, gap.cause, gap.message));
        kind_of.push(kind);
    }

    super::pack(&Columns {
        areas: areas.into_shape(),
        steps,
        kind_of,
        kinds: kinds.into_iter().collect(),
        failing_on_baseline,
        facts: facts.into_shape(),
    })
}

pub fn unpack(packed: &[u8]) -> Result<Breakdown> {
    let columns: Columns = super::unpack(packed)?;
    let Some(gaps) = columns.gaps() else {
        return Err(Error::damaged("a list of gaps is malformed"));
    };
    Ok(Breakdown {
        areas: Stored::from_shape(columns.areas),
        gaps,
        failing_on_baseline: columns.failing_on_baseline,
        facts: Stored::from_shape(columns.facts),
    })
}

impl Columns {
    /// Returns the gaps, or None if their columns do not fit together.
    fn gaps(&self) -> Option<Vec<Gap>> {
        if self.steps.len() != self.kind_of.len() {
            return None;
        }
        let mut gaps = Vec::with_capacity(self.steps.len());
        let mut id = 0_u32;
        for (&step, &kind) in self.steps.iter().zip(&self.kind_of) {
            id = id.checked_add(step)?;
            let &(status, cause, message) = self.kinds.get(kind)?;
            gaps.push(Gap {
                test: StoredId(id),
                status,
                cause,
                message,
            });
        }
        Some(gaps)
    }
}
