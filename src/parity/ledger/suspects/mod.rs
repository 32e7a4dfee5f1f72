//! Sorts missed tests by their likely cause.

mod backend_words;
mod difference;
mod evidence;
mod suggestions;
#[cfg(test)]
mod tests;
mod twins;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::difference::{Difference, differences};
use self::suggestions::Suggester;
use super::rule_effects::Effect;
use crate::parity::display::{first_few, plural, short_commit};
use crate::parity::history::gap_ages::{GapAges, Since};
use crate::parity::rules::Field;
use crate::parity::{Breakdown, Explained, Pair, Platform, RenamedId, Status, TestName};

const MOST_SUSPECTS: usize = 50;
/// Working out a rename's effect means applying it.
const MOST_RULES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Suspicion {
    /// A crash, a timeout, a collection error or a failed build took them.
    Lost,
    OtherConfig,
    OtherName,
    AbsentSuite,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Suspect {
    pub kind: Suspicion,
    pub summary: String,
    pub tests: u32,
    pub examples: Vec<TestName>,
    /// For an absent suite: its name and configs.
    pub suite: Option<String>,
    pub configs: BTreeSet<String>,
    /// For an absent suite: the last complete run that had it. A server fills this in.
    pub last_ran: Option<Since>,
    /// Text for `onpar.toml`.
    pub rule: Option<String>,
    pub effect: Option<Effect>,
}

impl Suspect {
    /// An incomplete run's missing tests may still arrive, and excluding them would hide the loss for good.
    pub fn withhold_exclusion(&mut self) {
        if self.kind == Suspicion::AbsentSuite {
            self.summary += "; the run is incomplete";
            (self.rule, self.effect) = (None, None);
        }
    }

    /// A suite that used to run here was lost, and excluding it would hide that.
    pub fn add_history(&mut self, ages: &GapAges) {
        let Some(suite) = &self.suite else { return };
        let runs = self
            .configs
            .iter()
            .filter_map(|config| ages.last_ran(config, suite));
        let last_ran = runs
            .max_by_key(|run| run.order())
            .map(|run| Since::of(run, false));
        match &last_ran {
            None => self.summary += ", and has never run here",
            Some(run) => {
                self.summary += &format!(
                    "; it last ran here at {}, on {}",
                    short_commit(&run.commit),
                    run.time.date()
                );
                (self.rule, self.effect) = (None, None);
            }
        }
        self.last_ran = last_ran;
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Guess<'a> {
    Lost(usize),
    Twin(Vec<Difference>),
    /// The flag is true for a class without a suite.
    Absent(&'a str, bool),
}

/// Missed tests, each with its twin if it has one.
type Tests = Vec<(RenamedId, Option<RenamedId>)>;

/// Largest first. A gap that somebody has explained is not suspect.
pub fn find(
    pair: &Pair,
    breakdown: &Breakdown,
    explained: &Explained,
    platform: Option<&Platform>,
) -> Vec<Suspect> {
    let missed = explained
        .gaps
        .iter()
        .filter(|one| one.status == Status::Missed && !explained.why(one).source.explains());
    let mut guesses: Vec<_> = classify(pair, breakdown, missed.map(|one| one.test))
        .into_iter()
        .collect();
    guesses.sort_by_key(|(_, tests)| std::cmp::Reverse(tests.len()));
    let suggester = Suggester::new(pair, breakdown, platform);
    let suspects = guesses.into_par_iter().take(MOST_SUSPECTS).enumerate();
    suspects
        .map(|(rank, (guess, tests))| describe(&suggester, &guess, tests, rank < MOST_RULES))
        .collect()
}

fn classify<'a>(
    pair: &'a Pair,
    breakdown: &Breakdown,
    missed: impl Iterator<Item = RenamedId>,
) -> BTreeMap<Guess<'a>, Tests> {
    let names = pair.names();
    let mut guesses = BTreeMap::<_, Tests>::new();
    let mut not_lost = Vec::new();
    for test in missed {
        match breakdown.fact_about(names.test(test).group) {
            Some(fact) => guesses
                .entry(Guess::Lost(fact))
                .or_default()
                .push((test, None)),
            None => not_lost.push(test),
        }
    }
    if not_lost.is_empty() {
        return guesses;
    }
    let mut absent: HashMap<_, (usize, Vec<RenamedId>)> = breakdown
        .absent_areas()
        .map(|area| (area, Default::default()))
        .collect();
    let twins = twins::find(pair, &not_lost);
    for test in not_lost {
        let group = names.test(test).group;
        let twin = twins.get(&test).copied();
        if let Some(twin) = twin {
            let guess = Guess::Twin(differences(names.test(twin), names.test(test)));
            guesses.entry(guess).or_default().push((test, Some(twin)));
        }
        if let Some((with_twin, without)) = absent.get_mut(&(&*group.config, group.area())) {
            if twin.is_some() {
                *with_twin += 1
            } else {
                without.push(test)
            }
        }
    }
    // A suite that mostly ran under another name is not absent, and excluding it would hide its real gaps.
    absent.retain(|_, (with_twin, without)| *with_twin < without.len());
    for test in absent.into_values().flat_map(|(_, without)| without) {
        let group = names.test(test).group;
        guesses
            .entry(Guess::Absent(group.area(), group.suite.is_empty()))
            .or_default()
            .push((test, None));
    }
    guesses
}

fn describe(
    suggester: &Suggester<'_>,
    guess: &Guess<'_>,
    mut tests: Tests,
    suggests_rename: bool,
) -> Suspect {
    let names = suggester.pair.names();
    tests.sort_by_key(|(test, _)| names.test(*test));
    let configs: BTreeSet<_> = tests
        .iter()
        .map(|(test, _)| names.test(*test).group.config.clone())
        .collect();
    let mut suite = None;
    let (kind, summary, suggestion) = match guess {
        Guess::Lost(index) => {
            let fact = &suggester.breakdown.facts[*index].1;
            let place = if fact.suite.is_empty() {
                String::new()
            } else {
                format!("{}: ", fact.suite)
            };
            (Suspicion::Lost, place + &fact.explanation(), None)
        }
        Guess::Absent(area, is_class) => {
            suite = Some((*area).to_owned());
            let summary = format!(
                "The whole of {area} is absent from {}",
                first_few(&configs, 4)
            );
            match suggester.may_be_renamed(area) {
                true => (
                    Suspicion::AbsentSuite,
                    summary + " (the target has similar tests elsewhere)",
                    None,
                ),
                false => (
                    Suspicion::AbsentSuite,
                    summary,
                    suggester.exclusion(area, *is_class, &configs),
                ),
            }
        }
        Guess::Twin(differences) => {
            let suggestion = suggests_rename
                .then(|| suggester.renaming(differences, &tests))
                .flatten();
            match differences.as_slice() {
                [
                    Difference {
                        field: Field::Config,
                        here,
                        there,
                        ..
                    },
                ] => {
                    let summary = format!(
                        "Ran under config {here} on the target, and under {there} on the baseline"
                    );
                    (Suspicion::OtherConfig, summary, suggestion)
                }
                _ => {
                    let pairs = differences
                        .iter()
                        .map(|one| format!("“{}” for “{}”", one.here, one.there));
                    let count = plural(tests.len(), "near-identical name");
                    (
                        Suspicion::OtherName,
                        format!("{count} on the target, with {}", first_few(pairs, 4)),
                        suggestion,
                    )
                }
            }
        }
    };
    let examples = tests
        .iter()
        .take(3)
        .map(|(test, _)| names.test(*test).into())
        .collect();
    let (rule, effect) = suggestion.unzip();
    Suspect {
        kind,
        summary,
        tests: tests.len() as u32,
        examples,
        suite,
        configs,
        last_ran: None,
        rule,
        effect,
    }
}
