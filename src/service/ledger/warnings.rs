//! Warns of the names in a subscription or a goal that match nothing, and so would never count.

use std::sync::Arc;

use super::rules::left_behind;
use crate::parity::Why;
use crate::parity::query::{Facts, KnownValues, Language};
use crate::service::{Gaps, Result};

/// Platforms and tests that somebody has chosen for later.
pub struct Choice<'a> {
    pub platforms: &'a [String],
    pub query: Option<&'a str>,
    /// What the query may ask about.
    pub facts: Facts,
}

/// Returns a warning for each platform and each value that nothing has today.
pub async fn of_choice(gaps: &Gaps, choice: &Choice<'_>) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for pattern in choice.platforms {
        if let Err(unknown) = gaps.project.platforms_named(pattern) {
            warnings.push(unknown.to_string());
        }
    }
    if let Some(text) = choice.query {
        warnings.extend(of_query(gaps, text, choice.facts).await?);
    }
    Ok(warnings)
}

/// Returns what is wrong with the project's rules today.
pub async fn of_rules(gaps: &Gaps) -> Result<Vec<String>> {
    let project = &gaps.project;
    let mut warnings = left_behind(project, project.rules());
    warnings.extend(project.baseline_warnings());
    for goal in &project.rules().goals {
        let choice = Choice {
            platforms: &[goal.platform.to_string()],
            query: goal.r#where.as_deref(),
            facts: Facts::Names,
        };
        for warning in of_choice(gaps, &choice).await? {
            let (platform, day) = (&goal.platform, goal.by);
            warnings.push(format!("in the goal for {platform} by {day}, {warning}"));
        }
    }
    Ok(warnings)
}

async fn of_query(gaps: &Gaps, text: &str, facts: Facts) -> Result<Vec<String>> {
    let query = match gaps.project.query(Some(text), facts) {
        Ok(query) => query,
        // The rules have lost a key that it uses, or the project a platform.
        Err(error) => return Ok(vec![format!("`where` narrows nothing, since {error}")]),
    };
    let mut known = KnownValues {
        tags: gaps.results.tags().await?,
        reasons: Vec::new(),
    };
    if facts > Facts::Names && KnownValues::needs_reasons(&query) {
        known.reasons = all_reasons(gaps).await?;
    }

    let project = Arc::clone(&gaps.project);
    let text = text.to_owned();
    let find = move || {
        let language = Language {
            rules: project.rules(),
            platforms: &project.active_platforms(),
            facts,
        };
        known.unknown_in(&language, &text)
    };
    let unknown = gaps.service.compute(find).await??;
    Ok(unknown.iter().map(ToString::to_string).collect())
}

/// Returns the reasons of rules, notes and skip lists, and those that open gaps' messages give.
async fn all_reasons(gaps: &Gaps) -> Result<Vec<Why>> {
    let project = &gaps.project;
    let rules = project.rules();
    let mut reasons = Vec::new();
    for rule in rules.known.iter().chain(&rules.excludes) {
        reasons.push(Why::of_rule(rule, rules));
    }
    for note in project.annotations.in_force() {
        reasons.push(Why::of_note(note, rules));
    }
    for (list, _) in project.annotations.lists.iter() {
        reasons.extend((0..list.entries.len()).map(|index| Why::of_entry(list, index, rules)));
    }
    for pairing in gaps.history.latest().await? {
        reasons.extend(gaps.explained(&pairing).await?.whys.iter().cloned());
    }
    Ok(reasons)
}
