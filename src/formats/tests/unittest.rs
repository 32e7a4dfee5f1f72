//! The console output of unittest and absltest.

use super::support::*;

const RULE: &str = "----------------------------------------------------------------------";

/// Ends a run's lines with its totals.
fn with_totals(lines: &str, tests: u32, last_line: &str) -> String {
    format!("{lines}\n{RULE}\nRan {tests} tests in 0.010s\n\n{last_line}\n")
}

fn absltest(lines: &str) -> String {
    format!("Running tests under Python 3.11.7: /usr/bin/python\n{lines}")
}

#[test]
fn unittest_gives_each_outcome_with_its_message() {
    let run = read(&[fixture("unittest/outcomes.log")]);
    assert_eq!(
        run.counts(),
        "1 passed, 1 failed, 1 error, 1 skipped, 1 xfailed"
    );
    assert_eq!(run.message("test_double"), "float64 is not supported");
    assert_eq!(run.message("test_svd"), "NotImplementedError: no kernel");
    assert_eq!(run.missing(), "");
}

#[test]
fn what_unittests_tests_print_is_no_verdict() {
    let run = read(&[fixture("unittest/noisy.log")]);
    assert_eq!(
        run.tests(),
        [
            "ops_test::BrokenTest::setUpClass: error, failed set-up",
            "ops_test::LeakyTest::tearDownClass: error",
            "ops_test::LeakyTest::test_fine: passed",
            "ops_test::OpsTest::test_both: failed",
            "ops_test::OpsTest::test_documented: passed",
            "ops_test::OpsTest::test_error: error",
            "ops_test::OpsTest::test_fail: failed",
            "ops_test::OpsTest::test_noisy: passed",
            "ops_test::OpsTest::test_skip: skipped",
            "ops_test::OpsTest::test_subtest_fails: failed",
            "ops_test::OpsTest::test_subtests_pass: passed",
            "ops_test::OpsTest::test_subtests_skip: skipped",
            "ops_test::OpsTest::test_unexpected: failed, unexpected pass",
            "ops_test::OpsTest::test_xfail: xfailed",
        ]
    );
    assert_eq!(run.missing(), "");
}

#[test]
fn unittest_before_python_3_11_is_read() {
    let rule_above = RULE.replace('-', "=");
    let lines = format!(
        "skipped 'no device'\n\
         test_a (m.C) ... test_b (m.C) ... ok\n\
         skipped 'no second device'\n\
         test_c (m.D)\nAdds. ... skipped 'slow'\n\n\
         {rule_above}\nFAIL: test_a (m.C) (size=1)\n{RULE}\nAssertionError\n"
    );
    let run = read_text(
        "a.log",
        &with_totals(&lines, 3, "FAILED (failures=1, skipped=3)"),
    );
    assert_eq!(
        run.tests(),
        [
            "m::C::test_a: failed",
            "m::C::test_b: passed",
            "m::D::test_c: skipped"
        ]
    );
    assert_eq!(run.missing(), "");
}

#[test]
fn unittest_without_names_needs_a_report() {
    let quiet = fixture("unittest/quiet.log");
    assert_says(&read(std::slice::from_ref(&quiet)).missing(), "with -v");

    let xml = fixture("unittest-xml-reporting/noisy.xml");
    assert_eq!(read(&[quiet, xml]).missing(), "");
}

#[test]
fn xmlrunners_console_adds_nothing_to_its_xml() {
    let xml = fixture("unittest-xml-reporting/noisy.xml");
    let both = read(&[fixture("unittest-xml-reporting/noisy.log"), xml.clone()]);
    assert_eq!(both.tests(), read(&[xml]).tests());
    assert_eq!(both.missing(), "");
}

#[test]
fn a_line_of_unittest_that_is_not_understood_is_noticed() {
    let lines = "test_a (m.C.test_a) ... ok\nloadingtest_b (m.C.test_b) ... ok";
    let run = read_text("a.log", &with_totals(lines, 2, "OK"));
    assert_says(
        &run.missing(),
        "counted 2 passed tests, and the file names 1",
    );
}

#[test]
fn the_last_test_of_a_run_without_totals_crashed() {
    let run = read_text(
        "a.log",
        "test_a (m.C.test_a) ... ok\ntest_b (m.C.test_b) ... Aborted",
    );
    assert_eq!(
        run.tests(),
        ["m::C::test_a: passed", "m::C::test_b: failed, crash"]
    );
    assert_says(&run.missing(), "is truncated");

    let first_test = "[ RUN      ] C.test_a\n[       OK ] C.test_a\n";
    let run = read_text(
        "a.log",
        &absltest(&format!("{first_test}[ RUN      ] C.test_b")),
    );
    assert_eq!(run.counts(), "1 passed, 1 failed");
    assert_eq!(run.facts(), ["__main__: crash"]);
    assert_says(
        &read_text("a.log", &absltest(first_test)).missing(),
        "is truncated",
    );
}

#[test]
fn absltests_log_names_tests_as_its_xml_does() {
    for name in ["parameters", "noisy"] {
        let log = fixture(&format!("absltest/{name}.log"));
        let xml = fixture(&format!("absltest/{name}.xml"));
        let from_log = read(std::slice::from_ref(&log));
        let from_xml = read(std::slice::from_ref(&xml));
        let both = read(&[log, xml]);

        // Only the XML has entries for subtests.
        let mut names = test_names(&from_xml);
        assert_eq!(test_names(&both), names);
        names.retain(|name| !name.contains("(size="));
        assert_eq!(test_names(&from_log), names);
        assert_eq!(
            both.summary.counts().passed,
            from_xml.summary.counts().passed
        );
        assert_eq!(from_log.missing() + &both.missing(), "");
    }

    let run = read(&[fixture("absltest/noisy.log")]);
    assert_eq!(run.counts(), "5 passed, 5 failed, 3 error, 5 skipped");
    assert_eq!(run.message("test_with_a - b"), "no - never");
}

fn test_names(run: &Run) -> Vec<String> {
    let mut names = Vec::new();
    for test in run.tests() {
        names.push(test.rsplit_once(": ").unwrap().0.to_owned());
    }
    names.sort();
    names
}

#[test]
fn an_absltest_skip_in_a_bazel_tree_is_no_crash() {
    let tree = fixtures_in("runners/absltest/bazel-testlogs");
    let run = read(&under("bazel-testlogs/", &tree));
    assert_eq!(run.counts(), "4 passed, 1 skipped");
    assert_eq!(run.missing(), "");
}

#[test]
fn absltests_expected_failures_do_not_pass_in_silence() {
    let lines = absltest("[ RUN      ] C.test_a\n[       OK ] C.test_a");
    let log = file("a.log", with_totals(&lines, 1, "OK (expected failures=1)"));
    let xml = junit(r#"<testcase classname="__main__.C" name="test_a"/>"#);
    assert_says(
        &read(&[log, file("a.xml", xml)]).missing(),
        "expected failure",
    );
}
