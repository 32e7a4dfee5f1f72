//! One-time upgrades of stored data that SQL alone cannot do.
//!
//! A migration schedules a step by adding a row to `pending_upgrades` for each thing that needs it:
//!
//! ```sql
//! INSERT INTO pending_upgrades (step, subject)
//! SELECT 'merge_run', id FROM runs WHERE NOT pruned
//! ON CONFLICT DO NOTHING;
//! ```
//!
//! The rows are worked off straight after the migrations, before a server answers requests, so no
//! other code sees data that still needs a step. A row is deleted in the transaction that does its
//! work. So an upgrade that is killed goes on where it stopped, and two servers never do the same
//! work. A step runs on the newest schema, whichever migration scheduled it.

use foldhash::HashMap;
use sqlx::FromRow;

use super::{Connection, Db, Result, catalog, results, runs};
use crate::parity::{Catalog, ProjectId, RunId, RunSummary, RunTags};

/// The values of `pending_upgrades.step`.
#[derive(Clone, Copy, Debug, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
enum Step {
    /// Merges a run's parts again under today's rules. The subject is the run.
    MergeRun,
}

#[derive(FromRow)]
struct Pending {
    step: Step,
    /// The id of the row that the step works on.
    subject: i64,
}

/// The catalogs that have been read so far, so that each is read once.
type Catalogs = HashMap<ProjectId, Catalog>;

/// Does all pending steps. When it returns, those that other servers took are done too.
pub async fn run(db: &Db) -> Result<()> {
    let all_pending: Vec<Pending> = sqlx::query_as(
        "SELECT step, subject
         FROM pending_upgrades
         ORDER BY step, subject",
    )
    .fetch_all(&db.0)
    .await?;
    if !all_pending.is_empty() {
        tracing::info!("upgrading stored data in {} steps", all_pending.len());
    }

    let mut catalogs = Catalogs::default();
    for pending in all_pending {
        let mut transaction = db.begin().await?;
        if take(&mut transaction, &pending).await? {
            apply(&mut transaction, &pending, &mut catalogs).await?;
        }
        super::commit(transaction).await?;
    }
    Ok(())
}

/// Deletes a pending step's row. Returns false if another server has done the step.
///
/// If another server is doing the step at this moment, this waits to see whether it succeeds.
async fn take(db: &mut Connection, pending: &Pending) -> Result<bool> {
    let deleted = sqlx::query("DELETE FROM pending_upgrades WHERE step = $1 AND subject = $2")
        .bind(pending.step)
        .bind(pending.subject)
        .execute(db)
        .await?;
    Ok(deleted.rows_affected() > 0)
}

async fn apply(db: &mut Connection, pending: &Pending, catalogs: &mut Catalogs) -> Result<()> {
    let &Pending { step, subject } = pending;
    let outcome = match step {
        Step::MergeRun => merge_run(db, RunId(subject), catalogs).await,
    };
    match outcome {
        // One damaged row must not keep the server from starting. Reading it reports the damage.
        Err(error) if error.is_damage() => {
            tracing::error!("skipping the upgrade step {step:?} for {subject}: {error}");
            Ok(())
        }
        outcome => outcome,
    }
}

/// Merges a run again, and stores its new summary.
///
/// The change is not published: no server has cached the run yet, and it must raise no event.
async fn merge_run(db: &mut Connection, run: RunId, catalogs: &mut Catalogs) -> Result<()> {
    let row: Option<(ProjectId, RunTags)> = sqlx::query_as(
        "SELECT project_id, tags
         FROM runs
         WHERE id = $1 AND NOT pruned
         FOR NO KEY UPDATE",
    )
    .bind(run)
    .fetch_optional(&mut *db)
    .await?;
    let Some((project, tags)) = row else {
        return Ok(());
    };

    let catalog = catalogs.entry(project).or_default();
    catalog::catch_up(db, project, catalog).await?;
    let parts = results::load(db, &tags.uploads).await?;

    let merged = results::merge(&parts, catalog)?;
    let summary = RunSummary::of(&merged, catalog);
    let contested: Vec<_> = merged.contested().collect();
    runs::set_merged(db, run, &tags, &summary, &contested).await
}
