//! Deletes old runs' results. Their scores, their gaps with their ages, and all releases stay.

use std::collections::BTreeSet;

use time::Duration;

use crate::parity::{Globs, Run, RunId};
use crate::report::admin::Scope;
use crate::report::projects::{PruneRequest, Pruned};
use crate::service::access::Writer;
use crate::service::{Access, Error, History, ProjectState, Result};
use crate::store;
use crate::store::unused_messages::InUse;

pub async fn prune(access: &Access, request: PruneRequest) -> Result<Pruned> {
    let writer = access.require(Scope::Admin)?;
    if let Some((_, pruned)) = writer.earlier().await? {
        return Ok(pruned);
    }

    let history = History::new(access);
    let old = old_runs(&access.project, &request)?;
    let needed = needed_runs(&history, &old).await?;
    let (spared, runs): (Vec<_>, Vec<_>) = old.into_iter().partition(|run| needed.contains(run));
    let bytes = store::runs::result_bytes(&mut *access.service.connection().await?, &runs).await?;
    let mut pruned = Pruned {
        runs,
        bytes,
        spared,
        dry_run: request.dry_run,
        messages: 0,
    };
    if request.dry_run {
        return Ok(pruned);
    }

    store_scores(&history, &pruned.runs).await?;
    delete_results(writer, &access.project, &pruned.runs).await?;
    pruned.messages = delete_unused_messages(writer, access).await?;

    let transaction = writer.begin().await?;
    writer.commit_with(transaction, &pruned).await?;
    Ok(pruned)
}

/// Returns the runs that the request selects and that still have their results.
fn old_runs(project: &ProjectState, request: &PruneRequest) -> Result<BTreeSet<RunId>> {
    let cutoff = project.now() - Duration::days(request.older_than.into());
    let branches = Globs::new(request.branches.clone())
        .map_err(|_| Error::invalid_field("branches", "is too long"))?;
    let old = project
        .timeline
        .all_runs()
        .filter(|run| !run.pruned && run.time.max(run.last_tested()) < cutoff)
        .filter(|run| request.branches.is_empty() || is_only_on(run, &branches));
    Ok(old.map(|run| run.id).collect())
}

/// Whether the globs match all of the run's branches. A pull request's run matches as `pr/N`.
///
/// A run on no branch matches as an empty name, so only `*` selects it.
fn is_only_on(run: &Run, globs: &Globs) -> bool {
    match run.pull_request() {
        Some(pull_request) => globs.matches(pull_request) || globs.matches(&run.build),
        None if run.tags.branches.is_empty() => globs.matches(""),
        None => run.tags.branches.iter().all(|branch| globs.matches(branch)),
    }
}

/// Returns the runs whose results must stay, however old they are.
async fn needed_runs(history: &History, old: &BTreeSet<RunId>) -> Result<BTreeSet<RunId>> {
    let project = &history.project;
    let timeline = &project.timeline;
    let mut needed = BTreeSet::new();

    // Pages show each series' latest complete run, and its latest run of any kind.
    for pairing in history.latest().await? {
        needed.insert(pairing.target.id);
    }
    for platform in project.active_platforms() {
        for series in timeline.series_of(&platform) {
            let mut runs = timeline.runs_in(&platform, &series, &timeline.default_branch);
            needed.extend(runs.next_back().map(|newest| newest.id));
        }
    }
    needed.extend(timeline.pinned_runs().map(|run| run.id));
    needed.extend(timeline.runs_that_decide_completeness());

    // A run that stays needs its baseline.
    let baselines: Vec<RunId> = timeline
        .all_runs()
        .filter(|run| !run.pruned)
        .filter(|run| !old.contains(&run.id) || needed.contains(&run.id))
        .filter_map(|run| timeline.pair(run))
        .map(|pairing| pairing.baseline.id)
        .collect();
    needed.extend(baselines);
    Ok(needed)
}

/// Makes sure that the runs' scores are in the database, since a pruned run cannot be scored again.
async fn store_scores(history: &History, runs: &[RunId]) -> Result<()> {
    let project = &history.project;
    let comparisons = history.comparisons.uncached();
    for &id in runs {
        if let Some(pairing) = project.timeline.pair(project.run(id)?)
            && !pairing.has_pruned_side()
        {
            comparisons.ensure_stored(&pairing).await?;
        }
    }
    Ok(())
}

/// Deletes each run's results in a transaction of its own, so that uploads never wait for long.
async fn delete_results(writer: Writer<'_>, project: &ProjectState, runs: &[RunId]) -> Result<()> {
    for &id in runs {
        let pairing = project.timeline.pair(project.run(id)?);
        let baseline = pairing.map(|pairing| pairing.baseline.id);

        let mut transaction = writer.begin().await?;
        store::runs::lock(&mut transaction, id).await?;
        store::runs::prune(&mut transaction, id, baseline).await?;
        store::runs::publish(&mut transaction, project.id, id).await?;
        store::commit(transaction).await?;
    }
    Ok(())
}

/// Deletes the messages that nothing refers to any more, and returns how many there were.
async fn delete_unused_messages(writer: Writer<'_>, access: &Access) -> Result<u64> {
    let project = access.project.id;
    let in_use = InUse::find(&mut *access.service.connection().await?, project).await?;

    let mut transaction = writer.begin().await?;
    let deleted = in_use.delete_others(&mut transaction, project).await?;
    store::commit(transaction).await?;
    Ok(deleted)
}
