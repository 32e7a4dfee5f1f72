//! The JSON that a program of the OpenCL CTS writes to `CL_CONFORMANCE_RESULTS_FILENAME`.

use regex::regex;
use serde::Deserialize;

use super::json::{self, JsonStream, Text};
use super::{Cases, Parent, Result, Verdict};
use crate::formats::source::Source;
use crate::formats::text;

#[derive(Deserialize)]
struct Report<'a> {
    /// The program, as it was called.
    #[serde(borrow)]
    cmd: Text<'a>,
    #[serde(default)]
    args: Text<'a>,
    /// The name and status of each test.
    #[serde(borrow, with = "tuple_vec_map")]
    results: Vec<(Text<'a>, Text<'a>)>,
}

pub fn recognises(head: &str, _path: &str) -> bool {
    let results = regex!(r#""results"\s*:\s*\{(?:\s*\}|[^{}]*:\s*"(?:pass|fail|skip)")"#);
    head.starts_with('{') && regex!(r#""cmd"\s*:\s*""#).is_match(head) && results.is_match(head)
}

pub fn read(source: Source<'_>, mut cases: Cases) -> Result<Cases> {
    JsonStream::new(source).records(|text| {
        let (report, length) = json::parse(text)?;
        add_report(&mut cases, &report)?;
        Ok(length)
    })?;
    Ok(cases)
}

fn add_report(cases: &mut Cases, report: &Report<'_>) -> Result {
    let file_name = report.cmd.rsplit(['/', '\\']).next().unwrap_or_default();
    let parent = cases.parent(Parent::new(file_name.trim_end_matches(".exe"), ""));

    // The CTS runs one program in several modes, and a pass in one is no retry of another.
    // Zero would mean that the mode is unknown.
    cases.work.piece = text::checksum(&report.args).max(1);
    cases.begin_new_origin();

    for (name, status) in &report.results {
        let verdict = match &**status {
            "pass" => Verdict::passed(),
            "fail" => Verdict::failed(""),
            "skip" => Verdict::skipped(""),
            unknown => cases.unknown_status(unknown),
        };
        cases.add(parent, name, verdict)?;
    }
    Ok(())
}
