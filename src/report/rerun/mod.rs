//! Writes a list of tests in the form that makes a test runner run only those.

mod ctest;
mod googletest;
mod pytest;

use itertools::Itertools;
use serde::Deserialize;
use utoipa::ToSchema;

use super::table::one_line;
use crate::parity::display::{first_few, plural};
use crate::parity::rerun::{Presence, RerunTests};
use crate::parity::{TestName, WHOLE_SUITE};

/// The most absent tests that a warning names.
const MAX_NAMES_IN_WARNING: usize = 20;

/// The most bytes that Linux allows in one argument, less room for the flag's name.
const MAX_ARGUMENT_BYTES: usize = 131_000;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema, clap::ValueEnum, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Rerun {
    /// A node id on each line, for `pytest @FILE`
    Pytest,
    /// A value for `--gtest_filter`
    Gtest,
    /// A file for `--gtest_flagfile`, of any length, that runs disabled tests too
    GtestFlags,
    /// A value for `ctest -R` on each line; only a long list has several
    Ctest,
    /// A target on each line, for `bazel test --target_pattern_file`
    Bazel,
    /// A full name on each line
    #[default]
    Names,
}

/// The text for a runner, and what its user should know.
pub struct RerunList {
    pub text: String,
    pub warnings: Vec<String>,
}

impl Rerun {
    /// Writes the tests in this form, with warnings about those that may not run.
    pub fn list(self, tests: &RerunTests) -> RerunList {
        let text = self.text_for(tests);
        let absent = Self::Names.text(&tests.absent());
        let mut warnings = self.warnings(&text, &absent);

        let has_disabled_test = tests
            .tests
            .iter()
            .any(|test| test.presence == Presence::Disabled);
        if self == Self::Gtest && has_disabled_test {
            warnings.push("disabled tests run only with --gtest_also_run_disabled_tests".into());
        }
        RerunList { text, warnings }
    }

    /// Writes tests of which only the names are known, and so leaves none out.
    pub fn text(self, names: &[TestName]) -> String {
        self.text_for(&RerunTests::of_names(names))
    }

    /// Writes the tests in this form, sorted and each once. An empty list selects no test.
    pub fn text_for(self, tests: &RerunTests) -> String {
        let names = tests.tests.iter().map(|test| &test.name);
        match self {
            Self::Pytest => pytest::arguments(tests),
            Self::Gtest => googletest::filter(&tests.tests),
            Self::GtestFlags => googletest::flag_file(&tests.tests),
            Self::Ctest => ctest::expressions(names),
            Self::Bazel => sorted_lines(names.map(|name| name.suite.clone())),
            Self::Names => sorted_lines(names.map(|name| one_line(&name.to_string()))),
        }
    }

    /// Returns the warnings for a text in this form. `absent` has a line for each listed test
    /// that the target's results lack.
    pub fn warnings(self, text: &str, absent: &str) -> Vec<String> {
        let mut warnings = Vec::new();
        warnings.extend(self.absence_warning(absent));

        if self == Self::Gtest && text.len() > MAX_ARGUMENT_BYTES {
            warnings.push("this filter is too long for a command; use gtest-flags".into());
        }
        if self == Self::Ctest && text.lines().count() > 1 {
            warnings.push(format!(
                "this list is too long for one `ctest -R`; run each line, with `{}`",
                ctest::USAGE
            ));
        }
        warnings
    }

    fn absence_warning(self, absent: &str) -> Option<String> {
        if absent.is_empty() {
            return None;
        }
        let count = plural(absent.lines().count(), "test");
        let names = first_few(absent.lines(), MAX_NAMES_IN_WARNING);
        match self {
            Self::Pytest => Some(format!(
                "left out {count} that the target's results lack, \
                 since one unknown id stops pytest: {names}"
            )),
            Self::Gtest | Self::GtestFlags | Self::Ctest => Some(format!(
                "the rerun may leave out {count} that the target's results lack: {names}"
            )),
            Self::Bazel | Self::Names => None,
        }
    }

    /// Guesses a test's runner from the shape of its name.
    pub fn likely_for(test: &TestName) -> Self {
        let is_in_bazel_target = test.suite.contains("//");
        let is_in_module = !test.suite.is_empty() && !is_in_bazel_target;
        if is_in_bazel_target && test.name == WHOLE_SUITE {
            Self::Bazel
        } else if is_in_module && test.name.starts_with("test") {
            Self::Pytest
        } else if test.class.is_empty() {
            Self::Ctest
        } else {
            Self::Gtest
        }
    }

    /// Returns the command that runs the tests, once the text is saved as `tests.txt`.
    pub fn usage(self) -> Option<&'static str> {
        match self {
            Self::Pytest => Some("pytest @tests.txt"),
            Self::Gtest => {
                Some("./tests --gtest_also_run_disabled_tests --gtest_filter=\"$(cat tests.txt)\"")
            }
            Self::GtestFlags => Some("./tests --gtest_flagfile=tests.txt"),
            Self::Ctest => Some(ctest::USAGE),
            Self::Bazel => Some("bazel test --target_pattern_file=tests.txt"),
            Self::Names => None,
        }
    }
}

/// Returns the texts that are not empty, sorted, each once and on a line of its own.
fn sorted_lines(texts: impl Iterator<Item = String>) -> String {
    texts
        .filter(|text| !text.is_empty())
        .sorted()
        .dedup()
        .map(|text| text + "\n")
        .collect()
}

/// Returns `Class.name`, or only the name for a test without a class.
fn qualified(class: &str, name: &str) -> String {
    if class.is_empty() {
        name.to_owned()
    } else {
        format!("{class}.{name}")
    }
}

#[cfg(test)]
mod tests;
