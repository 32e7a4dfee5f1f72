//! Creating a project, and changing its settings, baseline and platforms.

use itertools::Itertools;

use crate::formats::fields;
use crate::parity::ledger::annotations::covers_platform;
use crate::parity::{BaselineChange, Platform};
use crate::report::admin::{ProjectId, Scope, Settings};
use crate::report::projects::{
    NewBaseline, NewProject, PlatformChange, ProjectChange, ProjectInfo,
};
use crate::service::access::Writer;
use crate::service::ledger::rules;
use crate::service::{Access, Caller, Error, KeyedWrite, ProjectState, Result, Service};
use crate::store::{self, Connection};

impl ProjectChange {
    fn apply(self, settings: &mut Settings) -> Result<()> {
        settings.private = self.private.unwrap_or(settings.private);
        if let Some(branch) = self.default_branch {
            settings.default_branch = fields::line("default_branch", &branch, 250)?;
        }
        if let Some(description) = self.description {
            settings.description =
                fields::optional_line("description", Some(&description), 500)?.unwrap_or_default();
        }
        if let Some(url) = self.repository {
            settings.repository = fields::url(
                "repository",
                Some(url.trim_end_matches('/').trim_end_matches(".git")),
            )?;
        }
        if let Some(names) = self.github_repositories {
            let check = |name: &String| match name.split('/').collect_tuple() {
                Some((owner, repository)) if !owner.is_empty() && !repository.is_empty() => {
                    Ok(fields::line("github_repositories", name, 150)?)
                }
                _ => Err(Error::Invalid(format!(
                    "the GitHub repository {name:?} must be written owner/name"
                ))),
            };
            settings.github_repositories = names.iter().map(check).collect::<Result<_>>()?;
        }
        Ok(())
    }
}

pub async fn create(
    service: &Service,
    caller: Caller,
    request: Option<&KeyedWrite>,
    new: NewProject,
) -> Result<Access> {
    if !matches!(caller, Caller::Admin) {
        return Err(caller.refusal(Scope::Admin));
    }
    let name = fields::slug("name", &new.name)?.to_lowercase();
    let mut settings = Settings {
        private: false,
        default_branch: "main".into(),
        baselines: vec![BaselineChange {
            platform: new.baseline,
            from: None,
        }],
        description: String::new(),
        repository: None,
        github_repositories: Vec::new(),
        roles: Vec::new(),
    };
    let NewProject {
        private,
        default_branch,
        description,
        repository,
        ..
    } = new;
    ProjectChange {
        private,
        default_branch,
        description,
        repository,
        github_repositories: None,
    }
    .apply(&mut settings)?;
    if let Some(request) = request
        && request.earlier_outcome(service, &caller).await?.is_some()
    {
        return Access::open(service, &name, caller).await;
    }
    let mut transaction = service.begin().await?;
    if let Some(request) = request {
        request
            .record(&mut transaction, &serde_json::Value::Null)
            .await?;
    }
    if !store::projects::create(&mut transaction, &name, &settings, service.clock.now()).await? {
        return Err(Error::Conflict(format!("a project called `{name}` exists")));
    }
    store::commit(transaction).await?;
    Access::open(service, &name, caller).await
}

pub fn info(project: &ProjectState) -> ProjectInfo {
    ProjectInfo {
        name: project.name.clone(),
        baseline: project.timeline.project_baseline(project.now()).cloned(),
        settings: Settings {
            baselines: project.timeline.baselines.clone(),
            ..project.settings.clone()
        },
        platforms: project.platforms.clone(),
        warnings: rules::left_behind(project, project.rules()),
    }
}

pub(super) async fn change_settings(
    writer: Writer<'_>,
    change: impl FnOnce(&mut Settings) -> Result<()>,
) -> Result<ProjectInfo> {
    let project = writer.project_id();
    let mut transaction = writer.begin().await?;
    let (_, mut settings) = store::projects::touch(&mut transaction, project).await?;
    change(&mut settings)?;
    store::projects::set_settings(&mut transaction, project, &settings).await?;
    Ok(info(&writer.commit(transaction).await?.project))
}

pub async fn change(access: &Access, change: ProjectChange) -> Result<ProjectInfo> {
    let changes_access = change.private.is_some() || change.github_repositories.is_some();
    let writer = access.require(if changes_access {
        Scope::Admin
    } else {
        Scope::Edit
    })?;
    change_settings(writer, |settings| change.apply(settings)).await
}

pub async fn change_baseline(access: &Access, new: NewBaseline) -> Result<ProjectInfo> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let from = new
        .from
        .map_or(Ok(project.now().truncate_to_second()), |from| {
            fields::time("from", &from)
        })?;
    let platform = project.platform(&new.platform).unwrap_or(new.platform);
    let change = |settings: &mut Settings| {
        settings
            .baselines
            .retain(|change| change.from.is_none_or(|earlier| earlier < from));
        if settings
            .baselines
            .last()
            .is_none_or(|last| last.platform != platform)
        {
            settings.baselines.push(BaselineChange {
                platform,
                from: Some(from),
            });
        }
        Ok(())
    };
    change_settings(writer, change).await
}

pub async fn change_platform(access: &Access, change: PlatformChange) -> Result<ProjectInfo> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let old = project.platform(&change.platform)?;
    let mut transaction = writer.begin().await?;
    store::projects::lock_platform(&mut transaction, project.id, &old).await?;
    let (_, mut settings) = store::projects::touch(&mut transaction, project.id).await?;
    let platforms = store::projects::platforms(&mut transaction, project.id).await?;
    let (mut this, others): (Vec<_>, Vec<_>) =
        platforms.into_iter().partition(|row| row.platform == old);
    let mut row = this
        .pop()
        .ok_or_else(|| Error::Conflict(format!("{old} was renamed a moment ago")))?;
    row.retired = change.retired.unwrap_or(row.retired);
    if let Some(new) = change.name.filter(|new| *new != old) {
        if others.iter().any(|other| other.is_or_was(&new)) {
            return Err(Error::Conflict(format!(
                "another platform is or was called {new}"
            )));
        }
        row.former_names.retain(|was| was != new.as_str());
        row.former_names.push(old.to_string());
        // A baseline given as a bare backend must still mean this platform after the rename.
        for (stored, bound) in settings
            .baselines
            .iter_mut()
            .zip(&project.timeline.baselines)
        {
            stored.platform = if bound.platform == old {
                new.clone()
            } else {
                bound.platform.clone()
            };
        }
        rename_in_annotations(&mut transaction, project.id, &old, &new).await?;
        row.platform = new;
        store::projects::set_settings(&mut transaction, project.id, &settings).await?;
    }
    store::projects::set_platform(&mut transaction, &row).await?;
    let mut info = info(&writer.commit(transaction).await?.project);
    let new = &row.platform;
    let gained = project.rules().naming_only(new, &old).into_iter();
    info.warnings
        .extend(gained.map(|part| {
            format!("in the rules, {part} did not match {old}, and now matches {new}")
        }));
    Ok(info)
}

/// Adds a platform's new name to the notes and lists that covered it only under the old one.
async fn rename_in_annotations(
    db: &mut Connection,
    project: ProjectId,
    old: &Platform,
    new: &Platform,
) -> Result<()> {
    let add_new_name = |globs: &mut Vec<String>| {
        let is_left_behind =
            covers_platform(globs, Some(old)) && !covers_platform(globs, Some(new));
        globs.extend(is_left_behind.then(|| new.to_string()));
        is_left_behind
    };
    store::annotations::touch(db, project).await?;
    for mut note in store::annotations::notes(db, project).await? {
        let mut is_changed = false;
        for cover in &mut note.body.covers {
            is_changed |= add_new_name(&mut cover.platforms);
        }
        if is_changed {
            store::annotations::rewrite_note(db, note.id, &note.body).await?;
        }
    }
    for mut list in store::annotations::lists(db, project).await? {
        if add_new_name(&mut list.platforms) {
            store::annotations::put_list(db, project, &list).await?;
        }
    }
    Ok(())
}
