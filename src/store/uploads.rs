//! Uploads: the requests that a run came from.

use sqlx::FromRow;

use super::{Connection, Result, to_json};
use crate::parity::{ProjectId, RunId, RunTags, Stamp, UploadId};
use crate::report::ingest::Receipt;

#[derive(Clone, Debug, FromRow)]
pub struct UploadRow {
    pub id: UploadId,
    /// A hash of its results, by which a repeat is recognized.
    pub digest: Vec<u8>,
    pub tags: RunTags,
    pub receipt: Receipt,
    pub voided: Option<Stamp>,
}

impl UploadRow {
    pub fn is_void(&self) -> bool {
        self.voided.is_some()
    }
}

/// Returns a run's uploads, including void ones, oldest first.
pub async fn of_run(db: &mut Connection, run: RunId) -> Result<Vec<UploadRow>> {
    let uploads = sqlx::query_as(
        "SELECT id, digest, tags, receipt, voided
         FROM uploads
         WHERE run_id = $1
         ORDER BY id",
    )
    .bind(run)
    .fetch_all(db)
    .await?;
    Ok(uploads)
}

pub async fn add(
    db: &mut Connection,
    run: RunId,
    digest: &[u8],
    tags: &RunTags,
    receipt: &Receipt,
) -> Result<UploadRow> {
    let upload = sqlx::query_as(
        "INSERT INTO uploads (run_id, digest, tags, receipt)
         VALUES ($1, $2, $3, $4)
         RETURNING id, digest, tags, receipt, voided",
    )
    .bind(run)
    .bind(digest)
    .bind(to_json(tags))
    .bind(to_json(receipt))
    .fetch_one(db)
    .await?;
    Ok(upload)
}

pub async fn set_tags(db: &mut Connection, upload: UploadId, tags: &RunTags) -> Result<()> {
    sqlx::query("UPDATE uploads SET tags = $2 WHERE id = $1")
        .bind(upload)
        .bind(to_json(tags))
        .execute(db)
        .await?;
    Ok(())
}

/// Returns the run that an upload belongs to, or None if the project has no such upload.
pub async fn run_of(
    db: &mut Connection,
    project: ProjectId,
    upload: UploadId,
) -> Result<Option<RunId>> {
    let run = sqlx::query_scalar(
        "SELECT run_id
         FROM uploads
         JOIN runs ON runs.id = run_id
         WHERE project_id = $1 AND uploads.id = $2",
    )
    .bind(project)
    .bind(upload)
    .fetch_optional(db)
    .await?;
    Ok(run)
}

/// Marks an upload as void. None makes it count again.
pub async fn set_voided(
    db: &mut Connection,
    upload: UploadId,
    stamp: Option<&Stamp>,
) -> Result<()> {
    sqlx::query("UPDATE uploads SET voided = $2 WHERE id = $1")
        .bind(upload)
        .bind(stamp.map(to_json))
        .execute(db)
        .await?;
    Ok(())
}
