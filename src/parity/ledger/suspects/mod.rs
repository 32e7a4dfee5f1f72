//! Groups missed tests by their likely cause, and suggests a rule where one would help.

mod backend_words;
mod case_index;
mod checkout;
mod difference;
mod evidence;
mod guesses;
mod similarity;
mod suggestions;
#[cfg(test)]
mod tests;
mod twins;
mod values;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::difference::Difference;
use self::guesses::{AbsentArea, Guess, MissedTest, classify};
use self::suggestions::{Suggester, Suggestion};
use self::twins::Twins;
use super::rule_effects::Effect;
use crate::parity::display::{first_few, plural, short_commit};
use crate::parity::history::gap_ages::{GapAges, Since};
use crate::parity::rules::Field;
use crate::parity::{Breakdown, Explained, Pair, Platform, Status, TestName};

const MAX_SUSPECTS: usize = 50;
/// Only so many of the largest suspects are offered a rename, since its effect is costly to find.
const MAX_SUGGESTED_RENAMES: usize = 10;
const MAX_EXAMPLES: usize = 3;
/// How many configs or differences a summary names.
const MAX_NAMED_IN_SUMMARY: usize = 4;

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
    /// Withdraws a suggested exclusion, because the run is incomplete.
    ///
    /// The missing tests may still arrive, and excluding them would hide a loss for good.
    pub fn withhold_exclusion(&mut self) {
        if self.kind == Suspicion::AbsentSuite {
            self.summary += "; the run is incomplete";
            self.set_suggestion(None);
        }
    }

    /// Adds when an absent suite last ran on this platform.
    ///
    /// A suite that once ran here was lost. Excluding it would hide that, so no rule is offered.
    pub fn add_history(&mut self, ages: &GapAges) {
        let Some(suite) = &self.suite else {
            return;
        };
        self.last_ran = self
            .configs
            .iter()
            .filter_map(|config| ages.last_ran(config, suite))
            .max_by_key(|run| run.order())
            .map(|run| Since::of(run, false));

        let Some(run) = &self.last_ran else {
            self.summary += ", and has never run here";
            return;
        };
        let commit = short_commit(&run.commit);
        let day = run.time.date();
        self.summary += &format!("; it last ran here at {commit}, on {day}");
        self.set_suggestion(None);
    }

    fn set_suggestion(&mut self, suggestion: Option<Suggestion>) {
        self.rule = None;
        self.effect = None;
        if let Some(suggestion) = suggestion {
            self.rule = Some(suggestion.rule);
            self.effect = Some(suggestion.effect);
        }
    }
}

/// Returns the suspects, largest first. A gap that somebody has explained is not suspect.
pub fn find(
    pair: &Pair,
    breakdown: &Breakdown,
    explained: &Explained,
    platform: Option<&Platform>,
) -> Vec<Suspect> {
    let missed = explained
        .gaps
        .iter()
        .filter(|gap| gap.status == Status::Missed && !explained.why(gap).source.explains())
        .map(|gap| gap.test);
    let mut guesses: Vec<_> = classify(pair, breakdown, missed).into_iter().collect();
    guesses.sort_by_key(|(_, tests)| Reverse(tests.len()));
    guesses.truncate(MAX_SUSPECTS);

    let suggester = Suggester::new(pair, breakdown, platform);
    guesses
        .into_par_iter()
        .enumerate()
        .map(|(rank, (guess, tests))| describe(&suggester, &guess, tests, rank))
        .collect()
}

/// What a suspect says about its tests, and the rule that it offers.
struct Description {
    kind: Suspicion,
    summary: String,
    suggestion: Option<Suggestion>,
}

/// Builds the suspect for one guess. `rank` is its position among the suspects.
fn describe(
    suggester: &Suggester<'_>,
    guess: &Guess<'_>,
    mut tests: Vec<MissedTest>,
    rank: usize,
) -> Suspect {
    let names = suggester.pair.names();
    tests.sort_by_key(|missed| names.test(missed.test));
    let configs: BTreeSet<_> = tests
        .iter()
        .map(|missed| names.test(missed.test).group.config.clone())
        .collect();
    let examples = tests
        .iter()
        .take(MAX_EXAMPLES)
        .map(|missed| names.test(missed.test).into())
        .collect();

    let description = match guess {
        Guess::Lost(fact) => describe_lost(suggester.breakdown, *fact),
        Guess::Absent(area) => describe_absent(suggester, area, &configs),
        Guess::Twin(differences) => describe_twins(suggester, differences, &tests, rank),
    };
    let suite = match guess {
        Guess::Absent(area) => Some(area.name.to_owned()),
        Guess::Lost(_) | Guess::Twin(_) => None,
    };

    let mut suspect = Suspect {
        kind: description.kind,
        summary: description.summary,
        tests: tests.len() as u32,
        examples,
        suite,
        configs,
        last_ran: None,
        rule: None,
        effect: None,
    };
    suspect.set_suggestion(description.suggestion);
    suspect
}

fn describe_lost(breakdown: &Breakdown, fact: usize) -> Description {
    let (_config, fact) = &breakdown.facts[fact];
    let summary = if fact.suite.is_empty() {
        fact.explanation()
    } else {
        format!("{}: {}", fact.suite, fact.explanation())
    };
    Description {
        kind: Suspicion::Lost,
        summary,
        suggestion: None,
    }
}

fn describe_absent(
    suggester: &Suggester<'_>,
    area: &AbsentArea<'_>,
    configs: &BTreeSet<String>,
) -> Description {
    let named_configs = first_few(configs, MAX_NAMED_IN_SUMMARY);
    let mut summary = format!("The whole of {} is absent from {named_configs}", area.name);
    let mut suggestion = None;
    if suggester.may_be_renamed(area.name) {
        summary += " (the target has similar tests elsewhere)";
    } else {
        suggestion = suggester.exclusion(area, configs);
    }
    Description {
        kind: Suspicion::AbsentSuite,
        summary,
        suggestion,
    }
}

fn describe_twins(
    suggester: &Suggester<'_>,
    differences: &[Difference],
    tests: &[MissedTest],
    rank: usize,
) -> Description {
    let mut suggestion = None;
    if rank < MAX_SUGGESTED_RENAMES {
        let twins: Vec<Twins> = tests.iter().filter_map(MissedTest::with_twin).collect();
        suggestion = suggester.renaming(differences, &twins);
    }

    if let [difference] = differences
        && difference.field == Field::Config
    {
        let summary = format!(
            "Ran under config {} on the target, and under {} on the baseline",
            difference.on_target, difference.on_baseline
        );
        return Description {
            kind: Suspicion::OtherConfig,
            summary,
            suggestion,
        };
    }

    let count = plural(tests.len(), "near-identical name");
    let spellings = differences.iter().map(|difference| {
        format!(
            "“{}” for “{}”",
            difference.on_target, difference.on_baseline
        )
    });
    let spellings = first_few(spellings, MAX_NAMED_IN_SUMMARY);
    Description {
        kind: Suspicion::OtherName,
        summary: format!("{count} on the target, with {spellings}"),
        suggestion,
    }
}
