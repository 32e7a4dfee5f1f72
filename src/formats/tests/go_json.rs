//! `go test -json`.

use super::support::*;

#[test]
fn every_way_for_a_package_to_end_is_read() {
    let want = [
        "blas::TestAxpy: passed",
        "blas::TestGemm/f16_packed: failed",
        "blas::TestGemm/f32: passed",
        "blas::TestGemm: failed",
        "blas::TestPeer: skipped",
        "exits::(whole suite): error",
        "exits::TestA: passed",
        "fft::TestAxpy: passed",
        "fft::TestPlan: failed, timeout",
        "nobuild::(whole suite): error, failed build",
    ];
    let text = fixture_text("go/odd.jsonl");
    // With spaces, no line has the exact form that is read without the JSON parser.
    for text in [text.replace("\":\"", "\": \""), text] {
        let run = read_text("a.json", &text);
        assert_eq!(
            run.tests(),
            want.map(|test| format!("example.com/accel/{test}"))
        );
        assert_eq!(
            (run.missing(), run.warnings()),
            (String::new(), String::new())
        );
        assert_eq!(
            [run.message("TestGemm/f16_packed"), run.message("TestPeer")],
            ["got \"3\", want 4", "needs two devices"]
        );
    }
}

#[test]
fn repeats_are_not_flaky_and_benchmarks_are_no_tests() {
    let run = read(&[fixture("go/repeat-and-bench.jsonl")]);
    assert_eq!(
        (run.counts(), run.missing()),
        ("1 passed".into(), String::new())
    );
}

#[test]
fn plain_lines_may_stand_between_events() {
    let text = format!(
        "go: downloading {{x}}\nFAIL\tp [build failed]\n{}done",
        fixture_text("go/repeat-and-bench.jsonl")
    );
    let run = read_text("a.json", &text);
    assert_eq!(
        run.tests(),
        [
            "example.com/accel/blas::TestAxpy: passed",
            "p::(whole suite): error, failed build"
        ]
    );
    assert_eq!(run.missing(), "");
}
