//! Gathers what the gate's verdict depends on.

use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;

use super::compare::choose::{self, PairQuery};
use super::compare::run_name::RunName;
use super::{Error, Gaps, ProjectState, Result, Wait};
use crate::parity::display::short_commit;
use crate::parity::gate::{Demands, Judgement, Lack, Novelty, reference, runs};
use crate::parity::history::series::title;
use crate::parity::ingest::build::pull_request_of;
use crate::parity::{
    Explained, GapSources, Pairing, Platform, RenamedId, Role, Run, Status, TestName, Timeline, Why,
};
use crate::report::gate::{Gate, MAX_LISTED};
use crate::report::ledger::GapEntry;
use crate::report::{Comparison, Top};

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct GateQuery {
    /// May be repeated, and then all must pass.
    #[serde(default)]
    #[param(required = false)]
    pub platform: Vec<Platform>,
    /// Such as `python=3.12`. May be repeated. By default, each expected series must pass, and any
    /// other that ran the commit.
    #[serde(default)]
    #[param(required = false)]
    pub series: Vec<String>,
    pub commit: Option<String>,
    /// `pr/N` stands for all builds of that pull request.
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

    fn demands(&self) -> Demands {
        Demands {
            min_parity: self.min_parity,
            allow_unexplained: self.allow_unexplained == Some(true),
            strict: self.strict == Some(true),
        }
    }

    /// Returns a query for each platform and series that is named.
    fn named_runs(&self, project: &ProjectState) -> Vec<PairQuery> {
        // An unknown name is kept, since the platform's first upload may still be on its way.
        let platforms = self
            .platform
            .iter()
            .map(|name| project.platform(name).unwrap_or_else(|_| name.clone()));

        let mut queries = Vec::new();
        for platform in each_or_none(platforms) {
            for series in each_or_none(self.series.iter().cloned()) {
                queries.push(PairQuery {
                    platform: platform.clone(),
                    series,
                    commit: self.commit.clone(),
                    build: self.build.clone(),
                    branch: self.branch.clone(),
                    baseline: self.baseline.clone(),
                    target: self.target.clone(),
                });
            }
        }
        queries
    }
}

/// Returns each value of a repeatable parameter once, or a single None if it was not given.
fn each_or_none<T: Clone + Eq + std::hash::Hash>(
    values: impl Iterator<Item = T>,
) -> Vec<Option<T>> {
    let mut values = values.unique().map(Some).collect_vec();
    if values.is_empty() {
        values.push(None);
    }
    values
}

/// A run that must pass.
struct Required {
    run: PairQuery,
    /// True if no one named the run, but its series is expected to run the commit.
    is_expected_series: bool,
}

/// Returns a verdict for each run that must pass.
pub async fn judge(gaps: &Gaps, query: &GateQuery) -> Result<Vec<Gate>> {
    query.validate()?;
    // The verdict needs only the run and its reference, which are always scored. What may be
    // pending is the gaps' ages, which are merely shown.
    let gaps = &gaps.waiting(Wait::FOR_PAGE);

    let mut gates = Vec::new();
    for named in query.named_runs(&gaps.project) {
        for required in required_runs(&gaps.project.timeline, named) {
            gates.push(find_and_judge(gaps, &required, query).await?);
        }
    }
    Ok(gates)
}

/// Turns a commit or a pull request into each of its runs that must pass, present or not.
fn required_runs(timeline: &Timeline, named: PairQuery) -> Vec<Required> {
    let runs = runs_of_commit(timeline, &named);
    let judged = runs::to_judge(&runs);
    // A branch's run expects more series than a pull request's does.
    let Some(leading) = judged.iter().max_by_key(|run| run.is_branch_run()) else {
        return vec![Required {
            run: named,
            is_expected_series: false,
        }];
    };
    let at_commit = PairQuery {
        commit: Some(leading.commit.clone()),
        ..named
    };

    let mut required = Vec::new();
    for run in &judged {
        required.push(Required {
            run: PairQuery {
                series: run.series.name(),
                build: Some(run.build.clone()),
                ..at_commit.clone()
            },
            is_expected_series: false,
        });
    }
    if at_commit.series.is_some() {
        return required;
    }

    let mut absent_series = runs::expected_series(timeline, leading);
    for run in &judged {
        absent_series.remove(&run.series);
    }
    for series in absent_series {
        required.push(Required {
            run: PairQuery {
                series: series.name(),
                ..at_commit.clone()
            },
            is_expected_series: true,
        });
    }
    required
}

/// Returns the runs of the commit or pull request that the query names, in its series if it names
/// one. Returns none if it names a single run.
fn runs_of_commit<'a>(timeline: &'a Timeline, query: &PairQuery) -> Vec<&'a Run> {
    let pull_request = query.build.as_deref().and_then(pull_request_of);
    let names_one_run = query.target.is_some() || query.build.as_deref() != pull_request;
    let Some(platform) = &query.platform else {
        return Vec::new();
    };
    if names_one_run {
        return Vec::new();
    }

    let is_of_pull_request =
        |run: &Run| pull_request.is_none() || run.pull_request() == pull_request;
    let commit = match &query.commit {
        Some(commit) => commit.trim(),
        None => {
            let mut runs = timeline.runs_of(platform).iter();
            let newest = runs.rfind(|run| is_of_pull_request(run));
            newest.map_or("", |run| &run.commit)
        }
    };

    let series = query.series.as_deref();
    timeline
        .runs_at(platform, commit)
        .map(AsRef::<Run>::as_ref)
        .filter(|run| is_of_pull_request(run))
        .filter(|run| series.is_none_or(|name| run.series.is_named(name)))
        .collect()
}

/// Judges the run, or says that it or its baseline run is absent.
async fn find_and_judge(gaps: &Gaps, required: &Required, query: &GateQuery) -> Result<Gate> {
    let project = &gaps.project;
    let run = &required.run;
    if let Some(platform) = &run.platform
        && run.baseline.is_none()
        && !project.is_target(platform)
    {
        return Err(Error::Invalid(format!(
            "{platform} is the baseline; the gate judges the other platforms"
        )));
    }

    let why = match choose::pairing(project, run) {
        Ok(pairing) => return judge_pairing(gaps, &pairing, query).await,
        Err(Error::NotFound(why)) => why,
        Err(error) => return Err(error),
    };
    let lack = if required.is_expected_series
        && let Some(platform) = &run.platform
    {
        Lack::Series(title(platform, run.series.as_deref()))
    } else if choose::unpaired_run(project, run).is_some() {
        Lack::BaselineRun(why)
    } else {
        Lack::Run(why)
    };
    Ok(Gate {
        platform: run.platform.clone(),
        series: run.series.clone(),
        ..Gate::lacking(lack)
    })
}

async fn judge_pairing(gaps: &Gaps, pairing: &Pairing, query: &GateQuery) -> Result<Gate> {
    let timeline = &gaps.project.timeline;
    let target = &pairing.target;
    let sources = gaps.sources(pairing).await?;
    let reference = Reference::find(gaps, &sources, query).await?;
    let reference_pairing = reference.as_ref().map(|reference| &reference.pairing);

    let mut comparison = gaps.comparisons.compare(pairing).await?;
    let warnings = reference_warnings(target, reference_pairing, query);
    comparison.warnings.extend(warnings);

    // The gaps of an incomplete run are mostly tests that have not arrived, so they are not judged.
    let judgement = if comparison.complete {
        judge_gaps(timeline, &sources, reference.as_ref(), query.demands())
    } else {
        Judgement::lacking(incompleteness(timeline, pairing, &comparison))
    };
    let details = gaps.details(&sources, listed_tests(&judgement)).await?;
    let mut gate = Gate::new(comparison, &judgement, |gap| {
        let mut entry = GapEntry::new(gap, &sources, &details);
        if let Some(reference) = &reference
            && gap.expired.is_none()
            && gap.excuse.is_none()
        {
            entry.context.expired = reference.expired_reason(gap.test).cloned();
        }
        entry
    });

    gate.platform = Some(target.platform.clone());
    gate.series = target.series.name();
    if timeline.other_builds(target).is_some() {
        gate.build = Some(target.build.clone());
    }
    if let Some(reference) = &reference {
        gate.reference = Some(reference.pairing.target.as_ref().into());
        gate.fixed = fixed_tests(gaps, &sources, reference).await?;
    }
    if reference::expects_baseline(timeline, pairing, reference_pairing) {
        gate.settled = false;
    }
    Ok(gate)
}

/// Says why a comparison is incomplete, and what would make each side count.
fn incompleteness(timeline: &Timeline, pairing: &Pairing, comparison: &Comparison) -> Lack {
    let remedies = [Role::Baseline, Role::Target]
        .into_iter()
        .filter_map(|role| timeline.what_to_do(pairing.side(role), role))
        .unique();
    Lack::CompleteRun {
        because: comparison.incomplete_because.clone(),
        remedies: remedies.map(String::from).collect(),
    }
}

/// Judges a complete comparison. Without a reference, none of its gaps is new.
fn judge_gaps(
    timeline: &Timeline,
    sources: &GapSources,
    reference: Option<&Reference>,
    demands: Demands,
) -> Judgement {
    let novelty = |test| reference.map_or(Novelty::Old, |reference| reference.novelty(test));
    let total = sources.scored.scores.total();
    let mut judgement = Judgement::of(&total, &sources.explained, novelty, demands);

    // The default branch has to begin somewhere, so its first run needs no reference.
    let run = &sources.pairing.target;
    if reference.is_none() && !run.is_on(&timeline.default_branch) {
        judgement.lack = Some(Lack::Reference {
            platform: run.platform.clone(),
            default_branch: timeline.default_branch.clone(),
        });
    }
    judgement
}

/// The earlier comparison that tells a run's new gaps from its old ones.
struct Reference {
    pairing: Pairing,
    old_gaps: HashSet<RenamedId>,
    /// The judged run's gaps that passed in the reference run.
    regressions: HashSet<RenamedId>,
    /// The reasons for its gaps. They are not read unless some reason of the project has expired.
    explained: Option<Arc<Explained>>,
}

impl Reference {
    /// Returns the first complete comparison among those that can be the run's reference.
    async fn find(gaps: &Gaps, judged: &GapSources, query: &GateQuery) -> Result<Option<Self>> {
        let comparisons = &gaps.comparisons;
        let candidates = reference::candidates(
            &gaps.project.timeline,
            &judged.pairing.target,
            query.base_commit.as_ref(),
        );
        let Some(pairing) = comparisons.first_complete(candidates.into_iter()).await? else {
            return Ok(None);
        };

        let scored = comparisons.scored(&pairing).await?;
        let old_gaps = scored.breakdown.old_gaps(&judged.catalog);
        let all_gaps = judged.explained.gaps.iter().map(|gap| gap.test);
        let new_gaps = all_gaps
            .filter(|test| !old_gaps.contains(test))
            .collect_vec();
        // Of a pruned run only the gaps are known, so any other test counts as passed.
        let regressions = if pairing.target.pruned {
            new_gaps
        } else {
            passed_in(gaps, &pairing, new_gaps).await?
        };
        let explained = if has_expired_reason(&gaps.project) {
            Some(gaps.explained(&pairing).await?)
        } else {
            None
        };
        Ok(Some(Self {
            pairing,
            old_gaps,
            regressions: regressions.into_iter().collect(),
            explained,
        }))
    }

    fn novelty(&self, test: RenamedId) -> Novelty {
        if self.regressions.contains(&test) {
            Novelty::Regression
        } else if self.expired_reason(test).is_some() {
            Novelty::Overdue
        } else if self.old_gaps.contains(&test) {
            Novelty::Old
        } else {
            Novelty::New
        }
    }

    /// Returns the expired reason that the test had in the reference run, if it had no other.
    fn expired_reason(&self, test: RenamedId) -> Option<&Why> {
        let explained = self.explained.as_ref()?;
        let index = explained.find(test)?.expired?;
        Some(&explained.whys[index])
    }
}

fn has_expired_reason(project: &ProjectState) -> bool {
    let rules = project.rules();
    let of_rules = rules.known.iter().chain(&rules.excludes);
    let of_notes = project.annotations.in_force();
    of_rules
        .map(|rule| &rule.reason)
        .chain(of_notes.map(|note| &note.body.reason))
        .any(|reason| reason.has_expired(project.today))
}

/// Returns those of the tests that pass on the comparison's target.
async fn passed_in(
    gaps: &Gaps,
    pairing: &Pairing,
    tests: Vec<RenamedId>,
) -> Result<Vec<RenamedId>> {
    let runs = std::slice::from_ref(&pairing.target);
    let statuses_by_run = gaps.results.statuses(runs, &tests).await?;

    let mut passed = Vec::new();
    for (test, &(status, _)) in tests.into_iter().zip(&statuses_by_run[0]) {
        if status == Status::Passed {
            passed.push(test);
        }
    }
    Ok(passed)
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

/// Returns the tests that the answer names: the first few of each of the judgement's lists.
fn listed_tests(judgement: &Judgement) -> Vec<RenamedId> {
    let lists = [
        &judgement.new_unexplained,
        &judgement.new_explained,
        &judgement.expired,
        &judgement.regressions,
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
    if sources.pairing.target.pruned {
        return Ok(Top::default());
    }

    // A gap also closes when the baseline stops passing the test, so the statuses must be read.
    let old_gaps = reference.old_gaps.iter().copied();
    let closed = old_gaps
        .filter(|&test| sources.explained.find(test).is_none())
        .collect();
    let passed = passed_in(gaps, &sources.pairing, closed).await?;

    let fixed = passed
        .into_iter()
        .map(|test| sources.catalog.test(test))
        .sorted()
        .collect_vec();
    Ok(Top::of(&fixed, MAX_LISTED, |&test| test.into()))
}
