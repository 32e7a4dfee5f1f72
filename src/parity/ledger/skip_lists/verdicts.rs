//! Decides which entries of a skip list can be removed.
//!
//! A test that was skipped or left out proves nothing, so its entry stays.

use foldhash::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::platform_words::names_platform;
use super::{SkipEntry, SkipIndex};
use crate::parity::{
    Cause, Outcome, Pair, Platform, RenamedCatalog, RenamedId, Results, Rules, Status, TestName,
};

/// An entry gets the last of those that its tests give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryVerdict {
    /// No test matches it, although others of its file do match.
    Gone,
    Passes,
    /// A platform that it covers has no results, nothing in its file matches a test, or a run may
    /// hide its tests.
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
    /// Every test with each entry that matches it. It is found from the first comparison.
    matches: Option<Vec<(RenamedId, usize)>>,
    /// Each entry's verdict so far.
    verdicts: Vec<EntryVerdict>,
    /// The platforms whose results have been added.
    platforms: Vec<Platform>,
    /// The tests that did not run, each after the entry that matches it.
    untried: Vec<(usize, TestName)>,
    /// True if a crash, a failed import or a selection took tests out of a run. An absent test
    /// may then still exist.
    has_lost_tests: bool,
}

impl<'a> Judge<'a> {
    pub fn new(entries: &'a [SkipEntry], rules: &'a Rules) -> Self {
        Self {
            entries,
            rules,
            matches: None,
            verdicts: vec![EntryVerdict::Gone; entries.len()],
            platforms: Vec::new(),
            untried: Vec::new(),
            has_lost_tests: false,
        }
    }

    /// Adds the results of one comparison. All comparisons must have the same catalog.
    ///
    /// `written` is the target's run without renames.
    pub fn add(
        &mut self,
        platform: Option<&Platform>,
        pair: &Pair,
        written: &Results,
        is_flaky: impl Fn(RenamedId) -> bool,
    ) {
        let mut baseline_facts = pair.baseline.facts.iter();
        let baseline_lost_tests = baseline_facts.any(|(_, fact)| fact.cause != Cause::Disabled);
        if baseline_lost_tests || written.is_selection() {
            self.has_lost_tests = true;
        }
        if let Some(platform) = platform {
            self.platforms.push(platform.clone());
        }

        let applies: Vec<_> = self
            .entries
            .iter()
            .map(|entry| entry.applies_to(platform, self.rules))
            .collect();
        let matches = self
            .matches
            .get_or_insert_with(|| find_matches(self.entries, &pair.catalog));
        for &(test, entry) in matches.iter() {
            if !applies[entry] {
                continue;
            }
            let Some(row) = pair.row(test) else {
                continue;
            };
            let verdict = EntryVerdict::of_result(row.target, is_flaky(test));
            self.verdicts[entry] = self.verdicts[entry].max(verdict);
            if verdict == EntryVerdict::Untried {
                for name in pair.catalog.as_written(test, written) {
                    self.untried.push((entry, name));
                }
            }
        }
    }

    /// Adds a platform that has no complete comparison. No entry that applies to it can go.
    pub fn add_without_results(&mut self, platform: &Platform) {
        for (entry, verdict) in self.entries.iter().zip(&mut self.verdicts) {
            if entry.applies_to(Some(platform), self.rules) {
                *verdict = EntryVerdict::Unknown.max(*verdict);
            }
        }
    }

    /// Returns the verdicts, once every comparison has been added.
    pub fn finish(self) -> ListVerdicts {
        let matched_files = self.files_with_a_match();
        let mut entries = Vec::new();
        for (entry, &verdict) in self.entries.iter().zip(&self.verdicts) {
            entries.push(self.final_verdict(entry, verdict, &matched_files));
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

    /// Returns the list's files in which some entry matches a test.
    ///
    /// The other files prove nothing. They may be about another suite, or keep their tests out of
    /// both sides' reports.
    fn files_with_a_match(&self) -> HashSet<&'a str> {
        let mut files = HashSet::default();
        for (entry, verdict) in self.entries.iter().zip(&self.verdicts) {
            if !matches!(verdict, EntryVerdict::Gone | EntryVerdict::Unknown) {
                files.insert(entry.file.as_str());
            }
        }
        files
    }

    /// Keeps an entry from going where the results leave room for doubt.
    fn final_verdict(
        &self,
        entry: &SkipEntry,
        verdict: EntryVerdict,
        matched_files: &HashSet<&str>,
    ) -> EntryVerdict {
        let has_evidence = matched_files.contains(entry.file.as_str())
            && entry.on.iter().all(|word| self.has_results_for(word));
        match verdict {
            EntryVerdict::Passes if entry.may_pass() => EntryVerdict::Needed,
            EntryVerdict::Gone if self.has_lost_tests => EntryVerdict::Unknown,
            EntryVerdict::Gone | EntryVerdict::Passes if !has_evidence => EntryVerdict::Unknown,
            _ => verdict,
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

/// Returns every test of the catalog with each entry that matches it.
fn find_matches(entries: &[SkipEntry], catalog: &RenamedCatalog) -> Vec<(RenamedId, usize)> {
    let index = SkipIndex::new(entries);
    let mut matches = Vec::new();
    for test in catalog.names.ids() {
        for entry in index.matching_any_name(catalog, test) {
            matches.push((test, entry));
        }
    }
    matches
}
