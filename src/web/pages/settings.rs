//! The page of a project's settings, baseline, platforms, tokens and roles.

use askama::Template;
use axum::response::Response;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::frame::{Frame, redirect, render};
use super::show::{ShowOptionalText, ShowTime};
use crate::report::admin::{PersonRole, Scope, Settings, Token, TokenRequest};
use crate::report::projects::{NewBaseline, PlatformChange, ProjectChange, ProjectInfo};
use crate::service::admin::platforms;
use crate::service::admin::projects;
use crate::service::admin::roles::{self, Roles};
use crate::service::admin::tokens;
use crate::service::{Error, Paging};
use crate::web::extract::{Form, Item};
use crate::web::problem::{Problem, Result};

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

    fn settings_as_json(&self) -> String {
        json!(self.info.settings).to_string()
    }

    fn roles_as_json(&self) -> String {
        json!(self.info.settings.roles).to_string()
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
    /// The settings that the form opened with, as JSON.
    shown: Option<String>,
}

/// Returns the typed value if it differs from the one that the form showed.
fn if_changed<T: PartialEq>(typed: T, shown: T) -> Option<T> {
    (typed != shown).then_some(typed)
}

pub async fn change(frame: Frame, Form(form, typed): Form<GeneralForm>) -> Result<Response> {
    let outcome = save_general(&frame, form).await;
    frame.respond_to_form(outcome, typed, show).await
}

/// Saves only what the user changed, since someone else may have changed the rest meanwhile.
async fn save_general(frame: &Frame, form: Result<GeneralForm>) -> Result<Response> {
    let form = form?;
    let current = &frame.project.settings;
    let shown: Settings = match &form.shown {
        Some(json) => parse_shown(json)?,
        None => current.clone(),
    };
    let mut change = ProjectChange {
        description: if_changed(form.description.unwrap_or_default(), shown.description),
        default_branch: if_changed(
            form.default_branch.unwrap_or_default(),
            shown.default_branch,
        ),
        repository: if_changed(
            form.repository.unwrap_or_default(),
            shown.repository.unwrap_or_default(),
        ),
        private: None,
        github_repositories: None,
    };

    // Only an admin's form has these fields, so for anyone else their absence clears nothing.
    if frame.may_administer() {
        change.private = if_changed(form.private == Some(true), shown.private);

        let names = form.github_repositories.or_empty().split([',', ' ']);
        let names: Vec<String> = names.filter(|name| !name.is_empty()).map_into().collect();
        let edited = apply_edit(
            &current.github_repositories,
            &shown.github_repositories,
            names,
        );
        change.github_repositories = if_changed(edited, current.github_repositories.clone());
    }

    projects::change(&frame.access, change).await?;
    redirect_as_saved(frame)
}

/// Does to the current list what the user did to the list that their form showed.
fn apply_edit<T: Clone + PartialEq>(current: &[T], shown: &[T], typed: Vec<T>) -> Vec<T> {
    let was_removed = |item: &T| shown.contains(item) && !typed.contains(item);
    let mut edited = current.to_vec();
    edited.retain(|item| !was_removed(item));
    for item in typed {
        if !shown.contains(&item) && !edited.contains(&item) {
            edited.push(item);
        }
    }
    edited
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
    /// The roles that the form opened with, as JSON.
    shown: Option<String>,
}

pub async fn replace_roles(frame: Frame, Form(form, typed): Form<RolesForm>) -> Result<Response> {
    let outcome = save_roles(&frame, form).await;
    frame.respond_to_form(outcome, typed, show).await
}

/// Saves only the lines that the user added or removed.
async fn save_roles(frame: &Frame, form: Result<RolesForm>) -> Result<Response> {
    let form = form?;
    let current = &frame.project.settings.roles;
    let typed = parse_roles(form.roles.or_empty())?;
    let shown = match &form.shown {
        Some(json) => parse_shown(json)?,
        None => current.clone(),
    };

    let roles = apply_edit(current, &shown, typed);
    roles::replace(&frame.access, Roles { roles }).await?;
    redirect_as_saved(frame)
}

/// Reads the hidden field in which a form keeps the values that it opened with.
fn parse_shown<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|_| Problem::invalid("the form is garbled; open it again"))
}

fn parse_roles(text: &str) -> Result<Vec<PersonRole>> {
    text.lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .map(parse_role)
        .collect()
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
