//! The support matrix of each platform's latest complete comparison, or of a release.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::cache::{SupportOf, Text};
use super::history::cards::all_held_back;
use super::ledger::gaps::SIDE_BY_SIDE;
use super::releases::frozen::FrozenTests;
use super::releases::read;
use super::{Gaps, Page, Paging, Result, StoredResults, Wait};
use crate::parity::history::series::title;
use crate::parity::query::{Facts, Reads};
use crate::parity::support::table::{Keys, SupportSort, SupportTable};
use crate::parity::{Pairing, Platform, Tags};
use crate::report::support::{SupportMatrix, SupportRow};

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SupportQuery {
    /// The key of the rows. By default the first that the rules give, else `function`.
    pub by: Option<String>,
    /// A second key, whose values become the columns.
    pub columns: Option<String>,
    /// Every platform unless given. May be repeated.
    #[serde(default)]
    #[param(required = false)]
    pub platform: Vec<Platform>,
    /// Such as `python=3.12`. By default, each platform's lowest.
    pub series: Option<String>,
    /// A query that chooses the tests to count.
    pub r#where: Option<String>,
    /// `gaps` unless given.
    #[param(inline)]
    pub sort: Option<SupportSort>,
}

#[derive(Serialize, ToSchema)]
pub struct SupportPage {
    pub by: String,
    /// With a second key: its values, in the order of each row's `columns`. Null stands for lacking it.
    pub columns: Vec<Option<String>>,
    pub warnings: Vec<String>,
    #[serde(flatten)]
    #[schema(inline)]
    pub rows: Page<SupportRow>,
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
    async fn keys(&self, results: &StoredResults, tags: Arc<Tags>) -> Result<Keys> {
        let Self { by, columns, .. } = self.clone();
        Ok(results
            .service
            .compute(move || Keys::new(&tags, by.as_deref(), columns.as_deref()))
            .await??)
    }
}

/// Of the named release, else of the latest runs.
pub async fn matrix(
    gaps: &Gaps,
    release: Option<&str>,
    query: &SupportQuery,
) -> Result<Arc<SupportMatrix>> {
    let Gaps {
        project,
        results,
        service,
        ..
    } = gaps;
    let SupportQuery {
        by,
        columns,
        platform,
        series,
        r#where,
        sort,
    } = query;
    let key = SupportOf {
        version: project.cache_version(),
        release: Text::of(release),
        by: Text::of(by.as_deref()),
        columns: Text::of(columns.as_deref()),
        platforms: platform.iter().unique().cloned().collect(),
        series: Text::of(series.as_deref()),
        query: Text::of(r#where.as_deref()),
        sort: *sort,
    };
    let make = async {
        match release {
            Some(name) => of_release(results, name, query).await,
            None => of_latest_runs(gaps, query).await,
        }
    };
    service.cache.get(project.id, key, make).await
}

/// The comparison that stands for each chosen platform.
async fn pairings(gaps: &Gaps, query: &SupportQuery) -> Result<Vec<(Platform, Option<Pairing>)>> {
    let Gaps {
        project, history, ..
    } = gaps;
    let named: Vec<_> = query
        .platform
        .iter()
        .map(|name| project.platform(name))
        .try_collect()?;
    let mut all = Vec::new();
    for platform in if named.is_empty() {
        project.targets()
    } else {
        named.into_iter().unique().collect()
    } {
        let is_wanted = |it: &Pairing| {
            query
                .series
                .as_ref()
                .is_none_or(|name| it.target.series.is_named(name))
        };
        let latest = history
            .latest_of(&platform)
            .await?
            .into_iter()
            .find(|it| is_wanted(it) && !it.has_pruned_side());
        all.push((platform, latest));
    }
    Ok(all)
}

async fn of_latest_runs(gaps: &Gaps, query: &SupportQuery) -> Result<SupportMatrix> {
    let held_back = all_held_back(&gaps.history).await?;
    // What is cached must not lack the ages that a query asks for.
    let gaps = &gaps.waiting(Wait::Forever);
    let Gaps {
        project,
        results,
        comparisons,
        service,
        ..
    } = gaps;
    let written = &project.query(query.r#where.as_deref(), Facts::History)?;
    let chosen = pairings(gaps, query).await?;
    let (keys, filter) = tokio::try_join!(
        query.keys(results, results.tags().await?),
        gaps.filter(written, None, Reads::Most)
    )?;
    let count = async |pairing: &Pairing| {
        let (rows, evidence) = tokio::try_join!(
            comparisons.parity_rows(pairing),
            gaps.evidence(written, pairing)
        )?;
        let (keys, filter) = (keys.clone(), Arc::clone(&filter));
        service
            .compute(move || keys.count_where(&rows, &filter, &evidence))
            .await
    };
    let counting = chosen
        .iter()
        .filter_map(|(_, pairing)| pairing.as_ref())
        .map(&count)
        .collect_vec();
    let counts = stream::iter(counting)
        .buffered(SIDE_BY_SIDE)
        .try_collect()
        .await?;
    let mut platforms = Vec::new();
    let mut warnings = Vec::new();
    for (platform, pairing) in &chosen {
        match pairing {
            Some(_) => platforms.push(platform.to_string()),
            None => warnings.push(format!(
                "{} has no complete comparison",
                title(platform, query.series.as_deref())
            )),
        }
    }
    warnings.extend(
        held_back
            .iter()
            .filter(|held| platforms.contains(&held.run.platform.to_string()))
            .map(|held| held.text()),
    );
    let sort = query.sort.unwrap_or_default();
    Ok(SupportMatrix {
        table: service
            .compute(move || SupportTable::new(keys, counts, sort))
            .await?,
        platforms,
        warnings,
    })
}

async fn of_release(
    results: &StoredResults,
    name: &str,
    query: &SupportQuery,
) -> Result<SupportMatrix> {
    let document = read::document(results, name).await?;
    let frozen = FrozenTests::new(results, &document, query.r#where.as_deref()).await?;
    let keys = query.keys(results, Arc::clone(&frozen.tags)).await?;
    let all = document.release.comparisons.keys().cloned().collect_vec();
    let (mut platforms, mut counts) = (Vec::new(), Vec::new());
    for platform in if query.platform.is_empty() {
        all
    } else {
        query.platform.iter().unique().cloned().collect()
    } {
        let entry = read::entry(
            &results.project,
            &document.release,
            &platform,
            query.series.as_deref(),
        )?;
        let (pair, evidence) = frozen.of(entry).await?;
        let (keys, filter) = (keys.clone(), Arc::clone(&frozen.filter));
        counts.push(
            results
                .service
                .compute(move || keys.count_where(&pair.into(), &filter, &evidence))
                .await?,
        );
        platforms.push(entry.name.platform.to_string());
    }
    let table = SupportTable::new(keys, counts, query.sort.unwrap_or_default());
    Ok(SupportMatrix {
        table,
        platforms,
        warnings: Vec::new(),
    })
}
