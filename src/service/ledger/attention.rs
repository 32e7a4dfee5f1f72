//! Lists what in the ledger needs somebody to act.

use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;

use super::rules;
use super::skip_lists::reported_by_earlier_baselines;
use crate::parity::ledger::attention::{self, Attention, Concern};
use crate::parity::ledger::skip_lists::gone::absent_tests;
use crate::service::cache::AttentionOf;
use crate::service::{Gaps, Page, Paging, Result, Wait};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OfConcern {
    #[param(inline)]
    pub concern: Option<Concern>,
}

/// Lists the items of one concern, or of all. The most pressing come first.
pub async fn page(
    gaps: &Gaps,
    concern: Option<Concern>,
    paging: Paging,
) -> Result<Page<Attention>> {
    let items = all(&gaps.waiting(Wait::Forever)).await?.unwrap_or_default();
    let wanted: Vec<_> = items
        .iter()
        .filter(|item| concern.is_none_or(|concern| item.concern == concern))
        .collect();
    Ok(paging.of(&wanted, |&item| item.clone()))
}

/// Returns all items, the most pressing first, or None if they are pending.
pub async fn all(gaps: &Gaps) -> Result<Option<Arc<Vec<Attention>>>> {
    let key = AttentionOf {
        version: gaps.project.cache_version(),
    };
    // It needs the ages of every series' gaps, and so may read any run.
    let inputs = gaps.project.timeline.all_runs();
    gaps.history.when_ready(key, inputs, find(gaps)).await
}

async fn find(gaps: &Gaps) -> Result<Vec<Attention>> {
    let gaps = gaps.waiting(Wait::Forever);
    let comparisons = gaps.comparisons.uncached();
    let mut latest = Vec::new();
    for sources in gaps.latest().await? {
        if !sources.pairing.has_pruned_side() {
            let pair = comparisons.pair(&sources.pairing).await?;
            latest.push((sources, pair));
        }
    }
    let rule_uses = rules::uses(&gaps).await?;

    let project = Arc::clone(&gaps.project);
    let pairs = latest.iter().map(|(_, pair)| pair.clone()).collect_vec();
    let find_absent = move || {
        let lists = project.annotations.lists.iter();
        let indexes = lists.map(|(_, index)| index).collect_vec();
        absent_tests(&indexes, &pairs.iter().collect_vec())
    };
    let absent = gaps.service.compute(find_absent).await?;
    let pairings = latest
        .iter()
        .map(|(sources, _)| &sources.pairing)
        .collect_vec();
    let deleted = reported_by_earlier_baselines(&gaps.history, &pairings, &absent).await?;

    let project = Arc::clone(&gaps.project);
    let find = move || {
        attention::find(
            &latest,
            &deleted,
            project.rules(),
            &rule_uses,
            &project.annotations,
            project.today,
        )
    };
    gaps.service.compute(find).await
}
