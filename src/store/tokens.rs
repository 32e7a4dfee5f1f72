//! Tokens. Only the hash of a token's secret is kept.

use sqlx::FromRow;
use time::OffsetDateTime;

use super::{Connection, Result};
use crate::parity::ProjectId;
use crate::report::admin::{Scope, Token};

#[derive(FromRow)]
struct TokenRow {
    id: i32,
    project_id: Option<ProjectId>,
    name: String,
    scope: Scope,
    hint: String,
    created_at: OffsetDateTime,
    revoked_at: Option<OffsetDateTime>,
}

impl From<TokenRow> for Token {
    fn from(row: TokenRow) -> Self {
        Self {
            token_id: row.id,
            project_id: row.project_id,
            name: row.name,
            scope: row.scope,
            hint: row.hint,
            created_at: row.created_at,
            revoked_at: row.revoked_at,
        }
    }
}

/// Stores a new token. Returns None if it is an admin token, and there is one already.
pub async fn create(
    db: &mut Connection,
    project: Option<ProjectId>,
    name: &str,
    scope: Scope,
    hash: &[u8],
    hint: &str,
    now: OffsetDateTime,
) -> Result<Option<Token>> {
    let row: Option<TokenRow> = sqlx::query_as(
        "INSERT INTO tokens (project_id, name, scope, hash, hint, created_at)
         VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT DO NOTHING
         RETURNING *",
    )
    .bind(project)
    .bind(name)
    .bind(scope.to_string())
    .bind(hash)
    .bind(hint)
    .bind(now)
    .fetch_optional(db)
    .await?;
    Ok(row.map(Token::from))
}

/// Gives a token a new secret. Returns None if the token has been revoked.
pub async fn replace_secret(
    db: &mut Connection,
    id: i32,
    hash: &[u8],
    hint: &str,
) -> Result<Option<Token>> {
    let row: Option<TokenRow> = sqlx::query_as(
        "UPDATE tokens
         SET hash = $2, hint = $3
         WHERE id = $1 AND revoked_at IS NULL
         RETURNING *",
    )
    .bind(id)
    .bind(hash)
    .bind(hint)
    .fetch_optional(db)
    .await?;
    Ok(row.map(Token::from))
}

/// Returns the token whose secret has this hash, unless it has been revoked.
pub async fn find_live(db: &mut Connection, hash: &[u8]) -> Result<Option<Token>> {
    let row: Option<TokenRow> =
        sqlx::query_as("SELECT * FROM tokens WHERE hash = $1 AND revoked_at IS NULL")
            .bind(hash)
            .fetch_optional(db)
            .await?;
    Ok(row.map(Token::from))
}

/// Returns the token with this id, unless it has been revoked.
pub async fn live(db: &mut Connection, id: i32) -> Result<Option<Token>> {
    let row: Option<TokenRow> =
        sqlx::query_as("SELECT * FROM tokens WHERE id = $1 AND revoked_at IS NULL")
            .bind(id)
            .fetch_optional(db)
            .await?;
    Ok(row.map(Token::from))
}

/// Returns the project's tokens, including revoked ones, oldest first.
pub async fn list(db: &mut Connection, project: ProjectId) -> Result<Vec<Token>> {
    let rows: Vec<TokenRow> =
        sqlx::query_as("SELECT * FROM tokens WHERE project_id = $1 ORDER BY id")
            .bind(project)
            .fetch_all(db)
            .await?;
    Ok(rows.into_iter().map(Token::from).collect())
}

/// Revokes a token by its name or id, and returns it. Returns None if no live token matches.
///
/// Of several tokens with that name it takes the oldest, which is the one that a rotation replaces.
pub async fn revoke(
    db: &mut Connection,
    project: ProjectId,
    name_or_id: &str,
    now: OffsetDateTime,
) -> Result<Option<Token>> {
    let row: Option<TokenRow> = sqlx::query_as(
        "UPDATE tokens
         SET revoked_at = $3
         WHERE id = (
             SELECT id
             FROM tokens
             WHERE project_id = $1 AND revoked_at IS NULL AND $2 IN (name, id::text)
             ORDER BY name = $2 DESC, id
             LIMIT 1
         )
         RETURNING *",
    )
    .bind(project)
    .bind(name_or_id)
    .bind(now)
    .fetch_optional(db)
    .await?;
    Ok(row.map(Token::from))
}
