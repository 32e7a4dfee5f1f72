//! The rules file: its versions, and what each rule matches.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use serde::Deserialize;
use utoipa::IntoParams;

use super::warnings;
use crate::parity::ledger::rule_effects::{RuleUse, Sample, rule_uses};
use crate::parity::support::tag_use::{TagUse, tag_uses};
use crate::parity::{Pairing, Platform, Rules};
use crate::report::admin::Scope;
use crate::report::rules::RulesVersion;
use crate::service::cache::{RuleUsesOf, TagUsesOf};
use crate::service::{Access, Error, Gaps, History, Page, Paging, ProjectState, Result};
use crate::store;
use crate::store::rules::RulesRow;

/// After this time the diff of two large files is finished roughly.
const MAX_DIFF_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RulesPush {
    /// Refuses the push unless this is still the newest version.
    pub based_on: Option<i32>,
    /// Why the rules change.
    pub reason: Option<String>,
}

/// Returns a warning for each rule that matches a platform only by a name that it no longer has.
pub fn left_behind(project: &ProjectState, rules: &Rules) -> Vec<String> {
    let mut warnings = Vec::new();
    for row in &project.platforms {
        let current = &row.platform;
        let mut reported = HashSet::default();
        for former in row.former_names.iter().rev() {
            let Ok(former) = former.parse::<Platform>() else {
                continue;
            };
            for rule in rules.parts_matching_only(&former, current) {
                if reported.insert(rule.clone()) {
                    warnings.push(format!(
                        "{former} is now called {current}, so {rule} no longer matches it; \
                         give the new name in the rules"
                    ));
                }
            }
        }
    }
    warnings
}

/// Returns a unified diff of two texts.
pub(super) fn diff(before: &str, after: &str) -> String {
    let lines = similar::TextDiff::configure()
        .timeout(MAX_DIFF_TIME)
        .diff_lines(before, after);
    lines.unified_diff().missing_newline_hint(false).to_string()
}

/// Describes the first of these versions, which are newest first, with its diff from the second.
/// Without any, it describes version 0: no rules.
async fn describe(access: &Access, rows: &[RulesRow]) -> Result<RulesVersion> {
    let row = rows.first();
    let version = row.map_or(0, |row| row.version);
    let text = row.map_or("", |row| &row.text);
    let previous_text = rows.get(1).map_or("", |previous| &previous.text);
    let warnings = if version == access.project.rules_version() {
        warnings::of_rules(&Gaps::new(access)).await?
    } else {
        Vec::new()
    };
    Ok(RulesVersion {
        version,
        changed: row.map(|row| row.stamp.clone()),
        text: text.to_owned(),
        diff: diff(previous_text, text),
        warnings,
    })
}

pub(super) fn parse(text: &str) -> Result<Rules> {
    Rules::parse(text)
        .map_err(|error| Error::Unusable(format!("the rules have a mistake at {error}")))
}

/// Reads `count` versions from `newest` back, and one more to diff the last against.
async fn read_versions(access: &Access, newest: i32, count: usize) -> Result<Vec<RulesRow>> {
    let mut db = access.service.connection().await?;
    let rows = store::rules::versions(&mut db, access.project.id, newest, count as i64 + 1).await?;
    Ok(rows)
}

/// Returns one version of the rules, or with None the newest.
pub async fn version(access: &Access, number: Option<i32>) -> Result<RulesVersion> {
    let newest = access.project.rules_version();
    let wanted = number.unwrap_or(newest);
    let rows = read_versions(access, wanted, 1).await?;

    let found = describe(access, &rows).await?;
    if found.version != wanted {
        return Err(Error::NotFound(format!(
            "the rules have no version {wanted}; the newest is {newest}"
        )));
    }
    Ok(found)
}

/// Lists the versions of the rules, newest first.
pub async fn versions(access: &Access, paging: Paging) -> Result<Page<RulesVersion>> {
    let project = &access.project;
    let total = project.rules_version() as usize;
    let (skipped, page_size) = paging.range();
    let newest = total.saturating_sub(skipped);
    let rows = read_versions(access, newest as i32, page_size).await?;

    let mut items = Vec::new();
    for index in 0..page_size.min(rows.len()) {
        items.push(describe(access, &rows[index..]).await?);
    }
    Ok(paging.page_of(items, total))
}

/// Stores a new version of the rules, unless the text is that of the newest.
pub async fn push(access: &Access, text: &str, push: RulesPush) -> Result<RulesVersion> {
    let writer = access.require(Scope::Edit)?;
    if let Some((after, number)) = writer.earlier().await? {
        return version(&after, Some(number)).await;
    }
    let project = access.project.id;
    let stamp = writer.stamp(push.reason.as_deref())?;
    let text = text.replace("\r\n", "\n");
    parse(&text)?;

    let mut transaction = writer.begin().await?;
    store::projects::touch(&mut transaction, project).await?;
    let latest = store::rules::latest(&mut transaction, project).await?;
    let mut number = latest.as_ref().map_or(0, |latest| latest.version);
    let is_changed = latest.is_none_or(|latest| latest.text != text);
    if is_changed {
        if push.based_on.is_some_and(|based_on| based_on != number) {
            return Err(Error::Conflict(format!(
                "the rules changed meanwhile, and are at version {number}; merge with that"
            )));
        }
        number += 1;
        let row = RulesRow {
            version: number,
            text,
            stamp,
        };
        store::rules::add(&mut transaction, project, &row).await?;
    }

    let after = writer.commit_with(transaction, number).await?;
    version(&after, Some(number)).await
}

/// Pushes an earlier version's text as the newest version. See [`RulesPush`] for `based_on`.
pub async fn restore(access: &Access, number: i32, based_on: Option<i32>) -> Result<RulesVersion> {
    access.require(Scope::Edit)?;
    let earlier = version(access, Some(number)).await?;
    let options = RulesPush {
        based_on,
        reason: Some(format!("Restored version {number}")),
    };
    push(access, &earlier.text, options).await
}

/// Returns what each of today's rules matches in the latest comparisons.
pub async fn uses(gaps: &Gaps) -> Result<Arc<Vec<RuleUse>>> {
    let rules = gaps.project.rules();
    if rules.excludes.is_empty() && rules.known.is_empty() && rules.renames.is_empty() {
        return Ok(Arc::default());
    }

    let key = RuleUsesOf {
        version: gaps.project.cache_version(),
    };
    let count = async {
        let samples = samples(&gaps.history).await?;
        let project = Arc::clone(&gaps.project);
        let count = move || rule_uses(project.rules(), &samples, project.today);
        gaps.service.compute(count).await
    };
    gaps.service.cache.get(gaps.project.id, key, count).await
}

/// Returns how many tests each of today's `[[tag]]` rules reaches in the latest comparisons.
pub async fn tags(gaps: &Gaps) -> Result<Arc<Vec<TagUse>>> {
    if gaps.project.rules().tags.is_empty() {
        return Ok(Arc::default());
    }

    let key = TagUsesOf {
        version: gaps.project.cache_version(),
    };
    let count = async {
        let samples = samples(&gaps.history).await?;
        let project = Arc::clone(&gaps.project);
        let count = move || tag_uses(project.rules(), &samples);
        gaps.service.compute(count).await
    };
    gaps.service.cache.get(gaps.project.id, key, count).await
}

/// Loads the comparisons on which rules are tried, with their gaps' messages.
pub(super) async fn samples(history: &History) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for pairing in sample_pairings(history).await? {
        let scored = history.comparisons.scored(&pairing).await?;
        let message_keys = scored.breakdown.gaps.iter().map(|gap| gap.message);
        let messages = history.results.messages(message_keys.collect()).await?;
        samples.push(Sample {
            platform: Some(pairing.target.platform.clone()),
            pair: history.comparisons.uncached().pair(&pairing).await?,
            messages: Arc::new(messages),
        });
    }
    Ok(samples)
}

/// Returns each series' latest complete comparison. For a series that has none, it returns the
/// latest of any kind, which other rules may make complete.
pub(super) async fn sample_pairings(history: &History) -> Result<Vec<Pairing>> {
    let timeline = &history.project.timeline;
    let mut pairings = Vec::new();
    for platform in history.project.targets() {
        let mut of_platform = history.latest_of(&platform).await?;
        for series in timeline.series_of(&platform) {
            let has_complete = of_platform
                .iter()
                .any(|pairing| pairing.target.series == series);
            if !has_complete {
                let runs = timeline.runs_in(&platform, &series, &timeline.default_branch);
                of_platform.extend(runs.rev().find_map(|run| timeline.pair(run)));
            }
        }
        pairings.extend(of_platform);
    }
    pairings.retain(|pairing| !pairing.has_pruned_side());
    Ok(pairings)
}
