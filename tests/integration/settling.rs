//! Runs that are smaller than before, or in which nothing ran.

use serde_json::json;

use crate::nights::{CUDA, Desk, ROCM, numbered, passing, says};
use crate::support::{ADMIN, Project};

/// One night for each size, on both sides, from day 1.
fn nights_of(sizes: &[u32], rules: &str) -> Project<'static> {
    let project = Project::new();
    project.set_rules(rules);
    for (day, &size) in (1..).zip(sizes) {
        for platform in [CUDA, ROCM] {
            project.upload(platform, day, "", passing(0..size));
        }
    }
    project
}

fn counted(project: &Project<'_>) -> String {
    project
        .trend_of("/complete")
        .as_array()
        .unwrap()
        .iter()
        .map(|one| if one == true { '+' } else { '-' })
        .collect()
}

#[test]
fn three_runs_in_a_row_that_agree_settle() {
    let cases: [(&[u32], &str, &str); 7] = [
        (&[400, 300, 300], "", "+--"),
        (&[400, 300, 290, 310], "", "++++"),
        (&[400, 300, 300, 400, 300], "", "+--+-"),
        (&[400, 330, 240, 240, 240], "", "+-+++"),
        (&[400, 199, 199, 199], "", "+---"),
        (&[400, 300, 300], "[completeness]\nsettle_runs = 2", "+++"),
        (
            &[400, 300, 300, 300],
            "[platforms.'rocm/*']\nsettle_runs = 0",
            "+---",
        ),
    ];
    for (sizes, rules, wanted) in cases {
        assert_eq!(
            counted(&nights_of(sizes, rules)),
            wanted,
            "{sizes:?} under {rules}"
        );
    }
}

#[test]
fn the_step_is_marked_and_a_missing_shard_never_settles() {
    let project = nights_of(&[400, 300, 300, 300], "");
    assert_eq!(
        project.trend_of("/marks/0/kind"),
        json!([null, "settled", null, null])
    );
    says(
        project.trend_of("/marks/0/text"),
        &["rocm/mi350 went from 400 to 300 tests on 2026-01-02"],
    );
    for day in 5..=7 {
        project.upload(CUDA, day, "", passing(0..300));
        project.upload(ROCM, day, "&shard=1/2", passing(0..200));
    }
    assert_eq!(counted(&project), "++++---");
}

#[test]
fn a_number_that_is_held_back_says_since_when_why_and_what_to_do() {
    let project = nights_of(&[400, 300, 300], "");
    let said = [
        "2 newest runs are incomplete (since 2026-01-02)",
        "100 fewer tests",
        "once 3 runs in a row",
    ];
    says(project.command("ledger gaps").err, &said);
    let page = |path: &str| {
        project
            .server
            .call(
                "GET",
                &format!("/p/{}{path}", project.name),
                Some(ADMIN),
                [],
            )
            .text
    };
    says(page(""), &said);
    says(page("/ledger"), &said);
    says(page("/trend"), &said);
    says(page(&format!("/compare?platform={ROCM}")), &said[1..]);
    says(
        page(&format!("/badge.svg?platform={ROCM}")),
        &["100% (incomplete since 2026-01-02"],
    );
}

#[test]
fn a_run_in_which_nothing_ran_is_incomplete_and_one_that_fails_everything_is_not() {
    let project = Project::new();
    for (day, verdict) in (1..).zip(["skip", "fail", "skip", "skip", "skip"]) {
        project.upload(CUDA, day, "", passing(0..51));
        project.upload(ROCM, day, "", numbered(&[("m.C", 0..51, verdict)]));
    }
    assert_eq!(counted(&project), "-+---");
    says(&project.compared(1)["incomplete_because"], &["nothing ran"]);
}

#[test]
fn a_baseline_without_a_pass_is_incomplete_with_or_without_a_server() {
    let sick = numbered(&[("m.C", 0..5, "fail")]);
    let project = Project::new();
    project.upload(CUDA, 1, "", sick.clone());
    project.upload(ROCM, 1, "", passing(0..5));
    says(
        &project.compared(1)["incomplete_because"],
        &["no test passes"],
    );
    let gate =
        Desk::with(&[("a.xml", &sick), ("b.xml", &passing(0..5))]).offline("gate a.xml b.xml");
    assert_eq!(gate.code, 1);
    says(gate.err, &["no test passes"]);
}

#[test]
fn an_excluded_suite_may_leave_even_after_pruning() {
    let project = Project::new();
    for platform in [CUDA, ROCM] {
        project.upload(
            platform,
            1,
            "",
            numbered(&[("m.C", 0..100, "pass"), ("old.C", 0..300, "pass")]),
        );
        project.upload(platform, 2, "", passing(0..100));
        project.upload(platform, 3, "", passing(0..100));
    }
    assert_eq!(counted(&project), "+--");
    project.set_rules("[[exclude]]\nsuite = 'old'\nreason = 'Retired'");
    assert_eq!(counted(&project), "+++");
    project
        .call("POST", "/prune", json!({ "older_than": 0 }).to_string())
        .ok();
    assert_eq!(counted(&project), "+++");
}

#[test]
fn tests_that_a_rename_moves_are_no_loss() {
    let project = Project::new();
    project
        .set_rules("[[rename]]\nfield = 'config'\nfrom = '^slow$'\nto = 'default'\nsuite = 'big'");
    for platform in [CUDA, ROCM] {
        project.upload(
            platform,
            1,
            "",
            numbered(&[("m.C", 0..100, "pass"), ("big.C", 0..200, "pass")]),
        );
        project.upload(platform, 2, "", passing(0..100));
        project.upload(
            platform,
            2,
            "&config=slow",
            numbered(&[("big.C", 0..200, "pass")]),
        );
    }
    assert_eq!(counted(&project), "++");
}

#[test]
fn a_huge_exclusion_does_not_mask_a_sick_baseline() {
    let project = Project::new();
    project.set_rules("[[exclude]]\nsuite = 'huge'\nreason = 'CPU only'");
    for (day, verdict) in [(1, "pass"), (2, "fail")] {
        let tests = [
            ("huge.C", 0..2000, "pass"),
            ("m.C", 0..60, verdict),
            ("m.C", 60..200, "pass"),
        ];
        project.upload(CUDA, day, "", numbered(&tests));
        project.upload(ROCM, day, "", passing(0..200));
    }
    says(
        &project.compared(2)["incomplete_because"],
        &["60 fewer passes"],
    );
}
