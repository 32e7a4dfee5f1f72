//! Which baseline run a run is compared with.

use serde_json::json;

use crate::nights::{CUDA, Desk, ROCM, each, lettered, numbered, passing, says};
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

#[test]
fn runs_of_different_versions_get_a_second_figure_beside_their_parity() {
    // The sides share 100 tests, of which 4 fail. Each has 100 of its own.
    let older = numbered(&[("m.C", 100..104, "fail"), ("m.C", 104..300, "pass")]);
    let project = Project::new();
    project.upload(CUDA, 1, "", passing(0..200));
    project.upload(ROCM, 1, "", older.clone());

    let comparison = project.compared(1);
    assert_eq!(comparison["total"]["parity"], 48.0);
    assert_eq!(comparison["drift"]["parity_on_shared_tests"], 96.0);

    let remarks = ["48.00%", "96.00%", "different versions of the suite"];
    let page = format!("/p/{}/compare?platform={ROCM}", project.name);
    says(
        project.server.call("GET", &page, Some(ADMIN), []).text,
        &remarks,
    );
    let desk = Desk::with(&[("new.xml", &passing(0..200)), ("old.xml", &older)]);
    for command in [
        "compare new.xml old.xml",
        "compare new.xml old.xml --format markdown",
        "gate new.xml old.xml",
    ] {
        says(desk.offline(command).out, &remarks);
    }
}

#[test]
fn a_port_that_lacks_tests_or_an_incomplete_run_gets_no_second_figure() {
    let project = Project::new();
    for (day, more, target) in [(1, "", 80..210), (2, "&shard=1/2", 100..300)] {
        project.upload(CUDA, day, "", passing(0..200));
        project.upload(ROCM, day, more, passing(target));
        assert_eq!(project.compared(day)["drift"], json!(null));
    }
}

#[test]
fn a_former_baselines_runs_are_not_called_incomplete() {
    let project = Project::new();
    project.night(1, "..", ".F");

    let change = json!({ "platform": "cuda/b200" });
    project.call("POST", "/baselines", change.to_string()).ok();

    let overview = project.get("/overview");
    assert_eq!(
        each(&overview["platforms"], "/platform"),
        json!([CUDA, ROCM])
    );
    assert_eq!(
        each(&overview["platforms"], "/held_back"),
        json!([null, null])
    );
}
