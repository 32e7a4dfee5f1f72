//! The packed form of a comparison's breakdown: columns of small numbers, as compressed JSON.

use serde::{Deserialize, Serialize};

use super::shapes::{Shape, Stored};
use super::{Error, Result};
use crate::parity::{AreaTally, Breakdown, Cause, Gap, MessageKey, Status, StoredId, SuiteFact};

/// The only copy once a run is pruned, so a new field needs a default.
#[derive(Default, Serialize, Deserialize)]
struct Columns {
    areas: Shape<Vec<AreaTally>>,
    /// The difference between each gap's id and the previous one.
    steps: Vec<u32>,
    /// Each gap's index in `kinds`.
    kind_of: Vec<usize>,
    kinds: Vec<(Status, Option<Cause>, MessageKey)>,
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
    let mut columns = Columns {
        areas: areas.into_shape(),
        failing_on_baseline,
        facts: facts.into_shape(),
        ..Columns::default()
    };
    let mut previous = 0;
    let mut indexes = foldhash::HashMap::default();
    for gap in gaps {
        let kind = (gap.status, gap.cause, gap.message);
        columns
            .steps
            .push(gap.test.0 - std::mem::replace(&mut previous, gap.test.0));
        columns
            .kind_of
            .push(*indexes.entry(kind).or_insert_with(|| {
                columns.kinds.push(kind);
                columns.kinds.len() - 1
            }));
    }
    super::pack(&columns)
}

pub fn unpack(packed: &[u8]) -> Result<Breakdown> {
    let Columns {
        areas,
        steps,
        kind_of,
        kinds,
        failing_on_baseline,
        facts,
    } = super::unpack(packed)?;
    let is_whole = steps.len() == kind_of.len();
    let mut test = 0_u32;
    let gap = |(step, kind): (u32, usize)| {
        test = test.checked_add(step)?;
        kinds.get(kind).map(|&(status, cause, message)| Gap {
            test: StoredId(test),
            status,
            cause,
            message,
        })
    };
    let gaps = steps
        .into_iter()
        .zip(kind_of)
        .map(gap)
        .collect::<Option<_>>()
        .filter(|_| is_whole);
    let gaps = gaps.ok_or_else(|| Error::damaged("a list of gaps is malformed"))?;
    Ok(Breakdown {
        areas: Stored::from_shape(areas),
        gaps,
        failing_on_baseline,
        facts: Stored::from_shape(facts),
    })
}
