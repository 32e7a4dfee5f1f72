//! Finds the recent regressions that are neither fixed nor explained.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use time::{Duration, OffsetDateTime};

use crate::parity::history::gap_ages::GapAges;
use crate::parity::history::trend_line::TrendLine;
use crate::parity::{Pairing, Run};
use crate::report::RunRef;
use crate::report::movement::Regressions;
use crate::service::cache::RegressionsOf;
use crate::service::history::movement::moved_tests;
use crate::service::history::wait::both_runs;
use crate::service::{Gaps, Paging, Result};

/// Back from the series' latest complete run.
const SHOWN_FOR: Duration = Duration::days(14);
const TESTS_PER_STEP: u32 = 5;

/// Newest first, without those of the series that are pending.
pub async fn open(gaps: &Gaps) -> Result<Vec<Regressions>> {
    let Gaps {
        project, history, ..
    } = gaps;
    let mut all = Vec::new();
    for line in history.default_lines().await? {
        let Some(latest) = line
            .latest_complete()
            .filter(|point| !point.pairing.has_pruned_side())
        else {
            continue;
        };
        let Some(ages) = history.gap_ages(&latest.pairing.target).await? else {
            continue;
        };
        // The line may have been finished by now.
        let line = history
            .trend_line(
                &latest.pairing.target.platform,
                &line.series,
                &project.settings.default_branch,
            )
            .await?;
        let comparisons = line.latest_complete().unwrap_or(latest).history;
        let key = RegressionsOf {
            reasons: project.reasons_key(&latest.pairing),
            comparisons,
        };
        let make = of_series(gaps, &latest.pairing, &ages);
        let inputs = recent_runs(&line, latest.pairing.target.time);
        let found = history.when_ready(key, inputs.into_iter(), make).await?;
        all.extend(found.iter().flat_map(|found| found.iter().cloned()));
    }
    all.sort_by_key(|step| Reverse(step.to.time));
    Ok(all)
}

/// Returns the runs that [`of_series`] may read.
fn recent_runs(line: &TrendLine, latest: OffsetDateTime) -> Vec<&Arc<Run>> {
    line.complete()
        .rev()
        .take_while(|point| latest - point.pairing.target.time < SHOWN_FOR)
        .flat_map(|point| both_runs(&point.pairing))
        .collect()
}

/// Looks at each recent step in which an unexplained gap began.
async fn of_series(gaps: &Gaps, latest: &Pairing, ages: &GapAges) -> Result<Vec<Regressions>> {
    let Gaps {
        project,
        results,
        history,
        ..
    } = gaps;
    let catalog = results.catalog().await?;
    let explained = gaps.explained(latest).await?;
    let unexplained = explained
        .gaps
        .iter()
        .filter(|gap| !explained.why(gap).source.explains());
    let began = unexplained.filter_map(|gap| Some((ages.began(gap.test)?, gap.test)));
    let recent = began.filter(|(run, _)| latest.target.time - run.time < SHOWN_FOR);
    let steps = recent
        .map(|(run, test)| (run.id, test))
        .into_grouping_map()
        .collect::<HashSet<_>>();
    let mut found = Vec::new();
    for (id, tests) in steps {
        let run = project.run(id)?;
        let ends = [history.previous(run).await?, project.timeline.pair(run)];
        let [Some(before), Some(after)] = ends.map(|end| end.filter(|end| !end.has_pruned_side()))
        else {
            continue;
        };
        let moves = history.moves(&before, &after).await?;
        let broken: Vec<_> = moves
            .iter()
            .filter(|one| one.change.is_regression() && tests.contains(&one.test))
            .collect();
        if !broken.is_empty() {
            let page = Paging::first(TESTS_PER_STEP).of(&broken, |moved| **moved);
            let tests = moved_tests(results, page, &catalog).await?.into();
            let [from, to] = [&before, &after].map(|end| RunRef::from(&*end.target));
            found.push(Regressions {
                platform: run.platform.clone(),
                series: run.series.name(),
                from,
                to,
                tests,
            });
        }
    }
    found.sort_by(|one, other| {
        (&other.to.commit, &other.to.build).cmp(&(&one.to.commit, &one.to.build))
    });
    Ok(found)
}
