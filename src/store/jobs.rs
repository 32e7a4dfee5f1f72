//! The queue of background jobs, which is graphile_worker's, and the locks by which servers share
//! the work of one job.

use std::time::Duration;

use graphile_worker::{TaskHandler, WorkerOptions, WorkerUtils};
use sqlx::types::Json;

use super::{Connection, Db, Error, Result};

pub(super) const SCHEMA: &str = "onpar_queue";
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const HEARTBEAT: Duration = Duration::from_secs(3);
/// A server that misses this many heartbeats loses its jobs to the others.
const MISSED_HEARTBEATS: u32 = 3;

/// Creates or upgrades the queue's own tables.
pub(super) async fn migrate(db: &Db) -> Result<()> {
    WorkerUtils::new(db.0.clone(), SCHEMA)
        .migrate()
        .await
        .map_err(|error| Error::Migration(error.into()))
}

/// Configures a worker that runs `concurrency` jobs at a time. Dropping it hands its jobs back.
pub fn worker(db: &Db, concurrency: usize) -> WorkerOptions {
    // Every idle slot polls by itself, so a worker with more slots polls each of them less often.
    let poll_interval = POLL_INTERVAL * concurrency.div_ceil(2) as u32;
    WorkerOptions::default()
        .pg_pool(db.0.clone())
        .schema(SCHEMA)
        .concurrency(concurrency)
        .poll_interval(poll_interval)
        // Most jobs begin after a delay, so a notification would come too early.
        .use_notification_delivery(false)
        .heartbeat_interval(HEARTBEAT)
        .sweep_interval(HEARTBEAT)
        .sweep_threshold(HEARTBEAT * MISSED_HEARTBEATS)
        .recovery_delay(Duration::ZERO)
        .listen_os_shutdown_signals(false)
        .shutdown_grace_period(Duration::ZERO)
        .shutdown_interrupted_job_retry_delay(Duration::ZERO)
}

/// When a job starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    /// At once. If a job with this key is waiting for a later time, that time is kept.
    Now,
    /// When no job with this key has been added for a second, or after 30 seconds at the latest.
    AfterPause,
}

/// Adds a job, in place of any waiting job with this key.
///
/// A job with this key that is running goes on. If it fails, the new job serves as its retry.
pub async fn add<J: TaskHandler>(
    db: &mut Connection,
    key: &str,
    job: &J,
    start: Start,
) -> Result<()> {
    let sql = match start {
        Start::Now => {
            "SELECT FROM onpar_queue.add_job(
                 $1, $2::json, job_key => $3, job_key_mode => 'preserve_run_at'
             )"
        }
        Start::AfterPause => {
            "SELECT FROM onpar_queue.add_job(
                 $1, $2::json, job_key => $3, job_key_mode => 'replace',
                 run_at => least(
                     clock_timestamp() + interval '1 second',
                     (
                         SELECT created_at + interval '30 seconds'
                         FROM onpar_queue.jobs
                         WHERE key = $3 AND locked_at IS NULL
                     )
                 )
             )"
        }
    };
    sqlx::query(sql)
        .bind(J::IDENTIFIER)
        .bind(Json(job))
        .bind(key)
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
    sqlx::query("SELECT FROM onpar_queue.add_job($1, $2::json, job_key => $3, run_at => $4)")
        .bind(J::IDENTIFIER)
        .bind(Json(job))
        .bind(key)
        .bind(time)
        .execute(db)
        .await?;
    Ok(())
}

/// Returns the keys of the jobs that are running or will run soon.
///
/// A job that has failed three times is left out, since its next attempt is far off.
pub async fn unfinished<J: TaskHandler>(db: &mut Connection) -> Result<Vec<String>> {
    let keys = sqlx::query_scalar(
        "SELECT key
         FROM onpar_queue.jobs
         WHERE task_identifier = $1
             AND key IS NOT NULL
             AND (attempts < 3 OR locked_at IS NOT NULL)",
    )
    .bind(J::IDENTIFIER)
    .fetch_all(db)
    .await?;
    Ok(keys)
}

/// Deletes the jobs that will not be tried again.
pub async fn delete_failed(db: &mut Connection) -> Result<()> {
    sqlx::query(
        "SELECT FROM onpar_queue.complete_jobs(ARRAY(
             SELECT id
             FROM onpar_queue.jobs
             WHERE attempts >= max_attempts AND locked_at IS NULL
         ))",
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Takes the lock of this name until the transaction ends. Returns false if another holds it.
pub async fn try_lock(db: &mut Connection, name: &str) -> Result<bool> {
    let is_taken = sqlx::query_scalar("SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0))")
        .bind(name)
        .fetch_one(db)
        .await?;
    Ok(is_taken)
}
