//! The page on which an admin chooses who is notified of a project's events.

use askama::Template;
use axum::response::Response;
use clap::ValueEnum;

use super::frame::{Frame, redirect, render};
use super::show::ShowTime;
use crate::report::events::{Channel, Delivery, EventType};
use crate::report::subscriptions::{NewSubscription, Subscription};
use crate::service::Paging;
use crate::service::events::subscriptions;
use crate::web::extract::{Form, Item};
use crate::web::problem::{Problem, Result};

/// The subscriptions are shown without a pager, up to this many.
const MAX_SUBSCRIPTIONS: u32 = 1000;

#[derive(Template)]
#[template(path = "subscriptions.html")]
struct SubscriptionsPage {
    frame: Frame,
    subscriptions: Vec<Subscription>,
    /// The secret of the webhook that was just added.
    secret: Option<String>,
}

impl SubscriptionsPage {
    async fn new(frame: Frame, secret: Option<String>) -> Result<Self> {
        let list = subscriptions::list(&frame.access, Paging::first(MAX_SUBSCRIPTIONS)).await?;
        Ok(Self {
            frame,
            subscriptions: list.items,
            secret,
        })
    }
}

impl Subscription {
    /// Returns the field `where`, which a template cannot name because it is a keyword.
    fn query(&self) -> Option<&str> {
        self.r#where.as_deref()
    }
}

impl Delivery {
    /// Returns the CSS class of its tag.
    fn tone(&self) -> &'static str {
        if self.error.is_some() {
            "bad"
        } else if self.attempts > 0 {
            "good"
        } else {
            ""
        }
    }
}

pub async fn show(frame: Frame) -> Result<Response> {
    render(&SubscriptionsPage::new(frame, None).await?)
}

pub async fn add(frame: Frame, Form(new, typed): Form<NewSubscription>) -> Result<Response> {
    let outcome = try_to_add(&frame, new).await;
    frame.respond_to_form(outcome, typed, show).await
}

async fn try_to_add(frame: &Frame, new: Result<NewSubscription>) -> Result<Response> {
    let new = new?;
    // To the service an empty list means every event, which is not what ticking none says.
    if new.events.is_empty() {
        return Err(Problem::invalid("tick at least one type of event"));
    }

    let added = subscriptions::add(&frame.access, new, frame.site.url()).await?;
    if added.secret.is_none() {
        return redirect(&frame.page("/subscriptions"));
    }
    // The secret is shown only once, so a redirect would lose it.
    render(&SubscriptionsPage::new(frame.clone(), added.secret).await?)
}

pub async fn send_test(frame: Frame, Item(id): Item<i64>) -> Result<Response> {
    subscriptions::try_out(&frame.access, id).await?;
    redirect(&frame.page("/subscriptions"))
}

pub async fn remove(frame: Frame, Item(id): Item<i64>) -> Result<Response> {
    subscriptions::remove(&frame.access, id).await?;
    redirect(&frame.page("/subscriptions"))
}
