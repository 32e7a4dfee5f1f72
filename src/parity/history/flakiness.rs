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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunResult {
    Passed,
    PassedOnRetry,
    Failed,
    /// It had passed in an earlier attempt of the run.
    FailedAfterPass,
}

impl RunResult {
    /// None where the test did not run.
    pub fn of<Id: TestId>(results: &Results<Id>, test: Id) -> Option<Self> {
        match results.get(test) {
            outcome if outcome.is_flaky() => Some(Self::PassedOnRetry),
            outcome if outcome.passed() => Some(Self::Passed),
            outcome if !outcome.status.is_failure() => None,
            _ => Some(if results.failed_after_pass(test) {
                Self::FailedAfterPass
            } else {
                Self::Failed
            }),
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::FailedAfterPass)
    }
}

/// What flakiness needs to know of some recent runs of one series, oldest first.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Window(Vec<WindowRun>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct WindowRun {
    is_evidence: bool,
    is_complete: bool,
    /// Equal for runs of the same commit and labels.
    code: usize,
}

impl Window {
    /// Only runs on the default branch are evidence, and never the `judged` one.
    pub fn new(timeline: &Timeline, runs: &[Arc<Run>], judged: Option<RunId>) -> Self {
        let describe = |run: &Arc<Run>| WindowRun {
            is_evidence: run.is_on(&timeline.default_branch) && Some(run.id) != judged,
            is_complete: timeline.is_complete(run, timeline.role(run)),
            code: runs
                .iter()
                .take_while(|other| {
                    other.commit != run.commit || other.tags.labels != run.tags.labels
                })
                .count(),
        };
        Self(runs.iter().map(describe).collect())
    }

    /// `results` has one test's result in each run.
    pub fn record(&self, results: &[Option<RunResult>]) -> Record {
        let mut record = Record::counted(results.iter().flatten().copied());
        record.flaky = record.failing_for < Record::STREAK && self.shows_flakiness(results);
        record
    }

    fn shows_flakiness(&self, results: &[Option<RunResult>]) -> bool {
        let evidence = self
            .0
            .iter()
            .zip(results)
            .filter(|(run, _)| run.is_evidence);
        let evidence = evidence
            .filter_map(|(run, result)| Some((run.code, (*result)?)))
            .collect_vec();
        let varied_in_a_run = evidence.iter().any(|(_, result)| {
            matches!(
                result,
                RunResult::PassedOnRetry | RunResult::FailedAfterPass
            )
        });
        let varied_between_runs = (evidence.iter().tuple_combinations())
            .any(|(one, other)| one.0 == other.0 && one.1.is_failure() != other.1.is_failure());
        let mut spells = evidence.chunk_by(|one, next| one.1.is_failure() == next.1.is_failure());
        // The last has not ended, and the first may have begun before the window.
        spells.next_back();
        let spells = spells.skip(usize::from(self.0.len() >= RECENT_RUNS));
        let short = spells.filter(|spell| spell[0].1.is_failure() && spell.len() <= LONGEST_FLAKE);
        varied_in_a_run || varied_between_runs || short.count() >= 2
    }

    /// A test that an incomplete run lacks may still be failing.
    fn fails_now(&self, results: &[Option<RunResult>]) -> bool {
        let latest = self
            .0
            .iter()
            .zip(results)
            .rfind(|(run, result)| run.is_complete || result.is_some());
        latest.is_some_and(|(_, result)| result.is_some_and(RunResult::is_failure))
    }

    /// None unless the test is flaky, or failing now.
    pub fn record_if_troubled(&self, results: &[Option<RunResult>]) -> Option<Record> {
        Some(self.record(results)).filter(|record| record.flaky || self.fails_now(results))
    }

    /// The tests that are flaky, or failing now. `runs` has the results of each run of the window.
    pub fn records(&self, runs: &[Arc<PassesAndFailures>]) -> Records {
        let record = |&test: &RenamedId| {
            let results = runs.iter().map(|run| run.result(test)).collect_vec();
            Some((test, self.record_if_troubled(&results)?))
        };
        let tests: foldhash::HashSet<_> = runs.iter().flat_map(|run| run.failed.keys()).collect();
        tests.into_iter().filter_map(record).collect()
    }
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
        let mut run = Self {
            passed: Vec::new(),
            failed: HashMap::default(),
        };
        for (test, _) in results.present() {
            match RunResult::of(results, test) {
                Some(RunResult::Passed) => {
                    run.passed.resize(test.index() / 64 + 1, 0);
                    run.passed[test.index() / 64] |= 1 << (test.index() % 64);
                }
                failed => run.failed.extend(failed.map(|result| (test, result))),
            }
        }
        run
    }

    /// None where the test did not run.
    fn result(&self, test: RenamedId) -> Option<RunResult> {
        let passed = self
            .passed
            .get(test.index() / 64)
            .is_some_and(|bits| bits >> (test.index() % 64) & 1 == 1);
        if passed {
            Some(RunResult::Passed)
        } else {
            self.failed.get(&test).copied()
        }
    }

    pub fn bytes(&self) -> usize {
        self.passed.len() * 8 + self.failed.len() * 16
    }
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
    /// After this many failures in a row a test is broken, not flaky.
    const STREAK: u32 = 4;

    /// Oldest first.
    fn counted(results: impl IntoIterator<Item = RunResult>) -> Self {
        let mut record = Self::default();
        for result in results {
            let fails = result.is_failure();
            let failed_before = record.failing_for > 0;
            record.flips += u32::from(record.runs > 0 && fails != failed_before);
            record.failing_for = if fails { record.failing_for + 1 } else { 0 };
            record.runs += 1;
            record.failures += u32::from(fails);
            record.passes_on_retry += u32::from(result == RunResult::PassedOnRetry);
        }
        record
    }

    /// The share of runs in which it failed at least once.
    pub fn failure_rate(&self) -> f64 {
        f64::from(self.failures + self.passes_on_retry) / f64::from(self.runs.max(1))
    }

    pub fn summary(&self) -> String {
        let retries = format!(
            "passes only on retry in {} of {}",
            self.passes_on_retry,
            plural(self.runs, "run")
        );
        match self {
            Self {
                flaky: true,
                failures: 0,
                ..
            } => retries,
            Self {
                flaky: true,
                failures,
                runs,
                ..
            } if failures * 2 <= *runs => {
                format!(
                    "fails one run in {:.0}",
                    f64::from(*runs) / f64::from(*failures)
                )
            }
            Self {
                flaky: true,
                failures,
                runs,
                ..
            } => format!("fails {failures} runs of {runs}"),
            Self { failing_for: 0, .. } => "steady".into(),
            Self {
                failing_for, runs, ..
            } if failing_for == runs && *runs > 1 => {
                format!("failing for all of the last {runs} runs")
            }
            Self { failing_for, .. } => format!("failing for {}", plural(*failing_for, "run")),
        }
    }
}

pub type Records = HashMap<RenamedId, Record>;

#[cfg(test)]
mod tests {
    use super::*;

    fn record(runs: &str, judges_last: bool) -> Record {
        let result = |letter| match letter {
            '.' => RunResult::Passed,
            'r' => RunResult::PassedOnRetry,
            _ => RunResult::Failed,
        };
        let run = |code| WindowRun {
            is_evidence: !judges_last || code + 1 < runs.len(),
            is_complete: true,
            code,
        };
        Window((0..runs.len()).map(run).collect())
            .record(&runs.chars().map(result).map(Some).collect_vec())
    }

    fn words(runs: &str) -> String {
        record(runs, false).summary()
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
            assert_eq!(record(runs, false).flaky, flaky, "{runs}");
        }
    }

    #[test]
    fn the_judged_run_is_no_evidence() {
        assert!(!record("...r", true).flaky && !record(".F.F.", true).flaky);
        assert!(record(".F.F.F", true).flaky);
    }

    #[test]
    fn a_streak_is_told_from_a_flake() {
        assert_eq!(words(".r.FFFFFFFFFFFF"), "failing for 12 runs");
        assert_eq!(words("....F....F....F"), "fails one run in 5");
        assert_eq!(words("..r..r"), "passes only on retry in 2 of 6 runs");
        assert_eq!(words("..FFF.."), "steady");
        assert_eq!(words("......F"), "failing for 1 run");
    }
}
