//! Why a platform's number moved between two points of its trend.

use serde::Deserialize;
use utoipa::IntoParams;

use crate::parity::compare::movement::{Change, Moved, of_change};
use crate::parity::{MessageKey, Pairing, Platform, RenamedCatalog, Row, Run, Status};
use crate::report::movement::{MovedTest, Movement, Statuses};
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
    /// The earlier run's id, release, commit, date or label. Default: the last complete run before
    /// `to`.
    #[param(value_type = Option<String>)]
    pub from: Option<RunName>,
    /// The later run's, likewise.
    #[param(value_type = Option<String>)]
    pub to: Option<RunName>,
    /// Lists only the tests of this part.
    #[param(inline)]
    pub change: Option<Change>,
}

/// Compares two comparisons of one series, and lists the tests that differ between them.
pub async fn movement(
    history: &History,
    query: &MovementQuery,
    paging: Paging,
) -> Result<Movement> {
    let comparisons = &history.comparisons;
    let after = later_comparison(history, query).await?;
    let before = earlier_comparison(history, query, &after.target).await?;

    let moves = history.moves(&before, &after).await?;
    let page = paging.of(of_change(&moves, query.change), Moved::clone);
    let catalog = history.results.catalog().await?;
    Ok(Movement {
        before: comparisons.compare(&before).await?,
        after: comparisons.compare(&after).await?,
        changes: ChangeCount::of(&moves),
        marks: history.project.timeline.marks(&before, &after),
        tests: moved_tests(&history.results, page, &catalog).await?,
    })
}

/// Returns the comparison that `to` names, or else the platform's newest.
async fn later_comparison(history: &History, query: &MovementQuery) -> Result<Pairing> {
    let mut pair_query = PairQuery {
        platform: query.platform.clone(),
        series: query.series.clone(),
        target: query.to.clone(),
        ..PairQuery::default()
    };
    // An id names a run by itself, and would be refused together with a platform.
    if let Some(to) = &query.to
        && to.id(&history.project).is_some()
    {
        pair_query.platform = None;
    }
    history.comparisons.choose(&pair_query).await
}

/// Returns the comparison that `from` names, or else the last complete one before `later`.
async fn earlier_comparison(
    history: &History,
    query: &MovementQuery,
    later: &Run,
) -> Result<Pairing> {
    let project = &history.project;
    if let Some(name) = &query.from {
        let series = later.series.name();
        let run = name.find(project, Some(&later.platform), series.as_deref())?;
        return choose::own_pairing(project, run);
    }

    history.previous(later).await?.ok_or_else(|| {
        Error::NotFound(format!(
            "{} has no complete run before run {}",
            later.platform, later.id
        ))
    })
}

/// Adds names and messages to a page of moves.
pub async fn moved_tests(
    results: &StoredResults,
    page: Page<Moved>,
    catalog: &RenamedCatalog,
) -> Result<Page<MovedTest>> {
    let keys = page.items.iter().map(message_of_gap).collect();
    let messages = results.messages(keys).await?;
    Ok(page.map(|moved| MovedTest {
        test: catalog.test(moved.test).into(),
        change: moved.change,
        before: statuses(moved.before),
        after: statuses(moved.after),
        message: messages.text(message_of_gap(&moved)).to_owned(),
    }))
}

/// Returns the target's message in the comparison in which the test is a gap.
fn message_of_gap(moved: &Moved) -> MessageKey {
    let gap = if moved.change.opens_a_gap() {
        moved.after
    } else {
        moved.before
    };
    gap.map(|row| row.target.message).unwrap_or_default()
}

/// Returns a row's statuses. A test without a row was missed on both sides.
fn statuses(row: Option<Row>) -> Statuses {
    Statuses {
        baseline: row.map_or(Status::Missed, |row| row.baseline.status),
        target: row.map_or(Status::Missed, |row| row.target.status),
    }
}
