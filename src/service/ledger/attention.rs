//! Lists what in the ledger needs somebody to act.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::IntoParams;

use super::rules;
use crate::parity::ledger::attention::{self, Attention, Concern};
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
    let find = move || {
        attention::find(
            &latest,
            project.rules(),
            &rule_uses,
            &project.annotations,
            project.today,
        )
    };
    gaps.service.compute(find).await
}
