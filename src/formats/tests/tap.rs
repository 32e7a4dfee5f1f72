//! The Test Anything Protocol.

use super::support::*;

#[test]
fn test_more_gives_each_kind_of_verdict() {
    let want = [
        "buffer map: failed",
        "events: failed",
        "image copy: xfailed",
        "image fill: passed",
        "queue #2 submit: passed",
        "test 10: xfailed",
        "test 12: skipped",
        "test 3: passed",
        "test 6: skipped",
        "test 7: skipped",
        "twice #2: failed",
        "twice: passed",
    ];
    let run = read(&[fixture("tap/odd.tap")]);
    assert_eq!(run.tests(), want);
    assert_eq!(
        (run.missing(), run.warnings()),
        (String::new(), String::new())
    );
    assert_eq!(
        [run.message("buffer map"), run.message("events")],
        ["got: '3'\nexpected: '4'", "not ok 2 - signal"]
    );

    let run = read(&[fixture("tap/prove.log")]);
    assert_eq!(run.tests()[3..], want.map(|test| format!("odd.t::{test}")));
    assert_eq!(
        run.tests()[..3],
        [
            "dies.t::(whole suite): error",
            "dies.t::twice: passed",
            "none.t::(whole suite): skipped, disabled"
        ]
    );
    assert_says(&run.missing(), "counted 3 tests, and the file names 1");
}

#[test]
fn a_stream_is_whole_only_if_it_meets_its_plan() {
    let table = [
        ("1..2\nok\nnot ok\nok", "1 passed, 1 failed", ""),
        ("1..2\nok 2 b\nok 1 a", "2 passed", ""),
        (
            "ok - a\nok - b\n1..2\n1..1\nok 1 c\nok 1 d\n1..1",
            "4 passed",
            "",
        ),
        (
            "TAP version 14\nnot ok 1 a # skip\nok 2 b# Skipped: c\nok 3 c \\# SKIP\n1..3",
            "1 passed, 2 skipped",
            "",
        ),
        (
            "1..1\nnot ok 1 a\n  ---\n  message: |\n    ok 2\n  ...",
            "0 passed, 1 failed",
            "",
        ),
        ("1..3\nok 1 a", "1 passed", "counted 3 tests"),
        ("make\nok 1 a\nok 2 b", "2 passed", "breaks off"),
        (
            "1..1\nok 1 a\nBail out! device lost",
            "1 passed",
            "device lost",
        ),
    ];
    for (text, counts, missing) in table {
        let run = read_text("a.log", text);
        assert_eq!(
            (&*run.counts(), run.missing().is_empty()),
            (counts, missing.is_empty()),
            "{text}"
        );
        assert_says(&run.missing(), missing);
    }
    assert_says(
        &read(&[fixture("tap/prove-quiet.log")]).missing(),
        "prove with -v",
    );
}

#[test]
fn other_text_that_says_ok_is_no_tap() {
    for text in [
        "ok  \texample.com/a\t0.1s\nok  \texample.com/b\t0.1s",
        "ok",
        "status\nnot ok\n",
        "1..5",
        "a.py ... ok",
    ] {
        assert_says(&refusal(&[file("a.log", text)]), "holds no test results");
    }
}
