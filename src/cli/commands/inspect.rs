//! `onpar inspect`.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use serde::Serialize;

use crate::cli::files::ReadOptions;
use crate::cli::output::{Output, TextOrJson, warn};
use crate::formats::{FileOutcome, Reading};
use crate::parity::display::{duration, plural};
use crate::parity::{Catalog, Cause, Results, RunSummary, Slot, Status, SuiteFact, TestName};
use crate::report::Side;
use crate::report::excerpt::excerpt;
use crate::report::table::{Table, cells};

/// Show what would be read from result files; needs no server
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onpar inspect report.xml
  onpar inspect bazel-testlogs build-events.json --tests")]
pub struct Inspect {
    /// Result files, folders or archives
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// List every test too
    #[arg(long)]
    tests: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    options: ReadOptions,
}

#[derive(Serialize)]
struct Inspection<'a> {
    #[serde(flatten)]
    side: Side,
    warnings: &'a [String],
    files: &'a [FileOutcome],
    #[serde(rename = "passed_over")]
    ignored_files: u64,
    parts: Vec<PartRow<'a>>,
    facts: Vec<&'a SuiteFact>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tests: Option<Vec<TestRow<'a>>>,
}

#[derive(Serialize)]
struct PartRow<'a> {
    #[serde(flatten)]
    slot: &'a Slot,
    attempt: i64,
    tests: u32,
}

#[derive(Serialize)]
struct TestRow<'a> {
    #[serde(flatten)]
    test: TestName,
    status: Status,
    flaky: bool,
    cause: Option<Cause>,
    seconds: f64,
    message: &'a str,
    detail: &'a str,
}

impl Inspect {
    pub fn run(self) -> anyhow::Result<()> {
        // The process ends next, which frees the memory faster.
        let mut reading = ManuallyDrop::new(
            self.options
                .find(&self.paths, None)?
                .read(Catalog::default())?,
        );
        let results = Results::from_parts(&reading.parts, &reading.catalog);
        let warnings = results.warnings(&reading.catalog);
        reading.warnings.extend(warnings);
        let summary = RunSummary::of(&results, &reading.catalog);
        let parts = (reading
            .parts
            .iter()
            .filter(|part| part.key.attempt.round >= 0))
        .map(|part| PartRow {
            slot: &part.key.slot,
            attempt: part.key.attempt.number,
            tests: part.findings.tests,
        });
        let inspection = Inspection {
            side: Side::new(&summary, &summary.missing_as_text()),
            warnings: &reading.warnings,
            files: &reading.files,
            ignored_files: reading.ignored_files,
            parts: parts.collect(),
            facts: results.facts().into_iter().map(|(_, fact)| fact).collect(),
            tests: self.tests.then(|| tests(&reading, &results)),
        };
        if self.output.format == TextOrJson::Text {
            reading.warnings.iter().for_each(warn);
        }
        self.output.show(&inspection, Inspection::text)
    }
}

fn tests<'a>(reading: &'a Reading, results: &Results) -> Vec<TestRow<'a>> {
    let detail = |id| reading.parts[results.origin_index(id)?].details.get(&id);
    let mut tests: Vec<_> = (results.present())
        .map(|(id, outcome)| TestRow {
            test: reading.catalog.test(id).into(),
            status: outcome.status,
            flaky: outcome.is_flaky(),
            cause: outcome.cause,
            seconds: outcome.seconds(),
            message: reading.messages.text(outcome.message),
            detail: detail(id).map_or("", |text| text),
        })
        .collect();
    tests.sort_by(|a, b| a.test.cmp(&b.test));
    tests
}

impl Inspection<'_> {
    fn text(&self) -> String {
        let file = |file: &FileOutcome| match file.format {
            Some(format) => cells![file.path, format.words(), file.counts],
            None => cells![
                file.path,
                "unreadable",
                file.problem.as_deref().unwrap_or_default()
            ],
        };
        let mut sections =
            vec![Table::new(["File", "Format", "Read"], self.files.iter().map(file)).text()];
        if let Some(tests) = &self.tests {
            let row = |read: &TestRow<'_>| {
                let marks = read
                    .cause
                    .map(|cause| cause.to_string())
                    .into_iter()
                    .chain(read.flaky.then(|| "flaky".into()));
                let status = marks.fold(read.status.to_string(), |status, mark| {
                    format!("{status}, {mark}")
                });
                cells![
                    read.test,
                    status,
                    duration(read.seconds),
                    excerpt(read.message, 100)
                ]
            };
            sections.push(
                Table::new(
                    ["Test", "Status", ">Time", "Message"],
                    tests.iter().map(row),
                )
                .text(),
            );
        }
        let Side {
            counts,
            seconds,
            wall_seconds,
            incomplete_because,
            ..
        } = &self.side;
        let mut lines = vec![format!("{}: {counts}", plural(counts.tests(), "test"))];
        let elapsed = wall_seconds
            .map(|seconds| format!(", {} elapsed", duration(seconds)))
            .unwrap_or_default();
        lines.push(format!("{} of test time{elapsed}", duration(*seconds)));
        if self.ignored_files > 0 {
            lines.push(format!(
                "{} ignored",
                plural(self.ignored_files, "unrelated file")
            ));
        }
        for fact in &self.facts {
            let place = format!(
                "{} {}",
                fact.suite,
                fact.class.as_deref().unwrap_or_default()
            );
            lines.push(format!(
                "Absent tests of `{}`: {}",
                place.trim(),
                fact.explanation()
            ));
        }
        lines.extend(
            incomplete_because
                .iter()
                .map(|reason| format!("INCOMPLETE: {reason}")),
        );
        sections.push(lines.join("\n"));
        sections.join("\n")
    }
}
