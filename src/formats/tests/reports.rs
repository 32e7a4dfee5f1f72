//! Statuses and identity in XML and JSON reports.

use super::support::*;

#[test]
fn an_entrys_status_comes_from_its_children_and_attributes() {
    let table = [
        ("", "", "passed"),
        ("", "<failure/>", "failed"),
        ("", "<Failure/>", "failed"),
        ("", "<skipped/>", "skipped"),
        ("", "<skipped/><error/>", "error"),
        ("", "<aborted/>", "error"),
        ("", "<rerun/>", "passed, flaky"),
        ("", "<rerun/><failure/>", "failed"),
        ("", r#"<skipped type="pytest.xfail"/>"#, "xfailed"),
        (
            "",
            r#"<error type="UnexpectedSuccess"/>"#,
            "failed, unexpected pass",
        ),
        (
            "",
            "<system-out><![CDATA[<failure/>]]></system-out><!-- <error/> -->",
            "passed",
        ),
        (r#"status="disabled""#, "", "skipped, disabled"),
        (r#"status="FAILED""#, "", "failed"),
        (r#"status="run" result="skipped""#, "", "skipped"),
        (r#"status="passed""#, "<failure/>", "failed"),
        (r#"status="wobbly""#, "", "error"),
    ];
    for (attributes, children, want) in table {
        let report = junit(&format!(
            r#"<testcase classname="m.C" name="t" {attributes}>{children}</testcase>"#
        ));
        assert_eq!(
            read_text("a.xml", &report).tests(),
            [format!("m::C::t: {want}")],
            "{report}"
        );
    }
}

#[test]
fn an_unknown_status_is_an_error_and_a_warning() {
    let reports = [
        r#"{"name": "t", "status": "wobbly"}"#,
        r#"{"tests": 1, "testsuites": [{"testsuite": [{"name": "t", "status": "wobbly"}]}]}"#,
        r#"<Site><Testing><Test Status="wobbly"><Name>t</Name></Test></Testing></Site>"#,
        "    Start 1: t\n1/1 Test #1: t .....***wobbly   0.01 sec",
    ];
    for report in reports {
        let run = read_text("", report);
        assert_eq!(run.tests(), ["t: error"], "{report}");
        assert_says(&run.warnings(), "wobbly");
    }
}

#[test]
fn the_worst_entry_decides_and_a_teardown_error_replaces_no_failure() {
    let teardown = r#"<error message="failed on teardown with x"/>"#;
    for (tries, want) in [
        (["<failure/>", ""], "failed"),
        (["", "<failure/>"], "failed"),
        (["<failure/>", teardown], "failed"),
    ] {
        let entries =
            tries.map(|child| format!(r#"<testcase classname="m" name="t">{child}</testcase>"#));
        assert_eq!(
            read_text("a.xml", &junit(&entries.concat())).tests(),
            [format!("m::t: {want}")]
        );
    }
}

#[test]
fn names_that_match_only_after_cleaning_stay_distinct() {
    let two = |first: &[u8], second: &[u8]| {
        let parts: [&[u8]; 5] = [
            b"<testsuite><testcase name='",
            first,
            b"'><failure/></testcase><testcase name='",
            second,
            b"'/></testsuite>",
        ];
        read(&[file("a.xml", parts.concat())]).tests()
    };
    assert_eq!(
        two(b"t[f at 0x7f00aa01]", b"t[f at 0x7f00aa02]"),
        ["t[f at 0x…] #2: passed", "t[f at 0x…]: failed"]
    );
    assert_eq!(
        two(b"caf\xe9", b"caf\xe8"),
        ["caf\u{fffd} #2: passed", "caf\u{fffd}: failed"]
    );
    assert_eq!(
        two(b"t[0x10]", b"t[0x20]"),
        ["t[0x10]: failed", "t[0x20]: passed"]
    );
}

#[test]
fn a_declared_encoding_is_used() {
    let report = b"<?xml version='1.0' encoding='ISO-8859-1'?>\
                   <testsuite><testcase name='caf\xe9'/></testsuite>";
    assert_eq!(read(&[file("a.xml", report)]).tests(), ["café: passed"]);
}

#[test]
fn lines_before_a_report_are_ignored() {
    let report = format!(
        "device <gfx942> found\n{}",
        junit(r#"<testcase name="t"/>"#)
    );
    assert_eq!(read_text("a.xml", &report).tests(), ["s::t: passed"]);
}

#[test]
fn a_root_called_all_tests_is_not_always_a_listing() {
    let report = r#"<testsuites name="AllTests">
        <testsuite name="S"><testcase classname="S" name="t"/></testsuite></testsuites>"#;
    assert_eq!(read_text("a.xml", report).tests(), ["S::t: passed"]);
}

#[test]
fn an_entry_without_a_name_is_never_a_test() {
    for suite in ["", r#"hostname="tbd""#] {
        let report = format!(r#"<testsuite {suite}><testcase status="run"/></testsuite>"#);
        let run = read_text("a.xml", &report);
        assert_eq!(run.tests(), [""; 0]);
        assert_says(&run.missing(), "stopped early");
    }
    assert_says(
        &refusal(&[file(
            "a.jsonl",
            r#"{"name": "\u001b[0m", "status": "passed"}"#,
        )]),
        "without a name",
    );
}

#[test]
fn a_failure_of_a_whole_suite_is_kept_as_a_fact() {
    let table = [
        ("pytest/collection-abort.xml", "collection error"),
        ("pytest/collection-continue.xml", "disabled"),
        ("catch2/v3-crash.xml", "crash"),
        ("gtest/setup-suite-failure-new.xml", "failed set-up"),
        ("gtest/crash.log", "crash"),
    ];
    for (path, cause) in table {
        assert_says(&read(&[fixture(path)]).facts().join("\n"), cause);
    }
}

#[test]
fn programs_that_share_a_name_are_told_apart_by_the_suite_option() {
    let files = [("a", "passed"), ("b", "failed")].map(|(name, status)| {
        file(
            &format!("{name}.jsonl"),
            format!(r#"{{"name": "t", "status": "{status}"}}"#),
        )
    });
    assert_says(&read(&files).warnings(), "suite=@file");
    let run = read_as("@file", &files);
    assert_eq!(run.tests(), ["a::t: passed", "b::t: failed"]);
}

#[test]
fn json_lines_warns_of_keys_that_it_does_not_read() {
    let run = read_text(
        "a.jsonl",
        r#"{"id": 1, "klass": "C", "name": "t", "status": "passed"}"#,
    );
    assert_eq!(run.tests(), ["t: passed"]);
    assert_says(&run.warnings(), "`klass`");
}

#[test]
fn json_lines_is_not_taken_for_googletest_by_its_values() {
    let line =
        r#"{"suite": "tests", "name": "failures", "status": "skipped", "cause": "disabled"}"#;
    assert_eq!(
        read_text("results.txt", line).tests(),
        ["tests::failures: skipped, disabled"]
    );
}

#[test]
fn json_lines_takes_seconds_as_a_number_or_as_text() {
    for (seconds, millis) in [
        ("1.25", 1250),
        (r#""1.25""#, 1250),
        ("null", 0),
        (r#""n/a""#, 0),
    ] {
        let run = read_text(
            "a.jsonl",
            &format!(r#"{{"name": "t", "status": "passed", "seconds": {seconds}}}"#),
        );
        assert_eq!(run.summary.millis["default"], millis, "{seconds}");
    }
}

#[test]
fn json_lines_that_are_empty_or_begin_with_a_mistake_are_not_ignored() {
    for text in [
        "",
        "{\"name\":\"a\",\"state\":\"passed\"}\n{\"name\":\"b\",\"status\":\"failed\"}\n",
    ] {
        assert_says(
            &read(&[passing("a.xml"), file("r.jsonl", text)]).missing(),
            "r.jsonl",
        );
    }
}

#[test]
fn a_googletest_that_never_started_is_no_pass() {
    for (timestamp, status) in [
        ("1970-01-01T00:00:00.000", "skipped"),
        ("1969-12-31T16:00:00Z", "skipped"),
        ("1970-01-01T00:02:13.417", "passed"),
    ] {
        let attributes = format!(r#"status="run" result="completed" timestamp="{timestamp}""#);
        let entry = format!(r#"<testcase name="t" {attributes} classname="s"/>"#);
        let test = serde_json::json!({
            "name": "t",
            "status": "RUN",
            "result": "COMPLETED",
            "timestamp": timestamp,
        });
        let json =
            format!(r#"{{"tests": 1, "testsuites": [{{"name": "s", "testsuite": [{test}]}}]}}"#);
        for run in [
            read_text("r.xml", &junit(&entry)),
            read_text("r.json", &json),
        ] {
            assert_eq!(run.tests(), [format!("s::t: {status}")]);
        }
    }
}

#[test]
fn a_unittest_test_has_the_status_of_its_worst_subtest() {
    let want = [
        "test_message: failed",
        "test_pass: passed",
        "test_skip: skipped",
        "test_skip_then_fail: failed",
        "test_some_fail: failed",
    ];
    let run = read(&[fixture("unittest-xml-reporting/subtests.xml")]);
    assert_eq!(
        run.tests(),
        want.map(|test| format!("test_sub::TestSub::{test}"))
    );
    assert_eq!(
        (run.message("test_some_fail"), &*run.warnings()),
        ("1 == 1", "")
    );

    let mut tests = read(&[fixture("absltest/subtests.xml")]).tests();
    tests.retain(|test| !test.contains(['(', '[']));
    assert_eq!(tests, want.map(|test| format!("__main__::TestSub::{test}")));
}

#[test]
fn a_subtest_and_its_tests_own_entry_hide_no_failure() {
    let entry = |name, child| {
        format!(r#"<testcase classname="m.C" name="{name}" timestamp="2026">{child}</testcase>"#)
    };
    for [subtest, own] in [["<failure/>", "<skipped/>"], ["<skipped/>", "<failure/>"]] {
        let run = read_text(
            "a.xml",
            &junit(&(entry("test_a (i=1)", subtest) + &entry("test_a", own))),
        );
        assert_eq!(
            (run.tests(), run.warnings()),
            (vec!["m::C::test_a: failed".into()], String::new())
        );
    }
}

#[test]
fn parameters_are_not_taken_for_a_subtest() {
    for (name, attributes) in [
        ("test_a (i=1)", ""),
        ("test_a0 (1)", r#"timestamp="2026""#),
        ("test_a0 (i=1)", r#"timestamp="2026" result="completed""#),
    ] {
        let report = junit(&format!(
            r#"<testcase classname="m.C" name="{name}" {attributes}><failure/></testcase>"#
        ));
        assert_eq!(
            read_text("a.xml", &report).tests(),
            [format!("m::C::{name}: failed")]
        );
    }
}
