//! What a run's own files show to be missing from it.

use std::fmt;

use crate::parity::display::first_few;
use crate::parity::{BrokenFile, Shard, Slot};

/// How many absent shards a message lists.
const MAX_SHARDS_NAMED: usize = 16;

/// One reason why a run is incomplete.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    Shards(AbsentShards),
    /// A file that could not be read whole.
    File {
        file: BrokenFile,
        slot: Slot,
    },
    /// The number of broken files beyond those that are named.
    MoreFiles(usize),
    NoTests,
}

/// The shards of one job or Bazel target that were declared, and have not arrived.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AbsentShards {
    pub config: String,
    pub job: String,
    /// The Bazel target, if these are its shards and not the job's.
    pub target: Option<String>,
    /// Sorted.
    pub absent: Vec<Shard>,
}

impl Missing {
    /// Returns true if an editor who accepted a run that lacked `accepted` has accepted this too.
    pub fn is_covered_by(&self, accepted: &[Self]) -> bool {
        accepted.iter().any(|accepted| self.is_part_of(accepted))
    }

    fn is_part_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Shards(shards), Self::Shards(other_shards)) => shards.is_part_of(other_shards),
            (
                Self::File { file, slot },
                Self::File {
                    file: other_file,
                    slot: other_slot,
                },
            ) => file.path == other_file.path && slot == other_slot,
            (Self::MoreFiles(count), Self::MoreFiles(other_count)) => count <= other_count,
            (Self::NoTests, Self::NoTests) => true,
            _ => false,
        }
    }
}

impl AbsentShards {
    fn is_part_of(&self, other: &Self) -> bool {
        if self.config != other.config || self.job != other.job || self.target != other.target {
            return false;
        }
        self.absent
            .iter()
            .all(|shard| other.absent.binary_search(shard).is_ok())
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shards(shards) => write!(f, "{shards}"),
            Self::File { file, slot } => write!(f, "{} ({slot}) {}", file.path, file.problem),
            Self::MoreFiles(count) => write!(f, "{count} more files could not be read whole"),
            Self::NoTests => f.write_str("it holds no tests"),
        }
    }
}

impl fmt::Display for AbsentShards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slot = Slot {
            config: self.config.clone(),
            job: self.job.clone(),
            shard: None,
        };
        let owner = match &self.target {
            Some(target) => format!("{target} ({slot})"),
            None => format!("config {slot}"),
        };

        if let [shard] = self.absent.as_slice() {
            return write!(f, "shard {shard} of {owner} has not arrived");
        }
        let shards = first_few(&self.absent, MAX_SHARDS_NAMED);
        write!(f, "shards {shards} of {owner} have not arrived")
    }
}
