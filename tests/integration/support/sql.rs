//! A connection of one's own to a server's private Postgres.

use std::cell::RefCell;
use std::path::Path;

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tokio::runtime::Runtime;

/// Returns a line of `postmaster.pid`, in which the Postgres of the server in `folder` describes
/// itself.
pub fn postmaster_line(folder: &Path, index: usize) -> Option<String> {
    let status = std::fs::read_to_string(folder.join("data/postgres/postmaster.pid")).ok()?;
    status.lines().nth(index).map(str::to_owned)
}

/// Returns the URL of a database in the Postgres of the server in `folder`.
pub fn database_url(folder: &Path, database: &str) -> String {
    format!(
        "postgres://onpar@localhost:5432/{database}?sslmode=disable&host={}",
        postmaster_line(folder, 4).unwrap()
    )
}

/// A blocking connection to Postgres.
pub struct Sql {
    connection: RefCell<PgConnection>,
    runtime: Runtime,
}

impl Sql {
    /// Connects to the database that the server in `folder` uses.
    pub fn of(folder: &Path) -> Self {
        Self::at(&database_url(folder, "postgres"))
    }

    /// Connects to the database at this URL.
    pub fn at(url: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        Self {
            connection: runtime.block_on(PgConnection::connect(url)).unwrap().into(),
            runtime,
        }
    }

    /// Runs the statements, and returns each row as text with `|` between its columns.
    #[track_caller]
    pub fn rows(&self, statements: &str) -> Vec<String> {
        let mut connection = self.connection.borrow_mut();
        let rows = self
            .runtime
            .block_on(sqlx::raw_sql(AssertSqlSafe(statements)).fetch_all(&mut *connection))
            .unwrap();
        let text = |row: sqlx::postgres::PgRow| {
            let column = |at| {
                row.get_unchecked::<Option<String>, _>(at)
                    .unwrap_or_default()
            };
            (0..row.len()).map(column).collect::<Vec<_>>().join("|")
        };
        rows.into_iter().map(text).collect()
    }

    /// Runs a query that gives one number, and returns it.
    #[track_caller]
    pub fn number(&self, query: &str) -> u64 {
        self.rows(query)[0].parse().unwrap()
    }

    /// Loads rows in the text format of Postgres' `COPY`.
    pub fn copy_into(&self, table: &str, rows: &[u8]) {
        let mut connection = self.connection.borrow_mut();
        self.runtime.block_on(async {
            let mut copy = connection
                .copy_in_raw(&format!("COPY {table} FROM STDIN"))
                .await
                .unwrap();
            copy.send(rows).await.unwrap();
            copy.finish().await.unwrap();
        });
    }
}
