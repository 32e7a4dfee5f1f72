//! The limits on one upload, and how much of them it has used.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::MIB;
use super::source::ReadFn;
use crate::parity::display::thousands;

/// Past this much detail text, failures keep their message but not their trace.
const MAX_DETAIL_BYTES: u64 = 64 * MIB as u64;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Limits on one upload")]
pub struct Limits {
    /// Size of the request's body, in MiB
    #[arg(long, env = "ONPAR_MAX_BODY_MIB", value_name = "N")]
    #[arg(default_value_t = Self::DEFAULT.max_body_mib)]
    pub max_body_mib: u64,

    /// Size of everything in it once unpacked, in MiB
    #[arg(long, env = "ONPAR_MAX_UNPACKED_MIB", value_name = "N")]
    #[arg(default_value_t = Self::DEFAULT.max_unpacked_mib)]
    pub max_unpacked_mib: u64,

    /// Size of the names and messages that are kept, in MiB
    #[arg(long, env = "ONPAR_MAX_TEXT_MIB", value_name = "N")]
    #[arg(default_value_t = Self::DEFAULT.max_text_mib)]
    pub max_text_mib: u64,

    /// Files, and entries of archives
    #[arg(long, env = "ONPAR_MAX_ENTRIES", value_name = "N")]
    #[arg(default_value_t = Self::DEFAULT.max_entries)]
    pub max_entries: u64,

    /// Levels of archive inside an archive
    #[arg(long, env = "ONPAR_MAX_NESTING", value_name = "N")]
    #[arg(default_value_t = Self::DEFAULT.max_nesting)]
    pub max_nesting: u8,

    /// Test results
    #[arg(long, env = "ONPAR_MAX_TESTS", value_name = "N")]
    #[arg(default_value_t = Self::DEFAULT.max_tests)]
    pub max_tests: u64,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        max_body_mib: 1024,
        max_unpacked_mib: 4096,
        max_text_mib: 512,
        max_entries: 250_000,
        max_nesting: 1,
        max_tests: 5_000_000,
    };

    pub fn check_body(&self, bytes: u64) -> Result<(), LimitExceeded> {
        if whole_mib(bytes) <= self.max_body_mib {
            return Ok(());
        }
        Err(LimitExceeded {
            limit: self.max_body_mib,
            unit: "MiB in the request's body",
            flag: "max-body-mib",
        })
    }

    pub fn check_nesting(&self, level: u8) -> Result<(), LimitExceeded> {
        if level <= self.max_nesting {
            return Ok(());
        }
        Err(LimitExceeded {
            limit: self.max_nesting.into(),
            unit: "level of archive inside an archive",
            flag: "max-nesting",
        })
    }

    pub fn check_entries(&self, entries: u64) -> Result<(), LimitExceeded> {
        if entries <= self.max_entries {
            return Ok(());
        }
        Err(LimitExceeded {
            limit: self.max_entries,
            unit: "files and archive entries",
            flag: "max-entries",
        })
    }

    fn check_tests(&self, tests: u64) -> Result<(), LimitExceeded> {
        if tests <= self.max_tests {
            return Ok(());
        }
        Err(LimitExceeded {
            limit: self.max_tests,
            unit: "test results",
            flag: "max-tests",
        })
    }

    fn check_text(&self, bytes: u64) -> Result<(), LimitExceeded> {
        if whole_mib(bytes) <= self.max_text_mib {
            return Ok(());
        }
        Err(LimitExceeded {
            limit: self.max_text_mib,
            unit: "MiB of names and messages",
            flag: "max-text-mib",
        })
    }

    fn check_unpacked(&self, bytes: u64) -> Result<(), LimitExceeded> {
        if whole_mib(bytes) <= self.max_unpacked_mib {
            return Ok(());
        }
        Err(LimitExceeded {
            limit: self.max_unpacked_mib,
            unit: "MiB unpacked",
            flag: "max-unpacked-mib",
        })
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

/// Returns a size in MiB, rounded up.
fn whole_mib(bytes: u64) -> u64 {
    bytes.div_ceil(MIB as u64)
}

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "the input is past the limit of {} {unit}; split it, or raise --{flag}",
    thousands(*.limit)
)]
pub struct LimitExceeded {
    limit: u64,
    /// What the limit counts.
    unit: &'static str,
    /// The option that sets it.
    flag: &'static str,
}

impl From<LimitExceeded> for io::Error {
    fn from(exceeded: LimitExceeded) -> Self {
        Self::other(exceeded)
    }
}

/// Counts what one upload uses. All the threads that read the upload share it.
///
/// Once any limit is exceeded, every check fails with that first error, so all threads stop.
#[derive(Clone, Default)]
pub struct Budget {
    usage: Arc<Usage>,
}

#[derive(Default)]
struct Usage {
    limits: Limits,
    unpacked_bytes: AtomicU64,
    text_bytes: AtomicU64,
    detail_bytes: AtomicU64,
    entries: AtomicU64,
    tests: AtomicU64,
    /// Decoders wrap and reword errors, so the original error is kept here.
    first_exceeded: OnceLock<LimitExceeded>,
}

impl Budget {
    pub fn new(limits: &Limits) -> Self {
        let usage = Usage {
            limits: limits.clone(),
            ..Usage::default()
        };
        Self {
            usage: Arc::new(usage),
        }
    }

    pub fn check_not_exceeded(&self) -> Result<(), LimitExceeded> {
        match self.usage.first_exceeded.get() {
            Some(exceeded) => Err(exceeded.clone()),
            None => Ok(()),
        }
    }

    pub fn check_nesting(&self, level: u8) -> Result<(), LimitExceeded> {
        self.record(self.usage.limits.check_nesting(level))
    }

    /// Checks a number of entries without counting it, such as the number that a zip announces.
    pub fn check_entries(&self, entries: u64) -> Result<(), LimitExceeded> {
        self.record(self.usage.limits.check_entries(entries))
    }

    /// Checks a size without counting it, such as the size that an archive declares.
    pub fn check_unpacked(&self, bytes: u64) -> Result<(), LimitExceeded> {
        self.record(self.usage.limits.check_unpacked(bytes))
    }

    /// Counts one file, or one entry of an archive.
    pub fn spend_entry(&self) -> Result<(), LimitExceeded> {
        let total = add(&self.usage.entries, 1);
        self.check_entries(total)
    }

    /// Counts test results, and the size of their names and messages.
    pub fn spend_results(&self, tests: usize, text_bytes: usize) -> Result<(), LimitExceeded> {
        let total_tests = add(&self.usage.tests, tests);
        self.record(self.usage.limits.check_tests(total_tests))?;

        let total_bytes = add(&self.usage.text_bytes, text_bytes);
        self.record(self.usage.limits.check_text(total_bytes))
    }

    /// Counts a failure's detail text, and returns whether it may be kept.
    pub fn spend_detail(&self, bytes: usize) -> bool {
        add(&self.usage.detail_bytes, bytes) <= MAX_DETAIL_BYTES
    }

    /// Whether [`Self::spend_detail`] has refused any text.
    pub fn dropped_details(&self) -> bool {
        self.usage.detail_bytes.load(Ordering::Relaxed) > MAX_DETAIL_BYTES
    }

    /// Returns a reader that counts its bytes as unpacked.
    ///
    /// It fails at the limit. If it ended there instead, a cut file could pass for a whole one.
    pub fn meter(&self, mut reader: impl Read) -> impl Read {
        ReadFn(move |buffer: &mut [u8]| {
            let bytes_read = reader.read(buffer)?;
            let total = add(&self.usage.unpacked_bytes, bytes_read);
            self.check_unpacked(total)?;
            Ok(bytes_read)
        })
    }

    /// Keeps the check's error if it is the first, and returns the first error of any check.
    fn record(&self, check: Result<(), LimitExceeded>) -> Result<(), LimitExceeded> {
        if let Err(exceeded) = check {
            self.usage.first_exceeded.get_or_init(|| exceeded);
        }
        self.check_not_exceeded()
    }
}

/// Adds to a counter, and returns its new value.
fn add(counter: &AtomicU64, amount: usize) -> u64 {
    let amount = amount as u64;
    counter.fetch_add(amount, Ordering::Relaxed) + amount
}
