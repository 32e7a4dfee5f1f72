//! Which Postgres a command uses.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::cli::client::{Unreachable, env_var};
use crate::cluster::{self, Cluster};
use crate::store::{Address, Db};

#[derive(clap::Args)]
#[command(next_help_heading = "Database")]
pub struct Database {
    /// The private Postgres' folder [env: ONPAR_DATA_DIR] [default: ~/.local/share/onpar, or /var/lib/onpar for root]
    #[arg(long, value_name = "DIR", conflicts_with = "database_url")]
    data_dir: Option<PathBuf>,
    /// A running Postgres to use instead [env: DATABASE_URL]
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
}

/// How to get the private Postgres, when no URL names another.
#[derive(Clone, Copy, PartialEq)]
pub enum PrivatePostgres {
    Start,
    /// Use a running server's, or else start it, creating its data if need be.
    Reuse,
    /// Like `Reuse`, but its data must exist.
    ReuseExisting,
}

impl Database {
    /// A flag wins over the environment. The private Postgres stops when its `Cluster` is dropped.
    pub fn locate(&self, private: PrivatePostgres) -> Result<(Address, Option<Cluster>)> {
        let url = self
            .database_url
            .clone()
            .or_else(|| env_var("DATABASE_URL").filter(|_| self.data_dir.is_none()));
        if let Some(url) = url {
            let advice = "the database's URL must look like postgres://user:password@host/database";
            return Ok((Address::from_url(&url).context(advice)?, None));
        }
        let folder = self
            .data_dir
            .clone()
            .or_else(|| env_var("ONPAR_DATA_DIR").map(PathBuf::from));
        let folder = folder.unwrap_or_else(cluster::default_folder);
        let address = |socket: &Path| {
            Address::of_socket(socket, cluster::PORT, cluster::USER, cluster::DATABASE)
        };
        if let Some(socket) =
            cluster::running_socket(&folder).filter(|_| private != PrivatePostgres::Start)
        {
            return Ok((address(&socket), None));
        }
        let must_exist = private == PrivatePostgres::ReuseExisting;
        ensure!(
            !must_exist || folder.join("postgres").exists(),
            "{} holds no onpar data",
            folder.display()
        );
        let cluster = Cluster::start(&folder)?;
        tracing::info!(data = %folder.display(), socket = %cluster.socket.path().display(), "the private Postgres is running");
        Ok((address(cluster.socket.path()), Some(cluster)))
    }
}

pub async fn connect(address: Address, connections: u32) -> Result<Db> {
    Db::connect(address, connections).await.map_err(|error| {
        match format!("cannot connect to the database: {error}") {
            why if error.is_transient() => Unreachable(why).into(),
            why => anyhow::anyhow!(why),
        }
    })
}
