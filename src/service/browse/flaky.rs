//! Lists a platform's flaky and steadily failing tests.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::parity::history::flakiness::Record;
use crate::parity::query::Facts;
use crate::parity::rerun::RerunTests;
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

/// A test with its record in one series.
struct Entry {
    test: RenamedId,
    series: Series,
    record: Record,
}

/// Returns a page of the flaky tests, or of the steadily failing ones.
pub async fn list(gaps: &Gaps, query: &FlakyQuery, paging: Paging) -> Result<Page<FlakyTest>> {
    let catalog = gaps.results.catalog().await?;
    let entries = ranked(gaps, query).await?;
    Ok(paging.of(&entries, |entry| FlakyTest {
        test: catalog.test(entry.test).into(),
        series: entry.series.name(),
        summary: entry.record.summary(),
        record: entry.record,
    }))
}

/// Returns every listed test, as the platform's own files name it.
pub async fn tests(gaps: &Gaps, query: &FlakyQuery) -> Result<RerunTests> {
    let entries = ranked(gaps, query).await?;
    let platform = gaps.project.platform(&query.platform)?;
    let runs = gaps.project.shown_runs(&platform);
    let Some(run) = runs.first() else {
        return Ok(RerunTests::default());
    };
    let tests = entries.into_iter().map(|entry| entry.test);
    gaps.results.as_written(run, tests).await
}

/// Returns the tests that the query asks for, the worst first.
async fn ranked(gaps: &Gaps, query: &FlakyQuery) -> Result<Vec<Entry>> {
    let project = &gaps.project;
    let wants_flaky = query.steady != Some(true);
    let platform = project.platform(&query.platform)?;
    let branch = &project.settings.default_branch;
    let all_series = project.chosen_series(&platform, query.series.as_deref(), branch)?;
    let matching = matching_tests(gaps, query, &platform).await?;

    let mut entries = Vec::new();
    for series in &all_series {
        let records = gaps.history.latest_records(&platform, series).await?;
        for (&test, &record) in records.iter() {
            let is_match = match &matching {
                Some(matching) => matching.binary_search(&test).is_ok(),
                None => true,
            };
            if is_match && record.flaky == wants_flaky {
                entries.push(Entry {
                    test,
                    series: series.clone(),
                    record,
                });
            }
        }
    }

    let catalog = gaps.results.catalog().await?;
    entries.sort_by(|left, right| {
        worst_first(&left.record, &right.record)
            .then_with(|| catalog.test(left.test).cmp(&catalog.test(right.test)))
            .then_with(|| left.series.cmp(&right.series))
    });
    Ok(entries)
}

/// Returns the sorted tests for which the query's `where` holds, or None if it has no condition.
async fn matching_tests(
    gaps: &Gaps,
    query: &FlakyQuery,
    platform: &Platform,
) -> Result<Option<Vec<RenamedId>>> {
    let condition = gaps
        .project
        .query(query.r#where.as_deref(), Facts::History)?;
    if condition.is_empty() {
        return Ok(None);
    }
    let platforms = std::slice::from_ref(platform);
    Ok(Some(gaps.tests_where(&condition, platforms).await?))
}

/// Orders two flaky tests by how often they fail, and two steady ones by how long they have.
fn worst_first(left: &Record, right: &Record) -> Ordering {
    if left.flaky {
        let by_rate = right.failure_rate().total_cmp(&left.failure_rate());
        by_rate.then(right.flips.cmp(&left.flips))
    } else {
        right.failing_for.cmp(&left.failing_for)
    }
}
