//! What happened to one test, and how two reports of the same test combine.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::MessageKey;
use super::display::thousands;

/// What happened to a test. `missed` means that the run does not have it.
// The discriminants are stored in blocks and read by the SQL view, so they never change.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::FromRepr,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[repr(u8)]
pub enum Status {
    #[default]
    Missed = 0,
    Passed = 1,
    Failed = 2,
    Error = 3,
    Skipped = 4,
    Xfailed = 5,
}

impl Status {
    /// Every status, in the order in which matrices show them.
    pub const ALL: [Self; 6] = [
        Self::Passed,
        Self::Failed,
        Self::Error,
        Self::Skipped,
        Self::Xfailed,
        Self::Missed,
    ];
    /// The statuses that a gap can have on the target.
    pub const GAPS: [Self; 5] = [
        Self::Failed,
        Self::Error,
        Self::Skipped,
        Self::Xfailed,
        Self::Missed,
    ];

    pub fn name(self) -> &'static str {
        self.into()
    }

    #[inline]
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Error)
    }

    /// Ranks the reports of one test within one attempt. The highest wins.
    fn precedence(self) -> u8 {
        match self {
            Self::Missed => 0,
            Self::Skipped => 1,
            Self::Error => 2,
            Self::Failed => 3,
            Self::Xfailed => 4,
            Self::Passed => 5,
        }
    }

    /// Ranks the results of different work that is merged into one test. The highest wins.
    pub fn severity(self) -> u8 {
        match self {
            Self::Missed => 0,
            Self::Passed => 1,
            Self::Xfailed => 2,
            Self::Skipped => 3,
            Self::Error => 4,
            Self::Failed => 5,
        }
    }
}

/// The error for a word that is not a status.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a status; use passed, failed, error, skipped, xfailed or missed")]
pub struct BadStatus(String);

impl FromStr for Status {
    type Err = BadStatus;

    fn from_str(word: &str) -> Result<Self, BadStatus> {
        Self::ALL
            .into_iter()
            .find(|status| status.name().eq_ignore_ascii_case(word))
            .ok_or_else(|| BadStatus(word.into()))
    }
}

/// Why a test did not pass, if its runner says so.
// The discriminants are stored, so they never change. The more specific cause is the greater.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::FromRepr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
#[repr(u8)]
pub enum Cause {
    Disabled = 1,
    #[strum(to_string = "unexpected pass")]
    UnexpectedPass = 2,
    #[strum(to_string = "failed set-up")]
    Setup = 3,
    #[strum(to_string = "collection error")]
    Collection = 4,
    #[strum(to_string = "failed build")]
    Build = 5,
    Crash = 6,
    #[strum(to_string = "out of memory")]
    OutOfMemory = 7,
    Timeout = 8,
}

/// One test's result. The default is a test that is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub status: Status,
    pub cause: Option<Cause>,
    /// Whether some try failed. It is kept whatever the status, since a pass may be merged in
    /// later, and is then flaky.
    pub saw_failure: bool,
    /// Whether this is the result of a whole Bazel target. Such a result counts only if the run has
    /// no test case of that target.
    pub stand_in: bool,
    pub millis: u32,
    pub message: MessageKey,
}

impl Outcome {
    pub fn new(status: Status) -> Self {
        Self {
            status,
            saw_failure: status.is_failure(),
            ..Self::default()
        }
    }

    #[inline]
    pub fn is_present(&self) -> bool {
        self.status != Status::Missed
    }

    pub fn passed(&self) -> bool {
        self.status == Status::Passed
    }

    /// Returns true if the test passed, but some try of it failed.
    pub fn is_flaky(&self) -> bool {
        self.passed() && self.saw_failure
    }

    pub fn seconds(&self) -> f64 {
        f64::from(self.millis) / 1000.0
    }

    /// Merges two reports from one attempt. Neither order nor repetition changes the result.
    pub fn merge(self, other: Self) -> Self {
        if self.stand_in && other.stand_in {
            // All shards of a Bazel target must pass, so the worst wins. The cause may come from
            // either report, since Bazel's event says that a target failed, and only its stand-in
            // says how.
            return Self {
                cause: self.cause.max(other.cause),
                ..self.worst(other)
            };
        }
        let rank = self.status.precedence().cmp(&other.status.precedence());
        self.combine(other, rank)
    }

    /// Merges the results of different work, such as sections or tests that are renamed alike.
    /// The worst wins, so that no failure is hidden.
    pub fn worst(self, other: Self) -> Self {
        let rank = self.status.severity().cmp(&other.status.severity());
        self.combine(other, rank)
    }

    /// Returns this result in place of `earlier`, and remembers whether that one saw a failure.
    pub fn after(self, earlier: Self) -> Self {
        Self {
            saw_failure: self.saw_failure || earlier.saw_failure,
            ..self
        }
    }

    /// Keeps the result that ranks higher. For a tie, it keeps the greater value of each field.
    fn combine(self, other: Self, rank: Ordering) -> Self {
        match rank {
            Ordering::Greater => self.after(other),
            Ordering::Less => other.after(self),
            Ordering::Equal => Self {
                status: self.status,
                cause: self.cause.max(other.cause),
                saw_failure: self.saw_failure || other.saw_failure,
                stand_in: self.stand_in && other.stand_in,
                millis: self.millis.max(other.millis),
                message: self.message.max(other.message),
            },
        }
    }
}

/// The number of distinct tests with each status. Flaky tests are also counted in `passed`.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    derive_more::Add,
    derive_more::AddAssign,
    derive_more::Sum,
)]
pub struct Counts {
    pub passed: u32,
    pub failed: u32,
    pub error: u32,
    pub skipped: u32,
    pub xfailed: u32,
    pub flaky: u32,
}

impl Counts {
    pub fn add(&mut self, outcome: &Outcome) {
        self.passed += u32::from(outcome.status == Status::Passed);
        self.failed += u32::from(outcome.status == Status::Failed);
        self.error += u32::from(outcome.status == Status::Error);
        self.skipped += u32::from(outcome.status == Status::Skipped);
        self.xfailed += u32::from(outcome.status == Status::Xfailed);
        self.flaky += u32::from(outcome.is_flaky());
    }

    pub fn tests(&self) -> u32 {
        self.passed + self.failed + self.error + self.skipped + self.xfailed
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed", thousands(self.passed))?;
        if self.flaky > 0 {
            write!(f, " ({} flaky)", thousands(self.flaky))?;
        }
        let others = [
            (self.failed, "failed"),
            (self.error, "error"),
            (self.skipped, "skipped"),
            (self.xfailed, "xfailed"),
        ];
        for (count, word) in others {
            if count > 0 {
                write!(f, ", {} {word}", thousands(count))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn within_an_attempt_the_documented_order_decides() {
        let order = [
            Status::Passed,
            Status::Xfailed,
            Status::Failed,
            Status::Error,
            Status::Skipped,
        ];
        for (position, &higher) in order.iter().enumerate() {
            for &lower in &order[position..] {
                assert_eq!(
                    Outcome::new(higher).merge(Outcome::new(lower)).status,
                    higher
                );
                assert_eq!(
                    Outcome::new(lower).merge(Outcome::new(higher)).status,
                    higher
                );
            }
        }
    }

    #[test]
    fn a_failure_hidden_behind_an_xfail_still_makes_a_later_pass_flaky() {
        let hidden = Outcome::new(Status::Failed).merge(Outcome::new(Status::Xfailed));
        assert!(hidden.merge(Outcome::new(Status::Passed)).is_flaky());
        assert!(
            !Outcome::new(Status::Skipped)
                .merge(Outcome::new(Status::Passed))
                .is_flaky()
        );
    }

    #[test]
    fn one_failing_shard_fails_a_whole_target() {
        let stand_in = |status| Outcome {
            stand_in: true,
            ..Outcome::new(status)
        };
        assert_eq!(
            stand_in(Status::Passed)
                .merge(stand_in(Status::Error))
                .status,
            Status::Error
        );
    }

    #[test]
    fn codes_round_trip() {
        for status in Status::ALL {
            assert_eq!(Status::from_repr(status as u8), Some(status));
        }
        for code in 1..=8 {
            assert_eq!(Cause::from_repr(code).unwrap() as u8, code);
        }
    }
}
