//! A project's set-up: its settings, baseline, platforms, tokens and roles.

use askama::Template;
use axum::response::Response;
use itertools::Itertools;
use serde::Deserialize;

use super::frame::{Frame, redirect, render};
use super::show::ShowTime;
use crate::report::admin::{PersonRole, Scope, Token, TokenRequest};
use crate::report::projects::{NewBaseline, PlatformChange, ProjectChange, ProjectInfo};
use crate::service::admin::projects;
use crate::service::admin::roles::{self, Roles};
use crate::service::admin::tokens;
use crate::service::{Error, Paging};
use crate::web::extract::{Form, Item, Typed};
use crate::web::problem::Result;

#[derive(Template)]
#[template(path = "settings.html")]
struct SettingsPage {
    f: Frame,
    info: ProjectInfo,
    tokens: Vec<Token>,
    /// The secret of the token that was just made.
    new_token: Option<String>,
}

impl SettingsPage {
    async fn show(f: Frame, new_token: Option<String>) -> Result<Response> {
        f.access.require(Scope::Edit)?;
        let tokens = if f.may_administer() {
            tokens::list(&f.access, Paging::first(1000)).await?.items
        } else {
            Vec::new()
        };
        render(&Self {
            info: projects::info(&f.project),
            tokens,
            new_token,
            f,
        })
    }

    fn roles(&self) -> String {
        self.info
            .settings
            .roles
            .iter()
            .map(|role| format!("{} {}", role.who, role.scope))
            .join("\n")
    }
}

pub async fn show(f: Frame) -> Result<Response> {
    SettingsPage::show(f, None).await
}

async fn saved(
    f: Frame,
    typed: Typed,
    change: impl AsyncFnOnce(&Frame) -> Result<()>,
) -> Result<Response> {
    let outcome = change(&f)
        .await
        .and_then(|()| redirect(&f.to("/settings").and("saved", true)));
    f.or_again(outcome, typed, show).await
}

/// A field that is left empty clears its setting.
#[derive(Deserialize)]
pub struct General {
    description: Option<String>,
    default_branch: Option<String>,
    repository: Option<String>,
    private: Option<bool>,
    github_repositories: Option<String>,
}

pub async fn change(f: Frame, Form(general, typed): Form<General>) -> Result<Response> {
    let change = async |f: &Frame| {
        let General {
            description,
            default_branch,
            repository,
            private,
            github_repositories,
        } = general?;
        let names = github_repositories
            .unwrap_or_default()
            .split([',', ' '])
            .filter(|it| !it.is_empty())
            .map_into()
            .collect();
        let [description, default_branch, repository] =
            [description, default_branch, repository].map(|it| Some(it.unwrap_or_default()));
        let (private, github_repositories) = f
            .may_administer()
            .then_some((private == Some(true), names))
            .unzip();
        projects::change(
            &f.access,
            ProjectChange {
                private,
                default_branch,
                description,
                repository,
                github_repositories,
            },
        )
        .await?;
        Ok(())
    };
    saved(f, typed, change).await
}

pub async fn change_baseline(f: Frame, Form(new, typed): Form<NewBaseline>) -> Result<Response> {
    saved(f, typed, async |f| {
        Ok(projects::change_baseline(&f.access, new?).await.map(drop)?)
    })
    .await
}

pub async fn change_platform(
    f: Frame,
    Form(change, typed): Form<PlatformChange>,
) -> Result<Response> {
    saved(f, typed, async |f| {
        Ok(projects::change_platform(&f.access, change?)
            .await
            .map(drop)?)
    })
    .await
}

#[derive(Deserialize)]
pub struct RoleLines {
    roles: Option<String>,
}

pub async fn replace_roles(f: Frame, Form(lines, typed): Form<RoleLines>) -> Result<Response> {
    let role = |line: &str| {
        let (who, scope) = line.rsplit_once(char::is_whitespace).unwrap_or_default();
        let unclear = |_| {
            Error::Invalid(format!("{line:?} must end in read, upload, edit or admin"))
                .in_field("roles")
        };
        Ok(PersonRole {
            who: who.into(),
            scope: scope.to_lowercase().parse().map_err(unclear)?,
        })
    };
    let replace = async |f: &Frame| {
        let text = lines?.roles.unwrap_or_default();
        let roles = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .map(role)
            .collect::<Result<_>>()?;
        Ok(roles::replace(&f.access, Roles { roles }).await.map(drop)?)
    };
    saved(f, typed, replace).await
}

pub async fn create_token(f: Frame, Form(request, typed): Form<TokenRequest>) -> Result<Response> {
    let outcome = async {
        SettingsPage::show(
            f.clone(),
            Some(tokens::create(&f.access, request?).await?.token),
        )
        .await
    }
    .await;
    f.or_again(outcome, typed, show).await
}

pub async fn revoke_token(f: Frame, Item(id): Item<String>) -> Result<Response> {
    tokens::revoke(&f.access, &id).await?;
    redirect(&f.to("/settings").and("saved", true))
}
