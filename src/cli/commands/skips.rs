//! `onpar skips`.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::prune_skips::Prune;
use crate::cli::client::{Multipart, segment, with_query};
use crate::cli::files::{read_rules, read_skip_lists};
use crate::cli::output::{Output, TextOrJson, items, plain, warn};
use crate::cli::remote::Remote;
use crate::formats::skips;
use crate::parity::Platform;
use crate::parity::display::{plural, thousands};
use crate::parity::ledger::skip_lists::{EntryFilter, Listing};
use crate::report::table::{Table, cells, shortened};

#[derive(clap::Subcommand)]
pub enum Command {
    Show(Show),
    Push(Push),
    Prune(Box<Prune>),
    /// List a project's skip lists
    #[command(after_help = "Example:\n  onpar skips list --project hip-tests")]
    List(Remote),
    /// Remove a skip list from a project
    #[command(after_help = "Example:\n  onpar skips remove configs --project hip-tests")]
    Remove {
        name: String,
        #[command(flatten)]
        remote: Remote,
    },
}

/// Show what a skip list says; needs no server
#[derive(clap::Args)]
#[command(after_help = "Examples:
  onpar skips show catch/config/configs
  onpar skips show catch/config/configs --platform rocm/gfx1151/windows --ticket none
  onpar skips show skips.txt --format json")]
pub struct Show {
    /// Skip lists, or folders of them
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// Only the entries that apply to this platform
    #[arg(long)]
    platform: Option<Platform>,
    /// A rules file, whose [skip_words] say what the list's words mean
    #[arg(long, value_name = "FILE", requires = "platform")]
    rules: Option<PathBuf>,
    /// Only the entries with this ticket, or `none` for those without one
    #[arg(long, value_name = "ID")]
    ticket: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Entries {
    entries: Vec<Listing>,
    warnings: Vec<String>,
}

impl Command {
    pub fn run(self, today: time::Date) -> Result<()> {
        match self {
            Self::Show(command) => command.run(),
            Self::Prune(command) => command.run(today),
            Self::Push(command) => command.run(),
            Self::List(remote) => remote.print_list(
                "/skip-lists",
                &["name", "entry_count", "pushed.at", "pushed.by", "unmapped"],
            ),
            Self::Remove { name, remote } => {
                let removed = remote.delete(&format!("/skip-lists/{}", segment(&name)))?;
                remote.output.show(&removed, |_| format!("Removed {name}"))
            }
        }
    }
}

/// Give a project a skip list, or replace the one of the same name
#[derive(clap::Args)]
#[command(after_help = "Example:\n  onpar skips push catch/config/configs --project hip-tests")]
pub struct Push {
    /// The list's files, or a folder of them
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// The list's name [default: the first path's]
    #[arg(long)]
    name: Option<String>,
    /// Apply the list only to platforms that match this glob; may be repeated
    #[arg(long)]
    platform: Vec<String>,
    /// The date of this revision of the list [default: today]
    #[arg(long, value_name = "YYYY-MM-DD")]
    date: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

impl Push {
    fn run(self) -> Result<()> {
        let form = Multipart::of(&read_skip_lists(&self.paths)?)?;
        let first = std::path::absolute(&self.paths[0])?
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let is_forbidden =
            |letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter);
        let name = self
            .name
            .unwrap_or_else(|| first.replace(is_forbidden, "-"));
        let query = (("platform", self.platform), ("date", self.date));
        let path = with_query(&format!("/skip-lists/{}", segment(&name)), query)?;
        let pushed = self.remote.call("PUT", &path, form)?;
        items(&pushed["warnings"]).map(plain).for_each(warn);
        for word in items(&pushed["unmapped"]).map(plain) {
            warn(format!(
                "`{word}` matches none of the project's platforms; map it under [skip_words] in the rules"
            ));
        }
        let entries = plural(pushed["entry_count"].as_u64().unwrap_or_default(), "entry");
        self.remote
            .output
            .show(&pushed, |_| format!("Pushed {name}: {entries}"))
    }
}

impl Show {
    fn run(self) -> Result<()> {
        let rules = read_rules(self.rules.as_deref())?;
        let list = skips::read(&read_skip_lists(&self.paths)?)?;
        if self.output.format == TextOrJson::Text {
            list.warnings.iter().for_each(warn);
        }
        let filter = EntryFilter {
            platform: self.platform,
            ticket: self.ticket,
        };
        let entries = list
            .entries
            .iter()
            .filter(|entry| filter.matches(entry, &rules))
            .map(Listing::from)
            .collect();
        self.output.show(
            &Entries {
                entries,
                warnings: list.warnings,
            },
            entries_text,
        )
    }
}

fn entries_text(Entries { entries, .. }: &Entries) -> String {
    let has_one_file = entries.windows(2).all(|pair| pair[0].file == pair[1].file);
    let row = |entry: &Listing| {
        let place = if has_one_file {
            entry.line.to_string()
        } else {
            format!("{}:{}", entry.file, entry.line)
        };
        let on = if entry.on.is_empty() {
            "everywhere".to_owned()
        } else {
            entry.on.join(", ")
        };
        let on = if entry.permanent {
            format!("{on} (unsupported)")
        } else {
            on
        };
        let owner = entry
            .owner
            .as_ref()
            .map(|owner| format!(" [{owner}]"))
            .unwrap_or_default();
        cells![
            place,
            entry.test,
            on,
            entry.tickets.join(", "),
            shortened(&entry.reason, 100) + &owner
        ]
    };
    let count =
        |has: fn(&Listing) -> bool| thousands(entries.iter().filter(|entry| has(entry)).count());
    let total = format!(
        "{}: {} with a ticket, {} without a reason",
        plural(entries.len(), "entry"),
        count(|entry| !entry.tickets.is_empty()),
        count(|entry| entry.reason.is_empty())
    );
    let table = Table::new(
        ["Line", "Test", "On", "Tickets", "Reason"],
        entries.iter().map(row),
    );
    if table.is_empty() {
        total
    } else {
        format!("{}\n{total}", table.text())
    }
}
