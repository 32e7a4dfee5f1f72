//! Events, subscriptions and reports.

use axum::Json;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::markdown;
use crate::report::events::{EventBody, Withdrawn};
use crate::report::period::PeriodReport;
use crate::report::subscriptions::{NewSubscription, Subscription};
use crate::service::events::list::{self, EventFilter};
use crate::service::events::subscriptions;
use crate::service::period::{self, PeriodQuery};
use crate::service::{Access, Gaps, Page, Paging};
use crate::web::App;
use crate::web::extract::{Body, Item, Query};
use crate::web::problem::Result;
use crate::web::site::Site;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_events))
        .routes(routes!(list_subscriptions, subscribe))
        .routes(routes!(unsubscribe))
        .routes(routes!(test_subscription))
        .routes(routes!(report))
        .routes(routes!(report_markdown))
}

#[derive(Serialize, ToSchema)]
struct ListedEvent {
    #[serde(flatten)]
    body: EventBody,
    /// Null while the event stands.
    withdrawn: Option<Withdrawn>,
}

#[derive(Serialize, ToSchema)]
struct Unsubscribed {
    subscription: i64,
}

/// List events, newest first
#[utoipa::path(
    get,
    path = "/events",
    params(EventFilter, Paging),
    responses((status = OK, body = Page<ListedEvent>))
)]
async fn list_events(
    access: Access,
    site: Site,
    Query(filter): Query<EventFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ListedEvent>>> {
    let project = &access.project.name;
    let home = site.absolute(site.project(project, ""));
    let events = list::events(&access, &filter, paging).await?;
    Ok(Json(events.map(|(id, event)| ListedEvent {
        body: event.body(id, project, &home),
        withdrawn: event.withdrawn,
    })))
}

/// List subscriptions, each with its last deliveries (admin)
#[utoipa::path(
    get,
    path = "/subscriptions",
    params(Paging),
    responses((status = OK, body = Page<Subscription>))
)]
async fn list_subscriptions(
    access: Access,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Subscription>>> {
    Ok(Json(subscriptions::list(&access, paging).await?))
}

/// Have events sent to a webhook, to Slack or by email (admin)
#[utoipa::path(
    post,
    path = "/subscriptions",
    request_body = NewSubscription,
    responses((status = CREATED, body = Subscription))
)]
async fn subscribe(
    access: Access,
    site: Site,
    Body(new): Body<NewSubscription>,
) -> Result<(StatusCode, Json<Subscription>)> {
    let subscription = subscriptions::add(&access, new, site.url()).await?;
    Ok((StatusCode::CREATED, Json(subscription)))
}

/// Remove a subscription (admin)
#[utoipa::path(
    delete,
    path = "/subscriptions/{subscription}",
    responses((status = OK, body = Unsubscribed))
)]
async fn unsubscribe(access: Access, Item(subscription): Item<i64>) -> Result<Json<Unsubscribed>> {
    subscriptions::remove(&access, subscription).await?;
    Ok(Json(Unsubscribed { subscription }))
}

/// Send a test, whose outcome is the answer's first delivery (admin)
#[utoipa::path(
    post,
    path = "/subscriptions/{subscription}/test",
    responses((status = OK, body = Subscription))
)]
async fn test_subscription(
    access: Access,
    Item(subscription): Item<i64>,
) -> Result<Json<Subscription>> {
    Ok(Json(subscriptions::try_out(&access, subscription).await?))
}

/// Get the report on a week, or on any other period
#[utoipa::path(
    get,
    path = "/report",
    params(PeriodQuery),
    responses((status = OK, body = PeriodReport))
)]
async fn report(gaps: Gaps, Query(query): Query<PeriodQuery>) -> Result<Json<PeriodReport>> {
    Ok(Json(period::report(&gaps, &query).await?))
}

/// Get that report as Markdown
#[utoipa::path(
    get,
    path = "/report.md",
    params(PeriodQuery),
    responses((status = OK, content_type = "text/markdown", body = String))
)]
async fn report_markdown(
    gaps: Gaps,
    site: Site,
    Query(query): Query<PeriodQuery>,
) -> Result<Response> {
    let report = period::report(&gaps, &query).await?;
    let url = site.absolute(site.report(&report, &query.platform));
    Ok(markdown(report.document(Some(url)).markdown()))
}
