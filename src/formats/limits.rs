//! Bounds on one upload, and what it has used of them.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use super::source::ReadFn;
use crate::parity::display::thousands;

const MIB: u64 = 1 << 20;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Limits on one upload")]
pub struct Limits {
    /// Size of the request's body, in MiB
    #[arg(long, env = "ONPAR_MAX_BODY_MIB", value_name = "N", default_value_t = Self::DEFAULT.max_body_mib)]
    pub max_body_mib: u64,
    /// Size of everything in it once unpacked, in MiB
    #[arg(long, env = "ONPAR_MAX_UNPACKED_MIB", value_name = "N", default_value_t = Self::DEFAULT.max_unpacked_mib)]
    pub max_unpacked_mib: u64,
    /// Size of the names and messages that are kept, in MiB
    #[arg(long, env = "ONPAR_MAX_TEXT_MIB", value_name = "N", default_value_t = Self::DEFAULT.max_text_mib)]
    pub max_text_mib: u64,
    /// Files, and entries of archives
    #[arg(long, env = "ONPAR_MAX_ENTRIES", value_name = "N", default_value_t = Self::DEFAULT.max_entries)]
    pub max_entries: u64,
    /// Levels of archive inside an archive
    #[arg(long, env = "ONPAR_MAX_NESTING", value_name = "N", default_value_t = Self::DEFAULT.max_nesting)]
    pub max_nesting: u8,
    /// Test results
    #[arg(long, env = "ONPAR_MAX_TESTS", value_name = "N", default_value_t = Self::DEFAULT.max_tests)]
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
        check(
            bytes.div_ceil(MIB),
            self.max_body_mib,
            "MiB in the request's body",
            "max-body-mib",
        )
    }

    pub fn check_nesting(&self, level: u8) -> Result<(), LimitExceeded> {
        check(
            level.into(),
            self.max_nesting.into(),
            "level of archive inside an archive",
            "max-nesting",
        )
    }

    pub fn check_entries(&self, entries: u64) -> Result<(), LimitExceeded> {
        check(
            entries,
            self.max_entries,
            "files and archive entries",
            "max-entries",
        )
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

fn check(
    used: u64,
    limit: u64,
    what: &'static str,
    flag: &'static str,
) -> Result<(), LimitExceeded> {
    if used > limit {
        Err(LimitExceeded { limit, what, flag })
    } else {
        Ok(())
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the input is past the limit of {} {what}; split it, or raise --{flag}", thousands(*.limit))]
pub struct LimitExceeded {
    limit: u64,
    what: &'static str,
    flag: &'static str,
}

impl From<LimitExceeded> for io::Error {
    fn from(exceeded: LimitExceeded) -> Self {
        Self::other(exceeded)
    }
}

/// Shared by all the threads that read one upload.
#[derive(Clone, Default)]
pub struct Budget(Arc<Spent>);

#[derive(Default)]
struct Spent {
    limits: Limits,
    unpacked: AtomicU64,
    text: AtomicU64,
    entries: AtomicU64,
    tests: AtomicU64,
    details: AtomicU64,
    /// Decoders wrap and reword errors, so the first excess is remembered here.
    exceeded: OnceLock<LimitExceeded>,
}

impl Budget {
    /// Past this, failures keep their message but not their trace.
    const DETAIL_BYTES: u64 = 64 * MIB;

    pub fn new(limits: &Limits) -> Self {
        Self(Arc::new(Spent {
            limits: limits.clone(),
            ..Spent::default()
        }))
    }

    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    pub fn remember(&self, checked: Result<(), LimitExceeded>) -> Result<(), LimitExceeded> {
        if let Err(exceeded) = checked {
            self.0.exceeded.get_or_init(|| exceeded);
        }
        self.check_not_exceeded()
    }

    pub fn check_not_exceeded(&self) -> Result<(), LimitExceeded> {
        self.0.exceeded.get().cloned().map_or(Ok(()), Err)
    }

    pub fn spend_entry(&self) -> Result<(), LimitExceeded> {
        self.remember(self.0.limits.check_entries(spend(&self.0.entries, 1)))
    }

    pub fn spend_results(&self, tests: usize, text: usize) -> Result<(), LimitExceeded> {
        self.remember(check(
            spend(&self.0.tests, tests),
            self.0.limits.max_tests,
            "test results",
            "max-tests",
        ))?;
        let used = spend(&self.0.text, text).div_ceil(MIB);
        self.remember(check(
            used,
            self.0.limits.max_text_mib,
            "MiB of names and messages",
            "max-text-mib",
        ))
    }

    /// Whether there is room to keep this much detail text.
    pub fn spend_detail(&self, bytes: usize) -> bool {
        spend(&self.0.details, bytes) <= Self::DETAIL_BYTES
    }

    pub fn dropped_details(&self) -> bool {
        self.0.details.load(Ordering::Relaxed) > Self::DETAIL_BYTES
    }

    /// Fails at the limit instead of ending early.
    pub fn meter(&self, mut reader: impl Read) -> impl Read {
        ReadFn(move |buffer: &mut [u8]| {
            let read = reader.read(buffer)?;
            self.check_unpacked(spend(&self.0.unpacked, read))?;
            Ok(read)
        })
    }

    /// Also refuses a declared size, before anything is unpacked.
    pub fn check_unpacked(&self, unpacked: u64) -> Result<(), LimitExceeded> {
        self.remember(check(
            unpacked.div_ceil(MIB),
            self.0.limits.max_unpacked_mib,
            "MiB unpacked",
            "max-unpacked-mib",
        ))
    }
}

fn spend(used: &AtomicU64, more: usize) -> u64 {
    used.fetch_add(more as u64, Ordering::Relaxed) + more as u64
}
