//! Where two runs' time went. Only tests that passed on both sides are compared, so skipping never looks like speed.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::display::{plural, thousands};
use crate::parity::ingest::summary::elapsed_by_slot;
use crate::parity::{
    Catalog, Cause, Elapsed, Inclusion, Matrix, Pair, RenamedId, Results, Row, RunSummary, Slot,
    Status, TestName,
};

/// A difference is reported only if it exceeds both of these.
const LEAST_SECONDS: f64 = 0.1;
const LEAST_SHARE: f64 = 0.1;
/// With history it must also be this many times the test's own spread.
const SPREADS: f64 = 3.0;
const LEAST_HISTORY: usize = 4;
const LISTED: usize = 50;
const LONGEST_LISTED: usize = 5;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ShardTime {
    #[serde(flatten)]
    pub slot: Slot,
    pub tests: u32,
    pub seconds: f64,
    pub wall_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Imbalance {
    pub config: String,
    pub longest: ShardTime,
    /// The longest shard ÷ the mean; 1 is even. By elapsed time where every shard has it, else by test time.
    pub ratio: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LongTest {
    #[serde(flatten)]
    pub test: TestName,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SideTime {
    pub seconds: f64,
    pub wall_seconds: Option<f64>,
    /// Summed test time ÷ elapsed time.
    pub parallelism: Option<f64>,
    /// No number of workers finishes sooner than the first of these.
    pub longest: Vec<LongTest>,
    pub shards: Vec<ShardTime>,
    pub imbalance: Vec<Imbalance>,
}

/// The time of tests that passed on both sides.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Times {
    pub tests: u32,
    pub baseline_seconds: f64,
    pub target_seconds: f64,
    /// Negative where the target is faster.
    pub seconds_lost: f64,
}

/// [`Times`] in whole milliseconds, so that sums are exact.
#[derive(Clone, Copy, Default, derive_more::AddAssign)]
struct Millis {
    tests: u32,
    baseline: i64,
    target: i64,
}

impl Times {
    fn new(
        Millis {
            tests,
            baseline,
            target,
        }: Millis,
    ) -> Self {
        let seconds = |millis: i64| millis as f64 / 1000.0;
        let seconds_lost = seconds(target - baseline);
        Self {
            tests,
            baseline_seconds: seconds(baseline),
            target_seconds: seconds(target),
            seconds_lost,
        }
    }

    fn matters(&self) -> bool {
        self.seconds_lost.abs() > LEAST_SECONDS.max(LEAST_SHARE * self.baseline_seconds)
    }

    pub fn ratio(&self) -> Option<f64> {
        ratio(Some(self.target_seconds), Some(self.baseline_seconds))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SuiteTime {
    pub config: String,
    pub suite: String,
    #[serde(flatten)]
    pub times: Times,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TestTime {
    #[serde(skip)]
    pub id: RenamedId,
    #[serde(flatten)]
    pub test: TestName,
    #[serde(flatten)]
    pub times: Times,
    /// How much its time varies from run to run, where there is history.
    pub spread_seconds: Option<f64>,
}

/// A test that passes on one side and fails or times out on the other.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct OneSided {
    #[serde(flatten)]
    pub test: TestName,
    pub baseline: Status,
    pub target: Status,
    pub cause: Option<Cause>,
}

/// How many tests ran, which skipped ones did not. Excluded tests count, since they take time too.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct TestsRun {
    pub baseline: u32,
    pub target: u32,
    pub both: u32,
}

impl TestsRun {
    /// `matrix` holds the counted tests and the excluded ones.
    pub fn new(matrix: &Matrix, summaries: [&RunSummary; 2]) -> Self {
        let ran = || {
            Status::ALL
                .into_iter()
                .filter(|status| !matches!(status, Status::Skipped | Status::Missed))
        };
        let both = ran()
            .flat_map(|baseline| ran().map(move |target| matrix.get(baseline, target)))
            .sum();
        let [baseline, target] = summaries
            .map(RunSummary::counts)
            .map(|counts| counts.tests() - counts.skipped);
        Self {
            baseline,
            target,
            both,
        }
    }

    pub fn are_the_same(&self) -> bool {
        self.baseline == self.both && self.target == self.both
    }

    /// Elapsed time cannot be divided among tests, so two runs of different tests have no speed-up.
    pub fn speed_up(&self, [baseline, target]: [&RunSummary; 2]) -> Option<f64> {
        ratio(baseline.wall_seconds(), target.wall_seconds()).filter(|_| self.are_the_same())
    }
}

impl std::fmt::Display for TestsRun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tests = plural(self.baseline, "test");
        if self.are_the_same() {
            return write!(f, "both sides ran the same {tests}");
        }
        let [target, both] = [self.target, self.both].map(thousands);
        write!(
            f,
            "the baseline ran {tests} and the target {target}, with {both} in common"
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Timing {
    pub baseline: SideTime,
    pub target: SideTime,
    /// The baseline's elapsed time ÷ the target's, if both ran the same tests.
    pub speed_up: Option<f64>,
    pub tests_run: TestsRun,
    pub passed_on_both: Times,
    /// Most seconds lost first.
    pub suites: Vec<SuiteTime>,
    pub slower: Vec<TestTime>,
    pub faster: Vec<TestTime>,
    pub one_sided_failures: u32,
    /// The first of them, the target's before the baseline's.
    pub one_sided: Vec<OneSided>,
}

pub fn ratio(over: Option<f64>, under: Option<f64>) -> Option<f64> {
    over.zip(under)
        .filter(|(over, under)| *over > 0.0 && *under > 0.0)
        .map(|(over, under)| over / under)
}

impl Timing {
    pub fn of(pair: &Pair, [baseline, target]: [&RunSummary; 2]) -> Self {
        let names = pair.names();
        let mut by_group = vec![Millis::default(); names.groups().len()];
        let mut tests = Vec::new();
        let mut one_sided = Vec::new();
        let mut matrix = Matrix::default();
        for row in pair
            .rows()
            .filter(|row| row.inclusion != Inclusion::NotCompared)
        {
            matrix.count(row.baseline.status, row.target.status);
            if !row.is_counted() {
                continue;
            }
            if row.baseline.passed() && row.target.passed() {
                let millis = Millis {
                    tests: 1,
                    baseline: row.baseline.millis.into(),
                    target: row.target.millis.into(),
                };
                by_group[row.group as usize] += millis;
                if millis.baseline.abs_diff(millis.target) as f64 > LEAST_SECONDS * 1000.0 {
                    tests.extend(
                        Some((row.test, Times::new(millis))).filter(|(_, times)| times.matters()),
                    );
                }
            } else if row.is_gap() && row.target.status.is_failure()
                || row.target.passed() && row.baseline.status.is_failure()
            {
                one_sided.push(row);
            }
        }
        let mut by_area = BTreeMap::<_, Millis>::new();
        let mut total = Millis::default();
        for (group, millis) in names.groups().iter().zip(by_group) {
            *by_area.entry((&group.config, group.area())).or_default() += millis;
            total += millis;
        }
        let mut suites = Vec::new();
        for ((config, area), millis) in by_area {
            suites.push(SuiteTime {
                config: config.clone(),
                suite: area.into(),
                times: Times::new(millis),
            });
        }
        suites.retain(|suite| suite.times.matters() && !suite.suite.is_empty());
        suites.sort_by(|a, b| b.times.seconds_lost.total_cmp(&a.times.seconds_lost));
        if suites.len() > 2 * LISTED {
            suites.drain(LISTED..suites.len() - LISTED);
        }
        let order = |a: &(RenamedId, Times), b: &(RenamedId, Times)| {
            b.1.seconds_lost
                .total_cmp(&a.1.seconds_lost)
                .then_with(|| names.test(a.0).cmp(&names.test(b.0)))
        };
        // Only the two ends are listed, so the middle is never sorted.
        if let Some(middle @ 1..) = tests.len().checked_sub(2 * LISTED) {
            tests.select_nth_unstable_by(LISTED, order);
            tests[LISTED..].select_nth_unstable_by(middle, order);
            tests.drain(LISTED..LISTED + middle);
        }
        tests.sort_unstable_by(order);
        let test = |&(id, times): &(_, _)| TestTime {
            id,
            test: names.test(id).into(),
            times,
            spread_seconds: None,
        };
        let faster = tests
            .iter()
            .rev()
            .take_while(|(_, times)| times.seconds_lost < 0.0);
        one_sided.sort_by_key(|row| (row.target.passed(), names.test(row.test)));
        let by_side = one_sided.chunk_by(|a, b| a.target.passed() == b.target.passed());
        let failure = |row: &Row| OneSided {
            test: names.test(row.test).into(),
            baseline: row.baseline.status,
            target: row.target.status,
            cause: row.target.cause.or(row.baseline.cause),
        };
        let tests_run = TestsRun::new(&matrix, [baseline, target]);
        Self {
            speed_up: tests_run.speed_up([baseline, target]),
            tests_run,
            baseline: SideTime::of(&pair.baseline.results, baseline, names),
            target: SideTime::of(&pair.target.results, target, names),
            passed_on_both: Times::new(total),
            suites,
            slower: tests
                .iter()
                .take_while(|(_, times)| times.seconds_lost > 0.0)
                .take(LISTED)
                .map(test)
                .collect(),
            faster: faster.take(LISTED).map(test).collect(),
            one_sided_failures: one_sided.len() as u32,
            one_sided: by_side
                .flat_map(|rows| rows.iter().take(LISTED))
                .map(failure)
                .collect(),
        }
    }

    /// Drops the differences that lie within a test's own spread. `history` gives its seconds in each side's earlier passes.
    pub fn drop_noise(&mut self, history: impl Fn(RenamedId) -> [Vec<f64>; 2]) {
        for tests in [&mut self.slower, &mut self.faster] {
            tests.retain_mut(|test| {
                test.spread_seconds = history(test.id)
                    .into_iter()
                    .filter_map(spread)
                    .reduce(f64::max);
                test.spread_seconds
                    .is_none_or(|spread| test.times.seconds_lost.abs() > SPREADS * spread)
            });
        }
    }
}

/// The typical change from one run to the next, scaled to a standard deviation. One lasting step hardly moves it.
fn spread(seconds: Vec<f64>) -> Option<f64> {
    let steps = seconds
        .windows(2)
        .map(|pair| (pair[1] - pair[0]).abs())
        .sorted_by(f64::total_cmp)
        .collect_vec();
    (seconds.len() >= LEAST_HISTORY).then(|| 1.05 * steps[steps.len() / 2])
}

impl SideTime {
    fn of(results: &Results<RenamedId>, summary: &RunSummary, names: &Catalog<RenamedId>) -> Self {
        let mut by_part = vec![(0, 0); results.parts().len()];
        let mut longest = Vec::<(u32, RenamedId)>::new();
        for (test, outcome) in results.present() {
            let part = &mut by_part[results.origin_index(test).unwrap_or_default()];
            *part = (part.0 + 1, part.1 + u64::from(outcome.millis));
            if outcome.millis > longest.get(LONGEST_LISTED - 1).map_or(0, |last| last.0) {
                longest.insert(
                    longest.partition_point(|kept| kept.0 >= outcome.millis),
                    (outcome.millis, test),
                );
                longest.truncate(LONGEST_LISTED);
            }
        }
        let shard = |(slot, elapsed): (&Slot, Elapsed)| {
            let parts = results
                .parts()
                .iter()
                .zip(&by_part)
                .filter(|(part, _)| part.key.slot == *slot);
            let (tests, millis) =
                parts.fold((0, 0), |sum, (_, part)| (sum.0 + part.0, sum.1 + part.1));
            let wall_seconds = elapsed.millis().map(|millis| millis as f64 / 1000.0);
            ShardTime {
                slot: slot.clone(),
                tests,
                seconds: millis as f64 / 1000.0,
                wall_seconds,
            }
        };
        let mut shards = elapsed_by_slot(results)
            .into_iter()
            .map(shard)
            .collect_vec();
        shards.retain(|shard| shard.tests > 0);
        if shards.len() < 2 {
            shards.clear();
        }
        let long = |(millis, test)| LongTest {
            test: names.test(test).into(),
            seconds: f64::from(millis) / 1000.0,
        };
        Self {
            seconds: summary.seconds(),
            wall_seconds: summary.wall_seconds(),
            parallelism: ratio(Some(summary.seconds()), summary.wall_seconds()),
            longest: longest.into_iter().map(long).collect(),
            imbalance: shards
                .chunk_by(|a, b| a.slot.config == b.slot.config)
                .filter_map(imbalance)
                .collect(),
            shards,
        }
    }
}

fn imbalance(shards: &[ShardTime]) -> Option<Imbalance> {
    let by_wall = shards.iter().all(|shard| shard.wall_seconds.is_some());
    let time = |shard: &ShardTime| {
        shard
            .wall_seconds
            .filter(|_| by_wall)
            .unwrap_or(shard.seconds)
    };
    let longest = shards
        .iter()
        .max_by(|a, b| time(a).total_cmp(&time(b)))
        .filter(|_| shards.len() > 1)?;
    let ratio = ratio(
        Some(time(longest)),
        Some(shards.iter().map(time).sum::<f64>() / shards.len() as f64),
    )?;
    Some(Imbalance {
        config: longest.slot.config.clone(),
        longest: longest.clone(),
        ratio,
    })
}
