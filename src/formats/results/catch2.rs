//! Catch2's JUnit reporter, versions 2 and 3. doctest's reader shares most of this.

use regex::regex;

use super::{Cases, Parent, Result, Verdict};
use crate::formats::IndexMap;
use crate::parity::{Cause, Outcome, Status};

/// How many lines of a failure's text make its message.
const MESSAGE_LINES: usize = 4;

/// Returns the parent for a `classname` of `binary.global` or `binary.Fixture`.
pub fn parent(suite_name: &str, classname: &str) -> Parent {
    let (binary, fixture) = split_classname(suite_name, classname);
    let class = match fixture {
        "global" => String::new(),
        // Version 2 keeps a fixture's `::`, which version 3 writes as a dot.
        _ => fixture.replace("::", "."),
    };
    Parent::new(binary.trim_end_matches(".exe"), &class)
}

/// Returns the binary and the fixture. The suite is named after the binary, unless a crash lost
/// its name.
fn split_classname<'a>(suite_name: &'a str, classname: &'a str) -> (&'a str, &'a str) {
    if let Some(rest) = classname.strip_prefix(suite_name)
        && let Some(fixture) = rest.strip_prefix('.')
    {
        return (suite_name, fixture);
    }
    classname
        .split_once(".exe.")
        .or_else(|| classname.rsplit_once(".global"))
        .or_else(|| classname.split_once('.'))
        .unwrap_or((suite_name, classname))
}

/// Takes the message from the entry's text, and recognises crashes and expected failures.
/// `may_fail` is true for a test with the tag `[!mayfail]`.
pub fn refine(mut verdict: Verdict, may_fail: bool) -> Verdict {
    let message_lines: Vec<&str> = verdict
        .detail
        .lines()
        .map(str::trim)
        .filter(|line| !is_boilerplate(line))
        .take(MESSAGE_LINES)
        .collect();
    if !message_lines.is_empty() || verdict.message == "SKIPPED" {
        verdict.message = message_lines.join(" ");
    }

    if verdict.status.is_failure() {
        if verdict.detail.lines().any(reports_a_signal) {
            verdict.cause = Some(Cause::Crash);
        } else if may_fail {
            verdict.status = Status::Xfailed;
        }
    }
    verdict
}

fn is_boilerplate(line: &str) -> bool {
    matches!(line, "" | "FAILED:" | "SKIPPED")
        || line.starts_with("at ")
        || is_place_in_doctest(line)
}

/// Returns true for `file.cpp:7:` and `file.cpp(7):`.
fn is_place_in_doctest(line: &str) -> bool {
    line.ends_with(':') && regex!(r"\.\w+(?::[0-9]+|\([0-9]+\)):$").is_match(line)
}

/// Returns true for a line such as `SIGSEGV - Segmentation violation signal`.
fn reports_a_signal(line: &str) -> bool {
    line.trim().starts_with("SIG") && line.contains(" - ")
}

/// Rolls sections up into their test case, since a failed `REQUIRE` scrambles their paths.
#[derive(Default)]
pub struct Sections {
    /// By parent and name.
    test_cases: IndexMap<(usize, String), TestCase>,
}

struct TestCase {
    /// The worst verdict of its entries.
    verdict: Verdict,
    /// The total time of its outermost sections.
    section_millis: u64,
}

impl Sections {
    /// Adds an entry whose name is a path such as `test case/section/inner section`.
    pub fn add(&mut self, parent: usize, path: &str, verdict: Verdict) {
        let (name, sections) = split_path(path);
        let key = (parent, name.to_owned());
        let test_case = self.test_cases.entry(key).or_insert_with(|| TestCase {
            verdict: verdict.clone(),
            section_millis: 0,
        });

        let is_outermost_section = !sections.is_empty() && !sections.contains('/');
        if is_outermost_section {
            test_case.section_millis += verdict.millis;
        }

        let kept = &mut test_case.verdict;
        let longest_entry = kept.millis.max(verdict.millis);
        let gravest_cause = kept.cause.max(verdict.cause);
        let worst = Outcome::new(kept.status).worst(Outcome::new(verdict.status));
        if worst.status != kept.status {
            *kept = verdict;
        }
        kept.millis = longest_entry.max(test_case.section_millis);
        kept.cause = gravest_cause;
    }

    pub fn add_to(self, cases: &mut Cases) -> Result {
        for ((parent, name), TestCase { verdict, .. }) in self.test_cases {
            if verdict.cause == Some(Cause::Crash) {
                let message = format!("{} in {name}", verdict.message);
                cases.add_suite_fact(parent, Cause::Crash, &message);
            }
            cases.add(parent, &name, verdict)?;
        }
        Ok(())
    }
}

/// Splits a path into the name of its test case and its sections.
///
/// Catch2 trims the names that it joins, so a slash beside a space is part of the test case's
/// name. So is a slash inside brackets.
fn split_path(path: &str) -> (&str, &str) {
    let mut open_brackets = 0_usize;
    for (position, letter) in path.char_indices() {
        match letter {
            '(' | '[' | '{' => open_brackets += 1,
            ')' | ']' | '}' => open_brackets = open_brackets.saturating_sub(1),
            '/' if open_brackets == 0 => {
                let name = &path[..position];
                let sections = &path[position + 1..];
                if !name.is_empty() && !name.ends_with(' ') && !sections.starts_with(' ') {
                    return (name, sections);
                }
            }
            _ => {}
        }
    }
    (path, "")
}
