//! Finds the entries of a skip list whose tests pass, or were deleted.

use foldhash::HashSet;
use itertools::Itertools;

use super::collector::Collector;
use super::{Attention, Concern};
use crate::parity::ledger::annotations::PushedList;
use crate::parity::ledger::skip_lists::SkipIndex;
use crate::parity::ledger::skip_lists::gone::gone_entries;
use crate::parity::{GapSources, Pair, Platform, RenamedId, Row, Why};

/// Adds the concerns about one skip list. `latest` holds each series' latest comparison.
pub fn check_list(
    collector: &mut Collector<'_>,
    list: &PushedList,
    index: &SkipIndex,
    latest: &[(GapSources, Pair)],
    deleted: &HashSet<RenamedId>,
) {
    let pairs = latest.iter().map(|(_, pair)| pair).collect_vec();
    let Some(first_pair) = pairs.first() else {
        return;
    };
    let matches = index.all_matches(&first_pair.catalog);
    let is_gone = gone_entries(&list.entries, &matches, &pairs, deleted);

    for (sources, pair) in latest {
        let platform = sources.platform();
        let applies = list.applies_to(Some(platform), collector.rules);

        for &(test, entry) in &matches {
            if applies[entry]
                && !list.entries[entry].may_pass()
                && let Some(row) = pair.row(test)
                && passes_in_every_series(&row, platform, latest)
            {
                let test = pair.catalog.test(test);
                let detail = "passes, though its list turns it off";
                let place = Why::of_entry(list, entry, collector.rules).place;
                collector.add_test(Concern::ListedButPassing, test, platform, detail, place);
            }
        }

        for entry in 0..list.entries.len() {
            if applies[entry] && is_gone[entry] {
                add_gone_entry(collector, list, entry, platform);
            }
        }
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

fn add_gone_entry(
    collector: &mut Collector<'_>,
    list: &PushedList,
    entry: usize,
    platform: &Platform,
) {
    let subject = &list.entries[entry].test;
    let detail = "the baseline once reported its tests, and no longer does";
    let place = Why::of_entry(list, entry, collector.rules).place;
    let key = format!("{place:?} {subject}");
    collector.add(Concern::ListedButGone, &key, platform, || {
        Attention::new(Concern::ListedButGone, subject, detail, place)
    });
}
