//! A whole database as one stream, made with `COPY` so that it needs no `pg_dump` of a matching version.
//!
//! The stream is text: a heading with the schema's version, then each table's name, its rows and a closing line.

use std::io::{BufRead, Write};

use futures_util::TryStreamExt;
use sqlx::AssertSqlSafe;

use super::{Connection, Db, Error, MIGRATIONS, Result};

const HEADING: &str = "onpar backup, schema ";
const END_OF_TABLE: &[u8] = b"\\.\n";
const END: &str = "end of backup\n";
/// The tables of every schema version, each listed after those that it refers to.
const TABLES: [&str; 25] = [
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
];
const PORTABLE: &str =
    "SET LOCAL datestyle = 'ISO, YMD'; SET LOCAL timezone = 'UTC'; SET LOCAL statement_timeout = 0";

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("the database already holds projects; restore into an empty one")]
    NotEmpty,
    #[error("this is not a whole onpar backup: {0}")]
    NoBackup(&'static str),
    #[error(transparent)]
    Store(#[from] Error),
}

/// Reads one consistent snapshot, while the service keeps running.
pub async fn write(db: &Db, out: &mut dyn Write) -> Result<()> {
    let mut snapshot = db.snapshot().await?;
    sqlx::raw_sql(PORTABLE).execute(&mut *snapshot).await?;
    let version: i64 = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations")
        .fetch_one(&mut *snapshot)
        .await?;
    if !MIGRATIONS.version_exists(version) {
        return Err(Error::Newer(version));
    }
    writeln!(out, "{HEADING}{version}")?;
    // The database may be older than this onpar.
    let existing = sqlx::query_scalar(
        "SELECT name FROM unnest($1::text[]) AS name WHERE to_regclass(name) IS NOT NULL",
    );
    let tables: Vec<String> = existing.bind(TABLES).fetch_all(&mut *snapshot).await?;
    for table in tables {
        writeln!(out, "{table}")?;
        let mut rows = snapshot
            .copy_out_raw(&format!("COPY {table} TO STDOUT"))
            .await?;
        while let Some(bytes) = rows.try_next().await? {
            out.write_all(&bytes)?;
        }
        out.write_all(END_OF_TABLE)?;
    }
    Ok(out.write_all(END.as_bytes())?)
}

/// Fills an empty database, wholly or not at all, and then migrates it to this version.
pub async fn restore(db: &Db, input: &mut dyn BufRead) -> std::result::Result<(), RestoreError> {
    let mut line = String::new();
    input
        .read_line(&mut line)
        .map_err(|_| RestoreError::NoBackup("it does not begin like one"))?;
    let version = line
        .trim_end()
        .strip_prefix(HEADING)
        .and_then(|version| version.parse().ok());
    let version = version.ok_or(RestoreError::NoBackup("it does not begin like one"))?;
    if !MIGRATIONS.version_exists(version) {
        return Err(Error::Newer(version).into());
    }
    MIGRATIONS
        .run_to(version, &db.0)
        .await
        .map_err(Error::from)?;
    let mut transaction = db.begin().await?;
    if !make_room(&mut transaction).await? {
        return Err(RestoreError::NotEmpty);
    }
    loop {
        line.clear();
        input
            .read_line(&mut line)
            .map_err(|_| RestoreError::NoBackup("it breaks off"))?;
        match TABLES.iter().find(|table| **table == line.trim_end()) {
            Some(table) if copy_in(&mut transaction, table, input).await? => {}
            None if line == END => break,
            _ => return Err(RestoreError::NoBackup("it breaks off")),
        }
    }
    // Reading to the very end checks the compression's checksum.
    std::io::copy(input, &mut std::io::sink())
        .map_err(|_| RestoreError::NoBackup("its checksum is wrong"))?;
    super::commit(transaction).await?;
    Ok(db.migrate().await?)
}

/// Deletes the admin token that a first start made, since the backup has its own. False if there are projects.
async fn make_room(db: &mut Connection) -> Result<bool> {
    sqlx::raw_sql(PORTABLE).execute(&mut *db).await?;
    sqlx::raw_sql("LOCK projects; DELETE FROM tokens WHERE project_id IS NULL")
        .execute(&mut *db)
        .await?;
    Ok(
        sqlx::query_scalar("SELECT NOT EXISTS (SELECT FROM projects)")
            .fetch_one(db)
            .await?,
    )
}

/// False if the input ends before the table does.
async fn copy_in(db: &mut Connection, table: &str, input: &mut dyn BufRead) -> Result<bool> {
    let mut copy = db.copy_in_raw(&format!("COPY {table} FROM STDIN")).await?;
    let mut batch = Vec::new();
    loop {
        let start = batch.len();
        if input.read_until(b'\n', &mut batch).unwrap_or_default() == 0 {
            copy.abort("the backup breaks off").await?;
            return Ok(false);
        }
        if &batch[start..] == END_OF_TABLE {
            copy.send(&batch[..start]).await?;
            break;
        }
        if batch.len() > 1 << 20 {
            copy.send(std::mem::take(&mut batch)).await?;
        }
    }
    copy.finish().await?;
    let has_sequence = "SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = $1::regclass AND attidentity <> '')";
    if sqlx::query_scalar(has_sequence)
        .bind(table)
        .fetch_one(&mut *db)
        .await?
    {
        let go_on =
            format!("SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}");
        sqlx::raw_sql(AssertSqlSafe(go_on))
            .execute(&mut *db)
            .await?;
    }
    sqlx::raw_sql(AssertSqlSafe(format!("ANALYZE {table}")))
        .execute(db)
        .await?;
    Ok(true)
}
