//! What the console has shown of one run. At the run's end, that is checked against its totals.

use super::description::TestId;
use super::report::Counts;
use crate::formats::IndexMap;
use crate::formats::results::{
    Cases, Ending, FullReport, PROCESS_DIED, Result, Session, Tally, Totals, Verdict, bazel, python,
};
use crate::formats::text::ClippedText;
use crate::parity::{Cause, Status};

const EXPECTED_FAILURE_ADVICE: &str =
    "absltest shows an expected failure as a pass, so run such tests with pytest or `unittest -v`";

#[derive(Clone, Copy, PartialEq)]
pub enum Runner {
    Unittest,
    Absltest,
}

#[derive(Default)]
pub struct Run {
    tests: IndexMap<TestId, Test>,
    /// The index of the test that started last.
    current: Option<usize>,
    /// What that test has printed.
    pub output: ClippedText,
    /// The results that the log names, counted as [`Counts`] counts them.
    listed_failures: u64,
    skips: u64,
    expected_failures: u64,
}

#[derive(Default)]
struct Test {
    /// Its worst result. The status is `Missed` while it has none.
    verdict: Verdict,
    /// How many times it was started. A class that two modules import runs twice.
    starts: u64,
    /// It seemed to fail as it ran, though it may only have printed such a word.
    apparent_failure: Option<Status>,
}

impl Run {
    pub fn is_empty(&self) -> bool {
        self.tests.is_empty()
    }

    pub fn current(&self) -> Option<&TestId> {
        let (id, _test) = self.tests.get_index(self.current?)?;
        Some(id)
    }

    pub fn start(&mut self, id: TestId, cases: &mut Cases) -> Result {
        let index = self.index_of(id, cases)?;
        self.tests[index].starts += 1;
        self.current = Some(index);
        self.output.clear();
        Ok(())
    }

    fn index_of(&mut self, id: TestId, cases: &mut Cases) -> Result<usize> {
        cases.charge_text(id.owner.len() + id.name.len() + size_of::<Test>())?;
        let entry = self.tests.entry(id);
        let index = entry.index();
        entry.or_default();
        Ok(index)
    }

    /// Records a result of the test that started last, or of one of its subtests.
    pub fn record(&mut self, verdict: Verdict, cases: &mut Cases) -> Result {
        match verdict.status {
            Status::Skipped => self.skips += 1,
            Status::Xfailed => self.expected_failures += 1,
            _ => {}
        }
        let Some(current) = self.current else {
            return Ok(());
        };
        let test = &mut self.tests[current];
        test.apparent_failure = None;
        if verdict.status.severity() > test.verdict.status.severity() {
            cases.charge_text(verdict.message.len())?;
            test.verdict = verdict;
        }
        Ok(())
    }

    /// Records the skip of a whole class or module that the log does not name.
    pub fn record_unnamed_skip(&mut self) {
        self.skips += 1;
    }

    /// Records a failure that counts only if the log breaks off before it lists the real ones.
    pub fn record_apparent_failure(&mut self, status: Status) {
        if let Some(current) = self.current {
            self.tests[current].apparent_failure = Some(status);
        }
    }

    /// Records a failure that the closing report lists.
    pub fn record_listed(&mut self, id: TestId, verdict: Verdict, cases: &mut Cases) -> Result {
        if verdict.cause != Some(Cause::UnexpectedPass) {
            self.listed_failures += 1;
        }
        self.current = None;
        let index = self.index_of(id, cases)?;
        let kept = &mut self.tests[index].verdict;
        let is_explained = kept.status.is_failure() && !kept.message.is_empty();
        if !is_explained || verdict.status.severity() > kept.status.severity() {
            cases.charge_text(verdict.message.len() + verdict.detail.len())?;
            *kept = verdict;
        }
        Ok(())
    }

    /// Adds the tests of a run that came to its last line.
    pub fn end(self, runner: Runner, counts: Counts, cases: &mut Cases) -> Result {
        let unnamed_xfails = counts
            .expected_failures
            .saturating_sub(self.expected_failures);
        let unnamed_results = unnamed_xfails
            + counts.failures.saturating_sub(self.listed_failures)
            + counts.skips.saturating_sub(self.skips);
        let has_failed_fixture = self
            .tests
            .iter()
            .any(|(id, test)| id.is_fixture() && test.verdict.status.is_failure());
        let read = self.add_tests(cases)?;

        // unittest gives no count of passes. They are the tests that nothing else accounts for.
        let not_passed = read.failed + read.skipped + unnamed_results;
        let mut totals = Totals {
            runner: runner.name(),
            tests: Some(counts.tests),
            passed: Some(counts.tests.saturating_sub(not_passed)),
            has_failed: counts.has_failed && !has_failed_fixture,
            full_report: Some(FullReport::Tests {
                at_least: counts.tests.saturating_sub(read.tests()).max(1),
                millis: Some(counts.millis),
            }),
            advice: runner.advice(),
            ..Totals::default()
        };
        if runner == Runner::Absltest && unnamed_xfails > 0 {
            // Its XML shows them as passes too.
            totals.full_report = None;
            totals.advice = EXPECTED_FAILURE_ADVICE;
        } else if read.tests() == counts.tests {
            totals.full_report = Some(FullReport::SameTests);
        }
        cases.add_elapsed(counts.millis);
        totals.check(read, cases)
    }

    /// Adds the tests of a run that broke off. The last of them crashed, unless it has a result.
    pub fn break_off(mut self, runner: Runner, cases: &mut Cases) -> Result {
        for test in self.tests.values_mut() {
            if let Some(status) = test.apparent_failure
                && !test.verdict.status.is_failure()
            {
                test.verdict = Verdict::new(status, None, "");
            }
        }
        let has_crash = self.blame_current_test(cases);
        let read = self.add_tests(cases)?;

        // Only absltest's verdicts cannot be mistaken for what its tests print.
        if has_crash && runner == Runner::Absltest {
            return Ok(());
        }
        let totals = Totals {
            runner: runner.name(),
            ending: Ending::BrokeOff,
            full_report: Some(FullReport::SameTests),
            ..Totals::default()
        };
        totals.check(read, cases)
    }

    /// Fails the test that started last if it has no result, and returns whether it did.
    fn blame_current_test(&mut self, cases: &mut Cases) -> bool {
        let Some((id, test)) = self
            .current
            .and_then(|current| self.tests.get_index_mut(current))
        else {
            return false;
        };
        if test.verdict.status != Status::Missed {
            return false;
        }

        let output = self.output.take();
        let (cause, message) = if bazel::timed_out(&output) {
            (Cause::Timeout, "Timed out")
        } else {
            (Cause::Crash, PROCESS_DIED)
        };
        test.verdict = Verdict::failed(message)
            .with_cause(cause)
            .with_detail(output);
        let parent = cases.parent(python::parent_of_classname(&id.owner));
        cases.add_suite_fact(parent, cause, &format!("the process ended in {}", id.name));
        true
    }

    /// Adds the tests and the fixtures, and returns the count of the tests.
    fn add_tests(self, cases: &mut Cases) -> Result<Tally> {
        // Each run has a name of its own, so a test that is in two keeps its worst result.
        cases.begin_session(Session {
            name: cases.sessions.len() as u32,
            ..Session::default()
        });

        let mut read = Tally::default();
        for (id, test) in self.tests {
            let mut verdict = test.verdict;
            if !id.is_fixture() {
                for _ in 0..test.starts.max(1) {
                    read.add(verdict.status);
                }
            }
            if verdict.status == Status::Missed {
                // A test gets no verdict of its own once one of its subtests has failed.
                verdict = Verdict::new(Status::Error, None, "The test got no verdict");
            }
            add_test(cases, &id, verdict)?;
        }
        Ok(read)
    }
}

/// Adds a test under the name that the XML gives it.
fn add_test(cases: &mut Cases, id: &TestId, mut verdict: Verdict) -> Result {
    if verdict.status != Status::Passed {
        python::refine(&mut verdict);
        let was_added = if id.is_fixture() {
            let name = format!("{} ({})", id.name, id.owner);
            python::add_setup_failure(cases, "", &name, "", &verdict)?
        } else {
            python::add_setup_failure(cases, &id.owner, &id.name, "", &verdict)?
        };
        if was_added {
            return Ok(());
        }
    }
    let parent = cases.parent(python::parent_of_classname(&id.owner));
    python::add(cases, parent, &id.name, verdict)
}

impl Runner {
    fn name(self) -> &'static str {
        match self {
            Self::Unittest => "unittest",
            Self::Absltest => "absltest",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Unittest => "run unittest with -v -b",
            Self::Absltest => "upload the report of --xml_output_file too",
        }
    }
}
