//! Decides for which tests a query holds.
//!
//! Each term is compiled to a closure. The slow work, such as matching texts, is done once for
//! each distinct value, so that checking a test is mostly a lookup.

mod row_checks;
mod test_checks;

use std::sync::Arc;

use rayon::prelude::*;

use self::row_checks::RowCheck;
pub use self::row_checks::{RowEvidence, ticket_matches};
pub use self::test_checks::PlatformResults;
use self::test_checks::{TestCheck, has_name, has_tag, is_among, matches_no_group};
use super::{RowTerm, Term, TestQuery, Tree};
use crate::parity::{GroupId, RenamedId, Row, Tags, TestId};

/// Fewer tests than this are not worth handing to another thread.
const MIN_TESTS_PER_THREAD: usize = 16_384;

/// How many tests a filter will be asked about.
#[derive(Clone, Copy, PartialEq)]
pub enum ExpectedReads {
    Few,
    /// One search through all names is then quicker than a search in each.
    Most,
}

/// A term that is compiled as far as it can be without a platform.
enum Check {
    /// The term depends only on the test.
    Test {
        holds: TestCheck,
        /// The only tests for which it can hold, where those are known.
        candidates: Option<Vec<RenamedId>>,
    },
    /// The term depends on the platform of the row.
    Row {
        term: RowTerm,
        /// Decides the term for a test that has no reason.
        fallback: TestCheck,
    },
}

impl Check {
    fn new(term: &Term, tags: &Tags, elsewhere: &PlatformResults, reads: ExpectedReads) -> Self {
        let mut candidates = None;
        let holds = match term {
            Term::Name(value) => {
                let (holds, matching_tests) = has_name(value, tags, reads);
                candidates = matching_tests;
                holds
            }
            Term::Tag(key, value) => {
                if matches_no_group(key, value, tags) {
                    candidates = Some(Vec::new());
                }
                has_tag(key, value, tags)
            }
            Term::StatusOn(status, platforms) => elsewhere.has_status(*status, platforms),
            Term::GapOn(platforms) => elsewhere.is_gap_on(platforms, tags),
            Term::Only(platforms) => elsewhere.is_gap_only_on(platforms, tags),
            Term::Row(term) => {
                return Self::Row {
                    term: term.clone(),
                    fallback: test_checks::without_reason(term, tags),
                };
            }
        };
        Self::Test { holds, candidates }
    }

    /// Finishes compiling the term for the rows of one platform.
    fn on_platform<'a>(&'a self, evidence: &'a RowEvidence) -> RowCheck<'a> {
        match self {
            Self::Test { holds, .. } => Box::new(move |row| holds(row.test, row.group)),
            Self::Row { term, fallback } => evidence.compile(term, fallback),
        }
    }
}

/// Like [`TestCheck`], but it may borrow.
type BorrowedCheck<'a> = Box<dyn Fn(RenamedId, GroupId) -> bool + Sync + 'a>;

/// A query that is compiled for the tests of one catalog.
pub struct Filter {
    tags: Arc<Tags>,
    checks: Tree<Check>,
}

impl Filter {
    pub fn new(
        query: &TestQuery,
        tags: &Arc<Tags>,
        elsewhere: &PlatformResults,
        reads: ExpectedReads,
    ) -> Self {
        Self {
            tags: Arc::clone(tags),
            checks: query.map(|term| Check::new(term, tags, elsewhere, reads)),
        }
    }

    /// Returns a function that decides the query for the rows of one platform.
    pub fn on<'a>(&'a self, evidence: &'a RowEvidence) -> impl Fn(&Row) -> bool + Sync + 'a {
        let checks = self.checks.map(|check| check.on_platform(evidence));
        move |row| checks.holds(&|check| check(row))
    }

    /// Returns every test of the catalog for which the query holds, in the order of their ids.
    ///
    /// A term about a row holds for a test if it holds for its gap on one of the platforms.
    pub fn all_tests(&self, platforms: &[RowEvidence]) -> Vec<RenamedId> {
        let names = self.tags.names();
        let checks = self
            .checks
            .map(|check| self.on_any_platform(check, platforms));
        let is_match = |&test: &RenamedId| {
            let group = names.group_of(test);
            checks.holds(&|check| check(test, group))
        };

        if let Some(mut tests) = candidates(&self.checks) {
            tests.retain(is_match);
            tests.sort_unstable();
            tests.dedup();
            return tests;
        }
        (0..names.len())
            .into_par_iter()
            .with_min_len(MIN_TESTS_PER_THREAD)
            .map(RenamedId::at)
            .filter(is_match)
            .collect()
    }

    /// Finishes compiling a term so that it holds for a test if it does on one of the platforms.
    fn on_any_platform<'a>(
        &self,
        check: &'a Check,
        platforms: &[RowEvidence],
    ) -> BorrowedCheck<'a> {
        match check {
            Check::Test { holds, .. } => Box::new(holds),
            Check::Row {
                term: RowTerm::Flaky,
                ..
            } => {
                let flaky_tests = platforms
                    .iter()
                    .flat_map(|evidence| evidence.records.iter())
                    .filter(|(_, record)| record.flaky)
                    .map(|(test, _)| *test);
                is_among(flaky_tests, &self.tags)
            }
            Check::Row { term, fallback } => self.on_any_gap(term, fallback, platforms),
        }
    }

    /// Decides a term from a test's gaps, or by the fallback if it is a gap on no platform.
    fn on_any_gap<'a>(
        &self,
        term: &RowTerm,
        fallback: &'a TestCheck,
        platforms: &[RowEvidence],
    ) -> BorrowedCheck<'a> {
        let mut all_gaps = Vec::new();
        let mut matching_gaps = Vec::new();
        for evidence in platforms {
            let holds = evidence.compile(term, fallback);
            for gap in &evidence.explained.gaps {
                all_gaps.push(gap.test);
                if holds(&gap.row(&self.tags.catalog)) {
                    matching_gaps.push(gap.test);
                }
            }
        }

        let is_gap = is_among(all_gaps, &self.tags);
        let is_matching_gap = is_among(matching_gaps, &self.tags);
        Box::new(move |test, group| {
            if is_gap(test, group) {
                is_matching_gap(test, group)
            } else {
                fallback(test, group)
            }
        })
    }
}

/// Returns the only tests for which the checks can hold, or None if any test might do.
fn candidates(checks: &Tree<Check>) -> Option<Vec<RenamedId>> {
    match checks {
        Tree::All(parts) => parts.iter().filter_map(candidates).min_by_key(Vec::len),
        Tree::Any(parts) => {
            let mut tests = Vec::new();
            for part in parts {
                tests.extend(candidates(part)?);
            }
            Some(tests)
        }
        Tree::Term(Check::Test { candidates, .. }) => candidates.clone(),
        Tree::Term(Check::Row { .. }) | Tree::Not(_) => None,
    }
}
