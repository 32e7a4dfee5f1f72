//! pytest-json-report's file, read one test at a time.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Tests, failure, keep_worst, problem_of_exit, skipped};
use crate::formats::results::json_stream::{self, CUT, Plain, Text, string, value};
use crate::formats::results::{Cases, FileError, Result, Verdict};
use crate::formats::source::Source;
use crate::formats::text;
use crate::parity::display::thousands;
use crate::parity::{Span, Status};

pub fn recognises(head: &str, _path: &str) -> bool {
    let has = |keys: [&str; 3]| keys.iter().all(|key| head.contains(&format!("\"{key}\"")));
    head.starts_with('{')
        && (has(["created", "exitcode", "root"])
            || has(["exitcode", "summary", "nodeid"])
            || has(["collectors", "nodeid", "outcome"]))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    total: u32,
    collected: u32,
    deselected: u32,
}

/// A test, or a folder, module or class that was collected.
#[derive(Deserialize)]
struct Node<'a> {
    #[serde(borrow)]
    nodeid: Text<'a>,
    outcome: Text<'a>,
    longrepr: Option<&'a RawValue>,
    setup: Option<Phase<'a>>,
    call: Option<Phase<'a>>,
    teardown: Option<Phase<'a>>,
    #[serde(rename = "???")]
    lost_worker: Option<Phase<'a>>,
}

#[derive(Deserialize)]
struct Phase<'a> {
    #[serde(borrow)]
    outcome: Text<'a>,
    duration: Option<&'a RawValue>,
    crash: Option<Crash<'a>>,
    longrepr: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Crash<'a> {
    #[serde(borrow)]
    message: Option<&'a RawValue>,
}

pub fn read(mut source: Source<'_>, cases: Cases) -> Result<Cases> {
    let mut tests = Tests::new(cases);
    let [mut selected, mut ran, mut named] = [0_u64; 3];
    let mut worst_exit = 0;
    let mut ended = None;
    let mut is_in_collected = false;
    json_stream::fields(&mut source, &[], |field, text| match field.key {
        "tests" if let Some((id, millis, length)) = plain_pass(text) => {
            named += 1;
            tests
                .add(
                    &id,
                    Verdict {
                        millis,
                        ..Verdict::passed()
                    },
                )
                .map(|()| length)
        }
        "tests" => {
            let (test, length): (Node<'_>, _) = value(text)?;
            named += 1;
            let verdict = test.verdict(&mut tests.cases);
            tests.add(&test.nodeid, verdict).map(|()| length)
        }
        // A class lists all its tests, which may be more than one record can hold. Nothing in that list is needed.
        "collectors" if is_in_collected => skip_collected(text).map(|(length, is_last)| {
            is_in_collected = !is_last;
            length
        }),
        "collectors" if let Some(length) = opening_of_collected(text) => {
            is_in_collected = true;
            Ok(length)
        }
        "collectors" => {
            let (node, length): (Node<'_>, _) = value(text)?;
            match &*node.outcome {
                "passed" => {}
                "skipped" => {
                    tests.add_uncollected(&node.nodeid, Status::Skipped, string(node.longrepr))?
                }
                _ => tests.add_uncollected(&node.nodeid, Status::Error, string(node.longrepr))?,
            }
            Ok(length)
        }
        "summary" => value(text).map(|(summary, length): (Summary, _)| {
            selected += u64::from(summary.collected.saturating_sub(summary.deselected));
            ran += u64::from(summary.total);
            length
        }),
        "duration" => value(text).map(|(seconds, length)| {
            tests.cases.elapsed_millis = text::millis_of(seconds);
            length
        }),
        "created" => value(text).map(|(seconds, length): (f64, _)| {
            ended = Some((seconds * 1000.0) as i64);
            length
        }),
        "exitcode" => {
            let (status, length) = value(text)?;
            worst_exit = worst_exit.max(status);
            if let Some(problem) = problem_of_exit(status) {
                tests.cases.incomplete = Some(problem.into());
            }
            tests.end_session().map(|()| length)
        }
        _ => json_stream::skip(text),
    })?;
    tests.end_session()?;
    let mut cases = tests.cases;
    let span = |(end, millis): (i64, u64)| Span {
        start: end.saturating_sub_unsigned(millis),
        end,
    };
    cases.sessions[0].span = ended.zip(cases.elapsed_millis).map(span);
    if worst_exit == 0 && ran == 0 && selected > 0 {
        return Err(FileError::unrelated(
            "lists tests that pytest collected and did not run",
        ));
    } else if ran < selected {
        let problem = format!(
            "shows that pytest stopped after {} of {} tests",
            thousands(ran),
            thousands(selected)
        );
        cases.incomplete.get_or_insert(problem);
    } else if named < ran {
        let problem = "has only totals; run pytest without --json-report-summary";
        cases.leave_unnamed(ran - named, cases.elapsed_millis, problem.into());
    } else if worst_exit == 1
        && !cases
            .cases
            .iter()
            .any(|case| case.outcome.status.is_failure())
    {
        cases.warn("pytest failed, but no test did; this report can lose a failed subtest, and --junitxml does not");
    }
    Ok(cases)
}

/// The length of a collector that passed, up to the first thing that it collected.
fn opening_of_collected(text: &str) -> Option<usize> {
    let mut plain = Plain(text);
    plain.string(r#"{"nodeid": ""#)?;
    plain.expect(r#", "outcome": "passed", "result": ["#)?;
    plain
        .0
        .starts_with('{')
        .then_some(text.len() - plain.0.len())
}

/// The length of one thing that was collected, and whether it is the last. The last includes its collector's end.
fn skip_collected(text: &str) -> Result<(usize, bool)> {
    let plain_length = |mut plain: Plain<'_>| {
        plain.string(r#"{"nodeid": ""#)?;
        plain.string(r#", "type": ""#)?;
        plain.number(r#", "lineno": "#)?;
        plain.expect("}")?;
        Some(text.len() - plain.0.len())
            .filter(|&length| !text::has_suspect_byte(&text.as_bytes()[..length]))
    };
    let length = plain_length(Plain(text)).map_or_else(|| json_stream::skip(text), Ok)?;
    let mut rest = match text[length..].trim_ascii_start().split_at_checked(1) {
        Some((",", _)) => return Ok((length, false)),
        Some(("]", rest)) => rest,
        None if text[length..].trim_ascii_start().is_empty() => return Err(CUT),
        _ => {
            return Err(FileError::Invalid(
                "is not valid: a collector's `result` lacks a comma".into(),
            ));
        }
    };
    loop {
        rest = rest.trim_ascii_start();
        rest = match rest.as_bytes().first() {
            Some(b'}') => return Ok((text.len() - rest.len() + 1, true)),
            Some(b',' | b':') => &rest[1..],
            _ => &rest[json_stream::skip(rest)?..],
        };
    }
}

/// Most tests pass and print nothing. Gives such a test's id, time and length.
fn plain_pass(text: &str) -> Option<(Text<'_>, u64, usize)> {
    let mut plain = Plain(text);
    let id = plain.string(r#"{"nodeid": ""#)?;
    plain.number(r#", "lineno": "#)?;
    plain.expect(r#", "outcome": "passed""#)?;
    // The first brace after the keywords opens the set-up.
    let (keywords, phases) = plain.0.split_at(memchr::memchr(b'{', plain.0.as_bytes())?);
    plain.0 = Some(phases).filter(|_| keywords.ends_with(r#""setup": "#))?;
    let seconds = plain.number(r#"{"duration": "#)?
        + plain.number(r#", "outcome": "passed"}, "call": {"duration": "#)?
        + plain.number(r#", "outcome": "passed"}, "teardown": {"duration": "#)?;
    plain.expect(r#", "outcome": "passed"}}"#)?;
    Some((id, text::millis_of(seconds)?, text.len() - plain.0.len()))
}

impl Node<'_> {
    /// The phases decide, since `outcome` is that of whichever try or subtest last did not pass.
    fn verdict(&self, cases: &mut Cases) -> Verdict {
        let mut verdict = Verdict {
            retried: &*self.outcome == "rerun",
            ..Verdict::default()
        };
        let mut seconds = 0.0;
        let phases = [
            ("setup", &self.setup),
            ("call", &self.call),
            ("teardown", &self.teardown),
            ("???", &self.lost_worker),
        ];
        for (name, phase) in phases {
            let Some(phase) = phase else { continue };
            seconds += json_stream::seconds(phase.duration);
            let of_phase = match &*phase.outcome {
                "passed" if name == "call" => Verdict::passed(),
                "passed" | "rerun" => continue,
                "skipped" if &*self.outcome == "xfailed" => Verdict::new(Status::Xfailed, None, ""),
                "skipped" => skipped(&skip_reason(&string(phase.longrepr))),
                "failed" => {
                    let detail = string(phase.longrepr);
                    // Under xdist the text opens with a line on the worker.
                    let trace = detail
                        .split_once('\n')
                        .filter(|_| detail.starts_with("[gw"))
                        .map_or(&*detail, |(_, rest)| rest);
                    let message = phase
                        .crash
                        .as_ref()
                        .map_or_else(|| trace.to_owned(), |crash| string(crash.message));
                    failure(name, &message, detail)
                }
                unknown => cases.unknown_status(unknown),
            };
            keep_worst(&mut verdict, of_phase);
        }
        let stated = match &*self.outcome {
            "failed" | "subtests failed" if !verdict.status.is_failure() => Status::Failed,
            "error" => Status::Error,
            "skipped" => Status::Skipped,
            "xfailed" => Status::Xfailed,
            _ if verdict.status != Status::Missed => verdict.status,
            // `passed` is the default, which a test also keeps if it was interrupted after its set-up.
            "passed" | "xpassed" if self.setup.is_none() => Status::Passed,
            _ => return Verdict::new(Status::Error, None, "The test never finished"),
        };
        keep_worst(&mut verdict, Verdict::new(stated, None, ""));
        Verdict {
            millis: text::millis_of(seconds).unwrap_or_default(),
            ..verdict
        }
    }
}

/// From a Python tuple such as `('a.py', 3, 'Skipped: no GPU')`.
fn skip_reason(tuple: &str) -> String {
    let reason = tuple
        .split_once("Skipped: ")
        .and_then(|(_, rest)| rest.trim_end().strip_suffix(')')?.strip_suffix(['\'', '"']));
    let reason = reason.unwrap_or_default();
    if reason.contains('\\') {
        reason.replace("\\n", "\n").replace("\\'", "'")
    } else {
        reason.to_owned()
    }
}
