//! What has happened, the report on a period, and who is told.

use askama::Template;
use axum::response::Response;
use clap::ValueEnum;

use super::frame::{Frame, redirect, render};
use super::show::{ShowCount, ShowTime};
use crate::report::document::{Block, Document};
use crate::report::events::{Channel, Event, EventType};
use crate::report::period::PeriodReport;
use crate::report::subscriptions::{NewSubscription, Subscription};
use crate::service::events::list::{self, EventFilter};
use crate::service::events::subscriptions;
use crate::service::period::{self, PeriodQuery};
use crate::service::{Page, Paging};
use crate::web::extract::{Form, Item, Query};
use crate::web::problem::{Problem, Result};
use crate::web::site::Link;

impl EventType {
    /// The class of its tag.
    fn tone(self) -> &'static str {
        match self {
            Self::Regression => "bad",
            Self::Recovery => "good",
            Self::HeldBack | Self::Silent | Self::Expiring => "warn",
            Self::Release | Self::Report | Self::Test => "",
        }
    }

    fn words(self) -> String {
        self.to_string().replace('_', " ")
    }
}

impl Subscription {
    fn query(&self) -> Option<&str> {
        self.r#where.as_deref()
    }
}

#[derive(Template)]
#[template(path = "activity.html")]
struct ActivityPage {
    f: Frame,
    events: Page<(i64, Event)>,
}

pub async fn events(
    f: Frame,
    Query(filter): Query<EventFilter>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    render(&ActivityPage {
        events: list::events(&f.access, &filter, paging).await?,
        f,
    })
}

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage {
    f: Frame,
    report: PeriodReport,
    document: Document,
    pinned: Link,
}

impl ReportPage {
    fn markdown(&self) -> String {
        self.report
            .document(Some(self.f.site.absolute(&self.pinned)))
            .markdown()
    }
}

pub async fn report(f: Frame, Query(query): Query<PeriodQuery>) -> Result<Response> {
    let report = period::report(&f.gaps(), &query).await?;
    render(&ReportPage {
        document: report.document(None),
        pinned: f.site.report(&report, &query.platform),
        report,
        f,
    })
}

#[derive(Template)]
#[template(path = "subscriptions.html")]
struct SubscriptionsPage {
    f: Frame,
    all: Vec<Subscription>,
    /// Of the webhook that was just added.
    secret: Option<String>,
}

async fn show_subscriptions(f: Frame, secret: Option<String>) -> Result<Response> {
    render(&SubscriptionsPage {
        all: subscriptions::list(&f.access, Paging::first(1000))
            .await?
            .items,
        secret,
        f,
    })
}

pub async fn subscriptions(f: Frame) -> Result<Response> {
    show_subscriptions(f, None).await
}

pub async fn subscribe(f: Frame, Form(new, typed): Form<NewSubscription>) -> Result<Response> {
    let outcome = async {
        let new = new?;
        // In the API, none stands for all.
        if new.events.is_empty() {
            return Err(Problem::invalid("tick at least one type of event"));
        }
        match subscriptions::add(&f.access, new, f.site.url())
            .await?
            .secret
        {
            None => redirect(&f.to("/subscriptions")),
            secret => show_subscriptions(f.clone(), secret).await,
        }
    };
    let outcome = outcome.await;
    f.or_again(outcome, typed, subscriptions).await
}

pub async fn test(f: Frame, Item(id): Item<i64>) -> Result<Response> {
    subscriptions::try_out(&f.access, id).await?;
    redirect(&f.to("/subscriptions"))
}

pub async fn remove(f: Frame, Item(id): Item<i64>) -> Result<Response> {
    subscriptions::remove(&f.access, id).await?;
    redirect(&f.to("/subscriptions"))
}
