//! What CTest's JUnit file, `Test.xml` and log have in common.

use regex::regex;

use super::{Cases, Verdict};
use crate::formats::text;
use crate::parity::{Cause, Status};

/// What a test of HIP prints before it returns early.
pub const HIP_SKIP: &str = "HIP_SKIP_THIS_TEST";

/// The googletest shard that this output is from, or zero.
pub fn shard(output: &str) -> u32 {
    let note = output
        .contains("test shard")
        .then(|| output.split_once("Note: This is test shard "))
        .flatten();
    note.and_then(|(_, rest)| rest.split(' ').next()?.parse().ok())
        .unwrap_or_default()
}

/// A program that tested nothing exits with 0, and its runner calls that a pass.
pub fn unless_nothing_ran(verdict: Verdict, output: &str) -> Verdict {
    let sign = regex!(r"HIP_SKIP_THIS_TEST|\[  PASSED  \] 0 tests|No tests ran|Ran 0 tests in ");
    if verdict.status != Status::Passed || !sign.is_match(output) {
        return verdict;
    }
    let output = text::plain(output);
    // A script may run several programs, and a program several tests.
    let others_ran = regex!(
        r"\[  PASSED  \] [1-9]|\[       OK \]|Ran [1-9]|(?:test cases: +|assertions? in )(?:[2-9]|\d\d)"
    );
    let is_marked = output
        .lines()
        .any(|line| line.trim_start().starts_with(HIP_SKIP) || line.trim_end().ends_with(HIP_SKIP));
    let is_one_case = regex!(r"\[  PASSED  \] 1 test\.").is_match(&output);
    let is_empty =
        regex!(r"(?m)\[  PASSED  \] 0 tests|^No tests ran$|^Ran 0 tests in ").is_match(&output);
    let others_ran = others_ran.is_match(&output);
    let message = if is_marked && (is_one_case || !others_ran)
        || is_empty && !others_ran && output.contains(": Skipped")
    {
        skip_reason(&output)
    } else if is_empty && !others_ran && !output.contains("All tests passed") {
        "Ran no tests, as when a filter matches nothing".into()
    } else {
        return verdict;
    };
    Verdict {
        status: Status::Skipped,
        message,
        ..verdict
    }
}

/// A `-V` log gives both a program and its googletest cases. The cases count, unless CTest's XML has the program.
pub fn choose_programs_or_cases(log: &mut Cases, is_in_xml: impl Fn(&str) -> bool) {
    let is_program = |entry: &usize| {
        let case = &log.cases[*entry];
        !log.parents[case.parent].is_googletest && log.programs.contains_key(&case.origin)
    };
    let programs = Vec::from_iter((0..log.cases.len()).filter(is_program));
    if programs
        .iter()
        .any(|&entry| is_in_xml(log.name(&log.cases[entry])))
    {
        return log.discard_googletest();
    }
    for entry in programs {
        let program = &log.cases[entry];
        if log.programs.get(&program.origin) == Some(&true) {
            log.discard(entry);
        } else {
            log.warn(&format!(
                "{} failed outside its test cases, as after a leak check or a crash at exit",
                log.name(program)
            ));
        }
    }
}

/// Interprets CTest's status text, which comes as the message, and finds a better message in what the test printed.
pub fn refine(mut verdict: Verdict, output: &str) -> Verdict {
    if verdict.status == Status::Passed {
        return unless_nothing_ran(verdict, output);
    }
    let crash = regex!(
        r"(?i)segfault|abort|illegal|numerical|bus error|killed|exception|other_fault|^SIG[A-Z]+|exit code 0xc"
    );
    let output = text::plain(output);
    let word = std::mem::take(&mut verdict.message);
    // Why a test could not start: CTest's message, the same in the test's output, and the cause.
    let blocked = [
        (
            "Unable to find executable",
            "Unable to find executable",
            Cause::Build,
        ),
        (
            "Fixture dependency failed",
            "Failed test dependencies",
            Cause::Setup,
        ),
        (
            "Required Files Missing",
            "Unable to find required file",
            Cause::Setup,
        ),
    ];
    let is_requested_skip = word.starts_with("SKIP_") || word == "Skipped";
    (verdict.status, verdict.cause, verdict.message) = match verdict.status {
        Status::Skipped
            if word == "Disabled"
                || word.is_empty() && verdict.cause.is_some() && output == "Disabled" =>
        {
            (Status::Skipped, Some(Cause::Disabled), "Disabled".into())
        }
        Status::Skipped if is_requested_skip => (Status::Skipped, None, skip_reason(&output)),
        // CTest writes a test that could not start as a skip, and fails the run for it.
        Status::Skipped => match blocked
            .iter()
            .find(|(message, sign, _)| word == *message || output.contains(sign))
        {
            Some(&(message, _, cause)) => (Status::Error, Some(cause), message.into()),
            None if regex!("^Not Run$|^Failed to|resources").is_match(&word) => {
                (Status::Error, None, word)
            }
            None => (Status::Skipped, verdict.cause, word),
        },
        Status::Failed if word == "Timeout" => (Status::Failed, Some(Cause::Timeout), word),
        Status::Failed if crash.is_match(&word) && !word.contains("Regex=") => {
            (Status::Failed, Some(Cause::Crash), word)
        }
        Status::Failed => (
            Status::Failed,
            None,
            failure_message(&output).unwrap_or(word),
        ),
        status => (status, verdict.cause, word),
    };
    Verdict {
        detail: output,
        ..verdict
    }
}

/// The reason that Catch2 or googletest printed, else the last line that is not boilerplate.
pub fn skip_reason(output: &str) -> String {
    if let Some(found) =
        regex!(r"(?:SKIPPED:\n(?:explicitly )?with messages?:|: Skipped)\n(.*)").captures(output)
    {
        return found[1].trim().to_owned();
    }
    let boilerplate = regex!(
        r"^(?:===|---|\[==|\[--|\[  |\[ RUN|test cases:|assertions:|All tests passed|Filters:|Randomness|HIP_SKIP_THIS_TEST|$)"
    );
    output
        .lines()
        .map(str::trim)
        .rfind(|line| !boilerplate.is_match(line))
        .unwrap_or_default()
        .to_owned()
}

/// The first failed check that Catch2 or googletest printed, else the last line.
fn failure_message(output: &str) -> Option<String> {
    let check_pattern = regex!(r": (?:FAILED:|Failure)\n((?:[^\[\n].*\n?){1,4})");
    let check = check_pattern
        .captures(output)
        .map(|found| found[1].split_whitespace().collect::<Vec<_>>().join(" "));
    check.or_else(|| output.lines().next_back().map(str::to_owned))
}
