//! The path of a file inside an upload.

use std::fmt;

use itertools::Itertools;

use crate::formats::text;
use crate::parity::ingest::part::UNNAMED_FILE;

/// A file's path through the archives that hold it, such as `logs.zip/unit/report.xml`.
///
/// It is only ever read as text, and never opened.
#[derive(Clone, Debug, Default)]
pub struct EntryPath {
    pub whole: String,
    /// How much of `whole` is the path of the innermost archive.
    archive_length: usize,
}

impl EntryPath {
    /// Returns the path of an entry of this archive.
    pub(in crate::formats) fn join(&self, entry_name: &str) -> Self {
        let entry_name = entry_name
            .split(['/', '\\'])
            .filter(|segment| !matches!(*segment, "" | "."))
            .join("/");

        let mut whole = self.whole.clone();
        if !whole.is_empty() {
            whole.push('/');
        }
        let archive_length = whole.len();
        whole.push_str(&text::name(&entry_name));
        Self {
            whole,
            archive_length,
        }
    }

    /// Returns the path of the innermost archive with its slash, or "" outside any archive.
    pub fn archive(&self) -> &str {
        &self.whole[..self.archive_length]
    }

    /// Returns the path with the file's own name counted among the folders, unless it is XML.
    ///
    /// The name of an unreadable zip then still says which shard it was.
    pub fn as_folder(&self) -> Self {
        if self.whole.ends_with(".xml") {
            self.clone()
        } else {
            self.join("")
        }
    }
}

impl fmt::Display for EntryPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.whole.is_empty() {
            formatter.write_str(UNNAMED_FILE)
        } else {
            formatter.write_str(&self.whole)
        }
    }
}
