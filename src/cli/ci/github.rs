//! GitHub Actions. Several events about a pull request run with the default branch's `GITHUB_REF` and `GITHUB_SHA`,
//! so the event's payload decides what is tested.

use regex::regex;
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::{Build, Detected, Environment, attempt, pull_request_in};

impl Environment<'_> {
    /// `tested` are the commit that the user named and the checked-out one, as far as there are any.
    pub(super) fn github(&self, tested: &[&str]) -> Option<Build> {
        self.var("GITHUB_ACTIONS")?;
        let payload = self
            .var("GITHUB_EVENT_PATH")
            .and_then(|path| std::fs::read(path).ok());
        let event: Value = payload
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        let reference = self.var("GITHUB_REF").unwrap_or_default();
        let named = self.var("GITHUB_SHA");
        let retry = self.number("GITHUB_RUN_ATTEMPT").unwrap_or(1);
        let run_url = || {
            let server = self.var("GITHUB_SERVER_URL")?;
            let repository = self.var("GITHUB_REPOSITORY")?;
            Some(format!(
                "{server}/{repository}/actions/runs/{}/attempts/{retry}",
                self.var("GITHUB_RUN_ID")?
            ))
        };
        let detected = Detected {
            commit: named.clone(),
            branch: reference.strip_prefix("refs/heads/").map(str::to_owned),
            tag: reference.strip_prefix("refs/tags/").map(str::to_owned),
            job: self.var("GITHUB_JOB"),
            job_url: run_url(),
            attempt: attempt(self.number("GITHUB_RUN_ID"), retry),
            time: text(&event["head_commit"]["timestamp"])
                .and_then(|time| OffsetDateTime::parse(&time, &Rfc3339).ok()),
            ..Detected::default()
        };
        let mut build = Build {
            detected,
            checked_out: named.clone(),
            named,
            hides_pull_request: false,
        };

        // A job that follows a check tests the check's commit only if it checks that out.
        let is_tested = |run: &&Value| {
            run["head_sha"]
                .as_str()
                .is_some_and(|commit| tested.contains(&commit))
        };
        let check = [&event["check_suite"], &event["check_run"]["check_suite"]]
            .into_iter()
            .find(is_tested);
        if let Some(run) = event.get("workflow_run").or(check) {
            self.follow_run(&mut build, run);
        } else if let Some(number) =
            pull_request_in(&reference).or_else(|| pull_request_of(&event, &build, tested))
        {
            build.detected.pull_request = Some(number);
            return Some(self.test_pull_request(build, &event, tested));
        }
        if let Some((number, base)) = build.detected.branch.as_deref().and_then(merge_queue_entry) {
            build.detected.pull_request = Some(number);
            build.detected.base_commit = text(&event["merge_group"]["base_sha"]).or(Some(base));
            build.detected.is_merged = true;
        }
        Some(build)
    }

    /// The job runs on the default branch, on behalf of a workflow run or a check suite that has just ended.
    fn follow_run(&self, build: &mut Build, run: &Value) {
        let trigger = run["event"].as_str().unwrap_or_default();
        let is_pull_request = trigger.starts_with("pull_request");
        let number = run["pull_requests"][0]["number"]
            .as_u64()
            .filter(|_| is_pull_request);
        let branch = text(&run["head_branch"]);
        let repository = self.var("GITHUB_REPOSITORY").unwrap_or_default();
        let source = run["head_repository"]["full_name"]
            .as_str()
            .unwrap_or(&repository);
        // The event gives no number for a fork's pull request or for a comment, so a prefix keeps them off the trend.
        build.hides_pull_request = number.is_none()
            && (is_pull_request
                || trigger == "issue_comment"
                || source != repository
                || branch.is_none());
        let needs_prefix = build.hides_pull_request || source != repository;
        build.detected.branch = if needs_prefix {
            Some(format!("{source}:{}", branch.unwrap_or_default()))
        } else {
            branch
        };
        build.detected.commit = text(&run["head_sha"]).or(build.detected.commit.take());
        build.detected.pull_request = number;
    }

    fn test_pull_request(&self, mut build: Build, event: &Value, tested: &[&str]) -> Build {
        let request = pull_request_payload(event);
        let source = text(&request["head"]["sha"]);
        let is_on_merge_ref = build.detected.branch.is_none();
        build.detected.branch = self
            .var("GITHUB_HEAD_REF")
            .or_else(|| text(&request["head"]["ref"]));
        let mut others = tested
            .iter()
            .filter(|commit| source.as_deref() != Some(**commit));
        if let Some(merge) = others.find_map(|commit| self.merge(commit)) {
            return build.merged(merge);
        }
        // Elsewhere `GITHUB_SHA` is the default branch's commit, and testing that deserves a warning.
        build.checked_out = build.checked_out.filter(|_| is_on_merge_ref);
        // A comment's event names no commit.
        let checked_out = tested.last().map(|commit| (*commit).to_owned());
        let commit = source.or(checked_out).or(build.detected.commit);
        // Without git's history there is only the event's base, which may be older than the one that was tested.
        build.detected.base_commit = text(&request["base"]["sha"])
            .map(|base| self.merge_base(&base, commit.as_deref()).unwrap_or(base));
        build.detected.commit = commit;
        build
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// Bots that start a job from a comment pass the pull request on in a `repository_dispatch`.
fn pull_request_payload(event: &Value) -> &Value {
    event
        .get("pull_request")
        .unwrap_or(&event["client_payload"]["pull_request"])
}

/// The pull request that an event on a branch is about.
fn pull_request_of(event: &Value, build: &Build, tested: &[&str]) -> Option<u64> {
    let request = pull_request_payload(event);
    let was_just_merged = event["action"] == "closed" && request["merged"] == true;
    if was_just_merged
        && tested
            .first()
            .is_none_or(|commit| build.named.as_deref() == Some(*commit))
    {
        return None;
    }
    let issue = &event["issue"];
    request["number"].as_u64().or(issue["number"]
        .as_u64()
        .filter(|_| issue["pull_request"].is_object()))
}

/// The pull request and the base in `gh-readonly-queue/main/pr-7-<base>`.
fn merge_queue_entry(branch: &str) -> Option<(u64, String)> {
    let found = regex!(r"^gh-readonly-queue/.+/pr-(\d+)-([0-9a-f]+)$").captures(branch)?;
    Some((found[1].parse().ok()?, found[2].to_owned()))
}
