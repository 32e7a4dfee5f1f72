//! Parts and their blocks.

use foldhash::HashMap;
use itertools::Itertools;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::block::{self, Block, Decoder};
use super::{Connection, Error, Result, json, to_json};
use crate::parity::{
    Attempt, Catalog, Merger, PartInfo, PartKey, Position, Results, Slot, StoredId, TestId,
    UploadId,
};

/// A part as it is stored.
#[derive(Clone)]
pub struct PackedPart {
    pub upload: UploadId,
    pub info: PartInfo,
    pub blocks: Vec<Block>,
}

pub async fn add(db: &mut Connection, upload: UploadId, parts: &[PackedPart]) -> Result<()> {
    for part in parts {
        let PartKey { slot, attempt } = &part.info.key;
        let query = sqlx::query(
            "WITH part AS (
                 INSERT INTO parts (upload_id, config, job, shard, attempt, round, findings, stand_ins)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $13) RETURNING id
             )
             INSERT INTO blocks (part_id, version, block, statuses, rest, details)
             SELECT part.id, $8, new.* FROM part, unnest($9::integer[], $10::bytea[], $11::bytea[], $12::bytea[]) AS new",
);
        let blocks = || part.blocks.iter();
        let query = query
            .bind(upload)
            .bind(&slot.config)
            .bind(&slot.job)
            .bind(slot.shard.map(String::from));
        let query = query
            .bind(attempt.number)
            .bind(attempt.round)
            .bind(to_json(&part.info.findings));
        let query = query
            .bind(block::VERSION)
            .bind(blocks().map(|block| block.block).collect_vec());
        let query = query.bind(
            blocks()
                .map(|block| block.statuses.as_slice())
                .collect_vec(),
        );
        let query = query.bind(blocks().map(|block| block.rest.as_slice()).collect_vec());
        let query = query.bind(blocks().map(|block| block.details.as_deref()).collect_vec());
        let query = query.bind(
            blocks()
                .flat_map(|block| block.stand_ins.iter().copied())
                .collect_vec(),
        );
        query.execute(&mut *db).await?;
    }
    Ok(())
}

fn read_part(row: &PgRow, blocks: Vec<Block>) -> Result<PackedPart> {
    let shard = row
        .try_get::<Option<&str>, _>("shard")?
        .map(str::parse)
        .transpose()
        .map_err(Error::damaged)?;
    let slot = Slot {
        config: row.try_get("config")?,
        job: row.try_get("job")?,
        shard,
    };
    let key = PartKey {
        slot,
        attempt: Attempt {
            number: row.try_get("attempt")?,
            round: row.try_get("round")?,
        },
    };
    let info = PartInfo {
        key,
        findings: json(row, "findings")?,
    };
    Ok(PackedPart {
        upload: row.try_get("upload_id")?,
        info,
        blocks,
    })
}

async fn part_rows(db: &mut Connection, uploads: &[UploadId]) -> Result<Vec<PgRow>> {
    Ok(
        sqlx::query("SELECT * FROM parts WHERE upload_id = ANY($1) ORDER BY id")
            .bind(uploads)
            .fetch_all(db)
            .await?,
    )
}

/// Without their blocks.
pub async fn parts(db: &mut Connection, uploads: &[UploadId]) -> Result<Vec<PackedPart>> {
    part_rows(db, uploads)
        .await?
        .iter()
        .map(|row| read_part(row, Vec::new()))
        .collect()
}

/// With every block, but no detail text.
pub async fn load(db: &mut Connection, uploads: &[UploadId]) -> Result<Vec<PackedPart>> {
    if uploads.is_empty() {
        return Ok(Vec::new());
    }
    let parts = part_rows(db, uploads).await?;
    let ids = parts
        .iter()
        .map(|row| row.try_get("id"))
        .collect::<sqlx::Result<Vec<i64>>>()?;
    let query = sqlx::query(
        "SELECT part_id, block, version, statuses, rest FROM blocks WHERE part_id = ANY($1)",
    );
    let mut blocks = HashMap::<i64, Vec<_>>::default();
    for row in query.bind(&ids).fetch_all(db).await? {
        blocks
            .entry(row.try_get("part_id")?)
            .or_default()
            .push(Block::read(&row)?);
    }
    parts
        .iter()
        .zip(ids)
        .map(|(row, id)| read_part(row, blocks.remove(&id).unwrap_or_default()))
        .collect()
}

/// How much of each result is read.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    Statuses,
    Outcomes,
    Details,
}

/// Only the blocks that hold these tests, each as a part of its own. Of the findings, only the job's link is read.
pub async fn load_for_tests(
    db: &mut Connection,
    uploads: &[UploadId],
    tests: &[StoredId],
    depth: Depth,
) -> Result<Vec<PackedPart>> {
    // `OFFSET 0` keeps the planner from reading the whole table.
    let query = sqlx::query(
        "SELECT id, upload_id, config, job, shard, attempt, round, block, version, statuses,
             CASE WHEN $4 THEN rest ELSE '' END AS rest, CASE WHEN $3 THEN details END AS details,
             CASE WHEN $3 THEN jsonb_build_object('job_url', findings -> 'job_url', 'job_id', findings -> 'job_id') ELSE '{}' END AS findings
         FROM parts, LATERAL (SELECT * FROM blocks WHERE part_id = id AND block = ANY($2) OFFSET 0) AS blocks
         WHERE upload_id = ANY($1) ORDER BY id",
    );
    let numbers: Vec<_> = tests
        .iter()
        .map(|test| (test.0 / block::TESTS) as i32)
        .dedup()
        .collect();
    let read = |row: &PgRow| {
        read_part(
            row,
            vec![Block {
                details: row.try_get("details")?,
                ..Block::read(row)?
            }],
        )
    };
    let query = query
        .bind(uploads)
        .bind(numbers)
        .bind(depth == Depth::Details)
        .bind(depth > Depth::Statuses);
    query.fetch_all(db).await?.iter().map(read).collect()
}

/// Merges whole parts into a run.
pub fn merge(parts: &[PackedPart], catalog: &Catalog) -> Result<Results> {
    let mut results = Merger::new(parts.iter().map(|part| part.info.clone()).collect());
    let mut decoder = Decoder::new()?;
    for (index, part) in parts.iter().enumerate() {
        let mut read = 0;
        for block in &part.blocks {
            read += decoder.decode(block, catalog.len(), |test, outcome| {
                results.add(index, test, outcome)
            })?;
        }
        // Lost results would look like missed tests.
        let expected = part.info.findings.tests;
        if read != expected as usize {
            return Err(Error::Damaged(format!(
                "upload {} has {read} of a part's {expected} results",
                part.upload
            )));
        }
    }
    Ok(results.drop_stand_ins(catalog).finish())
}

/// Merges only these tests, which must be sorted.
pub fn merge_only(
    parts: &[&PackedPart],
    tests: &[StoredId],
    decoder: &mut Decoder,
) -> Result<Results<Position>> {
    let mut results = Merger::new(parts.iter().map(|part| part.info.clone()).collect());
    let blocks = parts
        .iter()
        .enumerate()
        .flat_map(|(index, part)| part.blocks.iter().map(move |block| (index, block)));
    for (index, block) in blocks {
        if block.rest.is_empty() {
            block::statuses_of(block, tests, |position, outcome| {
                results.add(index, Position::at(position), outcome)
            });
            continue;
        }
        decoder.decode(block, usize::MAX, |test, outcome| {
            if let Ok(position) = tests.binary_search(&test) {
                results.add(index, Position::at(position), outcome);
            }
        })?;
    }
    Ok(results.finish())
}
