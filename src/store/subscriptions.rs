//! Subscriptions, and each one's deliveries. Their times are the database's, like those of the queue.

use std::time::Duration;

use sqlx::Row;
use sqlx::postgres::PgRow;
use time::OffsetDateTime;

use super::{Connection, Result, json, to_json};
use crate::report::admin::ProjectId;
use crate::report::events::{Delivery, Event, SubscriptionSettings};

pub struct Claimed {
    pub project: String,
    pub settings: SubscriptionSettings,
    /// In a row.
    pub failures: i32,
}

pub struct Waiting {
    pub id: i64,
    pub event_id: i64,
    pub event: Event,
}

pub async fn add(
    db: &mut Connection,
    project: ProjectId,
    settings: &SubscriptionSettings,
) -> Result<i64> {
    let query = sqlx::query_scalar(
        "INSERT INTO subscriptions (project_id, settings) VALUES ($1, $2) RETURNING id",
    );
    Ok(query
        .bind(project)
        .bind(to_json(settings))
        .fetch_one(db)
        .await?)
}

/// Oldest first.
pub async fn list(
    db: &mut Connection,
    project: ProjectId,
) -> Result<Vec<(i64, SubscriptionSettings)>> {
    let query =
        sqlx::query("SELECT id, settings FROM subscriptions WHERE project_id = $1 ORDER BY id");
    let read = |row: &PgRow| Ok((row.try_get("id")?, json(row, "settings")?));
    query
        .bind(project)
        .fetch_all(db)
        .await?
        .iter()
        .map(read)
        .collect()
}

/// With its deliveries.
pub async fn remove(db: &mut Connection, id: i64) -> Result<()> {
    sqlx::query("DELETE FROM subscriptions WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

/// None if the subscription has been removed. `own` replaces the event's content.
pub async fn add_delivery(
    db: &mut Connection,
    subscription: i64,
    event: i64,
    own: Option<&Event>,
) -> Result<Option<i64>> {
    let query = sqlx::query_scalar(
        "INSERT INTO deliveries (subscription_id, event_id, content)
         SELECT id, $2, $3 FROM subscriptions WHERE id = $1 FOR KEY SHARE RETURNING id",
    );
    Ok(query
        .bind(subscription)
        .bind(event)
        .bind(own.map(to_json))
        .fetch_optional(db)
        .await?)
}

/// Keeps other servers from sending for the subscription for so long. None if it is not due.
pub async fn claim(db: &mut Connection, id: i64, lease: Duration) -> Result<Option<Claimed>> {
    let query = sqlx::query(
        "UPDATE subscriptions SET not_before = now() + make_interval(secs => $2) WHERE id = $1 AND not_before <= now()
         RETURNING settings, failures, (SELECT name FROM projects WHERE projects.id = project_id)",
    );
    let read = |row: PgRow| {
        Ok(Claimed {
            project: row.try_get("name")?,
            settings: json(&row, "settings")?,
            failures: row.try_get("failures")?,
        })
    };
    query
        .bind(id)
        .bind(lease.as_secs_f64())
        .fetch_optional(db)
        .await?
        .map(read)
        .transpose()
}

/// Ends a claim.
pub async fn pause(db: &mut Connection, id: i64, pause: Duration, failures: i32) -> Result<()> {
    let query = sqlx::query(
        "UPDATE subscriptions SET not_before = now() + make_interval(secs => $2), failures = $3 WHERE id = $1",
    );
    query
        .bind(id)
        .bind(pause.as_secs_f64())
        .bind(failures)
        .execute(db)
        .await?;
    Ok(())
}

/// Oldest first.
pub async fn waiting(db: &mut Connection, subscription: i64, most: i64) -> Result<Vec<Waiting>> {
    let query = sqlx::query(
        "SELECT deliveries.id, event_id, coalesce(deliveries.content, events.content) AS content
         FROM deliveries JOIN events ON events.id = event_id
         WHERE subscription_id = $1 AND state = 'waiting' ORDER BY deliveries.id LIMIT $2",
    );
    let read = |row: &PgRow| {
        Ok(Waiting {
            id: row.try_get("id")?,
            event_id: row.try_get("event_id")?,
            event: json(row, "content")?,
        })
    };
    query
        .bind(subscription)
        .bind(most)
        .fetch_all(db)
        .await?
        .iter()
        .map(read)
        .collect()
}

/// Records an attempt. Without an error they were delivered.
pub async fn tried(
    db: &mut Connection,
    deliveries: &[i64],
    error: Option<&str>,
    is_final: bool,
) -> Result<()> {
    let query = sqlx::query(
        "UPDATE deliveries SET attempts = attempts + 1, tried_at = now(), error = $2,
             state = CASE WHEN $2 IS NULL THEN 'delivered' WHEN $3 THEN 'failed' ELSE state END
         WHERE id = ANY($1)",
    );
    query
        .bind(deliveries)
        .bind(error)
        .bind(is_final)
        .execute(db)
        .await?;
    Ok(())
}

/// Gives up on what has waited for a day.
pub async fn give_up_old(db: &mut Connection, subscription: i64, error: &str) -> Result<()> {
    let query = sqlx::query(
        "UPDATE deliveries SET state = 'failed', error = $2
         WHERE subscription_id = $1 AND state = 'waiting' AND created_at < now() - interval '1 day'",
    );
    query.bind(subscription).bind(error).execute(db).await?;
    Ok(())
}

/// How many messages it has had in the last three hours. The deliveries of one message share a time.
pub async fn recent_messages(db: &mut Connection, subscription: i64) -> Result<i64> {
    let query = sqlx::query_scalar(
        "SELECT count(DISTINCT tried_at) FROM deliveries JOIN events ON events.id = event_id
         WHERE subscription_id = $1 AND state = 'delivered' AND type <> 'test' AND tried_at > now() - interval '3 hours'",
    );
    Ok(query.bind(subscription).fetch_one(db).await?)
}

/// When to send next, for each subscription with something to send, or for one. Events that come together get a moment
/// to gather.
pub async fn due(
    db: &mut Connection,
    subscription: Option<i64>,
) -> Result<Vec<(i64, OffsetDateTime)>> {
    let query = sqlx::query_as(
        "SELECT subscriptions.id, greatest(not_before, min(deliveries.created_at)
             + CASE WHEN settings ->> 'kind' = 'webhook' THEN interval '0' ELSE interval '3 seconds' END)
         FROM subscriptions JOIN deliveries ON subscription_id = subscriptions.id
         WHERE state = 'waiting' AND ($1::bigint IS NULL OR subscriptions.id = $1)
         GROUP BY subscriptions.id",
    );
    Ok(query.bind(subscription).fetch_all(db).await?)
}

/// Newest first.
pub async fn deliveries(
    db: &mut Connection,
    subscription: i64,
    most: i64,
) -> Result<Vec<Delivery>> {
    let query = sqlx::query_as(
        "SELECT event_id, coalesce(deliveries.content, events.content) ->> 'title', state, attempts, error, tried_at
         FROM deliveries JOIN events ON events.id = event_id
         WHERE subscription_id = $1 ORDER BY deliveries.id DESC LIMIT $2",
    );
    let rows = query
        .bind(subscription)
        .bind(most)
        .fetch_all(db)
        .await?
        .into_iter();
    Ok(rows
        .map(
            |(event, title, state, attempts, error, tried_at)| Delivery {
                event,
                title,
                state,
                attempts,
                error,
                tried_at,
            },
        )
        .collect())
}

pub async fn delete_old_deliveries(db: &mut Connection) -> Result<()> {
    sqlx::query("DELETE FROM deliveries WHERE created_at < now() - interval '90 days'")
        .execute(db)
        .await?;
    Ok(())
}
