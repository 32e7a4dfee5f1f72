//! Signing in with a token or through the team's provider. The form is the same whether or not the project exists.

use askama::Template;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use serde::{Deserialize, Serialize};
use time::Duration;

use super::frame::{Shell, render};
use crate::formats::fields;
use crate::service::admin::{sessions, tokens};
use crate::service::{Access, Caller, Error, blocking};
use crate::web::extract::{Form, Item, Query};
use crate::web::login::{Attempt, Login};
use crate::web::problem::Result;
use crate::web::site::Site;
use crate::web::{App, cookies};

const ATTEMPT_COOKIE: &str = "onpar-sign-in";
const TIME_AT_THE_PROVIDER: Duration = Duration::minutes(15);

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    f: Shell,
    name: String,
    was_refused: bool,
}

#[derive(Deserialize)]
pub struct Credentials {
    token: Option<String>,
}

pub async fn form(f: Shell, Item(name): Item<String>) -> Result<Response> {
    render(&SignInPage {
        f,
        name,
        was_refused: false,
    })
}

/// Only back into the project, so that a link to the form cannot send anyone elsewhere.
fn way_back(site: &Site, project: &str, next: &str) -> Redirect {
    let home = site.project(project, "").to_string();
    let is_below = next
        .strip_prefix(&home)
        .is_some_and(|rest| rest.starts_with(['/', '?']));
    let climbs = next
        .split('?')
        .next()
        .is_some_and(|path| path.contains("..") || path.contains(['%', '\\']));
    Redirect::to(
        if is_below && !climbs && next.bytes().all(|byte| byte.is_ascii_graphic()) {
            next
        } else {
            &home
        },
    )
}

/// None if the project is private to the caller, or does not exist.
async fn open(app: &App, name: &str, caller: Caller) -> Result<Option<Access>> {
    match Access::open(&app.service, name, caller).await {
        Err(Error::NotFound(_)) => Ok(None),
        access => Ok(Some(access?)),
    }
}

pub async fn with_token(
    State(app): State<App>,
    f: Shell,
    Item(name): Item<String>,
    Form(given, _): Form<Credentials>,
) -> Result<Response> {
    let token = given?.token.unwrap_or_default();
    let access = match tokens::identify(&app.service, token.trim()).await {
        Err(Error::Unauthenticated(_)) => None,
        caller => open(&app, &name, caller?).await?,
    };
    let Some(Access { project, .. }) = access.filter(Access::is_member) else {
        return Ok((
            StatusCode::FORBIDDEN,
            render(&SignInPage {
                f,
                name,
                was_refused: true,
            })?,
        )
            .into_response());
    };
    let secret = sessions::begin_with_token(&app.service, token.trim()).await?;
    let cookie = cookies::set_session(&f.site, &project.name, &secret, sessions::WITH_A_TOKEN);
    Ok((
        [cookie],
        way_back(&f.site, &project.name, f.here.get("next")),
    )
        .into_response())
}

#[derive(Serialize, Deserialize)]
struct Journey {
    attempt: Attempt,
    project: String,
    next: String,
}

/// With the address to which it sends a browser back.
fn provider(app: &App, site: &Site) -> Result<(Login, String)> {
    let login = app.login.clone().ok_or_else(|| {
        Error::NotFound("this server has no provider; sign in with a token".into())
    })?;
    Ok((login, site.absolute(site.link("/sign-in/callback"))))
}

pub async fn to_provider(
    State(app): State<App>,
    f: Shell,
    Item(name): Item<String>,
) -> Result<Response> {
    let (login, return_to) = provider(&app, &f.site)?;
    let (url, attempt) = blocking(move || login.begin(return_to)).await??;
    // A browser drops a cookie of over 4,096 bytes.
    let next = Some(f.here.get("next"))
        .filter(|next| next.len() < 1500)
        .unwrap_or_default()
        .to_owned();
    let journey = serde_json::to_vec(&Journey {
        attempt,
        project: name.to_lowercase(),
        next,
    })
    .map_err(Error::internal)?;
    Ok((
        [cookies::set(
            &f.site,
            ATTEMPT_COOKIE,
            &hex::encode(journey),
            TIME_AT_THE_PROVIDER,
        )],
        Redirect::to(&url),
    )
        .into_response())
}

#[derive(Deserialize)]
pub struct Answer {
    code: Option<String>,
    state: Option<String>,
    error: Option<String>,
}

pub async fn from_provider(
    State(app): State<App>,
    site: Site,
    headers: HeaderMap,
    Query(answer): Query<Answer>,
) -> Result<Response> {
    let (login, return_to) = provider(&app, &site)?;
    let kept = cookies::with_prefix(&headers, ATTEMPT_COOKIE)
        .pop()
        .and_then(|(_, value)| hex::decode(value).ok());
    let journey = kept.and_then(|json| serde_json::from_slice::<Journey>(&json).ok());
    let Journey {
        attempt,
        project,
        next,
    } = journey
        .filter(|it| Some(&it.attempt.state) == answer.state.as_ref())
        .ok_or_else(|| {
            Error::Forbidden(
                "this sign-in was not begun in this browser, or took too long; begin it again"
                    .into(),
            )
        })?;
    let code = answer.code.ok_or_else(|| {
        Error::Forbidden(format!(
            "the provider said no: {}",
            answer.error.unwrap_or_default()
        ))
    })?;
    let person = blocking(move || login.finish(return_to, attempt, code)).await??;
    let project = fields::slug("project", &project).map_err(Error::from)?;
    if open(&app, &project, Caller::Person(person.clone()))
        .await?
        .is_none()
    {
        return Err(Error::Forbidden(format!(
            "{} has no role in a project called {project}; ask its admin for one",
            person.email
        ))
        .into());
    }
    let secret = sessions::begin_as(&app.service, person).await?;
    // A token's session would come before the person's.
    let mut cookies = end_sessions(&app, &site, &headers, &project).await?;
    cookies.push(cookies::set_session(
        &site,
        "",
        &secret,
        sessions::AS_A_PERSON,
    ));
    cookies.push(cookies::set(&site, ATTEMPT_COOKIE, "", Duration::ZERO));
    Ok((AppendHeaders(cookies), way_back(&site, &project, &next)).into_response())
}

/// Returns the headers that delete their cookies.
async fn end_sessions(
    app: &App,
    site: &Site,
    headers: &HeaderMap,
    project: &str,
) -> Result<Vec<(axum::http::HeaderName, String)>> {
    let mut cookies = Vec::new();
    for session in cookies::sessions_in(headers, project) {
        sessions::end(&app.service, &session.secret).await?;
        cookies.push(cookies::set_session(
            site,
            &session.project,
            "",
            Duration::ZERO,
        ));
    }
    Ok(cookies)
}

pub async fn sign_out(
    State(app): State<App>,
    site: Site,
    Item(name): Item<String>,
    headers: HeaderMap,
) -> Result<Response> {
    let cookies = end_sessions(&app, &site, &headers, &name.to_lowercase()).await?;
    let next = open(&app, &name, Caller::Anonymous)
        .await?
        .map_or(site.link("/"), |it| site.project(&it.project.name, ""));
    Ok((AppendHeaders(cookies), Redirect::to(&next.to_string())).into_response())
}
