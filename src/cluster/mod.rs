//! A private Postgres, run from the installed server binaries and reached through a unix socket only.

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

/// Stops Postgres when dropped.
pub struct Cluster {
    // Dropped in this order.
    _supervisor: Supervisor,
    pub socket: TempDir,
    _lock: File,
}

/// For root this is outside its home, which Postgres' user cannot enter.
pub fn default_folder() -> PathBuf {
    let shared = std::env::var_os("XDG_DATA_HOME")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from);
    match shared.or_else(|| Some(std::env::home_dir()?.join(".local/share"))) {
        Some(shared) if !geteuid().is_root() => shared.join("onpar"),
        _ => "/var/lib/onpar".into(),
    }
}

impl Cluster {
    /// Blocks until Postgres is ready, which may take a long time after a crash.
    pub fn start(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create the data folder {}", folder.display()))?;
        let folder = folder.canonicalize()?;
        let place = folder.display();
        let lock = File::create(folder.join("lock"))
            .with_context(|| format!("cannot write in {place}"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another onpar is using {place}; stop it, or give another --data-dir")
            }
            locked => locked?,
        }
        let data = folder.join("postgres");
        let owner = Owner::of(&data);
        let version = fs::read_to_string(data.join("PG_VERSION")).ok();
        let binaries = install::find(version.as_deref().map(str::trim))?;
        ensure!(
            owner
                .command("sh")
                .args(["-c", "cd \"$0\" 2>/dev/null"])
                .arg(&folder)
                .status()?
                .success(),
            "Postgres cannot run as root, and its own user cannot reach {place}; choose a --data-dir whose parent folders \
             others may enter, such as /var/lib/onpar"
        );
        if version.is_none() {
            initialise(&binaries, owner, &data)?;
        }
        // A socket's path is limited to 107 bytes, so it is not in the data folder.
        let socket = tempfile::Builder::new()
            .prefix("onpar-")
            .tempdir_in("/tmp")
            .or_else(|_| tempfile::tempdir())?;
        owner.take_ownership(socket.path())?;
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

/// Runs initdb in a folder that is then renamed, so that an interrupted first start leaves no partial data.
fn initialise(binaries: &Path, owner: Owner, data: &Path) -> Result<()> {
    let fresh = data.with_extension("new");
    if fresh.exists() {
        fs::remove_dir_all(&fresh)?;
    }
    fs::create_dir(&fresh)?;
    owner.take_ownership(&fresh)?;
    let flags = [
        "--username",
        USER,
        "--auth=trust",
        "--encoding=UTF8",
        "--locale=C",
        "--data-checksums",
        "--pgdata",
    ];
    let done = owner
        .command(binaries.join("initdb"))
        .args(flags)
        .arg(&fresh)
        .output()
        .context("cannot run initdb")?;
    ensure!(
        done.status.success(),
        "initdb failed: {}",
        String::from_utf8_lossy(&done.stderr).trim()
    );
    fs::rename(&fresh, data).with_context(|| {
        format!(
            "{} is in the way, and holds no Postgres data",
            data.display()
        )
    })
}
