//! Finding tests by name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::parity::query::{Facts, Term, TestQuery, Value};
use crate::parity::rerun::RerunTests;
use crate::parity::{Platform, RenamedId, Results, Status, TestName};
use crate::service::{Gaps, Page, Paging, Result, StoredResults, Wait};

/// Further words of a search are ignored.
const MAX_WORDS: usize = 8;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SearchQuery {
    /// Words that must each stand in the test's suite, class or name; or the id that its runner
    /// prints.
    pub q: Option<String>,
    /// A query. A term about a row's platform holds if it does on any.
    pub r#where: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct TestWithStatuses {
    #[serde(flatten)]
    pub test: TestName,
    /// In the latest run of each platform; of several series, the worst.
    pub statuses: BTreeMap<Platform, Status>,
}

#[derive(Serialize, ToSchema)]
pub struct Found {
    pub platforms: Vec<Platform>,
    #[schema(inline)]
    pub tests: Page<TestWithStatuses>,
}

/// Returns a page of the tests that are found, the closest matches first.
pub async fn search(gaps: &Gaps, query: &SearchQuery, paging: Paging) -> Result<Found> {
    let mut found = find(gaps, query).await?;
    let catalog = gaps.results.catalog().await?;
    let choose_page = move || {
        // The shortest names are the closest matches.
        let rank = |&test: &RenamedId| (catalog.names.name(test).len(), test);
        paging.sort(&mut found, |left, right| rank(left).cmp(&rank(right)));
        paging.of(&found, |test| *test)
    };
    let page = gaps.service.compute(choose_page).await?;

    let platforms = gaps.project.columns();
    let tests = with_statuses(&gaps.results, page, &platforms).await?;
    Ok(Found { platforms, tests })
}

/// Returns every test that is found, under each name that it has had.
pub async fn tests(gaps: &Gaps, query: &SearchQuery) -> Result<RerunTests> {
    let found = find(&gaps.waiting(Wait::Forever), query).await?;
    let catalog = gaps.results.catalog().await?;
    let no_run = Results::default();
    Ok(RerunTests::of_run(&catalog, &no_run, found))
}

/// Adds to each test of a page its name, and its latest status on each of these platforms.
pub async fn with_statuses(
    results: &StoredResults,
    page: Page<RenamedId>,
    platforms: &[Platform],
) -> Result<Page<TestWithStatuses>> {
    let catalog = results.catalog().await?;
    let runs: Vec<_> = platforms
        .iter()
        .flat_map(|platform| results.project.shown_runs(platform))
        .collect();
    let statuses_by_run = results.statuses(&runs, &page.items).await?;

    let all_missed: BTreeMap<_, _> = platforms
        .iter()
        .map(|platform| (platform.clone(), Status::Missed))
        .collect();
    let mut position = 0;
    Ok(page.map(|test| {
        let mut statuses = all_missed.clone();
        for (run, of_run) in runs.iter().zip(&statuses_by_run) {
            let (status, _) = of_run[position];
            if let Some(worst) = statuses.get_mut(&run.platform)
                && status.severity() >= worst.severity()
            {
                *worst = status;
            }
        }
        position += 1;
        TestWithStatuses {
            test: catalog.test(test).into(),
            statuses,
        }
    }))
}

/// Returns the tests that match both parts of the search. An empty search finds nothing.
async fn find(gaps: &Gaps, search: &SearchQuery) -> Result<Vec<RenamedId>> {
    let project = &gaps.project;
    let by_text = text_query(search.q.as_deref().unwrap_or_default().trim())?;
    let by_condition = project.query(search.r#where.as_deref(), Facts::History)?;

    let query = TestQuery::All(vec![by_text, by_condition]);
    if query.is_empty() {
        return Ok(Vec::new());
    }
    gaps.tests_where(&query, &project.columns()).await
}

/// Returns a query for the tests whose full name has each word of the text.
fn text_query(text: &str) -> Result<TestQuery> {
    let words = text
        .split_whitespace()
        .flat_map(|word| word.split("::"))
        .filter(|word| !word.is_empty());
    let mut conditions = Vec::new();
    for word in words.take(MAX_WORDS) {
        conditions.push(TestQuery::in_full_name(&Value::within(word)?));
    }
    let by_words = TestQuery::All(conditions);

    // The text may be an id as a runner prints it, such as `Suite.test`.
    if text.contains(['.', ':']) {
        let by_id = TestQuery::Term(Term::Name(Value::within(text)?));
        return Ok(TestQuery::Any(vec![by_words, by_id]));
    }
    Ok(by_words)
}
