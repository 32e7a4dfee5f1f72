//! Catch2's JUnit reporter, versions 2 and 3.

use super::{Cases, Parent, Result, Verdict};
use crate::formats::IndexMap;
use crate::parity::{Cause, Outcome, Status};

/// `classname` is `binary.global` or `binary.Fixture`. The suite's name is the binary's, unless a crash lost it.
pub fn parent(binary: &str, classname: &str) -> Parent {
    let fixture = classname
        .strip_prefix(binary)
        .and_then(|rest| rest.strip_prefix('.'));
    let split = || {
        classname
            .split_once(".exe.")
            .or(classname.rsplit_once(".global"))
            .or(classname.split_once('.'))
    };
    let (binary, fixture) = fixture
        .map(|fixture| (binary, fixture))
        .or_else(split)
        .unwrap_or((binary, classname));
    // Version 2 keeps a fixture's `::`, which version 3 writes as a dot.
    Parent::new(
        binary.trim_end_matches(".exe"),
        &if fixture == "global" {
            String::new()
        } else {
            fixture.replace("::", ".")
        },
    )
}

pub fn refine(mut verdict: Verdict, is_mayfail: bool) -> Verdict {
    let is_boilerplate =
        |line: &&str| matches!(*line, "" | "FAILED:" | "SKIPPED") || line.starts_with("at ");
    let lines: Vec<_> = verdict
        .detail
        .lines()
        .map(str::trim)
        .filter(|line| !is_boilerplate(line))
        .take(4)
        .collect();
    if !lines.is_empty() || verdict.message == "SKIPPED" {
        verdict.message = lines.join(" ");
    }
    if verdict.status.is_failure()
        && verdict
            .detail
            .lines()
            .any(|line| line.trim().starts_with("SIG") && line.contains(" - "))
    {
        verdict.cause = Some(Cause::Crash);
    } else if is_mayfail && verdict.status.is_failure() {
        verdict.status = Status::Xfailed;
    }
    verdict
}

/// Sections roll up into their test case, since a failed `REQUIRE` scrambles their paths.
#[derive(Default)]
pub struct Sections {
    /// By parent and name: each case's verdict, and the summed time of its outermost sections.
    cases: IndexMap<(usize, String), (Verdict, u64)>,
}

impl Sections {
    pub fn add(&mut self, parent: usize, path: &str, verdict: Verdict) {
        let (name, sections) = split(path);
        let (kept, section_millis) = self
            .cases
            .entry((parent, name.to_owned()))
            .or_insert_with(|| (verdict.clone(), 0));
        if !sections.is_empty() && !sections.contains('/') {
            *section_millis += verdict.millis;
        }
        let millis = kept.millis.max(verdict.millis).max(*section_millis);
        let cause = kept.cause.max(verdict.cause);
        if Outcome::new(kept.status)
            .worst(Outcome::new(verdict.status))
            .status
            != kept.status
        {
            *kept = verdict;
        }
        (kept.millis, kept.cause) = (millis, cause);
    }

    pub fn add_to(self, cases: &mut Cases) -> Result {
        for ((parent, name), (verdict, _)) in self.cases {
            if verdict.cause == Some(Cause::Crash) {
                cases.add_fact(
                    parent,
                    false,
                    Cause::Crash,
                    &format!("{} in {name}", verdict.message),
                );
            }
            cases.add(parent, &name, verdict)?;
        }
        Ok(())
    }
}

/// Catch2 trims the names that it joins, so a slash beside a space or inside brackets belongs to the case's own name.
fn split(path: &str) -> (&str, &str) {
    let mut open = 0_usize;
    for (at, letter) in path.char_indices() {
        match letter {
            '(' | '[' | '{' => open += 1,
            ')' | ']' | '}' => open = open.saturating_sub(1),
            '/' if at > 0
                && open == 0
                && !path[..at].ends_with(' ')
                && !path[at + 1..].starts_with(' ') =>
            {
                return (&path[..at], &path[at + 1..]);
            }
            _ => {}
        }
    }
    (path, "")
}
