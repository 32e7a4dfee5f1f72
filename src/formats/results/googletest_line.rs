//! Parses the lines that googletest prints, such as `[       OK ] Suite.Test (3 ms)`.

use regex::{Captures, regex};

use crate::formats::text;

/// Every marker has this many letters between its brackets.
const MARKER_WIDTH: usize = 10;

/// The listener of rocBLAS and hipBLASLt ends a run with this and its count of skips. googletest
/// calls those tests passes, and pads its own marker differently.
pub const LISTENER_SKIPS: &str = "[ SKIPPED  ] ";

/// What stands between the brackets.
#[derive(Clone, Copy, PartialEq)]
pub enum Marker {
    Run,
    Ok,
    Failed,
    Skipped,
    Disabled,
    /// Before the number of tests that passed.
    Passed,
    /// See [`LISTENER_SKIPS`].
    ListenerSkips,
    /// `[==========]`, at the start and at the end of a run.
    Banner,
    /// `[----------]`, at the start and at the end of a test suite.
    Suite,
}

impl Marker {
    fn parse(word: &str) -> Option<Self> {
        match word {
            " RUN      " => Some(Self::Run),
            "       OK " => Some(Self::Ok),
            "  FAILED  " => Some(Self::Failed),
            "  SKIPPED " => Some(Self::Skipped),
            " DISABLED " => Some(Self::Disabled),
            "  PASSED  " => Some(Self::Passed),
            " SKIPPED  " => Some(Self::ListenerSkips),
            "==========" => Some(Self::Banner),
            "----------" => Some(Self::Suite),
            _ => None,
        }
    }
}

pub struct MarkedLine<'a> {
    /// Any text before the marker. A test that prints no newline pushes the marker along its line.
    pub before: &'a str,
    pub marker: Marker,
    pub after: &'a str,
}

impl<'a> MarkedLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        for bracket in memchr::memchr_iter(b'[', line.as_bytes()) {
            if let Some((word, rest)) = line[bracket + 1..].split_at_checked(MARKER_WIDTH)
                && let Some(after) = rest.strip_prefix("] ")
                && let Some(marker) = Marker::parse(word)
            {
                return Some(Self {
                    before: &line[..bracket],
                    marker,
                    after,
                });
            }
        }
        None
    }
}

/// What follows [`Marker::Banner`].
pub enum Banner {
    Start {
        tests: u64,
    },
    End {
        tests: Option<u64>,
        millis: Option<u64>,
    },
}

impl Banner {
    pub fn parse(text: &str) -> Option<Self> {
        let pattern = regex!(
            r"(?x) ^Running\ (?<announced>\d+)\ tests?\ from\ \d+\ test
            | ^(?<ran>\d+)\ tests?\ from\ \d+\ test\ \w+\ ran\.(?:\ \((?<millis>\d+)\ ms)?"
        );
        let found = pattern.captures(text)?;
        if let Some(tests) = number(&found, "announced") {
            return Some(Self::Start { tests });
        }
        Some(Self::End {
            tests: number(&found, "ran"),
            millis: number(&found, "millis"),
        })
    }
}

fn number(found: &Captures<'_>, group: &str) -> Option<u64> {
    let number: u32 = found.name(group)?.as_str().parse().ok()?;
    Some(number.into())
}

/// Returns true for a line that every run of googletest has, or that reports a failure before it.
pub fn is_sure_sign(line: &str) -> bool {
    let Some(line) = MarkedLine::parse(line) else {
        return false;
    };
    match line.marker {
        Marker::Banner => regex!(r"^(?:Running )?\d+ tests? from \d+ test").is_match(line.after),
        Marker::Failed => {
            let (_name, millis) = name_and_millis(line.after);
            millis.is_some()
        }
        _ => false,
    }
}

/// Parses `Suite.Test, where GetParam() = 3 (12 ms)`, in which only the name is always there.
pub fn name_and_millis(text: &str) -> (&str, Option<u64>) {
    let with_closing_time = text.strip_suffix(" ms)").and_then(split_at_time);
    // Looking for the comma alone is much faster.
    if text::contains_ascii(text, b',')
        && let Some((name, _parameter)) = text.split_once(", where ")
    {
        return (name, with_closing_time.map(|(_, millis)| millis));
    }
    if let Some((name, millis)) = with_closing_time {
        return (name, Some(millis));
    }
    // Another thread's output may follow the time.
    if let Some((start, _output)) = text.split_once(" ms)")
        && let Some((name, millis)) = split_at_time(start)
    {
        return (name, Some(millis));
    }
    (text, None)
}

/// Splits `name (12` into the name and the number.
fn split_at_time(text: &str) -> Option<(&str, u64)> {
    let (before, millis) = text.rsplit_once('(')?;
    Some((before.strip_suffix(' ')?, millis.parse().ok()?))
}

/// Returns the reason in a line such as `[ SKIP ] reason`, which a test or a listener printed.
pub fn printed_skip_reason(line: &str) -> Option<&str> {
    if let Some(reason) = listener_skip_reason(line) {
        return Some(reason);
    }
    let (word, reason) = line.trim_start().strip_prefix('[')?.split_once(']')?;
    matches!(word.trim(), "SKIP" | "SKIPPED").then_some(reason)
}

/// Returns the line, if it is how the listener of [`LISTENER_SKIPS`] says that a test skips.
pub fn listener_skip_reason(line: &str) -> Option<&str> {
    let is_skip = line.starts_with("Skipped test due to ") || line.starts_with("Skipped known bug");
    is_skip.then_some(line)
}

/// Returns the number in `3 tests.`.
pub fn count_of_tests(text: &str) -> Option<u64> {
    let (count, _rest) = text.split_once(" test")?;
    count.parse().ok()
}

/// Returns the lines below the first `file.cpp:12: Failure` or `Skipped` in a test's output.
pub fn first_message(output: &str) -> String {
    const MAX_LINES: usize = 6;
    let location = regex!(r"(?m-u)(?:\d\)?|unknown file): (?:Failure$|Skipped$|error: )\n?");
    let Some(location) = location.find(output) else {
        return String::new();
    };
    output[location.end()..]
        .split_inclusive('\n')
        .take(MAX_LINES)
        .take_while(|line| *line != "\n")
        .collect()
}
