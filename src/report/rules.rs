//! What a change of rules would do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::Platform;
use crate::parity::ledger::rule_effects::{Effect, RuleUse};
use crate::parity::support::tag_use::TagUse;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct PlatformEffect {
    pub platform: Platform,
    /// The effect in words.
    pub summary: String,
    #[serde(flatten)]
    pub effect: Effect,
}

/// What rules do to each platform's latest comparison.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    pub platforms: Vec<PlatformEffect>,
    pub rules: Vec<RuleUse>,
    /// One for each key that `[[tag]]` rules give.
    #[serde(default)]
    pub tags: Vec<TagUse>,
    pub warnings: Vec<String>,
    /// From today's rules.
    pub diff: String,
}

impl PlatformEffect {
    pub fn new(platform: Platform, effect: Effect) -> Self {
        Self {
            platform,
            summary: effect.to_string(),
            effect,
        }
    }
}
