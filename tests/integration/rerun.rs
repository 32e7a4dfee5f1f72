//! Real runners take the lists that onpar writes.

use std::process::Command;

use serde_json::json;

use crate::nights::{CUDA, Desk, ROCM, each};
use crate::support::{Project, junit, run};

/// Runs a script in the desk's folder, whatever its exit code, and returns what it printed.
fn runner(desk: &Desk, script: &str) -> String {
    let ran = run(Command::new("bash")
        .current_dir(desk.path(""))
        .args(["-c", script]));
    assert_ne!(ran.code, 127, "a runner is not installed: {}", ran.err);
    ran.out
}

/// The gaps between two reports, and how many tests the second has.
fn gaps_and_tests(desk: &Desk, target: &str) -> (serde_json::Value, u64) {
    let report = desk.json(&format!("compare baseline.xml {target} --partial --gaps"));
    let counts =
        ["passed", "failed"].map(|status| report["target"]["counts"][status].as_u64().unwrap());
    (each(&report["gaps"], "/name"), counts.iter().sum())
}

#[test]
fn pytest_runs_just_the_gaps() {
    let tests = r#"
import os, pytest
broken = os.environ.get("PORT")

@pytest.mark.parametrize("text", ["1.5", "a b", "x::y", "[q]", "é", "fine"])
def test_text(text):
    assert not broken or text == "fine"

class TestOuter:
    def test_add(self): assert not broken
    def test_add_more(self): pass
    class TestInner:
        def test_deep(self): assert not broken
"#;
    let desk = Desk::with(&[
        ("tests/ops/test_ops.py", tests.as_bytes()),
        ("pytest.ini", b""),
    ]);
    let pytest = "$(command -v pytest || echo pytest-3) -q";
    runner(
        &desk,
        &format!("{pytest} --junitxml baseline.xml; PORT=1 {pytest} --junitxml target.xml"),
    );
    std::fs::write(
        desk.path("tests.txt"),
        desk.offline("compare baseline.xml target.xml --format pytest")
            .ok(),
    )
    .unwrap();
    // `@tests.txt` needs pytest 8.2.
    runner(
        &desk,
        &format!(
            "mapfile -t ids < tests.txt; PORT=1 {pytest} --junitxml again.xml \"${{ids[@]}}\""
        ),
    );
    assert_eq!(
        gaps_and_tests(&desk, "again.xml"),
        (gaps_and_tests(&desk, "target.xml").0, 7)
    );
}

#[test]
fn ctest_runs_just_the_gaps() {
    let broken = ["gemm", "Sizes/Conv.Run/0", "add (a+b) [f16]", "a|b", "x^2$"];
    let fine = [
        "gemm_fast",
        "Sizes/Conv.Run/01",
        "Sizes/ConvXRun/0",
        "a",
        "b",
    ];
    let test = |name: &str, script| format!("add_test([=[{name}]=] sh -c [=[{script}]=])\n");
    let list = broken.map(|name| test(name, "test -z \"$PORT\"")).concat()
        + &fine.map(|name| test(name, "true")).concat();
    let desk = Desk::with(&[("CTestTestfile.cmake", list.as_bytes())]);
    runner(
        &desk,
        "ctest --output-junit baseline.xml; PORT=1 ctest --output-junit target.xml",
    );
    std::fs::write(
        desk.path("tests.txt"),
        desk.offline("compare baseline.xml target.xml --format ctest")
            .ok(),
    )
    .unwrap();
    runner(
        &desk,
        "PORT=1 ctest --output-junit again.xml -R \"$(cat tests.txt)\"",
    );
    assert_eq!(
        gaps_and_tests(&desk, "again.xml"),
        (gaps_and_tests(&desk, "target.xml").0, 5)
    );
}

#[test]
fn every_list_gives_the_names_that_the_target_uses() {
    let project = Project::new();
    project.set_rules("[[rename]]\nfield = \"name\"\nfrom = \"_(cuda|hip)$\"\nto = \"\"");
    project.upload(
        CUDA,
        1,
        "",
        junit([
            ("t.test_a.TestA::test_x_cuda", "pass"),
            ("t.test_a.TestA::test_y", "pass"),
        ]),
    );
    project.upload(
        ROCM,
        1,
        "",
        junit([
            ("t.test_a.TestA::test_x_hip", "fail"),
            ("t.test_a.TestA::test_y", "pass"),
        ]),
    );
    project
        .call(
            "POST",
            "/releases",
            json!({ "name": "v1", "commit": "c1" }).to_string(),
        )
        .ok();
    let text = |path: &str| {
        project
            .call("GET", &format!("{path}&format=pytest"), [])
            .text
    };
    let gap = "t/test_a.py::TestA::test_x_hip\n";
    for list in ["/ledger.txt", "/compare/tests.txt", "/releases/v1/gaps.txt"] {
        assert_eq!(text(&format!("{list}?platform={ROCM}")), gap, "{list}");
    }
    assert_eq!(text("/search.txt?q=test_y"), "t/test_a.py::TestA::test_y\n");
    assert_eq!(project.command("ledger gaps --format pytest").ok(), gap);
    assert_eq!(
        project
            .command("ledger gaps --format gtest --where test_y")
            .ok(),
        "-*\n"
    );
}

#[test]
fn a_test_that_the_target_lacks_is_left_out_for_pytest_and_named() {
    let project = Project::new();
    let failing = "t.GPU.test_a.TestA::test_x";
    let lost = "t.GPU.test_a.TestA::test_lost";
    project.upload(CUDA, 1, "", junit([(failing, "pass"), (lost, "pass")]));
    project.upload(ROCM, 1, "", junit([(failing, "fail")]));

    let listed = project.command("ledger gaps --format pytest");
    assert_eq!(listed.out, "t/GPU/test_a.py::TestA::test_x\n");
    assert!(listed.err.contains("left out 1 test"), "{}", listed.err);
    assert!(listed.err.contains("test_lost"), "{}", listed.err);

    let absent = "/ledger.txt?format=pytest&absent=true&where=t/GPU/test_a.py";
    assert_eq!(
        project.call("GET", absent, []).text,
        "t/GPU/test_a.py::TestA::test_lost\n"
    );
}
