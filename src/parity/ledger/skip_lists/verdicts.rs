//! Decides which entries of a skip list can be removed.
//!
//! A test that was skipped, left out or never reported proves nothing, so its entry stays.

use foldhash::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::gone::gone_entries;
use super::platform_words::names_platform;
use super::{SkipEntry, SkipIndex};
use crate::parity::{Cause, Outcome, Pair, Platform, RenamedId, Results, Rules, Status, TestName};

/// An entry gets the last of those that its tests give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryVerdict {
    /// The baseline once reported its tests, and no longer does.
    Gone,
    Passes,
    /// A platform that it covers has no results, or reports none of its tests.
    Unknown,
    /// A test was skipped, or left out.
    Untried,
    /// A test fails, is flaky, or is allowed to do either.
    Needed,
}

impl EntryVerdict {
    /// Returns the verdict that one test's result on the target supports.
    fn of_result(outcome: Outcome, is_flaky: bool) -> Self {
        if outcome.cause == Some(Cause::UnexpectedPass) {
            return Self::Passes;
        }
        match outcome.status {
            Status::Passed if !is_flaky && !outcome.is_flaky() => Self::Passes,
            Status::Skipped | Status::Missed => Self::Untried,
            _ => Self::Needed,
        }
    }

    /// Returns true if the entry can be removed from its list.
    pub fn can_go(self) -> bool {
        matches!(self, Self::Gone | Self::Passes)
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ListVerdicts {
    /// For each entry, in the list's order.
    pub entries: Vec<EntryVerdict>,
    /// The tests that keep entries `untried`.
    pub untried: Vec<TestName>,
}

/// Gathers the verdicts one comparison at a time.
pub struct Judge<'a> {
    entries: &'a [SkipEntry],
    rules: &'a Rules,
    /// Every test with each entry that matches it.
    matches: Vec<(RenamedId, usize)>,
    /// For each entry: whether all its tests were deleted.
    is_gone: Vec<bool>,
    /// Each entry's verdict so far. None until a platform that it covers has been added.
    verdicts: Vec<Option<EntryVerdict>>,
    /// The platforms whose results have been added.
    platforms: Vec<Platform>,
    /// The tests that did not run, each after the entry that matches it.
    untried: Vec<(usize, TestName)>,
}

impl<'a> Judge<'a> {
    /// `pairs` are the comparisons that will be added, which must have the same catalog.
    ///
    /// `deleted` holds the tests that the baseline once reported, and that none of them has.
    pub fn new(
        entries: &'a [SkipEntry],
        index: &SkipIndex,
        rules: &'a Rules,
        pairs: &[&Pair],
        deleted: &HashSet<RenamedId>,
    ) -> Self {
        let matches = match pairs.first() {
            Some(pair) => index.all_matches(&pair.catalog),
            None => Vec::new(),
        };
        Self {
            entries,
            rules,
            is_gone: gone_entries(entries, &matches, pairs, deleted),
            matches,
            verdicts: vec![None; entries.len()],
            platforms: Vec::new(),
            untried: Vec::new(),
        }
    }

    /// Adds the results of one comparison. `written` is the target's run without renames.
    pub fn add(
        &mut self,
        platform: Option<&Platform>,
        pair: &Pair,
        written: &Results,
        is_flaky: impl Fn(RenamedId) -> bool,
    ) {
        if let Some(platform) = platform {
            self.platforms.push(platform.clone());
        }
        let applies = self
            .entries
            .iter()
            .map(|entry| entry.applies_to(platform, self.rules))
            .collect_vec();

        let mut by_results = vec![None; self.entries.len()];
        for &(test, entry) in &self.matches {
            if !applies[entry] {
                continue;
            }
            let Some(row) = pair.row(test) else {
                continue;
            };
            let verdict = EntryVerdict::of_result(row.target, is_flaky(test));
            by_results[entry] = by_results[entry].max(Some(verdict));
            if verdict == EntryVerdict::Untried {
                for name in pair.catalog.as_written(test, written) {
                    self.untried.push((entry, name));
                }
            }
        }

        for (entry, by_result) in by_results.into_iter().enumerate() {
            let verdict = match by_result {
                _ if !applies[entry] => continue,
                Some(verdict) => verdict,
                None if self.is_gone[entry] => EntryVerdict::Gone,
                None => EntryVerdict::Unknown,
            };
            self.verdicts[entry] = self.verdicts[entry].max(Some(verdict));
        }
    }

    /// Adds a platform that has no complete comparison. No entry that applies to it can go.
    pub fn add_without_results(&mut self, platform: &Platform) {
        for (entry, verdict) in self.entries.iter().zip(&mut self.verdicts) {
            if entry.applies_to(Some(platform), self.rules) {
                *verdict = Some(EntryVerdict::Unknown).max(*verdict);
            }
        }
    }

    /// Returns the verdicts, once every comparison has been added.
    pub fn finish(self) -> ListVerdicts {
        let mut entries = Vec::new();
        for (entry, &verdict) in self.entries.iter().zip(&self.verdicts) {
            entries.push(self.final_verdict(entry, verdict));
        }

        let untried = self
            .untried
            .into_iter()
            .filter(|(entry, _)| entries[*entry] == EntryVerdict::Untried)
            .map(|(_, test)| test)
            .unique()
            .collect();
        ListVerdicts { entries, untried }
    }

    /// Keeps an entry from going where the results leave room for doubt.
    fn final_verdict(&self, entry: &SkipEntry, verdict: Option<EntryVerdict>) -> EntryVerdict {
        let lacks_a_platform = entry.on.iter().any(|word| !self.has_results_for(word));
        match verdict {
            None => EntryVerdict::Unknown,
            Some(EntryVerdict::Passes) if entry.may_pass() => EntryVerdict::Needed,
            Some(verdict) if verdict.can_go() && lacks_a_platform => EntryVerdict::Unknown,
            Some(verdict) => verdict,
        }
    }

    /// Returns true if the platform word stands for a platform whose results were added.
    fn has_results_for(&self, word: &str) -> bool {
        let word = word.to_lowercase();
        self.platforms
            .iter()
            .any(|platform| names_platform(&word, platform, self.rules))
    }
}
