//! The console output of `bazel test`: a line for each target, and the tests' own output if that
//! was asked for.

use std::mem::take;

use foldhash::HashSet;
use regex::{Captures, Regex, regex};

use super::googletest_output::GoogletestOutput;
use super::{Cases, Ending, Format, FullReport, LogReader, Parent, Result, Tally, Totals, bazel};
use crate::formats::text;
use crate::parity::{Cause, stable_hash};

const END_OF_OUTPUT: &str =
    "================================================================================";
const STATUSES: [&str; 9] = [
    "PASSED",
    "FAILED TO BUILD",
    "FAILED",
    "FLAKY",
    "TIMEOUT",
    "SKIPPED",
    "NO STATUS",
    "INCOMPLETE",
    "REMOTE FAILURE",
];

#[derive(Default)]
struct BazelLog {
    cases: Cases,
    is_recognised: bool,
    invocation: Invocation,
    /// The log is between the heading of a target's output and the rule below it.
    is_inside_output: bool,
    googletest: GoogletestOutput,
    targets_with_output: HashSet<String>,
    has_pass_with_output: bool,
    has_pass_without_output: bool,
}

/// One run of `bazel test`.
#[derive(Default)]
struct Invocation {
    /// It has begun, and has not printed its totals.
    is_open: bool,
    /// How many test targets it said that it found.
    announced: u64,
    /// The targets that it gave a verdict for.
    named: Tally,
    /// How many of those failed to build. Bazel names only the first five.
    named_build_failures: u64,
    has_failed_build: bool,
}

/// `Executed 2 out of 10 tests: 2 tests pass, 7 fail to build and 1 was skipped.`
struct Summary {
    targets: u64,
    passes: u64,
    build_failures: u64,
    skips: u64,
}

/// `//a:b (k8-opt)   (2/3 cached) FAILED in 1 out of 3 in 0.4s`. Only the label and the status
/// are always there.
struct TargetLine<'a> {
    label: &'a str,
    /// Empty unless the target was built in several configurations.
    configuration: &'a str,
    status: &'static str,
    millis: u64,
}

pub fn reader(cases: Cases) -> Box<dyn LogReader> {
    Box::new(BazelLog {
        cases,
        ..Default::default()
    })
}

impl LogReader for BazelLog {
    fn is_recognised(&self) -> bool {
        self.is_recognised
    }

    fn owns_output(&self) -> bool {
        self.is_following_a_target() || self.invocation.named.tests() > 0
    }

    fn line(&mut self, line: &str) -> Result {
        let starts_with_label = line.starts_with("//") || line.starts_with('@');
        if starts_with_label && !self.is_inside_output {
            if let Some(target_line) = TargetLine::parse(line) {
                self.add_target(&target_line)?;
            }
        } else if let Some(target) = bazel::target_of_output(line) {
            self.start_output(target)?;
            // Each shard and each of `--runs_per_test` has its own heading, and must pass.
            self.cases.origin = stable_hash(line.as_bytes()) as u32;
        } else if self.invocation.is_open
            && let Some(target) = bazel::target_in(line)
        {
            // `--test_output=streamed` prints no headings.
            self.start_output(target)?;
        } else if line == END_OF_OUTPUT {
            // A test may print the same line, so its output is still followed.
            self.is_inside_output = false;
        } else if line.starts_with("INFO: Elapsed time: ") {
            self.end_output()?;
        } else if !self.is_inside_output && is_status_line(line) {
            self.read_status_line(line)?;
        } else if self.is_following_a_target() {
            self.googletest.line(line, &mut self.cases)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, unread: &[Format]) -> Result<Cases> {
        self.end_output()?;
        self.end_invocation_without_totals()?;
        // `--test_output=errors` shows only the cases of failed targets. A run in which those
        // targets pass would have no cases to match them.
        if self.has_pass_without_output && !self.has_pass_with_output {
            self.cases.discard_googletest();
        }
        if let Some(format) = unread.first() {
            self.cases.warn(&format!(
                "a {} from outside Bazel was not read; upload it on its own",
                format.display_name()
            ));
        }
        Ok(self.cases)
    }
}

impl BazelLog {
    fn is_following_a_target(&self) -> bool {
        !self.googletest.target.is_empty()
    }

    fn start_output(&mut self, target: String) -> Result {
        self.end_output()?;
        self.cases.charge_text(target.len())?;
        self.targets_with_output.insert(target.clone());
        self.googletest.target = target;
        self.is_recognised = true;
        self.is_inside_output = true;
        self.invocation.is_open = true;
        Ok(())
    }

    fn end_output(&mut self) -> Result {
        self.is_inside_output = false;
        self.googletest.end(&mut self.cases)?;
        self.googletest.target.clear();
        Ok(())
    }

    fn add_target(&mut self, line: &TargetLine<'_>) -> Result {
        if self.is_following_a_target() {
            self.end_output()?;
        }
        self.is_recognised = true;
        self.invocation.is_open = true;

        let label = bazel::clean_label(line.label);
        let Some(verdict) = bazel::verdict(line.status) else {
            self.invocation.has_failed_build = true;
            self.cases.charge_text(label.len())?;
            if line.status == "NO STATUS" {
                self.cases.skipped_targets.push(label);
            }
            return Ok(());
        };

        self.invocation.named.add(verdict.status);
        if verdict.cause == Some(Cause::Build) {
            self.invocation.has_failed_build = true;
            self.invocation.named_build_failures += 1;
        }
        if line.status == "PASSED" {
            if self.targets_with_output.contains(&label) {
                self.has_pass_with_output = true;
            } else {
                self.has_pass_without_output = true;
            }
        }

        // A target built in two configurations has two lines, and must pass in both.
        self.cases.origin = match line.configuration {
            "" => 0,
            configuration => stable_hash(configuration.as_bytes()) as u32,
        };
        let parent = self.cases.new_parent(Parent {
            module: label,
            is_fixed: true,
            ..Parent::default()
        });
        bazel::add_target(&mut self.cases, parent, verdict.with_millis(line.millis))
    }

    fn read_status_line(&mut self, line: &str) -> Result {
        let start =
            regex!(r"^INFO: Found (?:\d+ targets? and )?(?<tests>[1-9]\d*) test targets?\.\.\.");
        if let Some(found) = start.captures(line) {
            self.end_invocation_without_totals()?;
            self.is_recognised = true;
            self.invocation.is_open = true;
            self.invocation.announced = count(&found, "tests");
        } else if let Some(summary) = Summary::parse(line) {
            self.is_recognised = true;
            self.end_invocation(&summary)?;
        } else if regex!(r"^ERROR: (?:Build did NOT complete|.*[Ii]nterrupted)").is_match(line) {
            self.invocation.has_failed_build = true;
        }
        Ok(())
    }

    /// Checks the targets that were named against Bazel's totals.
    fn end_invocation(&mut self, summary: &Summary) -> Result {
        let invocation = take(&mut self.invocation);
        let targets = summary.targets;
        let mut read = invocation.named;

        let has_unnamed_build_failures = summary.build_failures > invocation.named_build_failures;
        if has_unnamed_build_failures {
            let named_that_ran = read.passed + read.failed - invocation.named_build_failures;
            let did_not_run = summary.skips + summary.build_failures;
            self.cases.unnamed_targets_did_not_run |= named_that_ran + did_not_run >= targets;
        }

        // Bazel does not name every target that it skips. That is harmless, except after a failed
        // build, when it also calls the targets that it never got to skipped.
        let may_have_stopped = invocation.has_failed_build && summary.skips > read.skipped;
        let report = if may_have_stopped || has_unnamed_build_failures {
            FullReport::BazelEvents { targets }
        } else {
            read.skipped = read.skipped.max(summary.skips);
            FullReport::Bazel { targets }
        };
        let advice = if has_unnamed_build_failures {
            "it names only five targets that fail to build, \
             so upload the events of --build_event_json_file"
        } else {
            "use --keep_going and --test_summary=short, \
             or upload the events of --build_event_json_file"
        };

        let totals = Totals {
            runner: "Bazel",
            tests: Some(targets),
            passed: Some(summary.passes),
            full_report: Some(report),
            advice,
            ..Totals::default()
        };
        totals.check(read, &mut self.cases)
    }

    fn end_invocation_without_totals(&mut self) -> Result {
        let invocation = take(&mut self.invocation);
        let named = invocation.named.tests();
        let named_all = invocation.announced > 0 && named >= invocation.announced;
        if !invocation.is_open || named_all {
            return Ok(());
        }
        let targets = invocation.announced.max(named).max(1);
        let totals = Totals {
            runner: "Bazel",
            planned: (invocation.announced > 0).then_some(invocation.announced),
            ending: Ending::BrokeOff,
            full_report: Some(FullReport::Bazel { targets }),
            ..Totals::default()
        };
        totals.check(invocation.named, &mut self.cases)
    }
}

impl Summary {
    fn parse(line: &str) -> Option<Self> {
        let found = regex!(r"^Executed \d+ out of (?<tests>\d+) tests?: ").captures(line)?;
        Some(Self {
            targets: count(&found, "tests"),
            passes: count_in(line, regex!(r"(?<tests>\d+) tests? pass")),
            build_failures: count_in(line, regex!(r"(?<tests>\d+) fails? to build")),
            skips: count_in(line, regex!(r"(?<tests>\d+) w\w+ skipped")),
        })
    }
}

impl<'a> TargetLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (label, rest) = line.split_at(memchr::memchr(b' ', line.as_bytes())?);
        if !text::contains_ascii(label, b':') || !label.contains("//") {
            return None;
        }

        let mut rest = rest.trim_ascii_start();
        let mut configuration = "";
        while let Some((remark, after)) = leading_remark(rest) {
            if !remark.ends_with("cached") {
                configuration = remark;
            }
            rest = after.trim_ascii_start();
        }

        let (status, ending) = leading_status(rest)?;
        Some(Self {
            label,
            configuration,
            status,
            millis: closing_millis(ending).unwrap_or_default(),
        })
    }
}

/// Splits `(remark) rest`.
fn leading_remark(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('(')?.split_once(')')
}

/// Splits `FAILED in 0.4s` into its status and the rest.
fn leading_status(text: &str) -> Option<(&'static str, &str)> {
    for status in STATUSES {
        if let Some(rest) = text.strip_prefix(status)
            && (rest.is_empty() || rest.starts_with(" in ") || rest.starts_with(", failed in "))
        {
            return Some((status, rest));
        }
    }
    None
}

/// Returns the time in a text that ends as `in 0.4s` does.
fn closing_millis(text: &str) -> Option<u64> {
    let seconds = text.strip_suffix('s')?.rsplit(' ').next()?;
    text::millis(seconds)
}

fn is_status_line(line: &str) -> bool {
    line.starts_with("Executed ") || line.starts_with("INFO: ") || line.starts_with("ERROR: ")
}

/// Returns the number that the pattern captures as `tests`, or zero if the line lacks it.
fn count_in(line: &str, pattern: &Regex) -> u64 {
    match pattern.captures(line) {
        Some(found) => count(&found, "tests"),
        None => 0,
    }
}

/// Returns the number in a group of the match, or zero.
fn count(found: &Captures<'_>, group: &str) -> u64 {
    match found.name(group) {
        Some(number) => number.as_str().parse::<u32>().unwrap_or(u32::MAX).into(),
        None => 0,
    }
}
