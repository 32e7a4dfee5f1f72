//! Writes filters for googletest.
//!
//! A name is stored without `DISABLED_`, so a filter tries each place where that may have stood.

use itertools::Itertools;

use super::qualified;
use crate::parity::rerun::{Presence, RerunTest};
use crate::parity::{TestName, WHOLE_SUITE};

const DISABLED_PREFIX: &str = "DISABLED_";

/// Returns a value for `--gtest_filter`. It must fit in a command, so a test that ran gets only
/// its plain name.
pub fn filter(tests: &[RerunTest]) -> String {
    let mut names = Vec::new();
    for test in tests {
        if test.presence == Presence::Ran {
            names.push(qualified(&test.name.class, &test.name.name));
        } else {
            names.extend(spellings(&test.name));
        }
    }
    filter_of(names)
}

/// Returns a file for `--gtest_flagfile`.
pub fn flag_file(tests: &[RerunTest]) -> String {
    let names = tests.iter().flat_map(|test| spellings(&test.name));
    let filter = filter_of(names.collect());
    format!("--gtest_also_run_disabled_tests\n--gtest_filter={filter}")
}

fn filter_of(names: Vec<String>) -> String {
    if names.is_empty() {
        return "-*\n".into();
    }
    let mut patterns = names.iter().map(|name| pattern(name)).sorted().dedup();
    patterns.join(":") + "\n"
}

/// A filter has no escapes, so a character that would end the pattern becomes the wildcard `?`.
fn pattern(name: &str) -> String {
    name.replace(WHOLE_SUITE, "*")
        .replace(['-', ':', '\n'], "?")
}

/// Returns the test's plain name, and each name that disables it.
fn spellings(test: &TestName) -> Vec<String> {
    if test.class.is_empty() {
        return vec![test.name.clone()];
    }

    // `Sizes/Gemm/0` may be disabled before `Sizes` or `Gemm`, but not before a type's number.
    let mut classes = vec![
        test.class.clone(),
        format!("{DISABLED_PREFIX}{}", test.class),
    ];
    if let Some((instantiation, suite)) = test.class.split_once('/')
        && !suite.starts_with(|letter: char| letter.is_ascii_digit())
    {
        classes.push(format!("{instantiation}/{DISABLED_PREFIX}{suite}"));
    }

    let disabled_name = format!("{DISABLED_PREFIX}{}", test.name);
    let mut spellings = Vec::new();
    for class in &classes {
        spellings.push(qualified(class, &test.name));
        spellings.push(qualified(class, &disabled_name));
    }
    spellings
}
