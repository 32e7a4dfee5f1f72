//! Folds the entries of one file into one result for each test.
//!
//! Entries with the same id may be tries of one test, or different tests whose names became alike.

use foldhash::HashMap;
use itertools::Itertools;
use parking_lot::RwLock;

use super::identity::Entry;
use crate::formats::layout::Suite;
use crate::formats::results::{Case, Cases, Parent, Repeats};
use crate::formats::{Format, IndexMap, text};
use crate::parity::ingest::merging::{Merging, Report, Source, Work};
use crate::parity::{Catalog, Cause, Outcome, Status, StoredId};

/// The result of one test in one file.
#[derive(Clone, Copy)]
pub struct TestResult {
    pub test: StoredId,
    pub outcome: Outcome,
    /// The entry that decided the outcome.
    pub case_index: usize,
    pub work: Work,
}

impl TestResult {
    /// `source` is the index of the file among those that are merged.
    pub fn to_report(self, source: u32) -> Report {
        Report {
            test: self.test,
            source,
            work: self.work,
            outcome: self.outcome,
        }
    }
}

/// The reports on one test that are left when the evident retries have been folded.
#[derive(Default)]
struct RepeatedTest {
    reports: Vec<Report>,
    /// The entry behind each report.
    case_indexes: Vec<usize>,
}

/// A test's name as the file spells it. Entries are the same test only if this is equal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Spelling<'a> {
    class: &'a str,
    name: &'a str,
    /// The entry's index, if its name lost a character in decoding. It may have differed from
    /// another name in just that character, so it is equal to none.
    damaged_case: Option<usize>,
}

/// Entries can be tries of one another only if this is equal.
#[derive(PartialEq, Eq, Hash)]
struct TryKey<'a> {
    spelling: Spelling<'a>,
    session: u32,
    work: Work,
}

/// A file's entries, and what is needed to tell its tests and tries apart.
struct File<'a> {
    cases: &'a Cases,
    suite: &'a Suite,
    is_pytorch: bool,
    /// For each parent, a checksum of its source file, or 0 if that is unknown.
    source_files: Vec<u32>,
}

/// Returns one result for each test, and warnings about names that several tests share.
///
/// `entries` must be sorted by id, and so are the results.
pub fn fold(
    entries: &[Entry],
    cases: &Cases,
    suite: &Suite,
    source: Source,
    catalog: &RwLock<Catalog>,
) -> (Vec<TestResult>, Vec<String>) {
    let file = File::new(cases, suite, source.is_pytorch);
    // The file's sessions are merged in the same way as a part's files.
    let mut sessions = Vec::with_capacity(cases.sessions.len());
    for session in &cases.sessions {
        let span = session.span;
        sessions.push(Source { span, ..source });
    }

    let mut results = Vec::with_capacity(entries.len());
    let mut repeated_by_id = Vec::new();
    for same_id in entries.chunk_by(|left, right| left.test == right.test) {
        let [entry] = same_id else {
            repeated_by_id.push(file.split_into_tests(same_id));
            continue;
        };
        let case_index = entry.case_index as usize;
        let case = &cases.cases[case_index];
        sessions[case.session as usize].tests += 1;
        results.push(TestResult {
            test: entry.test,
            outcome: case.outcome,
            case_index,
            work: file.work(case),
        });
    }
    if repeated_by_id.is_empty() {
        return (results, Vec::new());
    }

    let repeated_tests = repeated_by_id.iter().flatten();
    let reports_by_test = repeated_tests.map(|test| test.reports.as_slice());
    for report in reports_by_test.clone().flatten() {
        sessions[report.source as usize].tests += 1;
    }
    let merging = Merging::new(&sessions, reports_by_test);

    let mut warnings = Vec::new();
    for tests in &repeated_by_id {
        let mut namesakes = tests
            .iter()
            .map(|test| file.decide(test, &merging, &mut warnings))
            .collect_vec();
        number_namesakes(&mut namesakes, catalog);
        results.extend(namesakes);
    }
    results.sort_by_key(|result| result.test);
    (results, warnings)
}

/// Gives different tests that have one id the names `name`, `name #2`, `name #3` and so on.
fn number_namesakes(namesakes: &mut [TestResult], catalog: &RwLock<Catalog>) {
    // The plain name goes to a test that runs, and not to a disabled one of the same name.
    namesakes.sort_by_key(|result| result.outcome.cause == Some(Cause::Disabled));
    for (index, result) in namesakes.iter_mut().enumerate().skip(1) {
        let mut catalog = catalog.write();
        let group = catalog.group_of(result.test);
        let name = format!("{} #{}", catalog.name(result.test), index + 1);
        result.test = catalog.intern(group, &name);
    }
}

fn source_file_checksum(parent: &Parent, suite: &Suite) -> u32 {
    match suite {
        // PyTorch spells one file in several ways, so its spelling proves nothing.
        Suite::Folder { .. } => 0,
        Suite::Named(_) if !parent.module.is_empty() => text::checksum(&parent.module),
        _ => parent.source_file,
    }
}

impl<'a> File<'a> {
    fn new(cases: &'a Cases, suite: &'a Suite, is_pytorch: bool) -> Self {
        let source_files = cases
            .parents
            .iter()
            .map(|parent| source_file_checksum(parent, suite))
            .collect();
        Self {
            cases,
            suite,
            is_pytorch,
            source_files,
        }
    }

    fn work(&self, case: &Case) -> Work {
        Work {
            file: self.source_files[case.parent],
            ..case.work
        }
    }

    fn spelling(&self, case_index: usize) -> Spelling<'a> {
        let case = &self.cases.cases[case_index];
        let class = match self.suite {
            // PyTorch spells one class in several ways.
            Suite::Folder { .. } => "",
            _ => &self.cases.parents[case.parent].class,
        };
        let name = self.cases.name(case);
        let is_damaged = name.contains(char::REPLACEMENT_CHARACTER);
        Spelling {
            class,
            name,
            damaged_case: is_damaged.then_some(case_index),
        }
    }

    /// Splits the entries with one id into tests, and folds those that the file shows to be tries.
    fn split_into_tests(&self, same_id: &[Entry]) -> Vec<RepeatedTest> {
        let mut tests = IndexMap::<Spelling<'_>, RepeatedTest>::default();
        // The index of the latest report that a further try could follow.
        let mut latest_tries = HashMap::<TryKey<'_>, usize>::default();

        for entry in same_id {
            let case_index = entry.case_index as usize;
            let case = &self.cases.cases[case_index];
            let spelling = self.spelling(case_index);
            let test = tests.entry(spelling).or_default();
            let work = Work {
                // The number 0 means "unknown", but every origin is known.
                number: case.origin.wrapping_add(1),
                ..self.work(case)
            };
            let key = TryKey {
                spelling,
                session: case.session,
                work,
            };

            if let Some(&latest) = latest_tries.get(&key)
                && let Some(outcome) = self.outcome_as_next_try(case, test.reports[latest].outcome)
            {
                test.reports[latest].outcome = outcome;
                if outcome.status == case.outcome.status {
                    test.case_indexes[latest] = case_index;
                }
                continue;
            }

            latest_tries.insert(key, test.reports.len());
            test.case_indexes.push(case_index);
            test.reports.push(Report {
                test: entry.test,
                source: case.session,
                work,
                outcome: case.outcome,
            });
        }
        tests.into_values().collect()
    }

    /// Returns the test's outcome after this entry, or None if nothing shows it to be another try.
    fn outcome_as_next_try(&self, case: &Case, earlier: Outcome) -> Option<Outcome> {
        // A failure in the test itself says more than the error in its teardown.
        if case.in_teardown && earlier.status == Status::Failed {
            return Some(earlier);
        }
        match self.cases.sessions[case.session as usize].repeats {
            Repeats::Unexplained if self.is_marked_as_retry(case) => Some(case.outcome),
            Repeats::Unexplained => None,
            Repeats::Tries if case.outcome.status == Status::Skipped => Some(earlier),
            Repeats::Tries => Some(case.outcome.after(earlier)),
            // Only PyTorch's runner writes a failed try as a failure in such a file.
            Repeats::TriesShownAsPasses if earlier.status.is_failure() && !self.is_pytorch => None,
            Repeats::TriesShownAsPasses => Some(Outcome {
                saw_failure: true,
                ..case.outcome
            }),
        }
    }

    /// Returns true for a record of JSON Lines with `"flaky": true`.
    fn is_marked_as_retry(&self, case: &Case) -> bool {
        self.cases.format == Format::JsonLines && case.outcome.is_flaky()
    }

    /// Merges a test's reports into one result. A file gets at most two warnings about doubts.
    fn decide(
        &self,
        test: &RepeatedTest,
        merging: &Merging<'_>,
        warnings: &mut Vec<String>,
    ) -> TestResult {
        let reports = &test.reports;
        let is_in_one_suite = reports
            .iter()
            .map(|report| self.cases.sessions[report.source as usize].name)
            .all_equal();
        let decision = merging.decide(reports);
        let case_index = test.case_indexes[decision.by];
        let case = &self.cases.cases[case_index];

        let name = self.cases.name(case);
        let is_unexplained = decision.unexplained.is_some();
        let is_same_work = reports
            .iter()
            .map(|report| (report.work.number, report.work.file))
            .all_equal();
        let are_different_tests = !is_same_work || (is_unexplained && !is_in_one_suite);
        if are_different_tests && warnings.is_empty() {
            warnings.push(format!(
                "different tests share a name, such as {name}; the worst result counts"
            ));
        } else if is_unexplained && warnings.len() < 2 {
            warnings.push(format!(
                "{name} has several results, and nothing shows a retry; the worst counts. \
                 If they are different tests, name them apart. \
                 Else choose with merge=worst or merge=best"
            ));
        }

        TestResult {
            test: reports[0].test,
            outcome: decision.outcome,
            case_index,
            work: self.work(case),
        }
    }
}
