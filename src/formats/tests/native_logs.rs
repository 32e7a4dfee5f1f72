//! googletest's output, alone and inside CTest's or Bazel's, and the passes that are none.

use super::support::*;

/// Returns googletest's two lines for one test.
fn test(name: &str, marker: &str) -> String {
    format!("[ RUN      ] {name}\n[{marker}] {name} (1 ms)\n")
}

fn passes(name: &str) -> String {
    test(name, "       OK ")
}

fn fails(name: &str) -> String {
    test(name, "  FAILED  ")
}

fn start(tests: usize) -> String {
    format!("[==========] Running {tests} tests from 1 test suite.\n")
}

fn end(tests: usize) -> String {
    format!("[==========] {tests} tests from 1 test suite ran. (9 ms total)\n")
}

/// Returns the whole output of a googletest program.
fn program(tests: &[String]) -> String {
    start(tests.len()) + &tests.concat() + &end(tests.len())
}

fn googletest_xml(class: &str, names: &[&str]) -> String {
    let entry = |name| {
        format!(r#"<testcase classname="{class}" name="{name}" status="run" result="completed"/>"#)
    };
    let entries: String = names.iter().map(entry).collect();
    let suite = format!(r#"<testsuite name="{class}">{entries}</testsuite>"#);
    format!(r#"<testsuites name="AllTests">{suite}</testsuites>"#)
}

/// A `ctest -V` log of one test.
fn ctest(number: u32, name: &str, arguments: &str, output: &str, verdict: &str) -> String {
    let output: String = output
        .lines()
        .map(|line| format!("{number}: {line}\n"))
        .collect();
    let failed = u32::from(!verdict.contains("Passed") && !verdict.contains("Skipped"));
    format!(
        "Test project /b\n    Start {number}: {name}\n\
         {number}: Test command: /b/t {arguments}\n{output}\
         1/1 Test #{number}: {name} ....{verdict}    0.50 sec\n\
         {}% tests passed, {failed} tests failed out of 1\n",
        100 - 100 * failed
    )
}

fn ctest_xml(name: &str, status: &str, output: &str) -> String {
    let out = format!("<system-out>{output}</system-out>");
    let attributes = format!(r#"name="{name}" classname="{name}" time="0.501" status="{status}""#);
    junit(&format!("<testcase {attributes}>{out}</testcase>"))
}

#[test]
fn a_verbose_ctest_log_gives_googletests_cases() {
    let log = fixture("ctest/programs/verbose-j4.log");
    let run = read(std::slice::from_ref(&log));
    let reports = fixtures_in("runners/ctest/programs/reports");
    let in_xml = read(&reports).tests();
    let mut rest = run.tests();
    assert!(
        in_xml
            .iter()
            .all(|test| rest.contains(test) || rest.contains(&format!("{test}, flaky"))),
        "{rest:?}"
    );
    rest.retain(|test| !in_xml.contains(test));
    let want = [
        "Crash::Before: passed",
        "Crash::Dies: failed, crash",
        "Flaky::Once: passed, flaky",
        "Hang::Before: passed",
        "Hang::Waits: failed, timeout",
        "Mode::Fast: failed",
        "leak: failed",
        "nothing: skipped",
        "script: passed",
    ];
    assert_eq!(
        (rest, run.missing()),
        (want.map(String::from).to_vec(), String::new())
    );
    assert_eq!(run.message("Huge"), "needs 32 GiB");
    assert_says(&run.warnings(), "leak failed outside its test cases");
    assert_eq!(read(&[reports, vec![log]].concat()).tests(), run.tests());
}

#[test]
fn beside_ctests_own_xml_a_verbose_log_gives_programs() {
    let run = read(&[
        fixture("ctest/programs/verbose-j4.log"),
        fixture("ctest/programs/ctest.junit.xml"),
    ]);
    assert_eq!(run.counts(), "3 passed (1 flaky), 6 failed, 1 skipped");
    assert_eq!((run.facts(), run.warnings()), (Vec::new(), String::new()));
}

#[test]
fn a_ctest_test_of_one_case_keeps_its_name() {
    let discovered = r#""--gtest_filter=A/0.b" "--gtest_also_run_disabled_tests""#;
    for (name, arguments) in [
        ("A.b<int>", discovered),
        ("gpu.A/0.b", r#""--gtest_filter=A/0.b""#),
    ] {
        let log = ctest(
            1,
            name,
            arguments,
            &program(&[passes("A/0.b")]),
            "   Passed",
        );
        assert_eq!(
            read_text("a.log", &log).tests(),
            [format!("{name}: passed")]
        );
    }
}

#[test]
fn a_program_that_dies_between_cases_takes_the_blame() {
    let run = read_text(
        "a.log",
        &ctest(
            1,
            "t",
            "",
            &(start(2) + &fails("A.b")),
            "***Exception: SegFault",
        ),
    );
    assert_eq!(
        (run.tests().join(" "), run.missing()),
        ("A::b: failed t: failed, crash".into(), String::new())
    );
}

#[test]
fn ctest_names_are_the_same_in_every_run() {
    let log = |tests: [(u32, &str, &str); 2]| {
        let line = |(n, address, verdict)| {
            format!("1/2 Test #{n}: A/B.c/{address} ....{verdict}  0.1 sec\n")
        };
        read_text("a.log", &tests.map(line).concat()).tests()
    };
    let want = ["A/B.c/0x… #2: failed", "A/B.c/0x…: passed"];
    assert_eq!(
        log([
            (1, "0x55d0c8a1e2b0", "   Passed"),
            (2, "0x55d0c8a1e310", "***Failed")
        ]),
        want
    );
    assert_eq!(
        log([
            (2, "0x5612f03b72c0", "***Failed"),
            (1, "0x5612f03b7320", "   Passed")
        ]),
        want
    );
    let repeated = "Start 1: a (run 1/2)\n1/1 Test #1: a ....Exit code 0xc0000409\n\
                    ***Exception:  0.5 sec\n\
                    Start 1: a (run 2/2)\n    Test #1: a ....   Passed  0.5 sec\n";
    let run = read_text("a.log", repeated);
    assert_eq!(
        (run.tests(), run.missing()),
        (vec!["a: passed, flaky".into()], String::new())
    );
}

#[test]
fn a_pass_that_tested_nothing_is_a_skip() {
    let nothing = program(&[]) + "[  PASSED  ] 0 tests.\n";
    let table = [
        (
            "Skipping test. Reason: one device\nHIP_SKIP_THIS_TEST\ntest cases: 1 | 1 passed",
            "skipped",
        ),
        (
            "HIP_SKIP_THIS_TEST\nAll tests passed (9 assertions in 4 test cases)",
            "passed",
        ),
        ("No test cases matched 'x'\nNo tests ran", "skipped"),
        (&nothing, "skipped"),
        (&format!("{nothing}[  PASSED  ] 3 tests."), "passed"),
    ];
    for (output, want) in table {
        let plain_log = file("a.log", ctest(1, "t", "", "", "   Passed"));
        let xml = file("a.xml", ctest_xml("t", "run", output));
        let verbose_log = file("a.log", ctest(1, "t", "", output, "   Passed"));
        for files in [vec![xml.clone()], vec![xml, plain_log], vec![verbose_log]] {
            assert_eq!(read(&files).tests(), [format!("t: {want}")], "{output}");
        }
    }
    let catch2 = r#"<testsuite name="b" hostname="tbd"><testcase classname="b.global" name="t">
        <system-out>one device&#10;HIP_SKIP_THIS_TEST</system-out></testcase></testsuite>"#;
    assert_eq!(read_text("a.xml", catch2).message("t"), "one device");
}

#[test]
fn a_test_that_prints_its_own_skip_is_skipped() {
    let table = [
        ("[  SKIPPED ] one queue only", "skipped"),
        ("[     SKIP ] one queue only", "skipped"),
        ("[  SKIPPED ] A.b", "skipped"),
        ("HIP_SKIP_THIS_TEST", "skipped"),
        ("3 packets skipped", "passed"),
    ];
    for (output, want) in table {
        let log = format!(
            "[ RUN      ] A.b\n{output}\n[       OK ] A.b (1 ms)\n{}",
            passes("A.c")
        );
        assert_eq!(
            read_text("a.log", &log).tests(),
            [format!("A::b: {want}"), "A::c: passed".into()],
            "{output}"
        );
    }
}

#[test]
fn a_failure_on_one_rank_counts_however_the_ranks_interleave() {
    let ranks = [fails("A.b"), passes("A.b")]
        .map(|middle| program(&[passes("A.a"), middle, passes("A.c")]));
    for (first, second) in [(&ranks[0], &ranks[1]), (&ranks[1], &ranks[0])] {
        let (first, second) = (
            Vec::from_iter(first.lines()),
            Vec::from_iter(second.lines()),
        );
        for lead in 0..first.len() - 1 {
            let lines = first[..lead]
                .iter()
                .chain(itertools::interleave(&first[lead..], &second));
            let run = read_text("a.log", &itertools::join(lines, "\n"));
            assert_eq!(
                run.tests(),
                ["A::a: passed", "A::b: failed", "A::c: passed"],
                "{lead}"
            );
            assert_eq!(
                (run.facts(), run.missing()),
                (Vec::new(), String::new()),
                "{lead}"
            );
        }
    }
    let tagged = |rank: usize| {
        ranks[rank]
            .lines()
            .map(|line| format!("[1,{rank}]<stdout>:{line}\n"))
            .collect()
    };
    assert_eq!(
        read_text("a.log", &[0, 1].map::<_, String>(tagged).concat()).counts(),
        "2 passed, 1 failed"
    );
}

#[test]
fn a_program_that_is_run_again_after_a_crash_is_flaky() {
    let log = start(2)
        + &passes("A.a")
        + "[ RUN      ] A.b\n"
        + &program(&[passes("A.a"), passes("A.b")]);
    let run = read_text("a.log", &log);
    assert_eq!(
        (run.counts(), run.missing()),
        ("2 passed (1 flaky)".into(), String::new())
    );
}

#[test]
fn unnamed_passes_need_the_same_programs_report() {
    let list = "[  PASSED  ] 2 tests.\n[  FAILED  ] 1 test, listed below:\n[  FAILED  ] A.c\n";
    let quiet = start(3) + "[----------] 3 tests from A\n" + &end(3) + list;
    for log in [ctest(1, "t", "", &quiet, "***Failed"), quiet] {
        let run = read_text("a.log", &log);
        assert_eq!(run.tests(), ["A::c: failed"]);
        assert_says(&run.missing(), "--gtest_output=xml");
        let beside = |class| {
            read(&[
                file("a.log", &log),
                file("a.xml", googletest_xml(class, &["a", "b", "c"])),
            ])
        };
        assert_eq!(
            [
                beside("A").missing().is_empty(),
                beside("B").missing().is_empty()
            ],
            [true, false]
        );
    }
}

#[test]
fn a_failure_outside_the_tests_is_named() {
    let log =
        program(&[passes("A.a")]) + "[  PASSED  ] 1 test.\n[  FAILED  ] 0 tests, listed below:\n";
    assert_says(&read_text("a.log", &log).warnings(), "outside its tests");
}

#[test]
fn a_crash_without_a_suite_explains_only_its_own_class() {
    let log = [fixture("gtest/crash.log")];
    let class = |run: Run| run.results.facts()[0].1.class.clone();
    assert_eq!(
        [class(read(&log)), class(read_as("blas", &log))],
        [Some("XCrash".into()), None]
    );
}

#[test]
fn bazels_console_gives_each_target() {
    let run = read(&[fixture("bazel/console.log")]);
    assert_eq!(
        (run.counts(), run.missing()),
        (
            "3 passed (1 flaky), 3 failed, 1 error, 1 skipped".into(),
            String::new()
        )
    );
    assert_says(
        &read(&[fixture("bazel/console-terse.log")]).missing(),
        "--test_summary=short",
    );
    let log = fixture_text("bazel/console.log");
    assert_says(
        &read_text("a.log", &log[..log.find("//gpu:fusion_test").unwrap()]).missing(),
        "is truncated",
    );
    let configs = "//a:t (k8-opt)  FAILED in 1.0s\n//a:t (k8-dbg)  (cached) PASSED in 1.0s\n\
                   Executed 1 out of 2 tests: x";
    assert_eq!(
        read_text("a.log", configs).tests(),
        ["//a:t::(whole suite): failed"]
    );
}

#[test]
fn bazels_console_gives_cases_only_if_it_shows_those_of_passing_targets_too() {
    let shown = |label, output| {
        format!(
            "{:=<20} Test output for {label}:\n{}{:=<80}\n",
            "",
            program(&[output]),
            ""
        )
    };
    let summary = "//p:x   FAILED in 1.0s\n//p:y   PASSED in 1.0s\n\
                   Executed 2 out of 2 tests: 1 test passes.\n";
    let errors = shown("//p:x", fails("A.b")) + summary;
    assert_eq!(
        read_text("a.log", &errors).tests(),
        [
            "//p:x::(whole suite): failed",
            "//p:y::(whole suite): passed"
        ]
    );
    let all = shown("//p:y", passes("A.b")) + &errors;
    assert_eq!(
        read_text("a.log", &all).tests(),
        ["//p:x::A::b: failed", "//p:y::A::b: passed"]
    );
}

#[test]
fn a_bazel_tree_is_checked_against_its_build() {
    let report = |folder| {
        file(
            &format!("bazel-testlogs/p/{folder}/test.xml"),
            googletest_xml("A", &["a"]),
        )
    };
    let tree = ["broken/shard_1_of_2", "leaks", "old", "other_gpu"].map(report);
    let console = "//p:broken  FAILED TO BUILD\n//p:leaks  FAILED in 1.0s\n\
                   //p:other_gpu  SKIPPED\nExecuted 1 out of 3 tests: x";
    let events = concat!(
        r#"{"id":{"testSummary":{"label":"//p:broken"}},"#,
        r#""testSummary":{"overallStatus":"FAILED_TO_BUILD"}}
        {"id":{"testSummary":{"label":"//p:leaks"}},"testSummary":{"overallStatus":"FAILED"}}
        {"id":{"targetCompleted":{"label":"//p:other_gpu"}},"aborted":{"reason":"SKIPPED"}}"#
    );
    for build in [console, events] {
        let run = read(&[&tree[..], &[file("build", build)]].concat());
        assert_eq!(
            (
                run.summary.counts().passed,
                run.summary.counts().error,
                run.missing()
            ),
            (2, 1, String::new())
        );
        for words in [
            "//p:broken, //p:other_gpu: did not",
            "//p:leaks: failed",
            "//p:old: counted",
        ] {
            assert_says(&run.warnings(), words);
        }
    }
}

#[test]
fn a_folders_name_alone_does_not_make_a_bazel_tree() {
    let tests = |folders: [&str; 2]| {
        let report = |folder| {
            file(
                &format!("ci/rocm_testlogs/{folder}/test.xml"),
                googletest_xml("A", &["a"]),
            )
        };
        read(&folders.map(report)).tests()
    };
    assert_eq!(tests(["blas", "fft"]), ["A::a: passed"]);
    assert_eq!(
        tests(["p/blas", "p/fft"]),
        ["//p:blas::A::a: passed", "//p:fft::A::a: passed"]
    );
}

#[test]
fn another_shard_or_number_is_other_work_and_no_retry() {
    let shard = |index, status| {
        ctest_xml(
            "t",
            status,
            &format!("Note: This is test shard {index} of 2."),
        )
    };
    let numbered = |number, verdict| ctest(number, "t", "", "", verdict);
    let table = [
        ([shard(1, "fail"), shard(2, "run")], "failed"),
        ([shard(1, "fail"), shard(1, "run")], "failed"),
        (
            [numbered(1, "***Failed"), numbered(4, "   Passed")],
            "failed",
        ),
        (
            [numbered(1, "***Failed"), numbered(1, "   Passed")],
            "failed",
        ),
    ];
    for ([first, second], want) in table {
        assert_eq!(
            read(&[file("1", first), file("2", second)]).tests(),
            [format!("t: {want}")]
        );
    }
}

#[test]
fn a_tree_completes_a_terse_summary_but_not_a_build_that_stopped() {
    let tree = ["a", "b"].map(|target| {
        file(
            &format!("bazel-testlogs/p/{target}/test.xml"),
            googletest_xml("A", &["a"]),
        )
    });
    let missing = |rest| {
        let log = format!(
            "//p:c  FAILED TO BUILD\nExecuted 0 out of 3 tests: 1 fails to build and 2 {rest}."
        );
        read(&[&tree[..], &[file("a.log", log)]].concat()).missing()
    };
    assert_eq!(missing("tests pass"), "");
    assert_says(&missing("were skipped"), "--keep_going");
}
