//! onpar's own format, for any other runner: one JSON object for each test, one to a line.

use std::borrow::Cow;

use regex::{Captures, regex};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::json::{self, JsonStream, Text};
use super::parents::Parents;
use super::{Cases, FileError, Parent, Repeats, Result, Session, Verdict, python};
use crate::formats::source::{HEAD_BYTES, Source};
use crate::parity::ingest::native_names::ctest_name;
use crate::parity::ingest::python_names::without_xdist_group;
use crate::parity::{Cause, Status};

/// The keys of a [`Record`].
const KEYS: [&str; 10] = [
    "suite",
    "class",
    "classname",
    "name",
    "status",
    "seconds",
    "message",
    "detail",
    "cause",
    "flaky",
];

#[derive(Deserialize)]
struct Record<'a> {
    #[serde(borrow)]
    suite: Option<Text<'a>>,
    class: Option<Text<'a>>,
    /// What a file converted from JUnit has in place of `suite` and `class`.
    classname: Option<Text<'a>>,
    name: Text<'a>,
    status: Text<'a>,
    seconds: Option<&'a RawValue>,
    message: Option<String>,
    detail: Option<String>,
    cause: Option<Cause>,
    flaky: Option<bool>,
}

impl Record<'_> {
    /// Returns the name without what pytest-xdist and CTest add, which differs from run to run.
    fn stable_name(&self) -> Cow<'_, str> {
        let name = without_xdist_group(&self.name);
        // CTest's tests have no class.
        let has_class = self.class.as_deref().is_some_and(|class| !class.is_empty());
        if has_class {
            name.into()
        } else {
            ctest_name(name)
        }
    }
}

pub fn has_extension(path: &str) -> bool {
    path.contains(".jsonl") || path.contains(".ndjson")
}

/// Recognises the format by the first records of the file.
pub fn recognises(head: &str, path: &str) -> bool {
    if !head.starts_with('{') {
        // This is not valid, but `read` can say what is wrong with it.
        return has_extension(path) && head.contains("\"name\"") && head.contains("\"status\"");
    }

    let is_expected = path.is_empty() || has_extension(path);
    let mut records = Deserializer::from_str(head).into_iter::<Value>();
    let Some(Ok(first)) = records.next() else {
        // The first record is damaged, or is longer than the head.
        let line = head.lines().next().unwrap_or_default();
        let looks_like_one_test = line.contains("\"status\"") && !line.contains("[{");
        return line.contains("\"name\"") && (is_expected || looks_like_one_test);
    };

    if is_expected {
        // A mistake in the first record must not make the others pass for an unrelated file.
        let mut later_records = records.map_while(Result::ok);
        return has_name_and_status(&first)
            || later_records.any(|record| has_name_and_status(&record));
    }

    // A job's metadata has a name and a status too, so a file with another name needs more signs.
    let (Some(_), Some(status)) = (first["name"].as_str(), first["status"].as_str()) else {
        return false;
    };
    let has_known_status = status.parse::<Status>().is_ok();
    let has_only_known_keys = unknown_keys(&first).next().is_none();
    let has_more_records = records.next().is_some();
    let signs = [has_known_status, has_only_known_keys, has_more_records];
    signs.into_iter().filter(|&sign| sign).count() >= 2
}

fn has_name_and_status(record: &Value) -> bool {
    record.get("name").is_some() && record.get("status").is_some()
}

fn unknown_keys(record: &Value) -> impl Iterator<Item = &String> {
    record
        .as_object()
        .into_iter()
        .flat_map(|object| object.keys())
        .filter(|key| !KEYS.contains(&key.as_str()))
}

pub fn read(mut source: Source<'_>, mut cases: Cases) -> Result<Cases> {
    if !source.peek(1)?.starts_with(b"{") {
        return Err(FileError::Invalid(
            "is not JSON Lines: write one object to a line, with nothing around them".into(),
        ));
    }
    let same_name = check_keys(source.peek(HEAD_BYTES)?, &mut cases);
    if same_name == SameName::Unexplained {
        cases.begin_session(Session {
            repeats: Repeats::Unexplained,
            ..Session::default()
        });
    }

    let mut tests = Tests {
        cases,
        same_name,
        ..Tests::default()
    };
    JsonStream::new(source).records(|text| match tests.read_record(text) {
        Err(error @ FileError::Json { .. }) => {
            let line = text.split_inclusive('\n').next().unwrap_or_default();
            match without_non_finite_numbers(line) {
                Cow::Owned(valid) if valid != line => tests.read_record(&valid),
                _ => Err(error),
            }
        }
        result => result,
    })?;
    Ok(tests.cases)
}

/// Replaces Python's `NaN` and `Infinity`, which are not JSON, with an empty string. Spaces keep
/// the length of the text.
fn without_non_finite_numbers(text: &str) -> Cow<'_, str> {
    let string_or_number = regex!(r#""(?:[^"\\]|\\.)*"|(NaN|-?Infinity)"#);
    string_or_number.replace_all(text, |found: &Captures<'_>| match found.get(1) {
        Some(number) => format!("{:width$}", "\"\"", width = number.len()),
        None => found[0].to_owned(),
    })
}

/// What the keys of a file show about several records of one name.
#[derive(Clone, Copy, Default, PartialEq)]
enum SameName {
    /// A key such as `attempt` counts the tries.
    Tries,
    /// An unknown key, such as a misspelt `class`, may tell them apart.
    DifferentTests,
    #[default]
    Unexplained,
}

/// Warns of unknown keys in the first records, and returns what those keys show.
fn check_keys(head: &[u8], cases: &mut Cases) -> SameName {
    let mut may_identify_tests = false;
    let mut counts_tries = false;
    let head = String::from_utf8_lossy(head);
    let head = without_non_finite_numbers(&head);
    let records = Deserializer::from_str(&head).into_iter();
    for record in records.map_while(Result::ok) {
        for key in unknown_keys(&record) {
            cases.warn(&format!("the key `{key}` is unknown, and was not read"));
            may_identify_tests |= !regex!("(?i-u)time|date|duration|elapsed").is_match(key);
            counts_tries |= regex!("(?i-u)attempt|retr[yi]|rerun|^try$").is_match(key);
        }
    }

    if counts_tries {
        SameName::Tries
    } else if may_identify_tests {
        SameName::DifferentTests
    } else {
        SameName::Unexplained
    }
}

#[derive(Default)]
struct Tests {
    cases: Cases,
    same_name: SameName,
    parents: Parents,
    /// Reused from record to record.
    parent_key: String,
}

impl Tests {
    /// Reads the record that the text begins with, and returns its length.
    fn read_record(&mut self, text: &str) -> Result<usize> {
        let (record, length) = json::parse(text)?;
        self.add(record)?;
        Ok(length)
    }

    fn add(&mut self, mut record: Record<'_>) -> Result {
        if record.name.is_empty() {
            let number = self.cases.cases.len() + 1;
            let why = format!("has an empty `name` in record {number}");
            return Err(FileError::Invalid(why));
        }
        let parent = self.parent_of(&record)?;

        let mut verdict = match record.status.trim().parse() {
            Ok(Status::Missed) | Err(_) => self.cases.unknown_status(&record.status),
            Ok(status) => Verdict::new(
                status,
                record.cause,
                record.message.take().unwrap_or_default(),
            ),
        };
        verdict.millis = record.seconds.and_then(json::millis).unwrap_or_default();
        verdict.detail = record.detail.take().unwrap_or_default();
        verdict.retried = record.flaky.unwrap_or_default();

        if self.same_name == SameName::DifferentTests {
            self.cases.begin_new_origin();
        }
        self.cases.add(parent, &record.stable_name(), verdict)
    }

    fn parent_of(&mut self, record: &Record<'_>) -> Result<usize> {
        let suite = record.suite.as_deref().unwrap_or_default();
        let class = record.class.as_deref().unwrap_or_default();
        let classname = record.classname.as_deref().unwrap_or_default();

        let key = &mut self.parent_key;
        key.clear();
        key.extend([suite, "\0", class, "\0", classname]);
        self.parents
            .find(&mut self.cases, key, || match (suite, class) {
                ("", "") => python::parent_of_classname(classname),
                (_, "") => Parent::new(suite, classname),
                _ => Parent::new(suite, class),
            })
    }
}
