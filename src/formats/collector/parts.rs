//! Builds one part from its files, and merges what they say about the same test.

use std::mem::take;

use itertools::Itertools;

use super::identity::IdentifiedFile;
use super::same_run;
use super::tries::TestResult;
use crate::formats::layout::Suite;
use crate::formats::{Format, Placement, text};
use crate::parity::display::first_few;
use crate::parity::ingest::merge_warnings::{Disagreements, twin_jobs_warning};
use crate::parity::ingest::merging::{Merging, Report, Source};
use crate::parity::ingest::part::{file_hashes, in_any_attempt};
use crate::parity::ingest::summary::{TimedSession, elapsed_before_reruns};
use crate::parity::{Catalog, Elapsed, Outcome, Part, PartKey, Span, Status, StoredId, SuiteFact};

/// A part with more files than this is not one session with a few reruns.
const MAX_TIMED_FILES: usize = 16;

/// A part whose files are still arriving.
pub struct OpenPart {
    /// It has no results until [`Self::finish`].
    pub part: Part,
    files: Vec<FileResults>,
}

/// What is kept of a file until all of its part's files are there.
struct FileResults {
    path: String,
    format: Format,
    source: Source,
    /// It may be `Unknown` in a part with over [`MAX_TIMED_FILES`] files.
    elapsed: Elapsed,
    /// Sorted by id.
    tests: Vec<TestResult>,
}

impl OpenPart {
    pub fn new(key: PartKey) -> Self {
        let part = Part {
            key,
            findings: Default::default(),
            results: Vec::new(),
            details: Default::default(),
        };
        Self {
            part,
            files: Vec::new(),
        }
    }

    /// Takes what the part needs out of the file.
    pub fn add_file(&mut self, file: &mut IdentifiedFile) {
        let elapsed = self.add_times(file);
        self.add_file_name(file);
        self.add_facts(file);
        self.add_details(file);
        self.files.push(FileResults {
            path: file.path.to_string(),
            format: file.cases.format,
            source: file.source,
            elapsed,
            tests: take(&mut file.tests),
        });
    }

    /// Adds the file's times to the part's, and returns its elapsed time.
    fn add_times(&mut self, file: &IdentifiedFile) -> Elapsed {
        let findings = &mut self.part.findings;

        // Among many files, an unknown time stays unknown unless one states the whole time.
        // Checking for that first saves the pass over the file's names that a fingerprint takes.
        let stays_unknown = findings.elapsed == Elapsed::Unknown
            && self.files.len() >= MAX_TIMED_FILES
            && file.cases.format != Format::BazelEvents;
        let file_elapsed = if stays_unknown {
            Elapsed::Unknown
        } else {
            elapsed(file)
        };
        findings.elapsed = findings.elapsed.merge(file_elapsed);

        if let Suite::Folder { suite, .. } = &file.place.suite
            && let Some(millis) = file.cases.elapsed_millis
        {
            *findings.suite_millis.entry(suite.clone()).or_default() += millis;
        }
        file_elapsed
    }

    /// Without shard numbers, only the names of its files show whether a run is complete.
    fn add_file_name(&mut self, file: &IdentifiedFile) {
        let path = &file.path.whole;
        if file.place.key.slot.shard.is_some() || path.is_empty() {
            return;
        }
        let hashes = &mut self.part.findings.files;
        hashes.extend(file_hashes(path));
        hashes.extend(file_hashes(&in_any_attempt(path)));
    }

    /// Adds what the file says about whole suites and classes, such as a crash.
    fn add_facts(&mut self, file: &mut IdentifiedFile) {
        // A crash in an earlier try does not explain tests that the last try misses.
        let is_earlier_try = file.place.key.attempt.round < 0;
        if is_earlier_try {
            return;
        }
        for fact in take(&mut file.cases.facts) {
            let group = &file.groups[fact.parent];
            // Without a suite, only the class is known to be this program's.
            let is_unnamed_program =
                group.suite.is_empty() && file.cases.parents[fact.parent].is_googletest;
            let class = if fact.is_class_only || is_unnamed_program {
                Some(group.class.clone())
            } else {
                None
            };
            self.part.findings.facts.insert(SuiteFact {
                suite: group.suite.clone(),
                class,
                cause: fact.cause,
                message: fact.message,
            });
        }
    }

    /// Keeps the longest detail text of each failed test.
    fn add_details(&mut self, file: &mut IdentifiedFile) {
        for result in &file.tests {
            if !result.outcome.status.is_failure() {
                continue;
            }
            let Some(detail) = file.cases.details.remove(&result.case_index) else {
                continue;
            };
            let kept = self.part.details.entry(result.test).or_default();
            // The text itself breaks a tie, so that the order of the files does not matter.
            if (detail.len(), detail.as_str()) > (kept.len(), kept.as_str()) {
                *kept = detail;
            }
        }
    }

    /// Returns the part with one result for each test, and warnings about files that disagree.
    pub fn finish(self, given: &Placement, catalog: &Catalog) -> (Part, Vec<String>) {
        let mut part = self.part;
        let mut files = self.files;
        // Files arrive in any order, so their paths break ties.
        files.sort_by(|left, right| left.path.cmp(&right.path));
        let sources = files.iter().map(|file| file.source).collect_vec();
        let formats = files.iter().map(|file| file.format).collect_vec();

        let (mut results, mut repeats) = first_results_and_repeats(&files);
        same_run::Files {
            formats: &formats,
            sources: &sources,
        }
        .correct_false_passes(&mut repeats);
        let (disagreements, reruns) = decide_repeats(&mut results, &repeats, &sources);
        part.details.retain(|test, _| has_failed(&results, *test));

        let findings = &mut part.findings;
        findings.tests = results.len() as u32;
        findings.job_url.clone_from(&given.job_url);
        if let Some(elapsed) = time_before_reruns(&files, &reruns, findings.tests) {
            findings.elapsed = elapsed;
        }
        if let Some(millis) = given.wall_seconds.and_then(text::seconds_to_millis) {
            findings.elapsed = Elapsed::Stated(millis);
        }
        findings.file_names = first_few(files.iter().map(|file| &file.path), 1);
        findings.span = Span::covering(sources.iter().filter_map(|source| source.span));
        findings.is_pytorch = sources.iter().any(|source| source.is_pytorch);
        findings.merge = given.merge;
        findings.is_selection = given.selection.is_some();
        part.results = results;

        let mut warnings = disagreements.warnings(catalog, |index| files[index].path.clone());
        let job_ids = sources.iter().filter_map(|source| source.job_id);
        warnings.extend(twin_jobs_warning(&part.key.slot, job_ids));
        (part, warnings)
    }
}

/// Returns what one file says about the time that its part took.
fn elapsed(file: &IdentifiedFile) -> Elapsed {
    match (file.cases.format, file.cases.elapsed_millis) {
        (Format::BazelEvents, Some(millis)) => Elapsed::Stated(millis),
        (Format::PytorchLog | Format::BazelEvents | Format::BazelLog, _) => Elapsed::NothingRan,
        _ if file.tests.is_empty() => Elapsed::NothingRan,
        (_, millis) => Elapsed::Session {
            fingerprint: session_fingerprint(file),
            millis,
        },
    }
}

/// Returns the time of the file that has all the tests, where others only reran its failures.
fn time_before_reruns(files: &[FileResults], reruns: &[bool], all_tests: u32) -> Option<Elapsed> {
    if files.len() > MAX_TIMED_FILES {
        return None;
    }
    let mut sessions = Vec::new();
    for (file, &is_rerun) in files.iter().zip(reruns) {
        sessions.push(TimedSession {
            elapsed: file.elapsed,
            tests: file.tests.len() as u32,
            is_rerun,
        });
    }
    elapsed_before_reruns(&sessions, all_tests.into())
}

/// Returns a number that is the same for a log and an XML report of one session.
///
/// A log does not name every skipped test that the XML has, so only the tests that ran count.
fn session_fingerprint(file: &IdentifiedFile) -> u32 {
    let mut fingerprint: u32 = 0;
    for result in &file.tests {
        if result.outcome.status != Status::Skipped {
            let name = file.cases.name(&file.cases.cases[result.case_index]);
            fingerprint = fingerprint.wrapping_add(text::checksum(name));
        }
    }
    fingerprint
}

/// Returns each test's first result, and every report of the tests that several files have.
///
/// Both are sorted by id.
fn first_results_and_repeats(files: &[FileResults]) -> (Vec<(StoredId, Outcome)>, Vec<Report>) {
    let reports_by_file = files.iter().enumerate().map(|(index, file)| {
        let tests = file.tests.iter();
        tests.map(move |result| result.to_report(index as u32))
    });
    let sorted_reports = reports_by_file
        .kmerge_by(|left, right| (left.test, left.source) < (right.test, right.source));

    let mut results = Vec::with_capacity(files.iter().map(|file| file.tests.len()).sum());
    let mut repeats: Vec<Report> = Vec::new();
    let mut previous_report: Option<Report> = None;
    for report in sorted_reports {
        match previous_report {
            Some(previous) if previous.test == report.test => {
                let is_first_repeat = repeats.last().is_none_or(|last| last.test != report.test);
                if is_first_repeat {
                    repeats.push(previous);
                }
                repeats.push(report);
            }
            _ => results.push((report.test, report.outcome)),
        }
        previous_report = Some(report);
    }
    (results, repeats)
}

/// Replaces the result of each test that has several reports with the one that they merge to.
///
/// Also returns, for each source, whether it only reran failures.
fn decide_repeats(
    results: &mut [(StoredId, Outcome)],
    repeats: &[Report],
    sources: &[Source],
) -> (Disagreements, Vec<bool>) {
    let reports_by_test = || repeats.chunk_by(|left, right| left.test == right.test);
    let merging = Merging::new(sources, reports_by_test());

    let mut disagreements = Disagreements::default();
    // Both lists are sorted by id, so each search goes on where the last one ended.
    let mut remaining = results.iter_mut();
    for reports in reports_by_test() {
        let test = reports[0].test;
        let Some((_, outcome)) = remaining.find(|(id, _)| *id == test) else {
            break;
        };
        let decision = merging.decide(reports);
        if let Some(disagreeing_files) = decision.unexplained {
            disagreements.add(disagreeing_files, test);
        }
        *outcome = decision.outcome;
    }
    (disagreements, merging.into_reruns())
}

fn has_failed(results: &[(StoredId, Outcome)], test: StoredId) -> bool {
    let Ok(index) = results.binary_search_by_key(&test, |(id, _)| *id) else {
        return false;
    };
    let (_, outcome) = results[index];
    outcome.status.is_failure()
}
