//! The stored shapes of events and subscriptions.

use std::collections::BTreeMap;

use time::{Date, OffsetDateTime};

use crate::parity::events::{Cursor, SeriesCursor};
use crate::parity::{Platform, RunId, Stamp};
use crate::report::events::{Channel, Event, EventType, SubscriptionSettings};

shapes! {
    struct StoredEvent for Event {
        kind: EventType,
        #[serde(with = "time::serde::rfc3339")]
        time: OffsetDateTime,
        platforms: Vec<Platform>,
        title: String,
        details: Vec<String>,
        path: String,
        data: serde_json::Value,
    }

    struct StoredCursor for Cursor {
        #[serde(with = "time::serde::rfc3339")]
        since: OffsetDateTime,
        day: Date,
        series: BTreeMap<String, SeriesCursor>,
    }

    struct StoredSeriesCursor for SeriesCursor {
        #[serde(rename = "told")]
        reported: Option<RunId>,
        before: Option<RunId>,
        #[serde(with = "time::serde::rfc3339::option")]
        last_upload: Option<OffsetDateTime>,
    }

    struct StoredSubscription for SubscriptionSettings {
        kind: Channel,
        to: String,
        secret: Option<String>,
        events: Vec<EventType>,
        platforms: Vec<String>,
        query: Option<String>,
        site: String,
        created: Stamp,
    }
}
