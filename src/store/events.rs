//! Events, and how far each project has been looked through for them.

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::{Connection, Result, json, optional_json, to_json};
use crate::parity::events::Cursor;
use crate::parity::{Platform, RunId};
use crate::report::admin::ProjectId;
use crate::report::events::{Event, EventType};

#[derive(Clone, PartialEq)]
pub struct CursorRow {
    /// None before the first look after an upgrade.
    pub revision: Option<i64>,
    pub cursor: Option<Cursor>,
}

fn cursor_row(row: Option<PgRow>) -> Result<CursorRow> {
    let Some(row) = row else {
        return Ok(CursorRow {
            revision: Some(0),
            cursor: None,
        });
    };
    Ok(CursorRow {
        revision: row.try_get("revision")?,
        cursor: optional_json(&row, "state")?,
    })
}

pub async fn cursor(db: &mut Connection, project: ProjectId) -> Result<CursorRow> {
    cursor_row(
        sqlx::query("SELECT * FROM event_cursors WHERE project_id = $1")
            .bind(project)
            .fetch_optional(db)
            .await?,
    )
}

/// Holds the cursor's lock until the transaction ends. False if another look has moved it from `from`.
pub async fn move_cursor(
    db: &mut Connection,
    project: ProjectId,
    from: &CursorRow,
    revision: i64,
    to: &Cursor,
) -> Result<bool> {
    let lock = sqlx::query(
        "INSERT INTO event_cursors (project_id, revision) VALUES ($1, 0)
         ON CONFLICT (project_id) DO UPDATE SET project_id = $1 RETURNING *",
    );
    if cursor_row(lock.bind(project).fetch_optional(&mut *db).await?)? != *from {
        return Ok(false);
    }
    let update =
        sqlx::query("UPDATE event_cursors SET revision = $2, state = $3 WHERE project_id = $1");
    update
        .bind(project)
        .bind(revision)
        .bind(to_json(to))
        .execute(db)
        .await?;
    Ok(true)
}

/// The runs that have had an upload, a void or an acceptance.
pub async fn runs_changed_since(
    db: &mut Connection,
    project: ProjectId,
    revision: i64,
) -> Result<Vec<RunId>> {
    let query = sqlx::query_scalar(
        "SELECT run_id FROM run_changes WHERE project_id = $1 AND revision > $2",
    );
    Ok(query.bind(project).bind(revision).fetch_all(db).await?)
}

/// Those of the keys that an event has.
pub async fn recorded(
    db: &mut Connection,
    project: ProjectId,
    keys: &[String],
) -> Result<Vec<String>> {
    let query =
        sqlx::query_scalar("SELECT key FROM events WHERE project_id = $1 AND key = ANY($2)");
    Ok(query.bind(project).bind(keys).fetch_all(db).await?)
}

/// None if the key has an event already.
pub async fn add(
    db: &mut Connection,
    project: ProjectId,
    key: &str,
    event: &Event,
) -> Result<Option<i64>> {
    let query = sqlx::query_scalar(
        "INSERT INTO events (project_id, key, type, platforms, content) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT DO NOTHING RETURNING id",
    );
    let platforms: Vec<_> = event.platforms.iter().map(Platform::as_str).collect();
    let query = query
        .bind(project)
        .bind(key)
        .bind(event.kind.to_string())
        .bind(platforms)
        .bind(to_json(event));
    Ok(query.fetch_optional(db).await?)
}

/// Newest first, and how many there are in all. `names` are those that one platform has had.
pub async fn list(
    db: &mut Connection,
    project: ProjectId,
    kind: Option<EventType>,
    names: Option<Vec<String>>,
    (skipped, most): (usize, usize),
) -> Result<(Vec<(i64, Event)>, usize)> {
    let query = sqlx::query(
        "WITH chosen AS NOT MATERIALIZED (
             SELECT * FROM events WHERE project_id = $1 AND type <> 'test'
                 AND ($2::text IS NULL OR type = $2) AND ($3::text[] IS NULL OR platforms && $3)
         )
         SELECT total, id, content FROM (SELECT count(*) AS total FROM chosen) AS counted
         LEFT JOIN (SELECT * FROM chosen ORDER BY id DESC OFFSET $4 LIMIT $5) AS page ON true
         ORDER BY id DESC",
    );
    let query = query
        .bind(project)
        .bind(kind.map(|kind| kind.to_string()))
        .bind(names);
    let rows = query
        .bind(skipped as i64)
        .bind(most as i64)
        .fetch_all(db)
        .await?;
    let total: i64 = rows.first().map_or(Ok(0), |row| row.try_get("total"))?;
    let mut events = Vec::new();
    for row in &rows {
        if let Some(id) = row.try_get("id")? {
            events.push((id, json(row, "content")?));
        }
    }
    Ok((events, total as usize))
}
