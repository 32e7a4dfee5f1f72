//! Browsers that have signed in. Only the hash of a session's secret is kept.

use sqlx::FromRow;
use time::OffsetDateTime;

use super::{Connection, Result};

/// Who a session belongs to. Exactly one of `token_id`, `admin_proof` and `person` is set.
#[derive(Default, FromRow)]
pub struct SessionRow {
    pub token_id: Option<i32>,
    pub admin_proof: Option<Vec<u8>>,
    pub person: Option<String>,
    pub email: Option<String>,
    pub groups: Vec<String>,
    /// True for a sign-in link, which only [`take_link`] returns.
    pub is_link: bool,
}

pub async fn add(
    db: &mut Connection,
    hash: &[u8],
    row: &SessionRow,
    expires: OffsetDateTime,
) -> Result<()> {
    sqlx::query(
        "INSERT INTO _sessions
             (hash, token_id, admin_proof, person, email, groups, is_link, expires_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
    )
    .bind(hash)
    .bind(row.token_id)
    .bind(&row.admin_proof)
    .bind(&row.person)
    .bind(&row.email)
    .bind(&row.groups)
    .bind(row.is_link)
    .bind(expires)
    .execute(db)
    .await?;
    Ok(())
}

/// Returns the session whose secret has this hash, unless it has expired.
pub async fn find(
    db: &mut Connection,
    hash: &[u8],
    now: OffsetDateTime,
) -> Result<Option<SessionRow>> {
    let row = sqlx::query_as(
        "SELECT *
         FROM _sessions
         WHERE hash = $1 AND expires_at > $2 AND NOT is_link",
    )
    .bind(hash)
    .bind(now)
    .fetch_optional(db)
    .await?;
    Ok(row)
}

/// Deletes the sign-in link whose secret has this hash, and returns it unless it has expired.
pub async fn take_link(
    db: &mut Connection,
    hash: &[u8],
    now: OffsetDateTime,
) -> Result<Option<SessionRow>> {
    let row = sqlx::query_as(
        "DELETE FROM _sessions
         WHERE hash = $1 AND expires_at > $2 AND is_link
         RETURNING *",
    )
    .bind(hash)
    .bind(now)
    .fetch_optional(db)
    .await?;
    Ok(row)
}

/// Deletes the session, and also every session that has expired.
pub async fn remove(db: &mut Connection, hash: &[u8], now: OffsetDateTime) -> Result<()> {
    sqlx::query("DELETE FROM _sessions WHERE hash = $1 OR expires_at <= $2")
        .bind(hash)
        .bind(now)
        .execute(db)
        .await?;
    Ok(())
}
