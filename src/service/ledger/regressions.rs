//! Finds the recent regressions that are neither fixed nor explained.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use time::{Duration, OffsetDateTime};

use crate::parity::history::gap_ages::GapAges;
use crate::parity::history::trend_line::TrendLine;
use crate::parity::{Pairing, RenamedId, Run, RunId};
use crate::report::RunRef;
use crate::report::movement::Regressions;
use crate::service::cache::RegressionsOf;
use crate::service::history::movement::moved_tests;
use crate::service::history::wait::both_runs;
use crate::service::{Gaps, Paging, Result};

/// How far before a series' latest complete run a regression is still shown.
const SHOWN_FOR: Duration = Duration::days(14);
/// How many of the tests that one run broke are named.
const TESTS_PER_RUN: u32 = 5;

/// Returns the open regressions of all series, newest first. A series that is pending has none.
pub async fn open(gaps: &Gaps) -> Result<Vec<Regressions>> {
    let mut regressions = Vec::new();
    for line in gaps.history.default_lines().await? {
        if let Some(of_line) = cached_for_line(gaps, &line).await? {
            regressions.extend(of_line.iter().cloned());
        }
    }
    regressions.sort_by_key(|regression| Reverse(regression.to.time));
    Ok(regressions)
}

/// Returns one series' open regressions, or None if they are pending or it has no results.
async fn cached_for_line(gaps: &Gaps, line: &TrendLine) -> Result<Option<Arc<Vec<Regressions>>>> {
    let history = &gaps.history;
    let latest = match line.latest_complete() {
        Some(point) if !point.pairing.has_pruned_side() => point,
        _ => return Ok(None),
    };
    let target = &latest.pairing.target;
    let Some(ages) = history.gap_ages(target).await? else {
        return Ok(None);
    };

    // Finding the ages may have scored the rest of the line, so read it again.
    let branch = &gaps.project.settings.default_branch;
    let line = history
        .trend_line(&target.platform, &line.series, branch)
        .await?;
    let key = RegressionsOf {
        reasons: gaps.project.reasons_key(&latest.pairing),
        comparisons: line.latest_complete().unwrap_or(latest).history,
    };
    let inputs = recent_runs(&line, target.time);
    let find = find_in_series(gaps, &latest.pairing, &ages);
    history.when_ready(key, inputs.into_iter(), find).await
}

/// Returns the runs that [`find_in_series`] may read.
fn recent_runs(line: &TrendLine, latest: OffsetDateTime) -> Vec<&Arc<Run>> {
    line.complete()
        .rev()
        .take_while(|point| latest - point.pairing.target.time < SHOWN_FOR)
        .flat_map(|point| both_runs(&point.pairing))
        .collect()
}

/// Looks at each recent run in which one of the latest comparison's unexplained gaps began.
async fn find_in_series(gaps: &Gaps, latest: &Pairing, ages: &GapAges) -> Result<Vec<Regressions>> {
    let explained = gaps.explained(latest).await?;
    let mut tests_by_first_run = HashMap::<RunId, HashSet<RenamedId>>::default();
    for gap in &explained.gaps {
        if !explained.why(gap).source.explains()
            && let Some(first_run) = ages.began(gap.test)
            && latest.target.time - first_run.time < SHOWN_FOR
        {
            let tests = tests_by_first_run.entry(first_run.id).or_default();
            tests.insert(gap.test);
        }
    }

    let mut found = Vec::new();
    for (run, tests) in tests_by_first_run {
        found.extend(broken_by(gaps, gaps.project.run(run)?, &tests).await?);
    }
    // The caller sorts by time. This makes the order certain for runs of the same time.
    found.sort_by_key(|step| Reverse((step.to.commit.clone(), step.to.build.clone())));
    Ok(found)
}

/// Returns those of the tests that passed on both sides until this run.
async fn broken_by(
    gaps: &Gaps,
    run: &Arc<Run>,
    tests: &HashSet<RenamedId>,
) -> Result<Option<Regressions>> {
    let before = gaps.history.previous(run).await?;
    let after = gaps.project.timeline.pair(run);
    let (Some(before), Some(after)) = (before, after) else {
        return Ok(None);
    };
    if before.has_pruned_side() || after.has_pruned_side() {
        return Ok(None);
    }

    let moves = gaps.history.moves(&before, &after).await?;
    let broken: Vec<_> = moves
        .iter()
        .filter(|moved| moved.change.is_regression() && tests.contains(&moved.test))
        .collect();
    if broken.is_empty() {
        return Ok(None);
    }

    let catalog = gaps.results.catalog().await?;
    let first_few = Paging::first(TESTS_PER_RUN).of(&broken, |&&moved| moved);
    Ok(Some(Regressions {
        platform: run.platform.clone(),
        series: run.series.name(),
        from: RunRef::from(&*before.target),
        to: RunRef::from(&*after.target),
        tests: moved_tests(&gaps.results, first_few, &catalog)
            .await?
            .into(),
    }))
}
