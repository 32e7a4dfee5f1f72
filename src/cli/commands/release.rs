//! `onpar release`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ureq::http::Method;

use crate::cli::client::{Answer, segment, with_query};
use crate::cli::files::cannot_write;
use crate::cli::output::{print, warn_each};
use crate::cli::remote::Remote;
use crate::cli::{cell, ci};
use crate::parity::display::{percent, points, thousands};
use crate::parity::{Platform, RunId};
use crate::report::releases::{
    NewRelease, Release, ReleaseComparison, ReleaseInfo, ReleaseSummary, Supersession,
};
use crate::report::table::{Table, cells, one_line};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Freeze each platform's runs, rules, reasons and scores at a permanent address
    #[command(
        after_help = "Example:\n  onpar release create v2.9 --commit 1f3c9ab --project torch"
    )]
    Create(Create),
    /// List the releases
    #[command(after_help = "Example:\n  onpar release list --project torch")]
    List(Remote),
    /// Print Markdown to paste into release notes
    #[command(after_help = "Example:\n  onpar release notes v2.9 --project torch >> notes.md")]
    Notes(Notes),
    /// Write the release as one self-contained HTML file
    #[command(after_help = "Example:\n  onpar release export v2.9 --project torch -o parity.html")]
    Export(Export),
    /// Show what changed from one release to another
    #[command(after_help = "Example:\n  onpar release compare v2.8 v2.9 --project torch")]
    Compare(Compare),
    /// Mark a mistaken release; its numbers stay as they are
    #[command(after_help = "Example:
  onpar release supersede v2.9 --successor v2.9.1 --reason 'Wrong commit'")]
    Supersede(Supersede),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Create(command) => command.run(),
            Self::List(remote) => remote.print_list("/releases", releases_table),
            Self::Notes(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Compare(command) => command.run(),
            Self::Supersede(command) => command.run(),
        }
    }
}

/// Returns the API's path of something that belongs to a release.
fn release_path(name: &str, resource: &str) -> String {
    format!("/releases/{}/{resource}", segment(name))
}

fn releases_table(releases: &[ReleaseSummary]) -> Table {
    let headings = [
        "NAME",
        "COMMIT",
        "CREATED AT",
        "CREATED BY",
        "SUPERSEDED AT",
    ];
    let rows = releases.iter().map(|release| {
        let superseded_at = release.superseded.as_ref().map(|mark| mark.stamp.at);
        cells![
            release.name,
            release.head.commit,
            cell::timestamp(release.head.created.at),
            release.head.created.by,
            cell::optional(superseded_at.map(cell::timestamp)),
        ]
    });
    Table::new(headings, rows)
}

#[derive(clap::Args)]
pub struct Create {
    name: String,
    /// The released commit [default: from the CI or git]
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Only this platform; may be repeated
    #[arg(long)]
    platform: Vec<Platform>,
    /// Only this target run; may be repeated, and combined with --platform
    #[arg(long, value_name = "ID")]
    run: Vec<RunId>,
    /// Accept runs whose baseline ran another commit
    #[arg(long)]
    allow_unaligned: bool,
    /// Measure changes against this release [default: the latest one that this descends from]
    #[arg(long, value_name = "NAME")]
    previous: Option<String>,
    /// Mark this mistaken release as superseded by the new one, which is then not measured against
    /// it
    #[arg(long, value_name = "NAME")]
    supersedes: Option<String>,
    /// Print the notes that the release would have, and freeze nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Create {
    fn run(self) -> Result<()> {
        let (commit, _) = ci::detect(self.commit.as_deref())?;
        let request = NewRelease {
            name: self.name,
            commit,
            platforms: self.platform,
            runs: self.run,
            allow_unaligned: self.allow_unaligned,
            previous: self.previous,
            supersedes: self.supersedes,
            dry_run: self.dry_run,
        };
        let created: Answer<ReleaseInfo> =
            self.remote.send_json(Method::POST, "/releases", &request)?;

        let release = &created.value.release;
        describe_on_stderr(release);
        if self.dry_run {
            let notes = release.notes(None, None).markdown();
            return self.remote.output.show_answer(&created, |_| notes);
        }

        let server_url = self.remote.server.url();
        let url = format!(
            "{server_url}/p/{}/releases/{}",
            release.project, release.name
        );
        self.remote.output.show_answer(&created, |_| url)
    }
}

/// Tells the user what a new release holds. Standard output is left to its URL.
fn describe_on_stderr(release: &Release) {
    warn_each(release.caveats());
    for entry in release.entries() {
        let name = one_line(&entry.name.to_string());
        let parity = percent(entry.comparison.total.figures.parity);
        eprintln!("{name}: {parity}");
    }
    match &release.previous {
        Some(previous) => eprintln!("Previous release: {previous}"),
        None => eprintln!("Previous release: none that it descends from; --previous names one"),
    }
}

#[derive(clap::Args)]
pub struct Notes {
    name: String,
    #[command(flatten)]
    remote: Remote<()>,
}

impl Notes {
    fn run(self) -> Result<()> {
        let path = release_path(&self.name, "notes.md");
        print(&self.remote.get_text(&path)?)
    }
}

#[derive(clap::Args)]
pub struct Export {
    name: String,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    remote: Remote<()>,
}

impl Export {
    fn run(self) -> Result<()> {
        let path = release_path(&self.name, "export.html");
        let html = self.remote.get_text(&path)?;
        match &self.output {
            Some(file) => std::fs::write(file, html).with_context(cannot_write(file)),
            None => print(&html),
        }
    }
}

#[derive(clap::Args)]
pub struct Compare {
    from: String,
    to: String,
    #[command(flatten)]
    remote: Remote,
}

impl Compare {
    fn run(self) -> Result<()> {
        let path = with_query(&release_path(&self.to, "compare"), [("from", self.from)])?;
        let comparison = self.remote.get(&path)?;
        self.remote.output.show_answer(&comparison, comparison_text)
    }
}

/// Returns a table of each platform's change, and below it what a reader of the table should know.
fn comparison_text(comparison: &ReleaseComparison) -> String {
    let mut rows = Vec::new();
    let mut notes = Vec::new();
    for (name, progress) in &comparison.rows() {
        rows.push(cells![
            name,
            percent(progress.before.figures.parity),
            percent(progress.after.figures.parity),
            points(progress.change()),
            thousands(progress.tests_fixed()),
            thousands(progress.gaps_opened()),
        ]);
        notes.extend(progress.caveats(name));
    }
    for (release, names) in comparison.only_in() {
        notes.push(format!("Only in {release}: {names}"));
    }

    let from = format!(">{}", comparison.from);
    let to = format!(">{}", comparison.to);
    let headings = ["Platform", &from, &to, ">Change", ">Fixed", ">New gaps"];
    let mut text = Table::new(headings, rows).text();
    for note in notes {
        text += &one_line(&note);
        text.push('\n');
    }
    text
}

#[derive(clap::Args)]
pub struct Supersede {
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
}

impl Supersede {
    fn run(self) -> Result<()> {
        let path = release_path(&self.name, "supersede");
        let release: Answer<ReleaseInfo> = if self.undo {
            self.remote.delete(&path)?
        } else {
            let request = Supersession {
                successor: self.successor,
                reason: self.reason,
            };
            self.remote.send_json(Method::PUT, &path, &request)?
        };

        let state = if self.undo {
            "no longer marked"
        } else {
            "marked"
        };
        let text = format!("{} is {state} as superseded", self.name);
        self.remote.output.show_answer(&release, |_| text)
    }
}
