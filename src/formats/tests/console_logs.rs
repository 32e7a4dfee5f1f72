//! CTest's and googletest's console output.

use super::support::*;

#[test]
fn ctest_is_not_misled_by_names_or_by_what_tests_print() {
    let want = [
        "Unit_hip - vector<int, 3> #2: x: failed",
        "a.b.c: passed",
        "dots...: passed",
        "gtest: failed",
        "has Passed word: failed",
        "killed: failed, crash",
        "last: passed",
        "nested: failed",
        "regex: failed",
        "stars***Failed: passed",
    ];
    for path in ["ctest/odd-names.log", "ctest/odd-names-verbose.log"] {
        let run = read(&[fixture(path)]);
        assert_eq!(run.tests(), want, "{path}");
        assert_eq!(
            (run.missing(), run.warnings()),
            (String::new(), String::new()),
            "{path}"
        );
        assert_eq!(
            run.message("Unit_hip - vector<int, 3> #2: x"),
            "no newline",
            "{path}"
        );
        assert!(
            run.summary.wall_millis.unwrap() < 9000,
            "{path} took the inner run's time"
        );
    }
}

#[test]
fn what_ci_adds_to_each_line_changes_nothing() {
    let frames = [
        ("2026-01-05T06:00:00.1234567Z ", ""),
        ("[2026-01-05T06:00:00.123Z] ", ""),
        ("06:00:00 ", ""),
        ("Jan 05 06:00:00 ", ""),
        ("test\tRun tests\t2026-01-05T06:00:00.1234567Z ", ""),
        ("2026-01-05T06:00:00.123456Z 01O ", ""),
        ("#12 3.456 ", ""),
        ("\x1b_bk;t=1767592800000\x07", ""),
        ("\x1b[0;32m", "\x1b[0m"),
    ];
    for path in [
        "ctest/outcomes-3.25.log",
        "ctest/odd-names-verbose.log",
        "gtest/outcomes-new.log",
    ] {
        for (before, after) in frames {
            let log: String = fixture_text(path)
                .lines()
                .map(|line| format!("{before}{line}{after}\n"))
                .collect();
            assert_eq!(
                read_text("a.log", &log).tests(),
                read(&[fixture(path)]).tests(),
                "{path}, {before:?}"
            );
        }
    }
}

#[test]
fn results_may_follow_any_build_output() {
    let log = fixture_text("ctest/blocked-4.4.log");
    for start in [
        "<command-line>: warning: x\n",
        "{\"level\": \"info\"}\n",
        "[1/9] Building\n",
    ] {
        let run = read_text("a.log", &(start.repeat(1000) + &log));
        assert_eq!(run.counts(), "0 passed, 1 failed, 2 error", "{start}");
    }
}

#[test]
fn a_ctest_log_cut_before_its_last_verdict_is_never_complete() {
    let log = fixture_text("ctest/sleeps-j4.log");
    let whole = read_text("a.log", &log).tests();
    let first = log.find("Start").unwrap();
    let last = log.rfind(" sec\n\n").unwrap();
    let last = log[..last].rfind("8/8").unwrap();
    for length in (first + 12..last + 50).step_by(7) {
        let run = read_text("a.log", &log[..length]);
        assert_says(&run.missing(), "is truncated");
        assert!(
            run.tests().iter().all(|test| whole.contains(test)),
            "{:?}",
            run.tests()
        );
    }
}

#[test]
fn ctest_verdicts_that_the_log_does_not_show_make_it_incomplete() {
    let log = "Test project /b\n1/2 Test #1: a\r2/2 Test #2: b ...***Failed  0.1 sec\n\
               50% tests passed, 1 tests failed out of 2";
    assert_says(
        &read_text("a.log", log).missing(),
        "CTest counted 2 tests, and the file names 1",
    );
}

#[test]
fn a_repeated_test_fails_if_any_round_did() {
    let run = read(&[fixture("ctest/repeat-until-fail.log")]);
    assert_eq!(run.tests(), ["a.b.c: passed", "regex: failed"]);
    assert_eq!(run.missing(), "");
    let want = [
        "XRepeat::FailsFirstTime: failed",
        "XRepeat::FailsLastTime: failed",
        "XRepeat::Steady: passed",
    ];
    assert_eq!(read(&[fixture("gtest/repeat.log")]).tests(), want);
}

#[test]
fn ctest_invocations_in_one_log_are_all_read() {
    let run = read_text(
        "a.log",
        &(fixture_text("ctest/blocked-4.4.log") + &fixture_text("ctest/sleeps-j4.log")),
    );
    assert_eq!(
        (run.counts(), run.missing()),
        ("7 passed, 2 failed, 2 error".into(), String::new())
    );
}

#[test]
fn googletest_run_outside_ctest_is_not_dropped_silently() {
    let run = read_text(
        "a.log",
        &(fixture_text("ctest/sleeps-j4.log") + &fixture_text("gtest/outcomes.log")),
    );
    assert_says(&run.warnings(), "outside CTest");
}

#[test]
fn googletest_verdicts_are_found_among_other_output() {
    let table = [
        ("no newline[       OK ] A.b (1 ms)", "passed"),
        ("[       OK ] A.b (1 ms)I0105 a thread logs", "passed"),
        ("[       OK ] A.b", "passed"),
        (
            "[  FAILED  ] A.b, where GetParam() = (1, 2) (1 ms)",
            "failed",
        ),
        (
            "[ RUN      ] A.b\n[       OK ] A.b (1 ms)\n[       OK ] A.b (1 ms)",
            "passed",
        ),
        (
            "[ RUN      ] A.b\n[  FAILED  ] A.b (1 ms)\n[       OK ] A.b (1 ms)",
            "failed",
        ),
        ("[       OK ] Inner.test (1 ms)", "failed, crash"),
        (
            "-- Test timed out at 2026-01-05 06:00:00 UTC --",
            "failed, timeout",
        ),
    ];
    for (output, want) in table {
        let run = read_text("a.log", &format!("[ RUN      ] A.b\n{output}\n"));
        assert_eq!(run.tests(), [format!("A::b: {want}")], "{output}");
    }
}

#[test]
fn a_googletest_log_that_ends_between_tests_is_incomplete() {
    let log = fixture_text("gtest/crash.log");
    assert_says(
        &read_text("a.log", &log[..log.rfind("[ RUN").unwrap()]).missing(),
        "is truncated",
    );
}

#[test]
fn a_ctest_run_that_a_log_hides_makes_it_incomplete() {
    let failed =
        "Test project /b\n    Start 1: one\n1/1 Test #1: one .......***Failed    0.01 sec\n";
    let summary = "0% tests passed, 1 tests failed out of 1\n";
    let killed_inside = format!("{failed}Test project /inner\n{summary}{failed}{summary}");
    assert_says(&read_text("a.log", &killed_inside).missing(), "never ends");
    let before_pytorch = format!(
        "{failed}{summary}Running test_ops 1/1 ... [2025-01-01 00:00:00]\n\
         test_ops 1/1 was successful\n"
    );
    assert_says(
        &read(&[passing("a.xml"), file("a.log", before_pytorch)]).missing(),
        "also holds a CTest run",
    );
}
