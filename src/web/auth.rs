//! Finds the caller in a request: by a bearer token or, in a browser, by a session's cookie.

use axum::extract::{FromRequestParts, MatchedPath};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, header};
use cookie::{Cookie, SameSite};
use itertools::Itertools;
use time::Duration;

use super::problem::{Problem, Result};
use super::site::Site;
use super::{App, extract, oidc};
use crate::service::admin::{sessions, tokens};
use crate::service::{Access, Caller, Comparisons, Error, Gaps, History, StoredResults};

/// A token's session has a cookie named after its project. A person's is for all projects, and names none.
const SESSION: &str = "onpar.";

/// An empty value deletes it.
pub fn cookie(site: &Site, name: &str, value: &str, lasts: Duration) -> (HeaderName, String) {
    let cookie = Cookie::build((name, value))
        .path(site.link("/").to_string())
        .http_only(true)
        .same_site(SameSite::Lax);
    (
        header::SET_COOKIE,
        cookie
            .secure(site.is_https())
            .max_age(if value.is_empty() {
                Duration::ZERO
            } else {
                lasts
            })
            .to_string(),
    )
}

pub fn session_cookie(
    site: &Site,
    project: &str,
    secret: &str,
    lasts: Duration,
) -> (HeaderName, String) {
    cookie(site, &format!("{SESSION}{project}"), secret, lasts)
}

/// The rest of the name, and the value, of each cookie whose name begins so.
pub fn cookies(headers: &HeaderMap, beginning: &str) -> Vec<(String, String)> {
    let lines = headers
        .get_all(header::COOKIE)
        .into_iter()
        .filter_map(|line| line.to_str().ok());
    let read = |cookie: Cookie<'_>| {
        Some((
            cookie.name().strip_prefix(beginning)?.to_owned(),
            cookie.value().to_owned(),
        ))
    };
    lines
        .flat_map(Cookie::split_parse)
        .flatten()
        .filter_map(read)
        .take(50)
        .collect()
}

/// The sessions that count in a project, its own first. Each is a cookie's project and its secret.
pub fn sessions_in(headers: &HeaderMap, project: &str) -> Vec<(String, String)> {
    let all = cookies(headers, SESSION)
        .into_iter()
        .filter(|(own, _)| own == project || own.is_empty());
    all.sorted_by_key(|(own, _)| own.is_empty()).collect()
}

impl FromRequestParts<App> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let credentials = parts
            .headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        // Any other scheme is a proxy's own business.
        let Some((_, token)) =
            credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Ok(Self::Anonymous);
        };
        match tokens::identify(&app.service, token.trim()).await {
            Err(Error::Unauthenticated(_)) if oidc::is_jwt(token) => Ok(Self::Workflow(
                app.oidc
                    .repository(token.trim(), app.public_url.as_ref())
                    .await?,
            )),
            caller => Ok(caller?),
        }
    }
}

/// The project that the path names, if the caller may read it.
impl FromRequestParts<App> for Access {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let name = extract::path_values(parts)
            .await?
            .into_iter()
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let mut caller = Caller::from_request_parts(parts, app).await?;
        if matches!(caller, Caller::Anonymous) {
            // Only the pages' forms are guarded against forged requests, so a cookie writes nowhere else.
            // The route, unlike the URI, keeps the prefix under which its router is nested.
            let route = parts
                .extensions
                .get::<MatchedPath>()
                .map_or("", MatchedPath::as_str);
            if !parts.method.is_safe() && !route.starts_with("/p/") {
                return Err(Error::Unauthenticated(
                    "this needs a token; send it as `Authorization: Bearer TOKEN`".into(),
                )
                .into());
            }
            for (_, secret) in sessions_in(&parts.headers, &name) {
                if let Some(signed_in) = sessions::identify(&app.service, &secret).await? {
                    caller = signed_in;
                    break;
                }
            }
        }
        Ok(Access::open(&app.service, &name, caller)
            .await?
            .for_request(parts.extensions.get().cloned()))
    }
}

macro_rules! extract_readers {
    ($($reader:ty),*) => {$(
        impl FromRequestParts<App> for $reader {
            type Rejection = Problem;

            async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
                Ok(Self::new(&Access::from_request_parts(parts, app).await?))
            }
        }
    )*};
}

extract_readers!(StoredResults, Comparisons, History, Gaps);

/// The projects that are open to the caller, and those that this browser has signed in to; by name.
pub async fn readable_projects(
    app: &App,
    caller: &Caller,
    headers: &HeaderMap,
) -> Result<Vec<Access>> {
    let mut projects = Access::all(&app.service, caller).await?;
    for (name, secret) in cookies(headers, SESSION).into_iter().sorted() {
        let opened = match sessions::identify(&app.service, &secret).await? {
            Some(caller) if name.is_empty() => Access::all(&app.service, &caller).await?,
            Some(caller) => Vec::from_iter(Access::open(&app.service, &name, caller).await),
            None => continue,
        };
        projects.retain(|other| {
            opened
                .iter()
                .all(|access| access.project.id != other.project.id)
        });
        projects.extend(opened);
    }
    projects.sort_by(|a, b| a.project.name.cmp(&b.project.name));
    Ok(projects)
}
