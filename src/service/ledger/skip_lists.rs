//! The skip lists that were pushed to a project.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use time::Date;
use utoipa::{IntoParams, ToSchema};

use crate::formats::input::Input;
use crate::formats::{fields, skips};
use crate::parity::Platform;
use crate::parity::ledger::annotations::{PushedList, covers_platform};
use crate::parity::ledger::skip_lists::verdicts::{Judge, ListVerdicts};
use crate::parity::ledger::skip_lists::{EntryFilter, Listing, unmapped_words};
use crate::report::admin::Scope;
use crate::report::ledger::ListInfo;
use crate::service::{Access, Error, Gaps, Page, Paging, ProjectState, Result};
use crate::store;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListPush {
    /// A glob that narrows the list to some platforms. May be repeated.
    #[serde(default)]
    #[param(required = false)]
    pub platform: Vec<String>,
    /// The day on which the list said this, for an old revision; today unless given.
    pub date: Option<Date>,
}

#[derive(Serialize, ToSchema)]
pub struct ListEntry {
    #[serde(flatten)]
    pub entry: Listing,
    pub first_seen: Date,
    /// The project's platforms that it applies to.
    pub applies_to: Vec<Platform>,
}

/// Reads the files into memory, up to the size limit of a skip list.
fn read_whole(inputs: Vec<Input>) -> Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    let mut room = skips::MOST_BYTES;
    for input in inputs {
        let bytes = input.content.read(room + 1).map_err(Error::scratch)?;
        let too_large = || {
            Error::TooLarge(format!(
                "a skip list may have {} MiB",
                skips::MOST_BYTES >> 20
            ))
        };
        room = room.checked_sub(bytes.len() as u64).ok_or_else(too_large)?;
        files.push((crate::formats::text::name(&input.name).into_owned(), bytes));
    }
    Ok(files)
}

fn info(project: &ProjectState, list: &PushedList) -> ListInfo {
    ListInfo {
        name: list.name.clone(),
        entry_count: list.entries.len(),
        platforms: list.platforms.clone(),
        pushed: list.pushed.clone(),
        warnings: list.warnings.clone(),
        unmapped: unmapped_words(&list.entries, &project.active_platforms(), project.rules()),
    }
}

pub fn list(project: &ProjectState, paging: Paging) -> Page<ListInfo> {
    paging.of(&project.annotations.lists, |(list, _)| info(project, list))
}

fn find<'a>(project: &'a ProjectState, name: &str) -> Result<&'a PushedList> {
    let found = project
        .annotations
        .lists
        .iter()
        .map(|(list, _)| list)
        .find(|list| list.name == name);
    found.ok_or_else(|| Error::NotFound(format!("{} has no skip list `{name}`", project.name)))
}

pub fn entries(
    project: &ProjectState,
    name: &str,
    filter: EntryFilter,
    paging: Paging,
) -> Result<Page<ListEntry>> {
    let list = find(project, name)?;
    let mut platforms = project.active_platforms();
    platforms.retain(|platform| covers_platform(&list.platforms, Some(platform)));
    let filter = EntryFilter {
        platform: filter
            .platform
            .map(|name| project.platform(&name))
            .transpose()?,
        ..filter
    };
    let is_covered =
        filter.platform.is_none() || covers_platform(&list.platforms, filter.platform.as_ref());
    let entries = list.entries.iter().zip(&list.first_seen);
    let wanted = entries.filter(|(entry, _)| is_covered && filter.matches(entry, project.rules()));
    Ok(
        paging.of(&wanted.collect::<Vec<_>>(), |&(entry, &first_seen)| {
            ListEntry {
                entry: entry.listing.clone(),
                first_seen,
                applies_to: platforms
                    .iter()
                    .filter(|platform| entry.applies_to(Some(platform), project.rules()))
                    .cloned()
                    .collect(),
            }
        }),
    )
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListCheck {
    /// A glob for the platforms that use the list. May be repeated.
    #[serde(default)]
    #[param(required = false)]
    pub platform: Vec<String>,
}

/// Judges each entry of a list by the latest complete comparisons. Nothing is stored.
pub async fn check(access: &Access, check: ListCheck, inputs: Vec<Input>) -> Result<ListVerdicts> {
    let Gaps {
        project,
        results,
        comparisons,
        history,
        service,
        ..
    } = Gaps::new(access);
    let globs = fields::platform_globs(&check.platform)?;
    let mut all = Vec::new();
    for platform in project
        .targets()
        .into_iter()
        .filter(|platform| covers_platform(&globs, Some(platform)))
    {
        let mut latest = Vec::new();
        for pairing in history.latest_of(&platform).await? {
            let records = history
                .latest_records(&platform, &pairing.target.series)
                .await?;
            latest.push((
                comparisons.pair(&pairing).await?,
                results.unrenamed(&pairing.target).await?,
                records,
            ));
        }
        all.push((platform, latest));
    }
    if all.is_empty() {
        return Err(Error::Unusable(format!(
            "{} has no such platform with results",
            project.name
        )));
    }
    let judge = move || {
        let list = skips::read(&read_whole(inputs)?)
            .map_err(|error| Error::Unusable(error.to_string()))?;
        let mut judge = Judge::new(&list.entries, project.rules());
        for (platform, latest) in &all {
            if latest.len() < project.timeline.series_of(platform).len() {
                judge.add_without_results(platform);
            }
            for (pair, written, records) in latest {
                judge.add(Some(platform), pair, written, |test| {
                    records.get(&test).is_some_and(|record| record.flaky)
                });
            }
        }
        Ok(judge.finish())
    };
    service.compute(judge).await?
}

/// Replaces the list of that name. An entry that any list had before keeps its first-seen date.
pub async fn push(
    access: &Access,
    name: &str,
    push: ListPush,
    inputs: Vec<Input>,
) -> Result<ListInfo> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let name = fields::slug("name", name)?;
    let platforms = fields::platform_globs(&push.platform)?;
    let read = move || {
        skips::read(&read_whole(inputs)?).map_err(|error| Error::Unusable(error.to_string()))
    };
    let read = access.service.compute(read).await??;
    let mut transaction = writer.begin().await?;
    store::annotations::touch(&mut transaction, project.id).await?;
    let earlier = store::annotations::lists(&mut transaction, project.id).await?;
    let entries = earlier
        .iter()
        .flat_map(|list| list.entries.iter().zip(&list.first_seen));
    let seen = entries
        .map(|(entry, &day)| (&*entry.test, day))
        .into_grouping_map()
        .min();
    let day = push
        .date
        .map_or(project.today, |date| date.min(project.today));
    let first_seen = read
        .entries
        .iter()
        .map(|entry| seen.get(&*entry.test).map_or(day, |first| day.min(*first)))
        .collect();
    let pushed = writer.stamp(None)?;
    let list = PushedList {
        name,
        platforms,
        entries: read.entries,
        first_seen,
        warnings: read.warnings,
        pushed,
    };
    store::annotations::put_list(&mut transaction, project.id, &list).await?;
    Ok(info(&writer.commit(transaction).await?.project, &list))
}

pub async fn remove(access: &Access, name: &str) -> Result<ListInfo> {
    let writer = access.require(Scope::Edit)?;
    if let Some((_, info)) = writer.earlier().await? {
        return Ok(info);
    }
    let project = &access.project;
    let info = info(project, find(project, name)?);
    let mut transaction = writer.begin().await?;
    store::annotations::touch(&mut transaction, project.id).await?;
    store::annotations::remove_list(&mut transaction, project.id, name).await?;
    writer.commit_with(transaction, &info).await.map(|_| info)
}
