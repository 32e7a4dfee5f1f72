//! `onpar skips prune`.

use crate::nights::{CUDA, Desk, ROCM, lettered, says};
use crate::support::Project;

const LIST: &str =
    "# Fixed everywhere\r\nC.a\r\n\r\n# Not on Navi\r\nC.b  # EX-1\r\nC.c\r\nC.d\r\nC.removed\r\n";

fn with_two_targets() -> Project<'static> {
    let project = Project::new();
    project.night(1, "....", "..s-");
    project.upload("rocm/navi31/windows", 1, "", lettered(".F.."));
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
            "\nC.c:C.d\n",
            "--write",
        ],
    );
    says(
        ran.ok(),
        &["--- skips.txt", "\n-C.a\r\n", "\n-C.removed\r\n"],
    );
    assert_eq!(text(&desk, "skips.txt"), LIST);

    desk.online(&project, &[], "skips prune skips.txt --write")
        .ok();
    assert_eq!(
        text(&desk, "skips.txt"),
        LIST.replace("C.a\r\n", "").replace("C.removed\r\n", "")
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
    project.upload(CUDA, 2, "", lettered("...."));
    project.upload("rocm/mi400", 2, "&shard=1/2", lettered("...."));
    let ran = desk.online(&project, &[], "skips prune skips.txt");
    says(&ran.err, &["no results for every platform"]);
    assert_eq!(ran.ok(), "");
}

#[test]
fn a_local_run_of_the_skipped_tests_is_enough_and_other_formats_get_their_lines() {
    let json = br#"{"test_a (__main__.C)": ["https://example.com/1", []]}"#;
    let test = crate::support::junit([("test_a", "pass")]);
    let desk = Desk::with(&[
        ("skips.txt", LIST.as_bytes()),
        ("cuda.xml", &lettered("....")),
        ("tried.xml", &lettered("--.F")),
        ("off.json", json),
        ("one.xml", &test),
    ]);
    desk.offline("skips prune skips.txt --results cuda.xml tried.xml --write")
        .ok();
    assert_eq!(
        text(&desk, "skips.txt"),
        LIST.replace("C.c\r\n", "").replace("C.removed\r\n", "")
    );
    says(
        desk.offline("skips prune off.json --results one.xml one.xml --write")
            .err,
        &["by hand", "off.json:1: test_a"],
    );
    assert_eq!(text(&desk, "off.json").as_bytes(), json);
}

#[test]
fn a_test_that_a_failed_import_hides_is_not_gone() {
    let lost = br#"<testsuite name="pytest"><testcase classname="m.C" name="a"/>
        <testcase classname="" name="other"><error message="collection failure"/></testcase>
        </testsuite>"#;
    let desk = Desk::with(&[
        ("skips.txt", b"C.a\nD.hidden\n"),
        ("cuda.xml", lost),
        ("rocm.xml", &lettered(".")),
    ]);
    says(
        desk.offline("skips prune skips.txt --results cuda.xml rocm.xml --write")
            .err,
        &["may lack tests that exist"],
    );
    assert_eq!(text(&desk, "skips.txt"), "D.hidden\n");
}

#[test]
fn tests_to_try_are_spelled_as_the_target_wrote_them() {
    let project = Project::new();
    project.set_rules("[[rename]]\nfield = 'name'\nfrom = 'rocm'\nto = 'cuda'");
    project.upload(CUDA, 1, "", crate::support::junit([("a_cuda", "pass")]));
    project.upload(ROCM, 1, "", crate::support::junit([("a_rocm", "skip")]));
    let ran =
        Desk::with(&[("skips.txt", b"C.a_rocm\n")]).online(&project, &[], "skips prune skips.txt");
    assert!(ran.err.ends_with("\nC.a_rocm\n"), "{}", ran.err);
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
    let (project, report) = (Project::new(), crate::support::junit(names));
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
