//! Shows what a rules file would do, without storing it.

use std::sync::Arc;

use time::Date;

use super::rules::{diff, left_behind, parse, sample_pairings};
use crate::parity::compare::completeness;
use crate::parity::ledger::rule_effects::{Effect, Sample, rule_uses};
use crate::parity::support::tag_use::tag_uses;
use crate::parity::{
    Messages, Pair, Pairing, RenamedCatalog, Results, Rules, ScoringRules, Tally, Timeline,
};
use crate::report::admin::Scope;
use crate::report::rules::{PlatformEffect, Preview};
use crate::service::{Access, History, Result};

/// A comparison that the proposed rules are tried on.
struct Trial {
    /// The target run with its baseline under the proposed rules.
    pairing: Pairing,
    /// The baseline's results and the target's, before any renames.
    results: [Results; 2],
    messages: Arc<Messages>,
    /// The target run's score under today's rules.
    before: Tally,
}

pub async fn preview(access: &Access, text: &str) -> Result<Preview> {
    if !access.may_preview() {
        return Err(access.caller.refusal(Scope::Read));
    }
    let history = History::new(access);
    let project = &access.project;
    let rules = Arc::new(parse(text)?);

    let catalog = history.results.catalog_under(&rules).await?;
    let proposed_timeline = project.timeline.with_rules(Arc::clone(&rules));
    let trials = load_trials(&history, &proposed_timeline).await?;

    let mut preview = Preview {
        platforms: Vec::new(),
        rules: Vec::new(),
        tags: Vec::new(),
        warnings: left_behind(project, &rules),
        diff: diff(project.rules_text(), &text.replace("\r\n", "\n")),
    };
    let today = project.today;
    let score = move || {
        add_effects(&mut preview, trials, &rules, &catalog, today);
        preview
    };
    access.service.compute(score).await
}

/// Loads one trial for each series, by platform. A platform's lowest series comes first.
async fn load_trials(history: &History, proposed: &Timeline) -> Result<Vec<Trial>> {
    let current_pairings = sample_pairings(history).await?;
    let mut trials = Vec::new();
    for platform in history.project.active_platforms() {
        let mut is_compared_today = false;
        for current in &current_pairings {
            if current.target.platform == platform {
                is_compared_today = true;
                let before = history.comparisons.scored(current).await?.scores.total();
                trials.extend(load_trial(history, proposed.pair(&current.target), before).await?);
            }
        }
        if !is_compared_today {
            // The proposed rules may be what gives the platform a baseline.
            let runs = proposed.runs_of(&platform);
            let newest = runs.iter().rev().find_map(|run| proposed.pair(run));
            trials.extend(load_trial(history, newest, Tally::default()).await?);
        }
    }
    Ok(trials)
}

/// Returns None if there is no pairing, or if its results were pruned.
async fn load_trial(
    history: &History,
    pairing: Option<Pairing>,
    before: Tally,
) -> Result<Option<Trial>> {
    let pairing = match pairing {
        Some(pairing) if !pairing.has_pruned_side() => pairing,
        _ => return Ok(None),
    };
    let stored = &history.results;
    Ok(Some(Trial {
        results: [
            stored.load(&pairing.baseline).await?,
            stored.load(&pairing.target).await?,
        ],
        messages: stored.messages_of(&pairing.target).await?,
        pairing,
        before,
    }))
}

/// Scores the trials under the proposed rules, and adds what each platform and each rule shows.
fn add_effects(
    preview: &mut Preview,
    trials: Vec<Trial>,
    rules: &Rules,
    catalog: &Arc<RenamedCatalog>,
    today: Date,
) {
    let mut samples: Vec<Sample> = Vec::new();
    for trial in trials {
        let pairing = &trial.pairing;
        let platform = &pairing.target.platform;
        let baseline = &pairing.baseline.platform;
        let scoring = ScoringRules::new(rules, Some(baseline), Some(platform), today);
        let pair = Pair::with_rules(
            &scoring,
            Arc::clone(catalog),
            trial.results,
            pairing.partial(),
        );

        // A platform's first series stands for it.
        let previous_platform = samples.last().and_then(|sample| sample.platform.as_ref());
        if previous_platform != Some(platform) {
            let scores = pair.score().scores;
            for warning in completeness::warnings(&scores) {
                preview.warnings.push(format!("{platform}: {warning}"));
            }
            let effect = Effect::between(&trial.before, &scores.total());
            let effect = PlatformEffect::new(platform.clone(), effect);
            preview.platforms.push(effect);
        }
        samples.push(Sample {
            platform: Some(platform.clone()),
            pair,
            messages: trial.messages,
        });
    }
    preview.rules = rule_uses(rules, &samples, today);
    preview.tags = tag_uses(rules, &samples);
}
