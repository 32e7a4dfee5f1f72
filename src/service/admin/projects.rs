//! Creating a project, and changing its settings and its baseline.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::formats::fields;
use crate::parity::BaselineChange;
use crate::report::admin::{Scope, Settings};
use crate::report::projects::{NewBaseline, NewProject, ProjectChange, ProjectInfo};
use crate::service::access::Writer;
use crate::service::ledger::rules;
use crate::service::{Access, Caller, Error, KeyedWrite, ProjectState, Result, Service};
use crate::store;

const MAX_BRANCH_LENGTH: usize = 250;
const MAX_DESCRIPTION_LENGTH: usize = 500;
const MAX_GITHUB_REPOSITORY_LENGTH: usize = 150;

/// Checks each value that the change gives, and writes it into the settings.
fn apply_change(change: ProjectChange, settings: &mut Settings) -> Result<()> {
    if let Some(private) = change.private {
        settings.private = private;
    }
    if let Some(branch) = change.default_branch {
        settings.default_branch = fields::line("default_branch", &branch, MAX_BRANCH_LENGTH)?;
    }
    if let Some(text) = change.description {
        let description = fields::optional_line("description", Some(&text), MAX_DESCRIPTION_LENGTH);
        settings.description = description?.unwrap_or_default();
    }
    if let Some(url) = change.repository {
        let web_url = url.trim_end_matches('/').trim_end_matches(".git");
        settings.repository = fields::url("repository", Some(web_url))?;
    }
    if let Some(names) = change.github_repositories {
        settings.github_repositories = names
            .iter()
            .map(|name| checked_github_repository(name))
            .try_collect()?;
        let listed = &settings.github_repositories;
        settings
            .github_repository_ids
            .retain(|pinned, _| listed.iter().any(|name| name.eq_ignore_ascii_case(pinned)));
    }
    Ok(())
}

fn checked_github_repository(name: &str) -> Result<String> {
    let parts = name.split('/').collect_vec();
    if parts.len() != 2 || parts.contains(&"") {
        return Err(Error::Invalid(format!(
            "the GitHub repository {name:?} must be written owner/name"
        )));
    }
    let name = fields::line("github_repositories", name, MAX_GITHUB_REPOSITORY_LENGTH)?;
    Ok(name)
}

/// Returns the defaults, with what the request gives in their place.
fn first_settings(request: NewProject) -> Result<Settings> {
    let mut settings = Settings {
        private: true,
        default_branch: "main".into(),
        baselines: vec![BaselineChange {
            platform: request.baseline,
            from: None,
        }],
        description: String::new(),
        repository: None,
        github_repositories: Vec::new(),
        github_repository_ids: BTreeMap::new(),
        roles: Vec::new(),
    };
    let given = ProjectChange {
        private: request.private,
        default_branch: request.default_branch,
        description: request.description,
        repository: request.repository,
        github_repositories: None,
    };
    apply_change(given, &mut settings)?;
    Ok(settings)
}

pub async fn create(
    service: &Service,
    caller: Caller,
    keyed_write: Option<&KeyedWrite>,
    request: NewProject,
) -> Result<Access> {
    if !matches!(caller, Caller::Admin) {
        return Err(caller.refusal(Scope::Admin));
    }
    let name = fields::slug("name", &request.name)?.to_lowercase();
    let settings = first_settings(request)?;

    // There is no project yet, and so no `Writer` to handle a repeat.
    if let Some(write) = keyed_write
        && write.earlier_outcome(service, &caller).await?.is_some()
    {
        return Access::open(service, &name, caller).await;
    }
    let mut transaction = service.begin().await?;
    if let Some(write) = keyed_write {
        let no_outcome = serde_json::Value::Null;
        write.record(&mut transaction, &no_outcome).await?;
    }

    let now = service.clock.now();
    let was_created = store::projects::create(&mut transaction, &name, &settings, now).await?;
    if !was_created {
        return Err(Error::Conflict(format!("a project called `{name}` exists")));
    }
    store::commit(transaction).await?;
    Access::open(service, &name, caller).await
}

pub fn info(project: &ProjectState) -> ProjectInfo {
    let mut warnings = project.baseline_warnings();
    warnings.extend(rules::left_behind(project, project.rules()));
    ProjectInfo {
        name: project.name.clone(),
        baseline: project.timeline.project_baseline(project.now()).cloned(),
        settings: Settings {
            // The timeline has resolved each bare backend to a platform.
            baselines: project.timeline.baselines.clone(),
            ..project.settings.clone()
        },
        platforms: project.platforms.clone(),
        warnings,
    }
}

/// Changes the newest settings under the project's lock, so that no other change is lost.
pub(super) async fn change_settings(
    writer: Writer<'_>,
    change: impl FnOnce(&mut Settings) -> Result<()>,
) -> Result<ProjectInfo> {
    let project = writer.project_id();
    let mut transaction = writer.begin().await?;
    let (_, mut settings) = store::projects::touch(&mut transaction, project).await?;
    change(&mut settings)?;
    store::projects::set_settings(&mut transaction, project, &settings).await?;

    let after = writer.commit(transaction).await?;
    Ok(info(&after.project))
}

pub async fn change(access: &Access, change: ProjectChange) -> Result<ProjectInfo> {
    let changes_access = change.private.is_some() || change.github_repositories.is_some();
    let needed_scope = if changes_access {
        Scope::Admin
    } else {
        Scope::Edit
    };
    let writer = access.require(needed_scope)?;
    change_settings(writer, |settings| apply_change(change, settings)).await
}

/// Makes a platform the baseline from some time on. Changes at or after that time are dropped.
pub async fn change_baseline(access: &Access, request: NewBaseline) -> Result<ProjectInfo> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let from = match &request.from {
        Some(text) => fields::time("from", text)?,
        None => project.now().truncate_to_second(),
    };
    // The platform may have been renamed, or may have no upload yet.
    let platform = project
        .platform(&request.platform)
        .unwrap_or(request.platform);

    change_settings(writer, |settings| {
        let baselines = &mut settings.baselines;
        baselines.retain(|change| change.from.is_none_or(|time| time < from));
        let is_baseline_already = baselines
            .last()
            .is_some_and(|last| last.platform == platform);
        if !is_baseline_already {
            let from = Some(from);
            baselines.push(BaselineChange { platform, from });
        }
        Ok(())
    })
    .await
}
