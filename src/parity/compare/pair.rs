//! Lines up two runs test by test, and computes their scores.

pub mod doubts;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;

use crate::parity::ingest::pages::PAGE;
use crate::parity::{
    Catalog, Cause, ExcludedTests, Group, GroupId, Inclusion, Matrix, MessageKey, Outcome,
    RenamedCatalog, RenamedId, RenamedResults, Results, ScoringRules, Status, StoredId, SuiteFact,
    TestId,
};

/// Which sides hold only a chosen subset of the tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Partial {
    pub baseline: bool,
    pub target: bool,
}

/// The results of a baseline run and a target run, under one set of rules.
#[derive(Clone)]
pub struct Pair {
    pub catalog: Arc<RenamedCatalog>,
    pub excluded: Arc<ExcludedTests>,
    pub baseline: RenamedResults,
    pub target: RenamedResults,
    pub partial: Partial,
    /// For each group, whether a partial target tried to run it and could not, as when a module
    /// fails to import.
    failed_to_run: Arc<[bool]>,
}

/// One test that at least one side has.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub test: RenamedId,
    pub group: GroupId,
    pub baseline: Outcome,
    pub target: Outcome,
    pub inclusion: Inclusion,
}

impl Row {
    pub fn is_gap(&self) -> bool {
        self.baseline.passed() && !self.target.passed()
    }

    pub fn is_counted(&self) -> bool {
        self.inclusion == Inclusion::Counted
    }
}

/// The matrix of the tests that count, and the matrix of those that rules exclude.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub counted: Matrix,
    pub excluded: Matrix,
}

impl Tally {
    /// Adds one test to the matrix that it belongs in, if any.
    pub fn count(&mut self, inclusion: Inclusion, baseline: Status, target: Status) {
        match inclusion {
            Inclusion::Counted => self.counted.count(baseline, target),
            Inclusion::Excluded(_) => self.excluded.count(baseline, target),
            Inclusion::NotCompared => {}
        }
    }
}

/// A pair's scores by config. This is all that a trend needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scores {
    /// The tallies are boxed to save memory. A `BTreeMap` node reserves space for eleven values,
    /// and a server keeps the scores of its whole history.
    pub configs: BTreeMap<String, Box<Tally>>,
    /// Configs that a side has, and that rules leave out.
    pub not_compared: Vec<String>,
    /// The number of names that renames give to more than one test.
    pub collisions: u32,
}

impl Scores {
    /// Returns the sum of all configs' tallies.
    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        for tally in self.configs.values() {
            total.counted += &tally.counted;
            total.excluded += &tally.excluded;
        }
        total
    }
}

/// The counted tests of one suite, or of one class where there is no suite.
#[derive(Clone, Debug, PartialEq)]
pub struct AreaTally {
    pub config: String,
    pub area: String,
    pub matrix: Matrix,
    pub excluded: Matrix,
}

/// A test that passed on the baseline and not on the target, with the target's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    pub test: StoredId,
    pub status: Status,
    pub cause: Option<Cause>,
    pub message: MessageKey,
}

/// A pair's suites and gaps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Breakdown {
    pub areas: Vec<AreaTally>,
    /// Sorted by id.
    pub gaps: Vec<Gap>,
    /// Tests that fail on the baseline and do not pass on the target. If such a test was a gap
    /// before, it keeps its age.
    pub failing_on_baseline: Vec<StoredId>,
    /// The target's facts, each with its config.
    pub facts: Vec<(String, SuiteFact)>,
}

impl Breakdown {
    /// Returns the index of the fact that explains why this group's tests are absent.
    pub fn fact_about(&self, group: &Group) -> Option<usize> {
        self.facts
            .iter()
            .position(|(config, fact)| *config == group.config && fact.covers(group))
    }

    /// Returns the config and name of each suite of which the target has no test.
    pub fn absent_areas(&self) -> impl Iterator<Item = (&str, &str)> {
        self.areas
            .iter()
            .filter(|tally| tally.matrix.present_on_target() == 0 && !tally.area.is_empty())
            .map(|tally| (tally.config.as_str(), tally.area.as_str()))
    }

    /// Returns the tests that do not count as new gaps in a later run.
    pub fn old_gaps(&self, catalog: &RenamedCatalog) -> HashSet<RenamedId> {
        let gaps = self.gaps.iter().map(|gap| gap.test);
        let failing_on_baseline = self.failing_on_baseline.iter().copied();
        gaps.chain(failing_on_baseline)
            .map(|test| catalog.renamed_id(test))
            .collect()
    }

    pub fn has_gap(&self, test: StoredId) -> bool {
        self.gaps
            .binary_search_by_key(&test, |gap| gap.test)
            .is_ok()
    }
}

/// What is kept of a comparison, even after its runs are pruned.
pub struct Scored {
    pub scores: Arc<Scores>,
    pub breakdown: Breakdown,
}

impl Pair {
    /// Applies the renames and exclusions to the baseline's and the target's results.
    pub fn with_rules(
        rules: &ScoringRules,
        catalog: Arc<RenamedCatalog>,
        [baseline, target]: [Results; 2],
        partial: Partial,
    ) -> Self {
        let baseline = catalog.rename_results(baseline);
        let target = catalog.rename_results(target);
        let excluded = Arc::new(ExcludedTests::new(rules, &catalog.names));
        Self::new(catalog, excluded, [baseline, target], partial)
    }

    /// Pairs results that are renamed already.
    pub fn new(
        catalog: Arc<RenamedCatalog>,
        excluded: Arc<ExcludedTests>,
        [baseline, mut target]: [RenamedResults; 2],
        partial: Partial,
    ) -> Self {
        let is_folded = |test| catalog.is_folded(test);
        target.results = doubts::overrule_passes(&baseline.results, target.results, is_folded);

        let groups = catalog.names.groups().iter();
        let failed_to_run = groups
            .map(|group| partial.target && has_fact_about(&target, group, &catalog))
            .collect();
        Self {
            catalog,
            excluded,
            baseline,
            target,
            partial,
            failed_to_run,
        }
    }

    pub fn names(&self) -> &Catalog<RenamedId> {
        &self.catalog.names
    }

    /// Returns None if neither side has the test, or if it is outside a partial run.
    pub fn row(&self, test: RenamedId) -> Option<Row> {
        let baseline = self.baseline.results.get(test);
        let target = self.target.results.get(test);
        self.row_of(test, baseline, target)
    }

    #[inline]
    fn row_of(&self, test: RenamedId, baseline: Outcome, target: Outcome) -> Option<Row> {
        if !baseline.is_present() && !target.is_present() {
            return None;
        }

        // A partial run lacks tests by choice, unless it tried to run them and could not.
        let group = self.names().group_of(test);
        if self.partial.target && !target.is_present() && !self.failed_to_run[group as usize] {
            return None;
        }
        if self.partial.baseline && !baseline.is_present() {
            return None;
        }

        Some(Row {
            test,
            group,
            baseline,
            target,
            inclusion: self.excluded.inclusion_of(test, group),
        })
    }

    /// Returns the numbers of the pages of ids that either side uses, in order.
    pub fn pages(&self) -> impl Iterator<Item = usize> {
        let baseline_pages = self.baseline.results.pages().numbers();
        let target_pages = self.target.results.pages().numbers();
        baseline_pages.merge(target_pages).dedup()
    }

    /// Returns every row, counted or not, in the order of ids.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.pages().flat_map(move |page| self.rows_of_page(page))
    }

    #[inline]
    fn rows_of_page(&self, page: usize) -> impl Iterator<Item = Row> {
        let baseline = self.baseline.results.pages().outcomes(page);
        let target = self.target.results.pages().outcomes(page);
        (0..PAGE).filter_map(move |offset| {
            let test = RenamedId::at(page * PAGE + offset);
            self.row_of(test, baseline[offset], target[offset])
        })
    }

    /// Returns the rows that count in the scores.
    pub fn counted(&self) -> impl Iterator<Item = Row> {
        self.rows().filter(Row::is_counted)
    }

    /// Returns the ids into which renames fold several tests on either side, in order.
    pub fn collisions(&self) -> Vec<RenamedId> {
        let on_baseline = self.baseline.results.folded_tests();
        let on_target = self.target.results.folded_tests();
        on_baseline
            .chain(on_target)
            .sorted_unstable()
            .dedup()
            .collect()
    }

    /// Returns the target's `stored` results, with the passes that this pair overrules changed.
    pub fn outcomes_as_compared(&self, stored: &Results) -> Vec<(StoredId, Outcome)> {
        let before = self.catalog.rename_results(stored.clone()).results;
        let mut outcomes = Vec::new();
        for (test, &as_stored) in stored.present() {
            let renamed = self.catalog.renamed_id(test);
            let as_compared = self.target.results.get(renamed);
            let is_overruled = as_compared.status != before.get(renamed).status;
            if !is_overruled {
                outcomes.push((test, as_stored));
            } else if as_compared.is_present() {
                outcomes.push((test, as_compared));
            }
        }
        outcomes
    }

    /// Computes the scores, and lists the gaps.
    pub fn score(&self) -> Scored {
        let areas = AreaIndex::new(self.names());
        let mut tallies = vec![Tally::default(); areas.by_name.len()];
        let mut is_not_compared = vec![false; areas.by_name.len()];
        let mut breakdown = Breakdown {
            facts: self.target.facts.to_vec(),
            ..Breakdown::default()
        };

        // On nested iterators such as this one, `for_each` is faster than a `for` loop.
        self.rows().for_each(|row| {
            let area = areas.by_group[row.group as usize];
            tallies[area].count(row.inclusion, row.baseline.status, row.target.status);
            match row.inclusion {
                Inclusion::Counted => self.record_if_not_passing(&row, &mut breakdown),
                Inclusion::Excluded(_) => {}
                Inclusion::NotCompared => is_not_compared[area] = true,
            }
        });

        let mut scores = Scores {
            collisions: self.collisions().len() as u32,
            ..Scores::default()
        };
        for ((config, area), index) in areas.by_name {
            let tally = &tallies[index];
            if is_not_compared[index] {
                scores.not_compared.push(config.to_owned());
            }
            if *tally != Tally::default() {
                let config_tally = scores.configs.entry(config.to_owned()).or_default();
                config_tally.counted += &tally.counted;
                config_tally.excluded += &tally.excluded;
            }
            if tally.counted.tests() > 0 {
                breakdown.areas.push(AreaTally {
                    config: config.into(),
                    area: area.into(),
                    matrix: tally.counted,
                    excluded: tally.excluded,
                });
            }
        }
        scores.not_compared.dedup();

        Scored {
            scores: Arc::new(scores),
            breakdown,
        }
    }

    /// Adds the test to the breakdown's gaps or baseline failures, if it is one of those.
    #[inline]
    fn record_if_not_passing(&self, row: &Row, breakdown: &mut Breakdown) {
        if row.is_gap() {
            breakdown.gaps.push(Gap {
                test: self.catalog.stored_id(row.test),
                status: row.target.status,
                cause: row.target.cause,
                message: row.target.message,
            });
        } else if row.baseline.status.is_failure() && !row.target.passed() {
            let test = self.catalog.stored_id(row.test);
            breakdown.failing_on_baseline.push(test);
        }
    }
}

/// Returns true if the run has a fact, such as a failed import, that covers the group.
fn has_fact_about(run: &RenamedResults, group: &Group, catalog: &RenamedCatalog) -> bool {
    for (config, fact) in run.facts.iter() {
        if *config == group.config && fact.covers(group) {
            return true;
        }
    }

    // A rename may move only some of what a fact covers to another config, such as one module of
    // a package. The fact then stays under its old config, and only its part leads to the group.
    run.results.parts().iter().any(|part| {
        part.findings.facts.iter().any(|fact| fact.covers(group))
            && catalog.config_after_upload(&part.key.slot.config, group) == group.config
    })
}

/// Numbers the areas of a catalog from 0, so that a test's area is found without a search.
struct AreaIndex<'a> {
    /// The number of each area, by its config and name.
    by_name: BTreeMap<(&'a str, &'a str), usize>,
    /// The number of each group's area.
    by_group: Vec<usize>,
}

impl<'a> AreaIndex<'a> {
    fn new(names: &'a Catalog<RenamedId>) -> Self {
        let mut by_name = BTreeMap::new();
        let mut by_group = Vec::with_capacity(names.groups().len());
        for group in names.groups() {
            let name = (group.config.as_str(), group.area());
            let next_number = by_name.len();
            by_group.push(*by_name.entry(name).or_insert(next_number));
        }
        Self { by_name, by_group }
    }
}
