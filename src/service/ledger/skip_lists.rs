//! The skip lists that were pushed to a project.

use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use time::Date;
use utoipa::{IntoParams, ToSchema};

use crate::formats::input::Input;
use crate::formats::skips::SkipList;
use crate::formats::{fields, skips, text};
use crate::parity::history::flakiness::Records;
use crate::parity::ledger::annotations::{PushedList, covers_platform};
use crate::parity::ledger::skip_lists::gone::absent_tests;
use crate::parity::ledger::skip_lists::verdicts::{Judge, ListVerdicts};
use crate::parity::ledger::skip_lists::{
    EntryFilter, Listing, SkipEntry, SkipIndex, unmapped_words,
};
use crate::parity::{Pair, Pairing, Platform, RenamedId, Results, Run, Status, Timeline};
use crate::report::admin::Scope;
use crate::report::ledger::ListInfo;
use crate::service::{Access, Error, History, Page, Paging, ProjectState, Result};
use crate::store;

/// How many of a baseline's earlier runs are searched for the tests that it no longer reports.
const MAX_EARLIER_RUNS: usize = 64;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListPush {
    /// A glob that narrows the list to some platforms. May be repeated.
    #[serde(default)]
    #[param(required = false)]
    pub platform: Vec<String>,
    /// For an old revision of the list, the day on which it was current. Default: today.
    pub date: Option<Date>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListCheck {
    /// A glob for the platforms that use the list. May be repeated.
    #[serde(default)]
    #[param(required = false)]
    pub platform: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ListEntry {
    #[serde(flatten)]
    pub entry: Listing,
    pub first_seen: Date,
    /// The project's platforms that it applies to.
    pub applies_to: Vec<Platform>,
}

/// Parses the files of one list, unless they are larger together than a list may be.
fn parse(inputs: Vec<Input>) -> Result<SkipList> {
    let mut files = Vec::new();
    let mut bytes_left = skips::MAX_BYTES;
    for input in inputs {
        let bytes = input.content.read(bytes_left + 1).map_err(Error::scratch)?;
        if bytes.len() as u64 > bytes_left {
            let limit_mib = skips::MAX_BYTES / (1024 * 1024);
            return Err(Error::TooLarge(format!(
                "a skip list may have {limit_mib} MiB"
            )));
        }
        bytes_left -= bytes.len() as u64;
        files.push((text::name(&input.name).into_owned(), bytes));
    }
    skips::read(&files).map_err(|error| Error::Unusable(error.to_string()))
}

fn info(project: &ProjectState, list: &PushedList) -> ListInfo {
    ListInfo {
        name: list.name.clone(),
        entry_count: list.entries.len(),
        platforms: list.platforms.clone(),
        pushed: list.pushed.clone(),
        warnings: list.warnings.clone(),
        unmapped: unmapped_words(&list.entries, &project.active_platforms(), project.rules()),
    }
}

pub fn list(project: &ProjectState, paging: Paging) -> Page<ListInfo> {
    paging.of(&project.annotations.lists, |(list, _)| info(project, list))
}

fn find<'a>(project: &'a ProjectState, name: &str) -> Result<&'a PushedList> {
    let mut lists = project.annotations.lists.iter().map(|(list, _)| list);
    lists
        .find(|list| list.name == name)
        .ok_or_else(|| Error::NotFound(format!("{} has no skip list `{name}`", project.name)))
}

/// Lists the entries of one list that the filter chooses.
pub fn entries(
    project: &ProjectState,
    name: &str,
    mut filter: EntryFilter,
    paging: Paging,
) -> Result<Page<ListEntry>> {
    let list = find(project, name)?;
    let rules = project.rules();
    if let Some(name) = &filter.platform {
        let platform = project.platform(name)?;
        if !covers_platform(&list.platforms, Some(&platform)) {
            return Ok(paging.page_of(Vec::new(), 0));
        }
        filter.platform = Some(platform);
    }

    let mut platforms = project.active_platforms();
    platforms.retain(|platform| covers_platform(&list.platforms, Some(platform)));
    let chosen = (list.entries.iter().zip(&list.first_seen))
        .filter(|(entry, _)| filter.matches(entry, rules))
        .collect_vec();
    Ok(paging.of(&chosen, |&(entry, &first_seen)| {
        let mut applies_to = platforms.clone();
        applies_to.retain(|platform| entry.applies_to(Some(platform), rules));
        ListEntry {
            entry: entry.listing.clone(),
            first_seen,
            applies_to,
        }
    }))
}

/// One series' latest complete comparison, by which a list's entries are judged.
struct LatestResults {
    pairing: Pairing,
    pair: Pair,
    /// The target's results under the names in its reports, which a list uses too.
    before_renames: Results,
    flakiness: Arc<Records>,
}

/// A list that is being checked.
struct IndexedList {
    entries: Vec<SkipEntry>,
    index: SkipIndex,
}

/// Judges each entry of a list by the latest complete comparisons. Nothing is stored.
pub async fn check(access: &Access, check: ListCheck, inputs: Vec<Input>) -> Result<ListVerdicts> {
    let project = Arc::clone(&access.project);
    let globs = fields::platform_globs(&check.platform)?;
    let history = History::new(access);

    let mut by_platform = Vec::new();
    for platform in project.targets() {
        if covers_platform(&globs, Some(&platform)) {
            let latest = latest_results(&history, &platform).await?;
            by_platform.push((platform, latest));
        }
    }
    if by_platform.is_empty() {
        return Err(Error::Unusable(format!(
            "{} has no such platform with results",
            project.name
        )));
    }

    let list = access.service.compute(move || parse(inputs)).await??;
    let all_series = by_platform
        .iter()
        .flat_map(|(_, all_series)| all_series)
        .collect_vec();
    let pairs = all_series
        .iter()
        .map(|series| series.pair.clone())
        .collect_vec();
    let find_absent = move || {
        let index = SkipIndex::new(&list.entries);
        let absent = absent_tests(&[&index], &pairs.iter().collect_vec());
        (
            IndexedList {
                entries: list.entries,
                index,
            },
            absent,
        )
    };
    let (list, absent) = access.service.compute(find_absent).await?;
    let pairings = all_series
        .iter()
        .map(|series| &series.pairing)
        .collect_vec();
    let deleted = reported_by_earlier_baselines(&history, &pairings, &absent).await?;

    let judge = move || judge_entries(&project, &list, &by_platform, &deleted);
    access.service.compute(judge).await
}

/// Returns those of `tests` that an earlier run of one of the comparisons' baselines has.
pub(super) async fn reported_by_earlier_baselines(
    history: &History,
    latest: &[&Pairing],
    tests: &[RenamedId],
) -> Result<HashSet<RenamedId>> {
    let mut reported = HashSet::default();
    if tests.is_empty() {
        return Ok(reported);
    }

    let runs = earlier_baseline_runs(&history.project.timeline, latest);
    for statuses in history.results.statuses(&runs, tests).await? {
        for (&test, (status, _)) in tests.iter().zip(statuses) {
            if status != Status::Missed {
                reported.insert(test);
            }
        }
    }
    Ok(reported)
}

/// Returns the baselines' earlier runs on the default branch that still have their results.
///
/// Of a long history it returns an even sample. A test that falls between the samples is not known
/// to be deleted, and so its entry stays.
fn earlier_baseline_runs(timeline: &Timeline, latest: &[&Pairing]) -> Vec<Arc<Run>> {
    let baselines = latest.iter().map(|pairing| &pairing.baseline);
    let runs = baselines
        .flat_map(|baseline| timeline.runs_before(baseline, &timeline.default_branch))
        .filter(|run| !run.pruned)
        .unique_by(|run| run.id)
        .collect_vec();
    let step = runs.len().div_ceil(MAX_EARLIER_RUNS).max(1);
    runs.into_iter().step_by(step).cloned().collect()
}

async fn latest_results(history: &History, platform: &Platform) -> Result<Vec<LatestResults>> {
    let mut latest = Vec::new();
    for pairing in history.latest_of(platform).await? {
        let target = &pairing.target;
        latest.push(LatestResults {
            pair: history.comparisons.pair(&pairing).await?,
            before_renames: history.results.unrenamed(target).await?,
            flakiness: history.latest_records(platform, &target.series).await?,
            pairing,
        });
    }
    Ok(latest)
}

fn judge_entries(
    project: &ProjectState,
    list: &IndexedList,
    by_platform: &[(Platform, Vec<LatestResults>)],
    deleted: &HashSet<RenamedId>,
) -> ListVerdicts {
    let every_series = by_platform.iter().flat_map(|(_, all_series)| all_series);
    let pairs = every_series.map(|series| &series.pair).collect_vec();
    let mut judge = Judge::new(&list.entries, &list.index, project.rules(), &pairs, deleted);
    for (platform, all_series) in by_platform {
        let lacks_a_series = all_series.len() < project.timeline.series_of(platform).len();
        if lacks_a_series {
            judge.add_without_results(platform);
        }
        for series in all_series {
            let is_flaky = |test| {
                series
                    .flakiness
                    .get(&test)
                    .is_some_and(|record| record.flaky)
            };
            judge.add(
                Some(platform),
                &series.pair,
                &series.before_renames,
                is_flaky,
            );
        }
    }
    judge.finish()
}

/// Adds a list, or replaces the one of that name.
pub async fn push(
    access: &Access,
    name: &str,
    push: ListPush,
    inputs: Vec<Input>,
) -> Result<ListInfo> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let name = fields::slug("name", name)?;
    let platforms = fields::platform_globs(&push.platform)?;
    let day = push.date.unwrap_or(project.today).min(project.today);
    let parsed = access.service.compute(move || parse(inputs)).await??;

    let mut transaction = writer.begin().await?;
    store::annotations::touch(&mut transaction, project.id).await?;
    let earlier_lists = store::annotations::lists(&mut transaction, project.id).await?;
    let list = PushedList {
        name,
        platforms,
        first_seen: first_seen_days(&parsed.entries, &earlier_lists, day),
        entries: parsed.entries,
        warnings: parsed.warnings,
        pushed: writer.stamp(None)?,
    };
    store::annotations::put_list(&mut transaction, project.id, &list).await?;

    let after = writer.commit(transaction).await?;
    Ok(info(&after.project, &list))
}

/// Returns, for each entry, the first day on which any list had it. A new entry gets `day`.
fn first_seen_days(entries: &[SkipEntry], earlier_lists: &[PushedList], day: Date) -> Vec<Date> {
    let earliest_days = earlier_lists
        .iter()
        .flat_map(|list| list.entries.iter().zip(&list.first_seen))
        .map(|(entry, &day)| (&*entry.test, day))
        .into_grouping_map()
        .min();
    entries
        .iter()
        .map(|entry| match earliest_days.get(&*entry.test) {
            Some(&earliest) => earliest.min(day),
            None => day,
        })
        .collect()
}

pub async fn remove(access: &Access, name: &str) -> Result<ListInfo> {
    let writer = access.require(Scope::Edit)?;
    if let Some((_, removed)) = writer.earlier().await? {
        return Ok(removed);
    }
    let project = &access.project;
    let removed = info(project, find(project, name)?);

    let mut transaction = writer.begin().await?;
    store::annotations::touch(&mut transaction, project.id).await?;
    store::annotations::remove_list(&mut transaction, project.id, name).await?;
    writer.commit_with(transaction, &removed).await?;
    Ok(removed)
}
