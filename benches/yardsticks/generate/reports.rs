//! Writes a run as PyTorch's CI does: a folder for each shard, full of pytest's XML reports.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use quick_xml::escape::escape;
use rayon::prelude::*;

use super::Verdict::{Absent, Error, Fail, Flaky, Pass, Skip, Xfail};
use super::suites::{WITH_ADDRESSES, test_name};
use super::{Case, FAILURE_MESSAGE, Report, Run, Side};

const STACK_FRAME: &str = concat!(
    "  File \"torch/testing/_internal/common_utils.py\", line 3100, in wrapper\n",
    "    return method()\n",
);
/// Each night, one test in this many is replaced by a new one.
const REPLACED_ONE_IN: usize = 5000;
const FIRST_ADDRESS: usize = 0x7f00_0000_0000;
const PAGE_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    First,
    /// A test that failed runs once more, alone.
    Retry,
}

fn shard_count(side: Side, config: &str) -> usize {
    match (config, side) {
        ("default", Side::Baseline) => 14,
        ("default", Side::Target) => 8,
        ("distributed", Side::Baseline) => 10,
        ("distributed", Side::Target) => 3,
        _ => 2,
    }
}

impl Run {
    /// Writes the run's folder below `parent` unless it is there already, and returns its path.
    pub fn write_folder(self, parent: &Path) -> PathBuf {
        let folder = parent.join(format!("{}-{}-{}", self.tests, self.night, self.side as u8));
        if folder.exists() {
            return folder;
        }

        let mut reports_by_config = BTreeMap::<&str, Vec<Report>>::new();
        for report in self.reports() {
            let config = report.suite.config;
            reports_by_config.entry(config).or_default().push(report);
        }
        for reports in reports_by_config.values() {
            let numbered = reports.par_iter().enumerate();
            numbered.for_each(|(number, report)| self.write_report(&folder, number, report));
        }
        folder
    }

    /// Writes a report and its retries. A config's reports are dealt out to its shards by `number`.
    fn write_report(self, run_folder: &Path, number: usize, report: &Report) {
        let config = report.suite.config;
        let shards = shard_count(self.side, config);
        let shard = number % shards;
        // The three configs' names differ in length, so no two jobs get the same id.
        let job_id = 1000 * config.len() + shard;
        let folder = run_folder
            .join(format!("test-{config}-{}-{shards}_{job_id}", shard + 1))
            .join("test/test-reports")
            .join(report.suite.folder)
            .join(&report.module);
        fs::create_dir_all(&folder).unwrap();

        let path = |file| folder.join(format!("{}-{number:08x}{file:08x}.xml", report.module));
        fs::write(path(0), self.xml(report, &report.cases, Attempt::First)).unwrap();
        for case in &report.cases {
            if matches!(case.verdict, Fail | Flaky) {
                let xml = self.xml(report, std::slice::from_ref(case), Attempt::Retry);
                fs::write(path(case.id + 1), xml).unwrap();
            }
        }
    }

    fn xml(self, report: &Report, cases: &[Case], attempt: Attempt) -> String {
        let tests = cases.len();
        let seconds = 2 + cases.iter().map(|case| case.millis).sum::<u32>() / 1000;
        let mut xml = format!(
            "<?xml version=\"1.0\" encoding=\"utf-8\"?><testsuites>\
             <testsuite name=\"pytest\" tests=\"{tests}\" time=\"{seconds}\" \
             timestamp=\"2026-01-05T06:00:00\">"
        );
        for case in cases {
            xml += &self.testcase_element(report, case, attempt);
        }
        xml + "</testsuite></testsuites>"
    }

    fn testcase_element(self, report: &Report, case: &Case, attempt: Attempt) -> String {
        let class = if report.suite.config == "distributed" && attempt == Attempt::First {
            format!("test.{}.{}", report.module, report.suite.class)
        } else {
            report.suite.class.to_owned()
        };
        let name = self.escaped_name(report, case);
        let seconds = f64::from(case.millis) / 1000.0;
        let file = report.module.replace('.', "/") + ".py";
        let attributes =
            format!(r#"classname="{class}" name="{name}" time="{seconds:.3}" file="{file}""#);

        let location = format!("test/{file}:{}", 100 + case.id % 4000);
        let child = match (case.verdict, attempt) {
            (Pass | Absent, _) | (Flaky, Attempt::Retry) => {
                return format!("<testcase {attributes} />");
            }
            (Fail | Flaky, _) => failure_element("failure", case, &location, &name),
            (Error, _) => failure_element("error", case, &location, &name),
            (Skip, _) => skipped_element(case, &location),
            (Xfail, _) => r#"<skipped type="pytest.xfail" message="" />"#.to_owned(),
        };
        format!("<testcase {attributes}>{child}</testcase>")
    }

    /// Returns the name that a test has in this run, escaped for XML.
    fn escaped_name(self, report: &Report, case: &Case) -> String {
        let index = case.index_in_suite;
        if report.module == WITH_ADDRESSES {
            let run_number = 2 * self.night + self.side as usize;
            let address = FIRST_ADDRESS + PAGE_BYTES * run_number;
            return format!(
                "test_keepdims_shape_(2, {index})_method_&lt;function argmax at {address:#x}&gt;"
            );
        }

        let is_replaced = case.id % REPLACED_ONE_IN + self.night >= REPLACED_ONE_IN;
        if is_replaced {
            test_name(index) + "_new"
        } else {
            test_name(index)
        }
    }
}

fn failure_element(tag: &str, case: &Case, location: &str, name: &str) -> String {
    let stack_depth = 3 + case.id % 9;
    let stack = STACK_FRAME.repeat(stack_depth);
    let trace = format!("{stack}{FAILURE_MESSAGE}\n\n{location}: in {name}");
    format!(r#"<{tag} message="{FAILURE_MESSAGE}">{trace}</{tag}>"#)
}

fn skipped_element(case: &Case, location: &str) -> String {
    // pytest leaves apostrophes unescaped.
    let reason = escape(case.skip_reason()).replace("&apos;", "'");
    format!(r#"<skipped type="pytest.skip" message="{reason}">{location}: {reason}</skipped>"#)
}
