//! Where result files come from: folders, request bodies, and the archives in either.

mod entry_path;
mod file_range;
mod folder;
mod packing;

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

pub use self::entry_path::EntryPath;
pub use self::file_range::FileRange;
pub use self::folder::{LocalFile, files_at};
pub use self::packing::is_packed;
pub(super) use self::packing::{Compression, Packing};

/// One file or archive.
pub struct Input {
    /// The meaningful end of its path. Empty for a request's bare body.
    pub name: String,
    pub content: Content,
}

/// Where an input's bytes are.
pub enum Content {
    Path(PathBuf),
    FileRange(FileRange),
}

impl Content {
    /// Returns the first `max_bytes` bytes.
    pub fn read(self, max_bytes: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self {
            Self::Path(path) => File::open(path)?.take(max_bytes).read_to_end(&mut bytes)?,
            Self::FileRange(range) => range.take(max_bytes).read_to_end(&mut bytes)?,
        };
        Ok(bytes)
    }
}

impl From<LocalFile> for Input {
    fn from(file: LocalFile) -> Self {
        Self {
            name: file.name,
            content: Content::Path(file.path),
        }
    }
}
