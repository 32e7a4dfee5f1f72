//! Brings a run's events up to date.
//!
//! An event that no longer holds is marked as withdrawn, and a new one may replace it. Each
//! subscription that got it is sent one message, and only if its own part has changed.

use serde_json::json;

use super::checks::{Check, counting_uploads};
use super::describe::{Candidate, held_back_key, step_key};
use super::new_event::{NewEvent, Recipient, Subscriptions, unless_damaged};
use super::steps::BULLET;
use crate::parity::{ProjectId, Timeline};
use crate::report::events::{Event, EventType, Withdrawn};
use crate::service::{Gaps, Result};
use crate::store::subscriptions::Told;
use crate::store::{self, Connection};

/// Begins the title of a replacement, for those who got the event that it replaces.
const CORRECTION: &str = "Correction: ";

/// A change to the stored events.
pub(super) enum Update {
    Add(NewEvent),
    /// The event has the same runs and tests, and takes today's figures. Nobody is told.
    Refresh {
        id: i64,
        event: Event,
    },
    Withdraw(Box<Withdrawal>),
}

pub(super) struct Withdrawal {
    id: i64,
    event: Event,
    because: &'static str,
    replacement: Option<NewEvent>,
    /// Goes to those who got the event, and have no part in its replacement.
    notice: NewEvent,
}

/// Returns the updates that make the stored events agree with the checked runs.
pub(super) async fn updates(
    gaps: &Gaps,
    checks: &[Check],
    subscriptions: &Subscriptions,
) -> Result<Vec<Update>> {
    let mut updates = Vec::new();
    for check in checks {
        let regression = check.step.clone().map(Candidate::Regression);
        let recovery = check.step.clone().map(Candidate::Recovery);
        for (kind, candidate) in [
            (EventType::Regression, regression),
            (EventType::Recovery, recovery),
        ] {
            let key = step_key(kind, check.run.id);
            let update = update_of(gaps, check, &key, candidate, subscriptions).await;
            updates.extend(unless_damaged(gaps, &key, update)?);
        }

        // If the series was said to have no complete run from this one on, that is not true.
        if check.step.is_some() {
            let key = held_back_key(check.run.id);
            updates.extend(update_of(gaps, check, &key, None, subscriptions).await?);
        }
    }
    Ok(updates)
}

/// Compares the event that stands under the key with the one that the candidate gives today.
async fn update_of(
    gaps: &Gaps,
    check: &Check,
    key: &str,
    candidate: Option<Candidate>,
    subscriptions: &Subscriptions,
) -> Result<Option<Update>> {
    let project = &gaps.project;
    let current = match &candidate {
        Some(candidate) => NewEvent::of(gaps, candidate, subscriptions).await?,
        None => None,
    };
    let mut db = gaps.service.connection().await?;
    let standing = store::events::standing(&mut db, project.id, key).await?;

    let update = match (standing, current) {
        (None, None) => return Ok(None),
        (None, Some(new)) => Update::Add(new),
        (Some((id, standing)), Some(new)) if says_the_same(&standing, &new.event) => {
            let event = Event {
                time: standing.time,
                ..new.event
            };
            Update::Refresh { id, event }
        }
        (Some((id, event)), replacement) => {
            let because = why_withdrawn(&project.timeline, check, &event);
            let notice = Event {
                kind: EventType::Withdrawal,
                time: project.now().truncate_to_second(),
                // The page that compares two runs may be gone with one of them.
                path: format!("/runs/{}", check.run.id),
                ..event.clone()
            };
            let mut withdrawal = Withdrawal {
                id,
                event,
                because,
                replacement,
                notice: NewEvent {
                    key: format!("{key}#withdrawal of {id}"),
                    event: notice,
                    recipients: Vec::new(),
                },
            };
            for told in store::subscriptions::last_told(&mut db, project.id, key).await? {
                withdrawal.address(&told);
            }
            Update::Withdraw(Box::new(withdrawal))
        }
    };
    Ok(Some(update))
}

/// Returns true if two events of one run name the same earlier run and the same tests.
fn says_the_same(first: &Event, second: &Event) -> bool {
    first.data["from"]["run"] == second.data["from"]["run"]
        && first.data["tests"] == second.data["tests"]
}

fn why_withdrawn(timeline: &Timeline, check: &Check, event: &Event) -> &'static str {
    if event.kind == EventType::HeldBack {
        return "The first of those runs counts now.";
    }
    let counting = counting_uploads(timeline);
    let has_void = event.uploads.iter().any(|id| !counting.contains(id));
    if has_void || check.run.is_void() {
        return "An upload that it rested on was voided.";
    }
    match &check.step {
        None => "Its run cannot be compared at present.",
        Some(step) if event.data["from"]["run"] != json!(step.before.target.id) => {
            "Its run is now compared with another earlier run."
        }
        Some(_) => "A retry or a late upload changed the results.",
    }
}

impl Withdrawal {
    /// Decides what a subscription is sent, given the last that it was told of this run.
    fn address(&mut self, told: &Told) {
        if told.event.kind == EventType::Withdrawal {
            return;
        }

        if let Some(replacement) = &mut self.replacement {
            let recipients = &mut replacement.recipients;
            let is_this = |recipient: &Recipient| recipient.subscription == told.subscription;
            if let Some(position) = recipients.iter().position(is_this) {
                let own_version = recipients.remove(position).own_version;
                let current = own_version.unwrap_or_else(|| replacement.event.clone());
                if !says_the_same(&told.event, &current) {
                    recipients.push(Recipient {
                        subscription: told.subscription,
                        own_version: Some(as_correction(current, told, self.because)),
                    });
                }
                return;
            }
        }

        let notice = as_notice(&self.notice.event, told, self.because);
        self.notice.recipients.push(Recipient {
            subscription: told.subscription,
            own_version: Some(notice),
        });
    }
}

fn title_of(told: &Told) -> &str {
    let title = &told.event.title;
    title.strip_prefix(CORRECTION).unwrap_or(title)
}

/// Words a replacement for somebody who was told something else.
fn as_correction(mut event: Event, told: &Told, because: &str) -> Event {
    event.title.insert_str(0, CORRECTION);
    let first_line = format!("This replaces “{}”. {because}", title_of(told));
    event.details.insert(0, first_line);
    event.data["withdraws"] = told.event_id.into();
    event
}

/// Words a withdrawal for somebody to whom there is nothing else to say.
fn as_notice(notice: &Event, told: &Told, because: &str) -> Event {
    let mut details = vec![because.to_owned()];
    let lines = told.event.details.iter();
    let test_lines = lines.skip_while(|line| !line.starts_with(BULLET));
    if test_lines.clone().next().is_some() {
        details.push("It no longer holds for:".to_owned());
        details.extend(test_lines.cloned());
    }

    let mut data = told.event.data.clone();
    data["withdraws"] = told.event_id.into();
    Event {
        title: format!("Withdrawn: {}", title_of(told)),
        details,
        data,
        ..notice.clone()
    }
}

impl Update {
    pub async fn store(self, db: &mut Connection, project: ProjectId) -> Result<()> {
        match self {
            Self::Add(new) => {
                new.store(db, project).await?;
            }
            Self::Refresh { id, event } => store::events::set_content(db, id, &event).await?,
            Self::Withdraw(withdrawal) => withdrawal.store(db, project).await?,
        }
        Ok(())
    }
}

impl Withdrawal {
    async fn store(mut self, db: &mut Connection, project: ProjectId) -> Result<()> {
        store::events::free_key(db, self.id).await?;
        let replaced_by = match self.replacement {
            Some(replacement) => replacement.store(db, project).await?,
            None => None,
        };

        self.event.withdrawn = Some(Withdrawn {
            at: self.notice.event.time,
            because: self.because.to_owned(),
            replaced_by,
        });
        store::events::set_content(db, self.id, &self.event).await?;

        if !self.notice.recipients.is_empty() {
            self.notice.store(db, project).await?;
        }
        Ok(())
    }
}
