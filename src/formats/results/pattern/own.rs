//! The uploader's own pattern, for a runner that onpar does not know.

use itertools::Itertools;
use regex::Regex;

use super::{CAPTURES, Meaning, PatternLog, Row};
use crate::formats::fields::{self, BadField};
use crate::formats::results::{Cases, FileError};
use crate::formats::text;
use crate::parity::{Cause, Status};

const FIELD: &str = "pattern";
const MAX_CHARACTERS: usize = 1000;

/// The words that runners commonly use.
const STATUSES: &[Meaning] = &[
    Meaning::new(
        Status::Passed,
        &["pass", "passed", "ok", "success", "succeeded"],
    ),
    Meaning::new(Status::Failed, &["fail", "failed", "failure", "not ok"]),
    Meaning::new(Status::Error, &["error", "errored"]),
    Meaning::new(
        Status::Skipped,
        &[
            "skip",
            "skipped",
            "ignored",
            "disabled",
            "waived",
            "unsupported",
            "notsupported",
            "not supported",
            "notrun",
            "not run",
        ],
    ),
    Meaning::new(Status::Xfailed, &["xfail", "xfailed", "expectedfail"]),
    Meaning::failure(Cause::UnexpectedPass, &["xpass", "unexpectedpass"]),
    Meaning::failure(Cause::Timeout, &["timeout", "timedout", "timed out"]),
    Meaning::failure(Cause::Crash, &["crash", "crashed", "abort", "aborted"]),
];

/// A regular expression that captures a test's `name` and `status` in a line.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    /// Checks the `pattern` field.
    pub fn new(pattern: &str) -> Result<Self, BadField> {
        if pattern.chars().count() > MAX_CHARACTERS {
            let rule = format!("have at most {MAX_CHARACTERS} characters");
            return Err(BadField::Must(FIELD, rule));
        }
        let regex = fields::regex(FIELD, pattern)?;

        let groups = regex.capture_names().flatten().collect_vec();
        if !groups.contains(&"name") || !groups.contains(&"status") {
            let rule = r"capture `name` and `status`, as (?<name>\S+): (?<status>\w+) does";
            return Err(BadField::Must(FIELD, rule.into()));
        }
        if let Some(unknown) = groups.iter().find(|group| !CAPTURES.contains(group)) {
            let known = CAPTURES.join(", ");
            let rule = format!("not capture `{unknown}`; the captures are {known}");
            return Err(BadField::Must(FIELD, rule));
        }
        Ok(Self(regex))
    }

    pub fn matches(&self, line: &str) -> bool {
        self.0.is_match(line)
    }

    pub fn reader(&self, cases: Cases) -> PatternLog<'_> {
        let row = Row {
            runner: "the runner",
            may_be_first_line: |_line| true,
            start: None,
            verdict: &self.0,
            statuses: STATUSES,
            totals: None,
            recap: None,
            aborted: None,
        };
        PatternLog::new(row, cases)
    }

    /// Returns the error message for an upload in which no line matched.
    pub fn no_match_message(&self) -> String {
        format!("the pattern `{}` matches no line of any log", self.0)
    }
}

/// Returns the error for a status that is none of the common words.
pub fn unknown_status(word: &str, line: &str) -> FileError {
    let examples = STATUSES.iter().map(|meaning| meaning.words[0]).join(", ");
    FileError::BadPattern(format!(
        "gives the pattern the unknown status `{}` in `{}`; it must be a word such as {examples}",
        text::message(word),
        text::message(line)
    ))
}
