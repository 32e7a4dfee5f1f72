//! The rules file: its versions, what each rule matches, and what a change would do.

use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::parity::compare::completeness;
use crate::parity::ledger::rule_effects::{Effect, RuleUse, Sample, rule_uses};
use crate::parity::support::tag_use::{TagUse, tag_uses};
use crate::parity::{Pair, Pairing, Platform, Rules, ScoringRules, Tally};
use crate::report::admin::Scope;
use crate::report::rules::{PlatformEffect, Preview, RulesVersion};
use crate::service::cache::{RuleUsesOf, TagUsesOf};
use crate::service::{Access, Error, Gaps, History, Page, Paging, ProjectState, Result};
use crate::store;
use crate::store::rules::RulesRow;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RulesPush {
    /// Refuses the push unless this is still the newest version.
    pub based_on: Option<i32>,
    /// Why the rules change.
    pub reason: Option<String>,
}

/// The rules that name a platform only by a name that it no longer has.
pub fn left_behind(project: &ProjectState, rules: &Rules) -> Vec<String> {
    let mut warnings = Vec::new();
    for row in &project.platforms {
        let now = &row.platform;
        let former = row
            .former_names
            .iter()
            .rev()
            .filter_map(|name| name.parse::<Platform>().ok());
        let parts = former.flat_map(|was| {
            rules
                .naming_only(&was, now)
                .into_iter()
                .map(move |part| (part, was.clone()))
        });
        warnings.extend(parts.unique_by(|(part, _)| part.clone()).map(|(part, was)| {
            format!("{was} is now called {now}, so {part} no longer matches it; give the new name in the rules")
        }));
    }
    warnings
}

fn diff(before: &str, after: &str) -> String {
    let lines = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(before, after);
    lines.unified_diff().missing_newline_hint(false).to_string()
}

fn describe(
    project: &ProjectState,
    row: Option<&RulesRow>,
    before: Option<&RulesRow>,
) -> RulesVersion {
    let text = row.map(|row| row.text.clone()).unwrap_or_default();
    let diff = diff(before.map_or("", |before| &before.text), &text);
    let version = row.map_or(0, |row| row.version);
    let warnings = if version == project.rules_version() {
        left_behind(project, project.rules())
    } else {
        Vec::new()
    };
    RulesVersion {
        version,
        changed: row.map(|row| row.stamp.clone()),
        text,
        diff,
        warnings,
    }
}

fn parse(text: &str) -> Result<Rules> {
    Rules::parse(text)
        .map_err(|error| Error::Unusable(format!("the rules have a mistake at {error}")))
}

/// Default: the newest version.
pub async fn version(access: &Access, number: Option<i32>) -> Result<RulesVersion> {
    let newest = access.project.rules_version();
    let wanted = number.unwrap_or(newest);
    let rows = store::rules::versions(
        &mut *access.service.connection().await?,
        access.project.id,
        wanted,
        2,
    )
    .await?;
    if rows.first().map_or(0, |row| row.version) != wanted {
        return Err(Error::NotFound(format!(
            "the rules have no version {wanted}; the newest is {newest}"
        )));
    }
    Ok(describe(&access.project, rows.first(), rows.get(1)))
}

/// Newest first.
pub async fn versions(access: &Access, paging: Paging) -> Result<Page<RulesVersion>> {
    let Access {
        project, service, ..
    } = access;
    let numbers = paging.of(
        &(1..=project.rules_version()).rev().collect::<Vec<_>>(),
        |number| *number,
    );
    let newest = numbers.items.first().copied().unwrap_or_default();
    let count = numbers.items.len() as i64 + 1;
    let rows = store::rules::versions(&mut *service.connection().await?, project.id, newest, count)
        .await?;
    Ok(numbers
        .map(|number| (newest - number) as usize)
        .map(|at| describe(project, rows.get(at), rows.get(at + 1))))
}

/// Pushing unchanged text makes no new version.
pub async fn push(access: &Access, text: &str, push: RulesPush) -> Result<RulesVersion> {
    let writer = access.require(Scope::Edit)?;
    if let Some((after, number)) = writer.earlier().await? {
        return version(&after, Some(number)).await;
    }
    let project = &access.project;
    let stamp = writer.stamp(push.reason.as_deref())?;
    let text = text.replace("\r\n", "\n");
    parse(&text)?;
    let mut transaction = writer.begin().await?;
    store::projects::touch(&mut transaction, project.id).await?;
    let latest = store::rules::latest(&mut transaction, project.id).await?;
    let mut number = latest.as_ref().map_or(0, |latest| latest.version);
    if latest.is_none_or(|latest| latest.text != text) {
        if push.based_on.is_some_and(|based_on| based_on != number) {
            let why = format!(
                "the rules changed meanwhile, and are at version {number}; merge with that"
            );
            return Err(Error::Conflict(why));
        }
        number += 1;
        store::rules::add(
            &mut transaction,
            project.id,
            &RulesRow {
                version: number,
                text,
                stamp,
            },
        )
        .await?;
    }
    version(
        &writer.commit_with(transaction, number).await?,
        Some(number),
    )
    .await
}

pub async fn restore(access: &Access, number: i32) -> Result<RulesVersion> {
    access.require(Scope::Edit)?;
    let text = version(access, Some(number)).await?.text;
    push(
        access,
        &text,
        RulesPush {
            based_on: None,
            reason: Some(format!("Restored version {number}")),
        },
    )
    .await
}

/// What each of today's rules matches.
pub async fn uses(gaps: &Gaps) -> Result<Arc<Vec<RuleUse>>> {
    let Gaps {
        project, service, ..
    } = gaps;
    let Rules {
        excludes,
        known,
        renames,
        ..
    } = project.rules();
    if excludes.is_empty() && known.is_empty() && renames.is_empty() {
        return Ok(Arc::default());
    }
    let make = async {
        let (samples, project) = (samples(gaps).await?, Arc::clone(project));
        service
            .compute(move || rule_uses(project.rules(), &samples, project.today))
            .await
    };
    service
        .cache
        .get(
            project.id,
            RuleUsesOf {
                version: project.cache_version(),
            },
            make,
        )
        .await
}

/// How far today's `[[tag]]` rules reach.
pub async fn tags(gaps: &Gaps) -> Result<Arc<Vec<TagUse>>> {
    let Gaps {
        project, service, ..
    } = gaps;
    if project.rules().tags.is_empty() {
        return Ok(Arc::default());
    }
    let make = async {
        let (samples, project) = (samples(gaps).await?, Arc::clone(project));
        service
            .compute(move || tag_uses(project.rules(), &samples))
            .await
    };
    service
        .cache
        .get(
            project.id,
            TagUsesOf {
                version: project.cache_version(),
            },
            make,
        )
        .await
}

async fn samples(gaps: &Gaps) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for pairing in sample_pairings(&gaps.history).await? {
        let pair = gaps.comparisons.uncached().pair(&pairing).await?;
        let messages = Arc::clone(&gaps.explained(&pairing).await?.messages);
        samples.push(Sample {
            platform: Some(pairing.target.platform.clone()),
            pair,
            messages,
        });
    }
    Ok(samples)
}

/// Each series' latest complete comparison; else its latest, which new rules may make complete.
async fn sample_pairings(history: &History) -> Result<Vec<Pairing>> {
    let mut pairings = Vec::new();
    let timeline = &history.project.timeline;
    for platform in history.project.targets() {
        let complete = history.latest_of(&platform).await?;
        let others = timeline
            .series_of(&platform)
            .into_iter()
            .filter(|series| complete.iter().all(|one| one.target.series != *series));
        let newest = |series| {
            timeline
                .runs_in(&platform, &series, &timeline.default_branch)
                .rev()
                .find_map(|run| timeline.pair(run))
        };
        let others = others.filter_map(newest).collect_vec();
        pairings.extend(
            complete
                .into_iter()
                .chain(others)
                .filter(|pairing| !pairing.has_pruned_side()),
        );
    }
    Ok(pairings)
}

pub async fn preview(access: &Access, text: &str) -> Result<Preview> {
    if !access.may_preview() {
        return Err(access.caller.refusal(Scope::Read));
    }
    let history = History::new(access);
    let History {
        project,
        results,
        comparisons,
        service,
        ..
    } = &history;
    let rules = Arc::new(parse(text)?);
    let catalog = results.catalog_under(&rules).await?;
    let timeline = project.timeline.with_rules(Arc::clone(&rules));
    let current = sample_pairings(&history).await?;
    let mut loaded = Vec::new();
    for platform in project.active_platforms() {
        let of_series = current
            .iter()
            .filter(|pairing| pairing.target.platform == platform);
        for before in of_series.map(Some).pad_using(1, |_| None).collect_vec() {
            let after = match before {
                Some(before) => timeline.pair(&before.target),
                // The new rules may be what gives it a baseline.
                None => timeline
                    .runs_of(&platform)
                    .iter()
                    .rev()
                    .find_map(|run| timeline.pair(run)),
            };
            let Some(after) = after.filter(|after| !after.has_pruned_side()) else {
                continue;
            };
            let before = match before {
                Some(before) => comparisons.scored(before).await?.scores.total(),
                None => Tally::default(),
            };
            let sides = [
                results.load(&after.baseline).await?,
                results.load(&after.target).await?,
            ];
            loaded.push((
                platform.clone(),
                before,
                results.messages_of(&after.target).await?,
                after,
                sides,
            ));
        }
    }
    let diff = diff(project.rules_text(), &text.replace("\r\n", "\n"));
    let today = project.today;
    let warnings = left_behind(project, &rules);
    let score = move || {
        let mut preview = Preview {
            platforms: Vec::new(),
            rules: Vec::new(),
            tags: Vec::new(),
            warnings,
            diff,
        };
        let mut samples = Vec::new();
        for (platform, before, messages, pairing, sides) in loaded {
            let scoring = ScoringRules::new(
                &rules,
                Some(&pairing.baseline.platform),
                Some(&platform),
                today,
            );
            let pair = Pair::with_rules(&scoring, Arc::clone(&catalog), sides, pairing.partial());
            let scores = pair.score().scores;
            // The lowest series comes first, and stands for its platform.
            if samples
                .last()
                .is_none_or(|last: &Sample| last.platform.as_ref() != Some(&platform))
            {
                preview.warnings.extend(
                    completeness::warnings(&scores)
                        .iter()
                        .map(|text| format!("{platform}: {text}")),
                );
                preview.platforms.push(PlatformEffect::new(
                    platform.clone(),
                    Effect::between(&before, &scores.total()),
                ));
            }
            samples.push(Sample {
                platform: Some(platform),
                pair,
                messages,
            });
        }
        Preview {
            rules: rule_uses(&rules, &samples, today),
            tags: tag_uses(&rules, &samples),
            ..preview
        }
    };
    service.compute(score).await
}
