//! Chooses the earlier run that tells a run's new gaps from its old ones.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::runs::ran_beside;
use crate::parity::{Pairing, Run, Timeline};

/// Returns the runs that could be the gate's reference, best first.
///
/// They are whole runs of the same series: those at the merge base, then earlier ones on the
/// default branch, then later ones there, then earlier ones on the run's own branch, and last
/// the commit's own earlier builds on the default branch.
pub fn candidates<'a>(
    timeline: &'a Timeline,
    run: &'a Run,
    base_commit: Option<&String>,
) -> Vec<&'a Arc<Run>> {
    let default_branch = timeline.default_branch.as_str();
    let mut candidates = Vec::new();

    if let Some(base_commit) = base_commit.or(run.tags.base_commit.as_ref()) {
        candidates.extend(timeline.runs_at(&run.platform, base_commit));
        candidates.sort_by_key(|&candidate| {
            let is_branch_run = !candidate.is_pull_request();
            Reverse((
                LabelMatch::of(run, candidate),
                is_branch_run,
                candidate.order(),
            ))
        });
    }

    candidates.extend(earlier_runs(timeline, run, default_branch));

    // A pull request must not pass just because it is older than the whole history.
    if !run.is_on(default_branch) {
        let later = runs_of_other_commits(timeline, run, default_branch)
            .filter(|candidate| candidate.order() > run.order());
        candidates.extend(later);
    }

    candidates.extend(earlier_runs(timeline, run, timeline.home_branch(run)));

    // A port that pins its commit and moves its SDK has no other history.
    if run.is_on(default_branch) {
        let earlier_builds = timeline
            .runs_before(run, default_branch)
            .filter(|earlier| earlier.is_at(&run.commit) && !ran_beside(earlier, run));
        candidates.extend(earlier_builds);
    }

    // A run must not pass because its labels make a series that the default branch does not have.
    let mut series_runs = timeline.runs_in(&run.platform, &run.series, default_branch);
    if series_runs.next().is_some() {
        candidates.retain(|candidate| candidate.series == run.series);
    }

    candidates.retain(|candidate| candidate.id != run.id && !candidate.tags.partial);
    candidates
}

/// How alike two runs' labels are. The greater value is the closer match.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LabelMatch {
    is_identical: bool,
    shared: usize,
}

impl LabelMatch {
    fn of(run: &Run, candidate: &Run) -> Self {
        Self {
            is_identical: candidate.tags.labels == run.tags.labels,
            shared: run.labels_shared_with(candidate),
        }
    }
}

/// Returns the branch's runs before `run`: newest first, and then by how alike their labels are.
fn earlier_runs<'a>(timeline: &'a Timeline, run: &'a Run, branch: &'a str) -> Vec<&'a Arc<Run>> {
    let mut earlier = runs_of_other_commits(timeline, run, branch)
        .filter(|candidate| candidate.order() < run.order())
        .collect_vec();
    earlier.sort_by_key(|&candidate| {
        Reverse((
            candidate.time,
            LabelMatch::of(run, candidate),
            candidate.order(),
        ))
    });
    earlier
}

/// Returns the platform's runs on the branch, oldest first. Other builds of the run's own commit
/// are left out, since they have the same regressions.
fn runs_of_other_commits<'a>(
    timeline: &'a Timeline,
    run: &'a Run,
    branch: &'a str,
) -> impl Iterator<Item = &'a Arc<Run>> {
    timeline
        .runs_on(&run.platform, branch)
        .filter(|candidate| !candidate.is_at(&run.commit))
}

/// Returns true if the gate should wait, because the baseline has not run this commit and series
/// yet, but usually does. The `reference` comparison shows what is usual.
pub fn expects_baseline(
    timeline: &Timeline,
    pairing: &Pairing,
    reference: Option<&Pairing>,
) -> bool {
    let has_wrong_series = reference.is_some_and(|reference| {
        reference.baseline.series != pairing.baseline.series
            && shared_labels(reference) > shared_labels(pairing)
    });
    if timeline.is_aligned(pairing) && !has_wrong_series {
        return false;
    }

    let usually_runs_the_commit = reference.is_none_or(|reference| timeline.is_aligned(reference));
    if !usually_runs_the_commit {
        return false;
    }

    // Some baselines never run pull requests.
    if pairing.target.is_pull_request() {
        let baseline_runs = timeline.runs_of(&pairing.baseline.platform);
        return baseline_runs.iter().any(|run| run.is_pull_request());
    }
    true
}

fn shared_labels(pairing: &Pairing) -> usize {
    pairing.target.labels_shared_with(&pairing.baseline)
}
