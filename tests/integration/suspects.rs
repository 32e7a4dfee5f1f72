//! Missed tests by likely cause, and the rules that are offered for them.

use serde_json::{Value, json};

use crate::nights::{CUDA, Desk, ROCM, each, json_lines, numbered, passing, says};
use crate::support::{Project, junit};

fn suspects(project: &Project<'_>) -> Value {
    project.get("/compare/analysis?platform=rocm/mi350")["suspects"].clone()
}

fn with_both(baseline: Vec<u8>, target: Vec<u8>) -> Project<'static> {
    let project = Project::new();
    project.upload(CUDA, 1, "", baseline);
    project.upload(ROCM, 1, "", target);
    project
}

/// Pushes each offered rule by itself, and returns the gaps that each leaves.
#[track_caller]
fn keeps_its_promises(project: &Project<'_>) -> Value {
    let follow = |suspect: &Value| {
        project.set_rules(suspect["rule"].as_str().unwrap());
        let total = &project.compared(1)["total"];
        let effect = &suspect["effect"];
        let promised = json!([
            effect["after"]["parity"],
            effect["after"]["disagree"],
            effect["excluded_change"]
        ]);
        assert_eq!(
            json!([total["parity"], total["disagree"], total["excluded"]]),
            promised,
            "{suspect}"
        );
        total["gaps"].clone()
    };
    suspects(project)
        .as_array()
        .unwrap()
        .iter()
        .map(follow)
        .collect()
}

fn with_cpu_repro() -> Vec<u8> {
    numbered(&[
        ("m.C", 0..9, "pass"),
        ("inductor.test_cpu_repro.T", 0..4, "pass"),
        ("inductor.test_cpu_repro.U", 0..2, "skip"),
    ])
}

#[test]
fn a_suite_that_never_ran_is_offered_an_exclusion() {
    let project = with_both(with_cpu_repro(), passing(0..8));
    says(
        &suspects(&project)[0]["summary"],
        &["inductor.test_cpu_repro", "never run here"],
    );
    assert_eq!(keeps_its_promises(&project), json!([1]));
    let desk = Desk::with(&[("b.xml", &with_cpu_repro()), ("t.xml", &passing(0..8))]);
    says(
        desk.offline("compare b.xml t.xml").ok(),
        &["[[exclude]]", "6 tests excluded"],
    );
}

#[test]
fn a_suite_that_was_lost_is_offered_none() {
    let project = with_both(with_cpu_repro(), with_cpu_repro());
    project.upload(ROCM, 2, "", passing(0..9));
    let suspect = &suspects(&project)[0];
    assert_eq!(
        json!([suspect["last_ran"]["commit"], suspect["rule"]]),
        json!(["c1", null])
    );
}

#[test]
fn a_suite_of_a_shard_that_has_not_arrived_is_offered_none() {
    let project = Project::new();
    project.upload(CUDA, 1, "", with_cpu_repro());
    project.upload(ROCM, 1, "&shard=1/2", passing(0..9));
    assert_eq!(each(&suspects(&project), "/rule"), json!([null]));
}

#[test]
fn excluding_a_class_keeps_one_of_the_same_name_in_a_suite() {
    let test =
        |suite, name| json!({"suite": suite, "class": "Sort", "name": name, "status": "passed"});
    let project = with_both(
        json_lines([test("", "large"), test("s", "tiny")]),
        json_lines([test("s", "tiny")]),
    );
    assert_eq!(keeps_its_promises(&project), json!([0]));
}

#[test]
fn another_backends_names_are_offered_a_rename() {
    let side = |device: &str, last| {
        let class = format!("test_ops.TestCommon{}", device.to_uppercase());
        junit(
            [("add", "pass"), ("mul", "pass"), ("fft", last)]
                .map(|(op, verdict)| (format!("{class}::test_{op}_{device}_int8"), verdict)),
        )
    };
    let project = with_both(side("cuda", "pass"), side("xpu", "fail"));
    assert_eq!(each(&suspects(&project), "/kind"), json!(["other_name"]));
    assert_eq!(keeps_its_promises(&project), json!([1]));
}

#[test]
fn a_renames_predicted_effect_includes_other_suites() {
    let side = |device: &str, last| {
        junit(
            (0..8)
                .map(|suite| {
                    (
                        format!("s{suite}.Test{device}::test_a"),
                        if suite == 7 { last } else { "pass" },
                    )
                })
                .chain([
                    (format!("s8.Test{device}::test_b"), "pass"),
                    (
                        "s8.TestCUDA::test_b".to_owned(),
                        if device == "XPU" { "fail" } else { "pass" },
                    ),
                    (format!("s9.Test{device}::test_c"), "skip"),
                    ("s9.TestCUDA::test_c".to_owned(), "pass"),
                ]),
        )
    };
    let project = with_both(side("CUDA", "skip"), side("XPU", "pass"));
    assert_eq!(keeps_its_promises(&project), json!([2]));
}

#[test]
fn a_collection_error_is_named_as_the_cause_of_missed_tests() {
    let broken = r#"<testsuite name="pytest"><testcase classname="" name="test_fft">
        <error message="collection failure">ImportError: no hipfft</error></testcase></testsuite>"#;
    let project = with_both(
        numbered(&[("m.C", 0..3, "pass"), ("test_fft.T", 0..4, "pass")]),
        passing(0..3),
    );
    project.upload(ROCM, 1, "", broken);
    let suspect = &suspects(&project)[0];
    assert_eq!(
        json!([suspect["kind"], suspect["tests"], suspect["rule"]]),
        json!(["lost", 4, null])
    );
    says(&suspect["summary"], &["test_fft", "collection error"]);
}

fn all_passing(names: impl IntoIterator<Item = String>) -> Vec<u8> {
    junit(names.into_iter().map(|name| (name, "pass")))
}

/// Each suspect's number of tests and the gaps that its rule leaves.
fn tests_and_gaps_left(baseline: &[u8], target: &[u8]) -> Value {
    let suspects = &Desk::with(&[("b.xml", baseline), ("t.xml", target)])
        .json("compare b.xml t.xml")["suspects"];
    json!([
        each(suspects, "/tests"),
        each(suspects, "/effect/after/gaps")
    ])
}

#[test]
fn another_rootdir_is_offered_a_rename_of_the_folders() {
    let side = |folder: &str, tests| {
        let in_suite =
            |suite| (0..tests).map(move |test| format!("{folder}{suite}.T::test_{test}"));
        all_passing(
            ["test_ops", "test_linalg_solvers"]
                .into_iter()
                .flat_map(in_suite),
        )
    };
    for (there, here) in [("tests.", ""), ("", "src.tests.")] {
        let project = with_both(side(there, 3), side(here, 2));
        assert_eq!(each(&suspects(&project), "/kind"), json!(["other_name"]));
        assert_eq!(keeps_its_promises(&project), json!([2]));
    }
}

#[test]
fn a_rename_that_closes_no_gap_is_not_offered() {
    let [baseline, target] = [
        junit([("m.TCUDA::test_a", "pass")]),
        junit([("m.TXPU::test_a", "fail")]),
    ];
    assert_eq!(
        tests_and_gaps_left(&baseline, &target),
        json!([[1], [null]])
    );
}

#[test]
fn a_spelling_that_contains_the_other_is_the_one_renamed() {
    let side = |class| all_passing(["a", "b", "c"].map(|test| format!("m.{class}::test_{test}")));
    assert_eq!(
        tests_and_gaps_left(
            &side("Fast_new_MathOperations"),
            &side("Fast_MathOperations")
        ),
        json!([[3], [0]])
    );
}

#[test]
fn one_changed_word_is_found_in_every_name_whatever_their_order() {
    let name = |library| move |number| format!("m.T::test_matmul_case{number}_{library}");
    let baseline = all_passing((0..600).map(name("cublas")));
    // The first test is gone, and one is new.
    let target = all_passing((1..=600).rev().map(name("rocblas")));
    assert_eq!(tests_and_gaps_left(&baseline, &target), json!([[599], [1]]));
}

#[test]
fn a_name_that_many_classes_share_is_found_in_each() {
    let side = |library| {
        all_passing((0..300).map(|number| format!("m.TestMatmulCase{number}{library}::test_a")))
    };
    assert_eq!(
        tests_and_gaps_left(&side("Cublas"), &side("Rocblas")),
        json!([[300], [0]])
    );
}

/// Like [`tests_and_gaps_left`], for passing tests that are given as `suite|class|name`.
fn suspects_of(baseline: &[&str], target: &[&str]) -> Value {
    let report = |tests: &[&str]| {
        json_lines(tests.iter().chain(&["m||test_shared"]).map(|test| {
            let parts: Vec<_> = test.split('|').collect();
            json!({"suite": parts[0], "class": parts[1], "name": parts[2], "status": "passed"})
        }))
    };
    tests_and_gaps_left(&report(baseline), &report(target))
}

#[test]
fn another_checkouts_path_is_offered_a_rename() {
    assert_eq!(
        suspects_of(
            &[
                "m||t[/builds/kern/data/a/model.onnx]",
                "m||t[/builds/kern/data/b/model.onnx]",
                "m||t[/builds/kern/data/c/model.onnx]",
            ],
            &[
                "m||t[/home/ci/_work/2/s/data/c/model.onnx]",
                "m||t[/home/ci/_work/2/s/data/b/model.onnx]",
                "m||t[/home/ci/_work/2/s/data/d/model.onnx]",
            ],
        ),
        json!([[2], [1]])
    );
}

#[test]
fn a_chips_name_is_offered_a_rename_unless_a_side_has_several() {
    assert_eq!(
        suspects_of(
            &[
                "m||t[wormhole_b0-1-is_wormhole_b0]",
                "m||t[wormhole_b0-2-is_wormhole_b0]"
            ],
            &[
                "m||t[blackhole-1-is_blackhole]",
                "m||t[blackhole-2-is_blackhole]"
            ],
        ),
        json!([[2], [0]])
    );
    let nccl = ["//comm:nccl_sm90|AllReduce|Sum"];
    assert_eq!(
        suspects_of(&nccl, &["//comm:rccl_gfx942|AllReduce|Sum"]),
        json!([[1], [0]])
    );
    assert_eq!(
        suspects_of(
            &nccl,
            &[
                "//comm:rccl_gfx942|AllReduce|Sum",
                "//comm:rccl_gfx90a|AllReduce|Sum"
            ],
        ),
        json!([[1], [null]])
    );
}

#[test]
fn a_shifted_index_is_offered_a_rename_if_other_parameters_tell_the_cases_apart() {
    let baseline = ["m||t[64-opts0]", "m||t[128-opts1]", "m||t[256-opts2]"];
    let target = ["m||t[128-opts0]", "m||t[256-opts1]"];
    assert_eq!(suspects_of(&baseline, &target), json!([[2], [1]]));

    let alike = ["m||u[opts0]", "m||u[opts1]"];
    assert_eq!(
        suspects_of(
            &[&baseline[..], &alike].concat(),
            &[&target[..], &alike].concat()
        ),
        json!([[2], [null]])
    );
}

#[test]
fn different_values_are_never_paired() {
    for (baseline, target) in [
        (
            "m||SOFT_MAX(type=f32,ne=[16,16,1,1],mask=1,scale=1.0,max_bias=8.0)",
            "m||SOFT_MAX(type=f32,ne=[16,16,1,1],mask=1,scale=1.0,max_bias=0.0,new=0)",
        ),
        ("m||test_softmax(dim=1)", "m||test_softmax(dim=-1,b)"),
        ("m||test_activation[16-relu]", "m||test_activation[16-gelu]"),
        ("m||test_activation[cuda]", "m||test_activation[cpu]"),
        ("m||test_activation_float16", "m||test_activation_bfloat16"),
        (
            "m||test_activation[8-dtype0]",
            "m||test_activation[8-dtype1]",
        ),
        ("m|TestBias_{max_bias=8}|a", "m|TestBias_{max_bias=0}|a"),
        (
            "m||t[/models/bert/model.onnx]",
            "m||t[/models/gpt/model.onnx]",
        ),
        (
            "m||t[/models/fp16/v1/a.onnx]",
            "m||t[/models/fp32/v1/a.onnx]",
        ),
    ] {
        assert_eq!(
            suspects_of(&[baseline], &[target]),
            json!([[], []]),
            "{baseline}"
        );
    }
}

#[test]
fn two_missed_tests_never_share_a_twin() {
    // One twin is too few to show that a suite has moved, so both tests are of an absent suite.
    let test =
        |suite, class| json!({"suite": suite, "class": class, "name": "a", "status": "passed"});
    let desk = Desk::with(&[
        ("b.jsonl", &json_lines([test("Sort", ""), test("", "Sort")])),
        ("t.jsonl", &json_lines([test("merge_lists", "")])),
    ]);
    assert_eq!(
        each(&desk.json("compare b.jsonl t.jsonl")["suspects"], "/kind"),
        json!(["absent_suite", "absent_suite"])
    );
}
