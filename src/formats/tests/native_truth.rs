//! Native runners whose files show a pass where there was none, or hide that tests are missing.

use super::support::*;

fn assert_complete(run: &Run) {
    assert_eq!(run.missing(), "");
}

/// Passed, failed, error, skipped and xfailed.
fn counts(run: &Run) -> [u32; 5] {
    let counts = run.summary.counts();
    [
        counts.passed,
        counts.failed,
        counts.error,
        counts.skipped,
        counts.xfailed,
    ]
}

#[test]
fn real_files_give_their_true_counts() {
    let table = [
        ("ctest/cut-output", [1, 0, 0, 1, 0]),
        ("ggml/joined-backend.csv", [1, 0, 0, 1, 0]),
        ("gtest/listener-skips.log", [2, 0, 0, 3, 0]),
        ("meson/simple", [1, 1, 0, 1, 1]),
        ("meson/simple/testlog.json", [1, 1, 0, 1, 1]),
        ("opencl-cts/basic.json", [2, 1, 0, 1, 0]),
        ("tap/prove-timer.log", [4, 2, 0, 2, 1]),
        ("wgpu/metal.xml", [2, 0, 0, 2, 1]),
    ];
    for (path, want) in table {
        let run = read_path(&fixture_path("runners").join(path));
        assert_eq!(counts(&run), want, "{path}");
        assert_eq!(run.missing() + &run.warnings(), "", "{path}");
    }
}

#[test]
fn an_operation_that_one_backend_lacks_is_skipped() {
    let run = read(&[fixture("ggml/two-backends.csv")]);
    assert_eq!(counts(&run), [0, 0, 0, 3, 0]);
    assert_says(&run.warnings(), "several backends");
}

#[test]
fn the_opencl_cts_passes_a_test_only_in_all_its_modes() {
    let report = |args: &str, status: &str| {
        let results = format!(r#"{{"read": "{status}"}}"#);
        format!(r#"{{"cmd": "/cts/test_images.exe", "args": "{args}", "results": {results}}}"#)
    };
    let run = read(&[
        file("a.json", report("", "fail")),
        file("b.json", report("use_pitches", "pass")),
    ]);
    assert_eq!(run.tests(), ["test_images::read: failed"]);
}

#[test]
fn wgpus_names_are_the_same_on_every_adapter() {
    let both = fixture_text("wgpu/vulkan.xml") + &fixture_text("wgpu/metal.xml");
    let run = read_text("junit.xml", &both);
    assert_eq!(run.tests(), read(&[fixture("wgpu/metal.xml")]).tests());
    assert_eq!(
        run.message("wgpu_gpu::shader::f16_storage"),
        "Unsupported: Features"
    );
    assert_says(&run.warnings(), "several adapters");
}

#[test]
fn doctests_subcases_count_through_their_test() {
    let passing = read(&[fixture("doctest/subcases-pass.xml")]);
    let failing = read(&[fixture("doctest/subcases-fail.xml")]);
    assert_eq!(counts(&passing), [3, 0, 0, 0, 0]);
    assert_eq!(
        failing.tests(),
        [
            "reduce.cpp::reduce: failed",
            "reduce.cpp::scan: passed",
            "reduce.cpp::sort: failed"
        ]
    );
    assert_eq!(
        failing.message("sort"),
        "CHECK( is_sorted ) is NOT correct! values: CHECK( false )"
    );
    assert_complete(&failing);
}

#[test]
fn doctests_warning_is_no_failure_and_its_unwritten_failure_is_noticed() {
    let run = read(&[fixture("doctest/outcomes-2.4.9.xml")]);
    assert!(run.tests().contains(&"d.cpp::warn: passed".to_owned()));
    assert_says(
        &run.missing(),
        "doctest counted 3 failures, and the file names 2",
    );
}

#[test]
fn mesons_json_corrects_its_xml_and_adds_no_test_twice() {
    let run = read(&fixtures_in("runners/meson/outcomes"));
    assert_eq!(
        run.tests(),
        [
            "my.proj.my.proj:tap::1 a: passed",
            "my.proj.my.proj:tap::2 b: xfailed",
            "my.proj.my.proj:tap::3 c: skipped",
            "my.proj.my.proj:tap::4: passed",
            "my.proj.my.proj:tapbad::1 a: passed",
            "my.proj.my.proj:tapbad::2 b: failed",
            "my.proj::gpu - my.proj:xf: xfailed",
            "my.proj::gpu+slow - my.proj:Up Case: passed",
            "my.proj::my.proj:bad: failed",
            "my.proj::my.proj:hard: error",
            "my.proj::my.proj:last: passed",
            "my.proj::my.proj:ok: passed",
            "my.proj::my.proj:segv: failed, crash",
            "my.proj::my.proj:skip: skipped",
            "my.proj::my.proj:slow: failed, timeout",
            "my.proj::my.proj:tapbad: error",
            "my.proj::my.proj:tapskip: skipped",
            "my.proj::my.proj:xp: failed, unexpected pass",
        ]
    );
    assert_complete(&run);
}

#[test]
fn an_old_meson_leaves_the_project_out_of_its_names() {
    let mut files = fixtures_in("runners/meson/simple");
    for (_name, content) in &mut files {
        *content = String::from_utf8_lossy(content)
            .replace("transfer:", "")
            .into_bytes();
    }
    assert_eq!(counts(&read(&files)), [1, 1, 0, 1, 1]);
}

#[test]
fn meson_shows_what_its_xml_alone_does_not() {
    let xml = fixture("meson/simple/testlog.junit.xml");
    let alone = read(std::slice::from_ref(&xml));
    assert_says(&alone.warnings(), "upload testlog.json too");

    let stopped = fixture_text("meson/simple/testlog.txt").replace("/4 =", "/9 =");
    let run = read(&[xml, file("testlog.txt", stopped)]);
    assert_says(&run.missing(), "Meson stopped after 4 of 9 tests");
}

#[test]
fn old_reports_of_bazels_unnamed_failed_builds_are_no_passes() {
    let run = read(&fixtures_in("runners/bazel/unnamed-build-failures"));
    assert_eq!(counts(&run), [2, 0, 5, 0, 0]);
    assert_says(&run.missing(), "only five targets that fail to build");
}

#[test]
fn googletests_fail_fast_makes_a_run_incomplete() {
    for ending in ["xml", "json", "log"] {
        let run = read(&[fixture(&format!("gtest/fail-fast.{ending}"))]);
        assert_says(&run.missing(), "--gtest_fail_fast");
    }
}

#[test]
fn skips_that_googletest_only_counts_make_a_run_incomplete() {
    let listener = fixture_text("gtest/listener-skips.log").replace("Skipped test due to too", "");
    assert_says(
        &read_text("a.log", &listener).missing(),
        "names only 2 of the 3 skips",
    );

    let brief = "[  FAILED  ] A.a (0 ms)\n\
                 [==========] 6 tests from 1 test suite ran. (0 ms total)\n\
                 [  PASSED  ] 0 tests.\n\
                 [  SKIPPED ] 5 tests.\n";
    assert_says(
        &read_text("a.log", brief).missing(),
        "googletest counted 6 tests, and the file names 1",
    );
}

#[test]
fn a_verdict_that_windows_breaks_in_two_is_a_crash() {
    let broken = [
        "Exit code 0xc0000409\n***Exception:   0.52 sec",
        "***Exception: Exit code 0xc0000135\n  0.52 sec",
        "***Exception: Exit code 0xc0000135\n\n  0.52 sec",
        "Exit code 0xc0000409\nother output\n***Exception:   0.52 sec",
    ];
    for verdict in broken {
        let log = format!(
            "Test project C:/b\n    Start 1: a\n1/1 Test #1: a .....{verdict}\n\
             0% tests passed, 1 tests failed out of 1\n"
        );
        for prefix in ["", "2026-01-05T06:00:00.1234567Z "] {
            let lines = log.lines().flat_map(|line| [prefix, line, "\r\n"]);
            let run = read_text("a.log", &lines.collect::<String>());
            assert_eq!(run.tests(), ["a: failed, crash"], "{verdict}");
            assert_complete(&run);
        }
    }
}

#[test]
fn ctests_summary_is_checked() {
    let log = "Test project /b\n\
               1/2 Test #1: a .....   Passed    0.10 sec\n\
               2/2 Test #2: b .....***Not Run (Disabled)   0.00 sec\n";
    let whole = format!("{log}100% tests passed, 0 tests failed out of 1\n");
    assert_complete(&read_text("a.log", &whole));

    let disagreeing = format!("{log}0% tests passed, 1 tests failed out of 1\n");
    assert_says(
        &read_text("a.log", &disagreeing).missing(),
        "CTest counted 1 failure, and the file names 0",
    );
}

#[test]
fn a_pass_in_one_ctest_folder_is_no_retry_of_another_folders_test() {
    let report = |path: &str, status: &str| {
        let test = format!(r#"<Test Status="{status}"><Name>a</Name><Path>{path}</Path></Test>"#);
        format!("<Site><Testing>{test}</Testing></Site>")
    };
    let run = read(&[
        file("1/Test.xml", report("./cpu", "passed")),
        file("2/Test.xml", report("./gpu", "failed")),
    ]);
    assert_eq!(run.tests(), ["a: failed"]);
}

#[test]
fn ctests_xml_corrects_its_log_whatever_other_xml_has_the_same_name() {
    let xml = |time: &str, output: &str| {
        let attributes = format!(r#"name="a" classname="a" time="{time}" status="run""#);
        junit(&format!(
            "<testcase {attributes}><system-out>{output}</system-out></testcase>"
        ))
    };
    let log = "Test project /b\n1/1 Test #1: a .....   Passed    0.50 sec\n";
    let mut files = [
        file("1.xml", xml("0.5", "HIP_SKIP_THIS_TEST")),
        file("2.xml", xml("9", "HIP_SKIP_THIS_TEST")),
        file("ctest.log", log),
    ];
    assert_eq!(read(&files).tests(), ["a: skipped"]);
    files.reverse();
    assert_eq!(read(&files).tests(), ["a: skipped"]);
}

#[test]
fn a_ctest_name_loses_both_kinds_of_address() {
    let name = "All/Pool.Frees/0x55d0c8a1e2b0 at 0x7f3a5c0012d0";
    let log = format!("Test project /b\n1/1 Test #1: {name} .....   Passed    0.10 sec\n");
    assert_eq!(
        read_text("a.log", &log).tests(),
        ["All/Pool.Frees/0x… at 0x…: passed"]
    );
}

#[test]
fn reports_that_lost_an_entry_are_incomplete() {
    let table = [
        ("gtest/outcomes.json", "\"tests\": 14", "\"tests\": 15"),
        (
            "ctest/outcomes-4.4.Test.xml",
            "<TestList>",
            "<TestList><Test>./a</Test>",
        ),
        ("piglit/results.json", "\"notrun\": 0", "\"notrun\": 1"),
        ("tap/prove-timer.log", "Tests=8", "Tests=9"),
    ];
    for (path, count, higher_count) in table {
        let text = fixture_text(path).replace(count, higher_count);
        assert_says(&read_text(path, &text).missing(), "disagrees with");
    }
}
