//! Chooses the runs of a new release, and checks that each is fit to be frozen.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::parity::display::{first_few, short_commit};
use crate::parity::history::series::title;
use crate::parity::{Pairing, Platform, Run, RunId, Timeline};
use crate::report::Comparison;
use crate::report::releases::NewRelease;
use crate::service::compare::choose;
use crate::service::{Comparisons, Error, ProjectState, Result};

const MAX_PLATFORMS_IN_MESSAGE: usize = 10;

#[derive(Clone)]
pub(super) struct ChosenRuns {
    /// Sorted by platform and series.
    pub pairings: Vec<Pairing>,
    /// The target runs that the request named by their ids.
    pub named_by_id: Vec<RunId>,
    /// The platforms that have no run of the commit.
    pub without_a_run: Vec<Platform>,
}

/// Why a comparison cannot go into a release.
enum Objection {
    Partial,
    Incomplete,
    /// A side ran another commit than the release's.
    Unaligned,
}

/// Returns the runs that the request asks for, or says why no release can be made of them.
pub(super) async fn choose_runs(
    comparisons: &Comparisons,
    request: &NewRelease,
    commit: &str,
) -> Result<ChosenRuns> {
    let chosen = find_runs(&comparisons.project, request, commit)?;

    let mut reasons = Vec::new();
    let mut are_all_unaligned = true;
    for pairing in &chosen.pairings {
        let comparison = comparisons.compare(pairing).await?;
        let objection = match objection_to(pairing, &comparison, commit) {
            None => continue,
            Some(Objection::Unaligned) if request.allow_unaligned => continue,
            Some(objection) => objection,
        };
        are_all_unaligned &= matches!(objection, Objection::Unaligned);
        reasons.push(describe(&objection, pairing, &comparison, commit));
    }
    if reasons.is_empty() {
        return Ok(chosen);
    }

    let error = Error::Unusable(format!("no release was made: {}", reasons.join("; ")));
    if are_all_unaligned {
        return Err(error.avoided_by("allow_unaligned"));
    }
    Err(error)
}

fn find_runs(project: &ProjectState, request: &NewRelease, commit: &str) -> Result<ChosenRuns> {
    // A release holds one run of each platform and series.
    let key_of = |run: &Run| (run.platform.clone(), run.series.clone());
    let mut runs = BTreeMap::new();
    for &id in &request.runs {
        let run = project.run(id)?;
        if runs.insert(key_of(run), run).is_some() {
            let name = title(&run.platform, run.series.name().as_deref());
            return Err(Error::Unusable(format!(
                "two of the chosen runs are of {name}"
            )));
        }
    }

    let takes_all_platforms = request.platforms.is_empty() && request.runs.is_empty();
    let platforms = if takes_all_platforms {
        project.targets()
    } else {
        let names = request.platforms.iter();
        names.map(|name| project.platform(name)).try_collect()?
    };
    let mut without_a_run = Vec::new();
    for platform in platforms {
        for run in runs_of_commit(&project.timeline, &platform, commit) {
            runs.entry(key_of(run)).or_insert(run);
        }
        if !runs.values().any(|run| run.platform == platform) {
            without_a_run.push(platform);
        }
    }

    let lacks_a_named_platform = !takes_all_platforms && !without_a_run.is_empty();
    if runs.is_empty() || lacks_a_named_platform {
        return Err(no_run_of(commit, &without_a_run));
    }

    let mut pairings = Vec::new();
    for run in runs.into_values() {
        let pairing = choose::own_pairing(project, run);
        pairings.push(pairing.map_err(|error| Error::Unusable(error.to_string()))?);
    }
    Ok(ChosenRuns {
        pairings,
        named_by_id: request.runs.clone(),
        without_a_run,
    })
}

fn no_run_of(commit: &str, platforms: &[Platform]) -> Error {
    let platforms = if platforms.is_empty() {
        "any platform".into()
    } else {
        first_few(platforms, MAX_PLATFORMS_IN_MESSAGE)
    };
    Error::Unusable(format!(
        "there is no run of commit {} for {platforms}",
        short_commit(commit)
    ))
}

/// The kinds of run that a commit may have, from the least to the most fit for a release.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fitness {
    PartialOfPullRequest,
    Partial,
    OfPullRequest,
    Whole,
}

fn fitness(run: &Run) -> Fitness {
    match (run.tags.partial, run.is_pull_request()) {
        (true, true) => Fitness::PartialOfPullRequest,
        (true, false) => Fitness::Partial,
        (false, true) => Fitness::OfPullRequest,
        (false, false) => Fitness::Whole,
    }
}

/// Returns each series' last run, among the platform's fittest runs of the commit.
fn runs_of_commit<'a>(
    timeline: &'a Timeline,
    platform: &Platform,
    commit: &str,
) -> Vec<&'a Arc<Run>> {
    let fittest_runs = timeline
        .runs_at(platform, commit)
        .max_set_by_key(|run| fitness(run));

    let mut last_by_series = BTreeMap::new();
    for run in fittest_runs {
        last_by_series.insert(&run.series, run);
    }
    last_by_series.into_values().collect()
}

fn objection_to(pairing: &Pairing, comparison: &Comparison, commit: &str) -> Option<Objection> {
    if pairing.target.tags.partial || pairing.baseline.tags.partial {
        Some(Objection::Partial)
    } else if !comparison.complete {
        Some(Objection::Incomplete)
    } else if !comparison.aligned || !pairing.target.is_at(commit) {
        Some(Objection::Unaligned)
    } else {
        None
    }
}

fn describe(
    objection: &Objection,
    pairing: &Pairing,
    comparison: &Comparison,
    commit: &str,
) -> String {
    let Pairing { baseline, target } = pairing;
    let state = match objection {
        Objection::Partial if target.tags.partial => "partial".into(),
        Objection::Partial => format!("paired with the partial baseline run {}", baseline.id),
        Objection::Incomplete => {
            format!("incomplete ({})", comparison.incomplete_because.join("; "))
        }
        Objection::Unaligned => format!(
            "unaligned: the release is of {}, the run of {} and its baseline of {}; \
             `allow_unaligned` takes it anyway",
            short_commit(commit),
            short_commit(&target.commit),
            short_commit(&baseline.commit),
        ),
    };
    format!("run {} of {} is {state}", target.id, target.platform)
}
