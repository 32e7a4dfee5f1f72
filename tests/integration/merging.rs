//! Several results for one test across uploads, and several backends in one report.

use serde_json::{Value, json};

use crate::nights::{CUDA, Desk, ROCM, each, json_lines, lettered, says};
use crate::support::sql::Sql;
use crate::support::{Project, junit};

/// A report that began at this second and took ten.
fn timed(second: u32, verdicts: &str) -> String {
    let report = String::from_utf8(lettered(verdicts)).unwrap();
    let timed = format!(r#"<testsuite timestamp="2026-01-01T06:00:{second:02}" time="10" "#);
    report
        .replacen("<testsuite ", &timed, 1)
        .replacen("<testsuite>", &format!("{timed}>"), 1)
}

/// The status of `b`, on which the comparison, the test's page and the SQL view must agree.
fn status_of_b(project: &Project<'_>, run: &Value) -> String {
    let tests = project.get(&format!("/compare/tests?target={run}&show=all&q=b"));
    let status = tests["tests"]["items"][0]["target"]["status"]
        .as_str()
        .unwrap()
        .to_owned();
    let history = project.get("/test?config=default&suite=m&class=C&name=b");
    let on_target = history["platforms"]
        .as_array()
        .unwrap()
        .iter()
        .find(|one| one["platform"] == ROCM)
        .unwrap();
    assert_eq!(
        [
            &on_target["results"][0]["status"],
            &on_target["in_full"]["status"]
        ],
        [&status; 2]
    );
    let in_view = format!("SELECT status FROM onpar_results WHERE run = {run} AND name = 'b'");
    assert_eq!(
        Sql::of(&project.server.folder).rows(&in_view),
        [status.as_str()]
    );
    status
}

#[test]
fn evidence_decides_across_uploads_in_either_order() {
    let cases = [
        (
            [("&shard=1/2", 0, ".F"), ("&shard=2/2", 20, "..")],
            "failed",
        ),
        ([("", 0, ".F"), ("", 1, "..")], "failed"),
        // Another job's attempt replaces nothing, but a later job of only the failures does.
        (
            [
                ("&job=a&merge=worst", 0, ".F"),
                ("&job=b&attempt=2", 20, ".."),
            ],
            "failed",
        ),
        (
            [("&job=a", 0, ".F"), ("&job=a&attempt=2", 20, "..")],
            "passed",
        ),
        ([("&job=a", 0, ".F"), ("&job=retry", 20, "-.")], "passed"),
        (
            [("&shard=1/2", 0, ".F"), ("&shard=2/2&attempt=2", 20, "..")],
            "failed",
        ),
        ([("", 0, ".F"), ("", 20, "-s")], "failed"),
        // Jobs that skip each other's tests are shards.
        (
            [
                ("&job=a&attempt=1", 0, "s."),
                ("&job=b&attempt=2", 20, ".s"),
            ],
            "passed",
        ),
        (
            [("&merge=worst", 0, ".F"), ("&merge=worst", 20, "..")],
            "failed",
        ),
        (
            [("&merge=worst", 0, ".F"), ("&merge=worst", 20, "-.")],
            "passed",
        ),
        (
            [("&merge=best", 0, ".F"), ("&merge=best", 20, "..")],
            "passed",
        ),
        ([("", 0, ".F"), ("&attempt=2", 1, "..")], "passed"),
        (
            [("&shard=1/2", 0, "s."), ("&shard=2/2&attempt=2", 20, ".s")],
            "passed",
        ),
    ];
    for (mut uploads, want) in cases {
        for _ in 0..2 {
            uploads.reverse();
            let project = Project::new();
            project.upload(CUDA, 1, "", lettered(".."));
            let [_, last] = uploads.map(|(more, second, verdicts)| {
                project.upload(ROCM, 1, more, timed(second, verdicts))
            });
            assert_eq!(
                (&*status_of_b(&project, &last["run"]), &last["warnings"]),
                (want, &json!([])),
                "{uploads:?}"
            );
        }
    }
}

#[test]
fn uploads_that_disagree_for_no_known_reason_are_named() {
    let project = Project::new();
    project.upload(ROCM, 1, "&filename=eager.xml", timed(0, ".F"));
    let second = project.upload(ROCM, 1, "&filename=compiled.xml", timed(20, ".."));
    says(
        &second["warnings"],
        &[
            "compiled.xml (default) and eager.xml (default) disagree",
            "merge=worst",
        ],
    );
    assert_eq!(second["run_counts"]["failed"], 1);
}

#[test]
fn a_pass_in_one_job_hides_no_failure_in_another() {
    let project = Project::new();
    project.upload(CUDA, 1, "", lettered(".."));
    project.upload(ROCM, 1, "&job=gpu0", lettered(".."));
    let run = &project.upload(ROCM, 1, "&job=gpu1", lettered(".F"))["run"];
    assert_eq!(status_of_b(&project, run), "failed");

    // Neither does skipping the test in a second attempt.
    project.upload(ROCM, 1, "&job=gpu1&attempt=2", lettered(".s"));
    assert_eq!(status_of_b(&project, run), "skipped");
}

/// Returns the target's statuses of a test on its page, oldest first.
fn history_on_target(project: &Project<'_>, name: &str) -> Value {
    let history = project.get(&format!("/test?config=default&suite=m&class=C&name={name}"));
    let mut platforms = history["platforms"].as_array().unwrap().iter();
    let on_target = platforms.find(|entry| entry["platform"] == ROCM).unwrap();
    each(&on_target["results"], "/status")
}

/// Makes a release of that day, and returns the gaps in its support matrix.
fn gaps_in_release(project: &Project<'_>, day: u32) -> Value {
    let request = json!({ "name": "v1", "commit": format!("c{day}") });
    project.call("POST", "/releases", request.to_string()).ok();
    let matrix = project.get("/releases/v1/support?by=suite");
    matrix["items"][0]["platforms"][ROCM]["gaps"].clone()
}

#[test]
fn a_skip_on_one_card_is_a_gap_unless_the_baselines_jobs_differ_alike() {
    let project = Project::new();
    project.upload(CUDA, 1, "&job=one", lettered("..s"));
    project.upload(CUDA, 1, "&job=two", lettered("..."));
    project.upload(ROCM, 1, "&job=one", lettered(".ss"));
    project.upload(ROCM, 1, "&job=two", lettered("..."));

    let matrix = &project.compared(1)["total"]["matrix"];
    assert_eq!(matrix["passed"], json!({ "passed": 2, "skipped": 1 }));
    assert_eq!(history_on_target(&project, "b"), json!(["skipped"]));
    assert_eq!(history_on_target(&project, "c"), json!(["passed"]));
    assert_eq!(gaps_in_release(&project, 1), 1);
}

#[test]
fn dropping_one_of_the_tests_that_a_rename_folds_fixes_nothing() {
    let project = Project::new();
    project.set_rules("[[rename]]\nfield = 'name'\nfrom = '^b$'\nto = 'a'");
    project.night(1, "...", ".F.");
    project.night(2, "...", ".-.");
    project.night(3, "...", "...");
    project.night(4, ".-.", "-..");

    assert_eq!(
        project.trend_of("/parity"),
        json!([50.0, 50.0, 100.0, 100.0])
    );
    assert_eq!(
        history_on_target(&project, "a"),
        json!(["failed", "missed", "passed", "passed"])
    );
    assert_eq!(gaps_in_release(&project, 2), 1);
}

#[test]
fn a_failure_in_one_shard_is_no_evidence_of_flakiness() {
    let project = Project::new();
    project.upload(ROCM, 1, "&shard=1/2", lettered(".F"));
    project.upload(ROCM, 1, "&shard=2/2", lettered(".."));
    assert_eq!(project.get(&format!("/flaky?platform={ROCM}"))["total"], 0);
}

#[test]
fn one_report_gives_both_sides() {
    let tests = [
        ("t[numpy]", "pass"),
        ("t[cupy]", "fail"),
        ("t[jax]", "fail"),
        ("u[1-numpy]", "pass"),
        ("u[1-cupy]", "pass"),
        ("u[1-jax]", "pass"),
    ];
    let desk = Desk::with(&[("r.xml", &junit(tests))]);
    let offline =
        desk.json("compare r.xml r.xml --baseline-select numpy --target-select cupy --gaps");
    assert_eq!(
        (&offline["total"]["parity"], each(&offline["gaps"], "/name")),
        (&json!(50.0), json!(["t"]))
    );

    let project = Project::new();
    let upload = |platform, backend| {
        let line = format!(
            "upload r.xml --commit c1 --platform {platform} --select {backend} --format json"
        );
        desk.online(&project, &[], &line)
    };
    upload(CUDA, "numpy").ok();
    let repeats = ["cupy", "jax", "cupy"]
        .map(|backend| upload(ROCM, backend).ok().contains(r#""duplicate": true"#));
    assert_eq!(repeats, [false, false, true]);
    assert_eq!(project.compared(1)["total"]["parity"], 50.0);
    says(
        upload(ROCM, "cup").err,
        &["no test has the parameter `cup`", "cupy"],
    );
}

#[test]
fn names_that_look_like_old_spellings_stay_apart() {
    let run = |gpu_status| {
        json_lines([
            json!({ "suite": "m", "name": "test_load (unit_test)", "status": "passed" }),
            json!({ "suite": "m", "name": "test_load (gpu_test)", "status": gpu_status }),
        ])
    };
    let project = Project::new();
    project.upload(CUDA, 1, "", run("passed"));
    project.upload(ROCM, 1, "", run("failed"));

    let total = &project.compared(1)["total"];
    assert_eq!(total["passed_on_baseline"], 2);
    assert_eq!(total["parity"], 50.0);
}
