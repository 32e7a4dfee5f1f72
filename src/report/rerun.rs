//! Writes a list of tests in the form that makes a test runner run only those.

use itertools::Itertools;
use serde::Deserialize;
use utoipa::ToSchema;

use super::table::one_line;
use crate::parity::ingest::python_names::without_dist_suffix;
use crate::parity::{TestName, WHOLE_SUITE};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema, clap::ValueEnum, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Rerun {
    /// A node id on each line, for `pytest @FILE`
    Pytest,
    /// A value for `--gtest_filter`
    Gtest,
    /// A value for `ctest -R`
    Ctest,
    /// A target on each line, for `bazel test --target_pattern_file`
    Bazel,
    /// A full name on each line
    #[default]
    Names,
}

impl Rerun {
    /// Writes the tests in this form, sorted and each once. An empty list selects no test.
    pub fn text(self, tests: &[TestName]) -> String {
        let mut selectors = tests
            .iter()
            .map(|test| self.selector(test))
            .sorted()
            .dedup();
        match self {
            Self::Gtest if tests.is_empty() => "-*\n".into(),
            Self::Gtest => selectors.join(":") + "\n",
            Self::Ctest if tests.is_empty() => "^$\n".into(),
            Self::Ctest => format!("^({})$\n", selectors.join("|")),
            Self::Pytest | Self::Bazel | Self::Names => selectors
                .filter(|line| !line.is_empty())
                .map(|line| line + "\n")
                .collect(),
        }
    }

    /// Returns the text that selects one test.
    fn selector(self, test: &TestName) -> String {
        match self {
            Self::Pytest => node_id(test),
            Self::Gtest => gtest_pattern(test),
            Self::Ctest => ctest_pattern(test),
            Self::Bazel => test.suite.clone(),
            Self::Names => one_line(&test.to_string()),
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
            Self::Gtest => Some("./tests --gtest_filter=\"$(cat tests.txt)\""),
            Self::Ctest => Some("ctest -R \"$(cat tests.txt)\""),
            Self::Bazel => Some("bazel test --target_pattern_file=tests.txt"),
            Self::Names => None,
        }
    }
}

/// Returns pytest's id of the test: `path/file.py::Class::name`.
fn node_id(test: &TestName) -> String {
    let mut parts = Vec::new();
    if !test.suite.is_empty() {
        parts.push(file_of(&test.suite));
    }
    if !test.class.is_empty() {
        parts.push(nested_classes(&test.class));
    }
    let name = runnable_name(&test.name);
    if !name.is_empty() && name != WHOLE_SUITE {
        parts.push(name.to_owned());
    }
    parts.join("::")
}

fn file_of(suite: &str) -> String {
    let module = without_dist_suffix(suite);
    if module.ends_with(".py") {
        module.into()
    } else {
        format!("{}.py", path_of(module))
    }
}

/// Turns `Outer.Inner` into `Outer::Inner`, and leaves the dots in a class's parameters alone.
fn nested_classes(class: &str) -> String {
    let parameters_start = class.find(['{', '[']).unwrap_or(class.len());
    let (classes, parameters) = class.split_at(parameters_start);
    classes.replace('.', "::") + parameters
}

/// Drops the parameters of a name that was cut short or spans lines. Such a test can be run only
/// together with all its parameter sets.
fn runnable_name(name: &str) -> &str {
    match name.split_once('[') {
        Some((function, _)) if name.contains(['…', '\n']) => function,
        _ => name,
    }
}

/// Turns a module's name back into its path, in which pytest replaced each slash with a dot.
///
/// The dots in a version (`python3.11`) and at the start of a folder's name (`.venv`) are kept.
fn path_of(module: &str) -> String {
    let (leading_dot, rest) = match module.strip_prefix('.') {
        Some(rest) => (".", rest),
        None => ("", module),
    };
    let version_or_dots = regex::regex!(r"(?-u)\d(?:\.\d+\b)+|\.\.?");
    let path = version_or_dots.replace_all(rest, |found: &regex::Captures<'_>| match &found[0] {
        "." => "/".to_owned(),
        ".." => "/.".to_owned(),
        version => version.to_owned(),
    });
    format!("{leading_dot}{path}")
}

/// Returns `Class.name`, or only the name for a test without a class.
fn qualified(test: &TestName) -> String {
    if test.class.is_empty() {
        test.name.clone()
    } else {
        format!("{}.{}", test.class, test.name)
    }
}

/// Returns the test's pattern for `--gtest_filter`.
///
/// A filter has no escapes, so a character that would end the pattern becomes the wildcard `?`.
fn gtest_pattern(test: &TestName) -> String {
    qualified(test)
        .replace(WHOLE_SUITE, "*")
        .replace(['-', ':', '\n'], "?")
}

/// Returns the test's regular expression for `ctest -R`.
fn ctest_pattern(test: &TestName) -> String {
    const SPECIAL: &str = r"\^$.|?*+()[]{}";
    let mut pattern = String::new();
    for letter in qualified(test).chars() {
        match letter {
            // `…` stands for text that was masked on upload, such as an address that differs from
            // build to build.
            '…' | '\n' => pattern.push_str(".*"),
            _ if SPECIAL.contains(letter) => pattern.extend(['\\', letter]),
            _ => pattern.push(letter),
        }
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    fn test(suite: &str, class: &str, name: &str) -> TestName {
        TestName {
            config: "default".into(),
            suite: suite.into(),
            class: class.into(),
            name: name.into(),
        }
    }

    #[test]
    fn node_ids_name_files_classes_and_parameters() {
        let tests = [
            test("tests.test_ops", "Outer.Inner", "test_add[1.5-a b]"),
            test("d.spawn_dist-nccl-init-env", "", "test_ring"),
            test("test_cupy", "TestA_param_0_{x=0.5}", "test_a"),
            test("test_long", "", "test_b[abc…123]"),
            test("test_lost", "", WHOLE_SUITE),
        ];
        let expected = "d/spawn.py::test_ring\n\
                        test_cupy.py::TestA_param_0_{x=0.5}::test_a\n\
                        test_long.py::test_b\n\
                        test_lost.py\n\
                        tests/test_ops.py::Outer::Inner::test_add[1.5-a b]\n";
        assert_eq!(Rerun::Pytest.text(&tests), expected);
        assert_eq!(
            path_of(".venv.python3.11.a..tox.v2.01_basic.test_a"),
            ".venv/python3.11/a/.tox/v2/01_basic/test_a"
        );
    }

    #[test]
    fn filters_keep_a_names_signs_from_being_syntax() {
        let tests = [
            test("//a:b", "Sizes/Gemm", "Run/-1"),
            test("//a:b", "", "add (a+b) 0x…"),
        ];
        assert_eq!(Rerun::Gtest.text(&tests[..1]), "Sizes/Gemm.Run/?1\n");
        assert_eq!(
            Rerun::Ctest.text(&tests),
            "^(Sizes/Gemm\\.Run/-1|add \\(a\\+b\\) 0x.*)$\n"
        );
        assert_eq!(Rerun::Bazel.text(&tests), "//a:b\n");
    }

    #[test]
    fn an_empty_filter_does_not_run_everything() {
        assert_eq!(Rerun::Gtest.text(&[]), "-*\n");
        assert_eq!(Rerun::Ctest.text(&[]), "^$\n");
    }
}
