//! Decides which entries of a skip list can go. Only a pass shows that a test passes.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::platform_words::names_platform;
use super::{MAY_PASS, SkipEntry, SkipIndex};
use crate::parity::{
    Cause, Pair, Platform, RenamedId, Results, Row, Rules, Status, TestId, TestName,
};

/// An entry gets the last of those that its tests give.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryVerdict {
    /// No test matches it, although others of its file do match.
    Gone,
    Passes,
    /// A platform that it covers has no results, nothing in its file matches a test, or a run may hide its tests.
    Unknown,
    /// A test was skipped, or left out.
    Untried,
    /// A test fails, is flaky, or is allowed to do either.
    Needed,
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
    /// Each test with an entry that matches it.
    matches: Option<Vec<(RenamedId, usize)>>,
    verdicts: Vec<EntryVerdict>,
    platforms: Vec<Platform>,
    untried: Vec<(usize, TestName)>,
    /// A crash, a failed import or a selection took tests out of a run, so an absent test may still exist.
    has_lost_tests: bool,
}

fn of_row(row: &Row, is_flaky: bool) -> EntryVerdict {
    match row.target.status {
        _ if row.target.cause == Some(Cause::UnexpectedPass) => EntryVerdict::Passes,
        Status::Passed if !is_flaky && !row.target.is_flaky() => EntryVerdict::Passes,
        Status::Skipped | Status::Missed => EntryVerdict::Untried,
        _ => EntryVerdict::Needed,
    }
}

impl EntryVerdict {
    pub fn can_go(self) -> bool {
        matches!(self, Self::Gone | Self::Passes)
    }
}

impl<'a> Judge<'a> {
    pub fn new(entries: &'a [SkipEntry], rules: &'a Rules) -> Self {
        let verdicts = vec![EntryVerdict::Gone; entries.len()];
        Self {
            entries,
            rules,
            matches: None,
            verdicts,
            platforms: Vec::new(),
            untried: Vec::new(),
            has_lost_tests: false,
        }
    }

    /// All pairs must have one catalog. `written` is the target's run without renames.
    pub fn add(
        &mut self,
        platform: Option<&Platform>,
        pair: &Pair,
        written: &Results,
        is_flaky: impl Fn(RenamedId) -> bool,
    ) {
        self.has_lost_tests |= written.is_selection()
            || pair
                .baseline
                .facts
                .iter()
                .any(|(_, fact)| fact.cause != Cause::Disabled);
        let catalog = &pair.catalog;
        let matches = self.matches.take().unwrap_or_else(|| {
            let index = SkipIndex::new(self.entries);
            let of_test = |test| {
                index
                    .matching_any_name(catalog, test)
                    .into_iter()
                    .map(move |entry| (test, entry))
            };
            (0..catalog.names.len())
                .map(RenamedId::at)
                .flat_map(of_test)
                .collect()
        });
        let applies: Vec<_> = self
            .entries
            .iter()
            .map(|entry| entry.applies_to(platform, self.rules))
            .collect();
        for &(test, entry) in matches.iter().filter(|(_, entry)| applies[*entry]) {
            let Some(row) = pair.row(test) else { continue };
            let verdict = of_row(&row, is_flaky(test));
            self.verdicts[entry] = self.verdicts[entry].max(verdict);
            if verdict == EntryVerdict::Untried {
                self.untried.extend(
                    catalog
                        .as_written(test, written)
                        .into_iter()
                        .map(|name| (entry, name)),
                );
            }
        }
        self.matches = Some(matches);
        self.platforms.extend(platform.cloned());
    }

    /// For a platform that has no complete comparison.
    pub fn add_without_results(&mut self, platform: &Platform) {
        for (entry, verdict) in self.entries.iter().zip(&mut self.verdicts) {
            if entry.applies_to(Some(platform), self.rules) {
                *verdict = EntryVerdict::Unknown.max(*verdict);
            }
        }
    }

    pub fn finish(self) -> ListVerdicts {
        let all = || self.entries.iter().zip(&self.verdicts);
        // A list of another suite matches nothing, and so does one that keeps its tests out of both sides' reports.
        let is_matched =
            |verdict: EntryVerdict| !matches!(verdict, EntryVerdict::Gone | EntryVerdict::Unknown);
        let known_files: HashSet<_> = all()
            .filter(|(_, verdict)| is_matched(**verdict))
            .map(|(entry, _)| &entry.file)
            .collect();
        let has_results = |word: &String| {
            self.platforms
                .iter()
                .any(|it| names_platform(&word.to_lowercase(), it, self.rules))
        };
        let settle = |(entry, &verdict): (&SkipEntry, &EntryVerdict)| match verdict {
            EntryVerdict::Passes if entry.tags.iter().any(|tag| tag == MAY_PASS) => {
                EntryVerdict::Needed
            }
            EntryVerdict::Gone if self.has_lost_tests => EntryVerdict::Unknown,
            _ if !entry.on.iter().all(has_results) || !known_files.contains(&entry.file) => {
                verdict.max(EntryVerdict::Unknown)
            }
            _ => verdict,
        };
        let entries: Vec<_> = all().map(settle).collect();
        let untried = self
            .untried
            .into_iter()
            .filter(|(entry, _)| entries[*entry] == EntryVerdict::Untried);
        ListVerdicts {
            untried: itertools::Itertools::unique(untried.map(|(_, test)| test)).collect(),
            entries,
        }
    }
}
