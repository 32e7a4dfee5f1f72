//! The log of PyTorch's `run_test.py`: crashes, timeouts and flaky passes, which its XML does not show.

use std::collections::BTreeMap;

use regex::regex;

use super::{Cases, Format, LogReader, Parent, Result, Verdict, bazel, python};
use crate::formats::text::{self, ClippedText};
use crate::parity::{Cause, Status};

const GOOD_ENDS: [&str; 4] = ["PASSED", "SKIPPED", "XFAIL", "XPASS"];

/// One shard of one test file.
#[derive(Default)]
struct FileRun {
    suite: String,
    suffix: String,
    /// The last test seen to start, unless it was seen to end well.
    current: Option<String>,
    /// The test that is being run again by itself, which is the one that ended the process.
    retried: Option<String>,
    /// Crashes and timeouts by the test that was running, if any: the cause, its line, and the lines after it.
    crashes: BTreeMap<Option<String>, (Cause, String, ClippedText)>,
    consistent: Vec<String>,
    flaky: Vec<String>,
    /// The runner calls a retry that was skipped a success.
    skipped_on_retry: Vec<String>,
    /// Its process has ended. Only a file that needed no rerun is called successful, but every failure is announced.
    has_ended: bool,
}

#[derive(Default)]
struct PytorchLog {
    cases: Cases,
    is_recognised: bool,
    open: BTreeMap<String, FileRun>,
    /// The key in `open` of the file whose output this is.
    active: String,
    next_suffix: String,
    /// The runner got through all the files that it had started.
    has_ended: bool,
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
        let backend_pattern = regex!(
            r"Running distributed tests for the (gloo|nccl|mpi|ucc|xccl) backend with (env|file) init"
        );
        let end_pattern =
            regex!(r"(?:Finished|FINISHED PRINTING LOG FILE of) (\S+) (\d+/\d+) [.(]");
        let key = |found: &regex::Captures<'_>| format!("{} {}", &found[1], &found[2]);
        if let Some(found) = regex!(r"Running (\S+) (\d+/\d+) \.\.\. ?\[").captures(line) {
            (self.is_recognised, self.has_ended) = (true, false);
            self.active = key(&found);
            self.cases
                .charge_text(2 * self.active.len() + size_of::<FileRun>())?;
            let suite = found[1].replace('/', ".");
            let suffix = std::mem::take(&mut self.next_suffix);
            if self.open.get(&self.active).is_some_and(|run| run.has_ended)
                && let Some(earlier) = self.open.remove(&self.active)
            {
                self.close(earlier, None)?;
            }
            self.open.entry(self.active.clone()).or_insert(FileRun {
                suite,
                suffix,
                ..FileRun::default()
            });
        } else if let Some(found) = backend_pattern.captures(line) {
            self.change_backend(format!("_dist-{}-init-{}", &found[1], &found[2]))?;
        } else if !self.is_recognised {
        } else if let Some(found) = end_pattern.captures(line) {
            self.open
                .entry(key(&found))
                .and_modify(|run| run.has_ended = true);
        } else if regex!(r"^Running test batch .* cost ").is_match(line) {
            // Older runners print no line of their own at the end of `doctests`.
            self.has_ended = true;
        } else if let Some(found) = regex!(r"PRINTING LOG FILE of (\S+) (\d+/\d+)").captures(line) {
            self.active = key(&found);
        } else if let Some(found) =
            regex!(r"(\S+) (\d+/\d+) (was successful|failed!)").captures(line)
        {
            let Some(mut run) = self.open.remove(&key(&found)) else {
                return Ok(());
            };
            run.note_crash(line);
            if &found[3] == "was successful" && !run.suffix.is_empty() {
                // The same file runs again on the next backend without a new opening line.
                self.open.insert(
                    key(&found),
                    FileRun {
                        suite: run.suite.clone(),
                        ..FileRun::default()
                    },
                );
            }
            self.close(run, Some(&found[3] == "was successful"))?;
        } else {
            self.output(line)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, unread: &[Format]) -> Result<Cases> {
        std::mem::take(&mut self.open)
            .into_values()
            .try_for_each(|run| self.close(run, None))?;
        if unread.contains(&Format::CtestLog) {
            self.cases.incomplete = Some(
                "also holds a CTest run, which was not read; upload that as a file of its own"
                    .into(),
            );
        }
        Ok(self.cases)
    }
}

impl PytorchLog {
    fn change_backend(&mut self, suffix: String) -> Result {
        let Some(run) = self
            .open
            .get_mut(&self.active)
            .filter(|run| run.suite.starts_with("distributed."))
        else {
            self.next_suffix = suffix;
            return Ok(());
        };
        let earlier = std::mem::replace(
            run,
            FileRun {
                suite: run.suite.clone(),
                suffix,
                ..FileRun::default()
            },
        );
        // The runner stops at the first backend that fails.
        self.close(earlier, Some(true))
    }

    fn output(&mut self, line: &str) -> Result {
        let mention = line
            .contains(".py::")
            .then(|| test_id().captures(line))
            .flatten();
        // Files run side by side, and an id tells whose line this is.
        if let Some((module, ..)) = mention.as_ref().and_then(|found| split(&found[1]))
            && self
                .open
                .get(&self.active)
                .is_none_or(|run| run.suite != module)
            && let Some((key, _)) = self
                .open
                .iter()
                .find(|(_, run)| run.suite == module && !run.has_ended)
        {
            self.active.clone_from(key);
        }
        let Some(run) = self.open.get_mut(&self.active) else {
            return Ok(());
        };
        let quoted_id = regex!(r#"'([^']+\.py::[^']+)'|"([^"]+\.py::[^"]+)""#);
        let quoted = || {
            quoted_id
                .captures_iter(line)
                .filter_map(|id| id.get(1).or(id.get(2)))
                .map(|id| normalised(id.into()))
        };
        let before = run.crashes.len();
        if line.contains("failed and then succeeded when run in a new process") {
            self.cases.charge_text(line.len())?;
            run.flaky.extend(quoted());
        } else if line.contains("tests failed consistently") {
            self.cases.charge_text(line.len())?;
            run.consistent.extend(quoted());
        } else if let Some((_, id)) = line.split_once("FAILED CONSISTENTLY: ") {
            self.cases.charge_text(line.len())?;
            run.retried = None;
            // A file that fails outside any test is named by itself.
            run.current = split(id).map(|_| normalised(id));
            run.consistent.extend(run.current.clone());
        } else if let Some((_, id)) = line
            .split_once("Running only ")
            .filter(|_| line.contains("stepcurrent"))
        {
            self.cases.charge_text(line.len())?;
            run.retry(normalised(id));
        } else if line.contains("Test succeeded in new process") {
            (run.current, run.retried) = (None, None);
        } else if let Some(found) = mention.filter(|_| !line.contains(" items in this shard")) {
            run.current = Some(normalised(&found[1]));
            // A skip's reason may speak of a crash.
            match found.get(2) {
                Some(verdict) => run.ended_well(verdict.as_str()),
                None => run.note_crash(line),
            }
        } else if let Some(verdict) = GOOD_ENDS
            .iter()
            .find(|verdict| line.trim_start().starts_with(**verdict))
        {
            run.ended_well(verdict);
        } else {
            run.note_crash(line);
        }
        if run.crashes.len() > before {
            self.cases.charge_text(text::DETAIL_BYTES)
        } else {
            Ok(())
        }
    }

    /// `succeeded` is none if the runner did not say.
    fn close(&mut self, mut run: FileRun, succeeded: Option<bool>) -> Result {
        let succeeded =
            succeeded.or((run.has_ended || self.has_ended).then_some(run.consistent.is_empty()));
        for id in std::mem::take(&mut run.flaky) {
            run.crashes.remove(&Some(id.clone()));
            if !run.skipped_on_retry.contains(&id) {
                self.add(
                    &run,
                    &id,
                    Verdict {
                        retried: true,
                        ..Verdict::passed()
                    },
                )?;
            }
        }
        let never_began = succeeded.is_none() && run.current.is_none() && run.crashes.is_empty();
        if succeeded == Some(true) || never_began && run.suite.starts_with("distributed.") {
            return Ok(());
        }
        if succeeded.is_none() && run.crashes.is_empty() {
            let crash = (
                Cause::Crash,
                "The job ended while this was running".into(),
                ClippedText::default(),
            );
            run.crashes.insert(run.blamed(), crash);
        }
        let failed = |cause, message: &str| Verdict::new(Status::Failed, cause, message);
        let mut failures: BTreeMap<_, _> = run
            .consistent
            .drain(..)
            .map(|id| (Some(id), failed(None, "Failed")))
            .collect();
        let parent = self
            .cases
            .parent(Parent::fixed(&format!("{}{}", run.suite, run.suffix), ""));
        for (test, (cause, message, mut around)) in std::mem::take(&mut run.crashes) {
            self.cases.add_fact(parent, false, cause, &message);
            failures.insert(
                test,
                Verdict {
                    detail: around.take(),
                    ..failed(Some(cause), &message)
                },
            );
        }
        if failures.is_empty() {
            failures.insert(None, failed(None, "The file failed"));
        }
        failures
            .into_iter()
            .try_for_each(|(test, verdict)| match test {
                Some(id) if split(&id).is_some() => self.add(&run, &id, verdict),
                _ => bazel::add_target(&mut self.cases, parent, verdict),
            })
    }

    fn add(&mut self, run: &FileRun, id: &str, verdict: Verdict) -> Result {
        let Some((_, class, name)) = split(id) else {
            return Ok(());
        };
        let parent = self.cases.parent(Parent::fixed(
            &format!("{}{}", run.suite, run.suffix),
            &class,
        ));
        self.cases.add(parent, name, verdict)
    }
}

impl FileRun {
    fn blamed(&self) -> Option<String> {
        self.retried.clone().or_else(|| self.current.clone())
    }

    /// Output is lost in a crash, so the runner knows better than the log which test was running.
    fn retry(&mut self, id: String) {
        if self.retried.is_none()
            && !self
                .current
                .as_ref()
                .is_some_and(|current| self.consistent.contains(current))
            && let Some(crash) = self.crashes.remove(&self.current)
        {
            self.crashes.insert(Some(id.clone()), crash);
        }
        (self.current, self.retried) = (Some(id.clone()), Some(id));
    }

    /// Some tests crash a child process on purpose, so a crash is forgotten if the test ends well.
    fn ended_well(&mut self, verdict: &str) {
        let Some(id) = self.current.take() else {
            return;
        };
        if self.retried.take_if(|retried| *retried == id).is_some() {
            let list = if verdict == "PASSED" {
                &mut self.flaky
            } else {
                &mut self.skipped_on_retry
            };
            list.push(id.clone());
        }
        self.crashes.remove(&Some(id));
    }

    fn note_crash(&mut self, line: &str) {
        let crash_pattern = regex!(
            r"(?x) (Got\ exit\ code\ 124|Command\ took\ >\d+\ ?min,\ returning\ 124|has\ timed\ out\ after)
            | (OutOfMemoryError|std::bad_alloc)
            | Segmentation\ fault|SIG(?:SEGV|IOT|ABRT|KILL|BUS|FPE|ILL)\b|Fatal\ Python\ error|core\ dumped"
        );
        if let Some(found) = crash_pattern.captures(line) {
            let cause = found
                .get(1)
                .map(|_| Cause::Timeout)
                .or(found.get(2).map(|_| Cause::OutOfMemory));
            let cause = cause.unwrap_or(Cause::Crash);
            // The message begins after the test's id, where a crash shares a line with it.
            let message = test_id().find(line).map_or(line, |id| &line[id.end()..]);
            let message = text::message(if crash_pattern.is_match(message) {
                message
            } else {
                &found[0]
            });
            let kept = self.crashes.entry(self.blamed()).or_insert((
                cause,
                message.clone(),
                ClippedText::new(4096),
            ));
            if cause > kept.0 {
                (kept.0, kept.1) = (cause, message);
            }
        }
        if !self.crashes.is_empty()
            && let Some((.., around)) = self.crashes.get_mut(&self.blamed())
        {
            around.push_line(line);
        }
    }
}

/// A test's id, and its verdict if that is good. Parameters in brackets may hold spaces and further brackets.
fn test_id() -> &'static regex::Regex {
    regex!(
        r#"(?x) ([\w./\\-]+\.py::[^\s\['"]*[^\s\['",:.](?:\[.*?\](?:\s|$))?)
        \s*(?:<-\ \S+\ )?(?:.*\b(PASSED|SKIPPED|XFAIL|XPASS)\b)?"#
    )
}

/// Ids are printed from the repository's root or from its `test` folder.
fn normalised(id: &str) -> String {
    text::name(id.trim().trim_start_matches("test/")).into_owned()
}

/// `inductor/test_a.py::Class::test_b[x::y]` as its module, class and name.
fn split(id: &str) -> Option<(String, String, &str)> {
    let (file, rest) = id.trim().trim_start_matches("test/").split_once("::")?;
    let name_at = rest[..rest.find('[').unwrap_or(rest.len())].rfind("::");
    let (class, name) = name_at.map_or(("", rest), |at| (&rest[..at], &rest[at + 2..]));
    Some((python::dotted(file), class.replace("::", "."), name))
}
