//! Renaming and retiring a platform.

use super::projects;
use crate::parity::ledger::annotations::covers_platform;
use crate::parity::{Platform, ProjectId};
use crate::report::admin::{Scope, Settings};
use crate::report::projects::{PlatformChange, ProjectInfo};
use crate::service::{Access, Error, ProjectState, Result};
use crate::store::{self, Connection};

pub async fn change(access: &Access, change: PlatformChange) -> Result<ProjectInfo> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let old = project.platform(&change.platform)?;
    let new = change.name.unwrap_or_else(|| old.clone());

    let mut transaction = writer.begin().await?;
    store::projects::lock_platform(&mut transaction, project.id, &old).await?;
    let (_, mut settings) = store::projects::touch(&mut transaction, project.id).await?;
    let mut others = store::projects::platforms(&mut transaction, project.id).await?;
    let Some(position) = others.iter().position(|row| row.platform == old) else {
        return Err(Error::Conflict(format!("{old} was renamed a moment ago")));
    };
    let mut row = others.remove(position);

    if let Some(retired) = change.retired {
        row.retired = retired;
    }
    if new != old {
        if others.iter().any(|other| other.is_or_was(&new)) {
            return Err(Error::Conflict(format!(
                "another platform is or was called {new}"
            )));
        }
        row.former_names.retain(|name| name != new.as_str());
        row.former_names.push(old.to_string());
        row.platform = new.clone();

        rename_in_baselines(&mut settings, project, &old, &new);
        rename_in_annotations(&mut transaction, project.id, &old, &new).await?;
        store::projects::set_settings(&mut transaction, project.id, &settings).await?;
    }
    store::projects::set_platform(&mut transaction, &row).await?;
    let after = writer.commit(transaction).await?;

    let mut info = projects::info(&after.project);
    for rule in project.rules().parts_matching_only(&new, &old) {
        info.warnings.push(format!(
            "in the rules, {rule} did not match {old}, and now matches {new}"
        ));
    }
    Ok(info)
}

/// Stores each baseline by its full, current name.
///
/// A baseline that was given as a bare backend could otherwise mean another platform afterwards.
fn rename_in_baselines(
    settings: &mut Settings,
    project: &ProjectState,
    old: &Platform,
    new: &Platform,
) {
    let resolved_baselines = &project.timeline.baselines;
    for (stored, resolved) in settings.baselines.iter_mut().zip(resolved_baselines) {
        stored.platform = if resolved.platform == *old {
            new.clone()
        } else {
            resolved.platform.clone()
        };
    }
}

/// Adds a platform's new name to the notes and skip lists that covered it only under the old one.
async fn rename_in_annotations(
    db: &mut Connection,
    project: ProjectId,
    old: &Platform,
    new: &Platform,
) -> Result<()> {
    store::annotations::touch(db, project).await?;

    for mut note in store::annotations::notes(db, project).await? {
        let mut is_changed = false;
        for cover in &mut note.body.covers {
            is_changed |= add_new_name(&mut cover.platforms, old, new);
        }
        if is_changed {
            store::annotations::rewrite_note(db, note.id, &note.body).await?;
        }
    }

    for mut list in store::annotations::lists(db, project).await? {
        if add_new_name(&mut list.platforms, old, new) {
            store::annotations::put_list(db, project, &list).await?;
        }
    }
    Ok(())
}

/// Adds the new name if the globs match only the old one. Returns whether it did.
fn add_new_name(globs: &mut Vec<String>, old: &Platform, new: &Platform) -> bool {
    if !covers_platform(globs, Some(old)) || covers_platform(globs, Some(new)) {
        return false;
    }
    globs.push(new.to_string());
    true
}
