//! Builds each distinct reason of a comparison once, however many gaps share it.

use std::borrow::Cow;

use foldhash::HashMap;
use itertools::Itertools;

use super::Explainer;
use crate::parity::ledger::message_pattern::{MessagePattern, Source};
use crate::parity::{Breakdown, Cause, GroupId, MessageKey, Messages, Reason, Status, Why};

/// Where a reason comes from. Each number is an index in the list of such things.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Origin {
    Note(usize),
    KnownRule(usize),
    ExcludeRule(usize),
    ListEntry {
        list: usize,
        entry: usize,
    },
    /// Something that happened to the whole suite, such as a crash.
    SuiteFact {
        fact: usize,
        status: Status,
    },
    AbsentSuite(GroupId),
    /// The test's own result.
    Result {
        status: Status,
        cause: Option<Cause>,
        message: MessageKey,
    },
}

/// What a gap's other sources add to its main reason. Each number is an index in the table.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Additions<'a> {
    /// An expired reason, which gives its owner and tickets.
    pub expired: Option<usize>,
    /// A skip list's entry, which gives its date and tickets.
    pub listed: Option<usize>,
    /// The test's own result, which gives the tickets in its message.
    pub result: Option<usize>,
    /// The test's tags, which are used where nothing else gives an owner or a category.
    pub owner_tag: Option<Cow<'a, str>>,
    pub category_tag: Option<Cow<'a, str>>,
}

/// The reasons built so far.
pub struct WhyTable<'a> {
    explainer: &'a Explainer<'a>,
    breakdown: &'a Breakdown,
    messages: &'a Messages,
    pub whys: Vec<Why>,
    by_origin: HashMap<Origin, usize>,
    by_additions: HashMap<(usize, Additions<'a>), usize>,
}

impl<'a> WhyTable<'a> {
    pub fn new(
        explainer: &'a Explainer<'a>,
        breakdown: &'a Breakdown,
        messages: &'a Messages,
    ) -> Self {
        Self {
            explainer,
            breakdown,
            messages,
            whys: Vec::new(),
            by_origin: HashMap::default(),
            by_additions: HashMap::default(),
        }
    }

    /// Returns the index of the origin's reason, and builds the reason if it is new.
    pub fn index_of(&mut self, origin: Origin) -> usize {
        if let Some(&index) = self.by_origin.get(&origin) {
            return index;
        }
        let index = self.whys.len();
        self.whys.push(self.build(origin));
        self.by_origin.insert(origin, index);
        index
    }

    /// Returns the index of a reason that combines the main one with the additions.
    pub fn index_with(&mut self, main: usize, additions: Additions<'a>) -> usize {
        if additions == Additions::default() {
            return main;
        }
        let key = (main, additions);
        if let Some(&index) = self.by_additions.get(&key) {
            return index;
        }
        let index = self.whys.len();
        self.whys.push(self.combine(main, &key.1));
        self.by_additions.insert(key, index);
        index
    }

    fn combine(&self, main: usize, additions: &Additions<'_>) -> Why {
        let mut why = self.whys[main].clone();

        if let Some(expired) = additions.expired
            && let Some(owner) = &self.whys[expired].owner
        {
            why.owner = Some(owner.clone());
        }
        if why.owner.is_none() {
            why.owner = additions.owner_tag.as_deref().map(String::from);
        }
        if why.category.is_none() {
            why.category = additions.category_tag.as_deref().map(String::from);
        }
        if let Some(listed) = additions.listed {
            why.listed_since = self.whys[listed].listed_since;
        }

        let sources = [
            Some(main),
            additions.expired,
            additions.listed,
            additions.result,
        ];
        why.tickets = sources
            .into_iter()
            .flatten()
            .flat_map(|source| &self.whys[source].tickets)
            .unique_by(|ticket| &ticket.id)
            .cloned()
            .collect();
        why
    }

    fn build(&self, origin: Origin) -> Why {
        let rules = self.explainer.rules;
        let annotations = self.explainer.annotations;
        match origin {
            Origin::Note(note) => Why::of_note(&annotations.notes[note], rules),
            Origin::KnownRule(rule) => Why::of_rule(&rules.known[rule], rules),
            Origin::ExcludeRule(rule) => Why::of_rule(&rules.excludes[rule], rules),
            Origin::ListEntry { list, entry } => {
                let (list, _) = &annotations.lists[list];
                Why::of_entry(list, entry, rules)
            }
            Origin::SuiteFact { fact, status } => {
                let (_, fact) = &self.breakdown.facts[fact];
                let why = self.of_text(Source::Suite, status, fact.explanation(), None);
                without_pattern(why)
            }
            Origin::AbsentSuite(group) => {
                let area = self.explainer.catalog.names.group(group).area();
                let text = format!("The whole of {area} is absent");
                self.of_text(Source::Suite, Status::Missed, text, None)
            }
            Origin::Result {
                status,
                cause,
                message,
            } => self.of_result(status, cause, message),
        }
    }

    fn of_result(&self, status: Status, cause: Option<Cause>, key: MessageKey) -> Why {
        let message = self.messages.text(key);
        let text = match cause {
            _ if !message.is_empty() => message.to_owned(),
            Some(cause) => format!("No message ({cause})"),
            None if status == Status::Missed => "Absent on the target".to_owned(),
            None => format!("No message ({status})"),
        };
        let stored_pattern = self.messages.stored_pattern(key);
        let why = self.of_text(Source::Message, status, text, stored_pattern);

        // A note on a bare "Timeout" or "Disabled" would explain away every later one.
        let has_several_words = message.contains(' ');
        if has_several_words {
            why
        } else {
            without_pattern(why)
        }
    }

    /// Builds a reason that no person gave. Such reasons are grouped by status and masked text.
    fn of_text(
        &self,
        source: Source,
        status: Status,
        text: String,
        stored_pattern: Option<&str>,
    ) -> Why {
        let unmasked = MessagePattern {
            status,
            source,
            text,
            is_whole: true,
        };
        let masked_text = match stored_pattern {
            Some(pattern) => pattern.to_owned(),
            None => unmasked.masked_text(),
        };
        let reason = Reason {
            reason: unmasked.text,
            ..Reason::default()
        };

        let group_key = format!("{status} {masked_text}");
        let mut why = Why::new(source, None, &reason, &group_key, self.explainer.rules);
        why.pattern = Some((status, masked_text));
        why
    }
}

/// Marks a reason as too vague for a note to cover every gap that has it.
fn without_pattern(mut why: Why) -> Why {
    why.pattern = None;
    why
}
