//! `onpar skips prune`.

use serde_json::{Value, json};

use crate::nights::{CUDA, Desk, ROCM, each, lettered, says};
use crate::support::{Project, junit};

const LIST: &str =
    "# Fixed everywhere\r\nC.a\r\n\r\n# Not on Navi\r\nC.b  # EX-1\r\nC.c\r\nC.d\r\nC.e\r\n";

/// The baseline had the test `e` on the first night, and lacks it on the second.
fn with_two_targets() -> Project<'static> {
    let project = Project::new();
    project.upload(CUDA, 1, "", lettered("....."));
    project.night(2, "....", "..s-");
    project.upload("rocm/navi31/windows", 2, "", lettered(".F.."));
    project
}

fn text(desk: &Desk, name: &str) -> String {
    std::fs::read_to_string(desk.path(name)).unwrap()
}

#[test]
fn only_entries_that_pass_everywhere_or_are_gone_are_removed() {
    let (project, desk) = (
        with_two_targets(),
        Desk::with(&[("skips.txt", LIST.as_bytes())]),
    );
    let ran = desk.online(&project, &[], "skips prune skips.txt");
    says(
        &ran.err,
        &[
            "2 entries must stay: a skipped test has not been shown to pass",
            "\nC.DISABLED_c:C.DISABLED_d:C.c:C.d:DISABLED_C.",
            "--write",
        ],
    );
    says(ran.ok(), &["--- skips.txt", "\n-C.a\r\n", "\n-C.e\r\n"]);
    assert_eq!(text(&desk, "skips.txt"), LIST);

    desk.online(&project, &[], "skips prune skips.txt --write")
        .ok();
    assert_eq!(
        text(&desk, "skips.txt"),
        LIST.replace("C.a\r\n", "").replace("C.e\r\n", "")
    );
    desk.online(
        &project,
        &[],
        &format!("skips prune skips.txt --write --platform {ROCM}"),
    )
    .ok();
    assert_eq!(
        text(&desk, "skips.txt"),
        "# Fixed everywhere\r\n\r\n# Not on Navi\r\nC.c\r\nC.d\r\n"
    );
}

#[test]
fn an_entry_stays_if_a_platform_that_it_names_has_no_results() {
    let list = concat!(
        "g:\n",
        "  a:\n    level: 1\n    disabled: [amd_linux, amd_wsl]\n",
        "  b:\n    level: 1\n    disabled: [amd_linux]\n",
    );
    let (project, desk) = (
        with_two_targets(),
        Desk::with(&[("configs/g.yaml", list.as_bytes())]),
    );
    desk.online(&project, &[], "skips prune configs --write")
        .ok();
    assert_eq!(
        text(&desk, "configs/g.yaml"),
        list.strip_suffix("    disabled: [amd_linux]\n").unwrap()
    );
}

#[test]
fn nothing_goes_on_the_word_of_a_lost_shard_or_of_another_suite() {
    let project = with_two_targets();
    let desk = Desk::with(&[
        ("skips.txt", LIST.as_bytes()),
        ("other-skips.txt", b"Gemm.Fp16\nGemm.Fp8\n"),
    ]);
    assert_eq!(
        desk.online(&project, &[], "skips prune other-skips.txt")
            .ok(),
        ""
    );
    project.upload(CUDA, 3, "", lettered("...."));
    project.upload("rocm/mi400", 3, "&shard=1/2", lettered("...."));
    let ran = desk.online(&project, &[], "skips prune skips.txt");
    says(&ran.err, &["a platform has no results"]);
    assert_eq!(ran.ok(), "");
}

#[test]
fn a_local_run_of_the_skipped_tests_is_enough_and_other_formats_get_their_lines() {
    let json = br#"{"test_a (__main__.C)": ["https://example.com/1", []]}"#;
    let test = junit([("test_a", "pass")]);
    let desk = Desk::with(&[
        ("skips.txt", LIST.as_bytes()),
        ("cuda.xml", &lettered("....")),
        ("tried.xml", &lettered("--.F")),
        ("off.json", json),
        ("one.xml", &test),
    ]);
    desk.offline("skips prune skips.txt --results cuda.xml tried.xml --write")
        .ok();
    assert_eq!(text(&desk, "skips.txt"), LIST.replace("C.c\r\n", ""));
    says(
        desk.offline("skips prune off.json --results one.xml one.xml --write")
            .err,
        &["by hand", "off.json:1: test_a"],
    );
    assert_eq!(text(&desk, "off.json").as_bytes(), json);
}

/// Returns the server's verdict on each entry.
fn verdicts(project: &Project<'_>, list: &str) -> Value {
    project.call("POST", "/skip-list-check", list).ok()["entries"].clone()
}

#[test]
fn a_test_that_a_failed_import_or_a_skipped_module_hides_is_not_gone() {
    for hides in [
        r#"<error message="collection failure"/>"#,
        r#"<skipped message="collection skipped">no cupy</skipped>"#,
    ] {
        let project = Project::new();
        let both = junit([("m.C::a", "pass"), ("other.D::hidden", "pass")]);
        project.upload(CUDA, 1, "", both);
        let lost = format!(
            r#"<testsuite name="pytest"><testcase classname="m.C" name="a"/>
            <testcase classname="" name="other">{hides}</testcase></testsuite>"#
        );
        project.upload(CUDA, 2, "", lost);
        project.upload(ROCM, 2, "", lettered("."));
        assert_eq!(
            verdicts(&project, "C.a\nD.hidden\n"),
            json!(["passes", "unknown"]),
            "{hides}"
        );
    }
}

#[test]
fn an_absent_test_is_gone_only_if_the_baseline_once_reported_it() {
    let project = Project::new();
    // `c` was deleted. Only the target has had `d`, only a pull request `e`, and no run `z`.
    project.night(1, "...", "....");
    project.upload(CUDA, 2, "&pull_request=7", lettered("..--."));
    project.night(3, "..", ".-");
    let filter = "--gtest_filter=-C.b:C.c:C.d:C.e:C.z\n";
    assert_eq!(
        verdicts(&project, filter),
        json!(["untried", "gone", "unknown", "unknown", "unknown"])
    );

    project.call("PUT", "/skip-lists/skips", filter).ok();
    let gone = project.get("/ledger/attention?concern=listed_but_gone");
    assert_eq!(each(&gone["items"], "/subject"), json!(["C.c"]));
}

#[test]
fn a_list_that_the_baseline_begins_to_use_too_stays() {
    let project = Project::new();
    project.night(1, "...", ".--");
    project.night(2, ".--", ".--");
    assert_eq!(
        verdicts(&project, "--gtest_filter=-C.b:C.c\n"),
        json!(["unknown", "unknown"])
    );
}

#[test]
fn a_pass_on_one_platform_does_not_speak_for_one_that_hides_the_test() {
    let project = Project::new();
    project.night(1, ".", "..");
    project.upload("rocm/navi31", 1, "", lettered("."));
    assert_eq!(
        verdicts(&project, "C.a\nC.b\n"),
        json!(["passes", "unknown"])
    );
}

#[test]
fn a_list_that_deselects_the_targets_own_names_loses_nothing() {
    let list = b"skip_dict = {'m.py': (\n'test_b_xpu',\n'cudnn',\n)}\n";
    let baseline = junit([
        ("test_a_cuda", "pass"),
        ("test_b_cuda", "pass"),
        ("test_cudnn", "pass"),
    ]);
    let desk = Desk::with(&[
        ("skip_list.py", list),
        ("cuda.xml", &baseline),
        ("xpu.xml", &junit([("test_a_xpu", "pass")])),
    ]);
    let ran = desk.offline("skips prune skip_list.py --results cuda.xml xpu.xml");
    says(&ran.err, &["the list itself may hide (m.py::test_b_xpu)"]);
    assert!(!ran.err.contains("can go"), "{}", ran.err);
}

#[test]
fn tests_to_try_are_spelled_as_the_target_wrote_them() {
    let project = Project::new();
    project.set_rules("[[rename]]\nfield = 'name'\nfrom = 'rocm'\nto = 'cuda'");
    project.upload(CUDA, 1, "", junit([("a_cuda", "pass")]));
    project.upload(ROCM, 1, "", junit([("a_rocm", "skip")]));
    let ran =
        Desk::with(&[("skips.txt", b"C.a_rocm\n")]).online(&project, &[], "skips prune skips.txt");
    assert!(ran.err.contains(":C.a_rocm:"), "{}", ran.err);
}

#[test]
fn a_selection_shows_no_test_to_be_gone_and_gives_ids_that_run() {
    let names = [
        ("t[f32-numpy]", "pass"),
        ("t[f32-dask]", "fail"),
        ("u[numpy]", "pass"),
        ("u[dask]", "pass"),
        ("v", "fail"),
    ];
    let (project, report) = (Project::new(), junit(names));
    project.upload(CUDA, 1, "&select=numpy", report.clone());
    project.upload(ROCM, 1, "&select=dask", report);
    let desk = Desk::with(&[(
        "skips.txt",
        b"m.py::C::t[f32-dask]\nm.py::C::u\nm.py::C::v\n",
    )]);
    desk.online(&project, &[], "skips prune skips.txt --write")
        .ok();
    assert_eq!(
        text(&desk, "skips.txt"),
        "m.py::C::t[f32-dask]\nm.py::C::v\n"
    );
    desk.online(&project, &[], "skips push skips.txt").ok();
    assert_eq!(
        project.get("/ledger/attention?concern=listed_but_gone")["total"],
        0
    );
    assert_eq!(
        project.command("ledger gaps --format pytest").ok(),
        "m.py::C::t\n"
    );
}
