//! Makes a release: chooses its runs, freezes them, and stores the result.

use std::collections::BTreeMap;

use itertools::Itertools;
use time::OffsetDateTime;

use super::choose_runs::{ChosenRuns, choose_runs};
use super::{freeze, predecessor, read};
use crate::formats::fields;
use crate::parity::{Pairing, RunId, Stamp, Timeline};
use crate::report::admin::Scope;
use crate::report::releases::{NewRelease, ReleaseHead, ReleaseInfo, ReleaseSummary, Superseded};
use crate::service::{Access, Comparisons, Error, Gaps, ProjectState, Result, StoredResults, Wait};
use crate::store;
use crate::store::block::Block;

/// Makes a release. For a dry run it returns the same answer, and stores nothing.
pub async fn create(access: &Access, request: NewRelease) -> Result<ReleaseInfo> {
    let writer = access.require(Scope::Edit)?;
    let project = &access.project;
    let name = fields::slug("name", &request.name)?;
    if let Some((after, ())) = writer.earlier().await? {
        return read::info(&StoredResults::new(&after), &name).await;
    }

    let commit = fields::commit("commit", &request.commit)?;
    if project.release_summary(&name).is_ok() {
        return Err(name_is_taken(&name));
    }
    let named_previous = named_release(project, request.previous.as_deref())?;
    let replaced = named_release(project, request.supersedes.as_deref())?;

    let gaps = Gaps::new(access).waiting(Wait::Forever);
    let chosen = choose_runs(&gaps.comparisons, &request, &commit).await?;
    let mut head = new_head(&project.timeline, &chosen, commit, writer.stamp(None)?);
    let previous = named_previous.or_else(|| predecessor::find(project, &head.commit, replaced));

    let document = freeze::document(&gaps, &name, &mut head, chosen.clone(), previous).await?;
    if request.dry_run {
        return Ok(ReleaseInfo {
            release: document.release,
            superseded: None,
        });
    }
    let pack = move || store::releases::pack_document(document);
    let document = access.service.compute(pack).await??;
    let results = copy_results(&gaps.comparisons, &chosen.pairings).await?;

    let mut transaction = writer.begin().await?;
    let added = store::releases::add(&mut transaction, project.id, &name, &head, &document).await?;
    let Some(id) = added else {
        let error = name_is_taken(&name);
        return Err(writer.unless_repeated(transaction, error).await);
    };
    for (run, blocks) in &results {
        store::releases::add_results(&mut transaction, id, *run, blocks).await?;
    }
    if let Some(replaced) = replaced {
        // A release that was marked as superseded already keeps that mark's reason.
        let earlier_mark = replaced.superseded.as_ref();
        let mark = Superseded {
            successor: Some(name.clone()),
            stamp: writer.stamp(earlier_mark.map(|mark| mark.stamp.reason.as_str()))?,
        };
        store::releases::supersede(&mut transaction, replaced.id, Some(&mark)).await?;
    }
    store::projects::touch(&mut transaction, project.id).await?;
    let after = writer.commit(transaction).await?;

    read::info(&StoredResults::new(&after), &name).await
}

fn name_is_taken(name: &str) -> Error {
    Error::Conflict(format!(
        "release `{name}` exists and cannot change; \
         make another with `supersedes`, which marks this one as superseded"
    ))
}

/// Looks up a release that the request may or may not name.
fn named_release<'a>(
    project: &'a ProjectState,
    name: Option<&str>,
) -> Result<Option<&'a ReleaseSummary>> {
    name.map(|name| project.release_summary(name)).transpose()
}

/// Returns the head of a release of these runs, still without scores.
fn new_head(
    timeline: &Timeline,
    chosen: &ChosenRuns,
    commit: String,
    created: Stamp,
) -> ReleaseHead {
    let pairings = &chosen.pairings;
    let targets = pairings.iter().map(|pairing| &pairing.target).collect_vec();

    // The request may have shortened the hash, so take it as a run spells it.
    let commit = match targets.iter().find(|run| run.is_at(&commit)) {
        Some(run) => run.commit.clone(),
        None => commit,
    };
    let newest_time = targets.iter().map(|run| run.time).max();
    let runs = pairings
        .iter()
        .flat_map(|pairing| [pairing.baseline.id, pairing.target.id])
        .unique()
        .collect();
    ReleaseHead {
        commit,
        branch: branch_of(timeline, pairings).cloned(),
        time: newest_time.unwrap_or(OffsetDateTime::UNIX_EPOCH),
        runs,
        created,
        scores: BTreeMap::new(),
    }
}

/// Returns the default branch if any of the target runs is on it, else any branch that one is on.
fn branch_of<'a>(timeline: &'a Timeline, pairings: &'a [Pairing]) -> Option<&'a String> {
    let targets = pairings.iter().map(|pairing| &pairing.target);
    let named_branches = targets.clone().flat_map(|run| &run.tags.branches);
    std::iter::once(&timeline.default_branch)
        .chain(named_branches)
        .find(|branch| targets.clone().any(|run| run.is_on(branch)))
}

/// Packs each run's results for the release to keep, so that no later change to a run reaches it.
async fn copy_results(
    comparisons: &Comparisons,
    pairings: &[Pairing],
) -> Result<BTreeMap<RunId, Vec<Block>>> {
    let results = &comparisons.results;
    let mut copies = BTreeMap::new();

    for pairing in pairings {
        let stored = results.load(&pairing.target).await?;
        let pair = comparisons.pair(pairing).await?;
        let pack = move || store::releases::pack_results(&pair.outcomes_as_compared(&stored));
        copies.insert(pairing.target.id, results.service.compute(pack).await??);
    }

    for Pairing { baseline, .. } in pairings {
        if copies.contains_key(&baseline.id) {
            continue;
        }
        let stored = results.load(baseline).await?;
        let pack = move || {
            let outcomes = stored.present().map(|(test, outcome)| (test, *outcome));
            store::releases::pack_results(&outcomes.collect_vec())
        };
        copies.insert(baseline.id, results.service.compute(pack).await??);
    }
    Ok(copies)
}
