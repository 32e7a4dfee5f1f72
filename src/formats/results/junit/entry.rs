//! One `<testcase>`, and the verdict that its attributes and children give in every dialect.

use std::borrow::Cow;

use regex::regex;

use crate::formats::results::xml::{Node, Tag, Xml};
use crate::formats::results::{Cases, FileError, Result, Verdict, googletest, python};
use crate::formats::text::{self, ClippedText};
use crate::parity::{Cause, Status};

const PYTEST_SKIP: &str = "pytest.skip";

/// Reused from entry to entry, so that a pass allocates nothing.
#[derive(Default)]
pub struct Entry {
    pub name: String,
    pub classname: String,
    pub file: String,
    pub status: String,
    pub result: String,
    has_time: bool,
    pub has_duration: bool,
    pub is_dated: bool,
    pub is_dated_at_epoch: bool,
    /// Captured output, kept only where it may explain something.
    pub output: String,
    pub error_output: String,
    pub millis: u64,
    failure: Option<Child>,
    error: Option<Child>,
    skip: Option<Child>,
    retried: bool,
    unknown_child: Option<String>,
}

struct Child {
    kind: Cow<'static, str>,
    message: String,
    body: String,
}

impl Entry {
    pub fn start(&mut self, tag: &Tag<'_>) -> Result {
        let [mut classname, mut name, mut file, mut status, mut result] = [""; 5];
        let (mut time, mut timestamp, mut has_duration) = (None, None, false);
        tag.attributes(|key, value| match key {
            b"classname" => classname = value,
            b"name" => name = value,
            b"time" => time = Some(value),
            b"file" => file = value,
            b"status" => status = value,
            b"result" => result = value,
            b"duration" => has_duration = true,
            b"timestamp" => timestamp = Some(value),
            _ => {}
        })?;
        let set = |field: &mut String, value: &str| {
            field.clear();
            if !value.is_empty() {
                field.push_str(&tag.unescape(value));
            }
        };
        set(&mut self.name, name);
        set(&mut self.classname, classname);
        set(&mut self.file, file);
        set(&mut self.status, status);
        set(&mut self.result, result);
        (self.has_time, self.has_duration) = (time.is_some(), has_duration);
        self.is_dated = timestamp.is_some();
        self.is_dated_at_epoch = timestamp.is_some_and(googletest::is_epoch);
        self.millis = time.and_then(text::millis).unwrap_or_default();
        self.failure = None;
        self.error = None;
        self.skip = None;
        self.unknown_child = None;
        self.retried = false;
        self.output.clear();
        self.error_output.clear();
        Ok(())
    }

    pub fn read_children(
        &mut self,
        xml: &mut Xml<'_>,
        clip: &mut ClippedText,
        wants_output: bool,
    ) -> Result {
        loop {
            let tag = match xml.next()? {
                Node::Open(tag) => tag,
                Node::Other => continue,
                Node::Close | Node::End => return Ok(()),
            };
            let (slot, is_skip) = match tag.name() {
                "failure" => (&mut self.failure, false),
                "error" => (&mut self.error, false),
                "skipped" => (&mut self.skip, true),
                "system-out" if wants_output || self.is_from_ctest() => {
                    self.output = xml.text(clip)?;
                    continue;
                }
                "system-err" if wants_output => {
                    self.error_output = xml.text(clip)?;
                    continue;
                }
                "testcase" | "testsuite" => {
                    return Err(FileError::Invalid(format!(
                        "has a <{}> inside a <testcase>",
                        tag.name()
                    )));
                }
                other => {
                    if other.starts_with("rerun") || other.starts_with("flaky") {
                        self.retried = true;
                    } else if looks_like_a_verdict(other) {
                        self.unknown_child = Some(other.to_owned());
                    }
                    xml.skip()?;
                    continue;
                }
            };
            let (mut kind, mut message) = ("", "");
            tag.attributes(|key, value| match key {
                b"type" => kind = value,
                b"message" => message = value,
                _ => {}
            })?;
            let kind: Cow<'_, str> = if kind == PYTEST_SKIP {
                PYTEST_SKIP.into()
            } else {
                tag.unescape(kind).into_owned().into()
            };
            let message = tag.unescape(message).into_owned();
            // pytest's body only repeats the reason, and a quarter of all tests are skips.
            let body = if is_skip && kind == PYTEST_SKIP {
                xml.skip().map(|()| String::new())
            } else {
                xml.text(clip)
            }?;
            match slot {
                None => {
                    *slot = Some(Child {
                        kind,
                        message,
                        body,
                    })
                }
                Some(first) if first.body.len() < text::DETAIL_BYTES => {
                    first.body += &format!("\n\n{}", if body.is_empty() { message } else { body });
                }
                Some(_) => {}
            }
        }
    }

    pub fn is_from_ctest(&self) -> bool {
        matches!(&*self.status, "run" | "fail" | "notrun" | "disabled")
            && self.classname == self.name
    }

    /// As `--gtest_list_tests` writes an entry.
    pub fn is_only_a_name(&self) -> bool {
        let has_a_verdict = self.failure.is_some() || self.error.is_some() || self.skip.is_some();
        self.status.is_empty() && self.classname.is_empty() && !self.has_time && !has_a_verdict
    }

    /// True if it shows no more than that the test ran, which is a pass in every dialect.
    pub fn is_bare(&self) -> bool {
        let has_a_child =
            self.failure.is_some() || self.error.is_some() || self.skip.is_some() || self.retried;
        let has_a_mark =
            !self.status.is_empty() || !self.result.is_empty() || self.unknown_child.is_some();
        !has_a_child && !has_a_mark && !self.name.is_empty()
    }

    pub fn skip_message(&self) -> Option<&str> {
        self.skip.as_ref().map(|skip| skip.message.as_str())
    }

    pub fn verdict(&mut self, cases: &mut Cases) -> Verdict {
        let verdict = if let Some(failure) = self.failure.take() {
            failure.into_verdict(Status::Failed)
        } else if let Some(error) = self.error.take() {
            error.into_verdict(Status::Error)
        } else if let Some(skip) = self.skip.take() {
            let is_expected_failure = ["pytest.xfail", "xfail"]
                .iter()
                .any(|kind| skip.kind.eq_ignore_ascii_case(kind));
            let skip = skip.into_verdict(if is_expected_failure {
                Status::Xfailed
            } else {
                Status::Skipped
            });
            parse_status(&self.status, cases)
                .filter(|stated| stated.status.is_failure())
                .unwrap_or(skip)
        } else if let Some(child) = &self.unknown_child {
            parse_status(child, cases).unwrap_or_else(Verdict::passed)
        } else {
            parse_status(&self.status, cases)
                .or_else(|| parse_status(&self.result, cases))
                .unwrap_or_else(Verdict::passed)
        };
        Verdict {
            millis: self.millis,
            retried: self.retried,
            ..verdict
        }
    }
}

impl Child {
    fn into_verdict(self, status: Status) -> Verdict {
        let (status, cause) = match &*self.kind {
            "UnexpectedSuccess" => (Status::Failed, Some(Cause::UnexpectedPass)),
            "test timeout" => (status, Some(Cause::Timeout)),
            "test abort" => (status, Some(Cause::Crash)),
            _ => (status, None),
        };
        let message = if self.message.is_empty() && status != Status::Xfailed {
            let first_line = self.body.trim().lines().next();
            first_line
                .unwrap_or(if status.is_failure() { &self.kind } else { "" })
                .to_owned()
        } else {
            python::uncut_message(&self.message, &self.body).unwrap_or(self.message)
        };
        Verdict {
            detail: self.body,
            ..Verdict::new(status, cause, message)
        }
    }
}

fn looks_like_a_verdict(child: &str) -> bool {
    !matches!(child, "system-out" | "system-err" | "properties")
        && regex!("(?i-u)fail|error|skip|abort|crash|timeout|ignore|disable|cancel|pending|block|incomplete|notrun")
            .is_match(child)
}

/// None for a word that only says that the test ran.
fn parse_status(word: &str, cases: &mut Cases) -> Option<Verdict> {
    if matches!(word, "" | "run" | "completed") {
        return None;
    }
    let (status, cause) = match word
        .to_ascii_lowercase()
        .replace(['_', '-', ' '], "")
        .as_str()
    {
        "" | "run" | "completed" | "pass" | "passed" | "success" | "successful" | "ok" => {
            return None;
        }
        "fail" | "failed" | "failure" => (Status::Failed, None),
        "timeout" | "timedout" => (Status::Failed, Some(Cause::Timeout)),
        "error" | "errored" => (Status::Error, None),
        "skip" | "skipped" | "ignored" | "pending" => (Status::Skipped, None),
        "notrun" | "disabled" | "suppressed" => (Status::Skipped, Some(Cause::Disabled)),
        "xfail" | "xfailed" | "expectedfailure" => (Status::Xfailed, None),
        _ => return Some(cases.unknown_status(word)),
    };
    Some(Verdict::new(status, cause, ""))
}
