//! A gap's reason, and groups of gaps that share one.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use time::Date;
use utoipa::ToSchema;

use super::annotations::{Note, PushedList};
use super::message_pattern::{MessagePattern, Source};
use super::tickets::{Ticket, tickets_of};
use crate::parity::rules::Rule;
use crate::parity::{Reason, Rules, Status, share, stable_hash};

pub const UNCATEGORISED: &str = "No category";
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
    /// For a note on the whole group, where the message says enough to be matched.
    pub fn message_pattern(&self) -> Option<MessagePattern> {
        let (status, _) = self.pattern.as_ref()?;
        Some(MessagePattern {
            status: *status,
            source: self.source,
            text: self.reason.clone(),
            is_whole: true,
        })
    }

    pub(super) fn new(
        source: Source,
        place: Option<String>,
        given: &Reason,
        grouped_by: &str,
        rules: &Rules,
    ) -> Self {
        Self {
            group: format!(
                "{:016x}",
                stable_hash(format!("{source} {grouped_by}").as_bytes())
            ),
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

    /// Adds what a gap's other sources know: an expired reason's owner, a skip list's date, and everyone's tickets.
    /// Tags give the owner and the category where nothing else does.
    pub(super) fn completed_by(
        &self,
        [expired, listed, message]: [Option<&Self>; 3],
        [owner, category]: [Option<&str>; 2],
    ) -> Self {
        let all = [Some(self), expired, listed, message].into_iter().flatten();
        Self {
            owner: expired
                .and_then(|why| why.owner.as_deref())
                .or(self.owner.as_deref())
                .or(owner)
                .map(String::from),
            category: self.category.as_deref().or(category).map(String::from),
            tickets: all
                .flat_map(|why| &why.tickets)
                .unique_by(|ticket| &ticket.id)
                .cloned()
                .collect(),
            listed_since: listed.unwrap_or(self).listed_since,
            ..self.clone()
        }
    }

    /// Its own category, else one of the two for gaps without any.
    pub fn category(&self) -> &str {
        self.category
            .as_deref()
            .unwrap_or(if self.source.explains() {
                UNCATEGORISED
            } else {
                UNEXPLAINED
            })
    }

    pub fn of_rule(rule: &Rule, rules: &Rules) -> Self {
        Self::new(
            Source::Rule,
            Some(Rule::place(rule.line)),
            &rule.reason,
            &rule.reason.key(),
            rules,
        )
    }

    pub fn of_note(note: &Note, rules: &Rules) -> Self {
        let place = format!(
            "note {} by {}, {}",
            note.id,
            note.created.by,
            note.created.at.date()
        );
        Self::new(
            Source::Triage,
            Some(place),
            &note.body.reason,
            &note.body.reason.key(),
            rules,
        )
    }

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
        let place = format!(
            "{}:{}",
            if entry.file.is_empty() {
                &list.name
            } else {
                &entry.file
            },
            entry.line
        );
        let grouped_by = format!("{}\n{}", given.key(), entry.tickets.join(" "));
        Self {
            tickets: tickets_of(entry.tickets.clone(), "", rules),
            listed_since: list.first_seen.get(index).copied(),
            ..Self::new(Source::List, Some(place), &given, &grouped_by, rules)
        }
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

/// Largest first. `passed_on_baseline` is the divisor of parity.
pub fn group_by_reason<'a>(
    gaps: impl IntoIterator<Item = (&'a Why, Status)>,
    passed_on_baseline: u32,
) -> Vec<ReasonGroup> {
    let mut groups = HashMap::<&str, ReasonGroup>::default();
    let mut tickets = HashSet::default();
    for (why, status) in gaps {
        let group = groups.entry(&why.group).or_insert_with(|| ReasonGroup {
            why: Why {
                tickets: Vec::new(),
                ..why.clone()
            },
            explained: why.source.explains(),
            gaps: 0,
            parity_cost: None,
            statuses: BTreeSet::new(),
        });
        group.gaps += 1;
        group.statuses.insert(status);
        // A group has all its gaps' tickets, their earliest date, and an owner or category only if they share it.
        let new_tickets = why
            .tickets
            .iter()
            .filter(|&ticket| tickets.insert((&why.group, &ticket.id)));
        group.why.tickets.extend(new_tickets.cloned());
        group.why.listed_since = group
            .why
            .listed_since
            .into_iter()
            .chain(why.listed_since)
            .min();
        if group.why.owner != why.owner {
            group.why.owner = None;
        }
        if group.why.category != why.category {
            group.why.category = None;
        }
        // One message is shown as it is, and several as what they share.
        if let Some((_, pattern)) = &why.pattern
            && group.why.reason != why.reason
            && group.why.reason != *pattern
        {
            group.why.reason.clone_from(pattern);
        }
        if why.source == Source::List && group.why.place != why.place {
            group.why.place = why
                .place
                .as_ref()
                .and_then(|place| Some(place.rsplit_once(':')?.0.to_owned()));
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups
        .iter_mut()
        .for_each(|group| group.parity_cost = share(group.gaps, passed_on_baseline));
    groups.sort_by(|a, b| {
        (b.gaps, &a.why.reason, &a.why.group).cmp(&(a.gaps, &b.why.reason, &b.why.group))
    });
    groups
}
