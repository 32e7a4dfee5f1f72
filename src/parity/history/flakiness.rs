//! Decides which tests are flaky, and which fail steadily, from a series' recent runs.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::display::plural;
use crate::parity::{RenamedId, Results, Run, RunId, TestId, Timeline};

/// Flakiness is judged over this many of a series' runs.
pub const RECENT_RUNS: usize = 20;
/// A test that fails for more runs in a row than this was broken, not unlucky.
const LONGEST_FLAKE: usize = 2;
/// A test is flaky if it had this many short streaks of failure.
const MIN_SHORT_STREAKS: usize = 2;
/// A test that has failed this many of the latest runs in a row is broken, not flaky.
const BROKEN_AFTER_FAILURES: u32 = 4;
const BITS_PER_WORD: usize = u64::BITS as usize;

/// How a test did in one run, over all of its tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunResult {
    Passed,
    PassedOnRetry,
    Failed,
    /// It had passed in an earlier attempt of the run.
    FailedAfterPass,
}

impl RunResult {
    /// Returns None if the test neither passed nor failed.
    pub fn of<Id: TestId>(results: &Results<Id>, test: Id) -> Option<Self> {
        let outcome = results.get(test);
        if outcome.is_flaky() {
            Some(Self::PassedOnRetry)
        } else if outcome.passed() {
            Some(Self::Passed)
        } else if !outcome.status.is_failure() {
            None
        } else if results.failed_after_pass(test) {
            Some(Self::FailedAfterPass)
        } else {
            Some(Self::Failed)
        }
    }

    /// Returns true if the test both passed and failed within the run.
    fn is_mixed(self) -> bool {
        matches!(self, Self::PassedOnRetry | Self::FailedAfterPass)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::FailedAfterPass)
    }
}

/// The recent runs of one series over which flakiness is judged, oldest first.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Window(Vec<WindowRun>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct WindowRun {
    /// Whether the run may show that a test is flaky.
    is_evidence: bool,
    is_complete: bool,
    /// A number that is equal for runs of the same commit and labels.
    code_version: usize,
}

/// One test's result in a run that is evidence.
struct Evidence {
    code_version: usize,
    result: RunResult,
}

impl Window {
    /// Only runs on the default branch are evidence, and never the `judged` one.
    pub fn new(timeline: &Timeline, runs: &[Arc<Run>], judged: Option<RunId>) -> Self {
        let mut window = Vec::new();
        for (index, run) in runs.iter().enumerate() {
            let first_of_same_code = runs.iter().position(|other| {
                other.commit == run.commit && other.tags.labels == run.tags.labels
            });
            window.push(WindowRun {
                is_evidence: run.is_on(&timeline.default_branch) && Some(run.id) != judged,
                is_complete: timeline.is_complete(run, timeline.role(run)),
                code_version: first_of_same_code.unwrap_or(index),
            });
        }
        Self(window)
    }

    /// Sums up one test. `results` has its result in each run of the window.
    pub fn record(&self, results: &[Option<RunResult>]) -> Record {
        let mut record = Record::counted(results.iter().flatten().copied());
        record.flaky = record.failing_for < BROKEN_AFTER_FAILURES && self.shows_flakiness(results);
        record
    }

    fn shows_flakiness(&self, results: &[Option<RunResult>]) -> bool {
        let mut evidence = Vec::new();
        for (run, result) in self.0.iter().zip(results) {
            if run.is_evidence
                && let Some(result) = *result
            {
                evidence.push(Evidence {
                    code_version: run.code_version,
                    result,
                });
            }
        }

        evidence.iter().any(|run| run.result.is_mixed())
            || varies_with_same_code(&evidence)
            || self.count_short_failure_streaks(&evidence) >= MIN_SHORT_STREAKS
    }

    /// Counts the short streaks of failure whose start and end are both known.
    fn count_short_failure_streaks(&self, evidence: &[Evidence]) -> usize {
        let mut streaks =
            evidence.chunk_by(|run, next| run.result.is_failure() == next.result.is_failure());

        // The last streak has not ended.
        streaks.next_back();
        // If the window is full, the first streak may have begun before it.
        if self.0.len() >= RECENT_RUNS {
            streaks.next();
        }

        streaks
            .filter(|streak| streak[0].result.is_failure() && streak.len() <= LONGEST_FLAKE)
            .count()
    }

    /// Returns true if the test failed in the latest run.
    fn fails_now(&self, results: &[Option<RunResult>]) -> bool {
        for (run, result) in self.0.iter().zip(results).rev() {
            match result {
                Some(result) => return result.is_failure(),
                None if run.is_complete => return false,
                // A test that an incomplete run lacks may still be failing.
                None => {}
            }
        }
        false
    }

    /// Returns the test's record if it is flaky, or failing now.
    pub fn record_if_flaky_or_failing(&self, results: &[Option<RunResult>]) -> Option<Record> {
        let record = self.record(results);
        (record.flaky || self.fails_now(results)).then_some(record)
    }

    /// Returns the records of all tests that are flaky, or failing now.
    ///
    /// `runs` has the results of each run of the window.
    pub fn records(&self, runs: &[Arc<PassesAndFailures>]) -> Records {
        let ever_failed: foldhash::HashSet<_> =
            runs.iter().flat_map(|run| run.failed.keys()).collect();

        let mut records = Records::default();
        for &test in ever_failed {
            let results = runs.iter().map(|run| run.result(test)).collect_vec();
            if let Some(record) = self.record_if_flaky_or_failing(&results) {
                records.insert(test, record);
            }
        }
        records
    }
}

/// Returns true if the test both passed and failed with the same commit and labels.
fn varies_with_same_code(evidence: &[Evidence]) -> bool {
    evidence
        .iter()
        .tuple_combinations()
        .any(|(earlier, later)| {
            earlier.code_version == later.code_version
                && earlier.result.is_failure() != later.result.is_failure()
        })
}

/// The part of a run's results that flakiness depends on.
pub struct PassesAndFailures {
    /// A bit for each test that passed on its first try.
    passed: Vec<u64>,
    /// The tests that failed at least one try.
    failed: HashMap<RenamedId, RunResult>,
}

impl PassesAndFailures {
    pub fn of(results: &Results<RenamedId>) -> Self {
        let mut passed = Vec::new();
        let mut failed = HashMap::default();
        for (test, _) in results.present() {
            match RunResult::of(results, test) {
                Some(RunResult::Passed) => {
                    // The tests come in the order of their ids, so this never shrinks the list.
                    let (word, mask) = word_and_mask(test);
                    passed.resize(word + 1, 0);
                    passed[word] |= mask;
                }
                Some(result) => {
                    failed.insert(test, result);
                }
                None => {}
            }
        }
        Self { passed, failed }
    }

    /// Returns None if the test neither passed nor failed.
    fn result(&self, test: RenamedId) -> Option<RunResult> {
        let (word, mask) = word_and_mask(test);
        if self.passed.get(word).is_some_and(|bits| bits & mask != 0) {
            return Some(RunResult::Passed);
        }
        self.failed.get(&test).copied()
    }

    /// Estimates the memory that this takes in a cache.
    pub fn bytes(&self) -> usize {
        const BYTES_PER_FAILURE: usize = 16;
        self.passed.len() * size_of::<u64>() + self.failed.len() * BYTES_PER_FAILURE
    }
}

/// Locates a test in a set of bits: the index of its word, and a mask for its bit in that word.
#[inline]
fn word_and_mask(test: RenamedId) -> (usize, u64) {
    let word = test.index() / BITS_PER_WORD;
    let bit = test.index() % BITS_PER_WORD;
    (word, 1 << bit)
}

/// How a test has fared in the recent runs in which it ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Record {
    pub runs: u32,
    pub failures: u32,
    pub passes_on_retry: u32,
    /// Changes between passing and failing.
    pub flips: u32,
    /// Failures in a row, up to the latest run.
    pub failing_for: u32,
    pub flaky: bool,
}

impl Record {
    /// Counts the results, which are oldest first. It does not decide `flaky`.
    fn counted(results: impl IntoIterator<Item = RunResult>) -> Self {
        let mut record = Self::default();
        for result in results {
            let previous_failed = record.failing_for > 0;
            if record.runs > 0 && result.is_failure() != previous_failed {
                record.flips += 1;
            }

            if result.is_failure() {
                record.failures += 1;
                record.failing_for += 1;
            } else {
                record.failing_for = 0;
            }
            if result == RunResult::PassedOnRetry {
                record.passes_on_retry += 1;
            }
            record.runs += 1;
        }
        record
    }

    /// Returns the fraction of runs in which the test failed at least once.
    pub fn failure_rate(&self) -> f64 {
        f64::from(self.failures + self.passes_on_retry) / f64::from(self.runs.max(1))
    }

    /// Describes the record in a few words, such as `fails one run in 5`.
    pub fn summary(&self) -> String {
        if self.flaky {
            self.describe_flakiness()
        } else if self.failing_for == 0 {
            "steady".into()
        } else if self.failing_for == self.runs && self.runs > 1 {
            format!("failing for all of the last {} runs", self.runs)
        } else {
            format!("failing for {}", plural(self.failing_for, "run"))
        }
    }

    fn describe_flakiness(&self) -> String {
        if self.failures == 0 {
            let runs = plural(self.runs, "run");
            format!("passes only on retry in {} of {runs}", self.passes_on_retry)
        } else if self.failures * 2 <= self.runs {
            let runs_per_failure = f64::from(self.runs) / f64::from(self.failures);
            format!("fails one run in {runs_per_failure:.0}")
        } else {
            format!("fails {} runs of {}", self.failures, self.runs)
        }
    }
}

pub type Records = HashMap<RenamedId, Record>;

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is one run: `.` passed, `r` passed on a retry, and `F` failed.
    /// The run at the index `judged` is not evidence.
    fn record(runs: &str, judged: Option<usize>) -> Record {
        let mut window = Vec::new();
        let mut results = Vec::new();
        for (index, letter) in runs.chars().enumerate() {
            window.push(WindowRun {
                is_evidence: Some(index) != judged,
                is_complete: true,
                code_version: index,
            });
            results.push(Some(match letter {
                '.' => RunResult::Passed,
                'r' => RunResult::PassedOnRetry,
                _ => RunResult::Failed,
            }));
        }
        Window(window).record(&results)
    }

    fn summary(runs: &str) -> String {
        record(runs, None).summary()
    }

    #[test]
    fn only_two_short_spells_that_ended_are_evidence() {
        let cases = [
            (".F.FF.", true),
            ("F.F.", true),
            (".F..F", false),
            (".FFF..F.", false),
            (".FFF.FFF.", false),
            ("F.F.................", false),
        ];
        for (runs, flaky) in cases {
            assert_eq!(record(runs, None).flaky, flaky, "{runs}");
        }
    }

    #[test]
    fn the_judged_run_is_no_evidence() {
        assert!(!record("...r", Some(3)).flaky);
        assert!(!record(".F.F.", Some(4)).flaky);
        assert!(record(".F.F.F", Some(5)).flaky);
    }

    #[test]
    fn a_streak_is_told_from_a_flake() {
        assert_eq!(summary(".r.FFFFFFFFFFFF"), "failing for 12 runs");
        assert_eq!(summary("....F....F....F"), "fails one run in 5");
        assert_eq!(summary("..r..r"), "passes only on retry in 2 of 6 runs");
        assert_eq!(summary("..FFF.."), "steady");
        assert_eq!(summary("......F"), "failing for 1 run");
    }
}
