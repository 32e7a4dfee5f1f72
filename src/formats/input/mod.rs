//! Where result files come from: folders, request bodies, and the archives in either.

mod folder;

use crate::parity::ingest::part::UNNAMED_FILE;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::folder::{LocalFile, files_at};

/// One file or archive.
pub struct Input {
    /// The meaningful end of its path. Empty for a request's bare body.
    pub name: String,
    pub content: Content,
}

pub enum Content {
    Path(PathBuf),
    FileRange(FileRange),
}

impl Content {
    /// Its first `most` bytes.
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

/// A range of an open file. Each clone has its own position.
#[derive(Clone)]
pub struct FileRange {
    file: Arc<File>,
    start: u64,
    pub(super) length: u64,
    at: u64,
}

impl FileRange {
    pub fn new(file: Arc<File>, start: u64, length: u64) -> Self {
        Self {
            file,
            start,
            length,
            at: 0,
        }
    }
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.length.saturating_sub(self.at).min(buffer.len() as u64) as usize;
        let read = if wanted == 0 {
            0
        } else {
            self.file
                .read_at(&mut buffer[..wanted], self.start + self.at)?
        };
        self.at += read as u64;
        Ok(read)
    }
}

impl Seek for FileRange {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.length.checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Packing {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Zip,
    Tar,
    Unsupported(&'static str),
}

pub(super) fn packing(head: &[u8]) -> Option<Packing> {
    match head {
        [0x1f, 0x8b, ..] => Some(Packing::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Packing::Zstd),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Packing::Zip),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Packing::Xz),
        [b'B', b'Z', b'h', b'1'..=b'9', b'1' | 0x17, ..] => Some(Packing::Bzip2),
        [b'7', b'z', 0xbc, 0xaf, ..] => Some(Packing::Unsupported("7z")),
        _ => (head.get(257..262) == Some(b"ustar")).then_some(Packing::Tar),
    }
}

pub fn is_packed(head: &[u8]) -> bool {
    packing(head).is_some()
}

/// A file's path through the archives that hold it. Only ever read as text, never opened.
#[derive(Clone, Debug, Default)]
pub struct EntryPath {
    pub whole: String,
    archive_length: usize,
}

impl EntryPath {
    pub(super) fn join(&self, inner: &str) -> Self {
        let inner = inner
            .split(['/', '\\'])
            .filter(|segment| !matches!(*segment, "" | "."));
        let inner = super::text::name(&inner.collect::<Vec<_>>().join("/")).into_owned();
        let archive = if self.whole.is_empty() {
            String::new()
        } else {
            format!("{}/", self.whole)
        };
        Self {
            archive_length: archive.len(),
            whole: archive + &inner,
        }
    }

    /// The path of the innermost archive, with its slash; empty outside any.
    pub fn archive(&self) -> &str {
        &self.whole[..self.archive_length]
    }

    /// The path with its own name counted among the folders, as an unreadable shard's zip needs.
    pub fn as_folder(&self) -> Self {
        if self.whole.ends_with(".xml") {
            self.clone()
        } else {
            self.join("")
        }
    }
}

impl fmt::Display for EntryPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.whole.is_empty() {
            UNNAMED_FILE
        } else {
            &self.whole
        })
    }
}
