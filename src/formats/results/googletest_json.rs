//! `--gtest_output=json`, read one test at a time.

use regex::regex;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Cases, FileError, Result, Verdict, googletest, json};
use crate::formats::source::Source;
use crate::formats::text;
use crate::parity::{Cause, Status};

pub fn recognises(head: &str, _path: &str) -> bool {
    let has = |key: &str| {
        head.split(&format!("\"{key}\""))
            .skip(1)
            .any(|after| after.trim_start().starts_with(':'))
    };
    let ends_before_other_keys = || regex!(r#"^\{+\s*"tests"[^}\[]*$"#).is_match(head);
    head.starts_with('{')
        && (has("tests") && (has("testsuites") || has("failures") && has("disabled"))
            || ends_before_other_keys())
}

#[derive(Deserialize)]
struct Test {
    name: String,
    #[serde(default)]
    classname: String,
    status: Option<String>,
    #[serde(default)]
    result: String,
    time: Option<Box<RawValue>>,
    #[serde(default)]
    timestamp: String,
    #[serde(default)]
    failures: Vec<Text>,
    #[serde(default)]
    skipped: Vec<Text>,
}

#[derive(Deserialize)]
struct Text {
    #[serde(alias = "failure")]
    message: String,
}

struct Progress<'a> {
    cases: Cases,
    end_record: &'a dyn Fn(),
    suite: String,
    timestamp: String,
    has_suites: bool,
    is_a_list: bool,
}

pub fn read(source: Source<'_>, cases: Cases) -> Result<Cases> {
    let (reader, end_record) = json::input(source);
    let mut json = serde_json::Deserializer::from_reader(reader);
    let end_record = &end_record;
    let mut progress = Progress {
        cases,
        end_record,
        suite: String::new(),
        timestamp: String::new(),
        has_suites: false,
        is_a_list: false,
    };
    let mut documents = 0;
    // Reports may have been joined end to end.
    while json.end().is_err() {
        Walk(Level::Root, &mut progress).deserialize(&mut json)?;
        documents += 1;
    }
    progress.cases.elapsed_millis = progress.cases.elapsed_millis.filter(|_| documents == 1);
    progress.cases.sessions[0].span = progress
        .cases
        .elapsed_millis
        .and_then(|millis| text::span(&progress.timestamp, millis, false));
    match progress {
        Progress {
            is_a_list: true,
            cases,
            ..
        } if cases.cases.is_empty() => Err(googletest::only_a_list()),
        Progress {
            has_suites: false, ..
        } => Err(FileError::unrelated("is JSON of another kind")),
        Progress { cases, .. } => Ok(cases),
    }
}

impl Progress<'_> {
    fn add(&mut self, test: Test) -> Result {
        (self.end_record)();
        if test.status.is_none() && test.classname.is_empty() && test.failures.is_empty() {
            self.is_a_list = true;
            return Ok(());
        }
        let status = test.status.unwrap_or_default();
        let first = |texts: &[Text]| {
            texts
                .first()
                .map(|text| text.message.clone())
                .unwrap_or_default()
        };
        let verdict = match (status.as_str(), test.result.as_str()) {
            _ if !test.failures.is_empty() => {
                let detail = test
                    .failures
                    .iter()
                    .map(|text| &*text.message)
                    .collect::<Vec<_>>()
                    .join("\n\n");
                Verdict {
                    detail,
                    ..Verdict::new(Status::Failed, None, first(&test.failures))
                }
            }
            ("NOTRUN", _) | (_, "SUPPRESSED") => {
                Verdict::new(Status::Skipped, Some(Cause::Disabled), "")
            }
            ("SKIPPED", _) | (_, "SKIPPED") => {
                Verdict::new(Status::Skipped, None, first(&test.skipped))
            }
            ("RUN", "COMPLETED") if googletest::is_epoch(&test.timestamp) => {
                googletest::never_started()
            }
            ("RUN", "COMPLETED" | "") => Verdict::passed(),
            ("RUN", unknown) | (unknown, _) => self.cases.unknown_status(unknown),
        };
        let class = if test.classname.is_empty() {
            &self.suite
        } else {
            &test.classname
        };
        let millis = test
            .time
            .as_deref()
            .and_then(json::millis)
            .unwrap_or_default();
        googletest::add(
            &mut self.cases,
            googletest::parent(class),
            &test.name,
            Verdict { millis, ..verdict },
        )
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Root,
    Suites,
    Tests,
}

struct Walk<'p, 'a>(Level, &'p mut Progress<'a>);

impl<'de> DeserializeSeed<'de> for Walk<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("googletest's suites and tests")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if self.0 == Level::Tests {
            while let Some(test) = items.next_element()? {
                self.1.add(test).map_err(A::Error::custom)?;
            }
        } else {
            while items
                .next_element_seed(Walk(Level::Suites, self.1))?
                .is_some()
            {}
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match (self.0, key.as_str()) {
                (Level::Root, "time") => {
                    self.1.cases.elapsed_millis =
                        json::millis(&fields.next_value::<Box<RawValue>>()?)
                }
                (Level::Root, "timestamp") => self.1.timestamp = fields.next_value()?,
                (Level::Root, "testsuites") => {
                    self.1.has_suites = true;
                    fields.next_value_seed(Walk(Level::Suites, self.1))?;
                }
                (Level::Suites, "name") => self.1.suite = fields.next_value()?,
                (Level::Suites, "testsuite") => {
                    fields.next_value_seed(Walk(Level::Tests, self.1))?
                }
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}
