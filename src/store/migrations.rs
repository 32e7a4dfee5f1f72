//! The SQL migrations, which are built into the binary.

use std::sync::LazyLock;

use sqlx::SqlSafeStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

use super::{Connection, Db, Error, Result, jobs};

/// Each migration's name and SQL, oldest first. A released migration is never edited.
const FILES: [(&str, &str); 3] = [
    ("schema", include_str!("../../migrations/0001_schema.sql")),
    (
        "merging and fleets",
        include_str!("../../migrations/0002_merging_and_fleets.sql"),
    ),
    (
        "third release",
        include_str!("../../migrations/0003_third_release.sql"),
    ),
];

static MIGRATOR: LazyLock<Migrator> = LazyLock::new(|| {
    let mut migrations = Vec::new();
    for (version, (name, sql)) in (1..).zip(FILES) {
        let without_transaction = false;
        migrations.push(Migration::new(
            version,
            name.into(),
            MigrationType::Simple,
            sql.into_sql_str(),
            without_transaction,
        ));
    }
    Migrator::with_migrations(migrations)
});

/// Applies every migration that the database lacks.
pub async fn run(db: &Db) -> Result<()> {
    // The rights are checked first, so that an upgrade does not stop halfway.
    let may_create: bool = sqlx::query_scalar(
        "SELECT coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)
             AND (
                 to_regnamespace($1) IS NOT NULL
                 OR has_database_privilege(current_database(), 'CREATE')
             )",
    )
    .bind(jobs::SCHEMA)
    .fetch_one(&db.0)
    .await?;
    if !may_create {
        return Err(Error::NotOwner);
    }
    Ok(MIGRATOR.run(&db.0).await?)
}

/// Applies the migrations up to `version` that the database lacks.
pub async fn run_to(db: &mut Connection, version: i64) -> Result<()> {
    Ok(MIGRATOR.run_to(version, db).await?)
}

/// Fails if a schema version is not one that this onpar knows.
pub fn require_known(version: i64) -> Result<()> {
    if !MIGRATOR.version_exists(version) {
        return Err(Error::Newer(version));
    }
    Ok(())
}

/// Returns the version of the database's schema. Fails if it has none, or one of a newer onpar.
pub async fn current_version(db: &mut Connection) -> Result<i64> {
    let version = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations")
        .fetch_one(db)
        .await?;
    require_known(version)?;
    Ok(version)
}
