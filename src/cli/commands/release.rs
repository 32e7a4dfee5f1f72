//! `onpar release`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use crate::cli::ci;
use crate::cli::client::{segment, with_query};
use crate::cli::output::{print, warn};
use crate::cli::remote::Remote;
use crate::parity::Platform;
use crate::parity::display::{percent, points, thousands};
use crate::report::releases::{Release, ReleaseComparison};
use crate::report::table::{Table, cells, one_line};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Freeze each platform's runs, rules, reasons and scores at a permanent address
    #[command(
        after_help = "Example:\n  onpar release create v2.9 --commit 1f3c9ab --project torch"
    )]
    Create {
        name: String,
        /// The released commit [default: from the CI or git]
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
        /// Only this platform; may be repeated
        #[arg(long)]
        platform: Vec<Platform>,
        /// Only this target run; may be repeated, and combined with --platform
        #[arg(long, value_name = "ID")]
        run: Vec<crate::parity::RunId>,
        /// Accept runs whose baseline ran another commit
        #[arg(long)]
        allow_unaligned: bool,
        /// Measure changes against this release [default: the last earlier one of its branch, else of the default branch]
        #[arg(long, value_name = "NAME")]
        previous: Option<String>,
        /// Mark this mistaken release as superseded by the new one, which is then not measured against it
        #[arg(long, value_name = "NAME")]
        supersedes: Option<String>,
        #[command(flatten)]
        remote: Remote,
    },
    /// List the releases
    #[command(after_help = "Example:\n  onpar release list --project torch")]
    List(Remote),
    /// Print Markdown to paste into release notes
    #[command(after_help = "Example:\n  onpar release notes v2.9 --project torch >> notes.md")]
    Notes {
        name: String,
        #[command(flatten)]
        remote: Remote<()>,
    },
    /// Write the release as one self-contained HTML file
    #[command(after_help = "Example:\n  onpar release export v2.9 --project torch -o parity.html")]
    Export {
        name: String,
        /// The file to write [default: standard output]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        remote: Remote<()>,
    },
    /// Show what changed from one release to another
    #[command(after_help = "Example:\n  onpar release compare v2.8 v2.9 --project torch")]
    Compare {
        from: String,
        to: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// Mark a mistaken release; its numbers stay as they are
    #[command(
        after_help = "Example:\n  onpar release supersede v2.9 --successor v2.9.1 --reason 'Wrong commit'"
    )]
    Supersede {
        name: String,
        /// The release to read instead
        #[arg(long, value_name = "NAME")]
        successor: Option<String>,
        /// What was wrong
        #[arg(long)]
        reason: Option<String>,
        /// Remove the mark
        #[arg(long, conflicts_with_all = ["successor", "reason"])]
        undo: bool,
        #[command(flatten)]
        remote: Remote,
    },
}

fn path(name: &str, rest: &str) -> String {
    format!("/releases/{}{rest}", segment(name))
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Create {
                name,
                commit,
                platform,
                run,
                allow_unaligned,
                previous,
                supersedes,
                remote,
            } => {
                let (commit, _) = ci::detect(commit.as_deref())?;
                let mut request = json!({ "name": name, "commit": commit, "platforms": platform, "runs": run, "allow_unaligned": allow_unaligned });
                // Older servers refuse keys that they do not know.
                for (key, release) in [("previous", previous), ("supersedes", supersedes)] {
                    if let Some(release) = release {
                        request[key] = release.into();
                    }
                }
                let response = remote.send_json("POST", "/releases", request)?;
                let release: Release = serde_json::from_value(response.clone())?;
                release.caveats().into_iter().for_each(warn);
                for entry in release.entries() {
                    eprintln!(
                        "{}: {}",
                        one_line(&entry.name.to_string()),
                        percent(entry.comparison.total.figures.parity)
                    );
                }
                eprintln!(
                    "Previous release: {}",
                    release.previous.as_deref().unwrap_or("none")
                );
                let url = format!(
                    "{}/p/{}/releases/{name}",
                    remote.server.url(),
                    release.project
                );
                remote.output.show(&response, |_| url)
            }
            Self::List(remote) => remote.print_list(
                "/releases",
                &[
                    "name",
                    "commit",
                    "created.at",
                    "created.by",
                    "superseded.at",
                ],
            ),
            Self::Notes { name, remote } => print(&remote.get_text(&path(&name, "/notes.md"))?),
            Self::Export {
                name,
                output,
                remote,
            } => {
                let page = remote.get_text(&path(&name, "/export.html"))?;
                let Some(file) = output else {
                    return print(&page);
                };
                std::fs::write(&file, page)
                    .with_context(|| format!("cannot write {}", file.display()))
            }
            Self::Compare { from, to, remote } => {
                let response =
                    remote.get(&with_query(&path(&to, "/compare"), [("from", from)])?)?;
                let comparison = serde_json::from_value(response.clone())?;
                remote
                    .output
                    .show(&response, |_| progress_text(&comparison))
            }
            Self::Supersede {
                name,
                successor,
                reason,
                undo,
                remote,
            } => {
                let path = path(&name, "/supersede");
                let request = json!({ "successor": successor, "reason": reason });
                let response = if undo {
                    remote.delete(&path)
                } else {
                    remote.send_json("PUT", &path, request)
                }?;
                let state = if undo { "no longer marked" } else { "marked" };
                remote
                    .output
                    .show(&response, |_| format!("{name} is {state} as superseded"))
            }
        }
    }
}

fn progress_text(comparison: &ReleaseComparison) -> String {
    let rows = comparison.rows();
    let table = rows.iter().map(|(name, progress)| {
        let [before, after] =
            [&progress.before, &progress.after].map(|score| percent(score.figures.parity));
        let [fixed, opened] = [progress.tests_fixed(), progress.gaps_opened()].map(thousands);
        cells![
            name,
            before,
            after,
            points(progress.change()),
            fixed,
            opened
        ]
    });
    let [from, to] = [&comparison.from, &comparison.to].map(|name| format!(">{name}"));
    let table = Table::new(
        ["Platform", &from, &to, ">Change", ">Fixed", ">New gaps"],
        table,
    );
    let caveats = rows
        .iter()
        .flat_map(|(name, progress)| progress.caveats(name));
    let only_in = comparison
        .only_in()
        .into_iter()
        .map(|(release, names)| format!("Only in {release}: {names}"));
    table.text()
        + &caveats
            .chain(only_in)
            .map(|line| one_line(&line) + "\n")
            .collect::<String>()
}
