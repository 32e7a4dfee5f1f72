//! Setting and reading cookies, above all those of sessions.

use axum::http::{HeaderMap, HeaderName, header};
use cookie::{Cookie, SameSite};
use headers::HeaderMapExt;
use time::Duration;

use super::site::Site;

/// The start of each session cookie's name. The project's name follows.
const SESSION_PREFIX: &str = "onpar.";
/// Each session costs a look-up in the database, so further cookies are ignored.
const MAX_COOKIES: usize = 50;

/// A session that a browser claims to have.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionCookie {
    /// The project of a token's session. It is empty for a person's, which counts in all projects.
    pub project: String,
    pub secret: String,
}

impl SessionCookie {
    pub fn is_for_all_projects(&self) -> bool {
        self.project.is_empty()
    }
}

/// Returns the header that sets a cookie for the whole site. An empty value deletes the cookie.
pub fn set(site: &Site, name: &str, value: &str, lifetime: Duration) -> (HeaderName, String) {
    let max_age = if value.is_empty() {
        Duration::ZERO
    } else {
        lifetime
    };
    let cookie = Cookie::build((name, value))
        .path(site.link("/").to_string())
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(site.is_https())
        .max_age(max_age);
    (header::SET_COOKIE, cookie.to_string())
}

/// Returns the header that sets a session's cookie. An empty secret deletes the cookie.
pub fn set_session(
    site: &Site,
    project: &str,
    secret: &str,
    lifetime: Duration,
) -> (HeaderName, String) {
    set(
        site,
        &format!("{SESSION_PREFIX}{project}"),
        secret,
        lifetime,
    )
}

/// Returns each cookie whose name has this prefix, as the rest of its name and its value.
pub fn with_prefix(headers: &HeaderMap, prefix: &str) -> Vec<(String, String)> {
    let Some(cookies) = headers.typed_get::<headers::Cookie>() else {
        return Vec::new();
    };
    cookies
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix(prefix)?.into(), value.into())))
        .take(MAX_COOKIES)
        .collect()
}

/// Returns all of the browser's sessions.
pub fn sessions(headers: &HeaderMap) -> Vec<SessionCookie> {
    with_prefix(headers, SESSION_PREFIX)
        .into_iter()
        .map(|(project, secret)| SessionCookie { project, secret })
        .collect()
}

/// Returns the browser's sessions that count in a project. The project's own comes first.
pub fn sessions_in(headers: &HeaderMap, project: &str) -> Vec<SessionCookie> {
    let mut sessions = sessions(headers);
    sessions.retain(|session| session.project == project || session.is_for_all_projects());
    sessions.sort_by_key(SessionCookie::is_for_all_projects);
    sessions
}
