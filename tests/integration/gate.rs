//! `onpar gate`.

mod properties;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::nights::{CUDA, Desk, FAR_OFF, LONG_AGO, ROCM, lettered, numbered, passing, says};
use crate::support::{Project, Ran};

fn gate(project: &Project<'_>, day: u32, flags: &str) -> Ran {
    project.command(&format!("gate --platform {ROCM} --commit c{day} {flags}"))
}

/// Returns the API's answer about the day's commit. `more` is further query text.
fn answer(project: &Project<'_>, day: u32, more: &str) -> Value {
    project.get(&format!("/gate?platform={ROCM}&commit=c{day}{more}"))
}

#[track_caller]
fn objects(ran: Ran, phrases: &[&str]) {
    assert_eq!(ran.code, 1, "{}{}", ran.out, ran.err);
    says(ran.out, phrases);
}

fn known(name: &str, expires: &str) -> String {
    format!(
        "[[known]]\nname = '{name}'\nreason = 'Temporary'\nowner = 'xla'\nexpires = {expires}\n"
    )
}

#[test]
fn old_gaps_pass_and_a_pass_turned_skip_needs_a_reason() {
    let project = Project::new();
    project.night(1, "...", "F..");
    says(gate(&project, 1, "").ok(), &["no complete earlier run"]);
    project.night(2, "...", "F..");
    says(gate(&project, 2, "").ok(), &["# Parity gate passed"]);
    project.night(3, "...", ".s.");
    objects(
        gate(&project, 3, ""),
        &["1 new gap", "| m::C::b", "not ported", "/compare?"],
    );
    gate(&project, 3, "--allow-unexplained").ok();
    project
        .call("PUT", "/skip-lists/skips", "b  # listed\n")
        .ok();
    objects(
        gate(&project, 3, ""),
        &["1 new gap", "not enough for the gate"],
    );
    project.set_rules(&known("b", FAR_OFF));
    says(
        gate(&project, 3, "").ok(),
        &["New explained gaps", "Temporary"],
    );
}

#[test]
fn an_expired_reason_fails_the_gate_for_any_gap_until_it_is_renewed() {
    let project = Project::new();
    project.night(1, "..", "s.");
    project.night(2, "..", "s.");
    project.set_rules(&known("a", LONG_AGO));
    objects(
        gate(&project, 2, "--allow-unexplained"),
        &["has expired", LONG_AGO, "xla", "line 1"],
    );
    let note = |expires| {
        json!({
            "tests": [{"suite": "m", "class": "C", "name": "a"}],
            "reason": "Soon",
            "expires": expires,
        })
    };
    let renewal = project.add_note(note(FAR_OFF));
    gate(&project, 2, "").ok();
    project
        .call("DELETE", &format!("/notes/{}", renewal["note"]), [])
        .ok();
    project.set_rules("");
    project.add_note(note(LONG_AGO));
    objects(gate(&project, 2, ""), &["has expired", "Soon"]);
    project.set_rules(&known("a", LONG_AGO));
    project.night(3, "..", "..");
    gate(&project, 3, "").ok();
}

#[test]
fn the_minimum_parity_is_exact() {
    let project = Project::new();
    project.night(1, "...", "..s");
    gate(&project, 1, "--min-parity 66.66").ok();
    objects(
        gate(&project, 1, "--min-parity 66.67"),
        &["66.6666%", "below"],
    );
    assert_eq!(gate(&project, 1, "--min-parity 101").code, 2);
}

#[test]
fn a_pull_request_is_measured_against_its_merge_base() {
    let project = Project::new();
    project.night(1, "..", "F.");
    project.night(2, "..", "..");
    project.upload(ROCM, 3, "&build=pr/1&base_commit=c1", lettered("F."));
    says(
        gate(&project, 3, "--pull-request 1").ok(),
        &["new if c1", "stands in"],
    );
    objects(gate(&project, 3, "--base-commit c2"), &["1 new gap"]);
    objects(gate(&project, 3, "--base-commit unknown"), &["new if c2"]);
}

#[test]
fn a_pull_request_older_than_all_history_is_still_measured() {
    let project = Project::new();
    project.night(5, "..", "..");
    project.upload(CUDA, 1, "&build=pr/1", lettered(".."));
    project.upload(ROCM, 1, "&build=pr/1", lettered(".F"));
    objects(gate(&project, 1, ""), &["1 new gap", "new if c5"]);
}

#[test]
fn a_partial_run_is_judged_on_its_own_tests_and_used_nowhere_else() {
    let project = Project::new();
    for platform in [CUDA, ROCM] {
        project.upload(platform, 1, "", passing(0..200));
        project.upload(platform, 1, "&config=distributed", passing(0..5));
    }
    project.upload(ROCM, 2, "&partial=true", passing(0..3));
    says(gate(&project, 2, "--min-parity 100").ok(), &["partial run"]);
    project.upload(ROCM, 3, "&partial=true", numbered(&[("m.C", 0..2, "fail")]));
    objects(gate(&project, 3, ""), &["2 new gaps", "new if c1"]);
    assert_eq!(project.trend_of("/commit"), json!(["c1"]));
}

#[test]
fn an_absent_or_incomplete_run_is_undecided() {
    let project = Project::new();
    project.night(1, "..", "..");
    objects(
        gate(&project, 2, ""),
        &[
            "gate undecided",
            "no run of commit c2",
            "Upload the commit's results",
        ],
    );
    project.upload(ROCM, 2, "&shard=1/2", lettered("."));
    objects(
        gate(&project, 2, "--allow-unexplained --wait 1"),
        &["gate undecided", "shard 2/2", "Upload what is missing"],
    );
}

#[test]
fn it_waits_for_the_last_shard() {
    let project = Project::new();
    project.night(1, "..", "..");
    project.upload(CUDA, 2, "", lettered(".."));
    project.upload(ROCM, 2, "&shard=1/2", lettered("."));
    let mut command = project.onpar();
    command.args([
        "gate",
        "--platform",
        ROCM,
        "--commit",
        "c2",
        "--wait",
        "600",
    ]);
    let mut waiting = command
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(waiting.stderr.take().unwrap()).lines();
    let first = log.next().unwrap().unwrap();
    project.upload(ROCM, 2, "&shard=2/2", lettered("-."));
    assert!(waiting.wait().unwrap().success());
    says(first, &["Waiting", "shard 2/2"]);
}

#[test]
fn a_flaky_gap_is_marked_in_the_report() {
    let project = Project::new();
    for (day, verdict) in (1..).zip([".", "F", ".", "F", ".", "F"]) {
        project.night(day, ".", verdict);
    }
    objects(gate(&project, 6, ""), &["flaky: fails one run in 2"]);
}

#[test]
fn offline_every_gap_is_new() {
    let desk = Desk::with(&[
        ("b.xml", &lettered("...")),
        ("t.xml", &lettered(".s.")),
        ("subset.xml", &lettered(".")),
        ("cut/a.xml", &lettered("...")),
        ("cut/b.xml", &lettered("...")[..60]),
        ("holds.toml", known("b", FAR_OFF).as_bytes()),
        ("expired.toml", known("b", LONG_AGO).as_bytes()),
    ]);
    objects(desk.offline("gate b.xml t.xml"), &["1 new gap"]);
    assert_eq!(
        desk.json("gate b.xml t.xml --rules holds.toml")["explained"]["total"],
        1
    );
    objects(
        desk.offline("gate b.xml t.xml --rules expired.toml"),
        &["has expired"],
    );
    objects(
        desk.offline("gate b.xml t.xml --rules holds.toml --min-parity 90"),
        &["below"],
    );
    objects(desk.offline("gate b.xml subset.xml"), &["2 new gaps"]);
    desk.offline("gate b.xml subset.xml --partial").ok();
    objects(
        desk.offline("gate b.xml cut"),
        &["gate undecided", "Incomplete", "b.xml"],
    );
}

#[test]
fn another_build_of_the_commit_does_not_excuse_its_regression() {
    let project = Project::new();
    project.night(1, "..", "..");
    project.night(2, "..", ".F");
    project.upload(ROCM, 2, "&build=again", lettered(".F"));
    objects(gate(&project, 2, ""), &["1 new gap"]);
}

#[test]
fn a_partial_run_is_judged_on_a_module_that_it_could_not_import() {
    let project = Project::new();
    let baseline = br#"<testsuite name="pytest"><testcase classname="m" name="test_a"/>
        <testcase classname="n" name="test_a"/>
        <testcase classname="o" name="test_a"/></testsuite>"#;
    let subset = br#"<testsuite name="pytest"><testcase classname="n" name="test_a"/>
        <testcase classname="" name="m">
            <error message="collection failure">ImportError</error>
        </testcase></testsuite>"#;
    project.upload(CUDA, 1, "", baseline);
    project.upload(ROCM, 1, "&partial=true", subset);
    assert_eq!(project.compared(1)["total"]["parity"], 50.0);
    objects(
        gate(&project, 1, "--min-parity 100"),
        &["below the minimum"],
    );
}

#[test]
fn the_gate_guesses_neither_the_run_nor_a_misspelt_key() {
    let project = Project::new();
    project.night(1, "..", ".F");
    let refusal = |query| {
        project
            .call("GET", &format!("/gate?platform={ROCM}&{query}"), "")
            .refused(400)
    };
    says(refusal("commit="), &["`commit`"]);
    says(
        refusal("commit=c1&min-parity=99"),
        &["min-parity", "min_parity"],
    );
}

#[test]
fn sides_without_a_test_in_common_do_not_pass() {
    let project = Project::new();
    project.upload(CUDA, 1, "", passing(0..2));
    project.upload(ROCM, 1, "", passing(2..4));
    objects(gate(&project, 1, ""), &["no test in common"]);
}

#[test]
fn pushing_a_rule_that_matches_nothing_warns() {
    let project = Project::new();
    let desk = Desk::with(&[("onpar.toml", known("misspelt", FAR_OFF).as_bytes())]);
    says(
        project.command("ledger gaps").err,
        &["no complete comparison"],
    );
    project.night(1, "..", "s.");
    says(
        desk.online(&project, &[], "rules push onpar.toml").err,
        &["line 1: matches nothing"],
    );
    project.set_rules(&known("a", FAR_OFF));
    says(project.command("ledger gaps").ok(), &["Expires", FAR_OFF]);
}

#[test]
fn one_drivers_pass_does_not_hide_anothers_failure_in_a_pull_request() {
    let project = Project::new();
    project.night(1, "..", "..");
    project.upload(
        CUDA,
        2,
        "&pull_request=7&label=cuda=13&partial=true",
        lettered("."),
    );
    project.upload(
        ROCM,
        2,
        "&pull_request=7&label=rocm=7.0&partial=true",
        lettered("F"),
    );
    objects(
        gate(&project, 2, "--pull-request 7"),
        &["1 new gap", "partial run"],
    );
    project.upload(
        ROCM,
        2,
        "&pull_request=7&label=rocm=7.1&partial=true",
        lettered("."),
    );
    objects(
        gate(&project, 2, "--pull-request 7 --label rocm=7.0"),
        &["1 new gap"],
    );
    let passing = gate(&project, 2, "--pull-request 7 --label rocm=7.1").ok();
    assert!(!passing.contains("has not run this commit"), "{passing}");
    objects(
        gate(&project, 2, "--pull-request 7"),
        &[
            r#"failed: rocm/mi350, build "pr/7/rocm=7.0""#,
            r#"passed: rocm/mi350, build "pr/7/rocm=7.1""#,
        ],
    );
}

#[test]
fn builds_that_ran_side_by_side_must_all_pass() {
    let project = Project::new();
    project.night(1, "..", "..");
    project.night(2, "..", "F.");
    project.upload(ROCM, 2, "&label=rocm=7.1", lettered(".."));
    objects(gate(&project, 2, ""), &["1 new gap"]);
    says(
        gate(&project, 2, "--label rocm=7.1 --base-commit c9").ok(),
        &["c9 has no complete run"],
    );
    let of_baseline = project.command(&format!("gate --platform {CUDA} --commit c2 --wait 600"));
    assert_eq!(of_baseline.code, 2, "{}", of_baseline.err);
}

#[test]
fn a_build_is_measured_against_the_same_labels_and_a_branch_against_itself_if_need_be() {
    let project = Project::new();
    for (day, new) in [(1, ".."), (2, "F.")] {
        project.upload(CUDA, day, "&branch=master", lettered(".."));
        project.upload(ROCM, day, "&branch=master&label=rocm=7", lettered(new));
        project.upload(ROCM, day, "&branch=master&label=rocm=6", lettered("F."));
    }
    objects(gate(&project, 2, "--label rocm=7"), &["1 new gap"]);
    gate(&project, 2, "--label rocm=6").ok();
}

#[test]
fn a_smaller_subset_of_the_baseline_hides_no_regression() {
    let project = Project::new();
    project.night(1, "...", "...");
    project.upload(CUDA, 2, "&pull_request=1&partial=true", lettered("."));
    project.upload(ROCM, 2, "&pull_request=1&partial=true", lettered("..F"));
    objects(gate(&project, 2, "--pull-request 1"), &["1 new gap"]);
}

#[test]
fn a_verdict_is_not_settled_while_the_usual_baseline_run_has_not_arrived() {
    let project = Project::new();
    let settled = || project.get(&format!("/gate?platform={ROCM}&commit=c2"))["settled"].clone();
    project.night(1, ".", ".");
    project.upload(ROCM, 2, "", lettered(".F"));
    assert_eq!(settled(), false);
    project.upload(CUDA, 2, "", lettered(".."));
    assert_eq!(settled(), true);
}

#[test]
fn a_run_off_the_default_branch_needs_a_reference() {
    for place in ["&pull_request=7", "&branch=fix", "&partial=true"] {
        let project = Project::new();
        project.upload(CUDA, 2, place, lettered(".."));
        project.upload(ROCM, 2, place, lettered("FF"));
        let undecided = answer(&project, 2, "&strict=true");
        assert_eq!(undecided["verdict"], "undecided", "{place}");
        assert_eq!(undecided["passed"], false);
        assert_eq!(undecided["settled"], false);
        objects(
            gate(&project, 2, ""),
            &["What it lacks", "no reference run", "on the branch main"],
        );
        assert_eq!(answer(&project, 2, "&min_parity=50")["verdict"], "failed");

        project.night(1, "..", "FF");
        assert_eq!(answer(&project, 2, "")["verdict"], "passed", "{place}");
    }
}

#[test]
fn of_several_platforms_the_worst_verdict_counts() {
    let project = Project::new();
    project.night(1, "..", "..");
    project.night(2, "..", ".F");
    let verdict = |day| answer(&project, day, "&platform=xpu/pvc")["verdict"].clone();
    assert_eq!([verdict(1), verdict(2)], ["undecided", "failed"]);

    project.upload("xpu/pvc", 1, "", lettered(".."));
    assert_eq!(verdict(1), "passed");
}

/// Uploads a passing run of the baseline, and of each of these versions of Python on the target.
fn pythons(project: &Project<'_>, day: u32, place: &str, versions: &[&str]) {
    project.upload(CUDA, day, place, lettered(".."));
    for version in versions {
        let more = format!("{place}&label=python={version}");
        project.upload(ROCM, day, &more, lettered(".."));
    }
}

fn with_three_pythons() -> Project<'static> {
    let project = Project::new();
    for day in [1, 2] {
        pythons(&project, day, "", &["10", "11", "12"]);
    }
    project
}

#[test]
fn each_series_that_still_runs_is_expected() {
    let project = with_three_pythons();
    pythons(&project, 3, "&branch=fix", &["10", "11"]);
    assert_eq!(answer(&project, 3, "")["verdict"], "undecided");

    // Nothing ran for two weeks, which is no sign that a series has stopped.
    pythons(&project, 16, "", &["10", "11"]);
    objects(
        gate(&project, 16, ""),
        &["undecided: rocm/mi350 (python=12)", "--series"],
    );
    gate(&project, 16, "--series python=10 --series python=11").ok();
    gate(&project, 16, "--label python=10").ok();

    pythons(&project, 17, "", &["10", "11"]);
    assert_eq!(answer(&project, 17, "")["verdict"], "undecided");
    pythons(&project, 25, "", &["10", "11", "13"]);
    assert_eq!(answer(&project, 25, "")["verdict"], "passed");
    assert_eq!(answer(&project, 2, "")["verdict"], "passed");
}

#[test]
fn a_pull_request_is_expected_to_run_the_series_that_recent_ones_ran() {
    let project = with_three_pythons();
    let verdict_on = |number, versions: &[&str]| {
        pythons(
            &project,
            number,
            &format!("&pull_request={number}"),
            versions,
        );
        answer(&project, number, &format!("&build=pr/{number}"))["verdict"].clone()
    };
    assert_eq!(verdict_on(3, &["10", "11"]), "undecided", "the first");
    assert_eq!(verdict_on(4, &["10", "11", "14"]), "passed");
    assert_eq!(verdict_on(5, &["10", "11"]), "passed", "14 was a one-off");
    assert_eq!(verdict_on(6, &["10"]), "undecided");
    assert_eq!(verdict_on(28, &["10"]), "undecided", "after a pause");
}

#[test]
fn only_a_reason_that_names_a_test_excuses_its_regression() {
    let project = Project::new();
    project.night(1, "..", "F.");
    let group = project.get("/ledger")["reasons"]["items"][0]["group"].clone();
    project.add_note(json!({"group": group, "reason": "Harmless"}));

    // `c` is a new test, which the note on its message excuses.
    project.night(2, "...", "F.F");
    says(gate(&project, 2, "").ok(), &["| Harmless | wrong result |"]);
    project.night(3, "...", "FFF");
    objects(
        gate(&project, 3, ""),
        &[
            "1 new gap where the reference run passed",
            "| Harmless | wrong result |",
        ],
    );

    let rules = [
        ("message = 'wrong'", "failed"),
        ("status = 'failed'", "failed"),
        ("platforms = 'rocm/*'", "failed"),
        ("name = '*'\nmessage = 'wrong'", "failed"),
        ("name = 'b'\nmessage = 'another'", "failed"),
        ("name = 'b'\nmessage = 'wrong'", "passed"),
        ("class = 'C'", "passed"),
        ("suite = 'm'", "passed"),
    ];
    for (selector, verdict) in rules {
        project.set_rules(&format!(
            "[[known]]\nmessage = 'result'\nreason = 'First'\n\
             [[known]]\n{selector}\nreason = 'Second'"
        ));
        assert_eq!(answer(&project, 3, "")["verdict"], verdict, "{selector}");
    }
    says(gate(&project, 3, "").ok(), &["| Second | wrong result |"]);
}

#[test]
fn skipping_a_test_does_not_shed_its_expired_reason() {
    let project = Project::new();
    project.night(1, "..", "F.");
    project.add_note(json!({
        "tests": [{"suite": "m", "class": "C", "name": "a"}],
        "reason": "Soon",
        "expires": LONG_AGO,
    }));
    project.night(2, "..", "s.");
    objects(
        gate(&project, 2, "--allow-unexplained"),
        &["has expired", "| Soon |"],
    );
}
