//! Decides between several results for one test: in one file, in several files, or in several uploads.
//!
//! A retry replaces the result before it. Of different work, the worst counts. The order of the reports plays no role.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::display::{first_few, plural};
use crate::parity::{Attempt, Catalog, Outcome, Shard, Slot, Status, StoredId, TestName};

/// How many of a test's worst results are checked for evidence, so that the work stays linear.
const CHECKED: usize = 16;
const MOST_DISAGREEMENTS: usize = 20;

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

/// When a runner was certainly running, in Unix milliseconds. A vague start may lie after the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: i64,
    pub end: i64,
}

impl Span {
    pub fn covering(spans: impl IntoIterator<Item = Self>) -> Option<Self> {
        spans.into_iter().reduce(|a, b| Self {
            start: a.start.min(b.start),
            end: a.end.max(b.end),
        })
    }

    fn overlaps(self, other: Self) -> bool {
        self.start.max(other.start) < self.end.min(other.end)
    }
}

/// A suite in a file, a file or a part, with what it shows about how it ran.
#[derive(Clone, Copy, Debug, Default)]
pub struct Source {
    pub attempt: Attempt,
    pub tests: u32,
    pub span: Option<Span>,
    pub shard: Option<Shard>,
    pub is_pytorch: bool,
    pub job_id: Option<u64>,
    pub merge: Option<Merge>,
}

impl Source {
    /// PyTorch's runner tries a failed test again in a new process, which writes a report of its own.
    fn shares_pytorch_job(&self, other: &Self) -> bool {
        self.is_pytorch
            && other.is_pytorch
            && !differ(self.job_id, other.job_id)
            && !differ(self.shard, other.shard)
    }

    fn is_other_work(&self, other: &Self) -> bool {
        let overlaps = self
            .span
            .zip(other.span)
            .is_some_and(|(one, other)| one.overlaps(other));
        let are_ranks = self.tests == other.tests && self.tests > 1;
        let is_other_shard =
            !self.is_pytorch && !other.is_pytorch && differ(self.shard, other.shard);
        is_other_shard || overlaps && (are_ranks || !self.shares_pytorch_job(other))
    }

    /// Greater for a later try. Without times, a rerun of the failures is the smaller.
    fn order(&self) -> (Option<i64>, i64) {
        (self.span.map(|span| span.start), -i64::from(self.tests))
    }

    fn follows(&self, earlier: &Self) -> bool {
        match self.span.zip(earlier.span) {
            Some((own, earlier)) if own.start != earlier.start => own.start > earlier.start,
            _ => self.tests < earlier.tests,
        }
    }
}

fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one != other)
}

/// What tells apart two pieces of work that report one name. Zero where the file does not say.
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
        let known = |value: u32| Some(value).filter(|value| *value != 0);
        let pairs = [
            (self.file, other.file),
            (self.number, other.number),
            (self.piece, other.piece),
        ];
        pairs
            .into_iter()
            .any(|(one, other)| differ(known(one), known(other)))
    }
}

/// What one source says of one test.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub test: StoredId,
    pub source: u32,
    pub work: Work,
    pub outcome: Outcome,
}

impl Report {
    fn ran(&self) -> bool {
        self.outcome.status != Status::Skipped
    }
}

/// What counts without evidence, unless the uploader chose.
#[derive(Clone, Copy, PartialEq)]
pub enum Usually {
    Best,
    Worst,
    Last,
}

pub struct Decision {
    pub outcome: Outcome,
    /// The index of the report that decided.
    pub by: usize,
    /// Results of one attempt disagreed.
    pub was_contested: bool,
    /// The test both passed and failed, in tries of the same work.
    pub varied: bool,
    /// The source of a failure and that of another result, if nothing explains the two.
    pub unexplained: Option<[u32; 2]>,
}

pub struct Merging<'a> {
    sources: &'a [Source],
    /// By source: it holds only tests that failed in other sources.
    is_rerun: Vec<bool>,
}

impl<'a> Merging<'a> {
    /// `repeated` gives the reports of each test that has several.
    pub fn new<'r>(sources: &'a [Source], repeated: impl Iterator<Item = &'r [Report]>) -> Self {
        let mut failed_elsewhere = vec![0; sources.len()];
        for reports in repeated {
            let failing = reports
                .iter()
                .filter(|one| one.outcome.status.is_failure())
                .map(|one| one.source);
            let failing = failing.dedup().take(2).collect_vec();
            for one in reports
                .iter()
                .filter(|one| !one.ran() || failing.iter().any(|other| *other != one.source))
            {
                failed_elsewhere[one.source as usize] += 1;
            }
        }
        let is_rerun = sources
            .iter()
            .zip(failed_elsewhere)
            .map(|(source, tests)| tests == source.tests)
            .collect();
        Self { sources, is_rerun }
    }

    fn source(&self, report: &Report) -> &Source {
        &self.sources[report.source as usize]
    }

    /// Of equal results, the first report decides. For [`Usually::Last`] they are in the order of their file.
    pub fn decide(&self, reports: &[Report], usually: Usually) -> Decision {
        let mut left = self.in_last_attempt(reports);
        let agree = |left: &[&Report]| left.iter().map(|one| one.outcome.status).all_equal();
        // Stand-ins have an order of their own.
        let was_contested = !agree(&left) && !left.iter().any(|one| one.outcome.stand_in);
        if was_contested
            && let Some(&last) = left
                .iter()
                .filter(|one| self.may_be_retry(one))
                .max_by_key(|one| self.source(one).order())
        {
            left.retain(|one| !self.is_retry(last, one));
        }
        let is_open = was_contested && !agree(&left);
        let is_different_work = is_open && self.shows_different_work(&left);
        let chosen = left.iter().filter_map(|one| self.source(one).merge).max();
        let unexplained =
            (is_open && !is_different_work && chosen.is_none()).then(|| self.unexplained(&left));
        let outcomes = left.iter().map(|one| one.outcome);
        let outcome = match (chosen, usually) {
            _ if !is_open => outcomes.reduce(Outcome::merge),
            _ if is_different_work => outcomes.reduce(Outcome::worst),
            (Some(Merge::Worst), _) | (None, Usually::Worst) => outcomes.reduce(Outcome::worst),
            (Some(Merge::Best), _) | (None, Usually::Best) => outcomes.reduce(Outcome::merge),
            (None, Usually::Last) => left.last().map(|one| one.outcome),
        };
        let outcome = reports
            .iter()
            .fold(outcome.unwrap_or_default(), |outcome, one| {
                outcome.after(one.outcome)
            });
        let deciding = left.iter().find(|one| one.outcome.status == outcome.status);
        let is_replaced = |one: &Report| !left.iter().any(|kept| std::ptr::eq(*kept, one));
        Decision {
            outcome,
            by: deciding
                .and_then(|one| reports.iter().position(|other| std::ptr::eq(*one, other)))
                .unwrap_or_default(),
            was_contested,
            varied: outcome.status.is_failure()
                && !is_open
                && reports
                    .iter()
                    .any(|one| one.outcome.passed() && is_replaced(one)),
            unexplained: unexplained.flatten(),
        }
    }

    /// Leaves out skips beside a result. In any attempt, a shard may list the tests of the others as skipped.
    fn in_last_attempt<'r>(&self, reports: &'r [Report]) -> Vec<&'r Report> {
        let ran_in = reports
            .iter()
            .filter(|one| one.ran())
            .filter_map(|one| self.source(one).shard);
        let ran_in = ran_in.dedup().take(CHECKED).collect_vec();
        let ran_elsewhere = |own: Shard| {
            ran_in
                .iter()
                .any(|other| other.total == own.total && *other != own)
        };
        let kept = reports
            .iter()
            .filter(|one| one.ran() || !self.source(one).shard.is_some_and(ran_elsewhere));
        kept.max_set_by_key(|one| (self.source(one).attempt, one.ran() || one.outcome.stand_in))
    }

    fn may_be_retry(&self, report: &Report) -> bool {
        self.is_rerun[report.source as usize] || self.source(report).is_pytorch
    }

    fn is_retry(&self, later: &Report, earlier: &Report) -> bool {
        let [own, other] = [later, earlier].map(|report| self.source(report));
        let is_later_in_job = own.shares_pytorch_job(other)
            && own
                .span
                .zip(other.span)
                .is_some_and(|(own, other)| own.start > other.start);
        let reruns_failure = self.is_rerun[later.source as usize]
            && earlier.outcome.status.is_failure()
            && own.follows(other);
        (is_later_in_job || reruns_failure) && !self.are_different_work(later, earlier)
    }

    fn are_different_work(&self, one: &Report, other: &Report) -> bool {
        one.work.differs_from(other.work)
            || one.source != other.source && self.source(one).is_other_work(self.source(other))
    }

    fn shows_different_work(&self, reports: &[&Report]) -> bool {
        let worst = reports
            .iter()
            .max_set_by_key(|one| one.outcome.status.severity());
        worst.into_iter().take(CHECKED).any(|bad| {
            reports.iter().any(|other| {
                other.outcome.status != bad.outcome.status && self.are_different_work(bad, other)
            })
        })
    }

    fn unexplained(&self, reports: &[&Report]) -> Option<[u32; 2]> {
        let (failures, others): (Vec<&Report>, Vec<_>) = reports
            .iter()
            .partition(|one| one.outcome.status.is_failure());
        let is_retried = |bad: &Report| {
            others
                .iter()
                .any(|other| self.source(bad).shares_pytorch_job(self.source(other)))
        };
        let failure = failures
            .into_iter()
            .take(CHECKED)
            .find(|bad| !is_retried(bad))?;
        Some([failure.source, others.first()?.source])
    }
}

/// By pair of sources: on how many tests they disagree for no known reason, and one of those tests.
#[derive(Clone, Debug, Default)]
pub struct Disagreements(BTreeMap<[u32; 2], (u32, StoredId)>);

impl Disagreements {
    pub fn add(&mut self, mut sources: [u32; 2], test: StoredId) {
        sources.sort_unstable();
        if self.0.len() < MOST_DISAGREEMENTS || self.0.contains_key(&sources) {
            self.0.entry(sources).or_insert((0, test)).0 += 1;
        }
    }

    pub fn warnings(
        &self,
        catalog: &Catalog,
        name_of_source: impl Fn(usize) -> String,
    ) -> Vec<String> {
        let warning = |(sources, &(tests, example)): (&[u32; 2], &(u32, StoredId))| {
            let mut names = sources.map(|source| name_of_source(source as usize));
            names.sort();
            let [first, second] = names;
            let second = if second == first { "another" } else { &second };
            let example = catalog.test(example);
            let way_apart = match example.group.suite.is_empty() {
                true => "If they are different programs, set suite=@file",
                false => "If they are different work, give each its own config or suite",
            };
            format!(
                "{first} and {second} disagree on {}, such as {}, and nothing shows a retry; the better result counts. \
                 {way_apart}. Else choose with merge=worst or merge=best, or give the retry a higher attempt",
                plural(tests, "test"),
                TestName::from(example),
            )
        };
        self.0.iter().map(warning).collect()
    }
}

/// Only its id tells a `mem_leak_check` job from the real one.
pub fn twin_jobs_warning(slot: &Slot, job_ids: impl Iterator<Item = u64>) -> Option<String> {
    let ids = job_ids.sorted().dedup().collect_vec();
    (ids.len() > 1).then(|| {
        format!(
            "more than one job gave {slot} in one attempt: {}. Their results were merged; leave out any mem_leak_check job",
            first_few(ids, 5)
        )
    })
}
