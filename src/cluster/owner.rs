//! The user that Postgres runs as.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

const NOBODY: u32 = 65534;

/// Postgres refuses to run as root, so root runs it as another user.
#[derive(Clone, Copy)]
pub enum Owner {
    CurrentUser,
    Other { uid: u32, gid: u32 },
}

impl Owner {
    /// For root: the data's present owner, else `postgres`, else `nobody`.
    pub fn of(data: &Path) -> Self {
        if !rustix::process::geteuid().is_root() {
            return Self::CurrentUser;
        }
        let postgres_id = |flag| {
            let output = Command::new("id").args([flag, "postgres"]).output().ok()?;
            str::from_utf8(&output.stdout).ok()?.trim().parse().ok()
        };
        let present = fs::metadata(data)
            .ok()
            .filter(|data| data.uid() != 0)
            .map(|data| (data.uid(), data.gid()));
        let (uid, gid) = present
            .or_else(|| postgres_id("-u").zip(postgres_id("-g")))
            .unwrap_or((NOBODY, NOBODY));
        Self::Other { uid, gid }
    }

    pub fn command(self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        // Keep out onpar's secrets, and settings meant for another Postgres.
        command.env_clear().current_dir("/");
        command
            .envs(std::env::vars_os().filter(|(key, _)| key == "PATH" || key == "LD_LIBRARY_PATH"));
        if let Self::Other { uid, gid } = self {
            command.uid(uid).gid(gid);
        }
        command
    }

    pub fn take_ownership(self, folder: &Path) -> std::io::Result<()> {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        let Self::Other { uid, gid } = self else {
            return Ok(());
        };
        chown(folder, Some(uid), Some(gid))
    }
}
