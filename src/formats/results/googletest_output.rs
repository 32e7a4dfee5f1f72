//! Follows what googletest prints, wherever that is: in a log of its own, or in CTest's or Bazel's.
//!
//! Under MPI several processes, called ranks, run the same program and print into one log. Each
//! test then starts and ends several times, and the lines of the ranks are mixed.

use std::mem::take;

use foldhash::HashMap;
use regex::regex;

use super::googletest_fail_fast::FailFast;
use super::googletest_line::{self, Banner, MarkedLine, Marker, name_and_millis};
use super::parents::LastParent;
use super::unittest::absltest_log;
use super::{
    Cases, Ending, Format, FullReport, PROCESS_DIED, Parent, Repeats, Result, Tally, Totals,
    Verdict, bazel, ctest, googletest,
};
use crate::formats::text::{self, ClippedText};
use crate::parity::display::{plural, thousands};
use crate::parity::ingest::native_names;
use crate::parity::{Cause, Status};

/// Begins a round of `--gtest_repeat`. That runs a test again whatever its result, so a later
/// pass is no retry.
const NEXT_ROUND: &str = "Repeating all tests (iteration ";

const MAX_QUIET_RUNS: usize = 1000;

#[derive(Default)]
pub struct GoogletestOutput {
    /// The Bazel target whose output this is. Empty outside Bazel.
    pub target: String,
    pub is_recognised: bool,
    /// The total time of the programs that have ended.
    pub millis: Option<u64>,
    has_cases: bool,
    has_failure: bool,
    /// The markers are absltest's, which has a reader of its own.
    is_absltest: bool,
    /// How many skips were shown since a listener last counted its own.
    skips_shown: u64,
    program: Program,
    current: CurrentTest,
    last_parent: LastParent,
}

/// The test that started last.
#[derive(Default)]
struct CurrentTest {
    name: String,
    /// How many processes have started it and not given its verdict.
    running: u32,
    was_skipped: bool,
    /// The reason, if it said itself that it skips. Old versions have no `GTEST_SKIP` to call.
    printed_skip: Option<String>,
    output: ClippedText,
}

/// One program, with all its ranks, or with its tries after a crash.
#[derive(Default)]
struct Program {
    /// How many opening and closing banners it has printed.
    starts: u32,
    ends: u32,
    has_ranks: bool,
    /// How many tests its opening banner announced.
    announced: u64,
    /// Its verdicts since it last ended, as googletest counts them.
    verdicts: Tally,
    /// The same for the run that ended last.
    verdicts_of_last_run: Tally,
    verdicts_before_last_start: u64,
    millis: Option<u64>,
    /// A test suite that it ran, by which its XML is recognised.
    class: Option<String>,
    /// The indices of its entries in the [`Cases`].
    entries: Vec<usize>,
    /// The tests that got no verdict before the next one began. Each counts as a crash, unless
    /// its ranks give their verdicts later.
    unfinished: HashMap<String, UnfinishedTest>,
    /// Its last run counted more tests than it gave verdicts for, as with `--gtest_brief`.
    was_quiet: bool,
    /// The quiet runs that leave tests unnamed.
    quiet_runs: Vec<QuietRun>,
    /// The last quiet run, if none of its tests passed.
    quiet_run_without_passes: Option<QuietRun>,
    fail_fast: FailFast,
    /// It failed, and listed no failed test.
    failed_without_tests: bool,
    has_failed_suite: bool,
}

struct QuietRun {
    /// How many tests its closing banner counted.
    tests: u64,
    verdicts: Tally,
}

struct UnfinishedTest {
    /// The index of the entry that blames it.
    entry: usize,
    /// How many processes have not given its verdict.
    running: u32,
    cause: Cause,
    /// How many tests were to run after it.
    tests_left: Option<u64>,
}

/// How the cases of a program relate to the verdict that CTest gave the program.
#[derive(PartialEq)]
pub enum ProgramEnd {
    NoCaseRan,
    ExplainedByCases,
    /// The program failed outside its cases.
    Unexplained,
}

impl GoogletestOutput {
    pub fn line(&mut self, line: &str, cases: &mut Cases) -> Result {
        let Some(marked) = MarkedLine::parse(line) else {
            self.is_absltest |= self.current.running == 0 && absltest_log::is_header(line);
            if line.starts_with(NEXT_ROUND)
                && let Some(session) = cases.sessions.last_mut()
            {
                session.repeats = Repeats::Unexplained;
            }
            self.read_output(line);
            return Ok(());
        };
        if self.is_absltest && marked.marker != Marker::Banner {
            return Ok(());
        }
        self.is_absltest = false;

        let text = marked.after;
        match marked.marker {
            Marker::Run => self.start_test(text, cases)?,
            Marker::Ok => self.read_verdict(Status::Passed, text, cases)?,
            Marker::Skipped => self.read_skip(text, cases)?,
            Marker::ListenerSkips => self.read_count_of_listener(text, cases),
            Marker::Failed => self.read_failure(text, cases)?,
            Marker::Disabled => {
                let verdict = Verdict::skipped("").with_cause(Cause::Disabled);
                self.add(text, verdict, cases)?;
            }
            Marker::Banner => self.read_banner(&marked, cases)?,
            Marker::Suite => self.program.read_suite_heading(text),
            Marker::Passed => self.program.read_count_of_passes(text, cases)?,
        }
        Ok(())
    }

    fn read_output(&mut self, line: &str) {
        if self.current.running > 0 {
            self.skips_shown += u64::from(googletest_line::listener_skip_reason(line).is_some());
            self.current.read_output(line);
        } else if !line.is_empty() && self.program.is_running() {
            self.program.fail_fast.read_output_between_tests();
        }
    }

    fn read_skip(&mut self, text: &str, cases: &mut Cases) -> Result {
        if self.program.ends > 0
            && let Some(skips) = googletest_line::count_of_tests(text)
        {
            self.skips_shown = self.skips_shown.saturating_add(skips);
            let quiet_run = self.program.quiet_run_without_passes.take();
            if !text.ends_with("listed below:") {
                self.program.quiet_runs.extend(quiet_run);
            }
        }
        self.read_verdict(Status::Skipped, text, cases)
    }

    /// No report can name the skips that a listener hides, since googletest calls them passes.
    fn read_count_of_listener(&mut self, text: &str, cases: &mut Cases) {
        let Some(counted) = googletest_line::count_of_tests(text) else {
            return;
        };
        let shown = take(&mut self.skips_shown);
        if counted > shown && !self.program.has_ranks {
            cases.incomplete = Some(format!(
                "names only {} of the {} skips that its listener counts, and the others look like \
                 passes; run without GTEST_LISTENER",
                thousands(shown),
                thousands(counted)
            ));
        }
    }

    fn start_test(&mut self, name: &str, cases: &mut Cases) -> Result {
        if !self.is_test_name(name) {
            return Ok(());
        }
        if self.current.running > 0 && self.current.name == name {
            self.program.has_ranks = true;
        } else {
            self.blame_running_test(Cause::Crash, cases)?;
            name.clone_into(&mut self.current.name);
        }
        self.is_recognised = true;
        self.current.was_skipped = false;
        self.current.running += 1;
        Ok(())
    }

    /// Tells a test's name from what follows the marker where a script or a source line quotes it.
    fn is_test_name(&self, name: &str) -> bool {
        if !text::contains_ascii(name, b'.') || text::contains_ascii(name, b'"') {
            return false;
        }
        let Some(first_space) = memchr::memchr(b' ', name.as_bytes()) else {
            return true;
        };
        // A real name has spaces only in the type of a typed test, or if it was registered by hand.
        self.program.is_running() || name[..first_space].contains('/')
    }

    fn read_failure(&mut self, text: &str, cases: &mut Cases) -> Result {
        if text.starts_with("0 tests, listed") {
            self.program.failed_without_tests = true;
            return Ok(());
        }
        if let Some(class) = text.strip_suffix(": SetUpTestSuite or TearDownTestSuite") {
            self.program.has_failed_suite = true;
            self.has_failure = true;
            let verdict = Verdict::new(Status::Error, None, "Suite failed");
            return googletest::add(cases, parent(&self.target, class), "", verdict);
        }
        self.read_verdict(Status::Failed, text, cases)
    }

    fn read_verdict(&mut self, status: Status, text: &str, cases: &mut Cases) -> Result {
        let (name, millis) = name_and_millis(text);
        // A rank that has ended lists its failures and skips while another may still be running.
        let may_be_in_closing_list =
            self.program.ends > 0 && (self.program.has_ranks || self.current.running == 0);
        if millis.is_none() && may_be_in_closing_list {
            return self.add_from_closing_list(status, name, cases);
        }

        let is_current = name == self.current.name;
        let current = &mut self.current;
        let program = &mut self.program;
        if is_current && current.running > 0 {
            current.running -= 1;
            current.was_skipped = status == Status::Skipped;
        } else if is_current
            && current.was_skipped
            && status == Status::Passed
            && !program.has_ranks
        {
            // The test printed a skip line of its own and returned, which googletest calls a pass.
            current.was_skipped = false;
            program.verdicts.skipped = program.verdicts.skipped.saturating_sub(1);
            program.verdicts.passed += 1;
            return Ok(());
        } else if let Some(unfinished) = program.unfinished.get_mut(name) {
            // A slower rank has finished an earlier test.
            program.has_ranks = true;
            unfinished.running = unfinished.running.saturating_sub(1);
        } else if millis.is_none() {
            // This is no verdict of googletest's, but the running test may be saying that it skips.
            if status == Status::Skipped && current.running > 0 {
                current.printed_skip.get_or_insert_with(|| text.to_owned());
            }
            return Ok(());
        } else if is_current {
            // A second verdict for one test comes from another rank.
            program.has_ranks = true;
        } else if current.running > 0 && !program.has_ranks {
            // The running test ran googletest itself.
            return Ok(());
        }

        program.verdicts.add(status);
        let verdict = current.take_verdict(name, status);
        let verdict = verdict.with_millis(millis.unwrap_or(0));
        program.fail_fast.read_verdict(&verdict);
        self.add(name, verdict, cases)?;
        Ok(())
    }

    /// The closing lists only repeat verdicts, unless those were never printed or were garbled
    /// by other ranks.
    fn add_from_closing_list(&mut self, status: Status, name: &str, cases: &mut Cases) -> Result {
        let is_a_count = name.starts_with(|letter: char| letter.is_ascii_digit());
        if !is_a_count && (self.program.has_ranks || self.program.was_quiet) {
            self.add(name, Verdict::new(status, None, ""), cases)?;
        }
        Ok(())
    }

    fn read_banner(&mut self, line: &MarkedLine<'_>, cases: &mut Cases) -> Result {
        let Some(banner) = Banner::parse(line.after) else {
            return Ok(());
        };
        self.is_recognised = true;
        match banner {
            Banner::Start { tests } => self.start_run(tests, line.before, cases)?,
            Banner::End { tests, millis } => {
                if !self.program.has_ranks {
                    self.blame_running_test(Cause::Crash, cases)?;
                }
                self.program.end_run(tests, millis);
            }
        }
        Ok(())
    }

    fn start_run(&mut self, announced: u64, line_prefix: &str, cases: &mut Cases) -> Result {
        // `mpirun --tag-output`, `mpiexec -l` and `srun -l` begin each line with the rank.
        let has_rank_prefix = regex!(r"^\s*(?:\[\d+(?:,\d+)?\]|\d+: )").is_match(line_prefix);
        let is_same_program =
            announced == self.program.announced && (self.program.is_running() || has_rank_prefix);
        if is_same_program {
            // This is another rank, or a try after a crash. If a test has begun, later lines tell.
            let no_test_has_begun = self.program.entries.is_empty() && self.current.running == 0;
            self.program.has_ranks |= has_rank_prefix || no_test_has_begun;
            self.blame_running_test(Cause::Crash, cases)?;
        } else {
            self.end(cases)?;
        }

        self.program.announced = announced;
        self.program.verdicts_before_last_start = self.program.verdicts.tests();
        self.program.starts += 1;
        Ok(())
    }

    /// Adds the test `Suite.Test`, and returns its entry's index. Ignores any other name.
    fn add(
        &mut self,
        full_name: &str,
        verdict: Verdict,
        cases: &mut Cases,
    ) -> Result<Option<usize>> {
        let Some(dot) = memchr::memchr(b'.', full_name.as_bytes()) else {
            return Ok(None);
        };
        let mut class = &full_name[..dot];
        let mut name = &full_name[dot + 1..];
        // The class may itself hold dots.
        let better_split = native_names::googletest_class(class, name);
        if let Some((longer_class, shorter_name)) = &better_split {
            class = longer_class;
            name = shorter_name;
        }
        if name.is_empty() {
            return Ok(None);
        }

        let parent = self
            .last_parent
            .find(cases, class, || parent(&self.target, class));
        let entry = cases.cases.len();
        self.program.entries.push(entry);
        cases.add(parent, name, verdict)?;
        Ok(Some(entry))
    }

    /// Fails the running test, if there is one, with this cause or with a timeout that it shows.
    fn blame_running_test(&mut self, mut cause: Cause, cases: &mut Cases) -> Result {
        self.current.printed_skip = None;
        let running = take(&mut self.current.running);
        if running == 0 {
            return Ok(());
        }
        let name = take(&mut self.current.name);
        if self.program.has_ranks
            && let Some(unfinished) = self.program.unfinished.get_mut(&name)
        {
            unfinished.running += running;
            return Ok(());
        }

        let output = self.current.output.take();
        if bazel::timed_out(&output) {
            cause = Cause::Timeout;
        }
        let message = match cause {
            Cause::Timeout => "Timed out",
            _ => PROCESS_DIED,
        };
        let verdict = Verdict::failed(message).with_cause(cause);
        let Some(entry) = self.add(&name, verdict.with_detail(output), cases)? else {
            return Ok(());
        };

        cases.charge_text(name.len())?;
        let unfinished = UnfinishedTest {
            entry,
            running,
            cause,
            tests_left: self.program.tests_after_current(),
        };
        self.program.unfinished.insert(name, unfinished);
        Ok(())
    }

    /// Ends the output of a log that breaks off. The running test is not blamed, since it may
    /// have gone on to pass.
    pub fn abandon(&mut self, cases: &mut Cases) -> Result {
        self.current.running = 0;
        self.end(cases)
    }

    /// Ends the output of a program to which CTest has given this verdict.
    pub fn end_with(mut self, verdict: &Verdict, cases: &mut Cases) -> Result<ProgramEnd> {
        let failed = verdict.status.is_failure();
        let died_between_tests = failed && self.current.running == 0 && self.program.is_running();
        if died_between_tests {
            // The program takes the blame, and the log is not truncated.
            self.program.starts = self.program.ends;
        }
        if verdict.message == "Timeout" {
            self.blame_running_test(Cause::Timeout, cases)?;
        }

        let needed_before = cases.needed.len();
        self.end(cases)?;
        let has_unnamed_cases = cases.needed.len() > needed_before;

        if !self.has_cases && !has_unnamed_cases {
            Ok(ProgramEnd::NoCaseRan)
        } else if died_between_tests || (failed && !self.has_failure) {
            Ok(ProgramEnd::Unexplained)
        } else {
            Ok(ProgramEnd::ExplainedByCases)
        }
    }

    /// Ends the output of a program. A test without a verdict is the one that killed it.
    pub fn end(&mut self, cases: &mut Cases) -> Result {
        self.blame_running_test(Cause::Crash, cases)?;
        self.is_absltest = false;
        self.current.name.clear();
        self.last_parent = LastParent::default();

        let program = take(&mut self.program);
        let has_crash = program.settle_unfinished_tests(cases);
        if program.has_ranks || program.was_quiet {
            cases.keep_worst(program.entries.iter().copied(), severity_among_ranks);
        }

        let has_failed_test = program
            .entries
            .iter()
            .any(|&entry| cases.cases[entry].outcome.status.is_failure());
        self.has_failure |= has_failed_test;
        self.has_cases |= !program.entries.is_empty();
        if let Some(millis) = program.millis {
            *self.millis.get_or_insert(0) += millis;
        }

        if program.failed_without_tests && !program.has_failed_suite && !has_failed_test {
            note_failure_outside_tests(cases)?;
        }
        if program.is_running() && !has_crash {
            let totals = Totals {
                planned: Some(program.announced),
                ending: Ending::BrokeOff,
                ..program.totals(program.announced)
            };
            totals.check(program.verdicts, cases)?;
        }
        if program.fail_fast.is_likely() && !program.has_ranks {
            let problem = "skips every test after its first failure, as --gtest_fail_fast does; \
                           if that flag was not given, upload the report of --gtest_output=xml too";
            cases.needs(program.full_report(program.announced), problem)?;
        }
        for run in &program.quiet_runs {
            let totals = Totals {
                tests: Some(run.tests),
                advice: "with --gtest_brief or a quiet listener, \
                         upload the report of --gtest_output=xml too",
                ..program.totals(run.tests)
            };
            totals.check(run.verdicts, cases)?;
        }
        Ok(())
    }
}

/// Under CTest or Bazel the program has a verdict of its own, which shows the failure.
fn note_failure_outside_tests(cases: &mut Cases) -> Result {
    const WHY: &str = "a program failed outside its tests, \
                       as when its global environment's set-up or tear-down fails";
    if cases.format != Format::GoogletestLog {
        cases.warn(WHY);
        return Ok(());
    }
    let totals = Totals {
        runner: "googletest",
        has_failed: true,
        advice: WHY,
        ..Totals::default()
    };
    totals.check(Tally::default(), cases)
}

fn parent(target: &str, class: &str) -> Parent {
    Parent {
        module: target.to_owned(),
        ..googletest::parent(class)
    }
}

/// A test often leaves its spare ranks idle with a skip, so a pass on another rank counts.
fn severity_among_ranks(status: Status) -> u8 {
    match status {
        Status::Missed => 0,
        Status::Skipped | Status::Xfailed => 1,
        Status::Passed => 2,
        Status::Failed | Status::Error => 3,
    }
}

impl CurrentTest {
    fn read_output(&mut self, line: &str) {
        if let Some(reason) = googletest_line::printed_skip_reason(line) {
            self.printed_skip.get_or_insert_with(|| reason.to_owned());
        } else if line.starts_with(ctest::HIP_SKIP) {
            self.printed_skip = Some(ctest::skip_reason(&self.output.take()));
        }
        self.output.push_line(line);
    }

    /// Returns the verdict of the named test, explained by the output that was collected.
    fn take_verdict(&mut self, name: &str, status: Status) -> Verdict {
        let mut printed_skip = None;
        if self.printed_skip.is_some() && name == self.name {
            printed_skip = self.printed_skip.take();
        }

        let verdict = match (status, printed_skip) {
            (Status::Passed, None) => Verdict::passed(),
            (Status::Passed, Some(reason)) => Verdict::skipped(reason),
            _ => {
                let output = self.output.take();
                let message = googletest_line::first_message(&output);
                Verdict::new(status, None, message).with_detail(output)
            }
        };
        if self.running == 0 {
            self.output.clear();
        }
        verdict
    }
}

impl Program {
    fn is_running(&self) -> bool {
        self.starts > self.ends
    }

    /// Returns how many tests of the current run come after the running one.
    fn tests_after_current(&self) -> Option<u64> {
        let verdicts_when_done = self.verdicts_before_last_start + self.announced;
        verdicts_when_done.checked_sub(self.verdicts.tests() + 1)
    }

    /// Reads `3 tests from Suite`.
    fn read_suite_heading(&mut self, text: &str) {
        if self.class.is_none()
            && let Some((_count, suite)) = text.split_once(" from ")
        {
            let (class, _millis) = name_and_millis(suite);
            self.class = Some(class.to_owned());
        }
    }

    /// Takes the count and the time of a closing banner.
    fn end_run(&mut self, tests: Option<u64>, millis: Option<u64>) {
        self.ends += 1;
        // Two runs that overlapped and both came to an end were ranks, not a crash and its retry.
        self.has_ranks |= self.starts > 1 && self.ends == self.starts;

        let tests = tests.unwrap_or(0);
        self.was_quiet = tests > self.verdicts.tests();
        self.verdicts_of_last_run = self.verdicts;
        if self.was_quiet && self.quiet_runs.len() < MAX_QUIET_RUNS {
            let verdicts = self.verdicts;
            self.quiet_runs.push(QuietRun { tests, verdicts });
        }
        if !self.has_ranks && !self.is_running() {
            self.verdicts = Tally::default();
        }

        if let Some(millis) = millis {
            let earlier = self.millis.unwrap_or(0);
            // Ranks run side by side, and repeats one after the other.
            self.millis = Some(if self.has_ranks {
                earlier.max(millis)
            } else {
                earlier + millis
            });
        }
    }

    /// Takes the blame off the tests that did get their verdicts, and records where the process
    /// ended for the others. Returns true if it ended in a test.
    fn settle_unfinished_tests(&self, cases: &mut Cases) -> bool {
        let all_ranks_ended = self.has_ranks && self.ends > 0 && !self.is_running();
        let mut has_crash = false;
        for (name, test) in &self.unfinished {
            if test.running == 0 {
                cases.discard(test.entry);
            } else if !all_ranks_ended {
                has_crash = true;
                let mut message = format!("the process ended in {name}");
                if !self.has_ranks
                    && let Some(tests_left) = test.tests_left
                {
                    message += &format!(", with {} to go", plural(tests_left, "test"));
                }
                cases.add_suite_fact(cases.cases[test.entry].parent, test.cause, &message);
            }
        }
        has_crash
    }

    /// Reads `[  PASSED  ] 3 tests.`, which follows a closing banner.
    fn read_count_of_passes(&mut self, text: &str, cases: &mut Cases) -> Result {
        let passed = googletest_line::count_of_tests(text);
        // A quiet run lists its failures, and may list its skips.
        if self.was_quiet && passed == Some(0) {
            self.quiet_run_without_passes = self.quiet_runs.pop();
        }

        let is_one_whole_run = self.starts == 1 && self.ends == 1 && !self.has_ranks;
        if self.was_quiet || !is_one_whole_run {
            return Ok(());
        }
        let totals = Totals {
            passed,
            advice: "upload the report of --gtest_output=xml too",
            ..self.totals(self.announced)
        };
        totals.check(self.verdicts_of_last_run, cases)
    }

    /// Returns totals without counts, for a run of this many tests.
    fn totals(&self, tests: u64) -> Totals {
        Totals {
            runner: "googletest",
            full_report: Some(self.full_report(tests)),
            ..Totals::default()
        }
    }

    /// Describes the XML report that would name this program's tests.
    fn full_report(&self, tests: u64) -> FullReport {
        FullReport::Googletest {
            tests,
            class: self.class.clone(),
        }
    }
}
