//! A wide fleet and an old one, each cold and warm.

use std::path::Path;

use crate::driver::{API, Driver, archive};
use crate::generate::{Run, Side};
use crate::measure::Amount::{self, Bytes, Mebibytes, Seconds};
use crate::measure::{Bounds, median, print};
use crate::reading::one_report;
use crate::sections::{NEW_RULES, PAGES, page_path};

const PLATFORMS: usize = 50;
/// The targets' results are those of this many neighbouring nights, so that their gaps differ.
const VARIANTS: usize = 3;
/// Nights actually uploaded; a longer history repeats them.
const NIGHTS: usize = 2;
const THREE_YEARS: usize = 55_000;
const SMALL_SUITE: usize = 2000;

/// Returns the bytes that the last night added.
pub fn upload_nights(
    driver: &Driver,
    platforms: usize,
    body: impl Fn(usize, Side) -> Vec<u8>,
) -> u64 {
    let mut before = 0;
    for night in 0..NIGHTS {
        before = driver.stored_bytes();
        driver.upload(Side::Baseline, night, body(night, Side::Baseline));
        let variants: Vec<_> = (0..VARIANTS)
            .map(|shift| body(night + shift, Side::Target))
            .collect();
        let (_, answer) = driver.upload(Side::Target, night, variants[0].clone());
        assert_eq!(answer["complete"], true, "{answer}");
        for number in 2..platforms {
            driver.upload_as(
                &format!("rocm/gfx{}", 900 + number),
                night,
                variants[number % VARIANTS].clone(),
            );
        }
    }
    driver.stored_bytes() - before
}

pub fn wide(tests: usize, files: &Path, join: Amount) {
    let driver = Driver::start();
    let bytes = upload_nights(&driver, PLATFORMS, |night, side| {
        archive(&Run { tests, night, side }.written_in(files))
    }) as f64;
    let fleet = format!("{PLATFORMS} platforms");
    print(
        &format!("{fleet}: disk for a night"),
        Mebibytes(bytes / f64::from(1 << 20)),
        None,
        Bounds::None,
    );
    survey(driver, &fleet, join);
}

pub fn long(files: &Path, join: Amount) {
    let driver = Driver::start();
    upload_nights(&driver, PLATFORMS, |night, side| {
        std::fs::read(one_report(
            Run {
                tests: SMALL_SUITE,
                night,
                side,
            },
            files,
        ))
        .unwrap()
    });
    let driver = driver.grow_to(THREE_YEARS, NIGHTS, PLATFORMS);
    let fleet = format!("{THREE_YEARS} runs");
    let per_run = driver.stored_bytes() as f64 / THREE_YEARS as f64;
    print(
        &format!("{fleet}: disk for a run"),
        Bytes(per_run),
        None,
        Bounds::None,
    );
    survey(driver, &fleet, join);
}

fn survey(driver: Driver, fleet: &str, join: Amount) {
    let newest = driver
        .sql()
        .rows("SELECT commit FROM onpar_runs ORDER BY time DESC LIMIT 1")
        .remove(0);
    let gate = format!(
        "{API}/gate?platform={}&commit={newest}",
        Side::Target.platform()
    );
    let names = std::iter::once("gate").chain(PAGES);
    // In a single report the suites have longer names.
    let found = driver.call("GET", "/search?q=TestCommonCUDA&per_page=1", []);
    let suite = format!(
        "suite={}",
        found["tests"]["items"][0]["suite"].as_str().unwrap()
    );
    let path = |name, turn| match name {
        "gate" => gate.clone(),
        page => page_path(page, turn).replace("suite=test_ops", &suite),
    };
    let row = |name: &str, time| {
        print(
            &format!("{fleet}: {name}"),
            time,
            Some(("SQL join", join)),
            Bounds::None,
        )
    };
    let visit = |driver: &Driver, when: &str, times: usize| {
        for name in names.clone() {
            row(
                &format!("{name}, {when}"),
                median((0..times).map(|turn| driver.fetch(&path(name, turn)))),
            );
        }
    };

    let started = std::time::Instant::now();
    let driver = driver.restart();
    row("restart", Seconds(started.elapsed().as_secs_f64()));
    visit(&driver, "cold", 1);
    driver.settle();
    visit(&driver, "warm", 21);
    print(
        &format!("{fleet}: memory"),
        driver.peak_memory(),
        None,
        Bounds::None,
    );
    driver.call("PUT", "/rules", NEW_RULES);
    row("gate, after a rules change", Seconds(driver.fetch(&gate)));
    row(
        "overview, after a rules change",
        Seconds(driver.fetch(&page_path("overview", 0))),
    );
}
