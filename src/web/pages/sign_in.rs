//! Signing in, with a token or through the team's identity provider, and signing out.
//!
//! The form is the same whether or not the project exists, so it reveals no private project.

use askama::Template;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use serde::{Deserialize, Serialize};
use time::Duration;

use super::frame::render;
use super::shell::Shell;
use crate::formats::fields;
use crate::service::admin::{sessions, tokens};
use crate::service::{Access, Caller, Error, blocking};
use crate::web::extract::{Form, Item, Query};
use crate::web::login::{Attempt, Login};
use crate::web::problem::Result;
use crate::web::site::Site;
use crate::web::{App, cookies};

/// The cookie that holds a [`PendingSignIn`].
const PENDING_COOKIE: &str = "onpar-sign-in";
/// How long a visitor has to sign in at the provider.
const PENDING_LIFETIME: Duration = Duration::minutes(15);
/// A longer address to return to is forgotten, since browsers drop cookies of over 4,096 bytes.
const MAX_NEXT_BYTES: usize = 1500;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    frame: Shell,
    /// The project's name, as the address gives it.
    name: String,
    was_refused: bool,
}

pub async fn form(frame: Shell, Item(name): Item<String>) -> Result<Response> {
    render(&SignInPage {
        frame,
        name,
        was_refused: false,
    })
}

/// Redirects to `next` if that lies within the project, and otherwise to the project's overview.
/// So a link to the form cannot send anyone elsewhere.
fn redirect_back(site: &Site, project: &str, next: &str) -> Redirect {
    let home = site.project(project, "").to_string();
    let is_below_home = next
        .strip_prefix(&home)
        .is_some_and(|rest| rest.starts_with(['/', '?']));

    // Browsers resolve `..` in a path, also if it is escaped or follows a backslash.
    let path = next.split('?').next().unwrap_or_default();
    let may_climb_out = path.contains("..") || path.contains(['%', '\\']);
    let is_printable = next.bytes().all(|byte| byte.is_ascii_graphic());

    if is_below_home && !may_climb_out && is_printable {
        Redirect::to(next)
    } else {
        Redirect::to(&home)
    }
}

/// Returns the caller's access to a project. None if it is hidden from them, or does not exist.
async fn open_project(app: &App, name: &str, caller: Caller) -> Result<Option<Access>> {
    match Access::open(&app.service, name, caller).await {
        Ok(access) => Ok(Some(access)),
        Err(Error::NotFound(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Returns the access that a token gives. None if it is not a live token of this project.
async fn access_by_token(app: &App, project: &str, token: &str) -> Result<Option<Access>> {
    let caller = match tokens::identify(&app.service, token).await {
        Ok(caller) => caller,
        Err(Error::Unauthenticated(_)) => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    let access = open_project(app, project, caller).await?;
    Ok(access.filter(Access::is_member))
}

#[derive(Deserialize)]
pub struct TokenForm {
    token: Option<String>,
}

/// Starts a session with the token that was typed into the form.
pub async fn with_token(
    State(app): State<App>,
    frame: Shell,
    Item(name): Item<String>,
    Form(form, _): Form<TokenForm>,
) -> Result<Response> {
    let token = form?.token.unwrap_or_default();
    let token = token.trim();

    let Some(access) = access_by_token(&app, &name, token).await? else {
        let page = render(&SignInPage {
            frame,
            name,
            was_refused: true,
        })?;
        return Ok((StatusCode::FORBIDDEN, page).into_response());
    };

    let project = &access.project.name;
    let session = sessions::begin(&app.service, &access.caller).await?;
    let cookie = cookies::set_session(&frame.site, project, &session.secret, session.lifetime);
    let redirect = redirect_back(&frame.site, project, frame.here.get("next"));
    Ok(([cookie], redirect).into_response())
}

#[derive(Deserialize)]
pub struct LinkQuery {
    code: String,
    /// Absent in the admin's link to an empty server, which is for every project.
    project: Option<String>,
}

/// Starts a session for whoever made a sign-in link.
pub async fn with_link(
    State(app): State<App>,
    site: Site,
    Query(link): Query<LinkQuery>,
) -> Result<Response> {
    let project = match &link.project {
        Some(name) => fields::slug("project", name).map_err(Error::from)?,
        None => String::new(),
    };
    let Some(caller) = sessions::use_link(&app.service, &link.code).await? else {
        let message = "this link has been used, or has expired; \
                       `onpar project sign-in` makes another";
        return Err(Error::Forbidden(message.into()).into());
    };

    let session = sessions::begin(&app.service, &caller).await?;
    let cookie = cookies::set_session(&site, &project, &session.secret, session.lifetime);
    let home = match link.project {
        Some(_) => site.project(&project, ""),
        None => site.link("/"),
    };
    Ok(([cookie], Redirect::to(&home.to_string())).into_response())
}

/// Returns the project that a sign-in through a link or the provider was meant for.
pub fn project_of_attempt(frame: &Shell, headers: &HeaderMap) -> Option<String> {
    let name = match frame.here.get("project") {
        "" => PendingSignIn::from_cookie(headers)?.project,
        name => name.to_owned(),
    };
    fields::slug("project", &name).ok()
}

/// What the browser remembers while it is at the provider.
#[derive(Serialize, Deserialize)]
struct PendingSignIn {
    attempt: Attempt,
    project: String,
    /// The page to return to.
    next: String,
}

impl PendingSignIn {
    fn to_cookie(&self, site: &Site) -> Result<(HeaderName, String)> {
        let json = serde_json::to_vec(self).map_err(Error::internal)?;
        let value = hex::encode(json);
        Ok(cookies::set(site, PENDING_COOKIE, &value, PENDING_LIFETIME))
    }

    fn from_cookie(headers: &HeaderMap) -> Option<Self> {
        let (_, value) = cookies::with_prefix(headers, PENDING_COOKIE).pop()?;
        let json = hex::decode(value).ok()?;
        serde_json::from_slice(&json).ok()
    }
}

fn provider(app: &App) -> Result<Login> {
    let Some(login) = &app.login else {
        let message = "this server has no provider; sign in with a token";
        return Err(Error::NotFound(message.into()).into());
    };
    Ok(login.clone())
}

/// Returns the address to which the provider sends a browser back.
fn callback_url(site: &Site) -> String {
    site.absolute(site.link("/sign-in/callback"))
}

/// Sends the browser to the provider.
pub async fn to_provider(
    State(app): State<App>,
    frame: Shell,
    Item(name): Item<String>,
) -> Result<Response> {
    let login = provider(&app)?;
    let callback = callback_url(&frame.site);
    let (provider_url, attempt) = blocking(move || login.begin(callback)).await??;

    let mut next = frame.here.get("next");
    if next.len() >= MAX_NEXT_BYTES {
        next = "";
    }
    let pending = PendingSignIn {
        attempt,
        project: name.to_lowercase(),
        next: next.to_owned(),
    };

    let cookie = pending.to_cookie(&frame.site)?;
    Ok(([cookie], Redirect::to(&provider_url)).into_response())
}

/// The query with which the provider sends a browser back.
#[derive(Deserialize)]
pub struct ProviderAnswer {
    code: Option<String>,
    state: Option<String>,
    error: Option<String>,
}

/// Starts a session for the person whom the provider vouches for.
pub async fn from_provider(
    State(app): State<App>,
    site: Site,
    headers: HeaderMap,
    Query(answer): Query<ProviderAnswer>,
) -> Result<Response> {
    let login = provider(&app)?;
    let pending = match PendingSignIn::from_cookie(&headers) {
        Some(pending) if answer.state.as_ref() == Some(&pending.attempt.state) => pending,
        _ => {
            let message =
                "this sign-in was not begun in this browser, or took too long; begin it again";
            return Err(Error::Forbidden(message.into()).into());
        }
    };
    let Some(code) = answer.code else {
        let cause = answer.error.unwrap_or_default();
        return Err(Error::Forbidden(format!("the provider said no: {cause}")).into());
    };

    let callback = callback_url(&site);
    let person = blocking(move || login.finish(callback, pending.attempt, code)).await??;

    let project = fields::slug("project", &pending.project).map_err(Error::from)?;
    let caller = Caller::Person(person);
    let access = open_project(&app, &project, caller.clone()).await?;
    if access.is_none() {
        let name = caller.name();
        let message =
            format!("{name} has no role in a project called {project}; ask its admin for one");
        return Err(Error::Forbidden(message).into());
    }

    let session = sessions::begin(&app.service, &caller).await?;
    // A session that was begun with a token would take precedence over the person's.
    let mut set_cookies = end_sessions(&app, &site, &headers, &project).await?;
    // A person's session is for every project, so its cookie names none.
    set_cookies.push(cookies::set_session(
        &site,
        "",
        &session.secret,
        session.lifetime,
    ));
    set_cookies.push(cookies::set(&site, PENDING_COOKIE, "", Duration::ZERO));

    let redirect = redirect_back(&site, &project, &pending.next);
    Ok((AppendHeaders(set_cookies), redirect).into_response())
}

/// Ends this browser's sessions in a project, and returns the headers that delete their cookies.
async fn end_sessions(
    app: &App,
    site: &Site,
    headers: &HeaderMap,
    project: &str,
) -> Result<Vec<(HeaderName, String)>> {
    let mut set_cookies = Vec::new();
    for session in cookies::sessions_in(headers, project) {
        sessions::end(&app.service, &session.secret).await?;
        let deletion = cookies::set_session(site, &session.project, "", Duration::ZERO);
        set_cookies.push(deletion);
    }
    Ok(set_cookies)
}

/// Signs out, and leads to the project if it is public, or else to the list of projects.
pub async fn sign_out(
    State(app): State<App>,
    site: Site,
    Item(name): Item<String>,
    headers: HeaderMap,
) -> Result<Response> {
    let set_cookies = end_sessions(&app, &site, &headers, &name.to_lowercase()).await?;
    let next = match open_project(&app, &name, Caller::Anonymous).await? {
        Some(access) => site.project(&access.project.name, ""),
        None => site.link("/"),
    };
    Ok((AppendHeaders(set_cookies), Redirect::to(&next.to_string())).into_response())
}
