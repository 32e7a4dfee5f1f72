//! `onpar backup` and `onpar restore`.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use tempfile::NamedTempFile;
use tokio::runtime::Runtime;

use super::database::{Database, PrivatePostgres, connect};
use crate::cli::files::{cannot_read, cannot_write};
use crate::cli::output::print;
use crate::store::backup;

const COMPRESSION_LEVEL: i32 = 3;
const CONNECTIONS_TO_BACK_UP: u32 = 1;
const CONNECTIONS_TO_RESTORE: u32 = 2;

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
        let write_error = cannot_write(&self.file);

        // The temporary file is in the same folder, so that a rename can put it in place.
        let temporary = NamedTempFile::new_in(folder_of(&self.file)).with_context(write_error)?;
        let mut encoder = zstd::Encoder::new(temporary, COMPRESSION_LEVEL)?;
        encoder.include_checksum(true)?;

        let (address, _cluster) = self.database.locate(PrivatePostgres::ReuseExisting)?;
        Runtime::new()?.block_on(async {
            let db = connect(address, CONNECTIONS_TO_BACK_UP).await?;
            backup::write(&db, &mut encoder).await?;
            anyhow::Ok(())
        })?;

        let temporary = encoder.finish().with_context(write_error)?;
        temporary.as_file().sync_all().with_context(write_error)?;
        let file = temporary.persist(&self.file).with_context(write_error)?;

        let size = HumanBytes(file.metadata()?.len());
        print(&format!("Wrote {} ({size})", self.file.display()))
    }
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let file = File::open(&self.file).with_context(cannot_read(&self.file))?;
        let mut input = BufReader::new(zstd::Decoder::new(file)?);

        let (address, _cluster) = self.database.locate(PrivatePostgres::Reuse)?;
        let result = Runtime::new()?.block_on(async {
            let db = connect(address, CONNECTIONS_TO_RESTORE).await?;
            backup::restore(&db, &mut input).await?;
            anyhow::Ok(())
        });
        result.with_context(|| format!("{} was not restored", self.file.display()))?;

        print(&format!("Restored {}", self.file.display()))
    }
}

/// Returns the folder that holds a file, which for a bare name is the working directory.
fn folder_of(file: &Path) -> &Path {
    match file.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}
