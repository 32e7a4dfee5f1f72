//! The console output of `bazel test`: a line for each target, and the tests' own output if it was asked for.

use std::mem::take;

use foldhash::HashSet;
use regex::regex;

use super::googletest_output::GoogletestOutput;
use super::{Cases, Format, FullReport, LogReader, Parent, Result, Verdict, bazel};
use crate::formats::{layout, text};
use crate::parity::display::thousands;
use crate::parity::{Cause, Status, stable_hash};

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
    is_inside_output: bool,
    googletest: GoogletestOutput,
    /// The targets whose output is shown.
    shown: HashSet<String>,
    /// Whether a target passed with its output shown, and whether one passed without.
    shows_passes: bool,
    hides_passes: bool,
}

#[derive(Default)]
struct Invocation {
    is_open: bool,
    announced: u64,
    /// Targets with a verdict, and the skipped ones among them.
    named: u64,
    skipped: u64,
    has_failed_build: bool,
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
        !self.googletest.target.is_empty() || self.invocation.named > 0
    }

    fn line(&mut self, line: &str) -> Result {
        if !self.is_inside_output && (line.starts_with("//") || line.starts_with('@')) {
            return self.summary_line(line);
        }
        if let Some(target) = bazel::target_of_output(line) {
            self.start_output(target)?;
            // Each shard and each of `--runs_per_test` must pass. Only a repeat of the same one is a retry.
            self.cases.origin = stable_hash(line.as_bytes()) as u32;
        } else if self.invocation.is_open
            && let Some(target) = bazel::target_in(line)
        {
            // `--test_output=streamed` prints no headings.
            self.start_output(target)?;
        } else if line == END_OF_OUTPUT {
            // A test may print the same line, so its run is not ended yet.
            self.is_inside_output = false;
        } else if line.starts_with("INFO: Elapsed time: ") {
            self.end_output()?;
        } else if !self.is_inside_output
            && ["Executed ", "INFO: ", "ERROR: "]
                .iter()
                .any(|start| line.starts_with(start))
        {
            self.status_line(line)?;
        } else if !self.googletest.target.is_empty() {
            self.googletest.line(line, &mut self.cases)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, unread: &[Format]) -> Result<Cases> {
        self.end_output()?;
        self.break_off()?;
        // `--test_output=errors` shows the cases of failed targets alone, which no passing run would match.
        if self.hides_passes && !self.shows_passes {
            self.cases.discard_googletest();
        }
        if let Some(format) = unread.first() {
            self.cases.warn(&format!(
                "a {} from outside Bazel was not read; upload it on its own",
                format.words()
            ));
        }
        Ok(self.cases)
    }
}

impl BazelLog {
    fn start_output(&mut self, target: String) -> Result {
        self.end_output()?;
        self.cases.charge_text(target.len())?;
        self.shown.insert(target.clone());
        self.googletest.target = target;
        (
            self.is_recognised,
            self.invocation.is_open,
            self.is_inside_output,
        ) = (true, true, true);
        Ok(())
    }

    fn end_output(&mut self) -> Result {
        self.is_inside_output = false;
        self.googletest.end(false, &mut self.cases)?;
        self.googletest.target.clear();
        Ok(())
    }

    /// `//a:b (k8-opt)   (2/3 cached) FAILED in 1 out of 3 in 0.4s`, where only label and status are always there.
    fn summary_line(&mut self, line: &str) -> Result {
        let (label, rest) =
            line.split_at(memchr::memchr(b' ', line.as_bytes()).unwrap_or_default());
        if !text::has(label, b':') || !label.contains("//") {
            return Ok(());
        }
        let mut rest = rest.trim_ascii_start();
        let mut config = "";
        while let Some((remark, after)) =
            rest.strip_prefix('(').and_then(|rest| rest.split_once(')'))
        {
            config = if remark.ends_with("cached") {
                config
            } else {
                remark
            };
            rest = after.trim_ascii_start();
        }
        let is_whole = |tail: &&str| {
            tail.is_empty() || tail.starts_with(" in ") || tail.starts_with(", failed in ")
        };
        let Some((word, tail)) = STATUSES
            .iter()
            .find_map(|word| Some((*word, rest.strip_prefix(word).filter(is_whole)?)))
        else {
            return Ok(());
        };
        if !self.googletest.target.is_empty() {
            self.end_output()?;
        }
        (self.is_recognised, self.invocation.is_open) = (true, true);
        let label = layout::canonical_label(&text::name(label));
        let Some(verdict) = bazel::verdict(word) else {
            self.invocation.has_failed_build = true;
            self.cases.charge_text(label.len())?;
            self.cases
                .skipped_targets
                .extend((word == "NO STATUS").then_some(label));
            return Ok(());
        };
        self.invocation.named += 1;
        self.invocation.skipped += u64::from(verdict.status == Status::Skipped);
        self.invocation.has_failed_build |= verdict.cause == Some(Cause::Build);
        if word == "PASSED" {
            *if self.shown.contains(&label) {
                &mut self.shows_passes
            } else {
                &mut self.hides_passes
            } = true;
        }
        let seconds = tail
            .strip_suffix('s')
            .and_then(|tail| tail.rsplit(' ').next());
        let millis = seconds.and_then(text::millis).unwrap_or_default();
        // A target built in two configurations has two lines, and must pass in both.
        self.cases.origin = if config.is_empty() {
            0
        } else {
            stable_hash(config.as_bytes()) as u32
        };
        let parent = self.cases.new_parent(Parent {
            module: label,
            is_fixed: true,
            ..Parent::default()
        });
        bazel::add_target(&mut self.cases, parent, Verdict { millis, ..verdict })
    }

    fn status_line(&mut self, line: &str) -> Result {
        let number = |found: &regex::Captures<'_>, group| {
            found
                .get(group)
                .and_then(|n| n.as_str().parse::<u64>().ok())
        };
        if let Some(found) =
            regex!(r"^INFO: Found (?:\d+ targets? and )?([1-9]\d*) test targets?\.\.\.")
                .captures(line)
        {
            self.break_off()?;
            self.is_recognised = true;
            self.invocation.is_open = true;
            self.invocation.announced = number(&found, 1).unwrap_or_default();
        } else if let Some(found) =
            regex!(r"^Executed \d+ out of (\d+) tests?: (?:.*?(\d+) w\w+ skipped)?").captures(line)
        {
            self.is_recognised = true;
            let Invocation {
                named,
                skipped,
                has_failed_build,
                ..
            } = take(&mut self.invocation);
            let targets = number(&found, 1).unwrap_or_default();
            // Bazel leaves out the targets that it skips. After a failed build, those include what it never got to.
            let unnamed_skips = number(&found, 2)
                .filter(|_| !has_failed_build)
                .unwrap_or_default()
                .saturating_sub(skipped);
            if named.saturating_add(unnamed_skips) < targets {
                let problem = format!(
                    "names only {} of Bazel's {} test targets; use --keep_going and --test_summary=short, \
                     or upload the events of --build_event_json_file",
                    thousands(named),
                    thousands(targets)
                );
                let may_have_stopped = has_failed_build && number(&found, 2) > Some(skipped);
                let report = if may_have_stopped {
                    FullReport::BazelEvents { targets }
                } else {
                    FullReport::Bazel { targets }
                };
                self.cases.needs(report, &problem)?;
            }
        } else if regex!(r"^ERROR: (?:Build did NOT complete|.*[Ii]nterrupted)").is_match(line) {
            self.invocation.has_failed_build = true;
        }
        Ok(())
    }

    fn break_off(&mut self) -> Result {
        let Invocation {
            is_open,
            announced,
            named,
            ..
        } = take(&mut self.invocation);
        if is_open && (named < announced || announced == 0) {
            let report = FullReport::Bazel {
                targets: announced.max(named).max(1),
            };
            self.cases
                .needs(report, "is truncated: it ends before Bazel's summary does")?;
        }
        Ok(())
    }
}
