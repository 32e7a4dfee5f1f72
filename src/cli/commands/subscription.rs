//! `onpar subscription`.

use anyhow::{Result, bail};
use serde::de::IgnoredAny;
use ureq::http::Method;

use crate::cli::cell;
use crate::cli::client::Answer;
use crate::cli::output::{table_text, warn, warn_each};
use crate::cli::remote::Remote;
use crate::report::Page;
use crate::report::events::{Channel, Delivery, EventType};
use crate::report::subscriptions::{NewSubscription, Subscription};
use crate::report::table::{Table, cells};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add one; a webhook's secret is printed once
    #[command(after_help = "Examples:
  onpar subscription add slack \"$SLACK_WEBHOOK_URL\" --events regression,silent --project torch
  onpar subscription add email math@example.com --where owner:math-libs --project torch")]
    Add(Add),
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
        self.remote_mut().server.prefers_admin = true;
        match self {
            Self::Add(command) => command.run(),
            Self::List(remote) => list(&remote),
            Self::Test { id, remote } => send_test(&remote, id),
            Self::Remove { id, remote } => remove(&remote, id),
        }
    }

    fn remote_mut(&mut self) -> &mut Remote {
        match self {
            Self::Add(command) => &mut command.remote,
            Self::List(remote) | Self::Test { remote, .. } | Self::Remove { remote, .. } => remote,
        }
    }
}

#[derive(clap::Args)]
pub struct Add {
    kind: Channel,
    /// A URL, or email addresses with commas between
    to: String,
    /// Only these types of event
    #[arg(long, value_delimiter = ',', value_name = "TYPES")]
    events: Vec<EventType>,
    /// Only this platform, backend or glob; may be repeated
    #[arg(long)]
    platform: Vec<String>,
    /// Only the tests for which this query holds
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    r#where: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

impl Add {
    fn run(self) -> Result<()> {
        let request = NewSubscription {
            kind: self.kind,
            to: self.to,
            events: self.events,
            platforms: self.platform,
            r#where: self.r#where,
        };
        let added: Answer<Subscription> =
            self.remote
                .send_json(Method::POST, "/subscriptions", &request)?;
        warn_each(&added.value.warnings);
        self.remote.output.show_answer(&added, added_text)
    }
}

fn added_text(added: &Subscription) -> String {
    let mut text = format!("Added subscription {}", added.subscription);
    if let Some(secret) = &added.secret {
        text += &format!("\nIts secret, shown this once: {secret}");
    }
    text
}

fn send_test(remote: &Remote, id: u64) -> Result<()> {
    let tested: Answer<Subscription> = remote.post(&format!("/subscriptions/{id}/test"))?;

    // The test is the newest delivery.
    if let Some(delivery) = tested.value.deliveries.first()
        && let Some(error) = &delivery.error
    {
        bail!("the test was not delivered: {error}");
    }
    remote.output.show_answer(&tested, |subscription| {
        format!("Delivered to {}", subscription.to)
    })
}

fn remove(remote: &Remote, id: u64) -> Result<()> {
    let removed: Answer<IgnoredAny> = remote.delete(&format!("/subscriptions/{id}"))?;
    remote
        .output
        .show_answer(&removed, |_| format!("Removed subscription {id}"))
}

fn list(remote: &Remote) -> Result<()> {
    let list: Answer<Page<Subscription>> = remote.get_list("/subscriptions")?;
    for subscription in &list.value.items {
        for warning in &subscription.warnings {
            let id = subscription.subscription;
            warn(format!("in subscription {id}, {warning}"));
        }
    }
    remote
        .output
        .show_answer(&list, |list| list_text(&list.items))
}

/// Returns a table of the subscriptions, and then one of each subscription's deliveries.
fn list_text(subscriptions: &[Subscription]) -> String {
    let mut text = table_text(subscriptions_table(subscriptions));
    for subscription in subscriptions {
        if !subscription.deliveries.is_empty() {
            text += &format!(
                "\nThe last deliveries of {}\n{}\n",
                subscription.subscription,
                table_text(deliveries_table(&subscription.deliveries))
            );
        }
    }
    text
}

fn subscriptions_table(subscriptions: &[Subscription]) -> Table {
    let headings = ["SUBSCRIPTION", "KIND", "TO", "EVENTS", "PLATFORMS", "WHERE"];
    let rows = subscriptions.iter().map(|subscription| {
        cells![
            subscription.subscription,
            subscription.kind,
            subscription.to,
            cell::list(&subscription.events),
            cell::list(&subscription.platforms),
            cell::optional(subscription.r#where.as_ref()),
        ]
    });
    Table::new(headings, rows)
}

fn deliveries_table(deliveries: &[Delivery]) -> Table {
    let headings = ["TRIED AT", "STATE", "ATTEMPTS", "TITLE", "ERROR"];
    let rows = deliveries.iter().map(|delivery| {
        cells![
            cell::optional(delivery.tried_at.map(cell::timestamp)),
            delivery.state,
            delivery.attempts,
            delivery.title,
            cell::optional(delivery.error.as_ref()),
        ]
    });
    Table::new(headings, rows)
}
