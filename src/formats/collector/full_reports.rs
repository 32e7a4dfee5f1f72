//! Finds out whether a file that leaves tests unnamed has a report beside it that names them.
//!
//! For example, a quiet pytest log counts the tests that passed, but names only those that failed.
//! Such a file is incomplete, unless the upload has the XML of the same run too.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use foldhash::HashSet;

use super::tries::TestResult;
use crate::formats::results::{Cases, Format, FullReport};
use crate::parity::{Cause, PartKey, StoredId};

/// The full reports of an upload, and the files that need one.
#[derive(Default)]
pub struct FullReports {
    /// For each googletest report, the number of tests that ran: once with each of its classes,
    /// and once with no class.
    googletest: HashSet<(u64, Option<String>)>,
    /// The most targets in one file of build events.
    targets_in_events: u64,
    /// The number of targets that a tree of Bazel's test logs accounts for.
    pub targets_in_tree: u64,
    by_runner: BTreeMap<(PartKey, Runner), RunnerFiles>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Runner {
    Python,
    Lit,
    Other,
}

/// One runner's files in one part.
#[derive(Default)]
struct RunnerFiles {
    /// The tests of the full reports, once for each report.
    reported_tests: Vec<StoredId>,
    logs: Vec<Log>,
}

/// A file that is no full report, which is usually a console log.
struct Log {
    file_index: usize,
    named_tests: Vec<StoredId>,
    /// The reports that it needs, each with the problem that the file has without it.
    needed: Vec<(FullReport, String)>,
}

/// A file whose full report is not in the upload.
pub struct MissingReport<'a> {
    pub key: &'a PartKey,
    pub file_index: usize,
    pub problem: &'a str,
}

impl FullReports {
    /// Records what a file offers and what it needs. `file_index` is the caller's number for it.
    pub fn add(
        &mut self,
        key: &PartKey,
        file_index: usize,
        cases: &mut Cases,
        results: &[TestResult],
    ) {
        match cases.format {
            Format::GoogletestXml | Format::GoogletestJson => self.add_googletest_report(cases),
            Format::BazelEvents if cases.incomplete.is_none() => {
                let targets = cases.cases.len() + cases.skipped_targets.len();
                self.targets_in_events = self.targets_in_events.max(targets as u64);
            }
            _ => {}
        }

        let runner = Runner::of(cases.format);
        let needs_a_report = !cases.needed.is_empty();
        if runner == Runner::Other && !needs_a_report {
            return;
        }
        let files = self.by_runner.entry((key.clone(), runner)).or_default();
        let tests = results.iter().map(|result| result.test);
        let is_console = matches!(
            cases.format,
            Format::PytestLog | Format::AbsltestLog | Format::UnittestLog | Format::LitLog
        );
        if needs_a_report || is_console {
            files.logs.push(Log {
                file_index,
                named_tests: tests.collect(),
                needed: take(&mut cases.needed),
            });
        } else {
            files.reported_tests.extend(tests);
        }
    }

    fn add_googletest_report(&mut self, cases: &Cases) {
        let tests_run = cases
            .cases
            .iter()
            .filter(|case| !matches!(case.outcome.cause, Some(Cause::Disabled | Cause::Setup)))
            .count() as u64;
        self.googletest.insert((tests_run, None));
        for parent in &cases.parents {
            let class = parent.class.clone();
            self.googletest.insert((tests_run, Some(class)));
        }
    }

    /// Returns the files that need a report which the upload does not have.
    pub fn missing(&self) -> Vec<MissingReport<'_>> {
        let mut missing = Vec::new();
        for ((key, _runner), files) in &self.by_runner {
            let coverage = Coverage::of(files);
            for log in &files.logs {
                let first_missing = log
                    .needed
                    .iter()
                    .find(|(report, _)| !self.has(report, log, &coverage));
                if let Some((_, problem)) = first_missing {
                    missing.push(MissingReport {
                        key,
                        file_index: log.file_index,
                        problem,
                    });
                }
            }
        }
        missing
    }

    /// Whether the upload has a report that the log needs.
    fn has(&self, report: &FullReport, log: &Log, coverage: &Coverage) -> bool {
        match report {
            FullReport::Tests { .. } => coverage.makes_up_for(log),
            FullReport::SameTests => coverage.confirms(log),
            FullReport::OtherSession => coverage.has_trusted_tests,
            FullReport::Googletest { tests, class } => {
                self.googletest.contains(&(*tests, class.clone()))
            }
            FullReport::Bazel { targets } => {
                self.targets_in_events.max(self.targets_in_tree) >= *targets
            }
            FullReport::BazelEvents { targets } => self.targets_in_events >= *targets,
            // A deqp file that has its report beside it is ignored before it gets here.
            FullReport::Deqp => false,
        }
    }
}

impl Runner {
    fn of(format: Format) -> Self {
        match format {
            Format::Junit
            | Format::Pytest
            | Format::PytestJson
            | Format::PytestReportlog
            | Format::PytestLog
            | Format::Absltest
            | Format::AbsltestLog
            | Format::UnittestLog => Self::Python,
            Format::LitXml | Format::LitJson | Format::LitLog => Self::Lit,
            _ => Self::Other,
        }
    }
}

/// How far one runner's full reports cover its logs.
#[derive(Default)]
struct Coverage {
    /// The tests that are named both in a report and in a log.
    shared_tests: HashSet<StoredId>,
    /// The reports have at least as many further tests as the logs leave unnamed.
    has_enough_tests: bool,
    /// Some file that needs no other names a test.
    has_trusted_tests: bool,
    /// The tests of such files. Empty unless a log needs [`FullReport::SameTests`].
    trusted_tests: HashSet<StoredId>,
}

impl Coverage {
    fn of(files: &RunnerFiles) -> Self {
        let whole_logs = files.logs.iter().filter(|log| log.needed.is_empty());
        let logged_tests = whole_logs.flat_map(|log| &log.named_tests);
        let trusted_tests = files.reported_tests.iter().chain(logged_tests);

        let mut coverage = Self::of_unnamed_tests(files);
        coverage.has_trusted_tests = trusted_tests.clone().next().is_some();
        let mut needs = files.logs.iter().flat_map(|log| &log.needed);
        if needs.any(|(report, _)| *report == FullReport::SameTests) {
            coverage.trusted_tests = trusted_tests.copied().collect();
        }
        coverage
    }

    fn of_unnamed_tests(files: &RunnerFiles) -> Self {
        // Two logs with the same count and time are copies of one session, which counts once.
        let mut sessions = BTreeSet::new();
        for (report, _) in files.logs.iter().flat_map(|log| &log.needed) {
            if let FullReport::Tests { at_least, millis } = *report {
                sessions.insert((at_least, millis));
            }
        }
        if sessions.is_empty() {
            // No log will ask, so the tests need not be compared.
            return Self::default();
        }
        let unnamed_tests = sessions
            .iter()
            .map(|(tests, _millis)| *tests)
            .fold(0, u64::saturating_add);

        let reported_tests: HashSet<StoredId> = files.reported_tests.iter().copied().collect();
        let named_tests = files.logs.iter().flat_map(|log| &log.named_tests);
        let shared_tests: HashSet<StoredId> = named_tests
            .filter(|test| reported_tests.contains(test))
            .copied()
            .collect();
        let further_tests = (reported_tests.len() - shared_tests.len()) as u64;
        Self {
            shared_tests,
            has_enough_tests: further_tests >= unnamed_tests,
            ..Self::default()
        }
    }

    /// Whether other files name all the tests of the log.
    fn confirms(&self, log: &Log) -> bool {
        let mut tests = log.named_tests.iter();
        self.has_trusted_tests && tests.all(|test| self.trusted_tests.contains(test))
    }

    /// Whether the reports have enough tests, and are about the same tests as the log.
    fn makes_up_for(&self, log: &Log) -> bool {
        if !self.has_enough_tests {
            return false;
        }
        let tests = &log.named_tests;
        tests.is_empty() || tests.iter().any(|test| self.shared_tests.contains(test))
    }
}
