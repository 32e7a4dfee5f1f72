//! Finds each gap's reason.
//!
//! The first of these that applies gives the reason: a triage note on the test, a rule, a skip
//! list's entry, a triage note on the message, or the result itself.

mod explained;
mod note_index;
mod why_table;

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use time::Date;

pub use self::explained::{Excuse, Explained, ExplainedGap};
use self::note_index::NoteIndex;
use self::why_table::{Additions, Origin, WhyTable};
use super::annotations::Annotations;
use crate::parity::rules::Rule;
use crate::parity::rules::tags::{CATEGORY, OWNER, Tagger};
use crate::parity::{
    Breakdown, Gap, GroupId, Messages, Platform, Reason, RenamedCatalog, RenamedId, Rules, Status,
    Test, Why,
};

/// Everything that can explain the gaps of one platform.
pub struct Explainer<'a> {
    pub rules: &'a Rules,
    pub annotations: &'a Annotations,
    pub platform: Option<&'a Platform>,
    pub catalog: &'a RenamedCatalog,
    pub today: Date,
}

impl<'a> Explainer<'a> {
    /// Finds the reason for each gap of a comparison. `messages` must hold the gaps' messages.
    pub fn explain(&self, breakdown: &Breakdown, messages: Arc<Messages>) -> Explained {
        let mut search = ReasonSearch::new(self, breakdown, &messages);
        let mut gaps: Vec<_> = breakdown
            .gaps
            .iter()
            .map(|gap| search.explain(gap))
            .collect();
        let whys = search.into_whys();

        gaps.sort_by_cached_key(|gap| self.catalog.names.test(gap.test));
        Explained::new(gaps, whys, messages)
    }

    /// Returns the rules that can explain a gap on this platform, in the order of precedence.
    fn explaining_rules(&self) -> Vec<(Origin, &'a Rule)> {
        let mut rules = Vec::new();
        for (index, rule) in self.rules.known.iter().enumerate() {
            rules.push((Origin::KnownRule(index), rule));
        }
        // The tests of an expired exclusion are gaps again, and it was their explanation.
        for (index, rule) in self.rules.excludes.iter().enumerate() {
            if rule.reason.has_expired(self.today) {
                rules.push((Origin::ExcludeRule(index), rule));
            }
        }
        rules.retain(|(_, rule)| rule.selector.matches_platform(self.platform));
        rules
    }
}

/// The first note or rule about a gap that is still current, and the first that has expired.
#[derive(Default)]
struct GivenReasons {
    current: Option<Origin>,
    expired: Option<Origin>,
    /// The first current one that selects the test by name, class or suite.
    by_name: Option<Origin>,
}

impl GivenReasons {
    fn add(&mut self, origin: Origin, reason: &Reason, today: Date) {
        if reason.has_expired(today) {
            self.expired.get_or_insert(origin);
        } else {
            self.current.get_or_insert(origin);
        }
    }

    /// Like [`Self::add`], for a reason that selects the test by name, class or suite.
    fn add_by_name(&mut self, origin: Origin, reason: &Reason, today: Date) {
        self.add(origin, reason, today);
        if !reason.has_expired(today) {
            self.by_name.get_or_insert(origin);
        }
    }
}

/// The indexes and caches that are used while one comparison's gaps are explained.
struct ReasonSearch<'a> {
    explainer: &'a Explainer<'a>,
    breakdown: &'a Breakdown,
    messages: &'a Messages,
    table: WhyTable<'a>,
    notes: NoteIndex<'a>,
    /// The newest note on each message, by the index of the reason made from the message.
    note_by_message: HashMap<usize, Option<usize>>,
    rules: Vec<(Origin, &'a Rule)>,
    /// For each group seen so far, those of `rules` that select it.
    rules_by_group: HashMap<GroupId, Vec<(Origin, &'a Rule)>>,
    /// By skip list and then by entry: whether the entry applies to this platform.
    entry_applies: Vec<Vec<bool>>,
    /// The config and name of each suite that the target lacks altogether.
    absent_areas: HashSet<(&'a str, &'a str)>,
    owners: Tagger<'a>,
    categories: Tagger<'a>,
}

impl<'a> ReasonSearch<'a> {
    fn new(explainer: &'a Explainer<'a>, breakdown: &'a Breakdown, messages: &'a Messages) -> Self {
        let lists = explainer.annotations.lists.iter();
        let entry_applies = lists
            .map(|(list, _)| list.applies_to(explainer.platform, explainer.rules))
            .collect();
        Self {
            explainer,
            breakdown,
            messages,
            table: WhyTable::new(explainer, breakdown, messages),
            notes: NoteIndex::new(explainer),
            note_by_message: HashMap::default(),
            rules: explainer.explaining_rules(),
            rules_by_group: HashMap::default(),
            entry_applies,
            absent_areas: breakdown.absent_areas().collect(),
            owners: Tagger::new(explainer.rules, OWNER),
            categories: Tagger::new(explainer.rules, CATEGORY),
        }
    }

    fn into_whys(self) -> Vec<Why> {
        self.table.whys
    }

    fn explain(&mut self, gap: &Gap) -> ExplainedGap {
        let catalog = self.explainer.catalog;
        let id = catalog.renamed_id(gap.test);
        let test = catalog.names.test(id);

        let result = self.table.index_of(self.result_origin(gap, id));
        // A skip list says why a test did not run, so it cannot explain a failure.
        let list_entry = if gap.status.is_failure() {
            None
        } else {
            self.list_entry(id)
        };

        let mut given = self.given_reasons(gap, id);
        // A note on a message is about the gaps that nothing else explains. Its author chose those.
        if given.current.is_none()
            && list_entry.is_none()
            && let Some(note) = self.note_on_message(gap, id, result)
        {
            let reason = &self.explainer.annotations.notes[note].body.reason;
            given.add(Origin::Note(note), reason, self.explainer.today);
        }

        let main = match given.current.or(list_entry) {
            Some(origin) => self.table.index_of(origin),
            None => result,
        };
        let expired = match given.current {
            Some(_) => None,
            None => given.expired.map(|origin| self.table.index_of(origin)),
        };
        let listed = list_entry.map(|origin| self.table.index_of(origin));

        let mut additions = Additions {
            expired,
            listed: listed.filter(|&listed| listed != main),
            result: None,
            owner_tag: tag_value(&mut self.owners, test),
            category_tag: tag_value(&mut self.categories, test),
        };
        if result != main && !self.table.whys[result].tickets.is_empty() {
            additions.result = Some(result);
        }

        let why = self.table.index_with(main, additions);
        ExplainedGap {
            test: id,
            status: gap.status,
            cause: gap.cause,
            message: gap.message,
            why,
            expired,
            excuse: self.excuse(&given, why),
        }
    }

    /// Returns what the results themselves say about a gap.
    fn result_origin(&self, gap: &Gap, id: RenamedId) -> Origin {
        let names = &self.explainer.catalog.names;
        let group = names.test(id).group;
        let status = gap.status;

        let did_not_run = matches!(status, Status::Missed | Status::Skipped);
        if did_not_run
            && self.messages.text(gap.message).is_empty()
            && let Some(fact) = self.breakdown.fact_about(group)
        {
            return Origin::SuiteFact { fact, status };
        }

        let area = (group.config.as_str(), group.area());
        if status == Status::Missed && self.absent_areas.contains(&area) {
            return Origin::AbsentSuite(names.group_of(id));
        }

        Origin::Result {
            status,
            cause: gap.cause,
            message: gap.message,
        }
    }

    /// Returns the best excuse among a gap's reasons. `why` is the index of the one that is shown.
    fn excuse(&mut self, given: &GivenReasons, why: usize) -> Option<Excuse> {
        let shown = given.current?;
        Some(match given.by_name {
            Some(origin) if origin == shown => Excuse::ByName(why),
            Some(origin) => Excuse::ByName(self.table.index_of(origin)),
            None => Excuse::ByResult(why),
        })
    }

    /// Returns the note on a gap's message. `result` is the index of the gap's own reason.
    fn note_on_message(&mut self, gap: &Gap, id: RenamedId, result: usize) -> Option<usize> {
        let newest = self
            .note_by_message
            .entry(result)
            .or_insert_with(|| self.notes.newest_on_message(&self.table.whys[result]));
        let note = (*newest)?;
        if self.notes.is_replaced_for(note, id, gap.status) {
            return None;
        }
        Some(note)
    }

    /// Searches the notes on the gap's test, and then the rules.
    fn given_reasons(&mut self, gap: &Gap, id: RenamedId) -> GivenReasons {
        let explainer = self.explainer;
        let mut given = GivenReasons::default();

        if let Some(note) = self.notes.newest_on_test(id, gap.status) {
            let reason = &explainer.annotations.notes[note].body.reason;
            given.add_by_name(Origin::Note(note), reason, explainer.today);
        }

        let test = explainer.catalog.names.test(id);
        let group = explainer.catalog.names.group_of(id);
        let message = self.messages.text(gap.message);
        let rules = self.rules_by_group.entry(group).or_insert_with(|| {
            self.rules
                .iter()
                .filter(|(_, rule)| rule.selector.matches_group(test.group))
                .copied()
                .collect()
        });
        for &(origin, rule) in rules.iter() {
            let selector = &rule.selector;
            if !selector.matches_name(test.name) || !selector.matches_result(gap.status, message) {
                continue;
            }
            if selector.singles_out_tests() {
                given.add_by_name(origin, &rule.reason, explainer.today);
            } else {
                given.add(origin, &rule.reason, explainer.today);
            }
        }
        given
    }

    /// Returns the first entry of a skip list that names the test on this platform.
    fn list_entry(&self, test: RenamedId) -> Option<Origin> {
        for (list, (_, index)) in self.explainer.annotations.lists.iter().enumerate() {
            for entry in index.matching_any_name(self.explainer.catalog, test) {
                if self.entry_applies[list][entry] {
                    return Some(Origin::ListEntry { list, entry });
                }
            }
        }
        None
    }
}

/// Returns the value that a `[[tag]]` rule gives the test.
fn tag_value<'a>(tagger: &mut Tagger<'a>, test: Test<'a>) -> Option<Cow<'a, str>> {
    let (_rule, value) = tagger.by_rule(test)?;
    Some(value)
}
