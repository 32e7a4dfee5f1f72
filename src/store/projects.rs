//! Projects and their platforms.

use sqlx::FromRow;
use time::OffsetDateTime;

use super::{Connection, Result, to_json};
use crate::parity::{Platform, ProjectId};
use crate::report::admin::{PlatformInfo, Settings};

#[derive(Clone, Debug, FromRow)]
pub struct ProjectRow {
    pub id: ProjectId,
    pub name: String,
    pub settings: Settings,
    /// Rises with every change that a reader can see.
    pub revision: i64,
    /// The revision at which notes or skip lists last changed.
    pub ledger_revision: i64,
    /// The size of its catalog.
    pub tests: i32,
}

/// Creates a project with an empty catalog. Returns false if the name is taken.
pub async fn create(
    db: &mut Connection,
    name: &str,
    settings: &Settings,
    now: OffsetDateTime,
) -> Result<bool> {
    let created = sqlx::query(
        "WITH new AS (
             INSERT INTO projects (name, settings, created_at)
             VALUES ($1, $2, $3)
             ON CONFLICT DO NOTHING
             RETURNING id
         )
         INSERT INTO catalogs (project_id)
         SELECT id FROM new",
    )
    .bind(name)
    .bind(to_json(settings))
    .bind(now)
    .execute(db)
    .await?;
    Ok(created.rows_affected() > 0)
}

/// Returns the project of that name or, without a name, all projects sorted by name.
pub async fn find(db: &mut Connection, name: Option<&str>) -> Result<Vec<ProjectRow>> {
    let projects = sqlx::query_as(
        "SELECT id, name, settings, revision, ledger_revision, tests
         FROM projects
         JOIN catalogs ON project_id = id
         WHERE $1::text IS NULL OR name = $1
         ORDER BY name",
    )
    .bind(name)
    .fetch_all(db)
    .await?;
    Ok(projects)
}

/// Raises the project's revision, and returns the new revision and the current settings.
///
/// It holds the project's lock until the transaction ends, so revisions commit in order. A
/// transaction that also locks a run or a catalog must do that first.
pub async fn touch(db: &mut Connection, project: ProjectId) -> Result<(i64, Settings)> {
    let row = sqlx::query_as(
        "UPDATE projects
         SET revision = revision + 1
         WHERE id = $1
         RETURNING revision, settings",
    )
    .bind(project)
    .fetch_one(db)
    .await?;
    Ok(row)
}

pub async fn set_settings(
    db: &mut Connection,
    project: ProjectId,
    settings: &Settings,
) -> Result<()> {
    sqlx::query("UPDATE projects SET settings = $2 WHERE id = $1")
        .bind(project)
        .bind(to_json(settings))
        .execute(db)
        .await?;
    Ok(())
}

#[derive(FromRow)]
struct PlatformRow {
    id: i32,
    name: Platform,
    former_names: Vec<String>,
    retired: bool,
}

impl From<PlatformRow> for PlatformInfo {
    fn from(row: PlatformRow) -> Self {
        Self {
            id: row.id,
            platform: row.name,
            former_names: row.former_names,
            retired: row.retired,
        }
    }
}

/// Returns the project's platforms, in the order of their first uploads.
pub async fn platforms(db: &mut Connection, project: ProjectId) -> Result<Vec<PlatformInfo>> {
    let rows: Vec<PlatformRow> = sqlx::query_as(
        "SELECT id, name, former_names, retired
         FROM platforms
         WHERE project_id = $1
         ORDER BY id",
    )
    .bind(project)
    .fetch_all(db)
    .await?;
    Ok(rows.into_iter().map(PlatformInfo::from).collect())
}

/// Returns the id of the platform that has or had this name. Creates it if there is none.
pub async fn platform_id(
    db: &mut Connection,
    project: ProjectId,
    platform: &Platform,
) -> Result<i32> {
    if let Some(id) = find_platform_id(db, project, platform).await? {
        return Ok(id);
    }

    // Another upload may create it at the same moment, so its id is looked up again.
    sqlx::query("INSERT INTO platforms (project_id, name) VALUES ($1, $2) ON CONFLICT DO NOTHING")
        .bind(project)
        .bind(platform.as_str())
        .execute(&mut *db)
        .await?;
    let id = find_platform_id(db, project, platform).await?;
    Ok(id.ok_or(sqlx::Error::RowNotFound)?)
}

async fn find_platform_id(
    db: &mut Connection,
    project: ProjectId,
    platform: &Platform,
) -> Result<Option<i32>> {
    let id = sqlx::query_scalar(
        "SELECT id
         FROM platforms
         WHERE project_id = $1 AND (name = $2 OR $2 = ANY(former_names))",
    )
    .bind(project)
    .bind(platform.as_str())
    .fetch_optional(db)
    .await?;
    Ok(id)
}

/// Locks a platform until the transaction ends.
///
/// Call it before [`touch`], since an upload takes the two locks in that order.
pub async fn lock_platform(
    db: &mut Connection,
    project: ProjectId,
    platform: &Platform,
) -> Result<()> {
    sqlx::query("SELECT FROM platforms WHERE project_id = $1 AND name = $2 FOR UPDATE")
        .bind(project)
        .bind(platform.as_str())
        .execute(db)
        .await?;
    Ok(())
}

pub async fn set_platform(db: &mut Connection, info: &PlatformInfo) -> Result<()> {
    sqlx::query("UPDATE platforms SET name = $2, former_names = $3, retired = $4 WHERE id = $1")
        .bind(info.id)
        .bind(info.platform.as_str())
        .bind(&info.former_names)
        .bind(info.retired)
        .execute(db)
        .await?;
    Ok(())
}
