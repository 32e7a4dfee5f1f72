//! A list of tests in the form that makes a runner run just those.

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
    /// Each test once, in order. A filter made from no tests selects none.
    pub fn text(self, tests: &[TestName]) -> String {
        let each = |spell: fn(&TestName) -> String| tests.iter().map(spell).sorted().dedup();
        let lines = |spell| {
            each(spell)
                .filter(|line| !line.is_empty())
                .map(|line| line + "\n")
                .collect()
        };
        match self {
            Self::Pytest => lines(node_id),
            Self::Gtest if tests.is_empty() => "-*\n".into(),
            Self::Gtest => each(gtest_pattern).join(":") + "\n",
            Self::Ctest if tests.is_empty() => "^$\n".into(),
            Self::Ctest => format!("^({})$\n", each(ctest_pattern).join("|")),
            Self::Bazel => lines(|test| test.suite.clone()),
            Self::Names => lines(|test| one_line(&test.to_string())),
        }
    }

    /// A guess from the shape of a test's name.
    pub fn likely_for(
        TestName {
            suite, class, name, ..
        }: &TestName,
    ) -> Self {
        match name.starts_with("test") && !suite.is_empty() {
            _ if name == WHOLE_SUITE && suite.contains("//") => Self::Bazel,
            true if !suite.contains("//") => Self::Pytest,
            _ if class.is_empty() => Self::Ctest,
            _ => Self::Gtest,
        }
    }

    /// How to use the text, once it is in `tests.txt`.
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

fn node_id(
    TestName {
        suite, class, name, ..
    }: &TestName,
) -> String {
    let module = without_dist_suffix(suite);
    let file = if module.ends_with(".py") {
        module.into()
    } else {
        format!("{}.py", path_of(module))
    };
    // A dot in a class's parameters does not begin an inner class.
    let (classes, parameters) = class.split_at(class.find(['{', '[']).unwrap_or(class.len()));
    let class = classes.replace('.', "::") + parameters;
    // A name that was cut short, or that spans lines, can be run only with all its parameter sets.
    let name = if name.contains(['…', '\n']) {
        name.split('[').next().unwrap_or(name)
    } else {
        name
    };
    let parts = [
        if suite.is_empty() { "" } else { &file },
        &class,
        if name == WHOLE_SUITE { "" } else { name },
    ];
    parts.into_iter().filter(|part| !part.is_empty()).join("::")
}

/// pytest writes a path with dots for slashes. Those of `python3.11` and `.venv` were dots before.
fn path_of(module: &str) -> String {
    let separator = |found: &regex::Captures<'_>| match &found[0] {
        "." => "/".to_owned(),
        ".." => "/.".to_owned(),
        version => version.to_owned(),
    };
    let start = usize::from(module.starts_with('.'));
    format!(
        "{}{}",
        &module[..start],
        regex::regex!(r"(?-u)\d(?:\.\d+\b)+|\.\.?").replace_all(&module[start..], separator)
    )
}

fn qualified(TestName { class, name, .. }: &TestName) -> String {
    if class.is_empty() {
        name.clone()
    } else {
        format!("{class}.{name}")
    }
}

/// A filter has no escapes: `-` and `:` would end the pattern.
fn gtest_pattern(test: &TestName) -> String {
    qualified(test)
        .replace(WHOLE_SUITE, "*")
        .replace(['-', ':', '\n'], "?")
}

/// Addresses in a name differ from build to build, so they were masked when it was read.
fn ctest_pattern(test: &TestName) -> String {
    let escaped = |letter| {
        r"\^$.|?*+()[]{}"
            .contains(letter)
            .then_some('\\')
            .into_iter()
            .chain([letter])
    };
    qualified(test)
        .chars()
        .flat_map(escaped)
        .collect::<String>()
        .replace(['…', '\n'], ".*")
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
        let expected = "d/spawn.py::test_ring\ntest_cupy.py::TestA_param_0_{x=0.5}::test_a\ntest_long.py::test_b\n\
                        test_lost.py\ntests/test_ops.py::Outer::Inner::test_add[1.5-a b]\n";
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
        assert_eq!(
            [Rerun::Gtest, Rerun::Ctest].map(|format| format.text(&[])),
            ["-*\n", "^$\n"]
        );
    }
}
