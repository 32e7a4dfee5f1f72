//! `onpar run`.

use anyhow::Result;
use serde::Serialize;
use ureq::http::Method;

use crate::cli::client::{Answer, with_query};
use crate::cli::output::table_text;
use crate::cli::remote::Remote;
use crate::cli::{cell, ci};
use crate::parity::Platform;
use crate::parity::display::{first_few, percent, plural, short_commit, signed};
use crate::report::ingest::{CorrectionReason, PartEntry, RunDetail, RunEntry, UploadEntry};
use crate::report::movement::{MovedTest, Movement};
use crate::report::table::{Table, cells};
use crate::report::{Comparison, Page};

const MAX_PARTS_SHOWN: usize = 3;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the newest runs
    #[command(
        after_help = "Example:\n  onpar run list --platform rocm/mi350 --incomplete --project torch"
    )]
    List(List),
    /// Show a run's uploads, and what is missing
    #[command(after_help = "Example:\n  onpar run show 412 --project torch")]
    Show {
        run: u64,
        #[command(flatten)]
        remote: Remote,
    },
    /// Split the change in gaps since an earlier run into its parts
    #[command(after_help = "Examples:
  onpar run why 412 --from 380 --project torch
  onpar run why v2.1 --from 2026-01-05 --platform rocm/mi350")]
    Why(Why),
    /// Let an incomplete run count as it is
    #[command(after_help = "Example:
  onpar run accept 412 --reason 'Shard 3 was removed' --project torch")]
    Accept {
        run: u64,
        #[command(flatten)]
        correction: Correction,
    },
    /// Take a wrong upload out of its run
    #[command(
        after_help = "Example:\n  onpar run void --upload 907 --reason 'Wrong job' --project torch"
    )]
    Void {
        /// The upload's number from `onpar run show`, not the run's number
        #[arg(long)]
        upload: u64,
        #[command(flatten)]
        correction: Correction,
    },
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List(command) => command.run(),
            Self::Show { run, remote } => {
                let detail = remote.get(&format!("/runs/{run}"))?;
                remote.output.show_answer(&detail, run_text)
            }
            Self::Why(command) => command.run(),
            Self::Accept { run, correction } => correction.send(&format!("/runs/{run}/accept")),
            Self::Void { upload, correction } => {
                correction.send(&format!("/uploads/{upload}/void"))
            }
        }
    }
}

#[derive(clap::Args)]
pub struct List {
    /// Only this platform
    #[arg(long)]
    platform: Option<Platform>,
    /// Only this series, such as python=3.12
    #[arg(long)]
    series: Option<String>,
    /// Only this commit
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Only incomplete runs
    #[arg(long)]
    incomplete: bool,
    /// At most this many
    #[arg(long, value_name = "N", default_value_t = 50)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Serialize)]
struct RunsQuery {
    platform: Option<Platform>,
    series: Option<String>,
    commit: Option<String>,
    incomplete: bool,
    per_page: u16,
}

impl List {
    fn run(self) -> Result<()> {
        let query = RunsQuery {
            platform: self.platform,
            series: self.series,
            commit: self.commit.as_deref().map(ci::resolve_commit),
            incomplete: self.incomplete,
            per_page: self.limit,
        };
        let page: Answer<Page<RunEntry>> = self.remote.get(&with_query("/runs", query)?)?;

        if page.value.total > usize::from(self.limit) {
            let total = plural(page.value.total, "run");
            eprintln!("Showing the newest {} of {total}", self.limit);
        }
        self.remote
            .output
            .show_answer(&page, |page| table_text(runs_table(&page.items)))
    }
}

fn runs_table(runs: &[RunEntry]) -> Table {
    let mut rows = Vec::new();
    for entry in runs {
        // Only a side that was read from files lacks this, and a server lists none of those.
        let Some(run) = &entry.side.stored else {
            continue;
        };
        rows.push(cells![
            run.run,
            run.platform,
            run.commit,
            run.build,
            cell::timestamp(run.time),
            entry.side.counts.passed,
            cell::list(&entry.side.incomplete_because),
            cell::list(&entry.branches),
        ]);
    }

    let headings = [
        "RUN",
        "PLATFORM",
        "COMMIT",
        "BUILD",
        "TIME",
        "PASSED",
        "INCOMPLETE BECAUSE",
        "BRANCHES",
    ];
    Table::new(headings, rows)
}

/// The flags that `accept` and `void` share.
#[derive(clap::Args)]
pub struct Correction {
    /// Why, for the record
    #[arg(long)]
    reason: Option<String>,
    /// Undo it
    #[arg(long, conflicts_with = "reason")]
    undo: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Correction {
    /// Makes or undoes the correction at `path`, and prints the run as it then is.
    fn send(self, path: &str) -> Result<()> {
        let detail = if self.undo {
            self.remote.delete(path)?
        } else {
            let request = CorrectionReason {
                reason: self.reason,
            };
            self.remote.send_json(Method::PUT, path, &request)?
        };
        self.remote.output.show_answer(&detail, run_text)
    }
}

/// Returns a run's state, what it lacks, and a table of its uploads.
fn run_text(detail: &RunDetail) -> String {
    let entry = &detail.entry;
    let state = match &entry.accepted {
        Some(acceptance) => format!("accepted by {}", acceptance.by),
        None if entry.side.complete => "complete".to_owned(),
        None => "incomplete".to_owned(),
    };

    let mut text = String::new();
    if let Some(run) = &entry.side.stored {
        let commit = short_commit(&run.commit);
        text += &format!(
            "Run {} of {} at {commit} is {state}\n",
            run.run, run.platform
        );
    }

    text += &format!("  Tested at {}\n", cell::timestamp(entry.tested));

    let advice = entry.what_to_do.iter().chain(&entry.unpaired_because);
    for note in entry.side.incomplete_because.iter().chain(advice) {
        text += &format!("  {note}\n");
    }

    format!("{text}\n{}", table_text(uploads_table(&detail.uploads)))
}

fn uploads_table(uploads: &[UploadEntry]) -> Table {
    let headings = [
        "UPLOAD",
        "PARTS",
        "UPLOADED AT",
        "UPLOADED BY",
        "PASSED",
        "FAILED",
        "SKIPPED",
        "VOIDED BY",
        "WARNINGS",
    ];
    let rows = uploads.iter().map(|upload| {
        let receipt = &upload.receipt;
        cells![
            upload.upload,
            first_few(upload.parts.iter().map(part_text), MAX_PARTS_SHOWN),
            cell::timestamp(receipt.uploaded.at),
            receipt.uploaded.by,
            receipt.counts.passed,
            receipt.counts.failed,
            receipt.counts.skipped,
            cell::optional(upload.voided.as_ref().map(|stamp| &stamp.by)),
            cell::list(&receipt.warnings),
        ]
    });
    Table::new(headings, rows)
}

fn part_text(part: &PartEntry) -> String {
    format!("{} (attempt {})", part.slot, part.attempt)
}

#[derive(clap::Args)]
pub struct Why {
    /// A run's id or, on --platform, a release, a commit, a date or a label such as rocm=6.4
    run: String,
    /// The earlier run, named likewise [default: the last complete one before it]
    #[arg(long, value_name = "RUN")]
    from: Option<String>,
    /// The platform of a run that is not named by its id
    #[arg(long)]
    platform: Option<Platform>,
    /// List only the tests of this kind of change, such as newly_failing or fixed
    #[arg(long, value_name = "KIND")]
    change: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Serialize)]
struct MovementQuery {
    to: String,
    from: Option<String>,
    platform: Option<Platform>,
    change: Option<String>,
}

impl Why {
    fn run(self) -> Result<()> {
        let query = MovementQuery {
            to: self.run,
            from: self.from,
            platform: self.platform,
            change: self.change,
        };
        let path = with_query("/movement", query)?;
        let movement = self.remote.get_all_pages(&path, "/tests")?;
        self.remote.output.show_answer(&movement, movement_text)
    }
}

/// Returns both scores, what else changed in between, the kinds of change, and the tests.
fn movement_text(movement: &Movement) -> String {
    let before = score_text(&movement.before);
    let after = score_text(&movement.after);
    let mut text = format!("From {before} to {after}\n");
    for mark in &movement.marks {
        text += &format!("{}\n", mark.text);
    }

    let rows = movement
        .changes
        .iter()
        .map(|count| cells![signed(count.gaps), count.change]);
    let changes = Table::new([">Gaps", "Change"], rows).text();
    let tests = table_text(moved_tests_table(&movement.tests.items));
    format!("{text}\n{changes}\n{tests}")
}

/// Returns a phrase such as "98.00% with 2 gaps at 1f3c9ab".
fn score_text(comparison: &Comparison) -> String {
    let figures = &comparison.total.figures;
    let mut text = format!(
        "{} with {}",
        percent(figures.parity),
        plural(figures.gaps, "gap")
    );
    if let Some(run) = &comparison.target.stored {
        text += &format!(" at {}", short_commit(&run.commit));
    }
    if !comparison.incomplete_because.is_empty() {
        let reasons = comparison.incomplete_because.join(", ");
        text += &format!(" (incomplete: {reasons})");
    }
    text
}

fn moved_tests_table(tests: &[MovedTest]) -> Table {
    let rows = tests.iter().map(|moved| {
        cells![
            cell::api_name(moved.change),
            moved.test.suite,
            moved.test.class,
            moved.test.name,
            moved.after.target,
        ]
    });
    Table::new(["CHANGE", "SUITE", "CLASS", "NAME", "AFTER TARGET"], rows)
}
