//! The support matrix and queries, on ten targets.

use std::path::Path;

use itertools::Itertools;

use crate::driver::{API, Driver, archive};
use crate::fleet::upload_nights;
use crate::generate::{OPERATORS, Run};
use crate::measure::Amount::{self, Seconds};
use crate::measure::{Bounds, median, print};

const TARGETS: usize = 10;
const VALUES: usize = 500;
const QUERIES: [&str; 6] = [
    "op:linalg*+dtype:bfloat16",
    "(cumsum+or+addmm)+-complex",
    "only:rocm/mi350",
    "status:skipped+passed:rocm/gfx903",
    "message:/hip.*SOLVER/",
    "is:new+or+age:>30+or+owner:none+is:flaky",
];

pub fn measure(tests: usize, files: &Path, join: Amount) {
    let driver = Driver::start();
    let values = (0..VALUES)
        .map(|at| format!("{}_variant_{}", OPERATORS[at % 13], at / 13))
        .collect_vec();
    driver.call(
        "PUT",
        "/rules",
        format!("[[tag]]\nkey = \"op\"\nvalues = {values:?}"),
    );
    upload_nights(&driver, TARGETS + 1, |night, side| {
        archive(&Run { tests, night, side }.written_in(files))
    });
    driver.settle();
    let driver = driver.restart();
    let join = Some(("SQL join", join));
    let matrix = format!("{API}/support?by=op&per_page=1000");
    print(
        "support matrix, after a restart",
        Seconds(driver.fetch(&matrix)),
        join,
        Bounds::Ratio(2.0, 1.0),
    );
    driver.settle();
    // The number excludes no test, and keeps an earlier answer from being used again.
    let counted = median((0..9).map(|turn| driver.fetch(&format!("{matrix}&where=-suite:{turn}"))));
    print(
        "support matrix, warm, counted anew",
        counted,
        join,
        Bounds::Ratio(0.25, 0.1),
    );
    print(
        "support matrix, warm",
        median((0..9).map(|_| driver.fetch(&matrix))),
        join,
        Bounds::Ratio(0.25, 0.1),
    );
    for list in [
        "ledger?",
        "compare/tests?platform=rocm/mi350&show=all&",
        "search?",
    ] {
        let time =
            |query| {
                median((0..5).map(|_| {
                    driver.fetch(&format!("{API}/{list}where={query}").replace('>', "%3E"))
                }))
            };
        let slowest = QUERIES
            .map(time)
            .into_iter()
            .max_by(|a, b| a.value().total_cmp(&b.value()))
            .unwrap();
        let name = list.split(['?', '/']).next().unwrap();
        print(
            &format!("{name}, the slowest of six queries"),
            slowest,
            join,
            Bounds::Ratio(0.25, 0.1),
        );
    }
}
