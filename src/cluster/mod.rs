//! A private Postgres, which runs from the installed server binaries.
//!
//! It listens on a unix socket only.

mod install;
mod owner;
mod supervisor;

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::geteuid;
use tempfile::TempDir;

use self::owner::Owner;
use self::supervisor::{Launcher, Supervisor};
pub use self::supervisor::{PORT, running_socket};

pub const USER: &str = "onpar";
pub const DATABASE: &str = "postgres";
const SYSTEM_FOLDER: &str = "/var/lib/onpar";

/// A running private Postgres, which stops when this is dropped.
pub struct Cluster {
    // Fields are dropped in this order: Postgres stops before its socket and the lock go.
    _supervisor: Supervisor,
    /// The folder that holds the socket.
    pub socket: TempDir,
    _lock: File,
}

/// Returns the data folder to use when the user names none.
pub fn default_folder() -> PathBuf {
    // Postgres runs as another user then, who cannot enter root's home.
    if geteuid().is_root() {
        return SYSTEM_FOLDER.into();
    }
    if let Some(data_home) = path_from_env("XDG_DATA_HOME") {
        return data_home.join("onpar");
    }
    match std::env::home_dir() {
        Some(home) => home.join(".local/share/onpar"),
        None => SYSTEM_FOLDER.into(),
    }
}

/// Returns the path in an environment variable. An empty variable counts as unset.
fn path_from_env(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name)?;
    if value.is_empty() {
        return None;
    }
    Some(value.into())
}

impl Cluster {
    /// Starts Postgres on the data in `folder`, which is created if need be.
    ///
    /// It blocks until Postgres is ready, which may take a long time after a crash.
    pub fn start(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create the data folder {}", folder.display()))?;
        let folder = folder.canonicalize()?;
        let lock = lock_folder(&folder)?;

        let data = folder.join("postgres");
        let owner = Owner::for_data(&data);
        let data_version = fs::read_to_string(data.join("PG_VERSION")).ok();
        let binaries = install::find(data_version.as_deref().map(str::trim))?;
        ensure!(
            owner.can_enter(&folder)?,
            "Postgres cannot run as root, and its own user cannot reach {}; \
             choose a --data-dir whose parent folders others may enter, such as {SYSTEM_FOLDER}",
            folder.display()
        );
        if data_version.is_none() {
            create_data(&binaries, owner, &data)?;
        }

        let socket = create_socket_folder(owner)?;
        let supervisor = Supervisor::start(Launcher {
            binaries,
            owner,
            folder,
            socket: socket.path().to_owned(),
        })?;
        Ok(Self {
            _supervisor: supervisor,
            socket,
            _lock: lock,
        })
    }
}

/// Keeps any other onpar out of the folder for as long as the returned file is open.
fn lock_folder(folder: &Path) -> Result<File> {
    let lock = File::create(folder.join("lock"))
        .with_context(|| format!("cannot write in {}", folder.display()))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => bail!(
            "another onpar is using {}; stop it, or give another --data-dir",
            folder.display()
        ),
        Err(error) => Err(error.into()),
    }
}

/// A socket's path is limited to 107 bytes, so it gets a short folder outside the data folder.
fn create_socket_folder(owner: Owner) -> Result<TempDir> {
    let folder = tempfile::Builder::new()
        .prefix("onpar-")
        .tempdir_in("/tmp")
        .or_else(|_| tempfile::tempdir())?;
    owner.take_ownership(folder.path())?;
    Ok(folder)
}

/// Creates an empty database at `data`.
///
/// `initdb` runs in a folder that is renamed afterwards, so that an interrupted first start
/// leaves no partial data.
fn create_data(binaries: &Path, owner: Owner, data: &Path) -> Result<()> {
    let staging = data.with_extension("new");
    if staging.exists() {
        fs::remove_dir_all(&staging)?;
    }
    fs::create_dir(&staging)?;
    owner.take_ownership(&staging)?;

    let output = owner
        .command(binaries.join("initdb"))
        .args(["--username", USER, "--auth=trust"])
        .args(["--encoding=UTF8", "--locale=C", "--data-checksums"])
        .arg("--pgdata")
        .arg(&staging)
        .output()
        .context("cannot run initdb")?;
    ensure!(
        output.status.success(),
        "initdb failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );

    fs::rename(&staging, data).with_context(|| {
        format!(
            "{} is in the way, and holds no Postgres data",
            data.display()
        )
    })
}
