//! Uploads: the requests that a run came from.

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::{Connection, Result, json, optional_json, to_json};
use crate::parity::{RunId, RunTags, Stamp, UploadId};
use crate::report::admin::ProjectId;
use crate::report::ingest::Receipt;

#[derive(Clone, Debug)]
pub struct UploadRow {
    pub id: UploadId,
    pub digest: Vec<u8>,
    pub tags: RunTags,
    pub receipt: Receipt,
    pub voided: Option<Stamp>,
}

fn read(row: PgRow) -> Result<UploadRow> {
    Ok(UploadRow {
        id: row.try_get("id")?,
        digest: row.try_get("digest")?,
        tags: json(&row, "tags")?,
        receipt: json(&row, "receipt")?,
        voided: optional_json(&row, "voided")?,
    })
}

/// Oldest first.
pub async fn of_run(db: &mut Connection, run: RunId) -> Result<Vec<UploadRow>> {
    let query = sqlx::query(
        "SELECT id, digest, tags, receipt, voided FROM uploads WHERE run_id = $1 ORDER BY id",
    );
    query
        .bind(run)
        .fetch_all(db)
        .await?
        .into_iter()
        .map(read)
        .collect()
}

pub async fn add(
    db: &mut Connection,
    run: RunId,
    digest: &[u8],
    tags: &RunTags,
    receipt: &Receipt,
) -> Result<UploadRow> {
    let query = sqlx::query(
        "INSERT INTO uploads (run_id, digest, tags, receipt) VALUES ($1, $2, $3, $4) RETURNING *",
    );
    read(
        query
            .bind(run)
            .bind(digest)
            .bind(to_json(tags))
            .bind(to_json(receipt))
            .fetch_one(db)
            .await?,
    )
}

pub async fn set_tags(db: &mut Connection, upload: UploadId, tags: &RunTags) -> Result<()> {
    sqlx::query("UPDATE uploads SET tags = $2 WHERE id = $1")
        .bind(upload)
        .bind(to_json(tags))
        .execute(db)
        .await?;
    Ok(())
}

pub async fn run_of(
    db: &mut Connection,
    project: ProjectId,
    upload: UploadId,
) -> Result<Option<RunId>> {
    let query = sqlx::query_scalar(
        "SELECT run_id FROM uploads JOIN runs ON runs.id = run_id WHERE uploads.id = $2 AND project_id = $1",
    );
    Ok(query.bind(project).bind(upload).fetch_optional(db).await?)
}

pub async fn set_voided(
    db: &mut Connection,
    upload: UploadId,
    stamp: Option<&Stamp>,
) -> Result<()> {
    let query = sqlx::query("UPDATE uploads SET voided = $2 WHERE id = $1");
    query
        .bind(upload)
        .bind(stamp.map(to_json))
        .execute(db)
        .await?;
    Ok(())
}
