//! What people say about gaps outside the rules file: triage notes and skip lists.

use sqlx::FromRow;

use super::{Connection, Result, to_json};
use crate::parity::ledger::annotations::{Note, NoteBody, PushedList};
use crate::parity::{ProjectId, Stamp};

#[derive(FromRow)]
struct NoteRow {
    id: i64,
    note: NoteBody,
    stamp: Stamp,
    withdrawn: Option<Stamp>,
}

impl From<NoteRow> for Note {
    fn from(row: NoteRow) -> Self {
        Self {
            id: row.id,
            body: row.note,
            created: row.stamp,
            withdrawn: row.withdrawn,
        }
    }
}

/// Tells every server that notes or lists changed.
///
/// Like [`super::projects::touch`], it takes the project's lock.
pub async fn touch(db: &mut Connection, project: ProjectId) -> Result<()> {
    sqlx::query(
        "UPDATE projects
         SET revision = revision + 1, ledger_revision = revision + 1
         WHERE id = $1",
    )
    .bind(project)
    .execute(db)
    .await?;
    Ok(())
}

/// Returns all notes, including withdrawn ones, newest first.
pub async fn notes(db: &mut Connection, project: ProjectId) -> Result<Vec<Note>> {
    let rows: Vec<NoteRow> = sqlx::query_as(
        "SELECT id, note, stamp, withdrawn
         FROM notes
         WHERE project_id = $1
         ORDER BY id DESC",
    )
    .bind(project)
    .fetch_all(db)
    .await?;
    Ok(rows.into_iter().map(Note::from).collect())
}

/// Stores a note, and returns its id.
pub async fn add_note(
    db: &mut Connection,
    project: ProjectId,
    body: &NoteBody,
    stamp: &Stamp,
) -> Result<i64> {
    let id = sqlx::query_scalar(
        "INSERT INTO notes (project_id, note, stamp)
         VALUES ($1, $2, $3)
         RETURNING id",
    )
    .bind(project)
    .bind(to_json(body))
    .bind(to_json(stamp))
    .fetch_one(db)
    .await?;
    Ok(id)
}

pub async fn rewrite_note(db: &mut Connection, note: i64, body: &NoteBody) -> Result<()> {
    sqlx::query("UPDATE notes SET note = $2 WHERE id = $1")
        .bind(note)
        .bind(to_json(body))
        .execute(db)
        .await?;
    Ok(())
}

/// Marks a note as withdrawn. One that is withdrawn already keeps its first stamp.
pub async fn withdraw_note(
    db: &mut Connection,
    project: ProjectId,
    note: i64,
    stamp: &Stamp,
) -> Result<()> {
    sqlx::query(
        "UPDATE notes
         SET withdrawn = coalesce(withdrawn, $3)
         WHERE project_id = $1 AND id = $2",
    )
    .bind(project)
    .bind(note)
    .bind(to_json(stamp))
    .execute(db)
    .await?;
    Ok(())
}

/// Returns the skip lists, sorted by name.
pub async fn lists(db: &mut Connection, project: ProjectId) -> Result<Vec<PushedList>> {
    let lists = sqlx::query_scalar(
        "SELECT list
         FROM skip_lists
         WHERE project_id = $1
         ORDER BY name",
    )
    .bind(project)
    .fetch_all(db)
    .await?;
    Ok(lists)
}

/// Stores a skip list, in place of any with the same name.
pub async fn put_list(db: &mut Connection, project: ProjectId, list: &PushedList) -> Result<()> {
    sqlx::query(
        "INSERT INTO skip_lists (project_id, name, list)
         VALUES ($1, $2, $3)
         ON CONFLICT (project_id, name) DO UPDATE SET list = $3",
    )
    .bind(project)
    .bind(&list.name)
    .bind(to_json(list))
    .execute(db)
    .await?;
    Ok(())
}

pub async fn remove_list(db: &mut Connection, project: ProjectId, name: &str) -> Result<()> {
    sqlx::query("DELETE FROM skip_lists WHERE project_id = $1 AND name = $2")
        .bind(project)
        .bind(name)
        .execute(db)
        .await?;
    Ok(())
}
