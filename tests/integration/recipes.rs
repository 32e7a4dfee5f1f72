//! The shell lines of the recipes in `ci/`, run with each CI's variables.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mock::{Mock, response};
use crate::set_up::client_folder;
use crate::shell::{in_checkout, shell};
use crate::support::{Project, Server, junit, run, scratch};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

fn recipe(name: &str) -> String {
    fs::read_to_string(in_checkout(&format!("ci/{name}"))).unwrap()
}

/// A CI job's folder, with a `run-tests` that reports one failure and exits with `TESTS_EXIT`.
struct Job<'a> {
    project: Project<'a>,
    token: String,
    folder: TempDir,
}

impl<'a> Job<'a> {
    fn new() -> Self {
        Self::on(Server::shared())
    }

    fn on(server: &'a Server) -> Self {
        let project = Project::on(server);
        let folder = scratch();
        let token = project
            .call(
                "POST",
                "/tokens",
                json!({ "name": "ci", "scope": "upload" }).to_string(),
            )
            .ok();
        fs::write(
            folder.path().join("made.xml"),
            junit([("a", "pass"), ("b", "fail")]),
        )
        .unwrap();
        let script =
            "#!/bin/sh\nmkdir -p reports; cp made.xml reports/report.xml; exit ${TESTS_EXIT:-0}\n";
        fs::write(folder.path().join("run-tests"), script).unwrap();
        fs::set_permissions(
            folder.path().join("run-tests"),
            fs::Permissions::from_mode(0o755),
        )
        .unwrap();
        Self {
            project,
            token: token["token"].as_str().unwrap().into(),
            folder,
        }
    }

    fn shell(&self, program: &str, script: &str) -> Command {
        let mut command = shell(program, script, self.folder.path());
        command
            .env("ONPAR_URL", &self.project.server.url)
            .env("ONPAR_PROJECT", &self.project.name);
        command
            .env("ONPAR_PLATFORM", "rocm/mi350")
            .env("ONPAR_TOKEN", &self.token);
        command
    }

    /// Does what GitHub does with the action's step: inputs and their defaults become the variables
    /// that it names.
    fn action(&self, inputs: &[(&str, &str)]) -> Command {
        let action = recipe("github/action.yml");
        let script = action
            .lines()
            .find_map(|line| line.trim().strip_prefix("run: "))
            .unwrap();
        assert!(
            !script.contains("${{"),
            "an input is written into the shell"
        );
        let usual = [
            ("url", &*self.project.server.url),
            ("project", &self.project.name),
            ("platform", "rocm/mi350"),
            ("token", &self.token),
        ];
        let mut command = shell("bash", script, self.folder.path());
        for (variable, input) in action
            .lines()
            .filter_map(|line| line.trim().split_once(": ${{ inputs."))
        {
            let given = inputs
                .iter()
                .chain(&usual)
                .find(|(name, _)| *name == input.trim_end_matches(" }}"));
            command.env(variable, given.map_or("", |(_, value)| value));
        }
        command.envs([
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_SHA", COMMIT),
            ("GITHUB_REF", "refs/heads/main"),
            ("GITHUB_JOB", "test"),
            ("GITHUB_SERVER_URL", "https://git.example.com"),
            ("GITHUB_REPOSITORY", "team/port"),
            ("GITHUB_RUN_ID", "77"),
            ("GITHUB_RUN_ATTEMPT", "2"),
            ("GITHUB_OUTPUT", "outputs"),
        ]);
        command
            .env("GITHUB_ACTION_PATH", in_checkout("ci/github"))
            .env("RUNNER_TEMP", self.folder.path());
        command
    }

    fn gitlab(&self, node: &str) -> Command {
        let mut command = self.shell(
            "sh",
            recipe("gitlab.yml").split_once("    - |\n").unwrap().1,
        );
        command.envs([
            ("GITLAB_CI", "true"),
            ("CI_COMMIT_SHA", COMMIT),
            ("CI_COMMIT_BRANCH", "main"),
        ]);
        command.envs([
            ("CI_NODE_INDEX", node),
            ("CI_NODE_TOTAL", "2"),
            ("CI_PIPELINE_ID", "5"),
        ]);
        command.env("CI_JOB_NAME", format!("test {node}/2"));
        command
    }

    fn jenkins(&self) -> Command {
        let file = recipe("Jenkinsfile");
        let test = file
            .lines()
            .find_map(|line| line.trim().strip_prefix("sh '")?.strip_suffix('\''))
            .unwrap();
        let mut command = self.shell(
            "sh",
            &format!("{test}\n{}", file.split("'''").nth(1).unwrap()),
        );
        command.envs([
            ("JENKINS_URL", "https://ci.example.com/"),
            ("GIT_COMMIT", COMMIT),
            ("JOB_NAME", "port"),
        ]);
        command.envs([("GIT_BRANCH", "origin/main"), ("BUILD_NUMBER", "12")]);
        command.env("BUILD_URL", "https://ci.example.com/job/port/12/");
        command
    }

    fn only_run(&self) -> Value {
        let runs = self.project.get("/runs");
        assert_eq!(runs["total"], 1, "{runs}");
        self.project
            .get(&format!("/runs/{}", runs["items"][0]["run"]))
    }
}

#[test]
fn the_github_action_uploads_and_reads_no_input_as_shell() {
    let job = Job::new();
    fs::create_dir(job.folder.path().join("my reports")).unwrap();
    fs::write(
        job.folder.path().join("my reports/more.xml"),
        junit([("c", "pass")]),
    )
    .unwrap();
    let labels = "rocm=7.1\nnote=$(touch ran) `touch ran`\n";
    let inputs = [
        ("paths", "made.xml\nmy reports/*.xml\n"),
        ("shard", "1/2"),
        ("config", "slow"),
        ("labels", labels),
    ];
    let printed = run(&mut job.action(&inputs)).ok();
    let nothing = run(&mut job.action(&[("paths", "none/*.xml"), ("allow-outage", "true")]));
    assert!(
        nothing.code == 2 && nothing.err.contains("none/*.xml"),
        "{}",
        nothing.err
    );

    let run = job.only_run();
    assert_eq!(
        (&run["commit"], &run["counts"]["passed"]),
        (&json!(COMMIT), &json!(2))
    );
    assert_eq!(
        run["labels"],
        json!({ "rocm": "7.1", "note": "$(touch ran) `touch ran`" })
    );
    assert!(
        run["incomplete_because"].to_string().contains("slow"),
        "{run}"
    );
    assert!(
        run.to_string()
            .contains("https://git.example.com/team/port/actions/runs/77/attempts/2"),
        "{run}"
    );
    assert_eq!(
        fs::read_to_string(job.folder.path().join("outputs")).unwrap(),
        format!("run-url={printed}")
    );
    assert!(!job.folder.path().join("ran").exists());
}

/// `head.repo.fork` is also true for a fork's own branches, and many ports are forks.
#[test]
fn the_github_workflow_leaves_out_only_other_repositories() {
    let workflow = recipe("github/workflow.yml");
    assert!(
        workflow.contains("head.repo.full_name == github.repository")
            && !workflow.contains("repo.fork")
    );
}

#[test]
fn the_gitlab_job_uploads_each_shard_and_keeps_the_tests_exit_code() {
    let job = Job::new();
    assert_eq!(run(job.gitlab("1").env("TESTS_EXIT", "7")).code, 7);
    assert_eq!(job.only_run()["complete"], false);
    fs::write(job.folder.path().join("made.xml"), junit([("c", "pass")])).unwrap();
    run(&mut job.gitlab("2")).ok();
    let run = job.only_run();
    assert_eq!(
        (&run["commit"], &run["complete"]),
        (&json!(COMMIT), &json!(true))
    );
}

#[test]
fn each_recipe_allows_an_outage_but_not_a_fault_of_the_server() {
    let job = Job::new();
    for (status, code) in [(502, 0), (500, 3)] {
        let server = Mock::start(move |_, _| response(status, ""));
        let inputs = [("paths", "made.xml"), ("allow-outage", "true")];
        for mut recipe in [job.action(&inputs), job.gitlab("1"), job.jenkins()] {
            recipe.env("ONPAR_URL", &server.url);
            let ran = run(recipe.env("ONPAR_RETRIES", "0"));
            assert_eq!(ran.code, code, "{status}: {}", ran.err);
        }
    }
}

#[test]
fn the_jenkins_pipeline_uploads() {
    let job = Job::new();
    run(&mut job.jenkins()).ok();
    let run = job.only_run();
    assert_eq!(
        (&run["commit"], &run["counts"]["failed"]),
        (&json!(COMMIT), &json!(1))
    );
    assert!(
        run.to_string()
            .contains("https://ci.example.com/job/port/12/"),
        "{run}"
    );
}

#[test]
fn a_pull_request_is_gated_against_the_commit_that_it_was_last_merged_onto() {
    let job = Job::new();
    job.project.night(1, "..", "..");
    job.project.night(2, "..", ".F");
    job.project.upload(
        "rocm/mi350",
        3,
        "&pull_request=7&base_commit=c1",
        junit([("a", "pass"), ("b", "fail")]),
    );
    let gate = |target: &str| {
        let mut command = job.project.onpar();
        command.envs([
            ("GITLAB_CI", "true"),
            ("CI_MERGE_REQUEST_IID", "7"),
            ("CI_COMMIT_SHA", COMMIT),
        ]);
        command.envs([
            ("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", "c3"),
            ("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", target),
        ]);
        run(command.args(["gate", "--platform", "rocm/mi350"])).code
    };
    assert_eq!([gate("c1"), gate("c2")], [1, 0]);
}

#[test]
fn each_recipe_gets_the_servers_client_if_the_image_has_none() {
    let clients = client_folder(env!("CARGO_PKG_VERSION"));
    let server = Server::start(&["--client-dir", clients.path().to_str().unwrap()]);
    for (job, has_client) in [(Job::on(&server), true), (Job::new(), false)] {
        for mut command in [
            job.action(&[("paths", "made.xml")]),
            job.gitlab("1"),
            job.jenkins(),
        ] {
            let path = std::env::var_os("PATH").unwrap();
            let folders =
                std::env::split_paths(&path).filter(|folder| !folder.join("onpar").exists());
            let ran = run(command.env("PATH", std::env::join_paths(folders).unwrap()));
            assert_eq!(
                [ran.code == 0, ran.err.contains("the download ran")],
                [has_client; 2],
                "{}",
                ran.err
            );
        }
    }
}

#[test]
fn the_action_runs_a_downloaded_binary_only_if_its_checksum_holds() {
    const BINARY: &str = "#!/bin/sh\necho the download ran\n";
    let job = Job::new();
    let host = Mock::start(|_, _| response(200, BINARY));
    for (sum, holds) in [
        (hex::encode(digest(&SHA256, BINARY.as_bytes())), true),
        ("0".repeat(64), false),
        (String::new(), false),
    ] {
        let ran = run(&mut job.action(&[
            ("paths", "made.xml"),
            ("binary-url", &host.url),
            ("binary-sha256", &sum),
        ]));
        assert_eq!(
            (ran.code == 0, ran.out.contains("the download ran")),
            (holds, holds),
            "{}",
            ran.err
        );
    }
}

#[test]
fn the_curl_line_uploads_and_fails_with_the_servers_message() {
    let job = Job::new();
    let commit = "git init -q; \
        git -c user.name=ci -c user.email=ci@example.com commit -q --allow-empty -m one; \
        git rev-parse HEAD";
    let commit = run(&mut job.shell("sh", commit)).ok();
    let curl = |file: &str| run(job.shell("sh", &recipe("curl.sh")).args(["curl.sh", file]));
    curl("made.xml").ok();
    assert_eq!(job.only_run()["commit"], commit.trim());
    let refused = curl("run-tests");
    assert!(
        refused.code != 0 && refused.out.contains(r#""status":422"#),
        "{}",
        refused.out
    );
}
