//! A project's events as an Atom feed.

use askama::Template;
use axum::extract::Request;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, middleware};
use headers::authorization::Basic;
use headers::{Authorization, HeaderMapExt};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::App;
use super::extract::Query;
use super::problem::{Code, Problem, Result};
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
    /// The absolute URL of the project's overview.
    home: String,
    /// Each with its id, the newest first.
    events: Vec<(i64, Event)>,
}

fn stamp(time: &OffsetDateTime) -> String {
    time.format(&Rfc3339).unwrap_or_default()
}

impl Feed<'_> {
    /// Returns the last time that an event was recorded or withdrawn.
    fn updated(&self) -> String {
        let latest = self.events.iter().map(|(_, event)| event.updated()).max();
        stamp(&latest.unwrap_or(OffsetDateTime::UNIX_EPOCH))
    }
}

/// Takes the password of the user `token` as a bearer token, since feed readers can send only that.
///
/// Any other user may be meant for a proxy in front of onpar, and is left alone.
async fn password_as_token(mut request: Request) -> Request {
    if let Some(basic) = request.headers().typed_get::<Authorization<Basic>>()
        && basic.username() == "token"
        && let Ok(bearer) = Authorization::bearer(basic.password())
    {
        request.headers_mut().typed_insert(bearer);
    }
    request
}

/// Makes a feed reader ask for the password. It says nothing of whether the project exists.
fn challenge() -> Response {
    let detail = "this feed needs the user `token`, with a token of its project as the password";
    let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="onpar""#)];
    (challenge, Problem::new(Code::Unauthenticated, detail)).into_response()
}

async fn feed(
    access: Result<Access>,
    site: Site,
    Query(filter): Query<EventFilter>,
) -> Result<Response> {
    let access = match access {
        Err(problem) if matches!(problem.code, Code::NotFound | Code::Unauthenticated) => {
            return Ok(challenge());
        }
        access => access?,
    };
    let project = &access.project.name;
    let events = list::events(&access, &filter, Paging::default()).await?;
    let feed = Feed {
        project,
        home: site.absolute(site.project(project, "")),
        events: events.items,
    };

    let xml = feed.render().map_err(Error::internal)?;
    let xml = xml.replace(is_forbidden_in_xml, " ");
    let content_type = [(header::CONTENT_TYPE, "application/atom+xml; charset=utf-8")];
    Ok((content_type, xml).into_response())
}

/// True for the characters that XML forbids even when they are escaped, and for carriage returns.
fn is_forbidden_in_xml(character: char) -> bool {
    matches!(
        character,
        '\0'..='\u{8}' | '\u{b}'..='\u{1f}' | '\u{fffe}' | '\u{ffff}'
    )
}
