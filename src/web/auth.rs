//! Finds the caller of a request: by a bearer token or, in a browser, by a session's cookie.

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use headers::authorization::Bearer;
use headers::{Authorization, HeaderMapExt};

use super::layers::route_of;
use super::problem::{Problem, Result};
use super::{App, cookies, extract, oidc};
use crate::service::admin::{sessions, tokens};
use crate::service::{Access, Caller, Comparisons, Error, Gaps, History, StoredResults};

/// The caller that the `Authorization` header names. Cookies are not looked at.
impl FromRequestParts<App> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        // Any other scheme may be meant for a proxy in front of onpar, so it is ignored.
        let Some(bearer) = parts.headers.typed_get::<Authorization<Bearer>>() else {
            return Ok(Self::Anonymous);
        };
        let token = bearer.token().trim();

        match tokens::identify(&app.service, token).await {
            Ok(caller) => Ok(caller),
            Err(Error::Unauthenticated(_)) if oidc::is_jwt(token) => {
                let audience = app.public_url.as_ref();
                Ok(Self::Workflow(app.oidc.workflow(token, audience).await?))
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// The project that the path names, if the caller may read it.
impl FromRequestParts<App> for Access {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let path_values = extract::path_values(parts).await?;
        let project = path_values.first().map_or("", String::as_str);
        let project = project.to_lowercase();

        let caller = match Caller::from_request_parts(parts, app).await? {
            Caller::Anonymous => caller_from_cookies(parts, app, &project).await?,
            caller => caller,
        };
        let access = Access::open(&app.service, &project, caller).await?;
        Ok(access.for_request(parts.extensions.get().cloned()))
    }
}

/// Returns whoever the browser is signed in as for this project.
async fn caller_from_cookies(parts: &Parts, app: &App, project: &str) -> Result<Caller> {
    // Only the pages' forms are guarded against forged requests, so a cookie may write nowhere
    // else. This looks at the route, since a nested router's URI lacks its prefix.
    let is_page = route_of(&parts.extensions).is_some_and(|route| route.starts_with("/p/"));
    if !parts.method.is_safe() && !is_page {
        let error = Error::Unauthenticated("this needs a bearer token".into());
        return Err(error.avoided_by("Authorization").into());
    }

    for session in cookies::sessions_in(&parts.headers, project) {
        if let Some(caller) = sessions::identify(&app.service, &session.secret).await? {
            return Ok(caller);
        }
    }
    Ok(Caller::Anonymous)
}

/// Lets a handler take one of the service's readers in place of the [`Access`] behind it.
macro_rules! extract_readers {
    ($($reader:ty),*) => {$(
        impl FromRequestParts<App> for $reader {
            type Rejection = Problem;

            async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
                let access = Access::from_request_parts(parts, app).await?;
                Ok(Self::new(&access))
            }
        }
    )*};
}

extract_readers!(StoredResults, Comparisons, History, Gaps);

/// Returns the projects that are open to the caller or to one of the browser's sessions, by name.
pub async fn readable_projects(
    app: &App,
    caller: &Caller,
    headers: &HeaderMap,
) -> Result<Vec<Access>> {
    let mut projects = Access::all(&app.service, caller).await?;

    // A person's session sorts first, so a project's own session replaces it below.
    let mut browser_sessions = cookies::sessions(headers);
    browser_sessions.sort();
    for session in browser_sessions {
        let Some(signed_in) = sessions::identify(&app.service, &session.secret).await? else {
            continue;
        };
        let opened = if session.is_for_all_projects() {
            Access::all(&app.service, &signed_in).await?
        } else {
            Vec::from_iter(Access::open(&app.service, &session.project, signed_in).await)
        };
        for access in opened {
            projects.retain(|earlier| earlier.project.id != access.project.id);
            projects.push(access);
        }
    }

    projects.sort_by(|left, right| left.project.name.cmp(&right.project.name));
    Ok(projects)
}
