//! What CTest's JUnit file, `Test.xml` and log have in common.

use std::mem::take;

use itertools::Itertools;
use regex::regex;

use super::{Cases, Verdict, googletest_line};
use crate::formats::text;
use crate::parity::{Cause, Status};

/// What a test of HIP prints before it returns early.
pub const HIP_SKIP: &str = "HIP_SKIP_THIS_TEST";

/// A reason why CTest could not start a test.
struct Obstacle {
    /// CTest's status text.
    message: &'static str,
    /// How CTest says the same in the test's output.
    in_output: &'static str,
    cause: Cause,
}

const OBSTACLES: [Obstacle; 3] = [
    Obstacle {
        message: "Unable to find executable",
        in_output: "Unable to find executable",
        cause: Cause::Build,
    },
    Obstacle {
        message: "Fixture dependency failed",
        in_output: "Failed test dependencies",
        cause: Cause::Setup,
    },
    Obstacle {
        message: "Required Files Missing",
        in_output: "Unable to find required file",
        cause: Cause::Setup,
    },
];

/// Returns the googletest shard that this output is from, counted from one.
pub fn shard(output: &str) -> Option<u32> {
    // The short search is much faster, and rules out nearly all output.
    if !output.contains("test shard") {
        return None;
    }
    let (_, rest) = output.split_once("Note: This is test shard ")?;
    let shard = rest.split(' ').next()?.parse().ok()?;
    (shard > 0).then_some(shard)
}

/// Turns a pass into a skip if the output shows that nothing was tested. Such a program exits
/// with 0, and so its runner calls it a pass.
pub fn unless_nothing_ran(mut verdict: Verdict, output: &str) -> Verdict {
    if verdict.status == Status::Passed
        && let Some(reason) = reason_why_nothing_ran(output)
    {
        verdict.status = Status::Skipped;
        verdict.message = reason;
    }
    verdict
}

fn reason_why_nothing_ran(raw_output: &str) -> Option<String> {
    let any_sign = regex!(
        r"(?x) HIP_SKIP_THIS_TEST | \[\ \ PASSED\ \ \]\ 0\ tests | No\ tests\ ran
        | Ran\ 0\ tests\ in\x20 | \[\ SKIPPED\ \ \]\ [1-9]"
    );
    if !any_sign.is_match(raw_output) {
        return None;
    }
    let output = text::plain(raw_output);

    // A script may run several programs, and a program several tests.
    let tests_that_ran = regex!(
        r"(?x) \[\ \ PASSED\ \ \]\ [1-9] | \[\ {7}OK\ \] | Ran\ [1-9]
        | (?:test\ cases:\ +|assertions?\ in\ )(?:[2-9]|\d\d)"
    );
    let some_tests_ran = tests_that_ran.is_match(&output);

    let has_hip_skip = output
        .lines()
        .map(str::trim)
        .any(|line| line.starts_with(HIP_SKIP) || line.ends_with(HIP_SKIP));
    let is_one_test = output.contains("[  PASSED  ] 1 test.");
    if has_hip_skip && (is_one_test || !some_tests_ran) {
        return Some(skip_reason(&output));
    }

    if is_one_test && output.contains(googletest_line::LISTENER_SKIPS) {
        let reason = output
            .lines()
            .find_map(googletest_line::listener_skip_reason);
        return Some(reason.unwrap_or_default().to_owned());
    }

    let empty_run = regex!(r"(?m)\[  PASSED  \] 0 tests|^No tests ran$|^Ran 0 tests in ");
    if some_tests_ran || !empty_run.is_match(&output) {
        None
    } else if output.contains(": Skipped") {
        Some(skip_reason(&output))
    } else if output.contains("All tests passed") {
        None
    } else {
        Some("Ran no tests, as when a filter matches nothing".into())
    }
}

/// Keeps either the programs or their googletest cases, since a `-V` log gives both.
///
/// The cases are kept, unless CTest's XML came with the log and has the programs.
pub fn choose_programs_or_cases(log: &mut Cases, is_in_xml: impl Fn(&str) -> bool) {
    let mut programs = Vec::new();
    for (entry, case) in log.cases.iter().enumerate() {
        if !log.parents[case.parent].is_googletest && log.programs.contains_key(&case.origin) {
            programs.push(entry);
        }
    }

    let mut names = programs.iter().map(|&entry| log.name(&log.cases[entry]));
    if names.any(is_in_xml) {
        log.discard_googletest();
        return;
    }

    for entry in programs {
        let program = &log.cases[entry];
        let is_explained_by_cases = log.programs[&program.origin];
        if is_explained_by_cases {
            log.discard(entry);
        } else {
            log.warn(&format!(
                "{} failed outside its test cases, as after a leak check or a crash at exit",
                log.name(program)
            ));
        }
    }
}

/// Interprets CTest's status text, which comes as the verdict's message, and looks for a better
/// message in what the test printed.
pub fn refine(mut verdict: Verdict, raw_output: &str) -> Verdict {
    if verdict.status == Status::Passed {
        return unless_nothing_ran(verdict, raw_output);
    }

    let output = text::plain(raw_output);
    let status_text = take(&mut verdict.message);
    let refined = match verdict.status {
        Status::Skipped => interpret_skip(status_text, verdict.cause, &output),
        Status::Failed => interpret_failure(status_text, &output),
        status => Verdict::new(status, verdict.cause, status_text),
    };
    Verdict {
        status: refined.status,
        cause: refined.cause,
        message: refined.message,
        detail: output,
        ..verdict
    }
}

fn interpret_skip(status_text: String, cause: Option<Cause>, output: &str) -> Verdict {
    let is_disabled_in_junit = status_text.is_empty() && cause.is_some() && output == "Disabled";
    if status_text == "Disabled" || is_disabled_in_junit {
        return Verdict::skipped("Disabled").with_cause(Cause::Disabled);
    }
    if status_text.starts_with("SKIP_") || status_text == "Skipped" {
        return Verdict::skipped(skip_reason(output));
    }

    // CTest writes a test that could not start as a skip, but it fails the run for it.
    for obstacle in &OBSTACLES {
        if status_text == obstacle.message || output.contains(obstacle.in_output) {
            return Verdict::new(Status::Error, Some(obstacle.cause), obstacle.message);
        }
    }
    if regex!("^Not Run$|^Failed to|resources").is_match(&status_text) {
        return Verdict::new(Status::Error, None, status_text);
    }
    Verdict::new(Status::Skipped, cause, status_text)
}

fn interpret_failure(status_text: String, output: &str) -> Verdict {
    let crash = regex!(
        r"(?xi) segfault | abort | illegal | numerical | bus\ error | killed | exception
        | other_fault | ^SIG[A-Z]+ | exit\ code\ 0xc"
    );
    // The text may quote the test's own pattern, which can hold any of those words.
    let quotes_a_pattern = status_text.contains("Regex=");
    if status_text == "Timeout" {
        Verdict::failed(status_text).with_cause(Cause::Timeout)
    } else if crash.is_match(&status_text) && !quotes_a_pattern {
        Verdict::failed(status_text).with_cause(Cause::Crash)
    } else {
        Verdict::failed(failure_message(output).unwrap_or(status_text))
    }
}

/// Returns the reason that Catch2 or googletest printed, or else the test's own last line.
pub fn skip_reason(output: &str) -> String {
    let reason = regex!(r"(?:SKIPPED:\n(?:explicitly )?with messages?:|: Skipped)\n(.*)");
    if let Some(found) = reason.captures(output) {
        return found[1].trim().to_owned();
    }

    let boilerplate = regex!(
        r"(?x) ^(?: === | --- | \[== | \[-- | \[\ \  | \[\ RUN | test\ cases: | assertions:
        | All\ tests\ passed | Filters: | Randomness | HIP_SKIP_THIS_TEST | $)"
    );
    let mut lines = output.lines().map(str::trim);
    let last_line = lines.rfind(|line| !boilerplate.is_match(line));
    last_line.unwrap_or_default().to_owned()
}

/// Returns the first failed check that Catch2 or googletest printed, or else the last line.
fn failure_message(output: &str) -> Option<String> {
    let failed_check = regex!(r": (?:FAILED:|Failure)\n((?:[^\[\n].*\n?){1,4})");
    match failed_check.captures(output) {
        Some(found) => Some(found[1].split_whitespace().join(" ")),
        None => output.lines().next_back().map(str::to_owned),
    }
}
