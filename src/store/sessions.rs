//! Browsers that have signed in. Only the hash of a session's secret is kept.

use time::OffsetDateTime;

use super::{Connection, Result};

/// It has one of a token, the admin's proof and an email address.
#[derive(Default)]
pub struct SessionRow {
    pub token_id: Option<i32>,
    pub admin_proof: Option<Vec<u8>>,
    pub email: Option<String>,
    pub groups: Vec<String>,
}

pub async fn add(
    db: &mut Connection,
    hash: &[u8],
    row: &SessionRow,
    expires: OffsetDateTime,
) -> Result<()> {
    let query = sqlx::query("INSERT INTO _sessions VALUES ($1, $2, $3, $4, $5, $6)").bind(hash);
    query
        .bind(row.token_id)
        .bind(&row.admin_proof)
        .bind(&row.email)
        .bind(&row.groups)
        .bind(expires)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn find(
    db: &mut Connection,
    hash: &[u8],
    now: OffsetDateTime,
) -> Result<Option<SessionRow>> {
    let query = sqlx::query_as(
        "SELECT token_id, admin_proof, email, groups FROM _sessions WHERE hash = $1 AND expires_at > $2",
    );
    let row = query.bind(hash).bind(now).fetch_optional(db).await?;
    Ok(
        row.map(|(token_id, admin_proof, email, groups)| SessionRow {
            token_id,
            admin_proof,
            email,
            groups,
        }),
    )
}

/// With those that have expired.
pub async fn remove(db: &mut Connection, hash: &[u8], now: OffsetDateTime) -> Result<()> {
    sqlx::query("DELETE FROM _sessions WHERE hash = $1 OR expires_at <= $2")
        .bind(hash)
        .bind(now)
        .execute(db)
        .await?;
    Ok(())
}
