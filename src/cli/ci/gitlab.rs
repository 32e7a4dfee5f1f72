//! GitLab CI.

use regex::regex;
use time::OffsetDateTime;

use super::{Build, Detected, Environment, attempt_number, parse_time};
use crate::parity::Shard;

impl Environment<'_> {
    pub(super) fn is_gitlab(&self) -> bool {
        self.is_set("GITLAB_CI")
    }

    pub(super) fn gitlab_build(&self) -> Build {
        let checked_out = self.var("CI_COMMIT_SHA");
        let source_commit = self.var("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA");
        let commit = source_commit.or(checked_out.clone());
        // GitLab gives the time of the checked-out commit only.
        let time = if commit == checked_out {
            self.gitlab_commit_time()
        } else {
            None
        };

        let branch = self
            .var("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME")
            .or_else(|| self.var("CI_COMMIT_BRANCH"));
        let pull_request = self
            .number("CI_MERGE_REQUEST_IID")
            .or_else(|| self.number("CI_EXTERNAL_PULL_REQUEST_IID"));

        // Only merged results pipelines and merge trains set this variable.
        let merged_onto = self.var("CI_MERGE_REQUEST_TARGET_BRANCH_SHA");
        let is_merged = merged_onto.is_some();
        let base_commit = merged_onto.or_else(|| self.var("CI_MERGE_REQUEST_DIFF_BASE_SHA"));

        // The attempt comes from the pipeline's id, since a job's id would make one job outrank
        // another. Older versions of GitLab give no retry count, so their retries are merged.
        let retry = self.number("CI_JOB_RETRY_COUNT").unwrap_or(0);
        let attempt = attempt_number(self.number("CI_PIPELINE_ID"), retry);

        let job_name = self.var("CI_JOB_NAME");
        let detected = Detected {
            commit,
            time,
            branch,
            pull_request,
            base_commit,
            is_merged,
            attempt,
            job: job_name.as_deref().map(without_parallel_suffix),
            shard: job_name.and_then(|name| self.gitlab_shard(&name)),
            job_url: self.var("CI_JOB_URL"),
            tag: self.var("CI_COMMIT_TAG"),
            ..Detected::default()
        };
        Build {
            detected,
            ci_commit: checked_out.clone(),
            expected_checkout: checked_out,
            may_be_pull_request: false,
        }
    }

    fn gitlab_commit_time(&self) -> Option<OffsetDateTime> {
        parse_time(&self.var("CI_COMMIT_TIMESTAMP")?)
    }

    /// Returns the shard of a job with `parallel: N`.
    ///
    /// `parallel:matrix` sets the node variables too, but its jobs' names do not end in `i/n`.
    fn gitlab_shard(&self, job_name: &str) -> Option<Shard> {
        let index = self.number("CI_NODE_INDEX")?;
        let total = self.number("CI_NODE_TOTAL")?;
        if !job_name.ends_with(&format!(" {index}/{total}")) {
            return None;
        }
        Shard::new(index, total)
    }
}

/// Removes the ` 2/4` or `: [gfx942]` that GitLab adds to the name of a parallel job.
fn without_parallel_suffix(job_name: &str) -> String {
    match regex!(r"^(.+?)(?: \d+/\d+|: \[.*\])$").captures(job_name) {
        Some(captures) => captures[1].to_owned(),
        None => job_name.to_owned(),
    }
}
