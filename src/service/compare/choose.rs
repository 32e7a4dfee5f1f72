//! Finds the two runs that a request names.

use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;

use super::run_name::RunName;
use crate::parity::display::{first_few, short_commit};
use crate::parity::history::series::title;
use crate::parity::{Pairing, Platform, Run, RunId};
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
    /// The default branch unless given.
    pub branch: Option<String>,
    /// Any run's name; the target's own baseline run unless given.
    #[param(value_type = Option<String>)]
    pub baseline: Option<RunName>,
    /// Any run's name: its id or, on `platform`, a release, a commit, a date or a label.
    #[param(value_type = Option<String>)]
    pub target: Option<RunName>,
}

pub fn pairing(project: &ProjectState, query: &PairQuery) -> Result<Pairing> {
    let target = target_run(project, query)?;
    let Some(name) = &query.baseline else {
        return own_pairing(project, &target);
    };
    let own = project.timeline.pair(&target).map(|own| own.baseline);
    let side = own.as_ref().unwrap_or(&target);
    let baseline = name.find(project, Some(&side.platform), side.series.name().as_deref())?;
    Ok(Pairing {
        baseline: Arc::clone(baseline),
        target,
    })
}

/// The query once for each series that it could mean: those with a run of its commit or build, else those that still run.
pub fn each_series(project: &ProjectState, query: &PairQuery) -> Vec<PairQuery> {
    let platform = query
        .platform
        .as_ref()
        .and_then(|name| project.platform(name).ok());
    let Some(platform) = platform.filter(|_| query.series.is_none()) else {
        return vec![query.clone()];
    };
    let timeline = &project.timeline;
    let all = match (&query.commit, &query.build) {
        (None, None) => timeline.running_series(
            &platform,
            project.branch_or_default(query.branch.as_deref()),
        ),
        (commit, build) => {
            let runs = timeline
                .runs_of(&platform)
                .iter()
                .filter(|run| is_of_build(run, build.as_deref()));
            let newest = runs.clone().next_back().map(|run| run.commit.as_str());
            let commit = commit
                .as_deref()
                .map(str::trim)
                .or(newest)
                .unwrap_or_default();
            runs.filter(|run| run.is_at(commit))
                .map(|run| run.series.clone())
                .sorted()
                .dedup()
                .collect()
        }
    };
    match all.len() {
        0 | 1 => vec![query.clone()],
        _ => all
            .iter()
            .map(|series| PairQuery {
                series: series.name(),
                ..query.clone()
            })
            .collect(),
    }
}

/// `pr/N` names every build of that pull request.
fn is_of_build(run: &Run, build: Option<&str>) -> bool {
    build.is_none_or(|build| run.build == build || run.pull_request() == Some(build))
}

/// The run that the query names, if it has nothing to be compared with.
pub fn unpaired_run(project: &ProjectState, query: &PairQuery) -> Option<RunId> {
    let runs: Vec<_> = each_series(project, query)
        .iter()
        .filter_map(|one| target_run(project, one).ok())
        .collect();
    let is_alone =
        query.baseline.is_none() && runs.iter().all(|run| project.timeline.pair(run).is_none());
    runs.first().filter(|_| is_alone).map(|run| run.id)
}

/// The run with the baseline run that the timeline chooses for it.
pub fn own_pairing(project: &ProjectState, target: &Arc<Run>) -> Result<Pairing> {
    project.timeline.pair(target).ok_or_else(|| {
        let platform = &target.platform;
        let of_baseline = || {
            format!(
                "{platform} is the baseline; compare another platform with it, or give two run ids"
            )
        };
        Error::NotFound(
            project
                .timeline
                .why_unpaired(target)
                .unwrap_or_else(of_baseline),
        )
    })
}

fn target_run(project: &ProjectState, query: &PairQuery) -> Result<Arc<Run>> {
    let invalid = |why: &str| Err(Error::Invalid(why.into()));
    let platform = match (&query.target, &query.platform) {
        (Some(name), platform)
            if query.commit.is_none()
                && query.build.is_none()
                && (platform.is_none() || name.id(project).is_none()) =>
        {
            return name
                .find(project, platform.as_ref(), query.series.as_deref())
                .cloned();
        }
        (Some(_), _) => {
            return invalid(
                "`target` names a run by itself; leave out `platform`, `commit` and `build`",
            );
        }
        (None, Some(name)) => project.platform(name)?,
        (None, None) => {
            return invalid("give a `platform`, or the `baseline` and `target` run ids");
        }
    };
    let build = query.build.as_deref();
    let branch = project.branch_or_default(query.branch.as_deref());
    let series = query
        .series
        .as_deref()
        .map(|name| project.series(&platform, name))
        .transpose()?;
    let timeline = &project.timeline;
    let runs = series
        .as_ref()
        .map_or(timeline.runs_of(&platform), |series| {
            timeline.runs_of_series(&platform, series)
        });
    let build = build
        .map(|build| full_build_name(runs, query.commit.as_deref(), build))
        .transpose()?;
    let found = match (&query.commit, build) {
        (Some(commit), _) => timeline.run_at(&platform, commit.trim(), |run| {
            build.is_none_or(|build| run.build == build)
                && series.as_ref().is_none_or(|series| run.series == *series)
        }),
        (None, Some(build)) => runs.iter().rfind(|run| run.build == build),
        (None, None) => runs.iter().rfind(|run| run.is_on(branch)),
    };
    found.cloned().ok_or_else(|| {
        let place = query
            .commit
            .as_ref()
            .map_or(format!("on branch {branch}"), |commit| {
                format!("of commit {commit}")
            });
        let build = build
            .map(|build| format!(" with build {build}"))
            .unwrap_or_default();
        let newest = runs.last().map(|run| {
            format!(
                "; its newest is run {}, of commit {}",
                run.id,
                short_commit(&run.commit)
            )
        });
        let platform = title(&platform, query.series.as_deref());
        Error::NotFound(format!(
            "{platform} has no run {place}{build}{}",
            newest.unwrap_or_default()
        ))
    })
}

/// `pr/N` also names the pull request's only build, whatever its labels.
fn full_build_name<'a>(
    runs: &'a [Arc<Run>],
    commit: Option<&str>,
    build: &'a str,
) -> Result<&'a str> {
    let of_request = runs.iter().filter(|run| run.pull_request() == Some(build));
    let commit = commit
        .map(str::trim)
        .or(of_request.clone().next_back().map(|run| &*run.commit))
        .unwrap_or_default();
    let builds: Vec<_> = of_request
        .filter(|run| run.is_at(commit))
        .map(|run| run.build.as_str())
        .collect();
    match builds[..] {
        [only] => Ok(only),
        [_, _, ..] if !builds.contains(&build) => Err(Error::Invalid(format!(
            "{build} has several builds on {}; name one, or its labels: {}",
            runs[0].platform,
            first_few(builds, 10)
        ))),
        _ => Ok(build),
    }
}
