//! Measures a project with many platforms, and one with a long history, each cold and warm.

use std::path::Path;
use std::time::Instant;

use crate::driver::{API, Driver, archive};
use crate::generate::{Run, Side};
use crate::measure::Amount::{self, Bytes, Mebibytes, Seconds};
use crate::measure::median;
use crate::pages::Page;
use crate::reading::write_single_report;
use crate::sections::NEW_RULES;
use crate::table::{Row, Yardstick};

const PLATFORMS: usize = 50;
/// The targets' results are those of this many neighbouring nights, so that their gaps differ.
const VARIANTS: usize = 3;
/// The nights that are really uploaded. A longer history repeats them.
const NIGHTS: usize = 2;
const RUNS_IN_THREE_YEARS: usize = 55_000;
const TESTS_IN_SMALL_SUITE: usize = 2000;
const WARM_REQUESTS: usize = 21;
const BYTES_PER_MEBIBYTE: f64 = 1024.0 * 1024.0;

/// Uploads every night for every platform, and returns the bytes that the last night added.
/// `body` makes the upload for a night and a side.
pub fn upload_nights(
    driver: &Driver,
    platforms: usize,
    body: impl Fn(usize, Side) -> Vec<u8>,
) -> u64 {
    let mut bytes_before_night = 0;
    for night in 0..NIGHTS {
        bytes_before_night = driver.stored_bytes();
        driver.upload(Side::Baseline, night, body(night, Side::Baseline));

        let variants: Vec<_> = (0..VARIANTS)
            .map(|shift| body(night + shift, Side::Target))
            .collect();
        let receipt = driver
            .upload(Side::Target, night, variants[0].clone())
            .receipt;
        assert_eq!(receipt["complete"], true, "{receipt}");

        // The baseline and the usual target are the first two platforms.
        for number in 2..platforms {
            let platform = format!("rocm/gfx{}", 900 + number);
            driver.upload_as(&platform, night, variants[number % VARIANTS].clone());
        }
    }
    driver.stored_bytes() - bytes_before_night
}

/// Measures full-sized runs on many platforms.
pub fn wide(tests: usize, files: &Path, join: Yardstick<'_>) {
    let driver = Driver::start();
    let bytes = upload_nights(&driver, PLATFORMS, |night, side| {
        archive(&Run::new(tests, night, side).write_folder(files))
    });

    let label = format!("{PLATFORMS} platforms");
    let per_night = Mebibytes(bytes as f64 / BYTES_PER_MEBIBYTE);
    Row::new(format!("{label}: disk for a night"), per_night).print();
    Survey::new(&driver, label, join).run(driver);
}

/// Measures three years of small runs on many platforms.
pub fn long(files: &Path, join: Yardstick<'_>) {
    let driver = Driver::start();
    upload_nights(&driver, PLATFORMS, |night, side| {
        let run = Run::new(TESTS_IN_SMALL_SUITE, night, side);
        std::fs::read(write_single_report(run, files)).unwrap()
    });
    let driver = driver.grow_to(RUNS_IN_THREE_YEARS, NIGHTS, PLATFORMS);

    let label = format!("{RUNS_IN_THREE_YEARS} runs");
    let per_run = Bytes(driver.stored_bytes() as f64 / RUNS_IN_THREE_YEARS as f64);
    Row::new(format!("{label}: disk for a run"), per_run).print();
    Survey::new(&driver, label, join).run(driver);
}

/// Times the gate and every page of a project that is filled already.
struct Survey<'a> {
    /// The start of each row's name.
    label: String,
    join: Yardstick<'a>,
    gate_path: String,
    /// The `suite=` parameter of the test page. In a single report, suites have longer names.
    suite_parameter: String,
}

impl<'a> Survey<'a> {
    fn new(driver: &Driver, label: String, join: Yardstick<'a>) -> Self {
        let commits = driver
            .sql()
            .rows("SELECT commit FROM onpar_runs ORDER BY time DESC LIMIT 1");
        let platform = Side::Target.platform();
        let found = driver.call("GET", "/search?q=TestCommonCUDA&per_page=1", []);
        let suite = found["tests"]["items"][0]["suite"].as_str().unwrap();
        Self {
            label,
            join,
            gate_path: format!("{API}/gate?platform={platform}&commit={}", commits[0]),
            suite_parameter: format!("suite={suite}"),
        }
    }

    fn run(&self, driver: Driver) {
        let started = Instant::now();
        let driver = driver.restart();
        self.print("restart", Seconds(started.elapsed().as_secs_f64()));

        self.visit_everything(&driver, "cold", 1);
        driver.wait_until_idle();
        self.visit_everything(&driver, "warm", WARM_REQUESTS);
        Row::new(format!("{}: memory", self.label), driver.peak_memory()).print();

        driver.call("PUT", "/rules", NEW_RULES);
        let gate = driver.time_get(&self.gate_path);
        self.print("gate, after a rules change", Seconds(gate));
        let overview = driver.time_get(&Page::Overview.path(0));
        self.print("overview, after a rules change", Seconds(overview));
    }

    fn visit_everything(&self, driver: &Driver, cache_state: &str, requests: usize) {
        let gate = median((0..requests).map(|_| driver.time_get(&self.gate_path)));
        self.print(&format!("gate, {cache_state}"), gate);

        for page in Page::ALL {
            let paths = (0..requests).map(|turn| self.page_path(page, turn));
            let time = median(paths.map(|path| driver.time_get(&path)));
            self.print(&format!("{}, {cache_state}", page.name()), time);
        }
    }

    fn page_path(&self, page: Page, turn: usize) -> String {
        page.path(turn)
            .replace("suite=test_ops", &self.suite_parameter)
    }

    fn print(&self, name: &str, time: Amount) {
        Row::new(format!("{}: {name}", self.label), time)
            .beside(self.join)
            .print();
    }
}
