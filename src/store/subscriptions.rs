//! Subscriptions and their deliveries.
//!
//! Their times come from the database's clock, like those of the job queue.

use std::time::Duration;

use sqlx::FromRow;
use time::OffsetDateTime;

use super::{Connection, Result, to_json};
use crate::parity::ProjectId;
use crate::report::events::{Delivery, Event, SubscriptionSettings};

/// A subscription that only this server may send for, until its lease ends.
#[derive(FromRow)]
pub struct Claimed {
    /// The project's name.
    pub project: String,
    pub settings: SubscriptionSettings,
    /// How many attempts in a row have failed.
    pub failures: i32,
}

/// A delivery that has yet to be sent.
#[derive(FromRow)]
pub struct Waiting {
    pub id: i64,
    pub event_id: i64,
    pub event: Event,
}

/// Stores a subscription, and returns its id.
pub async fn add(
    db: &mut Connection,
    project: ProjectId,
    settings: &SubscriptionSettings,
) -> Result<i64> {
    let id = sqlx::query_scalar(
        "INSERT INTO subscriptions (project_id, settings)
         VALUES ($1, $2)
         RETURNING id",
    )
    .bind(project)
    .bind(to_json(settings))
    .fetch_one(db)
    .await?;
    Ok(id)
}

/// Returns the project's subscriptions with their ids, oldest first.
pub async fn list(
    db: &mut Connection,
    project: ProjectId,
) -> Result<Vec<(i64, SubscriptionSettings)>> {
    let subscriptions = sqlx::query_as(
        "SELECT id, settings
         FROM subscriptions
         WHERE project_id = $1
         ORDER BY id",
    )
    .bind(project)
    .fetch_all(db)
    .await?;
    Ok(subscriptions)
}

/// Deletes a subscription and its deliveries.
pub async fn remove(db: &mut Connection, id: i64) -> Result<()> {
    sqlx::query("DELETE FROM subscriptions WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

/// Adds a waiting delivery, and returns its id. Returns None if the subscription has been removed.
///
/// If `content` is given, it is sent in place of the event's own content.
pub async fn add_delivery(
    db: &mut Connection,
    subscription: i64,
    event: i64,
    content: Option<&Event>,
) -> Result<Option<i64>> {
    let id = sqlx::query_scalar(
        "INSERT INTO deliveries (subscription_id, event_id, content)
         SELECT id, $2, $3
         FROM subscriptions
         WHERE id = $1
         FOR KEY SHARE
         RETURNING id",
    )
    .bind(subscription)
    .bind(event)
    .bind(content.map(to_json))
    .fetch_optional(db)
    .await?;
    Ok(id)
}

/// Keeps other servers from sending for the subscription until `lease` has passed.
///
/// Returns None if the subscription is paused, claimed by another server, or removed.
pub async fn claim(db: &mut Connection, id: i64, lease: Duration) -> Result<Option<Claimed>> {
    let claimed = sqlx::query_as(
        "UPDATE subscriptions
         SET not_before = now() + make_interval(secs => $2)
         WHERE id = $1 AND not_before <= now()
         RETURNING settings, failures,
             (SELECT name FROM projects WHERE projects.id = project_id) AS project",
    )
    .bind(id)
    .bind(lease.as_secs_f64())
    .fetch_optional(db)
    .await?;
    Ok(claimed)
}

/// Ends a claim. Nothing is sent for the subscription until `pause` has passed.
pub async fn pause(db: &mut Connection, id: i64, pause: Duration, failures: i32) -> Result<()> {
    sqlx::query(
        "UPDATE subscriptions
         SET not_before = now() + make_interval(secs => $2), failures = $3
         WHERE id = $1",
    )
    .bind(id)
    .bind(pause.as_secs_f64())
    .bind(failures)
    .execute(db)
    .await?;
    Ok(())
}

/// Returns up to `limit` of the subscription's waiting deliveries, oldest first.
pub async fn waiting(db: &mut Connection, subscription: i64, limit: i64) -> Result<Vec<Waiting>> {
    let deliveries = sqlx::query_as(
        "SELECT deliveries.id, event_id, coalesce(deliveries.content, events.content) AS event
         FROM deliveries
         JOIN events ON events.id = event_id
         WHERE subscription_id = $1 AND state = 'waiting'
         ORDER BY deliveries.id
         LIMIT $2",
    )
    .bind(subscription)
    .bind(limit)
    .fetch_all(db)
    .await?;
    Ok(deliveries)
}

/// An event in the form in which one subscription got it, or is about to.
#[derive(FromRow)]
pub struct Told {
    pub subscription: i64,
    pub event_id: i64,
    pub event: Event,
}

/// Returns the last that each subscription was told under this key, by any event that had it.
pub async fn last_told(db: &mut Connection, project: ProjectId, key: &str) -> Result<Vec<Told>> {
    let told = sqlx::query_as(
        "SELECT DISTINCT ON (subscription_id) subscription_id AS subscription, event_id,
             coalesce(deliveries.content, events.content) AS event
         FROM deliveries
         JOIN events ON events.id = event_id
         WHERE project_id = $1 AND split_part(key, '#', 1) = $2 AND state <> 'failed'
         ORDER BY subscription_id, deliveries.id DESC",
    )
    .bind(project)
    .bind(key)
    .fetch_all(db)
    .await?;
    Ok(told)
}

/// Records an attempt to send the deliveries.
///
/// Without an error, they are delivered. With one, they keep waiting, unless `is_final` is set.
pub async fn record_attempt(
    db: &mut Connection,
    deliveries: &[i64],
    error: Option<&str>,
    is_final: bool,
) -> Result<()> {
    sqlx::query(
        "UPDATE deliveries
         SET attempts = attempts + 1,
             tried_at = now(),
             error = $2,
             state = CASE WHEN $2 IS NULL THEN 'delivered' WHEN $3 THEN 'failed' ELSE state END
         WHERE id = ANY($1)",
    )
    .bind(deliveries)
    .bind(error)
    .bind(is_final)
    .execute(db)
    .await?;
    Ok(())
}

/// Marks the subscription's deliveries that have waited for a day as failed.
pub async fn give_up_old(db: &mut Connection, subscription: i64, error: &str) -> Result<()> {
    sqlx::query(
        "UPDATE deliveries
         SET state = 'failed', error = $2
         WHERE subscription_id = $1
             AND state = 'waiting'
             AND created_at < now() - interval '1 day'",
    )
    .bind(subscription)
    .bind(error)
    .execute(db)
    .await?;
    Ok(())
}

/// Returns how many messages the subscription has been sent in the last three hours.
pub async fn recent_messages(db: &mut Connection, subscription: i64) -> Result<i64> {
    // The deliveries that went out in one message have the same time.
    let count = sqlx::query_scalar(
        "SELECT count(DISTINCT tried_at)
         FROM deliveries
         JOIN events ON events.id = event_id
         WHERE subscription_id = $1
             AND state = 'delivered'
             AND type <> 'test'
             AND tried_at > now() - interval '3 hours'",
    )
    .bind(subscription)
    .fetch_one(db)
    .await?;
    Ok(count)
}

/// Returns the id of each subscription that has something to send, and when to send it.
///
/// If `subscription` is given, only that one is considered.
pub async fn due(
    db: &mut Connection,
    subscription: Option<i64>,
) -> Result<Vec<(i64, OffsetDateTime)>> {
    // Messages to people wait a moment, so that events which come together share one.
    let due = sqlx::query_as(
        "SELECT subscriptions.id,
             greatest(
                 not_before,
                 min(deliveries.created_at) + CASE
                     WHEN settings ->> 'kind' = 'webhook' THEN interval '0'
                     ELSE interval '3 seconds'
                 END
             )
         FROM subscriptions
         JOIN deliveries ON subscription_id = subscriptions.id
         WHERE state = 'waiting' AND ($1::bigint IS NULL OR subscriptions.id = $1)
         GROUP BY subscriptions.id",
    )
    .bind(subscription)
    .fetch_all(db)
    .await?;
    Ok(due)
}

#[derive(FromRow)]
struct DeliveryRow {
    event_id: i64,
    title: String,
    state: String,
    attempts: i32,
    error: Option<String>,
    tried_at: Option<OffsetDateTime>,
}

impl From<DeliveryRow> for Delivery {
    fn from(row: DeliveryRow) -> Self {
        Self {
            event: row.event_id,
            title: row.title,
            state: row.state,
            attempts: row.attempts,
            error: row.error,
            tried_at: row.tried_at,
        }
    }
}

/// Returns up to `limit` of the subscription's deliveries, newest first.
pub async fn deliveries(
    db: &mut Connection,
    subscription: i64,
    limit: i64,
) -> Result<Vec<Delivery>> {
    let rows: Vec<DeliveryRow> = sqlx::query_as(
        "SELECT event_id, state, attempts, error, tried_at,
             coalesce(deliveries.content, events.content) ->> 'title' AS title
         FROM deliveries
         JOIN events ON events.id = event_id
         WHERE subscription_id = $1
         ORDER BY deliveries.id DESC
         LIMIT $2",
    )
    .bind(subscription)
    .bind(limit)
    .fetch_all(db)
    .await?;
    Ok(rows.into_iter().map(Delivery::from).collect())
}

pub async fn delete_old_deliveries(db: &mut Connection) -> Result<()> {
    sqlx::query("DELETE FROM deliveries WHERE created_at < now() - interval '90 days'")
        .execute(db)
        .await?;
    Ok(())
}
