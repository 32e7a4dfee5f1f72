//! Lists a platform's flaky and steadily failing tests.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::parity::history::flakiness::Record;
use crate::parity::query::Facts;
use crate::parity::{Platform, RenamedId, Series, TestName};
use crate::service::{Gaps, Page, Paging, Result};

#[derive(Clone, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FlakyQuery {
    pub platform: Platform,
    /// Such as `python=3.12`. By default, each one that still runs.
    pub series: Option<String>,
    /// Lists the tests that fail steadily instead, the longest failing first.
    pub steady: Option<bool>,
    /// A query.
    pub r#where: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct FlakyTest {
    #[serde(flatten)]
    pub test: TestName,
    /// Null on a platform that is not split.
    pub series: Option<String>,
    #[serde(flatten)]
    pub record: Record,
    /// The record in words.
    pub summary: String,
}

/// Those that fail most often come first.
async fn ranked(gaps: &Gaps, query: &FlakyQuery) -> Result<Vec<(RenamedId, Series, Record)>> {
    let Gaps {
        project, history, ..
    } = gaps;
    let flaky = query.steady != Some(true);
    let platform = project.platform(&query.platform)?;
    let catalog = history.results.catalog().await?;
    let all_series = project.chosen_series(
        &platform,
        query.series.as_deref(),
        &project.settings.default_branch,
    )?;
    let written = project.query(query.r#where.as_deref(), Facts::History)?;
    let chosen = match written.is_empty() {
        true => None,
        false => Some(
            gaps.tests_where(&written, std::slice::from_ref(&platform))
                .await?,
        ),
    };
    let is_chosen = |test| {
        chosen
            .as_ref()
            .is_none_or(|chosen| chosen.binary_search(&test).is_ok())
    };
    let mut tests = Vec::new();
    for series in &all_series {
        let records = history.latest_records(&platform, series).await?;
        let wanted = records
            .iter()
            .filter(|(test, record)| record.flaky == flaky && is_chosen(**test));
        tests.extend(wanted.map(|(&test, &record)| (test, series.clone(), record)));
    }
    let rank = |record: &Record| {
        if flaky {
            (record.failure_rate(), record.flips)
        } else {
            (record.failing_for.into(), 0)
        }
    };
    tests.sort_by(|(a, a_series, one), (b, b_series, other)| {
        let by_name = || (catalog.test(*a), a_series).cmp(&(catalog.test(*b), b_series));
        rank(other)
            .partial_cmp(&rank(one))
            .unwrap_or(Ordering::Equal)
            .then_with(by_name)
    });
    Ok(tests)
}

pub async fn list(gaps: &Gaps, query: &FlakyQuery, paging: Paging) -> Result<Page<FlakyTest>> {
    let catalog = gaps.results.catalog().await?;
    Ok(
        paging.of(&ranked(gaps, query).await?, |(test, series, record)| {
            FlakyTest {
                test: catalog.test(*test).into(),
                series: series.name(),
                summary: record.summary(),
                record: *record,
            }
        }),
    )
}

/// Every listed test, as the platform names it.
pub async fn tests(gaps: &Gaps, query: &FlakyQuery) -> Result<Vec<TestName>> {
    let tests = ranked(gaps, query)
        .await?
        .into_iter()
        .map(|(test, ..)| test);
    match gaps
        .project
        .shown_runs(&gaps.project.platform(&query.platform)?)
        .first()
    {
        Some(run) => gaps.results.as_written(run, tests).await,
        None => Ok(Vec::new()),
    }
}
