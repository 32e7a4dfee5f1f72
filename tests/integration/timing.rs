//! Where two runs' time went.

use serde_json::{Value, json};

use crate::nights::{CUDA, Desk, ROCM, each, json_lines, lettered, passing, says, tar};
use crate::support::{Project, fixture};

fn timed(tests: &[(&str, &str, f64)]) -> Vec<u8> {
    json_lines(
        tests
            .iter()
            .map(|(name, status, seconds)| {
json!({"suite": "s", "name": name, "status": status, "seconds": seconds})
}),
    )
}

fn timing(project: &Project<'_>) -> Value {
    project.get("/compare/timing?platform=rocm/mi350")
}

#[test]
fn ctest_logs_give_elapsed_time_apart_from_test_time() {
    let [serial, parallel] = ["j1", "j4"]
        .map(|level| std::fs::read(fixture(&format!("runners/ctest/sleeps-{level}.log"))).unwrap());
    let desk = Desk::with(&[("j1.log", &serial), ("j4.log", &parallel)]);
    let timing = &desk.json("compare j1.log j4.log")["timing"];
    let rounded = |value: &Value| value.as_f64().unwrap().round();
    let figures = [
        "/baseline/seconds",
        "/target/seconds",
        "/baseline/wall_seconds",
        "/target/wall_seconds",
    ];
    assert_eq!(
        figures.map(|pointer| rounded(timing.pointer(pointer).unwrap())),
        [8.0, 8.0, 8.0, 3.0]
    );
    says(
        desk.offline("compare j1.log j4.log").ok(),
        &["Speed-up in elapsed time: 2."],
    );
}

#[test]
fn skipping_never_looks_like_speed_and_elapsed_time_is_never_invented() {
    let project = Project::new();
    let names = ["slower", "slowest", "faster", "same", "skipped"];
    let side = |seconds: [f64; 5], last| {
        let tests = names.iter().zip(seconds).map(|(name, seconds)| {
            (
                *name,
                if *name == "skipped" { last } else { "passed" },
                seconds,
            )
        });
        timed(&tests.collect::<Vec<_>>())
    };
    project.upload(CUDA, 1, "", side([1.0, 1.0, 3.0, 10.0, 100.0], "passed"));
    project.upload(ROCM, 1, "", side([2.0, 9.0, 1.0, 10.5, 0.0], "skipped"));
    let timing = timing(&project);
    assert_eq!(
        each(&timing["slower"], "/name"),
        json!(["slowest", "slower"])
    );
    assert_eq!(each(&timing["faster"], "/name"), json!(["faster"]));
    assert_eq!(each(&timing["suites"], "/seconds_lost"), json!([7.5]));
    assert_eq!(
        json!([timing["speed_up"], timing["target"]["wall_seconds"]]),
        json!([null, null])
    );
    assert_eq!(timing["target"]["longest"][0]["name"], "same");
}

#[test]
fn a_difference_within_a_tests_own_spread_is_left_out() {
    let project = Project::new();
    for (day, noisy, steady) in [
        (1, 1.0, 1.0),
        (2, 4.0, 1.0),
        (3, 1.0, 1.0),
        (4, 4.0, 1.0),
        (5, 5.0, 2.0),
    ] {
        project.upload(
            CUDA,
            day,
            "",
            timed(&[("noisy", "passed", 1.0), ("steady", "passed", 1.0)]),
        );
        project.upload(
            ROCM,
            day,
            "",
            timed(&[("noisy", "passed", noisy), ("steady", "passed", steady)]),
        );
    }
    assert_eq!(
        each(&timing(&project)["slower"], "/name"),
        json!(["steady"])
    );
    assert_eq!(
        project.trend_of("/seconds"),
        json!([2.0, 5.0, 2.0, 5.0, 7.0])
    );
}

#[test]
fn the_longest_shard_is_the_elapsed_time() {
    let project = Project::new();
    project.upload(CUDA, 1, "&wall_seconds=60", passing(0..4));
    project.upload(ROCM, 1, "&shard=1/2&wall_seconds=10", passing(0..2));
    project.upload(ROCM, 1, "&shard=2/2&wall_seconds=30", passing(2..4));
    let timing = timing(&project);
    let trend = project.trend_of("/wall_seconds");
    assert_eq!(
        each(&timing["target"]["shards"], "/wall_seconds"),
        json!([10.0, 30.0])
    );
    assert_eq!(
        json!([
            timing["speed_up"],
            timing["target"]["imbalance"][0]["ratio"],
            trend
        ]),
        json!([2.0, 1.5, [30.0]])
    );
}

#[test]
fn one_rule_makes_an_experiment_across_architectures() {
    let project = Project::new();
    for (arch, seconds, verdicts) in [("gfx90a", 4, "...."), ("gfx942", 2, "...F")] {
        project.upload(
            &format!("rocm/{arch}/j1"),
            1,
            "&build=pr/1&wall_seconds=8",
            lettered("...."),
        );
        project.upload(
            &format!("rocm/{arch}/j16"),
            1,
            &format!("&build=pr/2&wall_seconds={seconds}"),
            lettered(verdicts),
        );
    }
    project.set_rules("[platforms.'rocm/*/j16']\nbaseline = 'rocm/*/j1'");
    let trials = &project.get("/experiments")["items"][0]["trials"];
    assert_eq!(
        each(trials, "/baseline/platform"),
        json!(["rocm/gfx90a/j1", "rocm/gfx942/j1"])
    );
    assert_eq!(
        [
            each(trials, "/speed_up"),
            each(trials, "/one_sided_failures")
        ],
        [json!([2.0, 4.0]), json!([0, 1])]
    );
    let timing = project.get("/compare/timing?platform=rocm/gfx942/j16&commit=c1");
    assert_eq!(each(&timing["one_sided"], "/name"), json!(["d"]));
}

#[test]
fn twin_pull_requests_with_commits_of_their_own_make_an_experiment() {
    let project = Project::new();
    project.set_rules("[platforms.'rocm/*/j16']\nbaseline = 'rocm/*/j1'");
    project.upload(
        "rocm/gfx942/j16",
        1,
        "&build=pr/2&wall_seconds=2",
        lettered(".F"),
    );
    project.upload(
        "rocm/gfx942/j1",
        2,
        "&build=pr/1&wall_seconds=8",
        lettered(".."),
    );
    let trials = &project.get("/experiments")["items"][0]["trials"];
    assert_eq!(
        [each(trials, "/speed_up"), each(trials, "/aligned")],
        [json!([4.0]), json!([false])]
    );
}

const EXPERIMENT: &str = "[platforms.'rocm/*/j16']\nbaseline = 'rocm/*/j1'";

/// The speed-up and the tests that both sides ran, on which the experiment's row and its own page
/// must agree.
fn speed_up(project: &Project<'_>) -> Value {
    let trial = &project.get("/experiments")["items"][0]["trials"][0];
    let [baseline, target] = ["baseline", "target"].map(|side| &trial[side]["run"]);
    let timing = project.get(&format!(
        "/compare/timing?baseline={baseline}&target={target}"
    ));
    assert_eq!(
        [&trial["speed_up"], &trial["tests_run"]],
        [&timing["speed_up"], &timing["tests_run"]]
    );
    json!([trial["speed_up"], trial["tests_run"]["both"]])
}

#[test]
fn only_an_attempt_that_ran_every_test_gives_the_elapsed_time() {
    let project = Project::new();
    project.set_rules(EXPERIMENT);
    project.upload("rocm/gfx942/j1", 1, "&wall_seconds=30", lettered("...."));
    let after = |more, verdicts| {
        project.upload("rocm/gfx942/j16", 1, more, lettered(verdicts));
        speed_up(&project)
    };
    assert_eq!(after("&wall_seconds=10", "...F"), json!([3.0, 4]));
    assert_eq!(after("&attempt=2&wall_seconds=2", "---."), json!([3.0, 4]));
    assert_eq!(after("&attempt=3&wall_seconds=15", "...."), json!([2.0, 4]));

    project.upload("rocm/gfx942/j16", 2, "&wall_seconds=8", lettered("...-"));
    project.upload(
        "rocm/gfx942/j16",
        2,
        "&attempt=2&wall_seconds=2",
        lettered("---."),
    );
    assert_eq!(speed_up(&project), json!([null, 4]));
}

#[test]
fn a_partial_run_does_not_take_over_an_experiment() {
    let project = Project::new();
    project.set_rules(EXPERIMENT);
    project.upload("rocm/gfx942/j1", 1, "&wall_seconds=30", lettered("...."));
    project.upload(
        "rocm/gfx942/j16",
        2,
        "&pull_request=7&partial=true&wall_seconds=1",
        lettered("."),
    );
    assert_eq!(speed_up(&project), json!([null, 1]));
    project.upload("rocm/gfx942/j16", 1, "&wall_seconds=10", lettered("...."));
    assert_eq!(speed_up(&project), json!([3.0, 4]));
}

#[test]
fn runs_of_different_tests_have_no_speed_up() {
    let project = Project::new();
    project.upload(CUDA, 1, "&wall_seconds=30", lettered("...s"));
    project.upload(ROCM, 1, "&wall_seconds=10", lettered("..s."));
    let timing = timing(&project);
    assert_eq!(
        timing["tests_run"],
        json!({"baseline": 3, "target": 3, "both": 2})
    );
    assert_eq!(timing["speed_up"], Value::Null);
    let desk = Desk::with(&[("a.xml", &lettered("...")), ("b.xml", &lettered("..s"))]);
    says(
        desk.offline("compare a.xml b.xml").ok(),
        &["ran 3 tests and the target 2", "In the 2 tests passing"],
    );
}

/// Builds a CTest log of a session that took `seconds`, from each test's number and verdict.
fn ctest_log(tests: &[(u32, &str)], seconds: u32) -> Vec<u8> {
    let total = tests.len();
    let failed = tests.iter().filter(|test| test.1 != "Passed").count();
    let mut log = String::from("Test project /build\n");
    for (position, (number, verdict)) in (1..).zip(tests) {
        log += &format!("    Start {number}: test_{number}\n");
        log += &format!(
            "{position}/{total} Test #{number}: test_{number} ....   {verdict}   1.00 sec\n"
        );
    }
    let percent = 100 * (total - failed) / total;
    log += &format!("\n{percent}% tests passed, {failed} tests failed out of {total}\n");
    log += &format!("\nTotal Test time (real) = {seconds}.00 sec\n");
    log.into_bytes()
}

#[test]
fn a_rerun_hides_neither_the_speed_up_nor_the_failure_that_it_cured() {
    let serial = ctest_log(&[(1, "Passed"), (2, "Passed")], 30);
    let parallel = ctest_log(&[(1, "Passed"), (2, "***Failed")], 10);
    let rerun = ctest_log(&[(2, "Passed")], 2);
    let both = tar(&[("j16.log", &parallel), ("rerun.log", &rerun)]);
    for uploads in [
        vec![("", &parallel), ("&attempt=2", &rerun)],
        vec![("", &parallel), ("", &rerun)],
        vec![("", &rerun), ("", &parallel)],
        vec![("", &both)],
    ] {
        let project = Project::new();
        project.set_rules(EXPERIMENT);
        project.upload("rocm/gfx942/j1", 1, "", serial.clone());
        for (more, log) in uploads {
            project.upload("rocm/gfx942/j16", 1, more, log.clone());
        }

        assert_eq!(speed_up(&project), json!([3.0, 2]));
        let trial = &project.get("/experiments")["items"][0]["trials"][0];
        assert_eq!(trial["one_sided_failures"], 1);
        let timing = project.get("/compare/timing?platform=rocm/gfx942/j16&commit=c1");
        let failure = &timing["one_sided"][0];
        assert_eq!(
            json!([
                failure["name"],
                failure["target"],
                failure["passed_on_rerun"]
            ]),
            json!(["test_2", "failed", true])
        );
    }
}

#[test]
fn sessions_of_different_tests_are_named_as_the_reason_for_no_elapsed_time() {
    let project = Project::new();
    project.upload(CUDA, 1, "", ctest_log(&[(1, "Passed"), (2, "Passed")], 30));
    project.upload(ROCM, 1, "", ctest_log(&[(1, "Passed")], 10));
    project.upload(ROCM, 1, "", ctest_log(&[(2, "Passed")], 10));
    let timing = timing(&project);
    assert_eq!(
        json!([timing["speed_up"], timing["target"]["has_several_sessions"]]),
        json!([null, true])
    );
}
