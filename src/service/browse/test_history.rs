//! One test across platforms and commits.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::search::{TestWithStatuses, with_statuses};
use super::test_list::TestResult;
use crate::parity::compare::parameter_sets::Family;
use crate::parity::history::flakiness::{Record, RunResult, Window};
use crate::parity::rules::Rule;
use crate::parity::{
    Outcome, Platform, Position, Results, Role, Run, RunId, Slot, Status, StoredId, TestId,
    TestName, Why,
};
use crate::report::ledger::GapEntry;
use crate::report::{RunRef, Top, job_url};
use crate::service::{Error, Gaps, Paging, Result, StoredResults};
use crate::store::results::Depth;
use crate::store::{self, block};

const MOST_SIBLINGS: u32 = 60;
/// For a test that has failed in all recent runs, so many older ones are read, on so many platforms.
const OLDER_RUNS: usize = 200;
const LOOKS_BACK: usize = 3;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// The default branch unless given.
    pub branch: Option<String>,
    /// A run to show in full instead of its platform's latest.
    pub run: Option<RunId>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Occurrence {
    #[serde(flatten)]
    pub run: RunRef,
    #[serde(flatten)]
    pub result: TestResult,
    /// Whether its run is.
    pub complete: bool,
    #[serde(skip)]
    for_flakiness: Option<RunResult>,
}

/// The test was still as before at `from`, and as it is now at `to`.
#[derive(Serialize, ToSchema)]
pub struct LastChange {
    pub was: Status,
    pub from: RunRef,
    pub to: RunRef,
}

#[derive(Serialize, ToSchema)]
pub struct Close {
    #[serde(flatten)]
    pub occurrence: Occurrence,
    pub detail: Option<String>,
    pub slot: Option<Slot>,
    pub job_url: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct PlatformHistory {
    pub platform: Platform,
    /// A split platform has an entry for each series that still runs.
    pub series: Option<String>,
    pub is_baseline: bool,
    /// The recent runs, oldest first.
    pub results: Vec<Occurrence>,
    /// The latest of them, or the chosen run, in full.
    pub in_full: Option<Close>,
    pub last_change: Option<LastChange>,
    /// Without a last change: the oldest run that was looked at, in which it had the same status.
    pub unchanged_since: Option<RunRef>,
    pub record: Record,
    /// Its entry in the ledger.
    pub gap: Option<GapEntry>,
}

#[derive(Serialize, ToSchema)]
pub struct TestHistory {
    #[serde(flatten)]
    pub test: TestName,
    /// What it is called in result files, where renames change that.
    pub written_as: Vec<TestName>,
    pub platforms: Vec<PlatformHistory>,
    /// The rules that name it.
    pub excluded_by: Vec<Why>,
    pub known_by: Vec<Why>,
    /// Its other parameter sets.
    #[schema(inline)]
    pub parameter_sets: Top<TestWithStatuses>,
}

pub async fn test_history(
    gaps: &Gaps,
    test: &TestName,
    query: &HistoryQuery,
) -> Result<TestHistory> {
    let Gaps {
        project,
        results,
        service,
        ..
    } = gaps;
    let catalog = results.catalog().await?;
    let id = catalog
        .find(test)
        .ok_or_else(|| Error::NotFound(format!("{} has no test {test}", project.name)))?;
    let ids = catalog.stored_ids(id);
    let renamed = catalog.test(id);
    let branch = project.branch_or_default(query.branch.as_deref());
    let chosen = query
        .run
        .map(|run| project.run(run))
        .transpose()?
        .filter(|run| !run.pruned);
    let mut columns = project.columns();
    columns.extend(
        chosen
            .map(|run| run.platform.clone())
            .filter(|platform| !columns.contains(platform)),
    );
    let mut lines = Vec::new();
    for platform in &columns {
        let of_chosen = chosen
            .filter(|run| run.platform == *platform)
            .map(|run| run.series.clone());
        for series in project
            .shown_series(platform, branch)
            .into_iter()
            .chain(of_chosen)
            .unique()
        {
            lines.push((
                platform,
                project.recent_runs(platform, &series, branch),
                series,
            ));
        }
    }
    let runs = lines
        .iter()
        .flat_map(|(_, runs, _)| runs)
        .chain(chosen)
        .unique_by(|run| run.id)
        .cloned()
        .collect_vec();
    let all = occurrences(results, &runs, &ids).await?;
    let mut latest = Vec::new();
    for pairing in gaps.history.latest().await? {
        let has_gap = gaps
            .comparisons
            .scored(&pairing)
            .await?
            .breakdown
            .has_gap(catalog.stored_id(id));
        latest.extend(has_gap.then_some(pairing));
    }
    let latest = gaps.sources_of(&latest).await?;

    // A lost shard, or a run that skipped everything, says nothing about the test.
    let is_conclusive = |one: &&Occurrence| {
        one.for_flakiness.is_some()
            || one.complete && (one.result.status != Status::Missed || !one.run.partial)
    };
    let (mut platforms, mut looks_back) = (Vec::new(), 0..LOOKS_BACK);
    for (platform, recent, series) in lines {
        let is_in_series = |run: &Run| run.platform == *platform && run.series == series;
        let is_shown =
            |one: &&Occurrence| project.run(one.run.run).is_ok_and(|run| is_in_series(run));
        let results = all.iter().filter(is_shown).cloned().collect_vec();
        let in_run = |run: &Arc<Run>| results.iter().find(|one| one.run.run == run.id);
        // A pull request or another branch is no step in the history of this one.
        let home = recent.last().map(|run| {
            if run.is_on(branch) {
                branch
            } else {
                project.timeline.home_branch(run)
            }
        });
        let steps = recent
            .iter()
            .filter(|run| home.is_some_and(|home| run.is_on(home)))
            .cloned()
            .collect_vec();
        let for_flakiness = steps
            .iter()
            .map(|run| in_run(run)?.for_flakiness)
            .collect_vec();
        let wanted = chosen
            .and_then(in_run)
            .or(recent.iter().filter_map(in_run).rfind(is_conclusive));
        let sources = latest
            .iter()
            .find(|sources| is_in_series(&sources.pairing.target));
        let gap = match sources.and_then(|sources| Some((sources.explained.find(id)?, sources))) {
            Some((gap, sources)) => Some(GapEntry::new(
                gap,
                sources,
                &*gaps.details(sources, vec![id]).await?,
            )),
            None => None,
        };
        let mut seen = steps
            .iter()
            .filter_map(in_run)
            .filter(is_conclusive)
            .collect_vec();
        let older;
        if let Some((first, home)) = steps.first().zip(home)
            && seen
                .iter()
                .map(|one| one.result.status)
                .all_equal_value()
                .is_ok_and(Status::is_failure)
            && looks_back.next().is_some()
        {
            let runs = project
                .timeline
                .runs_before(first, home)
                .filter(|run| !run.pruned)
                .take(OLDER_RUNS)
                .cloned()
                .collect_vec();
            older = occurrences(&gaps.results, &runs, &ids).await?;
            seen.splice(0..0, older.iter().filter(is_conclusive));
        }
        platforms.push(PlatformHistory {
            in_full: match wanted {
                Some(occurrence) => Some(in_full(&gaps.results, occurrence, &ids).await?),
                None => None,
            },
            last_change: last_change(&seen),
            unchanged_since: seen
                .first()
                .filter(|_| seen.len() > 1 && last_change(&seen).is_none())
                .map(|one| one.run.clone()),
            record: Window::new(&project.timeline, &steps, None).record(&for_flakiness),
            gap,
            is_baseline: !project.is_target(platform),
            platform: platform.clone(),
            series: series.name(),
            results,
        });
    }
    let names_it = |Rule { selector, .. }: &&Rule| {
        selector.names_tests()
            && selector.matches_group(renamed.group)
            && selector.matches_name(renamed.name)
    };
    let naming = |rules: &[Rule]| {
        rules
            .iter()
            .filter(names_it)
            .map(|rule| Why::of_rule(rule, project.rules()))
            .collect()
    };
    let shared = Arc::clone(&catalog);
    let mut siblings = service
        .compute(move || Family::members(&shared.names, &[id]).concat())
        .await?;
    siblings.retain(|&other| other != id);
    let siblings = Paging::first(MOST_SIBLINGS).of(&siblings, |id| *id);
    let stored_names = ids.iter().map(|&id| catalog.stored.test(id));
    let written_as = stored_names
        .filter(|written| *written != renamed)
        .map(TestName::from)
        .collect();
    Ok(TestHistory {
        test: renamed.into(),
        written_as,
        excluded_by: naming(&project.rules().excludes),
        known_by: naming(&project.rules().known),
        parameter_sets: with_statuses(results, siblings, &columns).await?.into(),
        platforms,
    })
}

/// The test's result in each run, oldest first. Where renames merge tests, the worst counts.
async fn occurrences(
    results: &StoredResults,
    runs: &[Arc<Run>],
    tests: &[StoredId],
) -> Result<Vec<Occurrence>> {
    let worst = |run: Results<Position>| {
        let outcome = run
            .present()
            .map(|(_, one)| *one)
            .fold(Outcome::default(), Outcome::worst);
        let deciding = run
            .present()
            .filter(|(_, one)| one.status == outcome.status)
            .max_by_key(|(_, one)| one.saw_failure);
        (
            outcome,
            deciding.and_then(|(at, _)| RunResult::of(&run, at)),
        )
    };
    let outcomes = results
        .of_tests(runs, tests.to_vec(), Depth::Outcomes)
        .await?
        .into_iter()
        .map(worst)
        .collect_vec();
    let messages = results
        .messages(
            outcomes
                .iter()
                .map(|(outcome, _)| outcome.message)
                .collect(),
        )
        .await?;
    let timeline = &results.project.timeline;
    let all = runs
        .iter()
        .zip(outcomes)
        .sorted_by_key(|(run, _)| run.order());
    let all = all.map(|(run, (outcome, for_flakiness))| Occurrence {
        for_flakiness,
        run: (&**run).into(),
        result: TestResult::new(outcome, &messages),
        complete: timeline.is_complete(run, Role::Target),
    });
    Ok(all.collect())
}

/// The test in one run, with its detail text and its job.
async fn in_full(
    results: &StoredResults,
    occurrence: &Occurrence,
    tests: &[StoredId],
) -> Result<Close> {
    let StoredResults {
        project, service, ..
    } = results;
    let run = project.run(occurrence.run.run)?;
    let uploads = &run.tags.uploads;
    let parts = store::results::load_for_tests(
        &mut *service.connection().await?,
        uploads,
        tests,
        Depth::Details,
    )
    .await?;
    let merged = store::results::merge_only(
        &parts.iter().collect::<Vec<_>>(),
        tests,
        &mut block::Decoder::new()?,
    )?;
    let results = results.settled(run, tests, merged).await?;
    let deciding = (0..tests.len())
        .map(Position::at)
        .find(|&at| results.get(at).status == occurrence.result.status);
    let origin = deciding.and_then(|at| results.origin(at));
    // A flaky pass shows the failure that came before it, and a log may hold what the XML lacks.
    let mut details = Vec::new();
    for (part, &test) in parts.iter().cartesian_product(tests) {
        details.extend(
            block::detail(&part.blocks[0], test)?.map(|text| (part.info.key.attempt, text)),
        );
    }
    let detail = details
        .into_iter()
        .max_by_key(|(attempt, text)| (*attempt, text.len()))
        .map(|(_, text)| text);
    Ok(Close {
        occurrence: occurrence.clone(),
        detail: detail.filter(|_| occurrence.result.status.is_failure() || occurrence.result.flaky),
        slot: origin.map(|part| part.key.slot.clone()),
        job_url: origin
            .and_then(|part| job_url(&part.findings, project.settings.repository.as_deref())),
    })
}

fn last_change(oldest_first: &[&Occurrence]) -> Option<LastChange> {
    let (after, before) = oldest_first
        .iter()
        .rev()
        .tuple_windows()
        .find(|(a, b)| a.result.status != b.result.status)?;
    Some(LastChange {
        was: before.result.status,
        from: before.run.clone(),
        to: after.run.clone(),
    })
}
