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
    GapSources, Platform, Position, RenamedCatalog, RenamedId, Role, Run, RunId, Series, Slot,
    Status, StoredId, TestId, TestName, Why,
};
use crate::report::ledger::GapEntry;
use crate::report::{RunRef, Top, job_url};
use crate::service::{Error, Gaps, Paging, ProjectState, Result, StoredResults};
use crate::store::results::Depth;
use crate::store::{self, block};

const MAX_PARAMETER_SETS: u32 = 60;
/// For a test that has failed in all recent runs, this many older runs are read.
const OLDER_RUNS: usize = 200;
/// That is costly, so one request does it for only this many series.
const MAX_SERIES_WITH_OLDER_RUNS: usize = 3;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryQuery {
    /// Default: the project's default branch.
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
    /// Whether its run is complete.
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

// An occurrence with all that is known of it. `Close` is its released name in the OpenAPI document.
#[derive(Serialize, ToSchema)]
#[schema(as = Close)]
pub struct FullOccurrence {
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
    pub in_full: Option<FullOccurrence>,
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

impl Occurrence {
    /// Returns false if the run says nothing about the test, as when a shard was lost or
    /// everything was skipped.
    fn is_conclusive(&self) -> bool {
        if self.for_flakiness.is_some() {
            return true;
        }
        let was_left_out = self.result.status == Status::Missed && self.run.partial;
        self.complete && !was_left_out
    }
}

/// A series that the answer shows.
struct ShownSeries {
    platform: Platform,
    series: Series,
    /// Oldest first.
    recent_runs: Vec<Arc<Run>>,
}

impl ShownSeries {
    fn has(&self, run: &Run) -> bool {
        run.platform == self.platform && run.series == self.series
    }
}

/// What was read about the test, for all series together.
struct Reader<'a> {
    gaps: &'a Gaps,
    test: RenamedId,
    /// More than one where renames merge tests.
    stored_ids: &'a [StoredId],
    branch: &'a str,
    chosen_run: Option<&'a Arc<Run>>,
    /// In every shown run, oldest first.
    occurrences: Vec<Occurrence>,
    /// The latest comparisons in which the test is a gap.
    with_gap: Vec<GapSources>,
    series_with_older_runs: usize,
}

/// Returns a test's recent results on every platform, and what the rules say about it.
pub async fn test_history(
    gaps: &Gaps,
    name: &TestName,
    query: &HistoryQuery,
) -> Result<TestHistory> {
    let project = &gaps.project;
    let catalog = gaps.results.catalog().await?;
    let Some(test) = catalog.find(name) else {
        let message = format!("{} has no test {name}", project.name);
        return Err(Error::NotFound(message));
    };
    let stored_ids = catalog.stored_ids(test);
    let branch = project.branch_or_default(query.branch.as_deref());
    let chosen_run = chosen_run(project, query)?;

    let mut columns = project.columns();
    if let Some(run) = chosen_run
        && !columns.contains(&run.platform)
    {
        columns.push(run.platform.clone());
    }
    let shown = shown_series(project, &columns, branch, chosen_run);
    let runs = runs_to_read(&shown, chosen_run);

    let mut reader = Reader {
        gaps,
        test,
        stored_ids: &stored_ids,
        branch,
        chosen_run,
        occurrences: occurrences(&gaps.results, &runs, test).await?,
        with_gap: latest_with_gap(gaps, catalog.stored_id(test)).await?,
        series_with_older_runs: 0,
    };
    let mut platforms = Vec::new();
    for series in &shown {
        platforms.push(reader.history_of(series).await?);
    }

    let rules = project.rules();
    Ok(TestHistory {
        test: catalog.test(test).into(),
        written_as: other_spellings(&catalog, test),
        excluded_by: rules_naming(project, &rules.excludes, &catalog, test),
        known_by: rules_naming(project, &rules.known, &catalog, test),
        parameter_sets: other_parameter_sets(gaps, test, &columns).await?,
        platforms,
    })
}

/// Returns the run that the query asks to see in full, unless its results were pruned.
fn chosen_run<'a>(project: &'a ProjectState, query: &HistoryQuery) -> Result<Option<&'a Arc<Run>>> {
    let Some(id) = query.run else {
        return Ok(None);
    };
    let run = project.run(id)?;
    Ok(if run.pruned { None } else { Some(run) })
}

/// Returns each platform's series on the branch, and that of the chosen run.
fn shown_series(
    project: &ProjectState,
    platforms: &[Platform],
    branch: &str,
    chosen_run: Option<&Arc<Run>>,
) -> Vec<ShownSeries> {
    let mut shown = Vec::new();
    for platform in platforms {
        let mut all_series = project.shown_series(platform, branch);
        if let Some(run) = chosen_run
            && run.platform == *platform
            && !all_series.contains(&run.series)
        {
            all_series.push(run.series.clone());
        }

        for series in all_series {
            shown.push(ShownSeries {
                platform: platform.clone(),
                recent_runs: project.recent_runs(platform, &series, branch),
                series,
            });
        }
    }
    shown
}

fn runs_to_read(shown: &[ShownSeries], chosen_run: Option<&Arc<Run>>) -> Vec<Arc<Run>> {
    let recent_runs = shown.iter().flat_map(|series| &series.recent_runs);
    let runs = recent_runs.chain(chosen_run);
    runs.unique_by(|run| run.id).cloned().collect()
}

/// Returns those of the latest complete comparisons in which the test is a gap.
async fn latest_with_gap(gaps: &Gaps, test: StoredId) -> Result<Vec<GapSources>> {
    let mut with_gap = Vec::new();
    for pairing in gaps.history.latest().await? {
        let scored = gaps.comparisons.scored(&pairing).await?;
        if scored.breakdown.has_gap(test) {
            with_gap.push(pairing);
        }
    }
    gaps.sources_of(&with_gap).await
}

impl Reader<'_> {
    /// Returns the test's history in one series.
    async fn history_of(&mut self, shown: &ShownSeries) -> Result<PlatformHistory> {
        let project = &self.gaps.project;
        let results = self.occurrences_in(shown);
        let result_in = |run: &Arc<Run>| results.iter().find(|result| result.run.run == run.id);

        let recent_results = shown.recent_runs.iter().filter_map(result_in);
        let latest = recent_results.rev().find(|result| result.is_conclusive());
        let in_full = match self.chosen_run.and_then(result_in).or(latest) {
            Some(result) => Some(in_full(&self.gaps.results, result, self.stored_ids).await?),
            None => None,
        };

        // A run of a pull request or of another branch is no step in the history of this branch.
        let branch = self.followed_branch(shown);
        let mut steps = shown.recent_runs.clone();
        steps.retain(|run| run.is_on(&branch));
        let for_flakiness: Vec<_> = steps
            .iter()
            .map(|run| result_in(run)?.for_flakiness)
            .collect();
        let record = Window::new(&project.timeline, &steps, None).record(&for_flakiness);

        let mut conclusive: Vec<_> = steps.iter().filter_map(result_in).collect();
        conclusive.retain(|result| result.is_conclusive());
        let older = match steps.first() {
            Some(first) if fails_throughout(&conclusive) => self.older(first, &branch).await?,
            _ => Vec::new(),
        };
        let conclusive: Vec<_> = older.iter().chain(conclusive).collect();

        let last_change = last_change(&conclusive);
        let unchanged_since = match conclusive[..] {
            [oldest, _, ..] if last_change.is_none() => Some(oldest.run.clone()),
            _ => None,
        };
        Ok(PlatformHistory {
            platform: shown.platform.clone(),
            series: shown.series.name(),
            is_baseline: !project.is_target(&shown.platform),
            results,
            in_full,
            last_change,
            unchanged_since,
            record,
            gap: self.ledger_entry(shown).await?,
        })
    }

    fn occurrences_in(&self, shown: &ShownSeries) -> Vec<Occurrence> {
        let timeline = &self.gaps.project.timeline;
        let mut found = Vec::new();
        for occurrence in &self.occurrences {
            let run = timeline.run(occurrence.run.run);
            if run.is_some_and(|run| shown.has(run)) {
                found.push(occurrence.clone());
            }
        }
        found
    }

    /// Returns the branch that was asked for, unless the series' newest run is on another.
    fn followed_branch(&self, shown: &ShownSeries) -> String {
        let timeline = &self.gaps.project.timeline;
        match shown.recent_runs.last() {
            Some(newest) if !newest.is_on(self.branch) => timeline.home_branch(newest).to_owned(),
            _ => self.branch.to_owned(),
        }
    }

    /// Returns the conclusive results before this run, oldest first. Returns none once the request
    /// has read them for enough series.
    async fn older(&mut self, run: &Run, branch: &str) -> Result<Vec<Occurrence>> {
        if self.series_with_older_runs == MAX_SERIES_WITH_OLDER_RUNS {
            return Ok(Vec::new());
        }
        self.series_with_older_runs += 1;

        let earlier = self.gaps.project.timeline.runs_before(run, branch);
        let with_results = earlier.filter(|run| !run.pruned);
        let runs: Vec<_> = with_results.take(OLDER_RUNS).cloned().collect();
        let mut older = occurrences(&self.gaps.results, &runs, self.test).await?;
        older.retain(Occurrence::is_conclusive);
        Ok(older)
    }

    /// Returns the test's entry in the ledger, if it is a gap in this series.
    async fn ledger_entry(&self, shown: &ShownSeries) -> Result<Option<GapEntry>> {
        let mut with_gap = self.with_gap.iter();
        let Some(sources) = with_gap.find(|sources| shown.has(&sources.pairing.target)) else {
            return Ok(None);
        };
        let Some(gap) = sources.explained.find(self.test) else {
            return Ok(None);
        };
        let details = self.gaps.details(sources, vec![self.test]).await?;
        Ok(Some(GapEntry::new(gap, sources, &details)))
    }
}

/// Returns true if there are results, and all are the same kind of failure.
fn fails_throughout(results: &[&Occurrence]) -> bool {
    let mut statuses = results.iter().map(|occurrence| occurrence.result.status);
    statuses.all_equal_value().is_ok_and(Status::is_failure)
}

/// Returns the latest two neighbours whose statuses differ.
fn last_change(oldest_first: &[&Occurrence]) -> Option<LastChange> {
    let mut newest_pairs_first = oldest_first.iter().rev().tuple_windows();
    let (after, before) =
        newest_pairs_first.find(|(after, before)| after.result.status != before.result.status)?;
    Some(LastChange {
        was: before.result.status,
        from: before.run.clone(),
        to: after.run.clone(),
    })
}

/// Returns the names in result files that renames turn into this test's.
fn other_spellings(catalog: &RenamedCatalog, test: RenamedId) -> Vec<TestName> {
    let renamed = catalog.test(test);
    let stored_ids = catalog.stored_ids(test).into_iter();
    stored_ids
        .map(|id| catalog.stored.test(id))
        .filter(|written| *written != renamed)
        .map(TestName::from)
        .collect()
}

/// Returns the reasons of those rules that choose this test by its name.
fn rules_naming(
    project: &ProjectState,
    rules: &[Rule],
    catalog: &RenamedCatalog,
    test: RenamedId,
) -> Vec<Why> {
    let test = catalog.test(test);
    let mut reasons = Vec::new();
    for rule in rules {
        let selector = &rule.selector;
        if selector.names_tests()
            && selector.matches_group(test.group)
            && selector.matches_name(test.name)
        {
            reasons.push(Why::of_rule(rule, project.rules()));
        }
    }
    reasons
}

/// Returns the tests that differ from this one only in their parameters.
async fn other_parameter_sets(
    gaps: &Gaps,
    test: RenamedId,
    platforms: &[Platform],
) -> Result<Top<TestWithStatuses>> {
    let catalog = gaps.results.catalog().await?;
    let find = move || Family::members(&catalog.names, &[test]).concat();
    let mut family = gaps.service.compute(find).await?;
    family.retain(|&member| member != test);

    let page = Paging::first(MAX_PARAMETER_SETS).of(&family, |member| *member);
    Ok(with_statuses(&gaps.results, page, platforms).await?.into())
}

/// Returns the test's result in each run, oldest first.
async fn occurrences(
    results: &StoredResults,
    runs: &[Arc<Run>],
    test: RenamedId,
) -> Result<Vec<Occurrence>> {
    let by_run = results.as_compared(runs, &[test], Depth::Outcomes).await?;
    let position = Position::at(0);
    let outcomes: Vec<_> = by_run
        .iter()
        .map(|results| (results.get(position), RunResult::of(results, position)))
        .collect();
    let message_keys = outcomes.iter().map(|(outcome, _)| outcome.message);
    let messages = results.messages(message_keys.collect()).await?;

    let timeline = &results.project.timeline;
    let with_runs = runs.iter().zip(outcomes);
    let mut occurrences = Vec::with_capacity(runs.len());
    for (run, (outcome, for_flakiness)) in with_runs.sorted_by_key(|(run, _)| run.order()) {
        occurrences.push(Occurrence {
            run: run.as_ref().into(),
            result: TestResult::new(outcome, &messages),
            complete: timeline.is_complete(run, Role::Target),
            for_flakiness,
        });
    }
    Ok(occurrences)
}

/// Returns the test's result in one run, with its detail text and its job.
async fn in_full(
    results: &StoredResults,
    occurrence: &Occurrence,
    stored_ids: &[StoredId],
) -> Result<FullOccurrence> {
    let project = &results.project;
    let run = project.run(occurrence.run.run)?;
    let uploads = &run.tags.uploads;
    let mut db = results.service.connection().await?;
    let parts =
        store::results::load_for_tests(&mut db, uploads, stored_ids, Depth::Details).await?;
    drop(db);

    let mut decoder = block::Decoder::new()?;
    let merged = store::results::merge_only(&Vec::from_iter(&parts), stored_ids, &mut decoder)?;
    let spellings = results
        .resolve_disagreements(run, stored_ids, merged)
        .await?;
    let deciding = (0..stored_ids.len())
        .map(Position::at)
        .find(|&position| spellings.get(position).status == occurrence.result.status);
    let origin = deciding.and_then(|position| spellings.origin(position));

    // Every part is searched, since a flaky pass shows the failure that came before it, and a log
    // may hold what the XML lacks. The last attempt's longest text is shown.
    let mut texts = Vec::new();
    if occurrence.result.status.is_failure() || occurrence.result.flaky {
        for (part, &test) in parts.iter().cartesian_product(stored_ids) {
            if let Some(text) = block::detail(&part.blocks[0], test)? {
                texts.push((part.info.key.attempt, text));
            }
        }
    }
    let best_text = texts
        .into_iter()
        .max_by_key(|(attempt, text)| (*attempt, text.len()));

    let repository = project.settings.repository.as_deref();
    Ok(FullOccurrence {
        occurrence: occurrence.clone(),
        detail: best_text.map(|(_, text)| text),
        slot: origin.map(|part| part.key.slot.clone()),
        job_url: origin.and_then(|part| job_url(&part.findings, repository)),
    })
}
