//! Events and subscriptions, and the messages that tell of them.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use time::OffsetDateTime;
use utoipa::ToSchema;

use super::table::{one_line, shortened};
use crate::parity::display::{first_few, plural};
use crate::parity::{Platform, Stamp};

/// A message tells of so many events in full, and lists the titles of so many more.
const IN_FULL: usize = 4;
const BY_TITLE: usize = 15;
/// Slack refuses a section with over 3,000 characters.
const SLACK_SECTION: usize = 2900;

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum, strum::Display,
)]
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
    /// Only ever sent to try a subscription.
    #[value(skip)]
    Test,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Channel {
    Webhook,
    Slack,
    Email,
}

/// It is put into words when it is recorded, and never changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub kind: EventType,
    pub time: OffsetDateTime,
    pub platforms: Vec<Platform>,
    pub title: String,
    pub details: Vec<String>,
    /// Below the project's page.
    pub path: String,
    /// An object, with the facts that are particular to its type.
    pub data: Value,
}

/// A webhook's body.
#[derive(Serialize, ToSchema)]
pub struct EventBody {
    pub r#type: EventType,
    #[serde(with = "time::serde::rfc3339")]
    pub timestamp: OffsetDateTime,
    /// `project`, `title`, `details` and `url`, with the facts of its type.
    #[schema(value_type = Object)]
    pub data: Value,
}

/// It holds secrets, so it is never an answer.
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

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    pub event: i64,
    pub title: String,
    /// `waiting`, `delivered` or `failed`.
    pub state: String,
    pub attempts: i32,
    /// Of the last attempt.
    pub error: Option<String>,
    #[serde(with = "time::serde::rfc3339::option")]
    pub tried_at: Option<OffsetDateTime>,
}

/// Some events of one project, for one reader.
pub struct Digest<'a> {
    pub project: &'a str,
    /// The project's page.
    pub home: &'a str,
    /// Not empty.
    pub events: &'a [Event],
}

impl Event {
    pub fn body(&self, project: &str, home: &str) -> EventBody {
        let Self {
            title,
            details,
            path,
            ..
        } = self;
        let mut data = json!({ "project": project, "title": title, "details": details, "url": format!("{home}{path}") });
        self.data
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| data[key] = value.clone());
        EventBody {
            r#type: self.kind,
            timestamp: self.time,
            data,
        }
    }
}

impl Digest<'_> {
    pub fn subject(&self) -> String {
        let what = match self.events {
            [one] => one.title.clone(),
            all => {
                let counts = all
                    .iter()
                    .map(|event| event.kind.to_string().replace('_', " "))
                    .sorted()
                    .dedup_with_count();
                let kinds = counts
                    .map(|(count, kind)| format!("{kind} ({count})"))
                    .join(", ");
                let platforms = all.iter().flat_map(|event| &event.platforms).unique();
                format!(
                    "{}: {kinds}; {}",
                    plural(all.len(), "event"),
                    first_few(platforms, 3)
                )
            }
        };
        shortened(&one_line(&format!("[{}] {what}", self.project)), 150)
    }

    /// Each a text and its link.
    fn sections(&self) -> Vec<(String, String)> {
        let (in_full, rest) = self.events.split_at(self.events.len().min(IN_FULL));
        let in_words = |event: &Event| {
            std::iter::once(&event.title)
                .chain(&event.details)
                .map(|line| one_line(line))
                .join("\n")
        };
        let mut sections = in_full
            .iter()
            .map(|it| (in_words(it), format!("{}{}", self.home, it.path)))
            .collect_vec();
        if !rest.is_empty() {
            let titles = rest
                .iter()
                .take(BY_TITLE)
                .map(|event| shortened(&one_line(&event.title), 150))
                .join("\n");
            sections.push((
                format!("And {}:\n{titles}", plural(rest.len(), "more event")),
                format!("{}/activity", self.home),
            ));
        }
        sections
    }

    pub fn text(&self) -> String {
        self.sections()
            .iter()
            .map(|(text, url)| format!("{text}\n{url}\n"))
            .join("\n")
    }

    /// Users' text goes only into `plain_text`, where Slack finds no markup, link or mention.
    pub fn slack(&self) -> Value {
        let escaped = |text: &str| {
            text.replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;")
        };
        let blocks = self.sections().into_iter().flat_map(|(text, url)| {
            let text =
                json!({ "type": "plain_text", "text": shortened(&escaped(&text), SLACK_SECTION), "emoji": false });
            let link = format!("<{}|Open {}>", escaped(&url), escaped(self.project));
            [
                json!({ "type": "section", "text": text }),
                json!({ "type": "context", "elements": [{ "type": "mrkdwn", "text": link }] }),
            ]
        });
        json!({ "text": escaped(&self.subject()), "mrkdwn": false, "unfurl_links": false, "blocks": blocks.collect_vec() })
    }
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
        };
        let events = (0..50).map(event).collect_vec();
        let digest = Digest {
            project: "torch",
            home: "https://onpar.example.com/p/torch",
            events: &events,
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
        assert!(
            !Digest {
                events: &events[..1],
                ..digest
            }
            .subject()
            .contains('\n')
        );
    }
}
