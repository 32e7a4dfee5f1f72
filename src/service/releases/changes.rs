//! What changed from one release to another.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::IntoParams;

use super::frozen;
use super::read::{self, counterpart, document, name_in_release};
use crate::parity::compare::across_rules::{LikeForLike, Moves};
use crate::parity::compare::movement::{Change, Moved, of_change};
use crate::parity::support::changes::{self, SupportChange};
use crate::parity::{Pair, Pairing, Partial, Platform, TestName};
use crate::report::Score;
use crate::report::movement::MovedTest;
use crate::report::releases::{
    ChangeCount, Entry, FrozenRelease, Progress, Release, ReleaseComparison,
};
use crate::service::cache::ReleaseMovesOf;
use crate::service::history::movement::moved_tests;
use crate::service::{Error, Gaps, Page, Paging, ProjectState, Result, StoredResults};

const TESTS_LISTED: usize = 500;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Earlier {
    /// The other release; the one before it unless given.
    pub from: Option<String>,
}

#[derive(Clone, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ChangesQuery {
    pub platform: Platform,
    /// Default: the platform's lowest.
    pub series: Option<String>,
    #[param(inline)]
    pub change: Option<Change>,
}

/// The earlier release, then the named one.
async fn two_releases(
    results: &StoredResults,
    name: &str,
    earlier: &Earlier,
) -> Result<[Arc<FrozenRelease>; 2]> {
    let after = document(results, name).await?;
    let from = earlier.from.as_ref().or(after.release.previous.as_ref());
    let from = from.ok_or_else(|| {
        Error::NotFound(format!(
            "no release came before {name}; name another in `from`"
        ))
    })?;
    Ok([document(results, from).await?, after])
}

/// Both sides are scored and tagged under today's rules, so that an edit of the rules changes nothing.
pub(super) async fn support_since(
    gaps: &Gaps,
    from: &Release,
    entry: Entry<'_>,
    pairing: &Pairing,
) -> Result<Vec<SupportChange>> {
    let (_, stored) = frozen::load_pair(&gaps.results, from, entry).await?;
    let (after, tags) = (
        gaps.comparisons.pair(pairing).await?,
        gaps.results.tags().await?,
    );
    let compare = move || {
        let sides = stored.map(|side| after.catalog.rename_results(side));
        let before = Pair::new(
            Arc::clone(&after.catalog),
            Arc::clone(&after.excluded),
            sides,
            Partial::default(),
        );
        changes::between(&before, &after, &tags)
    };
    gaps.service.compute(compare).await
}

/// From an entry of a release to any pair, whose names the tests get.
pub(super) async fn moves_since(
    results: &StoredResults,
    from: &Release,
    entry: Entry<'_>,
    after: Pair,
) -> Result<Moves> {
    let (before, stored) = frozen::load_pair(results, from, entry).await?;
    results
        .service
        .compute(move || Moves::between(&before, &stored, &after))
        .await
}

async fn moves(
    results: &StoredResults,
    [from, to]: [&Release; 2],
    [old, new]: [Entry<'_>; 2],
) -> Result<Arc<Moves>> {
    let make = async {
        let (after, _) = frozen::load_pair(results, to, new).await?;
        moves_since(results, from, old, after).await
    };
    let key = ReleaseMovesOf {
        from: from.name.clone(),
        to: to.name.clone(),
        platform: new.name.platform.clone(),
        series: new.name.series.map(str::to_owned),
    };
    results
        .service
        .cache
        .get(results.project.id, key, make)
        .await
}

/// The platforms that `other` lacks, and the series that it lacks of the rest.
fn only_in(
    project: &ProjectState,
    release: &Release,
    other: &Release,
) -> (Vec<Platform>, Vec<String>) {
    let (shared, platforms): (Vec<_>, _) = release
        .comparisons
        .keys()
        .cloned()
        .partition(|platform| name_in_release(project, other, platform).is_ok());
    let entries = shared
        .iter()
        .flat_map(|platform| release.entries_of(platform));
    let series = entries.filter(|entry| counterpart(project, other, entry).is_none());
    (
        platforms,
        series.map(|entry| entry.name.to_string()).collect(),
    )
}

pub async fn compare(
    results: &StoredResults,
    name: &str,
    earlier: &Earlier,
) -> Result<ReleaseComparison> {
    let project = &results.project;
    let [before, after] = two_releases(results, name, earlier).await?;
    let before = &before.release;
    let after = &after.release;
    let mut compared = ReleaseComparison {
        from: before.name.clone(),
        to: after.name.clone(),
        ..Default::default()
    };
    for new in after.entries() {
        let Some(old) = counterpart(project, before, &new) else {
            continue;
        };
        let moves = moves(results, [before, after], [old, new]).await?;
        let progress = progress(old.comparison.total, new.comparison.total, &moves);
        let platform = new.name.platform;
        if let Some(series) = new.name.series {
            compared
                .series
                .entry(platform.clone())
                .or_default()
                .insert(series.to_owned(), progress.clone());
        }
        if after
            .lowest(platform)
            .is_some_and(|lowest| lowest.name == new.name)
        {
            compared.platforms.insert(platform.clone(), progress);
        }
    }
    (compared.only_in_from, compared.series_only_in_from) = only_in(project, before, after);
    (compared.only_in_to, compared.series_only_in_to) = only_in(project, after, before);
    Ok(compared)
}

pub async fn tests(
    results: &StoredResults,
    name: &str,
    earlier: &Earlier,
    query: &ChangesQuery,
    paging: Paging,
) -> Result<Page<MovedTest>> {
    let [before, after] = two_releases(results, name, earlier).await?;
    let new = read::entry(
        &results.project,
        &after.release,
        &query.platform,
        query.series.as_deref(),
    )?;
    let old = counterpart(&results.project, &before.release, &new).ok_or_else(|| {
        Error::NotFound(format!(
            "release {} has no platform {}",
            before.release.name, new.name
        ))
    })?;
    let moves = moves(results, [&before.release, &after.release], [old, new]).await?;
    moved_tests(
        results,
        paging.of(of_change(&moves.moves, query.change), Moved::clone),
        &moves.catalog,
    )
    .await
}

pub(super) fn progress(before: Score, after: Score, moves: &Moves) -> Progress {
    let names = |is_wanted: fn(Change) -> bool| -> Vec<TestName> {
        let wanted = moves.moves.iter().filter(|moved| is_wanted(moved.change));
        wanted
            .take(TESTS_LISTED)
            .map(|moved| moves.catalog.test(moved.test).into())
            .collect()
    };
    let LikeForLike {
        tests,
        passed_before,
        passed_after,
    } = moves.like_for_like;
    let published = [before, after].map(|score| {
        (
            score.figures.passed_on_both,
            score.figures.passed_on_baseline,
        )
    });
    let differs = published != [(passed_before, tests), (passed_after, tests)];
    Progress {
        before,
        after,
        changes: ChangeCount::of(&moves.moves),
        fixed: names(|change| change == Change::Fixed),
        regressed: Some(names(Change::is_regression)),
        like_for_like: differs.then_some(moves.like_for_like),
    }
}
