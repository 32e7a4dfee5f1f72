//! An event that is ready to be stored, with the subscriptions that get it.

use super::deliver::Deliver;
use super::describe::{Audience, Candidate};
use crate::parity::ProjectId;
use crate::report::events::{Event, SubscriptionSettings};
use crate::service::{Error, Gaps, Result};
use crate::store::{self, Connection};

/// A project's subscriptions, each after its id.
pub(super) type Subscriptions = [(i64, SubscriptionSettings)];

pub(super) struct NewEvent {
    pub key: String,
    pub event: Event,
    pub recipients: Vec<Recipient>,
}

/// A subscription that gets an event.
pub(super) struct Recipient {
    pub subscription: i64,
    /// What it gets in place of the event, such as only its own platforms and tests.
    pub own_version: Option<Event>,
}

impl NewEvent {
    /// Describes the candidate. Returns None if it turns out to be nothing.
    pub async fn of(
        gaps: &Gaps,
        candidate: &Candidate,
        subscriptions: &Subscriptions,
    ) -> Result<Option<Self>> {
        let Some(event) = candidate.event(gaps, &Audience::everyone()).await? else {
            return Ok(None);
        };

        let mut recipients = Vec::new();
        for (id, settings) in subscriptions {
            if !settings.events.contains(&event.kind) {
                continue;
            }
            let audience = Audience::of(&gaps.project, settings);
            if audience.is_everyone() {
                recipients.push(Recipient {
                    subscription: *id,
                    own_version: None,
                });
            } else if let Some(narrowed) = candidate.event(gaps, &audience).await? {
                recipients.push(Recipient {
                    subscription: *id,
                    own_version: Some(narrowed),
                });
            }
        }

        Ok(Some(Self {
            key: candidate.key(),
            event,
            recipients,
        }))
    }

    /// Stores the event and its deliveries, and adds the jobs that send them.
    ///
    /// Returns its id, or None if its key has an event already.
    pub async fn store(self, db: &mut Connection, project: ProjectId) -> Result<Option<i64>> {
        let Some(id) = store::events::add(db, project, &self.key, &self.event).await? else {
            return Ok(None);
        };
        for recipient in self.recipients {
            let own_version = recipient.own_version.as_ref();
            store::subscriptions::add_delivery(db, recipient.subscription, id, own_version).await?;
            Deliver::when_due(db, Some(recipient.subscription)).await?;
        }
        Ok(Some(id))
    }
}

/// Logs an internal error and returns None for it, so that one damaged run does not keep the
/// others' events from being recorded.
pub(super) fn unless_damaged<T>(
    gaps: &Gaps,
    key: &str,
    described: Result<Option<T>>,
) -> Result<Option<T>> {
    match described {
        Err(Error::Internal(cause)) => {
            let name = &gaps.project.name;
            tracing::error!("cannot describe the event {key} of {name}: {cause}");
            Ok(None)
        }
        described => described,
    }
}
