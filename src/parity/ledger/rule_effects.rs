//! How a change of rules moves the scores, and how many tests each rule matches.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use time::Date;
use utoipa::ToSchema;

use crate::parity::display::{percent, plural, thousands};
use crate::parity::rules::{Rule, Selector};
use crate::parity::{Matrix, Messages, Pair, Platform, Reason, RenamedId, Rules, Status, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EffectScores {
    pub parity: Option<f64>,
    pub disagree: Option<f64>,
    pub gaps: u32,
    /// Gaps that are absent on the target.
    pub missed_gaps: u32,
}

impl EffectScores {
    fn of(matrix: &Matrix) -> Self {
        Self {
            parity: matrix.parity(),
            disagree: matrix.disagree(),
            gaps: matrix.gaps(),
            missed_gaps: matrix.gaps_that_are(Status::Missed),
        }
    }
}

/// The scores before and after a change of rules.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Effect {
    pub before: EffectScores,
    pub after: EffectScores,
    /// How many more tests are excluded; negative for fewer.
    pub excluded_change: i64,
}

impl Effect {
    /// Compares one comparison's totals under two sets of rules.
    pub fn between(before: &Tally, after: &Tally) -> Self {
        let excluded = i64::from(after.excluded.tests()) - i64::from(before.excluded.tests());
        Self::new(&before.counted, &after.counted, excluded)
    }

    pub fn new(before: &Matrix, after: &Matrix, excluded_change: i64) -> Self {
        Self {
            before: EffectScores::of(before),
            after: EffectScores::of(after),
            excluded_change,
        }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parity_before = percent(self.before.parity);
        let parity_after = percent(self.after.parity);
        if self.before == self.after && self.excluded_change == 0 {
            return write!(f, "no change (parity {parity_after})");
        }
        write!(f, "parity {parity_before} → {parity_after}, ")?;

        let missed_before = thousands(self.before.missed_gaps);
        let missed_after = thousands(self.after.missed_gaps);
        write!(f, "missed {missed_before} → {missed_after}")?;

        let tests = plural(self.excluded_change.abs(), "test");
        match self.excluded_change {
            0 => Ok(()),
            1.. => write!(f, ", {tests} excluded"),
            ..0 => write!(f, ", {tests} no longer excluded"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Flag {
    Expired,
    MatchesNothing,
    CoversPassingTests,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RuleKind {
    Exclude,
    Known,
    Rename,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RuleUse {
    pub kind: RuleKind,
    pub line: usize,
    pub selects: String,
    #[serde(flatten)]
    pub reason: Reason,
    /// Distinct tests: those excluded, the gaps explained, or the names changed.
    pub tests: u32,
    /// Tests that it names and that pass on both sides now.
    pub passing: u32,
    pub flags: Vec<Flag>,
}

impl RuleUse {
    /// Describes each flag in a few words.
    pub fn flags_as_text(&self) -> Vec<String> {
        self.flags.iter().map(|&flag| self.describe(flag)).collect()
    }

    fn describe(&self, flag: Flag) -> String {
        match flag {
            Flag::Expired => {
                let last_day = self.reason.expires.map(|day| day.to_string());
                format!("expired on {}", last_day.unwrap_or_default())
            }
            Flag::MatchesNothing => "matches nothing".into(),
            Flag::CoversPassingTests => {
                format!("covers {} now passing", plural(self.passing, "test"))
            }
        }
    }

    fn add_flags(&mut self, samples: &[Sample], today: Date) {
        if self.reason.has_expired(today) {
            self.flags.push(Flag::Expired);
        }
        if self.tests == 0 && self.passing == 0 && !samples.is_empty() {
            self.flags.push(Flag::MatchesNothing);
        }
        if self.passing > 0 {
            self.flags.push(Flag::CoversPassingTests);
        }
    }
}

/// A platform's latest comparison, with the messages of its gaps.
pub struct Sample {
    pub platform: Option<Platform>,
    pub pair: Pair,
    pub messages: Arc<Messages>,
}

/// Returns what each rule matches, in the order of the file.
///
/// The samples must all have the same renames.
pub fn rule_uses(rules: &Rules, samples: &[Sample], today: Date) -> Vec<RuleUse> {
    let mut uses = Vec::new();
    for rule in &rules.excludes {
        uses.push(use_of_rule(RuleKind::Exclude, rule, samples));
    }
    for rule in &rules.known {
        uses.push(use_of_rule(RuleKind::Known, rule, samples));
    }
    for (index, rename) in rules.renames.iter().enumerate() {
        let renamed_tests = match samples.first() {
            Some(sample) => sample.pair.catalog.tests_changed_by(index),
            None => 0,
        };
        uses.push(RuleUse {
            kind: RuleKind::Rename,
            line: rename.line,
            selects: rename.to_string(),
            reason: Reason::default(),
            tests: renamed_tests,
            passing: 0,
            flags: Vec::new(),
        });
    }

    for rule_use in &mut uses {
        rule_use.add_flags(samples, today);
    }
    uses.sort_by_key(|rule_use| rule_use.line);
    uses
}

fn use_of_rule(kind: RuleKind, rule: &Rule, samples: &[Sample]) -> RuleUse {
    let counts = count_matches(kind, &rule.selector, samples);
    RuleUse {
        kind,
        line: rule.line,
        selects: rule.selector.to_string(),
        reason: rule.reason.clone(),
        tests: counts.matched,
        passing: counts.passing,
        flags: Vec::new(),
    }
}

#[derive(Default)]
struct MatchCounts {
    /// The tests that the rule excludes or explains on any of its platforms.
    matched: u32,
    /// The tests that the rule names, and that pass on all of its platforms.
    passing: u32,
}

fn count_matches(kind: RuleKind, selector: &Selector, samples: &[Sample]) -> MatchCounts {
    let mut counts = MatchCounts::default();
    let samples: Vec<_> = samples
        .iter()
        .filter(|sample| selector.matches_platform(sample.platform.as_ref()))
        .collect();
    let Some(first) = samples.first() else {
        return counts;
    };

    for test in selector.tests(first.pair.names()) {
        if samples
            .iter()
            .any(|sample| sample.is_matched(test, kind, selector))
        {
            counts.matched += 1;
        }
        if selector.names_tests() && passes_everywhere(test, &samples) {
            counts.passing += 1;
        }
    }

    // A rule that selects by result ignores passing tests by design. They are worth reporting
    // only once the rule matches nothing else.
    let selects_by_result = selector.message.is_some() || selector.status.is_some();
    if selects_by_result && counts.matched > 0 {
        counts.passing = 0;
    }
    counts
}

impl Sample {
    /// Returns true if a rule whose selector names the test has an effect on it here.
    fn is_matched(&self, test: RenamedId, kind: RuleKind, selector: &Selector) -> bool {
        let Some(row) = self.pair.row(test) else {
            return false;
        };
        if kind != RuleKind::Known {
            return true;
        }
        row.is_gap()
            && row.is_counted()
            && selector.matches_result(row.target.status, self.messages.text(row.target.message))
    }
}

/// Returns true if some sample has the test, and it passes on both sides of all that have it.
fn passes_everywhere(test: RenamedId, samples: &[&Sample]) -> bool {
    let mut rows = samples
        .iter()
        .filter_map(|sample| sample.pair.row(test))
        .peekable();
    rows.peek().is_some() && rows.all(|row| row.baseline.passed() && row.target.passed())
}
