//! Checkpoints of the gaps' ages, each under the hash of the history that led to it.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Connection, Error, Result};
use crate::parity::history::gap_ages::GapAges;
use crate::parity::history::trend_line::Point;
use crate::parity::{RenamedCatalog, RunId, StoredId, Timeline};

#[derive(Serialize, Deserialize)]
struct Columns {
    /// The difference between each gap's stored id and the previous one.
    steps: Vec<u32>,
    began: Vec<RunId>,
    /// Config, suite and run.
    last_ran: Vec<(String, String, RunId)>,
    first: Option<RunId>,
}

pub fn pack(ages: &GapAges, catalog: &RenamedCatalog) -> Result<Vec<u8>> {
    let gaps = ages
        .began
        .iter()
        .map(|(&test, run)| (catalog.stored_id(test).0, run.id))
        .sorted_unstable();
    let mut previous = 0;
    let (steps, began) = gaps
        .map(|(test, run)| (test - std::mem::replace(&mut previous, test), run))
        .unzip();
    let last_ran = ages
        .last_ran
        .iter()
        .map(|((config, area), run)| (config.clone(), area.clone(), run.id));
    super::pack(&Columns {
        steps,
        began,
        last_ran: last_ran.sorted().collect(),
        first: ages.first,
    })
}

pub fn unpack(packed: &[u8], timeline: &Timeline, catalog: &RenamedCatalog) -> Result<GapAges> {
    let Columns {
        steps,
        began,
        last_ran,
        first,
    } = super::unpack(packed)?;
    let run = |id| timeline.run(id).map(Arc::clone);
    let mut test = 0_u32;
    let gap = |(step, id): (u32, RunId)| {
        test = test
            .checked_add(step)
            .filter(|test| (*test as usize) < catalog.stored.len())?;
        Some((catalog.renamed_id(StoredId(test)), run(id)?))
    };
    let began = steps.into_iter().zip(began).map(gap).collect::<Option<_>>();
    let last_ran = last_ran
        .into_iter()
        .map(|(config, area, id)| Some(((config, area), run(id)?)))
        .collect::<Option<_>>();
    let ages = began.zip(last_ran).map(|(began, last_ran)| GapAges {
        began,
        last_ran,
        first,
    });
    ages.ok_or_else(|| Error::damaged("a checkpoint of ages is malformed"))
}

/// The last of the points that has a checkpoint: its position, and the packed ages.
pub async fn last(db: &mut Connection, points: &[&Point]) -> Result<Option<(usize, Vec<u8>)>> {
    let query = sqlx::query_as(
        "SELECT number, ages FROM unnest($1::bigint[], $2::bytea[]) WITH ORDINALITY AS wanted (run_id, key, number)
         JOIN gap_ages USING (run_id, key) ORDER BY number DESC LIMIT 1",
    );
    let (runs, keys): (Vec<_>, Vec<_>) = points
        .iter()
        .map(|point| (point.pairing.target.id, &point.history.as_bytes()[..]))
        .unzip();
    let found: Option<(i64, Vec<u8>)> = query.bind(runs).bind(keys).fetch_optional(db).await?;
    Ok(found.map(|(number, ages)| (number as usize - 1, ages)))
}

pub async fn put(db: &mut Connection, point: &Point, packed: &[u8]) -> Result<()> {
    let query = sqlx::query(
        "INSERT INTO gap_ages (run_id, key, ages) SELECT $1, $2, $3 FROM set_config('synchronous_commit', 'off', true)
         ON CONFLICT (run_id) DO UPDATE SET key = $2, ages = $3",
    );
    query
        .bind(point.pairing.target.id)
        .bind(&point.history.as_bytes()[..])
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
