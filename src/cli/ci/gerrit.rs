//! Gerrit's changes, as Jenkins' Gerrit Trigger and Zuul pass them on.
//!
//! A change is a pull request. Its job often has the target branch's name in every other variable,
//! so what is found here corrects what the CI system said.

use regex::regex;

use super::{Build, Environment};

/// The address that Zuul gives `origin` in the repositories that it prepares.
const ZUUL_ORIGIN: &str = "file:///dev/null";

impl Environment<'_> {
    /// Zuul sets variables only where a job asks for them, but its checkout gives it away.
    pub(super) fn is_zuul(&self) -> bool {
        self.is_set("ZUUL_CHANGE") || self.git.origin_url().as_deref() == Some(ZUUL_ORIGIN)
    }

    pub(super) fn apply_gerrit_event(&self, build: &mut Build) {
        // The variables then describe the change too, but the job tests its branch.
        if self.var("GERRIT_EVENT_TYPE").as_deref() == Some("change-merged") {
            if let Some(branch) = self.var("GERRIT_BRANCH") {
                build.detected.branch = Some(branch);
            }
            return;
        }

        if let Some(number) = self.change_number() {
            self.apply_change(build, number);
        } else if let Some(reference) = self.var("GERRIT_REFNAME")
            && let Some(tag) = reference.strip_prefix("refs/tags/")
        {
            build.detected.branch = None;
            build.detected.tag = Some(tag.to_owned());
        }
    }

    fn change_number(&self) -> Option<u64> {
        for name in ["GERRIT_CHANGE_NUMBER", "ZUUL_CHANGE"] {
            // A job's parameter may default to 0.
            if let Some(number @ 1..) = self.number::<u64>(name) {
                return Some(number);
            }
        }
        let reference = self.var("GERRIT_REFSPEC")?;
        let captures = regex!(r"^refs/changes/\d+/(\d+)/\d+$").captures(&reference)?;
        captures[1].parse().ok()
    }

    fn apply_change(&self, build: &mut Build, number: u64) {
        let detected = &mut build.detected;
        detected.pull_request = Some(number);
        detected.branch = None;

        // A job that fetches the change itself has the target branch's commit in `GIT_COMMIT`.
        if let Some(patch_set) = self.var("GERRIT_PATCHSET_REVISION") {
            detected.commit = Some(patch_set);
        }

        let target_branch = self
            .var("GERRIT_BRANCH")
            .or_else(|| self.var("ZUUL_BRANCH"));
        if let Some(branch) = target_branch {
            let commit = detected.commit.as_deref().unwrap_or("HEAD");
            detected.base_commit = self.git.merge_base_with_branch(&branch, commit);
        }
    }
}
