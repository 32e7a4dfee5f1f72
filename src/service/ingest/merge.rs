//! Keeps what is stored about a run in step with its uploads.

use super::catalog;
use crate::parity::{Catalog, Results, RunId, RunSummary, RunTags, Status, StoredId, UploadId};
use crate::service::shared::blocking;
use crate::service::{ProjectState, Result};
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
        Self {
            summary: RunSummary::of(results, catalog),
            contested: results.contested().collect(),
            warnings: results.warnings(catalog),
        }
    }
}

/// Updates a locked run's tags and summary from its uploads, and publishes it.
///
/// A caller that has merged the uploads already passes that as `merged`. Returns any warnings about
/// the merge.
pub(super) async fn refresh_summary(
    db: &mut Connection,
    project: &ProjectState,
    run: RunId,
    uploads: &[UploadRow],
    merged: Option<Merged>,
) -> Result<Vec<String>> {
    let tags = tags_of_run(uploads, &project.settings.default_branch);
    let merged = match merged {
        Some(merged) => merged,
        None => load_and_merge(db, project, &tags.uploads).await?,
    };

    store::runs::set_merged(db, run, &tags, &merged.summary, &merged.contested).await?;
    store::runs::publish(db, project.id, run).await?;
    Ok(merged.warnings)
}

fn tags_of_run(uploads: &[UploadRow], default_branch: &str) -> RunTags {
    let counting: Vec<_> = uploads.iter().filter(|upload| !upload.is_void()).collect();
    let of_uploads = counting.iter().map(|upload| &upload.tags);
    let mut tags = RunTags::merged(of_uploads, default_branch);
    tags.uploads = counting.iter().map(|upload| upload.id).collect();
    tags
}

async fn load_and_merge(
    db: &mut Connection,
    project: &ProjectState,
    uploads: &[UploadId],
) -> Result<Merged> {
    let parts = store::results::load(db, uploads).await?;
    let catalog = catalog::newest(db, project).await?;
    blocking(move || {
        let results = store::results::merge(&parts, &catalog)?;
        Ok(Merged::of(&results, &catalog))
    })
    .await?
}
