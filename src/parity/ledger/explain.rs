//! Finds each gap's reason: in a triage note, a rule, a skip list or, failing those, the results themselves.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use time::Date;

use super::annotations::{Annotations, Note};
use super::message_pattern::{MessagePattern, Source};
use super::reasons::group_by_reason;
use crate::parity::rules::Rule;
use crate::parity::rules::tags::{CATEGORY, OWNER, Tagger};
use crate::parity::{
    Breakdown, Cause, Gap, GroupId, Inclusion, MessageKey, Messages, Outcome, Platform, Reason,
    ReasonGroup, RenamedCatalog, RenamedId, Row, Rules, Status, TestId, Why,
};

#[derive(Clone, Copy, Debug)]
pub struct ExplainedGap {
    pub test: RenamedId,
    pub status: Status,
    pub cause: Option<Cause>,
    pub message: MessageKey,
    /// An index in [`Explained::whys`].
    pub why: usize,
    /// The index of an explanation that has expired, and that no rule or note has replaced.
    pub expired: Option<usize>,
}

impl ExplainedGap {
    pub fn row(&self, catalog: &RenamedCatalog) -> Row {
        let Self {
            test,
            status,
            cause,
            message,
            ..
        } = *self;
        let target = Outcome {
            cause,
            message,
            ..Outcome::new(status)
        };
        let baseline = Outcome::new(Status::Passed);
        Row {
            test,
            group: catalog.names.group_of(test),
            baseline,
            target,
            inclusion: Inclusion::Counted,
        }
    }
}

/// A comparison's gaps with their reasons.
#[derive(Default)]
pub struct Explained {
    /// By test name.
    pub gaps: Vec<ExplainedGap>,
    pub whys: Vec<Why>,
    /// Has at least the messages of the gaps.
    pub messages: Arc<Messages>,
    /// Each test's index in `gaps`.
    positions: HashMap<RenamedId, usize>,
}

impl Explained {
    pub fn new(gaps: Vec<ExplainedGap>, whys: Vec<Why>, messages: Arc<Messages>) -> Self {
        let positions = gaps
            .iter()
            .enumerate()
            .map(|(position, gap)| (gap.test, position))
            .collect();
        Self {
            gaps,
            whys,
            messages,
            positions,
        }
    }

    pub fn find(&self, test: RenamedId) -> Option<&ExplainedGap> {
        self.positions
            .get(&test)
            .map(|&position| &self.gaps[position])
    }

    pub fn why(&self, gap: &ExplainedGap) -> &Why {
        &self.whys[gap.why]
    }

    pub fn reasons(&self, passed_on_baseline: u32) -> Vec<ReasonGroup> {
        group_by_reason(
            self.gaps.iter().map(|gap| (self.why(gap), gap.status)),
            passed_on_baseline,
        )
    }

    pub fn bytes(&self) -> usize {
        self.gaps.len() * 64 + self.whys.len() * 600 + self.messages.bytes()
    }
}

/// Where a [`Why`] comes from, so that each is made once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    Note(usize),
    Known(usize),
    Exclude(usize),
    Entry(usize, usize),
    Fact(usize, Status),
    AbsentSuite(GroupId),
    Result(Status, Option<Cause>, MessageKey),
}

pub struct Explainer<'a> {
    pub rules: &'a Rules,
    pub annotations: &'a Annotations,
    pub platform: Option<&'a Platform>,
    pub catalog: &'a RenamedCatalog,
    pub today: Date,
}

/// The rules, notes and entries that are about one platform.
struct Relevant<'a> {
    known: Vec<(Origin, &'a Rule)>,
    /// Each with the status that the test must have.
    notes_by_test: HashMap<RenamedId, Vec<(usize, Option<Status>)>>,
    /// Each under [`MessagePattern::is_whole`] and its masked text.
    notes_by_pattern: HashMap<(bool, (Status, String)), usize>,
    has_old_patterns: bool,
    entries: Vec<Vec<bool>>,
}

impl Relevant<'_> {
    /// The newest note on a gap's own message.
    fn note_on_message(&self, all: &[Note], own: &Why) -> Option<usize> {
        let old = own.message_pattern().filter(|_| self.has_old_patterns);
        let old = old.map(|pattern| {
            (
                false,
                MessagePattern {
                    is_whole: false,
                    ..pattern
                }
                .masked(),
            )
        });
        let keys = own
            .pattern
            .clone()
            .map(|pattern| (true, pattern))
            .into_iter()
            .chain(old);
        keys.filter_map(|key| self.notes_by_pattern.get(&key).copied())
            .max_by_key(|index| all[*index].rank())
    }

    /// The newest note on the test, then the newest on its message. A newer note replaces an older one for good,
    /// so the older one does not return when the newer one expires.
    fn notes(
        &self,
        all: &[Note],
        test: RenamedId,
        status: Status,
        on_message: Option<usize>,
    ) -> impl Iterator<Item = usize> + use<> {
        let rank = |index: &usize| all[*index].rank();
        let on_test = self.notes_by_test.get(&test).into_iter().flatten();
        let on_test = on_test.filter(|(_, wanted)| wanted.is_none_or(|wanted| wanted == status));
        let on_test = on_test.map(|(index, _)| *index).max_by_key(rank);
        on_test
            .into_iter()
            .chain(on_message.filter(|index| Some(rank(index)) > on_test.as_ref().map(rank)))
    }
}

impl<'a> Explainer<'a> {
    fn relevant(&self) -> Relevant<'a> {
        let known = self
            .rules
            .known
            .iter()
            .enumerate()
            .map(|(index, rule)| (Origin::Known(index), rule));
        // The tests of an expired exclusion are gaps again, and it was their explanation.
        let excludes = self
            .rules
            .excludes
            .iter()
            .enumerate()
            .filter(|(_, rule)| rule.reason.has_expired(self.today));
        let rules = known.chain(excludes.map(|(index, rule)| (Origin::Exclude(index), rule)));
        let lists = self.annotations.lists.iter();
        let mut relevant = Relevant {
            known: rules
                .filter(|(_, rule)| rule.selector.matches_platform(self.platform))
                .collect(),
            notes_by_test: HashMap::default(),
            notes_by_pattern: HashMap::default(),
            has_old_patterns: false,
            entries: lists
                .map(|(list, _)| list.applies_to(self.platform, self.rules))
                .collect(),
        };
        for (index, note) in self
            .annotations
            .notes
            .iter()
            .enumerate()
            .filter(|(_, note)| note.withdrawn.is_none())
        {
            for cover in note.body.covers_on(self.platform) {
                for &test in cover
                    .tests
                    .iter()
                    .filter(|test| test.index() < self.catalog.stored.len())
                {
                    let notes = relevant
                        .notes_by_test
                        .entry(self.catalog.renamed_id(test))
                        .or_default();
                    notes.push((index, cover.status));
                }
                if let Some(pattern) = &cover.pattern {
                    let newest = relevant
                        .notes_by_pattern
                        .entry((pattern.is_whole, pattern.masked()))
                        .or_insert(index);
                    if note.rank() > self.annotations.notes[*newest].rank() {
                        *newest = index;
                    }
                    relevant.has_old_patterns |= !pattern.is_whole;
                }
            }
        }
        relevant
    }

    pub fn explain(&self, breakdown: &Breakdown, messages: Arc<Messages>) -> Explained {
        let relevant = self.relevant();
        let names = &self.catalog.names;
        let absent: HashSet<_> = breakdown.absent_areas().collect();
        let mut explained = Explained::default();
        let mut made = HashMap::default();
        let mut notes_on_messages = HashMap::default();
        let mut completed = HashMap::default();
        let mut taggers = [OWNER, CATEGORY].map(|key| Tagger::new(self.rules, key));
        let mut rules_of_group = HashMap::<GroupId, Vec<_>>::default();
        for gap in &breakdown.gaps {
            let id = self.catalog.renamed_id(gap.test);
            let test = names.test(id);
            let group = names.group_of(id);
            let message = messages.text(gap.message);
            let mut index_of = |origin, whys: &mut Vec<Why>| {
                *made.entry(origin).or_insert_with(|| {
                    whys.push(self.why(origin, breakdown, &messages));
                    whys.len() - 1
                })
            };
            let is_silent =
                matches!(gap.status, Status::Missed | Status::Skipped) && message.is_empty();
            let own = match is_silent
                .then(|| breakdown.fact_about(test.group))
                .flatten()
            {
                Some(fact) => Origin::Fact(fact, gap.status),
                None if gap.status == Status::Missed
                    && absent.contains(&(&*test.group.config, test.group.area())) =>
                {
                    Origin::AbsentSuite(group)
                }
                None => Origin::Result(gap.status, gap.cause, gap.message),
            };
            let own = index_of(own, &mut explained.whys);

            let all_notes = &self.annotations.notes;
            let on_message = || relevant.note_on_message(all_notes, &explained.whys[own]);
            let notes = relevant.notes(
                all_notes,
                id,
                gap.status,
                *notes_on_messages.entry(own).or_insert_with(on_message),
            );
            let notes = notes.map(|index| (Origin::Note(index), &all_notes[index].body.reason));
            let rules = rules_of_group.entry(group).or_insert_with(|| {
                relevant
                    .known
                    .iter()
                    .filter(|(_, rule)| rule.selector.matches_group(test.group))
                    .collect()
            });
            let rules = rules.iter().filter(|(_, rule)| {
                rule.selector.matches_name(test.name)
                    && rule.selector.matches_result(gap.status, message)
            });
            let (expired, current): (Vec<_>, Vec<_>) = notes
                .chain(rules.map(|(origin, rule)| (*origin, &rule.reason)))
                .partition(|(_, given)| given.has_expired(self.today));
            let listed = self
                .listed(&relevant, id)
                .filter(|_| !gap.status.is_failure());
            let why = current.first().map(|(origin, _)| *origin).or(listed);
            let why = why.map_or(own, |origin| index_of(origin, &mut explained.whys));
            let expired = expired.first().filter(|_| current.is_empty());
            let expired = expired.map(|(origin, _)| index_of(*origin, &mut explained.whys));
            let listed = listed.map(|origin| index_of(origin, &mut explained.whys));
            let with_tickets = Some(own).filter(|&own| !explained.whys[own].tickets.is_empty());
            let others =
                [expired, listed, with_tickets].map(|other| other.filter(|&other| other != why));
            let tags = taggers
                .each_mut()
                .map(|tagger| tagger.by_rule(test).map(|(_, value)| value));
            let why = match (others, tags) {
                ([None, None, None], [None, None]) => why,
                (others, tags) => {
                    *completed
                        .entry((why, others, tags))
                        .or_insert_with_key(|(.., tags)| {
                            let whys = &mut explained.whys;
                            let others = others.map(|other| other.map(|index| &whys[index]));
                            whys.push(
                                whys[why]
                                    .completed_by(others, tags.each_ref().map(Option::as_deref)),
                            );
                            whys.len() - 1
                        })
                }
            };
            let Gap {
                status,
                cause,
                message,
                ..
            } = *gap;
            explained.gaps.push(ExplainedGap {
                test: id,
                status,
                cause,
                message,
                why,
                expired,
            });
        }
        explained
            .gaps
            .sort_by_cached_key(|one| names.test(one.test));
        Explained::new(explained.gaps, explained.whys, messages)
    }

    fn listed(&self, relevant: &Relevant<'_>, test: RenamedId) -> Option<Origin> {
        self.annotations
            .lists
            .iter()
            .enumerate()
            .find_map(|(list, (_, index))| {
                let mut entries = index.matching_any_name(self.catalog, test).into_iter();
                entries
                    .find(|&entry| relevant.entries[list][entry])
                    .map(|entry| Origin::Entry(list, entry))
            })
    }

    fn why(&self, origin: Origin, breakdown: &Breakdown, messages: &Messages) -> Why {
        let (source, status, text, is_specific) = match origin {
            Origin::Note(index) => return Why::of_note(&self.annotations.notes[index], self.rules),
            Origin::Known(index) => return Why::of_rule(&self.rules.known[index], self.rules),
            Origin::Exclude(index) => return Why::of_rule(&self.rules.excludes[index], self.rules),
            Origin::Entry(list, entry) => {
                return Why::of_entry(&self.annotations.lists[list].0, entry, self.rules);
            }
            Origin::Fact(index, status) => (
                Source::Suite,
                status,
                breakdown.facts[index].1.explanation(),
                false,
            ),
            Origin::AbsentSuite(group) => {
                let area = self.catalog.names.group(group).area();
                (
                    Source::Suite,
                    Status::Missed,
                    format!("The whole of {area} is absent"),
                    true,
                )
            }
            Origin::Result(status, cause, key) => match (messages.text(key), cause) {
                ("", Some(cause)) => (
                    Source::Message,
                    status,
                    format!("No message ({cause})"),
                    false,
                ),
                ("", _) if status == Status::Missed => (
                    Source::Message,
                    status,
                    "Absent on the target".into(),
                    false,
                ),
                ("", None) => (
                    Source::Message,
                    status,
                    format!("No message ({status})"),
                    false,
                ),
                // A note on a bare "Timeout" or "Disabled" would explain away every later one.
                (text, _) => (Source::Message, status, text.to_owned(), text.contains(' ')),
            },
        };
        let unmasked = MessagePattern {
            status,
            source,
            text,
            is_whole: true,
        };
        let stored = if let Origin::Result(_, _, key) = origin {
            messages.stored_pattern(key)
        } else {
            None
        };
        let pattern =
            stored.map_or_else(|| unmasked.masked(), |pattern| (status, pattern.to_owned()));
        let given = Reason {
            reason: unmasked.text,
            ..Reason::default()
        };
        let why = Why::new(
            source,
            None,
            &given,
            &format!("{status} {}", pattern.1),
            self.rules,
        );
        Why {
            pattern: is_specific.then_some(pattern),
            ..why
        }
    }
}
