//! What an event says.

use serde_json::Value;
use time::OffsetDateTime;

use crate::parity::Platform;
use crate::report::events::{Event, EventType};

/// An event that lacks only its type and its time.
pub(super) struct EventText {
    pub platforms: Vec<Platform>,
    pub title: String,
    /// The lines below the title.
    pub details: Vec<String>,
    /// The page that shows more, within the project.
    pub path: String,
    /// The same facts, for programs.
    pub data: Value,
}

impl EventText {
    pub fn into_event(self, kind: EventType, time: OffsetDateTime) -> Event {
        Event {
            kind,
            time: time.truncate_to_second(),
            platforms: self.platforms,
            title: self.title,
            details: self.details,
            path: self.path,
            data: self.data,
            uploads: Vec::new(),
            withdrawn: None,
        }
    }
}
