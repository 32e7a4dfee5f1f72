//! Turns the result files of an upload into the parts of a run.
//!
//! `archive` unpacks the inputs, `results` parses each file, and `collector` gives the tests
//! their ids and merges the files. `skips` reads skip lists, and stands apart from these three.

mod archive;
mod collector;
pub mod fields;
pub mod input;
mod layout;
mod limits;
mod results;
mod selection;
pub mod skips;
mod source;
#[cfg(test)]
mod tests;
pub mod text;
pub mod upload_request;

use serde::Serialize;

use self::collector::Collector;
use self::input::Input;
pub use self::limits::{LimitExceeded, Limits};
pub use self::results::{Format, Pattern};
pub use self::selection::Selection;
use crate::parity::{Catalog, Counts, Merge, Messages, Part, Shard};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// A map that keeps the order of insertion.
type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// What the uploader says about the files. A PyTorch folder name overrides it.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub config: Option<String>,
    pub job: Option<String>,
    pub shard: Option<Shard>,
    pub attempt: Option<i64>,
    /// A suite's name, or [`SUITE_FROM_FILE`].
    pub suite: Option<String>,
    pub job_url: Option<String>,
    pub wall_seconds: Option<f64>,
    pub merge: Option<Merge>,
    pub selection: Option<Selection>,
    /// Reads the logs of a runner that onpar does not know.
    pub pattern: Option<Pattern>,
}

/// Given as the suite, this makes each file's name the suite of its tests.
pub const SUITE_FROM_FILE: &str = "@file";

/// The outcome of reading one result file.
#[derive(Clone, Debug, Serialize)]
pub struct FileOutcome {
    pub path: String,
    /// None when the file was unreadable.
    pub format: Option<Format>,
    pub counts: Counts,
    pub problem: Option<String>,
}

/// Everything that was read from the inputs of one upload.
pub struct Reading {
    /// The catalog that was given, with any new names.
    pub catalog: Catalog,
    /// Sorted by key.
    pub parts: Vec<Part>,
    pub messages: Messages,
    /// Sorted by path.
    pub files: Vec<FileOutcome>,
    /// The number of files that hold no test results.
    pub ignored_files: u64,
    pub warnings: Vec<String>,
}

/// Why a whole upload is refused.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}")]
    NothingReadable(String),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    /// A local failure, such as a full disk. The input is not at fault.
    #[error("cannot write a temporary file: {0}")]
    Scratch(std::io::Error),
}

/// Reads every input on all cores, and blocks until that is done.
///
/// The files are read as streams, so only the results are held in memory.
pub fn read(
    inputs: &[Input],
    placement: &Placement,
    catalog: Catalog,
    limits: &Limits,
) -> Result<Reading, ReadError> {
    let collector = Collector::new(placement, limits).with_catalog(catalog);
    archive::unpack(inputs, &collector)?;
    collector.finish()
}

/// [`read`] in two steps, for when the catalog is still in use elsewhere.
///
/// It holds every test's name until it gets the catalog, so it takes more memory.
pub struct ReadAhead {
    collector: Collector,
}

impl ReadAhead {
    /// Unpacks and parses the inputs.
    pub fn new(
        inputs: &[Input],
        placement: &Placement,
        limits: &Limits,
    ) -> Result<Self, ReadError> {
        let collector = Collector::new(placement, limits);
        archive::unpack(inputs, &collector)?;
        Ok(Self { collector })
    }

    /// Gives the tests their ids, and merges the files into parts.
    pub fn finish(self, catalog: Catalog) -> Result<Reading, ReadError> {
        self.collector.with_catalog(catalog).finish()
    }
}
