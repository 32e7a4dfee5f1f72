//! Subscriptions to a project's events, as the API takes and gives them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::events::{Channel, Delivery, EventType};
use crate::parity::Stamp;

/// A request to send a project's events somewhere.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSubscription {
    pub kind: Channel,
    /// A URL, or email addresses separated by commas.
    pub to: String,
    /// The types of event to send. Default: every type.
    #[serde(default)]
    pub events: Vec<EventType>,
    /// Platforms, backends such as `rocm`, or globs. Default: every platform.
    #[serde(default)]
    pub platforms: Vec<String>,
    /// A query that narrows regressions, recoveries and expiring reasons to some tests.
    pub r#where: Option<String>,
}

/// A subscription, and its latest deliveries.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Subscription {
    pub subscription: i64,
    pub kind: Channel,
    /// Where events go. For a URL, only its host is shown.
    pub to: String,
    pub events: Vec<EventType>,
    pub platforms: Vec<String>,
    pub r#where: Option<String>,
    pub created: Stamp,
    /// The last ten deliveries, newest first.
    pub deliveries: Vec<Delivery>,
    /// Its platforms and the values in `where` that nothing has today, with the nearest match.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// A webhook's signing secret. It is shown only in the answer that creates the subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}
