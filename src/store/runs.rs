//! Runs and their commits.

use sqlx::Row;
use sqlx::postgres::PgRow;
use time::OffsetDateTime;

use super::{Connection, Error, Result, json, optional_json, projects, to_json};
use crate::parity::{Run, RunId, RunSummary, RunTags, Stamp, Status, StoredId};
use crate::report::admin::ProjectId;

/// Creates the run if it is new, and locks it until the transaction ends.
pub async fn open(
    db: &mut Connection,
    project: ProjectId,
    platform: i32,
    commit: &str,
    build: &str,
) -> Result<RunId> {
    let find = "SELECT id FROM runs WHERE platform_id = $1 AND commit = $2 AND build = $3 FOR NO KEY UPDATE";
    if let Some(id) = sqlx::query_scalar(find)
        .bind(platform)
        .bind(commit)
        .bind(build)
        .fetch_optional(&mut *db)
        .await?
    {
        return Ok(id);
    }
    let add = "INSERT INTO runs (platform_id, commit, build, project_id) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    sqlx::query(add)
        .bind(platform)
        .bind(commit)
        .bind(build)
        .bind(project)
        .execute(&mut *db)
        .await?;
    Ok(sqlx::query_scalar(find)
        .bind(platform)
        .bind(commit)
        .bind(build)
        .fetch_one(db)
        .await?)
}

/// Locks the run, and tells whether it was pruned.
pub async fn lock(db: &mut Connection, run: RunId) -> Result<bool> {
    Ok(
        sqlx::query_scalar("SELECT pruned FROM runs WHERE id = $1 FOR NO KEY UPDATE")
            .bind(run)
            .fetch_one(db)
            .await?,
    )
}

/// The summary that an editor accepted, if the run is accepted.
pub async fn accepted_summary(db: &mut Connection, run: RunId) -> Result<Option<RunSummary>> {
    let query = sqlx::query("SELECT summary FROM runs WHERE id = $1 AND accepted IS NOT NULL");
    query
        .bind(run)
        .fetch_optional(db)
        .await?
        .map(|row| json(&row, "summary"))
        .transpose()
}

pub async fn set_state(
    db: &mut Connection,
    run: RunId,
    tags: &RunTags,
    summary: &RunSummary,
    contested: &[(StoredId, Status)],
) -> Result<()> {
    let query = sqlx::query(
        "UPDATE runs SET tags = $2, summary = $3, contested_tests = $4, contested_statuses = $5 WHERE id = $1",
    );
    let (tests, statuses): (Vec<_>, Vec<_>) = contested
        .iter()
        .map(|&(test, status)| (test.0 as i32, status as i16))
        .unzip();
    query
        .bind(run)
        .bind(to_json(tags))
        .bind(to_json(summary))
        .bind(tests)
        .bind(statuses)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn to_merge_again(db: &mut Connection, project: ProjectId) -> Result<Vec<RunId>> {
    let query = sqlx::query_scalar(
        "SELECT id FROM runs WHERE project_id = $1 AND contested_tests IS NULL AND NOT pruned ORDER BY id DESC",
    );
    Ok(query.bind(project).fetch_all(db).await?)
}

/// Locks the run. False if it has been merged again or pruned meanwhile.
pub async fn lock_to_merge_again(db: &mut Connection, run: RunId) -> Result<bool> {
    let query = sqlx::query(
        "SELECT FROM runs WHERE id = $1 AND contested_tests IS NULL AND NOT pruned FOR NO KEY UPDATE",
    );
    Ok(query.bind(run).fetch_optional(db).await?.is_some())
}

pub async fn set_accepted(db: &mut Connection, run: RunId, stamp: Option<&Stamp>) -> Result<()> {
    sqlx::query("UPDATE runs SET accepted = $2 WHERE id = $1")
        .bind(run)
        .bind(stamp.map(to_json))
        .execute(db)
        .await?;
    Ok(())
}

/// Tells every server that the run changed. The last step before a commit, since it takes the project's lock.
pub async fn publish(db: &mut Connection, project: ProjectId, run: RunId) -> Result<()> {
    let (revision, _) = projects::touch(db, project).await?;
    let query = sqlx::query(
        "INSERT INTO run_changes (run_id, project_id, revision) VALUES ($1, $2, $3)
         ON CONFLICT (run_id) DO UPDATE SET revision = $3",
    );
    query
        .bind(run)
        .bind(project)
        .bind(revision)
        .execute(db)
        .await?;
    Ok(())
}

/// A commit has one time: the earliest that its runs give, else that of its first upload. Call it after [`publish`].
/// Returns the time that was given before, if any.
pub async fn date_commit(
    db: &mut Connection,
    project: ProjectId,
    commit: &str,
    now: OffsetDateTime,
) -> Result<Option<OffsetDateTime>> {
    let query = sqlx::query_scalar(
        "WITH before AS (SELECT time FROM commits WHERE project_id = $1 AND name = $2 AND time_is_given),
         its_runs AS (
             SELECT runs.id, (tags ->> 'time')::timestamptz AS time
             FROM platforms JOIN runs ON runs.platform_id = platforms.id
             WHERE platforms.project_id = $1 AND runs.commit = $2
         ),
         dated AS (
             INSERT INTO commits (project_id, name, time, time_is_given, first_upload_at)
             SELECT $1, $2, coalesce(min(time), $3), min(time) IS NOT NULL, $3 FROM its_runs
             ON CONFLICT (project_id, name) DO UPDATE SET time_is_given = excluded.time_is_given,
                 time = CASE WHEN excluded.time_is_given THEN excluded.time ELSE commits.first_upload_at END
             WHERE excluded.time_is_given <> commits.time_is_given
                 OR excluded.time_is_given AND excluded.time <> commits.time
             RETURNING name
         ),
         moved AS (
             UPDATE run_changes SET revision = (SELECT revision FROM projects WHERE id = $1)
             WHERE run_id IN (SELECT id FROM dated, its_runs)
         )
         SELECT time FROM before",
    );
    Ok(query
        .bind(project)
        .bind(commit)
        .bind(now)
        .fetch_optional(db)
        .await?)
}

pub async fn changed_since(
    db: &mut Connection,
    project: ProjectId,
    revision: i64,
) -> Result<Vec<Run>> {
    let query = sqlx::query(
        "SELECT runs.id, platforms.name AS platform, commit, build, time, tags, summary, accepted, pruned, pruned_against
         FROM run_changes
         JOIN runs ON runs.id = run_id
         JOIN platforms ON platforms.id = platform_id
         JOIN commits ON (commits.project_id, commits.name) = (runs.project_id, commit)
         WHERE run_changes.project_id = $1 AND revision > $2",
    );
    let read = |row: &PgRow| {
        Ok(Run {
            id: row.try_get("id")?,
            platform: row
                .try_get::<&str, _>("platform")?
                .parse()
                .map_err(Error::damaged)?,
            commit: row.try_get("commit")?,
            build: row.try_get("build")?,
            series: Default::default(),
            time: row.try_get("time")?,
            tags: json(row, "tags")?,
            summary: json(row, "summary")?,
            accepted: optional_json(row, "accepted")?,
            pruned: row.try_get("pruned")?,
            pruned_against: row.try_get("pruned_against")?,
        })
    };
    query
        .bind(project)
        .bind(revision)
        .fetch_all(db)
        .await?
        .iter()
        .map(read)
        .collect()
}

/// Deletes the run's results. Its summary and comparisons stay.
pub async fn prune(db: &mut Connection, run: RunId, baseline: Option<RunId>) -> Result<()> {
    let query = sqlx::query(
        "WITH marked AS (UPDATE runs SET pruned = true, pruned_against = $2 WHERE id = $1)
         DELETE FROM blocks USING parts, uploads WHERE part_id = parts.id AND upload_id = uploads.id AND run_id = $1",
    );
    query.bind(run).bind(baseline).execute(db).await?;
    Ok(())
}

/// The bytes that these runs' results take.
pub async fn result_bytes(db: &mut Connection, runs: &[RunId]) -> Result<i64> {
    let query = sqlx::query_scalar(
        "SELECT coalesce(sum(length(statuses) + length(rest) + coalesce(length(details), 0)), 0)
         FROM blocks JOIN parts ON part_id = parts.id JOIN uploads ON upload_id = uploads.id WHERE run_id = ANY($1)",
    );
    Ok(query.bind(runs).fetch_one(db).await?)
}
