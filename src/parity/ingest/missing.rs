//! What a run's own files show to be missing from it.

use std::fmt;

use crate::parity::display::first_few;
use crate::parity::{BrokenFile, Shard, Slot};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    Shards {
        config: String,
        job: String,
        /// The Bazel target, where the shards are its own.
        target: Option<String>,
        absent: Vec<Shard>,
    },
    File {
        file: BrokenFile,
        slot: Slot,
    },
    /// Broken files beyond those that are named.
    MoreFiles(usize),
    NoTests,
}

impl Missing {
    /// For absent shards: their config, job and Bazel target.
    fn sharded(&self) -> Option<(&str, &str, Option<&str>)> {
        let Self::Shards {
            config,
            job,
            target,
            ..
        } = self
        else {
            return None;
        };
        Some((config, job, target.as_deref()))
    }

    /// True if an acceptance of a run that was missing `accepted` already covers this.
    pub fn is_covered_by(&self, accepted: &[Self]) -> bool {
        accepted.iter().any(|other| match (self, other) {
            (Self::Shards { absent, .. }, Self::Shards { absent: known, .. })
                if self.sharded() == other.sharded() =>
            {
                absent
                    .iter()
                    .all(|shard| known.binary_search(shard).is_ok())
            }
            (
                Self::File { file, slot },
                Self::File {
                    file: known,
                    slot: its_slot,
                },
            ) => (&file.path, slot) == (&known.path, its_slot),
            (Self::MoreFiles(files), Self::MoreFiles(known)) => files <= known,
            _ => self == other,
        })
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Shards {
                config,
                job,
                target,
                absent,
            } => {
                let slot = Slot {
                    config: config.clone(),
                    job: job.clone(),
                    shard: None,
                };
                let of = target.as_ref().map_or(format!("config {slot}"), |target| {
                    format!("{target} ({slot})")
                });
                match absent.as_slice() {
                    [one] => write!(f, "shard {one} of {of} has not arrived"),
                    _ => write!(
                        f,
                        "shards {} of {of} have not arrived",
                        first_few(absent, 16)
                    ),
                }
            }
            Self::File { file, slot } => write!(f, "{} ({slot}) {}", file.path, file.problem),
            Self::MoreFiles(files) => write!(f, "{files} more files could not be read whole"),
            Self::NoTests => f.write_str("it holds no tests"),
        }
    }
}
