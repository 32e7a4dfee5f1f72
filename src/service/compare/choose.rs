//! Finds the two runs that a request names.

use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;

use super::run_name::RunName;
use crate::parity::display::{first_few, short_commit};
use crate::parity::history::series::title;
use crate::parity::{Pairing, Platform, Run, RunId, Series};
use crate::service::{Error, ProjectState, Result};

/// Either a platform, or the names of two runs.
#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PairQuery {
    /// Without `commit`: its newest run on the branch.
    pub platform: Option<Platform>,
    /// Such as `python=3.12`. By default, the one with the lowest parity.
    pub series: Option<String>,
    pub commit: Option<String>,
    pub build: Option<String>,
    /// Default: the project's default branch.
    pub branch: Option<String>,
    /// Any run's name. Default: the target's own baseline run.
    #[param(value_type = Option<String>)]
    pub baseline: Option<RunName>,
    /// Any run's name: its id or, on `platform`, a release, a commit, a date or a label.
    #[param(value_type = Option<String>)]
    pub target: Option<RunName>,
}

/// How many of a pull request's builds an error lists.
const BUILDS_LISTED: usize = 10;

/// Returns the two runs that the query names.
pub fn pairing(project: &ProjectState, query: &PairQuery) -> Result<Pairing> {
    let target = target_run(project, query)?;
    let Some(baseline_name) = &query.baseline else {
        return own_pairing(project, &target);
    };

    // The name is looked up in the series of the target's own baseline run, if it has one.
    let usual_baseline = match project.timeline.pair(&target) {
        Some(pairing) => pairing.baseline,
        None => Arc::clone(&target),
    };
    let series = usual_baseline.series.name();
    let baseline =
        baseline_name.find(project, Some(&usual_baseline.platform), series.as_deref())?;
    Ok(Pairing {
        baseline: Arc::clone(baseline),
        target,
    })
}

/// Returns a copy of the query for each series that it could mean, or else only the query itself.
pub fn each_series(project: &ProjectState, query: &PairQuery) -> Vec<PairQuery> {
    let candidates = possible_series(project, query);
    if candidates.len() <= 1 {
        return vec![query.clone()];
    }

    let mut queries = Vec::new();
    for series in candidates {
        queries.push(PairQuery {
            series: series.name(),
            ..query.clone()
        });
    }
    queries
}

/// Returns the series that have a run of the query's commit or build. If it names neither, returns
/// those that still run. Returns none if it names a series, or no known platform.
fn possible_series(project: &ProjectState, query: &PairQuery) -> Vec<Series> {
    let (Some(name), None) = (&query.platform, &query.series) else {
        return Vec::new();
    };
    let Ok(platform) = project.platform(name) else {
        return Vec::new();
    };
    let timeline = &project.timeline;
    if query.commit.is_none() && query.build.is_none() {
        let branch = project.branch_or_default(query.branch.as_deref());
        return timeline.running_series(&platform, branch);
    }

    let runs_of_build = timeline
        .runs_of(&platform)
        .iter()
        .filter(|run| is_of_build(run, query.build.as_deref()));
    let commit = given_or_newest_commit(query.commit.as_deref(), runs_of_build.clone());
    runs_of_build
        .filter(|run| run.is_at(commit))
        .map(|run| run.series.clone())
        .sorted()
        .dedup()
        .collect()
}

/// Returns true for any run if no build is given. `pr/N` names every build of that pull request.
fn is_of_build(run: &Run, build: Option<&str>) -> bool {
    build.is_none_or(|build| run.build == build || run.pull_request() == Some(build))
}

/// Returns the given commit, or else that of the newest run. It is empty if there is neither.
fn given_or_newest_commit<'a>(
    given: Option<&'a str>,
    mut oldest_first: impl DoubleEndedIterator<Item = &'a Arc<Run>>,
) -> &'a str {
    match given {
        Some(commit) => commit.trim(),
        None => oldest_first.next_back().map_or("", |run| &run.commit),
    }
}

/// Returns the run that the query names, if it has nothing to be compared with.
pub fn unpaired_run(project: &ProjectState, query: &PairQuery) -> Option<RunId> {
    if query.baseline.is_some() {
        return None;
    }
    let runs: Vec<_> = each_series(project, query)
        .iter()
        .filter_map(|series_query| target_run(project, series_query).ok())
        .collect();
    if runs.iter().any(|run| project.timeline.pair(run).is_some()) {
        return None;
    }
    runs.first().map(|run| run.id)
}

/// Pairs the run with the baseline run that the timeline chooses for it.
pub fn own_pairing(project: &ProjectState, target: &Arc<Run>) -> Result<Pairing> {
    if let Some(pairing) = project.timeline.pair(target) {
        return Ok(pairing);
    }
    let why = match project.timeline.why_unpaired(target) {
        Some(why) => why,
        None => format!(
            "{} is the baseline; compare another platform with it, or give two run ids",
            target.platform
        ),
    };
    Err(Error::NotFound(why))
}

/// Returns the target run that the query names, by `target` or by `platform`.
fn target_run(project: &ProjectState, query: &PairQuery) -> Result<Arc<Run>> {
    match (&query.target, &query.platform) {
        (Some(name), _) => named_run(project, query, name),
        (None, Some(name)) => run_of_platform(project, query, &project.platform(name)?),
        (None, None) => Err(Error::Invalid(
            "give a `platform`, or the `baseline` and `target` run ids".into(),
        )),
    }
}

/// Returns the run with this name, and refuses other parameters that could contradict it.
fn named_run(project: &ProjectState, query: &PairQuery, name: &RunName) -> Result<Arc<Run>> {
    let has_platform_and_id = query.platform.is_some() && name.id(project).is_some();
    if has_platform_and_id || query.commit.is_some() || query.build.is_some() {
        return Err(Error::Invalid(
            "`target` names a run by itself; leave out `platform`, `commit` and `build`".into(),
        ));
    }
    let run = name.find(project, query.platform.as_ref(), query.series.as_deref())?;
    Ok(Arc::clone(run))
}

/// Returns the platform's run of the query's commit or build, or else its newest on the branch.
fn run_of_platform(
    project: &ProjectState,
    query: &PairQuery,
    platform: &Platform,
) -> Result<Arc<Run>> {
    let timeline = &project.timeline;
    let branch = project.branch_or_default(query.branch.as_deref());
    let series = match &query.series {
        Some(name) => Some(project.series(platform, name)?),
        None => None,
    };
    let runs = match &series {
        Some(series) => timeline.runs_of_series(platform, series),
        None => timeline.runs_of(platform),
    };
    let build = match &query.build {
        Some(build) => Some(full_build_name(runs, query.commit.as_deref(), build)?),
        None => None,
    };

    let found = match (&query.commit, build) {
        (Some(commit), _) => timeline.run_at(platform, commit.trim(), |run| {
            build.is_none_or(|build| run.build == build)
                && series.as_ref().is_none_or(|series| run.series == *series)
        }),
        (None, Some(build)) => runs.iter().rfind(|run| run.build == build),
        (None, None) => runs.iter().rfind(|run| run.is_on(branch)),
    };
    if let Some(run) = found {
        return Ok(Arc::clone(run));
    }

    let name = title(platform, query.series.as_deref());
    let mut message = match &query.commit {
        Some(commit) => format!("{name} has no run of commit {commit}"),
        None => format!("{name} has no run on branch {branch}"),
    };
    if let Some(build) = build {
        message += &format!(" with build {build}");
    }
    if let Some(newest) = runs.last() {
        let commit = short_commit(&newest.commit);
        message += &format!("; its newest is run {}, of commit {commit}", newest.id);
    }
    Err(Error::NotFound(message))
}

/// Expands `pr/N` to the name of that pull request's only build, which may have labels in it.
/// Returns any other name as it is.
fn full_build_name<'a>(
    runs: &'a [Arc<Run>],
    commit: Option<&'a str>,
    build: &'a str,
) -> Result<&'a str> {
    let of_pull_request = runs.iter().filter(|run| run.pull_request() == Some(build));
    let commit = given_or_newest_commit(commit, of_pull_request.clone());
    let builds: Vec<_> = of_pull_request
        .filter(|run| run.is_at(commit))
        .map(|run| run.build.as_str())
        .collect();

    if let [only] = builds[..] {
        return Ok(only);
    }
    if builds.is_empty() || builds.contains(&build) {
        return Ok(build);
    }
    Err(Error::Invalid(format!(
        "{build} has several builds on {}; name one, or its labels: {}",
        runs[0].platform,
        first_few(builds, BUILDS_LISTED)
    )))
}
