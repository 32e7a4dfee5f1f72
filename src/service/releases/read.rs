//! Reading a release, and marking it as superseded.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::IntoParams;

use super::frozen::{self, FrozenTests};
use crate::formats::fields;
use crate::parity::display::first_few;
use crate::parity::{Platform, TestName};
use crate::report::admin::Scope;
use crate::report::releases::{
    Entry, FrozenGap, FrozenRelease, Headline, Release, ReleaseInfo, ReleaseSummary, Superseded,
    Supersession,
};
use crate::service::cache::ReleaseOf;
use crate::service::{Access, Error, Page, Paging, ProjectState, Result, StoredResults};
use crate::store;

#[derive(Clone, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct GapsQuery {
    pub platform: Platform,
    /// Default: the platform's lowest.
    pub series: Option<String>,
    /// The `group` of a reason.
    pub group: Option<String>,
    /// A query, under the release's own rules.
    pub r#where: Option<String>,
}

pub async fn document(results: &StoredResults, name: &str) -> Result<Arc<FrozenRelease>> {
    let StoredResults {
        project, service, ..
    } = results;
    let id = project.release_summary(name)?.id;
    let make = async {
        let packed = store::releases::document(&mut *service.connection().await?, id).await?;
        Ok(service
            .compute(move || store::releases::unpack_document(&packed))
            .await??)
    };
    service.cache.get(project.id, ReleaseOf { id }, make).await
}

pub async fn info(results: &StoredResults, name: &str) -> Result<ReleaseInfo> {
    let superseded = results.project.release_summary(name)?.superseded.clone();
    Ok(ReleaseInfo {
        release: document(results, name).await?.release.clone(),
        superseded,
    })
}

/// Newest first.
pub fn list(project: &ProjectState, paging: Paging) -> Page<ReleaseSummary> {
    paging.of(&project.releases.iter().rev().collect::<Vec<_>>(), |row| {
        (*row).clone()
    })
}

/// `url` is the release's page.
pub async fn notes(results: &StoredResults, name: &str, url: &str) -> Result<String> {
    let notice = results
        .project
        .release_summary(name)?
        .superseded
        .as_ref()
        .map(Superseded::notice);
    Ok(document(results, name)
        .await?
        .release
        .notes(Some(url), notice)
        .markdown())
}

pub async fn html(results: &StoredResults, name: &str) -> Result<String> {
    let notice = results
        .project
        .release_summary(name)?
        .superseded
        .as_ref()
        .map(Superseded::notice);
    let document = document(results, name).await?;
    results
        .service
        .compute(move || document.in_full(notice).html())
        .await
}

/// Reads the whole release only for a named series, or a platform that has been renamed since.
pub async fn headline(
    results: &StoredResults,
    release: &ReleaseSummary,
    platform: &Platform,
    series: Option<&str>,
) -> Result<Headline> {
    if let Some(headline) = release
        .head
        .scores
        .get(platform)
        .filter(|_| series.is_none())
    {
        return Ok(headline.clone());
    }
    let document = document(results, &release.name).await?;
    let Entry {
        name, comparison, ..
    } = entry(&results.project, &document.release, platform, series)?;
    let total = comparison.total;
    Ok(Headline {
        parity: total.figures.parity,
        excluded: total.excluded,
        series: name.series.map(str::to_owned),
    })
}

async fn chosen_gaps<'a>(
    results: &StoredResults,
    document: &'a FrozenRelease,
    query: &GapsQuery,
) -> Result<Vec<&'a FrozenGap>> {
    let entry = entry(
        &results.project,
        &document.release,
        &query.platform,
        query.series.as_deref(),
    )?;
    let is_in_group =
        |gap: &&FrozenGap| query.group.as_ref().is_none_or(|group| gap.group == *group);
    let mut gaps: Vec<_> = document
        .gaps_of(entry.name)
        .iter()
        .filter(is_in_group)
        .collect();
    if query.r#where.is_some() {
        let frozen = FrozenTests::new(results, document, query.r#where.as_deref()).await?;
        let (pair, evidence) = frozen.of(entry).await?;
        let holds = frozen.filter.on(&evidence);
        gaps.retain(|gap| {
            pair.catalog
                .find(&gap.test)
                .and_then(|test| pair.row(test))
                .is_some_and(|row| holds(&row))
        });
    }
    Ok(gaps)
}

pub async fn gaps(
    results: &StoredResults,
    name: &str,
    query: &GapsQuery,
    paging: Paging,
) -> Result<Page<FrozenGap>> {
    let document = document(results, name).await?;
    Ok(
        paging.of(&chosen_gaps(results, &document, query).await?, |gap| {
            (*gap).clone()
        }),
    )
}

/// Every listed gap's test, as the platform named it.
pub async fn tests(
    results: &StoredResults,
    name: &str,
    query: &GapsQuery,
) -> Result<Vec<TestName>> {
    let document = document(results, name).await?;
    let entry = entry(
        &results.project,
        &document.release,
        &query.platform,
        query.series.as_deref(),
    )?;
    let (pair, [_, target]) = frozen::load_pair(results, &document.release, entry).await?;
    let tests = chosen_gaps(results, &document, query)
        .await?
        .into_iter()
        .filter_map(|gap| pair.catalog.find(&gap.test));
    Ok(tests
        .flat_map(|test| pair.catalog.as_written(test, &target))
        .collect())
}

/// The platform's name in the release, which differs if the platform was renamed.
pub(super) fn name_in_release<'a>(
    project: &ProjectState,
    release: &'a Release,
    platform: &Platform,
) -> Result<&'a Platform> {
    let today = project.platform(platform).ok();
    let mut names = release.comparisons.keys();
    let found = names
        .find(|name| *name == platform || today.is_some() && project.platform(name).ok() == today);
    found.ok_or_else(|| {
        Error::NotFound(format!(
            "release {} has no platform {platform}",
            release.name
        ))
    })
}

/// Without a series, the platform's lowest.
pub fn entry<'a>(
    project: &ProjectState,
    release: &'a Release,
    platform: &Platform,
    series: Option<&str>,
) -> Result<Entry<'a>> {
    let platform = name_in_release(project, release, platform)?;
    let Some(series) = series else {
        return release
            .lowest(platform)
            .ok_or_else(|| Error::internal("a release lacks a platform's reasons"));
    };
    let entries = release.entries_of(platform);
    entries
        .iter()
        .find(|entry| entry.name.series == Some(series))
        .copied()
        .ok_or_else(|| {
            let known = first_few(entries.iter().map(|entry| entry.name), 10);
            Error::NotFound(format!(
                "release {} has no series {series} of {platform}; it has {known}",
                release.name
            ))
        })
}

/// The release's entry of the same platform and series as `other`, which is from another release.
pub(super) fn counterpart<'a>(
    project: &ProjectState,
    release: &'a Release,
    other: &Entry<'_>,
) -> Option<Entry<'a>> {
    let platform = name_in_release(project, release, other.name.platform).ok()?;
    // A platform may have been split by other keys, or by none, when the other release was made. Then the labels decide.
    release.entries_of(platform).into_iter().find(|entry| {
        entry.name.series == other.name.series
            || belongs_to(entry, other.name.series) && belongs_to(other, entry.name.series)
    })
}

fn belongs_to(entry: &Entry<'_>, series: Option<&str>) -> bool {
    let Some(run) = &entry.comparison.target.stored else {
        return false;
    };
    let has = |(key, value): (&str, &str)| match run.labels.get(key) {
        Some(own) => own == value,
        None => value.is_empty() || key == "build" && run.build == value,
    };
    series.is_none_or(|series| {
        series
            .split(',')
            .all(|label| label.split_once('=').is_some_and(has))
    })
}

/// Marks a release as superseded; None removes the mark. Its numbers never change.
pub async fn supersede(
    access: &Access,
    name: &str,
    how: Option<Supersession>,
) -> Result<ReleaseInfo> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let id = project.release_summary(name)?.id;
    let mark = |how: Supersession| {
        let successor = fields::optional_line("successor", how.successor.as_deref(), 100)?;
        if let Some(other) = &successor
            && project.release_summary(other)?.id == id
        {
            return Err(Error::Unusable("a release cannot supersede itself".into()));
        }
        Ok(Superseded {
            successor,
            stamp: writer.stamp(how.reason.as_deref())?,
        })
    };
    let mark = how.map(mark).transpose()?;
    let mut transaction = writer.begin().await?;
    store::projects::touch(&mut transaction, project.id).await?;
    store::releases::supersede(&mut transaction, id, mark.as_ref()).await?;
    info(
        &StoredResults::new(&writer.commit(transaction).await?),
        name,
    )
    .await
}
