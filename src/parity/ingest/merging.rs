//! Decides between several results for one test: in one file, in several files, or in several
//! uploads.
//!
//! A retry replaces the result before it. Without evidence of a retry, the worst result counts.
//! The order in which the reports arrive plays no role. `docs/concepts.md` has the rules as a
//! table, and [`Merging::decide`] has them as code.

use std::cmp::Reverse;
use std::mem::take;
use std::ptr;

use foldhash::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::{Attempt, Outcome, Shard, Status, StoredId};

/// How many of a test's reports are compared with all its others, so that the work stays linear.
const MAX_REPORTS_CHECKED: usize = 16;
/// A job is a shard, even without a number, if it skips over this many of the other jobs' tests for
/// each of them that it runs too.
const SKIPS_OF_A_SHARD: u32 = 10;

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
    /// A hash of its job's name, if the uploader gave one.
    pub job: Option<u64>,
    /// Its job and shard have a higher attempt too.
    pub was_run_again: bool,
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
            && self.job == other.job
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

    /// Returns true if the two are different shards of the same total.
    fn is_sibling_shard(&self, other: &Self) -> bool {
        match (self.shard, other.shard) {
            (Some(shard), Some(other_shard)) => shard.is_sibling_of(other_shard),
            _ => false,
        }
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

    /// A Bazel target that was skipped as a whole has a result too, since all its shards must pass.
    fn has_result(&self) -> bool {
        self.ran() || self.outcome.stand_in
    }

    fn failed(&self) -> bool {
        self.status().is_failure()
    }
}

/// Which of a test's remaining results counts.
#[derive(Clone, Copy)]
enum Counting {
    Best,
    Worst,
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
    /// The results that no higher attempt replaced disagreed.
    pub was_contested: bool,
    /// The test failed in the end, but passed in an earlier try of the same work.
    pub failed_after_pass: bool,
    /// A skip in a job that repeats the other jobs' tests. A comparison may count it over a pass.
    pub skip_of_another_job: Option<Report>,
    /// The source of a failure and that of another result, if nothing explains why they differ.
    pub unexplained: Option<[u32; 2]>,
}

/// What is left of a test's reports once higher attempts have replaced lower ones.
#[derive(Default)]
struct LastAttempts<'r> {
    candidates: Vec<&'r Report>,
    /// The reports of the jobs that only skipped a test that another job ran.
    skips: Vec<&'r Report>,
}

/// What one source did with the tests that other jobs ran.
#[derive(Clone, Copy, Default)]
struct Overlap {
    ran: u32,
    skipped: u32,
}

impl Overlap {
    /// Returns true if the source leaves nearly all of those tests to the other jobs.
    fn is_of_a_shard(self) -> bool {
        self.skipped > self.ran.saturating_mul(SKIPS_OF_A_SHARD)
    }
}

/// Decides the tests that several of a set of sources report.
pub struct Merging<'a> {
    sources: &'a [Source],
    /// For each source, whether every test that it ran also failed in another source.
    is_rerun: Vec<bool>,
    /// The jobs that did more than rerun failures.
    jobs_with_own_work: HashSet<Option<u64>>,
    /// By source.
    overlaps: Vec<Overlap>,
}

impl<'a> Merging<'a> {
    /// `repeated` gives the reports of each test that has several.
    pub fn new<'r>(sources: &'a [Source], repeated: impl Iterator<Item = &'r [Report]>) -> Self {
        // For each source, the number of its tests that a rerun of the failures could hold.
        let mut rerun_tests = vec![0; sources.len()];
        let mut overlaps = vec![Overlap::default(); sources.len()];
        for reports in repeated {
            count_overlaps(reports, sources, &mut overlaps);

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

        let mut is_rerun = Vec::with_capacity(sources.len());
        let mut jobs_with_own_work = HashSet::default();
        for (source, rerun_tests) in sources.iter().zip(rerun_tests) {
            let has_only_failed_tests = rerun_tests == source.tests;
            is_rerun.push(has_only_failed_tests);
            if !has_only_failed_tests {
                jobs_with_own_work.insert(source.job);
            }
        }
        Self {
            sources,
            is_rerun,
            jobs_with_own_work,
            overlaps,
        }
    }

    /// Returns, for each source, whether every test that it ran also failed in another source.
    pub fn into_reruns(self) -> Vec<bool> {
        self.is_rerun
    }

    /// Decides which of one test's reports counts. Of equal results, the first report decides.
    pub fn decide(&self, reports: &[Report]) -> Decision {
        let LastAttempts {
            mut candidates,
            skips,
        } = self.in_last_attempts(reports);
        let evidence = self.weigh_evidence(&mut candidates);
        let uploaders_choice = self.uploaders_choice(&candidates);

        let counting = match (evidence, uploaders_choice) {
            (Evidence::NoConflict, _) => Counting::Best,
            // Only the last try is left among the candidates, so its status counts.
            (Evidence::Retry, _) => Counting::Best,
            (Evidence::DifferentWork, _) => Counting::Worst,
            (Evidence::Unknown, None | Some(Merge::Worst)) => Counting::Worst,
            (Evidence::Unknown, Some(Merge::Best)) => Counting::Best,
        };
        let mut outcome = combine(&candidates, counting);
        // A failure in any report, even a replaced one, makes a pass flaky.
        for report in reports {
            outcome = outcome.after(report.outcome);
        }

        let is_same_work = matches!(evidence, Evidence::NoConflict | Evidence::Retry);
        let unexplained = match (evidence, uploaders_choice) {
            (Evidence::Unknown, None) => unexplained_sources(&candidates),
            _ => None,
        };
        Decision {
            outcome,
            by: deciding_index(reports, &candidates, outcome.status).unwrap_or_default(),
            was_contested: evidence != Evidence::NoConflict || !skips.is_empty(),
            skip_of_another_job: self.telling_skip(&skips, uploaders_choice),
            failed_after_pass: is_same_work
                && outcome.status.is_failure()
                && has_replaced_pass(reports, &candidates),
            unexplained,
        }
    }

    fn source(&self, report: &Report) -> &Source {
        &self.sources[report.source as usize]
    }

    fn job(&self, report: &Report) -> Option<u64> {
        self.source(report).job
    }

    /// Returns the reports of each job's highest attempt, without skips if there is a result.
    ///
    /// A job's attempt says nothing about the other jobs, which may have run on other hardware.
    fn in_last_attempts<'r>(&self, reports: &'r [Report]) -> LastAttempts<'r> {
        let mut remaining = self.without_skips_for_other_shards(reports);

        // An upload that names no job may be a retry of any job.
        let has_unnamed_job = remaining.iter().any(|report| self.job(report).is_none());
        if !has_unnamed_job {
            remaining.sort_by_key(|report| self.job(report));
        }
        let jobs =
            remaining.chunk_by(|left, right| has_unnamed_job || self.job(left) == self.job(right));

        let mut last = LastAttempts::default();
        for of_job in jobs {
            let has_failed = of_job.iter().any(|report| report.failed());
            for report in self.in_last_attempt_of_job(of_job) {
                // A skip that replaces a failure must not make way for another job's pass.
                if report.has_result() || has_failed {
                    last.candidates.push(report);
                } else {
                    last.skips.push(report);
                }
            }
        }
        if last.candidates.is_empty() {
            last.candidates = take(&mut last.skips);
        }
        last
    }

    /// Returns a skip which says that its job cannot run the test, and not that another job does.
    fn telling_skip(&self, skips: &[&Report], uploaders_choice: Option<Merge>) -> Option<Report> {
        if uploaders_choice == Some(Merge::Best) {
            return None;
        }
        let telling = skips
            .iter()
            .find(|skip| !self.overlaps[skip.source as usize].is_of_a_shard())?;
        Some(**telling)
    }

    /// Returns those of one job's reports that no higher attempt replaces.
    fn in_last_attempt_of_job<'r>(
        &self,
        reports: &[&'r Report],
    ) -> impl Iterator<Item = &'r Report> {
        let rank = |report: &Report| (self.source(report).attempt, report.has_result());
        let last = reports.iter().copied().max_by_key(|report| rank(report));
        reports.iter().copied().filter(move |report| {
            last.is_some_and(|last| rank(report) == rank(last) || self.outlasts(report, last))
        })
    }

    /// Returns true if `later` is from a retry of another shard, which leaves this result standing.
    ///
    /// If the result's own shard ran again too, the test may have moved between the shards.
    fn outlasts(&self, report: &Report, later: &Report) -> bool {
        let source = self.source(report);
        report.ran()
            && !source.was_run_again
            && !source.is_pytorch
            && source.is_sibling_shard(self.source(later))
    }

    fn without_skips_for_other_shards<'r>(&self, reports: &'r [Report]) -> Vec<&'r Report> {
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
            .collect()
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
            .any(|&other| other.is_sibling_of(shard))
    }

    /// Finds out why the candidates differ, and removes those that a retry replaced.
    fn weigh_evidence(&self, candidates: &mut Vec<&Report>) -> Evidence {
        // Stand-ins need no evidence, since `Outcome::merge` has an order for them.
        let has_stand_in = candidates.iter().any(|report| report.outcome.stand_in);
        if has_stand_in || have_same_status(candidates) {
            return Evidence::NoConflict;
        }

        for last_try in self.last_possible_retries(candidates) {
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

    /// Returns, for each job, the last of its reports that may be a retry.
    fn last_possible_retries<'r>(&self, reports: &[&'r Report]) -> Vec<&'r Report> {
        reports
            .iter()
            .copied()
            .filter(|report| self.is_from_rerun(report) || self.source(report).is_pytorch)
            .sorted_by_key(|report| (self.job(report), self.source(report).try_order()))
            .rev()
            .dedup_by(|left, right| self.job(left) == self.job(right))
            .take(MAX_REPORTS_CHECKED)
            .collect()
    }

    /// Returns true if `later` is another try of the work that gave `earlier`.
    fn is_retry_of(&self, later: &Report, earlier: &Report) -> bool {
        if self.are_different_work(later, earlier) {
            return false;
        }
        let later_source = self.source(later);
        let earlier_source = self.source(earlier);
        let reruns_a_failure = self.is_from_rerun(later) && earlier.failed();

        if later_source.job != earlier_source.job {
            return reruns_a_failure && self.retries_other_job(later_source, earlier_source);
        }
        let is_later_in_pytorch_job = later_source.shares_pytorch_job(earlier_source)
            && later_source.started_after(earlier_source);
        let is_later_rerun = reruns_a_failure && later_source.seems_later_than(earlier_source);
        is_later_in_pytorch_job || is_later_rerun
    }

    /// Returns true if `rerun`, which has only failed tests, is a retry of another job's `earlier`.
    ///
    /// That takes more evidence than within a job, since a small job on other hardware looks alike.
    fn retries_other_job(&self, rerun: &Source, earlier: &Source) -> bool {
        let is_known_later = rerun.started_after(earlier) || rerun.attempt > earlier.attempt;
        let has_own_work = self.jobs_with_own_work.contains(&rerun.job);
        is_known_later && !has_own_work && rerun.tests < earlier.tests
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
}

/// Adds one test to the overlap of each source that reports it, if another job ran it.
fn count_overlaps(reports: &[Report], sources: &[Source], overlaps: &mut [Overlap]) {
    let job_of = |report: &Report| sources[report.source as usize].job;
    let mut jobs_that_ran_it = reports.iter().filter(|report| report.ran()).map(job_of);
    let Some(first_job) = jobs_that_ran_it.next() else {
        return;
    };
    let ran_in_several_jobs = jobs_that_ran_it.any(|job| job != first_job);

    for report in reports {
        if !ran_in_several_jobs && job_of(report) == first_job {
            continue;
        }
        let overlap = &mut overlaps[report.source as usize];
        if report.ran() {
            overlap.ran += 1;
        } else {
            overlap.skipped += 1;
        }
    }
}

/// Returns the source of a failure and that of another result, to name in a warning.
fn unexplained_sources(reports: &[&Report]) -> Option<[u32; 2]> {
    let failure = reports.iter().find(|report| report.failed())?;
    let other = reports.iter().find(|report| !report.failed())?;
    Some([failure.source, other.source])
}

fn have_same_status(reports: &[&Report]) -> bool {
    reports.iter().map(|report| report.status()).all_equal()
}

/// Returns the best or the worst of the reports' outcomes.
fn combine(reports: &[&Report], counting: Counting) -> Outcome {
    let outcomes = reports.iter().map(|report| report.outcome);
    let outcome = match counting {
        Counting::Best => outcomes.reduce(Outcome::merge),
        Counting::Worst => outcomes.reduce(Outcome::worst),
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
