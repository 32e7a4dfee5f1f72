//! Writes the same results in each format. The readers' property tests use these writers too.

mod native;
mod pytest;
mod runners;

use std::io::{Result, Write};

/// A format of test results, and the function that writes it.
pub struct Format {
    pub name: &'static str,
    pub file_name: &'static str,
    pub write: Writer,
}

type Writer = fn(&mut dyn Write, &[Case]) -> Result<()>;

impl Format {
    pub const fn new(name: &'static str, file_name: &'static str, write: Writer) -> Self {
        Self {
            name,
            file_name,
            write,
        }
    }
}

/// The formats of pytest, lit, TAP and Go, and onpar's JSON Lines.
pub const RUNNER_FORMATS: &[Format] = &[
    Format::new("pytest -v", "pytest.log", pytest::console),
    Format::new(
        "pytest -v, xdist",
        "pytest-xdist.log",
        pytest::xdist_console,
    ),
    Format::new("pytest-json-report", "report.json", pytest::json_report),
    Format::new("pytest-reportlog", "reportlog.jsonl", pytest::reportlog),
    Format::new("lit JSON", "lit.json", runners::lit_json),
    Format::new("lit console", "lit.log", runners::lit_console),
    Format::new("TAP", "results.tap", runners::tap),
    Format::new("go test -json", "go.json", runners::go_json),
    Format::new("JSON Lines", "results.jsonl", runners::json_lines),
];

/// The formats of C and C++ test tools.
pub const NATIVE_FORMATS: &[Format] = &[
    Format::new("googletest in ctest -V", "ctest.log", native::ctest_verbose),
    Format::new("Bazel's console", "bazel.log", native::bazel_console),
    Format::new("deqp-runner CSV", "results.csv", native::deqp),
    Format::new("piglit JSON", "results.json", native::piglit),
    Format::new("test-backend-ops CSV", "ops.csv", native::ggml_ops),
];

/// One test's result, in the terms that every format has.
#[derive(Debug)]
pub struct Case {
    pub suite: String,
    pub class: String,
    pub name: String,
    pub status: Status,
    pub millis: u32,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Passed,
    Failed,
    Skipped,
}

impl Status {
    fn lowercase(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }

    fn uppercase(self) -> &'static str {
        match self {
            Self::Passed => "PASSED",
            Self::Failed => "FAILED",
            Self::Skipped => "SKIPPED",
        }
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Passed => "pass",
            Self::Failed => "fail",
            Self::Skipped => "skip",
        }
    }
}

impl Case {
    pub fn seconds(&self) -> f64 {
        f64::from(self.millis) / 1000.0
    }

    fn first_message_line(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    /// Returns the name, after the class if there is one.
    fn qualified_name(&self, separator: &str) -> String {
        if self.class.is_empty() {
            self.name.clone()
        } else {
            format!("{}{separator}{}", self.class, self.name)
        }
    }
}

/// Added to a duration to give it as many digits as Python's clocks do.
const PYTHON_CLOCK_NOISE: f64 = 0.000_014_958_400_004_161_376;

fn count(cases: &[Case], status: Status) -> usize {
    cases.iter().filter(|case| case.status == status).count()
}

fn failures(cases: &[Case]) -> impl Iterator<Item = &Case> {
    cases.iter().filter(|case| case.status == Status::Failed)
}

/// Splits the cases wherever the suite changes.
fn by_suite(cases: &[Case]) -> impl Iterator<Item = &[Case]> {
    cases.chunk_by(|left, right| left.suite == right.suite)
}

/// Returns the text as a JSON string.
fn quoted(text: &str) -> String {
    let escaped = text
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n")
        .replace('\t', "\\t");
    format!("\"{escaped}\"")
}
