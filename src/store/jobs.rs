//! The queue of background work, which is graphile_worker's, and the locks by which servers share one piece of work.

use std::time::Duration;

use graphile_worker::{TaskHandler, WorkerOptions, WorkerUtils};
use sqlx::types::Json;

use super::{Connection, Db, Error, Result};

pub(super) const SCHEMA: &str = "onpar_queue";
const POLL: Duration = Duration::from_millis(200);
/// A server that misses three heartbeats loses its jobs to the others.
const HEARTBEAT: Duration = Duration::from_secs(3);

pub(super) async fn migrate(db: &Db) -> Result<()> {
    WorkerUtils::new(db.0.clone(), SCHEMA)
        .migrate()
        .await
        .map_err(|error| Error::Migration(error.into()))
}

/// A worker that runs so many jobs at a time. When it is dropped, it hands its job back.
pub fn worker(db: &Db, at_once: usize) -> WorkerOptions {
    WorkerOptions::default()
        .pg_pool(db.0.clone())
        .schema(SCHEMA)
        .concurrency(at_once)
        // Each of them polls.
        .poll_interval(POLL * at_once.div_ceil(2) as u32)
        // Most jobs begin after a delay, so a notification would come too early.
        .use_notification_delivery(false)
        .heartbeat_interval(HEARTBEAT)
        .sweep_interval(HEARTBEAT)
        .sweep_threshold(HEARTBEAT * 3)
        .recovery_delay(Duration::ZERO)
        .listen_os_shutdown_signals(false)
        .shutdown_grace_period(Duration::ZERO)
        .shutdown_interrupted_job_retry_delay(Duration::ZERO)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// Unless a job with this key is waiting for a later time.
    Now,
    /// When no job with this key has been added for a second, or after 30 seconds at the latest.
    AfterPause,
}

/// Replaces a waiting job with this key. A running one goes on, and leaves any retry to the new one.
pub async fn add<J: TaskHandler>(
    db: &mut Connection,
    key: &str,
    job: &J,
    start: Start,
) -> Result<()> {
    let query = sqlx::query(
        "SELECT FROM onpar_queue.add_job($1, $2::json, job_key => $3,
             job_key_mode => CASE WHEN $4 THEN 'replace' ELSE 'preserve_run_at' END,
             run_at => CASE WHEN $4 THEN least(
                 clock_timestamp() + interval '1 second',
                 (SELECT created_at + interval '30 seconds' FROM onpar_queue.jobs WHERE key = $3 AND locked_at IS NULL)
             ) END)",
    );
    query
        .bind(J::IDENTIFIER)
        .bind(Json(job))
        .bind(key)
        .bind(start == Start::AfterPause)
        .execute(db)
        .await?;
    Ok(())
}

/// Like [`add`], for a job that starts at a given time.
pub async fn add_at<J: TaskHandler>(
    db: &mut Connection,
    key: &str,
    job: &J,
    time: time::OffsetDateTime,
) -> Result<()> {
    let query =
        sqlx::query("SELECT FROM onpar_queue.add_job($1, $2::json, job_key => $3, run_at => $4)");
    query
        .bind(J::IDENTIFIER)
        .bind(Json(job))
        .bind(key)
        .bind(time)
        .execute(db)
        .await?;
    Ok(())
}

/// The keys of the jobs that run, or wait for one of their first three attempts. Later ones are too far off.
pub async fn unfinished<J: TaskHandler>(db: &mut Connection) -> Result<Vec<String>> {
    let query = sqlx::query_scalar(
        "SELECT key FROM onpar_queue.jobs
         WHERE task_identifier = $1 AND key IS NOT NULL AND (attempts < 3 OR locked_at IS NOT NULL)",
    );
    Ok(query.bind(J::IDENTIFIER).fetch_all(db).await?)
}

/// Deletes the jobs that will not be tried again.
pub async fn delete_failed(db: &mut Connection) -> Result<()> {
    let query = sqlx::query(
        "SELECT FROM onpar_queue.complete_jobs(
             ARRAY(SELECT id FROM onpar_queue.jobs WHERE attempts >= max_attempts AND locked_at IS NULL))",
    );
    query.execute(db).await?;
    Ok(())
}

/// False if another transaction holds the lock of that name. It lasts until this one ends.
pub async fn try_lock(db: &mut Connection, name: &str) -> Result<bool> {
    let query = sqlx::query_scalar("SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0))");
    Ok(query.bind(name).fetch_one(db).await?)
}
