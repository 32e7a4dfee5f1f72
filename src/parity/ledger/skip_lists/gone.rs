//! Finds the entries of a skip list whose tests were deleted.
//!
//! Absence alone proves nothing, since many lists keep their tests out of the reports. A test is
//! *deleted* only if the baseline once reported it, and no latest run does.

use foldhash::HashSet;

use super::{SkipEntry, SkipIndex};
use crate::parity::{Cause, Group, Pair, RenamedId};

/// Returns the listed tests that none of these latest comparisons has.
///
/// They are deleted if an earlier run of the baseline has them. All pairs must have one catalog.
pub fn absent_tests(lists: &[&SkipIndex], pairs: &[&Pair]) -> Vec<RenamedId> {
    let Some(first_pair) = pairs.first() else {
        return Vec::new();
    };
    if lists.is_empty() || pairs.iter().any(|pair| may_hide_any_test(pair)) {
        return Vec::new();
    }

    let catalog = &first_pair.catalog;
    let was_collected = |group: &Group| !pairs.iter().any(|pair| baseline_skips(pair, group));
    let mut absent = Vec::new();
    for test in catalog.names.ids_in(was_collected) {
        if is_reported(test, pairs) {
            continue;
        }
        let is_listed = lists
            .iter()
            .any(|list| !list.matching_any_name(catalog, test).is_empty());
        if is_listed {
            absent.push(test);
        }
    }
    absent
}

/// Returns true if a crash, a failed import or a selection took tests out of the pair.
fn may_hide_any_test(pair: &Pair) -> bool {
    let mut facts = pair.baseline.facts.iter();
    facts.any(|(_, fact)| fact.cause != Cause::Disabled) || pair.target.results.is_selection()
}

/// Returns true if the baseline skipped the group's whole module, and so names none of its tests.
fn baseline_skips(pair: &Pair, group: &Group) -> bool {
    let mut facts = pair.baseline.facts.iter();
    facts.any(|(_, fact)| fact.covers(group))
}

fn is_reported(test: RenamedId, pairs: &[&Pair]) -> bool {
    pairs.iter().any(|pair| pair.row(test).is_some())
}

/// Returns, for each entry, whether it has had tests, and all of them were deleted.
///
/// `matches` holds every test with each entry that matches it.
pub fn gone_entries(
    entries: &[SkipEntry],
    matches: &[(RenamedId, usize)],
    pairs: &[&Pair],
    deleted: &HashSet<RenamedId>,
) -> Vec<bool> {
    let mut has_deleted_test = vec![false; entries.len()];
    let mut has_other_test = vec![false; entries.len()];
    let mut files_with_results = HashSet::default();
    for &(test, entry) in matches {
        if deleted.contains(&test) {
            has_deleted_test[entry] = true;
            continue;
        }
        has_other_test[entry] = true;
        if is_reported(test, pairs) {
            files_with_results.insert(&entries[entry].file);
        }
    }

    let mut is_gone = Vec::new();
    for (position, entry) in entries.iter().enumerate() {
        // If all the tests of a file vanish, the baseline has probably begun to use it too.
        let file_hides_its_tests = !files_with_results.contains(&entry.file);
        let all_deleted = has_deleted_test[position] && !has_other_test[position];
        is_gone.push(all_deleted && !file_hides_its_tests);
    }
    is_gone
}
