//! `onpar run` and `onpar summary`.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::ci;
use crate::cli::client::with_query;
use crate::cli::output::{items, json_table, plain, print};
use crate::cli::remote::Remote;
use crate::parity::display::{first_few, percent, plural, short_commit, signed};
use crate::parity::{Platform, Slot};
use crate::report::movement::Movement;
use crate::report::releases::ChangeCount;
use crate::report::table::{Table, cells};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the newest runs
    #[command(
        after_help = "Example:\n  onpar run list --platform rocm/mi350 --incomplete --project torch"
    )]
    List {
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
        #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=1000))]
        limit: u16,
        #[command(flatten)]
        remote: Remote,
    },
    /// Show a run's uploads, and what is missing
    #[command(after_help = "Example:\n  onpar run show 412 --project torch")]
    Show {
        run: u64,
        #[command(flatten)]
        remote: Remote,
    },
    /// Split the change in gaps since an earlier run into its parts
    #[command(
        after_help = "Examples:\n  onpar run why 412 --from 380 --project torch\n  onpar run why v2.1 --from 2026-01-05 --platform rocm/mi350"
    )]
    Why {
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
    },
    /// Let an incomplete run count as it is
    #[command(
        after_help = "Example:\n  onpar run accept 412 --reason 'Shard 3 was removed' --project torch"
    )]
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
    fn send(self, path: &str) -> Result<()> {
        let Self {
            reason,
            undo,
            remote,
        } = self;
        let run = if undo {
            remote.delete(path)
        } else {
            remote.send_json("PUT", path, json!({ "reason": reason }))
        }?;
        remote.output.show(&run, run_text)
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List {
                platform,
                series,
                commit,
                incomplete,
                limit,
                remote,
            } => {
                let commit = commit.as_deref().map(ci::resolve_commit);
                let query = (
                    ("platform", platform),
                    ("series", series),
                    ("commit", commit),
                    ("incomplete", incomplete),
                    ("per_page", limit),
                );
                let page = remote.get(&with_query("/runs", query)?)?;
                if let Some(total) = page["total"].as_u64().filter(|total| *total > limit.into()) {
                    eprintln!("Showing the newest {limit} of {}", plural(total, "run"));
                }
                let keys = [
                    "run",
                    "platform",
                    "commit",
                    "build",
                    "time",
                    "counts.passed",
                    "incomplete_because",
                    "branches",
                ];
                remote
                    .output
                    .show(&page, |page| json_table(&page["items"], &keys))
            }
            Self::Show { run, remote } => remote
                .output
                .show(&remote.get(&format!("/runs/{run}"))?, run_text),
            Self::Why {
                run,
                from,
                platform,
                change,
                remote,
            } => {
                let path = with_query(
                    "/movement",
                    (
                        ("to", run),
                        ("from", from),
                        ("platform", platform),
                        ("change", change),
                    ),
                )?;
                let movement = remote.get_all_pages(&path, "/tests")?;
                let mut as_one_page = movement.clone();
                as_one_page["tests"]["page"] = 1.into();
                as_one_page["tests"]["per_page"] = movement["tests"]["total"].clone();
                let changes = Movement::deserialize(as_one_page)?.changes;
                remote
                    .output
                    .show(&movement, |movement| movement_text(movement, &changes))
            }
            Self::Accept { run, correction } => correction.send(&format!("/runs/{run}/accept")),
            Self::Void { upload, correction } => {
                correction.send(&format!("/uploads/{upload}/void"))
            }
        }
    }
}

fn run_text(run: &Value) -> String {
    let state = match run["accepted"]["by"].as_str() {
        Some(editor) => &format!("accepted by {editor}"),
        None if run["complete"] == true => "complete",
        None => "incomplete",
    };
    let advice = ["what_to_do", "unpaired_because"]
        .map(|key| &run[key])
        .into_iter()
        .filter(|text| text.is_string());
    let missing: String = items(&run["incomplete_because"])
        .chain(advice)
        .map(|reason| format!("  {}\n", plain(reason)))
        .collect();
    let commit = plain(&run["commit"]);
    let heading = format!(
        "Run {} of {} at {} is {state}",
        run["run"],
        plain(&run["platform"]),
        short_commit(&commit)
    );
    format!(
        "{heading}\n{missing}\n{}",
        uploads_text(run["uploads"].clone())
    )
}

fn uploads_text(mut uploads: Value) -> String {
    let part_text = |part: &Value| {
        Some(format!(
            "{} (attempt {})",
            Slot::deserialize(part).ok()?,
            part["attempt"]
        ))
    };
    for upload in uploads.as_array_mut().into_iter().flatten() {
        upload["parts"] = first_few(items(&upload["parts"]).filter_map(part_text), 3).into();
    }
    let counts = ["counts.passed", "counts.failed", "counts.skipped"];
    let keys = [
        &["upload", "parts", "uploaded.at", "uploaded.by"][..],
        &counts,
        &["voided.by", "warnings"],
    ]
    .concat();
    json_table(&uploads, &keys)
}

fn movement_text(movement: &Value, changes: &[ChangeCount]) -> String {
    let side = |when: &str| {
        let commit = plain(&movement[when]["target"]["commit"]);
        let total = &movement[when]["total"];
        let gaps = plural(total["gaps"].as_u64().unwrap_or_default(), "gap");
        let missing = plain(&movement[when]["incomplete_because"]);
        let missing = if missing.is_empty() {
            missing
        } else {
            format!(" (incomplete: {missing})")
        };
        format!(
            "{} with {gaps} at {}{missing}",
            percent(total["parity"].as_f64()),
            short_commit(&commit)
        )
    };
    let rows = changes
        .iter()
        .map(|part| cells![signed(part.gaps), part.change]);
    let parts = Table::new([">Gaps", "Change"], rows).text();
    let tests = json_table(
        &movement["tests"]["items"],
        &["change", "suite", "class", "name", "after.target"],
    );
    let marks: String = items(&movement["marks"])
        .map(|mark| format!("{}\n", plain(&mark["text"])))
        .collect();
    format!(
        "From {} to {}\n{marks}\n{parts}\n{tests}",
        side("before"),
        side("after")
    )
}

/// Print a project's platforms side by side, as Markdown for a CI summary
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  onpar summary --project torch --commit 1f3c9ab >> \"$GITHUB_STEP_SUMMARY\""
)]
pub struct Summary {
    /// The commit to show [default: each platform's newest run]
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Only this platform; may be repeated
    #[arg(long)]
    platform: Vec<Platform>,
    /// Only this series, such as python=3.12
    #[arg(long)]
    series: Option<String>,
    /// Add the ROCm scripts' Agree and Disagree to the summary; they leave out failures
    #[arg(long)]
    rocm_figures: bool,
    #[command(flatten)]
    remote: Remote<()>,
}

impl Summary {
    pub fn run(self) -> Result<()> {
        let commit = self.commit.as_deref().map(ci::resolve_commit);
        let query = (
            ("platform", self.platform),
            ("series", self.series),
            ("commit", commit),
            ("rocm_figures", self.rocm_figures.then_some(true)),
        );
        print(&self.remote.get_text(&with_query("/summary.md", query)?)?)
    }
}
