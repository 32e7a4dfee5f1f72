//! Events and subscriptions, and the messages that announce events.

use clap::ValueEnum;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::Display;
use time::OffsetDateTime;
use utoipa::ToSchema;

use super::table::{one_line, shortened};
use crate::parity::display::{first_few, plural};
use crate::parity::{Platform, Stamp, UploadId};

/// How many events a message describes in full.
const EVENTS_IN_FULL: usize = 4;
/// How many further events it lists by their titles.
const EVENTS_BY_TITLE: usize = 15;
/// How many characters a subject, or a title in a list, has at most.
const TITLE_CHARS: usize = 150;
/// Slack refuses a section with over 3,000 characters.
const SLACK_SECTION_CHARS: usize = 2900;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, ValueEnum, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum EventType {
    Regression,
    Recovery,
    HeldBack,
    Silent,
    Expiring,
    Release,
    Report,
    /// Sent only to try a subscription.
    #[value(skip)]
    Test,
    /// Sent only to those who got an event that no longer holds.
    #[value(skip)]
    Withdrawal,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, ValueEnum, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Channel {
    Webhook,
    Slack,
    Email,
}

/// Something that happened in a project.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub kind: EventType,
    pub time: OffsetDateTime,
    pub platforms: Vec<Platform>,
    pub title: String,
    pub details: Vec<String>,
    /// The path of its page, relative to the project's page.
    pub path: String,
    /// A JSON object with the facts that are particular to its type.
    pub data: Value,
    /// The uploads that a regression or a recovery was made from, in order.
    pub uploads: Vec<UploadId>,
    pub withdrawn: Option<Withdrawn>,
}

/// The mark of an event that no longer holds.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Withdrawn {
    #[serde(with = "time::serde::rfc3339")]
    pub at: OffsetDateTime,
    pub because: String,
    /// The event that says what holds instead. Null if there is nothing to say.
    pub replaced_by: Option<i64>,
}

/// A webhook's body.
#[derive(Serialize, ToSchema)]
pub struct EventBody {
    pub event: i64,
    pub r#type: EventType,
    #[serde(with = "time::serde::rfc3339")]
    pub timestamp: OffsetDateTime,
    /// `project`, `title`, `details` and `url`, with the facts of its type.
    #[schema(value_type = Object)]
    pub data: Value,
}

/// Where a subscription sends which events. It holds secrets, so the API never returns it.
#[derive(Clone)]
pub struct SubscriptionSettings {
    pub kind: Channel,
    pub to: String,
    pub secret: Option<String>,
    pub events: Vec<EventType>,
    pub platforms: Vec<String>,
    pub query: Option<String>,
    /// The address by which its author reached the server, for links.
    pub site: String,
    pub created: Stamp,
}

/// The state of sending one event to one subscription.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    pub event: i64,
    pub title: String,
    /// `waiting`, `delivered` or `failed`.
    pub state: String,
    pub attempts: i32,
    /// The error of the last attempt.
    pub error: Option<String>,
    #[serde(with = "time::serde::rfc3339::option")]
    pub tried_at: Option<OffsetDateTime>,
}

/// One message to a subscriber, about one or more events of a project.
pub struct Digest<'a> {
    pub project: &'a str,
    /// The URL of the project's page.
    pub home: &'a str,
    /// There is at least one.
    pub events: &'a [Event],
    pub first_event_id: i64,
}

impl Event {
    /// Returns what a webhook receives. `home` is the URL of the project's page.
    pub fn body(&self, id: i64, project: &str, home: &str) -> EventBody {
        let mut data = json!({
            "project": project,
            "title": self.title,
            "details": self.details,
            "url": format!("{home}{}", self.path),
        });
        if let Some(facts) = self.data.as_object() {
            for (key, value) in facts {
                data[key] = value.clone();
            }
        }
        EventBody {
            event: id,
            r#type: self.kind,
            timestamp: self.time,
            data,
        }
    }

    /// Returns when the event was recorded, or else when it was withdrawn.
    pub fn updated(&self) -> OffsetDateTime {
        self.withdrawn.as_ref().map_or(self.time, |mark| mark.at)
    }

    /// Returns the title and the details, each on one line.
    fn text(&self) -> String {
        let lines = std::iter::once(&self.title).chain(&self.details);
        lines.map(|line| one_line(line)).join("\n")
    }
}

/// One part of a message, and the page that it links to.
struct Section {
    text: String,
    url: String,
}

impl Digest<'_> {
    /// Returns the message's subject line.
    pub fn subject(&self) -> String {
        let topic = match self.events {
            [event] => event.title.clone(),
            events => summary_of(events),
        };
        let subject = format!("[{}] {topic}", self.project);
        shortened(&one_line(&subject), TITLE_CHARS)
    }

    /// Returns a section for each of the first events, and one for all the rest.
    fn sections(&self) -> Vec<Section> {
        let (in_full, rest) = self.events.split_at(self.events.len().min(EVENTS_IN_FULL));
        let mut sections = Vec::new();
        for event in in_full {
            sections.push(Section {
                text: event.text(),
                url: format!("{}{}", self.home, event.path),
            });
        }

        if !rest.is_empty() {
            let titles = rest
                .iter()
                .take(EVENTS_BY_TITLE)
                .map(|event| shortened(&one_line(&event.title), TITLE_CHARS))
                .join("\n");
            sections.push(Section {
                text: format!("And {}:\n{titles}", plural(rest.len(), "more event")),
                url: format!("{}/activity", self.home),
            });
        }
        sections
    }

    /// Returns the message as plain text, for an email.
    pub fn text(&self) -> String {
        self.sections()
            .iter()
            .map(|section| format!("{}\n{}\n", section.text, section.url))
            .join("\n")
    }

    /// Returns the message as Slack's JSON.
    ///
    /// Users' text goes only into `plain_text`, where Slack finds no markup, link or mention.
    pub fn slack(&self) -> Value {
        let project = slack_escaped(self.project);
        let mut blocks = Vec::new();
        for section in self.sections() {
            let text = shortened(&slack_escaped(&section.text), SLACK_SECTION_CHARS);
            blocks.push(json!({
                "type": "section",
                "text": { "type": "plain_text", "text": text, "emoji": false },
            }));

            let link = format!("<{}|Open {project}>", slack_escaped(&section.url));
            blocks.push(json!({
                "type": "context",
                "elements": [{ "type": "mrkdwn", "text": link }],
            }));
        }

        json!({
            "text": slack_escaped(&self.subject()),
            "mrkdwn": false,
            "unfurl_links": false,
            "blocks": blocks,
        })
    }
}

/// Sums up several events, as in `3 events: recovery (1), regression (2); rocm/mi350`.
fn summary_of(events: &[Event]) -> String {
    const MAX_PLATFORMS: usize = 3;
    let kinds = events
        .iter()
        .map(|event| event.kind.to_string().replace('_', " "))
        .sorted()
        .dedup_with_count()
        .map(|(count, kind)| format!("{kind} ({count})"))
        .join(", ");
    let platforms = events.iter().flat_map(|event| &event.platforms).unique();
    format!(
        "{}: {kinds}; {}",
        plural(events.len(), "event"),
        first_few(platforms, MAX_PLATFORMS)
    )
}

fn slack_escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_night_fits_one_message_and_names_stay_text() {
        let event = |number| Event {
            kind: EventType::Regression,
            time: OffsetDateTime::UNIX_EPOCH,
            platforms: vec![format!("rocm/gfx{number}").parse().expect("a platform")],
            title: "<!channel> & *bold*\r\nBcc: someone@example.com".into(),
            details: vec!["<&>".repeat(100); 20],
            path: "/movement?from=1&to=2".into(),
            data: json!({}),
            uploads: Vec::new(),
            withdrawn: None,
        };
        let events = (0..50).map(event).collect_vec();
        let digest = Digest {
            project: "torch",
            home: "https://onpar.example.com/p/torch",
            events: &events,
            first_event_id: 1,
        };
        assert_eq!(
            digest.subject(),
            "[torch] 50 events: regression (50); rocm/gfx0, rocm/gfx1, rocm/gfx2 and 47 more"
        );
        let message = digest.slack();
        let blocks = message["blocks"].as_array().expect("blocks");
        assert_eq!(blocks.len(), 10);
        for text in blocks
            .iter()
            .filter_map(|block| block["text"]["text"].as_str())
        {
            assert!(
                text.chars().count() <= 3000 && !text.contains(['<', '\r']),
                "{text}"
            );
        }

        let single = Digest {
            events: &events[..1],
            ..digest
        };
        assert!(!single.subject().contains('\n'));
    }
}
