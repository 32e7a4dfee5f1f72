//! A gap's reason, and groups of gaps that share one.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use time::Date;
use utoipa::ToSchema;

use super::annotations::{Note, PushedList};
use super::message_pattern::{MessagePattern, Source};
use super::tickets::{Ticket, tickets_of};
use crate::parity::rules::Rule;
use crate::parity::{Reason, Rules, Status, share, stable_hash};

/// The category shown for a reason that a person gave without one.
pub const UNCATEGORISED: &str = "No category";
/// The category shown for a gap that no person has explained.
pub const UNEXPLAINED: &str = "Unexplained";

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Why {
    /// The same for all gaps that share this reason, on any platform.
    pub group: String,
    pub source: Source,
    /// Where it is written: the rule's or the list's line, or the note and its author.
    pub place: Option<String>,
    pub reason: String,
    pub category: Option<String>,
    pub owner: Option<String>,
    pub tickets: Vec<Ticket>,
    pub expires: Option<Date>,
    /// When a skip list first held the test, whichever source gives the reason.
    pub listed_since: Option<Date>,
    /// What a note on the whole group would match, where the message says enough to be matched.
    #[serde(skip)]
    pub pattern: Option<(Status, String)>,
}

impl Why {
    /// Returns the pattern for a note on the whole group, or None if the message is too vague.
    pub fn message_pattern(&self) -> Option<MessagePattern> {
        let (status, _) = self.pattern.as_ref()?;
        Some(MessagePattern {
            status: *status,
            source: self.source,
            text: self.reason.clone(),
            is_whole: true,
        })
    }

    /// Builds a reason. Reasons with the same source and `group_key` form one group.
    pub(super) fn new(
        source: Source,
        place: Option<String>,
        given: &Reason,
        group_key: &str,
        rules: &Rules,
    ) -> Self {
        // Links and releases hold group ids, so the hashed text must not change.
        let group_hash = stable_hash(format!("{source} {group_key}").as_bytes());
        Self {
            group: format!("{group_hash:016x}"),
            source,
            place,
            reason: given.reason.clone(),
            category: given.category.clone(),
            owner: given.owner.clone(),
            tickets: tickets_of(given.ticket.clone(), &given.reason, rules),
            expires: given.expires,
            listed_since: None,
            pattern: None,
        }
    }

    /// Returns the category to show, even where the reason has none.
    pub fn category(&self) -> &str {
        match &self.category {
            Some(category) => category,
            None if self.source.explains() => UNCATEGORISED,
            None => UNEXPLAINED,
        }
    }

    /// Returns the reason that an `[[exclude]]` or `[[known]]` rule gives.
    pub fn of_rule(rule: &Rule, rules: &Rules) -> Self {
        let place = Rule::place(rule.line);
        let reason = &rule.reason;
        Self::new(Source::Rule, Some(place), reason, &reason.key(), rules)
    }

    /// Returns the reason that a triage note gives.
    pub fn of_note(note: &Note, rules: &Rules) -> Self {
        let author = &note.created.by;
        let day = note.created.at.date();
        let place = format!("note {} by {author}, {day}", note.id);
        let reason = &note.body.reason;
        Self::new(Source::Triage, Some(place), reason, &reason.key(), rules)
    }

    /// Returns the reason that the list's entry at `index` gives.
    pub fn of_entry(list: &PushedList, index: usize, rules: &Rules) -> Self {
        let entry = &list.entries[index];
        let reason = if entry.reason.is_empty() {
            "Listed without a reason".into()
        } else {
            entry.reason.clone()
        };
        let given = Reason {
            reason,
            category: entry.category.clone(),
            owner: entry.owner.clone(),
            ..Reason::default()
        };

        let file = if entry.file.is_empty() {
            &list.name
        } else {
            &entry.file
        };
        let place = format!("{file}:{}", entry.line);
        let group_key = format!("{}\n{}", given.key(), entry.tickets.join(" "));

        let mut why = Self::new(Source::List, Some(place), &given, &group_key, rules);
        why.tickets = tickets_of(entry.tickets.clone(), "", rules);
        why.listed_since = list.first_seen.get(index).copied();
        why
    }
}

/// Gaps that share a reason.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReasonGroup {
    #[serde(flatten)]
    pub why: Why,
    pub explained: bool,
    pub gaps: u32,
    /// The points of parity that closing them all would win back.
    pub parity_cost: Option<f64>,
    pub statuses: BTreeSet<Status>,
}

impl ReasonGroup {
    /// Starts a group that has no gaps or tickets yet.
    fn empty(why: &Why) -> Self {
        Self {
            why: Why {
                tickets: Vec::new(),
                ..why.clone()
            },
            explained: why.source.explains(),
            gaps: 0,
            parity_cost: None,
            statuses: BTreeSet::new(),
        }
    }

    /// Counts a gap, and reduces the group's reason to what all its gaps have in common.
    fn add_gap(&mut self, why: &Why, status: Status) {
        self.gaps += 1;
        self.statuses.insert(status);

        let shared = &mut self.why;
        if let Some(day) = why.listed_since
            && shared.listed_since.is_none_or(|earliest| day < earliest)
        {
            shared.listed_since = Some(day);
        }
        if shared.owner != why.owner {
            shared.owner = None;
        }
        if shared.category != why.category {
            shared.category = None;
        }

        // One message is shown as it is. Different messages are shown as their pattern.
        if let Some((_, pattern)) = &why.pattern
            && shared.reason != why.reason
            && shared.reason != *pattern
        {
            shared.reason.clone_from(pattern);
        }

        // Entries on different lines of a skip list are shown as just the file.
        if why.source == Source::List && shared.place != why.place {
            shared.place = why.place.as_deref().and_then(file_of_place);
        }
    }
}

/// Returns the `file` of `file:line`.
fn file_of_place(place: &str) -> Option<String> {
    let (file, _line) = place.rsplit_once(':')?;
    Some(file.to_owned())
}

/// Groups gaps by their reason, largest group first. `passed_on_baseline` is parity's divisor.
pub fn group_by_reason<'a>(
    gaps: impl IntoIterator<Item = (&'a Why, Status)>,
    passed_on_baseline: u32,
) -> Vec<ReasonGroup> {
    let mut groups = HashMap::<&str, ReasonGroup>::default();
    let mut seen_tickets = HashSet::default();
    for (why, status) in gaps {
        let group = groups
            .entry(&why.group)
            .or_insert_with(|| ReasonGroup::empty(why));
        group.add_gap(why, status);
        for ticket in &why.tickets {
            if seen_tickets.insert((&why.group, &ticket.id)) {
                group.why.tickets.push(ticket.clone());
            }
        }
    }

    let mut groups: Vec<_> = groups.into_values().collect();
    for group in &mut groups {
        group.parity_cost = share(group.gaps, passed_on_baseline);
    }
    groups.sort_by(|a, b| {
        b.gaps
            .cmp(&a.gaps)
            .then_with(|| a.why.reason.cmp(&b.why.reason))
            .then_with(|| a.why.group.cmp(&b.why.group))
    });
    groups
}
