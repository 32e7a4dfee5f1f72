//! The rules file: versions, previews, flags, and the examples that ship.

use serde_json::{Value, json};

use crate::nights::{CUDA, Desk, FAR_OFF, LONG_AGO, ROCM, each, lettered, numbered, says};
use crate::support::{Project, junit};

const WITHOUT_D: &str = "[[exclude]]\nname = \"d\"\nreason = \"Never runs\"\n";

#[test]
fn an_exclusion_changes_the_whole_trend_and_is_shown_beside_it() {
    let project = Project::new();
    project.night(1, ".....", "FF.-.");
    project.night(2, ".....", "F..-.");
    assert_eq!(project.trend_of("/parity"), json!([40.0, 60.0]));
    project.set_rules(WITHOUT_D);
    assert_eq!(project.trend_of("/parity"), json!([50.0, 75.0]));
    let total = &project.compared(2)["total"];
    assert_eq!(
        json!([total["excluded"], total["without_exclusions"]["parity"]]),
        json!([1, 60.0])
    );
}

#[test]
fn every_change_is_a_version_that_can_be_restored() {
    let project = Project::new();
    let desk = Desk::with(&[("onpar.toml", WITHOUT_D.as_bytes())]);
    project.night(1, "....", "...-");
    let push = format!(
        "rules push --reason blocklisted --token {}",
        project.token_for("ada", "edit")
    );
    says(
        desk.online(&project, &[], &push).ok(),
        &["+name = \"d\"", "version 1"],
    );
    assert_eq!(
        project.set_rules(&project.command("rules pull").ok())["version"],
        1
    );
    says(&project.set_rules("")["diff"], &["-[[exclude]]"]);
    assert_eq!(project.trend_of("/gaps"), json!([1]));
    says(
        project
            .call("PUT", "/rules?based_on=1", "# stale")
            .refused(409),
        &["version 2"],
    );
    says(project.command("rules restore 1").ok(), &["version 3"]);
    assert_eq!(project.trend_of("/gaps"), json!([0]));
    let versions = &project.get("/rules/versions")["items"];
    assert_eq!(
        each(versions, "/changed/by"),
        json!(["admin", "admin", "ada"])
    );
    assert_eq!(
        each(versions, "/changed/reason"),
        json!(["Restored version 1", "", "blocklisted"])
    );
    assert_eq!(project.command("rules restore 9").code, 2);
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    let text = "[[known]]\nname = 'a'\nreason = 'x'\nonwer = 'y'\n";
    let project = Project::new();
    let desk = Desk::with(&[("onpar.toml", text.as_bytes())]);
    says(
        project.call("PUT", "/rules", text).refused(422),
        &["line 4", "onwer"],
    );
    let checked = desk.offline("rules check");
    assert_eq!(
        (checked.code, &project.get("/rules")["version"]),
        (2, &json!(0))
    );
    says(checked.err, &["onpar.toml, line 4", "onwer"]);
}

#[test]
fn a_preview_shows_before_and_after_and_stores_nothing() {
    let project = Project::new();
    project.night(1, ".....", "s..-.");
    let baseline = lettered(".....");
    let target = lettered("s..-.");
    let desk = Desk::with(&[
        ("onpar.toml", WITHOUT_D.as_bytes()),
        ("b.xml", &baseline),
        ("t.xml", &target),
    ]);
    let effect = ["parity 60.00% → 75.00%, missed 1 → 0, 1 test excluded"];
    says(desk.online(&project, &[], "rules preview").ok(), &effect);
    says(
        desk.offline("rules preview onpar.toml b.xml t.xml").ok(),
        &effect,
    );
    assert_eq!(project.trend_of("/parity"), json!([60.0]));
}

#[test]
fn a_preview_covers_a_platform_that_only_the_new_rules_give_a_baseline() {
    let project = Project::new();
    project.upload("rocm/a/j1", 1, "", lettered(".."));
    project.upload("rocm/a/j16", 1, "", lettered(".F"));
    let preview = project
        .call(
            "POST",
            "/rules/preview",
            "[platforms.'rocm/*/j16']\nbaseline = 'rocm/*/j1'",
        )
        .ok();
    assert_eq!(
        each(&preview["platforms"], "/platform"),
        json!(["rocm/a/j16"])
    );
    assert_eq!(each(&preview["platforms"], "/after/parity"), json!([50.0]));
}

#[test]
fn unused_expired_and_obsolete_rules_are_flagged() {
    let project = Project::new();
    project.night(1, "....", ".ss-");
    project.set_rules(&format!(
        "[[known]]\nname = ['a', 'b']\nreason = 'x'\n\
         [[known]]\nmessage = 'not ported'\nreason = 'x'\nexpires = {FAR_OFF}\n\
         [[exclude]]\nsuite = 'typo'\nreason = 'x'\n\
         [[exclude]]\nname = 'd'\nreason = 'x'\nexpires = {LONG_AGO}\n"
    ));
    let uses = &project.get("/rules/uses")["items"];
    assert_eq!(each(uses, "/tests"), json!([1, 2, 0, 1]));
    assert_eq!(
        each(uses, "/flags"),
        json!([
            ["covers_passing_tests"],
            [],
            ["matches_nothing"],
            ["expired"]
        ])
    );
    assert_eq!(project.trend_of("/parity"), json!([25.0]));
}

#[test]
fn a_rule_about_one_platform_leaves_the_others_alone() {
    let project = Project::new();
    let text = format!("{WITHOUT_D}platforms = 'rocm/navi*'");
    project.night(1, "....", "...-");
    project.upload("rocm/navi31", 1, "", lettered("...-"));
    project.set_rules(&text);
    assert_eq!(
        each(&project.get("/overview")["platforms"], "/latest/parity"),
        json!([75.0, 100.0])
    );
    let desk = Desk::with(&[
        ("r.toml", text.as_bytes()),
        ("b.xml", &lettered("....")),
        ("t.xml", &lettered("...-")),
    ]);
    says(
        desk.offline("compare b.xml t.xml --rules r.toml").err,
        &["--platform"],
    );
    assert_eq!(
        desk.json("compare b.xml t.xml --rules r.toml --platform rocm/navi31")["total"]["excluded"],
        1
    );
}

/// The comparison of the folders `b` and `t` under an example, and how many gaps they have without
/// it.
fn under(example: &str, files: &[(&str, &[u8])]) -> (Value, Value) {
    let desk = Desk::with(&[files, &[("r.toml", example.as_bytes())]].concat());
    (
        desk.json("compare b t --rules r.toml --gaps"),
        desk.json("compare b t")["total"]["gaps"].clone(),
    )
}

#[test]
fn the_pytorch_example_lines_xpu_up_with_cuda() {
    let side = |device: &str, last: &str| {
        let upper = device.to_uppercase();
        junit([
            (
                format!("test_ops.TestCommon{upper}::test_add_{device}_float32"),
                "pass",
            ),
            (
                format!("test_ops.TestMatmulCuda{upper}::test_ctc_loss_cudnn_tensor_cuda_{device}"),
                "pass",
            ),
            (
                format!("test_ops.TestCommon{upper}::test_copy_to_xpu_{device}"),
                "pass",
            ),
            (
                format!("test_aot.AOTInductorTestABICompatibleGpu::test_conv_{device}"),
                last,
            ),
        ])
    };
    let files = [
        ("b/r.xml", &*side("cuda", "pass")),
        ("t/r.xml", &*side("xpu", "fail")),
    ];
    let (compared, without) = under(include_str!("../../examples/rules/pytorch.toml"), &files);
    assert_eq!(
        (without, &compared["total"]["matrix"]),
        (json!(4), &json!({"passed": {"passed": 3, "failed": 1}}))
    );
    assert_eq!(compared["collisions"], json!([]));
}

#[test]
fn the_xla_example_lines_targets_up_and_a_collision_hides_no_failure() {
    let report = |child: &str| {
        let case = format!(
            "<testcase name=\"Small\" status=\"run\" result=\"completed\" classname=\"Dot\">\
             {child}</testcase>"
        );
        format!(
            r#"<testsuites name="AllTests"><testsuite name="Dot">{case}</testsuite></testsuites>"#
        )
        .into_bytes()
    };
    let passes = report("");
    let fails = report(r#"<failure message="off by one"/>"#);
    let files = [
        ("b/bazel-testlogs/xla/dot_test_h100/test.xml", &*passes),
        ("b/bazel-testlogs/xla/fft_test_h100/test.xml", &passes),
        ("t/bazel-testlogs/xla/fft_test_amdgpu_any/test.xml", &passes),
        ("t/bazel-testlogs/xla/dot_test_a100/test.xml", &fails),
        ("t/bazel-testlogs/xla/dot_test_nvgpu_any/test.xml", &passes),
    ];
    let (compared, without) = under(include_str!("../../examples/rules/xla.toml"), &files);
    assert_eq!(
        (without, &compared["total"]["matrix"]),
        (json!(2), &json!({"passed": {"passed": 1, "failed": 1}}))
    );
    assert_eq!(
        each(&compared["collisions"], "/suite"),
        json!(["//xla:dot_test_gpu"])
    );
    says(&compared["warnings"], &["worst status"]);
}

#[test]
fn the_cupy_example_survives_an_inserted_case() {
    let side = |sets: &[(u32, &'static str)]| {
        junit(
            sets.iter()
                .enumerate()
                .flat_map(|(index, &(size, verdict))| {
                    let set = format!("_param_{index}_{{n={size}}}");
                    [
                        (format!("test_a.TestX{set}::test_y"), verdict),
                        (format!("test_a.TestZ::test_y[{set}]"), verdict),
                    ]
                }),
        )
    };
    let files = [
        ("b/r.xml", &*side(&[(4, "pass"), (9, "pass")])),
        ("t/r.xml", &*side(&[(1, "pass"), (4, "pass"), (9, "xfail")])),
    ];
    let (compared, without) = under(include_str!("../../examples/rules/cupy.toml"), &files);
    assert_eq!(
        (without, &compared["total"]["matrix"]["passed"]),
        (json!(4), &json!({"passed": 2, "xfailed": 2}))
    );
}

#[test]
fn a_failed_import_follows_a_renamed_config_to_the_gate() {
    let broken = br#"<testsuite>
        <testcase classname="" name="test_a"><error message="collection failure"/></testcase>
        <testcase classname="test_b.C" name="test_0"/></testsuite>"#;
    let whole = numbered(&[("test_a.C", 0..30, "pass"), ("test_b.C", 0..30, "pass")]);
    for selector in ["", "suite = 'test_*'", "class = 'C'"] {
        let project = Project::new();
        project.set_rules(&format!(
            "[[rename]]\nfield = 'config'\nfrom = '^hip$'\nto = 'default'\n{selector}"
        ));
        project.upload(CUDA, 1, "", whole.clone());
        project.upload(ROCM, 1, "&config=hip", whole.clone());
        project.upload(
            ROCM,
            2,
            "&config=hip&partial=true&pull_request=7&base_commit=c1",
            broken,
        );
        let gate = project.get(&format!("/gate?platform={ROCM}&commit=c2"));
        assert_eq!(gate["passed"], false);
        // The entry of the failed import has no class, so the last rule leaves it in a config that
        // the baseline lacks.
        assert_eq!(
            gate["unexplained"]["total"],
            if selector.starts_with("class") { 0 } else { 30 },
            "{selector}"
        );
    }
}

const HIP_IS_CUDA: &str = "[[rename]]\nfield = 'name'\nfrom = '_(hip|rocm)$'\nto = '_cuda'";

#[test]
fn a_skip_list_may_use_any_spelling_whatever_the_order_of_uploads() {
    for listed in ["t_hip", "t_cuda"] {
        let mut uploads = [(CUDA, "t_cuda", "pass"), (ROCM, "t_hip", "skip")];
        for _ in 0..2 {
            uploads.reverse();
            let project = Project::new();
            project.set_rules(HIP_IS_CUDA);
            for (platform, name, verdict) in uploads {
                project.upload(platform, 1, "", junit([(name, verdict)]));
            }
            project
                .call("PUT", "/skip-lists/list", format!("{listed}  # hangs\n"))
                .ok();
            assert_eq!(
                project.get("/ledger")["explained_gaps"],
                1,
                "{listed} {uploads:?}"
            );
        }
    }
}

#[test]
fn a_skip_list_matches_a_spelling_that_a_later_upload_brings() {
    let project = Project::new();
    project.set_rules(HIP_IS_CUDA);
    project.upload(CUDA, 2, "", junit([("t_cuda", "pass"), ("u", "pass")]));
    project.upload(ROCM, 2, "", junit([("u", "pass")]));
    project
        .call("PUT", "/skip-lists/list", "t_hip  # hangs\n")
        .ok();
    assert_eq!(project.get("/ledger")["explained_gaps"], 0);
    project.upload(
        ROCM,
        1,
        "",
        junit([("t_hip", "pass"), ("t_rocm", "pass"), ("u", "pass")]),
    );
    assert_eq!(project.get("/ledger")["explained_gaps"], 1);
}

#[test]
fn all_collisions_are_counted() {
    let names = (0..130)
        .rev()
        .flat_map(|number| ["hip", "cuda"].map(|end| (format!("t{number:03}_{end}"), "pass")));
    let desk = Desk::with(&[
        ("r.xml", &junit(names)),
        ("onpar.toml", HIP_IS_CUDA.as_bytes()),
    ]);
    let line = "compare r.xml r.xml --rules onpar.toml";
    let compared = desk.json(line);
    assert_eq!(
        (
            &compared["collision_count"],
            &compared["collisions"][0]["name"]
        ),
        (&json!(130), &json!("t000_cuda"))
    );
    let text = desk.offline(line).ok();
    says(
        &text,
        &[&format!(
            "and {} more",
            130 - text.lines().filter(|line| line.contains("_hip")).count()
        )],
    );
}

/// Returns the target's parity in the preview of these rules, and then after saving them.
fn previewed_and_saved(project: &Project<'_>, rules: &str) -> (Value, Value) {
    let preview = project.call("POST", "/rules/preview", rules).ok();
    project.set_rules(rules);
    let saved = project.get(&format!("/compare?platform={ROCM}"))["total"]["parity"].clone();
    (preview["platforms"][0]["after"]["parity"].clone(), saved)
}

#[test]
fn a_preview_takes_the_series_that_would_be_lowest() {
    let project = Project::new();
    for day in [1, 2] {
        for (python, target) in [("3.10", "..FF."), ("3.12", "F....")] {
            let label = format!("&label=python={python}");
            project.upload(CUDA, day, &label, lettered("....."));
            project.upload(ROCM, day, &label, lettered(target));
        }
    }
    let rules = "[[exclude]]\nname = ['c', 'd']\nreason = 'x'";
    let (previewed, saved) = previewed_and_saved(&project, rules);
    assert_eq!(previewed, saved);
    assert!(previewed.as_f64().unwrap() < 67.0, "{previewed}");
}

/// Uploads a healthy night, and then one that loses a class of 100 tests and fails 20 others.
fn night_that_loses_a_class() -> Project<'static> {
    let project = Project::new();
    let whole = || numbered(&[("m.Kept", 0..100, "pass"), ("m.Lost", 0..100, "pass")]);
    for day in [1, 2] {
        project.upload(CUDA, day, "", whole());
    }
    project.upload(ROCM, 1, "", whole());
    let kept = numbered(&[("m.Kept", 0..20, "fail"), ("m.Kept", 20..100, "pass")]);
    project.upload(ROCM, 2, "", kept);
    project
}

#[test]
fn a_preview_counts_a_run_that_the_rules_would_make_complete() {
    let project = night_that_loses_a_class();
    let rules = "[[exclude]]\nclass = 'Lost'\nreason = 'x'";
    assert_eq!(
        previewed_and_saved(&project, rules),
        (json!(80.0), json!(80.0))
    );
}

#[test]
fn a_preview_shows_a_platform_that_the_rules_would_leave_incomplete() {
    let project = Project::new();
    project.upload(CUDA, 1, "", lettered(".."));
    project.upload(CUDA, 1, "&config=distributed", lettered(".."));
    project.upload(ROCM, 1, "", lettered(".F"));
    project.set_rules("[platforms.'rocm/*']\nconfigs = ['default']");

    let preview = project.call("POST", "/rules/preview", "").ok();
    assert_eq!(
        each(&preview["platforms"], "/summary"),
        json!(["parity 50.00% → no complete run"])
    );
    says(&preview["warnings"], &[ROCM, "distributed"]);
    assert_eq!(project.trend_of("/parity"), json!([50.0]));
}
