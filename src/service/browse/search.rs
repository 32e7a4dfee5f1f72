//! Finding tests by name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::parity::query::{Facts, Term, TestQuery, Value};
use crate::parity::{Platform, RenamedId, Results, Status, TestName};
use crate::service::{Gaps, Page, Paging, Result, StoredResults, Wait};

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SearchQuery {
    /// Words that must each stand in the test's suite, class or name; or the id that its runner prints.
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
    let by_run = results.statuses(&runs, &page.items).await?;
    let mut positions = 0..;
    Ok(page.map(|id| {
        let at = positions.next().unwrap_or_default();
        let mut statuses: BTreeMap<_, _> = platforms
            .iter()
            .map(|platform| (platform.clone(), Status::Missed))
            .collect();
        for (run, of_run) in runs.iter().zip(&by_run) {
            if let Some(worst) = statuses.get_mut(&run.platform) {
                *worst = std::cmp::max_by_key(*worst, of_run[at].0, |status| status.severity());
            }
        }
        TestWithStatuses {
            test: catalog.test(id).into(),
            statuses,
        }
    }))
}

/// None unless something is asked.
async fn find(gaps: &Gaps, query: &SearchQuery) -> Result<Vec<RenamedId>> {
    let text = query.q.as_deref().unwrap_or_default().trim();
    let words = text
        .split_whitespace()
        .flat_map(|word| word.split("::"))
        .filter(|word| !word.is_empty())
        .take(8);
    let words = words
        .map(|word| Ok(TestQuery::in_full_name(&Value::within(word)?)))
        .collect::<Result<_>>()?;
    let mut by_words = TestQuery::All(words);
    if text.contains(['.', ':']) {
        by_words = TestQuery::Any(vec![
            by_words,
            TestQuery::Term(Term::Name(Value::within(text)?)),
        ]);
    }
    let query = TestQuery::All(vec![
        by_words,
        gaps.project
            .query(query.r#where.as_deref(), Facts::History)?,
    ]);
    if query.is_empty() {
        Ok(Vec::new())
    } else {
        gaps.tests_where(&query, &gaps.project.columns()).await
    }
}

pub async fn search(gaps: &Gaps, query: &SearchQuery, paging: Paging) -> Result<Found> {
    let Gaps {
        project,
        results,
        service,
        ..
    } = gaps;
    let (mut found, catalog) = (find(gaps, query).await?, results.catalog().await?);
    let page = move || {
        // The shortest names are the closest matches.
        let key = |&id: &RenamedId| (catalog.names.name(id).len(), id);
        paging.sort(&mut found, |a, b| key(a).cmp(&key(b)));
        paging.of(&found, |id| *id)
    };
    let platforms = project.columns();
    Ok(Found {
        tests: with_statuses(results, service.compute(page).await?, &platforms).await?,
        platforms,
    })
}

/// Every test that is found, under each name that it has had.
pub async fn tests(gaps: &Gaps, query: &SearchQuery) -> Result<Vec<TestName>> {
    let (found, catalog) = (
        find(&gaps.waiting(Wait::Forever), query).await?,
        gaps.results.catalog().await?,
    );
    let no_run = Results::default();
    Ok(found
        .into_iter()
        .flat_map(|test| catalog.as_written(test, &no_run))
        .collect())
}
