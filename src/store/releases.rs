//! Releases. Apart from the mark of being superseded, nothing here is ever updated.

use std::collections::BTreeMap;

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::block::{self, Block, Decoder};
use super::shapes::Stored;
use super::{Connection, Result, json, optional_json, to_json};
use crate::parity::{Attempt, Merger, PartInfo, PartKey, Results, RunId, Slot};
use crate::report::admin::ProjectId;
use crate::report::releases::{FrozenRelease, ReleaseHead, ReleaseSummary, Superseded};

/// Oldest first, by their commits.
pub async fn list(db: &mut Connection, project: ProjectId) -> Result<Vec<ReleaseSummary>> {
    let query =
        sqlx::query("SELECT id, name, head, superseded FROM releases WHERE project_id = $1");
    let read = |row: &PgRow| {
        let superseded = optional_json(row, "superseded")?;
        Ok(ReleaseSummary {
            id: row.try_get("id")?,
            name: row.try_get("name")?,
            head: json(row, "head")?,
            superseded,
        })
    };
    let mut rows = query
        .bind(project)
        .fetch_all(db)
        .await?
        .iter()
        .map(read)
        .collect::<Result<Vec<_>>>()?;
    rows.sort_by_key(|row| (row.head.time, row.id));
    Ok(rows)
}

/// None if the name is taken.
pub async fn add(
    db: &mut Connection,
    project: ProjectId,
    name: &str,
    head: &ReleaseHead,
    document: &[u8],
) -> Result<Option<i32>> {
    let query = sqlx::query_scalar(
        "INSERT INTO releases (project_id, name, head, document) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING id",
    );
    Ok(query
        .bind(project)
        .bind(name)
        .bind(to_json(head))
        .bind(document)
        .fetch_optional(db)
        .await?)
}

pub fn pack_document(document: FrozenRelease) -> Result<Vec<u8>> {
    super::pack(&document.into_shape())
}

pub fn unpack_document(packed: &[u8]) -> Result<FrozenRelease> {
    super::unpack(packed).map(Stored::from_shape)
}

pub async fn document(db: &mut Connection, release: i32) -> Result<Vec<u8>> {
    Ok(
        sqlx::query_scalar("SELECT document FROM releases WHERE id = $1")
            .bind(release)
            .fetch_one(db)
            .await?,
    )
}

pub async fn supersede(db: &mut Connection, release: i32, mark: Option<&Superseded>) -> Result<()> {
    let query = sqlx::query("UPDATE releases SET superseded = $2 WHERE id = $1");
    query
        .bind(release)
        .bind(mark.map(to_json))
        .execute(db)
        .await?;
    Ok(())
}

pub fn pack_results(results: &Results) -> Result<Vec<Block>> {
    block::encode(
        &results
            .present()
            .map(|(test, outcome)| (test, *outcome))
            .collect::<Vec<_>>(),
        &BTreeMap::new(),
    )
}

pub async fn add_results(
    db: &mut Connection,
    release: i32,
    run: RunId,
    blocks: &[Block],
) -> Result<()> {
    for block in blocks {
        let query = sqlx::query("INSERT INTO release_blocks VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(release)
            .bind(run);
        query
            .bind(block.block)
            .bind(block.version)
            .bind(&block.statuses)
            .bind(&block.rest)
            .execute(&mut *db)
            .await?;
    }
    Ok(())
}

pub async fn blocks(db: &mut Connection, release: i32, run: RunId) -> Result<Vec<Block>> {
    let query = sqlx::query(
        "SELECT block, version, statuses, rest FROM release_blocks WHERE release_id = $1 AND run = $2",
    );
    query
        .bind(release)
        .bind(run)
        .fetch_all(db)
        .await?
        .iter()
        .map(Block::read)
        .collect()
}

/// A release's copy of a run was merged before it was packed, so it is one nameless part.
pub fn unpack_results(blocks: &[Block], tests: usize) -> Result<Results> {
    let slot = Slot {
        config: String::new(),
        job: String::new(),
        shard: None,
    };
    let key = PartKey {
        slot,
        attempt: Attempt {
            number: 1,
            round: 0,
        },
    };
    let mut results = Merger::new(vec![PartInfo {
        key,
        findings: Default::default(),
    }]);
    let mut decoder = Decoder::new()?;
    for block in blocks {
        decoder.decode(block, tests, |test, outcome| results.add(0, test, outcome))?;
    }
    Ok(results.finish())
}
