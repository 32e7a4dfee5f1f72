//! Every version of a project's rules file.

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::{Connection, Result, json, to_json};
use crate::parity::Stamp;
use crate::report::admin::ProjectId;

#[derive(Clone, Debug)]
pub struct RulesRow {
    pub version: i32,
    pub text: String,
    pub stamp: Stamp,
}

/// Newest first, from version `newest` down.
pub async fn versions(
    db: &mut Connection,
    project: ProjectId,
    newest: i32,
    most: i64,
) -> Result<Vec<RulesRow>> {
    let query = sqlx::query(
        "SELECT version, text, stamp FROM rules WHERE project_id = $1 AND version <= $2 ORDER BY version DESC LIMIT $3",
    );
    let read = |row: &PgRow| {
        Ok(RulesRow {
            version: row.try_get("version")?,
            text: row.try_get("text")?,
            stamp: json(row, "stamp")?,
        })
    };
    query
        .bind(project)
        .bind(newest)
        .bind(most)
        .fetch_all(db)
        .await?
        .iter()
        .map(read)
        .collect()
}

pub async fn latest(db: &mut Connection, project: ProjectId) -> Result<Option<RulesRow>> {
    Ok(versions(db, project, i32::MAX, 1).await?.pop())
}

/// Call it under the project's lock.
pub async fn add(db: &mut Connection, project: ProjectId, row: &RulesRow) -> Result<()> {
    let query =
        sqlx::query("INSERT INTO rules (project_id, version, text, stamp) VALUES ($1, $2, $3, $4)");
    query
        .bind(project)
        .bind(row.version)
        .bind(&row.text)
        .bind(to_json(&row.stamp))
        .execute(db)
        .await?;
    Ok(())
}
