//! Detection in a real git repository, with made-up CI variables and events.

use std::collections::HashMap;
use std::process::Command;

use itertools::Itertools;
use serde_json::{Value, json};

use super::*;

/// A repository in which `main` and the checked-out `topic` are each one commit ahead of `fork`.
struct Checkout {
    folder: tempfile::TempDir,
    fork: String,
    main: String,
    topic: String,
}

/// Runs git at the given time, and returns the commit that is checked out afterwards.
fn git_at(folder: &std::path::Path, arguments: &[&str], seconds: u32) -> String {
    let mut command = Command::new("git");
    command
        .current_dir(folder)
        .args(["-c", "user.name=t", "-c", "user.email=t@example.com"]);
    command
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env("GIT_COMMITTER_DATE", format!("@{seconds} +0000"));
    assert!(
        command.args(arguments).output().unwrap().status.success(),
        "{arguments:?}"
    );

    let folder = folder.to_str().unwrap();
    Git { folder }.commit_hash("HEAD").unwrap_or_default()
}

impl Checkout {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let git =
            |line: &str, seconds| git_at(folder.path(), &line.split(' ').collect_vec(), seconds);
        git("init -b main", 0);
        let fork = git("commit --allow-empty -m fork", 1000);
        let main = git("commit --allow-empty -m main", 2000);
        git("update-ref refs/remotes/origin/main HEAD", 0);
        git("checkout -b topic HEAD~1", 0);
        let topic = git("commit --allow-empty -m topic", 3000);
        Self {
            folder,
            fork,
            main,
            topic,
        }
    }

    /// `variables` is `NAME=value;NAME=value`.
    fn detect(&self, variables: &str, given: Option<&str>) -> Detected {
        let variables: HashMap<&str, &str> = variables
            .split(';')
            .filter_map(|pair| pair.split_once('='))
            .collect();
        let folder = self.folder.path().to_str().unwrap();
        let environment = Environment {
            variables: &|name| variables.get(name).map(|value| value.to_string()),
            git: Git { folder },
        };
        environment.detect(given)
    }

    fn git(&self, line: &str, seconds: u32) -> String {
        git_at(self.folder.path(), &line.split(' ').collect_vec(), seconds)
    }

    /// Moves `main` on, and checks out GitHub's merge of `topic` into it.
    ///
    /// Returns the new `main` and the merge.
    fn merge_like_github(&self) -> (String, String) {
        self.git("checkout --detach main", 0);
        let target = self.git("commit --allow-empty -m later", 4000);
        let message = format!("Merge {} into {target}", self.topic);
        let merge = git_at(
            self.folder.path(),
            &["merge", "topic", "-m", &message],
            5000,
        );
        (target, merge)
    }

    fn pull_request(&self, head: &str) -> Value {
        json!({"number": 7, "head": {"sha": head}, "base": {"sha": self.main}})
    }

    fn github_pull_request(&self, reference: &str, sha: &str, head: &str) -> String {
        self.github(
            reference,
            sha,
            &json!({"pull_request": self.pull_request(head)}),
        )
    }

    fn on_main(&self, event: &Value) -> String {
        self.github("refs/heads/main", &self.main, event)
    }

    fn github(&self, reference: &str, sha: &str, event: &Value) -> String {
        let path = self.folder.path().join("event.json");
        std::fs::write(&path, event.to_string()).unwrap();
        format!(
            "GITHUB_ACTIONS=true;GITHUB_REF={reference};GITHUB_SHA={sha};\
             GITHUB_HEAD_REF=fix;GITHUB_JOB=test;\
             GITHUB_SERVER_URL=https://git.example.com;GITHUB_REPOSITORY=o/r;\
             GITHUB_RUN_ID=20000000000;GITHUB_RUN_ATTEMPT=2;GITHUB_EVENT_PATH={}",
            path.display()
        )
    }
}

fn unix_time(seconds: i64) -> Option<OffsetDateTime> {
    OffsetDateTime::from_unix_timestamp(seconds).ok()
}

#[test]
fn the_checked_out_branch_is_used_only_for_the_checked_out_commit() {
    let checkout = Checkout::new();
    let on_topic = Detected {
        commit: Some(checkout.topic.clone()),
        branch: Some("topic".into()),
        time: unix_time(3000),
        ..Detected::default()
    };
    assert_eq!(checkout.detect("", None), on_topic);
    assert_eq!(checkout.detect("", Some("HEAD")), on_topic);
    assert_eq!(
        checkout.detect("", Some(&checkout.topic[..8])).branch,
        on_topic.branch
    );
    let unrelated = Detected {
        commit: Some(checkout.main.clone()),
        time: unix_time(2000),
        ..Detected::default()
    };
    assert_eq!(checkout.detect("", Some(&checkout.main)), unrelated);
    assert_eq!(
        checkout.detect("", Some("--all")),
        Detected {
            commit: Some("--all".into()),
            ..Detected::default()
        }
    );
}

#[test]
fn a_github_pull_request_uses_its_head_commit() {
    let checkout = Checkout::new();
    let variables =
        checkout.github_pull_request("refs/pull/7/merge", "feedface00", &checkout.topic);
    let expected = Detected {
        is_in_ci: true,
        commit: Some(checkout.topic.clone()),
        branch: Some("fix".into()),
        base_commit: Some(checkout.fork.clone()),
        job: Some("test".into()),
        job_url: Some("https://git.example.com/o/r/actions/runs/20000000000/attempts/2".into()),
        pull_request: Some(7),
        time: unix_time(3000),
        attempt: Some(20_000_000_000_002),
        ..Detected::default()
    };
    assert_eq!(checkout.detect(&variables, None), expected);
    assert_eq!(
        checkout.detect(&variables, Some("feedface00")).pull_request,
        Some(7)
    );
    let commit = Some(checkout.fork.clone());
    let unrelated = Detected {
        commit,
        branch: None,
        base_commit: None,
        pull_request: None,
        time: unix_time(1000),
        ..expected
    };
    assert_eq!(checkout.detect(&variables, Some(&checkout.fork)), unrelated);
}

#[test]
fn the_base_is_what_github_merged_onto_even_in_a_shallow_clone() {
    let checkout = Checkout::new();
    let (target, merge) = checkout.merge_like_github();
    let variables = checkout.github_pull_request("refs/pull/7/merge", &merge, &checkout.topic);
    assert_eq!(checkout.detect(&variables, None).time, unix_time(4000));
    for shallow in [String::new(), format!("{merge}\n")] {
        std::fs::write(checkout.folder.path().join(".git/shallow"), shallow).unwrap();
        let detected = checkout.detect(&variables, None);
        assert_eq!(
            (detected.commit.as_ref(), detected.base_commit.as_ref()),
            (Some(&checkout.topic), Some(&target))
        );
        assert_eq!((detected.is_merged, detected.other_checkout), (true, None));
    }
}

#[test]
fn an_event_about_a_pull_request_is_never_the_default_branchs() {
    let checkout = Checkout::new();
    let (target, merge) = checkout.merge_like_github();
    let request = checkout.pull_request(&checkout.topic);
    for event in [
        json!({"pull_request": request}),
        json!({"client_payload": {"pull_request": request}}),
        json!({"issue": {"number": 7, "pull_request": {}}}),
    ] {
        let variables = checkout.on_main(&event);
        for commit in [&checkout.main, &checkout.topic, &merge] {
            checkout.git(&format!("checkout --detach {commit}"), 0);
            for given in [None, Some("HEAD"), Some(&*checkout.main)] {
                assert_eq!(
                    checkout.detect(&variables, given).pull_request,
                    Some(7),
                    "{event} {commit} {given:?}"
                );
            }
            if *commit != checkout.main {
                assert_eq!(
                    checkout.detect(&variables, None).commit.as_ref(),
                    Some(&checkout.topic),
                    "{event}"
                );
            }
        }
        assert_eq!(
            checkout.detect(&variables, None).base_commit.as_ref(),
            Some(&target),
            "{event}"
        );
    }
}

#[test]
fn a_merged_pull_request_and_a_plain_issue_are_the_default_branchs() {
    let checkout = Checkout::new();
    let mut merged =
        json!({"action": "closed", "pull_request": checkout.pull_request(&checkout.topic)});
    merged["pull_request"]["merged"] = true.into();
    assert_eq!(
        checkout
            .detect(&checkout.on_main(&merged), None)
            .pull_request,
        Some(7)
    );
    checkout.git("checkout main", 0);
    for event in [
        merged,
        json!({"issue": {"number": 7}}),
        json!({"check_suite": {"head_sha": checkout.topic}}),
    ] {
        let detected = checkout.detect(&checkout.on_main(&event), None);
        assert_eq!(
            (detected.pull_request, detected.branch, detected.commit),
            (None, Some("main".into()), Some(checkout.main.clone()))
        );
    }
}

#[test]
fn testing_the_default_branch_for_a_pull_request_is_noticed() {
    let checkout = Checkout::new();
    checkout.git("checkout main", 0);
    let variables =
        checkout.github_pull_request("refs/heads/main", &checkout.main, &checkout.topic);
    assert_eq!(
        checkout.detect(&variables, None).other_checkout,
        Some(checkout.main.clone())
    );
}

#[test]
fn a_merge_group_belongs_to_its_pull_request() {
    let checkout = Checkout::new();
    let reference = format!(
        "refs/heads/gh-readonly-queue/release/7/pr-12-{}",
        checkout.fork
    );
    for event in [
        json!({"merge_group": {"base_sha": checkout.fork}}),
        json!({}),
    ] {
        let detected = checkout.detect(&checkout.github(&reference, &checkout.topic, &event), None);
        assert_eq!(
            (detected.commit.as_ref(), detected.base_commit.as_ref()),
            (Some(&checkout.topic), Some(&checkout.fork))
        );
        assert_eq!(detected.pull_request, Some(12));
    }
}

#[test]
fn git_names_are_resolved_and_a_different_checkout_is_noticed() {
    let checkout = Checkout::new();
    let commits = ["main", "HEAD~1", "nightly", &checkout.main[..5]]
        .map(|name| checkout.detect("", Some(name)).commit.unwrap());
    assert_eq!(
        commits,
        [
            &checkout.main,
            &checkout.fork,
            "nightly",
            &checkout.main[..5]
        ]
    );
    let on_main = format!(
        "GITHUB_ACTIONS=true;GITHUB_REF=refs/heads/main;GITHUB_SHA={}",
        checkout.main
    );
    assert_eq!(
        checkout.detect(&on_main, None).other_checkout,
        Some(checkout.topic.clone())
    );
}

#[test]
fn a_workflow_run_belongs_to_the_run_that_triggered_it() {
    let checkout = Checkout::new();
    for (trigger, source, requests, branch, number) in [
        ("push", "o/r", json!([{"number": 3}]), "main", None),
        (
            "pull_request",
            "o/r",
            json!([{"number": 3}]),
            "main",
            Some(3),
        ),
        ("pull_request", "o/r", json!([]), "o/r:main", None),
        ("pull_request", "fork/r", json!([]), "fork/r:main", None),
        ("issue_comment", "o/r", json!([]), "o/r:main", None),
    ] {
        let run = json!({
            "event": trigger,
            "head_sha": "abc",
            "head_branch": "main",
            "head_repository": {"full_name": source},
            "pull_requests": requests,
        });
        let variables = checkout.on_main(&json!({"workflow_run": run}));
        let detected = checkout.detect(&variables, None);
        assert_eq!(
            (
                detected.commit.unwrap(),
                detected.branch.unwrap(),
                detected.pull_request
            ),
            ("abc".into(), branch.into(), number)
        );
        if trigger != "push" {
            assert_eq!(
                checkout
                    .detect(&variables, Some("feedface00"))
                    .branch
                    .unwrap(),
                branch
            );
        }
    }
}

#[test]
fn a_job_that_checks_out_a_checks_commit_is_on_its_branch() {
    let checkout = Checkout::new();
    for (branch, expected) in [(json!("fix"), "fix"), (Value::Null, "o/r:")] {
        let suite = json!({"head_sha": checkout.topic, "head_branch": branch});
        let event = json!({"check_run": {"check_suite": suite}});
        let detected = checkout.detect(&checkout.on_main(&event), None);
        assert_eq!(
            (detected.commit.unwrap(), detected.branch.unwrap()),
            (checkout.topic.clone(), expected.into())
        );
    }
}

#[test]
fn gitlab_parallel_jobs_are_shards_but_matrix_jobs_are_not() {
    let checkout = Checkout::new();
    let detect = |name: &str| {
        let variables = format!(
            "GITLAB_CI=true;CI_JOB_NAME={name};CI_NODE_INDEX=2;CI_NODE_TOTAL=4;\
             CI_PIPELINE_ID=91;CI_JOB_RETRY_COUNT=2"
        );
        let Detected {
            job,
            shard,
            attempt,
            ..
        } = checkout.detect(&variables, None);
        (job.unwrap(), shard, attempt)
    };
    assert_eq!(
        detect("unit tests 2/4"),
        ("unit tests".into(), Shard::new(2, 4), Some(91_002))
    );
    assert_eq!(
        detect("unit: [gfx942, 2/4]"),
        ("unit".into(), None, Some(91_002))
    );
}

#[test]
fn a_merged_results_pipeline_uses_its_source_commit() {
    let variables = "GITLAB_CI=true;CI_COMMIT_SHA=aaa;CI_COMMIT_TIMESTAMP=2026-01-01T00:00:00Z;\
            CI_MERGE_REQUEST_SOURCE_BRANCH_SHA=bbb;CI_MERGE_REQUEST_IID=4;\
            CI_MERGE_REQUEST_DIFF_BASE_SHA=ccc";
    let commit = Some("bbb".into());
    let base_commit = Some("ccc".into());
    let expected = Detected {
        is_in_ci: true,
        commit,
        base_commit,
        pull_request: Some(4),
        ..Detected::default()
    };
    assert_eq!(
        Detected {
            other_checkout: None,
            ..Checkout::new().detect(variables, None)
        },
        expected
    );
    let detected = Checkout::new().detect(
        &format!("{variables};CI_MERGE_REQUEST_TARGET_BRANCH_SHA=ddd"),
        None,
    );
    assert_eq!(
        (detected.base_commit.unwrap(), detected.is_merged),
        ("ddd".into(), true)
    );
}

#[test]
fn the_merges_of_all_jenkins_agents_are_one_commit() {
    let checkout = Checkout::new();
    let variables =
        "JENKINS_URL=u;BRANCH_NAME=PR-5;CHANGE_ID=5;CHANGE_TARGET=main;GIT_COMMIT=feedface00";
    let check = || {
        for given in [None, Some("HEAD"), Some("feedface00")] {
            let detected = checkout.detect(variables, given);
            assert_eq!(
                (detected.commit.as_ref(), detected.base_commit.as_ref()),
                (Some(&checkout.topic), Some(&checkout.main))
            );
            assert_eq!(
                (
                    detected.pull_request,
                    detected.time,
                    detected.other_checkout
                ),
                (Some(5), unix_time(3000), None)
            );
        }
    };
    checkout.git("checkout --detach topic", 0);
    checkout.git(
        "-c user.name=Jenkins -c user.email=nobody@nowhere merge main -m merge",
        4000,
    );
    check();

    // An agent may have an author of its own.
    checkout.git("update-ref refs/remotes/origin/PR-5 topic", 0);
    checkout.git("checkout --detach topic", 0);
    let merge = checkout.git("merge main -m merge", 5000);
    check();

    // A merge that was pushed is the pull request's head.
    checkout.git("update-ref refs/remotes/origin/PR-5 HEAD", 0);
    assert_eq!(
        checkout
            .detect(&variables.replace("feedface00", &merge), None)
            .commit,
        Some(merge)
    );
}

#[test]
fn a_jenkins_job_has_the_same_name_on_every_branch() {
    let checkout = Checkout::new();
    let variables = "JENKINS_URL=u;JOB_NAME=gpu/ck/PR-5;BRANCH_NAME=PR-5;CHANGE_ID=5;\
            CHANGE_BRANCH=fix;CHANGE_TARGET=main;BUILD_NUMBER=3";
    let detected = checkout.detect(variables, None);
    assert_eq!(
        (detected.job, detected.branch),
        (Some("gpu/ck".into()), Some("fix".into()))
    );
    assert_eq!(
        (
            detected.pull_request,
            detected.attempt,
            detected.base_commit
        ),
        (Some(5), Some(3), Some(checkout.fork.clone()))
    );
    assert_eq!(
        checkout
            .detect("JENKINS_URL=u;GIT_BRANCH=origin/release/7", None)
            .branch
            .unwrap(),
        "release/7"
    );
}

#[test]
fn a_tag_is_not_a_branch_and_an_attempt_fits_a_double() {
    let checkout = Checkout::new();
    for variables in [
        "GITHUB_ACTIONS=true;GITHUB_REF=refs/tags/v1;GITHUB_RUN_ID=9007199254740992",
        "GITLAB_CI=true;CI_COMMIT_TAG=v1;CI_COMMIT_REF_NAME=v1;CI_COMMIT_BRANCH=",
        "JENKINS_URL=u;TAG_NAME=v1;BRANCH_NAME=v1",
    ] {
        let detected = checkout.detect(variables, None);
        assert_eq!(
            (detected.branch, detected.attempt),
            (None, None),
            "{variables}"
        );
    }
}

#[test]
fn a_pull_requests_commit_stays_off_the_trend_however_it_is_named() {
    let checkout = Checkout::new();
    let on_base = checkout.github_pull_request("refs/heads/main", &checkout.main, "abcdef0123");
    for variables in [
        &on_base,
        "JENKINS_URL=u;CHANGE_ID=7;GIT_COMMIT=fff",
        "JENKINS_URL=u;GIT_BRANCH=refs/pull/7/head",
    ] {
        assert_eq!(
            checkout.detect(variables, Some("abcdef0123")).pull_request,
            Some(7),
            "{variables}"
        );
    }
}
