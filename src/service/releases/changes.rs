//! What changed from one release to another.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::IntoParams;

use super::entries::{counterpart, entry, name_in_release};
use super::frozen;
use super::read::document;
use crate::parity::compare::across_rules::Moves;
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

/// How many fixed tests, and how many regressed ones, a release's progress names.
const MAX_TESTS_LISTED: usize = 500;

/// Names the release to compare with.
#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Earlier {
    /// The other release. Default: the one before it.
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

/// Two releases that are being compared.
struct TwoReleases {
    before: Arc<FrozenRelease>,
    after: Arc<FrozenRelease>,
}

impl TwoReleases {
    async fn load(results: &StoredResults, name: &str, earlier: &Earlier) -> Result<Self> {
        let after = document(results, name).await?;
        let Some(from) = earlier.from.as_ref().or(after.release.previous.as_ref()) else {
            return Err(Error::NotFound(format!(
                "no release came before {name}; name another in `from`"
            )));
        };
        let before = document(results, from).await?;
        Ok(Self { before, after })
    }

    /// Returns the tests that moved between an entry of the earlier release and one of the later.
    async fn moves(
        &self,
        results: &StoredResults,
        old: Entry<'_>,
        new: Entry<'_>,
    ) -> Result<Arc<Moves>> {
        let key = ReleaseMovesOf {
            from: self.before.release.name.clone(),
            to: self.after.release.name.clone(),
            platform: new.name.platform.clone(),
            series: new.name.series.map(str::to_owned),
        };
        let compute = async {
            let after = frozen::load_pair(results, &self.after.release, new).await?;
            moves_since(results, &self.before.release, old, after.pair).await
        };
        let cache = &results.service.cache;
        cache.get(results.project.id, key, compute).await
    }
}

/// Returns the rows of the support matrix that changed between a release's entry and a pairing.
///
/// Both are scored and tagged under today's rules, so an edit of the rules shows as no change.
pub(super) async fn support_since(
    gaps: &Gaps,
    from: &Release,
    entry: Entry<'_>,
    pairing: &Pairing,
) -> Result<Vec<SupportChange>> {
    let frozen = frozen::load_pair(&gaps.results, from, entry).await?;
    let after = gaps.comparisons.pair(pairing).await?;
    let tags = gaps.results.tags().await?;

    let compare = move || {
        let sides = frozen
            .before_renames
            .map(|side| after.catalog.rename_results(side));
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

/// Returns the tests that moved between a release's entry and a later pair, by their later names.
pub(super) async fn moves_since(
    results: &StoredResults,
    from: &Release,
    entry: Entry<'_>,
    after: Pair,
) -> Result<Moves> {
    let before = frozen::load_pair(results, from, entry).await?;
    let compare = move || Moves::between(&before.pair, &before.before_renames, &after);
    results.service.compute(compare).await
}

/// Returns the platforms of `release` that `other` lacks.
fn platforms_only_in(project: &ProjectState, release: &Release, other: &Release) -> Vec<Platform> {
    release
        .comparisons
        .keys()
        .filter(|platform| name_in_release(project, other, platform).is_err())
        .cloned()
        .collect()
}

/// Returns the series of `release` that `other` lacks, although it has their platform.
fn series_only_in(project: &ProjectState, release: &Release, other: &Release) -> Vec<String> {
    release
        .comparisons
        .keys()
        .filter(|platform| name_in_release(project, other, platform).is_ok())
        .flat_map(|platform| release.entries_of(platform))
        .filter(|entry| counterpart(project, other, entry).is_none())
        .map(|entry| entry.name.to_string())
        .collect()
}

/// Compares the named release with an earlier one, on each platform and series that both have.
pub async fn compare(
    results: &StoredResults,
    name: &str,
    earlier: &Earlier,
) -> Result<ReleaseComparison> {
    let project = &results.project;
    let releases = TwoReleases::load(results, name, earlier).await?;
    let before = &releases.before.release;
    let after = &releases.after.release;
    let mut comparison = ReleaseComparison {
        from: before.name.clone(),
        to: after.name.clone(),
        only_in_from: platforms_only_in(project, before, after),
        only_in_to: platforms_only_in(project, after, before),
        series_only_in_from: series_only_in(project, before, after),
        series_only_in_to: series_only_in(project, after, before),
        ..Default::default()
    };

    for new in after.entries() {
        let Some(old) = counterpart(project, before, &new) else {
            continue;
        };
        let moves = releases.moves(results, old, new).await?;
        let progress = progress(old.comparison.total, new.comparison.total, &moves);

        let platform = new.name.platform;
        if let Some(series) = new.name.series {
            let by_name = comparison.series.entry(platform.clone()).or_default();
            by_name.insert(series.to_owned(), progress.clone());
        }
        let lowest = after.lowest(platform);
        if lowest.is_some_and(|lowest| lowest.name == new.name) {
            comparison.platforms.insert(platform.clone(), progress);
        }
    }
    Ok(comparison)
}

/// Lists the tests that moved between two releases on one platform.
pub async fn tests(
    results: &StoredResults,
    name: &str,
    earlier: &Earlier,
    query: &ChangesQuery,
    paging: Paging,
) -> Result<Page<MovedTest>> {
    let project = &results.project;
    let releases = TwoReleases::load(results, name, earlier).await?;
    let before = &releases.before.release;
    let after = &releases.after.release;

    let new = entry(project, after, &query.platform, query.series.as_deref())?;
    let Some(old) = counterpart(project, before, &new) else {
        return Err(Error::NotFound(format!(
            "release {} has no platform {}",
            before.name, new.name
        )));
    };

    let moves = releases.moves(results, old, new).await?;
    let page = paging.of(of_change(&moves.moves, query.change), Moved::clone);
    moved_tests(results, page, &moves.catalog).await
}

/// Sums up the moves between two scores.
pub(super) fn progress(before: Score, after: Score, moves: &Moves) -> Progress {
    // Parity on the tests that both releases count is shown only if it differs from theirs.
    let shared = moves.like_for_like;
    let is_same_before = before.figures.passed_on_both == shared.passed_before
        && before.figures.passed_on_baseline == shared.tests;
    let is_same_after = after.figures.passed_on_both == shared.passed_after
        && after.figures.passed_on_baseline == shared.tests;
    let like_for_like = if is_same_before && is_same_after {
        None
    } else {
        Some(shared)
    };

    Progress {
        before,
        after,
        changes: ChangeCount::of(&moves.moves),
        fixed: first_tests(moves, |change| change == Change::Fixed),
        regressed: Some(first_tests(moves, Change::is_regression)),
        like_for_like,
    }
}

fn first_tests(moves: &Moves, is_wanted: fn(Change) -> bool) -> Vec<TestName> {
    moves
        .moves
        .iter()
        .filter(|moved| is_wanted(moved.change))
        .take(MAX_TESTS_LISTED)
        .map(|moved| moves.catalog.test(moved.test).into())
        .collect()
}
