//! What counts as flaky, as an open regression, and as a reason for a strict gate to fail.

use serde_json::{Value, json};

use crate::nights::{CUDA, ROCM, each, lettered, says};
use crate::support::Project;

fn nights(targets: &[&str]) -> Project<'static> {
    let project = Project::new();
    for (day, target) in (1..).zip(targets) {
        project.night(day, &".".repeat(target.len()), target);
    }
    project
}

fn listed(project: &Project<'_>, more: &str) -> Value {
    each(
        &project.get(&format!("/flaky?platform={ROCM}{more}"))["items"],
        "/name",
    )
}

#[test]
fn a_second_break_is_not_flakiness() {
    let project = nights(&["..", "FF", "F.", "F.", ".F", "..", "FF"]);
    assert_eq!(listed(&project, ""), json!(["b"]));
    let gate = project.get(&format!("/gate?platform={ROCM}&commit=c7"));
    assert_eq!(
        each(&gate["unexplained"]["items"], "/record/flaky"),
        json!([false, true])
    );
}

#[test]
fn a_pass_and_a_failure_of_one_commit_and_labels_are_flakiness() {
    let project = nights(&["...", "...", "..."]);
    project.upload(ROCM, 1, "&attempt=2", lettered("F.."));
    project.upload(ROCM, 2, "&build=again", lettered(".F."));
    project.upload(ROCM, 3, "&label=rocm=8", lettered("..F"));
    assert_eq!(listed(&project, ""), json!(["b", "a"]));
}

#[test]
fn pull_requests_and_branches_are_no_evidence_and_no_fix() {
    let project = nights(&[".F", ".F"]);
    for (day, target) in (3..).zip(["F.", "..", "F.", ".."]) {
        project.upload(ROCM, day, "&branch=topic", lettered(target));
    }
    let request = project.upload(ROCM, 7, "&pull_request=7", lettered("F."))["run"].clone();
    assert_eq!(listed(&project, ""), json!([]));
    let on_branch = project.get(&format!("/compare/tests?platform={ROCM}&commit=c5"));
    assert!(
        !on_branch.to_string().contains(r#""flaky":true"#),
        "{on_branch}"
    );
    let test = &project.get(&format!("/test?suite=m&class=C&name=b&run={request}"))["platforms"][1];
    assert_eq!(
        (&test["in_full"]["status"], &test["last_change"]),
        (&json!("passed"), &Value::Null)
    );
}

#[test]
fn a_steady_failure_stays_while_its_shard_is_awaited() {
    let project = nights(&["F.", "F."]);
    project.upload(ROCM, 3, "&shard=1/2", lettered("-."));
    assert_eq!(listed(&project, "&steady=true"), json!(["a"]));
}

#[test]
fn a_regression_shows_until_it_is_fixed_explained_or_two_weeks_old() {
    let project = nights(&[
        "....", "FFF.", "FFF.", "FFFF", "FFFF", "FFFF", "FFFF", ".FFF",
    ]);
    let open = || each(&project.get("/overview")["regressions"], "/tests/total");
    assert_eq!(open(), json!([1, 2]));
    project.set_rules("[[known]]\nname = 'b'\nreason = 'Being ported'");
    assert_eq!(open(), json!([1, 1]));
    project.night(16, "....", ".FFF");
    assert_eq!(open(), json!([1]));
}

#[test]
fn a_strict_gate_refuses_explained_regressions_and_takes_several_platforms() {
    let project = nights(&["F.", "FFF"]);
    project.set_rules("[[known]]\nsuite = 'm'\nreason = 'Being ported'");
    project
        .command(&format!("gate --platform {ROCM} --commit c2"))
        .ok();
    let strict = project.get(&format!(
        "/gate?platform={ROCM}&commit=c2&strict=true&allow_unexplained=true"
    ));
    assert_eq!(
        (
            &strict["passed"],
            each(&strict["regressions"]["items"], "/name")
        ),
        (&json!(false), json!(["b"]))
    );

    project.upload("xpu/pvc", 2, "", lettered("..."));
    let both = project.command(&format!(
        "gate --platform xpu/pvc --platform {ROCM} --commit c2 --strict"
    ));
    assert_eq!(both.code, 1);
    says(
        both.out,
        &[
            "Parity gate failed: rocm/mi350",
            "Parity gate passed: xpu/pvc",
        ],
    );
    let absent = project.get("/gate?platform=xpu/pvc&platform=mps&commit=c2");
    assert_eq!(
        (&absent["passed"], each(&absent["gates"], "/passed")),
        (&json!(false), json!([true, false]))
    );
    assert_eq!(
        project
            .command(&format!(
                "gate --platform {CUDA} --platform {ROCM} --commit c2"
            ))
            .code,
        2
    );
}
