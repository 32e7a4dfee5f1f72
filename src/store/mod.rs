//! All SQL, and the packed forms that results take in it.

pub mod annotations;
pub mod backup;
pub mod block;
mod breakdown;
pub mod catalog;
mod columns;
pub mod comparisons;
pub mod events;
pub mod gap_ages;
pub mod jobs;
pub mod message_pack;
pub mod messages;
mod migrations;
mod old_spellings;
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
mod upgrades;
pub mod uploads;
pub mod writes;

use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::migrate::MigrateError;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection as _, PgPool, Postgres};

use self::columns::to_json;

pub type Connection = sqlx::PgConnection;
pub type Transaction = sqlx::Transaction<'static, Postgres>;

/// How long a request waits for a free connection.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);
/// The level at which JSON and messages are compressed.
const ZSTD_LEVEL: i32 = 3;

/// Postgres' error code for a full disk.
const DISK_FULL: &str = "53100";
/// The beginnings of Postgres' error codes for faults that may pass.
const TRANSIENT_CODES: [&str; 4] = [
    "08",  // The connection failed.
    "40",  // The transaction was rolled back, as after a deadlock.
    "533", // There are too many connections.
    "57",  // Postgres is stopping or starting.
];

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
        "the database's encoding is {0}, which cannot hold every test's name; \
         create it with ENCODING 'UTF8'"
    )]
    Encoding(String),
    #[error(
        "the database's user may not create onpar's tables; make it the owner with \
         ALTER DATABASE name OWNER TO user, and in that database with \
         ALTER SCHEMA public OWNER TO user"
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

    /// Returns Postgres' error code, if the error came from Postgres.
    fn code(&self) -> Option<String> {
        let Self::Sql(sqlx::Error::Database(error)) = self else {
            return None;
        };
        error.code().map(String::from)
    }

    pub fn is_disk_full(&self) -> bool {
        self.code().as_deref() == Some(DISK_FULL)
    }

    /// Returns true if the same request may succeed when it is tried again.
    pub fn is_transient(&self) -> bool {
        use sqlx::Error::{Io, PoolClosed, PoolTimedOut, Protocol, WorkerCrashed};

        match self.code() {
            Some(code) => TRANSIENT_CODES.iter().any(|start| code.starts_with(start)),
            None => matches!(
                self,
                Self::Sql(Io(_) | PoolTimedOut | PoolClosed | Protocol(_) | WorkerCrashed)
            ),
        }
    }

    /// Returns true if the database answered, but what it holds cannot be decoded.
    fn is_damage(&self) -> bool {
        matches!(
            self,
            Self::Damaged(_) | Self::Sql(sqlx::Error::ColumnDecode { .. })
        )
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
    /// Returns None if `url` is not a valid `postgres://` URL.
    pub fn from_url(url: &str) -> Option<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return None;
        }
        // libpq allows a user without a host, as in `postgres://me@/db?host=/socket`, but a URL
        // must have one. The `host` in the query then replaces this one.
        let url = regex::regex!(r"^(\w+://[^/?]*@)([/?]|$)").replace(url, "${1}localhost${2}");
        url.parse().ok().map(Self)
    }

    /// Returns the address of a Postgres that listens on a Unix socket in `folder`.
    pub fn of_socket(folder: &Path, port: u16, user: &str, database: &str) -> Self {
        let options = PgConnectOptions::new_without_pgpass()
            .socket(folder)
            .port(port)
            .username(user)
            .database(database)
            .ssl_mode(PgSslMode::Disable);
        Self(options)
    }
}

/// A pool of connections to the database. It is cheap to clone.
#[derive(Clone)]
pub struct Db(PgPool);

impl Db {
    pub async fn connect(address: Address, max_connections: u32) -> Result<Self> {
        // PgBouncer refuses `extra_float_digits`, and Postgres writes floats exactly without it.
        let options = address
            .0
            .application_name("onpar")
            .extra_float_digits(None)
            .disable_statement_logging();

        // A pool would report any failure as a time-out, so the first connection is made directly.
        let mut first = options.connect().await?;
        let encoding: String = sqlx::query_scalar("SHOW server_encoding")
            .fetch_one(&mut first)
            .await?;
        first.close().await?;
        if encoding != "UTF8" {
            return Err(Error::Encoding(encoding));
        }

        let pool = PgPoolOptions::new()
            .max_connections(max_connections)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .after_connect(|connection, _| Box::pin(configure_session(connection)))
            .connect_lazy_with(options);
        Ok(Self(pool))
    }

    /// Brings the schema, and then the stored data, up to this version of onpar.
    ///
    /// It may be killed at any point, and several servers may call it at once.
    pub async fn migrate(&self) -> Result<()> {
        migrations::run(self).await?;
        jobs::migrate(self).await?;
        upgrades::run(self).await
    }

    pub async fn connection(&self) -> Result<PoolConnection<Postgres>> {
        Ok(self.0.acquire().await?)
    }

    pub async fn begin(&self) -> Result<Transaction> {
        Ok(self.0.begin().await?)
    }

    /// Begins a read-only transaction in which all reads see the same state.
    pub async fn snapshot(&self) -> Result<Transaction> {
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
        Ok(self.0.begin_with(begin).await?)
    }

    pub async fn ping(&self) -> Result<()> {
        Ok(self.connection().await?.ping().await?)
    }

    pub async fn close(&self) {
        self.0.close().await;
    }
}

async fn configure_session(connection: &mut Connection) -> sqlx::Result<()> {
    // A server that dies in a transaction must not hold its locks forever.
    sqlx::raw_sql(
        "SET idle_in_transaction_session_timeout = '5min';
         SET client_min_messages = warning",
    )
    .execute(connection)
    .await?;
    Ok(())
}

pub async fn commit(transaction: Transaction) -> Result<()> {
    Ok(transaction.commit().await?)
}

/// Returns the value as compressed JSON.
fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(value).map_err(Error::damaged)?;
    Ok(zstd::bulk::compress(&json, ZSTD_LEVEL)?)
}

/// Undoes [`pack`].
fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T> {
    let json = zstd::decode_all(packed).map_err(Error::damaged)?;
    serde_json::from_slice(&json).map_err(Error::damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_may_have_a_user_and_a_socket_but_no_host() {
        let Address(options) = Address::from_url("postgres://me:pw@/db?host=/run/sql").unwrap();
        assert_eq!(options.get_username(), "me");
        assert_eq!(options.get_database(), Some("db"));
        assert_eq!(options.get_socket().unwrap(), Path::new("/run/sql"));
    }
}
