//! Compares test durations, for two runs or for an experiment across architectures.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use crate::parity::compare::timing::{TestsRun, Timing, ratio};
use crate::parity::{Pairing, Position, Tally, TestId};
use crate::report::Comparison;
use crate::service::cache::TimingOf;
use crate::service::{Comparisons, Result};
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
    /// Tests that fail on one side and pass on the other.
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

pub async fn timing(comparisons: &Comparisons, pairing: &Pairing) -> Result<Arc<Timing>> {
    let Comparisons {
        project,
        results,
        service,
    } = comparisons;
    let earlier = [&pairing.baseline, &pairing.target].map(|run| -> Vec<_> {
        let runs = project
            .timeline
            .runs_before(run, project.timeline.home_branch(run));
        runs.filter(|earlier| !earlier.pruned)
            .take(SPREAD_RUNS)
            .cloned()
            .collect()
    });
    let make = async {
        let pair = comparisons.pair(pairing).await?;
        let catalog = Arc::clone(&pair.catalog);
        let Pairing { baseline, target } = pairing.clone();
        let mut timing = service
            .compute(move || Timing::of(&pair, [&baseline.summary, &target.summary]))
            .await?;
        let listed = timing.slower.iter().chain(&timing.faster);
        let stored_ids: BTreeMap<_, _> = listed
            .map(|test| (test.id, catalog.stored_ids(test.id)))
            .collect();
        let ids = stored_ids
            .values()
            .flatten()
            .copied()
            .sorted()
            .collect_vec();
        let sides = [
            results
                .of_tests(&earlier[0], ids.clone(), Depth::Outcomes)
                .await?,
            results
                .of_tests(&earlier[1], ids.clone(), Depth::Outcomes)
                .await?,
        ];
        timing.drop_noise(|test| {
            let positions = || {
                stored_ids[&test]
                    .iter()
                    .filter_map(|id| ids.binary_search(id).ok())
                    .map(Position::at)
            };
            sides.each_ref().map(|runs| {
                let outcomes = runs
                    .iter()
                    .flat_map(|run| positions().map(|position| run.get(position)));
                outcomes
                    .filter(|outcome| outcome.passed())
                    .map(|outcome| outcome.seconds())
                    .collect()
            })
        });
        Ok(timing)
    };
    let earlier = earlier
        .each_ref()
        .map(|runs| runs.iter().map(|run| project.run_key(run)).collect());
    service
        .cache
        .get(
            project.id,
            TimingOf {
                pair: project.pair_key(pairing),
                earlier,
            },
            make,
        )
        .await
}

/// Each platform's newest whole run, which may be a pull request's: experiments often never land.
pub async fn experiments(comparisons: &Comparisons) -> Result<Vec<Experiment>> {
    let project = &comparisons.project;
    let mut experiments = BTreeMap::<_, Vec<Trial>>::new();
    for platform in project.targets() {
        let Some((targets, baselines)) = project.rules().baseline_rule(&platform) else {
            continue;
        };
        let Some(pairing) = project.timeline.newest_experiment(&platform) else {
            continue;
        };
        let comparison = comparisons.compare(&pairing).await?;
        let Comparison { target, total, .. } = &comparison;
        let Tally { counted, excluded } = comparisons.scored(&pairing).await?.scores.total();
        let summaries = [&pairing.baseline.summary, &pairing.target.summary];
        let tests_run = TestsRun::new(&[counted, excluded].iter().sum(), summaries);
        experiments
            .entry((targets.to_owned(), baselines.to_owned()))
            .or_default()
            .push(Trial {
                speed_up: tests_run.speed_up(summaries),
                tests_run,
                parallelism: ratio(Some(target.seconds), target.wall_seconds),
                one_sided_failures: total.matrix.one_sided_failures(),
                comparison,
            });
    }
    let experiment = |((target, baseline), trials)| Experiment {
        target,
        baseline,
        trials,
    };
    Ok(experiments.into_iter().map(experiment).collect())
}
