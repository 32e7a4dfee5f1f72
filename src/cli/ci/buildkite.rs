//! Buildkite.

use super::{Build, Detected, Environment, attempt_number, pull_request_in_ref, shard_from_zero};

impl Environment<'_> {
    pub(super) fn is_buildkite(&self) -> bool {
        self.is_set("BUILDKITE")
    }

    pub(super) fn buildkite_build(&self) -> Build {
        let commit = self.buildkite_commit();
        let tag = self.var("BUILDKITE_TAG");
        // A tag's build has the tag's name as its branch.
        let branch = match tag {
            Some(_) => None,
            None => self.var("BUILDKITE_BRANCH"),
        };
        // The variable is `false` outside a pull request.
        let pull_request = self
            .number("BUILDKITE_PULL_REQUEST")
            .or_else(|| pull_request_in_ref(branch.as_deref()?));

        let retry = self.number("BUILDKITE_RETRY_COUNT").unwrap_or(0);
        Build::of(Detected {
            base_commit: commit
                .as_deref()
                .and_then(|commit| self.buildkite_base(commit)),
            commit,
            branch,
            tag,
            pull_request,
            job: self.buildkite_job(),
            job_url: self.buildkite_job_url(),
            shard: shard_from_zero(
                self.number("BUILDKITE_PARALLEL_JOB"),
                self.number("BUILDKITE_PARALLEL_JOB_COUNT"),
            ),
            attempt: attempt_number(self.number("BUILDKITE_BUILD_NUMBER"), retry),
            ..Detected::default()
        })
    }

    /// Returns None for a build that was started by hand or by a schedule, and names no hash.
    fn buildkite_commit(&self) -> Option<String> {
        match self.var("BUILDKITE_COMMIT")?.as_str() {
            "HEAD" => None,
            commit => Some(self.resolve_commit(commit)),
        }
    }

    fn buildkite_base(&self, commit: &str) -> Option<String> {
        let target_branch = self.var("BUILDKITE_PULL_REQUEST_BASE_BRANCH")?;
        self.git.merge_base_with_branch(&target_branch, commit)
    }

    fn buildkite_job(&self) -> Option<String> {
        if let Some(key) = self.var("BUILDKITE_STEP_KEY") {
            return Some(key);
        }
        // The label of a parallel job may hold its index, and its shards must be counted together.
        if self.is_set("BUILDKITE_PARALLEL_JOB") {
            return None;
        }
        self.var("BUILDKITE_LABEL")
    }

    fn buildkite_job_url(&self) -> Option<String> {
        let build = self.var("BUILDKITE_BUILD_URL")?;
        let job = self.var("BUILDKITE_JOB_ID")?;
        Some(format!("{build}#{job}"))
    }
}
