//! What a change of rules would do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::ledger::rule_effects::{Effect, RuleUse};
use crate::parity::support::tag_use::TagUse;
use crate::parity::{Platform, Stamp};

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

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RulesVersion {
    /// Counted from 1; 0 for a project without rules.
    pub version: i32,
    pub text: String,
    pub changed: Option<Stamp>,
    /// From the version before, as a unified diff.
    pub diff: String,
    /// What is wrong with the newest version today. Empty for older ones.
    pub warnings: Vec<String>,
}
