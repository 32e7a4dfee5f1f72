//! Files that are checked against their runner's totals, or against another file of their run.

use super::support::*;

const PASS: &str = r#"<testcase classname="m" name="test_a"/>"#;
const FAILURE: &str = r#"<testcase classname="m" name="test_b"><failure/></testcase>"#;

fn suite(attributes: &str, entries: &str) -> String {
    format!("<testsuite {attributes}>{entries}</testsuite>")
}

fn pytest_case(name: &str) -> File {
    fixture(&format!("pytest-cases/{name}"))
}

fn pytest_log(lines: &str, totals: &str) -> File {
    let text = format!("=== test session starts ===\n{lines}\n=== {totals} in 0.10s ===\n");
    file("a.log", text)
}

#[test]
fn junit_that_counts_more_than_it_lists_is_incomplete() {
    let table = [
        (
            suite(r#"tests="3""#, PASS),
            "counted 3 tests, and the file names 1",
        ),
        (
            suite(r#"name="pytest" tests="1" failures="1""#, PASS),
            "counted 1 failure, and the file names 0",
        ),
        (suite(r#"name="pytest" tests="2""#, ""), "counted 2 tests"),
        (
            format!(r#"<testsuites tests="2">{}</testsuites>"#, junit(PASS)),
            "counted 2 tests",
        ),
        (
            fixture_text("catch2/v2-unexpected.xml"),
            "names no test that did",
        ),
    ];
    for (xml, problem) in table {
        assert_says(&read_text("a.xml", &xml).missing(), problem);
    }
}

#[test]
fn an_expected_failure_does_not_explain_a_failure_that_catch2_counts() {
    let expected_failure = r#"<testcase classname="m" name="known">
        <skipped message="TEST_CASE tagged with !mayfail"/><failure/></testcase>"#;
    let entries = format!("{PASS}{expected_failure}");
    let xml = suite(r#"hostname="tbd" failures="1""#, &entries);
    assert_says(
        &read_text("a.xml", &xml).missing(),
        "names no test that did",
    );
}

#[test]
fn junit_writers_may_count_subtests_assertions_tries_and_unlisted_skips() {
    let retried = r#"<testcase classname="m" name="c"><failure/><rerunFailure/></testcase>"#;
    let renamed_pytest = r#"name="ops" errors="0" failures="0" skipped="0" tests="9""#;
    let table = [
        fixture_text("pytest/subtests.xml"),
        fixture_text("catch2/v3-flat.xml"),
        format!(
            r#"<testsuites tests="9">{}</testsuites>"#,
            suite(renamed_pytest, PASS)
        ),
        suite(r#"tests="2" failures="2""#, retried),
        suite(r#"tests="3" skipped="2""#, PASS),
        suite(r#"tests="1" failures="0""#, &format!("{PASS}{FAILURE}")),
    ];
    for xml in table {
        assert_eq!(read_text("a.xml", &xml).missing(), "", "{xml}");
    }
}

#[test]
fn a_pytest_log_whose_passes_differ_from_its_totals_needs_a_report() {
    let too_few = pytest_log("m.py::test_a PASSED", "2 passed");
    assert_says(
        &read(&[too_few]).missing(),
        "pytest counted 2 passed tests, and the file names 1",
    );

    let too_many = pytest_log(
        "m.py::test_a PASSED\nm.py::test_b PASSED",
        "1 passed, 1 skipped",
    );
    assert_says(
        &read(std::slice::from_ref(&too_many)).missing(),
        "without -s",
    );
    let xml = junit(&format!("{PASS}{}", FAILURE.replace("failure", "skipped")));
    let both = read(&[too_many, file("a.xml", xml)]);
    assert_eq!(both.tests(), ["m::test_a: passed", "m::test_b: skipped"]);
    assert_eq!(both.missing(), "");
}

#[test]
fn an_import_that_stopped_the_session_is_named() {
    let error = r#"<testcase classname="" name="m">
        <error message="collection failure">E   ImportError: no vendor_attention</error>
        </testcase>"#;
    let xml = file("a.xml", suite(r#"name="pytest""#, error));
    for stopped in [xml, pytest_case("import-by-id.json")] {
        assert_says(
            &read(std::slice::from_ref(&stopped)).missing(),
            "vendor_attention",
        );

        let one_session_for_each_file = read(&[stopped, pytest_case("other-session.json")]);
        assert_eq!(one_session_for_each_file.counts(), "2 passed, 1 error");
        assert_eq!(one_session_for_each_file.missing(), "");
    }
}

#[test]
fn a_failed_subtest_does_not_hide_in_pytests_json() {
    let report = pytest_case("failed-subtest.json");
    assert_eq!(
        read(std::slice::from_ref(&report)).counts(),
        "1 passed, 2 failed"
    );

    let without_output = fixture_text("pytest-cases/failed-subtest.json").replace("SUB", "");
    let without_output = file("a.json", without_output);
    assert_says(
        &read(std::slice::from_ref(&without_output)).missing(),
        "testModes",
    );
    let both = read(&[without_output, pytest_case("failed-subtest.log")]);
    assert_eq!(both.counts(), "1 passed, 2 failed");
    assert_eq!(both.missing(), "");
}

#[test]
fn a_test_whose_subtests_skip_does_not_pass() {
    let log = pytest_case("skipped-subtests.log");
    let xml = pytest_case("skipped-subtests.xml");
    assert_eq!(
        read(std::slice::from_ref(&log)).counts(),
        "1 passed, 1 skipped"
    );
    assert_eq!(read(&[log, xml]).counts(), "1 passed, 1 skipped");

    // In a class of unittest, the lines about subtests are captured.
    let hidden = "m.py::C::test_a\nm.py::C::test_a PASSED [ 50%]";
    let run = read(&[pytest_log(hidden, "1 passed, 2 skipped")]);
    assert_eq!(run.tests(), ["m::C::test_a: skipped"]);
    let two_tests = format!("{hidden}\n{}", hidden.replace("test_a", "test_b"));
    let run = read(&[pytest_log(
        &two_tests,
        "2 passed, 2 skipped, 2 subtests passed",
    )]);
    assert_says(&run.missing(), "skipped their subtests");
}

#[test]
fn a_pass_in_one_file_of_a_run_does_not_lift_a_skip_in_another() {
    let skip = FAILURE.replace("failure", "skipped");
    let log = pytest_log("m.py::test_a PASSED\nm.py::test_b PASSED", "2 passed");
    let xml = file("a.xml", junit(&format!("{PASS}{skip}")));
    assert_eq!(read(&[log, xml]).counts(), "1 passed, 1 skipped");

    let log = pytest_log(
        "m.py::test_a PASSED\nm.py::test_b SKIPPED",
        "1 passed, 1 skipped",
    );
    let second_pass = PASS.replace("test_a", "test_b");
    let xml = file("a.xml", junit(&format!("{PASS}{second_pass}")));
    assert_eq!(read(&[log.clone(), xml]).counts(), "1 passed, 1 skipped");

    // This report shares no pass with the log, so it is of another run.
    assert_eq!(
        read(&[log, file("a.xml", junit(&second_pass))]).counts(),
        "2 passed"
    );
}

#[test]
fn a_pytorch_job_that_ends_in_a_file_is_incomplete() {
    let start = "Running test_ops 1/1 ... [now]\ntest_ops.py::C::test_a\n";
    assert_says(
        &read_text("a.txt", start).missing(),
        "the job ended in test_ops",
    );
    let whole = file("a.txt", format!("{start}test_ops 1/1 was successful"));
    assert_eq!(read(&[whole, passing("a")]).missing(), "");
}
