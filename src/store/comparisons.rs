//! The cached scores of the pairs of runs that trends are made of.

use foldhash::HashMap;
use sqlx::FromRow;
use time::Date;

pub use super::breakdown::{pack, unpack};
use super::{Connection, Result, to_json};
use crate::parity::compare::key::PairKey;
use crate::parity::{Pairing, ProjectId, RunId, Scores};

/// The state of a project that a score was computed for.
pub struct AsOf {
    pub project: ProjectId,
    pub revision: i64,
    pub rules_version: i32,
    pub day: Date,
}

#[derive(FromRow)]
struct KeyRow {
    baseline_run: RunId,
    target_run: RunId,
    key: String,
}

/// Returns the keys of these target runs' stored scores, by baseline run and target run.
pub async fn keys(
    db: &mut Connection,
    targets: &[RunId],
) -> Result<HashMap<(RunId, RunId), PairKey>> {
    let rows: Vec<KeyRow> = sqlx::query_as(
        "SELECT baseline_run, target_run, key
         FROM comparisons
         WHERE target_run = ANY($1)",
    )
    .bind(targets)
    .fetch_all(db)
    .await?;

    let mut keys = HashMap::default();
    for row in rows {
        keys.insert((row.baseline_run, row.target_run), PairKey(row.key));
    }
    Ok(keys)
}

/// A row that [`scores`] found.
pub struct StoredScores {
    /// The position of its pair among those that were asked for.
    pub position: usize,
    pub key: PairKey,
    pub scores: Scores,
}

#[derive(FromRow)]
struct ScoresRow {
    position: i64,
    key: String,
    scores: Scores,
}

impl From<ScoresRow> for StoredScores {
    fn from(row: ScoresRow) -> Self {
        Self {
            position: row.position as usize,
            key: PairKey(row.key),
            scores: row.scores,
        }
    }
}

/// Returns the scores of each pair that has a row with the given key. None matches any key.
pub async fn scores(
    db: &mut Connection,
    wanted: &[(&Pairing, Option<PairKey>)],
) -> Result<Vec<StoredScores>> {
    let mut targets = Vec::new();
    let mut baselines = Vec::new();
    let mut keys = Vec::new();
    for (pairing, key) in wanted {
        targets.push(pairing.target.id);
        baselines.push(pairing.baseline.id);
        keys.push(key.as_ref().map(|key| key.0.as_str()));
    }

    // `OFFSET 0` makes Postgres look each pair up by its index, and not read the whole table.
    let rows: Vec<ScoresRow> = sqlx::query_as(
        "SELECT number - 1 AS position, found.key, scores
         FROM unnest($1::bigint[], $2::bigint[], $3::text[])
             WITH ORDINALITY AS wanted (target, baseline, key, number)
         CROSS JOIN LATERAL (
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
    Ok(rows.into_iter().map(StoredScores::from).collect())
}

/// Returns a pair's scores and its packed breakdown, if they are stored under `key`.
/// A key of None matches any key.
pub async fn get(
    db: &mut Connection,
    pairing: &Pairing,
    key: Option<&PairKey>,
) -> Result<Option<(Scores, Vec<u8>)>> {
    let row = sqlx::query_as(
        "SELECT scores, breakdown
         FROM comparisons
         WHERE baseline_run = $1 AND target_run = $2 AND key = coalesce($3, key)",
    )
    .bind(pairing.baseline.id)
    .bind(pairing.target.id)
    .bind(key.map(|key| &key.0))
    .fetch_optional(db)
    .await?;
    Ok(row)
}

/// Stores a pair's scores, unless they are out of date. Returns true if it stored them.
///
/// They are out of date if the rules or either run have changed since `as_of`, or if the stored
/// scores are of a later state.
pub async fn put(
    db: &mut Connection,
    pairing: &Pairing,
    key: &PairKey,
    as_of: &AsOf,
    scores: &Scores,
    packed_breakdown: &[u8],
) -> Result<bool> {
    // The commit does not wait for the disk, since a score that a crash loses is computed again.
    let stored = sqlx::query(
        "INSERT INTO comparisons (baseline_run, target_run, key, scores, breakdown, revision, day)
         SELECT $1, $2, $3, $4, $5, $6, $7
         FROM set_config('synchronous_commit', 'off', true)
         WHERE NOT EXISTS (SELECT FROM rules WHERE project_id = $8 AND version > $9)
             AND NOT EXISTS (SELECT FROM run_changes WHERE run_id IN ($1, $2) AND revision > $6)
         ON CONFLICT (target_run, baseline_run) DO UPDATE
         SET key = $3, scores = $4, breakdown = $5, revision = $6, day = $7
         WHERE (comparisons.revision, comparisons.day) <= ($6, $7)",
    )
    .bind(pairing.baseline.id)
    .bind(pairing.target.id)
    .bind(&key.0)
    .bind(to_json(scores))
    .bind(packed_breakdown)
    .bind(as_of.revision)
    .bind(as_of.day)
    .bind(as_of.project)
    .bind(as_of.rules_version)
    .execute(db)
    .await?;
    Ok(stored.rows_affected() > 0)
}
