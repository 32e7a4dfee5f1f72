//! The sections of the benchmark. Each public method of [`Bench`] prints one section's rows.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::driver::{API, Driver, archive};
use crate::generate::{Run, Side};
use crate::measure::Amount::{self, Bytes, Mebibytes, Seconds};
use crate::measure::{Usage, measure_command, median, percentile, seconds};
use crate::pages::Page;
use crate::reading::write_single_report;
use crate::rivals::{self, RowTable};
use crate::table::{Bounds, Row, Yardstick};
use crate::{fleet, support};

const SIDES: [Side; 2] = [Side::Baseline, Side::Target];
/// The nights that are really uploaded. A longer history repeats them.
const NIGHTS: usize = 5;
const REQUESTS_PER_PAGE: usize = 400;
const BASELINE_SHARDS: usize = 26;
const SCORED_METRIC: &str = "onpar_comparisons_scored_total";

/// Rules that make the server score every comparison again.
pub const NEW_RULES: &str =
    "[[exclude]]\nsuite = \"inductor.test_cpu_repro\"\nreason = \"Not for GPUs\"";

/// The sizes to measure at, and the files and yardsticks that the sections share.
pub struct Bench {
    tests: usize,
    runs: usize,
    files: TempDir,
    row_table: OnceCell<RowTable>,
}

/// A page's 95th percentile on a server with a long history, and on one with a tenth of the runs.
struct PageTimes {
    page: Page,
    long_history: Amount,
    short_history: Amount,
}

impl PageTimes {
    /// The servers answer in turns, so that other load on the machine slows both alike.
    fn measure(page: Page, long_history: &Driver, short_history: &Driver) -> Self {
        let mut long_times = Vec::new();
        let mut short_times = Vec::new();
        for turn in 0..REQUESTS_PER_PAGE {
            let path = page.path(turn);
            long_times.push(long_history.time_get(&path));
            short_times.push(short_history.time_get(&path));
        }
        Self {
            page,
            long_history: percentile(95, long_times),
            short_history: percentile(95, short_times),
        }
    }
}

/// What it costs to compare two runs of one size, with the command and with a server.
struct Costs {
    command: Usage,
    server: Usage,
}

impl Bench {
    pub fn new(tests: usize, runs: usize) -> Self {
        Self {
            tests,
            runs,
            files: tempfile::tempdir().unwrap(),
            row_table: OnceCell::new(),
        }
    }

    /// Measures `onpar compare` against a bare scan of the same XML.
    pub fn compare(&self) {
        self.compare_with_scan("`onpar compare`", &self.both_folders(self.tests));

        let runs = SIDES.map(|side| Run::new(self.tests, 0, side));
        let reports = runs.map(|run| write_single_report(run, self.files.path()));
        self.compare_with_scan("`onpar compare`, one file a side", &reports);
    }

    fn compare_with_scan(&self, name: &str, paths: &[PathBuf]) {
        // The two take turns, so that other load on the machine slows both alike.
        let mut scan_times = Vec::new();
        let mut usages = Vec::new();
        for _ in 0..9 {
            scan_times.push(seconds(|| rivals::scan(paths)));
            usages.push(self.compare_once(paths));
        }

        let usage = typical_usage(&usages);
        Row::new(name, Seconds(usage.seconds))
            .beside(Yardstick::new("quick-xml scan", median(scan_times)))
            .within(Bounds::ratio(1.5, 1.2))
            .print();
        let bounds = Bounds::Absolute {
            target: Mebibytes(250.0),
            goal: None,
        };
        Row::new(format!("{name}, memory"), usage.peak_memory)
            .within(bounds)
            .print();
    }

    /// Measures `onpar compare` against a Python script that uses junitparser.
    pub fn junitparser(&self) {
        let mut command = match rivals::junitparser() {
            Ok(command) => command,
            Err(reason) => {
                eprintln!("junitparser is not measured: {reason}");
                return;
            }
        };
        let script = measure_command(command.args(self.both_folders(self.tests)));
        let onpar = self.compare_three_times(self.tests);

        Row::new("`onpar compare`", Seconds(onpar.seconds))
            .beside(Yardstick::new("junitparser", Seconds(script.seconds)))
            .print();
        Row::new("`onpar compare`, memory", onpar.peak_memory)
            .beside(Yardstick::new("junitparser", script.peak_memory))
            .print();
    }

    /// Measures a project's first upload, and later uploads of the same tests.
    pub fn upload(&self) {
        let copy = self.row_table().copy;
        let baseline = archive(&self.folder(self.tests, 0, Side::Baseline));
        let target = archive(&self.folder(self.tests, 0, Side::Target));

        let mut first_times = Vec::new();
        for _ in 0..3 {
            let driver = Driver::start();
            first_times.push(driver.upload(Side::Baseline, 0, baseline.clone()).seconds);
        }

        let driver = Driver::start();
        driver.upload(Side::Baseline, 0, baseline);
        driver.upload(Side::Target, 0, target.clone());
        let mut later_times = Vec::new();
        for night in 1..=5 {
            driver.wait_until_idle();
            later_times.push(driver.upload(Side::Target, night, target.clone()).seconds);
        }

        Row::new("upload of known tests", median(later_times))
            .beside(copy)
            .within(Bounds::ratio(0.15, 0.1))
            .print();
        Row::new("a project's first upload", median(first_times))
            .beside(copy)
            .within(Bounds::ratio(2.0, 1.0))
            .print();
    }

    /// Measures the disk space that each result takes after the first night.
    pub fn bytes(&self) {
        let row_size = self.row_table().bytes_per_result;
        let driver = Driver::start();
        self.upload_night(&driver, 0);
        let bytes_before = driver.stored_bytes();

        let mut results = 0;
        for night in 1..NIGHTS {
            results += self.upload_night(&driver, night);
        }

        let added_bytes = driver.stored_bytes() - bytes_before;
        let per_result = Bytes(added_bytes as f64 / results as f64);
        let bounds = Bounds::Absolute {
            target: Bytes(4.0),
            goal: Some(Bytes(2.0)),
        };
        Row::new("bytes per further result", per_result)
            .beside(row_size)
            .within(bounds)
            .print();
    }

    /// Measures the comparison of two stored runs that no cache holds.
    pub fn stored(&self) {
        let join = self.row_table().join;
        // Every score is stored before this restart, so the server decodes only the newest runs.
        let driver = self.server_with_history(60).restart();
        driver.wait_until_idle();
        let run_ids = driver
            .sql()
            .rows("SELECT run FROM onpar_runs ORDER BY time, platform LIMIT 36");

        let mut times = Vec::new();
        for two_nights in run_ids.chunks(2 * SIDES.len()) {
            // The first night's baseline has no stored score with the second night's target.
            let baseline = two_nights.first().unwrap();
            let target = two_nights.last().unwrap();
            let path = format!("{API}/compare?baseline={baseline}&target={target}");
            times.push(driver.time_get(&path));
        }

        let scored = driver.metric(SCORED_METRIC);
        assert_eq!(scored, Some(9.0), "a comparison was cached");
        Row::new("two stored runs, not cached", median(times))
            .beside(join)
            .within(Bounds::ratio(0.04, 0.02))
            .print();
    }

    /// Measures the pages of a long history, and then a restart and a change of rules.
    pub fn pages(&self) {
        let join = self.row_table().join;
        let driver = self.server_with_history(self.runs);
        let short_runs = self.runs / 10;
        let short_history = self.server_with_history(short_runs);
        let all_times = Page::ALL.map(|page| PageTimes::measure(page, &driver, &short_history));
        drop(short_history);

        for times in &all_times {
            self.page_row(times)
                .beside(join)
                .within(Bounds::ratio(0.03, 0.02))
                .print();
        }
        let short_name = format!("at {short_runs} runs");
        for times in &all_times {
            self.page_row(times)
                .beside(Yardstick::new(&short_name, times.short_history))
                .within(Bounds::ratio(1.5, 1.1))
                .print();
        }

        let driver = driver.restart();
        let first_page = driver.time_get(&Page::Overview.path(0));
        Row::new("first page after a restart", Seconds(first_page)).print();
        self.change_rules(&driver);
    }

    fn page_row(&self, times: &PageTimes) -> Row<'static> {
        let name = format!("{} page, p95 at {} runs", times.page.name(), self.runs);
        Row::new(name, times.long_history)
    }

    /// Measures how long the server takes to score its whole history under new rules.
    fn change_rules(&self, driver: &Driver) {
        driver.wait_until_idle();
        let time = seconds(|| {
            driver.call("PUT", "/rules", NEW_RULES);
            driver.wait_until_idle();
        });

        let comparisons = self.runs as f64 / SIDES.len() as f64;
        let scored = driver.metric(SCORED_METRIC);
        assert!(scored >= Some(comparisons), "not all were recomputed");
        let name = format!("recomputing {} runs after a rule change", self.runs);
        Row::new(name, Seconds(time)).print();
    }

    /// Measures how time and memory grow with ten times the tests.
    pub fn scale(&self) {
        let usual = self.costs_at(self.tests);
        let tenfold = self.costs_at(10 * self.tests);

        self.print_growth(
            "`onpar compare`",
            Seconds(usual.command.seconds),
            Seconds(tenfold.command.seconds),
            11.0,
        );
        self.print_growth(
            "`onpar compare`, memory",
            usual.command.peak_memory,
            tenfold.command.peak_memory,
            12.0,
        );
        self.print_growth(
            "two uploads and their comparison",
            Seconds(usual.server.seconds),
            Seconds(tenfold.server.seconds),
            12.0,
        );
        self.print_growth(
            "server memory",
            usual.server.peak_memory,
            tenfold.server.peak_memory,
            12.0,
        );
    }

    fn print_growth(&self, name: &str, usual: Amount, tenfold: Amount, target: f64) {
        let usual_size = format!("at {} tests", self.tests);
        Row::new(format!("{name}, 10× the tests"), tenfold)
            .beside(Yardstick::new(&usual_size, usual))
            .within(Bounds::ratio(target, 10.0))
            .print();
    }

    fn costs_at(&self, tests: usize) -> Costs {
        let command = self.compare_three_times(tests);

        let baseline = archive(&self.folder(tests, 0, Side::Baseline));
        let target = archive(&self.folder(tests, 0, Side::Target));
        let comparison_path = format!("{API}/compare?platform={}", Side::Target.platform());
        let driver = Driver::start();
        let mut seconds = driver.upload(Side::Baseline, 0, baseline).seconds;
        seconds += driver.upload(Side::Target, 0, target).seconds;
        seconds += driver.time_get(&comparison_path);
        let server = Usage {
            seconds,
            peak_memory: driver.peak_memory(),
        };

        Costs { command, server }
    }

    /// Measures the server's memory while all the shards of a run upload at once.
    pub fn shards(&self) {
        let driver = Driver::start();
        // On the first night every name is new. On the second, a catalog and a cache are in memory.
        for night in 0..2 {
            self.upload_shards_at_once(&driver, night);
            let target = archive(&self.folder(self.tests, night, Side::Target));
            driver.upload(Side::Target, night, target);
            driver.wait_until_idle();
        }

        let comparison = driver.call("GET", "/compare?platform=rocm/mi350", []);
        assert_eq!(comparison["complete"], true);
        let name = format!("server memory, {BASELINE_SHARDS} shards at once");
        let bounds = Bounds::Absolute {
            target: Mebibytes(500.0),
            goal: Some(Mebibytes(300.0)),
        };
        Row::new(name, driver.peak_memory()).within(bounds).print();
    }

    fn upload_shards_at_once(&self, driver: &Driver, night: usize) {
        let folder = self.folder(self.tests, night, Side::Baseline);
        let shards = folder.read_dir().unwrap();
        let bodies: Vec<_> = shards
            .map(|shard| archive(&shard.unwrap().path()))
            .collect();
        assert_eq!(bodies.len(), BASELINE_SHARDS);

        std::thread::scope(|scope| {
            for body in bodies {
                scope.spawn(move || driver.upload(Side::Baseline, night, body));
            }
        });
    }

    pub fn support(&self) {
        support::measure(self.tests, self.files.path(), self.row_table().join);
    }

    pub fn wide(&self) {
        fleet::wide(self.tests, self.files.path(), self.row_table().join);
    }

    pub fn long(&self) {
        fleet::long(self.files.path(), self.row_table().join);
    }

    /// Returns the folder of a run's reports, and writes it on first use.
    fn folder(&self, tests: usize, night: usize, side: Side) -> PathBuf {
        Run::new(tests, night, side).write_folder(self.files.path())
    }

    /// Returns the first night's folders, in the order that `onpar compare` takes them.
    fn both_folders(&self, tests: usize) -> [PathBuf; 2] {
        SIDES.map(|side| self.folder(tests, 0, side))
    }

    /// Returns the yardsticks of a plain SQL table, and measures them on first use.
    fn row_table(&self) -> &RowTable {
        self.row_table.get_or_init(|| RowTable::measure(self.tests))
    }

    fn compare_once(&self, paths: &[PathBuf]) -> Usage {
        let mut onpar = Command::new(env!("CARGO_BIN_EXE_onpar"));
        onpar
            .arg("compare")
            .args(paths)
            .current_dir(self.files.path());
        measure_command(&mut onpar)
    }

    fn compare_three_times(&self, tests: usize) -> Usage {
        let folders = self.both_folders(tests);
        let usages: Vec<_> = (0..3).map(|_| self.compare_once(&folders)).collect();
        typical_usage(&usages)
    }

    /// Uploads both sides of a night, and returns the number of results.
    fn upload_night(&self, driver: &Driver, night: usize) -> u64 {
        let mut results = 0;
        for side in SIDES {
            let body = archive(&self.folder(self.tests, night, side));
            let receipt = driver.upload(side, night, body).receipt;
            assert_eq!(receipt["complete"], true, "{receipt}");
            for status in ["passed", "failed", "error", "skipped", "xfailed"] {
                results += receipt["counts"][status].as_u64().unwrap();
            }
        }
        results
    }

    /// Starts a server that holds at least this many runs, all scored.
    fn server_with_history(&self, runs: usize) -> Driver {
        let driver = Driver::start();
        for night in 0..NIGHTS {
            self.upload_night(&driver, night);
        }
        driver.grow_to(runs, NIGHTS, SIDES.len())
    }
}

/// Returns the median time of several runs of a command, with the memory of the first.
fn typical_usage(usages: &[Usage]) -> Usage {
    Usage {
        seconds: median(usages.iter().map(|usage| usage.seconds)).value(),
        peak_memory: usages[0].peak_memory,
    }
}
