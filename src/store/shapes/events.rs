//! The stored shapes of events and subscriptions.

use std::collections::BTreeMap;

use time::{Date, OffsetDateTime};

use crate::parity::events::{CheckedRun, Cursor, SeriesCursor, WaitStart};
use crate::parity::{Platform, RunId, Stamp, UploadId};
use crate::report::events::{Channel, Event, EventType, SubscriptionSettings, Withdrawn};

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
        #[serde(default)]
        uploads: Vec<UploadId>,
        #[serde(default)]
        withdrawn: Option<Withdrawn>,
    }

    struct StoredWithdrawn for Withdrawn {
        #[serde(with = "time::serde::rfc3339")]
        at: OffsetDateTime,
        because: String,
        replaced_by: Option<i64>,
    }

    struct StoredCursor for Cursor {
        #[serde(with = "time::serde::rfc3339")]
        since: OffsetDateTime,
        day: Date,
        #[serde(default)]
        rules_version: Option<i32>,
        series: BTreeMap<String, SeriesCursor>,
    }

    struct StoredSeriesCursor for SeriesCursor {
        #[serde(rename = "told")]
        reported: Option<RunId>,
        #[serde(default)]
        checked: Vec<CheckedRun>,
        #[serde(default)]
        lacks_baseline_since: BTreeMap<RunId, WaitStart>,
        #[serde(with = "time::serde::rfc3339::option")]
        last_upload: Option<OffsetDateTime>,
    }

    struct StoredCheckedRun for CheckedRun {
        run: RunId,
        uploads_hash: u64,
    }

    struct StoredWaitStart for WaitStart {
        #[serde(with = "time::serde::rfc3339")]
        time: OffsetDateTime,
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
