//! The page of a project's settings, baseline, platforms, tokens and roles.

use askama::Template;
use axum::response::Response;
use itertools::Itertools;
use serde::Deserialize;

use super::frame::{Frame, redirect, render};
use super::show::{ShowOptionalText, ShowTime};
use crate::report::admin::{PersonRole, Scope, Token, TokenRequest};
use crate::report::projects::{NewBaseline, PlatformChange, ProjectChange, ProjectInfo};
use crate::service::admin::platforms;
use crate::service::admin::projects;
use crate::service::admin::roles::{self, Roles};
use crate::service::admin::tokens;
use crate::service::{Error, Paging};
use crate::web::extract::{Form, Item};
use crate::web::problem::Result;

/// The tokens are shown without a pager, up to this many.
const MAX_TOKENS: u32 = 1000;

#[derive(Template)]
#[template(path = "settings.html")]
struct SettingsPage {
    frame: Frame,
    info: ProjectInfo,
    /// Empty unless the visitor is an admin.
    tokens: Vec<Token>,
    /// The secret of the token that was just made.
    new_token: Option<String>,
}

impl SettingsPage {
    async fn new(frame: Frame, new_token: Option<String>) -> Result<Self> {
        frame.access.require(Scope::Edit)?;

        let mut tokens = Vec::new();
        if frame.may_administer() {
            let paging = Paging::first(MAX_TOKENS);
            tokens = tokens::list(&frame.access, paging).await?.items;
        }

        Ok(Self {
            info: projects::info(&frame.project),
            frame,
            tokens,
            new_token,
        })
    }

    /// Writes the roles as the lines that [`parse_role`] reads.
    fn role_lines(&self) -> String {
        let roles = &self.info.settings.roles;
        roles
            .iter()
            .map(|role| format!("{} {}", role.who, role.scope))
            .join("\n")
    }
}

pub async fn show(frame: Frame) -> Result<Response> {
    render(&SettingsPage::new(frame, None).await?)
}

/// Sends the browser back to the settings, which then say "Saved".
fn redirect_as_saved(frame: &Frame) -> Result<Response> {
    redirect(&frame.page("/settings").and("saved", true))
}

/// The form of the general settings. A field that is left empty clears its setting.
#[derive(Deserialize)]
pub struct GeneralForm {
    description: Option<String>,
    default_branch: Option<String>,
    repository: Option<String>,
    private: Option<bool>,
    /// Names with commas or spaces between.
    github_repositories: Option<String>,
}

pub async fn change(frame: Frame, Form(form, typed): Form<GeneralForm>) -> Result<Response> {
    let outcome = save_general(&frame, form).await;
    frame.respond_to_form(outcome, typed, show).await
}

async fn save_general(frame: &Frame, form: Result<GeneralForm>) -> Result<Response> {
    let form = form?;
    let mut change = ProjectChange {
        description: Some(form.description.unwrap_or_default()),
        default_branch: Some(form.default_branch.unwrap_or_default()),
        repository: Some(form.repository.unwrap_or_default()),
        private: None,
        github_repositories: None,
    };

    // Only an admin's form has these fields, so for anyone else their absence clears nothing.
    if frame.may_administer() {
        let names = form.github_repositories.or_empty().split([',', ' ']);
        let names = names.filter(|name| !name.is_empty());
        change.github_repositories = Some(names.map_into().collect());
        change.private = Some(form.private == Some(true));
    }

    projects::change(&frame.access, change).await?;
    redirect_as_saved(frame)
}

pub async fn change_baseline(
    frame: Frame,
    Form(form, typed): Form<NewBaseline>,
) -> Result<Response> {
    let outcome = save_baseline(&frame, form).await;
    frame.respond_to_form(outcome, typed, show).await
}

async fn save_baseline(frame: &Frame, form: Result<NewBaseline>) -> Result<Response> {
    projects::change_baseline(&frame.access, form?).await?;
    redirect_as_saved(frame)
}

pub async fn change_platform(
    frame: Frame,
    Form(form, typed): Form<PlatformChange>,
) -> Result<Response> {
    let outcome = save_platform(&frame, form).await;
    frame.respond_to_form(outcome, typed, show).await
}

async fn save_platform(frame: &Frame, form: Result<PlatformChange>) -> Result<Response> {
    platforms::change(&frame.access, form?).await?;
    redirect_as_saved(frame)
}

#[derive(Deserialize)]
pub struct RolesForm {
    /// One role on each line.
    roles: Option<String>,
}

pub async fn replace_roles(frame: Frame, Form(form, typed): Form<RolesForm>) -> Result<Response> {
    let outcome = save_roles(&frame, form).await;
    frame.respond_to_form(outcome, typed, show).await
}

async fn save_roles(frame: &Frame, form: Result<RolesForm>) -> Result<Response> {
    let text = form?.roles.unwrap_or_default();
    let roles = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .map(parse_role)
        .collect::<Result<_>>()?;

    roles::replace(&frame.access, Roles { roles }).await?;
    redirect_as_saved(frame)
}

/// Reads a line such as `@example.com read`.
fn parse_role(line: &str) -> Result<PersonRole> {
    let (who, scope) = line.rsplit_once(char::is_whitespace).unwrap_or_default();
    let Ok(scope) = scope.to_lowercase().parse() else {
        let message = format!("{line:?} must end in read, upload, edit or admin");
        return Err(Error::Invalid(message).in_field("roles").into());
    };
    Ok(PersonRole {
        who: who.into(),
        scope,
    })
}

pub async fn create_token(frame: Frame, Form(form, typed): Form<TokenRequest>) -> Result<Response> {
    let outcome = save_token(&frame, form).await;
    frame.respond_to_form(outcome, typed, show).await
}

async fn save_token(frame: &Frame, form: Result<TokenRequest>) -> Result<Response> {
    let created = tokens::create(&frame.access, form?).await?;
    // The secret is shown only once, so a redirect would lose it.
    render(&SettingsPage::new(frame.clone(), Some(created.token)).await?)
}

pub async fn revoke_token(frame: Frame, Item(id): Item<String>) -> Result<Response> {
    tokens::revoke(&frame.access, &id).await?;
    redirect_as_saved(&frame)
}
