//! Finds Postgres' server binaries.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};

const FOLDER_VARIABLE: &str = "ONPAR_POSTGRES_BIN";
const MIN_VERSION: u32 = 14;
const INSTALL_FOLDERS: [&str; 5] = [
    "/usr/lib/postgresql/*/bin",
    "/usr/lib/postgresql*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
];

/// The folder of the binaries that match the data's major version. Without data, the newest version wins.
pub fn find(data_version: Option<&str>) -> Result<PathBuf> {
    let setting = std::env::var_os(FOLDER_VARIABLE)
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from);
    let folders = setting
        .clone()
        .map_or_else(default_folders, |folder| vec![folder]);
    let found = folders
        .into_iter()
        .filter_map(|folder| Some((major_version(&folder)?, folder)));
    let fits = |version: u32| {
        data_version.map_or(version >= MIN_VERSION, |wanted| {
            wanted == version.to_string()
        })
    };
    if let Some((_, folder)) = found
        .filter(|(version, _)| fits(*version))
        .max_by_key(|(version, _)| *version)
    {
        return Ok(std::path::absolute(folder)?);
    }
    let wanted = data_version.map_or(format!("{MIN_VERSION} or later"), |version| {
        format!("{version}, which wrote this data")
    });
    let place = setting
        .map(|folder| format!(" in {}", folder.display()))
        .unwrap_or_default();
    bail!(
        "found no server binaries{place} of Postgres {wanted}. Install them with one of\n  \
         sudo apt-get install postgresql\n  sudo dnf install postgresql-server\n  brew install postgresql\n\
         or name their folder in {FOLDER_VARIABLE}, or use a running Postgres with DATABASE_URL"
    )
}

fn default_folders() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let installs = INSTALL_FOLDERS
        .into_iter()
        .flat_map(glob::glob)
        .flatten()
        .flatten();
    std::env::split_paths(&path).chain(installs).collect()
}

fn major_version(folder: &Path) -> Option<u32> {
    std::fs::metadata(folder.join("initdb")).ok()?;
    let output = Command::new(folder.join("postgres"))
        .arg("--version")
        .output()
        .ok()?
        .stdout;
    str::from_utf8(&output)
        .ok()?
        .split(|letter: char| !letter.is_ascii_digit())
        .find_map(|digits| digits.parse().ok())
}
