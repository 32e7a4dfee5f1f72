//! What people say about gaps outside the rules file: triage notes and skip lists.

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::{Connection, Result, json, optional_json, to_json};
use crate::parity::Stamp;
use crate::parity::ledger::annotations::{Note, NoteBody, PushedList};
use crate::report::admin::ProjectId;

/// Tells every server that notes or lists changed. Takes the project's lock, as [`super::projects::touch`] does.
pub async fn touch(db: &mut Connection, project: ProjectId) -> Result<()> {
    let query = sqlx::query(
        "UPDATE projects SET revision = revision + 1, ledger_revision = revision + 1 WHERE id = $1",
    );
    query.bind(project).execute(db).await?;
    Ok(())
}

/// Newest first, withdrawn ones too.
pub async fn notes(db: &mut Connection, project: ProjectId) -> Result<Vec<Note>> {
    let query = sqlx::query(
        "SELECT id, note, stamp, withdrawn FROM notes WHERE project_id = $1 ORDER BY id DESC",
    );
    let read = |row: &PgRow| {
        let withdrawn = optional_json(row, "withdrawn")?;
        Ok(Note {
            id: row.try_get("id")?,
            body: json(row, "note")?,
            created: json(row, "stamp")?,
            withdrawn,
        })
    };
    query
        .bind(project)
        .fetch_all(db)
        .await?
        .iter()
        .map(read)
        .collect()
}

pub async fn add_note(
    db: &mut Connection,
    project: ProjectId,
    body: &NoteBody,
    stamp: &Stamp,
) -> Result<i64> {
    let query = sqlx::query_scalar(
        "INSERT INTO notes (project_id, note, stamp) VALUES ($1, $2, $3) RETURNING id",
    );
    Ok(query
        .bind(project)
        .bind(to_json(body))
        .bind(to_json(stamp))
        .fetch_one(db)
        .await?)
}

pub async fn rewrite_note(db: &mut Connection, note: i64, body: &NoteBody) -> Result<()> {
    sqlx::query("UPDATE notes SET note = $2 WHERE id = $1")
        .bind(note)
        .bind(to_json(body))
        .execute(db)
        .await?;
    Ok(())
}

pub async fn withdraw_note(
    db: &mut Connection,
    project: ProjectId,
    note: i64,
    stamp: &Stamp,
) -> Result<()> {
    let query = sqlx::query(
        "UPDATE notes SET withdrawn = coalesce(withdrawn, $3) WHERE project_id = $1 AND id = $2",
    );
    query
        .bind(project)
        .bind(note)
        .bind(to_json(stamp))
        .execute(db)
        .await?;
    Ok(())
}

/// By name.
pub async fn lists(db: &mut Connection, project: ProjectId) -> Result<Vec<PushedList>> {
    let query = sqlx::query("SELECT list FROM skip_lists WHERE project_id = $1 ORDER BY name");
    query
        .bind(project)
        .fetch_all(db)
        .await?
        .iter()
        .map(|row| json(row, "list"))
        .collect()
}

pub async fn put_list(db: &mut Connection, project: ProjectId, list: &PushedList) -> Result<()> {
    let query = sqlx::query(
        "INSERT INTO skip_lists VALUES ($1, $2, $3) ON CONFLICT (project_id, name) DO UPDATE SET list = $3",
    );
    query
        .bind(project)
        .bind(&list.name)
        .bind(to_json(list))
        .execute(db)
        .await?;
    Ok(())
}

pub async fn remove_list(db: &mut Connection, project: ProjectId, name: &str) -> Result<()> {
    let query = sqlx::query("DELETE FROM skip_lists WHERE project_id = $1 AND name = $2");
    query.bind(project).bind(name).execute(db).await?;
    Ok(())
}
