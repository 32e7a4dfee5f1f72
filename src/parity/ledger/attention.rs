//! What in the ledger needs somebody to act.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use time::{Date, Duration, OffsetDateTime};
use utoipa::ToSchema;

use super::annotations::{Annotations, PushedList};
use super::rule_effects::{Flag, RuleKind, RuleUse};
use super::skip_lists::stale::{Presence, gone_from_target};
use super::skip_lists::{MAY_PASS, SkipIndex};
use crate::parity::display::plural;
use crate::parity::rules::Rule;
use crate::parity::{
    Cause, GapSources, Pair, Platform, RenamedId, Rules, StoredId, Test, TestName, Why,
};

/// A skip that has lasted this long was not temporary.
const OLD: Duration = Duration::days(180);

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
    /// A rule or skip list names no test that either side has.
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
        let platforms = Vec::new();
        Self {
            concern,
            subject: subject.into(),
            detail: detail.into(),
            place,
            platforms,
            test: None,
            group: None,
        }
    }

    fn of_rule(rule: &RuleUse) -> Option<Self> {
        let concern = match rule
            .flags
            .first()
            .filter(|_| rule.kind != RuleKind::Rename)?
        {
            Flag::Expired => Concern::Expired,
            Flag::MatchesNothing => Concern::ListedButGone,
            Flag::CoversPassingTests => Concern::ListedButPassing,
        };
        Some(Self::new(
            concern,
            &rule.reason.reason,
            &rule.flags_as_text().join(", "),
            Some(Rule::place(rule.line)),
        ))
    }
}

/// The most pressing first. `latest` has each series' latest comparison, with those of a platform side by side.
pub fn find(
    latest: &[(GapSources, Pair)],
    rules: &Rules,
    uses: &[RuleUse],
    annotations: &Annotations,
    today: Date,
) -> Vec<Attention> {
    let mut concerns = Concerns {
        rules,
        today,
        found: HashMap::default(),
    };
    for series in latest.chunk_by(|one, next| one.0.platform() == next.0.platform()) {
        let mut counted = HashSet::default();
        for (sources, pair) in series {
            concerns.add_gaps(sources, &mut counted);
            concerns.add_unexpected_passes(pair, sources.platform());
        }
        concerns.add_notes(annotations, series);
    }
    annotations
        .lists
        .iter()
        .for_each(|(list, index)| concerns.add_list(list, index, latest));
    let mut found: Vec<_> = concerns.found.into_values().collect();
    found.sort_by(|(a, a_count), (b, b_count)| (b_count, &a.subject).cmp(&(a_count, &b.subject)));
    let with_count = |(mut one, gaps): (Attention, u32)| {
        if matches!(
            one.concern,
            Concern::Expired | Concern::Old | Concern::NoTicket
        ) {
            one.detail = format!("{} {}", plural(gaps, "gap"), one.detail)
                .trim()
                .to_owned();
        }
        one
    };
    let mut all: Vec<_> = found.into_iter().map(with_count).collect();
    // An expired rule that leaves gaps behind is listed with those already.
    let is_listed = |rule: &Attention| {
        all.iter()
            .any(|one| one.concern == Concern::Expired && one.place == rule.place)
    };
    let of_rules: Vec<_> = uses
        .iter()
        .filter_map(Attention::of_rule)
        .filter(|rule| !is_listed(rule))
        .collect();
    all.extend(of_rules);
    all.sort_by_key(|one| one.concern);
    all
}

/// Gathers each concern once, with all its platforms and the number of times it came up.
struct Concerns<'a> {
    rules: &'a Rules,
    today: Date,
    found: HashMap<(Concern, String), (Attention, u32)>,
}

impl Concerns<'_> {
    fn add(
        &mut self,
        concern: Concern,
        key: &str,
        platform: &Platform,
        make: impl FnOnce() -> Attention,
    ) {
        let (attention, count) = self
            .found
            .entry((concern, key.to_owned()))
            .or_insert_with(|| (make(), 0));
        *count += 1;
        if !attention.platforms.contains(platform) {
            attention.platforms.push(platform.clone());
        }
    }

    fn add_reason(
        &mut self,
        concern: Concern,
        why: &Why,
        platform: &Platform,
        detail: impl FnOnce() -> String,
    ) {
        self.add(concern, &why.group, platform, || Attention {
            group: (concern != Concern::Expired).then(|| why.group.clone()),
            ..Attention::new(concern, &why.reason, &detail(), why.place.clone())
        });
    }

    fn add_test(
        &mut self,
        concern: Concern,
        test: Test<'_>,
        platform: &Platform,
        detail: &str,
        place: Option<String>,
    ) {
        let test = TestName::from(test);
        let name = test.to_string();
        let make = || Attention {
            test: Some(test),
            ..Attention::new(concern, &name, detail, place)
        };
        self.add(concern, &name, platform, make);
    }

    /// A gap that several series share counts once.
    fn add_gaps(&mut self, sources: &GapSources, counted: &mut HashSet<RenamedId>) {
        let platform = sources.platform();
        for gap in sources
            .explained
            .gaps
            .iter()
            .filter(|gap| counted.insert(gap.test))
        {
            let why = sources.explained.why(gap);
            if let Some(expired) = gap.expired.map(|index| &sources.explained.whys[index]) {
                let detail = || {
                    expired
                        .expires
                        .map(|day| format!("expired on {day}"))
                        .unwrap_or_default()
                };
                self.add_reason(Concern::Expired, expired, platform, detail);
            }
            if why.source.explains() && why.tickets.is_empty() {
                self.add_reason(Concern::NoTicket, why, platform, String::new);
            }
            let began = sources.began(gap).map(OffsetDateTime::date);
            if let Some(began) =
                began.filter(|began| *began < self.today - OLD && !gap.status.is_failure())
            {
                self.add_reason(Concern::Old, why, platform, || format!("since {began}"));
            }
        }
    }

    fn add_unexpected_passes(&mut self, pair: &Pair, platform: &Platform) {
        for row in pair
            .counted()
            .filter(|row| row.target.cause == Some(Cause::UnexpectedPass))
        {
            let detail = "passes, and is still marked as an expected failure";
            self.add_test(
                Concern::UnexpectedPass,
                pair.catalog.test(row.test),
                platform,
                detail,
                None,
            );
        }
    }

    fn add_notes(&mut self, annotations: &Annotations, series: &[(GapSources, Pair)]) {
        let platform = series[0].0.platform();
        let passes = |&test: &StoredId| {
            series.iter().all(|(_, pair)| {
                pair.target
                    .results
                    .get(pair.catalog.renamed_id(test))
                    .passed()
            })
        };
        for note in annotations.in_force() {
            let mut tests = note
                .body
                .covers_on(Some(platform))
                .flat_map(|cover| &cover.tests)
                .peekable();
            if tests.peek().is_some()
                && !note.body.reason.has_expired(self.today)
                && tests.all(passes)
            {
                let why = Why::of_note(note, self.rules);
                let detail = "all its tests pass on the default branch";
                let make =
                    || Attention::new(Concern::ListedButPassing, &why.reason, detail, why.place);
                self.add(Concern::ListedButPassing, &why.group, platform, make);
            }
        }
    }

    fn add_list(&mut self, list: &PushedList, index: &SkipIndex, latest: &[(GapSources, Pair)]) {
        let Some(catalog) = latest.first().map(|(_, pair)| &pair.catalog) else {
            return;
        };
        let rules = self.rules;
        let place = |entry| Why::of_entry(list, entry, rules).place;
        let applies: Vec<_> = latest
            .iter()
            .map(|(sources, _)| list.applies_to(Some(sources.platform()), rules))
            .collect();
        let mut presence = vec![vec![Presence::Nowhere; list.entries.len()]; latest.len()];
        for test in catalog.names.ids() {
            for entry in index.matching_any_name(catalog, test) {
                for (at, (sources, pair)) in latest
                    .iter()
                    .enumerate()
                    .filter(|(at, _)| applies[*at][entry])
                {
                    let Some(row) = pair.row(test) else { continue };
                    let renamed = pair.catalog.test(row.test);
                    let is_lost = || sources.scored.breakdown.fact_about(renamed.group).is_some();
                    presence[at][entry] = presence[at][entry].max(Presence::of(&row, is_lost));
                    let is_gap_in = |(other, _): &(GapSources, Pair)| {
                        other.platform() == sources.platform()
                            && other.explained.find(test).is_some()
                    };
                    if row.target.passed()
                        && !row.target.is_flaky()
                        && !latest.iter().any(is_gap_in)
                        && !list.entries[entry].tags.iter().any(|tag| tag == MAY_PASS)
                    {
                        let detail = "passes, though its list turns it off";
                        self.add_test(
                            Concern::ListedButPassing,
                            renamed,
                            sources.platform(),
                            detail,
                            place(entry),
                        );
                    }
                }
            }
        }
        let gone: Vec<_> = presence
            .iter()
            .map(|presence| gone_from_target(&list.entries, presence))
            .collect();
        let is_selection: Vec<_> = latest
            .iter()
            .map(|(_, pair)| pair.target.results.is_selection())
            .collect();
        for (entry, listing) in list.entries.iter().enumerate() {
            let platforms = || (0..latest.len()).filter(|&at| applies[at][entry]);
            let detail = if platforms().any(|at| is_selection[at]) {
                continue;
            } else if platforms().all(|at| presence[at][entry] == Presence::Nowhere) {
                "matches no test of the latest runs"
            } else if platforms()
                .all(|at| presence[at][entry] == Presence::Nowhere || gone[at][entry])
            {
                "matches only tests that the target no longer has, unless the list keeps them out of its reports"
            } else {
                continue;
            };
            let place = place(entry);
            for platform in platforms().map(|at| latest[at].0.platform()) {
                let make =
                    || Attention::new(Concern::ListedButGone, &listing.test, detail, place.clone());
                self.add(
                    Concern::ListedButGone,
                    &format!("{place:?} {}", listing.test),
                    platform,
                    make,
                );
            }
        }
    }
}
