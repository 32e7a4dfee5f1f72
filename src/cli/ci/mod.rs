//! What git and the CI's variables say about the commit under test and the job that tests it.
//!
//! Each CI system's module turns its variables into a [`Build`]. This module then reconciles that
//! with the checkout and with the `--commit` flag.

mod azure;
mod buildkite;
mod circleci;
pub mod comment;
pub mod forge;
mod gerrit;
mod git;
mod github;
mod gitlab;
mod jenkins;
mod merge;

use anyhow::Context;
use regex::regex;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use self::git::Git;
use self::merge::Merge;
use super::environment::non_empty;
use super::output::warn;
use crate::parity::Shard;
use crate::parity::display::short_commit;

/// The largest whole number that every JSON reader holds exactly.
const MAX_ATTEMPT: u64 = 2_u64.pow(53) - 1;
const ATTEMPTS_PER_PIPELINE: u64 = 1000;
/// Anything shorter may be a build number, so it is not taken for the start of a hash.
const MIN_HASH_LENGTH: usize = 7;

/// Variables that show a CI system of which nothing else is known. Most systems set the first.
const SIGNS_OF_CI: [&str; 9] = [
    "CI",
    "CONTINUOUS_INTEGRATION",
    "BUILD_NUMBER",
    "bamboo_buildKey",
    "CODEBUILD_BUILD_ID",
    "GO_PIPELINE_NAME",
    "PROW_JOB_ID",
    "TEAMCITY_VERSION",
    "ZUUL_PIPELINE",
];

/// The variables and the working directory of this process.
const THIS_PROCESS: Environment<'static> = Environment {
    variables: &|name| std::env::var(name).ok(),
    git: Git { folder: "." },
};

/// Everything that is known about the job without asking the user.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detected {
    /// True in any CI system, known or not.
    pub is_in_ci: bool,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub base_commit: Option<String>,
    /// True if the CI merged the commit onto `base_commit`, and tests the result.
    pub is_merged: bool,
    pub job: Option<String>,
    pub job_url: Option<String>,
    pub pull_request: Option<u64>,
    pub time: Option<OffsetDateTime>,
    pub attempt: Option<u64>,
    pub shard: Option<Shard>,
    pub tag: Option<String>,
    /// The checked-out commit, if it is not the one that the CI names.
    pub other_checkout: Option<String>,
}

/// Returns the commit under test, and everything else that was detected.
pub fn detect(commit_flag: Option<&str>) -> anyhow::Result<(String, Detected)> {
    let detected = THIS_PROCESS.detect(non_empty(commit_flag));
    let commit = detected
        .commit
        .clone()
        .context("no commit is known here; give it with --commit")?;

    if let Some(checked_out) = &detected.other_checkout {
        warn(format!(
            "{} is checked out, but the CI's commit {} is used; \
             if that is wrong, add --commit HEAD",
            short_commit(checked_out),
            short_commit(&commit)
        ));
    }
    Ok((commit, detected))
}

/// Returns true in any CI system, known or not.
pub fn is_in_ci() -> bool {
    THIS_PROCESS.detect(None).is_in_ci
}

/// Returns the commit hash for a name that git knows, and any other name unchanged.
pub fn resolve_commit(name: &str) -> String {
    THIS_PROCESS.resolve_commit(name)
}

/// Returns true if the checkout has the commit, so that [`merge_base_with`] may have an answer.
pub fn is_in_checkout(commit: &str) -> bool {
    THIS_PROCESS.git.commit_hash(commit).is_some()
}

/// Returns the newest commit that `commit` shares with a branch. It is `commit` if that is on it.
pub fn merge_base_with(branch: &str, commit: &str) -> Option<String> {
    THIS_PROCESS.git.merge_base_with_branch(branch, commit)
}

/// The sources of detection, which tests replace.
struct Environment<'a> {
    variables: &'a dyn Fn(&str) -> Option<String>,
    git: Git<'a>,
}

/// What one CI system says about its job.
#[derive(Default)]
struct Build {
    detected: Detected,
    /// The commit in the CI's own variable. Naming it with `--commit` still means this build.
    ci_commit: Option<String>,
    /// A commit that the job may have checked out in place of the detected one, such as a merge.
    expected_checkout: Option<String>,
    /// True if the build may be a pull request's although the CI gives no number.
    may_be_pull_request: bool,
}

impl Build {
    /// Returns the build of a CI system that checks out the commit which it names.
    fn of(detected: Detected) -> Self {
        Self {
            ci_commit: detected.commit.clone(),
            expected_checkout: detected.commit.clone(),
            detected,
            may_be_pull_request: false,
        }
    }

    /// Records that the job tests the CI's merge of a pull request.
    ///
    /// The build is filed under the pull request's own commit, which all its jobs share.
    fn record_merge(&mut self, merge: Merge) {
        self.detected.commit = Some(merge.source);
        self.detected.base_commit = Some(merge.target);
        self.detected.is_merged = true;
        self.expected_checkout = Some(merge.commit);
    }
}

/// The commit that the user gave with `--commit`.
struct GivenCommit<'a> {
    /// As the user wrote it.
    name: &'a str,
    /// The full hash if git knows the name, and otherwise the name in lower case.
    hash: String,
}

impl GivenCommit<'_> {
    /// Returns true if this is `commit`, or an abbreviation of it.
    fn matches(&self, commit: Option<&str>) -> bool {
        let Some(commit) = commit else {
            return false;
        };
        if self.hash.len() >= MIN_HASH_LENGTH {
            commit.starts_with(&self.hash)
        } else {
            commit == self.hash
        }
    }
}

impl Environment<'_> {
    fn detect(&self, commit_flag: Option<&str>) -> Detected {
        let head = self.git.commit_hash("HEAD");
        let given = commit_flag.map(|name| self.given_commit(name));

        let mut candidates = Vec::new();
        candidates.extend(given.as_ref().map(|given| given.hash.as_str()));
        candidates.extend(head.as_deref());

        let mut build = self.build(&candidates);
        if build.detected.commit.is_none() {
            build.detected.commit = head.clone();
        }

        if let Some(given) = &given {
            self.apply_given_commit(&mut build, given, head.as_deref());
        } else if head != build.detected.commit && head != build.expected_checkout {
            build.detected.other_checkout = head;
        }

        let mut detected = build.detected;
        detected.time = self.commit_time(&detected);
        detected.attempt = detected.attempt.filter(|attempt| *attempt <= MAX_ATTEMPT);
        detected
    }

    fn given_commit<'a>(&self, name: &'a str) -> GivenCommit<'a> {
        let hash = match self.git.commit_hash(name) {
            Some(hash) => hash,
            None => name.to_ascii_lowercase(),
        };
        GivenCommit { name, hash }
    }

    /// Returns what the CI says. Outside the known systems, only git's branch is known.
    ///
    /// `candidates` are the commits that may be under test: the one that the user named, and then
    /// the checked-out one. Either may be missing.
    fn build(&self, candidates: &[&str]) -> Build {
        let mut build = match self.build_of_known_system(candidates) {
            Some(mut build) => {
                build.detected.is_in_ci = true;
                build
            }
            None => {
                let mut build = Build::default();
                build.detected.is_in_ci = self.is_unknown_ci();
                build.detected.branch = self.checked_out_branch(&build);
                build
            }
        };

        self.apply_gerrit_event(&mut build);
        if build.detected.pull_request.is_none() {
            let tag = build.detected.tag.as_deref();
            build.detected.pull_request = tag.and_then(pull_request_in_tag);
        }
        build
    }

    fn build_of_known_system(&self, candidates: &[&str]) -> Option<Build> {
        if self.is_github() {
            Some(self.github_build(candidates))
        } else if self.is_gitlab() {
            Some(self.gitlab_build())
        } else if self.is_jenkins() {
            Some(self.jenkins_build(candidates))
        } else if self.is_buildkite() {
            Some(self.buildkite_build())
        } else if self.is_azure() {
            Some(self.azure_build())
        } else if self.is_circleci() {
            Some(self.circleci_build())
        } else {
            None
        }
    }

    fn is_unknown_ci(&self) -> bool {
        let mut values = SIGNS_OF_CI.iter().filter_map(|name| self.var(name));
        let has_sign = values.any(|value| value != "0" && !value.eq_ignore_ascii_case("false"));
        has_sign || self.is_zuul()
    }

    fn checked_out_branch(&self, build: &Build) -> Option<String> {
        if build.detected.is_in_ci {
            self.git.pushed_branch()
        } else {
            self.git.current_branch()
        }
    }

    /// Uses the user's commit, and forgets what the CI says if that is about another commit.
    fn apply_given_commit(&self, build: &mut Build, given: &GivenCommit<'_>, head: Option<&str>) {
        if !given.matches(build.detected.commit.as_deref()) {
            build.detected.time = None;

            if !self.belongs_to_build(given, build) {
                build.detected.pull_request = None;
                build.detected.base_commit = None;
                build.detected.branch = if given.matches(head) {
                    self.checked_out_branch(build)
                } else {
                    None
                };
            }
        }

        // No other job has the hash of a local merge, so the pull request's commit stays.
        if !self.is_local_merge(given, build) {
            build.detected.commit = Some(self.resolve_commit(given.name));
        }
    }

    /// Returns true if a commit other than the detected one still has the build's branch and pull
    /// request.
    fn belongs_to_build(&self, given: &GivenCommit<'_>, build: &Build) -> bool {
        if given.matches(build.ci_commit.as_deref()) {
            return true;
        }

        // In a pull request's job, any commit is the pull request's unless the base branch has it.
        let is_pull_request = build.detected.pull_request.is_some() || build.may_be_pull_request;
        is_pull_request && !self.is_on_base_branch(given, &build.detected)
    }

    /// Returns true if the commit is the build's base, or an ancestor of it.
    fn is_on_base_branch(&self, given: &GivenCommit<'_>, detected: &Detected) -> bool {
        let Some(base) = &detected.base_commit else {
            return false;
        };
        if given.matches(Some(base)) {
            return true;
        }
        given.matches(self.git.merge_base(base, given.name).as_deref())
    }

    /// Returns true if the user named a merge that the CI made on one of its own machines.
    fn is_local_merge(&self, given: &GivenCommit<'_>, build: &Build) -> bool {
        let Some(checkout) = &build.expected_checkout else {
            return false;
        };
        let Some(merge) = self.ci_merge(checkout) else {
            return false;
        };
        if !merge.is_local || !build.detected.is_merged {
            return false;
        }

        // Jenkins' `GIT_COMMIT` may be another agent's merge, which git does not know here.
        given.matches(Some(&merge.commit)) || given.matches(build.ci_commit.as_deref())
    }

    /// Returns the commit's time from git, else from the CI, but no earlier than its base's.
    ///
    /// A merge is as new as its newer side. That matters to the gate: if the base has no run, it
    /// takes the last run before this time.
    fn commit_time(&self, detected: &Detected) -> Option<OffsetDateTime> {
        let commit = detected.commit.as_deref();
        let time_from_git = commit.and_then(|commit| self.git.time_of(commit));
        let time = time_from_git.or(detected.time)?;

        let base = detected.base_commit.as_deref();
        match base.and_then(|base| self.git.time_of(base)) {
            Some(base_time) => Some(time.max(base_time)),
            None => Some(time),
        }
    }

    fn resolve_commit(&self, name: &str) -> String {
        let is_hex = name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let may_be_build_number = is_hex && name.len() < MIN_HASH_LENGTH;
        if !may_be_build_number && let Some(hash) = self.git.commit_hash(name) {
            return hash;
        }
        name.to_owned()
    }

    /// Returns a variable's trimmed value. An empty variable counts as unset.
    fn var(&self, name: &str) -> Option<String> {
        let value = (self.variables)(name)?;
        match value.trim() {
            "" => None,
            trimmed => Some(trimmed.to_owned()),
        }
    }

    fn is_set(&self, name: &str) -> bool {
        self.var(name).is_some()
    }

    fn number<N: std::str::FromStr>(&self, name: &str) -> Option<N> {
        self.var(name)?.parse().ok()
    }
}

/// Returns a number that is higher for a later pipeline, and for a later retry within one.
fn attempt_number(pipeline: Option<u64>, retry: u64) -> Option<u64> {
    let first_of_pipeline = pipeline?.checked_mul(ATTEMPTS_PER_PIPELINE)?;
    first_of_pipeline.checked_add(retry.min(ATTEMPTS_PER_PIPELINE - 1))
}

/// Returns the number in `refs/pull/7/head`, `origin/pr/7/merge` or `refs/merge-requests/7/head`.
fn pull_request_in_ref(reference: &str) -> Option<u64> {
    let pattern = regex!(r"(?:^|/)(?:pull|pr|merge-requests)/(\d+)(?:/head|/merge)?$");
    let captures = pattern.captures(reference)?;
    captures[1].parse().ok()
}

/// Returns the number in `ciflow/rocm/7`, a tag with which PyTorch's bot tests a pull request.
fn pull_request_in_tag(tag: &str) -> Option<u64> {
    let captures = regex!(r"^ciflow/.+/(\d+)$").captures(tag)?;
    captures[1].parse().ok()
}

/// Returns the shard of one of several parallel jobs, which the CI counts from 0.
fn shard_from_zero(index: Option<u16>, total: Option<u16>) -> Option<Shard> {
    match total? {
        1 => None,
        total => Shard::new(index?.checked_add(1)?, total),
    }
}

fn parse_time(text: &str) -> Option<OffsetDateTime> {
    OffsetDateTime::parse(text, &Rfc3339).ok()
}

#[cfg(test)]
mod tests;
