//! Reading a release, and marking it as superseded.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::IntoParams;

pub use super::entries::entry;
use super::frozen::{self, FrozenTests};
use crate::formats::fields;
use crate::parity::Platform;
use crate::parity::rerun::RerunTests;
use crate::report::admin::Scope;
use crate::report::releases::{
    Entry, FrozenGap, FrozenRelease, Headline, Release, ReleaseInfo, ReleaseSummary, Superseded,
    Supersession,
};
use crate::service::cache::ReleaseOf;
use crate::service::{Access, Error, Page, Paging, ProjectState, Result, StoredResults};
use crate::store;

const MAX_NAME_LENGTH: usize = 100;

/// Chooses some of a release's gaps on one platform.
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

impl GapsQuery {
    fn entry_in<'a>(&self, project: &ProjectState, release: &'a Release) -> Result<Entry<'a>> {
        entry(project, release, &self.platform, self.series.as_deref())
    }
}

/// Returns all that a release froze, apart from its copy of the results.
pub async fn document(results: &StoredResults, name: &str) -> Result<Arc<FrozenRelease>> {
    let project = &results.project;
    let service = &results.service;
    let id = project.release_summary(name)?.id;

    let load = async {
        let packed = store::releases::document(&mut *service.connection().await?, id).await?;
        let unpack = move || store::releases::unpack_document(&packed);
        Ok(service.compute(unpack).await??)
    };
    service.cache.get(project.id, ReleaseOf { id }, load).await
}

pub async fn info(results: &StoredResults, name: &str) -> Result<ReleaseInfo> {
    let summary = results.project.release_summary(name)?;
    let document = document(results, name).await?;
    Ok(ReleaseInfo {
        release: document.release.clone(),
        superseded: summary.superseded.clone(),
    })
}

/// Lists the releases, newest first.
pub fn list(project: &ProjectState, paging: Paging) -> Page<ReleaseSummary> {
    let newest_first: Vec<_> = project.releases.iter().rev().collect();
    paging.of(&newest_first, |&summary| summary.clone())
}

/// Returns the release notes as Markdown. `url` is the address of the release's page.
pub async fn notes(results: &StoredResults, name: &str, url: &str) -> Result<String> {
    let summary = results.project.release_summary(name)?;
    let notice = summary.superseded.as_ref().map(Superseded::notice);
    let document = document(results, name).await?;
    Ok(document.release.notes(Some(url), notice).markdown())
}

/// Returns the whole release as one HTML file.
pub async fn html(results: &StoredResults, name: &str) -> Result<String> {
    let summary = results.project.release_summary(name)?;
    let notice = summary.superseded.as_ref().map(Superseded::notice);
    let document = document(results, name).await?;
    let render = move || document.in_full(notice).html();
    results.service.compute(render).await
}

/// Returns the figures that a release's badge shows.
pub async fn headline(
    results: &StoredResults,
    release: &ReleaseSummary,
    platform: &Platform,
    series: Option<&str>,
) -> Result<Headline> {
    // The document is large, and is needed only for a series or for a platform's new name.
    if series.is_none()
        && let Some(headline) = release.head.scores.get(platform)
    {
        return Ok(headline.clone());
    }

    let document = document(results, &release.name).await?;
    let entry = entry(&results.project, &document.release, platform, series)?;
    let total = entry.comparison.total;
    Ok(Headline {
        parity: total.figures.parity,
        excluded: total.excluded,
        series: entry.name.series.map(str::to_owned),
    })
}

async fn chosen_gaps<'a>(
    results: &StoredResults,
    document: &'a FrozenRelease,
    query: &GapsQuery,
) -> Result<Vec<&'a FrozenGap>> {
    let entry = query.entry_in(&results.project, &document.release)?;
    let mut gaps: Vec<_> = document.gaps_of(entry.name).iter().collect();

    if let Some(group) = &query.group {
        gaps.retain(|gap| gap.group == *group);
    }
    if let Some(test_query) = &query.r#where {
        let frozen = FrozenTests::new(results, document, Some(test_query)).await?;
        let (pair, evidence) = frozen.of(entry).await?;
        let matches_query = frozen.filter.on(&evidence);
        gaps.retain(|gap| {
            let row = pair.catalog.find(&gap.test).and_then(|test| pair.row(test));
            row.is_some_and(|row| matches_query(&row))
        });
    }
    Ok(gaps)
}

/// Lists the gaps that the query chooses.
pub async fn gaps(
    results: &StoredResults,
    name: &str,
    query: &GapsQuery,
    paging: Paging,
) -> Result<Page<FrozenGap>> {
    let document = document(results, name).await?;
    let gaps = chosen_gaps(results, &document, query).await?;
    Ok(paging.of(&gaps, |&gap| gap.clone()))
}

/// Returns the tests of the gaps that the query chooses, as the target's reports named them.
pub async fn tests(results: &StoredResults, name: &str, query: &GapsQuery) -> Result<RerunTests> {
    let document = document(results, name).await?;
    let entry = query.entry_in(&results.project, &document.release)?;
    let frozen = frozen::load_pair(results, &document.release, entry).await?;
    let catalog = &frozen.pair.catalog;
    let [_, target_results] = &frozen.before_renames;

    let gaps = chosen_gaps(results, &document, query).await?;
    let tests = gaps.iter().filter_map(|gap| catalog.find(&gap.test));
    Ok(RerunTests::of_run(catalog, target_results, tests))
}

/// Marks a release as superseded, or with None removes that mark. Its numbers never change.
pub async fn supersede(
    access: &Access,
    name: &str,
    supersession: Option<Supersession>,
) -> Result<ReleaseInfo> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let release = project.release_summary(name)?;

    let mut mark = None;
    if let Some(supersession) = supersession {
        mark = Some(Superseded {
            successor: checked_successor(project, release, supersession.successor.as_deref())?,
            stamp: writer.stamp(supersession.reason.as_deref())?,
        });
    }

    let mut transaction = writer.begin().await?;
    store::projects::touch(&mut transaction, project.id).await?;
    store::releases::supersede(&mut transaction, release.id, mark.as_ref()).await?;
    let after = writer.commit(transaction).await?;
    info(&StoredResults::new(&after), name).await
}

/// Checks that a successor, if one is named, is another release of the project.
fn checked_successor(
    project: &ProjectState,
    release: &ReleaseSummary,
    successor: Option<&str>,
) -> Result<Option<String>> {
    let Some(successor) = fields::optional_line("successor", successor, MAX_NAME_LENGTH)? else {
        return Ok(None);
    };
    if project.release_summary(&successor)?.id == release.id {
        return Err(Error::Unusable("a release cannot supersede itself".into()));
    }
    Ok(Some(successor))
}
