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

pub async fn page(
    gaps: &Gaps,
    concern: Option<Concern>,
    paging: Paging,
) -> Result<Page<Attention>> {
    let all = all(&gaps.waiting(Wait::Forever)).await?.unwrap_or_default();
    let wanted: Vec<_> = all
        .iter()
        .filter(|one| concern.is_none_or(|concern| one.concern == concern))
        .collect();
    Ok(paging.of(&wanted, |one| (*one).clone()))
}

/// The most pressing first. None while it is pending.
pub async fn all(gaps: &Gaps) -> Result<Option<Arc<Vec<Attention>>>> {
    let Gaps {
        project,
        history,
        service,
        ..
    } = gaps;
    let make = async {
        let gaps = &gaps.waiting(Wait::Forever);
        let comparisons = gaps.comparisons.uncached();
        let mut latest = Vec::new();
        for sources in gaps
            .latest()
            .await?
            .iter()
            .filter(|sources| !sources.pairing.has_pruned_side())
        {
            latest.push((sources.clone(), comparisons.pair(&sources.pairing).await?));
        }
        let uses = rules::uses(gaps).await?;
        let project = Arc::clone(project);
        let find = move || {
            attention::find(
                &latest,
                project.rules(),
                &uses,
                &project.annotations,
                project.today,
            )
        };
        service.compute(find).await
    };
    let key = AttentionOf {
        version: project.cache_version(),
    };
    // It needs the ages of every series' gaps, and so may read any run.
    let inputs = project.timeline.all_runs();
    history.when_ready(key, inputs, make).await
}
