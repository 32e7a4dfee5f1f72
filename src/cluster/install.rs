//! Finds Postgres' server binaries.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow};

const FOLDER_VARIABLE: &str = "ONPAR_POSTGRES_BIN";
const MIN_VERSION: u32 = 14;
/// Globs for the folders in which Linux distributions and Homebrew install the binaries.
const INSTALL_FOLDERS: [&str; 5] = [
    "/usr/lib/postgresql/*/bin",
    "/usr/lib/postgresql*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
];

/// Returns the folder of the binaries of the major version that wrote the data.
///
/// If there is no data yet, it returns the folder of the newest version.
pub fn find(data_version: Option<&str>) -> Result<PathBuf> {
    let configured_folder = super::path_from_env(FOLDER_VARIABLE);
    let folders = match &configured_folder {
        Some(folder) => vec![folder.clone()],
        None => default_folders(),
    };

    let mut usable = Vec::new();
    for folder in folders {
        if let Some(version) = major_version(&folder)
            && is_usable(version, data_version)
        {
            usable.push((version, folder));
        }
    }

    match usable.into_iter().max_by_key(|(version, _)| *version) {
        Some((_, folder)) => Ok(std::path::absolute(folder)?),
        None => Err(not_found(data_version, configured_folder.as_deref())),
    }
}

fn is_usable(version: u32, data_version: Option<&str>) -> bool {
    match data_version {
        Some(data_version) => version.to_string() == data_version,
        None => version >= MIN_VERSION,
    }
}

/// Returns an error that says which version is needed, and how to install it.
fn not_found(data_version: Option<&str>, configured_folder: Option<&Path>) -> anyhow::Error {
    let wanted = match data_version {
        Some(version) => format!("{version}, which wrote this data"),
        None => format!("{MIN_VERSION} or later"),
    };
    let place = match configured_folder {
        Some(folder) => format!(" in {}", folder.display()),
        None => String::new(),
    };
    anyhow!(
        "found no server binaries{place} of Postgres {wanted}. Install them with one of\n  \
         sudo apt-get install postgresql\n  \
         sudo dnf install postgresql-server\n  \
         brew install postgresql\n\
         or name their folder in {FOLDER_VARIABLE}, or use a running Postgres with DATABASE_URL"
    )
}

/// Returns the folders on the `PATH`, and then the usual install folders that exist.
fn default_folders() -> Vec<PathBuf> {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders: Vec<PathBuf> = std::env::split_paths(&search_path).collect();
    for pattern in INSTALL_FOLDERS {
        if let Ok(matches) = glob::glob(pattern) {
            folders.extend(matches.filter_map(Result::ok));
        }
    }
    folders
}

/// Returns the major version of the Postgres in a folder, if it has both `initdb` and `postgres`.
fn major_version(folder: &Path) -> Option<u32> {
    if !folder.join("initdb").exists() {
        return None;
    }
    let output = Command::new(folder.join("postgres"))
        .arg("--version")
        .output()
        .ok()?;

    // It is the first number in a line such as "postgres (PostgreSQL) 16.4".
    let line = str::from_utf8(&output.stdout).ok()?;
    line.split(|letter: char| !letter.is_ascii_digit())
        .find_map(|digits| digits.parse().ok())
}
