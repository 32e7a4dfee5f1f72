//! The file of `lit -o`, read one test at a time.

use regex::regex;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::formats::results::json::{self, JsonStream, Text};
use crate::formats::results::parents::Parents;
use crate::formats::results::{Cases, Result};
use crate::formats::source::Source;

#[derive(Deserialize)]
struct Test<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    code: Text<'a>,
    elapsed: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
}

pub fn recognises(head: &str, _path: &str) -> bool {
    head.starts_with('{')
        && regex!(r#""__version__"\s*:\s*\["#).is_match(head)
        && head.contains("\"elapsed\"")
}

pub fn read(source: Source<'_>, mut cases: Cases) -> Result<Cases> {
    let mut parents = Parents::default();
    JsonStream::new(source).documents(|stream, key| match key {
        "tests" => stream.list_of_records(|text| {
            let (test, length) = json::parse(text)?;
            add_test(&mut cases, &mut parents, &test)?;
            Ok(length)
        }),
        "elapsed" => {
            let seconds: Box<RawValue> = stream.value()?;
            cases.elapsed_millis = json::millis(&seconds);
            Ok(())
        }
        _ => stream.skip(),
    })?;
    Ok(cases)
}

fn add_test(cases: &mut Cases, parents: &mut Parents, test: &Test<'_>) -> Result {
    let verdict = super::verdict(cases, &test.code, || json::decode_output(test.output));
    let millis = test.elapsed.and_then(json::millis).unwrap_or_default();
    super::add(cases, parents, &test.name, verdict.with_millis(millis))
}
