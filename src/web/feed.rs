//! A project's events as an Atom feed.

use askama::Template;
use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, middleware};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::App;
use super::extract::Query;
use super::problem::Result;
use super::site::Site;
use crate::report::events::Event;
use crate::service::events::list::{self, EventFilter};
use crate::service::{Access, Error, Paging};

pub fn routes() -> Router<App> {
    Router::new().route(
        "/p/{project}/feed.atom",
        get(feed).layer(middleware::map_request(password_as_token)),
    )
}

#[derive(Template)]
#[template(path = "feed.xml")]
struct Feed<'a> {
    project: &'a str,
    home: String,
    events: Vec<(i64, Event)>,
}

fn stamp(time: &OffsetDateTime) -> String {
    time.format(&Rfc3339).unwrap_or_default()
}

impl Feed<'_> {
    fn updated(&self) -> String {
        stamp(
            self.events
                .first()
                .map_or(&OffsetDateTime::UNIX_EPOCH, |(_, event)| &event.time),
        )
    }
}

/// Feed readers can send a password, and no token. Another user's name is a proxy's own business.
async fn password_as_token(mut request: Request) -> Request {
    let basic = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.as_bytes().strip_prefix(b"Basic "));
    let credentials = basic
        .and_then(|encoded| BASE64_STANDARD.decode(encoded).ok())
        .unwrap_or_default();
    let bearer = credentials
        .strip_prefix(b"token:")
        .and_then(|token| HeaderValue::from_bytes(&[b"Bearer ", token].concat()).ok());
    if let Some(bearer) = bearer {
        request.headers_mut().insert(header::AUTHORIZATION, bearer);
    }
    request
}

async fn feed(access: Access, site: Site, Query(filter): Query<EventFilter>) -> Result<Response> {
    let project = &access.project.name;
    let events = list::events(&access, &filter, Paging::default())
        .await?
        .items;
    let xml = Feed {
        project,
        home: site.absolute(site.project(project, "")),
        events,
    }
    .render()
    .map_err(Error::internal)?;
    // No escape makes these legal in XML.
    let xml = xml.replace(
        |letter| matches!(letter, '\0'..='\u{8}' | '\u{b}'..='\u{1f}' | '\u{fffe}' | '\u{ffff}'),
        " ",
    );
    Ok((
        [(header::CONTENT_TYPE, "application/atom+xml; charset=utf-8")],
        xml,
    )
        .into_response())
}
