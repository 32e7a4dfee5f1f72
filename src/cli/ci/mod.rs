//! What git and the CI's variables say about the commit under test and the job that tests it.

pub mod comment;
pub mod forge;
mod github;

use std::process::{Command, Stdio};

use anyhow::Context;
use itertools::Itertools;
use regex::regex;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::output::warn;
use crate::parity::Shard;
use crate::parity::display::short_commit;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detected {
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
    /// The checked-out commit, where it is not the one that the CI names.
    pub other_checkout: Option<String>,
}

/// The largest whole number that a JSON reader holds exactly.
const MAX_ATTEMPT: u64 = (1 << 53) - 1;
const ATTEMPTS_PER_RUN: u64 = 1000;
const PROCESS: Environment<'static> = Environment {
    variables: &|name| std::env::var(name).ok(),
    folder: ".",
};

/// Returns the commit and everything else that was detected. `given` is the `--commit` flag.
pub fn detect(given: Option<&str>) -> anyhow::Result<(String, Detected)> {
    let found = PROCESS.detect(given.filter(|commit| !commit.is_empty()));
    let commit = found
        .commit
        .clone()
        .context("no commit is known here; give it with --commit")?;
    if let Some(head) = found.other_checkout.as_deref().map(short_commit) {
        let used = short_commit(&commit);
        warn(format!(
            "{head} is checked out, but the CI's commit {used} is used; if that is wrong, add --commit HEAD"
        ));
    }
    Ok((commit, found))
}

/// The commit hash for a name that git knows. Any other name is returned unchanged.
pub fn resolve_commit(name: &str) -> String {
    PROCESS.resolve_commit(name)
}

/// A number that is higher for a later pipeline, and for a later retry within one.
fn attempt(pipeline: Option<u64>, retry: u64) -> Option<u64> {
    pipeline?
        .checked_mul(ATTEMPTS_PER_RUN)?
        .checked_add(retry.min(ATTEMPTS_PER_RUN - 1))
}

fn git(folder: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new("git")
        .current_dir(folder)
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let text = String::from_utf8(output.stdout)
        .ok()
        .filter(|_| output.status.success())?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

struct Environment<'a> {
    variables: &'a dyn Fn(&str) -> Option<String>,
    folder: &'a str,
}

#[derive(Default)]
struct Build {
    detected: Detected,
    /// The commit in the CI's own variable. Naming it with `--commit` still means this build.
    named: Option<String>,
    /// A commit that this build may have checked out in place of the detected one, such as the CI's merge.
    checked_out: Option<String>,
    /// The build may be a pull request's, though the CI gives no number.
    hides_pull_request: bool,
}

/// A commit that the CI made to test a pull request together with its target branch.
struct Merge {
    commit: String,
    source: String,
    target: String,
    /// Made on this machine, so that no other job has the same hash.
    is_local: bool,
}

impl Build {
    /// Files the build under the pull request's own commit, which all its jobs share.
    fn merged(self, merge: Merge) -> Self {
        let detected = Detected {
            commit: Some(merge.source),
            base_commit: Some(merge.target),
            is_merged: true,
            ..self.detected
        };
        Self {
            detected,
            checked_out: Some(merge.commit),
            ..self
        }
    }
}

impl Environment<'_> {
    fn detect(&self, given: Option<&str>) -> Detected {
        let head = self.rev_parse("HEAD");
        let given_hash = given.map(|given| {
            self.rev_parse(given)
                .unwrap_or_else(|| given.to_ascii_lowercase())
        });
        let tested: Vec<&str> = given_hash.iter().chain(&head).map(String::as_str).collect();
        let build = self
            .github(&tested)
            .or_else(|| self.gitlab())
            .or_else(|| self.jenkins(&tested));
        let outside_ci = || Detected {
            branch: self.current_branch(),
            ..Detected::default()
        };
        let Build {
            mut detected,
            named,
            checked_out,
            hides_pull_request,
        } = build.unwrap_or_else(|| Build {
            detected: outside_ci(),
            ..Build::default()
        });
        detected.commit = detected.commit.or(head.clone());
        if let Some((given, full)) = given.zip(given_hash) {
            let is_given = |commit: &Option<String>| {
                commit.as_ref().is_some_and(|commit| {
                    *commit == full || (full.len() >= 7 && commit.starts_with(&full))
                })
            };
            if !is_given(&detected.commit) {
                detected.time = None;
                // In a pull request's job, a commit belongs to the pull request unless the base branch has it.
                let is_on_base = is_given(&detected.base_commit)
                    || detected
                        .base_commit
                        .as_ref()
                        .is_some_and(|base| is_given(&self.merge_base(base, Some(given))));
                let is_pull_request = detected.pull_request.is_some() || hides_pull_request;
                if !is_given(&named) && (!is_pull_request || is_on_base) {
                    detected.branch = is_given(&head).then(|| self.current_branch()).flatten();
                    detected.pull_request = None;
                    detected.base_commit = None;
                }
            }
            // `GIT_COMMIT` may be another agent's merge, which git does not know here.
            let is_local_merge = checked_out
                .as_deref()
                .and_then(|commit| self.merge(commit))
                .is_some_and(|merge| {
                    merge.is_local
                        && detected.is_merged
                        && (is_given(&named) || is_given(&Some(merge.commit)))
                });
            if !is_local_merge {
                detected.commit = Some(self.resolve_commit(given));
            }
        } else if head != detected.commit && head != checked_out {
            detected.other_checkout = head;
        }
        // A merge is as new as its newer side. If the base has no run, the gate takes the last one before this time.
        let base_time = detected
            .base_commit
            .as_deref()
            .and_then(|base| self.time_of(base));
        let own_time = detected
            .commit
            .as_deref()
            .and_then(|commit| self.time_of(commit));
        detected.time = own_time
            .or(detected.time)
            .and_then(|time| Some(time).max(base_time));
        detected.attempt = detected.attempt.filter(|attempt| *attempt <= MAX_ATTEMPT);
        detected
    }

    fn resolve_commit(&self, name: &str) -> String {
        // A build number must not be taken for the start of a hash.
        let is_number = name.len() < 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        self.rev_parse(name)
            .filter(|_| !is_number)
            .unwrap_or_else(|| name.to_owned())
    }

    fn gitlab(&self) -> Option<Build> {
        self.var("GITLAB_CI")?;
        let name = self.var("CI_JOB_NAME");
        let parts = name
            .as_deref()
            .and_then(|name| regex!(r"^(.+?)(?: (\d+/\d+)|: \[.*\])$").captures(name));
        // `parallel:matrix` sets the node variables too, but only `parallel: N` ends the name in `i/n`.
        let node = self
            .number("CI_NODE_INDEX")
            .zip(self.number("CI_NODE_TOTAL"));
        let shard = (parts
            .as_ref()
            .and_then(|parts| parts.get(2)?.as_str().parse::<Shard>().ok()))
        .filter(|shard| node == Some((shard.index, shard.total)));
        let checked_out = self.var("CI_COMMIT_SHA");
        let source_head = self.var("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA");
        let time = self
            .var("CI_COMMIT_TIMESTAMP")
            .filter(|_| source_head.is_none() || source_head == checked_out);
        // Only merged results pipelines and merge trains have it.
        let target = self.var("CI_MERGE_REQUEST_TARGET_BRANCH_SHA");
        let detected = Detected {
            time: time.and_then(|time| OffsetDateTime::parse(&time, &Rfc3339).ok()),
            commit: source_head.or(checked_out.clone()),
            branch: self
                .var("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME")
                .or_else(|| self.var("CI_COMMIT_BRANCH")),
            is_merged: target.is_some(),
            base_commit: target.or_else(|| self.var("CI_MERGE_REQUEST_DIFF_BASE_SHA")),
            pull_request: self
                .number("CI_MERGE_REQUEST_IID")
                .or_else(|| self.number("CI_EXTERNAL_PULL_REQUEST_IID")),
            job: parts.map(|parts| parts[1].to_owned()).or(name.clone()),
            job_url: self.var("CI_JOB_URL"),
            // A job id would make one job outrank another. Without a retry count (older GitLab), retries merge.
            attempt: attempt(
                self.number("CI_PIPELINE_ID"),
                self.number("CI_JOB_RETRY_COUNT").unwrap_or(0),
            ),
            shard,
            tag: self.var("CI_COMMIT_TAG"),
            other_checkout: None,
        };
        Some(Build {
            detected,
            named: checked_out.clone(),
            checked_out,
            hides_pull_request: false,
        })
    }

    fn jenkins(&self, tested: &[&str]) -> Option<Build> {
        self.var("JENKINS_URL")
            .or_else(|| self.var("JENKINS_HOME").and(self.var("BUILD_NUMBER")))?;
        let commit = self.var("GIT_COMMIT").or_else(|| self.rev_parse("HEAD"));
        let multibranch = self.var("BRANCH_NAME");
        // A multibranch job's name ends in its branch. Drop that, so that it is the same job on every branch.
        let job = self
            .var("JOB_NAME")
            .map(|name| match name.rsplit_once('/') {
                Some((project, _)) if multibranch.is_some() => project.to_owned(),
                _ => name,
            });
        let branch = if self.var("CHANGE_ID").is_some() {
            self.var("CHANGE_BRANCH")
        } else if self.var("TAG_NAME").is_some() {
            None
        } else {
            (multibranch.or_else(|| self.var("GIT_LOCAL_BRANCH"))).or_else(|| {
                self.var("GIT_BRANCH")
                    .map_or_else(|| self.current_branch(), |name| without_remote(&name))
            })
        };
        let target = self.var("CHANGE_TARGET");
        let detected = Detected {
            base_commit: target
                .and_then(|target| self.merge_base(&format!("origin/{target}"), commit.as_deref())),
            commit: commit.clone(),
            branch,
            pull_request: self
                .number("CHANGE_ID")
                .or_else(|| pull_request_in(&self.var("GIT_BRANCH")?)),
            job,
            tag: self.var("TAG_NAME"),
            job_url: self.var("BUILD_URL"),
            attempt: self.number("BUILD_NUMBER"),
            ..Detected::default()
        };
        let merge = detected
            .pull_request
            .and_then(|_| tested.iter().find_map(|commit| self.merge(commit)));
        let build = Build {
            detected,
            named: commit,
            ..Build::default()
        };
        Some(match merge {
            Some(merge) => build.merged(merge),
            None => build,
        })
    }

    /// None for any other commit, such as a merge that the pull request's author made.
    fn merge(&self, commit: &str) -> Option<Merge> {
        let commit = self.rev_parse(commit)?;
        // A shallow clone hides a commit's parents from everything but its raw text.
        let text = git(self.folder, &["cat-file", "commit", &commit])?;
        let (header, message) = text.split_once("\n\n")?;
        let parents = header
            .lines()
            .filter_map(|line| line.strip_prefix("parent "));
        let (first, second) = parents.map(str::to_owned).collect_tuple()?;
        // GitHub merges the pull request into its target, and Jenkins the target into the pull request.
        if message.starts_with(&format!("Merge {second} into ")) {
            return Some(Merge {
                commit,
                source: second,
                target: first,
                is_local: false,
            });
        }
        let fetched = self.var("CHANGE_ID").and(self.var("BRANCH_NAME"));
        let fetched =
            fetched.and_then(|name| self.rev_parse(&format!("refs/remotes/origin/{name}")));
        let is_by_jenkins = match fetched {
            Some(fetched) if fetched == commit => false,
            Some(fetched) if fetched == first => true,
            _ => header.contains("Jenkins <nobody@nowhere>"),
        };
        is_by_jenkins.then_some(Merge {
            commit,
            source: first,
            target: second,
            is_local: true,
        })
    }

    /// An empty variable counts as unset.
    fn var(&self, name: &str) -> Option<String> {
        (self.variables)(name)
            .map(|value| value.trim().to_owned())
            .filter(|value| !value.is_empty())
    }

    fn number<N: std::str::FromStr>(&self, name: &str) -> Option<N> {
        self.var(name)?.parse().ok()
    }

    fn rev_parse(&self, revision: &str) -> Option<String> {
        let is_option = revision.starts_with('-');
        (!is_option).then(|| {
            git(
                self.folder,
                &[
                    "rev-parse",
                    "--verify",
                    "--quiet",
                    &format!("{revision}^{{commit}}"),
                ],
            )
        })?
    }

    fn current_branch(&self) -> Option<String> {
        git(self.folder, &["symbolic-ref", "--quiet", "HEAD"])?
            .strip_prefix("refs/heads/")
            .map(str::to_owned)
    }

    fn merge_base(&self, base: &str, commit: Option<&str>) -> Option<String> {
        git(
            self.folder,
            &[
                "merge-base",
                &self.rev_parse(base)?,
                &self.rev_parse(commit?)?,
            ],
        )
    }

    fn time_of(&self, commit: &str) -> Option<OffsetDateTime> {
        let seconds = git(
            self.folder,
            &[
                "log",
                "-1",
                "--no-show-signature",
                "--format=%ct",
                &self.rev_parse(commit)?,
                "--",
            ],
        )?;
        OffsetDateTime::from_unix_timestamp(seconds.parse().ok()?).ok()
    }
}

/// `refs/pull/7/head`, `origin/pr/7/merge` or `refs/merge-requests/7/head`.
fn pull_request_in(reference: &str) -> Option<u64> {
    regex!(r"(?:^|/)(?:pull|pr|merge-requests)/(\d+)(?:/head|/merge)?$").captures(reference)?[1]
        .parse()
        .ok()
}

/// Jenkins' git plugin writes `origin/main`, `refs/remotes/origin/main`, `main` or `origin/tags/v1`.
fn without_remote(reference: &str) -> Option<String> {
    let branch = (reference
        .strip_prefix("refs/remotes/")
        .and_then(|rest| Some(rest.split_once('/')?.1)))
    .or(reference.strip_prefix("refs/heads/"))
    .or(reference.strip_prefix("origin/"))
    .unwrap_or(reference);
    let is_branch = !branch.starts_with("refs/")
        && !branch.starts_with("tags/")
        && !matches!(branch, "detached" | "HEAD");
    is_branch.then(|| branch.to_owned())
}

#[cfg(test)]
mod tests;
