//! The built-in formats that are read by patterns.

use regex::regex;

use super::{Meaning, PatternLog, Row};
use crate::formats::results::{Cases, LogReader};
use crate::parity::{Cause, Status};

const BENCHDNN_STATUSES: &[Meaning] = &[
    Meaning::new(Status::Passed, &["PASSED", "EXECUTED", "INITIALIZED"]),
    // A mistrusted case had too many zeros in its result to prove anything.
    Meaning::new(Status::Skipped, &["SKIPPED", "MISTRUSTED", "LISTED"]),
    Meaning::new(
        Status::Failed,
        &[
            "FAILED",
            "UNIMPLEMENTED",
            "INVALID_ARGUMENTS",
            "DEFERRED",
            "UNTESTED_FAILED",
        ],
    ),
];

const DEQP_STATUSES: &[Meaning] = &[
    Meaning::new(
        Status::Passed,
        &[
            "Pass",
            "QualityWarning",
            "CompatibilityWarning",
            "CapabilityWarning",
        ],
    ),
    // A test with a waiver is not run.
    Meaning::new(Status::Skipped, &["NotSupported", "Waiver"]),
    Meaning::new(Status::Failed, &["Fail"]),
    Meaning::new(
        Status::Error,
        &["InternalError", "ResourceError", "Pending"],
    ),
    Meaning::failure(Cause::Crash, &["Crash", "DeviceLost"]),
    Meaning::failure(Cause::Timeout, &["Timeout"]),
];

/// oneDNN's benchdnn. A test is the command line that reproduces it, and its suite is the driver.
pub fn benchdnn(cases: Cases) -> Box<dyn LogReader> {
    let row = Row {
        runner: "benchdnn",
        may_be_first_line: |line| line.starts_with("tests:") || line.contains(" __REPRO: "),
        start: None,
        verdict: regex!(
            r"(?x) ^[0-9]+:(?<status>[A-Z_]+)
            (?:\ \((?<message>.*?)\))??
            (?:\ \((?<millis>[0-9]+)\ ms\))?
            \ __REPRO:\ +(?<name>(?:(?:--[^\ =]+=[^\ ]*\ )*--(?<suite>[a-z_]+)\ )?.+)"
        ),
        statuses: BENCHDNN_STATUSES,
        totals: Some(regex!(
            r"^tests:(?<tests>[0-9]+) passed:(?<passed>[0-9]+) skipped:[0-9]+ mistrusted:"
        )),
        recap: Some("= Failed cases summary"),
        aborted: None,
    };
    Box::new(PatternLog::new(row, cases))
}

/// `deqp-vk` and the other programs of dEQP. Tests are named as in deqp-runner's CSV.
pub fn deqp(cases: Cases) -> Box<dyn LogReader> {
    let row = Row {
        runner: "dEQP",
        may_be_first_line: |line| line.starts_with("Test case '"),
        start: Some(regex!(
            r"^Test case '(?<name>(?<suite>[^.']+(?:\.[^.']+)?)\.[^']+)'\.\."
        )),
        verdict: regex!(
            r"(?x) ^\ *(?<status>
                Pass | Fail | NotSupported | Waiver | Pending | Crash | DeviceLost | Timeout
                | [A-Za-z]+Warning | InternalError | ResourceError
            )\ \((?<message>.*?)\)?$"
        ),
        statuses: DEQP_STATUSES,
        totals: Some(regex!(r"^ *Failed: +(?<failed>[0-9]+)/(?<tests>[0-9]+) \(")),
        recap: None,
        aborted: Some("Test run was ABORTED!"),
    };
    Box::new(PatternLog::new(row, cases))
}
