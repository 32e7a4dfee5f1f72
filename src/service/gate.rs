//! Gathers what the gate's verdict depends on.

use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;

use super::compare::choose::{self, PairQuery};
use super::compare::run_name::RunName;
use super::{Error, Gaps, ProjectState, Result, Wait};
use crate::parity::display::short_commit;
use crate::parity::gate::{self, Thresholds};
use crate::parity::history::series::title;
use crate::parity::{Pairing, Platform, Run, Status};
use crate::report::Top;
use crate::report::gate::{Gate, LISTED};
use crate::report::ledger::GapEntry;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct GateQuery {
    /// May be repeated, and then all must pass.
    #[serde(default)]
    #[param(required = false)]
    pub platform: Vec<Platform>,
    /// Such as `python=3.12`. By default, each series with a run of the commit must pass.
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
    /// The merge base; the one that the run was uploaded with unless given.
    pub base_commit: Option<String>,
    /// Fails below this parity, in percent.
    #[param(minimum = 0, maximum = 100)]
    pub min_parity: Option<f64>,
    /// Lets new gaps pass without a reason.
    pub allow_unexplained: Option<bool>,
    /// Fails if a test that passed in the reference run is a gap, whatever explains it.
    pub strict: Option<bool>,
}

/// A verdict for each platform and series that the query names.
pub async fn judge(gaps: &Gaps, query: &GateQuery) -> Result<Vec<Gate>> {
    if query
        .min_parity
        .is_some_and(|least| !(0.0..=100.0).contains(&least))
    {
        return Err(Error::Invalid(
            "`min_parity` must be between 0 and 100".into(),
        ));
    }
    if query.commit.is_none() && query.build.is_none() && query.target.is_none() {
        return Err(Error::Invalid(
            "name the run to judge with `commit`, `build` or `target`".into(),
        ));
    }
    let gaps = &gaps.waiting(Wait::No);
    let GateQuery {
        series,
        commit,
        build,
        branch,
        baseline,
        target,
        ..
    } = query.clone();
    let run = PairQuery {
        platform: None,
        series,
        commit,
        build,
        branch,
        baseline,
        target,
    };
    let known = query
        .platform
        .iter()
        .map(|name| gaps.project.platform(name).unwrap_or(name.clone()));
    let platforms = known
        .unique()
        .map(Some)
        .pad_using(1, |_| None)
        .collect_vec();
    let mut gates = Vec::new();
    for platform in platforms {
        for run in choose::each_series(
            &gaps.project,
            &PairQuery {
                platform,
                ..run.clone()
            },
        ) {
            gates.push(judge_run(gaps, &run, query).await?);
        }
    }
    Ok(gates)
}

async fn judge_run(gaps: &Gaps, run: &PairQuery, query: &GateQuery) -> Result<Gate> {
    let Gaps {
        project,
        results,
        comparisons,
        ..
    } = gaps;
    let timeline = &project.timeline;
    if let Some(baseline) = run
        .platform
        .as_ref()
        .filter(|name| !project.is_target(name) && run.baseline.is_none())
    {
        return Err(Error::Invalid(format!(
            "{baseline} is the baseline; the gate judges the other platforms"
        )));
    }
    let pairing = match choose::pairing(project, run) {
        // A job that never uploaded must not let a commit through.
        Err(Error::NotFound(why)) => {
            return Ok(Gate {
                platform: run.platform.clone(),
                series: run.series.clone(),
                ..Gate::waiting(why)
            });
        }
        pairing => pairing?,
    };
    let target = &pairing.target;
    let sources = gaps.sources(&pairing).await?;
    let base = query.base_commit.as_ref();
    let reference = comparisons
        .first_complete(gate::references(timeline, target, base).into_iter())
        .await?;
    let old_gaps = match &reference {
        Some(reference) => Some(
            comparisons
                .scored(reference)
                .await?
                .breakdown
                .old_gaps(&sources.catalog),
        ),
        None => None,
    };
    let is_strict = query.strict == Some(true);
    let in_reference = match reference
        .as_ref()
        .filter(|reference| is_strict && !reference.target.pruned)
    {
        Some(reference) => Some(results.of_run(&reference.target).await?.results),
        None => None,
    };

    let mut comparison = comparisons.compare(&pairing).await?;
    let names_build = run
        .build
        .as_ref()
        .is_some_and(|build| target.pull_request() != Some(build));
    let mut awaited = Vec::new();
    if run.target.is_none() && !names_build {
        comparison.warnings.extend(timeline.other_builds(target));
        awaited.extend(
            absent_series(project, target, reference.as_ref())
                .into_iter()
                .filter(|_| query.series.is_none()),
        );
    }
    comparison.warnings.extend(
        awaited
            .iter()
            .map(|name| format!("{name} has no run of this commit, and was not judged")),
    );
    if let Some(base) = base.filter(|base| {
        reference
            .as_ref()
            .is_none_or(|reference| !reference.target.is_at(base))
    }) {
        comparison.warnings.push(format!(
            "the base commit {} has no complete run",
            short_commit(base)
        ));
    }
    if let Some(other) = reference
        .as_ref()
        .map(|reference| &reference.target.series)
        .filter(|other| **other != target.series)
    {
        let own = &target.series;
        comparison.warnings.push(format!(
            "the default branch has no series {own}, so the reference is of {other}"
        ));
    }
    let is_new = |test| old_gaps.as_ref().is_some_and(|old| !old.contains(&test));
    // Of a pruned reference only the gaps are known.
    let is_regression = |test| {
        is_strict
            && in_reference
                .as_ref()
                .map_or(is_new(test), |run| run.get(test).passed())
    };
    let thresholds = Thresholds {
        min_parity: query.min_parity,
        allow_unexplained: query.allow_unexplained == Some(true),
    };
    let total = sources.scored.scores.total();
    let verdict = gate::judge(
        &comparison.incomplete_because,
        &total,
        &sources.explained,
        is_new,
        is_regression,
        thresholds,
    );
    let lists = [
        &verdict.new_unexplained,
        &verdict.new_explained,
        &verdict.expired,
        &verdict.regressions,
    ];
    let details = gaps
        .details(
            &sources,
            lists
                .into_iter()
                .flat_map(|list| list.iter().take(LISTED))
                .map(|gap| gap.test)
                .collect(),
        )
        .await?;
    let closed = old_gaps
        .iter()
        .flatten()
        .copied()
        .filter(|&test| sources.explained.find(test).is_none())
        .collect_vec();
    let now = results
        .statuses(
            std::slice::from_ref(target),
            if target.pruned { &[] } else { &closed },
        )
        .await?;
    let passing = closed
        .iter()
        .zip(&now[0])
        .filter(|(_, (status, _))| *status == Status::Passed);
    let fixed = passing
        .map(|(&test, _)| sources.catalog.test(test))
        .sorted()
        .collect_vec();
    let gate = Gate::new(comparison, verdict, |gap| {
        GapEntry::new(gap, &sources, &details)
    });
    Ok(Gate {
        platform: Some(target.platform.clone()),
        series: target.series.name(),
        fixed: Top::of(&fixed, LISTED, |&test| test.into()),
        settled: gate.settled
            && awaited.is_empty()
            && !gate::expects_baseline(timeline, &pairing, reference.as_ref()),
        reference: reference.map(|reference| (&*reference.target).into()),
        ..gate
    })
}

/// The series that ran the reference's commit, and have not run this one. A pull request may run fewer on purpose.
fn absent_series(project: &ProjectState, run: &Run, reference: Option<&Pairing>) -> Vec<String> {
    let series_at = |commit| {
        project
            .timeline
            .runs_at(&run.platform, commit)
            .map(|other| &other.series)
    };
    let usual = reference
        .filter(|_| !run.is_pull_request())
        .into_iter()
        .flat_map(|one| series_at(&one.target.commit));
    let absent = usual
        .unique()
        .filter(|series| !series_at(&run.commit).contains(series));
    absent
        .map(|series| title(&run.platform, series.name().as_deref()))
        .collect()
}
