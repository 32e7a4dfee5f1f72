//! Adding, listing, trying and removing subscriptions. All of it needs the admin token.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::ValueEnum;
use itertools::Itertools;

use super::deliver;
use crate::formats::fields;
use crate::notify::shown_address;
use crate::parity::query::Facts;
use crate::report::admin::Scope;
use crate::report::events::{Channel, Event, EventType, SubscriptionSettings};
use crate::report::subscriptions::{NewSubscription, Subscription};
use crate::service::shared::blocking;
use crate::service::{Access, Error, Page, Paging, Result};
use crate::store;

const MOST: usize = 100;
const DELIVERIES_SHOWN: i64 = 10;

async fn all(access: &Access) -> Result<Vec<(i64, SubscriptionSettings)>> {
    access.require(Scope::Admin)?;
    Ok(
        store::subscriptions::list(&mut *access.service.connection().await?, access.project.id)
            .await?,
    )
}

async fn find(access: &Access, id: i64) -> Result<SubscriptionSettings> {
    let found = all(access)
        .await?
        .into_iter()
        .find(|(own, _)| *own == id)
        .map(|(_, settings)| settings);
    found
        .ok_or_else(|| Error::NotFound(format!("{} has no subscription {id}", access.project.name)))
}

async fn shown(access: &Access, id: i64, settings: SubscriptionSettings) -> Result<Subscription> {
    let deliveries = store::subscriptions::deliveries(
        &mut *access.service.connection().await?,
        id,
        DELIVERIES_SHOWN,
    )
    .await?;
    let SubscriptionSettings {
        kind,
        to,
        events,
        platforms,
        query,
        created,
        ..
    } = settings;
    let to = shown_address(kind, &to);
    Ok(Subscription {
        subscription: id,
        kind,
        to,
        events,
        platforms,
        r#where: query,
        created,
        deliveries,
        secret: None,
    })
}

pub async fn list(access: &Access, paging: Paging) -> Result<Page<Subscription>> {
    let page = paging.of(&all(access).await?, Clone::clone);
    let mut items = Vec::new();
    for (id, settings) in page.items {
        items.push(shown(access, id, settings).await?);
    }
    Ok(paging.page_of(items, page.total))
}

/// `site` is the address by which the caller reached the server.
pub async fn add(access: &Access, new: NewSubscription, site: String) -> Result<Subscription> {
    let writer = access.require(Scope::Admin)?;
    let Access {
        project, service, ..
    } = access;
    let with_secret = async |id, settings: SubscriptionSettings| {
        Ok(Subscription {
            secret: settings.secret.clone(),
            ..shown(access, id, settings).await?
        })
    };
    if let Some((_, id)) = writer.earlier().await? {
        return with_secret(id, find(access, id).await?).await;
    }
    if all(access).await?.len() >= MOST {
        return Err(Error::Unusable(format!(
            "a project may have {MOST} subscriptions"
        )));
    }
    let query = new.r#where.filter(|query| !query.trim().is_empty());
    project.query(query.as_deref(), Facts::History)?;
    let is_wanted = |kind: &&EventType| new.events.is_empty() || new.events.contains(kind);
    let globs = new
        .platforms
        .iter()
        .flat_map(|globs| globs.split([',', ' ']))
        .map(str::to_owned)
        .collect_vec();
    let settings = SubscriptionSettings {
        kind: new.kind,
        to: fields::line("to", &new.to, 2000)?,
        secret: (new.kind == Channel::Webhook).then(|| {
            format!(
                "whsec_{}",
                BASE64_STANDARD.encode(rand::random::<[u8; 32]>())
            )
        }),
        events: EventType::value_variants()
            .iter()
            .filter(is_wanted)
            .copied()
            .collect(),
        platforms: fields::platform_globs(&globs)?,
        query,
        site,
        created: writer.stamp(None)?,
    };
    let (notifier, to) = (Arc::clone(&service.notifier), settings.to.clone());
    blocking(move || notifier.check(new.kind, &to))
        .await?
        .map_err(|why| Error::Unusable(why.to_string()).in_field("to"))?;
    let mut transaction = writer.begin().await?;
    let id = store::subscriptions::add(&mut transaction, project.id, &settings).await?;
    writer.commit_with(transaction, id).await?;
    with_secret(id, settings).await
}

pub async fn remove(access: &Access, id: i64) -> Result<()> {
    let writer = access.require(Scope::Admin)?;
    if writer.earlier::<()>().await?.is_none() {
        find(access, id).await?;
        let mut transaction = writer.begin().await?;
        store::subscriptions::remove(&mut transaction, id).await?;
        writer.commit(transaction).await?;
    }
    Ok(())
}

/// Sends at once, and only once. The outcome is the answer's first delivery.
pub async fn try_out(access: &Access, id: i64) -> Result<Subscription> {
    let Access {
        project, service, ..
    } = access;
    let settings = find(access, id).await?;
    let event = Event {
        kind: EventType::Test,
        time: project.now().truncate_to_second(),
        platforms: Vec::new(),
        title: "A test of this subscription".into(),
        details: vec![format!(
            "It will tell of: {}.",
            settings.events.iter().join(", ")
        )],
        path: "/activity".into(),
        data: serde_json::json!({}),
    };
    let key = format!("test {}", rand::random::<u64>());
    let event_id =
        store::events::add(&mut *service.connection().await?, project.id, &key, &event).await?;
    let event_id = event_id.ok_or_else(|| Error::internal("a test's key is taken"))?;
    let failure = deliver::send(
        service,
        project.name.clone(),
        settings.clone(),
        event_id,
        vec![event],
    )
    .await?
    .err();
    let mut transaction = service.begin().await?;
    let delivery = store::subscriptions::add_delivery(&mut transaction, id, event_id, None).await?;
    store::subscriptions::tried(
        &mut transaction,
        delivery.as_slice(),
        failure.as_ref().map(|it| it.cause.as_str()),
        true,
    )
    .await?;
    store::commit(transaction).await?;
    shown(access, id, settings).await
}
