//! Finds the release that a new one is measured against: the latest one that it descends from.
//!
//! onpar has no repository to ask. Its evidence is the branches that runs are on, and the base
//! commits that they name.

use std::sync::Arc;

use foldhash::HashSet;
use time::OffsetDateTime;

use crate::parity::Run;
use crate::report::releases::ReleaseSummary;
use crate::service::ProjectState;

/// What the runs of one commit say about its place in the repository.
struct Commit<'a> {
    name: &'a str,
    runs: Vec<&'a Arc<Run>>,
}

impl<'a> Commit<'a> {
    fn find(project: &'a ProjectState, name: &'a str) -> Self {
        let platforms = project.platforms.iter().map(|row| &row.platform);
        let runs = platforms.flat_map(|platform| project.timeline.runs_at(platform, name));
        Self {
            name,
            runs: runs.collect(),
        }
    }

    /// Returns when the commit was first tested on the branch, or None if it is not on it.
    fn time_on(&self, branch: &str) -> Option<OffsetDateTime> {
        let on_branch = self.runs.iter().filter(|run| run.is_on(branch));
        on_branch.map(|run| run.time).min()
    }

    fn branches(&self) -> Vec<&'a str> {
        let mut branches = Vec::new();
        for &run in &self.runs {
            let names = run.tags.branches.iter().map(String::as_str);
            branches.extend(names.filter(|branch| run.is_on(branch)));
        }
        branches.sort_unstable();
        branches.dedup();
        branches
    }

    fn is_same(&self, other: &Commit<'_>) -> bool {
        self.name == other.name || self.runs.iter().any(|run| run.is_at(other.name))
    }

    /// Whether this is the other commit, or comes before it on one of that one's branches.
    fn leads_to(&self, other: &Commit<'_>) -> bool {
        if self.is_same(other) {
            return true;
        }
        other.branches().into_iter().any(|branch| {
            match (self.time_on(branch), other.time_on(branch)) {
                (Some(own_time), Some(other_time)) => own_time <= other_time,
                _ => false,
            }
        })
    }

    fn earliest_time(&self) -> Option<OffsetDateTime> {
        self.runs.iter().map(|run| run.time).min()
    }
}

/// Returns the latest release that the commit descends from, if there is evidence of any.
///
/// Releases of the same commit and superseded ones do not count. Nor does `replaced`, which the new
/// release supersedes.
pub(super) fn find<'a>(
    project: &'a ProjectState,
    commit: &str,
    replaced: Option<&ReleaseSummary>,
) -> Option<&'a ReleaseSummary> {
    let released = Commit::find(project, commit);
    let mut candidates = Vec::new();
    for release in &project.releases {
        let is_replaced = replaced.is_some_and(|replaced| replaced.id == release.id);
        let its_commit = Commit::find(project, &release.head.commit);
        if release.superseded.is_none() && !is_replaced && !its_commit.is_same(&released) {
            candidates.push((release, its_commit));
        }
    }

    // Look on the commit's own branch, then where that branch began, and so on.
    let mut visited = HashSet::default();
    let mut descendant = released;
    while visited.insert(descendant.name) {
        let latest = candidates
            .iter()
            .filter(|(_, its_commit)| its_commit.leads_to(&descendant))
            .max_by_key(|(_, its_commit)| its_commit.earliest_time());
        if let Some((release, _)) = latest {
            return Some(release);
        }
        descendant = Commit::find(project, starting_point(project, &descendant)?);
    }
    None
}

/// Returns a commit of another branch that this one descends from.
///
/// That is its own base commit. Failing that, it comes from the newest earlier run of its branch
/// that names a base commit or is on a second branch too.
fn starting_point<'a>(project: &'a ProjectState, commit: &Commit<'a>) -> Option<&'a str> {
    let timeline = &project.timeline;
    // The default branch starts from no other.
    if commit.time_on(&timeline.default_branch).is_some() {
        return None;
    }
    if let Some(base) = commit.runs.iter().find_map(|run| base_commit_of(run)) {
        return Some(base);
    }

    let mut earlier_runs: Vec<&Arc<Run>> = Vec::new();
    for branch in commit.branches() {
        let time = commit.time_on(branch)?;
        let on_branch = timeline.all_runs().filter(|run| run.is_on(branch));
        earlier_runs.extend(on_branch.filter(|run| run.time <= time && !run.is_at(commit.name)));
    }
    earlier_runs.sort_by(|left, right| right.order().cmp(&left.order()));
    earlier_runs.into_iter().find_map(|run| {
        if run.tags.branches.len() > 1 {
            Some(run.commit.as_str())
        } else {
            base_commit_of(run)
        }
    })
}

fn base_commit_of(run: &Run) -> Option<&str> {
    let base = run.tags.base_commit.as_deref()?;
    (!run.is_at(base)).then_some(base)
}
