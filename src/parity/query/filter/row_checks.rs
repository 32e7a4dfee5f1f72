//! Compiles the terms about a test's result, reason and history on one platform.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use time::Duration;

use super::test_checks::TestCheck;
use crate::parity::history::flakiness::Records;
use crate::parity::ledger::tickets::Ticket;
use crate::parity::query::{RowTerm, Value};
use crate::parity::{Explained, ExplainedGap, MessageKey, Messages, RenamedId, Row, Why};

/// Decides a term for one row of a comparison.
pub type RowCheck<'a> = Box<dyn Fn(&Row) -> bool + Sync + 'a>;

/// What is known about the platform of a row. Only what the query asks for is filled in.
#[derive(Default)]
pub struct RowEvidence {
    pub explained: Arc<Explained>,
    /// The messages of the tests that are not gaps.
    pub messages: Vec<Arc<Messages>>,
    /// How long each gap has been open.
    pub ages: HashMap<RenamedId, Duration>,
    /// The gaps of the previous run, if there is one.
    pub old_gaps: Option<HashSet<RenamedId>>,
    /// The tests' records of flakiness.
    pub records: Arc<Records>,
}

impl RowEvidence {
    /// Compiles a term for this platform. `fallback` decides it for the rows without a reason.
    pub(super) fn compile<'a>(
        &'a self,
        term: &'a RowTerm,
        fallback: &'a TestCheck,
    ) -> RowCheck<'a> {
        match term {
            RowTerm::Status(status) => Box::new(move |row| row.target.status == *status),
            RowTerm::Cause(cause) => Box::new(move |row| row.target.cause == *cause),
            RowTerm::Message(text) => {
                let keys = self.messages_matching(text);
                Box::new(move |row| keys.contains(&row.target.message))
            }
            RowTerm::BaselineMessage(text) => {
                let keys = self.messages_matching(text);
                Box::new(move |row| keys.contains(&row.baseline.message))
            }
            RowTerm::Gap => Box::new(|row| row.is_gap() && row.is_counted()),
            RowTerm::Expired => {
                Box::new(|row| self.gap(row).is_some_and(|gap| gap.expired.is_some()))
            }
            RowTerm::New => Box::new(|row| self.is_new_gap(row)),
            RowTerm::Flaky => Box::new(|row| self.is_flaky(row)),
            RowTerm::Age(min, max) => Box::new(move |row| self.has_age(row, (*min, *max))),

            RowTerm::Reason(Value::None) => self.by_reason(fallback, |why| !why.source.explains()),
            RowTerm::Reason(text) => self.by_reason(fallback, |why| text.matches(&why.reason)),
            RowTerm::Explained => self.by_reason(fallback, |why| why.source.explains()),
            RowTerm::Group(group) => self.by_reason(fallback, |why| why.group == *group),
            RowTerm::Category(Value::None) => {
                self.by_reason(fallback, |why| why.category.is_none())
            }
            RowTerm::Category(name) => self.by_reason(fallback, |why| name.matches(why.category())),
            RowTerm::Ticket(Value::None) => self.by_reason(fallback, |why| why.tickets.is_empty()),
            RowTerm::Ticket(id) => self.by_reason(fallback, |why| {
                why.tickets.iter().any(|ticket| ticket_matches(ticket, id))
            }),
            RowTerm::Owner(name) => self.by_owner(fallback, name),
        }
    }

    /// Returns the row's explained gap, or None if the row is not a gap.
    fn gap(&self, row: &Row) -> Option<&ExplainedGap> {
        if !row.is_gap() {
            return None;
        }
        self.explained.find(row.test)
    }

    /// Compiles a condition on a gap's reason. Each reason is tested once, not once for each gap.
    fn by_reason<'a>(
        &'a self,
        fallback: &'a TestCheck,
        condition: impl Fn(&Why) -> bool,
    ) -> RowCheck<'a> {
        let holds_by_why: Vec<bool> = self.explained.whys.iter().map(condition).collect();
        Box::new(move |row| match self.gap(row) {
            Some(gap) => holds_by_why[gap.why],
            None => fallback(row.test, row.group),
        })
    }

    /// Compiles a condition on a gap's owner.
    ///
    /// The fallback also decides where the reason has no owner. A release stores its reasons by
    /// group, and keeps an owner only if all the group's gaps have it.
    fn by_owner<'a>(&'a self, fallback: &'a TestCheck, name: &Value) -> RowCheck<'a> {
        let owners = self.explained.whys.iter().map(|why| why.owner.as_deref());
        let holds_by_why: Vec<Option<bool>> = owners
            .map(|owner| owner.map(|owner| name.matches(owner)))
            .collect();
        Box::new(move |row| {
            if let Some(gap) = self.gap(row)
                && let Some(holds) = holds_by_why[gap.why]
            {
                return holds;
            }
            fallback(row.test, row.group)
        })
    }

    fn is_new_gap(&self, row: &Row) -> bool {
        let Some(old_gaps) = &self.old_gaps else {
            return false;
        };
        row.is_gap() && row.is_counted() && !old_gaps.contains(&row.test)
    }

    fn is_flaky(&self, row: &Row) -> bool {
        row.target.is_flaky()
            || self
                .records
                .get(&row.test)
                .is_some_and(|record| record.flaky)
    }

    fn has_age(&self, row: &Row, range: (Bound<Duration>, Bound<Duration>)) -> bool {
        row.is_gap()
            && self
                .ages
                .get(&row.test)
                .is_some_and(|age| range.contains(age))
    }

    /// Returns the keys of the messages that match, which may include the key for no message.
    fn messages_matching(&self, wanted: &Value) -> HashSet<MessageKey> {
        let mut keys = HashSet::default();
        for messages in self.messages.iter().chain([&self.explained.messages]) {
            for (key, message) in messages.iter() {
                if wanted.matches(message) {
                    keys.insert(key);
                }
            }
        }
        if wanted.matches("") {
            keys.insert(MessageKey::NONE);
        }
        keys
    }
}

/// Returns true if the value matches the ticket's id or its link.
pub fn ticket_matches(ticket: &Ticket, wanted: &Value) -> bool {
    matches_in_any_form(&ticket.id, wanted)
        || ticket
            .url
            .as_ref()
            .is_some_and(|url| matches_in_any_form(url, wanted))
}

/// Returns true if the value matches an id or a link, or as much of one as a page shows.
fn matches_in_any_form(text: &str, wanted: &Value) -> bool {
    let without_scheme = text.split_once("://").map(|(_scheme, rest)| rest);
    let last_part = text.rsplit(['/', '#', '=']).next();
    let hash_and_number = text.rfind('#').map(|position| &text[position..]);
    [Some(text), without_scheme, last_part, hash_and_number]
        .into_iter()
        .flatten()
        .any(|form| !form.is_empty() && wanted.matches(form))
}
