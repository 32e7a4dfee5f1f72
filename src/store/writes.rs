//! The writes that a client may send again.

use std::time::Duration;

use serde_json::Value;

use super::{Connection, Result};

/// The write's outcome, and how long ago it was made.
pub async fn find(db: &mut Connection, digest: &[u8]) -> Result<Option<(Value, Duration)>> {
    let query = sqlx::query_as(
        "SELECT outcome, extract(epoch FROM now() - made_at)::float8 FROM _recent_writes
         WHERE digest = $1 AND expires_at > now()",
    );
    let row: Option<(Value, f64)> = query.bind(digest).fetch_optional(db).await?;
    Ok(row.map(|(outcome, seconds)| {
        (
            outcome,
            Duration::try_from_secs_f64(seconds).unwrap_or_default(),
        )
    }))
}

/// False if it is there already.
pub async fn add(
    db: &mut Connection,
    digest: &[u8],
    outcome: &Value,
    kept_for: Duration,
) -> Result<bool> {
    let query = sqlx::query(
        "INSERT INTO _recent_writes VALUES ($1, $2, clock_timestamp(), clock_timestamp() + $3)
         ON CONFLICT (digest) DO UPDATE SET outcome = $2, made_at = excluded.made_at, expires_at = excluded.expires_at
         WHERE _recent_writes.expires_at <= clock_timestamp()",
    );
    Ok(query
        .bind(digest)
        .bind(outcome)
        .bind(kept_for)
        .execute(db)
        .await?
        .rows_affected()
        > 0)
}

pub async fn delete(db: &mut Connection, digest: &[u8]) -> Result<()> {
    sqlx::query("DELETE FROM _recent_writes WHERE digest = $1")
        .bind(digest)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn delete_expired(db: &mut Connection) -> Result<()> {
    sqlx::query("DELETE FROM _recent_writes WHERE expires_at <= now()")
        .execute(db)
        .await?;
    Ok(())
}
