//! Which trend, if any, a CI job's run goes on.

use serde_json::{Value, json};

use crate::nights::{CUDA, Desk, ROCM, lettered, passing, says};
use crate::shell::{in_checkout, shell};
use crate::support::{Project, run};

/// A clone in which `v1.0` is on `origin/main`, and `v1.0.1` is one commit off it.
struct Checkout {
    project: Project<'static>,
    folder: Desk,
}

impl Checkout {
    fn new() -> Self {
        let checkout = Self {
            project: Project::new(),
            folder: Desk::with(&[("r.xml", &lettered(".F"))]),
        };
        checkout.sh("git init -q -b main
            git config user.name ci
            git config user.email ci@example.com
            git remote add origin ../elsewhere
            GIT_COMMITTER_DATE=2026-01-01T06:00:00Z git commit -q --allow-empty -m release
            git tag v1.0
            git commit -q --allow-empty -m later
            git update-ref refs/remotes/origin/main HEAD
            git checkout -q --detach v1.0
            git commit -q --allow-empty -m patch
            git tag v1.0.1");
        checkout
    }

    fn sh(&self, script: &str) -> String {
        let mut command = shell("sh", script, &self.folder.path(""));
        command
            .env("ONPAR_URL", &self.project.server.url)
            .env("ONPAR_PROJECT", &self.project.name)
            .env("ONPAR_TOKEN", crate::support::ADMIN)
            .env("ONPAR_PLATFORM", ROCM);
        run(&mut command).ok().trim().to_owned()
    }

    /// Runs an upload's command line, and returns the run of the checked-out commit.
    fn run_after(&self, line: &str) -> Value {
        self.sh(line);
        let commit = self.sh("git rev-parse HEAD");
        self.project.get(&format!("/runs?commit={commit}"))["items"][0].clone()
    }
}

const UPLOAD_TAG: &str = "GITHUB_ACTIONS=true GITHUB_REF=refs/tags/$(git describe --tags) \
    GITHUB_SHA=$(git rev-parse HEAD) onpar upload r.xml";

#[test]
fn a_tags_run_is_on_the_default_branch_only_if_its_commit_is() {
    let checkout = Checkout::new();
    let patch = checkout.run_after(UPLOAD_TAG);
    assert_eq!(patch["branches"], json!([]));
    assert_eq!(patch["base_commit"], checkout.sh("git rev-parse v1.0"));

    checkout.sh("git checkout -q v1.0");
    let release = checkout.run_after(UPLOAD_TAG);
    assert_eq!(release["branches"], json!(["main"]));
    assert_eq!(release["base_commit"], Value::Null);
    assert_eq!(release["time"], "2026-01-01T06:00:00Z");
    assert_ne!(release["tested"], release["time"]);
}

#[test]
fn a_run_on_no_branch_says_how_to_place_it() {
    let checkout = Checkout::new();
    let printed = checkout.sh("CI=true onpar upload r.xml 2>&1");
    says(printed, &["on no trend", "--branch NAME"]);

    let placed = checkout.run_after("CI=true onpar upload r.xml --branch release/1");
    assert_eq!(placed["branches"], json!(["release/1"]));
    assert_eq!(placed["base_commit"], checkout.sh("git rev-parse v1.0"));
}

#[test]
fn a_local_branch_called_main_is_no_evidence_in_ci() {
    let curl = format!("sh {} r.xml", in_checkout("ci/curl.sh").display());
    let zuul = "git remote set-url origin file:///dev/null; onpar upload r.xml";
    for line in ["CI=true onpar upload r.xml", zuul, &curl] {
        let checkout = Checkout::new();
        checkout.sh("git checkout -q -B main v1.0.1");
        assert_eq!(checkout.run_after(line)["branches"], json!([]), "{line}");

        checkout.sh("git reset -q --hard origin/main");
        assert_eq!(
            checkout.run_after(line)["branches"],
            json!(["main"]),
            "{line}"
        );
    }
}

#[test]
fn outside_ci_no_branch_means_the_default_one() {
    let run = Checkout::new().run_after("CI=false onpar upload r.xml");
    assert_eq!(run["branches"], json!(["main"]));
    assert_eq!(run["base_commit"], Value::Null);
}

#[test]
fn curl_keeps_a_tag_and_a_pull_request_off_the_trend() {
    let curl = format!("sh {} r.xml", in_checkout("ci/curl.sh").display());
    assert_eq!(Checkout::new().run_after(&curl)["branches"], json!([]));
    let run = Checkout::new().run_after(&format!("PULL_REQUEST=7 BRANCH=main {curl}"));
    assert_eq!(run["build"], "pr/7");
}

#[test]
fn each_cis_pull_request_is_recognised() {
    let systems = [
        "GITHUB_ACTIONS=true GITHUB_REF=refs/tags/ciflow/rocm/7",
        "BUILDKITE=true BUILDKITE_PULL_REQUEST=7 BUILDKITE_BRANCH=main BUILDKITE_COMMIT=HEAD",
        "TF_BUILD=True BUILD_SOURCEBRANCH=refs/pull/7/merge SYSTEM_PULLREQUEST_PULLREQUESTID=991",
        "CIRCLECI=true CIRCLE_BRANCH=pull/7",
        "CIRCLECI=true CIRCLE_BRANCH=fix CIRCLE_PULL_REQUEST=https://git.example.com/o/r/pull/7",
        "JENKINS_URL=u GIT_BRANCH=origin/main GERRIT_CHANGE_NUMBER=7 GERRIT_BRANCH=main",
        "JENKINS_URL=u GIT_BRANCH=origin/main GERRIT_REFSPEC=refs/changes/07/7/2",
        "JENKINS_URL=u GIT_BRANCH=main ghprbPullId=7",
        "ZUUL_CHANGE=7 ZUUL_BRANCH=main",
    ];
    for variables in systems {
        let checkout = Checkout::new();
        let run = checkout.run_after(&format!("{variables} onpar upload r.xml"));
        assert_eq!(run["build"], "pr/7", "{variables}");
        let base = checkout.sh("git rev-parse v1.0");
        assert_eq!(run["base_commit"], base, "{variables}");
    }
}

#[test]
fn each_cis_branch_is_recognised_and_a_tag_is_none() {
    let on_main = [
        "BUILDKITE=true BUILDKITE_PULL_REQUEST=false BUILDKITE_BRANCH=main",
        "TF_BUILD=True BUILD_SOURCEBRANCH=refs/heads/main",
        "CIRCLECI=true CIRCLE_BRANCH=main",
        "JENKINS_URL=u GERRIT_EVENT_TYPE=change-merged GERRIT_CHANGE_NUMBER=7 GERRIT_BRANCH=main",
    ];
    let on_a_tag = [
        "BUILDKITE=true BUILDKITE_TAG=v1.0.1 BUILDKITE_BRANCH=v1.0.1",
        "TF_BUILD=True BUILD_SOURCEBRANCH=refs/tags/v1.0.1",
        "CIRCLECI=true CIRCLE_TAG=v1.0.1",
        "JENKINS_URL=u GIT_BRANCH=origin/main GERRIT_REFNAME=refs/tags/v1.0.1",
    ];
    for (systems, branches) in [(on_main, json!(["main"])), (on_a_tag, json!([]))] {
        for variables in systems {
            let run = Checkout::new().run_after(&format!("{variables} onpar upload r.xml"));
            assert_eq!(run["branches"], branches, "{variables}");
            assert_eq!(run["build"], "", "{variables}");
        }
    }
}

#[test]
fn azures_merge_is_filed_under_the_pull_requests_commit() {
    let checkout = Checkout::new();
    let run = checkout.run_after(
        "git checkout -q origin/main
        git merge -q v1.0.1 -m 'Merge pull request 7 from fix into main'
        TF_BUILD=True BUILD_SOURCEBRANCH=refs/pull/7/merge \
            BUILD_SOURCEVERSION=$(git rev-parse HEAD) \
            SYSTEM_PULLREQUEST_SOURCECOMMITID=$(git rev-parse v1.0.1) onpar upload r.xml
        git checkout -q v1.0.1",
    );
    assert_eq!(run["base_commit"], checkout.sh("git rev-parse origin/main"));
}

#[test]
fn parallel_jobs_that_count_from_zero_are_shards() {
    let systems = [
        "BUILDKITE=true BUILDKITE_PARALLEL_JOB=0 BUILDKITE_PARALLEL_JOB_COUNT=2",
        "CIRCLECI=true CIRCLE_NODE_INDEX=0 CIRCLE_NODE_TOTAL=2",
    ];
    for variables in systems {
        let run = Checkout::new().run_after(&format!("{variables} onpar upload r.xml"));
        says(&run["incomplete_because"], &["shard 2/2"]);
    }
}

#[test]
fn a_branch_is_measured_against_its_own_runs_once_they_are_newer_than_its_base() {
    let project = Project::new();
    project.upload(CUDA, 1, "", passing(0..300));
    project.upload(ROCM, 1, "", passing(0..300));

    let on_branch = "&branch=release/1&base_commit=c1";
    for day in 2..=4 {
        project.upload(CUDA, day, on_branch, passing(0..200));
        project.upload(ROCM, day, on_branch, passing(0..200));
    }
    assert_eq!(
        project.upload(ROCM, 5, on_branch, passing(0..200))["complete"],
        true
    );
    assert_eq!(project.compared(5)["baseline"]["commit"], "c4");
}

#[test]
fn pruning_a_branch_spares_the_runs_on_no_branch() {
    let project = Project::new();
    let on_topic = project.upload(ROCM, 1, "&branch=topic", passing(0..2));
    project.upload(ROCM, 2, "&no_branch=true", passing(0..2));
    project.night(3, "..", "..");

    let request = json!({"older_than": 1, "branches": ["topic"], "dry_run": true});
    let answer = project.call("POST", "/prune", request.to_string()).ok();
    assert_eq!(answer["runs"], json!([on_topic["run"]]));
}
