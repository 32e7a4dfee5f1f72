//! What real runners wrote, and the same files as other systems save them.

use super::support::*;
use crate::parity::Counts;

#[test]
fn every_runners_file_gives_its_counts() {
    // Passed, failed, error, skipped, xfailed, flaky.
    let table = [
        ("reported/01a-escape-reference.xml", [1, 1, 0, 0, 0, 0]),
        ("reported/02b-utf8-bom.xml", [1, 1, 0, 1, 0, 0]),
        ("reported/03-wrong-encoding.xml", [1, 1, 0, 0, 0, 0]),
        ("reported/04a-time-thousands.xml", [2, 0, 0, 0, 0, 0]),
        ("reported/05-nested-suites.xml", [3, 1, 0, 1, 0, 0]),
        ("reported/06-same-name-other-class.xml", [2, 0, 1, 0, 0, 0]),
        ("reported/07-no-classname.xml", [2, 1, 0, 0, 0, 0]),
        ("reported/08-status-notrun.xml", [1, 0, 0, 1, 0, 0]),
        ("reported/09-large-output.xml.gz", [1, 1, 0, 0, 0, 0]),
        ("reported/10a-two-roots.xml", [2, 1, 0, 0, 0, 0]),
        ("reported/13-rerun-entries.xml", [2, 1, 0, 0, 0, 1]),
        ("reported/extra-pytorch-shape.xml", [2, 1, 0, 1, 0, 1]),
        ("runners/absltest/outcomes.xml", [6, 1, 1, 1, 0, 0]),
        ("runners/absltest/subtests.xml", [6, 7, 1, 3, 0, 0]),
        ("runners/bazel/build-events.json", [2, 5, 1, 0, 0, 1]),
        ("runners/bazel/testlogs", [6, 2, 3, 3, 0, 1]),
        ("runners/catch2/v2-crash.xml", [1, 0, 1, 0, 0, 0]),
        ("runners/catch2/v2-empty.xml", [1, 0, 0, 0, 0, 0]),
        ("runners/catch2/v2-expected.xml", [1, 0, 0, 0, 2, 0]),
        ("runners/catch2/v2-sections.xml", [1, 1, 0, 0, 0, 0]),
        ("runners/catch2/v3-crash.xml", [1, 0, 1, 0, 0, 0]),
        ("runners/catch2/v3-empty.xml", [1, 0, 0, 0, 0, 0]),
        ("runners/catch2/v3-expected.xml", [1, 0, 0, 0, 2, 0]),
        ("runners/catch2/v3-flat.xml", [5, 3, 1, 1, 0, 0]),
        (
            "runners/catch2/v3-nested-check-fails.xml",
            [0, 1, 0, 0, 0, 0],
        ),
        ("runners/catch2/v3-nested-pass.xml", [1, 0, 0, 0, 0, 0]),
        (
            "runners/catch2/v3-nested-require-fails.xml",
            [0, 1, 0, 0, 0, 0],
        ),
        ("runners/catch2/v3-sections.xml", [1, 1, 0, 1, 0, 0]),
        ("runners/ctest/blocked-4.4.Test.xml", [0, 1, 2, 0, 0, 0]),
        ("runners/ctest/blocked-4.4.junit.xml", [0, 1, 2, 0, 0, 0]),
        (
            "runners/ctest/outcomes-3.25-verbose.log",
            [3, 6, 1, 3, 0, 0],
        ),
        ("runners/ctest/outcomes-3.25.Test.xml", [3, 6, 1, 3, 0, 0]),
        ("runners/ctest/outcomes-3.25.junit.xml", [3, 6, 1, 3, 0, 0]),
        ("runners/ctest/outcomes-3.25.log", [3, 6, 1, 3, 0, 0]),
        ("runners/ctest/outcomes-4.4.Test.xml", [3, 6, 1, 3, 0, 0]),
        ("runners/ctest/outcomes-4.4.junit.xml", [3, 6, 1, 3, 0, 0]),
        (
            "runners/ctest/repeat-until-pass.Test.xml",
            [2, 1, 0, 0, 0, 0],
        ),
        (
            "runners/ctest/repeat-until-pass.junit.xml",
            [2, 1, 0, 0, 0, 0],
        ),
        ("runners/ctest/repeat-until-pass.log", [2, 1, 0, 0, 0, 1]),
        ("runners/ctest/sleeps-j1.Test.xml", [7, 1, 0, 0, 0, 0]),
        ("runners/ctest/sleeps-j1.junit.xml", [7, 1, 0, 0, 0, 0]),
        ("runners/ctest/sleeps-j1.log", [7, 1, 0, 0, 0, 0]),
        ("runners/ctest/sleeps-j4.Test.xml", [7, 1, 0, 0, 0, 0]),
        ("runners/ctest/sleeps-j4.junit.xml", [7, 1, 0, 0, 0, 0]),
        ("runners/ctest/sleeps-j4.log", [7, 1, 0, 0, 0, 0]),
        ("runners/gtest/crash.log", [1, 2, 0, 0, 0, 0]),
        ("runners/gtest/no-tests.json", [0, 0, 0, 0, 0, 0]),
        ("runners/gtest/no-tests.log", [0, 0, 0, 0, 0, 0]),
        ("runners/gtest/no-tests.xml", [0, 0, 0, 0, 0, 0]),
        ("runners/gtest/outcomes-new.xml", [5, 5, 0, 4, 0, 0]),
        ("runners/gtest/outcomes.json", [5, 5, 0, 4, 0, 0]),
        ("runners/gtest/outcomes.xml", [5, 5, 0, 4, 0, 0]),
        ("runners/gtest/repeat.json", [2, 1, 0, 0, 0, 0]),
        ("runners/gtest/repeat.xml", [2, 1, 0, 0, 0, 0]),
        (
            "runners/gtest/setup-suite-failure-new.json",
            [1, 0, 1, 2, 0, 0],
        ),
        (
            "runners/gtest/setup-suite-failure-new.xml",
            [1, 0, 1, 2, 0, 0],
        ),
        ("runners/gtest/setup-suite-failure.json", [1, 0, 0, 2, 0, 0]),
        ("runners/gtest/setup-suite-failure.xml", [1, 0, 0, 2, 0, 0]),
        ("runners/nextest/outcomes.xml", [3, 3, 0, 0, 0, 1]),
        ("runners/pytest/collection-abort.xml", [0, 0, 1, 0, 0, 0]),
        ("runners/pytest/collection-continue.xml", [2, 0, 1, 1, 0, 0]),
        ("runners/pytest/interrupted.xml", [1, 0, 0, 0, 0, 0]),
        ("runners/pytest/no-tests.xml", [0, 0, 0, 0, 0, 0]),
        ("runners/pytest/outcomes-pytest7.xml", [4, 5, 2, 5, 4, 0]),
        ("runners/pytest/outcomes-xunit1.xml", [4, 5, 2, 5, 4, 0]),
        ("runners/pytest/outcomes-xunit2.xml", [4, 5, 2, 5, 4, 0]),
        ("runners/pytest/params-run1.xml", [23, 3, 0, 0, 0, 0]),
        ("runners/pytest/params-run2.xml", [23, 3, 0, 0, 0, 0]),
        ("runners/pytest/reruns-pytest7.xml", [3, 1, 0, 1, 0, 0]),
        ("runners/pytest/reruns.xml", [3, 1, 0, 1, 0, 2]),
        ("runners/pytest/subtests-pytest7.xml", [2, 2, 0, 0, 0, 0]),
        ("runners/pytest/subtests.xml", [2, 2, 0, 0, 0, 0]),
        ("runners/pytest/xdist-worker-crash.xml", [2, 0, 1, 0, 0, 0]),
        (
            "runners/unittest-xml-reporting/outcomes.xml",
            [1, 2, 2, 1, 1, 0],
        ),
        (
            "runners/unittest-xml-reporting/subtests.xml",
            [1, 3, 0, 1, 0, 0],
        ),
        ("runners/gtest/repeat.log", [1, 2, 0, 0, 0, 0]),
        ("runners/json-lines/outcomes.jsonl", [2, 1, 1, 1, 1, 1]),
    ];
    for (path, want) in table {
        let Counts {
            passed,
            failed,
            error,
            skipped,
            xfailed,
            flaky,
        } = read_path(&fixture_path(path)).summary.counts();
        assert_eq!(
            [passed, failed, error, skipped, xfailed, flaky],
            want,
            "{path}"
        );
    }
}

#[test]
fn files_of_one_run_count_nothing_twice() {
    let table: [&[&str]; 5] = [
        &[
            "gtest/outcomes.xml",
            "gtest/outcomes.json",
            "gtest/outcomes.log",
        ],
        &["gtest/outcomes-new.xml", "gtest/outcomes-new.log"],
        &[
            "ctest/outcomes-3.25.Test.xml",
            "ctest/outcomes-3.25.junit.xml",
            "ctest/outcomes-3.25-verbose.log",
        ],
        &["ctest/odd-names.log", "ctest/odd-names.junit.xml"],
        &["pytest/outcomes-xunit2.xml", "pytest/outcomes-xunit1.xml"],
    ];
    for paths in table {
        let files: Vec<_> = paths.iter().map(|path| fixture(path)).collect();
        let together = read(&files);
        assert_eq!(together.tests(), read(&files[..1]).tests(), "{paths:?}");
        assert_eq!(together.warnings(), "", "{paths:?}");
    }
}

#[test]
fn elapsed_time_is_read_and_never_summed() {
    for (jobs, seconds) in [("j1", 8), ("j4", 3)] {
        let files = ["log", "junit.xml", "Test.xml"]
            .map(|ending| fixture(&format!("ctest/sleeps-{jobs}.{ending}")));
        assert_eq!(
            read(&files).summary.wall_millis.map(|millis| millis / 1000),
            Some(seconds)
        );
    }
}

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    let samples = [
        "pytest/outcomes-xunit2.xml",
        "catch2/v3-sections.xml",
        "ctest/outcomes-4.4.Test.xml",
        "ctest/outcomes-3.25-verbose.log",
        "gtest/outcomes.json",
        "gtest/outcomes.log",
        "bazel/build-events.json",
        "bazel/testlogs/demo/timeout_test/test.xml",
        "pytorch/job.log",
        "json-lines/outcomes.jsonl",
    ];
    for path in samples {
        let text = fixture_text(path);
        let want = read(&[fixture(path)]).tests();
        let marked = format!("\u{feff}{text}");
        let forms = [
            ("as it is", text.clone().into_bytes()),
            ("CRLF", text.replace('\n', "\r\n").into_bytes()),
            ("CR", text.replace('\n', "\r").into_bytes()),
            ("blank lines first", format!("\n\n{text}").into_bytes()),
            (
                "UTF-16 BE with a mark",
                marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            ),
            (
                "UTF-16 LE with none",
                text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            ),
            ("UTF-8 with a mark", marked.into_bytes()),
            ("gzip", gzip(text.as_bytes())),
        ];
        for (form, bytes) in forms {
            assert_eq!(read(&[file("", bytes)]).tests(), want, "{path}, {form}");
        }
    }
}

#[test]
fn unrelated_files_are_ignored_and_counted() {
    let unrelated = [
        file("coverage.xml", "<coverage/>"),
        file("job.json", r#"{"name": "build", "status": "success"}"#),
        file(
            "step.json",
            r#"{"name": "build", "status": "failed", "url": "u"}"#,
        ),
        file("notes.txt", "nothing here"),
        file("empty.log", ""),
        file("core", [0, 1, 2, 3, 0xff, 0]),
        file("._a.xml", [0, 5, 22, 7]),
        file(
            "LastTest.log",
            format!(
                "Start testing: today\n{}",
                fixture_text("gtest/outcomes.log")
            ),
        ),
        fixture("gtest/list-only.xml"),
        fixture("ctest/list-only.log"),
    ];
    let run = read(&[&unrelated[..], &[passing("a")]].concat());
    assert_eq!(run.tests(), ["m::C::a: passed"]);
    assert_eq!(
        (run.reading.ignored_files, run.missing()),
        (unrelated.len() as u64, String::new())
    );
}

#[test]
fn an_unreadable_file_is_refused_alone_and_named_among_good_ones() {
    let table = [
        (file("b.xml", ""), "is empty"),
        (file("b.zip", ""), "is empty"),
        (
            file("b.xml", r#"<testsuite><testcase name="b"/>"#),
            "is truncated",
        ),
        (file("b.xml", "<testsuite></testcase>"), "not well-formed"),
        (file("b.xml", "<html><body>404</body></html>"), "web page"),
        (file("b.xml", [0; 100]), "binary"),
        (file("b.json", "{\n  \"tests\": 3,"), "is truncated"),
        (
            file("b.json", &fixture("gtest/outcomes.json").1[..900]),
            "is truncated",
        ),
        (file("b.jsonl", r#"{"name": "a", "sta"#), "is truncated"),
        (
            file(
                "b.jsonl",
                "{\"name\": \"a\", \"status\": \"passed\"}\n{\"name\": \"b\"}",
            ),
            "`status`",
        ),
        (
            file("b.jsonl", r#"[{"name": "a", "status": "failed"}]"#),
            "one object to a line",
        ),
        (file("b.7z", b"7z\xbc\xaf"), "use gzip"),
    ];
    for (broken, why) in table {
        assert_says(&refusal(std::slice::from_ref(&broken)), why);
        let run = read(&[passing("a"), broken.clone()]);
        assert_eq!(run.tests(), ["m::C::a: passed"]);
        assert_says(&run.missing(), &broken.0);
    }
}
