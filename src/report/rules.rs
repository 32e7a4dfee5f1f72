//! Versions of a project's rules, and what a change of rules would do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::display::percent;
use crate::parity::ledger::rule_effects::{Effect, RuleUse};
use crate::parity::support::tag_use::TagUse;
use crate::parity::{Platform, Stamp, Tally};

/// What rules do to one platform's latest comparison.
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
    /// One entry for each key that `[[tag]]` rules assign.
    pub tags: Vec<TagUse>,
    pub warnings: Vec<String>,
    /// The difference from the project's current rules.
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

    /// Compares a platform's latest complete scores. None means that it has no complete run.
    pub fn between(platform: Platform, before: Option<Tally>, after: Option<Tally>) -> Self {
        let mut effect = Effect::between(&before.unwrap_or_default(), &after.unwrap_or_default());
        let summary = match (before.is_some(), after.is_some()) {
            (true, true) => effect.to_string(),
            (true, false) => format!("parity {} → no complete run", percent(effect.before.parity)),
            (false, true) => format!("no complete run → parity {}", percent(effect.after.parity)),
            (false, false) => "no complete run, before or after".into(),
        };
        if before.is_none() || after.is_none() {
            effect.excluded_change = 0;
        }
        Self {
            platform,
            summary,
            effect,
        }
    }
}

/// One version of a project's rules.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct RulesVersion {
    /// Counted from 1; 0 for a project without rules.
    pub version: i32,
    pub text: String,
    pub changed: Option<Stamp>,
    /// The difference from the previous version, as a unified diff.
    pub diff: String,
    /// What is wrong with the newest version today. Empty for older ones.
    pub warnings: Vec<String>,
}
