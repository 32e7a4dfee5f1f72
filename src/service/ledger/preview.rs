//! Shows what a rules file would do, without storing it.
//!
//! It builds the project's state under the proposed rules, and reads that with the same code as
//! any page. So a preview cannot differ from what saving gives.

use std::sync::Arc;

use super::rules::{diff, parse, sample_pairings, samples};
use super::warnings;
use crate::parity::compare::completeness;
use crate::parity::ledger::rule_effects::rule_uses;
use crate::parity::support::tag_use::tag_uses;
use crate::parity::{Platform, Scores};
use crate::report::admin::Scope;
use crate::report::rules::{PlatformEffect, Preview};
use crate::service::history::cards::all_held_back;
use crate::service::{Access, Gaps, History, Result, load};

pub async fn preview(access: &Access, text: &str) -> Result<Preview> {
    if !access.may_preview() {
        return Err(access.caller.refusal(Scope::Read));
    }
    let project = &access.project;
    let rules = Arc::new(parse(text)?);

    let mut proposed_access = access.clone();
    proposed_access.project = load::proposal(&access.service, project, Arc::clone(&rules)).await?;
    let current = History::new(access);
    let proposed = History::new(&proposed_access);

    let mut warnings = warnings::of_rules(&Gaps::new(&proposed_access)).await?;
    warnings.extend(incomplete_run_warnings(&proposed).await?);
    let mut platforms = Vec::new();
    for platform in compared_platforms(&current, &proposed).await? {
        let before = shown_scores(&current, &platform).await?;
        let after = shown_scores(&proposed, &platform).await?;
        if let Some(after) = &after {
            for warning in completeness::warnings(after) {
                warnings.push(format!("{platform}: {warning}"));
            }
        }
        let before = before.map(|scores| scores.total());
        let after = after.map(|scores| scores.total());
        platforms.push(PlatformEffect::between(platform, before, after));
    }

    let samples = samples(&proposed).await?;
    let today = project.today;
    let diff = diff(project.rules_text(), &text.replace("\r\n", "\n"));
    let finish = move || Preview {
        platforms,
        rules: rule_uses(&rules, &samples, today),
        tags: tag_uses(&rules, &samples),
        warnings,
        diff,
    };
    access.service.compute(finish).await
}

/// Returns the platforms that are compared with a baseline under either rules, sorted by name.
async fn compared_platforms(current: &History, proposed: &History) -> Result<Vec<Platform>> {
    let mut platforms = Vec::new();
    for history in [current, proposed] {
        for pairing in sample_pairings(history).await? {
            platforms.push(pairing.target.platform.clone());
        }
    }
    platforms.sort();
    platforms.dedup();
    Ok(platforms)
}

/// Returns the scores that stand for a platform: the latest complete ones of its lowest series.
async fn shown_scores(history: &History, platform: &Platform) -> Result<Option<Arc<Scores>>> {
    if !history.project.is_target(platform) {
        return Ok(None);
    }
    let latest = history.latest_of(platform).await?;
    let Some(lowest) = latest.first() else {
        return Ok(None);
    };
    let scored = history.comparisons.scored(lowest).await?;
    Ok(Some(Arc::clone(&scored.scores)))
}

/// Says which series' newest runs would be incomplete, and why.
async fn incomplete_run_warnings(proposed: &History) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for incomplete in all_held_back(proposed).await? {
        let platform = &incomplete.run.platform;
        let reasons = incomplete.incomplete_because.join("; ");
        warnings.push(format!("{platform}: {}: {reasons}", incomplete.heading()));
    }
    Ok(warnings)
}
