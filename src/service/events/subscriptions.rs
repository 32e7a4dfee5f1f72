//! Adding, listing, trying and removing subscriptions. All of it needs the admin token.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::ValueEnum;
use itertools::Itertools;
use time::OffsetDateTime;

use super::deliver;
use crate::formats::fields;
use crate::notify::shown_address;
use crate::parity::query::Facts;
use crate::report::admin::Scope;
use crate::report::events::{Channel, Event, EventType, SubscriptionSettings};
use crate::report::subscriptions::{NewSubscription, Subscription};
use crate::service::ledger::warnings::{self, Choice};
use crate::service::shared::blocking;
use crate::service::{Access, Error, Gaps, Page, Paging, Result};
use crate::store;

const MAX_SUBSCRIPTIONS: usize = 100;
const DELIVERIES_SHOWN: i64 = 10;
const LONGEST_ADDRESS: usize = 2000;
const SECRET_BYTES: usize = 32;

/// Returns a page of the project's subscriptions, without their secrets.
pub async fn list(access: &Access, paging: Paging) -> Result<Page<Subscription>> {
    let page = paging.of(&stored(access).await?, Clone::clone);
    let mut items = Vec::new();
    for (id, settings) in page.items {
        items.push(without_secret(access, id, settings).await?);
    }
    Ok(paging.page_of(items, page.total))
}

/// Adds a subscription. `site` is the address by which the caller reached the server.
pub async fn add(access: &Access, new: NewSubscription, site: String) -> Result<Subscription> {
    let writer = access.require(Scope::Admin)?;
    if let Some((_, id)) = writer.earlier().await? {
        let settings = find(access, id).await?;
        return with_secret(access, id, settings).await;
    }
    if stored(access).await?.len() >= MAX_SUBSCRIPTIONS {
        return Err(Error::Unusable(format!(
            "a project may have {MAX_SUBSCRIPTIONS} subscriptions"
        )));
    }

    let query = new.r#where.filter(|query| !query.trim().is_empty());
    // The query is parsed only to refuse a wrong one.
    access.project.query(query.as_deref(), Facts::History)?;
    let settings = SubscriptionSettings {
        kind: new.kind,
        to: fields::line("to", &new.to, LONGEST_ADDRESS)?,
        secret: (new.kind == Channel::Webhook).then(new_secret),
        events: wanted_types(&new.events),
        platforms: fields::platform_globs(&split_globs(&new.platforms))?,
        query,
        site,
        created: writer.stamp(None)?,
    };
    check_address(access, &settings).await?;

    let mut transaction = writer.begin().await?;
    let id = store::subscriptions::add(&mut transaction, access.project.id, &settings).await?;
    writer.commit_with(transaction, id).await?;
    with_secret(access, id, settings).await
}

/// Returns a key with which a webhook's messages are signed.
fn new_secret() -> String {
    let bytes: [u8; SECRET_BYTES] = rand::random();
    format!("whsec_{}", BASE64_STANDARD.encode(bytes))
}

/// Returns each of the given types once, in their usual order. If none is given, returns all.
fn wanted_types(given: &[EventType]) -> Vec<EventType> {
    let mut types = EventType::value_variants().to_vec();
    if !given.is_empty() {
        types.retain(|kind| given.contains(kind));
    }
    types
}

/// Splits texts that may each hold several globs.
fn split_globs(texts: &[String]) -> Vec<String> {
    let globs = texts.iter().flat_map(|text| text.split([',', ' ']));
    globs.map(str::to_owned).collect()
}

/// Fails if this server cannot or must not send to the subscription's address.
async fn check_address(access: &Access, settings: &SubscriptionSettings) -> Result<()> {
    let notifier = Arc::clone(&access.service.notifier);
    let kind = settings.kind;
    let address = settings.to.clone();
    let verdict = blocking(move || notifier.check(kind, &address)).await?;
    verdict.map_err(|why| Error::Unusable(why.to_string()).in_field("to"))
}

pub async fn remove(access: &Access, id: i64) -> Result<()> {
    let writer = access.require(Scope::Admin)?;
    if writer.earlier::<()>().await?.is_some() {
        return Ok(());
    }
    // This also checks that the subscription is of this project.
    find(access, id).await?;

    let mut transaction = writer.begin().await?;
    store::subscriptions::remove(&mut transaction, id).await?;
    writer.commit(transaction).await?;
    Ok(())
}

/// Sends a test event at once, without a retry. The outcome is the answer's first delivery.
pub async fn try_out(access: &Access, id: i64) -> Result<Subscription> {
    let project = &access.project;
    let service = &access.service;
    let settings = find(access, id).await?;

    let event = test_event(&settings, project.now());
    let key = format!("test {}", rand::random::<u64>());
    let mut db = service.connection().await?;
    let Some(event_id) = store::events::add(&mut db, project.id, &key, &event).await? else {
        return Err(Error::internal("a test's key is taken"));
    };
    drop(db);

    let name = project.name.clone();
    let outcome = deliver::send(service, name, settings.clone(), event_id, vec![event]).await?;
    let cause = outcome.err().map(|failure| failure.cause);

    let mut transaction = service.begin().await?;
    let delivery = store::subscriptions::add_delivery(&mut transaction, id, event_id, None).await?;
    let is_final = true;
    store::subscriptions::record_attempt(
        &mut transaction,
        delivery.as_slice(),
        cause.as_deref(),
        is_final,
    )
    .await?;
    store::commit(transaction).await?;
    without_secret(access, id, settings).await
}

fn test_event(settings: &SubscriptionSettings, now: OffsetDateTime) -> Event {
    let types = settings.events.iter().join(", ");
    Event {
        kind: EventType::Test,
        time: now.truncate_to_second(),
        platforms: Vec::new(),
        title: "A test of this subscription".into(),
        details: vec![format!("It will tell of: {types}.")],
        path: "/activity".into(),
        data: serde_json::json!({}),
        uploads: Vec::new(),
        withdrawn: None,
    }
}

/// Returns the project's subscriptions, each after its id. Fails unless the caller is an admin.
async fn stored(access: &Access) -> Result<Vec<(i64, SubscriptionSettings)>> {
    access.require(Scope::Admin)?;
    let mut db = access.service.connection().await?;
    Ok(store::subscriptions::list(&mut db, access.project.id).await?)
}

/// Returns one of the project's subscriptions. Fails unless the caller is an admin.
async fn find(access: &Access, wanted_id: i64) -> Result<SubscriptionSettings> {
    for (id, settings) in stored(access).await? {
        if id == wanted_id {
            return Ok(settings);
        }
    }
    let message = format!("{} has no subscription {wanted_id}", access.project.name);
    Err(Error::NotFound(message))
}

/// Returns the subscription as the API shows it, with its latest deliveries.
async fn without_secret(
    access: &Access,
    id: i64,
    settings: SubscriptionSettings,
) -> Result<Subscription> {
    let mut db = access.service.connection().await?;
    let deliveries = store::subscriptions::deliveries(&mut db, id, DELIVERIES_SHOWN).await?;
    drop(db);

    let choice = Choice {
        platforms: &settings.platforms,
        query: settings.query.as_deref(),
        facts: Facts::History,
    };
    let warnings = warnings::of_choice(&Gaps::new(access), &choice).await?;
    Ok(Subscription {
        subscription: id,
        kind: settings.kind,
        to: shown_address(settings.kind, &settings.to),
        events: settings.events,
        platforms: settings.platforms,
        r#where: settings.query,
        created: settings.created,
        deliveries,
        warnings,
        secret: None,
    })
}

/// Like [`without_secret`], for the one answer that shows a webhook's secret.
async fn with_secret(
    access: &Access,
    id: i64,
    settings: SubscriptionSettings,
) -> Result<Subscription> {
    let secret = settings.secret.clone();
    let subscription = without_secret(access, id, settings).await?;
    Ok(Subscription {
        secret,
        ..subscription
    })
}
