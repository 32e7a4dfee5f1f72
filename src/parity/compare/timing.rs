//! Compares the time that two runs took.
//!
//! Only tests that passed on both sides are compared, so skipping a test never looks like speed.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::display::{plural, thousands};
use crate::parity::ingest::summary::elapsed_by_slot;
use crate::parity::{
    Catalog, Cause, Elapsed, Inclusion, Matrix, Outcome, Pair, RenamedId, Results, Row, RunSummary,
    Slot, Status, TestName,
};

/// A difference is reported only if it is over this many seconds.
const MIN_DIFFERENCE_SECONDS: f64 = 0.1;
/// It must also be over this fraction of the baseline's time.
const MIN_DIFFERENCE_FRACTION: f64 = 0.1;
/// Where a test has history, it must also be over this many times the test's spread.
const MIN_DIFFERENCE_SPREADS: f64 = 3.0;
/// A test needs this many earlier passes to have a spread.
const MIN_HISTORY: usize = 4;
/// Scales the median change between successive runs to a standard deviation.
const SPREAD_SCALE: f64 = 1.05;
/// How many tests or suites are listed in each direction.
const MAX_LISTED: usize = 50;
/// How many of a side's longest tests are listed.
const MAX_LONGEST_TESTS: usize = 5;
const MILLIS_PER_SECOND: f64 = 1000.0;

/// The time that one shard took.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ShardTime {
    #[serde(flatten)]
    pub slot: Slot,
    pub tests: u32,
    pub seconds: f64,
    pub wall_seconds: Option<f64>,
}

/// How unevenly a config's time is spread over its shards.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Imbalance {
    pub config: String,
    pub longest: ShardTime,
    /// The longest shard's time ÷ the mean shard's, so 1 is even. It uses elapsed time if every
    /// shard has one, and otherwise summed test time.
    pub ratio: f64,
}

/// One of a run's longest tests.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LongTest {
    #[serde(flatten)]
    pub test: TestName,
    pub seconds: f64,
}

/// The time that one run took.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SideTime {
    pub seconds: f64,
    pub wall_seconds: Option<f64>,
    /// True if there is no elapsed time because the results come from several sessions.
    #[serde(default)]
    pub has_several_sessions: bool,
    /// Summed test time ÷ elapsed time.
    pub parallelism: Option<f64>,
    /// The longest tests. No number of workers can finish sooner than the first of these.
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
    fn new(millis: Millis) -> Self {
        let seconds = |millis: i64| millis as f64 / MILLIS_PER_SECOND;
        Self {
            tests: millis.tests,
            baseline_seconds: seconds(millis.baseline),
            target_seconds: seconds(millis.target),
            seconds_lost: seconds(millis.target - millis.baseline),
        }
    }

    /// Returns true if the difference is large enough to report.
    fn is_significant(&self) -> bool {
        let difference = self.seconds_lost.abs();
        difference > MIN_DIFFERENCE_SECONDS
            && difference > MIN_DIFFERENCE_FRACTION * self.baseline_seconds
    }

    /// Returns the target's time ÷ the baseline's.
    pub fn ratio(&self) -> Option<f64> {
        ratio(Some(self.target_seconds), Some(self.baseline_seconds))
    }
}

/// The time of a suite's tests that passed on both sides.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SuiteTime {
    pub config: String,
    pub suite: String,
    #[serde(flatten)]
    pub times: Times,
}

/// The time of one test that passed on both sides.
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
    /// True if a rerun passed, so that the scores count the test as passed.
    #[serde(default)]
    pub passed_on_rerun: bool,
}

/// How many tests ran. Skipped tests do not count. Excluded tests do, since they take time too.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct TestsRun {
    pub baseline: u32,
    pub target: u32,
    pub both: u32,
}

impl TestsRun {
    /// `matrix` must hold both the counted tests and the excluded ones.
    pub fn new(matrix: &Matrix, [baseline, target]: [&RunSummary; 2]) -> Self {
        const RAN: [Status; 4] = [
            Status::Passed,
            Status::Failed,
            Status::Error,
            Status::Xfailed,
        ];
        let mut both = 0;
        for baseline_status in RAN {
            for target_status in RAN {
                both += matrix.get(baseline_status, target_status);
            }
        }

        let baseline = baseline.counts();
        let target = target.counts();
        Self {
            baseline: baseline.tests() - baseline.skipped,
            target: target.tests() - target.skipped,
            both,
        }
    }

    pub fn are_the_same(&self) -> bool {
        self.baseline == self.both && self.target == self.both
    }

    /// Returns the baseline's elapsed time ÷ the target's, if both ran the same tests.
    pub fn speed_up(&self, [baseline, target]: [&RunSummary; 2]) -> Option<f64> {
        // Elapsed time cannot be divided among tests, so no fair figure exists for different tests.
        if !self.are_the_same() {
            return None;
        }
        ratio(baseline.wall_seconds(), target.wall_seconds())
    }
}

impl std::fmt::Display for TestsRun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let tests = plural(self.baseline, "test");
        if self.are_the_same() {
            return write!(f, "both sides ran the same {tests}");
        }
        let target = thousands(self.target);
        let both = thousands(self.both);
        write!(
            f,
            "the baseline ran {tests} and the target {target}, with {both} in common"
        )
    }
}

/// Where the time of two runs went.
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
    /// Includes the failures that a rerun cured, since they are part of the timed run.
    pub one_sided_failures: u32,
    /// The first few one-sided failures of the target, then those of the baseline.
    pub one_sided: Vec<OneSided>,
}

/// Divides two times. Returns None unless both are known and positive.
pub fn ratio(numerator: Option<f64>, denominator: Option<f64>) -> Option<f64> {
    let numerator = numerator?;
    let denominator = denominator?;
    (numerator > 0.0 && denominator > 0.0).then(|| numerator / denominator)
}

impl Timing {
    /// Compares the pair's times, given the baseline's and the target's summary.
    pub fn of(pair: &Pair, [baseline, target]: [&RunSummary; 2]) -> Self {
        let names = pair.names();
        let mut scan = RowScan::of(pair);

        let mut total = Millis::default();
        for millis in &scan.by_group {
            total += *millis;
        }

        keep_largest_differences(&mut scan.differences, names);
        let slower = scan
            .differences
            .iter()
            .take_while(|test| test.times.seconds_lost > 0.0);
        let faster = scan
            .differences
            .iter()
            .rev()
            .take_while(|test| test.times.seconds_lost < 0.0);

        let tests_run = TestsRun::new(&scan.matrix, [baseline, target]);
        Self {
            baseline: SideTime::of(&pair.baseline.results, baseline, names),
            target: SideTime::of(&pair.target.results, target, names),
            speed_up: tests_run.speed_up([baseline, target]),
            tests_run,
            passed_on_both: Times::new(total),
            suites: list_suites(&scan.by_group, names),
            slower: list_tests(slower, names),
            faster: list_tests(faster, names),
            one_sided_failures: scan.one_sided.len() as u32,
            one_sided: list_one_sided(scan.one_sided, names),
        }
    }

    /// Drops the listed tests whose difference is within their usual variation.
    ///
    /// `history` returns a test's seconds in the earlier passes of each side.
    pub fn drop_noise(&mut self, history: impl Fn(RenamedId) -> [Vec<f64>; 2]) {
        for test in self.slower.iter_mut().chain(&mut self.faster) {
            let spreads = history(test.id).into_iter().filter_map(spread);
            test.spread_seconds = spreads.reduce(f64::max);
        }
        self.slower.retain(TestTime::exceeds_noise);
        self.faster.retain(TestTime::exceeds_noise);
    }
}

impl TestTime {
    fn exceeds_noise(&self) -> bool {
        match self.spread_seconds {
            Some(spread) => self.times.seconds_lost.abs() > MIN_DIFFERENCE_SPREADS * spread,
            None => true,
        }
    }
}

/// What one pass over a pair's rows collects.
struct RowScan {
    /// Counts the excluded tests too.
    matrix: Matrix,
    /// For each group, the time of its tests that passed on both sides.
    by_group: Vec<Millis>,
    differences: Vec<Difference>,
    /// The tests that pass on one side and fail on the other.
    one_sided: Vec<Failure>,
}

/// A one-sided failure, with each side's status before any rerun that cured it.
struct Failure {
    row: Row,
    baseline: Status,
    target: Status,
}

impl Failure {
    /// Returns None unless the test fails on exactly one side, in the end or at first.
    #[inline]
    fn of(row: Row) -> Option<Self> {
        let (baseline, target) = match (row.baseline.status, row.target.status) {
            (Status::Passed, Status::Passed) => (first_try(row.baseline), first_try(row.target)),
            statuses => statuses,
        };
        let fails_on_target = baseline == Status::Passed && target.is_failure();
        let fails_on_baseline = target == Status::Passed && baseline.is_failure();
        (fails_on_target || fails_on_baseline).then_some(Self {
            row,
            baseline,
            target,
        })
    }

    fn is_on_baseline(&self) -> bool {
        self.baseline.is_failure()
    }

    fn passed_on_rerun(&self) -> bool {
        self.row.baseline.passed() && self.row.target.passed()
    }
}

fn first_try(outcome: Outcome) -> Status {
    if outcome.is_flaky() {
        Status::Failed
    } else {
        outcome.status
    }
}

/// A test whose time differs significantly between the two sides.
struct Difference {
    test: RenamedId,
    times: Times,
}

impl RowScan {
    fn of(pair: &Pair) -> Self {
        let mut scan = Self {
            matrix: Matrix::default(),
            by_group: vec![Millis::default(); pair.names().groups().len()],
            differences: Vec::new(),
            one_sided: Vec::new(),
        };
        for row in pair.rows() {
            if row.inclusion == Inclusion::NotCompared {
                continue;
            }
            scan.matrix.count(row.baseline.status, row.target.status);
            if !row.is_counted() {
                continue;
            }

            if row.baseline.passed() && row.target.passed() {
                scan.add_times(&row);
            }
            if let Some(failure) = Failure::of(row) {
                scan.one_sided.push(failure);
            }
        }
        scan
    }

    #[inline]
    fn add_times(&mut self, row: &Row) {
        let millis = Millis {
            tests: 1,
            baseline: row.baseline.millis.into(),
            target: row.target.millis.into(),
        };
        self.by_group[row.group as usize] += millis;

        // This quick check spares most tests the conversion to seconds.
        let difference = millis.baseline.abs_diff(millis.target) as f64;
        if difference <= MIN_DIFFERENCE_SECONDS * MILLIS_PER_SECOND {
            return;
        }
        let times = Times::new(millis);
        if times.is_significant() {
            self.differences.push(Difference {
                test: row.test,
                times,
            });
        }
    }
}

fn most_time_lost_first(left: &Times, right: &Times) -> Ordering {
    right.seconds_lost.total_cmp(&left.seconds_lost)
}

/// Sorts the tests by time lost, most first, and keeps only [`MAX_LISTED`] at each end.
fn keep_largest_differences(differences: &mut Vec<Difference>, names: &Catalog<RenamedId>) {
    let order = |left: &Difference, right: &Difference| {
        most_time_lost_first(&left.times, &right.times)
            .then_with(|| names.test(left.test).cmp(&names.test(right.test)))
    };

    // The middle is dropped before sorting, since it may hold most of a run's tests.
    let middle_len = differences.len().saturating_sub(2 * MAX_LISTED);
    if middle_len > 0 {
        differences.select_nth_unstable_by(MAX_LISTED, order);
        differences[MAX_LISTED..].select_nth_unstable_by(middle_len, order);
        differences.drain(MAX_LISTED..MAX_LISTED + middle_len);
    }
    differences.sort_unstable_by(order);
}

fn list_tests<'a>(
    differences: impl Iterator<Item = &'a Difference>,
    names: &Catalog<RenamedId>,
) -> Vec<TestTime> {
    differences
        .take(MAX_LISTED)
        .map(|difference| TestTime {
            id: difference.test,
            test: names.test(difference.test).into(),
            times: difference.times,
            spread_seconds: None,
        })
        .collect()
}

/// Lists the suites that lost the most time, down to those that gained the most.
fn list_suites(by_group: &[Millis], names: &Catalog<RenamedId>) -> Vec<SuiteTime> {
    let mut by_area = BTreeMap::<_, Millis>::new();
    for (group, millis) in names.groups().iter().zip(by_group) {
        *by_area.entry((&group.config, group.area())).or_default() += *millis;
    }

    let mut suites = Vec::new();
    for ((config, area), millis) in by_area {
        let times = Times::new(millis);
        if times.is_significant() && !area.is_empty() {
            suites.push(SuiteTime {
                config: config.clone(),
                suite: area.into(),
                times,
            });
        }
    }

    suites.sort_by(|left, right| most_time_lost_first(&left.times, &right.times));
    if suites.len() > 2 * MAX_LISTED {
        suites.drain(MAX_LISTED..suites.len() - MAX_LISTED);
    }
    suites
}

/// Lists the target's first failures, and then the baseline's. Those that a rerun cured come last.
fn list_one_sided(mut failures: Vec<Failure>, names: &Catalog<RenamedId>) -> Vec<OneSided> {
    failures.sort_by_key(|failure| {
        let test = names.test(failure.row.test);
        (failure.is_on_baseline(), failure.passed_on_rerun(), test)
    });

    let mut listed = Vec::new();
    for side in failures.chunk_by(|left, right| left.is_on_baseline() == right.is_on_baseline()) {
        for failure in side.iter().take(MAX_LISTED) {
            let row = &failure.row;
            listed.push(OneSided {
                test: names.test(row.test).into(),
                baseline: failure.baseline,
                target: failure.target,
                cause: row.target.cause.or(row.baseline.cause),
                passed_on_rerun: failure.passed_on_rerun(),
            });
        }
    }
    listed
}

/// Estimates the standard deviation of a test's times, or returns None for too few of them.
///
/// It uses the median change from one run to the next, which one lasting step hardly moves.
fn spread(seconds: Vec<f64>) -> Option<f64> {
    if seconds.len() < MIN_HISTORY {
        return None;
    }
    let changes = seconds
        .iter()
        .tuple_windows()
        .map(|(earlier, later)| (later - earlier).abs())
        .sorted_by(f64::total_cmp)
        .collect_vec();
    let median = changes[changes.len() / 2];
    Some(SPREAD_SCALE * median)
}

/// The number and the summed time of some of one run's tests.
#[derive(Clone, Copy, Default, derive_more::AddAssign)]
struct TestTotal {
    tests: u32,
    millis: u64,
}

/// The longest tests seen so far, longest first, each with its milliseconds.
#[derive(Default)]
struct LongestTests(Vec<(RenamedId, u32)>);

impl LongestTests {
    /// Keeps the test if it is among the longest.
    #[inline]
    fn offer(&mut self, test: RenamedId, millis: u32) {
        let millis_to_beat = match self.0.get(MAX_LONGEST_TESTS - 1) {
            Some(&(_, last_millis)) => last_millis,
            None => 0,
        };
        if millis > millis_to_beat {
            let position = self
                .0
                .partition_point(|&(_, kept_millis)| kept_millis >= millis);
            self.0.insert(position, (test, millis));
            self.0.truncate(MAX_LONGEST_TESTS);
        }
    }

    fn list(&self, names: &Catalog<RenamedId>) -> Vec<LongTest> {
        self.0
            .iter()
            .map(|&(test, millis)| LongTest {
                test: names.test(test).into(),
                seconds: f64::from(millis) / MILLIS_PER_SECOND,
            })
            .collect()
    }
}

impl SideTime {
    fn of(results: &Results<RenamedId>, summary: &RunSummary, names: &Catalog<RenamedId>) -> Self {
        let mut by_part = vec![TestTotal::default(); results.parts().len()];
        let mut longest = LongestTests::default();
        for (test, outcome) in results.present() {
            let part = results.origin_index(test).unwrap_or_default();
            by_part[part] += TestTotal {
                tests: 1,
                millis: outcome.millis.into(),
            };
            longest.offer(test, outcome.millis);
        }

        let shards = list_shards(results, &by_part);
        let by_config = shards.chunk_by(|shard, next| shard.slot.config == next.slot.config);
        Self {
            seconds: summary.seconds(),
            wall_seconds: summary.wall_seconds(),
            has_several_sessions: summary.wall_millis.is_none() && has_several_sessions(results),
            parallelism: ratio(Some(summary.seconds()), summary.wall_seconds()),
            longest: longest.list(names),
            imbalance: by_config.filter_map(imbalance).collect(),
            shards,
        }
    }
}

/// Returns true if some file gives an elapsed time, or some upload holds several sessions.
fn has_several_sessions(results: &Results<RenamedId>) -> bool {
    results.parts().iter().any(|part| {
        let elapsed = part.findings.elapsed;
        elapsed == Elapsed::Unknown || elapsed.millis().is_some()
    })
}

/// Lists the shards that have tests. The list is empty for a run with only one.
fn list_shards(results: &Results<RenamedId>, by_part: &[TestTotal]) -> Vec<ShardTime> {
    let mut shards = Vec::new();
    for (slot, elapsed) in elapsed_by_slot(results) {
        let mut total = TestTotal::default();
        for (part, part_total) in results.parts().iter().zip(by_part) {
            if part.key.slot == *slot {
                total += *part_total;
            }
        }
        if total.tests > 0 {
            shards.push(ShardTime {
                slot: slot.clone(),
                tests: total.tests,
                seconds: total.millis as f64 / MILLIS_PER_SECOND,
                wall_seconds: elapsed
                    .millis()
                    .map(|millis| millis as f64 / MILLIS_PER_SECOND),
            });
        }
    }

    if shards.len() < 2 {
        return Vec::new();
    }
    shards
}

/// Measures the imbalance of one config's shards. Returns None if it has only one.
fn imbalance(shards: &[ShardTime]) -> Option<Imbalance> {
    if shards.len() < 2 {
        return None;
    }

    // Elapsed times are used only if every shard has one.
    let wall_seconds: Option<Vec<f64>> = shards.iter().map(|shard| shard.wall_seconds).collect();
    let seconds = match wall_seconds {
        Some(wall_seconds) => wall_seconds,
        None => shards.iter().map(|shard| shard.seconds).collect(),
    };

    let longest = seconds.iter().copied().position_max_by(f64::total_cmp)?;
    let mean = seconds.iter().sum::<f64>() / seconds.len() as f64;
    Some(Imbalance {
        config: shards[longest].slot.config.clone(),
        longest: shards[longest].clone(),
        ratio: ratio(Some(seconds[longest]), Some(mean))?,
    })
}
