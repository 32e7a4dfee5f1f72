//! One test, the search for tests, and the flaky ones.

use askama::Template;
use axum::response::Response;
use itertools::Itertools;
use serde::Deserialize;

use super::frame::{Frame, render};
use super::query::{RerunChoice, RerunText};
use super::show::{ShowCount, ShowNumber, ShowText, ShowTime};
use crate::parity::history::flakiness::RECENT_RUNS;
use crate::parity::{Platform, TestName};
use crate::report::RunRef;
use crate::service::browse::flaky::{self, FlakyQuery, FlakyTest};
use crate::service::browse::search::{self, Found, SearchQuery};
use crate::service::browse::test_history::{
    self, HistoryQuery, Occurrence, PlatformHistory, TestHistory,
};
use crate::service::{Page, Paging};
use crate::web::extract::Query;
use crate::web::problem::Result;

#[derive(Template)]
#[template(path = "test.html")]
struct TestPage {
    f: Frame,
    history: TestHistory,
}

impl TestPage {
    /// A run of each of the latest commits, newest first.
    fn commits(&self) -> Vec<&RunRef> {
        let runs = self
            .history
            .platforms
            .iter()
            .flat_map(|platform| &platform.results)
            .map(|one| &one.run);
        let runs = runs.sorted_by_key(|run| (std::cmp::Reverse(run.time), &run.commit));
        runs.dedup_by(|a, b| a.commit == b.commit)
            .take(RECENT_RUNS)
            .collect()
    }

    /// Of several builds of one commit, the newest.
    fn at<'a>(&self, platform: &'a PlatformHistory, commit: &str) -> Option<&'a Occurrence> {
        platform
            .results
            .iter()
            .rfind(|one| one.run.commit == commit)
    }

    fn columns(&self) -> Vec<&Platform> {
        self.history
            .platforms
            .iter()
            .map(|one| &one.platform)
            .dedup()
            .collect()
    }

    /// The chosen run first, then trouble, then the rest.
    fn by_interest(&self) -> Vec<&PlatformHistory> {
        let mut platforms: Vec<_> = self.history.platforms.iter().collect();
        platforms.sort_by_key(|platform| {
            let shown = platform.in_full.as_ref().map(|shown| &shown.occurrence);
            let is_chosen = shown.is_some_and(|one| self.f.here.holds("run", one.run.run));
            (
                !is_chosen,
                !shown.is_some_and(|one| one.result.status.is_failure()),
                platform.gap.is_none(),
            )
        });
        platforms
    }
}

pub async fn history(
    f: Frame,
    Query(test): Query<TestName>,
    Query(query): Query<HistoryQuery>,
) -> Result<Response> {
    render(&TestPage {
        history: test_history::test_history(&f.gaps(), &test, &query).await?,
        f,
    })
}

#[derive(Template)]
#[template(path = "search.html")]
struct SearchPage {
    f: Frame,
    found: Found,
    rerun: Option<RerunText>,
}

pub async fn search(
    f: Frame,
    Query(query): Query<SearchQuery>,
    Query(paging): Query<Paging>,
    Query(rerun): Query<RerunChoice>,
) -> Result<Response> {
    let rerun = rerun.text(search::tests(&f.gaps(), &query)).await?;
    render(&SearchPage {
        found: search::search(&f.gaps(), &query, paging).await?,
        rerun,
        f,
    })
}

#[derive(Template)]
#[template(path = "flaky.html")]
struct FlakyPage {
    f: Frame,
    shown: Option<(Platform, Page<FlakyTest>)>,
    is_steady: bool,
    rerun: Option<RerunText>,
}

#[derive(Deserialize)]
pub struct FlakyChoice {
    platform: Option<Platform>,
    series: Option<String>,
    steady: Option<bool>,
    r#where: Option<String>,
}

pub async fn flaky(
    f: Frame,
    Query(choice): Query<FlakyChoice>,
    Query(paging): Query<Paging>,
    Query(form): Query<RerunChoice>,
) -> Result<Response> {
    let FlakyChoice {
        platform,
        series,
        steady,
        r#where,
    } = choice;
    let (mut shown, mut rerun) = (None, None);
    if let Some(platform) = platform.or_else(|| {
        f.project
            .targets()
            .into_iter()
            .chain(f.project.columns())
            .next()
    }) {
        let query = FlakyQuery {
            platform: f.project.platform(&platform)?,
            series,
            steady,
            r#where,
        };
        shown = Some((
            query.platform.clone(),
            flaky::list(&f.gaps(), &query, paging).await?,
        ));
        rerun = form.text(flaky::tests(&f.gaps(), &query)).await?;
    }
    render(&FlakyPage {
        f,
        shown,
        rerun,
        is_steady: steady == Some(true),
    })
}
