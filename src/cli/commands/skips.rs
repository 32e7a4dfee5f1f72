//! `onpar skips`.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use ureq::http::Method;

use super::prune_skips::Prune;
use crate::cli::cell;
use crate::cli::client::{Answer, Multipart, segment, with_query};
use crate::cli::files::{read_rules, read_skip_lists};
use crate::cli::output::{Output, TextOrJson, warn, warn_each};
use crate::cli::remote::Remote;
use crate::formats::skips;
use crate::parity::Platform;
use crate::parity::display::{plural, thousands};
use crate::parity::ledger::skip_lists::{EntryFilter, Listing};
use crate::report::ledger::ListInfo;
use crate::report::table::{Table, cells, shortened};

/// The most characters shown of an entry's reason.
const REASON_WIDTH: usize = 100;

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

impl Command {
    pub fn run(self, today: time::Date) -> Result<()> {
        match self {
            Self::Show(command) => command.run(),
            Self::Push(command) => command.run(),
            Self::Prune(command) => command.run(today),
            Self::List(remote) => remote.print_list("/skip-lists", lists_table),
            Self::Remove { name, remote } => {
                let removed: Answer<ListInfo> = remote.delete(&list_path(&name))?;
                remote
                    .output
                    .show_answer(&removed, |_| format!("Removed {name}"))
            }
        }
    }
}

fn list_path(name: &str) -> String {
    format!("/skip-lists/{}", segment(name))
}

fn lists_table(lists: &[ListInfo]) -> Table {
    let headings = ["NAME", "ENTRY COUNT", "PUSHED AT", "PUSHED BY", "UNMAPPED"];
    let rows = lists.iter().map(|list| {
        cells![
            list.name,
            list.entry_count,
            cell::timestamp(list.pushed.at),
            list.pushed.by,
            cell::list(&list.unmapped),
        ]
    });
    Table::new(headings, rows)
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

/// What `show` prints as JSON.
#[derive(Serialize)]
struct ShownList {
    entries: Vec<Listing>,
    warnings: Vec<String>,
}

impl Show {
    fn run(self) -> Result<()> {
        let rules = read_rules(self.rules.as_deref())?;
        let list = skips::read(&read_skip_lists(&self.paths)?)?;
        // The JSON holds the warnings itself.
        if self.output.format == TextOrJson::Text {
            warn_each(&list.warnings);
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

        let shown = ShownList {
            entries,
            warnings: list.warnings,
        };
        self.output
            .show(&shown, |shown| entries_text(&shown.entries))
    }
}

/// Returns a table of the entries, and a line that counts them.
fn entries_text(entries: &[Listing]) -> String {
    let with_ticket = entries.iter().filter(|entry| !entry.tickets.is_empty());
    let without_reason = entries.iter().filter(|entry| entry.reason.is_empty());
    let total = format!(
        "{}: {} with a ticket, {} without a reason",
        plural(entries.len(), "entry"),
        thousands(with_ticket.count()),
        thousands(without_reason.count())
    );

    if entries.is_empty() {
        return total;
    }
    format!("{}\n{total}", entries_table(entries).text())
}

fn entries_table(entries: &[Listing]) -> Table {
    let has_one_file = entries.iter().all(|entry| entry.file == entries[0].file);

    let mut rows = Vec::new();
    for entry in entries {
        let place = if has_one_file {
            entry.line.to_string()
        } else {
            format!("{}:{}", entry.file, entry.line)
        };
        rows.push(cells![
            place,
            entry.test,
            platforms_text(entry),
            cell::list(&entry.tickets),
            reason_text(entry),
        ]);
    }
    Table::new(["Line", "Test", "On", "Tickets", "Reason"], rows)
}

/// Says where an entry applies.
fn platforms_text(entry: &Listing) -> String {
    let mut text = if entry.on.is_empty() {
        "everywhere".to_owned()
    } else {
        entry.on.join(", ")
    };
    if entry.permanent {
        text += " (unsupported)";
    }
    text
}

fn reason_text(entry: &Listing) -> String {
    let reason = shortened(&entry.reason, REASON_WIDTH);
    match &entry.owner {
        Some(owner) => format!("{reason} [{owner}]"),
        None => reason,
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

#[derive(Serialize)]
struct PushQuery {
    platform: Vec<String>,
    date: Option<String>,
}

impl Push {
    fn run(self) -> Result<()> {
        let payload = Multipart::from_files(&read_skip_lists(&self.paths)?)?;
        let name = self.list_name()?;
        let query = PushQuery {
            platform: self.platform,
            date: self.date,
        };
        let path = with_query(&list_path(&name), query)?;
        let pushed: Answer<ListInfo> = self.remote.call(Method::PUT, &path, &payload)?;

        warn_each(&pushed.value.warnings);
        for word in &pushed.value.unmapped {
            warn(format!(
                "`{word}` matches none of the project's platforms; \
                 map it under [skip_words] in the rules"
            ));
        }
        self.remote.output.show_answer(&pushed, |list| {
            format!("Pushed {name}: {}", plural(list.entry_count, "entry"))
        })
    }

    /// Returns `--name`, or else a valid name that is made from the first path's last part.
    fn list_name(&self) -> Result<String> {
        if let Some(name) = &self.name {
            return Ok(name.clone());
        }

        // A path such as `.` has a last part only once it is absolute.
        let path = std::path::absolute(&self.paths[0])?;
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(file_name.replace(is_forbidden_in_name, "-"))
    }
}

fn is_forbidden_in_name(letter: char) -> bool {
    !letter.is_ascii_alphanumeric() && !"._-".contains(letter)
}
