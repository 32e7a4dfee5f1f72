//! An incomplete run says what is missing, and is in no score.

use serde_json::json;

use crate::nights::{CUDA, Desk, ROCM, each, lettered, numbered, passing, says, tar};
use crate::support::Project;

fn healthy(tests: u32) -> Project<'static> {
    let project = Project::new();
    project.upload(CUDA, 1, "", passing(0..tests));
    project.upload(ROCM, 1, "", passing(0..tests));
    project
}

#[test]
fn a_lost_shard_is_named_and_the_run_is_unused_until_it_arrives() {
    let project = healthy(80);
    project.upload(CUDA, 2, "", passing(0..80));
    let shard = |index: u32| {
        project.upload(
            ROCM,
            2,
            &format!("&shard={index}/8"),
            passing(index * 10 - 10..index * 10),
        )
    };
    let last = [8, 1, 2, 4, 5, 6, 7].map(shard)[6].clone();
    assert_eq!(
        last["incomplete_because"],
        json!(["shard 3/8 of config default has not arrived"])
    );
    says(&project.compared(2)["incomplete_because"], &["shard 3/8"]);
    assert_eq!(project.trend_of("/complete"), json!([true, false]));
    let card = &project.get("/overview")["platforms"][0];
    assert_eq!(
        [&card["latest"]["commit"], &card["held_back"]["commit"]],
        ["c1", "c2"]
    );
    assert_eq!(project.get("/ledger")["gaps"]["total"], 0);
    says(
        project.command("run list --incomplete").ok(),
        &["shard 3/8"],
    );
    assert_eq!(shard(3)["complete"], true);
    assert_eq!(project.trend_of("/parity"), json!([100.0, 100.0]));
}

#[test]
fn the_wrong_job_is_named_and_voiding_it_fixes_the_run() {
    let project = healthy(200);
    project.upload(CUDA, 2, "", passing(0..200));
    let wrong = project.upload(
        ROCM,
        2,
        "",
        numbered(&[("distributed.Ring", 0..30, "pass")]),
    );
    says(&wrong["incomplete_because"], &["170 fewer tests", "c1"]);
    says(
        &project.compared(2)["warnings"],
        &["share only 0 of 200", "wrong job"],
    );
    says(
        project
            .command(&format!(
                "run void --upload {} --reason misread",
                wrong["upload"]
            ))
            .ok(),
        &["every upload was voided"],
    );
    assert_eq!(project.trend_of("/commit"), json!(["c1"]));
    assert_eq!(
        project.upload(ROCM, 2, "", passing(0..200))["run_counts"]["passed"],
        200
    );
    assert_eq!(project.trend_of("/parity"), json!([100.0, 100.0]));
    project
        .command(&format!("run void --upload {} --undo", wrong["upload"]))
        .ok();
    assert_eq!(project.compared(2)["target"]["counts"]["passed"], 230);
}

#[test]
fn tests_that_moved_between_configs_are_named_as_such() {
    let project = Project::new();
    let stays = ("m.C", 0..100, "pass");
    let moves = ("test_ops.TestCommon", 0..60, "pass");
    for (platform, day) in [(CUDA, 1), (ROCM, 1), (CUDA, 2)] {
        project.upload(platform, day, "", numbered(&[stays.clone(), moves.clone()]));
        project.upload(
            platform,
            day,
            "&config=inductor",
            numbered(&[("i.C", 0..5, "pass")]),
        );
    }
    project.upload(ROCM, 2, "", numbered(&[stays]));
    let moved = project.upload(
        ROCM,
        2,
        "&config=inductor",
        numbered(&[("i.C", 0..5, "pass"), moves]),
    );
    says(
        &moved["incomplete_because"],
        &[
            "60 fewer tests",
            "config inductor gained 60, so tests may have moved",
        ],
    );
    let suspect = &project.get("/compare/analysis?platform=rocm/mi350")["suspects"][0];
    assert_eq!(
        suspect["summary"],
        "Ran under config inductor on the target, and under default on the baseline"
    );
    project.set_rules(suspect["rule"].as_str().unwrap());
    project
        .command(&format!("run accept {}", moved["run"]))
        .ok();
    assert_eq!(project.trend_of("/gaps"), json!([0, 0]));
    assert_eq!(project.trend_of("/complete"), json!([true, true]));
}

#[test]
fn a_broken_baseline_does_not_raise_parity() {
    let project = healthy(200);
    let sick = numbered(&[("m.C", 0..5, "pass"), ("m.C", 5..200, "skip: no device")]);
    let target = numbered(&[("m.C", 0..150, "pass"), ("m.C", 150..200, "fail")]);
    says(
        &project.upload(CUDA, 2, "", sick.clone())["incomplete_because"],
        &["195 fewer passes", "sick baseline"],
    );
    assert_eq!(
        project.upload(ROCM, 2, "", target.clone())["complete"],
        true
    );
    assert_eq!(project.trend_of("/complete"), json!([true, false]));
    let desk = Desk::with(&[("b.xml", &sick), ("t.xml", &target)]);
    says(
        desk.offline("compare b.xml t.xml").ok(),
        &["lose its device"],
    );
    says(desk.offline("gate b.xml t.xml").out, &["lose its device"]);
}

#[test]
fn one_unnumbered_job_of_six_is_not_a_run() {
    let project = healthy(600);
    let job = |index: u32| {
        project.upload(
            ROCM,
            2,
            &format!("&job=j{index}"),
            passing(index * 100..index * 100 + 100),
        )
    };
    says(
        &job(0)["incomplete_because"],
        &["500 fewer tests", "600 → 100"],
    );
    assert_eq!(
        [1, 2, 3, 4, 5].map(|index| job(index)["complete"] == true),
        [false, false, false, false, true]
    );
}

#[test]
fn a_run_has_shrunk_only_past_both_bounds_which_rules_can_change() {
    let project = healthy(100);
    assert_eq!(
        project.upload(ROCM, 2, "", passing(0..50))["complete"],
        true
    );
    project.set_rules("[platforms.'rocm/*']\nshrink_tests = 10");
    assert_eq!(project.trend_of("/complete"), json!([true, false]));
    project.set_rules("[completeness]\nshrink_tests = 10\nshrink_percent = 50");
    assert_eq!(project.trend_of("/complete"), json!([true, true]));
}

#[test]
fn an_accepted_run_counts_and_becomes_the_reference() {
    let project = healthy(200);
    let run = project.upload(ROCM, 2, "", passing(0..100))["run"].clone();
    project.upload(ROCM, 3, "", passing(0..100));
    assert_eq!(project.trend_of("/complete"), json!([true, false, false]));
    let editor = project.token_for("ada", "edit");
    says(
        project
            .command(&format!(
                "run accept {run} --reason deleted --token {editor}"
            ))
            .ok(),
        &["accepted by ada"],
    );
    assert_eq!(
        project.get(&format!("/runs/{run}"))["accepted"]["reason"],
        "deleted"
    );
    assert_eq!(project.trend_of("/complete"), json!([true, true, true]));
    project.command(&format!("run accept {run} --undo")).ok();
    assert_eq!(project.trend_of("/complete"), json!([true, false, false]));
}

#[test]
fn voiding_an_upload_ends_its_runs_acceptance() {
    let project = healthy(30);
    project.upload(ROCM, 2, "&shard=1/3", passing(0..10));
    let second = project.upload(ROCM, 2, "&shard=2/3", passing(10..20));
    project
        .command(&format!("run accept {}", second["run"]))
        .ok();
    says(
        project
            .command(&format!("run void --upload {}", second["upload"]))
            .ok(),
        &["is incomplete", "shards 2/3, 3/3"],
    );
}

#[test]
fn after_resharding_the_newest_attempts_total_counts() {
    let project = Project::new();
    let complete = |more, tests| project.upload(ROCM, 1, more, passing(tests))["complete"] == true;
    let steps = [
        ("&shard=1/4", 0..1),
        ("&shard=1/2&attempt=2", 0..2),
        ("&shard=2/2&attempt=2", 2..4),
    ];
    assert_eq!(
        steps.map(|(more, tests)| complete(more, tests)),
        [false, false, true]
    );
}

#[test]
fn a_broken_file_counts_against_the_run_until_a_clean_rerun() {
    let project = Project::new();
    let whole = passing(5..10);
    let broken = project.upload(
        ROCM,
        1,
        "",
        tar(&[("a.xml", &passing(0..5)), ("b.xml", &whole[..120])]),
    );
    says(&broken["incomplete_because"], &["b.xml"]);
    assert_eq!(
        project.upload(ROCM, 1, "&attempt=2", whole)["complete"],
        true
    );
    assert_eq!(
        project.upload(CUDA, 1, "", lettered(""))["incomplete_because"],
        json!(["it holds no tests"])
    );
}

#[test]
fn a_missing_config_is_incomplete_unless_rules_name_fewer() {
    let project = Project::new();
    project.night(1, "..", ".F");
    project.upload(CUDA, 1, "&config=distributed", lettered("..."));
    says(
        &project.compared(1)["incomplete_because"],
        &["target lacks config distributed"],
    );
    project.set_rules("[platforms.'rocm/mi350']\nconfigs = ['default']");
    let compared = project.compared(1);
    assert_eq!(
        json!([
            compared["complete"],
            compared["total"]["parity"],
            compared["not_compared"]
        ]),
        json!([true, 50.0, ["distributed"]])
    );
}

#[test]
fn a_retired_platform_keeps_its_history_and_leaves_the_ledger() {
    let project = Project::new();
    project.night(1, "..", ".F");
    project.command("project retire-platform rocm/mi350").ok();
    assert_eq!(project.get("/overview")["platforms"], json!([]));
    assert_eq!(
        (
            &project.get("/ledger")["gaps"]["total"],
            project.trend_of("/gaps")
        ),
        (&json!(0), json!([1]))
    );
    project
        .command("project retire-platform rocm/mi350 --undo")
        .ok();
    assert_eq!(project.get("/ledger")["gaps"]["total"], 1);
}

#[test]
fn a_renamed_platform_keeps_its_history_and_answers_to_both_names() {
    let project = Project::new();
    project.night(1, "..", ".F");
    project
        .command("project rename-platform rocm/mi350 rocm/gfx950")
        .ok();
    project
        .command("project rename-platform cuda/h100 cuda/sm90")
        .ok();
    project.night(2, "..", "..");
    assert_eq!(
        project.trend_of("/baseline_platform"),
        json!(["cuda/sm90", "cuda/sm90"])
    );
    assert_eq!(
        each(&project.get("/overview")["platforms"], "/platform"),
        json!(["rocm/gfx950"])
    );
    says(
        project
            .command("project rename-platform rocm/gfx950 cuda/h100")
            .err,
        &["is or was called"],
    );
}

#[test]
fn a_renamed_platform_keeps_its_notes_and_skip_lists() {
    let project = Project::new();
    project.night(1, "..", "ss");
    project.add_note(json!({
        "tests": [{"suite": "m", "class": "C", "name": "a"}],
        "reason": "x",
        "platforms": [ROCM],
    }));
    project
        .call("PUT", "/skip-lists/skips?platform=rocm/mi*", "b")
        .ok();
    project
        .command("project rename-platform rocm/mi350 rocm/gfx950")
        .ok();
    assert_eq!(project.get("/ledger")["explained_gaps"], 2);
}

#[test]
fn a_void_upload_stays_void_when_repeated_and_counts_when_corrected() {
    let project = Project::new();
    let send = |query: &str| {
        project
            .call(
                "POST",
                &format!("/uploads?platform={ROCM}&commit=c&{query}"),
                lettered("."),
            )
            .ok()
    };
    let wrong = send("time=2020-01-01&branch=mian");
    project
        .command(&format!("run void --upload {}", wrong["upload"]))
        .ok();
    says(
        &send("time=2020-01-01&branch=mian")["warnings"],
        &["void and stays so"],
    );
    let right = send("time=2026-01-01");
    assert_eq!(
        [
            &right["duplicate"],
            &right["complete"],
            &send("time=2026-01-01")["duplicate"]
        ],
        [false, true, true]
    );
    let run = project.get(&format!("/runs/{}", right["run"]));
    assert_eq!(
        [&run["time"], &run["branches"]],
        [&json!("2026-01-01T00:00:00Z"), &json!(["main"])]
    );
}

#[test]
fn renaming_a_platform_warns_of_rules_for_the_old_name() {
    let project = Project::new();
    project.night(1, "..", ".-");
    project.set_rules("[[exclude]]\nplatforms = 'rocm/mi*'\nname = 'b'\nreason = 'x'");
    assert_eq!(
        project
            .command("project rename-platform rocm/mi350 rocm/mi355")
            .err,
        ""
    );
    says(
        project
            .command("project rename-platform rocm/mi355 rocm/gfx950")
            .err,
        &["rules", "rocm/mi355"],
    );
}

#[test]
fn the_api_and_the_rules_page_warn_of_a_former_name_until_the_rules_change() {
    let project = Project::new();
    project.night(1, "..", ".-");
    let rules = |target: &str, baseline: &str| {
        format!(
            "[[known]]\nplatforms = '{target}'\nname = 'b'\nreason = 'x'\n\
             [platforms.'{target}']\nbaseline = '{baseline}'\n[skip_words]\nbig = '{target}'"
        )
    };
    project.set_rules(&rules(ROCM, CUDA));
    let rename = |old, new| {
        project
            .call(
                "PATCH",
                "/platforms",
                json!({"platform": old, "name": new}).to_string(),
            )
            .ok()
    };
    let parts = [
        "rocm/mi350 is now called rocm/gfx950",
        "line 1",
        "[platforms.",
        "`big`",
    ];
    says(&rename(ROCM, "rocm/gfx950")["warnings"], &parts);
    says(
        &rename(CUDA, "cuda/sm90")["warnings"],
        &["cuda/h100 is now called cuda/sm90, so the baseline of"],
    );
    let page = || {
        project
            .server
            .call("GET", &format!("/p/{}/rules", project.name), None, [])
            .text
    };
    says(page(), &parts);
    says(&project.get("/rules")["warnings"], &parts);
    says(
        &project
            .call("POST", "/rules/preview", rules(ROCM, CUDA))
            .ok()["warnings"],
        &parts,
    );
    assert_eq!(
        project.set_rules(&rules("rocm/gfx950", "cuda/sm90"))["warnings"],
        json!([])
    );
    assert!(!page().contains("is now called"));
}

#[test]
fn an_acceptance_survives_an_upload_unless_something_else_is_missing() {
    let project = healthy(200);
    project
        .command(&format!(
            "run accept {}",
            project.upload(ROCM, 2, "", passing(0..100))["run"]
        ))
        .ok();
    assert_eq!(
        project.upload(ROCM, 2, "&attempt=2", passing(0..10))["complete"],
        true
    );
    says(
        &project.upload(ROCM, 2, "&config=d&shard=1/2", passing(0..1))["incomplete_because"],
        &["shard 2/2"],
    );
}

#[test]
fn a_renamed_config_is_measured_under_its_new_name() {
    let project = Project::new();
    project.set_rules(
        "[[rename]]\nfield = 'config'\nfrom = '^old$'\nto = 'default'\n\
         [platforms.'*']\nconfigs = ['default']",
    );
    project.upload(CUDA, 1, "&config=old", passing(0..200));
    says(
        &project.upload(CUDA, 2, "&config=old", passing(0..20))["incomplete_because"],
        &["180 fewer tests"],
    );
    assert_eq!(
        project.upload(CUDA, 3, "", passing(0..200))["complete"],
        true
    );
}

#[test]
fn voiding_an_upload_removes_its_commit_time() {
    let project = healthy(3);
    let wrong = project
        .call(
            "POST",
            "/uploads?platform=x&commit=c1&time=2001-01-01",
            passing(0..3),
        )
        .ok();
    assert_eq!(project.trend_of("/time"), json!(["2001-01-01T00:00:00Z"]));
    project
        .command(&format!("run void --upload {}", wrong["upload"]))
        .ok();
    assert_eq!(project.trend_of("/time"), json!(["2026-01-01T06:00:00Z"]));
}

#[test]
fn dates_and_build_numbers_are_not_shortened_hashes() {
    let project = Project::new();
    let run = |commit| {
        project
            .call(
                "POST",
                &format!("/uploads?platform=x&commit={commit}"),
                passing(0..3),
            )
            .ok()["run"]
            .clone()
    };
    assert_ne!(run("20260105"), run("2026010502"));
    assert_eq!(run("1234567abcdef"), run("1234567"));
}

#[test]
fn the_name_of_an_incomplete_export_says_so() {
    let project = healthy(4);
    project.upload(ROCM, 2, "&shard=1/2", passing(0..2));
    let export = project.call("GET", "/compare/status.csv?platform=rocm/mi350", "");
    assert!(
        export
            .header("content-disposition")
            .contains("status-INCOMPLETE.csv")
    );
}

#[test]
fn a_few_tests_that_moved_get_a_rule_that_leaves_their_class_alone() {
    let project = Project::new();
    project.upload(CUDA, 1, "", passing(0..10));
    project.upload(CUDA, 1, "&config=inductor", passing(2..10));
    project.upload(ROCM, 1, "", passing(2..10));
    project.upload(ROCM, 1, "&config=inductor", passing(0..10));
    let suspect = &project.get("/compare/analysis?platform=rocm/mi350")["suspects"][0];
    project.set_rules(suspect["rule"].as_str().unwrap());
    let total = &project.compared(1)["total"];
    assert_eq!([&total["gaps"], &total["passed_on_both"]], [0, 18]);
}

#[test]
fn an_acceptance_survives_when_some_missing_results_arrive() {
    let project = Project::new();
    project
        .command(&format!(
            "run accept {}",
            project.upload(ROCM, 1, "&shard=1/4", passing(0..1))["run"]
        ))
        .ok();
    assert_eq!(
        project.upload(ROCM, 1, "&shard=2/4", passing(1..2))["complete"],
        true
    );
}

#[test]
fn a_bazel_targets_shards_are_counted_across_uploads() {
    let project = Project::new();
    let shard = |index, tests| {
        tar(&[(
            &format!("bazel-testlogs/p/t/shard_{index}_of_2/test.xml"),
            &passing(tests),
        )])
    };
    project.upload(ROCM, 1, "&job=a", shard(1, 0..1));
    says(
        &project.upload(ROCM, 1, "&job=a", passing(5..9))["incomplete_because"],
        &["shard 2/2 of //p:t"],
    );
    assert_eq!(
        project.upload(ROCM, 1, "&job=b", shard(2, 1..2))["complete"],
        true
    );
}

#[test]
fn a_pull_request_is_measured_against_its_merge_base() {
    let project = healthy(200);
    project.upload(ROCM, 2, "", passing(0..300));
    assert_eq!(
        project.upload(ROCM, 3, "&pull_request=1&base_commit=c1", passing(0..200))["complete"],
        true
    );
    assert_eq!(
        project.upload(ROCM, 4, "&pull_request=2&base_commit=c2", passing(0..200))["complete"],
        false
    );
}

#[test]
fn an_empty_report_or_another_shards_file_is_no_shard() {
    for wrong in [lettered(""), passing(0..10)] {
        let project = healthy(20);
        project.upload(ROCM, 2, "&shard=1/2", passing(0..10));
        let receipt = project.upload(ROCM, 2, "&shard=2/2", wrong);
        says(&receipt["incomplete_because"], &["shard 2/2 is empty"]);

        let receipt = project.upload(ROCM, 2, "&shard=2/2", passing(10..20));
        assert_eq!(receipt["complete"], true);
    }
}

#[test]
fn a_shard_that_is_usually_empty_has_arrived() {
    let project = Project::new();
    let is_complete = [1, 2, 3, 4].map(|day| {
        project.upload(ROCM, day, "&shard=1/2", passing(0..10));
        project.upload(ROCM, day, "&shard=2/2", lettered(""))["complete"] == true
    });
    assert_eq!(is_complete, [false, false, true, true]);
}

/// Three nights with a job of 200 tests and one of 2.
fn with_a_small_job() -> Project<'static> {
    let project = Project::new();
    for day in 1..=3 {
        project.upload(ROCM, day, "&job=large", passing(2..202));
        project.upload(ROCM, day, "&job=small", passing(0..2));
    }
    project
}

#[test]
fn a_run_waits_for_a_usual_job_however_small_until_its_loss_settles() {
    let project = with_a_small_job();
    // New tests in the other job do not make up for it.
    let receipts = [4, 5, 6, 7].map(|day| project.upload(ROCM, day, "&job=large", passing(2..210)));
    says(
        &receipts[0]["incomplete_because"],
        &["job small", "2 tests"],
    );
    assert_eq!(
        receipts.map(|receipt| receipt["complete"] == true),
        [false, false, true, true]
    );
}

#[test]
fn a_job_that_is_renamed_or_joined_to_another_or_unusual_is_no_loss() {
    let project = with_a_small_job();
    project.upload(ROCM, 4, "&job=large", passing(2..202));
    let renamed = project.upload(ROCM, 4, "&job=tiny", passing(0..2));
    assert_eq!(renamed["complete"], true);
    let without_new_job = project.upload(ROCM, 5, "&job=large", passing(2..202));
    assert_eq!(without_new_job["complete"], true);

    let joined = with_a_small_job().upload(ROCM, 4, "&job=large", passing(0..202));
    assert_eq!(joined["complete"], true);
}
