//! The support matrix of each platform's latest complete comparison, or of a release.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;

use super::cache::{SupportOf, TextHash};
use super::history::cards::all_held_back;
use super::ledger::gaps::SIDE_BY_SIDE;
use super::releases::frozen::FrozenTests;
use super::releases::read;
use super::{Gaps, History, Paging, ProjectState, Result, StoredResults, Wait};
use crate::parity::history::series::title;
use crate::parity::query::{ExpectedReads, Facts, TestQuery};
use crate::parity::support::table::{Keys, SupportSort, SupportTable};
use crate::parity::{Pairing, Platform, Tags};
use crate::report::support::{SupportMatrix, SupportPage};

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SupportQuery {
    /// The key of the rows. By default the first that the rules give, else `function`.
    pub by: Option<String>,
    /// A second key, whose values become the columns.
    pub columns: Option<String>,
    /// May be repeated. Default: every platform.
    #[serde(default)]
    #[param(required = false)]
    pub platform: Vec<Platform>,
    /// Such as `python=3.12`. By default, a test must pass in every series.
    pub series: Option<String>,
    /// A query that chooses the tests to count.
    pub r#where: Option<String>,
    /// Default: `gaps`.
    #[param(inline)]
    pub sort: Option<SupportSort>,
}

impl SupportPage {
    pub fn new(matrix: &SupportMatrix, paging: Paging) -> Self {
        let rows = paging.of(&matrix.table.rows, |row| matrix.row(row));
        Self {
            by: matrix.by().into(),
            columns: matrix.columns(),
            warnings: matrix.caveats(),
            rows,
        }
    }
}

impl SupportQuery {
    /// Returns what the matrix's rows and columns are made of.
    async fn keys(&self, results: &StoredResults, tags: Arc<Tags>) -> Result<Keys> {
        let Self { by, columns, .. } = self.clone();
        Ok(results
            .service
            .compute(move || Keys::new(&tags, by.as_deref(), columns.as_deref()))
            .await??)
    }
}

/// Returns the matrix of the named release, or else of the latest runs.
pub async fn matrix(
    gaps: &Gaps,
    release: Option<&str>,
    query: &SupportQuery,
) -> Result<Arc<SupportMatrix>> {
    let project = &gaps.project;
    let key = SupportOf {
        version: project.cache_version(),
        release: TextHash::of(release),
        by: TextHash::of(query.by.as_deref()),
        columns: TextHash::of(query.columns.as_deref()),
        platforms: query.platform.iter().unique().cloned().collect(),
        series: TextHash::of(query.series.as_deref()),
        query: TextHash::of(query.r#where.as_deref()),
        sort: query.sort,
    };
    let make = async {
        match release {
            Some(name) => of_release(&gaps.results, name, query).await,
            None => of_latest_runs(gaps, query).await,
        }
    };
    gaps.service.cache.get(project.id, key, make).await
}

async fn of_latest_runs(gaps: &Gaps, query: &SupportQuery) -> Result<SupportMatrix> {
    // The matrix is cached, so it must not lack the ages that a query asks for.
    let gaps = &gaps.waiting(Wait::Forever);
    let test_query = gaps
        .project
        .query(query.r#where.as_deref(), Facts::History)?;

    let mut platforms = Vec::new();
    let mut pairings_by_platform = Vec::new();
    let mut warnings = Vec::new();
    for platform in chosen_platforms(&gaps.project, query)? {
        let series = query.series.as_deref();
        let pairings = latest_pairings(&gaps.history, &platform, series).await?;
        if pairings.is_empty() {
            warnings.push(no_comparison(&platform, series));
            continue;
        }
        if series.is_none() {
            warnings.extend(series_left_out(&gaps.project, &platform, &pairings));
        }
        platforms.push(platform.to_string());
        pairings_by_platform.push(pairings);
    }
    for held_back in all_held_back(&gaps.history).await? {
        if platforms.contains(&held_back.run.platform.to_string()) {
            warnings.push(held_back.text());
        }
    }

    let table = count_tests(gaps, &pairings_by_platform, query, &test_query).await?;
    Ok(SupportMatrix {
        table,
        platforms,
        warnings,
    })
}

/// Returns the platforms that the query names, or else every target.
fn chosen_platforms(project: &ProjectState, query: &SupportQuery) -> Result<Vec<Platform>> {
    if query.platform.is_empty() {
        return Ok(project.targets());
    }
    let mut named = Vec::new();
    for name in &query.platform {
        named.push(project.platform(name)?);
    }
    Ok(named.into_iter().unique().collect())
}

/// Returns the latest complete comparison of the named series, or else of each that still runs.
async fn latest_pairings(
    history: &History,
    platform: &Platform,
    series: Option<&str>,
) -> Result<Vec<Pairing>> {
    let mut pairings = history.latest_of(platform).await?;
    pairings.retain(|pairing| {
        let is_wanted = series.is_none_or(|name| pairing.target.series.is_named(name));
        is_wanted && !pairing.has_pruned_side()
    });
    Ok(pairings)
}

/// Returns a warning for each series that still runs, and has none of these comparisons.
fn series_left_out(
    project: &ProjectState,
    platform: &Platform,
    pairings: &[Pairing],
) -> Vec<String> {
    let mut warnings = Vec::new();
    for series in project.timeline.series_of(platform) {
        if !pairings
            .iter()
            .any(|pairing| pairing.target.series == series)
        {
            warnings.push(no_comparison(platform, series.name().as_deref()));
        }
    }
    warnings
}

fn no_comparison(platform: &Platform, series: Option<&str>) -> String {
    format!("{} has no complete comparison", title(platform, series))
}

/// Counts the tests that `test_query` chooses, with a column for each platform.
async fn count_tests(
    gaps: &Gaps,
    pairings_by_platform: &[Vec<Pairing>],
    query: &SupportQuery,
    test_query: &TestQuery,
) -> Result<SupportTable> {
    let service = &gaps.service;
    let tags = gaps.results.tags().await?;
    let (keys, filter) = tokio::try_join!(
        query.keys(&gaps.results, tags),
        gaps.filter(test_query, None, ExpectedReads::Most),
    )?;

    let mut counting = Vec::new();
    for pairings in pairings_by_platform {
        let keys = keys.clone();
        let filter = Arc::clone(&filter);
        counting.push(async move {
            let mut all_series = Vec::new();
            for pairing in pairings {
                all_series.push(tokio::try_join!(
                    gaps.comparisons.parity_rows(pairing),
                    gaps.evidence(test_query, pairing),
                )?);
            }
            let count = move || keys.count_where(&all_series, &filter);
            service.compute(count).await
        });
    }
    let counts = stream::iter(counting)
        .buffered(SIDE_BY_SIDE)
        .try_collect()
        .await?;

    let sort = query.sort.unwrap_or_default();
    service
        .compute(move || SupportTable::new(keys, counts, sort))
        .await
}

async fn of_release(
    results: &StoredResults,
    name: &str,
    query: &SupportQuery,
) -> Result<SupportMatrix> {
    let summary = results.project.release_summary(name)?;
    let document = read::document(results, name).await?;
    let release = &document.release;
    let frozen = FrozenTests::new(results, &document, query.r#where.as_deref()).await?;
    let keys = query.keys(results, Arc::clone(&frozen.tags)).await?;
    let chosen: Vec<&Platform> = if query.platform.is_empty() {
        release.comparisons.keys().collect()
    } else {
        query.platform.iter().unique().collect()
    };

    let mut platforms = Vec::new();
    let mut counts = Vec::new();
    for platform in chosen {
        let entry = read::entry(&results.project, release, platform, query.series.as_deref())?;
        let entries = if query.series.is_none() && summary.support_needs_every_series {
            release.entries_of(entry.name.platform)
        } else {
            vec![entry]
        };
        let mut all_series = Vec::new();
        for entry in entries {
            let (pair, evidence) = frozen.of(entry).await?;
            all_series.push((pair.into(), evidence));
        }

        let keys = keys.clone();
        let filter = Arc::clone(&frozen.filter);
        let count = move || keys.count_where(&all_series, &filter);
        counts.push(results.service.compute(count).await?);
        platforms.push(entry.name.platform.to_string());
    }

    Ok(SupportMatrix {
        table: SupportTable::new(keys, counts, query.sort.unwrap_or_default()),
        platforms,
        warnings: Vec::new(),
    })
}
