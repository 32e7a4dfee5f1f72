//! Deleting old results. Scores, gaps and their ages, and releases all stay.

use std::collections::BTreeSet;
use std::sync::Arc;

use time::Duration;

use crate::parity::{Globs, Run, RunId};
use crate::report::admin::Scope;
use crate::report::projects::{PruneRequest, Pruned};
use crate::service::{Access, Error, History, Result};
use crate::store;
use crate::store::unused_messages::InUse;

pub async fn prune(access: &Access, request: PruneRequest) -> Result<Pruned> {
    let writer = access.require(Scope::Admin)?;
    if let Some((_, pruned)) = writer.earlier().await? {
        return Ok(pruned);
    }
    let Access {
        project, service, ..
    } = access;
    let timeline = &project.timeline;
    let history = History::new(access);
    let cutoff = project.now() - Duration::days(request.older_than.into());
    let globs = Globs::new(request.branches.clone())
        .map_err(|_| Error::invalid_field("branches", "is too long"))?;
    let is_on_branches = |run: &Run| match run.pull_request() {
        Some(request) => globs.matches(request) || globs.matches(&run.build),
        None => run.tags.branches.iter().all(|branch| globs.matches(branch)),
    };
    let is_old = |run: &&Arc<Run>| {
        !run.pruned && run.time < cutoff && (request.branches.is_empty() || is_on_branches(run))
    };
    let old: BTreeSet<RunId> = timeline
        .all_runs()
        .filter(is_old)
        .map(|run| run.id)
        .collect();

    let mut needed: BTreeSet<RunId> = history
        .latest()
        .await?
        .iter()
        .map(|pairing| pairing.target.id)
        .collect();
    for platform in project.active_platforms() {
        let newest = |series| {
            timeline
                .runs_in(&platform, series, &timeline.default_branch)
                .next_back()
        };
        needed.extend(
            timeline
                .series_of(&platform)
                .iter()
                .filter_map(newest)
                .map(|run| run.id),
        );
    }
    needed.extend(
        timeline
            .pinned_runs()
            .map(|run| run.id)
            .chain(timeline.runs_that_decide_completeness()),
    );
    let staying = timeline
        .all_runs()
        .filter(|run| !run.pruned && (!old.contains(&run.id) || needed.contains(&run.id)));
    let baselines: Vec<_> = staying
        .filter_map(|run| timeline.pair(run))
        .map(|pairing| pairing.baseline.id)
        .collect();
    needed.extend(baselines);

    let (spared, runs): (Vec<_>, Vec<_>) = old.into_iter().partition(|run| needed.contains(run));
    let bytes = store::runs::result_bytes(&mut *service.connection().await?, &runs).await?;
    let mut messages = 0;
    if !request.dry_run {
        // Store every score first, since a pruned run cannot be scored again.
        for &id in &runs {
            if let Some(pairing) = timeline
                .pair(project.run(id)?)
                .filter(|pairing| !pairing.has_pruned_side())
            {
                history
                    .comparisons
                    .uncached()
                    .ensure_stored(&pairing)
                    .await?;
            }
        }
        for &id in &runs {
            let baseline = timeline
                .pair(project.run(id)?)
                .map(|pairing| pairing.baseline.id);
            let mut transaction = writer.begin().await?;
            store::runs::lock(&mut transaction, id).await?;
            store::runs::prune(&mut transaction, id, baseline).await?;
            store::runs::publish(&mut transaction, project.id, id).await?;
            store::commit(transaction).await?;
        }
        let in_use = InUse::find(&mut *service.connection().await?, project.id).await?;
        let mut transaction = writer.begin().await?;
        messages = in_use.delete_others(&mut transaction, project.id).await?;
        store::commit(transaction).await?;
    }
    let pruned = Pruned {
        runs,
        bytes,
        spared,
        dry_run: request.dry_run,
        messages,
    };
    if !request.dry_run {
        writer.commit_with(writer.begin().await?, &pruned).await?;
    }
    Ok(pruned)
}
