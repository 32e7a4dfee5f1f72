//! The table of result formats.
//!
//! A new format needs a file in this folder, a variant of [`Format`] and a row in [`READERS`].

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
mod doctest;
mod error;
mod ggml_ops;
mod go_json;
mod googletest;
mod googletest_fail_fast;
mod googletest_json;
mod googletest_line;
mod googletest_log;
mod googletest_output;
mod json;
mod json_lines;
mod junit;
mod lit;
pub mod meson;
mod opencl_cts;
mod parents;
mod pattern;
mod piglit;
mod piglit_json;
mod pytest;
mod python;
mod pytorch_log;
mod table;
mod tap;
mod totals;
mod unittest;
mod verdict;
mod wgpu;
mod xml;

use serde::Serialize;

use self::cases::Session;
pub use self::cases::{Case, Cases, FullReport, Parent, Repeats};
use self::console::LogReader;
pub use self::ctest::choose_programs_or_cases;
pub use self::detect::{is_named_like_results, read};
pub use self::error::FileError;
use self::error::Result;
pub use self::pattern::Pattern;
use self::totals::{Ending, Tally, Totals};
use self::verdict::{FAILED_TO_BUILD, PROCESS_DIED, Verdict};
use self::xml::{Node, Tag, Xml};
use super::source::Source;
pub use crate::parity::WHOLE_SUITE;

/// A kind of result file. Its key in JSON is the variant's name in kebab-case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Junit,
    Pytest,
    Absltest,
    Catch2,
    Doctest,
    CtestJunit,
    GoogletestXml,
    BazelStandIn,
    LitXml,
    CtestXml,
    PytestReportlog,
    PytestJson,
    LitJson,
    GoJson,
    BazelEvents,
    PiglitJson,
    GoogletestJson,
    MesonJson,
    MesonLog,
    OpenclCts,
    JsonLines,
    GgmlOps,
    Deqp,
    PytorchLog,
    CtestLog,
    BazelLog,
    GoogletestLog,
    LitLog,
    PytestLog,
    AbsltestLog,
    UnittestLog,
    Tap,
    Benchdnn,
    DeqpLog,
    /// A log that the uploader's own [`Pattern`] read.
    Pattern,
}

impl Format {
    /// Returns the name that people see.
    pub fn display_name(self) -> &'static str {
        match self {
            Self::Junit => "JUnit XML",
            Self::Pytest => "pytest JUnit XML",
            Self::Absltest => "absltest XML",
            Self::Catch2 => "Catch2 JUnit XML",
            Self::Doctest => "doctest JUnit XML",
            Self::CtestJunit => "CTest JUnit XML",
            Self::GoogletestXml => "googletest XML",
            Self::BazelStandIn => "Bazel stand-in XML",
            Self::LitXml => "lit XML",
            Self::CtestXml => "CTest Test.xml",
            Self::PytestReportlog => "pytest-reportlog",
            Self::PytestJson => "pytest-json-report",
            Self::LitJson => "lit JSON",
            Self::GoJson => "go test JSON",
            Self::BazelEvents => "Bazel build events",
            Self::PiglitJson => "piglit JSON",
            Self::GoogletestJson => "googletest JSON",
            Self::MesonJson => "Meson testlog.json",
            Self::MesonLog => "Meson testlog.txt",
            Self::OpenclCts => "OpenCL CTS JSON",
            Self::JsonLines => "onpar JSON Lines",
            Self::GgmlOps => "test-backend-ops CSV",
            Self::Deqp => "deqp-runner CSV",
            Self::PytorchLog => "PyTorch job log",
            Self::CtestLog => "CTest log",
            Self::BazelLog => "Bazel log",
            Self::GoogletestLog => "googletest log",
            Self::LitLog => "lit log",
            Self::PytestLog => "pytest log",
            Self::AbsltestLog => "absltest log",
            Self::UnittestLog => "unittest log",
            Self::Tap => "TAP",
            Self::Benchdnn => "benchdnn log",
            Self::DeqpLog => "dEQP log",
            Self::Pattern => "log read by a pattern",
        }
    }

    /// Returns true for console output that may also be what a test of another runner printed.
    pub fn may_be_nested(self) -> bool {
        matches!(
            self,
            Self::LitLog
                | Self::PytestLog
                | Self::UnittestLog
                | Self::Tap
                | Self::Benchdnn
                | Self::DeqpLog
        )
    }
}

/// How a format is recognised and read. Each reader is given an empty [`Cases`] to fill.
enum Reader {
    /// Recognised by the name of the root element.
    Xml {
        roots: &'static [&'static str],
        read: fn(Xml<'_>, &Tag<'_>, Cases) -> Result<Cases>,
    },
    /// Recognised by the file's first 16 KiB and its path.
    Text {
        recognises: fn(head: &str, path: &str) -> bool,
        read: fn(Source<'_>, Cases) -> Result<Cases>,
    },
    /// Recognised by its lines, anywhere in a console log.
    Log(fn(Cases) -> Box<dyn LogReader>),
}

/// Detection tries XML, then text, then logs. Within each kind, the first row that recognises the
/// file wins. The dialects of JUnit have no row, since the JUnit reader tells them apart.
const READERS: &[(Format, Reader)] = &[
    (
        Format::Junit,
        Reader::Xml {
            roots: &["testsuites", "testsuite"],
            read: junit::read,
        },
    ),
    (
        Format::CtestXml,
        Reader::Xml {
            roots: &["Site"],
            read: ctest_xml::read,
        },
    ),
    (
        Format::PytestReportlog,
        Reader::Text {
            recognises: pytest::reportlog::recognises,
            read: pytest::reportlog::read,
        },
    ),
    (
        Format::PytestJson,
        Reader::Text {
            recognises: pytest::json_report::recognises,
            read: pytest::json_report::read,
        },
    ),
    (
        Format::LitJson,
        Reader::Text {
            recognises: lit::json::recognises,
            read: lit::json::read,
        },
    ),
    (
        Format::GoJson,
        Reader::Text {
            recognises: go_json::recognises,
            read: go_json::read,
        },
    ),
    (
        Format::BazelEvents,
        Reader::Text {
            recognises: bazel_events::recognises,
            read: bazel_events::read,
        },
    ),
    (
        Format::PiglitJson,
        Reader::Text {
            recognises: piglit_json::recognises,
            read: piglit_json::read,
        },
    ),
    (
        Format::GoogletestJson,
        Reader::Text {
            recognises: googletest_json::recognises,
            read: googletest_json::read,
        },
    ),
    (
        Format::MesonJson,
        Reader::Text {
            recognises: meson::recognises_json,
            read: meson::read_json,
        },
    ),
    (
        Format::MesonLog,
        Reader::Text {
            recognises: meson::recognises_text,
            read: meson::read_text,
        },
    ),
    (
        Format::OpenclCts,
        Reader::Text {
            recognises: opencl_cts::recognises,
            read: opencl_cts::read,
        },
    ),
    (
        Format::JsonLines,
        Reader::Text {
            recognises: json_lines::recognises,
            read: json_lines::read,
        },
    ),
    (
        Format::GgmlOps,
        Reader::Text {
            recognises: ggml_ops::recognises,
            read: ggml_ops::read,
        },
    ),
    (
        Format::Deqp,
        Reader::Text {
            recognises: deqp::recognises,
            read: deqp::read,
        },
    ),
    (Format::PytorchLog, Reader::Log(pytorch_log::reader)),
    (Format::CtestLog, Reader::Log(ctest_log::reader)),
    (Format::BazelLog, Reader::Log(bazel_log::reader)),
    (Format::GoogletestLog, Reader::Log(googletest_log::reader)),
    (Format::LitLog, Reader::Log(lit::log::reader)),
    (Format::PytestLog, Reader::Log(pytest::ranks::reader)),
    (
        Format::AbsltestLog,
        Reader::Log(unittest::absltest_log::reader),
    ),
    (Format::UnittestLog, Reader::Log(unittest::log::reader)),
    (Format::Tap, Reader::Log(tap::reader)),
    (Format::Benchdnn, Reader::Log(pattern::rows::benchdnn)),
    (Format::DeqpLog, Reader::Log(pattern::rows::deqp)),
];
