//! Recognises the merge commits that CI systems make to test a pull request.

use itertools::Itertools;

use super::Environment;

/// The author of the merges of a Jenkins agent that has no identity of its own.
const JENKINS_AUTHOR: &str = "Jenkins <nobody@nowhere>";

/// A commit that the CI made to test a pull request together with its target branch.
pub(super) struct Merge {
    pub commit: String,
    /// The pull request's own commit.
    pub source: String,
    /// The target branch's commit.
    pub target: String,
    /// True if it was made on this machine, so that no other job has the same hash.
    pub is_local: bool,
}

impl Environment<'_> {
    /// Describes a commit if it is the CI's merge.
    ///
    /// Returns None for any other commit, such as a merge that the pull request's author made.
    pub(super) fn ci_merge(&self, revision: &str) -> Option<Merge> {
        let commit = self.git.commit_hash(revision)?;
        let raw = self.git.raw_commit(&commit)?;
        let (header, message) = raw.split_once("\n\n")?;
        let (first_parent, second_parent) = two_parents(header)?;

        // GitHub and Azure Repos merge the pull request into its target.
        let is_by_github = message.starts_with(&format!("Merge {second_parent} into "));
        let is_by_azure = self.azure_pull_request_head().as_deref() == Some(second_parent);
        if is_by_github || is_by_azure {
            return Some(Merge {
                commit,
                source: second_parent.to_owned(),
                target: first_parent.to_owned(),
                is_local: false,
            });
        }

        // Jenkins merges the target into the pull request.
        let is_by_jenkins = match self.jenkins_pull_request_head() {
            Some(head) if head == commit => false,
            Some(head) if head == first_parent => true,
            _ => header.contains(JENKINS_AUTHOR),
        };
        if !is_by_jenkins {
            return None;
        }
        Some(Merge {
            commit,
            source: first_parent.to_owned(),
            target: second_parent.to_owned(),
            is_local: true,
        })
    }
}

/// Returns the parents in a merge's header. In a shallow clone, nothing else shows them.
fn two_parents(header: &str) -> Option<(&str, &str)> {
    header
        .lines()
        .filter_map(|line| line.strip_prefix("parent "))
        .collect_tuple()
}
