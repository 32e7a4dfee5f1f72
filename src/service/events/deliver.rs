//! Sends what is waiting for one subscription, in order, and tries again for a day.

use std::sync::Arc;
use std::time::Duration;

use graphile_worker::{IntoTaskHandlerResult, TaskHandler, WorkerContext};
use serde::{Deserialize, Serialize};

use crate::notify::NotSent;
use crate::report::events::{Channel, Digest, Event, SubscriptionSettings};
use crate::service::shared::blocking;
use crate::service::{Error, Result, Service};
use crate::store::subscriptions::Claimed;
use crate::store::{self, Connection};

/// Longer than an attempt over HTTP may take.
const LEASE: Duration = Duration::from_secs(15);
const MOST_IN_A_MESSAGE: i64 = 500;
/// After the first, the second and any later message to people within three hours. What happens meanwhile is sent as one.
const QUIET_MINUTES: [u64; 3] = [2, 15, 60];

/// The job. Its state is in the tables, so it does no harm to run it again.
#[derive(Serialize, Deserialize)]
pub struct Deliver {
    subscription: i64,
}

impl Deliver {
    /// Adds the job of this subscription, or of each, if it has anything to send.
    pub async fn when_due(db: &mut Connection, subscription: Option<i64>) -> Result<()> {
        for (subscription, time) in store::subscriptions::due(db, subscription).await? {
            store::jobs::add_at(
                db,
                &format!("deliver {subscription}"),
                &Self { subscription },
                time,
            )
            .await?;
        }
        Ok(())
    }
}

impl TaskHandler for Deliver {
    const IDENTIFIER: &'static str = "deliver";

    async fn run(self, context: WorkerContext) -> impl IntoTaskHandlerResult {
        let service = context
            .get_ext::<Service>()
            .ok_or_else(|| Error::internal("the worker has no service"))?;
        while send_next(service, self.subscription).await? {}
        Self::when_due(&mut *service.connection().await?, Some(self.subscription)).await
    }
}

/// False if nothing was due.
async fn send_next(service: &Service, id: i64) -> Result<bool> {
    let mut db = service.connection().await?;
    let Some(Claimed {
        project,
        settings,
        failures,
    }) = store::subscriptions::claim(&mut db, id, LEASE).await?
    else {
        return Ok(false);
    };
    let is_for_people = settings.kind != Channel::Webhook;
    let waiting = store::subscriptions::waiting(
        &mut db,
        id,
        if is_for_people { MOST_IN_A_MESSAGE } else { 1 },
    )
    .await?;
    let Some(first) = waiting.first().map(|first| first.event_id) else {
        return Ok(
            store::subscriptions::pause(&mut db, id, Duration::ZERO, failures)
                .await
                .map(|()| false)?,
        );
    };
    drop(db);
    let (deliveries, events): (Vec<_>, _) =
        waiting.into_iter().map(|one| (one.id, one.event)).unzip();
    let failure = send(service, project, settings, first, events).await?.err();

    let mut db = service.begin().await?;
    let cause = failure.as_ref().map(|failure| failure.cause.as_str());
    store::subscriptions::tried(
        &mut db,
        &deliveries,
        cause,
        failure.as_ref().is_some_and(|it| it.is_final),
    )
    .await?;
    let pause = match &failure {
        Some(failure) => {
            tracing::warn!("cannot deliver to subscription {id}: {failure}");
            store::subscriptions::give_up_old(&mut db, id, &failure.cause).await?;
            back_off(failures).max(
                failure
                    .retry_after
                    .unwrap_or_default()
                    .min(Duration::from_hours(24)),
            )
        }
        None if is_for_people => {
            let sent = store::subscriptions::recent_messages(&mut db, id).await?;
            Duration::from_mins(QUIET_MINUTES[(sent as usize).clamp(1, QUIET_MINUTES.len()) - 1])
        }
        None => Duration::ZERO,
    };
    store::subscriptions::pause(
        &mut db,
        id,
        pause,
        if failure.is_some() { failures + 1 } else { 0 },
    )
    .await?;
    store::commit(db).await?;
    Ok(true)
}

/// From 2 seconds to an hour.
fn back_off(earlier_failures: i32) -> Duration {
    Duration::from_secs(2 * 3_u64.pow(earlier_failures.clamp(0, 8) as u32))
        .min(Duration::from_hours(1))
}

/// `first` is the first event's id.
pub(super) async fn send(
    service: &Service,
    project: String,
    settings: SubscriptionSettings,
    first: i64,
    events: Vec<Event>,
) -> Result<std::result::Result<(), NotSent>> {
    let home = format!(
        "{}/p/{project}",
        service.public_url.as_deref().unwrap_or(&settings.site)
    );
    let notifier = Arc::clone(&service.notifier);
    let sent = blocking(move || {
        // With the time, ids differ between servers, and after a restore that gives numbers out again.
        let id = format!("evt_{}_{first}", events[0].time.unix_timestamp());
        notifier.send(
            &settings,
            &id,
            &Digest {
                project: &project,
                home: &home,
                events: &events,
            },
        )
    });
    let sent = sent.await?;
    metrics::counter!("onpar_deliveries_total", "outcome" => if sent.is_ok() { "delivered" } else { "failed" })
        .increment(1);
    Ok(sent)
}
