//! Backs up and restores a whole database.
//!
//! It uses `COPY`, so it needs no `pg_dump` of a matching version. A backup is text: a heading with
//! the schema's version, then each table's name, its rows and a closing line, and then a last line.

use std::io::{BufRead, Write};

use futures_util::TryStreamExt;
use sqlx::AssertSqlSafe;

use super::{Connection, Db, Error, Result, migrations};

const HEADING: &str = "onpar backup, schema ";
const END_OF_TABLE: &[u8] = b"\\.\n";
const END_OF_BACKUP: &str = "end of backup\n";
/// How many bytes of rows a restore sends to Postgres at a time.
const BATCH_BYTES: usize = 1024 * 1024;

/// The tables of every schema version, each listed after those that it refers to.
const TABLES: [&str; 26] = [
    "projects",
    "tokens",
    "platforms",
    "catalogs",
    "test_groups",
    "test_names",
    "messages",
    "message_packs",
    "commits",
    "runs",
    "run_changes",
    "uploads",
    "parts",
    "blocks",
    "comparisons",
    "gap_ages",
    "rules",
    "notes",
    "skip_lists",
    "releases",
    "release_blocks",
    "event_cursors",
    "events",
    "subscriptions",
    "deliveries",
    "pending_upgrades",
];
/// The tables that a backup leaves out.
const TABLES_NOT_BACKED_UP: [&str; 3] = ["_recent_writes", "_sessions", "_sqlx_migrations"];

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("the database already holds projects; restore into an empty one")]
    NotEmpty,
    #[error("this is not a whole onpar backup: {0}")]
    NoBackup(&'static str),
    #[error(transparent)]
    Store(#[from] Error),
}

impl From<sqlx::Error> for RestoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Store(error.into())
    }
}

type RestoreResult<T> = std::result::Result<T, RestoreError>;

const BAD_HEADING: RestoreError = RestoreError::NoBackup("it does not begin like one");
const BREAKS_OFF: RestoreError = RestoreError::NoBackup("it breaks off");
const BAD_CHECKSUM: RestoreError = RestoreError::NoBackup("its checksum is wrong");

/// Writes a backup of one consistent snapshot. Servers may keep running meanwhile.
pub async fn write(db: &Db, out: &mut dyn Write) -> Result<()> {
    let mut snapshot = db.snapshot().await?;
    configure_for_copy(&mut snapshot).await?;

    let version = migrations::current_version(&mut snapshot).await?;
    writeln!(out, "{HEADING}{version}")?;

    for table in TABLES {
        // The database may be older than this onpar, and lack some tables.
        if table_exists(&mut snapshot, table).await? {
            write_table(&mut snapshot, table, out).await?;
        }
    }
    Ok(out.write_all(END_OF_BACKUP.as_bytes())?)
}

async fn write_table(db: &mut Connection, table: &str, out: &mut dyn Write) -> Result<()> {
    writeln!(out, "{table}")?;
    let mut rows = db.copy_out_raw(&format!("COPY {table} TO STDOUT")).await?;
    while let Some(bytes) = rows.try_next().await? {
        out.write_all(&bytes)?;
    }
    Ok(out.write_all(END_OF_TABLE)?)
}

/// Makes the transaction's dates independent of Postgres' settings, and lifts any time limit.
async fn configure_for_copy(db: &mut Connection) -> Result<()> {
    sqlx::raw_sql(
        "SET LOCAL datestyle = 'ISO, YMD';
         SET LOCAL timezone = 'UTC';
         SET LOCAL statement_timeout = 0",
    )
    .execute(db)
    .await?;
    Ok(())
}

async fn table_exists(db: &mut Connection, table: &str) -> Result<bool> {
    let exists = sqlx::query_scalar("SELECT to_regclass($1) IS NOT NULL")
        .bind(table)
        .fetch_one(db)
        .await?;
    Ok(exists)
}

/// Fills a database that has no projects, wholly or not at all, and then upgrades it.
pub async fn restore(db: &Db, input: &mut dyn BufRead) -> RestoreResult<()> {
    let version = read_heading(input).ok_or(BAD_HEADING)?;
    migrations::require_known(version)?;

    let mut transaction = db.begin().await?;
    configure_for_copy(&mut transaction).await?;
    prepare_empty_schema(&mut transaction, version).await?;
    while let Some(table) = read_table_name(input)? {
        restore_rows(&mut transaction, table, input).await?;
        continue_id_sequence(&mut transaction, table).await?;
        execute(&mut transaction, format!("ANALYZE {table}")).await?;
    }
    // Reading to the very end checks the compression's checksum.
    std::io::copy(input, &mut std::io::sink()).map_err(|_| BAD_CHECKSUM)?;
    super::commit(transaction).await?;

    Ok(db.migrate().await?)
}

/// Returns the backup's schema version, or None if the input does not begin like a backup.
fn read_heading(input: &mut dyn BufRead) -> Option<i64> {
    let mut line = String::new();
    input.read_line(&mut line).ok()?;
    line.trim_end().strip_prefix(HEADING)?.parse().ok()
}

/// Returns the name of the next table, or None at the end of the backup.
fn read_table_name(input: &mut dyn BufRead) -> RestoreResult<Option<&'static str>> {
    let mut line = String::new();
    input.read_line(&mut line).map_err(|_| BREAKS_OFF)?;
    if line == END_OF_BACKUP {
        return Ok(None);
    }
    match TABLES.into_iter().find(|&table| table == line.trim_end()) {
        Some(table) => Ok(Some(table)),
        None => Err(BREAKS_OFF),
    }
}

/// Gives the database the empty tables of exactly this schema version, which a backup's rows fit.
async fn prepare_empty_schema(db: &mut Connection, version: i64) -> RestoreResult<()> {
    // The tables exist already if a server has been started on the database.
    if table_exists(db, "projects").await? {
        sqlx::raw_sql("LOCK projects").execute(&mut *db).await?;
        let has_projects: bool = sqlx::query_scalar("SELECT EXISTS (SELECT FROM projects)")
            .fetch_one(&mut *db)
            .await?;
        if has_projects {
            return Err(RestoreError::NotEmpty);
        }
        if migrations::current_version(db).await? > version {
            drop_schema(db).await?;
        }
    }
    migrations::run_to(db, version).await?;

    // The backup has its own admin token, so the one that a first start made must go.
    sqlx::raw_sql("DELETE FROM tokens").execute(db).await?;
    Ok(())
}

/// Drops everything that the migrations create. It fails if anything else depends on that.
async fn drop_schema(db: &mut Connection) -> Result<()> {
    let tables = [TABLES.as_slice(), &TABLES_NOT_BACKED_UP]
        .concat()
        .join(", ");
    let statements = format!(
        "DROP VIEW onpar_results, onpar_runs;
         DROP FUNCTION onpar_unpack;
         DROP TABLE IF EXISTS {tables}"
    );
    execute(db, statements).await
}

/// Copies rows from the input into the table, up to the table's closing line.
async fn restore_rows(
    db: &mut Connection,
    table: &str,
    input: &mut dyn BufRead,
) -> RestoreResult<()> {
    let mut copy = db.copy_in_raw(&format!("COPY {table} FROM STDIN")).await?;
    let mut batch = Vec::new();
    loop {
        let line_start = batch.len();
        if let Ok(0) | Err(_) = input.read_until(b'\n', &mut batch) {
            copy.abort("the backup breaks off").await?;
            return Err(BREAKS_OFF);
        }

        let (earlier_rows, line) = batch.split_at(line_start);
        if line == END_OF_TABLE {
            copy.send(earlier_rows).await?;
            copy.finish().await?;
            return Ok(());
        }
        if batch.len() > BATCH_BYTES {
            copy.send(std::mem::take(&mut batch)).await?;
        }
    }
}

/// Makes the ids of new rows follow those that were restored, if the table generates its ids.
async fn continue_id_sequence(db: &mut Connection, table: &str) -> Result<()> {
    let generates_ids: bool = sqlx::query_scalar(
        "SELECT EXISTS (
             SELECT FROM pg_attribute
             WHERE attrelid = $1::regclass AND attidentity <> ''
         )",
    )
    .bind(table)
    .fetch_one(&mut *db)
    .await?;
    if !generates_ids {
        return Ok(());
    }
    let statement =
        format!("SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}");
    execute(db, statement).await
}

/// Runs SQL that is put together from this file's table names, and never from the input.
async fn execute(db: &mut Connection, sql: String) -> Result<()> {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(db).await?;
    Ok(())
}
