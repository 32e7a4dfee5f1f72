//! Checkpoints of the gaps' ages, each under the hash of the history that led to it.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Connection, Error, Result};
use crate::parity::history::gap_ages::GapAges;
use crate::parity::history::trend_line::Point;
use crate::parity::{RenamedCatalog, RunId, StoredId, Timeline};

/// A checkpoint as it is stored.
#[derive(Serialize, Deserialize)]
struct Columns {
    /// The difference between each gap's stored test id and the previous one.
    steps: Vec<u32>,
    /// The run in which each gap began.
    began: Vec<RunId>,
    last_ran: Vec<LastRan>,
    first: Option<RunId>,
}

/// A config, an area, and the last run that had its tests. It is stored as an array.
type LastRan = (String, String, RunId);

pub fn pack(ages: &GapAges, catalog: &RenamedCatalog) -> Result<Vec<u8>> {
    let gaps = ages
        .began
        .iter()
        .map(|(&test, run)| (catalog.stored_id(test), run.id))
        .sorted_unstable();
    let mut steps = Vec::new();
    let mut began = Vec::new();
    let mut previous_id = 0;
    for (StoredId(id), run) in gaps {
        steps.push(id - previous_id);
        began.push(run);
        previous_id = id;
    }

    let last_ran = ages
        .last_ran
        .iter()
        .map(|((config, area), run)| (config.clone(), area.clone(), run.id))
        .sorted()
        .collect();
    super::pack(&Columns {
        steps,
        began,
        last_ran,
        first: ages.first,
    })
}

pub fn unpack(packed: &[u8], timeline: &Timeline, catalog: &RenamedCatalog) -> Result<GapAges> {
    let columns: Columns = super::unpack(packed)?;
    columns
        .into_ages(timeline, catalog)
        .ok_or_else(|| Error::damaged("a checkpoint of ages is malformed"))
}

impl Columns {
    /// Returns None if the checkpoint refers to a test or a run that does not exist.
    fn into_ages(self, timeline: &Timeline, catalog: &RenamedCatalog) -> Option<GapAges> {
        let mut ages = GapAges {
            began: Default::default(),
            last_ran: Default::default(),
            first: self.first,
        };

        ages.began.reserve(self.began.len());
        let mut id = 0_u32;
        for (step, run) in self.steps.into_iter().zip(self.began) {
            id = id.checked_add(step)?;
            if id as usize >= catalog.stored.len() {
                return None;
            }
            let test = catalog.renamed_id(StoredId(id));
            ages.began.insert(test, Arc::clone(timeline.run(run)?));
        }

        for (config, area, run) in self.last_ran {
            let run = Arc::clone(timeline.run(run)?);
            ages.last_ran.insert((config, area), run);
        }
        Some(ages)
    }
}

/// Finds the last of the points that has a checkpoint. Returns its position and its packed ages.
pub async fn last(db: &mut Connection, points: &[&Point]) -> Result<Option<(usize, Vec<u8>)>> {
    let mut runs = Vec::new();
    let mut keys = Vec::new();
    for point in points {
        runs.push(point.pairing.target.id);
        keys.push(point.history.as_bytes().as_slice());
    }

    let found: Option<(i64, Vec<u8>)> = sqlx::query_as(
        "SELECT number - 1, ages
         FROM unnest($1::bigint[], $2::bytea[]) WITH ORDINALITY AS wanted (run_id, key, number)
         JOIN gap_ages USING (run_id, key)
         ORDER BY number DESC
         LIMIT 1",
    )
    .bind(runs)
    .bind(keys)
    .fetch_optional(db)
    .await?;
    Ok(found.map(|(position, packed)| (position as usize, packed)))
}

/// Stores the checkpoint of a point, in place of any that its run had.
pub async fn put(db: &mut Connection, point: &Point, packed: &[u8]) -> Result<()> {
    // The commit does not wait for the disk, since a lost checkpoint is computed again.
    sqlx::query(
        "INSERT INTO gap_ages (run_id, key, ages)
         SELECT $1, $2, $3
         FROM set_config('synchronous_commit', 'off', true)
         ON CONFLICT (run_id) DO UPDATE SET key = $2, ages = $3",
    )
    .bind(point.pairing.target.id)
    .bind(point.history.as_bytes().as_slice())
    .bind(packed)
    .execute(db)
    .await?;
    Ok(())
}

pub async fn remove(db: &mut Connection, run: RunId) -> Result<()> {
    sqlx::query("DELETE FROM gap_ages WHERE run_id = $1")
        .bind(run)
        .execute(db)
        .await?;
    Ok(())
}
