//! The pages about tests: one test's history, the search for tests, and the flaky tests.

use std::cmp::Reverse;

use askama::Template;
use axum::response::Response;
use itertools::Itertools;
use serde::Deserialize;

use super::frame::{Frame, render};
use super::query::{RerunChoice, RerunText};
use super::show::{ShowCount, ShowNumber, ShowText, ShowTime};
use crate::parity::history::flakiness::RECENT_RUNS;
use crate::parity::{Platform, Status, TestName};
use crate::report::RunRef;
use crate::service::browse::flaky::{self, FlakyQuery, FlakyTest};
use crate::service::browse::search::{self, Found, SearchQuery};
use crate::service::browse::test_history::{
    self, HistoryQuery, Occurrence, PlatformHistory, TestHistory,
};
use crate::service::{Page, Paging, ProjectState};
use crate::web::extract::Query;
use crate::web::problem::Result;

/// A tooltip shows this many characters of a test's message.
const MAX_TOOLTIP_CHARS: usize = 120;

#[derive(Template)]
#[template(path = "test.html")]
struct TestPage {
    frame: Frame,
    history: TestHistory,
}

impl TestPage {
    /// Returns one run for each of the latest commits, newest first.
    fn commits(&self) -> Vec<&RunRef> {
        let platforms = &self.history.platforms;
        let mut runs = platforms
            .iter()
            .flat_map(|platform| &platform.results)
            .map(|occurrence| &occurrence.run)
            .collect_vec();

        runs.sort_by_key(|run| (Reverse(run.time), &run.commit));
        runs.dedup_by(|a, b| a.commit == b.commit);
        runs.truncate(RECENT_RUNS);
        runs
    }

    /// Returns each platform once, however many series it has.
    fn columns(&self) -> Vec<&Platform> {
        let histories = self.history.platforms.iter();
        histories.map(|history| &history.platform).dedup().collect()
    }

    /// Returns the platform of the chosen run first, then those that fail, then those with a gap.
    fn by_interest(&self) -> Vec<&PlatformHistory> {
        let mut platforms = self.history.platforms.iter().collect_vec();
        platforms.sort_by_key(|platform| Reverse(self.interest_in(platform)));
        platforms
    }

    fn interest_in(&self, platform: &PlatformHistory) -> Interest {
        let shown = platform.in_full.as_ref().map(|shown| &shown.occurrence);
        Interest {
            is_chosen: shown.is_some_and(|shown| self.frame.here.holds("run", shown.run.run)),
            fails: shown.is_some_and(|shown| shown.result.status.is_failure()),
            has_gap: platform.gap.is_some(),
        }
    }
}

/// How much a platform's result matters to the reader. Earlier fields weigh more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Interest {
    is_chosen: bool,
    fails: bool,
    has_gap: bool,
}

/// Returns a platform's result at a commit. If the commit has several builds, the newest counts.
fn result_at<'a>(platform: &'a PlatformHistory, commit: &str) -> Option<&'a Occurrence> {
    let mut results = platform.results.iter();
    results.rfind(|occurrence| occurrence.run.commit == commit)
}

/// Describes one result in the grid of commits.
fn tooltip(occurrence: &Occurrence) -> String {
    let result = &occurrence.result;
    let mut outcome = result.status.to_string();
    if result.flaky {
        outcome.push_str(" on retry");
    }
    if !occurrence.complete {
        outcome.push_str(", in an incomplete run");
    }
    format!("{outcome} {}", result.message.excerpt(MAX_TOOLTIP_CHARS))
}

/// Shows one test's recent results on every platform.
pub async fn history(
    frame: Frame,
    Query(test): Query<TestName>,
    Query(query): Query<HistoryQuery>,
) -> Result<Response> {
    let history = test_history::test_history(&frame.gaps(), &test, &query).await?;
    render(&TestPage { frame, history })
}

#[derive(Template)]
#[template(path = "search.html")]
struct SearchPage {
    frame: Frame,
    found: Found,
    rerun: Option<RerunText>,
}

/// Finds tests by words of their names, or by a query.
pub async fn search(
    frame: Frame,
    Query(query): Query<SearchQuery>,
    Query(paging): Query<Paging>,
    Query(rerun): Query<RerunChoice>,
) -> Result<Response> {
    let gaps = frame.gaps();
    let rerun = rerun.text(search::tests(&gaps, &query)).await?;
    let found = search::search(&gaps, &query, paging).await?;
    render(&SearchPage {
        frame,
        found,
        rerun,
    })
}

#[derive(Template)]
#[template(path = "flaky.html")]
struct FlakyPage {
    frame: Frame,
    /// The chosen platform and its tests. None if the project has no platform yet.
    shown: Option<(Platform, Page<FlakyTest>)>,
    /// Whether the tests that fail steadily are listed, instead of the flaky ones.
    is_steady: bool,
    rerun: Option<RerunText>,
}

/// A [`FlakyQuery`] in which the platform may be left out.
#[derive(Deserialize)]
pub struct FlakyChoice {
    platform: Option<Platform>,
    series: Option<String>,
    steady: Option<bool>,
    r#where: Option<String>,
}

/// Returns the project's first target, or its baseline if it has no target.
fn first_platform(project: &ProjectState) -> Option<Platform> {
    let first_target = project.targets().into_iter().next();
    first_target.or_else(|| project.columns().into_iter().next())
}

/// Lists a platform's flaky tests.
pub async fn flaky(
    frame: Frame,
    Query(choice): Query<FlakyChoice>,
    Query(paging): Query<Paging>,
    Query(rerun): Query<RerunChoice>,
) -> Result<Response> {
    let mut page = FlakyPage {
        frame,
        shown: None,
        is_steady: choice.steady == Some(true),
        rerun: None,
    };
    let project = &page.frame.project;
    let Some(platform) = choice.platform.or_else(|| first_platform(project)) else {
        return render(&page);
    };

    let query = FlakyQuery {
        platform: project.platform(&platform)?,
        series: choice.series,
        steady: choice.steady,
        r#where: choice.r#where,
    };
    let gaps = page.frame.gaps();
    let tests = flaky::list(&gaps, &query, paging).await?;
    page.rerun = rerun.text(flaky::tests(&gaps, &query)).await?;
    page.shown = Some((query.platform, tests));
    render(&page)
}
