//! Decides between several results for one test: in one file, in several files, or in several
//! uploads.
//!
//! A retry replaces the result before it. Of different work, the worst result counts. The order in
//! which the reports arrive plays no role. `docs/concepts.md` has the rules as a table, and
//! [`Merging::decide`] has them as code.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ptr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::display::{first_few, plural};
use crate::parity::{Attempt, Catalog, Outcome, Shard, Slot, Status, StoredId, TestName};

/// How many of a test's reports are compared with all its others, so that the work stays linear.
const MAX_REPORTS_CHECKED: usize = 16;
/// How many pairs of sources get a warning that they disagree.
const MAX_DISAGREEMENTS: usize = 20;

/// Which result counts where nothing shows whether one is a retry.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    clap::ValueEnum,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Merge {
    Best,
    Worst,
}

/// The time during which a runner was certainly running, in Unix milliseconds.
///
/// If a file gives only a vague start time, the start may lie after the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: i64,
    pub end: i64,
}

impl Span {
    /// Returns the shortest span that covers all of `spans`, or None if there are none.
    pub fn covering(spans: impl IntoIterator<Item = Self>) -> Option<Self> {
        spans.into_iter().reduce(|covered, next| Self {
            start: covered.start.min(next.start),
            end: covered.end.max(next.end),
        })
    }

    fn overlaps(self, other: Self) -> bool {
        self.start.max(other.start) < self.end.min(other.end)
    }
}

/// Where results come from, with what is known about how they ran.
///
/// Depending on what is being merged, a source is a suite in a file, a file, or a part of a run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Source {
    pub attempt: Attempt,
    /// How many tests it reports.
    pub tests: u32,
    pub span: Option<Span>,
    pub shard: Option<Shard>,
    pub is_pytorch: bool,
    pub job_id: Option<u64>,
    /// The uploader's `--merge`.
    pub merge: Option<Merge>,
}

impl Source {
    /// Returns true if both sources may come from the same PyTorch CI job.
    ///
    /// PyTorch's runner retries a failed test in a new process, which writes a report of its own.
    fn shares_pytorch_job(&self, other: &Self) -> bool {
        self.is_pytorch
            && other.is_pytorch
            && !are_known_to_differ(self.job_id, other.job_id)
            && !are_known_to_differ(self.shard, other.shard)
    }

    /// Returns true if the shard numbers or the times show that neither source retries the other.
    fn is_different_work(&self, other: &Self) -> bool {
        let involves_pytorch = self.is_pytorch || other.is_pytorch;
        if !involves_pytorch && are_known_to_differ(self.shard, other.shard) {
            return true;
        }

        let (Some(span), Some(other_span)) = (self.span, other.span) else {
            return false;
        };
        if !span.overlaps(other_span) {
            return false;
        }

        // Within one PyTorch job, an overlap counts only if the sources look like MPI ranks.
        let look_like_ranks = self.tests == other.tests && self.tests > 1;
        look_like_ranks || !self.shares_pytorch_job(other)
    }

    fn start(&self) -> Option<i64> {
        self.span.map(|span| span.start)
    }

    /// Returns a key that is greater for a later try.
    ///
    /// Where the times do not tell, the source with fewer tests is taken to rerun the failures.
    fn try_order(&self) -> (Option<i64>, Reverse<u32>) {
        (self.start(), Reverse(self.tests))
    }

    /// Returns true if both start times are known, and this one is later.
    fn started_after(&self, other: &Self) -> bool {
        match (self.start(), other.start()) {
            (Some(start), Some(other_start)) => start > other_start,
            _ => false,
        }
    }

    /// Returns true if this source started later or, where the times do not tell, has fewer tests.
    fn seems_later_than(&self, other: &Self) -> bool {
        if are_known_to_differ(self.start(), other.start()) {
            self.started_after(other)
        } else {
            self.tests < other.tests
        }
    }
}

fn are_known_to_differ<T: PartialEq>(left: Option<T>, right: Option<T>) -> bool {
    match (left, right) {
        (Some(left), Some(right)) => left != right,
        _ => false,
    }
}

/// What tells apart two pieces of work that report the same test name.
///
/// A field is zero if the result file does not give it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Work {
    /// A checksum of the test's source file.
    pub file: u32,
    /// CTest's number for the test.
    pub number: u32,
    /// The shard that the test's own output names, or the mode that it ran in.
    pub piece: u32,
}

impl Work {
    fn differs_from(self, other: Self) -> bool {
        let differ = |left, right| left != 0 && right != 0 && left != right;
        differ(self.file, other.file)
            || differ(self.number, other.number)
            || differ(self.piece, other.piece)
    }
}

/// What one source says of one test.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub test: StoredId,
    /// An index into the sources that [`Merging::new`] was given.
    pub source: u32,
    pub work: Work,
    pub outcome: Outcome,
}

impl Report {
    fn status(&self) -> Status {
        self.outcome.status
    }

    fn ran(&self) -> bool {
        self.status() != Status::Skipped
    }

    fn failed(&self) -> bool {
        self.status().is_failure()
    }
}

/// Which result counts if there is no evidence, and the uploader did not choose.
#[derive(Clone, Copy, PartialEq)]
pub enum DefaultMerge {
    Best,
    Worst,
    Last,
}

/// What the sources show about why a test has several results in its last attempt.
#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    /// There is nothing to explain: the results agree, or one is a Bazel target's stand-in.
    NoConflict,
    /// The results that differ from the last were earlier tries of the same work.
    Retry,
    /// The results come from different work, such as MPI ranks or shards.
    DifferentWork,
    /// Nothing shows whether it is a retry or different work.
    Unknown,
}

/// The result that counts for a test, and how it came about.
pub struct Decision {
    pub outcome: Outcome,
    /// The index of the report that decided.
    pub by: usize,
    /// Results of one attempt disagreed.
    pub was_contested: bool,
    /// The test failed in the end, but passed in an earlier try of the same work.
    pub failed_after_pass: bool,
    /// The source of a failure and that of another result, if nothing explains why they differ.
    pub unexplained: Option<[u32; 2]>,
}

/// Decides the tests that several of a set of sources report.
pub struct Merging<'a> {
    sources: &'a [Source],
    /// For each source, whether every test that it ran also failed in another source.
    is_rerun: Vec<bool>,
}

impl<'a> Merging<'a> {
    /// `repeated` gives the reports of each test that has several.
    pub fn new<'r>(sources: &'a [Source], repeated: impl Iterator<Item = &'r [Report]>) -> Self {
        // For each source, the number of its tests that a rerun of the failures could hold.
        let mut rerun_tests = vec![0; sources.len()];
        for reports in repeated {
            // Two failing sources are enough, since one of them differs from any given source.
            let failing_sources = reports
                .iter()
                .filter(|report| report.failed())
                .map(|report| report.source)
                .dedup()
                .take(2)
                .collect_vec();
            for report in reports {
                let failed_elsewhere = failing_sources.iter().any(|&id| id != report.source);
                if failed_elsewhere || !report.ran() {
                    rerun_tests[report.source as usize] += 1;
                }
            }
        }

        let is_rerun = sources
            .iter()
            .zip(rerun_tests)
            .map(|(source, rerun_tests)| rerun_tests == source.tests)
            .collect();
        Self { sources, is_rerun }
    }

    /// Decides which of one test's reports counts. Of equal results, the first report decides.
    ///
    /// For [`DefaultMerge::Last`], the reports must be in the order of their file.
    pub fn decide(&self, reports: &[Report], default: DefaultMerge) -> Decision {
        let mut candidates = self.in_last_attempt(reports);
        let evidence = self.weigh_evidence(&mut candidates);
        let uploaders_choice = self.uploaders_choice(&candidates);

        let counts = match (evidence, uploaders_choice) {
            (Evidence::NoConflict, _) => DefaultMerge::Best,
            // Only the last try is left among the candidates, so its status counts.
            (Evidence::Retry, _) => DefaultMerge::Best,
            (Evidence::DifferentWork, _) => DefaultMerge::Worst,
            (Evidence::Unknown, Some(Merge::Worst)) => DefaultMerge::Worst,
            (Evidence::Unknown, Some(Merge::Best)) => DefaultMerge::Best,
            (Evidence::Unknown, None) => default,
        };
        let mut outcome = combine(&candidates, counts);
        // A failure in any report, even a replaced one, makes a pass flaky.
        for report in reports {
            outcome = outcome.after(report.outcome);
        }

        let is_same_work = matches!(evidence, Evidence::NoConflict | Evidence::Retry);
        let unexplained = match (evidence, uploaders_choice) {
            (Evidence::Unknown, None) => self.unexplained_sources(&candidates),
            _ => None,
        };
        Decision {
            outcome,
            by: deciding_index(reports, &candidates, outcome.status).unwrap_or_default(),
            was_contested: evidence != Evidence::NoConflict,
            failed_after_pass: is_same_work
                && outcome.status.is_failure()
                && has_replaced_pass(reports, &candidates),
            unexplained,
        }
    }

    fn source(&self, report: &Report) -> &Source {
        &self.sources[report.source as usize]
    }

    /// Returns the reports of the highest attempt, without skips if one of them has a result.
    fn in_last_attempt<'r>(&self, reports: &'r [Report]) -> Vec<&'r Report> {
        let shards_that_ran_it = reports
            .iter()
            .filter(|report| report.ran())
            .filter_map(|report| self.source(report).shard)
            .dedup()
            .take(MAX_REPORTS_CHECKED)
            .collect_vec();
        reports
            .iter()
            .filter(|report| !self.is_left_to_another_shard(report, &shards_that_ran_it))
            .max_set_by_key(|report| {
                let has_result = report.ran() || report.outcome.stand_in;
                (self.source(report).attempt, has_result)
            })
    }

    /// Returns true for a skip that only means that the test belongs to another shard.
    ///
    /// Such a skip must not replace the other shard's result, even from a higher attempt.
    fn is_left_to_another_shard(&self, report: &Report, shards_that_ran_it: &[Shard]) -> bool {
        if report.ran() {
            return false;
        }
        let Some(shard) = self.source(report).shard else {
            return false;
        };
        shards_that_ran_it
            .iter()
            .any(|other| other.total == shard.total && other.index != shard.index)
    }

    /// Finds out why the candidates differ, and removes those that a retry replaced.
    fn weigh_evidence(&self, candidates: &mut Vec<&Report>) -> Evidence {
        // Stand-ins need no evidence, since `Outcome::merge` has an order for them.
        let has_stand_in = candidates.iter().any(|report| report.outcome.stand_in);
        if has_stand_in || have_same_status(candidates) {
            return Evidence::NoConflict;
        }

        if let Some(last_try) = self.last_possible_retry(candidates) {
            candidates.retain(|report| !self.is_retry_of(last_try, report));
        }

        if have_same_status(candidates) {
            Evidence::Retry
        } else if self.shows_different_work(candidates) {
            Evidence::DifferentWork
        } else {
            Evidence::Unknown
        }
    }

    /// Returns the uploaders' `--merge`. If they chose differently, the worst result counts.
    fn uploaders_choice(&self, reports: &[&Report]) -> Option<Merge> {
        reports
            .iter()
            .filter_map(|report| self.source(report).merge)
            .max()
    }

    fn is_from_rerun(&self, report: &Report) -> bool {
        self.is_rerun[report.source as usize]
    }

    fn last_possible_retry<'r>(&self, reports: &[&'r Report]) -> Option<&'r Report> {
        reports
            .iter()
            .copied()
            .filter(|report| self.is_from_rerun(report) || self.source(report).is_pytorch)
            .max_by_key(|report| self.source(report).try_order())
    }

    /// Returns true if `later` is another try of the work that gave `earlier`.
    fn is_retry_of(&self, later: &Report, earlier: &Report) -> bool {
        let later_source = self.source(later);
        let earlier_source = self.source(earlier);

        let is_later_in_pytorch_job = later_source.shares_pytorch_job(earlier_source)
            && later_source.started_after(earlier_source);
        let reruns_the_failure = self.is_from_rerun(later)
            && earlier.failed()
            && later_source.seems_later_than(earlier_source);

        (is_later_in_pytorch_job || reruns_the_failure) && !self.are_different_work(later, earlier)
    }

    fn are_different_work(&self, left: &Report, right: &Report) -> bool {
        if left.work.differs_from(right.work) {
            return true;
        }
        left.source != right.source && self.source(left).is_different_work(self.source(right))
    }

    /// Returns true if one of the worst results comes from other work than a better one.
    fn shows_different_work(&self, reports: &[&Report]) -> bool {
        let worst_reports = reports
            .iter()
            .max_set_by_key(|report| report.status().severity());
        for worst in worst_reports.into_iter().take(MAX_REPORTS_CHECKED) {
            for report in reports {
                if report.status() != worst.status() && self.are_different_work(worst, report) {
                    return true;
                }
            }
        }
        false
    }

    /// Returns the source of a failure and that of another result, to name in a warning.
    ///
    /// A failure with another result in the same PyTorch job needs no warning: it was retried.
    fn unexplained_sources(&self, reports: &[&Report]) -> Option<[u32; 2]> {
        let (failures, others): (Vec<&Report>, Vec<&Report>) =
            reports.iter().partition(|report| report.failed());
        let first_other = others.first()?;

        for failure in failures.into_iter().take(MAX_REPORTS_CHECKED) {
            let was_retried = others
                .iter()
                .any(|other| self.source(failure).shares_pytorch_job(self.source(other)));
            if !was_retried {
                return Some([failure.source, first_other.source]);
            }
        }
        None
    }
}

fn have_same_status(reports: &[&Report]) -> bool {
    reports.iter().map(|report| report.status()).all_equal()
}

/// Returns the best, the worst or the last of the reports' outcomes.
fn combine(reports: &[&Report], counts: DefaultMerge) -> Outcome {
    let mut outcomes = reports.iter().map(|report| report.outcome);
    let outcome = match counts {
        DefaultMerge::Best => outcomes.reduce(Outcome::merge),
        DefaultMerge::Worst => outcomes.reduce(Outcome::worst),
        DefaultMerge::Last => outcomes.next_back(),
    };
    outcome.unwrap_or_default()
}

/// Returns the index in `reports` of the first candidate that has the status.
fn deciding_index(reports: &[Report], candidates: &[&Report], status: Status) -> Option<usize> {
    let deciding = *candidates.iter().find(|report| report.status() == status)?;
    reports.iter().position(|report| ptr::eq(report, deciding))
}

/// Returns true if one of the reports is a pass that a later try or attempt replaced.
fn has_replaced_pass(reports: &[Report], candidates: &[&Report]) -> bool {
    reports
        .iter()
        .filter(|report| report.outcome.passed())
        .any(|pass| !candidates.iter().any(|&kept| ptr::eq(kept, pass)))
}

/// The pairs of sources that disagree on some tests for no known reason.
#[derive(Clone, Debug, Default)]
pub struct Disagreements(BTreeMap<[u32; 2], Disagreement>);

#[derive(Clone, Debug)]
struct Disagreement {
    tests: u32,
    example: StoredId,
}

impl Disagreements {
    /// Counts one more test on which the two sources disagree.
    pub fn add(&mut self, mut sources: [u32; 2], test: StoredId) {
        sources.sort_unstable();
        if let Some(known) = self.0.get_mut(&sources) {
            known.tests += 1;
        } else if self.0.len() < MAX_DISAGREEMENTS {
            let first = Disagreement {
                tests: 1,
                example: test,
            };
            self.0.insert(sources, first);
        }
    }

    /// Returns a warning for each pair of sources.
    pub fn warnings(
        &self,
        catalog: &Catalog,
        name_of_source: impl Fn(usize) -> String,
    ) -> Vec<String> {
        let mut warnings = Vec::new();
        for (sources, disagreement) in &self.0 {
            let mut names = sources.map(|source| name_of_source(source as usize));
            names.sort();
            warnings.push(disagreement.warning(&names, catalog));
        }
        warnings
    }
}

impl Disagreement {
    fn warning(&self, [first, second]: &[String; 2], catalog: &Catalog) -> String {
        let second = if second == first { "another" } else { second };
        let tests = plural(self.tests, "test");
        let example = TestName::from(catalog.test(self.example));
        let how_to_separate = if example.suite.is_empty() {
            "If they are different programs, set suite=@file"
        } else {
            "If they are different work, give each its own config or suite"
        };
        format!(
            "{first} and {second} disagree on {tests}, such as {example}, and nothing shows a \
             retry; the better result counts. {how_to_separate}. Else choose with merge=worst or \
             merge=best, or give the retry a higher attempt"
        )
    }
}

/// Returns a warning if several CI jobs gave results for the same slot and attempt.
///
/// PyTorch's `mem_leak_check` job differs from the real one only in its id.
pub fn twin_jobs_warning(slot: &Slot, job_ids: impl Iterator<Item = u64>) -> Option<String> {
    let job_ids = job_ids.sorted().dedup().collect_vec();
    if job_ids.len() < 2 {
        return None;
    }
    Some(format!(
        "more than one job gave {slot} in one attempt: {}. Their results were merged; leave out \
         any mem_leak_check job",
        first_few(job_ids, 5)
    ))
}
