//! Azure Pipelines.

use super::{Build, Detected, Environment, attempt_number, pull_request_in_ref};

impl Environment<'_> {
    pub(super) fn is_azure(&self) -> bool {
        self.is_set("TF_BUILD")
    }

    pub(super) fn azure_build(&self) -> Build {
        let reference = self.var("BUILD_SOURCEBRANCH").unwrap_or_default();
        // For a repository on GitHub, the id is not the number that people see.
        let pull_request = self
            .number("SYSTEM_PULLREQUEST_PULLREQUESTNUMBER")
            .or_else(|| pull_request_in_ref(&reference))
            .or_else(|| self.number("SYSTEM_PULLREQUEST_PULLREQUESTID"));
        let retry = self.number("SYSTEM_JOBATTEMPT").unwrap_or(1);

        let mut build = Build::of(Detected {
            commit: self.var("BUILD_SOURCEVERSION"),
            branch: reference.strip_prefix("refs/heads/").map(str::to_owned),
            tag: reference.strip_prefix("refs/tags/").map(str::to_owned),
            pull_request,
            // Azure calls a job of the YAML file a phase, and each leg of its matrix a job.
            job: self.var("SYSTEM_PHASENAME"),
            job_url: self.azure_build_url(),
            attempt: attempt_number(self.number("BUILD_BUILDID"), retry),
            ..Detected::default()
        });
        if pull_request.is_some() {
            self.apply_azure_pull_request(&mut build);
        }
        build
    }

    /// Returns the pull request's own commit. The job checks out a merge of it.
    pub(super) fn azure_pull_request_head(&self) -> Option<String> {
        self.var("SYSTEM_PULLREQUEST_SOURCECOMMITID")
    }

    fn apply_azure_pull_request(&self, build: &mut Build) {
        if let Some(source) = self.var("SYSTEM_PULLREQUEST_SOURCEBRANCH") {
            build.detected.branch = Some(source.trim_start_matches("refs/heads/").to_owned());
        }

        let checked_out = build.ci_commit.as_deref();
        if let Some(merge) = checked_out.and_then(|commit| self.ci_merge(commit)) {
            build.record_merge(merge);
        } else if let Some(head) = self.azure_pull_request_head() {
            build.detected.commit = Some(head);
        }
    }

    fn azure_build_url(&self) -> Option<String> {
        let organization = self.var("SYSTEM_COLLECTIONURI")?;
        let project = self.var("SYSTEM_TEAMPROJECTID")?;
        let build = self.var("BUILD_BUILDID")?;
        Some(format!(
            "{organization}{project}/_build/results?buildId={build}"
        ))
    }
}
