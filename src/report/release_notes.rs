//! Writes a release as a document, either short for release notes or in full.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::document::{Block, Document};
use super::excerpt::excerpt;
use super::releases::{Entry, EntryName, FrozenGap, FrozenRelease, Progress, Release};
use super::table::{Cell, Table, cells};
use super::text;
use crate::parity::TestName;
use crate::parity::display::{first_few, percent, plural, points, short_commit, thousands};
use crate::parity::support::changes::SupportChange;

/// How many reasons, and how many patterns, the short notes list for each platform.
const REASONS_IN_NOTES: usize = 5;
/// How many fixed tests, and how many regressed ones, the short notes list for each platform.
const TESTS_IN_NOTES: usize = 10;

impl Progress {
    /// Describes the parts of the change that come from the rules or the suite, not from the port.
    pub fn caveats(&self, name: &EntryName<'_>) -> Vec<String> {
        let mut caveats = Vec::new();
        for count in &self.changes {
            if count.change.is_by_rules() {
                let gaps = plural(count.tests, "gap");
                let change = count.change.to_string().to_lowercase();
                caveats.push(format!("The change on {name} includes {gaps} {change}."));
            }
        }

        let Some(like_for_like) = self.like_for_like else {
            return caveats;
        };

        let by_renames = self.gaps_by_renames();
        if by_renames != 0 {
            let gaps = plural(by_renames.abs(), "gap");
            let verb = if by_renames > 0 { "opened" } else { "closed" };
            caveats.push(format!(
                "The change on {name} includes {gaps} {verb} by a change of renames."
            ));
        }

        let change = like_for_like.change();
        if change.is_some() {
            let [before, after] = like_for_like.parities();
            caveats.push(format!(
                "The suite or the rules changed on {name}. Over the {} that both releases score, \
                 parity went from {} to {}: {} like for like.",
                plural(like_for_like.tests, "test"),
                percent(before),
                percent(after),
                points(change)
            ));
        } else {
            caveats.push(format!(
                "The suite or the rules changed on {name}, \
                 and the two releases score no test in common."
            ));
        }
        caveats
    }

    /// Lists up to `limit` tests that regressed, and as many that were fixed.
    fn add_tests(&self, name: EntryName<'_>, limit: usize, document: &mut Document) {
        let regressed = self.regressed.as_deref().unwrap_or_default();
        document.excerpt(
            format!("Regressed on {name}"),
            test_table(regressed, limit),
            self.tests_regressed(),
        );
        document.excerpt(
            format!("Fixed on {name}"),
            test_table(&self.fixed, limit),
            self.tests_fixed(),
        );
    }
}

fn test_table(tests: &[TestName], limit: usize) -> Table {
    Table::new(["Test"], tests.iter().take(limit).map(|test| cells![test]))
}

impl SupportChange {
    /// Describes the change in one sentence.
    pub fn text(&self, name: &EntryName<'_>) -> String {
        const MAX_VALUES: usize = 30;
        let state = if self.supported {
            "Now supported"
        } else {
            "No longer fully supported"
        };
        let mut values = self.values.iter().take(MAX_VALUES).join(", ");
        if self.total > MAX_VALUES {
            values += &format!(" and {} more", thousands(self.total - MAX_VALUES));
        }
        format!("{state} on {name}, by {}: {values}.", self.key)
    }
}

impl Entry<'_> {
    /// Returns the entry's cells in the table of scores.
    fn score_cells(&self) -> Vec<Cell> {
        let total = &self.comparison.total;
        let [baseline, _] = self.comparison.names();
        cells![
            self.name,
            baseline,
            percent(total.figures.parity),
            total.figures.passed_as_text(),
            thousands(total.figures.gaps),
            thousands(total.excluded)
        ]
    }

    /// Returns the cells that follow [`Self::score_cells`] if there is a previous release.
    fn progress_cells(&self) -> Vec<Cell> {
        let Some(progress) = &self.released.since_previous else {
            return cells!["new", "", "", ""];
        };
        let like_for_like = match progress.like_for_like {
            Some(like_for_like) => points(like_for_like.change()),
            None => String::new(),
        };
        cells![
            points(progress.change()),
            like_for_like,
            thousands(progress.tests_fixed()),
            thousands(progress.gaps_opened())
        ]
    }

    /// Names the commits that the two sides ran, unless they are aligned at the release's commit.
    fn commit_caveat(&self, release_commit: &str) -> Option<String> {
        let baseline = self.comparison.baseline.stored.as_ref()?;
        let target = self.comparison.target.stored.as_ref()?;
        if self.comparison.aligned && target.commit == release_commit {
            return None;
        }
        Some(format!(
            "{} ran commit {}, and its baseline {}.",
            self.name,
            short_commit(&target.commit),
            short_commit(&baseline.commit)
        ))
    }

    fn add_support_changes(&self, document: &mut Document) {
        for change in &self.released.support_changes {
            document.paragraph(change.text(&self.name));
        }
    }

    /// Adds the reasons with the most gaps, and sums up the others.
    fn add_main_reasons(&self, document: &mut Document) {
        const REASON_CHARS: usize = 160;
        let reasons = &self.released.reasons;
        let (listed, others) = reasons.split_at(reasons.len().min(REASONS_IN_NOTES));

        let mut table = Table::empty([">Gaps", "Reason", "Ticket"]);
        for group in listed {
            table.push(cells![
                thousands(group.gaps),
                excerpt(&group.why.reason, REASON_CHARS),
                text::tickets(&group.why.tickets)
            ]);
        }
        document.section(format!("Gaps on {}, by reason", self.name), table);

        if !others.is_empty() {
            let gaps: u32 = others.iter().map(|group| group.gaps).sum();
            document.paragraph(format!(
                "… and {} for {}.",
                plural(gaps, "gap"),
                plural(others.len(), "more reason")
            ));
        }
    }

    fn add_patterns(&self, limit: usize, document: &mut Document) {
        let patterns = &self.released.patterns;
        let table = text::patterns(&patterns[..patterns.len().min(limit)]);
        document.section(
            format!("Patterns in the unexplained gaps on {}", self.name),
            table,
        );
    }

    /// Lists every gap with its reason, or with its message if it has no reason.
    fn add_all_gaps(&self, gaps: &[FrozenGap], document: &mut Document) {
        const REASON_CHARS: usize = 200;
        let mut reasons = BTreeMap::new();
        for group in &self.released.reasons {
            reasons.insert(&group.why.group, &group.why.reason);
        }

        let mut table = Table::empty(["Test", "Status", "Reason"]);
        for gap in gaps {
            let reason = reasons.get(&gap.group).copied().unwrap_or(&gap.message);
            table.push(cells![gap.test, gap.status, excerpt(reason, REASON_CHARS)]);
        }
        document.section(
            format!("All {} on {}", plural(gaps.len(), "gap"), self.name),
            table,
        );
    }
}

impl Release {
    fn score_table(&self) -> Table {
        let mut table = Table::empty([
            "Platform",
            "Baseline",
            ">Parity",
            ">Passed",
            ">Gaps",
            ">Excluded",
        ]);
        if let Some(previous) = &self.previous {
            table.add_columns([format!(">Since {previous}")]);
            table.add_columns([">Like for like", ">Fixed", ">New gaps"]);
        }

        for entry in self.entries() {
            let mut row = entry.score_cells();
            if self.previous.is_some() {
                row.extend(entry.progress_cells());
            }
            table.push(row);
        }
        table
    }

    /// Returns what a reader of the numbers should know.
    pub fn caveats(&self) -> Vec<String> {
        const MAX_NAMES: usize = 20;
        let entries = self.entries();
        let mut caveats = Vec::new();

        for entry in &entries {
            caveats.extend(entry.commit_caveat(&self.commit));
        }
        for entry in &entries {
            for caveat in entry.comparison.caveats() {
                caveats.push(format!("{}: {caveat}", entry.name));
            }
        }

        let previous = self.previous.as_deref().unwrap_or_default();
        for entry in &entries {
            for mark in &entry.released.marks {
                caveats.push(format!("{}, since {previous}: {mark}", entry.name));
            }
            if let Some(progress) = &entry.released.since_previous {
                caveats.extend(progress.caveats(&entry.name));
            }
        }

        if !self.without_a_run.is_empty() {
            let platforms = first_few(&self.without_a_run, MAX_NAMES);
            caveats.push(format!("No run of this commit: {platforms}."));
        }
        if !self.series_left_out.is_empty() {
            let series = first_few(&self.series_left_out, MAX_NAMES);
            caveats.push(format!("Series that are not in this release: {series}."));
        }
        caveats.extend_from_slice(&self.acceptances);
        caveats
    }

    /// Returns release notes that are short enough to paste. `superseded` is a notice to put first.
    pub fn notes(&self, url: Option<&str>, superseded: Option<String>) -> Document {
        let mut document = self.start_document(superseded);
        for entry in self.entries() {
            // A release that was stored without its regressions has notes that name no tests, and
            // a release's notes must never change.
            if let Some(progress) = &entry.released.since_previous
                && progress.regressed.is_some()
            {
                progress.add_tests(entry.name, TESTS_IN_NOTES, &mut document);
            }
            entry.add_support_changes(&mut document);
            entry.add_main_reasons(&mut document);
            entry.add_patterns(REASONS_IN_NOTES, &mut document);
        }
        self.add_exclusions(&mut document);
        document.link("Every gap and its reason", url.map(str::to_owned));
        document
    }

    /// Returns a document with the title, the scores and the caveats.
    fn start_document(&self, superseded: Option<String>) -> Document {
        let mut document = Document::new(format!("Test parity of {} {}", self.project, self.name));
        document.alert("Superseded", superseded.as_slice());
        let commit = short_commit(&self.commit);
        document.paragraph(format!("At commit {commit}. {}", text::PARITY_DEFINITION));
        document.table(self.score_table());
        for caveat in self.caveats() {
            document.paragraph(caveat);
        }
        document
    }

    /// Lists the exclusions. Platforms on which a rule excludes equally many tests share a row.
    fn add_exclusions(&self, document: &mut Document) {
        const MAX_PLATFORMS: usize = 6;
        let mut platforms_by_rule = BTreeMap::<_, Vec<_>>::new();
        for entry in self.entries() {
            for exclusion in &entry.released.exclusions {
                let rule = ExcludedByRule {
                    selects: &exclusion.selects,
                    reason: &exclusion.why.reason,
                    tests: exclusion.tests,
                };
                platforms_by_rule.entry(rule).or_default().push(entry.name);
            }
        }

        let mut table = Table::empty([">Tests", "Reason", "Rule", "On"]);
        for (rule, platforms) in platforms_by_rule {
            table.push(cells![
                thousands(rule.tests),
                rule.reason,
                rule.selects,
                first_few(platforms, MAX_PLATFORMS)
            ]);
        }
        document.section("Excluded", table);
    }
}

/// A rule, and the number of tests that it excludes on some platform.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ExcludedByRule<'a> {
    selects: &'a str,
    reason: &'a str,
    tests: u32,
}

impl FrozenRelease {
    /// Returns the whole release, for readers who cannot reach the server.
    pub fn in_full(&self, superseded: Option<String>) -> Document {
        let release = &self.release;
        let mut document = release.start_document(superseded);
        release.add_exclusions(&mut document);

        for entry in release.entries() {
            let reasons = text::reasons(&entry.released.reasons);
            document.section(format!("Gaps on {}, by reason", entry.name), reasons);
            entry.add_patterns(usize::MAX, &mut document);
            entry.add_support_changes(&mut document);
            if let Some(progress) = &entry.released.since_previous {
                progress.add_tests(entry.name, usize::MAX, &mut document);
            }
            entry.add_all_gaps(self.gaps_of(entry.name), &mut document);
        }

        if !release.rules_text.is_empty() {
            document.heading(format!("Rules, version {}", release.rules_version));
            document
                .blocks
                .push(Block::Code(release.rules_text.clone()));
        }
        document
    }
}
