//! Measures the support matrix and queries, on ten targets.

use std::path::Path;

use crate::driver::{API, Driver, archive};
use crate::fleet::upload_nights;
use crate::generate::{Run, operator_variant};
use crate::measure::Amount::{self, Seconds};
use crate::measure::median;
use crate::table::{Bounds, Row, Yardstick};

const TARGETS: usize = 10;
/// The operators that the rules name, each of which is a row of the matrix.
const OPERATORS: usize = 500;
const COLD_BOUNDS: Bounds = Bounds::ratio(2.0, 1.0);
const WARM_BOUNDS: Bounds = Bounds::ratio(0.25, 0.1);
const QUERIES: [&str; 6] = [
    "op:linalg*+dtype:bfloat16",
    "(cumsum+or+addmm)+-complex",
    "only:rocm/mi350",
    "status:skipped+passed:rocm/gfx903",
    "message:/hip.*SOLVER/",
    "is:new+or+age:>30+or+owner:none+is:flaky",
];
/// The name of each list that takes a query, and its path up to the `where` parameter.
const LISTS: [(&str, &str); 3] = [
    ("ledger", "ledger?"),
    ("compare", "compare/tests?platform=rocm/mi350&show=all&"),
    ("search", "search?"),
];

pub fn measure(tests: usize, files: &Path, join: Yardstick<'_>) {
    let driver = Driver::start();
    let operators: Vec<_> = (0..OPERATORS).map(operator_variant).collect();
    let rules = format!("[[tag]]\nkey = \"op\"\nvalues = {operators:?}");
    driver.call("PUT", "/rules", rules);
    upload_nights(&driver, TARGETS + 1, |night, side| {
        archive(&Run::new(tests, night, side).write_folder(files))
    });
    driver.wait_until_idle();

    let driver = driver.restart();
    measure_matrix(&driver, join);
    for (name, path) in LISTS {
        let slowest = slowest_query(&driver, path);
        Row::new(format!("{name}, the slowest of six queries"), slowest)
            .beside(join)
            .within(WARM_BOUNDS)
            .print();
    }
}

fn measure_matrix(driver: &Driver, join: Yardstick<'_>) {
    let path = format!("{API}/support?by=op&per_page=1000");
    let cold = Seconds(driver.time_get(&path));
    Row::new("support matrix, after a restart", cold)
        .beside(join)
        .within(COLD_BOUNDS)
        .print();
    driver.wait_until_idle();

    // The filter excludes no test. Its number keeps an earlier answer from being used again.
    let uncached_paths = (0..9).map(|turn| format!("{path}&where=-suite:{turn}"));
    let uncached = median(uncached_paths.map(|path| driver.time_get(&path)));
    Row::new("support matrix, warm, counted anew", uncached)
        .beside(join)
        .within(WARM_BOUNDS)
        .print();

    let cached = median((0..9).map(|_| driver.time_get(&path)));
    Row::new("support matrix, warm", cached)
        .beside(join)
        .within(WARM_BOUNDS)
        .print();
}

/// Returns the median time of the query that this list is slowest to answer.
fn slowest_query(driver: &Driver, list_path: &str) -> Amount {
    let mut slowest: f64 = 0.0;
    for query in QUERIES {
        let path = format!("{API}/{list_path}where={query}").replace('>', "%3E");
        let time = median((0..5).map(|_| driver.time_get(&path)));
        slowest = slowest.max(time.value());
    }
    Seconds(slowest)
}
