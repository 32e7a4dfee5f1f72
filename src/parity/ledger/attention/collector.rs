//! Gathers the concerns about gaps, unexpected passes and triage notes.

use foldhash::{HashMap, HashSet};
use time::{Date, Duration};

use super::{Attention, Concern};
use crate::parity::display::plural;
use crate::parity::ledger::annotations::{Annotations, Note};
use crate::parity::{Cause, GapSources, Pair, Platform, RenamedId, Rules, Test, TestName, Why};

/// A skip that has lasted this long was not temporary.
const OLD_SKIP_AGE: Duration = Duration::days(180);

/// Gathers each concern once, with all its platforms and the number of times that it came up.
pub struct Collector<'a> {
    pub rules: &'a Rules,
    today: Date,
    /// By the kind of concern and a key that identifies its subject.
    found: HashMap<(Concern, String), Counted>,
}

struct Counted {
    attention: Attention,
    count: u32,
}

impl<'a> Collector<'a> {
    pub fn new(rules: &'a Rules, today: Date) -> Self {
        Self {
            rules,
            today,
            found: HashMap::default(),
        }
    }

    /// Returns the concerns, the most frequent first.
    pub fn finish(self) -> Vec<Attention> {
        let mut found: Vec<_> = self.found.into_values().collect();
        found.sort_by(|a, b| {
            let by_count = b.count.cmp(&a.count);
            by_count.then_with(|| a.attention.subject.cmp(&b.attention.subject))
        });

        let mut items = Vec::new();
        for Counted {
            mut attention,
            count,
        } in found
        {
            let counts_gaps = matches!(
                attention.concern,
                Concern::Expired | Concern::Old | Concern::NoTicket
            );
            if counts_gaps {
                let detail = format!("{} {}", plural(count, "gap"), attention.detail);
                attention.detail = detail.trim().to_owned();
            }
            items.push(attention);
        }
        items
    }

    /// Counts one occurrence of a concern. `describe` is called only for the first.
    pub fn add(
        &mut self,
        concern: Concern,
        key: &str,
        platform: &Platform,
        describe: impl FnOnce() -> Attention,
    ) {
        let entry = self.found.entry((concern, key.to_owned()));
        let counted = entry.or_insert_with(|| Counted {
            attention: describe(),
            count: 0,
        });
        counted.count += 1;
        if !counted.attention.platforms.contains(platform) {
            counted.attention.platforms.push(platform.clone());
        }
    }

    /// Counts a concern about the reason for a gap.
    fn add_reason(
        &mut self,
        concern: Concern,
        why: &Why,
        platform: &Platform,
        detail: impl FnOnce() -> String,
    ) {
        self.add(concern, &why.group, platform, || {
            let mut attention = Attention::new(concern, &why.reason, &detail(), why.place.clone());
            // An expired reason explains no gaps, so the ledger has no group for it.
            if concern != Concern::Expired {
                attention.group = Some(why.group.clone());
            }
            attention
        });
    }

    /// Counts a concern about one test.
    pub fn add_test(
        &mut self,
        concern: Concern,
        test: Test<'_>,
        platform: &Platform,
        detail: &str,
        place: Option<String>,
    ) {
        let test = TestName::from(test);
        let name = test.to_string();
        self.add(concern, &name, platform, || Attention {
            test: Some(test),
            ..Attention::new(concern, &name, detail, place)
        });
    }

    /// Adds the gaps that are old, or whose reason has expired or lacks a ticket.
    ///
    /// `seen` holds the gaps of the platform's other series, so that a shared gap counts once.
    pub fn add_gaps(&mut self, sources: &GapSources, seen: &mut HashSet<RenamedId>) {
        let platform = sources.platform();
        let explained = &sources.explained;
        for gap in &explained.gaps {
            if !seen.insert(gap.test) {
                continue;
            }

            if let Some(index) = gap.expired {
                let expired = &explained.whys[index];
                self.add_reason(Concern::Expired, expired, platform, || expiry_text(expired));
            }

            let why = explained.why(gap);
            if why.source.explains() && why.tickets.is_empty() {
                self.add_reason(Concern::NoTicket, why, platform, String::new);
            }

            if !gap.status.is_failure()
                && let Some(began) = sources.began(gap)
                && began.date() < self.today - OLD_SKIP_AGE
            {
                self.add_reason(Concern::Old, why, platform, || {
                    format!("since {}", began.date())
                });
            }
        }
    }

    /// Adds the tests that pass although they are marked as expected failures.
    pub fn add_unexpected_passes(&mut self, pair: &Pair, platform: &Platform) {
        let detail = "passes, and is still marked as an expected failure";
        for row in pair.counted() {
            if row.target.cause == Some(Cause::UnexpectedPass) {
                let test = pair.catalog.test(row.test);
                self.add_test(Concern::UnexpectedPass, test, platform, detail, None);
            }
        }
    }

    /// Adds the notes whose tests all pass. `series` holds every series of one platform.
    pub fn add_notes(&mut self, annotations: &Annotations, series: &[(GapSources, Pair)]) {
        let (sources, _) = &series[0];
        let platform = sources.platform();
        let detail = "all its tests pass on the default branch";
        for note in annotations.in_force() {
            if note.body.reason.has_expired(self.today) || !all_pass(note, platform, series) {
                continue;
            }
            let why = Why::of_note(note, self.rules);
            self.add(Concern::ListedButPassing, &why.group, platform, || {
                Attention::new(Concern::ListedButPassing, &why.reason, detail, why.place)
            });
        }
    }
}

fn expiry_text(why: &Why) -> String {
    match why.expires {
        Some(day) => format!("expired on {day}"),
        None => String::new(),
    }
}

/// Returns true if the note names tests on the platform, and they all pass in every series.
fn all_pass(note: &Note, platform: &Platform, series: &[(GapSources, Pair)]) -> bool {
    let covers = note.body.covers_on(Some(platform));
    let mut names_a_test = false;
    for &test in covers.flat_map(|cover| &cover.tests) {
        names_a_test = true;
        for (_, pair) in series {
            let outcome = pair.target.results.get(pair.catalog.renamed_id(test));
            if !outcome.passed() {
                return false;
            }
        }
    }
    names_a_test
}
