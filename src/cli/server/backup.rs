//! `onpar backup` and `onpar restore`.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::runtime::Runtime;

use super::database::{Database, PrivatePostgres, connect};
use crate::cli::files::cannot_read;
use crate::cli::output::print;
use crate::store::backup;

/// Write the whole database to one file; the server may keep running
#[derive(clap::Args)]
#[command(after_help = "Example:\n  onpar backup onpar.backup --data-dir /var/lib/onpar")]
pub struct Backup {
    /// The file to write; it is replaced only once the new one is complete
    file: PathBuf,
    #[command(flatten)]
    database: Database,
}

/// Fill an empty database from a backup
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  onpar restore onpar.backup --database-url postgres://onpar@db/onpar"
)]
pub struct Restore {
    /// A file that `onpar backup` wrote
    file: PathBuf,
    #[command(flatten)]
    database: Database,
}

impl Backup {
    pub fn run(self) -> Result<()> {
        let cannot_write = || format!("cannot write {}", self.file.display());
        let folder = self
            .file
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let mut out = zstd::Encoder::new(
            tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?,
            3,
        )?;
        out.include_checksum(true)?;
        let (address, _cluster) = self.database.locate(PrivatePostgres::ReuseExisting)?;
        Runtime::new()?.block_on(async {
            anyhow::Ok(backup::write(&connect(address, 1).await?, &mut out).await?)
        })?;
        let file = out.finish().with_context(cannot_write)?;
        file.as_file().sync_all().with_context(cannot_write)?;
        let bytes = file
            .persist(&self.file)
            .with_context(cannot_write)?
            .metadata()?
            .len();
        print(&format!(
            "Wrote {} ({})",
            self.file.display(),
            indicatif::HumanBytes(bytes)
        ))
    }
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let file = File::open(&self.file).with_context(cannot_read(&self.file))?;
        let mut input = BufReader::new(zstd::Decoder::new(file)?);
        let (address, _cluster) = self.database.locate(PrivatePostgres::Reuse)?;
        let restoring =
            async { anyhow::Ok(backup::restore(&connect(address, 2).await?, &mut input).await?) };
        Runtime::new()?
            .block_on(restoring)
            .with_context(|| format!("{} was not restored", self.file.display()))?;
        print(&format!("Restored {}", self.file.display()))
    }
}
