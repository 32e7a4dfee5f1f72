//! Runs the shell lines that the project gives its users.

use std::path::{Path, PathBuf};
use std::process::Command;

/// Returns the full path of a file in the repository.
pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Returns a command that runs `script` in `folder` with the shell `program`. It stops at the first
/// failure, has the built binary on its PATH, and knows nothing of the tester's CI.
pub fn shell(program: &str, script: &str, folder: &Path) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_onpar")).parent().unwrap();
    let mut command = Command::new(program);
    command.env_clear().envs(
        crate::support::onpar()
            .get_envs()
            .filter_map(|(key, value)| Some((key, value?))),
    );
    command.env(
        "PATH",
        format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()),
    );
    command.current_dir(folder).args(["-ec", script]);
    command
}
