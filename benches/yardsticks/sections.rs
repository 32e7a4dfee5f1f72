//! The measurements.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::driver::{API, Driver, archive};
use crate::fleet;
use crate::generate::{OPERATORS, Run, Side, test_name};
use crate::measure::Amount::{self, Bytes, Mebibytes, Seconds};
use crate::measure::{Bounds, median, percentile, print, seconds, watch};
use crate::reading::one_report;
use crate::rivals::{self, RowTable};

const SIDES: [Side; 2] = [Side::Baseline, Side::Target];
/// Nights actually uploaded; a longer history repeats them.
const NIGHTS: usize = 5;
pub const PAGES: [&str; 6] = [
    "overview",
    "trend",
    "comparison",
    "test",
    "ledger",
    "search",
];
const REQUESTS_PER_PAGE: usize = 400;
pub const NEW_RULES: &str =
    "[[exclude]]\nsuite = \"inductor.test_cpu_repro\"\nreason = \"Not for GPUs\"";

pub struct Bench {
    tests: usize,
    runs: usize,
    files: TempDir,
    row_table: OnceCell<RowTable>,
}

/// Each request for a test or a search names a different one.
pub fn page_path(page: &str, turn: usize) -> String {
    let path = match page {
        "trend" => "/trend".into(),
        "comparison" => format!("/compare?platform={}", Side::Target.platform()),
        "test" => format!(
            "/test?config=default&suite=test_ops&class=TestCommonCUDA&name={}",
            test_name(turn)
        ),
        "ledger" => "/ledger".into(),
        "search" => format!("/search?q={}_variant_{}", OPERATORS[turn % 13], turn / 13),
        _ => String::new(),
    };
    format!("/p/torch{path}")
}

/// The servers answer in turns, so that other load on the machine slows both.
fn page_times(drivers: [&Driver; 2]) -> [[Amount; 2]; 6] {
    PAGES.map(|page| {
        let turns: Vec<_> = (0..REQUESTS_PER_PAGE)
            .map(|turn| drivers.map(|driver| driver.fetch(&page_path(page, turn))))
            .collect();
        [0, 1].map(|side| percentile(95, turns.iter().map(|turn| turn[side])))
    })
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

    fn folder(&self, tests: usize, night: usize, side: Side) -> PathBuf {
        Run { tests, night, side }.written_in(self.files.path())
    }

    fn both_folders(&self, tests: usize) -> [PathBuf; 2] {
        SIDES.map(|side| self.folder(tests, 0, side))
    }

    fn row_table(&self) -> &RowTable {
        self.row_table.get_or_init(|| RowTable::measure(self.tests))
    }

    fn compare_once(&self, paths: &[PathBuf; 2]) -> (f64, Amount) {
        let mut onpar = Command::new(env!("CARGO_BIN_EXE_onpar"));
        watch(
            onpar
                .arg("compare")
                .args(paths)
                .current_dir(self.files.path()),
        )
    }

    fn compare_often(&self, tests: usize, times: usize) -> (Amount, Amount) {
        let folders = self.both_folders(tests);
        let all: Vec<_> = (0..times).map(|_| self.compare_once(&folders)).collect();
        (median(all.iter().map(|once| once.0)), all[0].1)
    }

    /// Returns the number of results.
    fn upload_night(&self, driver: &Driver, night: usize) -> u64 {
        let upload = |side| {
            let (_, answer) =
                driver.upload(side, night, archive(&self.folder(self.tests, night, side)));
            assert_eq!(answer["complete"], true, "{answer}");
            ["passed", "failed", "error", "skipped", "xfailed"]
                .map(|status| answer["counts"][status].as_u64().unwrap())
        };
        SIDES.into_iter().flat_map(upload).sum()
    }

    fn history(&self, runs: usize) -> Driver {
        let driver = Driver::start();
        for night in 0..NIGHTS {
            self.upload_night(&driver, night);
        }
        driver.grow_to(runs, NIGHTS, SIDES.len())
    }

    pub fn compare(&self) {
        self.compare_with_scan("`onpar compare`", &self.both_folders(self.tests));
        let reports = SIDES.map(|side| {
            one_report(
                Run {
                    tests: self.tests,
                    night: 0,
                    side,
                },
                self.files.path(),
            )
        });
        self.compare_with_scan("`onpar compare`, one file a side", &reports);
    }

    fn compare_with_scan(&self, name: &str, paths: &[PathBuf; 2]) {
        // In turns, so that other load on the machine slows both.
        let turns: Vec<_> = (0..9)
            .map(|_| (seconds(|| rivals::scan(paths)), self.compare_once(paths)))
            .collect();
        let scan = median(turns.iter().map(|turn| turn.0));
        let time = median(turns.iter().map(|turn| turn.1.0));
        print(
            name,
            time,
            Some(("quick-xml scan", scan)),
            Bounds::Ratio(1.5, 1.2),
        );
        print(
            &format!("{name}, memory"),
            turns[0].1.1,
            None,
            Bounds::Absolute(Mebibytes(250.0), None),
        );
    }

    pub fn junitparser(&self) {
        let mut command = match rivals::junitparser() {
            Ok(command) => command,
            Err(why) => return eprintln!("junitparser is not measured: {why}"),
        };
        let theirs = watch(command.args(self.both_folders(self.tests)));
        let ours = self.compare_often(self.tests, 3);
        print(
            "`onpar compare`",
            ours.0,
            Some(("junitparser", Seconds(theirs.0))),
            Bounds::None,
        );
        print(
            "`onpar compare`, memory",
            ours.1,
            Some(("junitparser", theirs.1)),
            Bounds::None,
        );
    }

    pub fn upload(&self) {
        let copy = Some(("COPY of rows", self.row_table().copy));
        let [baseline, target] = self.both_folders(self.tests).map(|folder| archive(&folder));
        let first = median((0..3).map(|_| {
            Driver::start()
                .upload(Side::Baseline, 0, baseline.clone())
                .0
        }));
        let driver = Driver::start();
        driver.upload(Side::Baseline, 0, baseline);
        driver.upload(Side::Target, 0, target.clone());
        let known = |night| {
            driver.settle();
            driver.upload(Side::Target, night, target.clone()).0
        };
        print(
            "upload of known tests",
            median((1..=5).map(known)),
            copy,
            Bounds::Ratio(0.15, 0.1),
        );
        print(
            "a project's first upload",
            first,
            copy,
            Bounds::Ratio(2.0, 1.0),
        );
    }

    pub fn bytes(&self) {
        let rows = self.row_table().bytes_per_result;
        let driver = Driver::start();
        self.upload_night(&driver, 0);
        let before = driver.stored_bytes();
        let results: u64 = (1..NIGHTS)
            .map(|night| self.upload_night(&driver, night))
            .sum();
        let bytes = (driver.stored_bytes() - before) as f64;
        let bounds = Bounds::Absolute(Bytes(4.0), Some(Bytes(2.0)));
        print(
            "bytes per further result",
            Bytes(bytes / results as f64),
            Some(("a row", rows)),
            bounds,
        );
    }

    pub fn stored(&self) {
        // Restarted with every score stored, so that it has decoded none but the newest runs.
        let join = self.row_table().join;
        let driver = self.history(60).restart();
        driver.settle();
        let runs = driver
            .sql()
            .rows("SELECT run FROM onpar_runs ORDER BY time, platform LIMIT 36");
        // A baseline, and the target of the night after.
        let compare = |runs: &[String]| {
            driver.fetch(&format!(
                "{API}/compare?baseline={}&target={}",
                runs[0], runs[3]
            ))
        };
        let time = median(runs.chunks(4).map(compare));
        assert_eq!(
            driver.metric("onpar_comparisons_scored_total"),
            Some(9.0),
            "a comparison was cached"
        );
        print(
            "two stored runs, not cached",
            time,
            Some(("SQL join", join)),
            Bounds::Ratio(0.04, 0.02),
        );
    }

    pub fn pages(&self) {
        let join = Some(("SQL join", self.row_table().join));
        let runs = self.runs;
        let driver = self.history(runs);
        let times = page_times([&driver, &self.history(runs / 10)]);
        for (page, [time, _]) in PAGES.iter().zip(times) {
            print(
                &format!("{page} page, p95 at {runs} runs"),
                time,
                join,
                Bounds::Ratio(0.03, 0.02),
            );
        }
        let itself = format!("at {} runs", runs / 10);
        for (page, [time, short]) in PAGES.iter().zip(times) {
            print(
                &format!("{page} page, p95 at {runs} runs"),
                time,
                Some((&itself, short)),
                Bounds::Ratio(1.5, 1.1),
            );
        }

        let driver = driver.restart();
        print(
            "first page after a restart",
            Seconds(driver.fetch(&page_path("overview", 0))),
            None,
            Bounds::None,
        );
        driver.settle();
        let recomputing = seconds(|| {
            driver.call("PUT", "/rules", NEW_RULES);
            driver.settle();
        });
        assert!(
            driver.metric("onpar_comparisons_scored_total") >= Some(runs as f64 / 2.0),
            "not all were recomputed"
        );
        print(
            &format!("recomputing {runs} runs after a rule change"),
            Seconds(recomputing),
            None,
            Bounds::None,
        );
    }

    pub fn scale(&self) {
        let measure = |tests| {
            let (compare, compare_memory) = self.compare_often(tests, 3);
            let [baseline, target] = self.both_folders(tests).map(|folder| archive(&folder));
            let driver = Driver::start();
            let serving = driver.upload(Side::Baseline, 0, baseline).0
                + driver.upload(Side::Target, 0, target).0
                + driver.fetch(&format!(
                    "{API}/compare?platform={}",
                    Side::Target.platform()
                ));
            [
                compare,
                compare_memory,
                Seconds(serving),
                driver.peak_memory(),
            ]
        };
        let small = measure(self.tests);
        let large = measure(10 * self.tests);
        let itself = format!("at {} tests", self.tests);
        let names = [
            "`onpar compare`",
            "`onpar compare`, memory",
            "two uploads and their comparison",
            "server memory",
        ];
        let targets = [11.0, 12.0, 12.0, 12.0];
        for (name, target, large, small) in itertools::izip!(names, targets, large, small) {
            print(
                &format!("{name}, 10× the tests"),
                large,
                Some((&itself, small)),
                Bounds::Ratio(target, 10.0),
            );
        }
    }

    pub fn support(&self) {
        crate::support::measure(self.tests, self.files.path(), self.row_table().join);
    }

    pub fn wide(&self) {
        fleet::wide(self.tests, self.files.path(), self.row_table().join);
    }

    pub fn long(&self) {
        fleet::long(self.files.path(), self.row_table().join);
    }

    pub fn shards(&self) {
        let driver = &Driver::start();
        // First with every name new, then with a catalog and a cache in memory.
        for night in 0..2 {
            let shards = self
                .folder(self.tests, night, Side::Baseline)
                .read_dir()
                .unwrap();
            let bodies: Vec<_> = shards
                .map(|shard| archive(&shard.unwrap().path()))
                .collect();
            assert_eq!(bodies.len(), 26);
            std::thread::scope(|scope| {
                for body in bodies {
                    scope.spawn(move || driver.upload(Side::Baseline, night, body));
                }
            });
            driver.upload(
                Side::Target,
                night,
                archive(&self.folder(self.tests, night, Side::Target)),
            );
            driver.settle();
        }
        assert_eq!(
            driver.call("GET", "/compare?platform=rocm/mi350", [])["complete"],
            true
        );
        let bounds = Bounds::Absolute(Mebibytes(500.0), Some(Mebibytes(300.0)));
        print(
            "server memory, 26 shards at once",
            driver.peak_memory(),
            None,
            bounds,
        );
    }
}
