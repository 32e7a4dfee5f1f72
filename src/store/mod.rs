//! All SQL, and the packed forms that results take in it.

pub mod annotations;
pub mod backup;
pub mod block;
mod breakdown;
pub mod catalog;
pub mod comparisons;
pub mod events;
pub mod gap_ages;
pub mod jobs;
pub mod message_pack;
pub mod messages;
pub mod projects;
pub mod releases;
pub mod results;
pub mod rules;
pub mod runs;
pub mod sessions;
mod shapes;
pub mod subscriptions;
pub mod tokens;
pub mod unused_messages;
pub mod uploads;
pub mod writes;

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::types::Json;
use sqlx::{ConnectOptions, Connection as _, PgPool, Postgres, Row, SqlSafeStr};

use self::shapes::Stored;

pub type Connection = sqlx::PgConnection;
pub type Transaction = sqlx::Transaction<'static, Postgres>;

/// Oldest first. A released migration is never edited.
const SCHEMAS: [(&str, &str); 2] = [
    ("schema", include_str!("../../migrations/0001_schema.sql")),
    (
        "merging and fleets",
        include_str!("../../migrations/0002_merging_and_fleets.sql"),
    ),
];

static MIGRATIONS: LazyLock<Migrator> = LazyLock::new(|| {
    let migration = |(version, (name, sql)): (i64, (&'static str, &'static str))| {
        Migration::new(
            version,
            name.into(),
            MigrationType::Simple,
            sql.into_sql_str(),
            false,
        )
    };
    Migrator::with_migrations((1..).zip(SCHEMAS).map(migration).collect())
});

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sql(#[from] sqlx::Error),
    #[error("stored data cannot be read: {0}")]
    Damaged(String),
    #[error(
        "this database was written by a newer onpar (its schema is version {0}); upgrade onpar"
    )]
    Newer(i64),
    #[error(
        "the database's encoding is {0}, which cannot hold every test's name; create it with ENCODING 'UTF8'"
    )]
    Encoding(String),
    #[error(
        "the database's user may not create onpar's tables; make it the owner with \
         ALTER DATABASE name OWNER TO user, and in that database with ALTER SCHEMA public OWNER TO user"
    )]
    NotOwner,
    #[error("cannot migrate the database: {0}")]
    Migration(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }

    fn has_code(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        matches!(self, Self::Sql(sqlx::Error::Database(error)) if error.code().is_some_and(|code| is_wanted(&code)))
    }

    pub fn is_disk_full(&self) -> bool {
        self.has_code(|code| code == "53100")
    }

    /// True if the same request may succeed when it is tried again.
    pub fn is_transient(&self) -> bool {
        use sqlx::Error::{Io, PoolClosed, PoolTimedOut, Protocol, WorkerCrashed};
        // Connection faults, deadlocks, too many connections, and a server that stops or starts.
        matches!(
            self,
            Self::Sql(Io(_) | PoolTimedOut | PoolClosed | Protocol(_) | WorkerCrashed)
        ) || self.has_code(|code| {
            ["08", "40", "533", "57"]
                .iter()
                .any(|class| code.starts_with(class))
        })
    }
}

impl From<MigrateError> for Error {
    fn from(error: MigrateError) -> Self {
        match error {
            MigrateError::VersionMissing(version) => Self::Newer(version),
            other => Self::Migration(other.into()),
        }
    }
}

/// Where a Postgres is. It has no `Debug` or `Display`, since it may hold a password.
#[derive(Clone)]
pub struct Address(PgConnectOptions);

impl Address {
    pub fn from_url(url: &str) -> Option<Self> {
        let is_postgres = url.starts_with("postgres://") || url.starts_with("postgresql://");
        if is_postgres {
            url.parse().ok().map(Self)
        } else {
            None
        }
    }

    pub fn of_socket(folder: &Path, port: u16, user: &str, database: &str) -> Self {
        let options = PgConnectOptions::new_without_pgpass()
            .socket(folder)
            .port(port)
            .username(user)
            .database(database);
        Self(options.ssl_mode(sqlx::postgres::PgSslMode::Disable))
    }
}

#[derive(Clone)]
pub struct Db(PgPool);

impl Db {
    pub async fn connect(address: Address, connections: u32) -> Result<Self> {
        // PgBouncer refuses `extra_float_digits`, and Postgres writes floats exactly without it.
        let options = address
            .0
            .application_name("onpar")
            .extra_float_digits(None)
            .disable_statement_logging();
        // A pool hides the cause of a failure behind its time-out, so the first connection is made without one.
        let mut first = options.connect().await?;
        let encoding: String = sqlx::query_scalar("SHOW server_encoding")
            .fetch_one(&mut first)
            .await?;
        first.close().await?;
        if encoding != "UTF8" {
            return Err(Error::Encoding(encoding));
        }
        let pool = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(Duration::from_secs(10));
        // A server that dies in a transaction must not hold its locks forever.
        let guard =
            "SET idle_in_transaction_session_timeout = '5min'; SET client_min_messages = warning";
        let pool = pool.after_connect(move |connection, _| {
            Box::pin(async move { sqlx::raw_sql(guard).execute(connection).await.map(drop) })
        });
        Ok(Self(pool.connect_lazy_with(options)))
    }

    pub async fn migrate(&self) -> Result<()> {
        // Asked first, so that an upgrade does not stop halfway.
        let may_create = "SELECT coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)
            AND (to_regnamespace($1) IS NOT NULL OR has_database_privilege(current_database(), 'CREATE'))";
        if !sqlx::query_scalar::<_, bool>(may_create)
            .bind(jobs::SCHEMA)
            .fetch_one(&self.0)
            .await?
        {
            return Err(Error::NotOwner);
        }
        MIGRATIONS.run(&self.0).await?;
        jobs::migrate(self).await
    }

    pub async fn connection(&self) -> Result<PoolConnection<Postgres>> {
        Ok(self.0.acquire().await?)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Ok(self.0.begin().await?)
    }

    /// All reads in it see the same state.
    pub async fn snapshot(&self) -> Result<Transaction> {
        Ok(self
            .0
            .begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            .await?)
    }

    pub async fn ping(&self) -> Result<()> {
        Ok(self.connection().await?.ping().await?)
    }

    pub async fn close(&self) {
        self.0.close().await;
    }
}

pub async fn commit(transaction: Transaction) -> Result<()> {
    Ok(transaction.commit().await?)
}

/// JSON, compressed.
fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(zstd::bulk::compress(
        &serde_json::to_vec(value).map_err(Error::damaged)?,
        3,
    )?)
}

fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T> {
    serde_json::from_slice(&zstd::decode_all(packed).map_err(Error::damaged)?)
        .map_err(Error::damaged)
}

/// A value as a query's parameter, for a column of JSON.
fn to_json<T: Stored + Clone>(value: &T) -> Json<T::Shape> {
    Json(value.clone().into_shape())
}

fn json<T: Stored>(row: &PgRow, column: &str) -> Result<T> {
    Ok(T::from_shape(row.try_get::<Json<T::Shape>, _>(column)?.0))
}

fn optional_json<T: Stored>(row: &PgRow, column: &str) -> Result<Option<T>> {
    Ok(row
        .try_get::<Option<Json<T::Shape>>, _>(column)?
        .map(|json| T::from_shape(json.0)))
}
