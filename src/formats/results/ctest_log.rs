//! CTest's console output, plain, with `--output-on-failure` or with `-V`, which also shows googletest's cases.

use std::collections::{BTreeMap, BTreeSet};

use regex::regex;

use super::googletest_output::{self, GoogletestOutput};
use super::{Cases, Format, LogReader, Parent, Result, Verdict, ctest};
use crate::formats::text::{self, ClippedText};
use crate::parity::display::{first_few, thousands};
use crate::parity::ingest::merging::Work;
use crate::parity::ingest::native_names::without_run_counter;
use crate::parity::{Status, stable_hash};

/// More tests than this never run at once, so the output of further ones need not be held.
const MAX_RUNNING: usize = 1024;

#[derive(Default)]
struct CtestLog {
    cases: Cases,
    /// Between `Test project` and the summary.
    is_inside_a_run: bool,
    /// Inside the output of a failed test that ran CTest itself.
    is_nested: bool,
    /// Set when a nested run begins. If that was killed, it swallows the outer summary and later runs are lost.
    needs_outer_summary: bool,
    is_recognised: bool,
    /// By number: tests without a verdict yet, and what `-V` showed of them.
    started: BTreeMap<u32, Running>,
    /// On Windows a crash's verdict is broken over two lines. This is the first.
    half_verdict: Option<String>,
    /// A hash of the build folder. Each numbers its tests from one.
    project: u32,
    /// By number: the shards that this invocation's tests have named. A try that passes may show no output.
    shards: BTreeMap<u32, u32>,
    /// A verdict waits for the output that `--output-on-failure` prints below it.
    last: Option<(u32, String, Verdict)>,
    loose_output: ClippedText,
    /// Of this invocation: the numbers of the tests with a verdict, and how many tests it announced.
    finished: BTreeSet<u32>,
    announced: usize,
}

#[derive(Default)]
struct Running {
    name: String,
    output: ClippedText,
    /// CMake made a CTest test of each googletest case, and the test keeps its CTest name as in a plain log.
    is_one_case: bool,
    googletest: Option<Box<GoogletestOutput>>,
}

pub fn reader(cases: Cases) -> Box<dyn LogReader> {
    Box::new(CtestLog {
        cases,
        ..Default::default()
    })
}

impl LogReader for CtestLog {
    fn is_recognised(&self) -> bool {
        self.is_recognised
    }

    fn owns_output(&self) -> bool {
        self.is_recognised && (self.is_inside_a_run || self.announced > 0)
    }

    fn line(&mut self, line: &str) -> Result {
        let start_pattern = regex!(r"(?:^|\s)Start\s+(\d{1,9}): (.+)$");
        let summary_pattern =
            regex!(r"\d+% tests passed(?:.* out of (\d{1,9}))?|No tests were found!!!");
        let elapsed_pattern = regex!(r"Total Test time \(real\) =\s*([\d.,]+) sec");
        if !line.is_empty()
            && let Some(first_half) = self.half_verdict.take()
            && line.starts_with("***")
        {
            self.result(&(first_half + line))?;
        } else if self.is_nested {
            self.is_nested = !summary_pattern.is_match(line);
            self.loose_output.push_line(line);
        } else if self.verbose_output(line)? || line.contains('#') && self.result(line)? {
        } else if let Some(found) = start_pattern
            .captures(line)
            .filter(|_| self.is_inside_a_run || line.trim_start().starts_with("Start"))
        {
            self.flush()?;
            self.is_recognised |= self.is_inside_a_run;
            self.cases.charge_text(found[2].len())?;
            self.started.insert(
                found[1].parse().unwrap_or_default(),
                Running {
                    name: found[2].to_owned(),
                    ..Running::default()
                },
            );
        } else if let Some(folder) =
            regex!(r"(?:^|\s)Test project (?:/|[A-Za-z]:|\\\\).*").find(line)
        {
            self.is_nested = self
                .last
                .as_ref()
                .is_some_and(|(_, _, last)| last.status.is_failure());
            self.needs_outer_summary |= self.is_nested;
            if !self.is_nested {
                self.end_invocation()?;
                self.is_inside_a_run = true;
                self.project = stable_hash(folder.as_str().trim_start().as_bytes()) as u32;
            }
        } else if let Some(found) = summary_pattern.captures(line) {
            self.is_recognised |= self.is_inside_a_run;
            self.needs_outer_summary = false;
            // With `--progress` on a terminal, only the summary tells of the tests that passed.
            let counted = found
                .get(1)
                .and_then(|count| count.as_str().parse().ok())
                .unwrap_or_default();
            self.announced = self.announced.max(counted);
            self.end_invocation()?;
        } else if let Some(found) = elapsed_pattern
            .captures(line)
            .filter(|_| !self.owns_output())
        {
            // Invocations in one log came one after the other.
            *self.cases.elapsed_millis.get_or_insert(0) +=
                text::millis(&found[1]).unwrap_or_default();
        } else if self.is_recognised
            && line
                .trim()
                .strip_prefix("test ")
                .is_none_or(|rest| rest.parse::<u64>().is_err())
        {
            self.loose_output.push_line(line);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, unread: &[Format]) -> Result<Cases> {
        if self.needs_outer_summary {
            self.cases.incomplete = Some(
                "is truncated: a run inside a failed test, or the one around it, never ends".into(),
            );
        }
        self.end_invocation()?;
        if unread.contains(&Format::GoogletestLog) {
            self.cases.warn("googletest also ran outside CTest, and those results were not read; upload its XML too");
        }
        Ok(self.cases)
    }
}

/// By the arguments that `gtest_discover_tests` gives, or by a name that holds the filter, as `gtest_add_tests` makes.
fn runs_one_case(command: &str, name: &str) -> bool {
    let Some((_, rest)) = command.split_once("\"--gtest_filter=") else {
        return false;
    };
    let (filter, rest) = rest.split_once('"').unwrap_or((rest, ""));
    let is_discovered =
        rest.starts_with(" \"--gtest_also_run_disabled_tests\"") && !filter.contains(['*', '?']);
    filter.contains('.') && !filter.ends_with(".*") && (is_discovered || name.contains(filter))
}

impl CtestLog {
    /// Whether this is a line of a running test's output, as `-V` numbers them.
    fn verbose_output(&mut self, line: &str) -> Result<bool> {
        const OWN: [&str; 2] = ["Working Directory: ", "Test timeout computed"];
        let line = line.trim_ascii_start();
        let (number, text) = line.split_at(line.bytes().take_while(u8::is_ascii_digit).count());
        let text = text.strip_prefix(": ").or((text == ":").then_some(""));
        let Some((number, text)) = number.parse().ok().zip(text) else {
            return Ok(false);
        };
        let has_room = self.started.len() <= MAX_RUNNING;
        self.work_on(number);
        let Some(test) = self.started.get_mut(&number) else {
            return Ok(false);
        };
        if let Some(googletest) = &mut test.googletest {
            googletest.line(text, &mut self.cases)?;
        } else if let Some(command) = text.strip_prefix("Test command: ") {
            test.is_one_case = runs_one_case(command, &test.name);
            return Ok(true);
        } else if !has_room || OWN.iter().any(|own| text.starts_with(own)) {
            return Ok(true);
        } else if let shard @ 1.. = ctest::shard(text) {
            self.shards.insert(number, shard);
        } else if !test.is_one_case && googletest_output::is_sure_sign(text) {
            test.googletest
                .insert(Box::default())
                .line(text, &mut self.cases)?;
        }
        test.output.push_line(text);
        Ok(true)
    }

    /// The entries added next are this test's. A retry keeps its folder, number and shard.
    fn work_on(&mut self, number: u32) {
        let piece = self.shards.get(&number).copied().unwrap_or_default();
        self.cases.work = Work {
            number,
            piece,
            file: 0,
        };
        self.cases.origin = self.project ^ number ^ piece.reverse_bits();
    }

    /// Reads a result line. False for others, including those of `ctest -N` and a truncated one.
    fn result(&mut self, line: &str) -> Result<bool> {
        let result_pattern = regex!(
            r"(?:\d+/(?<total>\d{1,9}) )?\s*(?:Test|MemCheck)\s+#(?<number>\d{1,9}): (?<rest>.+)"
        );
        // Where the name ends, in a result that had no `Start` line.
        let name_end = regex!(r" \.{3,}| \.*(?:\s+Passed\s+[\d.,]+ sec|\*\*\*)");
        let Some(found) = result_pattern.captures(line) else {
            return Ok(false);
        };
        let number = found["number"].parse().unwrap_or_default();
        let rest = &found["rest"];
        // The Start line has the name whole, which may itself hold dots, stars or a verdict's words.
        let is_whole = |name: &str| {
            rest.strip_prefix(name)
                .is_some_and(|text| text.starts_with(' '))
        };
        let started = self.started.get(&number).map(|test| test.name.as_str());
        let started = started.map(|name| {
            if is_whole(name) {
                name
            } else {
                without_run_counter(name)
            }
        });
        let (name, text) = match (started, name_end.find(rest)) {
            (Some(name), _) if is_whole(name) => (name, &rest[name.len()..]),
            // `--test-output-width` cuts a name short.
            (Some(name), Some(end)) => (name, &rest[end.start()..]),
            (None, Some(end)) if end.start() > 0 => (&rest[..end.start()], &rest[end.start()..]),
            _ => return Ok(false),
        };
        let name = without_run_counter(name).to_owned();
        let seconds = regex!(r"\s*(\d[\d.,]*)\ssec\b").captures_iter(text).last();
        // A pattern that was not found is printed with a line break, which pushes the time to the next line.
        if seconds.is_none() && !text.contains("Regex=[") {
            self.half_verdict = text.contains("Exit code ").then(|| line.to_owned());
            return Ok(false);
        }
        self.is_recognised = true;
        let end = seconds
            .as_ref()
            .map_or(text.len(), |seconds| seconds.get_match().start());
        let text = text[..end].trim_start_matches([' ', '.']);
        let (before, after) = text.split_once("***").unwrap_or(("", text));
        let verdict = match after.trim() {
            passed if passed.starts_with("Passed") => Verdict::passed(),
            "Skipped" => Verdict::new(Status::Skipped, None, "Skipped"),
            "Not Run (Disabled)" => Verdict::new(Status::Skipped, None, "Disabled"),
            "Not Run" => Verdict::new(Status::Skipped, None, "Not Run"),
            timeout if timeout.starts_with("Timeout") => {
                Verdict::new(Status::Failed, None, "Timeout")
            }
            failed if failed.starts_with("Failed") => Verdict::new(Status::Failed, None, failed),
            crash if crash.starts_with("Exception") => Verdict::new(
                Status::Failed,
                None,
                format!("{crash} {}", before.trim()).trim_end(),
            ),
            unknown => self.cases.unknown_status(unknown),
        };
        let millis = seconds
            .and_then(|seconds| text::millis(&seconds[1]))
            .unwrap_or_default();
        // CTest says why a test cannot start before its verdict, and what a failed one printed after it.
        let preface = if verdict.message == "Not Run" {
            self.loose_output.take()
        } else {
            String::new()
        };
        self.flush()?;
        let Running {
            mut output,
            googletest,
            ..
        } = self.started.remove(&number).unwrap_or_default();
        self.work_on(number);
        if let Some(googletest) = googletest
            && let Some(is_explained) = googletest.end_with(&verdict, &mut self.cases)?
        {
            self.cases.programs.insert(self.cases.origin, is_explained);
        }
        self.finished.insert(number);
        self.announced = found
            .name("total")
            .and_then(|total| total.as_str().parse().ok())
            .unwrap_or(self.announced);
        self.last = Some((
            number,
            name,
            Verdict {
                millis,
                detail: preface + &output.take(),
                ..verdict
            },
        ));
        Ok(true)
    }

    fn flush(&mut self) -> Result {
        let printed = self.loose_output.take();
        let Some((number, name, mut verdict)) = self.last.take() else {
            return Ok(());
        };
        let mut output = std::mem::take(&mut verdict.detail);
        if verdict.status == Status::Failed && output.trim().is_empty() {
            output = printed;
        }
        if let shard @ 1.. = ctest::shard(&output) {
            self.shards.insert(number, shard);
        }
        self.work_on(number);
        let parent = self.cases.parent(Parent::default());
        self.cases
            .add(parent, &name, ctest::refine(verdict, &output))
    }

    fn end_invocation(&mut self) -> Result {
        self.flush()?;
        let seen = std::mem::take(&mut self.finished).len();
        let announced = std::mem::take(&mut self.announced);
        let mut started = std::mem::take(&mut self.started);
        for googletest in started
            .values_mut()
            .filter_map(|test| test.googletest.as_mut())
        {
            googletest.abandon(&mut self.cases)?;
        }
        self.shards.clear();
        self.is_inside_a_run = false;
        if self.is_recognised && (seen < announced || !started.is_empty()) {
            let of = if announced > 0 {
                format!(" of {}", thousands(announced))
            } else {
                String::new()
            };
            let running = first_few(started.values().map(|test| text::name(&test.name)), 3);
            let running = if running.is_empty() {
                running
            } else {
                format!(", while {running} ran")
            };
            self.cases.incomplete = Some(format!(
                "is truncated: CTest stopped after {}{of} tests{running}",
                thousands(seen)
            ));
        }
        Ok(())
    }
}
