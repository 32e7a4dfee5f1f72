//! Runs and their commits.

use sqlx::FromRow;
use time::OffsetDateTime;

use super::{Connection, Result, projects, to_json};
use crate::parity::{
    Platform, ProjectId, Run, RunId, RunSummary, RunTags, Series, Stamp, Status, StoredId,
};

/// Returns the id of a run, which it creates if it is new. Locks it until the transaction ends.
pub async fn open(
    db: &mut Connection,
    project: ProjectId,
    platform: i32,
    commit: &str,
    build: &str,
) -> Result<RunId> {
    if let Some(id) = find_and_lock(db, platform, commit, build).await? {
        return Ok(id);
    }

    // Another upload may create it at the same moment, so its id is looked up again.
    sqlx::query(
        "INSERT INTO runs (project_id, platform_id, commit, build)
         VALUES ($1, $2, $3, $4)
         ON CONFLICT DO NOTHING",
    )
    .bind(project)
    .bind(platform)
    .bind(commit)
    .bind(build)
    .execute(&mut *db)
    .await?;
    let id = find_and_lock(db, platform, commit, build).await?;
    Ok(id.ok_or(sqlx::Error::RowNotFound)?)
}

async fn find_and_lock(
    db: &mut Connection,
    platform: i32,
    commit: &str,
    build: &str,
) -> Result<Option<RunId>> {
    let id = sqlx::query_scalar(
        "SELECT id
         FROM runs
         WHERE platform_id = $1 AND commit = $2 AND build = $3
         FOR NO KEY UPDATE",
    )
    .bind(platform)
    .bind(commit)
    .bind(build)
    .fetch_optional(db)
    .await?;
    Ok(id)
}

/// Locks the run until the transaction ends. Returns true if it has been pruned.
pub async fn lock(db: &mut Connection, run: RunId) -> Result<bool> {
    let is_pruned = sqlx::query_scalar("SELECT pruned FROM runs WHERE id = $1 FOR NO KEY UPDATE")
        .bind(run)
        .fetch_one(db)
        .await?;
    Ok(is_pruned)
}

/// Stores what follows from merging a locked run's uploads.
///
/// If the run was accepted, and now lacks something that it did not lack then, the acceptance ends.
pub async fn set_merged(
    db: &mut Connection,
    run: RunId,
    tags: &RunTags,
    summary: &RunSummary,
    contested: &[(StoredId, Status)],
) -> Result<()> {
    if let Some(accepted) = accepted_summary(db, run).await?
        && !summary.keeps_acceptance_of(&accepted)
    {
        set_accepted(db, run, None).await?;
    }

    let tests: Vec<_> = contested.iter().map(|(test, _)| test.0 as i32).collect();
    let statuses: Vec<_> = contested.iter().map(|&(_, status)| status as i16).collect();
    sqlx::query(
        "UPDATE runs
         SET tags = $2, summary = $3, contested_tests = $4, contested_statuses = $5
         WHERE id = $1",
    )
    .bind(run)
    .bind(to_json(tags))
    .bind(to_json(summary))
    .bind(tests)
    .bind(statuses)
    .execute(db)
    .await?;
    Ok(())
}

/// Returns the run's summary if an editor has accepted the run.
async fn accepted_summary(db: &mut Connection, run: RunId) -> Result<Option<RunSummary>> {
    let summary =
        sqlx::query_scalar("SELECT summary FROM runs WHERE id = $1 AND accepted IS NOT NULL")
            .bind(run)
            .fetch_optional(db)
            .await?;
    Ok(summary)
}

/// Marks the run as accepted. None takes the acceptance back.
pub async fn set_accepted(db: &mut Connection, run: RunId, stamp: Option<&Stamp>) -> Result<()> {
    sqlx::query("UPDATE runs SET accepted = $2 WHERE id = $1")
        .bind(run)
        .bind(stamp.map(to_json))
        .execute(db)
        .await?;
    Ok(())
}

/// Tells every server that the run changed.
///
/// It takes the project's lock, so call it as late in the transaction as possible.
pub async fn publish(db: &mut Connection, project: ProjectId, run: RunId) -> Result<()> {
    let (revision, _) = projects::touch(db, project).await?;
    sqlx::query(
        "INSERT INTO run_changes (run_id, project_id, revision)
         VALUES ($1, $2, $3)
         ON CONFLICT (run_id) DO UPDATE SET revision = $3",
    )
    .bind(run)
    .bind(project)
    .bind(revision)
    .execute(db)
    .await?;
    Ok(())
}

/// Sets a commit's time to the earliest that its runs give, or else to that of its first upload.
///
/// If the commit has a run on the default branch, only such runs and their uploads count.
///
/// Call it after [`publish`]. If the time changes, all runs of the commit are published under the
/// same revision. Returns the time that uploads had given before, if any.
pub async fn update_commit_time(
    db: &mut Connection,
    project: ProjectId,
    commit: &str,
    now: OffsetDateTime,
) -> Result<Option<OffsetDateTime>> {
    let time_given_before = sqlx::query_scalar(
        "WITH runs_of_commit AS (
             SELECT runs.id, (tags ->> 'time')::timestamptz AS time,
                 tags -> 'branches' ? default_branch AND build NOT LIKE 'pr/%' AS is_on_default,
                 default_branch
             FROM (SELECT settings ->> 'default_branch' AS default_branch
                   FROM projects
                   WHERE id = $1) AS project
             JOIN platforms ON platforms.project_id = $1
             JOIN runs ON runs.platform_id = platforms.id
             WHERE runs.commit = $2
         ),
         given AS (
             SELECT min(time) AS time
             FROM runs_of_commit
             WHERE is_on_default OR NOT EXISTS (SELECT FROM runs_of_commit WHERE is_on_default)
         ),
         -- Receipts have whole seconds, so this is later than `first_upload_at` only if the
         -- commit's first upload was off the default branch.
         first_on_default AS (
             SELECT min((receipt -> 'uploaded' ->> 'at')::timestamptz) AS time
             FROM runs_of_commit
             JOIN uploads ON uploads.run_id = runs_of_commit.id
             WHERE is_on_default AND uploads.tags -> 'branches' ? default_branch
         ),
         first_upload AS (
             SELECT coalesce(min(first_upload_at), $3) AS time
             FROM commits
             WHERE project_id = $1 AND name = $2
         ),
         -- This has a row only if the commit is new, or its time has changed.
         changed_commit AS (
             INSERT INTO commits (project_id, name, time, time_is_given, first_upload_at)
             SELECT $1, $2,
                 coalesce(given.time, greatest(first_upload.time, first_on_default.time)),
                 given.time IS NOT NULL, $3
             FROM given, first_upload, first_on_default
             ON CONFLICT (project_id, name) DO UPDATE
             SET time = excluded.time, time_is_given = excluded.time_is_given
             WHERE (excluded.time, excluded.time_is_given) <> (commits.time, commits.time_is_given)
             RETURNING name
         ),
         published AS (
             UPDATE run_changes
             SET revision = (SELECT revision FROM projects WHERE id = $1)
             WHERE run_id IN (SELECT id FROM runs_of_commit CROSS JOIN changed_commit)
         )
         -- This still sees the row as it was before the statement.
         SELECT time
         FROM commits
         WHERE project_id = $1 AND name = $2 AND time_is_given",
    )
    .bind(project)
    .bind(commit)
    .bind(now)
    .fetch_optional(db)
    .await?;
    Ok(time_given_before)
}

#[derive(FromRow)]
struct RunRow {
    id: RunId,
    platform: Platform,
    commit: String,
    build: String,
    time: OffsetDateTime,
    tags: RunTags,
    summary: RunSummary,
    accepted: Option<Stamp>,
    pruned: bool,
    pruned_against: Option<RunId>,
}

impl From<RunRow> for Run {
    fn from(row: RunRow) -> Self {
        Self {
            id: row.id,
            platform: row.platform,
            commit: row.commit,
            build: row.build,
            series: Series::default(),
            time: row.time,
            commit_time: row.time,
            tags: row.tags,
            summary: row.summary,
            accepted: row.accepted,
            pruned: row.pruned,
            pruned_against: row.pruned_against,
        }
    }
}

/// Returns the runs that were published after the project's `revision`.
pub async fn changed_since(
    db: &mut Connection,
    project: ProjectId,
    revision: i64,
) -> Result<Vec<Run>> {
    let rows: Vec<RunRow> = sqlx::query_as(
        "SELECT runs.id, platforms.name AS platform, commit, build, time, tags, summary, accepted,
             pruned, pruned_against
         FROM run_changes
         JOIN runs ON runs.id = run_id
         JOIN platforms ON platforms.id = platform_id
         JOIN commits ON (commits.project_id, commits.name) = (runs.project_id, commit)
         WHERE run_changes.project_id = $1 AND revision > $2",
    )
    .bind(project)
    .bind(revision)
    .fetch_all(db)
    .await?;
    Ok(rows.into_iter().map(Run::from).collect())
}

/// Deletes the run's results, and notes its baseline run. Its summary and comparisons stay.
pub async fn prune(db: &mut Connection, run: RunId, baseline: Option<RunId>) -> Result<()> {
    sqlx::query(
        "WITH marked AS (
             UPDATE runs
             SET pruned = true, pruned_against = $2
             WHERE id = $1
         )
         DELETE FROM blocks
         USING parts, uploads
         WHERE part_id = parts.id AND upload_id = uploads.id AND run_id = $1",
    )
    .bind(run)
    .bind(baseline)
    .execute(db)
    .await?;
    Ok(())
}

/// Returns how many bytes these runs' results take.
pub async fn result_bytes(db: &mut Connection, runs: &[RunId]) -> Result<i64> {
    let bytes = sqlx::query_scalar(
        "SELECT coalesce(sum(length(statuses) + length(rest) + coalesce(length(details), 0)), 0)
         FROM blocks
         JOIN parts ON part_id = parts.id
         JOIN uploads ON upload_id = uploads.id
         WHERE run_id = ANY($1)",
    )
    .bind(runs)
    .fetch_one(db)
    .await?;
    Ok(bytes)
}
