//! Completes the last term of a query that is being typed.

use std::sync::Arc;

use itertools::Itertools;

use crate::parity::query::{self, Facts, Language};
use crate::parity::rules::tags::{CATEGORY, OWNER};
use crate::service::{Result, StoredResults};

const MOST: usize = 20;

/// Each is the whole query.
pub async fn completions(results: &StoredResults, text: &str) -> Result<Vec<String>> {
    let project = Arc::clone(&results.project);
    let last = text
        .rsplit([' ', '('])
        .next()
        .unwrap_or_default()
        .trim_start_matches('-');
    let (before, last) = (
        text[..text.len() - last.len()].to_owned(),
        last.to_lowercase(),
    );
    let tags = results.tags().await?;
    let complete = move || {
        let platforms = project.active_platforms();
        let language = Language {
            rules: project.rules(),
            platforms: &platforms,
            facts: Facts::History,
        };
        let Some((key, begun)) = last.split_once(':') else {
            let keys = language
                .keys()
                .into_iter()
                .filter(|key| key.starts_with(&last));
            return keys.map(|key| format!("{before}{key}:")).collect();
        };
        let column = tags.column(key).ok();
        let of_rules = project.rules().known.iter().map(|rule| &rule.reason);
        let reasons = of_rules.chain(project.annotations.in_force().map(|note| &note.body.reason));
        let of_reasons = reasons.filter_map(|reason| match key {
            OWNER => reason.owner.as_ref(),
            CATEGORY => reason.category.as_ref(),
            "ticket" => reason.ticket.as_ref(),
            _ => None,
        });
        let found = column
            .iter()
            .flat_map(|column| &column.values()[1..])
            .chain(of_reasons);
        let found = found
            .filter(|value| value.to_lowercase().contains(begun))
            .unique();
        let closest = found.k_smallest_by_key(MOST, |value| {
            (
                !value.to_lowercase().starts_with(begun),
                value.len(),
                *value,
            )
        });
        let fixed = language
            .fixed_values(key)
            .into_iter()
            .filter(|value| value.to_lowercase().contains(begun));
        let terms = fixed
            .map(|value| format!("{key}:{value}"))
            .chain(closest.map(|value| query::tag_term(key, Some(value))));
        terms
            .take(MOST)
            .map(|term| format!("{before}{term}"))
            .collect()
    };
    results.service.compute(complete).await
}
