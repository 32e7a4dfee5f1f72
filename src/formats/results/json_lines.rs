//! onpar's own format, for any other runner: one JSON object for each test, one to a line.

use regex::regex;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::json_stream::{self, Text};
use super::parents::Parents;
use super::{Cases, FileError, Parent, Result, Verdict, json, python};
use crate::formats::source::{HEAD_BYTES, Source};
use crate::parity::{Cause, Status};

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

pub fn has_extension(path: &str) -> bool {
    path.contains(".jsonl") || path.contains(".ndjson")
}

fn unknown_keys(record: &Value) -> impl Iterator<Item = &String> {
    record
        .as_object()
        .into_iter()
        .flat_map(|record| record.keys())
        .filter(|key| !KEYS.contains(&key.as_str()))
}

/// By its first records. A job's metadata has a name and a status too, so a file not named `.jsonl` needs more signs.
pub fn recognises(head: &str, path: &str) -> bool {
    if !head.starts_with('{') {
        // So that `read` can say what is wrong with it.
        return has_extension(path) && head.contains("\"name\"") && head.contains("\"status\"");
    }
    let is_expected = path.is_empty() || has_extension(path);
    let mut records = serde_json::Deserializer::from_str(head).into_iter::<Value>();
    match records.next() {
        Some(Ok(first)) if is_expected => {
            // A mistake in the first record must not make the others pass for an unrelated file.
            let mut all = std::iter::once(first).chain(records.map_while(Result::ok));
            all.any(|record| record.get("name").is_some() && record.get("status").is_some())
        }
        Some(Ok(first)) => first["name"]
            .as_str()
            .and(first["status"].as_str())
            .is_some_and(|status| {
                let signs = [
                    status.parse::<Status>().is_ok(),
                    unknown_keys(&first).next().is_none(),
                    records.next().is_some(),
                ];
                signs.into_iter().filter(|sign| *sign).count() >= 2
            }),
        _ => {
            let line = head.lines().next().unwrap_or_default();
            line.contains("\"name\"")
                && (is_expected || line.contains("\"status\"") && !line.contains("[{"))
        }
    }
}

#[derive(Deserialize)]
struct Line<'a> {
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

pub fn read(mut source: Source<'_>, mut cases: Cases) -> Result<Cases> {
    if !source.peek(1)?.starts_with(b"{") {
        return Err(FileError::Invalid(
            "is not JSON Lines: write one object to a line, with nothing around them".into(),
        ));
    }
    // The first records show how a file is written.
    let (mut has_other_names, mut counts_tries) = (false, false);
    for record in serde_json::Deserializer::from_slice(source.peek(HEAD_BYTES)?)
        .into_iter()
        .map_while(Result::ok)
    {
        for key in unknown_keys(&record) {
            cases.warn(&format!("the key `{key}` is unknown, and was not read"));
            has_other_names |= !regex!("(?i-u)time|date|duration|elapsed").is_match(key);
            counts_tries |= regex!("(?i-u)attempt|retr[yi]|rerun|^try$").is_match(key);
        }
    }
    let mut parents = Parents::default();
    let mut key = String::new();
    json_stream::records(&mut source, |text| {
        let (line, length): (Line<'_>, _) = json_stream::value(text)?;
        if line.name.is_empty() {
            return Err(FileError::Invalid(format!(
                "has an empty `name` in record {}",
                cases.cases.len() + 1
            )));
        }
        let verdict = match line.status.trim().parse() {
            Ok(Status::Missed) | Err(_) => cases.unknown_status(&line.status),
            Ok(status) => Verdict::new(status, line.cause, line.message.unwrap_or_default()),
        };
        let [suite, class, classname] =
            [line.suite, line.class, line.classname].map(Option::unwrap_or_default);
        key.clear();
        key.extend([&*suite, "\0", &class, "\0", &classname]);
        let parent = parents.find(&mut cases, &key, || match (&*suite, &*class) {
            ("", "") => python::parent(&classname, "", ""),
            (suite, "") => Parent::new(suite, &classname),
            (suite, class) => Parent::new(suite, class),
        })?;
        // An unknown key, such as a misspelt `class`, may tell two tests apart, so a second record is no retry.
        cases.origin += u32::from(has_other_names && !counts_tries);
        let millis = line.seconds.and_then(json::millis).unwrap_or_default();
        let detail = line.detail.unwrap_or_default();
        let retried = line.flaky.unwrap_or_default();
        cases
            .add(
                parent,
                &line.name,
                Verdict {
                    millis,
                    detail,
                    retried,
                    ..verdict
                },
            )
            .map(|()| length)
    })?;
    Ok(cases)
}
