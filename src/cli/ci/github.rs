//! GitHub Actions.
//!
//! Several events about a pull request run with the default branch's `GITHUB_REF` and
//! `GITHUB_SHA`, so the event's payload decides what is tested. In this file, `candidates` are the
//! commit that the user named and then the checked-out one. Either may be missing.

use regex::regex;
use serde_json::Value;

use super::{Build, Detected, Environment, attempt_number, parse_time, pull_request_in_ref};

impl Environment<'_> {
    pub(super) fn is_github(&self) -> bool {
        self.is_set("GITHUB_ACTIONS")
    }

    pub(super) fn github_build(&self, candidates: &[&str]) -> Build {
        let event = self.github_event().unwrap_or_default();
        let reference = self.var("GITHUB_REF").unwrap_or_default();
        let mut build = self.build_from_variables(&reference, &event);

        if let Some(run) = triggering_run(&event, candidates) {
            self.apply_triggering_run(&mut build, run);
        } else {
            let number = pull_request_in_ref(&reference)
                .or_else(|| pull_request_in_event(&event, &build, candidates));
            if number.is_some() {
                build.detected.pull_request = number;
                self.apply_pull_request(&mut build, &event, candidates);
                return build;
            }
        }

        apply_merge_queue(&mut build.detected, &event);
        build
    }

    /// Reads the payload of the event that started the workflow.
    fn github_event(&self) -> Option<Value> {
        let bytes = std::fs::read(self.var("GITHUB_EVENT_PATH")?).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    /// Returns the build as it is for a push. Other events then correct it.
    fn build_from_variables(&self, reference: &str, event: &Value) -> Build {
        let commit = self.var("GITHUB_SHA");
        let retry = self.number("GITHUB_RUN_ATTEMPT").unwrap_or(1);
        let timestamp = event["head_commit"]["timestamp"].as_str();

        let detected = Detected {
            commit: commit.clone(),
            branch: reference.strip_prefix("refs/heads/").map(str::to_owned),
            tag: reference.strip_prefix("refs/tags/").map(str::to_owned),
            job: self.var("GITHUB_JOB"),
            job_url: self.workflow_run_url(retry),
            attempt: attempt_number(self.number("GITHUB_RUN_ID"), retry),
            time: timestamp.and_then(parse_time),
            ..Detected::default()
        };
        Build {
            detected,
            ci_commit: commit.clone(),
            expected_checkout: commit,
            may_be_pull_request: false,
        }
    }

    fn workflow_run_url(&self, retry: u64) -> Option<String> {
        let server = self.var("GITHUB_SERVER_URL")?;
        let repository = self.var("GITHUB_REPOSITORY")?;
        let run = self.var("GITHUB_RUN_ID")?;
        Some(format!(
            "{server}/{repository}/actions/runs/{run}/attempts/{retry}"
        ))
    }

    /// Takes the commit, the branch and the pull request from a workflow run or a check suite.
    ///
    /// The job itself runs on the default branch, on behalf of that run.
    fn apply_triggering_run(&self, build: &mut Build, run: &Value) {
        let trigger = run["event"].as_str().unwrap_or_default();
        let is_pull_request = trigger.starts_with("pull_request");
        let number = if is_pull_request {
            run["pull_requests"][0]["number"].as_u64()
        } else {
            None
        };

        let branch = string(&run["head_branch"]);
        let repository = self.var("GITHUB_REPOSITORY").unwrap_or_default();
        let source_repository = run["head_repository"]["full_name"]
            .as_str()
            .unwrap_or(&repository);
        let is_fork = source_repository != repository;

        // The event gives no number for a fork's pull request, or for a comment.
        let looks_like_pull_request =
            is_pull_request || is_fork || trigger == "issue_comment" || branch.is_none();
        build.may_be_pull_request = number.is_none() && looks_like_pull_request;

        // The repository as a prefix keeps such a run off the trend of a branch of the same name.
        if build.may_be_pull_request || is_fork {
            let branch = branch.unwrap_or_default();
            build.detected.branch = Some(format!("{source_repository}:{branch}"));
        } else {
            build.detected.branch = branch;
        }

        build.detected.pull_request = number;
        if let Some(commit) = string(&run["head_sha"]) {
            build.detected.commit = Some(commit);
        }
    }

    /// Takes the commit, the branch and the base from the pull request that the event is about.
    fn apply_pull_request(&self, build: &mut Build, event: &Value, candidates: &[&str]) {
        let pull_request = pull_request_payload(event);
        let head_commit = string(&pull_request["head"]["sha"]);
        let runs_on_branch = build.detected.branch.is_some();
        build.detected.branch = self
            .var("GITHUB_HEAD_REF")
            .or_else(|| string(&pull_request["head"]["ref"]));

        for &candidate in candidates {
            if head_commit.as_deref() != Some(candidate)
                && let Some(merge) = self.ci_merge(candidate)
            {
                build.record_merge(merge);
                return;
            }
        }

        // `GITHUB_SHA` is then the default branch's commit, and testing that deserves a warning.
        if runs_on_branch {
            build.expected_checkout = None;
        }

        // The event of a comment names no commit, so the checked-out one stands in.
        let checked_out = candidates.last().copied();
        if let Some(commit) = head_commit.as_deref().or(checked_out) {
            build.detected.commit = Some(commit.to_owned());
        }

        // Without git's history there is only the event's base, which may be older than the one
        // that was tested.
        if let Some(event_base) = string(&pull_request["base"]["sha"]) {
            let commit = build.detected.commit.as_deref();
            let merge_base = commit.and_then(|commit| self.git.merge_base(&event_base, commit));
            build.detected.base_commit = Some(merge_base.unwrap_or(event_base));
        }
    }
}

fn string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// Returns the workflow run or the check suite whose end started this job, if the job tests it.
fn triggering_run<'a>(event: &'a Value, candidates: &[&str]) -> Option<&'a Value> {
    if let Some(run) = event.get("workflow_run") {
        return Some(run);
    }

    // A job that follows a check tests the check's commit only if it checks that commit out.
    for suite in [&event["check_suite"], &event["check_run"]["check_suite"]] {
        if let Some(commit) = suite["head_sha"].as_str()
            && candidates.contains(&commit)
        {
            return Some(suite);
        }
    }
    None
}

/// Returns the event's description of its pull request, which is null if there is none.
fn pull_request_payload(event: &Value) -> &Value {
    match event.get("pull_request") {
        Some(pull_request) => pull_request,
        // Bots that start a job from a comment pass it on in a `repository_dispatch` event.
        None => &event["client_payload"]["pull_request"],
    }
}

/// Returns the number of the pull request that an event on a branch is about.
fn pull_request_in_event(event: &Value, build: &Build, candidates: &[&str]) -> Option<u64> {
    let pull_request = pull_request_payload(event);

    // Once the pull request is merged, the branch's new commit belongs to the branch.
    let was_just_merged = event["action"] == "closed" && pull_request["merged"] == true;
    let tests_branch_commit = match candidates.first() {
        Some(&commit) => build.ci_commit.as_deref() == Some(commit),
        None => true,
    };
    if was_just_merged && tests_branch_commit {
        return None;
    }

    if let Some(number) = pull_request["number"].as_u64() {
        return Some(number);
    }

    // A comment on a pull request arrives as a comment on an issue.
    let issue = &event["issue"];
    if issue["pull_request"].is_object() {
        return issue["number"].as_u64();
    }
    None
}

/// Takes the pull request and the base from a branch like `gh-readonly-queue/main/pr-7-<base>`.
fn apply_merge_queue(detected: &mut Detected, event: &Value) {
    let branch = detected.branch.as_deref().unwrap_or_default();
    let pattern = regex!(r"^gh-readonly-queue/.+/pr-(?<number>\d+)-(?<base>[0-9a-f]+)$");
    let Some(captures) = pattern.captures(branch) else {
        return;
    };
    let Ok(number) = captures["number"].parse() else {
        return;
    };

    let base_in_event = event["merge_group"]["base_sha"].as_str();
    let base = base_in_event.unwrap_or(&captures["base"]);
    detected.base_commit = Some(base.to_owned());
    detected.pull_request = Some(number);
    detected.is_merged = true;
}
