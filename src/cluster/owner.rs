//! The user that Postgres runs as.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

const ROOT: u32 = 0;
const NOBODY: u32 = 65534;
const OWNER_ONLY: u32 = 0o700;
/// The other variables may hold onpar's secrets, or settings meant for another Postgres.
const INHERITED_VARIABLES: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

/// Postgres refuses to run as root, so root runs it as another user.
#[derive(Clone, Copy)]
pub enum Owner {
    CurrentUser,
    Other { uid: u32, gid: u32 },
}

impl Owner {
    /// Chooses who runs Postgres on this data.
    ///
    /// For root, that is the data's present owner, else the user `postgres`, else `nobody`.
    pub fn for_data(data: &Path) -> Self {
        if !rustix::process::geteuid().is_root() {
            return Self::CurrentUser;
        }
        if let Ok(metadata) = fs::metadata(data)
            && metadata.uid() != ROOT
        {
            return Self::Other {
                uid: metadata.uid(),
                gid: metadata.gid(),
            };
        }
        if let Some(uid) = id_of_postgres_user("-u")
            && let Some(gid) = id_of_postgres_user("-g")
        {
            return Self::Other { uid, gid };
        }
        Self::Other {
            uid: NOBODY,
            gid: NOBODY,
        }
    }

    /// Returns a command that runs as this user, in a nearly empty environment.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir("/").env_clear();
        for name in INHERITED_VARIABLES {
            if let Some(value) = std::env::var_os(name) {
                command.env(name, value);
            }
        }
        if let Self::Other { uid, gid } = self {
            command.uid(uid).gid(gid);
        }
        command
    }

    /// Finds out whether this user may enter a folder, by trying it.
    pub fn can_enter(self, folder: &Path) -> io::Result<bool> {
        let status = self
            .command("sh")
            .args(["-c", "cd \"$0\" 2>/dev/null"])
            .arg(folder)
            .status()?;
        Ok(status.success())
    }

    /// Gives a folder to this user, and closes it to everyone else.
    pub fn take_ownership(self, folder: &Path) -> io::Result<()> {
        fs::set_permissions(folder, Permissions::from_mode(OWNER_ONLY))?;
        match self {
            Self::CurrentUser => Ok(()),
            Self::Other { uid, gid } => chown(folder, Some(uid), Some(gid)),
        }
    }
}

/// Runs `id -u postgres` or `id -g postgres`. Returns None if there is no such user.
fn id_of_postgres_user(flag: &str) -> Option<u32> {
    let output = Command::new("id").args([flag, "postgres"]).output().ok()?;
    let text = str::from_utf8(&output.stdout).ok()?;
    text.trim().parse().ok()
}
