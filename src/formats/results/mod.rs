//! The table of result formats. A new format is a file in this folder and a row in the table.

mod bazel;
mod bazel_events;
mod bazel_log;
mod cases;
mod catch2;
mod console;
mod ctest;
mod ctest_log;
mod ctest_xml;
mod deqp;
mod detect;
mod error;
mod ggml_ops;
mod go_json;
mod googletest;
mod googletest_json;
mod googletest_log;
mod googletest_output;
mod json;
mod json_lines;
mod json_stream;
mod junit;
mod lit;
mod parents;
mod piglit;
mod piglit_json;
mod plain_tag;
mod pytest;
mod python;
mod pytorch_log;
mod table;
mod tap;
mod xml;

use serde::Serialize;

pub use self::cases::{Case, Cases, FullReport, Parent, Repeats};
use self::cases::{FAILED_TO_BUILD, PROCESS_DIED, Session, Verdict};
use self::console::LogReader;
pub use self::ctest::choose_programs_or_cases;
pub use self::detect::{is_named_like_results, read};
pub use self::error::FileError;
use self::error::Result;
use self::xml::{Node, Tag, Xml};
use super::source::Source;
pub use crate::parity::WHOLE_SUITE;

/// How a format is recognised and read. Each reader is given an empty [`Cases`] to fill.
enum Reader {
    /// By the name of the root element.
    Xml(
        &'static [&'static str],
        fn(Xml<'_>, &Tag<'_>, Cases) -> Result<Cases>,
    ),
    /// By a test of the file's first 16 KiB and of its path.
    Text(
        fn(&str, &str) -> bool,
        fn(Source<'_>, Cases) -> Result<Cases>,
    ),
    /// By its lines, anywhere in a console log.
    Log(fn(Cases) -> Box<dyn LogReader>),
    /// By the JUnit reader, from the entries.
    JunitDialect,
}

/// Makes the enum and the table from one list, so that they cannot disagree.
macro_rules! formats {
    ($($(#[$attribute:meta])* $format:ident, $name:literal, $reader:expr;)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Format { $($(#[$attribute])* $format),* }

        const FORMATS: &[(Format, &str, Reader)] = &[$((Format::$format, $name, $reader)),*];
    };
}

// The key (kebab-case in JSON), the display name and the reader. Detection tries XML, then text, then logs.
// Within each kind the first row that recognises the file wins.
formats! {
    #[default]
    Junit, "JUnit XML", Reader::Xml(&["testsuites", "testsuite"], junit::read);
    Pytest, "pytest JUnit XML", Reader::JunitDialect;
    Absltest, "absltest XML", Reader::JunitDialect;
    Catch2, "Catch2 JUnit XML", Reader::JunitDialect;
    CtestJunit, "CTest JUnit XML", Reader::JunitDialect;
    GoogletestXml, "googletest XML", Reader::JunitDialect;
    BazelStandIn, "Bazel stand-in XML", Reader::JunitDialect;
    LitXml, "lit XML", Reader::JunitDialect;
    CtestXml, "CTest Test.xml", Reader::Xml(&["Site"], ctest_xml::read);
    PytestReportlog, "pytest-reportlog", Reader::Text(pytest::reportlog::recognises, pytest::reportlog::read);
    PytestJson, "pytest-json-report", Reader::Text(pytest::json_report::recognises, pytest::json_report::read);
    LitJson, "lit JSON", Reader::Text(lit::json::recognises, lit::json::read);
    GoJson, "go test JSON", Reader::Text(go_json::recognises, go_json::read);
    BazelEvents, "Bazel build events", Reader::Text(bazel_events::recognises, bazel_events::read);
    PiglitJson, "piglit JSON", Reader::Text(piglit_json::recognises, piglit_json::read);
    GoogletestJson, "googletest JSON", Reader::Text(googletest_json::recognises, googletest_json::read);
    JsonLines, "onpar JSON Lines", Reader::Text(json_lines::recognises, json_lines::read);
    GgmlOps, "test-backend-ops CSV", Reader::Text(ggml_ops::recognises, ggml_ops::read);
    Deqp, "deqp-runner CSV", Reader::Text(deqp::recognises, deqp::read);
    PytorchLog, "PyTorch job log", Reader::Log(pytorch_log::reader);
    CtestLog, "CTest log", Reader::Log(ctest_log::reader);
    BazelLog, "Bazel log", Reader::Log(bazel_log::reader);
    GoogletestLog, "googletest log", Reader::Log(googletest_log::reader);
    LitLog, "lit log", Reader::Log(lit::log::reader);
    PytestLog, "pytest log", Reader::Log(pytest::log::reader);
    Tap, "TAP", Reader::Log(tap::reader);
}

impl Format {
    /// The display name.
    pub fn words(self) -> &'static str {
        FORMATS[self as usize].1
    }

    /// True for console output that other runners also pass on, as what one of their tests printed.
    pub fn may_be_nested(self) -> bool {
        matches!(self, Self::LitLog | Self::PytestLog | Self::Tap)
    }
}
