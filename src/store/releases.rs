//! Releases. Apart from the mark of being superseded, nothing here is ever updated.

use std::collections::BTreeMap;

use sqlx::FromRow;

use super::block::{self, Block, Decoder};
use super::shapes::Stored;
use super::{Connection, Result, to_json};
use crate::parity::{
    Attempt, Findings, Merger, Outcome, PartInfo, PartKey, ProjectId, Results, RunId, Slot,
    StoredId,
};
use crate::report::releases::{FrozenRelease, ReleaseHead, ReleaseSummary, Superseded};

#[derive(FromRow)]
struct ReleaseRow {
    id: i32,
    support_needs_every_series: bool,
    name: String,
    head: ReleaseHead,
    superseded: Option<Superseded>,
}

impl From<ReleaseRow> for ReleaseSummary {
    fn from(row: ReleaseRow) -> Self {
        Self {
            id: row.id,
            support_needs_every_series: row.support_needs_every_series,
            name: row.name,
            head: row.head,
            superseded: row.superseded,
        }
    }
}

/// Returns the project's releases, sorted by the times of their commits, oldest first.
pub async fn list(db: &mut Connection, project: ProjectId) -> Result<Vec<ReleaseSummary>> {
    let mut rows: Vec<ReleaseRow> = sqlx::query_as(
        "SELECT id, support_needs_every_series, name, head, superseded
         FROM releases
         WHERE project_id = $1",
    )
    .bind(project)
    .fetch_all(db)
    .await?;
    rows.sort_by_key(|row| (row.head.time, row.id));
    Ok(rows.into_iter().map(ReleaseSummary::from).collect())
}

/// Stores a release, and returns its id. Returns None if the name is taken.
pub async fn add(
    db: &mut Connection,
    project: ProjectId,
    name: &str,
    head: &ReleaseHead,
    packed_document: &[u8],
) -> Result<Option<i32>> {
    let id = sqlx::query_scalar(
        "INSERT INTO releases (project_id, name, head, document)
         VALUES ($1, $2, $3, $4)
         ON CONFLICT DO NOTHING
         RETURNING id",
    )
    .bind(project)
    .bind(name)
    .bind(to_json(head))
    .bind(packed_document)
    .fetch_optional(db)
    .await?;
    Ok(id)
}

pub fn pack_document(document: FrozenRelease) -> Result<Vec<u8>> {
    super::pack(&document.into_shape())
}

pub fn unpack_document(packed: &[u8]) -> Result<FrozenRelease> {
    super::unpack(packed).map(FrozenRelease::from_shape)
}

/// Returns a release's document, for [`unpack_document`].
pub async fn document(db: &mut Connection, release: i32) -> Result<Vec<u8>> {
    let packed = sqlx::query_scalar("SELECT document FROM releases WHERE id = $1")
        .bind(release)
        .fetch_one(db)
        .await?;
    Ok(packed)
}

/// Marks a release as superseded. None takes the mark back.
pub async fn supersede(db: &mut Connection, release: i32, mark: Option<&Superseded>) -> Result<()> {
    sqlx::query("UPDATE releases SET superseded = $2 WHERE id = $1")
        .bind(release)
        .bind(mark.map(to_json))
        .execute(db)
        .await?;
    Ok(())
}

/// Packs a run's outcomes for a release. They must be sorted by id.
pub fn pack_results(outcomes: &[(StoredId, Outcome)]) -> Result<Vec<Block>> {
    block::encode(outcomes, &BTreeMap::new())
}

/// Stores a release's own copy of a run's results.
pub async fn add_results(
    db: &mut Connection,
    release: i32,
    run: RunId,
    blocks: &[Block],
) -> Result<()> {
    for block in blocks {
        sqlx::query(
            "INSERT INTO release_blocks (release_id, run, block, version, statuses, rest)
             VALUES ($1, $2, $3, $4, $5, $6)",
        )
        .bind(release)
        .bind(run)
        .bind(block.number)
        .bind(block.version)
        .bind(&block.statuses)
        .bind(&block.rest)
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}

/// Returns a release's copy of a run's results, for [`unpack_results`].
pub async fn blocks(db: &mut Connection, release: i32, run: RunId) -> Result<Vec<Block>> {
    let blocks = sqlx::query_as(
        "SELECT block, version, statuses, rest, NULL::bytea AS details
         FROM release_blocks
         WHERE release_id = $1 AND run = $2",
    )
    .bind(release)
    .bind(run)
    .fetch_all(db)
    .await?;
    Ok(blocks)
}

/// Undoes [`pack_results`]. The run was merged before it was packed, so it has one nameless part.
pub fn unpack_results(blocks: &[Block], catalog_size: usize) -> Result<Results> {
    let mut merger = Merger::frozen(vec![nameless_part()]);
    let mut decoder = Decoder::new()?;
    for block in blocks {
        decoder.decode(block, catalog_size, |test, outcome| {
            merger.add(0, test, outcome)
        })?;
    }
    Ok(merger.finish())
}

fn nameless_part() -> PartInfo {
    let slot = Slot {
        config: String::new(),
        job: String::new(),
        shard: None,
    };
    let attempt = Attempt {
        number: 1,
        round: 0,
    };
    PartInfo {
        key: PartKey { slot, attempt },
        findings: Findings::default(),
    }
}
