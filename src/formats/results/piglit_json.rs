//! piglit's `results.json`, read one test at a time.

use std::cell::OnceCell;

use foldhash::HashMap;
use regex::regex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{self, JsonStream, Text};
use super::parents::LastParent;
use super::{Cases, FileError, Result, Tally, Totals, Verdict, piglit};
use crate::formats::source::Source;
use crate::formats::text;
use crate::parity::Status;

#[derive(Deserialize)]
struct Test<'a> {
    #[serde(borrow)]
    result: Text<'a>,
    /// The name and status of each subtest, and the object's `__type__`.
    #[serde(borrow, default, with = "tuple_vec_map")]
    subtests: Vec<(Text<'a>, Text<'a>)>,
    #[serde(borrow)]
    time: Option<Time<'a>>,
    #[serde(borrow)]
    out: Option<&'a RawValue>,
    #[serde(borrow)]
    err: Option<&'a RawValue>,
    /// `out` and `err` are decoded once, and only for a test that did not pass.
    #[serde(skip)]
    output: OnceCell<Output>,
}

struct Output {
    stdout: String,
    stderr: String,
}

#[derive(Deserialize)]
struct Time<'a> {
    #[serde(borrow)]
    start: Option<&'a RawValue>,
    #[serde(borrow)]
    end: Option<&'a RawValue>,
}

/// The counts of each group's results by status. A test with subtests counts once for each.
#[derive(Deserialize)]
struct GroupTotals {
    root: Option<HashMap<String, u32>>,
}

#[derive(Default)]
struct Report {
    cases: Cases,
    has_tests: bool,
    counted_tests: Option<u64>,
    read: Tally,
    last_parent: LastParent,
}

/// Looks for any of several keys, since the root's `__type__` may come last, and the description
/// of the machine may fill the head.
pub fn recognises(head: &str, _path: &str) -> bool {
    let sign = regex!(
        r#"(?x) "__type__"\s*:\s*"(?:TestrunResult|TestResult|TimeAttribute)"
        | "(?:results_version|glxinfo|clinfo|lspci)"\s*:"#
    );
    head.starts_with('{') && sign.is_match(head)
}

pub fn read(source: Source<'_>, cases: Cases) -> Result<Cases> {
    let mut report = Report {
        cases,
        ..Report::default()
    };
    JsonStream::new(source).documents(|stream, key| match key {
        "tests" => stream.object(|stream, name| report.read_test(stream, name)),
        "time_elapsed" => report.read_elapsed_time(stream),
        "totals" => report.read_totals(stream),
        _ => stream.skip(),
    })?;

    if !report.has_tests {
        return Err(FileError::unrelated(
            "is a piece of an unfinished piglit run; join them with `piglit summary aggregate`",
        ));
    }

    let totals = Totals {
        runner: "piglit",
        tests: report.counted_tests,
        ..Totals::default()
    };
    totals.check(report.read, &mut report.cases)?;
    Ok(report.cases)
}

impl Report {
    fn read_totals(&mut self, stream: &mut JsonStream<'_>) -> Result {
        let totals: Option<GroupTotals> = stream.value()?;
        if let Some(counts) = totals.and_then(|totals| totals.root) {
            let tests: u64 = counts.into_values().map(u64::from).sum();
            *self.counted_tests.get_or_insert(0) += tests;
        }
        Ok(())
    }

    fn read_elapsed_time(&mut self, stream: &mut JsonStream<'_>) -> Result {
        stream.record(|text| {
            let (time, length) = json::parse::<Option<Time<'_>>>(text)?;
            let millis = time.as_ref().and_then(Time::millis);
            self.cases.elapsed_millis = millis.filter(|&millis| millis > 0);
            Ok(length)
        })
    }

    fn read_test(&mut self, stream: &mut JsonStream<'_>, full_name: &str) -> Result {
        self.has_tests = true;
        stream.record(|text| {
            let (test, length) = json::parse(text)?;
            self.add_test(full_name, &test)?;
            Ok(length)
        })
    }

    fn add_test(&mut self, full_name: &str, test: &Test<'_>) -> Result {
        let millis = test
            .time
            .as_ref()
            .and_then(Time::millis)
            .unwrap_or_default();
        let subtest_count = test.subtests().count() as u64;

        let mut has_failed_subtest = false;
        for (subtest, status) in test.subtests() {
            let verdict = test.verdict(status, &mut self.cases);
            self.read.add(verdict.status);
            has_failed_subtest |= verdict.status.is_failure();
            let verdict = verdict.with_millis(millis / subtest_count);
            self.add_entry(full_name, subtest, verdict)?;
        }

        // Subtests replace their test, unless that would hide a crash after the last of them.
        let verdict = test.verdict(&test.result, &mut self.cases);
        if subtest_count == 0 {
            self.read.add(verdict.status);
        }
        let failed_outside_subtests = verdict.status.is_failure() && !has_failed_subtest;
        if subtest_count > 0 && !failed_outside_subtests {
            return Ok(());
        }

        let (group, name) = full_name.rsplit_once('@').unwrap_or(("", full_name));
        let mut escaped_name = String::with_capacity(name.len() + 1);
        piglit::push_escaped(&mut escaped_name, name);
        self.add_entry(group, &escaped_name, verdict.with_millis(millis))
    }

    fn add_entry(&mut self, group: &str, name: &str, verdict: Verdict) -> Result {
        let parent = self
            .last_parent
            .find(&mut self.cases, group, || piglit::parent(group));
        // piglit never retries, so two entries of one name are two tests.
        self.cases.begin_new_origin();
        self.cases.add(parent, name, verdict)
    }
}

impl Test<'_> {
    /// Returns the name and the status of each subtest.
    fn subtests(&self) -> impl Iterator<Item = (&str, &str)> {
        self.subtests
            .iter()
            .map(|(name, status)| (&**name, &**status))
            .filter(|(name, _)| *name != "__type__")
    }

    /// Returns the verdict for a status of the test or of a subtest, with the test's output.
    fn verdict(&self, status: &str, cases: &mut Cases) -> Verdict {
        let verdict = piglit::verdict(status, cases);
        if verdict.status == Status::Passed {
            return verdict;
        }
        let output = self.output.get_or_init(|| Output {
            stdout: decode_and_clip(self.out),
            stderr: decode_and_clip(self.err),
        });
        piglit::explain(verdict, &output.stdout, &output.stderr)
    }
}

impl Time<'_> {
    fn millis(&self) -> Option<u64> {
        let start = parse_seconds(self.start?)?;
        let end = parse_seconds(self.end?)?;
        text::seconds_to_millis(end - start)
    }
}

fn parse_seconds(raw: &RawValue) -> Option<f64> {
    raw.get().trim_matches('"').parse().ok()
}

fn decode_and_clip(raw: Option<&RawValue>) -> String {
    let output = json::decode_output(raw);
    if output.len() > text::DETAIL_BYTES {
        text::detail(&output)
    } else {
        output
    }
}
