//! `onpar inspect`.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use serde::Serialize;

use crate::cli::files::ReadOptions;
use crate::cli::output::{Output, TextOrJson, warn_each};
use crate::formats::{FileOutcome, Reading};
use crate::parity::display::{duration, plural};
use crate::parity::{Catalog, Cause, Results, RunSummary, Slot, Status, SuiteFact, TestName};
use crate::report::Side;
use crate::report::excerpt::excerpt;
use crate::report::table::{Table, cells};

/// The most characters shown of a test's message.
const MESSAGE_WIDTH: usize = 100;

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

/// Everything that was read, which `--format json` prints as it is.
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
        let files = self.options.find(&self.paths, None)?;
        // This is never dropped, since the end of the process frees its memory faster.
        let mut reading = ManuallyDrop::new(files.read(Catalog::default())?);

        let results = Results::from_parts(&reading.parts, &reading.catalog);
        let merge_warnings = results.warnings(&reading.catalog);
        reading.warnings.extend(merge_warnings);
        // The JSON holds the warnings itself.
        if self.output.format == TextOrJson::Text {
            warn_each(&reading.warnings);
        }

        let summary = RunSummary::of(&results, &reading.catalog);
        let inspection = Inspection {
            side: Side::new(&summary, &summary.missing_as_text()),
            warnings: &reading.warnings,
            files: &reading.files,
            ignored_files: reading.ignored_files,
            parts: part_rows(&reading),
            facts: results.facts().into_iter().map(|(_, fact)| fact).collect(),
            tests: self.tests.then(|| test_rows(&reading, &results)),
        };
        self.output.show(&inspection, Inspection::text)
    }
}

fn part_rows(reading: &Reading) -> Vec<PartRow<'_>> {
    let mut rows = Vec::new();
    for part in &reading.parts {
        // A negative round holds Bazel's earlier tries, which are no part of their own to a user.
        if part.key.attempt.round < 0 {
            continue;
        }
        rows.push(PartRow {
            slot: &part.key.slot,
            attempt: part.key.attempt.number,
            tests: part.findings.tests,
        });
    }
    rows
}

/// Returns every test's result, sorted by name.
fn test_rows<'a>(reading: &'a Reading, results: &Results) -> Vec<TestRow<'a>> {
    let mut rows = Vec::new();
    for (id, outcome) in results.present() {
        let deciding_part = results.origin_index(id).map(|index| &reading.parts[index]);
        let detail = deciding_part.and_then(|part| part.details.get(&id));
        rows.push(TestRow {
            test: reading.catalog.test(id).into(),
            status: outcome.status,
            flaky: outcome.is_flaky(),
            cause: outcome.cause,
            seconds: outcome.seconds(),
            message: reading.messages.text(outcome.message),
            detail: detail.map_or("", |text| text),
        });
    }
    rows.sort_by(|left, right| left.test.cmp(&right.test));
    rows
}

impl TestRow<'_> {
    /// Returns the status with its cause and flakiness, such as "error, timeout".
    fn status_text(&self) -> String {
        let mut text = self.status.to_string();
        if let Some(cause) = self.cause {
            text += &format!(", {cause}");
        }
        if self.flaky {
            text += ", flaky";
        }
        text
    }
}

impl Inspection<'_> {
    fn text(&self) -> String {
        let mut sections = vec![files_table(self.files).text()];
        if let Some(tests) = &self.tests {
            sections.push(tests_table(tests).text());
        }
        sections.push(self.summary_lines().join("\n"));
        sections.join("\n")
    }

    /// Returns the counts, the time, and whatever is missing.
    fn summary_lines(&self) -> Vec<String> {
        let counts = self.side.counts;
        let mut lines = vec![format!("{}: {counts}", plural(counts.tests(), "test"))];

        let mut time = format!("{} of test time", duration(self.side.seconds));
        if let Some(wall_seconds) = self.side.wall_seconds {
            time += &format!(", {} elapsed", duration(wall_seconds));
        }
        lines.push(time);

        if self.ignored_files > 0 {
            let files = plural(self.ignored_files, "unrelated file");
            lines.push(format!("{files} ignored"));
        }
        for fact in &self.facts {
            let class = fact.class.as_deref().unwrap_or_default();
            let place = format!("{} {class}", fact.suite);
            let explanation = fact.explanation();
            lines.push(format!("Absent tests of `{}`: {explanation}", place.trim()));
        }
        for reason in &self.side.incomplete_because {
            lines.push(format!("INCOMPLETE: {reason}"));
        }
        lines
    }
}

fn files_table(files: &[FileOutcome]) -> Table {
    let rows = files.iter().map(|file| match file.format {
        Some(format) => cells![file.path, format.display_name(), file.counts],
        None => {
            let problem = file.problem.as_deref().unwrap_or_default();
            cells![file.path, "unreadable", problem]
        }
    });
    Table::new(["File", "Format", "Read"], rows)
}

fn tests_table(tests: &[TestRow<'_>]) -> Table {
    let rows = tests.iter().map(|row| {
        cells![
            row.test,
            row.status_text(),
            duration(row.seconds),
            excerpt(row.message, MESSAGE_WIDTH)
        ]
    });
    Table::new(["Test", "Status", ">Time", "Message"], rows)
}
