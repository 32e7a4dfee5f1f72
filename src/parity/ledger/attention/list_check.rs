//! Finds the entries of a skip list whose tests pass, or are gone.

use super::collector::Collector;
use super::{Attention, Concern};
use crate::parity::ledger::annotations::PushedList;
use crate::parity::ledger::skip_lists::SkipIndex;
use crate::parity::ledger::skip_lists::stale::{Presence, gone_from_target};
use crate::parity::{GapSources, Pair, Platform, Row, Why};

/// What one series' latest comparison shows about each entry of the list.
struct SeriesCheck<'a> {
    sources: &'a GapSources,
    pair: &'a Pair,
    /// True if the run holds only a selection of the tests, so that an absence proves nothing.
    is_selection: bool,
    /// For each entry: whether it applies to the series' platform.
    applies: Vec<bool>,
    /// For each entry: where its tests were found.
    presence: Vec<Presence>,
    /// For each entry: whether its tests have left the target.
    is_gone: Vec<bool>,
}

/// Adds the concerns about one skip list. `latest` holds each series' latest comparison.
pub fn check_list(
    collector: &mut Collector<'_>,
    list: &PushedList,
    index: &SkipIndex,
    latest: &[(GapSources, Pair)],
) {
    let Some((_, first_pair)) = latest.first() else {
        return;
    };
    let catalog = &first_pair.catalog;

    let mut checks = Vec::new();
    for (sources, pair) in latest {
        checks.push(SeriesCheck {
            sources,
            pair,
            is_selection: pair.target.results.is_selection(),
            applies: list.applies_to(Some(sources.platform()), collector.rules),
            presence: vec![Presence::Nowhere; list.entries.len()],
            is_gone: Vec::new(),
        });
    }

    for test in catalog.names.ids() {
        for entry in index.matching_any_name(catalog, test) {
            for check in checks.iter_mut().filter(|check| check.applies[entry]) {
                let Some(row) = check.pair.row(test) else {
                    continue;
                };
                check.record_presence(entry, &row);

                let platform = check.sources.platform();
                if passes_in_every_series(&row, platform, latest) && !list.entries[entry].may_pass()
                {
                    let test = check.pair.catalog.test(test);
                    let detail = "passes, though its list turns it off";
                    let place = Why::of_entry(list, entry, collector.rules).place;
                    collector.add_test(Concern::ListedButPassing, test, platform, detail, place);
                }
            }
        }
    }

    for check in &mut checks {
        check.is_gone = gone_from_target(&list.entries, &check.presence);
    }
    for entry in 0..list.entries.len() {
        add_if_gone(collector, list, entry, &checks);
    }
}

impl SeriesCheck<'_> {
    /// Records where one of the entry's tests was found.
    fn record_presence(&mut self, entry: usize, row: &Row) {
        let group = self.pair.catalog.test(row.test).group;
        let presence = if row.target.is_present() {
            Presence::OnTarget
        } else if self.sources.scored.breakdown.fact_about(group).is_some() {
            Presence::Lost
        } else {
            Presence::OnlyOnBaseline
        };
        self.presence[entry] = self.presence[entry].max(presence);
    }

    fn matches_nothing(&self, entry: usize) -> bool {
        self.presence[entry] == Presence::Nowhere
    }
}

/// Returns true if the test passed at its first try, and is a gap in no series of the platform.
fn passes_in_every_series(row: &Row, platform: &Platform, latest: &[(GapSources, Pair)]) -> bool {
    if !row.target.passed() || row.target.is_flaky() {
        return false;
    }
    latest
        .iter()
        .filter(|(sources, _)| sources.platform() == platform)
        .all(|(sources, _)| sources.explained.find(row.test).is_none())
}

/// Adds a concern if none of the platforms that the entry applies to has its tests.
fn add_if_gone(
    collector: &mut Collector<'_>,
    list: &PushedList,
    entry: usize,
    checks: &[SeriesCheck<'_>],
) {
    let checks: Vec<_> = checks.iter().filter(|check| check.applies[entry]).collect();
    if checks.iter().any(|check| check.is_selection) {
        return;
    }

    let matches_nothing = checks.iter().all(|check| check.matches_nothing(entry));
    let has_left_targets = checks
        .iter()
        .all(|check| check.matches_nothing(entry) || check.is_gone[entry]);
    let detail = if matches_nothing {
        "matches no test of the latest runs"
    } else if has_left_targets {
        "matches only tests that the target no longer has, \
         unless the list keeps them out of its reports"
    } else {
        return;
    };

    let subject = &list.entries[entry].test;
    let place = Why::of_entry(list, entry, collector.rules).place;
    let key = format!("{place:?} {subject}");
    for check in checks {
        collector.add(
            Concern::ListedButGone,
            &key,
            check.sources.platform(),
            || Attention::new(Concern::ListedButGone, subject, detail, place.clone()),
        );
    }
}
