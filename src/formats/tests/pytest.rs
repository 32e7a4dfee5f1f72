//! pytest's console output and its plugins' reports, against the XML of the same run.

use super::support::*;

fn output(name: &str) -> File {
    fixture(&format!("pytest-output/{name}"))
}

fn log(name: &str) -> String {
    fixture_text(&format!("pytest-output/{name}.log"))
}

/// Returns the run's tests without their causes, which some verbosities do not show.
fn statuses(run: &Run) -> Vec<String> {
    run.tests()
        .iter()
        .map(|test| test.split(", ").next().unwrap().to_owned())
        .collect()
}

fn session(lines: &str, totals: &str) -> String {
    format!("=== test session starts ===\n{lines}\n=== {totals} in 0.10s ===\n")
}

#[test]
fn every_format_of_a_run_gives_what_its_xml_gives() {
    let table: [(&str, &[&str]); 3] = [
        (
            "odd.xml",
            &["odd.log", "odd.json", "odd-xdist.log", "odd-xdist.jsonl"],
        ),
        ("broken.xml", &["broken.json", "broken.jsonl"]),
        (
            "crash-xdist.xml",
            &["crash-xdist.log", "crash-xdist.json", "crash-xdist.jsonl"],
        ),
    ];
    for (xml, others) in table {
        let want = read(&[output(xml)]);
        for name in others {
            for run in [read(&[output(name)]), read(&[output(name), output(xml)])] {
                assert_eq!(
                    (run.tests(), run.facts()),
                    (want.tests(), want.facts()),
                    "{name}"
                );
                assert_eq!(
                    (run.missing(), run.warnings()),
                    (String::new(), String::new()),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn reports_read_the_same_without_their_usual_spacing() {
    for name in ["odd.json", "odd-xdist.jsonl"] {
        let (usual, text) = (
            read(&[output(name)]),
            String::from_utf8(output(name).1).unwrap(),
        );
        let run = read_text(name, &text.replace("\": ", "\":"));
        assert_eq!(
            (run.tests(), run.summary),
            (usual.tests(), usual.summary),
            "{name}"
        );
    }
}

#[test]
fn every_verbosity_that_names_passes_gives_the_same_statuses() {
    for name in ["odd-vv-colour.log", "odd-live.log", "odd-summary.log"] {
        let run = read(&[output(name)]);
        assert_eq!(
            (statuses(&run), run.missing()),
            (statuses(&read(&[output("odd.xml")])), String::new()),
            "{name}"
        );
    }
}

#[test]
fn messages_are_those_of_the_xml() {
    let xml = read(&[output("odd.xml")]);
    for (name, test) in [
        ("odd.log", "test_both"),
        ("odd.log", "test_setup"),
        ("odd.json", "test_teardown"),
    ]
    .into_iter()
    .chain(
        [
            "odd-vv-colour.log",
            "odd-summary.log",
            "odd.json",
            "odd-xdist.jsonl",
        ]
        .map(|name| (name, "test_skip")),
    ) {
        assert_eq!(
            read(&[output(name)]).message(test),
            xml.message(test),
            "{name}"
        );
    }
    assert_says(
        read(&[output("broken.log")]).message("broken.test_import"),
        "No module named",
    );
}

#[test]
fn unnamed_passes_need_the_report_of_the_same_run() {
    let whole = read(&[output("odd.xml")]);
    let many: String = (0..99)
        .map(|n| format!(r#"<testcase classname="m" name="t{n}"/>"#))
        .collect();
    for name in ["odd-default.log", "odd-q.log", "odd-qq.log"] {
        let alone = read(&[output(name)]);
        assert_eq!(alone.counts(), "0 passed, 9 failed, 2 error", "{name}");
        assert_says(&alone.missing(), "with -v");
        assert_says(
            &read(&[output(name), file("other.xml", junit(&many))]).missing(),
            name,
        );
        let both = read(&[
            output(name),
            output("odd.xml"),
            file("copy.log", output(name).1),
        ]);
        assert_eq!(
            (both.tests(), both.missing(), both.warnings()),
            (whole.tests(), String::new(), String::new())
        );
    }
    let second_session = log("odd-q") + "..... [100%]\n50 passed in 1.00s\n";
    assert_says(
        &read(&[file("a.log", second_session), output("odd.xml")]).missing(),
        "a.log",
    );
    let totals =
        r#"{"created": 1, "exitcode": 0, "root": "/", "summary": {"total": 1, "collected": 1}}"#;
    assert_says(
        &read_text("a.json", totals).missing(),
        "--json-report-summary",
    );
    assert_eq!(read(&[file("a.json", totals), passing("a")]).missing(), "");
}

#[test]
fn a_run_that_stopped_early_is_incomplete_beside_its_xml_too() {
    for name in [
        "stopped.log",
        "stopped.json",
        "aborted.log",
        "aborted.json",
        "aborted.jsonl",
    ] {
        assert_says(
            &read(&[output(name), output("stopped.xml")]).missing(),
            "shows that pytest",
        );
    }
    let last_fails = session(
        "a.py::t FAILED [100%]\n!!! stopping after 1 failures !!!",
        "1 failed",
    );
    assert_eq!(read_text("a.log", &last_fails).missing(), "");
    let interrupted = read_text(
        "a.log",
        &session(
            "a.py::t PASSED\na.py::u\n!!! KeyboardInterrupt !!!",
            "1 passed",
        ),
    );
    assert_eq!(interrupted.tests(), ["a::t: passed"]);
    assert_says(&interrupted.missing(), "KeyboardInterrupt");
    assert_says(
        &read_text(
            "a.log",
            &session("INTERNALERROR> Traceback", "no tests ran"),
        )
        .missing(),
        "internal error",
    );
    let entry = r#"<testcase classname="pytest" name="internal">
        <error message="internal error"/></testcase>"#;
    assert_says(
        &read_text("a.xml", &junit(entry)).missing(),
        "internal error",
    );
    assert_says(
        &refusal(&[output("collect-only.log")]),
        "holds no test results",
    );
}

#[test]
fn the_test_without_a_verdict_crashed() {
    let want = [
        "crash.test_crash::test_before: passed",
        "crash.test_crash::test_dies: failed, crash",
    ];
    for name in ["crash.log", "crash.jsonl"] {
        let run = read(&[output(name)]);
        assert_eq!(run.tests(), want);
        assert_says(&run.missing(), "is truncated");
    }
    assert_eq!(
        read_text("a.log", &(log("crash") + "\nLINT PASSED")).tests(),
        want
    );
    let run = read_text("a.log", &(log("crash") + &log("broken")));
    assert_eq!(run.counts(), "2 passed, 1 failed, 1 error");
    assert_says(&run.missing(), "is truncated");
}

#[test]
fn only_a_session_of_earlier_failures_is_a_retry() {
    let first = session(
        "a.py::t FAILED [ 50%]\na.py::u PASSED [100%]",
        "1 failed, 1 passed",
    );
    let other = session("b.py::t PASSED [100%]", "1 passed");
    let retry = session("a.py::t PASSED [100%]", "1 passed");
    let run = read_text("a.log", &format!("{first}{other}{retry}"));
    assert_eq!(
        run.tests(),
        ["a::t: passed, flaky", "a::u: passed", "b::t: passed"]
    );
    let other_mode = session("a.py::t PASSED [ 50%]\na.py::u PASSED [100%]", "2 passed");
    assert_eq!(
        read_text("a.log", &(first + &other_mode)).tests(),
        ["a::t: failed", "a::u: passed"]
    );
}

#[test]
fn verdicts_are_found_among_other_output() {
    let table = [
        (
            "a.py::t\n--- live log call ---\nERROR    root:a.py:3 no ERROR\nPASSED   [100%]",
            "t: passed",
        ),
        (
            "a.py::t aPASSEDb\na.py::u SUBPASSED(i=1)\n= short test summary info =\nPASSED a.py::t",
            "t: passed",
        ),
        ("a.py::t some text PASSED [100%]", "t: passed"),
        (
            "a.py::t[a b] text\nmore.cpp::f text\nPASSEDteardown",
            "t[a b]: passed",
        ),
        ("a.py::t[1]@gpu0 PASSED [0.0100s] [100%]", "t[1]: passed"),
        (
            "a.py::t ('RERUN', {'yellow': True}) [0.2s] [100%]\na.py::t PASSED [100%]",
            "t: passed, flaky",
        ),
        ("text[gw0] [1/1] PASSED a.py::t <- b.py", "t: passed"),
        ("..\\a.py::t PASSED 1m 3s", "t: passed"),
        (
            "a.py::t PASSED\n= PASSES =\n- Captured stdout call -\n\
             = test session starts =\nb.py::t FAILED\n= 1 failed in 1s =",
            "t: passed",
        ),
    ];
    for (lines, want) in table {
        let lines = format!("1 worker [1 item]\n{lines}");
        let lines = if lines.contains("[gw") {
            &lines
        } else {
            lines.split_once('\n').unwrap().1
        };
        let run = read_text(
            "a.log",
            &session(&lines.replace("::t", "::test"), "1 passed"),
        );
        assert_eq!(
            (run.tests(), run.missing()),
            (vec![format!("a::test{}", &want[1..])], String::new()),
            "{lines}"
        );
    }
}

#[test]
fn an_xdist_group_is_no_part_of_a_name() {
    let entries = r#"<testcase classname="m" name="test_a[u@v]@gpu0"/>
        <testcase classname="m" name="test_b@0"><failure/></testcase>
        <testcase classname="m" name="test_b@1"/>"#;
    assert_eq!(
        read_text("a.xml", &junit(entries)).tests(),
        ["m::test_a[u@v]: passed", "m::test_b: failed"]
    );
}

#[test]
fn other_runners_keep_the_pytest_output_that_they_pass_on() {
    let job = format!(
        "{}Running a 1/1 ... [now]\n{}a 1/1 was successful\n",
        log("crash"),
        log("odd")
    );
    assert_eq!(read_text("a.log", &job).counts(), "0 passed");
    let of_target = format!(
        "exec ${{PAGER}}\nExecuting tests from //a:b\n{}",
        log("odd-q")
    );
    let run = read(&[
        file("a/b/test.log", of_target),
        file("test-reports/a_1.1_.log", log("odd-q")),
        passing("a"),
    ]);
    assert_eq!(
        (run.counts(), run.missing()),
        ("1 passed".into(), String::new())
    );
    assert_says(
        &read_text("a.log", &(fixture_text("gtest/outcomes.log") + &log("odd"))).warnings(),
        "pytest log",
    );
}

#[test]
fn a_pytorch_file_that_ended_without_failing_has_not_crashed() {
    let table: [(&str, &[&str]); 5] = [
        ("Finished a 1/1 ... [now], took 1min", &[]),
        (
            "a.py::C::t RERUN\na.py::C::t\nFINISHED PRINTING LOG FILE of a 1/1 (a.log)",
            &[],
        ),
        ("Running test batch 'tests to run' cost 9 seconds", &[]),
        (
            "a.py::C::t SIGSEGV\nFinished a 1/1 ... [now], took 1min\na 1/1 failed!",
            &["a::C::t: failed, crash"],
        ),
        (
            "FAILED CONSISTENTLY: a.py::C::t\nFinished a 1/1 ... [now], took 1min",
            &["a::C::t: failed"],
        ),
    ];
    for (output, want) in table {
        assert_eq!(
            read_text("a.txt", &format!("Running a 1/1 ... [now]\n{output}")).tests(),
            want,
            "{output}"
        );
    }
}

#[test]
fn json_lines_keeps_tests_of_one_name_apart() {
    let lines = |key: &str| {
        let line =
            |value, status| format!(r#"{{"{key}": "{value}", "name": "t", "status": "{status}"}}"#);
        read_text("a.jsonl", &(line("m.A", "failed") + &line("m.B", "passed"))).tests()
    };
    assert_eq!(lines("classname"), ["m::A::t: failed", "m::B::t: passed"]);
    assert_eq!(lines("device"), ["t: failed"]);
    assert_eq!(lines("attempt"), ["t: passed, flaky"]);
    assert_eq!(lines("timestamp"), ["t: failed"]);
}

#[test]
fn json_records_may_cross_buffers_and_errors_name_their_line() {
    let line = |n: usize| {
        format!(
            "{{\"name\": \"é{}\", \"x\": -1.5e+3,\n\"status\": \"passed\"}}\n",
            "é".repeat(n * n)
        )
    };
    let lines: String = (0..40).chain([300]).map(line).collect();
    assert_eq!(read_text("a.jsonl", &lines).counts(), "41 passed");
    assert_eq!(
        read_text("a.jsonl", &lines.replace('\n', "")).counts(),
        "41 passed"
    );
    assert_says(
        &refusal(&[file("a.jsonl", lines + "{\"name\": 1}")]),
        "at line 83",
    );
}

#[test]
fn a_collector_may_list_more_tests_than_a_record_can_hold() {
    let report = |listed: &str| {
        let collector = format!(
            r#"{{"nodeid": "a.py", "outcome": "passed", "result": [{listed}], "other": [1]}}"#
        );
        let test = r#"{"nodeid": "a.py::t", "outcome": "passed"}"#;
        let session = r#""created": 1, "exitcode": 0, "root": "/""#;
        format!(r#"{{{session}, "collectors": [{collector}], "tests": [{test}]}}"#)
    };
    let item = format!(
        r#"{{"nodeid": "a.py::t", "type": "Function", "note": "{}"}}"#,
        "x".repeat(1 << 20)
    );
    assert_eq!(
        read_text("report.json", &report(&vec![&*item; 70].join(", ")))
            .tests()
            .len(),
        1
    );
    assert_says(
        &refusal(&[file("report.json", report("{} {}"))]),
        "lacks a comma",
    );
}

#[test]
fn names_and_paths_may_have_spaces() {
    let table = [
        (
            "a.py::C::t_(0, 1)_x PASSED [100%]",
            "1 passed",
            "a::C::t_(0, 1)_x: passed",
        ),
        (
            "a.py::C::t_[0, 1]_x PASSED",
            "1 passed",
            "a::C::t_[0, 1]_x: passed",
        ),
        (
            "a.py::C::t a SKIPPEDson.) [100%]",
            "1 skipped",
            "a::C::t a: skipped",
        ),
        (
            "a.py::C::t check PASSED\nPASSED",
            "1 passed",
            "a::C::t: passed",
        ),
        ("my ops/a.py::t PASSED", "1 passed", "my ops.a::t: passed"),
        (
            "a.py::C::t - x FAILED [100%]\n= short test summary info =\nFAILED a.py::C::t - x - no",
            "1 failed",
            "a::C::t - x: failed",
        ),
        (
            "= short test summary info =\nPASSED my ops/a.py::t\nSUBFAILED[a b] my ops/a.py::t",
            "1 failed, 1 passed",
            "my ops.a::t: failed",
        ),
    ];
    for (lines, totals, want) in table {
        let run = read_text("a.log", &session(lines, totals));
        assert_eq!(run.tests(), [want], "{lines}");
        assert_eq!(run.missing(), "", "{lines}");
    }
}

#[test]
fn a_time_after_a_verdict_is_no_part_of_the_name() {
    let log = read(&[fixture("pytest-cases/timed.log")]);
    let xml = read(&[fixture("pytest-cases/timed.xml")]);
    assert_eq!(log.tests(), xml.tests());
}

#[test]
fn output_straight_after_a_reason_is_no_part_of_it() {
    let run = read(&[fixture("pytest-cases/skip-then-output.log")]);
    assert_eq!(run.counts(), "4 passed, 1 skipped");
    assert_eq!(run.message("test_block_float"), "not on this chip");
}

#[test]
fn live_logging_shows_a_crash_in_a_quiet_session() {
    let run = read(&[fixture("pytest-cases/quiet-live.log")]);
    assert_eq!(
        run.tests(),
        ["tests.device_test::test_broadcast: failed, crash"]
    );
    assert_ne!(run.missing(), "");
}

#[test]
fn a_failure_on_any_rank_counts() {
    let log = fixture_text("pytest-cases/ranks.log");
    for (first_tag, second_tag) in [
        ("[0]<stdout>:", "[1]<stdout>:"),
        ("[1,1]<stdout>: ", "[1,0]<stdout>: "),
        ("[default0]:", "[default1]:"),
        ("0: ", "1: "),
    ] {
        let log = log
            .replace("[0]<stdout>:", first_tag)
            .replace("[1]<stdout>:", second_tag);
        let run = read_text("a.log", &log);
        assert_eq!(run.counts(), "2 passed, 1 failed", "{first_tag}");
        assert_eq!(run.message("test_allgather"), "AssertionError: wrong sum");
        assert_eq!(run.missing(), "");
    }
}

#[test]
fn json_lines_may_have_pythons_nan_as_a_time() {
    let lines = r#"{"name": "a", "status": "passed", "seconds": NaN}
        {"name": "b: NaN", "seconds": -Infinity, "status": "failed", "message": "\"x\": NaN"}
        {"name": "c", "status": "passed", "seconds": 1}"#;
    let run = read_text("a.jsonl", lines);
    assert_eq!(run.tests(), ["a: passed", "b: NaN: failed", "c: passed"]);
    assert_eq!(run.message("b: NaN"), r#""x": NaN"#);
}

#[test]
fn a_pass_that_a_test_only_prints_is_noticed() {
    let run = read(&[output("odd-s.log")]);
    assert_eq!(statuses(&run), statuses(&read(&[output("odd.xml")])));
    assert_says(
        &run.missing(),
        "counted 14 passed tests, and the file names 15",
    );
}
