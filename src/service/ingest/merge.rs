//! Keeps what is stored about a run in step with its uploads.

use super::catalog;
use crate::parity::{Catalog, Results, RunId, RunSummary, RunTags, Status, StoredId};
use crate::service::shared::blocking;
use crate::service::{Error, ProjectState, Result, Service};
use crate::store::uploads::UploadRow;
use crate::store::{self, Connection};

/// What follows from merging a run's parts.
pub(super) struct Merged {
    pub summary: RunSummary,
    contested: Vec<(StoredId, Status)>,
    warnings: Vec<String>,
}

impl Merged {
    pub fn of(results: &Results, catalog: &Catalog) -> Self {
        let summary = RunSummary::of(results, catalog);
        Self {
            summary,
            contested: results.contested().collect(),
            warnings: results.warnings(catalog),
        }
    }
}

/// Updates a locked run's tags and summary from its uploads, and publishes it. Returns any warnings about the merge.
pub(super) async fn refresh_summary(
    db: &mut Connection,
    project: &ProjectState,
    run: RunId,
    uploads: &[UploadRow],
    merged: Option<Merged>,
) -> Result<Vec<String>> {
    let live = || uploads.iter().filter(|upload| upload.voided.is_none());
    let tags = RunTags::merged(live().map(|upload| &upload.tags));
    let tags = RunTags {
        uploads: live().map(|upload| upload.id).collect(),
        ..tags
    };
    let Merged {
        summary,
        contested,
        warnings,
    } = match merged {
        Some(merged) => merged,
        None => {
            let parts = store::results::load(db, &tags.uploads).await?;
            let catalog = catalog::newest(db, project).await?;
            blocking(move || {
                store::results::merge(&parts, &catalog)
                    .map(|results| Merged::of(&results, &catalog))
            })
            .await??
        }
    };
    if store::runs::accepted_summary(db, run)
        .await?
        .is_some_and(|accepted| !summary.keeps_acceptance_of(&accepted))
    {
        store::runs::set_accepted(db, run, None).await?;
    }
    store::runs::set_state(db, run, &tags, &summary, &contested).await?;
    store::runs::publish(db, project.id, run).await?;
    Ok(warnings)
}

/// Merges again the runs whose shards an older onpar took for retries.
pub async fn refresh_old_runs(service: &Service, project: &ProjectState) -> Result<()> {
    let runs = store::runs::to_merge_again(&mut *service.connection().await?, project.id).await?;
    for run in runs {
        match merge_again(service, project, run).await {
            // One damaged run must not keep the others from being scored.
            Err(Error::Internal(cause)) => tracing::error!("cannot merge run {run} again: {cause}"),
            outcome => outcome?,
        }
    }
    Ok(())
}

async fn merge_again(service: &Service, project: &ProjectState, run: RunId) -> Result<()> {
    let mut transaction = service.begin().await?;
    if store::runs::lock_to_merge_again(&mut transaction, run).await? {
        let uploads = store::uploads::of_run(&mut transaction, run).await?;
        refresh_summary(&mut transaction, project, run, &uploads, None).await?;
    }
    Ok(store::commit(transaction).await?)
}
