//! What rules do: to the scores, and each by itself.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use time::Date;
use utoipa::ToSchema;

use crate::parity::display::{percent, plural, thousands};
use crate::parity::rules::Rule;
use crate::parity::{Matrix, Messages, Pair, Platform, Reason, Rules, Status, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct EffectScores {
    pub parity: Option<f64>,
    pub disagree: Option<f64>,
    pub gaps: u32,
    /// Gaps that are absent on the target.
    pub missed_gaps: u32,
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
    pub fn between(before: &Tally, after: &Tally) -> Self {
        let excluded = i64::from(after.excluded.tests()) - i64::from(before.excluded.tests());
        Self::new(&before.counted, &after.counted, excluded)
    }

    pub fn new(before: &Matrix, after: &Matrix, excluded: i64) -> Self {
        let scores = |m: &Matrix| EffectScores {
            parity: m.parity(),
            disagree: m.disagree(),
            gaps: m.gaps(),
            missed_gaps: m.gaps_that_are(Status::Missed),
        };
        Self {
            before: scores(before),
            after: scores(after),
            excluded_change: excluded,
        }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            before,
            after,
            excluded_change: excluded,
        } = self;
        if before == after && *excluded == 0 {
            return write!(f, "no change (parity {})", percent(after.parity));
        }
        write!(
            f,
            "parity {} → {}, ",
            percent(before.parity),
            percent(after.parity)
        )?;
        write!(
            f,
            "missed {} → {}",
            thousands(before.missed_gaps),
            thousands(after.missed_gaps)
        )?;
        match excluded {
            0 => Ok(()),
            1.. => write!(f, ", {} excluded", plural(*excluded, "test")),
            _ => write!(f, ", {} no longer excluded", plural(-excluded, "test")),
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
    pub fn flags_as_text(&self) -> Vec<String> {
        let last_day = self
            .reason
            .expires
            .map(|day| day.to_string())
            .unwrap_or_default();
        let text = |flag: &Flag| match flag {
            Flag::Expired => format!("expired on {last_day}"),
            Flag::MatchesNothing => "matches nothing".into(),
            Flag::CoversPassingTests => {
                format!("covers {} now passing", plural(self.passing, "test"))
            }
        };
        self.flags.iter().map(text).collect()
    }
}

/// A platform's latest comparison, with the messages of its gaps.
pub struct Sample {
    pub platform: Option<Platform>,
    pub pair: Pair,
    pub messages: Arc<Messages>,
}

/// In the order of the file. The samples must have the same renames.
pub fn rule_uses(rules: &Rules, samples: &[Sample], today: Date) -> Vec<RuleUse> {
    let rule_use = |kind, line, selects, reason: &Reason, (tests, passing)| {
        let is_unused = tests == 0 && passing == 0 && !samples.is_empty();
        let flags = [
            (reason.has_expired(today), Flag::Expired),
            (is_unused, Flag::MatchesNothing),
            (passing > 0, Flag::CoversPassingTests),
        ];
        let flags = flags
            .into_iter()
            .filter_map(|(holds, flag)| holds.then_some(flag))
            .collect();
        RuleUse {
            kind,
            line,
            selects,
            reason: reason.clone(),
            tests,
            passing,
            flags,
        }
    };
    let of_rule = |kind, rule: &Rule| {
        let counts = count_matches(rule, kind == RuleKind::Known, samples);
        rule_use(
            kind,
            rule.line,
            rule.selector.to_string(),
            &rule.reason,
            counts,
        )
    };
    let mut uses: Vec<_> = rules
        .excludes
        .iter()
        .map(|rule| of_rule(RuleKind::Exclude, rule))
        .collect();
    uses.extend(
        rules
            .known
            .iter()
            .map(|rule| of_rule(RuleKind::Known, rule)),
    );
    uses.extend(rules.renames.iter().enumerate().map(|(index, rename)| {
        let changed = samples
            .first()
            .map_or(0, |sample| sample.pair.catalog.changed_by(index));
        rule_use(
            RuleKind::Rename,
            rename.line,
            rename.to_string(),
            &Reason::default(),
            (changed, 0),
        )
    }));
    uses.sort_by_key(|rule| rule.line);
    uses
}

/// How many tests the rule matches on any platform, and how many it names that pass on all of its platforms.
fn count_matches(rule: &Rule, gaps_only: bool, samples: &[Sample]) -> (u32, u32) {
    let selector = &rule.selector;
    let samples: Vec<_> = samples
        .iter()
        .filter(|sample| selector.matches_platform(sample.platform.as_ref()))
        .collect();
    let Some(first) = samples.first() else {
        return (0, 0);
    };
    // A rule that picks by result ignores passing tests by design.
    let picks_by_name =
        selector.names_tests() && selector.message.is_none() && selector.status.is_none();
    let mut matched = 0;
    let mut passing = 0;
    for test in selector.tests(first.pair.names()) {
        let rows = || {
            samples
                .iter()
                .filter_map(|sample| Some((sample, sample.pair.row(test)?)))
        };
        matched += u32::from(rows().any(|(sample, row)| {
            let matches = || {
                selector.matches_result(row.target.status, sample.messages.text(row.target.message))
            };
            !gaps_only || row.is_gap() && row.is_counted() && matches()
        }));
        let passes = rows().next().is_some()
            && rows().all(|(_, row)| row.baseline.passed() && row.target.passed());
        passing += u32::from(passes && selector.names_tests());
    }
    (
        matched,
        if picks_by_name || matched == 0 {
            passing
        } else {
            0
        },
    )
}
