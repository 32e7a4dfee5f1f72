//! Which baseline run a run is compared with.

use serde_json::json;

use crate::nights::{CUDA, ROCM, each, lettered, says};
use crate::support::{ADMIN, Project, Server};

#[test]
fn the_comparison_appears_whichever_side_arrives_last() {
    let project = Project::new();
    project.upload(ROCM, 1, "", lettered("..Fs-.x."));
    says(
        project
            .call("GET", "/compare?platform=rocm/mi350", [])
            .refused(404),
        &["cuda/h100", "when it arrives"],
    );
    project.upload(CUDA, 1, "", lettered(".....ss-"));
    let total = &project.compared(1)["total"];
    assert_eq!(
        (total["parity"].as_f64(), &total["gaps"]),
        (Some(40.0), &json!(3))
    );
    assert!((total["disagree"].as_f64().unwrap() - 200.0 / 7.0).abs() < 0.001);
}

#[test]
fn the_same_build_comes_first_and_then_the_commits_newest() {
    let project = Project::new();
    let [old, new] = ["&build=x", "&build=y"]
        .map(|build| project.upload(CUDA, 1, build, lettered("."))["run"].clone());
    for build in ["&build=x", "&build=z"] {
        project.upload(ROCM, 1, build, lettered("."));
    }
    assert_eq!(project.trend_of("/baseline_run"), json!([old, new]));
}

#[test]
fn an_earlier_complete_run_is_used_for_up_to_a_week() {
    let project = Project::new();
    project.upload(CUDA, 1, "", lettered("."));
    project.upload(CUDA, 2, "&shard=1/2", lettered("."));
    project.upload(CUDA, 3, "&partial=true", lettered("."));
    project.upload(CUDA, 4, "&branch=topic", lettered("."));
    for day in [3, 8, 9] {
        project.upload(ROCM, day, "", lettered("."));
    }
    assert_eq!(project.trend_of("/aligned"), json!([false, false]));
    assert_eq!(project.compared(8)["baseline"]["commit"], "c1");
    project.upload(ROCM, 5, "&branch=topic", lettered("."));
    assert_eq!(project.compared(5)["baseline"]["commit"], "c4");
    project.upload(CUDA, 8, "", lettered("."));
    assert_eq!(project.trend_of("/aligned"), json!([false, true, false]));
}

#[test]
fn a_pull_request_is_compared_with_its_base_and_is_on_no_trend() {
    let project = Project::new();
    project.night(1, ".", ".");
    project.night(2, "..", "..");
    project.upload(
        ROCM,
        3,
        "&build=pr/5&branch=main&base_commit=c1",
        lettered("F"),
    );
    assert_eq!(project.compared(3)["baseline"]["commit"], "c1");
    assert_eq!(project.trend_of("/commit"), json!(["c1", "c2"]));
}

#[test]
fn a_bare_backend_binds_permanently_to_its_first_platform() {
    let project = Project {
        server: Server::shared(),
        name: "bare-baseline".into(),
    };
    let new = json!({"name": project.name, "baseline": "cuda"}).to_string();
    project
        .server
        .call("POST", "/api/v1/projects", Some(ADMIN), new)
        .ok();
    project.upload(ROCM, 2, "", lettered("."));
    project.upload("cuda/h100", 2, "", lettered("."));
    project.upload("cuda/a100", 1, "", lettered("."));
    project.upload("cuda/a100", 2, "", lettered("F"));
    assert_eq!(project.get("")["baseline"], "cuda/h100");
    assert_eq!(
        each(&project.get("/overview")["platforms"], "/latest/parity"),
        json!([0.0, 100.0])
    );
}

#[test]
fn a_new_baseline_applies_from_its_date() {
    let project = Project::new();
    for day in 1..=3 {
        project.night(day, "..", ".F");
        project.upload("cuda/b200", day, "", lettered(".s"));
    }
    project
        .command("project baseline cuda/b200 --from 2026-01-02")
        .ok();
    assert_eq!(
        project.trend_of("/baseline_platform"),
        json!([CUDA, "cuda/b200", "cuda/b200"])
    );
    assert_eq!(project.trend_of("/parity"), json!([50.0, 100.0, 100.0]));
    let span = project.get("/trend?platform=rocm/mi350&from=2026-01-02&to=2026-01-02");
    assert_eq!(each(&span["points"], "/commit"), json!(["c2"]));
}

#[test]
fn any_two_runs_can_be_compared() {
    let project = Project::new();
    let [one, other] =
        [("rocm/a", 1, ".."), ("rocm/b", 20, "F.")].map(|(platform, day, verdicts)| {
            project.upload(platform, day, "", lettered(verdicts))["run"].clone()
        });
    assert_eq!(
        project.get(&format!("/compare?baseline={one}&target={other}"))["total"]["parity"],
        50.0
    );
    assert_eq!(
        project.get(&format!("/compare?baseline={other}&target={one}"))["total"]["parity"],
        100.0
    );
    says(
        project
            .call("GET", "/compare?platform=rocm/c", [])
            .refused(404),
        &["rocm/a", "rocm/b"],
    );
}

#[test]
fn a_voided_misspelling_does_not_keep_a_bare_backend() {
    let project = Project::new();
    project
        .call(
            "POST",
            "/baselines",
            json!({"platform": "cuda", "from": "2020-01-01"}).to_string(),
        )
        .ok();
    project
        .command(&format!(
            "run void --upload {}",
            project.upload("cuda/h10", 1, "", lettered("."))["upload"]
        ))
        .ok();
    project.night(1, ".", ".");
    assert_eq!(project.compared(1)["baseline"]["platform"], CUDA);
}
