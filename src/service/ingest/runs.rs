//! Runs and their uploads: what arrived, and an editor's corrections.

use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use utoipa::IntoParams;

use super::merge::refresh_summary;
use crate::parity::{Platform, Run, RunId, UploadId};
use crate::report::admin::Scope;
use crate::report::ingest::{Because, PartEntry, RunDetail, RunEntry, UploadEntry};
use crate::report::{Side, job_url};
use crate::service::{Access, Error, Page, Paging, ProjectState, Result, StoredResults};
use crate::store;
use crate::store::uploads::UploadRow;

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

fn entry(project: &ProjectState, run: &Arc<Run>) -> RunEntry {
    let timeline = &project.timeline;
    let role = timeline.role(run);
    let held_against = timeline
        .pair(run)
        .map(|pairing| (&*pairing.baseline).into());
    RunEntry {
        side: Side::of_run(run, timeline.incomplete_because(run, role)),
        series: run.series.name(),
        branches: run.tags.branches.clone(),
        base_commit: run.tags.base_commit.clone(),
        accepted: run.accepted.clone(),
        pruned: run.pruned,
        unpaired_because: timeline
            .why_unpaired(run)
            .filter(|_| Option::is_none(&held_against) && !run.pruned),
        what_to_do: timeline.what_to_do(run, role).map(str::to_owned),
        held_against,
    }
}

/// Newest first.
pub fn list(project: &ProjectState, query: &RunsQuery, paging: Paging) -> Result<Page<RunEntry>> {
    let platform = query
        .platform
        .as_ref()
        .map(|name| project.platform(name))
        .transpose()?;
    let is_wanted = |run: &&Arc<Run>| {
        platform
            .as_ref()
            .is_none_or(|platform| run.platform == *platform)
            && query
                .series
                .as_ref()
                .is_none_or(|name| run.series.is_named(name))
            && query
                .branch
                .as_ref()
                .is_none_or(|branch| run.tags.branches.contains(branch))
            && query
                .commit
                .as_ref()
                .is_none_or(|commit| run.is_at(commit.trim()))
            && (query.incomplete != Some(true)
                || !project
                    .timeline
                    .is_complete(run, project.timeline.role(run)))
    };
    let runs = project
        .timeline
        .all_runs()
        .filter(is_wanted)
        .sorted_by_key(|run| std::cmp::Reverse((run.time, run.id)));
    Ok(paging.of(runs.as_slice(), |run| entry(project, run)))
}

pub async fn detail(results: &StoredResults, id: RunId) -> Result<RunDetail> {
    let StoredResults {
        project, service, ..
    } = results;
    let run = project.run(id)?;
    let mut db = service.connection().await?;
    let uploads = store::uploads::of_run(&mut db, id).await?;
    let parts = store::results::parts(
        &mut db,
        &uploads.iter().map(|upload| upload.id).collect::<Vec<_>>(),
    )
    .await?;
    let upload_entry = |upload: UploadRow| {
        let own = parts
            .iter()
            .filter(|part| part.upload == upload.id && part.info.key.attempt.round >= 0);
        let parts = own.map(|part| PartEntry {
            slot: part.info.key.slot.clone(),
            attempt: part.info.key.attempt.number,
            tests: part.info.findings.tests,
            job_url: job_url(&part.info.findings, project.settings.repository.as_deref()),
            facts: part.info.findings.facts.iter().cloned().collect(),
        });
        UploadEntry {
            upload: upload.id,
            parts: parts.collect(),
            receipt: upload.receipt,
            voided: upload.voided,
        }
    };
    let uploads = uploads.into_iter().map(upload_entry).collect();
    let lacks = run.summary.missing_as_text();
    Ok(RunDetail {
        entry: entry(project, run),
        lacks,
        configs: run.summary.configs.clone(),
        uploads,
    })
}

/// Accepts an incomplete run. None withdraws the acceptance.
pub async fn accept(access: &Access, id: RunId, because: Option<Because>) -> Result<RunDetail> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let mark = because
        .map(|because| writer.stamp(because.reason.as_deref()))
        .transpose()?;
    let mut transaction = writer.begin().await?;
    store::runs::set_accepted(&mut transaction, project.run(id)?.id, mark.as_ref()).await?;
    store::runs::publish(&mut transaction, project.id, id).await?;
    detail(&StoredResults::new(&writer.commit(transaction).await?), id).await
}

/// Leaves an upload out of its run. None makes it count again.
pub async fn void(
    access: &Access,
    upload: UploadId,
    because: Option<Because>,
) -> Result<RunDetail> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let mark = because
        .map(|because| writer.stamp(because.reason.as_deref()))
        .transpose()?;
    let mut transaction = writer.begin().await?;
    let run = store::uploads::run_of(&mut transaction, project.id, upload).await?;
    let run =
        run.ok_or_else(|| Error::NotFound(format!("{} has no upload {upload}", project.name)))?;
    if store::runs::lock(&mut transaction, run).await? {
        return Err(Error::Conflict(format!(
            "run {run} was pruned, so its uploads cannot be changed"
        )));
    }
    store::uploads::set_voided(&mut transaction, upload, mark.as_ref()).await?;
    // The acceptance was for the run with this upload in it, so it ends.
    if mark.is_some() {
        store::runs::set_accepted(&mut transaction, run, None).await?;
    }
    let uploads = store::uploads::of_run(&mut transaction, run).await?;
    refresh_summary(&mut transaction, project, run, &uploads, None).await?;
    store::runs::date_commit(
        &mut transaction,
        project.id,
        &project.run(run)?.commit,
        project.now(),
    )
    .await?;
    detail(&StoredResults::new(&writer.commit(transaction).await?), run).await
}
