//! Every version of a project's rules file.

use sqlx::FromRow;

use super::{Connection, Result, to_json};
use crate::parity::{ProjectId, Stamp};

#[derive(Clone, Debug, FromRow)]
pub struct RulesRow {
    pub version: i32,
    pub text: String,
    pub stamp: Stamp,
}

/// Returns up to `limit` versions, from version `newest` downwards.
pub async fn versions(
    db: &mut Connection,
    project: ProjectId,
    newest: i32,
    limit: i64,
) -> Result<Vec<RulesRow>> {
    let rows = sqlx::query_as(
        "SELECT version, text, stamp
         FROM rules
         WHERE project_id = $1 AND version <= $2
         ORDER BY version DESC
         LIMIT $3",
    )
    .bind(project)
    .bind(newest)
    .bind(limit)
    .fetch_all(db)
    .await?;
    Ok(rows)
}

/// Returns the rules that apply, or None if the project has never had any.
pub async fn latest(db: &mut Connection, project: ProjectId) -> Result<Option<RulesRow>> {
    let mut newest = versions(db, project, i32::MAX, 1).await?;
    Ok(newest.pop())
}

/// Stores a new version. The caller must hold the project's lock, so that its number is unique.
pub async fn add(db: &mut Connection, project: ProjectId, row: &RulesRow) -> Result<()> {
    sqlx::query("INSERT INTO rules (project_id, version, text, stamp) VALUES ($1, $2, $3, $4)")
        .bind(project)
        .bind(row.version)
        .bind(&row.text)
        .bind(to_json(&row.stamp))
        .execute(db)
        .await?;
    Ok(())
}
