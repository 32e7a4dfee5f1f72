//! piglit's `results.json`, read one test at a time.

use regex::regex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::json_stream::{self, Plain, Text, value};
use super::{Cases, FileError, Result, Verdict, piglit};
use crate::formats::source::Source;
use crate::formats::text;
use crate::parity::Status;

/// The root's `__type__` may come last, and the description of the machine may fill the head.
pub fn recognises(head: &str, _path: &str) -> bool {
    let sign = regex!(
        r#""__type__"\s*:\s*"(?:TestrunResult|TestResult|TimeAttribute)"|"(?:results_version|glxinfo|clinfo|lspci)"\s*:"#
    );
    head.starts_with('{') && sign.is_match(head)
}

#[derive(Deserialize)]
struct Test<'a> {
    #[serde(borrow)]
    result: Text<'a>,
    #[serde(borrow, default, with = "tuple_vec_map")]
    subtests: Vec<(Text<'a>, Text<'a>)>,
    #[serde(borrow)]
    time: Option<Time<'a>>,
    // Decoded only for a test that did not pass.
    #[serde(borrow)]
    out: Option<&'a RawValue>,
    #[serde(borrow)]
    err: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Time<'a> {
    #[serde(borrow)]
    start: Option<&'a RawValue>,
    #[serde(borrow)]
    end: Option<&'a RawValue>,
}

impl Time<'_> {
    fn millis(&self) -> Option<u64> {
        let seconds = |time: Option<&RawValue>| time?.get().trim_matches('"').parse::<f64>().ok();
        text::millis_of(seconds(self.end)? - seconds(self.start)?)
    }
}

#[derive(Default)]
struct Tests {
    cases: Cases,
    /// Neighbours share a group, which is split once.
    last_parent: Option<(String, usize)>,
}

pub fn read(mut source: Source<'_>, cases: Cases) -> Result<Cases> {
    let mut tests = Tests {
        cases,
        ..Tests::default()
    };
    let mut has_tests = false;
    // The totals are as large as the tests are many.
    json_stream::fields(
        &mut source,
        &["tests", "totals"],
        |field, text| match field.key {
            "tests" => {
                let (test, length) = plain_test(text).map_or_else(|| value(text), Ok)?;
                has_tests = true;
                tests.add(field.member, &test).map(|()| length)
            }
            "time_elapsed" => value(text).map(|(time, length): (Option<Time<'_>>, _)| {
                tests.cases.elapsed_millis = time
                    .and_then(|time| time.millis())
                    .filter(|millis| *millis > 0);
                length
            }),
            _ => json_stream::skip(text),
        },
    )?;
    if !has_tests {
        return Err(FileError::unrelated(
            "is a piece of an unfinished piglit run; join them with `piglit summary aggregate`",
        ));
    }
    Ok(tests.cases)
}

/// A test without subtests, indented as piglit does it. The parser would spend most of its time on the spaces.
fn plain_test(text: &str) -> Option<(Test<'_>, usize)> {
    let mut plain = Plain(text);
    plain.expect("{\n            \"__type__\": \"TestResult\"")?;
    let (mut result, mut time, mut out, mut err) = (None, None, None, None);
    while plain.expect(",\n            \"").is_some() {
        let key;
        (key, plain.0) = plain.0.split_at(
            plain
                .0
                .bytes()
                .position(|byte| !byte.is_ascii_lowercase())?,
        );
        plain.expect("\": ")?;
        match key {
            "result" if result.is_none() => result = Some(plain.value()?),
            "out" if out.is_none() => out = Some(plain.value()?),
            "err" if err.is_none() => err = Some(plain.value()?),
            "subtests" => {
                plain.expect("{\n                \"__type__\": \"Subtests\"\n            }")?
            }
            "time" if time.is_none() => {
                let start = plain
                    .expect("{\n                \"start\": ")
                    .and_then(|()| plain.value())?;
                let end = plain
                    .expect(",\n                \"end\": ")
                    .and_then(|()| plain.value())?;
                plain
                    .expect(",\n                \"__type__\": \"TimeAttribute\"\n            }")?;
                time = Some(Time { start, end });
            }
            "result" | "out" | "err" | "time" => return None,
            _ if plain.expect("\"\"").is_some() || plain.expect("null").is_some() => {}
            _ => _ = plain.value::<IgnoredAny>()?,
        }
    }
    plain.expect("\n        }")?;
    let test = Test {
        result: result?,
        subtests: Vec::new(),
        time,
        out: out.flatten(),
        err: err.flatten(),
    };
    Some((test, text.len() - plain.0.len()))
}

impl Tests {
    fn add(&mut self, name: &str, test: &Test<'_>) -> Result {
        let subtests = || {
            test.subtests
                .iter()
                .filter(|(name, _)| name.0 != "__type__")
        };
        let millis = test
            .time
            .as_ref()
            .and_then(Time::millis)
            .unwrap_or_default();
        let count = subtests().count() as u64;
        let mut output = None;
        let mut verdict = |status: &str, cases: &mut Cases| {
            let verdict = piglit::verdict(status, cases);
            if verdict.status == Status::Passed {
                return verdict;
            }
            let [out, err] = output.get_or_insert_with(|| [test.out, test.err].map(decode));
            piglit::explain(verdict, out, err)
        };
        let mut has_failure = false;
        for (subtest, status) in subtests() {
            let verdict = Verdict {
                millis: millis / count,
                ..verdict(&status.0, &mut self.cases)
            };
            has_failure |= verdict.status.is_failure();
            self.add_entry(name, &subtest.0, verdict)?;
        }
        // Subtests replace their test, unless that would hide a crash after the last of them.
        let own = verdict(&test.result.0, &mut self.cases);
        if count == 0 || own.status.is_failure() && !has_failure {
            let (group, name) = memchr::memrchr(b'@', name.as_bytes())
                .map_or(("", name), |at| (&name[..at], &name[at + 1..]));
            let mut escaped = String::with_capacity(name.len() + 1);
            piglit::push_escaped(&mut escaped, name);
            self.add_entry(group, &escaped, Verdict { millis, ..own })?;
        }
        Ok(())
    }

    fn add_entry(&mut self, group: &str, name: &str, verdict: Verdict) -> Result {
        let parent = match &self.last_parent {
            Some((last, parent)) if last == group => *parent,
            _ => {
                self.last_parent
                    .insert((group.to_owned(), self.cases.parent(piglit::parent(group))))
                    .1
            }
        };
        // piglit never retries, so two entries of one name are two tests.
        self.cases.origin = self.cases.origin.wrapping_add(1);
        self.cases.add(parent, name, verdict)
    }
}

fn decode(raw: Option<&RawValue>) -> String {
    let text = super::json_stream::string(raw.filter(|raw| raw.get().len() > 2));
    if text.len() > text::DETAIL_BYTES {
        text::detail(&text)
    } else {
        text
    }
}
