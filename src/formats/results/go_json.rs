//! `go test -json`: a line for each event of each test and package.

use memchr::memchr3;
use regex::regex;
use serde::Deserialize;

use super::json::{self, JsonStream, TRUNCATED_RECORD, Text};
use super::{
    Cases, FAILED_TO_BUILD, FileError, PROCESS_DIED, Parent, Result, Verdict, WHOLE_SUITE, bazel,
};
use crate::formats::source::Source;
use crate::formats::text::ClippedText;
use crate::formats::{IndexMap, text};
use crate::parity::{Cause, Status};

/// More tests or packages than this seldom run at once, so further ones count against the limits.
const USUAL_RUNNING: usize = 256;

/// The keys that an event may open with. They tell an event from other text in braces.
const OPENING_KEYS: [&str; 7] = [
    "\"Time\"",
    "\"Action\"",
    "\"ImportPath\"",
    "\"Package\"",
    "\"Test\"",
    "\"Output\"",
    "\"Elapsed\"",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event<'a> {
    #[serde(borrow)]
    action: Text<'a>,
    #[serde(alias = "ImportPath")]
    package: Text<'a>,
    /// Empty in an event about the package as a whole.
    test: Text<'a>,
    output: Text<'a>,
    elapsed: f64,
    failed_build: Option<Text<'a>>,
}

#[derive(Default)]
struct RunningTest {
    output: ClippedText,
    /// A parallel test waits for the serial ones.
    is_paused: bool,
}

#[derive(Default)]
struct Package {
    parent: usize,
    running: IndexMap<String, RunningTest>,
    /// What was printed outside any running test.
    output: ClippedText,
    has_failure: bool,
}

#[derive(Default)]
struct GoLog {
    cases: Cases,
    /// The packages that have no verdict yet.
    packages: IndexMap<String, Package>,
    /// The compiler's first complaint about each thing that it failed to build.
    build_errors: IndexMap<String, String>,
}

/// What ended a test process.
struct Fatal {
    cause: Cause,
    message: String,
}

pub fn recognises(head: &str, _path: &str) -> bool {
    let action = regex!(r#"[{,]\s*"Action": ?"(?:start|run|output|build-output|pass|fail|skip)""#);
    action.is_match(head) && regex!(r#""(?:Package|ImportPath|Test)":"#).is_match(head)
}

pub fn read(source: Source<'_>, cases: Cases) -> Result<Cases> {
    let mut log = GoLog {
        cases,
        ..GoLog::default()
    };
    let result = JsonStream::new(source).records(|text| {
        // Text from the compiler or the CI system may stand between events.
        if !starts_like_an_event(text) {
            return log.read_other_text(text);
        }
        let (event, length) = json::parse(text)?;
        log.add_event(&event)?;
        Ok(length)
    });

    let is_truncated = match result {
        Ok(()) => !log.packages.is_empty(),
        Err(FileError::Truncated { .. }) => true,
        Err(error) => return Err(error),
    };
    if is_truncated {
        log.cases.incomplete = Some("is truncated: a package's tests never finish".into());
    }
    Ok(log.cases)
}

/// Returns true if the text opens with one of an event's keys, or breaks off before it could.
fn starts_like_an_event(text: &str) -> bool {
    let Some(members) = text.strip_prefix('{') else {
        return false;
    };
    let members = members.trim_ascii_start();
    OPENING_KEYS
        .iter()
        .any(|key| members.starts_with(key) || key.starts_with(members))
}

/// Returns true for the lines that Go prints around a test's output, such as `=== RUN`.
fn is_framing(output: &str) -> bool {
    let output = output.trim_ascii_start();
    ["=== ", "--- PASS: ", "--- SKIP: ", "--- FAIL: "]
        .iter()
        .any(|start| output.starts_with(start))
}

impl GoLog {
    /// Reads text up to the next line or event, and returns its length.
    ///
    /// Before Go 1.24, a package that fails to build gets a plain line and no event.
    fn read_other_text(&mut self, text: &str) -> Result<usize> {
        let second_letter = text.ceil_char_boundary(1);
        let distance_to_end = memchr3(b'\n', b'\r', b'{', &text.as_bytes()[second_letter..]);
        let line = match distance_to_end {
            Some(distance) => &text[..second_letter + distance],
            None => text,
        };

        if line.contains("FAIL")
            && let Some(found) = regex!(r"FAIL\s+(\S+) \[(?:build|setup) failed\]").captures(line)
        {
            let parent = self.cases.parent(Parent::new(&found[1], ""));
            let verdict = Verdict::build_error(FAILED_TO_BUILD);
            bazel::add_target(&mut self.cases, parent, verdict)?;
        } else if distance_to_end.is_none() && line.starts_with("FAIL\t") {
            return Err(TRUNCATED_RECORD);
        }
        Ok(line.len())
    }

    fn add_event(&mut self, event: &Event<'_>) -> Result {
        let action = &*event.action;
        let test = &*event.test;
        match action {
            "" | "build-fail" => return Ok(()),
            "build-output" => return self.add_build_output(&event.package, &event.output),
            "output" if is_framing(&event.output) => return Ok(()),
            _ => {}
        }

        let index = self.package_index(&event.package);
        if self.packages.len() + self.packages[index].running.len() > USUAL_RUNNING {
            let bytes = event.package.len() + test.len() + event.output.len();
            self.cases.charge_text(bytes)?;
        }

        let package = &mut self.packages[index];
        match action {
            "pass" | "fail" | "skip" if test.is_empty() => {
                if let Some((_, package)) = self.packages.swap_remove_index(index) {
                    self.end_package(package, event)?;
                }
            }
            "pass" | "fail" | "skip" => package.end_test(&mut self.cases, event)?,
            // A benchmark gets no verdict unless it fails.
            "run" if !test.starts_with("Benchmark") => {
                let running = RunningTest::default();
                package.running.insert(test.to_owned(), running);
            }
            "pause" | "cont" => {
                if let Some(running) = package.running.get_mut(test) {
                    running.is_paused = action == "pause";
                }
            }
            "output" => match package.running.get_mut(test) {
                Some(running) => running.output.push(event.output.as_bytes()),
                None => package.output.push(event.output.as_bytes()),
            },
            _ => {}
        }
        Ok(())
    }

    fn add_build_output(&mut self, package: &str, output: &str) -> Result {
        let is_heading = output.starts_with('#');
        if is_heading || self.build_errors.contains_key(package) {
            return Ok(());
        }
        self.build_errors
            .insert(package.to_owned(), text::message(output));
        self.cases.charge_text(package.len() + output.len())
    }

    /// Returns the package's index in `packages`, and adds the package if it is new.
    fn package_index(&mut self, name: &str) -> usize {
        if let Some(index) = self.packages.get_index_of(name) {
            return index;
        }
        let package = Package {
            parent: self.cases.parent(Parent::new(name, "")),
            ..Package::default()
        };
        let (index, _) = self.packages.insert_full(name.to_owned(), package);
        index
    }

    fn end_package(&mut self, mut package: Package, event: &Event<'_>) -> Result {
        if &*event.action != "fail" {
            if !package.running.is_empty() {
                let problem = format!("has tests without a verdict in {}", &*event.package);
                self.cases.incomplete = Some(text::message(&problem));
            }
            return Ok(());
        }

        let output = package.output.take();
        let failed_to_build = event.failed_build.is_some()
            || output.contains(" [build failed]")
            || output.contains(" [setup failed]");
        if failed_to_build {
            let verdict = Verdict::build_error(self.build_error_of(event));
            return bazel::add_target(&mut self.cases, package.parent, verdict);
        }

        let mut unfinished = Vec::new();
        for (test, mut running) in package.running {
            if !running.is_paused {
                unfinished.push((test, running.output.take()));
            }
        }
        if !unfinished.is_empty() {
            self.fail_unfinished_tests(package.parent, unfinished, &output)
        } else if !package.has_failure {
            self.add_failure_outside_tests(package.parent, output)
        } else {
            Ok(())
        }
    }

    fn build_error_of(&self, event: &Event<'_>) -> &str {
        if let Some(failed_build) = event.failed_build.as_deref()
            && let Some(error) = self.build_errors.get(failed_build)
        {
            return error;
        }
        FAILED_TO_BUILD
    }

    /// Fails the tests that were running when the process ended. Each comes with its output.
    fn fail_unfinished_tests(
        &mut self,
        parent: usize,
        unfinished: Vec<(String, String)>,
        package_output: &str,
    ) -> Result {
        // The panic is printed under any one of the tests, or under none.
        let fatal = unfinished
            .iter()
            .find_map(|(_, output)| find_fatal(output))
            .or_else(|| find_fatal(package_output));
        let Fatal { cause, message } = fatal.unwrap_or(Fatal {
            cause: Cause::Crash,
            message: PROCESS_DIED.into(),
        });

        self.cases.add_suite_fact(parent, cause, &message);
        for (test, output) in unfinished {
            let verdict = Verdict::failed(&message).with_cause(cause);
            self.cases.add(parent, &test, verdict.with_detail(output))?;
        }
        Ok(())
    }

    fn add_failure_outside_tests(&mut self, parent: usize, output: String) -> Result {
        let verdict = match find_fatal(&output) {
            Some(fatal) => Verdict::new(Status::Error, Some(fatal.cause), fatal.message),
            None => Verdict::new(Status::Error, None, "The package failed outside its tests"),
        };
        let cause = verdict.cause.unwrap_or(Cause::Setup);
        self.cases.add_suite_fact(parent, cause, &verdict.message);
        self.cases
            .add(parent, WHOLE_SUITE, verdict.with_detail(output))
    }
}

impl Package {
    fn end_test(&mut self, cases: &mut Cases, event: &Event<'_>) -> Result {
        let mut running = self.running.swap_remove(&*event.test).unwrap_or_default();
        let verdict = match &*event.action {
            "pass" => Verdict::passed(),
            "skip" => Verdict::skipped(without_location(&running.output.take())),
            _ => self.failure(cases, running.output.take()),
        };
        let millis = text::seconds_to_millis(event.elapsed).unwrap_or_default();
        cases.add(self.parent, &event.test, verdict.with_millis(millis))
    }

    /// Returns the verdict of a failed test, and records a crash if its output shows one.
    fn failure(&mut self, cases: &mut Cases, output: String) -> Verdict {
        self.has_failure = true;
        let verdict = match find_fatal(&output) {
            Some(Fatal { cause, message }) => {
                cases.add_suite_fact(self.parent, cause, &message);
                Verdict::failed(message).with_cause(cause)
            }
            None => Verdict::failed(without_location(&output)),
        };
        verdict.with_detail(output)
    }
}

/// Returns what ended the process, if the output shows it.
fn find_fatal(output: &str) -> Option<Fatal> {
    let pattern =
        regex!(r"(?m)^(?:panic: |fatal error: |\*\*\* Test killed|SIG[A-Z]+: |signal: ).*");
    let line = pattern.find(output)?.as_str();
    let cause = if line.starts_with("panic: test timed out") || line.starts_with("***") {
        Cause::Timeout
    } else {
        Cause::Crash
    };
    Some(Fatal {
        cause,
        message: text::message(line),
    })
}

/// Returns a logged message without the `a_test.go:5: ` before it.
fn without_location(output: &str) -> &str {
    let output = output.trim_ascii();
    match output.split_once(' ') {
        Some((location, message)) if location.contains(".go:") => message,
        _ => output,
    }
}
