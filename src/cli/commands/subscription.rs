//! `onpar subscription`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::cli::output::{items, json_table, plain};
use crate::cli::remote::Remote;
use crate::report::events::{Channel, EventType};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add one; a webhook's secret is printed once
    #[command(after_help = "Examples:
  onpar subscription add slack \"$SLACK_WEBHOOK_URL\" --events regression,silent --project torch
  onpar subscription add email math@example.com --where owner:math-libs --project torch")]
    Add {
        kind: Channel,
        /// A URL, or email addresses with commas between
        to: String,
        /// Only these types of event
        #[arg(long, value_delimiter = ',', value_name = "TYPES")]
        events: Vec<EventType>,
        /// Only platforms that match this glob; may be repeated
        #[arg(long)]
        platform: Vec<String>,
        /// Only the tests for which this query holds
        #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
        r#where: Option<String>,
        #[command(flatten)]
        remote: Remote,
    },
    /// List them, with their last deliveries
    #[command(after_help = "Example:\n  onpar subscription list --project torch")]
    List(Remote),
    /// Send a test message now
    #[command(after_help = "Example:\n  onpar subscription test 1 --project torch")]
    Test {
        id: u64,
        #[command(flatten)]
        remote: Remote,
    },
    /// Remove one
    #[command(after_help = "Example:\n  onpar subscription remove 1 --project torch")]
    Remove {
        id: u64,
        #[command(flatten)]
        remote: Remote,
    },
}

impl Command {
    pub fn run(mut self) -> Result<()> {
        let (Self::Add { remote, .. }
        | Self::List(remote)
        | Self::Test { remote, .. }
        | Self::Remove { remote, .. }) = &mut self;
        remote.server.prefers_admin = true;
        match self {
            Self::Add {
                kind,
                to,
                events,
                platform,
                r#where,
                remote,
            } => {
                let new = json!({ "kind": kind, "to": to, "events": events, "platforms": platform, "where": r#where });
                remote
                    .output
                    .show(&remote.send_json("POST", "/subscriptions", new)?, |added| {
                        let secret = added["secret"]
                            .as_str()
                            .map(|secret| format!("\nIts secret, shown this once: {secret}"));
                        format!(
                            "Added subscription {}{}",
                            added["subscription"],
                            secret.unwrap_or_default()
                        )
                    })
            }
            Self::List(remote) => remote
                .output
                .show(&remote.get_all_pages("/subscriptions", "")?, list_text),
            Self::Test { id, remote } => {
                let tried =
                    remote.send_json("POST", &format!("/subscriptions/{id}/test"), json!({}))?;
                let error = &tried["deliveries"][0]["error"];
                ensure!(
                    error.is_null(),
                    "the test was not delivered: {}",
                    plain(error)
                );
                remote
                    .output
                    .show(&tried, |_| format!("Delivered to {}", plain(&tried["to"])))
            }
            Self::Remove { id, remote } => remote
                .output
                .show(&remote.delete(&format!("/subscriptions/{id}"))?, |_| {
                    format!("Removed subscription {id}")
                }),
        }
    }
}

fn list_text(list: &Value) -> String {
    let deliveries = |one: &Value| {
        let table = json_table(
            &one["deliveries"],
            &["tried_at", "state", "attempts", "title", "error"],
        );
        format!(
            "\nThe last deliveries of {}\n{table}\n",
            one["subscription"]
        )
    };
    let tried = items(&list["items"]).filter(|one| one["deliveries"][0].is_object());
    json_table(
        &list["items"],
        &["subscription", "kind", "to", "events", "platforms", "where"],
    ) + &tried.map(deliveries).collect::<String>()
}
