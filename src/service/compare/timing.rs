//! Compares test durations, for two runs or for an experiment across architectures.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use crate::parity::compare::timing::{TestsRun, Timing, ratio};
use crate::parity::{
    Pairing, Position, RenamedCatalog, Results, Run, StoredId, Tally, TestId, Timeline,
};
use crate::report::Comparison;
use crate::service::cache::TimingOf;
use crate::service::{Comparisons, Result, StoredResults};
use crate::store::results::Depth;

/// How many earlier runs of each side are used to estimate the noise in a test's duration.
const SPREAD_RUNS: usize = 8;

#[derive(Clone, Serialize, ToSchema)]
pub struct Trial {
    #[serde(flatten)]
    pub comparison: Comparison,
    /// The baseline's elapsed time ÷ the target's, if both ran the same tests.
    pub speed_up: Option<f64>,
    pub tests_run: TestsRun,
    /// The target's summed test time ÷ its elapsed time.
    pub parallelism: Option<f64>,
    /// Tests that fail on one side and pass on the other, even if a rerun then passed.
    pub one_sided_failures: u32,
}

/// The platforms that one `[platforms."…"]` rule gives baselines of their own.
#[derive(Clone, Serialize, ToSchema)]
pub struct Experiment {
    /// The rule's key and its `baseline`.
    pub target: String,
    pub baseline: String,
    pub trials: Vec<Trial>,
}

/// The runs before each side of a comparison, which show how much a duration usually varies.
struct EarlierRuns {
    baselines: Vec<Arc<Run>>,
    targets: Vec<Arc<Run>>,
}

/// Compares the durations of two runs and of their tests.
pub async fn timing(comparisons: &Comparisons, pairing: &Pairing) -> Result<Arc<Timing>> {
    let project = &comparisons.project;
    let service = &comparisons.service;
    let earlier = EarlierRuns {
        baselines: runs_before(&project.timeline, &pairing.baseline),
        targets: runs_before(&project.timeline, &pairing.target),
    };

    let keys_of = |runs: &[Arc<Run>]| runs.iter().map(|run| project.run_key(run)).collect();
    let key = TimingOf {
        pair: project.pair_key(pairing),
        earlier_baselines: keys_of(&earlier.baselines),
        earlier_targets: keys_of(&earlier.targets),
    };
    let make = async {
        let pair = comparisons.pair(pairing).await?;
        let catalog = Arc::clone(&pair.catalog);
        let Pairing { baseline, target } = pairing.clone();
        let compare = move || Timing::of(&pair, [&baseline.summary, &target.summary]);
        let mut timing = service.compute(compare).await?;
        drop_noise(&mut timing, &comparisons.results, &catalog, &earlier).await?;
        Ok(timing)
    };
    service.cache.get(project.id, key, make).await
}

/// Returns the latest runs before this one on its branch that still have their results.
fn runs_before(timeline: &Timeline, run: &Run) -> Vec<Arc<Run>> {
    timeline
        .runs_before(run, timeline.home_branch(run))
        .filter(|earlier| !earlier.pruned)
        .take(SPREAD_RUNS)
        .cloned()
        .collect()
}

/// Removes the slower and faster tests whose durations varied as much in the earlier runs.
async fn drop_noise(
    timing: &mut Timing,
    results: &StoredResults,
    catalog: &RenamedCatalog,
    earlier: &EarlierRuns,
) -> Result<()> {
    let mut stored_ids = BTreeMap::new();
    for test in timing.slower.iter().chain(&timing.faster) {
        stored_ids.insert(test.id, catalog.stored_ids(test.id));
    }
    let ids_read: Vec<StoredId> = stored_ids.values().flatten().copied().sorted().collect();

    let on_baseline = results
        .of_tests(&earlier.baselines, ids_read.clone(), Depth::Outcomes)
        .await?;
    let on_target = results
        .of_tests(&earlier.targets, ids_read.clone(), Depth::Outcomes)
        .await?;

    timing.drop_noise(|test| {
        let positions: Vec<_> = stored_ids[&test]
            .iter()
            .filter_map(|id| ids_read.binary_search(id).ok())
            .map(Position::at)
            .collect();
        [
            seconds_of_passes(&on_baseline, &positions),
            seconds_of_passes(&on_target, &positions),
        ]
    });
    Ok(())
}

/// Returns the duration of each pass at these positions, in all of the runs.
fn seconds_of_passes(runs: &[Results<Position>], positions: &[Position]) -> Vec<f64> {
    let mut seconds = Vec::new();
    for run in runs {
        for &position in positions {
            let outcome = run.get(position);
            if outcome.passed() {
                seconds.push(outcome.seconds());
            }
        }
    }
    seconds
}

/// Returns the experiments that the rules define.
///
/// Each platform is shown by its newest whole run. That may be a pull request's, since experiments
/// often never land.
pub async fn experiments(comparisons: &Comparisons) -> Result<Vec<Experiment>> {
    let project = &comparisons.project;
    let mut trials_by_rule = BTreeMap::<_, Vec<Trial>>::new();
    for platform in project.targets() {
        let Some((targets, baselines)) = project.rules().baseline_rule(&platform) else {
            continue;
        };
        let Some(pairing) = project.timeline.newest_experiment(&platform) else {
            continue;
        };
        let rule = (targets.to_owned(), baselines.to_owned());
        let trial = trial(comparisons, &pairing).await?;
        trials_by_rule.entry(rule).or_default().push(trial);
    }

    let mut experiments = Vec::new();
    for ((target, baseline), trials) in trials_by_rule {
        experiments.push(Experiment {
            target,
            baseline,
            trials,
        });
    }
    Ok(experiments)
}

async fn trial(comparisons: &Comparisons, pairing: &Pairing) -> Result<Trial> {
    let comparison = comparisons.compare(pairing).await?;
    let Tally { counted, excluded } = comparisons.scored(pairing).await?.scores.total();
    // Excluded tests take time too.
    let all_tests = [counted, excluded].iter().sum();
    let summaries = [&pairing.baseline.summary, &pairing.target.summary];
    let tests_run = TestsRun::new(&all_tests, summaries);

    let target = &comparison.target;
    Ok(Trial {
        speed_up: tests_run.speed_up(summaries),
        tests_run,
        parallelism: ratio(Some(target.seconds), target.wall_seconds),
        one_sided_failures: one_sided_failures(comparisons, pairing, &comparison).await?,
        comparison,
    })
}

/// Counts the one-sided failures. The scores have them all, unless a rerun has cured some.
async fn one_sided_failures(
    comparisons: &Comparisons,
    pairing: &Pairing,
    comparison: &Comparison,
) -> Result<u32> {
    let passed_on_rerun = comparison.baseline.counts.flaky + comparison.target.counts.flaky;
    if passed_on_rerun == 0 || pairing.has_pruned_side() {
        return Ok(comparison.total.matrix.one_sided_failures());
    }
    Ok(timing(comparisons, pairing).await?.one_sided_failures)
}
