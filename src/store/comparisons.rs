//! The cached scores of the pairs of runs that trends are made of.

use foldhash::HashMap;
use sqlx::Row;
use time::Date;

pub use super::breakdown::{pack, unpack};
use super::{Connection, Result, json, to_json};
use crate::parity::compare::key::PairKey;
use crate::parity::{Pairing, RunId, Scores};
use crate::report::admin::ProjectId;

/// The state of a project that a score was computed for.
pub struct AsOf {
    pub project: ProjectId,
    pub revision: i64,
    pub rules_version: i32,
    pub day: Date,
}

/// By baseline and target run.
pub async fn keys(
    db: &mut Connection,
    targets: &[RunId],
) -> Result<HashMap<(RunId, RunId), PairKey>> {
    let query = sqlx::query_as(
        "SELECT baseline_run, target_run, key FROM comparisons WHERE target_run = ANY($1)",
    );
    let rows: Vec<(RunId, RunId, String)> = query.bind(targets).fetch_all(db).await?;
    Ok(rows
        .into_iter()
        .map(|(baseline, target, key)| ((baseline, target), PairKey(key)))
        .collect())
}

/// A row that [`scores`] found.
pub struct StoredScores {
    /// The position of its pair among those that were asked for.
    pub position: usize,
    pub key: PairKey,
    pub scores: Scores,
}

/// Returns the scores of each pair that has a row with the given key. None matches any key.
pub async fn scores(
    db: &mut Connection,
    wanted: &[(&Pairing, Option<PairKey>)],
) -> Result<Vec<StoredScores>> {
    let mut targets = Vec::with_capacity(wanted.len());
    let mut baselines = Vec::with_capacity(wanted.len());
    let mut keys = Vec::with_capacity(wanted.len());
    for (pairing, key) in wanted {
        targets.push(pairing.target.id);
        baselines.push(pairing.baseline.id);
        keys.push(key.as_ref().map(|key| key.0.as_str()));
    }

    // `OFFSET 0` makes the planner look up each pair in the index.
    let rows = sqlx::query(
        "SELECT number, found.key, scores
         FROM unnest($1::bigint[], $2::bigint[], $3::text[])
             WITH ORDINALITY AS wanted (target, baseline, key, number),
         LATERAL (
             SELECT key, scores
             FROM comparisons
             WHERE target_run = target
                 AND baseline_run = baseline
                 AND key = coalesce(wanted.key, key)
             OFFSET 0
         ) AS found",
    )
    .bind(targets)
    .bind(baselines)
    .bind(keys)
    .fetch_all(db)
    .await?;

    let mut found = Vec::with_capacity(rows.len());
    for row in &rows {
        let number: i64 = row.try_get("number")?;
        found.push(StoredScores {
            position: number as usize - 1,
            key: PairKey(row.try_get("key")?),
            scores: json(row, "scores")?,
        });
    }
    Ok(found)
}

/// The scores and the packed breakdown, if they were computed under `key`. None matches any key.
pub async fn get(
    db: &mut Connection,
    pairing: &Pairing,
    key: Option<&PairKey>,
) -> Result<Option<(Scores, Vec<u8>)>> {
    let query = sqlx::query(
        "SELECT scores, breakdown FROM comparisons WHERE baseline_run = $1 AND target_run = $2 AND key = coalesce($3, key)",
    );
    let query = query.bind(pairing.baseline.id).bind(pairing.target.id);
    let row = query.bind(key.map(|key| &key.0)).fetch_optional(db).await?;
    row.map(|row| Ok((json(&row, "scores")?, row.try_get("breakdown")?)))
        .transpose()
}

/// False, and stores nothing, if the rules or either run have changed since `as_of`, or the row is of a later state.
/// Does not wait for the disk, since a score that is lost in a crash is computed again.
pub async fn put(
    db: &mut Connection,
    pairing: &Pairing,
    key: &PairKey,
    as_of: &AsOf,
    scores: &Scores,
    packed: &[u8],
) -> Result<bool> {
    let query = sqlx::query(
        "INSERT INTO comparisons (baseline_run, target_run, key, scores, breakdown, revision, day)
         SELECT $1, $2, $3, $4, $5, $6, $7 FROM set_config('synchronous_commit', 'off', true)
         WHERE NOT EXISTS (SELECT FROM rules WHERE project_id = $8 AND version > $9)
             AND NOT EXISTS (SELECT FROM run_changes WHERE run_id IN ($1, $2) AND revision > $6)
         ON CONFLICT (target_run, baseline_run)
         DO UPDATE SET key = $3, scores = $4, breakdown = $5, revision = $6, day = $7
         WHERE (comparisons.revision, comparisons.day) <= ($6, $7)",
    );
    let query = query
        .bind(pairing.baseline.id)
        .bind(pairing.target.id)
        .bind(&key.0)
        .bind(to_json(scores))
        .bind(packed);
    let query = query
        .bind(as_of.revision)
        .bind(as_of.day)
        .bind(as_of.project)
        .bind(as_of.rules_version);
    Ok(query.execute(db).await?.rows_affected() > 0)
}
