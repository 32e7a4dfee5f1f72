//! One `<testcase>`, and the verdict that its attributes and children give in every dialect.

use std::borrow::Cow;

use regex::regex;

use crate::formats::results::xml::{Node, Tag, Xml};
use crate::formats::results::{Cases, FileError, Result, Verdict, doctest, googletest, python};
use crate::formats::text::{self, ClippedText};
use crate::parity::{Cause, Status};

/// The `type` of pytest's `<skipped>`.
const PYTEST_SKIP: &str = "pytest.skip";

/// One value is reused from entry to entry, so that a pass allocates nothing.
#[derive(Default)]
pub struct Entry {
    pub name: String,
    pub classname: String,
    pub file: String,
    pub status: String,
    pub result: String,
    pub millis: u64,
    has_time: bool,
    pub has_duration: bool,
    pub has_timestamp: bool,
    pub is_dated_at_epoch: bool,
    /// `<system-out>` and `<system-err>`, which are kept only where they may explain something.
    pub stdout: String,
    pub stderr: String,
    /// How many `<failure>` children it has.
    pub failures: u32,
    /// How many of its children report a failure, an error or a failed try.
    pub failure_children: u64,
    failure: Option<Child>,
    error: Option<Child>,
    skip: Option<Child>,
    /// A child reports an earlier try.
    retried: bool,
    /// The name of a child that no dialect has, but that sounds like a verdict.
    unknown_child: Option<String>,
}

/// A `<failure>`, an `<error>` or a `<skipped>`.
struct Child {
    /// Its `type`.
    kind: Cow<'static, str>,
    message: String,
    body: String,
}

/// Whether an entry's captured output is needed.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Keep,
    /// Skip it, unless the entry is CTest's.
    Skip,
}

impl Entry {
    /// Begins a new entry with the attributes of its tag.
    pub fn start(&mut self, tag: &Tag<'_>) -> Result {
        self.clear();
        tag.for_each_attribute(|key, value| match key {
            b"classname" => set_text(&mut self.classname, &tag.unescape(value)),
            b"name" => set_text(&mut self.name, &tag.unescape(value)),
            b"file" => set_text(&mut self.file, &tag.unescape(value)),
            b"status" => set_text(&mut self.status, &tag.unescape(value)),
            b"result" => set_text(&mut self.result, &tag.unescape(value)),
            b"time" => {
                self.has_time = true;
                self.millis = text::millis(value).unwrap_or_default();
            }
            b"duration" => self.has_duration = true,
            b"timestamp" => {
                self.has_timestamp = true;
                self.is_dated_at_epoch = googletest::is_epoch(value);
            }
            _ => {}
        })
    }

    /// Resets every field, and keeps the memory of the strings.
    fn clear(&mut self) {
        self.name.clear();
        self.classname.clear();
        self.file.clear();
        self.status.clear();
        self.result.clear();
        self.millis = 0;
        self.has_time = false;
        self.has_duration = false;
        self.has_timestamp = false;
        self.is_dated_at_epoch = false;
        self.stdout.clear();
        self.stderr.clear();
        self.failures = 0;
        self.failure_children = 0;
        self.failure = None;
        self.error = None;
        self.skip = None;
        self.retried = false;
        self.unknown_child = None;
    }

    /// Reads the rest of the `<testcase>`.
    pub fn read_children(
        &mut self,
        xml: &mut Xml<'_>,
        clip: &mut ClippedText,
        output: Output,
    ) -> Result {
        loop {
            let tag = match xml.next()? {
                Node::Open(tag) => tag,
                Node::Other => continue,
                Node::Close | Node::End => return Ok(()),
            };
            match tag.name() {
                "failure" => {
                    let failure = Child::new(&tag)?.with_body(xml, clip)?;
                    let only_warns = self.status == "run" && doctest::is_warning(&failure.kind);
                    if !only_warns {
                        self.failures = self.failures.saturating_add(1);
                        self.failure_children += 1;
                        failure.merge_into(&mut self.failure);
                    }
                }
                "error" => {
                    let error = Child::new(&tag)?.with_body(xml, clip)?;
                    self.failure_children += 1;
                    error.merge_into(&mut self.error);
                }
                "skipped" => {
                    let mut skip = Child::new(&tag)?;
                    if skip.kind == PYTEST_SKIP {
                        // The body only repeats the reason, and a quarter of all tests are skips.
                        xml.skip()?;
                    } else {
                        skip = skip.with_body(xml, clip)?;
                    }
                    skip.merge_into(&mut self.skip);
                }
                "system-out" if output == Output::Keep || self.is_from_ctest() => {
                    self.stdout = xml.text(clip)?;
                }
                "system-err" if output == Output::Keep => self.stderr = xml.text(clip)?,
                name @ ("testcase" | "testsuite") => {
                    let why = format!("has a <{name}> inside a <testcase>");
                    return Err(FileError::Invalid(why));
                }
                name => {
                    self.note_other_child(name);
                    xml.skip()?;
                }
            }
        }
    }

    fn note_other_child(&mut self, name: &str) {
        if name.starts_with("rerun") || name.starts_with("flaky") {
            self.retried = true;
            self.failure_children += 1;
        } else if sounds_like_a_verdict(name) {
            self.unknown_child = Some(name.to_owned());
        }
    }

    pub fn is_from_ctest(&self) -> bool {
        matches!(&*self.status, "run" | "fail" | "notrun" | "disabled")
            && self.classname == self.name
    }

    fn has_verdict_child(&self) -> bool {
        self.failure.is_some() || self.error.is_some() || self.skip.is_some()
    }

    /// Returns true for an entry as `--gtest_list_tests` writes it.
    pub fn is_only_a_name(&self) -> bool {
        self.status.is_empty()
            && self.classname.is_empty()
            && !self.has_time
            && !self.has_verdict_child()
    }

    /// Returns true if the entry shows only that a test ran, which is a pass in every dialect.
    pub fn is_plain_pass(&self) -> bool {
        let has_child = self.has_verdict_child() || self.retried || self.unknown_child.is_some();
        let has_stated_status = !self.status.is_empty() || !self.result.is_empty();
        !has_child && !has_stated_status && !self.name.is_empty()
    }

    /// Returns the status that the file's own counts take the entry for.
    #[inline]
    pub fn written_status(&self) -> Status {
        if self.failure.is_some() || self.error.is_some() {
            return Status::Failed;
        }
        if self.is_plain_pass() {
            return Status::Passed;
        }
        let unknown_child = self.unknown_child.as_deref().unwrap_or_default();
        if [&self.status, &self.result, unknown_child]
            .into_iter()
            .any(sounds_like_a_failure)
        {
            Status::Failed
        } else if self.skip.is_some() || self.status == "notrun" {
            Status::Skipped
        } else {
            Status::Passed
        }
    }

    /// Returns true for a failed Catch2 test with the tag `[!mayfail]` or `[!shouldfail]`.
    pub fn may_fail(&self) -> bool {
        self.skip_message()
            .is_some_and(|message| message.ends_with("!mayfail"))
    }

    pub fn skip_message(&self) -> Option<&str> {
        self.skip.as_ref().map(|skip| skip.message.as_str())
    }

    /// Returns the entry's verdict. The child that decides it is moved out of the entry.
    pub fn take_verdict(&mut self, cases: &mut Cases) -> Verdict {
        let mut verdict = if let Some(failure) = self.failure.take() {
            failure.into_verdict(Status::Failed)
        } else if let Some(error) = self.error.take() {
            error.into_verdict(Status::Error)
        } else if let Some(skip) = self.skip.take() {
            match parse_status(&self.status, cases) {
                Some(stated) if stated.status.is_failure() => stated,
                _ if skip.is_expected_failure() => skip.into_verdict(Status::Xfailed),
                _ => skip.into_verdict(Status::Skipped),
            }
        } else if let Some(child) = &self.unknown_child {
            parse_status(child, cases).unwrap_or_else(Verdict::passed)
        } else {
            parse_status(&self.status, cases)
                .or_else(|| parse_status(&self.result, cases))
                .unwrap_or_else(Verdict::passed)
        };
        verdict.millis = self.millis;
        verdict.retried = self.retried;
        verdict
    }
}

/// Replaces a field's text, and keeps its memory.
fn set_text(field: &mut String, text: &str) {
    field.clear();
    field.push_str(text);
}

impl Child {
    fn new(tag: &Tag<'_>) -> Result<Self> {
        let [kind, message] = tag.raw_values(["type", "message"])?;
        let kind = match kind.unwrap_or_default() {
            // By far the most common kind needs no allocation.
            PYTEST_SKIP => Cow::Borrowed(PYTEST_SKIP),
            kind => Cow::Owned(tag.unescape(kind).into_owned()),
        };
        Ok(Self {
            kind,
            message: tag.unescape(message.unwrap_or_default()).into_owned(),
            body: String::new(),
        })
    }

    fn with_body(mut self, xml: &mut Xml<'_>, clip: &mut ClippedText) -> Result<Self> {
        self.body = xml.text(clip)?;
        Ok(self)
    }

    /// Becomes the entry's first child of its name, or adds its text to that child's body.
    fn merge_into(self, first: &mut Option<Self>) {
        let Some(first) = first else {
            *first = Some(self);
            return;
        };
        if first.body.len() < text::DETAIL_BYTES {
            let text = if self.body.is_empty() {
                &self.message
            } else {
                &self.body
            };
            first.body.push_str("\n\n");
            first.body.push_str(text);
        }
    }

    fn is_expected_failure(&self) -> bool {
        self.kind.eq_ignore_ascii_case("pytest.xfail") || self.kind.eq_ignore_ascii_case("xfail")
    }

    fn into_verdict(self, status: Status) -> Verdict {
        let (status, cause) = match &*self.kind {
            "UnexpectedSuccess" => (Status::Failed, Some(Cause::UnexpectedPass)),
            "test timeout" => (status, Some(Cause::Timeout)),
            "test abort" => (status, Some(Cause::Crash)),
            _ => (status, None),
        };
        let message = if !self.message.is_empty() || status == Status::Xfailed {
            python::uncut_message(&self.message, &self.body).unwrap_or(self.message)
        } else if let Some(first_line) = self.body.trim().lines().next() {
            first_line.to_owned()
        } else if status.is_failure() {
            self.kind.into_owned()
        } else {
            String::new()
        };
        Verdict::new(status, cause, message).with_detail(self.body)
    }
}

fn sounds_like_a_failure(word: &str) -> bool {
    // The most common words are spared the search.
    !matches!(word, "" | "run" | "completed")
        && regex!("(?i-u)fail|error|abort|crash|time").is_match(word)
}

fn sounds_like_a_verdict(child_name: &str) -> bool {
    // Nearly every other child is one of these, which are spared the search.
    if matches!(child_name, "system-out" | "system-err" | "properties") {
        return false;
    }
    let verdict_word = regex!(
        r"(?ix-u) fail | error | skip | abort | crash | timeout | ignore | disable | cancel
        | pending | block | incomplete | notrun"
    );
    verdict_word.is_match(child_name)
}

/// Returns the verdict for a status in any spelling. Returns None for a word that only says that
/// the test ran or passed.
fn parse_status(word: &str, cases: &mut Cases) -> Option<Verdict> {
    // The most common words are spared the allocations below.
    if matches!(word, "" | "run" | "completed") {
        return None;
    }
    let normalised = word.to_ascii_lowercase().replace(['_', '-', ' '], "");
    let verdict = match normalised.as_str() {
        "" | "run" | "completed" | "pass" | "passed" | "success" | "successful" | "ok" => {
            return None;
        }
        "fail" | "failed" | "failure" => Verdict::failed(""),
        "timeout" | "timedout" => Verdict::failed("").with_cause(Cause::Timeout),
        "error" | "errored" => Verdict::new(Status::Error, None, ""),
        "skip" | "skipped" | "ignored" | "pending" => Verdict::skipped(""),
        "notrun" | "disabled" | "suppressed" => Verdict::skipped("").with_cause(Cause::Disabled),
        "xfail" | "xfailed" | "expectedfailure" => Verdict::new(Status::Xfailed, None, ""),
        _ => cases.unknown_status(word),
    };
    Some(verdict)
}
