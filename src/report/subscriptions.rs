//! Subscriptions to a project's events, as the API takes and gives them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::events::{Channel, Delivery, EventType};
use crate::parity::Stamp;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSubscription {
    pub kind: Channel,
    /// A URL, or email addresses with commas between.
    pub to: String,
    /// Every type unless given.
    #[serde(default)]
    pub events: Vec<EventType>,
    /// Globs. Every platform unless given.
    #[serde(default)]
    pub platforms: Vec<String>,
    /// A query that narrows regressions, recoveries and expiring reasons to some tests.
    pub r#where: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Subscription {
    pub subscription: i64,
    pub kind: Channel,
    /// Of a URL, only the host.
    pub to: String,
    pub events: Vec<EventType>,
    pub platforms: Vec<String>,
    pub r#where: Option<String>,
    pub created: Stamp,
    /// The last ten, newest first.
    pub deliveries: Vec<Delivery>,
    /// A webhook's, in the first answer only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}
