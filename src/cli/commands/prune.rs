//! `onpar prune`.

use anyhow::Result;
use indicatif::HumanBytes;
use ureq::http::Method;

use crate::cli::remote::Remote;
use crate::parity::display::plural;
use crate::report::projects::{PruneRequest, Pruned};

/// Delete old runs' results; releases, trend points and gap ages stay. Needs the admin token
#[derive(clap::Args)]
#[command(after_help = "Example:
  onpar prune --project torch --older-than 30 --branch 'pr/*' --dry-run")]
pub struct Prune {
    /// Only runs whose commit is older than this
    #[arg(long, value_name = "DAYS")]
    older_than: u16,
    /// Only runs of branches that match this glob, with pr/N for a pull request; may be repeated
    #[arg(long)]
    branch: Vec<String>,
    /// Only report what would be deleted
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Prune {
    pub fn run(mut self) -> Result<()> {
        self.remote.server.prefers_admin = true;
        let request = PruneRequest {
            older_than: self.older_than,
            branches: self.branch,
            dry_run: self.dry_run,
        };
        let pruned = self.remote.send_json(Method::POST, "/prune", &request)?;
        self.remote.output.show_answer(&pruned, pruned_text)
    }
}

fn pruned_text(pruned: &Pruned) -> String {
    let verb = if pruned.dry_run {
        "Would delete"
    } else {
        "Deleted"
    };
    let runs = plural(pruned.runs.len(), "run");
    let size = HumanBytes(pruned.bytes.try_into().unwrap_or_default());
    let mut text = format!("{verb} the results of {runs} ({size})");

    if pruned.messages > 0 {
        let messages = plural(pruned.messages, "message");
        text += &format!(" and {messages} that nothing refers to");
    }

    let spared = plural(pruned.spared.len(), "run");
    format!("{text}, keeping {spared} still in use")
}
