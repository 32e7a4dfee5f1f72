//! Sends what is waiting for one subscription, in order, and tries again for a day.

use std::sync::Arc;
use std::time::Duration;

use graphile_worker::{IntoTaskHandlerResult, TaskHandler, WorkerContext};
use serde::{Deserialize, Serialize};

use crate::notify::NotSent;
use crate::report::events::{Channel, Digest, Event, SubscriptionSettings};
use crate::service::shared::blocking;
use crate::service::{Error, Result, Service};
use crate::store::{self, Connection};

/// How long a server has a subscription to itself. It is longer than an attempt may take.
const LEASE: Duration = Duration::from_secs(15);
/// People get all waiting events in one message, up to this many. A webhook gets one at a time.
const MAX_EVENTS_IN_A_MESSAGE: i64 = 500;
/// The pause after a failure starts at this, and triples with each further one.
const FIRST_BACK_OFF: Duration = Duration::from_secs(2);
const LONGEST_BACK_OFF: Duration = Duration::from_hours(1);
/// The longest pause that a receiver may ask for.
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

/// The job that sends one subscription's events.
///
/// Its state is in the tables, so it does no harm to run it again.
#[derive(Serialize, Deserialize)]
pub struct Deliver {
    subscription: i64,
}

impl Deliver {
    /// Adds the job of this subscription, or of each, if it has anything to send.
    pub async fn when_due(db: &mut Connection, subscription: Option<i64>) -> Result<()> {
        for (subscription, time) in store::subscriptions::due(db, subscription).await? {
            let key = format!("deliver {subscription}");
            store::jobs::add_at(db, &key, &Self { subscription }, time).await?;
        }
        Ok(())
    }
}

impl TaskHandler for Deliver {
    const IDENTIFIER: &'static str = "deliver";

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        let Some(service) = context.get_ext::<Service>() else {
            return Err(Error::internal("the worker has no service"));
        };
        while send_next(service, self.subscription).await? {}

        // What is left must wait for a pause to end, and gets a job for that time.
        let mut db = service.connection().await?;
        Self::when_due(&mut db, Some(self.subscription)).await
    }
}

/// Tries to send the subscription's next message, and stores the outcome. Returns false if nothing
/// was due.
async fn send_next(service: &Service, id: i64) -> Result<bool> {
    let mut db = service.connection().await?;
    let Some(claimed) = store::subscriptions::claim(&mut db, id, LEASE).await? else {
        return Ok(false);
    };
    let is_for_people = claimed.settings.kind != Channel::Webhook;
    let most_events = if is_for_people {
        MAX_EVENTS_IN_A_MESSAGE
    } else {
        1
    };
    let waiting = store::subscriptions::waiting(&mut db, id, most_events).await?;
    let Some(first_event_id) = waiting.first().map(|delivery| delivery.event_id) else {
        // A pause of no length gives the lease back.
        store::subscriptions::pause(&mut db, id, Duration::ZERO, claimed.failures).await?;
        return Ok(false);
    };
    drop(db);

    let deliveries: Vec<_> = waiting.iter().map(|delivery| delivery.id).collect();
    let events = waiting.into_iter().map(|delivery| delivery.event).collect();
    let outcome = send(
        service,
        claimed.project,
        claimed.settings,
        first_event_id,
        events,
    )
    .await?;

    let mut transaction = service.begin().await?;
    match outcome {
        Ok(()) => {
            store::subscriptions::record_attempt(&mut transaction, &deliveries, None, false)
                .await?;
            let pause = if is_for_people {
                quiet_time(&mut transaction, id).await?
            } else {
                Duration::ZERO
            };
            store::subscriptions::pause(&mut transaction, id, pause, 0).await?;
        }
        Err(failure) => {
            store_failure(
                &mut transaction,
                id,
                &deliveries,
                &failure,
                claimed.failures,
            )
            .await?;
        }
    }
    store::commit(transaction).await?;
    Ok(true)
}

/// Returns how long people get no further message. What happens meanwhile is sent as one.
async fn quiet_time(db: &mut Connection, subscription: i64) -> Result<Duration> {
    let sent_in_three_hours = store::subscriptions::recent_messages(db, subscription).await?;
    let minutes = match sent_in_three_hours {
        ..=1 => 2,
        2 => 15,
        _ => 60,
    };
    Ok(Duration::from_mins(minutes))
}

/// Stores a failed attempt, gives up on old deliveries, and pauses the subscription.
async fn store_failure(
    db: &mut Connection,
    subscription: i64,
    deliveries: &[i64],
    failure: &NotSent,
    earlier_failures: i32,
) -> Result<()> {
    tracing::warn!("cannot deliver to subscription {subscription}: {failure}");
    store::subscriptions::record_attempt(db, deliveries, Some(&failure.cause), failure.is_final)
        .await?;
    store::subscriptions::give_up_old(db, subscription, &failure.cause).await?;

    let asked_for = failure.retry_after.unwrap_or_default();
    let pause = back_off(earlier_failures).max(asked_for.min(LONGEST_RETRY_AFTER));
    store::subscriptions::pause(db, subscription, pause, earlier_failures + 1).await?;
    Ok(())
}

fn back_off(earlier_failures: i32) -> Duration {
    let factor = 3_u32.saturating_pow(earlier_failures.unsigned_abs());
    FIRST_BACK_OFF.saturating_mul(factor).min(LONGEST_BACK_OFF)
}

/// Sends one message with these events, of which there must be at least one.
///
/// The outer error is a fault of this server, and the inner one says why it was not delivered.
pub(super) async fn send(
    service: &Service,
    project: String,
    settings: SubscriptionSettings,
    first_event_id: i64,
    events: Vec<Event>,
) -> Result<std::result::Result<(), NotSent>> {
    let site = service.public_url.as_deref().unwrap_or(&settings.site);
    let home = format!("{site}/p/{project}");
    // An event's number alone could repeat on another installation, or after a restore.
    let message_id = format!("evt_{}_{first_event_id}", events[0].time.unix_timestamp());

    let notifier = Arc::clone(&service.notifier);
    let outcome = blocking(move || {
        let digest = Digest {
            project: &project,
            home: &home,
            events: &events,
            first_event_id,
        };
        notifier.send(&settings, &message_id, &digest)
    })
    .await?;

    let label = if outcome.is_ok() {
        "delivered"
    } else {
        "failed"
    };
    metrics::counter!("onpar_deliveries_total", "outcome" => label).increment(1);
    Ok(outcome)
}
