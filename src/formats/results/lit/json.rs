//! The file of `lit -o`, read one test at a time.

use regex::regex;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::formats::results::json_stream::{self, Text, string, value};
use crate::formats::results::parents::Parents;
use crate::formats::results::{Cases, Result, Verdict, json};
use crate::formats::source::Source;

pub fn recognises(head: &str, _path: &str) -> bool {
    let has_its_keys =
        regex!(r#""__version__"\s*:\s*\["#).is_match(head) && head.contains("\"elapsed\"");
    head.starts_with('{') && has_its_keys
}

#[derive(Deserialize)]
struct Test<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    code: Text<'a>,
    elapsed: Option<&'a RawValue>,
    output: Option<&'a RawValue>,
}

pub fn read(mut source: Source<'_>, mut cases: Cases) -> Result<Cases> {
    let mut parents = Parents::default();
    json_stream::fields(&mut source, &[], |field, text| match field.key {
        "tests" => {
            let (test, length): (Test<'_>, _) = value(text)?;
            let verdict = super::verdict(&mut cases, &test.code, || string(test.output));
            let millis = test.elapsed.and_then(json::millis).unwrap_or_default();
            // lit lists a test once, so two entries of one name are from suites of one name.
            cases.origin += 1;
            super::add(
                &mut cases,
                &mut parents,
                &test.name,
                Verdict { millis, ..verdict },
            )
            .map(|()| length)
        }
        "elapsed" => value(text).map(|(seconds, length)| {
            cases.elapsed_millis = json::millis(seconds);
            length
        }),
        _ => json_stream::skip(text),
    })?;
    Ok(cases)
}
