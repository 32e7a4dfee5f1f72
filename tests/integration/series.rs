//! A platform that builds each commit in several ways.

use serde_json::json;

use crate::nights::{CUDA, ROCM, each, lettered, says};
use crate::support::{ADMIN, Project};

fn build(project: &Project<'_>, day: u32, python: &str, target: &str) {
    project.upload(
        CUDA,
        day,
        &format!("&label=python={python}&label=cuda=13"),
        lettered("...."),
    );
    project.upload(
        ROCM,
        day,
        &format!("&label=python={python}&label=rocm=7"),
        lettered(target),
    );
}

/// Python 3.10 is at 50%, and 3.12 at 75%.
fn two_pythons() -> Project<'static> {
    let project = Project::new();
    for day in 1..=4 {
        build(&project, day, "3.12", ".F..");
        build(&project, day, "3.10", "F..F");
    }
    project
}

fn page(project: &Project<'_>, path: &str) -> String {
    project
        .server
        .call(
            "GET",
            &format!("/p/{}{path}", project.name),
            Some(ADMIN),
            [],
        )
        .text
}

#[test]
fn two_values_on_two_commits_split_a_platform() {
    let project = Project::new();
    build(&project, 1, "3.10", "F...");
    build(&project, 1, "3.12", "....");
    assert_eq!(project.trend_of("/series"), json!([null, null]));
    build(&project, 2, "3.12", "....");
    build(&project, 2, "3.10", "F...");
    assert_eq!(
        project.trend_of("/series"),
        json!(["python=3.10", "python=3.12", "python=3.10", "python=3.12"])
    );
    assert_eq!(project.trend_of("/marks"), json!([[], [], [], []]));

    project.set_rules("[platforms.'rocm/*']\nseries = []");
    assert_eq!(project.trend_of("/series"), json!([null, null, null, null]));
    project.set_rules("[platforms.'rocm/*']\nseries = ['rocm', 'python']");
    let trend = project.get(&format!("/trend?platform={ROCM}&series=rocm=7,python=3.10"));
    assert_eq!(
        each(&trend["points"], "/series"),
        json!(["python=3.10,rocm=7", "python=3.10,rocm=7"])
    );
    let unknown = project.call(
        "GET",
        &format!("/trend?platform={ROCM}&series=python=2"),
        [],
    );
    says(
        unknown.text,
        &["has no series python=2", "python=3.12,rocm=7"],
    );
}

#[test]
fn the_ledgers_sheet_and_the_trends_form_keep_the_series() {
    let project = two_pythons();
    let sheet = project.call("GET", "/ledger.csv", []).text;
    let rows = csv::Reader::from_reader(sheet.as_bytes())
        .into_records()
        .map(Result::unwrap);
    let series: Vec<_> = rows
        .map(|row| format!("{} {}", &row[4], &row[18]))
        .collect();
    assert_eq!(series, ["a python=3.10", "d python=3.10", "b python=3.12"]);
    says(
        page(&project, "/trend?series=python=3.12"),
        &[r#"type="hidden" name="series" value="python=3.12""#],
    );
}

#[test]
fn a_named_build_is_a_label() {
    let project = Project::new();
    for day in 1..=2 {
        project.night(day, "..", "..");
        project.upload(ROCM, day, "&build=asan", lettered("F."));
    }
    assert_eq!(
        project.trend_of("/series"),
        json!(["build=", "build=asan", "build=", "build=asan"])
    );
}

#[test]
fn the_lowest_series_that_still_runs_stands_for_the_platform() {
    let project = two_pythons();
    let card = &project.get("/overview")["platforms"][0];
    assert_eq!(
        (&card["series"], &card["latest"]["parity"]),
        (&json!("python=3.10"), &json!(50.0))
    );
    assert_eq!(each(&card["other_series"], "/parity"), json!([75.0]));
    assert_eq!(
        project.get(&format!("/compare?platform={ROCM}"))["total"]["parity"],
        50.0
    );
    assert_eq!(
        project.get(&format!("/compare?platform={ROCM}&series=python=3.12"))["total"]["parity"],
        75.0
    );
    says(
        page(&project, &format!("/badge.svg?platform={ROCM}")),
        &["50.00% (python=3.10"],
    );
    says(
        page(
            &project,
            &format!("/badge.svg?platform={ROCM}&series=python=3.12"),
        ),
        &["75.00%"],
    );
    says(
        page(&project, "/trend"),
        &["rocm/mi350 (python=3.10)", "rocm/mi350 (python=3.12)"],
    );
    says(
        project.command("summary").ok(),
        &["python=3.10", "python=3.12"],
    );

    build(&project, 20, "3.12", ".F..");
    assert_eq!(
        project.get("/overview")["platforms"][0]["series"],
        "python=3.12"
    );
}

#[test]
fn history_stays_inside_a_series() {
    let project = two_pythons();
    assert_eq!(project.get(&format!("/flaky?platform={ROCM}"))["total"], 0);
    assert_eq!(project.get("/overview")["regressions"], json!([]));
    assert_eq!(
        project.get(&format!("/movement?platform={ROCM}&series=python=3.12"))["tests"]["total"],
        0
    );
    let test = project.get("/test?suite=m&class=C&name=a");
    assert_eq!(
        each(&test["platforms"], "/last_change"),
        json!([null, null, null, null])
    );
    assert_eq!(
        each(&test["platforms"], "/record/failures"),
        json!([0, 0, 4, 0])
    );
}

#[test]
fn the_ledger_has_every_series_and_each_gap_once() {
    let project = two_pythons();
    build(&project, 5, "3.12", "FF..");
    let gaps = &project.get("/ledger?sort=name")["gaps"]["items"];
    assert_eq!(each(gaps, "/name"), json!(["a", "b", "d"]));
    assert_eq!(
        each(gaps, "/series"),
        json!(["python=3.10", "python=3.12", "python=3.10"])
    );
    assert_eq!(
        project.get("/ledger?series=python=3.12")["gaps"]["total"],
        2
    );
}

#[test]
fn the_gate_judges_each_series_against_itself() {
    let project = two_pythons();
    build(&project, 5, "3.10", "F..F");
    let gate = || project.get(&format!("/gate?platform={ROCM}&commit=c5"));
    assert_eq!(
        (&gate()["verdict"], &gate()["settled"]),
        (&json!("undecided"), &json!(false))
    );
    says(
        &gate()["objections"],
        &["(python=3.12) has no run of this commit"],
    );

    build(&project, 5, "3.12", "FF..");
    assert_eq!(each(&gate()["gates"], "/passed"), json!([true, false]));
    assert_eq!(each(&gate()["unexplained"]["items"], "/name"), json!(["a"]));
    assert_eq!(
        project
            .command(&format!("gate --platform {ROCM} --commit c5"))
            .code,
        1
    );
    project
        .command(&format!(
            "gate --platform {ROCM} --commit c5 --series python=3.10"
        ))
        .ok();

    project.upload(ROCM, 6, "&pull_request=7", lettered("FFFF"));
    let unlabelled = project.get(&format!("/gate?platform={ROCM}&build=pr/7"));
    assert_eq!(unlabelled["passed"], false);
    says(
        &unlabelled["comparison"]["warnings"],
        &["the default branch has no series python="],
    );
}

#[test]
fn a_change_of_label_or_baseline_is_marked() {
    let project = Project::new();
    for (day, rocm) in [(1, "7.0"), (2, "7.1"), (3, "7.1")] {
        project.upload(CUDA, day, "", lettered(".."));
        project.upload("cuda/b200", day, "", lettered(".F"));
        project.upload(ROCM, day, &format!("&label=rocm={rocm}"), lettered(".F"));
    }
    project
        .command("project baseline cuda/b200 --from 2026-01-03")
        .ok();
    assert_eq!(
        project.trend_of("/marks/0/kind"),
        json!([null, "label", "baseline"])
    );
    says(
        page(&project, "/trend"),
        &[
            "rocm 7.1",
            "baseline cuda/b200",
            "changed rocm from 7.0 to 7.1",
        ],
    );
    let moved = format!("/movement?platform={ROCM}");
    says(
        &project.get(&moved)["marks"],
        &["from cuda/h100 to cuda/b200"],
    );
    says(page(&project, &moved), &["from cuda/h100 to cuda/b200"]);
}

#[test]
fn pages_say_when_every_run_is_on_another_branch() {
    let project = Project::new();
    project.upload(ROCM, 1, "&branch=master", lettered("."));
    for path in ["", "/trend", "/ledger", "/flaky"] {
        says(page(&project, path), &["--default-branch master"]);
    }
    project.upload(ROCM, 2, "", lettered("."));
    assert!(!page(&project, "").contains("--default-branch"));
}
