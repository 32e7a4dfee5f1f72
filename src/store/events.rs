//! Events, and how far each project has been searched for them.

use sqlx::FromRow;

use super::{Connection, Result, to_json};
use crate::parity::events::Cursor;
use crate::parity::{Platform, ProjectId, RunId};
use crate::report::events::{Event, EventType};

/// Where the last search for events ended. The default is that of a new project.
#[derive(Clone, Default, PartialEq, FromRow)]
pub struct CursorRow {
    /// The project's revision at the last search.
    pub revision: i64,
    /// None before the first search.
    #[sqlx(rename = "state")]
    pub cursor: Option<Cursor>,
}

pub async fn cursor(db: &mut Connection, project: ProjectId) -> Result<CursorRow> {
    let row: Option<CursorRow> =
        sqlx::query_as("SELECT revision, state FROM event_cursors WHERE project_id = $1")
            .bind(project)
            .fetch_optional(db)
            .await?;
    Ok(row.unwrap_or_default())
}

/// Moves the cursor, and holds its lock until the transaction ends.
///
/// Returns false, and moves nothing, if another search has moved it away from `from`.
pub async fn move_cursor(
    db: &mut Connection,
    project: ProjectId,
    from: &CursorRow,
    revision: i64,
    to: &Cursor,
) -> Result<bool> {
    // The update changes nothing. It only locks and returns a row that exists already.
    let current: CursorRow = sqlx::query_as(
        "INSERT INTO event_cursors (project_id, revision)
         VALUES ($1, 0)
         ON CONFLICT (project_id) DO UPDATE SET project_id = $1
         RETURNING revision, state",
    )
    .bind(project)
    .fetch_one(&mut *db)
    .await?;
    if current != *from {
        return Ok(false);
    }

    sqlx::query("UPDATE event_cursors SET revision = $2, state = $3 WHERE project_id = $1")
        .bind(project)
        .bind(revision)
        .bind(to_json(to))
        .execute(db)
        .await?;
    Ok(true)
}

/// Returns the runs that have had an upload, a void or an acceptance after `revision`.
pub async fn runs_changed_since(
    db: &mut Connection,
    project: ProjectId,
    revision: i64,
) -> Result<Vec<RunId>> {
    let runs = sqlx::query_scalar(
        "SELECT run_id
         FROM run_changes
         WHERE project_id = $1 AND revision > $2",
    )
    .bind(project)
    .bind(revision)
    .fetch_all(db)
    .await?;
    Ok(runs)
}

/// Returns those of the keys under which an event has been recorded.
pub async fn recorded(
    db: &mut Connection,
    project: ProjectId,
    keys: &[String],
) -> Result<Vec<String>> {
    let recorded =
        sqlx::query_scalar("SELECT key FROM events WHERE project_id = $1 AND key = ANY($2)")
            .bind(project)
            .bind(keys)
            .fetch_all(db)
            .await?;
    Ok(recorded)
}

/// Returns the event that stands under this key, with its id.
pub async fn standing(
    db: &mut Connection,
    project: ProjectId,
    key: &str,
) -> Result<Option<(i64, Event)>> {
    let event = sqlx::query_as("SELECT id, content FROM events WHERE project_id = $1 AND key = $2")
        .bind(project)
        .bind(key)
        .fetch_optional(db)
        .await?;
    Ok(event)
}

/// Returns the standing regressions and recoveries that begin or end at one of these commits.
pub async fn standing_at_commits(
    db: &mut Connection,
    project: ProjectId,
    commits: &[String],
) -> Result<Vec<Event>> {
    let events = sqlx::query_scalar(
        "SELECT content
         FROM events
         WHERE project_id = $1
             AND type IN ('regression', 'recovery')
             AND content ->> 'withdrawn' IS NULL
             AND (content #>> '{data,from,commit}' = ANY($2)
                 OR content #>> '{data,to,commit}' = ANY($2))
         ORDER BY id",
    )
    .bind(project)
    .bind(commits)
    .fetch_all(db)
    .await?;
    Ok(events)
}

/// Adds `#` and the event's id to its key, so that another event can have that key.
pub async fn free_key(db: &mut Connection, id: i64) -> Result<()> {
    sqlx::query("UPDATE events SET key = key || '#' || id WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn set_content(db: &mut Connection, id: i64, event: &Event) -> Result<()> {
    sqlx::query("UPDATE events SET content = $2 WHERE id = $1")
        .bind(id)
        .bind(to_json(event))
        .execute(db)
        .await?;
    Ok(())
}

/// Records an event, and returns its id. Returns None if the key has an event already.
pub async fn add(
    db: &mut Connection,
    project: ProjectId,
    key: &str,
    event: &Event,
) -> Result<Option<i64>> {
    let platforms: Vec<_> = event.platforms.iter().map(Platform::as_str).collect();
    let id = sqlx::query_scalar(
        "INSERT INTO events (project_id, key, type, platforms, content)
         VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT DO NOTHING
         RETURNING id",
    )
    .bind(project)
    .bind(key)
    .bind(event.kind.to_string())
    .bind(platforms)
    .bind(to_json(event))
    .fetch_optional(db)
    .await?;
    Ok(id)
}

/// A row of a page of events. An empty page is one row that has only the total.
#[derive(FromRow)]
struct PageRow {
    total: i64,
    id: Option<i64>,
    content: Option<Event>,
}

/// Returns a page of events with their ids, newest first, and the number of events on all pages.
///
/// `platform_names` are all the names that the wanted platform has had.
pub async fn list(
    db: &mut Connection,
    project: ProjectId,
    kind: Option<EventType>,
    platform_names: Option<Vec<String>>,
    (offset, limit): (usize, usize),
) -> Result<(Vec<(i64, Event)>, usize)> {
    let rows: Vec<PageRow> = sqlx::query_as(
        "WITH chosen AS NOT MATERIALIZED (
             SELECT *
             FROM events
             WHERE project_id = $1
                 AND type NOT IN ('test', 'withdrawal')
                 AND ($2::text IS NULL OR type = $2)
                 AND ($3::text[] IS NULL OR platforms && $3)
         )
         SELECT total, id, content
         FROM (SELECT count(*) AS total FROM chosen) AS counted
         LEFT JOIN (SELECT * FROM chosen ORDER BY id DESC OFFSET $4 LIMIT $5) AS page ON true
         ORDER BY id DESC",
    )
    .bind(project)
    .bind(kind.map(|kind| kind.to_string()))
    .bind(platform_names)
    .bind(offset as i64)
    .bind(limit as i64)
    .fetch_all(db)
    .await?;

    let total = rows.first().map_or(0, |row| row.total as usize);
    let events = rows.into_iter().filter_map(|row| row.id.zip(row.content));
    Ok((events.collect(), total))
}
