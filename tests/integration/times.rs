//! A run's two times: its commit's, and when it was tested.

use itertools::Itertools;
use serde_json::{Value, json};
use time::macros::datetime;

use crate::nights::{CUDA, ROCM, each, lettered, says};
use crate::support::{Project, Server};

const JANUARY_1: &str = "2026-01-01T06:00:00Z";
const JANUARY_2: &str = "2026-01-02T06:00:00Z";
const MARCH_1: &str = "2026-03-01T06:00:00Z";
const NOW: &str = "2026-06-10T12:00:00Z";

fn server_in_june() -> Server {
    Server::start_at(datetime!(2026-06-10 12:00 UTC))
}

fn send(project: &Project<'_>, query: &str, report: Vec<u8>) -> Value {
    let path = format!("/uploads?platform={ROCM}&{query}");
    project.call("POST", &path, report).ok()
}

/// Builds a report that says when its tests ran.
fn dated_report(verdicts: &str, timestamp: &str) -> Vec<u8> {
    let report = String::from_utf8(lettered(verdicts)).unwrap();
    let dated = format!(r#"<testsuite timestamp="{timestamp}" time="0" "#);
    report.replacen("<testsuite ", &dated, 1).into_bytes()
}

fn is_stale(project: &Project<'_>) -> bool {
    project.get("/overview")["platforms"][0]["stale"] == true
}

#[test]
fn a_pinned_commit_tested_today_is_todays_point_and_in_the_report() {
    let server = server_in_june();
    let project = Project::on(&server);
    project.upload(CUDA, 1, "", lettered("..."));
    project.upload(ROCM, 1, "&label=sdk=9", lettered("FFF"));
    assert!(is_stale(&project));

    project.upload(ROCM, 1, "&label=sdk=10&tested=now", lettered("..F"));
    assert_eq!(project.trend_of("/time"), json!([JANUARY_1, NOW]));
    assert!(!is_stale(&project));
    let week = &project.get("/report")["platforms"][0];
    assert_eq!(week["fixed"]["total"], 2);
    assert_eq!(week["tested"], NOW);
}

#[test]
fn testing_a_run_again_makes_it_fresh_but_repeating_its_upload_does_not() {
    let server = server_in_june();
    let project = Project::on(&server);
    project.night(1, "..", "FF");
    project.night(2, "..", ".F");

    project.upload(ROCM, 2, "&tested=now", lettered(".F"));
    assert!(is_stale(&project));

    project.upload(ROCM, 2, "&tested=now&attempt=2", lettered(".F"));
    assert!(!is_stale(&project));
    assert_eq!(project.trend_of("/time"), json!([JANUARY_1, JANUARY_2]));
    // The fix was January's news.
    assert_eq!(project.get("/report")["platforms"][0]["fixed"]["total"], 0);
}

#[test]
fn the_files_time_counts_between_the_commits_and_the_uploads() {
    let server = server_in_june();
    let project = Project::on(&server);
    let cases = [
        (MARCH_1, MARCH_1),
        ("2020-01-01T00:00:00", JANUARY_1),
        ("2030-01-01T00:00:00", NOW),
    ];
    for (build, (reported, expected)) in cases.into_iter().enumerate() {
        let more = format!("&build={build}&tested=now");
        let receipt = project.upload(ROCM, 1, &more, dated_report(".", reported));
        let run = project.get(&format!("/runs/{}", receipt["run"]));
        assert_eq!([&run["commit_time"], &run["tested"]], [JANUARY_1, expected]);
    }
    let bad = format!("/uploads?platform={ROCM}&commit=c1&tested=soon");
    let refusal = project.call("POST", &bad, lettered("."));
    says(refusal.text, &["tested"]);
}

#[test]
fn a_moved_pin_follows_the_old_pins_builds_in_any_order_of_uploads() {
    let server = server_in_june();
    let uploads = [
        (1, "&label=sdk=1".to_owned(), "FFF"),
        (1, format!("&label=sdk=2&tested={MARCH_1}"), ".FF"),
        (2, "&label=sdk=2&tested=now".to_owned(), "..F"),
    ];
    for order in uploads.iter().permutations(uploads.len()) {
        let project = Project::on(&server);
        project.upload(CUDA, 1, "", lettered("..."));
        for (day, more, verdicts) in order {
            project.upload(ROCM, *day, more, lettered(verdicts));
        }
        assert_eq!(project.trend_of("/gaps"), json!([3, 2, 1]));
        assert_eq!(
            project.trend_of("/time"),
            json!([JANUARY_1, MARCH_1, MARCH_1])
        );
    }
}

#[test]
fn an_old_commit_tested_today_is_no_baseline_for_todays_code() {
    let server = server_in_june();
    let project = Project::on(&server);
    project.upload(CUDA, 1, "", lettered("."));
    project.upload(CUDA, 1, "&label=sdk=2&tested=now", lettered("."));
    send(&project, "commit=new", lettered("."));
    let runs = project.get(&format!("/runs?platform={ROCM}"));
    assert_eq!(each(&runs["items"], "/held_against"), json!([null]));
}

#[test]
fn no_upload_off_the_default_branch_moves_a_run_on_it() {
    let elsewhere = [
        "pull_request=9",
        "pull_request=9&branch=main",
        "branch=topic",
        "branch=topic&build=asan",
        "no_branch=true",
    ];
    for place in elsewhere {
        // The first report repeats that of the default branch's upload.
        for (verdicts, comes_first) in [".F", "FF"].into_iter().cartesian_product([true, false]) {
            let project = Project::new();
            let wrong = format!("commit=c2&time=2020-01-01&{place}");
            project.night(1, "..", "..");
            if comes_first {
                send(&project, &wrong, lettered(verdicts));
            }
            project.night(2, "..", ".F");
            if !comes_first {
                send(&project, &wrong, lettered(verdicts));
            }

            let expected = json!([JANUARY_1, JANUARY_2]);
            assert_eq!(project.trend_of("/time"), expected, "{place} {verdicts}");
            assert_eq!(project.trend_of("/tested"), expected, "{place} {verdicts}");
        }
    }
}

#[test]
fn a_commit_without_a_time_gets_that_of_its_first_upload_to_the_default_branch() {
    let server = Server::start_at(datetime!(2026-01-01 06:00 UTC));
    let project = Project::on(&server);
    send(&project, "commit=c1&pull_request=9", lettered("."));
    server.set_time(datetime!(2026-01-02 06:00 UTC));
    let run = send(&project, "commit=c1", lettered("."))["run"].clone();
    assert_eq!(project.get(&format!("/runs/{run}"))["time"], JANUARY_2);
}
