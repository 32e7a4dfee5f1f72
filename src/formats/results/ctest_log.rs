//! CTest's console output: plain, with `--output-on-failure`, or with `-V`, which also shows the
//! cases of googletest programs.

use std::collections::BTreeMap;
use std::mem::take;

use regex::{Captures, Regex, regex};

use super::googletest_output::{GoogletestOutput, ProgramEnd};
use super::{
    Cases, Ending, Format, LogReader, Parent, Result, Tally, Totals, Verdict, ctest,
    googletest_line,
};
use crate::formats::text::{self, ClippedText};
use crate::parity::display::first_few;
use crate::parity::ingest::merging::Work;
use crate::parity::ingest::native_names::without_run_counter;
use crate::parity::{Status, stable_hash};

/// More tests than this never run at once, so the output of further ones need not be held.
const MAX_RUNNING: usize = 1024;

#[derive(Default)]
struct CtestLog {
    cases: Cases,
    is_recognised: bool,
    invocation: Invocation,
    /// A hash of the build folder. Each folder numbers its tests from one.
    project: u32,
    /// The log is in the output of a failed test that ran CTest itself.
    is_in_nested_run: bool,
    /// A nested run has begun, and the run around it has not ended. If the nested run was killed,
    /// it swallows the outer summary, and later runs are lost.
    awaits_outer_summary: bool,
    /// On Windows the result line of a crash is broken after its exit code, which stands before or
    /// after `***Exception:`. This is the first half.
    half_result_line: Option<String>,
    /// The last test with a verdict. It waits for what `--output-on-failure` prints below it.
    pending: Option<FinishedTest>,
    /// The lines since the last start or result that are not CTest's own.
    loose_output: ClippedText,
}

/// One run of `ctest`. Its tests are known by their numbers.
#[derive(Default)]
struct Invocation {
    /// It has printed `Test project`, and no summary yet.
    is_open: bool,
    /// How many tests it said that it has.
    announced: u64,
    running: BTreeMap<u32, RunningTest>,
    /// How CTest counts the last try of each finished test.
    finished: BTreeMap<u32, Counted>,
    /// The googletest shard of each test. It is remembered, since a retry may show no output.
    shards: BTreeMap<u32, u32>,
}

/// How a test enters `50% tests passed, 3 tests failed out of 6`.
#[derive(Clone, Copy, PartialEq)]
enum Counted {
    /// This includes a skip.
    AsPass,
    /// This includes a test that could not start.
    AsFailure,
    /// The test is disabled.
    NotAtAll,
}

/// The counts of the line that ends an invocation.
#[derive(Default)]
struct Summary {
    tests: Option<u64>,
    failed: Option<u64>,
}

#[derive(Default)]
struct RunningTest {
    name: String,
    /// What `-V` has shown of it.
    output: ClippedText,
    /// It runs one googletest case, and so keeps its CTest name, as it would in a plain log.
    is_one_case: bool,
    googletest: Option<Box<GoogletestOutput>>,
}

struct FinishedTest {
    number: u32,
    name: String,
    verdict: Verdict,
    output: String,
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
        self.is_recognised && (self.invocation.is_open || self.invocation.announced > 0)
    }

    fn line(&mut self, line: &str) -> Result {
        if !line.is_empty()
            && let Some(first_half) = self.half_result_line.take()
        {
            if regex!(r"^\s*(?:\*\*\*|\d[\d.,]* sec)").is_match(line) {
                self.try_result_line(&format!("{first_half} {line}"))?;
                return Ok(());
            }
            // Other output came between the halves. The first is enough to know of the crash.
            let marker = if first_half.contains("***") {
                ""
            } else {
                "***Exception:"
            };
            self.try_result_line(&format!("{first_half} {marker} 0 sec"))?;
        }
        if self.is_in_nested_run {
            self.is_in_nested_run = !summary_pattern().is_match(line);
            self.loose_output.push_line(line);
            return Ok(());
        }
        if self.try_verbose_line(line)? || self.try_result_line(line)? {
            return Ok(());
        }

        let start = regex!(r"(?:^|\s)Start\s+(?<number>\d{1,9}): (?<name>.+)$");
        let project = regex!(r"(?:^|\s)Test project (?:/|[A-Za-z]:|\\\\).*");
        let total_time = regex!(r"Total Test time \(real\) =\s*([\d.,]+) sec");
        if let Some(found) = start.captures(line)
            && (self.invocation.is_open || line.trim_start().starts_with("Start"))
        {
            self.start_test(found["number"].parse().unwrap_or_default(), &found["name"])?;
        } else if let Some(found) = project.find(line) {
            self.start_invocation(found.as_str().trim_start())?;
        } else if let Some(found) = summary_pattern().captures(line) {
            self.read_summary(Summary {
                tests: count_in(&found, "total"),
                failed: count_in(&found, "failed"),
            })?;
        } else if let Some(found) = total_time.captures(line)
            && !self.owns_output()
        {
            let millis = text::millis(&found[1]).unwrap_or_default();
            self.cases.add_elapsed(millis);
        } else if self.is_recognised && !is_test_number_line(line) {
            self.loose_output.push_line(line);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, unread: &[Format]) -> Result<Cases> {
        if self.awaits_outer_summary {
            self.cases.incomplete = Some(
                "is truncated: a run inside a failed test, or the one around it, never ends".into(),
            );
        }
        self.end_invocation(Summary::default())?;
        if unread.contains(&Format::GoogletestLog) {
            self.cases.warn(
                "googletest also ran outside CTest, and those results were not read; \
                 upload its XML too",
            );
        }
        Ok(self.cases)
    }
}

impl CtestLog {
    fn start_invocation(&mut self, project_line: &str) -> Result {
        let last_test = self.pending.as_ref();
        if last_test.is_some_and(|test| test.verdict.status.is_failure()) {
            // This line is part of the failed test's output.
            self.is_in_nested_run = true;
            self.awaits_outer_summary = true;
            return Ok(());
        }
        self.end_invocation(Summary::default())?;
        self.invocation.is_open = true;
        self.project = stable_hash(project_line.as_bytes()) as u32;
        Ok(())
    }

    fn start_test(&mut self, number: u32, name: &str) -> Result {
        self.add_pending_test()?;
        self.is_recognised |= self.invocation.is_open;
        let test = RunningTest {
            name: name.to_owned(),
            ..RunningTest::default()
        };
        self.invocation.running.insert(number, test);
        self.cases.charge_text(name.len())
    }

    fn read_summary(&mut self, summary: Summary) -> Result {
        self.is_recognised |= self.invocation.is_open;
        self.awaits_outer_summary = false;
        self.end_invocation(summary)
    }

    /// Reads a line that a running test printed under `-V`. Returns false for any other line.
    fn try_verbose_line(&mut self, line: &str) -> Result<bool> {
        let Some((number, text)) = split_verbose_line(line) else {
            return Ok(false);
        };
        self.select_test(number);
        let has_room = self.invocation.running.len() <= MAX_RUNNING;
        let Some(test) = self.invocation.running.get_mut(&number) else {
            return Ok(false);
        };

        if let Some(googletest) = &mut test.googletest {
            googletest.line(text, &mut self.cases)?;
        } else if let Some(command) = text.strip_prefix("Test command: ") {
            test.is_one_case = runs_one_case(command, &test.name);
            return Ok(true);
        } else if !has_room || describes_test_setup(text) {
            return Ok(true);
        } else if let Some(shard) = ctest::shard(text) {
            self.invocation.shards.insert(number, shard);
        } else if !test.is_one_case && googletest_line::is_sure_sign(text) {
            let googletest = test.googletest.insert(Box::default());
            googletest.line(text, &mut self.cases)?;
        }
        test.output.push_line(text);
        Ok(true)
    }

    /// Makes the next entries belong to this test. A retry has the same folder, number and shard.
    fn select_test(&mut self, number: u32) {
        let shard = self.invocation.shards.get(&number).copied().unwrap_or(0);
        self.cases.work = Work {
            number,
            piece: shard,
            file: 0,
        };
        // Both numbers are small, so reversing one keeps their bits apart.
        self.cases.origin = self.project ^ number ^ shard.reverse_bits();
    }

    /// Reads a line such as `1/3 Test #1: name .... Passed 0.01 sec`. Returns false for any other
    /// line, including those of `ctest -N` and one that is truncated.
    fn try_result_line(&mut self, line: &str) -> Result<bool> {
        if !line.contains('#') {
            return Ok(false);
        }
        let result_pattern = regex!(
            r"(?:\d+/(?<total>\d{1,9}) )?\s*(?:Test|MemCheck)\s+#(?<number>\d{1,9}): (?<rest>.+)"
        );
        let Some(found) = result_pattern.captures(line) else {
            return Ok(false);
        };
        let number = found["number"].parse().unwrap_or_default();
        let running = self.invocation.running.get(&number);
        let started_name = running.map(|test| test.name.as_str());
        let Some((name, result)) = split_name_and_result(&found["rest"], started_name) else {
            return Ok(false);
        };
        let name = without_run_counter(name).to_owned();

        let Some((status_text, millis)) = split_status_and_millis(result) else {
            self.half_result_line = result.contains("Exit code ").then(|| line.to_owned());
            return Ok(false);
        };
        let verdict = parse_status(status_text, &mut self.cases).with_millis(millis);

        self.is_recognised = true;
        if let Some(total) = count_in(&found, "total") {
            self.invocation.announced = total;
        }
        self.finish_test(number, name, verdict)?;
        Ok(true)
    }

    fn finish_test(&mut self, number: u32, name: String, verdict: Verdict) -> Result {
        // CTest says why a test cannot start before it prints the verdict.
        let mut output = String::new();
        if verdict.message == "Not Run" {
            output = self.loose_output.take();
        }
        self.add_pending_test()?;

        let mut test = self.invocation.running.remove(&number).unwrap_or_default();
        self.invocation
            .finished
            .insert(number, Counted::of(&verdict));
        output += &test.output.take();

        self.select_test(number);
        if let Some(googletest) = test.googletest {
            let end = googletest.end_with(&verdict, &mut self.cases)?;
            if end != ProgramEnd::NoCaseRan {
                let is_explained = end == ProgramEnd::ExplainedByCases;
                self.cases.programs.insert(self.cases.origin, is_explained);
            }
        }

        self.pending = Some(FinishedTest {
            number,
            name,
            verdict,
            output,
        });
        Ok(())
    }

    /// Adds the last finished test, whose output has now ended.
    fn add_pending_test(&mut self) -> Result {
        let output_below = self.loose_output.take();
        let Some(mut test) = self.pending.take() else {
            return Ok(());
        };
        if test.verdict.status == Status::Failed && test.output.trim().is_empty() {
            test.output = output_below;
        }
        if let Some(shard) = ctest::shard(&test.output) {
            self.invocation.shards.insert(test.number, shard);
        }

        self.select_test(test.number);
        let parent = self.cases.parent(Parent::default());
        let verdict = ctest::refine(test.verdict, &test.output);
        self.cases.add(parent, &test.name, verdict)
    }

    fn end_invocation(&mut self, summary: Summary) -> Result {
        self.add_pending_test()?;
        let mut invocation = take(&mut self.invocation);
        for test in invocation.running.values_mut() {
            if let Some(googletest) = &mut test.googletest {
                googletest.abandon(&mut self.cases)?;
            }
        }
        if !self.is_recognised {
            return Ok(());
        }
        invocation.check(&summary, &mut self.cases)
    }
}

impl Invocation {
    fn check(&self, summary: &Summary, cases: &mut Cases) -> Result {
        let read = Tally {
            passed: self.count(Counted::AsPass),
            failed: self.count(Counted::AsFailure),
            skipped: self.count(Counted::NotAtAll),
        };

        let has_running_tests = !self.running.is_empty();
        if has_running_tests {
            let names = self.running.values().map(|test| text::name(&test.name));
            cases.warn(&format!("{} never finished", first_few(names, 3)));
        }
        let ending = match summary.tests {
            Some(_) if has_running_tests => Ending::Stopped(String::new()),
            None if has_running_tests || read.tests() < self.announced => Ending::BrokeOff,
            _ => Ending::Finished,
        };
        let totals = Totals {
            runner: "CTest",
            planned: (self.announced > 0).then_some(self.announced),
            tests: summary.tests.map(|tests| tests + read.skipped),
            failed: summary.failed,
            ending,
            advice: "upload its whole output, and run it without --progress",
            ..Totals::default()
        };
        totals.check(read, cases)
    }

    fn count(&self, kind: Counted) -> u64 {
        let tests = self.finished.values().filter(|&&counted| counted == kind);
        tests.count() as u64
    }
}

impl Counted {
    /// Takes a verdict as [`parse_status`] returns it.
    fn of(verdict: &Verdict) -> Self {
        match (verdict.status, verdict.message.as_str()) {
            (Status::Passed, _) | (Status::Skipped, "Skipped") => Self::AsPass,
            (Status::Skipped, "Disabled") => Self::NotAtAll,
            _ => Self::AsFailure,
        }
    }
}

fn summary_pattern() -> &'static Regex {
    regex!(
        r"(?x) \d+%\ tests\ passed (?:,\ (?<failed>\d{1,9})\ tests?\ failed)?
        (?:.*\ out\ of\ (?<total>\d{1,9}))?
        | No\ tests\ were\ found!!!"
    )
}

/// Returns a number that a summary or a result line gives.
fn count_in(found: &Captures<'_>, group: &str) -> Option<u64> {
    found.name(group)?.as_str().parse().ok()
}

/// Returns true for the `test 3` that `-V` prints before a test starts.
fn is_test_number_line(line: &str) -> bool {
    let number = line.trim().strip_prefix("test ");
    number.is_some_and(|number| number.parse::<u64>().is_ok())
}

/// Splits `3: text` into the test's number and what the test printed.
fn split_verbose_line(line: &str) -> Option<(u32, &str)> {
    let line = line.trim_ascii_start();
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    let (number, rest) = line.split_at(digits);
    let text = if rest == ":" {
        ""
    } else {
        rest.strip_prefix(": ")?
    };
    Some((number.parse().ok()?, text))
}

/// Returns true for the lines that `-V` itself puts before a test's output.
fn describes_test_setup(text: &str) -> bool {
    text.starts_with("Working Directory: ") || text.starts_with("Test timeout computed")
}

/// Returns true if CMake made this CTest test for a single googletest case.
fn runs_one_case(command: &str, test_name: &str) -> bool {
    let Some((_, rest)) = command.split_once("\"--gtest_filter=") else {
        return false;
    };
    let (filter, later_arguments) = rest.split_once('"').unwrap_or((rest, ""));
    if !filter.contains('.') || filter.ends_with(".*") {
        return false;
    }
    let is_from_gtest_discover_tests = !filter.contains(['*', '?'])
        && later_arguments.starts_with(" \"--gtest_also_run_disabled_tests\"");
    let is_from_gtest_add_tests = test_name.contains(filter);
    is_from_gtest_discover_tests || is_from_gtest_add_tests
}

/// Splits `name .... Passed 0.01 sec` into the test's name and the rest.
///
/// A name may itself hold dots, stars or a verdict's words, so that of the `Start` line is best.
fn split_name_and_result<'a>(
    text: &'a str,
    started_name: Option<&'a str>,
) -> Option<(&'a str, &'a str)> {
    let end_of_name = regex!(r" \.{3,}| \.*(?:\s+Passed\s+[\d.,]+ sec|\*\*\*)");
    let Some(started_name) = started_name else {
        let name_length = end_of_name.find(text)?.start();
        if name_length == 0 {
            return None;
        }
        return Some(text.split_at(name_length));
    };

    let bare_name = without_run_counter(started_name);
    for name in [started_name, bare_name] {
        if let Some(result) = text.strip_prefix(name)
            && result.starts_with(' ')
        {
            return Some((name, result));
        }
    }
    // `--test-output-width` has cut the name short.
    let result_start = end_of_name.find(text)?.start();
    Some((bare_name, &text[result_start..]))
}

/// Splits ` .... Passed 0.01 sec` at its time. Returns None if the line ends too early.
fn split_status_and_millis(result: &str) -> Option<(&str, u64)> {
    let time = regex!(r"\s*(\d[\d.,]*)\ssec\b")
        .captures_iter(result)
        .last();
    if let Some(time) = time {
        let millis = text::millis(&time[1]).unwrap_or_default();
        return Some((&result[..time.get_match().start()], millis));
    }
    // CTest prints a pattern with a line break, which pushes the time to the next line.
    if result.contains("Regex=[") {
        return Some((result, 0));
    }
    None
}

/// Returns a verdict whose message is CTest's status text, for [`ctest::refine`] to interpret.
fn parse_status(text: &str, cases: &mut Cases) -> Verdict {
    let text = text.trim_start_matches([' ', '.']);
    let (exit_code, status) = text.split_once("***").unwrap_or(("", text));
    let status = status.trim();
    match status {
        "Skipped" | "Not Run" => Verdict::skipped(status),
        "Not Run (Disabled)" => Verdict::skipped("Disabled"),
        _ if status.starts_with("Passed") => Verdict::passed(),
        _ if status.starts_with("Timeout") => Verdict::failed("Timeout"),
        _ if status.starts_with("Failed") => Verdict::failed(status),
        _ if status.starts_with("Exception") => {
            Verdict::failed(format!("{status} {}", exit_code.trim()).trim_end())
        }
        _ => cases.unknown_status(status),
    }
}
