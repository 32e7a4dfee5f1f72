//! Why a platform's number moved between two points of its trend.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::parity::compare::movement::{Change, Moved, of_change};
use crate::parity::history::marks::Mark;
use crate::parity::{Platform, RenamedCatalog, Row, Run, Status};
use crate::report::Comparison;
use crate::report::movement::{MovedTest, Statuses};
use crate::report::releases::ChangeCount;
use crate::service::compare::choose::{self, PairQuery};
use crate::service::compare::run_name::RunName;
use crate::service::{Error, History, Page, Paging, Result, StoredResults};

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct MovementQuery {
    /// Without `to`: its newest run.
    pub platform: Option<Platform>,
    /// Such as `python=3.12`. By default, the one with the lowest parity.
    pub series: Option<String>,
    /// The earlier run's id, release, commit, date or label; the last complete run before `to` unless given.
    #[param(value_type = Option<String>)]
    pub from: Option<RunName>,
    /// The later run's, likewise.
    #[param(value_type = Option<String>)]
    pub to: Option<RunName>,
    /// Lists only the tests of this part.
    #[param(inline)]
    pub change: Option<Change>,
}

#[derive(Serialize, ToSchema)]
pub struct Movement {
    pub before: Comparison,
    pub after: Comparison,
    /// The parts that open gaps, less those that close them, are the change in gaps.
    pub changes: Vec<ChangeCount>,
    /// What changed in between, besides the code.
    pub marks: Vec<Mark>,
    #[schema(inline)]
    pub tests: Page<MovedTest>,
}

pub async fn movement(
    history: &History,
    query: &MovementQuery,
    paging: Paging,
) -> Result<Movement> {
    let History {
        project,
        results,
        comparisons,
        ..
    } = history;
    let platform = query
        .platform
        .clone()
        .filter(|_| query.to.as_ref().is_none_or(|to| to.id(project).is_none()));
    let series = query.series.clone();
    let after = comparisons
        .choose(&PairQuery {
            platform,
            series,
            target: query.to.clone(),
            ..PairQuery::default()
        })
        .await?;
    let before = match &query.from {
        Some(name) => {
            let Run {
                platform, series, ..
            } = &*after.target;
            choose::own_pairing(
                project,
                name.find(project, Some(platform), series.name().as_deref())?,
            )?
        }
        None => history.previous(&after.target).await?.ok_or_else(|| {
            Error::NotFound(format!(
                "{} has no complete run before run {}",
                after.target.platform, after.target.id
            ))
        })?,
    };
    let moves = history.moves(&before, &after).await?;
    let page = paging.of(of_change(&moves, query.change), Moved::clone);
    Ok(Movement {
        before: comparisons.compare(&before).await?,
        after: comparisons.compare(&after).await?,
        changes: ChangeCount::of(&moves),
        marks: project.timeline.marks(&before, &after),
        tests: moved_tests(results, page, &*results.catalog().await?).await?,
    })
}

/// Adds names and messages to a page of moves.
pub async fn moved_tests(
    results: &StoredResults,
    page: Page<Moved>,
    catalog: &RenamedCatalog,
) -> Result<Page<MovedTest>> {
    let message = |moved: &Moved| {
        let as_gap = if moved.change.opens_a_gap() {
            moved.after
        } else {
            moved.before
        };
        as_gap.map(|row| row.target.message).unwrap_or_default()
    };
    let messages = results
        .messages(page.items.iter().map(message).collect())
        .await?;
    let statuses = |row: Option<Row>| Statuses {
        baseline: row.map_or(Status::Missed, |row| row.baseline.status),
        target: row.map_or(Status::Missed, |row| row.target.status),
    };
    Ok(page.map(|moved| MovedTest {
        test: catalog.test(moved.test).into(),
        change: moved.change,
        before: statuses(moved.before),
        after: statuses(moved.after),
        message: messages.text(message(&moved)).to_owned(),
    }))
}
