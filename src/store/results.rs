//! The parts of uploads, and their blocks of results.

use foldhash::HashMap;
use itertools::Itertools;
use sqlx::FromRow;

use super::block::{self, Block, Decoder};
use super::{Connection, Error, Result, to_json};
use crate::parity::{
    Attempt, Catalog, Findings, Merger, PartInfo, PartKey, Position, Results, Shard, Slot,
    StoredId, TestId, UploadId,
};

/// A part as it is stored.
#[derive(Clone)]
pub struct PackedPart {
    pub upload: UploadId,
    pub info: PartInfo,
    pub blocks: Vec<Block>,
}

#[derive(FromRow)]
struct PartRow {
    id: i64,
    upload_id: UploadId,
    config: String,
    job: String,
    shard: Option<Shard>,
    attempt: i64,
    round: i32,
    findings: Findings,
}

impl PartRow {
    fn with_blocks(self, blocks: Vec<Block>) -> PackedPart {
        let slot = Slot {
            config: self.config,
            job: self.job,
            shard: self.shard,
        };
        let attempt = Attempt {
            number: self.attempt,
            round: self.round,
        };
        let info = PartInfo {
            key: PartKey { slot, attempt },
            findings: self.findings,
        };
        PackedPart {
            upload: self.upload_id,
            info,
            blocks,
        }
    }
}

#[derive(FromRow)]
struct BlockRow {
    part_id: i64,
    #[sqlx(flatten)]
    block: Block,
}

#[derive(FromRow)]
struct PartAndBlockRow {
    #[sqlx(flatten)]
    part: PartRow,
    #[sqlx(flatten)]
    block: Block,
}

/// Stores one part of an upload, with its blocks.
pub async fn add_part(
    db: &mut Connection,
    upload: UploadId,
    info: &PartInfo,
    blocks: &[Block],
) -> Result<()> {
    let mut numbers = Vec::new();
    let mut statuses = Vec::new();
    let mut rests = Vec::new();
    let mut details = Vec::new();
    let mut stand_ins = Vec::new();
    for block in blocks {
        numbers.push(block.number);
        statuses.push(block.statuses.as_slice());
        rests.push(block.rest.as_slice());
        details.push(block.details.as_deref());
        stand_ins.extend_from_slice(&block.stand_ins);
    }

    let PartKey { slot, attempt } = &info.key;
    sqlx::query(
        "WITH part AS (
             INSERT INTO parts (upload_id, config, job, shard, attempt, round, findings, stand_ins)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
             RETURNING id
         )
         INSERT INTO blocks (part_id, version, block, statuses, rest, details)
         SELECT part.id, $9, new.*
         FROM part, unnest($10::integer[], $11::bytea[], $12::bytea[], $13::bytea[]) AS new",
    )
    .bind(upload)
    .bind(&slot.config)
    .bind(&slot.job)
    .bind(slot.shard.map(String::from))
    .bind(attempt.number)
    .bind(attempt.round)
    .bind(to_json(&info.findings))
    .bind(stand_ins)
    .bind(block::VERSION)
    .bind(numbers)
    .bind(statuses)
    .bind(rests)
    .bind(details)
    .execute(db)
    .await?;
    Ok(())
}

async fn part_rows(db: &mut Connection, uploads: &[UploadId]) -> Result<Vec<PartRow>> {
    let rows = sqlx::query_as(
        "SELECT id, upload_id, config, job, shard, attempt, round, findings
         FROM parts
         WHERE upload_id = ANY($1)
         ORDER BY id",
    )
    .bind(uploads)
    .fetch_all(db)
    .await?;
    Ok(rows)
}

/// Returns the uploads' parts without their blocks.
pub async fn parts(db: &mut Connection, uploads: &[UploadId]) -> Result<Vec<PackedPart>> {
    let rows = part_rows(db, uploads).await?;
    let parts = rows.into_iter().map(|row| row.with_blocks(Vec::new()));
    Ok(parts.collect())
}

/// Returns the uploads' parts with all their blocks, but without the long texts of failures.
pub async fn load(db: &mut Connection, uploads: &[UploadId]) -> Result<Vec<PackedPart>> {
    if uploads.is_empty() {
        return Ok(Vec::new());
    }
    let part_rows = part_rows(db, uploads).await?;

    let block_rows: Vec<BlockRow> = sqlx::query_as(
        "SELECT part_id, block, version, statuses, rest, NULL::bytea AS details
         FROM blocks
         WHERE part_id = ANY($1)",
    )
    .bind(part_rows.iter().map(|row| row.id).collect_vec())
    .fetch_all(db)
    .await?;
    let mut blocks_by_part = HashMap::<i64, Vec<Block>>::default();
    for row in block_rows {
        blocks_by_part
            .entry(row.part_id)
            .or_default()
            .push(row.block);
    }

    let mut parts = Vec::new();
    for row in part_rows {
        let blocks = blocks_by_part.remove(&row.id).unwrap_or_default();
        parts.push(row.with_blocks(blocks));
    }
    Ok(parts)
}

/// How much of each result is read.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Depth {
    /// Only the status, and whether a pass was flaky.
    Statuses,
    /// Also the time, the cause and the message.
    Outcomes,
    /// Also the long text of a failure, and the link to its CI job.
    Details,
}

/// Returns only the blocks that cover these tests, which must be sorted.
///
/// Each block comes as a part of its own. A part's findings are empty, apart from the job's link.
pub async fn load_for_tests(
    db: &mut Connection,
    uploads: &[UploadId],
    tests: &[StoredId],
    depth: Depth,
) -> Result<Vec<PackedPart>> {
    let block_numbers = tests.iter().copied().map(block::number_of).dedup();
    let reads_rest = depth >= Depth::Outcomes;
    let reads_details = depth >= Depth::Details;

    // `OFFSET 0` makes Postgres look each part's blocks up by index, and not read the whole table.
    let rows: Vec<PartAndBlockRow> = sqlx::query_as(
        "SELECT id, upload_id, config, job, shard, attempt, round, block, version, statuses,
             CASE WHEN $3 THEN rest ELSE '' END AS rest,
             CASE WHEN $4 THEN details END AS details,
             CASE WHEN $4
                 THEN jsonb_build_object(
                     'job_url', findings -> 'job_url',
                     'job_id', findings -> 'job_id'
                 )
                 ELSE '{}'
             END AS findings
         FROM parts
         CROSS JOIN LATERAL (
             SELECT *
             FROM blocks
             WHERE part_id = id AND block = ANY($2)
             OFFSET 0
         ) AS blocks
         WHERE upload_id = ANY($1)
         ORDER BY id",
    )
    .bind(uploads)
    .bind(block_numbers.collect_vec())
    .bind(reads_rest)
    .bind(reads_details)
    .fetch_all(db)
    .await?;

    let parts = rows
        .into_iter()
        .map(|row| row.part.with_blocks(vec![row.block]));
    Ok(parts.collect())
}

/// Decodes the parts that [`load`] returned, and merges them into a run.
pub fn merge(parts: &[PackedPart], catalog: &Catalog) -> Result<Results> {
    let mut merger = Merger::new(parts.iter().map(|part| part.info.clone()).collect());
    let mut decoder = Decoder::new()?;
    for (index, part) in parts.iter().enumerate() {
        let mut decoded = 0;
        for block in &part.blocks {
            decoded += decoder.decode(block, catalog.len(), |test, outcome| {
                merger.add(index, test, outcome);
            })?;
        }

        // Without this check, lost results would look like missed tests.
        let expected = part.info.findings.tests;
        if decoded != expected as usize {
            return Err(Error::Damaged(format!(
                "upload {} has {decoded} of a part's {expected} results",
                part.upload
            )));
        }
    }
    Ok(merger.drop_stand_ins(catalog).finish())
}

/// Decodes the parts that [`load_for_tests`] returned, and merges the results of only these tests.
///
/// `tests` must be sorted. The results are indexed by the tests' positions in it.
pub fn merge_only(
    parts: &[&PackedPart],
    tests: &[StoredId],
    decoder: &mut Decoder,
) -> Result<Results<Position>> {
    let mut merger = Merger::new(parts.iter().map(|part| part.info.clone()).collect());
    for (index, part) in parts.iter().enumerate() {
        for block in &part.blocks {
            let has_only_statuses = block.rest.is_empty();
            if has_only_statuses {
                block::statuses_of(block, tests, |position, outcome| {
                    merger.add(index, Position::at(position), outcome);
                });
            } else {
                decoder.decode(block, usize::MAX, |test, outcome| {
                    if let Ok(position) = tests.binary_search(&test) {
                        merger.add(index, Position::at(position), outcome);
                    }
                })?;
            }
        }
    }
    Ok(merger.finish())
}
