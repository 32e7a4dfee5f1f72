//! Finds the release that a new one is measured against.

use crate::report::releases::{ReleaseHead, ReleaseSummary};
use crate::service::ProjectState;

/// Returns the last earlier release of the new one's branch, else of the default branch.
///
/// Superseded releases do not count, and nor does `replaced`, which the new one supersedes.
pub(super) fn find<'a>(
    project: &'a ProjectState,
    new: &ReleaseHead,
    replaced: Option<&ReleaseSummary>,
) -> Option<&'a ReleaseSummary> {
    let candidates: Vec<&ReleaseSummary> = project
        .releases
        .iter()
        .filter(|old| old.superseded.is_none())
        .filter(|old| replaced.is_none_or(|replaced| replaced.id != old.id))
        .filter(|old| old.head.time <= new.time && old.head.commit != new.commit)
        .collect();

    let default_branch = &project.timeline.default_branch;
    for branch in new.branch.iter().chain([default_branch]) {
        let last = candidates
            .iter()
            .rfind(|old| is_on_branch(project, &old.head, branch));
        if let Some(last) = last {
            return Some(last);
        }
    }
    None
}

/// Whether the release, or any run of its commit, is on the branch.
///
/// The runs count because a branch may be cut at a release later, and because old releases did not
/// store their branch.
fn is_on_branch(project: &ProjectState, release: &ReleaseHead, branch: &str) -> bool {
    let mut branches: Vec<&String> = release.branch.iter().collect();
    for name in release.scores.keys() {
        let Ok(platform) = project.platform(name) else {
            continue;
        };
        for run in project.timeline.runs_at(&platform, &release.commit) {
            if !run.is_pull_request() {
                branches.extend(&run.tags.branches);
            }
        }
    }

    if branches.is_empty() {
        return branch == project.timeline.default_branch;
    }
    branches.iter().any(|name| *name == branch)
}
