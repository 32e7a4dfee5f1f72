//! Reads a part of an open file as if it were a file of its own.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// A range of an open file. Each clone has its own position, so threads can read side by side.
#[derive(Clone)]
pub struct FileRange {
    file: Arc<File>,
    start: u64,
    pub(in crate::formats) length: u64,
    /// Counted from `start`.
    position: u64,
}

impl FileRange {
    pub fn new(file: Arc<File>, start: u64, length: u64) -> Self {
        Self {
            file,
            start,
            length,
            position: 0,
        }
    }
}

impl Read for FileRange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let remaining = self.length.saturating_sub(self.position);
        let wanted = remaining.min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let offset = self.start + self.position;
        let bytes_read = self.file.read_at(&mut buffer[..wanted], offset)?;
        self.position += bytes_read as u64;
        Ok(bytes_read)
    }
}

impl Seek for FileRange {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.length.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
