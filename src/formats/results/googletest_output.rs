//! Follows what googletest prints, wherever that is: in a log of its own, or in CTest's or Bazel's.

use std::mem::take;

use foldhash::HashMap;
use regex::regex;

use super::{Cases, FullReport, PROCESS_DIED, Parent, Result, Verdict, bazel, ctest, googletest};
use crate::formats::text::{ClippedText, has};
use crate::parity::display::plural;
use crate::parity::ingest::native_names;
use crate::parity::{Cause, Status};

const BANNER: &str = "==========";
const FAILED: &str = "  FAILED  ";

#[derive(Default)]
pub struct GoogletestOutput {
    /// The Bazel target whose output this is.
    pub target: String,
    pub is_recognised: bool,
    has_cases: bool,
    has_failure: bool,
    pub millis: Option<u64>,
    program: Program,
    /// The last test to start, and how many processes still owe its verdict.
    test: String,
    running: u32,
    was_skipped: bool,
    /// Why the running test said that it skips, if it has no `GTEST_SKIP` to call.
    printed_skip: Option<String>,
    output: ClippedText,
    /// Neighbours share a class, which is looked up once.
    last_parent: Option<(String, usize)>,
}

/// One run of a program. Under MPI each rank prints it, into the same log.
#[derive(Default)]
struct Program {
    starts: u32,
    ends: u32,
    has_ranks: bool,
    announced: u64,
    verdicts: u64,
    verdicts_before_start: u64,
    millis: Option<u64>,
    /// A test suite that it ran, by which its XML is known.
    class: Option<String>,
    /// Indices in the cases.
    entries: Vec<usize>,
    /// Tests that got no verdict before the next began, and so count as crashed until another rank gives one.
    unfinished: HashMap<String, Unfinished>,
    /// How many tests ran, if fewer got a verdict.
    ran_quietly: Option<u64>,
    /// The same for each run with passes among those.
    unnamed: Vec<u64>,
    failed_without_tests: bool,
    has_failed_suite: bool,
}

struct Unfinished {
    entry: usize,
    running: u32,
    cause: Cause,
    tests_left: Option<u64>,
}

/// The text before `[ RUN      ] ` or its like, the word inside, and the text after it.
fn marker(line: &str) -> Option<(&str, &str, &str)> {
    // A test that prints no newline pushes the marker along its line.
    memchr::memchr_iter(b'[', line.as_bytes()).find_map(|at| {
        let (word, rest) = line[at + 1..].split_at_checked(BANNER.len())?;
        let rest = rest.strip_prefix("] ")?;
        matches!(
            word,
            " RUN      "
                | "       OK "
                | FAILED
                | "  SKIPPED "
                | " DISABLED "
                | "  PASSED  "
                | BANNER
                | "----------"
        )
        .then(|| (&line[..at], word, rest))
    })
}

/// True for a line that no run of googletest lacks, or that tells of a failure before it.
pub fn is_sure_sign(line: &str) -> bool {
    marker(line).is_some_and(|(_, word, rest)| match word {
        BANNER => regex!(r"^(?:Running )?\d+ tests? from \d+ test").is_match(rest),
        _ => word == FAILED && name_and_millis(rest).1.is_some(),
    })
}

/// From `Suite.Test, where GetParam() = 3 (12 ms)`. Another thread's output may follow the time.
fn name_and_millis(rest: &str) -> (&str, Option<u64>) {
    let time = |text| -> Option<(usize, u64)> {
        let (before, millis) = str::rsplit_once(text, '(')?;
        Some((before.strip_suffix(' ')?.len(), millis.parse().ok()?))
    };
    let closing_time = rest.strip_suffix(" ms)").and_then(time);
    if let Some((name, _)) = has(rest, b',')
        .then(|| rest.split_once(", where "))
        .flatten()
    {
        return (name, closing_time.map(|(_, millis)| millis));
    }
    let found = closing_time.or_else(|| time(rest.split_once(" ms)")?.0));
    found.map_or((rest, None), |(end, millis)| (&rest[..end], Some(millis)))
}

/// The lines below the first `file.cpp:12: Failure` or `Skipped`.
fn first_message(output: &str) -> String {
    let Some(place) =
        regex!(r"(?m-u)(?:\d\)?|unknown file): (?:Failure$|Skipped$|error: )\n?").find(output)
    else {
        return String::new();
    };
    let text = &output[place.end()..];
    text[..text
        .split_inclusive('\n')
        .take(6)
        .take_while(|line| *line != "\n")
        .map(str::len)
        .sum()]
        .to_owned()
}

impl GoogletestOutput {
    pub fn line(&mut self, line: &str, cases: &mut Cases) -> Result {
        let Some((before, word, rest)) = marker(line) else {
            self.printed(line);
            return Ok(());
        };
        match word {
            " RUN      " => self.start_test(rest, cases)?,
            BANNER => self.banner(before, rest, cases)?,
            "----------" if self.program.class.is_none() => {
                let class = rest
                    .split_once(" from ")
                    .map(|(_, class)| name_and_millis(class).0);
                self.program.class = class.map(str::to_owned);
            }
            "----------" => {}
            "  PASSED  " if rest.starts_with("0 tests") && self.program.ran_quietly.is_some() => {
                self.program.unnamed.pop();
            }
            "  PASSED  " => {}
            " DISABLED " => {
                _ = self.add(
                    rest,
                    Verdict::new(Status::Skipped, Some(Cause::Disabled), ""),
                    cases,
                )?
            }
            FAILED if rest.starts_with("0 tests, listed") => {
                self.program.failed_without_tests = true
            }
            FAILED
                if let Some(class) = rest.strip_suffix(": SetUpTestSuite or TearDownTestSuite") =>
            {
                (self.program.has_failed_suite, self.has_failure) = (true, true);
                googletest::add(
                    cases,
                    self.parent(class),
                    "",
                    Verdict::new(Status::Error, None, "Suite failed"),
                )?;
            }
            FAILED => self.verdict(Status::Failed, rest, cases)?,
            "       OK " => self.verdict(Status::Passed, rest, cases)?,
            _ => self.verdict(Status::Skipped, rest, cases)?,
        }
        Ok(())
    }

    fn printed(&mut self, line: &str) {
        if self.running == 0 {
            return;
        }
        let own_marker = line
            .trim_start()
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'));
        if let Some((_, reason)) =
            own_marker.filter(|(word, _)| matches!(word.trim(), "SKIP" | "SKIPPED"))
        {
            self.printed_skip.get_or_insert_with(|| reason.to_owned());
        } else if line.starts_with(ctest::HIP_SKIP) {
            self.printed_skip = Some(ctest::skip_reason(&self.output.take()));
        }
        self.output.push_line(line);
    }

    fn start_test(&mut self, name: &str, cases: &mut Cases) -> Result {
        // A script or a source line may quote the marker. Real names have spaces in a type, or if registered by hand.
        let is_inside_a_run = self.program.starts > self.program.ends;
        let fits = |space: usize| is_inside_a_run || name[..space].contains('/');
        if !has(name, b'.')
            || has(name, b'"')
            || !memchr::memchr(b' ', name.as_bytes()).is_none_or(fits)
        {
            return Ok(());
        }
        if self.running > 0 && self.test == name {
            self.program.has_ranks = true;
        } else {
            self.blame_running_test(false, cases)?;
            name.clone_into(&mut self.test);
        }
        (self.is_recognised, self.was_skipped) = (true, false);
        self.running += 1;
        Ok(())
    }

    fn verdict(&mut self, status: Status, rest: &str, cases: &mut Cases) -> Result {
        let (name, millis) = name_and_millis(rest);
        let program = &mut self.program;
        let is_current = name == self.test;
        // A rank that has ended lists its failures and skips, without times, while another still runs.
        let is_listed =
            millis.is_none() && program.ends > 0 && (program.has_ranks || self.running == 0);
        if is_listed {
            let is_a_count = name.starts_with(|letter: char| letter.is_ascii_digit());
            if !is_a_count && (program.has_ranks || program.ran_quietly.is_some()) {
                self.add(name, Verdict::new(status, None, ""), cases)?;
            }
            return Ok(());
        }
        if is_current && self.running > 0 {
            self.running -= 1;
            self.was_skipped = status == Status::Skipped;
        } else if is_current && self.was_skipped && status == Status::Passed && !program.has_ranks {
            // The test printed a verdict of its own, and returned.
            return Ok(());
        } else if let Some(unfinished) = program.unfinished.get_mut(name) {
            program.has_ranks = true;
            unfinished.running = unfinished.running.saturating_sub(1);
        } else if millis.is_none() {
            if status == Status::Skipped && self.running > 0 {
                self.printed_skip.get_or_insert_with(|| rest.to_owned());
            }
            return Ok(());
        } else if is_current {
            program.has_ranks = true;
        } else if self.running > 0 && !program.has_ranks {
            // The running test ran googletest itself.
            return Ok(());
        }
        program.verdicts += 1;
        let mut verdict = Verdict {
            millis: millis.unwrap_or_default(),
            ..Verdict::new(status, None, "")
        };
        match self.printed_skip.take_if(|_| is_current) {
            Some(reason) if status == Status::Passed => {
                (verdict.status, verdict.message) = (Status::Skipped, reason)
            }
            _ if status == Status::Passed => {}
            _ => {
                verdict.detail = self.output.take();
                verdict.message = first_message(&verdict.detail);
            }
        }
        if self.running == 0 {
            self.output.clear();
        }
        self.add(name, verdict, cases).map(drop)
    }

    fn banner(&mut self, before: &str, rest: &str, cases: &mut Cases) -> Result {
        let pattern = regex!(
            r"^(?:Running (\d+) tests? from \d+ test|(\d+) tests? from \d+ test \w+ ran\.(?: \((\d+) ms)?)"
        );
        let Some(found) = pattern.captures(rest) else {
            return Ok(());
        };
        let number = |group| {
            found
                .get(group)
                .and_then(|number| number.as_str().parse::<u32>().ok())
                .map(u64::from)
        };
        self.is_recognised = true;
        if let Some(announced) = number(1) {
            // As `mpirun --tag-output`, `mpiexec -l` and `srun -l` begin each line.
            let is_tagged = regex!(r"^\s*(?:\[\d+(?:,\d+)?\]|\d+: )").is_match(before);
            let is_open = self.program.starts > self.program.ends;
            if announced != self.program.announced || !is_open && !is_tagged {
                self.end(false, cases)?;
            } else {
                // Another rank, or a try after a crash. Unless no test has begun, later lines tell which.
                self.program.has_ranks |=
                    is_tagged || self.program.entries.is_empty() && self.running == 0;
                self.blame_running_test(false, cases)?;
            }
            (self.program.announced, self.program.verdicts_before_start) =
                (announced, self.program.verdicts);
            self.program.starts += 1;
            return Ok(());
        }
        if !self.program.has_ranks {
            self.blame_running_test(false, cases)?;
        }
        let program = &mut self.program;
        program.ends += 1;
        // A run that began before the last one ended was no retry, if both came to an end.
        program.has_ranks |= program.ends == program.starts && program.starts > 1;
        program.ran_quietly = number(2).filter(|ran| *ran > program.verdicts);
        if program.unnamed.len() < 1000 {
            program.unnamed.extend(program.ran_quietly);
        }
        if !program.has_ranks && program.ends >= program.starts {
            program.verdicts = 0;
        }
        if let Some(millis) = number(3) {
            let earlier = program.millis.unwrap_or_default();
            program.millis = Some(if program.has_ranks {
                earlier.max(millis)
            } else {
                earlier + millis
            });
        }
        Ok(())
    }

    fn parent(&self, class: &str) -> Parent {
        Parent {
            module: self.target.clone(),
            ..googletest::parent(class)
        }
    }

    /// Gives the entry's index.
    fn add(
        &mut self,
        full_name: &str,
        verdict: Verdict,
        cases: &mut Cases,
    ) -> Result<Option<usize>> {
        let Some(dot) = memchr::memchr(b'.', full_name.as_bytes()) else {
            return Ok(None);
        };
        let (class, name) = (&full_name[..dot], &full_name[dot + 1..]);
        let longer = native_names::googletest_class(class, name);
        let (class, name) = longer
            .as_ref()
            .map_or((class, name), |(class, name)| (class, name));
        if name.is_empty() {
            return Ok(None);
        }
        let parent = match &self.last_parent {
            Some((last, parent)) if last == class => *parent,
            _ => {
                self.last_parent
                    .insert((class.to_owned(), cases.parent(self.parent(class))))
                    .1
            }
        };
        let entry = cases.cases.len();
        self.program.entries.push(entry);
        cases.add(parent, name, verdict).map(|()| Some(entry))
    }

    fn blame_running_test(&mut self, timed_out: bool, cases: &mut Cases) -> Result {
        self.printed_skip = None;
        let running = take(&mut self.running);
        if running == 0 {
            return Ok(());
        }
        let name = take(&mut self.test);
        if let Some(unfinished) = self
            .program
            .unfinished
            .get_mut(&name)
            .filter(|_| self.program.has_ranks)
        {
            unfinished.running += running;
            return Ok(());
        }
        let detail = self.output.take();
        let (cause, message) = match timed_out || bazel::timed_out(&detail) {
            true => (Cause::Timeout, "Timed out"),
            false => (Cause::Crash, PROCESS_DIED),
        };
        if let Some(entry) = self.add(
            &name,
            Verdict {
                detail,
                ..Verdict::new(Status::Failed, Some(cause), message)
            },
            cases,
        )? {
            let tests_left = (self.program.announced + self.program.verdicts_before_start)
                .checked_sub(self.program.verdicts + 1);
            cases.charge_text(name.len())?;
            self.program.unfinished.insert(
                name,
                Unfinished {
                    entry,
                    running,
                    cause,
                    tests_left,
                },
            );
        }
        Ok(())
    }

    /// For a log that breaks off, whose running test may have ended well.
    pub fn abandon(&mut self, cases: &mut Cases) -> Result {
        self.running = 0;
        self.end(false, cases)
    }

    /// Ends the output of a program that CTest has judged. Gives whether the cases explain that verdict,
    /// or None if the program ran no case.
    pub fn end_with(mut self, verdict: &Verdict, cases: &mut Cases) -> Result<Option<bool>> {
        let failed = verdict.status.is_failure();
        // The log is whole all the same, and the program takes the blame.
        let died_between_tests =
            failed && self.running == 0 && self.program.starts > self.program.ends;
        if died_between_tests {
            self.program.starts = self.program.ends;
        }
        let needed = cases.needed.len();
        self.end(verdict.message == "Timeout", cases)?;
        let is_explained = !failed || self.has_failure && !died_between_tests;
        Ok((self.has_cases || cases.needed.len() > needed).then_some(is_explained))
    }

    /// The program's output is over. A test without a verdict is the one that died.
    pub fn end(&mut self, timed_out: bool, cases: &mut Cases) -> Result {
        self.blame_running_test(timed_out, cases)?;
        self.test.clear();
        self.last_parent = None;
        let program = take(&mut self.program);
        let all_ended = program.has_ranks && program.ends >= program.starts.max(1);
        let mut has_crash = false;
        for (
            name,
            Unfinished {
                entry,
                running,
                cause,
                tests_left,
            },
        ) in program.unfinished
        {
            if running == 0 {
                cases.discard(entry);
            } else if !all_ended {
                has_crash = true;
                let left = tests_left.filter(|_| !program.has_ranks);
                let left = left
                    .map(|tests| format!(", with {} to go", plural(tests, "test")))
                    .unwrap_or_default();
                cases.add_fact(
                    cases.cases[entry].parent,
                    false,
                    cause,
                    &format!("the process ended in {name}{left}"),
                );
            }
        }
        if program.has_ranks || program.ran_quietly.is_some() {
            cases.keep_worst(program.entries.iter().copied());
        }
        let has_failure = program
            .entries
            .iter()
            .any(|&entry| cases.cases[entry].outcome.status.is_failure());
        self.has_failure |= has_failure;
        self.has_cases |= !program.entries.is_empty();
        if let Some(millis) = program.millis {
            *self.millis.get_or_insert(0) += millis;
        }
        if program.failed_without_tests && !program.has_failed_suite && !has_failure {
            cases
                .warn("a program failed outside its tests, as when its global environment's set-up or tear-down fails");
        }
        let report = |tests| FullReport::Googletest {
            tests,
            class: program.class.clone(),
        };
        if program.starts > program.ends && !has_crash {
            let problem = "is truncated: a run breaks off between two tests";
            cases.needs(report(program.announced), problem)?;
        }
        for tests in program.unnamed {
            let problem = "does not name every test, as with --gtest_brief or a quiet listener; \
                           upload the report of --gtest_output=xml with it";
            cases.needs(report(tests), problem)?;
        }
        Ok(())
    }
}
