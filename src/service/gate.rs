//! Gathers what the gate's verdict depends on.

use foldhash::HashSet;
use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;

use super::compare::choose::{self, PairQuery};
use super::compare::run_name::RunName;
use super::{Error, Gaps, ProjectState, Result, Wait};
use crate::parity::display::short_commit;
use crate::parity::gate::{self, Thresholds, Verdict};
use crate::parity::history::series::title;
use crate::parity::{GapSources, Pairing, Platform, RenamedId, Results, Run, Status, TestName};
use crate::report::Top;
use crate::report::gate::{Gate, MAX_LISTED};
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
    /// Default: the project's default branch.
    pub branch: Option<String>,
    /// Any run's name. Default: the target's own baseline run.
    #[param(value_type = Option<String>)]
    pub baseline: Option<RunName>,
    /// Any run's name: its id or, on `platform`, a release, a commit, a date or a label.
    #[param(value_type = Option<String>)]
    pub target: Option<RunName>,
    /// The merge base. Default: the one that the run was uploaded with.
    pub base_commit: Option<String>,
    /// Fails below this parity, in percent.
    #[param(minimum = 0, maximum = 100)]
    pub min_parity: Option<f64>,
    /// Lets new gaps pass without a reason.
    pub allow_unexplained: Option<bool>,
    /// Fails if a test that passed in the reference run is a gap, whatever explains it.
    pub strict: Option<bool>,
}

/// The earlier comparison that tells a run's new gaps from its old ones.
struct Reference {
    pairing: Pairing,
    old_gaps: HashSet<RenamedId>,
    /// Its target's results. Only a strict gate reads them, and a pruned run has none.
    results: Option<Results<RenamedId>>,
}

impl GateQuery {
    fn validate(&self) -> Result<()> {
        if let Some(percent) = self.min_parity
            && !(0.0..=100.0).contains(&percent)
        {
            return Err(Error::Invalid(
                "`min_parity` must be between 0 and 100".into(),
            ));
        }
        if self.commit.is_none() && self.build.is_none() && self.target.is_none() {
            return Err(Error::Invalid(
                "name the run to judge with `commit`, `build` or `target`".into(),
            ));
        }
        Ok(())
    }

    fn is_strict(&self) -> bool {
        self.strict == Some(true)
    }

    /// Returns a query for each run to judge: one for each platform and series.
    fn runs_to_judge(&self, project: &ProjectState) -> Vec<PairQuery> {
        let mut query = PairQuery {
            platform: None,
            series: self.series.clone(),
            commit: self.commit.clone(),
            build: self.build.clone(),
            branch: self.branch.clone(),
            baseline: self.baseline.clone(),
            target: self.target.clone(),
        };
        if self.platform.is_empty() {
            return vec![query];
        }

        // An unknown name is kept, since the platform's first upload may still be on its way.
        let platforms = self
            .platform
            .iter()
            .map(|name| project.platform(name).unwrap_or_else(|_| name.clone()));
        let mut queries = Vec::new();
        for platform in platforms.unique() {
            query.platform = Some(platform);
            queries.extend(choose::each_series(project, &query));
        }
        queries
    }
}

impl Reference {
    /// Returns the first complete comparison among those that can be the run's reference.
    async fn find(gaps: &Gaps, run: &Run, query: &GateQuery) -> Result<Option<Self>> {
        let comparisons = &gaps.comparisons;
        let candidates = gate::references(&gaps.project.timeline, run, query.base_commit.as_ref());
        let Some(pairing) = comparisons.first_complete(candidates.into_iter()).await? else {
            return Ok(None);
        };

        let catalog = gaps.results.catalog().await?;
        let scored = comparisons.scored(&pairing).await?;
        let results = if query.is_strict() && !pairing.target.pruned {
            Some(gaps.results.of_run(&pairing.target).await?.results)
        } else {
            None
        };
        Ok(Some(Self {
            pairing,
            old_gaps: scored.breakdown.old_gaps(&catalog),
            results,
        }))
    }

    fn is_new_gap(&self, test: RenamedId) -> bool {
        !self.old_gaps.contains(&test)
    }

    /// Returns true if the test passed in the reference run.
    fn has_passed(&self, test: RenamedId) -> bool {
        match &self.results {
            Some(results) => results.get(test).passed(),
            // Of a pruned run only the gaps are known, so any other test counts as passed.
            None => self.is_new_gap(test),
        }
    }
}

/// Returns a verdict for each platform and series that the query names.
pub async fn judge(gaps: &Gaps, query: &GateQuery) -> Result<Vec<Gate>> {
    query.validate()?;
    // The verdict needs only the run and its reference, which are always scored. What may be
    // pending is the gaps' ages, which are merely shown.
    let gaps = &gaps.waiting(Wait::FOR_PAGE);

    let mut gates = Vec::new();
    for run in query.runs_to_judge(&gaps.project) {
        gates.push(find_and_judge(gaps, &run, query).await?);
    }
    Ok(gates)
}

/// Judges the run that `run` names. If there is none yet, the verdict is to wait.
async fn find_and_judge(gaps: &Gaps, run: &PairQuery, query: &GateQuery) -> Result<Gate> {
    if let Some(platform) = &run.platform
        && run.baseline.is_none()
        && !gaps.project.is_target(platform)
    {
        return Err(Error::Invalid(format!(
            "{platform} is the baseline; the gate judges the other platforms"
        )));
    }

    match choose::pairing(&gaps.project, run) {
        Ok(pairing) => judge_pairing(gaps, &pairing, query).await,
        // A job that never uploaded must not let a commit through.
        Err(Error::NotFound(why)) => Ok(Gate {
            platform: run.platform.clone(),
            series: run.series.clone(),
            ..Gate::waiting(why)
        }),
        Err(error) => Err(error),
    }
}

async fn judge_pairing(gaps: &Gaps, pairing: &Pairing, query: &GateQuery) -> Result<Gate> {
    let project = &gaps.project;
    let target = &pairing.target;
    let sources = gaps.sources(pairing).await?;
    let reference = Reference::find(gaps, target, query).await?;
    let reference_pairing = reference.as_ref().map(|reference| &reference.pairing);

    let mut comparison = gaps.comparisons.compare(pairing).await?;
    let warnings = &mut comparison.warnings;
    let mut awaited_series = Vec::new();
    if !names_one_run(query, target) {
        warnings.extend(project.timeline.other_builds(target));
        if query.series.is_none() {
            awaited_series = absent_series(project, target, reference_pairing);
        }
    }
    for name in &awaited_series {
        warnings.push(format!(
            "{name} has no run of this commit, and was not judged"
        ));
    }
    warnings.extend(reference_warnings(target, reference_pairing, query));

    let incomplete_because = &comparison.incomplete_because;
    let verdict = verdict(&sources, incomplete_because, reference.as_ref(), query);
    let details = gaps.details(&sources, listed_tests(&verdict)).await?;
    let mut gate = Gate::new(comparison, verdict, |gap| {
        GapEntry::new(gap, &sources, &details)
    });

    gate.platform = Some(target.platform.clone());
    gate.series = target.series.name();
    if let Some(reference) = &reference {
        gate.reference = Some(reference.pairing.target.as_ref().into());
        gate.fixed = fixed_tests(gaps, &sources, reference).await?;
    }
    let awaits_baseline = gate::expects_baseline(&project.timeline, pairing, reference_pairing);
    if awaits_baseline || !awaited_series.is_empty() {
        gate.settled = false;
    }
    Ok(gate)
}

/// Returns true if the query names exactly this run, and not just its commit or its pull request.
fn names_one_run(query: &GateQuery, run: &Run) -> bool {
    let names_build = match &query.build {
        Some(build) => run.pull_request() != Some(build),
        None => false,
    };
    names_build || query.target.is_some()
}

/// Returns the titles of the series that ran the reference's commit, and have not run this one.
fn absent_series(project: &ProjectState, run: &Run, reference: Option<&Pairing>) -> Vec<String> {
    let Some(reference) = reference else {
        return Vec::new();
    };
    // A pull request may run fewer series on purpose.
    if run.is_pull_request() {
        return Vec::new();
    }

    let timeline = &project.timeline;
    let present: Vec<_> = timeline
        .runs_at(&run.platform, &run.commit)
        .map(|sibling| &sibling.series)
        .collect();
    timeline
        .runs_at(&run.platform, &reference.target.commit)
        .map(|earlier| &earlier.series)
        .unique()
        .filter(|series| !present.contains(series))
        .map(|series| title(&run.platform, series.name().as_deref()))
        .collect()
}

/// Returns a warning for each way in which the reference is not the one that a user would expect.
fn reference_warnings(run: &Run, reference: Option<&Pairing>, query: &GateQuery) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(base) = &query.base_commit
        && !reference.is_some_and(|reference| reference.target.is_at(base))
    {
        let base = short_commit(base);
        warnings.push(format!("the base commit {base} has no complete run"));
    }
    if let Some(reference) = reference
        && reference.target.series != run.series
    {
        warnings.push(format!(
            "the default branch has no series {}, so the reference is of {}",
            run.series, reference.target.series
        ));
    }
    warnings
}

/// Judges the run's gaps. Without a reference, none of them is new.
fn verdict<'a>(
    sources: &'a GapSources,
    incomplete_because: &[String],
    reference: Option<&Reference>,
    query: &GateQuery,
) -> Verdict<'a> {
    let is_new = |test| reference.is_some_and(|reference| reference.is_new_gap(test));
    let is_regression =
        |test| query.is_strict() && reference.is_some_and(|reference| reference.has_passed(test));
    let thresholds = Thresholds {
        min_parity: query.min_parity,
        allow_unexplained: query.allow_unexplained == Some(true),
    };
    gate::judge(
        incomplete_because,
        &sources.scored.scores.total(),
        &sources.explained,
        is_new,
        is_regression,
        thresholds,
    )
}

/// Returns the tests that the answer names: the first few of each of the verdict's lists.
fn listed_tests(verdict: &Verdict) -> Vec<RenamedId> {
    let lists = [
        &verdict.new_unexplained,
        &verdict.new_explained,
        &verdict.expired,
        &verdict.regressions,
    ];
    let listed = lists
        .into_iter()
        .flat_map(|list| list.iter().take(MAX_LISTED));
    listed.map(|gap| gap.test).collect()
}

/// Returns the reference's gaps that pass in the judged run.
async fn fixed_tests(
    gaps: &Gaps,
    sources: &GapSources,
    reference: &Reference,
) -> Result<Top<TestName>> {
    let target = &sources.pairing.target;
    if target.pruned {
        return Ok(Top::default());
    }

    // A gap also closes when the baseline stops passing the test, so the statuses must be read.
    let old_gaps = reference.old_gaps.iter().copied();
    let closed: Vec<_> = old_gaps
        .filter(|&test| sources.explained.find(test).is_none())
        .collect();
    let runs = std::slice::from_ref(target);
    let statuses_by_run = gaps.results.statuses(runs, &closed).await?;

    let mut fixed = Vec::new();
    for (&test, &(status, _)) in closed.iter().zip(&statuses_by_run[0]) {
        if status == Status::Passed {
            fixed.push(sources.catalog.test(test));
        }
    }
    fixed.sort();
    Ok(Top::of(&fixed, MAX_LISTED, |&test| test.into()))
}
