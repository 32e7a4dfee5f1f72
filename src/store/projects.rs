//! Projects and their platforms.

use sqlx::Row;
use sqlx::postgres::PgRow;
use time::OffsetDateTime;

use super::{Connection, Error, Result, json, to_json};
use crate::parity::Platform;
use crate::report::admin::{PlatformInfo, ProjectId, Settings};

#[derive(Clone, Debug)]
pub struct ProjectRow {
    pub id: ProjectId,
    pub name: String,
    pub settings: Settings,
    pub revision: i64,
    pub ledger_revision: i64,
    /// The size of its catalog.
    pub tests: i32,
}

/// False if the name is taken.
pub async fn create(
    db: &mut Connection,
    name: &str,
    settings: &Settings,
    now: OffsetDateTime,
) -> Result<bool> {
    let query = sqlx::query(
        "WITH new AS (INSERT INTO projects (name, settings, created_at) VALUES ($1, $2, $3)
             ON CONFLICT DO NOTHING RETURNING id)
         INSERT INTO catalogs (project_id) SELECT id FROM new",
    );
    Ok(query
        .bind(name)
        .bind(to_json(settings))
        .bind(now)
        .execute(db)
        .await?
        .rows_affected()
        > 0)
}

/// The project of that name, or all of them.
pub async fn find(db: &mut Connection, name: Option<&str>) -> Result<Vec<ProjectRow>> {
    let query = sqlx::query(
        "SELECT id, name, settings, revision, ledger_revision, tests FROM projects JOIN catalogs ON project_id = id
         WHERE $1::text IS NULL OR name = $1 ORDER BY name",
    );
    let read = |row: &PgRow| {
        Ok(ProjectRow {
            id: row.try_get("id")?,
            name: row.try_get("name")?,
            settings: json(row, "settings")?,
            revision: row.try_get("revision")?,
            ledger_revision: row.try_get("ledger_revision")?,
            tests: row.try_get("tests")?,
        })
    };
    query
        .bind(name)
        .fetch_all(db)
        .await?
        .iter()
        .map(read)
        .collect()
}

/// Raises the revision, and holds the project's lock from here on, so revisions commit in order.
/// A transaction that also locks a run or a catalog does that first.
pub async fn touch(db: &mut Connection, project: ProjectId) -> Result<(i64, Settings)> {
    let query = sqlx::query(
        "UPDATE projects SET revision = revision + 1 WHERE id = $1 RETURNING revision, settings",
    );
    let row = query.bind(project).fetch_one(db).await?;
    Ok((row.try_get("revision")?, json(&row, "settings")?))
}

pub async fn set_settings(
    db: &mut Connection,
    project: ProjectId,
    settings: &Settings,
) -> Result<()> {
    let query = sqlx::query("UPDATE projects SET settings = $2 WHERE id = $1");
    query
        .bind(project)
        .bind(to_json(settings))
        .execute(db)
        .await?;
    Ok(())
}

/// In the order of their first uploads.
pub async fn platforms(db: &mut Connection, project: ProjectId) -> Result<Vec<PlatformInfo>> {
    let query = sqlx::query_as(
        "SELECT id, name, former_names, retired FROM platforms WHERE project_id = $1 ORDER BY id",
    );
    let read = |(id, name, former_names, retired): (i32, String, _, _)| {
        Ok(PlatformInfo {
            id,
            platform: name.parse().map_err(Error::damaged)?,
            former_names,
            retired,
        })
    };
    query
        .bind(project)
        .fetch_all(db)
        .await?
        .into_iter()
        .map(read)
        .collect()
}

/// The platform that has or had this name, made if there is none.
pub async fn platform_id(
    db: &mut Connection,
    project: ProjectId,
    platform: &Platform,
) -> Result<i32> {
    let find =
        "SELECT id FROM platforms WHERE project_id = $1 AND (name = $2 OR $2 = ANY(former_names))";
    if let Some(id) = sqlx::query_scalar(find)
        .bind(project)
        .bind(platform.as_str())
        .fetch_optional(&mut *db)
        .await?
    {
        return Ok(id);
    }
    let add = "INSERT INTO platforms (project_id, name) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    sqlx::query(add)
        .bind(project)
        .bind(platform.as_str())
        .execute(&mut *db)
        .await?;
    Ok(sqlx::query_scalar(find)
        .bind(project)
        .bind(platform.as_str())
        .fetch_one(db)
        .await?)
}

/// Call it before [`touch`], since an upload takes the two locks in that order.
pub async fn lock_platform(
    db: &mut Connection,
    project: ProjectId,
    platform: &Platform,
) -> Result<()> {
    let query = sqlx::query("SELECT FROM platforms WHERE project_id = $1 AND name = $2 FOR UPDATE");
    query
        .bind(project)
        .bind(platform.as_str())
        .execute(db)
        .await?;
    Ok(())
}

pub async fn set_platform(db: &mut Connection, row: &PlatformInfo) -> Result<()> {
    let query = sqlx::query(
        "UPDATE platforms SET name = $2, former_names = $3, retired = $4 WHERE id = $1",
    );
    query
        .bind(row.id)
        .bind(row.platform.as_str())
        .bind(&row.former_names)
        .bind(row.retired)
        .execute(db)
        .await?;
    Ok(())
}
