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

/// Returns the id of the admin token that the first start generated, if it did.
pub async fn generated_admin_id(db: &mut Connection) -> Result<Option<i32>> {
    let query = sqlx::query_scalar("SELECT id FROM tokens WHERE scope = 'admin'");
    Ok(query.fetch_optional(db).await?)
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

/// Revokes those of these tokens that are live.
pub async fn revoke(db: &mut Connection, ids: &[i32], now: OffsetDateTime) -> Result<()> {
    sqlx::query("UPDATE tokens SET revoked_at = $2 WHERE id = ANY($1) AND revoked_at IS NULL")
        .bind(ids)
        .bind(now)
        .execute(db)
        .await?;
    Ok(())
}
