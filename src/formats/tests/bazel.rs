//! Bazel's test logs and build events.

use std::os::unix::fs::symlink;

use super::support::*;

const TREE: [&str; 14] = [
    "//demo:fail_test::(whole suite): error",
    "//demo:flaky_test::(whole suite): passed, flaky",
    "//demo:gtest_crash_test::(whole suite): error, crash",
    "//demo:gtest_sharded_test::Basic::Off: skipped, disabled",
    "//demo:gtest_sharded_test::Basic::Pass: passed",
    "//demo:gtest_sharded_test::Sizes/Value::Even/0: passed",
    "//demo:gtest_sharded_test::Sizes/Value::Even/1: failed",
    "//demo:gtest_sharded_test::Sizes/Value::Even/2: passed",
    "//demo:gtest_test::Basic::Off: skipped, disabled",
    "//demo:gtest_test::Basic::Pass: passed",
    "//demo:gtest_test::Basic::Skip: skipped",
    "//demo:gtest_test::Basic::TwoFailures: failed",
    "//demo:pass_test::(whole suite): passed",
    "//demo:timeout_test::(whole suite): error, timeout",
];

fn tree() -> Vec<File> {
    fixtures_in("runners/bazel/testlogs")
}

fn test_log(label: &str, output: &str) -> String {
    format!("exec less\nExecuting tests from {label}\n-----\n{output}")
}

#[test]
fn a_tree_reads_the_same_however_it_is_named_and_packed() {
    for prefix in [
        "bazel-testlogs/",
        "out/k8-opt/testlogs/",
        "",
        "artifacts/logs/",
    ] {
        let files = under(prefix, &tree());
        assert_eq!(read(&files).tests(), TREE, "{prefix}");
        for packed in [
            file("", gzip(&tar(&files))),
            file("a.zip", zip(&files)),
            file("bazel-testlogs.tar", tar(&files)),
        ] {
            assert_eq!(
                read(std::slice::from_ref(&packed)).tests(),
                TREE,
                "{prefix} in {}",
                packed.0
            );
        }
    }
}

#[test]
fn the_link_that_bazel_leaves_is_followed() {
    let workspace = tempfile::tempdir().unwrap();
    let link = workspace.path().join("bazel-testlogs");
    symlink(fixture_path("runners/bazel/testlogs"), &link).unwrap();
    symlink(workspace.path(), workspace.path().join("bazel-workspace")).unwrap();
    assert_eq!(read_path(&link).tests(), TREE);
    assert_eq!(read_path(workspace.path()).tests(), TREE);
    assert_eq!(
        read_path(&link.join("demo/gtest_test/test.xml")).tests(),
        TREE[8..12]
    );
}

#[test]
fn a_link_packed_without_its_tree_makes_the_run_incomplete() {
    let mut archive = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Symlink);
    header.set_size(0);
    archive
        .append_link(&mut header, "bazel-testlogs", "/cache/testlogs")
        .unwrap();
    let run = read(&[
        file("a.tar", archive.into_inner().unwrap()),
        fixture("bazel/build-events.json"),
    ]);
    assert_says(&run.missing(), "only a link");
}

#[test]
fn events_add_only_the_targets_without_cases() {
    let run = read(&[tree(), vec![fixture("bazel/build-events.json")]].concat());
    assert_eq!(run.tests().len(), TREE.len() + 1);
    assert_eq!(
        run.tests()[0],
        "//demo:broken_test::(whole suite): error, failed build"
    );
}

#[test]
fn events_tell_where_a_nameless_tree_begins() {
    let report = file(
        "logs/demo/gtest_test/test.xml",
        fixture_text("bazel/testlogs/demo/gtest_test/test.xml"),
    );
    let mut tests = read(&[report, fixture("bazel/build-events.json")]).tests();
    tests.retain(|test| test.contains("demo:gtest_test") || test.contains("Basic"));
    assert_eq!(tests, TREE[8..12]);
}

#[test]
fn a_test_log_names_the_tests_of_a_target_that_crashed() {
    let log = test_log("//demo:gtest_crash_test", &fixture_text("gtest/crash.log"));
    let run = read(&[tree(), vec![file("demo/gtest_crash_test/test.log", log)]].concat());
    let want = ["Before: passed", "Dies: failed, crash", "Fails: failed"];
    assert_eq!(
        run.tests()[2..5],
        want.map(|test| format!("//demo:gtest_crash_test::XCrash::{test}"))
    );
    assert_eq!(
        (run.tests().len(), run.missing()),
        (TREE.len() + 2, String::new())
    );
}

#[test]
fn targets_in_one_log_are_never_merged() {
    let failed = "[ RUN      ] A.b\n[  FAILED  ] A.b (1 ms)\n";
    let passed = "[ RUN      ] A.b\n[       OK ] A.b (1 ms)\n";
    let heading = |label| format!("==================== Test output for {label}:\n");
    let logs = [
        test_log("//p:x", failed) + &test_log("//p:y", passed),
        heading("//p:x") + failed + &heading("//p:y") + passed,
    ];
    for log in logs {
        assert_eq!(
            read_text("all.log", &log).tests(),
            ["//p:x::A::b: failed", "//p:y::A::b: passed"]
        );
    }
}

#[test]
fn events_of_an_unfinished_build_are_incomplete() {
    let events = fixture_text("bazel/build-events.json");
    let half: Vec<_> = events.lines().take(events.lines().count() / 2).collect();
    assert_says(
        &read_text("events.json", &half.join("\n")).missing(),
        "never finished",
    );
}

#[test]
fn a_refusal_never_quotes_an_event() {
    let refusal = refusal(&[file(
        "events.json",
        r#"{"id": {"started": {}}, "completed": "TOKEN=hunter2"}"#,
    )]);
    assert_eq!(
        refusal,
        "events.json has an event of an unknown shape at line 1"
    );
}

#[test]
fn a_target_that_was_aborted_unexpectedly_makes_the_run_incomplete() {
    for (reason, is_lost) in [
        ("OUT_OF_MEMORY", true),
        ("INTERNAL", true),
        ("SKIPPED", false),
    ] {
        let events = r#"{"id":{"started":{}},"started":{}}
            {"id":{"testSummary":{"label":"//a:ok"}},"testSummary":{"overallStatus":"PASSED"}}
            {"id":{"testSummary":{"label":"//a:t"}},"aborted":{"reason":"REASON"}}
            {"id":{"buildFinished":{}},"finished":{}}"#;
        let missing = read_text("events.json", &events.replace("REASON", reason)).missing();
        assert_eq!(missing.contains("Bazel stopped"), is_lost, "{reason}");
    }
}

#[test]
fn a_targets_absent_shard_makes_the_run_incomplete() {
    let mut files = under("bazel-testlogs/", &tree());
    assert_eq!(read(&files).missing(), "");
    files.retain(|(name, _)| !name.contains("shard_2_of_2"));
    assert_says(
        &read(&files).missing(),
        "shard 2/2 of //demo:gtest_sharded_test (default) has not arrived",
    );
}
