//! The writes that a client may send again.

use std::time::Duration;

use serde_json::Value;

use super::{Connection, Result};

/// Returns the outcome of the write with this digest, unless it has expired.
pub async fn find(db: &mut Connection, digest: &[u8]) -> Result<Option<Value>> {
    let outcome = sqlx::query_scalar(
        "SELECT outcome
         FROM _recent_writes
         WHERE digest = $1 AND expires_at > now()",
    )
    .bind(digest)
    .fetch_optional(db)
    .await?;
    Ok(outcome)
}

/// Stores a write's outcome. Returns false if one with this digest is stored and has not expired.
pub async fn add(
    db: &mut Connection,
    digest: &[u8],
    outcome: &Value,
    kept_for: Duration,
) -> Result<bool> {
    let inserted = sqlx::query(
        "INSERT INTO _recent_writes (digest, outcome, made_at, expires_at)
         VALUES ($1, $2, clock_timestamp(), clock_timestamp() + $3)
         ON CONFLICT (digest) DO UPDATE
         SET outcome = $2, made_at = excluded.made_at, expires_at = excluded.expires_at
         WHERE _recent_writes.expires_at <= clock_timestamp()",
    )
    .bind(digest)
    .bind(outcome)
    .bind(kept_for)
    .execute(db)
    .await?;
    Ok(inserted.rows_affected() > 0)
}

pub async fn delete_expired(db: &mut Connection) -> Result<()> {
    sqlx::query("DELETE FROM _recent_writes WHERE expires_at <= now()")
        .execute(db)
        .await?;
    Ok(())
}
