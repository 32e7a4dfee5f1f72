//! The log of PyTorch's `run_test.py`. It shows crashes, timeouts and passes on a retry, which
//! PyTorch's XML does not.

use std::collections::BTreeMap;
use std::mem::{replace, take};

use regex::{Captures, Regex, regex};

use super::{
    Cases, Ending, Format, LogReader, Parent, Result, Tally, Totals, Verdict, bazel, python,
};
use crate::formats::text::{self, ClippedText};
use crate::parity::Cause;

/// pytest's words for a test that did not fail.
const GOOD_VERDICTS: [&str; 4] = ["PASSED", "SKIPPED", "XFAIL", "XPASS"];
const CRASH_OUTPUT_BYTES: usize = 4096;

#[derive(Default)]
struct PytorchLog {
    cases: Cases,
    is_recognised: bool,
    /// The files that have started and have no verdict yet, by [`file_key`].
    open: BTreeMap<String, FileRun>,
    /// The key of the file whose output the log is showing.
    active: String,
    /// The backend suffix of the next file to start.
    next_suffix: String,
    /// The runner got through all the files that it had started.
    has_ended: bool,
}

/// One shard of one test file. Its tests are known by their node ids.
#[derive(Default)]
struct FileRun {
    module: String,
    /// Names the backend, if the file holds distributed tests. Else it is empty.
    suffix: String,
    /// The last test that was seen to start, unless it was seen to end well.
    current: Option<String>,
    /// The test that is being run again by itself, because it ended the process.
    retried: Option<String>,
    /// By the test that was running, if any.
    crashes: BTreeMap<Option<String>, Crash>,
    failed_consistently: Vec<String>,
    passed_on_retry: Vec<String>,
    /// The runner calls these a success too.
    skipped_on_retry: Vec<String>,
    /// Its process has ended.
    has_ended: bool,
}

/// A crash, a timeout or a lack of memory.
struct Crash {
    cause: Cause,
    message: String,
    /// The line that shows it, and the lines after that.
    output: ClippedText,
}

/// How a file ended.
#[derive(Clone, Copy, PartialEq)]
enum FileResult {
    Succeeded,
    Failed,
    /// The log broke off while the file was running.
    Unknown,
}

pub fn reader(cases: Cases) -> Box<dyn LogReader> {
    Box::new(PytorchLog {
        cases,
        ..Default::default()
    })
}

impl LogReader for PytorchLog {
    fn is_recognised(&self) -> bool {
        self.is_recognised
    }

    fn owns_output(&self) -> bool {
        self.is_recognised
    }

    fn line(&mut self, line: &str) -> Result {
        let file_start = regex!(r"Running (\S+) (\d+/\d+) \.\.\. ?\[");
        if let Some(found) = file_start.captures(line) {
            return self.start_file(file_key(&found), &found[1]);
        }
        let backend = regex!(
            r"(?x) Running\ distributed\ tests\ for\ the\ (gloo|nccl|mpi|ucc|xccl)\ backend
            \ with\ (env|file)\ init"
        );
        if let Some(found) = backend.captures(line) {
            return self.change_backend(format!("_dist-{}-init-{}", &found[1], &found[2]));
        }
        if !self.is_recognised {
            return Ok(());
        }

        let file_end = regex!(r"(?:Finished|FINISHED PRINTING LOG FILE of) (\S+) (\d+/\d+) [.(]");
        let file_output = regex!(r"PRINTING LOG FILE of (\S+) (\d+/\d+)");
        let file_verdict = regex!(r"(\S+) (\d+/\d+) (was successful|failed!)");
        if let Some(found) = file_end.captures(line) {
            if let Some(run) = self.open.get_mut(&file_key(&found)) {
                run.has_ended = true;
            }
        } else if regex!(r"^Running test batch .* cost ").is_match(line) {
            // Older runners print no line of their own at the end of `doctests`.
            self.has_ended = true;
        } else if let Some(found) = file_output.captures(line) {
            self.active = file_key(&found);
        } else if let Some(found) = file_verdict.captures(line) {
            let result = match &found[3] {
                "was successful" => FileResult::Succeeded,
                _ => FileResult::Failed,
            };
            self.read_file_verdict(file_key(&found), result, line)?;
        } else {
            self.read_output(line)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, unread: &[Format]) -> Result<Cases> {
        for run in take(&mut self.open).into_values() {
            self.close_without_verdict(run)?;
        }
        if unread.contains(&Format::CtestLog) {
            self.cases.incomplete = Some(
                "also holds a CTest run, which was not read; upload that as a file of its own"
                    .into(),
            );
        }
        Ok(self.cases)
    }
}

/// Returns a key such as `test_ops 1/3`, from a match whose first groups are a file and a shard.
fn file_key(found: &Captures<'_>) -> String {
    format!("{} {}", &found[1], &found[2])
}

impl PytorchLog {
    fn start_file(&mut self, key: String, file: &str) -> Result {
        self.is_recognised = true;
        self.has_ended = false;
        self.cases
            .charge_text(2 * key.len() + size_of::<FileRun>())?;

        let runs_again = self.open.get(&key).is_some_and(|run| run.has_ended);
        if runs_again && let Some(earlier) = self.open.remove(&key) {
            self.close_without_verdict(earlier)?;
        }
        let run = FileRun::new(file.replace('/', "."), take(&mut self.next_suffix));
        self.open.entry(key.clone()).or_insert(run);
        self.active = key;
        Ok(())
    }

    /// The runner names a backend either before a file starts, or between two runs of it.
    fn change_backend(&mut self, suffix: String) -> Result {
        match self.open.get_mut(&self.active) {
            Some(run) if run.is_distributed() => {
                let next_run = FileRun::new(run.module.clone(), suffix);
                let earlier = replace(run, next_run);
                // The runner stops at the first backend that fails, so the earlier one did not.
                self.close(earlier, FileResult::Succeeded)
            }
            _ => {
                self.next_suffix = suffix;
                Ok(())
            }
        }
    }

    fn read_file_verdict(&mut self, key: String, result: FileResult, line: &str) -> Result {
        let Some(mut run) = self.open.remove(&key) else {
            return Ok(());
        };
        run.look_for_crash(line);
        if result == FileResult::Succeeded && !run.suffix.is_empty() {
            // The same file runs again on the next backend, without a new opening line.
            let next_run = FileRun::new(run.module.clone(), String::new());
            self.open.insert(key, next_run);
        }
        self.close(run, result)
    }

    /// Reads a line that belongs to one of the open files.
    fn read_output(&mut self, line: &str) -> Result {
        let mention = TestMention::find(line);
        if let Some(mention) = &mention {
            self.activate_file_of(mention.id);
        }
        let Some(run) = self.open.get_mut(&self.active) else {
            return Ok(());
        };
        if run.try_retry_line(line) {
            return self.cases.charge_text(line.len());
        }

        let crashes_before = run.crashes.len();
        run.read_test_output(line, mention);
        if run.crashes.len() > crashes_before {
            self.cases.charge_text(text::DETAIL_BYTES)?;
        }
        Ok(())
    }

    /// Files run side by side, and a test's id tells whose line this is.
    fn activate_file_of(&mut self, id: &str) {
        let Some(TestId { module, .. }) = TestId::parse(id) else {
            return;
        };
        let active = self.open.get(&self.active);
        if active.is_some_and(|run| run.module == module) {
            return;
        }
        for (key, run) in &self.open {
            if run.module == module && !run.has_ended {
                self.active.clone_from(key);
                return;
            }
        }
    }

    /// The runner calls a file successful only if it needed no retry. But it announces every
    /// test that failed for good, so a file that ended without one succeeded.
    fn close_without_verdict(&mut self, run: FileRun) -> Result {
        let result = if !run.has_ended && !self.has_ended {
            FileResult::Unknown
        } else if run.failed_consistently.is_empty() {
            FileResult::Succeeded
        } else {
            FileResult::Failed
        };
        self.close(run, result)
    }

    /// Adds the results of a file.
    fn close(&mut self, mut run: FileRun, result: FileResult) -> Result {
        let suite = format!("{}{}", run.module, run.suffix);
        for id in take(&mut run.passed_on_retry) {
            if !run.skipped_on_retry.contains(&id)
                && let Some(test) = TestId::parse(&id)
            {
                self.add_test(&suite, &test, Verdict::passed_on_retry())?;
            }
            run.crashes.remove(&Some(id));
        }

        match result {
            FileResult::Succeeded => return Ok(()),
            FileResult::Unknown if run.awaits_next_backend() => return Ok(()),
            FileResult::Unknown => {
                run.blame_end_of_job();
                let totals = Totals {
                    runner: "PyTorch's runner",
                    ending: Ending::Stopped(format!("the job ended in {suite}")),
                    ..Totals::default()
                };
                totals.check(Tally::default(), &mut self.cases)?;
            }
            FileResult::Failed => {}
        }
        self.add_failures(&suite, run)
    }

    fn add_failures(&mut self, suite: &str, run: FileRun) -> Result {
        let whole_file = self.cases.parent(Parent::fixed(suite, ""));
        let mut failures = BTreeMap::new();
        for id in run.failed_consistently {
            failures.insert(Some(id), Verdict::failed("Failed"));
        }
        for (id, mut crash) in run.crashes {
            self.cases
                .add_suite_fact(whole_file, crash.cause, &crash.message);
            let verdict = Verdict::failed(crash.message).with_cause(crash.cause);
            failures.insert(id, verdict.with_detail(crash.output.take()));
        }
        if failures.is_empty() {
            failures.insert(None, Verdict::failed("The file failed"));
        }

        for (id, verdict) in failures {
            match id.as_deref().and_then(TestId::parse) {
                Some(test) => self.add_test(suite, &test, verdict)?,
                None => bazel::add_target(&mut self.cases, whole_file, verdict)?,
            }
        }
        Ok(())
    }

    fn add_test(&mut self, suite: &str, test: &TestId<'_>, verdict: Verdict) -> Result {
        let parent = self.cases.parent(Parent::fixed(suite, &test.class));
        self.cases.add(parent, test.name, verdict)
    }
}

impl FileRun {
    fn new(module: String, suffix: String) -> Self {
        Self {
            module,
            suffix,
            ..Self::default()
        }
    }

    fn is_distributed(&self) -> bool {
        self.module.starts_with("distributed.")
    }

    /// A distributed file is kept open for a next backend, which may never come.
    fn awaits_next_backend(&self) -> bool {
        self.is_distributed() && self.current.is_none() && self.crashes.is_empty()
    }

    /// Fails the running test, unless the log shows a crash that explains why it ends.
    fn blame_end_of_job(&mut self) {
        if self.crashes.is_empty() {
            let crash = Crash {
                cause: Cause::Crash,
                message: "The job ended while this was running".into(),
                output: ClippedText::default(),
            };
            self.crashes.insert(self.test_to_blame(), crash);
        }
    }

    fn test_to_blame(&self) -> Option<String> {
        self.retried.clone().or_else(|| self.current.clone())
    }

    /// Reads a line in which the runner names tests that it retries or has retried. Returns
    /// false for any other line.
    fn try_retry_line(&mut self, line: &str) -> bool {
        if line.contains("failed and then succeeded when run in a new process") {
            self.passed_on_retry.extend(quoted_ids(line));
        } else if line.contains("tests failed consistently") {
            self.failed_consistently.extend(quoted_ids(line));
        } else if let Some((_, id)) = line.split_once("FAILED CONSISTENTLY: ") {
            self.retried = None;
            self.current = None;
            // If a file fails outside any test, only the file is named.
            if TestId::parse(id).is_some() {
                self.current = Some(normalised(id));
                self.failed_consistently.push(normalised(id));
            }
        } else if line.contains("stepcurrent")
            && let Some((_, id)) = line.split_once("Running only ")
        {
            self.start_retry(normalised(id));
        } else {
            return false;
        }
        true
    }

    /// Output is lost in a crash, so the runner knows better than the log which test was running.
    /// A crash that was blamed on another test moves to the one that is retried.
    fn start_retry(&mut self, id: String) {
        let current_failed = self
            .current
            .as_ref()
            .is_some_and(|current| self.failed_consistently.contains(current));
        if self.retried.is_none()
            && !current_failed
            && let Some(crash) = self.crashes.remove(&self.current)
        {
            self.crashes.insert(Some(id.clone()), crash);
        }
        self.current = Some(id.clone());
        self.retried = Some(id);
    }

    fn read_test_output(&mut self, line: &str, mention: Option<TestMention<'_>>) {
        if line.contains("Test succeeded in new process") {
            self.current = None;
            self.retried = None;
            return;
        }

        let good_verdict = match mention {
            // The list of a shard's tests starts none of them.
            Some(mention) if !line.contains(" items in this shard") => {
                self.current = Some(normalised(mention.id));
                mention.good_verdict
            }
            _ => GOOD_VERDICTS
                .into_iter()
                .find(|verdict| line.trim_start().starts_with(verdict)),
        };
        // A skip's reason may speak of a crash, so a line with a good verdict is not searched.
        match good_verdict {
            Some(verdict) => self.end_test_well(verdict),
            None => self.look_for_crash(line),
        }
    }

    /// Some tests crash a child process on purpose, so a crash is forgotten if its test ends well.
    fn end_test_well(&mut self, verdict: &str) {
        let Some(id) = self.current.take() else {
            return;
        };
        if let Some(retried) = self.retried.take_if(|retried| *retried == id) {
            if verdict == "PASSED" {
                self.passed_on_retry.push(retried);
            } else {
                self.skipped_on_retry.push(retried);
            }
        }
        self.crashes.remove(&Some(id));
    }

    /// Records a crash that the line shows, and keeps the lines that follow a crash.
    fn look_for_crash(&mut self, line: &str) {
        if let Some(crash) = Crash::find(line) {
            let test = self.test_to_blame();
            match self.crashes.get_mut(&test) {
                Some(earlier) if crash.cause > earlier.cause => {
                    earlier.cause = crash.cause;
                    earlier.message = crash.message;
                }
                Some(_) => {}
                None => {
                    self.crashes.insert(test, crash);
                }
            }
        }
        if !self.crashes.is_empty()
            && let Some(crash) = self.crashes.get_mut(&self.test_to_blame())
        {
            crash.output.push_line(line);
        }
    }
}

impl Crash {
    fn find(line: &str) -> Option<Self> {
        let pattern = regex!(
            r"(?x)
            (?<timeout> Got\ exit\ code\ 124 | Command\ took\ >\d+\ ?min,\ returning\ 124
                | has\ timed\ out\ after)
            | (?<memory> OutOfMemoryError | std::bad_alloc)
            | Segmentation\ fault | SIG(?:SEGV|IOT|ABRT|KILL|BUS|FPE|ILL)\b
            | Fatal\ Python\ error | core\ dumped"
        );
        let found = pattern.captures(line)?;
        let cause = if found.name("timeout").is_some() {
            Cause::Timeout
        } else if found.name("memory").is_some() {
            Cause::OutOfMemory
        } else {
            Cause::Crash
        };

        // Where a crash shares its line with a test's id, the message begins after the id.
        let after_id = match test_id_pattern().find(line) {
            Some(id) => &line[id.end()..],
            None => line,
        };
        let message = if pattern.is_match(after_id) {
            after_id
        } else {
            &found[0]
        };
        Some(Self {
            cause,
            message: text::message(message),
            output: ClippedText::new(CRASH_OUTPUT_BYTES),
        })
    }
}

/// A test's id in a line of output.
struct TestMention<'a> {
    id: &'a str,
    /// The one of [`GOOD_VERDICTS`] that follows the id, if any does.
    good_verdict: Option<&'a str>,
}

impl<'a> TestMention<'a> {
    fn find(line: &'a str) -> Option<Self> {
        if !line.contains(".py::") {
            return None;
        }
        let found = test_id_pattern().captures(line)?;
        Some(Self {
            id: found.name("id")?.as_str(),
            good_verdict: found.name("verdict").map(|verdict| verdict.as_str()),
        })
    }
}

/// Matches a test's id and any good verdict. Parameters may hold spaces and further brackets.
fn test_id_pattern() -> &'static Regex {
    regex!(
        r#"(?x) (?<id>[\w./\\-]+\.py::[^\s\['"]*[^\s\['",:.](?:\[.*?\](?:\s|$))?)
        \s*(?:<-\ \S+\ )?(?:.*\b(?<verdict>PASSED|SKIPPED|XFAIL|XPASS)\b)?"#
    )
}

/// Returns the ids in a Python list of strings.
fn quoted_ids(line: &str) -> impl Iterator<Item = String> {
    let quoted_id = regex!(r#"'[^']+\.py::[^']+'|"[^"]+\.py::[^"]+""#);
    quoted_id.find_iter(line).map(|quoted| {
        let inside_quotes = quoted.start() + 1..quoted.end() - 1;
        normalised(&line[inside_quotes])
    })
}

/// Gives an id one spelling. The log has ids from the repository's root and from its `test` folder.
fn normalised(id: &str) -> String {
    text::name(id.trim().trim_start_matches("test/")).into_owned()
}

/// The parts of an id such as `inductor/test_a.py::Class::test_b[x::y]`.
struct TestId<'a> {
    module: String,
    class: String,
    name: &'a str,
}

impl<'a> TestId<'a> {
    fn parse(id: &'a str) -> Option<Self> {
        let (file, rest) = id.trim().trim_start_matches("test/").split_once("::")?;
        let parameters_start = rest.find('[').unwrap_or(rest.len());
        let (class, name) = match rest[..parameters_start].rfind("::") {
            Some(separator) => (&rest[..separator], &rest[separator + "::".len()..]),
            None => ("", rest),
        };
        Some(Self {
            module: python::dotted(file),
            class: class.replace("::", "."),
            name,
        })
    }
}
