//! Two runs lined up test by test, and the scores that follow.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;

use crate::parity::ingest::pages::PAGE;
use crate::parity::{
    Catalog, Cause, ExcludedTests, Group, GroupId, Inclusion, Matrix, MessageKey, Outcome,
    PartInfo, RenamedCatalog, RenamedId, RenamedResults, Results, ScoringRules, Status, StoredId,
    SuiteFact, TestId,
};

/// Which sides hold only a chosen subset of the tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Partial {
    pub baseline: bool,
    pub target: bool,
}

#[derive(Clone)]
pub struct Pair {
    pub catalog: Arc<RenamedCatalog>,
    pub excluded: Arc<ExcludedTests>,
    pub baseline: RenamedResults,
    pub target: RenamedResults,
    pub partial: Partial,
    /// By group: true if a partial target tried to run it and could not, as when a module fails to import.
    lost: Arc<[bool]>,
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

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub counted: Matrix,
    pub excluded: Matrix,
}

impl Tally {
    pub fn count(&mut self, inclusion: Inclusion, baseline: Status, target: Status) {
        match inclusion {
            Inclusion::Counted => self.counted.count(baseline, target),
            Inclusion::Excluded(_) => self.excluded.count(baseline, target),
            Inclusion::NotCompared => {}
        }
    }
}

/// All that a trend needs of a pair.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scores {
    /// Boxed, since a map has room for eleven, and a server holds these for all of history.
    pub configs: BTreeMap<String, Box<Tally>>,
    /// Configs that a side has, and that rules leave out.
    pub not_compared: Vec<String>,
    pub collisions: u32,
}

impl Scores {
    pub fn total(&self) -> Tally {
        let tallies = || self.configs.values();
        Tally {
            counted: tallies().map(|t| &t.counted).sum(),
            excluded: tallies().map(|t| &t.excluded).sum(),
        }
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
    /// Tests that fail on the baseline and do not pass on the target. A gap keeps its age through such a run.
    pub failing_on_baseline: Vec<StoredId>,
    /// The target's facts, each with its config.
    pub facts: Vec<(String, SuiteFact)>,
}

impl Breakdown {
    /// The index of the fact that explains why this group's tests are absent.
    pub fn fact_about(&self, group: &Group) -> Option<usize> {
        self.facts
            .iter()
            .position(|(config, fact)| *config == group.config && fact.covers(group))
    }

    /// The config and name of each suite of which the target has no test.
    pub fn absent_areas(&self) -> impl Iterator<Item = (&str, &str)> {
        let absent = self
            .areas
            .iter()
            .filter(|area| area.matrix.present_on_target() == 0 && !area.area.is_empty());
        absent.map(|area| (area.config.as_str(), area.area.as_str()))
    }

    /// The tests that do not count as new gaps in a later run.
    pub fn old_gaps(&self, catalog: &RenamedCatalog) -> HashSet<RenamedId> {
        let tests = self
            .gaps
            .iter()
            .map(|gap| gap.test)
            .chain(self.failing_on_baseline.iter().copied());
        tests.map(|test| catalog.renamed_id(test)).collect()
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
    pub fn with_rules(
        rules: &ScoringRules,
        catalog: Arc<RenamedCatalog>,
        sides: [Results; 2],
        partial: Partial,
    ) -> Self {
        let sides = sides.map(|results| catalog.rename_results(results));
        let excluded = Arc::new(ExcludedTests::new(rules, &catalog.names));
        Self::new(catalog, excluded, sides, partial)
    }

    pub fn new(
        catalog: Arc<RenamedCatalog>,
        excluded: Arc<ExcludedTests>,
        [baseline, target]: [RenamedResults; 2],
        partial: Partial,
    ) -> Self {
        let is_lost = |group: &Group| {
            // A rule may move only some of what a fact covers to another config, such as one module of a package.
            let was_moved = |part: &PartInfo| {
                part.findings.facts.iter().any(|fact| fact.covers(group))
                    && catalog.renamed_config(&part.key.slot.config, group) == group.config
            };
            target
                .facts
                .iter()
                .any(|(config, fact)| *config == group.config && fact.covers(group))
                || target.results.parts().iter().any(was_moved)
        };
        let lost = catalog
            .names
            .groups()
            .iter()
            .map(|group| partial.target && is_lost(group))
            .collect();
        Self {
            catalog,
            excluded,
            baseline,
            target,
            partial,
            lost,
        }
    }

    pub fn names(&self) -> &Catalog<RenamedId> {
        &self.catalog.names
    }

    pub fn row(&self, test: RenamedId) -> Option<Row> {
        self.row_of(
            test,
            self.baseline.results.get(test),
            self.target.results.get(test),
        )
    }

    #[inline]
    fn row_of(&self, test: RenamedId, baseline: Outcome, target: Outcome) -> Option<Row> {
        let group =
            (baseline.is_present() || target.is_present()).then(|| self.names().group_of(test))?;
        let is_included =
            (target.is_present() || !self.partial.target || self.lost[group as usize])
                && (baseline.is_present() || !self.partial.baseline);
        is_included.then(|| Row {
            test,
            group,
            baseline,
            target,
            inclusion: self.excluded.of(test, group),
        })
    }

    /// The numbers of the pages of ids that either side uses, in order.
    pub fn pages(&self) -> impl Iterator<Item = usize> {
        self.baseline
            .results
            .pages()
            .numbers()
            .merge(self.target.results.pages().numbers())
            .dedup()
    }

    /// In the order of ids, whether counted or not.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        self.pages().flat_map(move |page| {
            let [baseline, target] =
                [&self.baseline, &self.target].map(|side| side.results.pages().outcomes(page));
            (0..PAGE).filter_map(move |at| {
                self.row_of(RenamedId::at(page * PAGE + at), baseline[at], target[at])
            })
        })
    }

    pub fn counted(&self) -> impl Iterator<Item = Row> {
        self.rows().filter(Row::is_counted)
    }

    pub fn collisions(&self) -> Vec<RenamedId> {
        self.baseline
            .collisions
            .iter()
            .chain(&self.target.collisions)
            .copied()
            .sorted_unstable()
            .dedup()
            .collect()
    }

    pub fn score(&self) -> Scored {
        let mut area_ids = BTreeMap::new();
        let area_of: Vec<usize> = (self.names().groups().iter())
            .map(|group| {
                let next = area_ids.len();
                *area_ids
                    .entry((group.config.as_str(), group.area()))
                    .or_insert(next)
            })
            .collect();
        let mut tallies = vec![(Tally::default(), false); area_ids.len()];
        let mut breakdown = Breakdown::default();
        self.rows().for_each(|row| {
            let (tally, left_out) = &mut tallies[area_of[row.group as usize]];
            match row.inclusion {
                Inclusion::NotCompared => *left_out = true,
                Inclusion::Excluded(_) => {
                    tally.excluded.count(row.baseline.status, row.target.status)
                }
                Inclusion::Counted => {
                    tally.counted.count(row.baseline.status, row.target.status);
                    if row.is_gap() {
                        let Outcome {
                            status,
                            cause,
                            message,
                            ..
                        } = row.target;
                        breakdown.gaps.push(Gap {
                            test: self.catalog.stored_id(row.test),
                            status,
                            cause,
                            message,
                        });
                    } else if row.baseline.status.is_failure() && !row.target.passed() {
                        breakdown
                            .failing_on_baseline
                            .push(self.catalog.stored_id(row.test));
                    }
                }
            }
        });
        let mut scores = Scores {
            collisions: self.collisions().len() as u32,
            ..Scores::default()
        };
        for ((config, area), id) in area_ids {
            let (tally, left_out) = &tallies[id];
            if *left_out && scores.not_compared.last().is_none_or(|last| last != config) {
                scores.not_compared.push(config.to_owned());
            }
            if *tally != Tally::default() {
                let total = scores.configs.entry(config.to_owned()).or_default();
                total.counted += &tally.counted;
                total.excluded += &tally.excluded;
            }
            if tally.counted.tests() > 0 {
                let Tally {
                    counted: matrix,
                    excluded,
                } = *tally;
                breakdown.areas.push(AreaTally {
                    config: config.into(),
                    area: area.into(),
                    matrix,
                    excluded,
                });
            }
        }
        breakdown.facts = self.target.facts.to_vec();
        Scored {
            scores: Arc::new(scores),
            breakdown,
        }
    }
}
