//! `go test -json`: a line for each event of each test and package.

use memchr::memchr3;
use regex::regex;
use serde::Deserialize;

use super::json_stream::{self, CUT, Plain, Text};
use super::{
    Cases, FAILED_TO_BUILD, FileError, PROCESS_DIED, Parent, Result, Verdict, WHOLE_SUITE, bazel,
};
use crate::formats::source::Source;
use crate::formats::text::ClippedText;
use crate::formats::{IndexMap, text};
use crate::parity::{Cause, Status};

/// More tests or packages than this seldom run at once, so further ones count against the limits.
const USUAL_RUNNING: usize = 256;

/// The keys that an event may open with, by which it is told from other text.
const KEYS: [&str; 7] = [
    "Time\"",
    "Action\"",
    "ImportPath\"",
    "Package\"",
    "Test\"",
    "Output\"",
    "Elapsed\"",
];

pub fn recognises(head: &str, _path: &str) -> bool {
    let action = regex!(r#"[{,]\s*"Action": ?"(?:start|run|output|build-output|pass|fail|skip)""#);
    action.is_match(head) && regex!(r#""(?:Package|ImportPath|Test)":"#).is_match(head)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Event<'a> {
    #[serde(borrow)]
    action: Text<'a>,
    #[serde(alias = "ImportPath")]
    package: Text<'a>,
    test: Text<'a>,
    output: Text<'a>,
    elapsed: f64,
    failed_build: Option<Text<'a>>,
}

#[derive(Default)]
struct Running {
    output: ClippedText,
    /// A parallel test waits for the serial ones.
    is_paused: bool,
}

#[derive(Default)]
struct Package {
    parent: usize,
    running: IndexMap<String, Running>,
    output: ClippedText,
    has_failure: bool,
}

#[derive(Default)]
struct Events {
    cases: Cases,
    /// Those without a verdict yet.
    packages: IndexMap<String, Package>,
    /// The compiler's first complaint, by what it was building.
    build_errors: IndexMap<String, String>,
}

pub fn read(mut source: Source<'_>, cases: Cases) -> Result<Cases> {
    let mut events = Events {
        cases,
        ..Events::default()
    };
    let read = json_stream::records(&mut source, |text| {
        if let Some((event, length)) = &plain_event(text) {
            return event
                .as_ref()
                .map_or(Ok(()), |event| events.add(event))
                .map(|()| *length);
        }
        // The compiler's and the CI's text may stand between events.
        let opens_with = |rest: &str, key: &str| {
            rest.is_empty()
                || rest
                    .strip_prefix('"')
                    .is_some_and(|rest| rest.starts_with(key) || key.starts_with(rest))
        };
        let opening = text.strip_prefix('{').map(str::trim_ascii_start);
        if !opening.is_some_and(|rest| KEYS.iter().any(|key| opens_with(rest, key))) {
            return events.other_text(text);
        }
        let (event, length) = json_stream::value(text)?;
        events.add(&event).map(|()| length)
    });
    let is_cut = matches!(read, Err(FileError::Truncated { .. }));
    if is_cut || read.map(|()| !events.packages.is_empty())? {
        events.cases.incomplete = Some("is truncated: a package's tests never finish".into());
    }
    Ok(events.cases)
}

/// Nearly every line starts a test, ends it, or frames its output. Those are read by their fixed order of keys.
/// A frame gives no event.
fn plain_event(text: &str) -> Option<(Option<Event<'_>>, usize)> {
    let mut plain = Plain(text);
    plain.string(r#"{"Time":""#)?;
    let action = plain.string(r#","Action":""#)?;
    let package = plain.string(r#","Package":""#)?;
    let test = plain.string(r#","Test":""#)?;
    if plain.expect(r#","Output":""#).is_some() {
        let end = json_stream::short_line(plain.0)
            .filter(|output| is_frame(output))?
            .len();
        return Some((None, text.len() - plain.0.len() + end));
    }
    let elapsed = if plain.0.starts_with('}') {
        0.0
    } else {
        plain.number(r#","Elapsed":"#)?
    };
    plain.expect("}")?;
    Some((
        Some(Event {
            action,
            package,
            test,
            elapsed,
            output: Text("".into()),
            failed_build: None,
        }),
        text.len() - plain.0.len(),
    ))
}

fn is_frame(output: &str) -> bool {
    ["=== ", "--- PASS: ", "--- SKIP: ", "--- FAIL: "]
        .iter()
        .any(|start| output.trim_ascii_start().starts_with(start))
}

impl Events {
    /// Before Go 1.24, a package that fails to build gets a plain line and no event.
    fn other_text(&mut self, text: &str) -> Result<usize> {
        let first = text.ceil_char_boundary(1);
        let end = memchr3(b'\n', b'\r', b'{', &text.as_bytes()[first..]).map(|at| first + at);
        let line = &text[..end.unwrap_or(text.len())];
        if line.contains("FAIL")
            && let Some(found) = regex!(r"FAIL\s+(\S+) \[(?:build|setup) failed\]").captures(line)
        {
            let parent = self.cases.parent(Parent::new(&found[1], ""));
            bazel::add_target(
                &mut self.cases,
                parent,
                Verdict::new(Status::Error, Some(Cause::Build), FAILED_TO_BUILD),
            )?;
        } else if end.is_none() && line.starts_with("FAIL\t") {
            return Err(CUT);
        }
        Ok(line.len())
    }

    fn add(&mut self, event: &Event<'_>) -> Result {
        let Event {
            action,
            package: name,
            test,
            output,
            ..
        } = event;
        match &**action {
            "" | "build-fail" => return Ok(()),
            "build-output"
                if output.starts_with('#') || self.build_errors.contains_key(&**name) =>
            {
                return Ok(());
            }
            "build-output" => {
                self.build_errors
                    .insert(name.to_string(), text::message(output));
                return self.cases.charge_text(name.len() + output.len());
            }
            _ => {}
        }
        let at = self.packages.get_index_of(&**name).unwrap_or_else(|| {
            let package = Package {
                parent: self.cases.parent(Parent::new(name, "")),
                ..Package::default()
            };
            self.packages.insert_full(name.to_string(), package).0
        });
        if self.packages.len() + self.packages[at].running.len() > USUAL_RUNNING {
            self.cases
                .charge_text(name.len() + test.len() + output.len())?;
        }
        let package = &mut self.packages[at];
        match &**action {
            "pass" | "fail" | "skip" if test.is_empty() => {
                let Some((_, package)) = self.packages.swap_remove_index(at) else {
                    return Ok(());
                };
                return self.end_package(package, event);
            }
            "pass" | "fail" | "skip" => return package.end_test(&mut self.cases, event),
            // A benchmark gets no verdict unless it fails.
            "run" if !test.starts_with("Benchmark") => {
                _ = package.running.insert(test.to_string(), Running::default())
            }
            "pause" | "cont" if let Some(running) = package.running.get_mut(&**test) => {
                running.is_paused = &**action == "pause"
            }
            "output" if !is_frame(output) => {
                let running = package.running.get_mut(&**test);
                running
                    .map_or(&mut package.output, |running| &mut running.output)
                    .push(output.as_bytes());
            }
            _ => {}
        }
        Ok(())
    }

    fn end_package(&mut self, mut package: Package, event: &Event<'_>) -> Result {
        let (cases, parent) = (&mut self.cases, package.parent);
        if &*event.action != "fail" {
            if !package.running.is_empty() {
                cases.incomplete = Some(text::message(&format!(
                    "has tests without a verdict in {}",
                    &*event.package
                )));
            }
            return Ok(());
        }
        let output = package.output.take();
        if event.failed_build.is_some()
            || output.contains(" [build failed]")
            || output.contains(" [setup failed]")
        {
            let error = event
                .failed_build
                .as_deref()
                .and_then(|built| self.build_errors.get(built));
            let message = error.map_or(FAILED_TO_BUILD, String::as_str);
            return bazel::add_target(
                cases,
                parent,
                Verdict::new(Status::Error, Some(Cause::Build), message),
            );
        }
        let unfinished = package
            .running
            .into_iter()
            .filter(|(_, running)| !running.is_paused);
        let unfinished =
            Vec::from_iter(unfinished.map(|(test, mut running)| (test, running.output.take())));
        // The panic is printed under any one of the tests, or under none.
        let (cause, message) = unfinished
            .iter()
            .map(|(_, output)| output)
            .chain([&output])
            .find_map(|output| fatal(output))
            .unwrap_or((Cause::Crash, PROCESS_DIED.into()));
        if !unfinished.is_empty() {
            cases.add_fact(parent, false, cause, &message);
        } else if !package.has_failure {
            let cause = fatal(&output).map(|(cause, _)| cause);
            let message = if cause.is_some() {
                message
            } else {
                "The package failed outside its tests".into()
            };
            cases.add_fact(parent, false, cause.unwrap_or(Cause::Setup), &message);
            return cases.add(
                parent,
                WHOLE_SUITE,
                Verdict {
                    detail: output,
                    ..Verdict::new(Status::Error, cause, message)
                },
            );
        }
        let failed = |detail| Verdict {
            detail,
            ..Verdict::new(Status::Failed, Some(cause), &message)
        };
        unfinished
            .into_iter()
            .try_for_each(|(test, detail)| cases.add(parent, &test, failed(detail)))
    }
}

impl Package {
    fn end_test(&mut self, cases: &mut Cases, event: &Event<'_>) -> Result {
        let running = self.running.swap_remove(&*event.test);
        let output = || {
            running
                .map(|mut running| running.output.take())
                .unwrap_or_default()
        };
        let verdict = match &*event.action {
            "pass" => Verdict::passed(),
            "skip" => Verdict::new(Status::Skipped, None, without_place(&output())),
            _ => {
                self.has_failure = true;
                let detail = output();
                let (cause, message) = fatal(&detail).unzip();
                let message = message.unwrap_or_else(|| without_place(&detail).into());
                if let Some(cause) = cause {
                    cases.add_fact(self.parent, false, cause, &message);
                }
                Verdict {
                    detail,
                    ..Verdict::new(Status::Failed, cause, message)
                }
            }
        };
        cases.add(
            self.parent,
            &event.test,
            Verdict {
                millis: text::millis_of(event.elapsed).unwrap_or_default(),
                ..verdict
            },
        )
    }
}

/// What ended the process, if the output shows it.
fn fatal(output: &str) -> Option<(Cause, String)> {
    let line = regex!(r"(?m)^(?:panic: |fatal error: |\*\*\* Test killed|SIG[A-Z]+: |signal: ).*")
        .find(output)?
        .as_str();
    let is_timeout = line.starts_with("panic: test timed out") || line.starts_with("***");
    Some((
        if is_timeout {
            Cause::Timeout
        } else {
            Cause::Crash
        },
        text::message(line),
    ))
}

/// A logged message without the `a_test.go:5: ` before it.
fn without_place(output: &str) -> &str {
    let output = output.trim_ascii();
    output
        .split_once(' ')
        .filter(|(place, _)| place.contains(".go:"))
        .map_or(output, |(_, message)| message)
}
