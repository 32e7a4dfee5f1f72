//! Tokens, of which only hashes are kept.

use sqlx::Row;
use sqlx::postgres::PgRow;
use time::OffsetDateTime;

use super::{Connection, Error, Result};
use crate::report::admin::{ProjectId, Scope, Token};

fn read(row: PgRow) -> Result<Token> {
    Ok(Token {
        token_id: row.try_get("id")?,
        project_id: row.try_get("project_id")?,
        name: row.try_get("name")?,
        scope: row
            .try_get::<&str, _>("scope")?
            .parse()
            .map_err(Error::damaged)?,
        hint: row.try_get("hint")?,
        created_at: row.try_get("created_at")?,
        revoked_at: row.try_get("revoked_at")?,
    })
}

/// None for a second admin token.
pub async fn create(
    db: &mut Connection,
    project: Option<ProjectId>,
    name: &str,
    scope: Scope,
    hash: &[u8],
    hint: &str,
    now: OffsetDateTime,
) -> Result<Option<Token>> {
    let query = sqlx::query(
        "INSERT INTO tokens (project_id, name, scope, hash, hint, created_at) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT DO NOTHING RETURNING *",
    );
    let query = query
        .bind(project)
        .bind(name)
        .bind(scope.to_string())
        .bind(hash)
        .bind(hint)
        .bind(now);
    query.fetch_optional(db).await?.map(read).transpose()
}

/// None if it was revoked.
pub async fn replace_secret(
    db: &mut Connection,
    id: i32,
    hash: &[u8],
    hint: &str,
) -> Result<Option<Token>> {
    let query = sqlx::query(
        "UPDATE tokens SET hash = $2, hint = $3 WHERE id = $1 AND revoked_at IS NULL RETURNING *",
    );
    query
        .bind(id)
        .bind(hash)
        .bind(hint)
        .fetch_optional(db)
        .await?
        .map(read)
        .transpose()
}

pub async fn find_live(db: &mut Connection, hash: &[u8]) -> Result<Option<Token>> {
    let query = sqlx::query("SELECT * FROM tokens WHERE hash = $1 AND revoked_at IS NULL");
    query
        .bind(hash)
        .fetch_optional(db)
        .await?
        .map(read)
        .transpose()
}

pub async fn live(db: &mut Connection, id: i32) -> Result<Option<Token>> {
    let query = sqlx::query("SELECT * FROM tokens WHERE id = $1 AND revoked_at IS NULL");
    query
        .bind(id)
        .fetch_optional(db)
        .await?
        .map(read)
        .transpose()
}

pub async fn list(db: &mut Connection, project: ProjectId) -> Result<Vec<Token>> {
    let query = sqlx::query("SELECT * FROM tokens WHERE project_id = $1 ORDER BY id");
    query
        .bind(project)
        .fetch_all(db)
        .await?
        .into_iter()
        .map(read)
        .collect()
}

/// By its id, or the oldest live one of that name, which is the one that a rotation replaces.
pub async fn revoke(
    db: &mut Connection,
    project: ProjectId,
    token: &str,
    at: OffsetDateTime,
) -> Result<Option<Token>> {
    let query = sqlx::query(
        "UPDATE tokens SET revoked_at = $3 WHERE id = (
             SELECT id FROM tokens WHERE project_id = $1 AND revoked_at IS NULL AND $2 IN (name, id::text)
             ORDER BY name = $2 DESC, id LIMIT 1
         ) RETURNING *",
    );
    query
        .bind(project)
        .bind(token)
        .bind(at)
        .fetch_optional(db)
        .await?
        .map(read)
        .transpose()
}
