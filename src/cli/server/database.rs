//! Which Postgres a command uses.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::cli::client::Unreachable;
use crate::cli::environment::env_var;
use crate::cluster::{self, Cluster};
use crate::store::{Address, Db};

/// The flags that choose the database.
#[derive(clap::Args)]
#[command(next_help_heading = "Database")]
pub struct Database {
    /// The private Postgres' folder [env: ONPAR_DATA_DIR] [default: ~/.local/share/onpar, or
    /// /var/lib/onpar for root]
    #[arg(long, value_name = "DIR", conflicts_with = "database_url")]
    data_dir: Option<PathBuf>,
    /// A running Postgres to use instead [env: DATABASE_URL]
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
}

/// How to get the private Postgres, when no URL names another.
#[derive(Clone, Copy, PartialEq)]
pub enum PrivatePostgres {
    /// Start it, and create its data if need be.
    Start,
    /// Use a running server's, or else start it, creating its data if need be.
    Reuse,
    /// Like `Reuse`, but its data must exist.
    ReuseExisting,
}

impl Database {
    /// Returns the database's address, and the private Postgres if this call started it.
    ///
    /// The caller must keep that `Cluster`, since Postgres stops when it is dropped.
    pub fn locate(&self, private: PrivatePostgres) -> Result<(Address, Option<Cluster>)> {
        if let Some(url) = self.url() {
            let advice = "the database's URL must look like postgres://user:password@host/database";
            let address = Address::from_url(&url).context(advice)?;
            return Ok((address, None));
        }

        let folder = self.data_folder();
        if private != PrivatePostgres::Start
            && let Some(socket) = cluster::running_socket(&folder)
        {
            return Ok((private_address(&socket), None));
        }
        if private == PrivatePostgres::ReuseExisting && !folder.join("postgres").exists() {
            bail!("{} holds no onpar data", folder.display());
        }

        let cluster = Cluster::start(&folder)?;
        let socket = cluster.socket.path();
        tracing::info!(
            data = %folder.display(),
            socket = %socket.display(),
            "the private Postgres is running"
        );
        Ok((private_address(socket), Some(cluster)))
    }

    /// Returns the URL of the Postgres to use instead of a private one.
    fn url(&self) -> Option<String> {
        // Either flag wins over the environment.
        if self.database_url.is_some() || self.data_dir.is_some() {
            return self.database_url.clone();
        }
        env_var("DATABASE_URL")
    }

    fn data_folder(&self) -> PathBuf {
        if let Some(folder) = &self.data_dir {
            return folder.clone();
        }
        match env_var("ONPAR_DATA_DIR") {
            Some(folder) => folder.into(),
            None => cluster::default_folder(),
        }
    }
}

fn private_address(socket: &Path) -> Address {
    Address::of_socket(socket, cluster::PORT, cluster::USER, cluster::DATABASE)
}

/// Opens a pool of connections. A database that may come back fails with [`Unreachable`].
pub async fn connect(address: Address, connections: u32) -> Result<Db> {
    let error = match Db::connect(address, connections).await {
        Ok(db) => return Ok(db),
        Err(error) => error,
    };

    let message = format!("cannot connect to the database: {error}");
    if error.is_transient() {
        bail!(Unreachable(message));
    }
    bail!(message)
}
