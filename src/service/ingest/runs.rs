//! Runs and their uploads: what arrived, and an editor's corrections.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;

use super::merge::refresh_summary;
use crate::parity::{PartInfo, Platform, Run, RunId, Timeline, UploadId};
use crate::report::admin::Scope;
use crate::report::ingest::{CorrectionReason, PartEntry, RunDetail, RunEntry, UploadEntry};
use crate::report::{RunRef, Side, job_url};
use crate::service::{Access, Error, Page, Paging, ProjectState, Result, StoredResults};
use crate::store::results::PackedPart;
use crate::store::uploads::UploadRow;
use crate::store::{self, Connection};

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunsQuery {
    pub platform: Option<Platform>,
    /// Such as `python=3.12`.
    pub series: Option<String>,
    pub branch: Option<String>,
    /// Whole, or its first seven digits or more.
    pub commit: Option<String>,
    /// Only incomplete runs.
    pub incomplete: Option<bool>,
}

impl RunsQuery {
    /// Returns true if the run passes every filter but that of the platform.
    fn matches(&self, run: &Run, timeline: &Timeline) -> bool {
        if let Some(series) = &self.series
            && !run.series.is_named(series)
        {
            return false;
        }
        if let Some(branch) = &self.branch
            && !run.tags.branches.contains(branch)
        {
            return false;
        }
        if let Some(commit) = &self.commit
            && !run.is_at(commit.trim())
        {
            return false;
        }
        if self.incomplete == Some(true) {
            return !timeline.is_complete(run, timeline.role(run));
        }
        true
    }
}

/// Returns a page of the runs that match the query, newest first.
pub fn list(project: &ProjectState, query: &RunsQuery, paging: Paging) -> Result<Page<RunEntry>> {
    let timeline = &project.timeline;
    let mut runs = timeline.all_runs().collect_vec();
    if let Some(name) = &query.platform {
        let platform = project.platform(name)?;
        runs.retain(|run| run.platform == platform);
    }
    runs.retain(|run| query.matches(run, timeline));
    runs.sort_by_key(|run| Reverse((run.time, run.id)));
    Ok(paging.of(runs.as_slice(), |run| run_entry(timeline, run)))
}

fn run_entry(timeline: &Timeline, run: &Arc<Run>) -> RunEntry {
    let role = timeline.role(run);
    let pairing = timeline.pair(run);
    let unpaired_because = if pairing.is_none() && !run.pruned {
        timeline.why_unpaired(run)
    } else {
        None
    };
    RunEntry {
        side: Side::of_run(run, timeline.incomplete_because(run, role)),
        series: run.series.name(),
        commit_time: run.commit_time,
        tested: run.last_tested(),
        branches: run.tags.branches.clone(),
        base_commit: run.tags.base_commit.clone(),
        accepted: run.accepted.clone(),
        pruned: run.pruned,
        held_against: pairing.map(|pairing| RunRef::from(&*pairing.baseline)),
        unpaired_because,
        what_to_do: timeline.what_to_do(run, role).map(str::to_owned),
    }
}

/// Returns a run with its uploads and their parts.
pub async fn detail(results: &StoredResults, id: RunId) -> Result<RunDetail> {
    let project = &results.project;
    let run = project.run(id)?;

    let mut db = results.service.connection().await?;
    let uploads = store::uploads::of_run(&mut db, id).await?;
    let upload_ids = uploads.iter().map(|upload| upload.id).collect_vec();
    let parts = store::results::parts(&mut db, &upload_ids).await?;

    let uploads = uploads
        .into_iter()
        .map(|upload| upload_entry(project, upload, &parts))
        .collect();
    Ok(RunDetail {
        entry: run_entry(&project.timeline, run),
        lacks: run.summary.missing_as_text(),
        configs: run.summary.configs.clone(),
        uploads,
    })
}

fn upload_entry(
    project: &ProjectState,
    upload: UploadRow,
    run_parts: &[PackedPart],
) -> UploadEntry {
    let repository = project.settings.repository.as_deref();
    let mut parts = Vec::new();
    for part in run_parts.iter().filter(|part| part.upload == upload.id) {
        let PartInfo { key, findings } = &part.info;
        let is_earlier_bazel_try = key.attempt.round < 0;
        if is_earlier_bazel_try {
            continue;
        }
        parts.push(PartEntry {
            slot: key.slot.clone(),
            attempt: key.attempt.number,
            tests: findings.tests,
            job_url: job_url(findings, repository),
            facts: findings.facts.iter().cloned().collect(),
        });
    }
    UploadEntry {
        upload: upload.id,
        receipt: upload.receipt,
        voided: upload.voided,
        parts,
    }
}

/// Accepts an incomplete run as it is. Without `because`, it takes the acceptance back.
pub async fn accept(
    access: &Access,
    id: RunId,
    because: Option<CorrectionReason>,
) -> Result<RunDetail> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let stamp = match because {
        Some(because) => Some(writer.stamp(because.reason.as_deref())?),
        None => None,
    };
    let run = project.run(id)?;

    let mut transaction = writer.begin().await?;
    store::runs::set_accepted(&mut transaction, run.id, stamp.as_ref()).await?;
    store::runs::publish(&mut transaction, project.id, run.id).await?;
    let updated = writer.commit(transaction).await?;

    detail(&StoredResults::new(&updated), id).await
}

/// Leaves an upload out of its run. Without `because`, it makes the upload count again.
pub async fn void(
    access: &Access,
    upload: UploadId,
    because: Option<CorrectionReason>,
) -> Result<RunDetail> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let stamp = match because {
        Some(because) => Some(writer.stamp(because.reason.as_deref())?),
        None => None,
    };

    let mut transaction = writer.begin().await?;
    let run = lock_run_of_upload(&mut transaction, project, upload).await?;
    store::uploads::set_voided(&mut transaction, upload, stamp.as_ref()).await?;
    if stamp.is_some() {
        // Any acceptance was for the run with this upload in it, so it ends.
        store::runs::set_accepted(&mut transaction, run, None).await?;
    }

    let uploads = store::uploads::of_run(&mut transaction, run).await?;
    refresh_summary(&mut transaction, project, run, &uploads, None).await?;
    // The commit's time may have come from this upload.
    let commit = &project.run(run)?.commit;
    store::runs::update_commit_time(&mut transaction, project.id, commit, project.now()).await?;
    let updated = writer.commit(transaction).await?;

    detail(&StoredResults::new(&updated), run).await
}

/// Locks and returns the run that an upload belongs to. Fails if that run has been pruned.
async fn lock_run_of_upload(
    db: &mut Connection,
    project: &ProjectState,
    upload: UploadId,
) -> Result<RunId> {
    let Some(run) = store::uploads::run_of(db, project.id, upload).await? else {
        let message = format!("{} has no upload {upload}", project.name);
        return Err(Error::NotFound(message));
    };
    let is_pruned = store::runs::lock(db, run).await?;
    if is_pruned {
        let message = format!("run {run} was pruned, so its uploads cannot be changed");
        return Err(Error::Conflict(message));
    }
    Ok(run)
}
