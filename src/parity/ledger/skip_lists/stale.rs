//! Finds the entries of a skip list that one comparison shows to be out of date.

use foldhash::HashMap;

use super::{SkipEntry, SkipMatcher};

/// Where an entry's tests are found. An entry gets the greatest value among its tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    #[default]
    Nowhere,
    OnlyOnBaseline,
    /// The target lacks them because of a crash or the like.
    Lost,
    OnTarget,
}

/// How many of a set of similar entries have their tests on the target, and how many do not.
#[derive(Default)]
struct Neighbours {
    absent: usize,
    present: usize,
}

/// Returns, for each entry, whether its tests have left the target.
///
/// Some tools report a listed test as skipped. Others leave it out of the report, and then its
/// absence only shows the entry at work. The entries with the same file and tags show which kind
/// of tool it is.
pub fn gone_from_target(entries: &[SkipEntry], presence: &[Presence]) -> Vec<bool> {
    let mut by_file_and_tags = HashMap::<_, Neighbours>::default();
    for (entry, presence) in entries.iter().zip(presence) {
        let neighbours = by_file_and_tags
            .entry((&entry.file, &entry.tags))
            .or_default();
        match presence {
            Presence::OnlyOnBaseline => neighbours.absent += 1,
            Presence::OnTarget => neighbours.present += 1,
            Presence::Nowhere | Presence::Lost => {}
        }
    }

    let mut is_gone = Vec::new();
    for (entry, &presence) in entries.iter().zip(presence) {
        let neighbours = &by_file_and_tags[&(&entry.file, &entry.tags)];
        let mostly_absent = neighbours.absent > neighbours.present.max(1);
        let list_leaves_tests_out = mostly_absent || always_leaves_tests_out(&entry.matcher);
        is_gone.push(presence == Presence::OnlyOnBaseline && !list_leaves_tests_out);
    }
    is_gone
}

/// Returns true for the kinds of entry that stop a runner from reporting their tests at all.
fn always_leaves_tests_out(matcher: &SkipMatcher) -> bool {
    matches!(
        matcher,
        SkipMatcher::Filter | SkipMatcher::Keyword { .. } | SkipMatcher::Suites { .. }
    )
}

#[cfg(test)]
mod tests {
    use super::Presence::*;
    use super::*;

    /// Judges a list that has one entry of this kind for each presence.
    fn gone(matcher: SkipMatcher, presence: &[Presence]) -> Vec<bool> {
        let entry = SkipEntry {
            matcher,
            ..SkipEntry::default()
        };
        let entries = vec![entry; presence.len()];
        gone_from_target(&entries, presence)
    }

    #[test]
    fn an_absent_test_is_gone_unless_its_list_leaves_tests_out() {
        assert_eq!(
            gone(SkipMatcher::Name, &[OnTarget, OnlyOnBaseline, Lost]),
            [false, true, false]
        );
        assert_eq!(
            gone(SkipMatcher::Name, &[OnlyOnBaseline, OnlyOnBaseline]),
            [false, false]
        );
        assert_eq!(
            gone(SkipMatcher::Filter, &[OnTarget, OnlyOnBaseline]),
            [false, false]
        );
    }
}
