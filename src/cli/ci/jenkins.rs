//! Jenkins, with its git and multibranch plugins.

use super::{Build, Detected, Environment, pull_request_in_ref};

/// Where the multibranch, GitHub pull request builder and GitLab plugins put a pull request's
/// number.
const PULL_REQUEST_VARIABLES: [&str; 3] = ["CHANGE_ID", "ghprbPullId", "gitlabMergeRequestIid"];

impl Environment<'_> {
    pub(super) fn is_jenkins(&self) -> bool {
        if self.is_set("JENKINS_URL") {
            return true;
        }
        self.is_set("JENKINS_HOME") && self.is_set("BUILD_NUMBER")
    }

    /// `candidates` are the commit that the user named and the checked-out one.
    pub(super) fn jenkins_build(&self, candidates: &[&str]) -> Build {
        let commit = self
            .var("GIT_COMMIT")
            .or_else(|| self.git.commit_hash("HEAD"));
        let base_commit = commit
            .as_deref()
            .and_then(|commit| self.jenkins_base(commit));

        let detected = Detected {
            commit: commit.clone(),
            base_commit,
            branch: self.jenkins_branch(),
            pull_request: self.jenkins_pull_request(),
            job: self.jenkins_job(),
            tag: self.var("TAG_NAME"),
            job_url: self.var("BUILD_URL"),
            attempt: self.number("BUILD_NUMBER"),
            ..Detected::default()
        };
        let mut build = Build {
            detected,
            ci_commit: commit,
            ..Build::default()
        };

        if build.detected.pull_request.is_some()
            && let Some(merge) = candidates.iter().find_map(|commit| self.ci_merge(commit))
        {
            build.record_merge(merge);
        }
        build
    }

    /// Returns the pull request's commit as Jenkins fetched it, before any merge of its own.
    pub(super) fn jenkins_pull_request_head(&self) -> Option<String> {
        if !self.is_set("CHANGE_ID") {
            return None;
        }
        let branch = self.var("BRANCH_NAME")?;
        self.git
            .commit_hash(&format!("refs/remotes/origin/{branch}"))
    }

    /// Returns the commit at which a pull request left its target branch.
    fn jenkins_base(&self, commit: &str) -> Option<String> {
        let target_branch = self.var("CHANGE_TARGET")?;
        self.git.merge_base_with_branch(&target_branch, commit)
    }

    fn jenkins_branch(&self) -> Option<String> {
        if self.is_set("CHANGE_ID") {
            return self.var("CHANGE_BRANCH");
        }
        if self.is_set("TAG_NAME") {
            return None;
        }
        if let Some(branch) = self.var("BRANCH_NAME") {
            return Some(branch);
        }
        if let Some(branch) = self.var("GIT_LOCAL_BRANCH") {
            return Some(branch);
        }
        match self.var("GIT_BRANCH") {
            Some(reference) => branch_in_ref(&reference),
            None => self.git.pushed_branch(),
        }
    }

    fn jenkins_pull_request(&self) -> Option<u64> {
        for name in PULL_REQUEST_VARIABLES {
            if let Some(number) = self.number(name) {
                return Some(number);
            }
        }
        pull_request_in_ref(&self.var("GIT_BRANCH")?)
    }

    /// Returns the job's name, which is the same on every branch.
    fn jenkins_job(&self) -> Option<String> {
        let name = self.var("JOB_NAME")?;

        // The name of a multibranch job ends in its branch.
        let is_multibranch = self.is_set("BRANCH_NAME");
        if is_multibranch && let Some((job, _branch)) = name.rsplit_once('/') {
            return Some(job.to_owned());
        }
        Some(name)
    }
}

/// Returns the branch in the git plugin's `GIT_BRANCH`, or None if that names a tag or no branch.
///
/// The plugin writes `origin/main`, `refs/remotes/origin/main`, `main` or `origin/tags/v1`.
fn branch_in_ref(reference: &str) -> Option<String> {
    let name = without_remote(reference);
    let is_other_ref = name.starts_with("refs/") || name.starts_with("tags/");
    let is_detached = matches!(name, "detached" | "HEAD");
    if is_other_ref || is_detached {
        return None;
    }
    Some(name.to_owned())
}

fn without_remote(reference: &str) -> &str {
    if let Some(remote_and_name) = reference.strip_prefix("refs/remotes/")
        && let Some((_remote, name)) = remote_and_name.split_once('/')
    {
        return name;
    }
    if let Some(name) = reference.strip_prefix("refs/heads/") {
        return name;
    }
    reference.strip_prefix("origin/").unwrap_or(reference)
}
