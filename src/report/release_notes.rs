//! A release in words and tables: short, for release notes, or in full.

use std::collections::BTreeMap;

use super::document::{Block, Document};
use super::excerpt::excerpt;
use super::releases::{Entry, EntryName, FrozenGap, FrozenRelease, Progress, Release};
use super::table::{Table, cells};
use super::text;
use crate::parity::display::{first_few, percent, plural, points, short_commit, thousands};
use crate::parity::support::changes::SupportChange;
use crate::parity::{ReasonGroup, TestName};

impl Progress {
    /// How much of the change is not the port's doing.
    pub fn caveats(&self, name: &EntryName<'_>) -> Vec<String> {
        let mut caveats = Vec::new();
        for part in self.changes.iter().filter(|part| part.change.is_by_rules()) {
            let gaps = plural(part.tests, "gap");
            let what = part.change.to_string().to_lowercase();
            caveats.push(format!("The change on {name} includes {gaps} {what}."));
        }
        let Some(like) = self.like_for_like else {
            return caveats;
        };
        let by_renames = self.gaps_by_renames();
        if by_renames != 0 {
            let gaps = plural(by_renames.abs(), "gap");
            let how = if by_renames > 0 { "opened" } else { "closed" };
            caveats.push(format!(
                "The change on {name} includes {gaps} {how} by a change of renames."
            ));
        }
        let [before, after] = like.parities().map(percent);
        let tests = plural(like.tests, "test");
        caveats.push(match like.change() {
            None => format!("The suite or the rules changed on {name}, and the two releases score no test in common."),
            change => format!(
                "The suite or the rules changed on {name}. Over the {tests} that both releases score, parity went from \
                 {before} to {after}: {} like for like.",
                points(change)
            ),
        });
        caveats
    }

    /// Lists up to `most` fixed tests, and as many that regressed.
    fn name_tests(&self, name: EntryName<'_>, most: usize, document: &mut Document) {
        let table = |tests: &[TestName]| {
            Table::new(["Test"], tests.iter().take(most).map(|test| cells![test]))
        };
        let regressed = self.regressed.as_deref().unwrap_or_default();
        document.excerpt(
            format!("Regressed on {name}"),
            table(regressed),
            self.tests_regressed(),
        );
        document.excerpt(
            format!("Fixed on {name}"),
            table(&self.fixed),
            self.tests_fixed(),
        );
    }
}

impl SupportChange {
    pub fn text(&self, name: &EntryName<'_>) -> String {
        const NAMED: usize = 30;
        let state = if self.supported {
            "Now supported"
        } else {
            "No longer fully supported"
        };
        let values = self.values[..self.values.len().min(NAMED)].join(", ");
        let more = if self.total > NAMED {
            format!(" and {} more", thousands(self.total - NAMED))
        } else {
            String::new()
        };
        format!("{state} on {name}, by {}: {values}{more}.", self.key)
    }
}

impl Release {
    fn score_table(&self) -> Table {
        let row = |Entry {
                       name,
                       comparison,
                       released,
                   }: Entry<'_>| {
            let figures = comparison.total.figures;
            let mut row = cells![
                name,
                comparison.names()[0],
                percent(figures.parity),
                figures.passed_as_text()
            ];
            row.extend(cells![
                thousands(figures.gaps),
                thousands(comparison.total.excluded)
            ]);
            if self.previous.is_some() {
                row.extend(released.since_previous.as_ref().map_or(
                    cells!["new", "", "", ""],
                    |since| {
                        let like = since
                            .like_for_like
                            .map(|like| points(like.change()))
                            .unwrap_or_default();
                        cells![
                            points(since.change()),
                            like,
                            thousands(since.tests_fixed()),
                            thousands(since.gaps_opened())
                        ]
                    },
                ));
            }
            row
        };
        let mut headings = [
            "Platform",
            "Baseline",
            ">Parity",
            ">Passed",
            ">Gaps",
            ">Excluded",
        ]
        .map(String::from)
        .to_vec();
        if let Some(previous) = &self.previous {
            headings.push(format!(">Since {previous}"));
            headings.extend([">Like for like", ">Fixed", ">New gaps"].map(String::from));
        }
        Table::new(headings, self.entries().into_iter().map(row))
    }

    /// What a reader of the numbers should know.
    pub fn caveats(&self) -> Vec<String> {
        let entries = self.entries();
        let unaligned = |Entry {
                             name, comparison, ..
                         }: &Entry<'_>| {
            let baseline = comparison.baseline.stored.as_ref()?;
            let target = comparison.target.stored.as_ref()?;
            let [own, other] = [target, baseline].map(|run| short_commit(&run.commit));
            (!comparison.aligned || target.commit != self.commit)
                .then(|| format!("{name} ran commit {own}, and its baseline {other}."))
        };
        let mut caveats: Vec<_> = entries.iter().filter_map(unaligned).collect();
        for Entry {
            name, comparison, ..
        } in &entries
        {
            caveats.extend(
                comparison
                    .caveats()
                    .iter()
                    .map(|caveat| format!("{name}: {caveat}")),
            );
        }
        let previous = self.previous.as_deref().unwrap_or_default();
        for Entry { name, released, .. } in &entries {
            caveats.extend(
                released
                    .marks
                    .iter()
                    .map(|mark| format!("{name}, since {previous}: {mark}")),
            );
            caveats.extend(
                released
                    .since_previous
                    .iter()
                    .flat_map(|since| since.caveats(name)),
            );
        }
        if !self.without_a_run.is_empty() {
            caveats.push(format!(
                "No run of this commit: {}.",
                first_few(&self.without_a_run, 20)
            ));
        }
        if !self.series_left_out.is_empty() {
            caveats.push(format!(
                "Series that are not in this release: {}.",
                first_few(&self.series_left_out, 20)
            ));
        }
        caveats.extend_from_slice(&self.acceptances);
        caveats
    }

    /// Short enough to paste. `superseded` is a notice to put first.
    pub fn notes(&self, url: Option<&str>, superseded: Option<String>) -> Document {
        const REASONS: usize = 5;
        const TESTS: usize = 10;
        let mut document = self.head(superseded);
        for Entry { name, released, .. } in self.entries() {
            // A release that kept no regressions named no tests in its notes, and those must not change.
            if let Some(progress) = released
                .since_previous
                .as_ref()
                .filter(|since| since.regressed.is_some())
            {
                progress.name_tests(name, TESTS, &mut document);
            }
            released
                .support_changes
                .iter()
                .for_each(|change| document.paragraph(change.text(&name)));
            let row = |ReasonGroup { gaps, why, .. }: &ReasonGroup| {
                cells![
                    thousands(*gaps),
                    excerpt(&why.reason, 160),
                    text::tickets(&why.tickets)
                ]
            };
            let table = Table::new(
                [">Gaps", "Reason", "Ticket"],
                released.reasons.iter().take(REASONS).map(row),
            );
            document.section(format!("Gaps on {name}, by reason"), table);
            if let Some(rest) = released
                .reasons
                .get(REASONS..)
                .filter(|rest| !rest.is_empty())
            {
                let gaps = plural(rest.iter().map(|group| group.gaps).sum::<u32>(), "gap");
                document.paragraph(format!(
                    "… and {gaps} for {}.",
                    plural(rest.len(), "more reason")
                ));
            }
            let patterns = &released.patterns[..released.patterns.len().min(REASONS)];
            document.section(
                format!("Patterns in the unexplained gaps on {name}"),
                text::patterns(patterns),
            );
        }
        self.excluded(&mut document);
        document.blocks.extend(url.map(|url| Block::Link {
            text: "Every gap and its reason".into(),
            url: url.into(),
        }));
        document
    }

    fn head(&self, superseded: Option<String>) -> Document {
        let mut document = Document::new(format!("Test parity of {} {}", self.project, self.name));
        document.alert("Superseded", superseded.as_slice());
        let what = "Parity is the share of the tests passing on the baseline that also pass on the platform.";
        document.paragraph(format!("At commit {}. {what}", short_commit(&self.commit)));
        document.table(self.score_table());
        self.caveats()
            .into_iter()
            .for_each(|caveat| document.paragraph(caveat));
        document
    }

    fn excluded(&self, document: &mut Document) {
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        for Entry { name, released, .. } in self.entries() {
            for one in &released.exclusions {
                rules
                    .entry((&one.selects, &one.why.reason, one.tests))
                    .or_default()
                    .push(name);
            }
        }
        let rows = rules
            .into_iter()
            .map(|((selects, reason, tests), platforms)| {
                cells![thousands(tests), reason, selects, first_few(platforms, 6)]
            });
        document.section(
            "Excluded",
            Table::new([">Tests", "Reason", "Rule", "On"], rows),
        );
    }
}

impl FrozenRelease {
    /// The whole release, for readers who cannot reach the server.
    pub fn in_full(&self, superseded: Option<String>) -> Document {
        let mut document = self.release.head(superseded);
        self.release.excluded(&mut document);
        for Entry { name, released, .. } in self.release.entries() {
            document.section(
                format!("Gaps on {name}, by reason"),
                text::reasons(&released.reasons),
            );
            document.section(
                format!("Patterns in the unexplained gaps on {name}"),
                text::patterns(&released.patterns),
            );
            released
                .support_changes
                .iter()
                .for_each(|change| document.paragraph(change.text(&name)));
            if let Some(progress) = &released.since_previous {
                progress.name_tests(name, usize::MAX, &mut document);
            }
            let reasons: BTreeMap<_, _> = released
                .reasons
                .iter()
                .map(|group| (&group.why.group, &group.why.reason))
                .collect();
            let gaps = self.gaps_of(name);
            let row = |gap: &FrozenGap| {
                cells![
                    gap.test,
                    gap.status,
                    excerpt(reasons.get(&gap.group).unwrap_or(&&gap.message), 200)
                ]
            };
            let table = Table::new(["Test", "Status", "Reason"], gaps.iter().map(row));
            document.section(
                format!("All {} on {name}", plural(gaps.len(), "gap")),
                table,
            );
        }
        if !self.release.rules_text.is_empty() {
            document.heading(format!("Rules, version {}", self.release.rules_version));
            document
                .blocks
                .push(Block::Code(self.release.rules_text.clone()));
        }
        document
    }
}
