//! Merges what the files of one part say about the same test.

use itertools::Itertools;

use super::identity::Resolved;
use crate::formats::{Placement, text};
use crate::parity::display::first_few;
use crate::parity::ingest::merging::{
    Disagreements, Merging, Report, Source, Usually, twin_jobs_warning,
};
use crate::parity::{Catalog, Elapsed, Outcome, Part, PartKey, Span, Status, StoredId};

/// A part whose files are still arriving.
pub struct OpenPart {
    pub part: Part,
    files: Vec<File>,
}

struct File {
    path: String,
    source: Source,
    /// Sorted by id.
    tests: Vec<Resolved>,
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

    pub fn add_file(&mut self, path: String, source: Source, tests: Vec<Resolved>) {
        self.files.push(File {
            path,
            source,
            tests,
        });
    }

    /// Also returns warnings about files that disagree.
    pub fn finish(self, given: &Placement, catalog: &Catalog) -> (Part, Vec<String>) {
        let Self {
            mut part,
            mut files,
        } = self;
        // Files arrive in any order, so their paths break ties.
        files.sort_by(|one, other| one.path.cmp(&other.path));
        let (mut results, repeated) = first_and_repeated(&files);
        let by_test = || repeated.chunk_by(|one, next| one.test == next.test);
        let sources = files.iter().map(|file| file.source).collect_vec();
        let merging = Merging::new(&sources, by_test());
        let mut disagreements = Disagreements::default();
        let mut undecided = results.iter_mut();
        for reports in by_test() {
            let Some((test, outcome)) = undecided.find(|(test, _)| *test == reports[0].test) else {
                break;
            };
            let decision = merging.decide(reports, Usually::Best);
            if let Some(sources) = decision.unexplained {
                disagreements.add(sources, *test);
            }
            *outcome = decision.outcome;
        }
        part.results = results;

        let results = &part.results;
        let status = |test: &StoredId| {
            results
                .binary_search_by_key(test, |(id, _)| *id)
                .map(|at| results[at].1.status)
        };
        part.details
            .retain(|test, _| status(test).is_ok_and(Status::is_failure));
        let findings = &mut part.findings;
        findings.tests = results.len() as u32;
        findings.job_url.clone_from(&given.job_url);
        findings.elapsed = given
            .wall_seconds
            .and_then(text::millis_of)
            .map_or(findings.elapsed, Elapsed::Stated);
        findings.file_names = first_few(files.iter().map(|file| &file.path), 1);
        findings.span = Span::covering(sources.iter().filter_map(|source| source.span));
        findings.is_pytorch = sources.iter().any(|source| source.is_pytorch);
        findings.merge = given.merge;
        findings.is_selection = given.selection.is_some();
        let mut warnings = disagreements.warnings(catalog, |file| files[file].path.clone());
        warnings.extend(twin_jobs_warning(
            &part.key.slot,
            sources.iter().filter_map(|source| source.job_id),
        ));
        (part, warnings)
    }
}

/// Each test's first result, and every report of the tests that have several. Both are sorted by id.
fn first_and_repeated(files: &[File]) -> (Vec<(StoredId, Outcome)>, Vec<Report>) {
    let mut results = Vec::with_capacity(files.iter().map(|file| file.tests.len()).sum());
    let mut repeated: Vec<Report> = Vec::new();
    let report = |source: u32, one: &Resolved| Report {
        test: one.test,
        source,
        work: one.work,
        outcome: one.outcome,
    };
    let by_file = (0..)
        .zip(files)
        .map(|(source, file)| file.tests.iter().map(move |one| (source, one)));
    let mut previous: Option<(u32, &Resolved)> = None;
    by_file
        .kmerge_by(|one, other| (one.1.test, one.0) < (other.1.test, other.0))
        .for_each(|(source, one)| match previous.replace((source, one)) {
            Some((first_source, first)) if first.test == one.test => {
                if repeated.last().is_none_or(|last| last.test != one.test) {
                    repeated.push(report(first_source, first));
                }
                repeated.push(report(source, one));
            }
            _ => results.push((one.test, one.outcome)),
        });
    (results, repeated)
}
