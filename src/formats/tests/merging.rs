//! A retry replaces a failure, different work never does, and without evidence the worst counts.

use itertools::Itertools;

use super::support::*;
use crate::formats::Placement;
use crate::parity::Merge;

/// Returns a suite that runs for ten seconds, with the tests `a`, `b`, `c` and so on.
///
/// Each has one letter in `verdicts`: `.` passes, `F` fails, `s` is skipped, and `-` is absent.
fn suite(name: &str, start_second: Option<u32>, verdicts: &str) -> String {
    let mut entries = String::new();
    for (test, verdict) in ('a'..).zip(verdicts.chars()) {
        let child = match verdict {
            '-' => continue,
            'F' => "<failure/>",
            's' => "<skipped/>",
            _ => "",
        };
        entries += &format!(r#"<testcase classname="m" name="{test}">{child}</testcase>"#);
    }
    let timestamp = match start_second {
        Some(second) => format!("2026-03-02T10:00:{second:02}"),
        None => String::new(),
    };
    format!(r#"<testsuite name="{name}" time="10" timestamp="{timestamp}">{entries}</testsuite>"#)
}

/// Returns a run's results in the letters of [`suite`], with `r` for a flaky pass.
fn letters(run: &Run) -> String {
    let mut letters = String::new();
    for line in run.tests() {
        let (_test, result) = line.split_once(": ").unwrap();
        letters.push(match result {
            "passed" => '.',
            "passed, flaky" => 'r',
            "failed" => 'F',
            _ => 's',
        });
    }
    letters
}

/// Each suite's starting second and verdicts.
type Suites<'a> = &'a [(Option<u32>, &'a str)];

fn as_files(suites: Suites<'_>) -> Vec<File> {
    let mut files = Vec::new();
    for (index, (start, verdicts)) in suites.iter().enumerate() {
        files.push(file(&format!("{index}.xml"), suite("s", *start, verdicts)));
    }
    files
}

fn as_one_file(suites: Suites<'_>) -> Vec<File> {
    let xml = suites
        .iter()
        .enumerate()
        .map(|(index, (start, verdicts))| suite(&format!("s{index}"), *start, verdicts))
        .join("");
    vec![file("r.xml", format!("<testsuites>{xml}</testsuites>"))]
}

#[test]
fn evidence_decides_alike_in_one_file_and_in_several_whatever_the_order_or_the_choice() {
    let cases: [(Suites<'_>, &str); 7] = [
        (&[(Some(0), "..."), (Some(1), ".F.")], ".F."),
        (&[(Some(0), ".FF"), (Some(2), "-.-")], ".FF"),
        (&[(Some(0), ".FF"), (Some(10), "-.F")], ".rF"),
        (&[(None, ".FF"), (None, "-.F"), (None, "--.")], ".rr"),
        (
            &[
                (Some(0), "..."),
                (Some(0), ".F."),
                (Some(20), "-.-"),
                (Some(20), "-F-"),
            ],
            ".F.",
        ),
        (
            &[
                (Some(0), "..."),
                (Some(0), ".F."),
                (Some(20), "-.-"),
                (Some(20), "-.-"),
            ],
            ".r.",
        ),
        (&[(Some(0), ".s.s"), (Some(0), "s.sF")], "...F"),
    ];
    for ((suites, want), merge) in
        cases
            .into_iter()
            .cartesian_product([None, Some(Merge::Best), Some(Merge::Worst)])
    {
        for order in suites.iter().copied().permutations(suites.len()) {
            let run = read_with(
                &Placement {
                    merge,
                    ..Placement::default()
                },
                &as_files(&order),
            );
            assert_eq!(letters(&run), want, "{order:?} as files, {merge:?}");
            assert_eq!(run.warnings(), "");
            let run = read_with(
                &Placement {
                    merge,
                    ..Placement::default()
                },
                &as_one_file(&order),
            );
            assert_eq!(
                (&*letters(&run), &*run.warnings()),
                (want, ""),
                "{order:?} in one file, {merge:?}"
            );
        }
    }
}

#[test]
fn without_evidence_the_worst_counts_and_a_warning_offers_the_choice() {
    let whole_again: Suites<'_> = &[(Some(0), ".F"), (Some(20), "..")];
    let passed_earlier: Suites<'_> = &[(Some(20), ".F"), (Some(0), "-.")];
    for files in [whole_again, passed_earlier].map(as_files) {
        let run = read(&files);
        assert_eq!(letters(&run), ".F");
        assert_says(
            &run.warnings(),
            "0.xml and 1.xml disagree on 1 test, such as m::b",
        );
        assert_says(&run.warnings(), "merge=worst");
        for (merge, want) in [(Merge::Best, ".r"), (Merge::Worst, ".F")] {
            let run = read_with(
                &Placement {
                    merge: Some(merge),
                    ..Placement::default()
                },
                &files,
            );
            assert_eq!((&*letters(&run), &*run.warnings()), (want, ""));
        }
    }
}

#[test]
fn entries_of_one_name_in_one_suite_are_tries_only_if_the_runner_says_so() {
    let entry = |attributes: &str, child: &str| {
        format!(r#"<testcase classname="m" name="a" {attributes}>{child}</testcase>"#)
    };
    let pass = entry("", "");
    let read = |head: &str, entries: &str| {
        read_text("r.xml", &format!("<testsuite {head}>{entries}</testsuite>"))
    };
    assert_eq!(letters(&read(r#"name="s""#, &pass.repeat(2))), ".");
    assert_eq!(letters(&read(r#"name="pytest""#, &pass.repeat(2))), "r");
    let unexplained = read(r#"name="s""#, &(entry("", "<failure/>") + &pass));
    assert_eq!(letters(&unexplained), "F");
    assert_says(&unexplained.warnings(), "r.xml: a has several results");
    let two_sources = entry(r#"file="blas.cpp""#, "<failure/>") + &entry(r#"file="fft.cpp""#, "");
    assert_eq!(letters(&read(r#"name="s""#, &two_sources)), "F");
}

fn in_pytorch_job(id: u32, files: &[File]) -> Vec<File> {
    under(
        &format!("test-reports-test-default-1-1-linux_{id}/test-reports/python-pytest/m/"),
        files,
    )
}

#[test]
fn in_one_pytorch_job_the_last_report_counts_unless_they_are_ranks() {
    let cases: [(Suites<'_>, &str); 4] = [
        (&[(Some(0), ".F-"), (Some(20), "-..")], ".r."),
        (&[(Some(0), ".F"), (Some(0), "-.")], ".r"),
        (&[(Some(0), ".."), (Some(20), "-F")], ".F"),
        (&[(Some(0), ".F"), (Some(1), "..")], ".F"),
    ];
    for (suites, want) in cases {
        let run = read(&in_pytorch_job(1, &as_files(suites)));
        assert_eq!(
            (&*letters(&run), &*run.warnings()),
            (want, ""),
            "{suites:?}"
        );
    }
}

#[test]
fn pytorchs_side_jobs_are_left_out_or_named() {
    let real = in_pytorch_job(1, &as_files(&[(None, "Fs")]));
    let disabled_test = file(
        "r.xml",
        junit(&r#"<testcase classname="m" name="b"/>"#.repeat(50)),
    );
    assert_eq!(
        letters(&read(
            &[real.clone(), in_pytorch_job(2, &[disabled_test])].concat()
        )),
        "Fs"
    );
    let twin = in_pytorch_job(2, &as_files(&[(None, ".s")]));
    assert_says(
        &read(&[real, twin].concat()).warnings(),
        "more than one job gave default, shard 1/1",
    );
}

#[test]
fn a_failure_in_one_bazel_shard_counts() {
    let shard = |index, verdicts| {
        file(
            &format!("bazel-testlogs/p/t/shard_{index}_of_2/test.xml"),
            suite("s", None, verdicts),
        )
    };
    assert_eq!(letters(&read(&[shard(1, ".."), shard(2, ".F")])), ".F");
}

#[test]
fn a_later_attempt_replaces_a_broken_file_only_with_that_file() {
    let attempt = |number, files: &[File]| {
        let placement = Placement {
            attempt: Some(number),
            ..Placement::default()
        };
        try_read(files, &placement, &crate::formats::Limits::DEFAULT).unwrap()
    };
    for (name, is_complete) in [("TEST-20260302100500.xml", true), ("rerun.xml", false)] {
        let mut reading = attempt(
            1,
            &[
                passing("a"),
                file("TEST-20260302100000.xml", "<testsuite><testcase"),
            ],
        );
        reading
            .parts
            .extend(attempt(2, &[file(name, passing("a").1)]).parts);
        assert_eq!(Run::of(reading).missing().is_empty(), is_complete, "{name}");
    }
}

#[test]
fn two_records_of_json_lines_are_tries_only_if_the_file_says_so() {
    let table = [
        ("", "F"),
        (r#", "flaky": true"#, "r"),
        (r#", "attempt": 2"#, "r"),
    ];
    for (mark, want) in table {
        let failure = r#"{"name": "t", "status": "failed"}"#;
        let pass = format!(r#"{{"name": "t", "status": "passed"{mark}}}"#);
        let run = read_text("a.jsonl", &format!("{failure}\n{pass}\n"));
        assert_eq!(letters(&run), want, "{mark}");
    }
}

#[test]
fn names_in_json_lines_lose_only_what_differs_from_run_to_run() {
    let table = [
        ("test_a[1]@gpu0", "test_a[1]"),
        ("scan (run 1/2)", "scan"),
        ("All/Pool.Frees/0x55d0c8a1e2b0", "All/Pool.Frees/0x…"),
        ("test_load (gpu_test)", "test_load (gpu_test)"),
    ];
    for (written, want) in table {
        let record = format!(r#"{{"name": "{written}", "status": "passed"}}"#);
        let run = read_text("a.jsonl", &record);
        assert_eq!(run.tests(), [format!("{want}: passed")]);
    }
}
