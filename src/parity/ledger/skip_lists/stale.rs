//! Finds the entries of a skip list that one comparison shows to be out of date.

use foldhash::HashMap;

use super::{SkipEntry, SkipMatcher};
use crate::parity::Row;

/// Where an entry's tests are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    #[default]
    Nowhere,
    OnlyOnBaseline,
    /// The target lacks them because of a crash or the like.
    Lost,
    OnTarget,
}

impl Presence {
    pub fn of(row: &Row, is_lost: impl FnOnce() -> bool) -> Self {
        match row.target.is_present() {
            true => Self::OnTarget,
            false if is_lost() => Self::Lost,
            false => Self::OnlyOnBaseline,
        }
    }
}

/// For each entry, true if its tests have left the target.
///
/// Some tools report a listed test as skipped, and others leave it out, so that its absence is the entry at work. An
/// entry's neighbours show which it is: those with the same file and tags.
pub fn gone_from_target(entries: &[SkipEntry], presence: &[Presence]) -> Vec<bool> {
    let mut counts = HashMap::<_, (usize, usize)>::default();
    for (entry, presence) in entries.iter().zip(presence) {
        let (absent, present) = counts.entry((&entry.file, &entry.tags)).or_default();
        *absent += usize::from(*presence == Presence::OnlyOnBaseline);
        *present += usize::from(*presence == Presence::OnTarget);
    }
    let is_gone = |(entry, presence): (&SkipEntry, &Presence)| {
        let (absent, present) = counts[&(&entry.file, &entry.tags)];
        let always_leaves_out = matches!(
            entry.matcher,
            SkipMatcher::Filter | SkipMatcher::Keyword { .. } | SkipMatcher::Suites { .. }
        );
        *presence == Presence::OnlyOnBaseline && !always_leaves_out && absent <= present.max(1)
    };
    entries.iter().zip(presence).map(is_gone).collect()
}

#[cfg(test)]
mod tests {
    use super::Presence::*;
    use super::*;

    #[test]
    fn an_absent_test_is_gone_unless_its_list_leaves_tests_out() {
        let gone = |matcher: SkipMatcher, presence: &[Presence]| {
            gone_from_target(
                &vec![
                    SkipEntry {
                        matcher,
                        ..SkipEntry::default()
                    };
                    presence.len()
                ],
                presence,
            )
        };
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
