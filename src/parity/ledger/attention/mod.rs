//! What in the ledger needs somebody to act.

mod collector;
mod list_check;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use time::Date;
use utoipa::ToSchema;

use self::collector::Collector;
use self::list_check::check_list;
use super::annotations::Annotations;
use super::rule_effects::{Flag, RuleKind, RuleUse};
use crate::parity::rules::Rule;
use crate::parity::{GapSources, Pair, Platform, RenamedId, Rules, TestName};

// The variants are in order of urgency, which is the order in which they are listed.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
pub enum Concern {
    #[strum(to_string = "Past their expiry")]
    Expired,
    #[strum(to_string = "Unexpected passes")]
    UnexpectedPass,
    /// A rule, note or skip list names a test that passes.
    #[strum(to_string = "Listed, but passing")]
    ListedButPassing,
    /// A rule names no test that either side has, or a skip list names only deleted tests.
    #[strum(to_string = "Listed, but gone")]
    ListedButGone,
    #[strum(to_string = "Skipped for over 180 days")]
    Old,
    #[strum(to_string = "Without a ticket")]
    NoTicket,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Attention {
    pub concern: Concern,
    /// The reason, or the entry as its list spells it.
    pub subject: String,
    pub detail: String,
    /// Where it is written.
    pub place: Option<String>,
    pub platforms: Vec<Platform>,
    /// The test, where it is about one.
    pub test: Option<TestName>,
    /// The `group` of its gaps in the ledger.
    pub group: Option<String>,
}

impl Attention {
    fn new(concern: Concern, subject: &str, detail: &str, place: Option<String>) -> Self {
        Self {
            concern,
            subject: subject.into(),
            detail: detail.into(),
            place,
            platforms: Vec::new(),
            test: None,
            group: None,
        }
    }

    /// Returns the concern about an `[[exclude]]` or `[[known]]` rule, if there is one.
    fn of_rule(rule: &RuleUse) -> Option<Self> {
        if rule.kind == RuleKind::Rename {
            return None;
        }
        let concern = match rule.flags.first()? {
            Flag::Expired => Concern::Expired,
            Flag::MatchesNothing => Concern::ListedButGone,
            Flag::CoversPassingTests => Concern::ListedButPassing,
        };
        let detail = rule.flags_as_text().join(", ");
        let place = Rule::place(rule.line);
        Some(Self::new(
            concern,
            &rule.reason.reason,
            &detail,
            Some(place),
        ))
    }
}

/// Returns everything that needs attention, the most urgent first.
///
/// `latest` holds each series' latest comparison. The series of one platform must be adjacent.
/// `deleted` holds the listed tests that the baseline once reported, and no longer does.
pub fn find(
    latest: &[(GapSources, Pair)],
    deleted: &HashSet<RenamedId>,
    rules: &Rules,
    uses: &[RuleUse],
    annotations: &Annotations,
    today: Date,
) -> Vec<Attention> {
    let mut collector = Collector::new(rules, today);
    let by_platform = latest.chunk_by(|(a, _), (b, _)| a.platform() == b.platform());
    for series in by_platform {
        let mut seen_gaps = HashSet::default();
        for (sources, pair) in series {
            collector.add_gaps(sources, &mut seen_gaps);
            collector.add_unexpected_passes(pair, sources.platform());
        }
        collector.add_notes(annotations, series);
    }
    for (list, index) in annotations.lists.iter() {
        check_list(&mut collector, list, index, latest, deleted);
    }
    let mut items = collector.finish();

    let about_rules: Vec<_> = uses
        .iter()
        .filter_map(Attention::of_rule)
        .filter(|rule| !is_listed_as_expired(rule, &items))
        .collect();
    items.extend(about_rules);

    items.sort_by_key(|item| item.concern);
    items
}

/// Returns true if the rule has expired and left gaps behind, so that it is listed with those.
fn is_listed_as_expired(rule: &Attention, items: &[Attention]) -> bool {
    items
        .iter()
        .any(|item| item.concern == Concern::Expired && item.place == rule.place)
}
