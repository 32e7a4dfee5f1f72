//! Logs that are read by a pattern: the uploader's own, benchdnn's and dEQP's.

use super::support::*;
use crate::formats::{Limits, Pattern, Placement};

const SIMPLE: &str = r"^(?<name>\S+): (?<status>\w+)$";

fn read_by(pattern: &str, files: &[File]) -> Result<Run, String> {
    let placement = Placement {
        pattern: Some(Pattern::new(pattern).map_err(|error| error.to_string())?),
        ..Placement::default()
    };
    match try_read(files, &placement, &Limits::DEFAULT) {
        Ok(reading) => Ok(Run::of(reading)),
        Err(error) => Err(error.to_string()),
    }
}

fn refusal_of(pattern: &str, files: &[File]) -> String {
    read_by(pattern, files).err().unwrap()
}

#[test]
fn a_pattern_reads_every_capture() {
    let pattern = r"^(?<suite>\w+)/(?<name>\w+) (?<status>\w+) (?<seconds>[\d.]+)s ?(?<message>.*)";
    let log = "building\n\
               blas/gemm PASS 1.5s\n\
               2026-01-05T06:00:00Z blas/trsm \x1b[31mFail\x1b[0m 0.25s off by 3\n\
               fft/c2c skipped 0s no fp64\n\
               fft/r2c TIMEOUT 60s\n";
    let run = read_by(pattern, &[file("run.log", log)]).unwrap();

    assert_eq!(
        run.tests(),
        [
            "blas::gemm: passed",
            "blas::trsm: failed",
            "fft::c2c: skipped",
            "fft::r2c: failed, timeout"
        ]
    );
    assert_eq!(run.message("trsm"), "off by 3");
    let millis: u32 = run.results.present().map(|(_, test)| test.millis).sum();
    assert_eq!(millis, 61_750);
    assert_eq!(run.missing() + &run.warnings(), "");
}

#[test]
fn a_pattern_may_expect_what_other_readers_remove_or_claim() {
    let table = [
        (r"^  (?<name>\w+) (?<status>\w+)", "  a ok\n  b fail\n"),
        (
            r"^[\d:]+ (?<name>\w+) (?<status>\w+)",
            "06:00:00 a ok\n06:00:01 b fail\n",
        ),
        (
            r"^x\.(?<name>\w+),(?<status>\w+)",
            "x.a,Pass,1\nx.b,Fail,1\n",
        ),
        (
            r"^(?<status>ok|not ok) \d+ (?<name>\w)",
            "1..2\nok 1 a1\nnot ok 2 b2\n",
        ),
    ];
    for (pattern, log) in table {
        let run = read_by(pattern, &[file("run.log", log)]).unwrap();
        assert_eq!(run.tests(), ["a: passed", "b: failed"], "{pattern}");
    }
}

#[test]
fn other_files_are_read_as_usual_beside_a_pattern() {
    let files = [
        file("own.log", "own: ok\n"),
        file("other.tap", "1..1\nok 1 tap\n"),
        passing("xml"),
    ];
    let run = read_by(SIMPLE, &files).unwrap();
    assert_eq!(
        run.tests(),
        ["m::C::xml: passed", "own: passed", "tap: passed"]
    );
}

#[test]
fn a_pattern_that_does_not_fit_refuses_the_whole_upload() {
    let good = file("good.log", "a: ok\n");
    let odd = file("odd.log", "b: ok\nc: flaked\n");
    assert_says(
        &refusal_of(SIMPLE, &[good.clone(), odd]),
        "odd.log gives the pattern the unknown status `flaked` in `c: flaked`",
    );
    assert_says(
        &refusal_of(SIMPLE, &[file("a.log", "a ok\n"), passing("b")]),
        "matches no line",
    );

    let too_long = format!("{SIMPLE}{}", "x?".repeat(500));
    let table = [
        ("", "must capture `name` and `status`"),
        (r"(?<name>\w+)", "must capture `name` and `status`"),
        (
            r"(?<name>a)(?<status>b)(?<mesage>c)",
            "not capture `mesage`",
        ),
        (r"(?<name>x?): (?<status>\w+)", "an empty `name`"),
        (r"(?<name>", "be a regular expression"),
        (r"(?<name>(\w{99}){99})(?<status>b)", "size limit"),
        (&too_long, "at most 1000 characters"),
    ];
    for (pattern, why) in table {
        assert_says(&refusal_of(pattern, std::slice::from_ref(&good)), why);
    }
}

#[test]
fn benchdnn_names_a_test_by_its_command_line() {
    let run = read(&[fixture("benchdnn/matmul.log")]);
    assert_eq!(
        run.tests(),
        [
            "matmul::--matmul --engine=gpu --dt=f16:f16:f16 16x32:32x8: passed",
            "matmul::--matmul --engine=gpu --dt=f64:f64:f64 16x32:32x8: skipped",
            "matmul::--matmul --engine=gpu --dt=s8:s8:f32 16x32:32x8: failed",
            "matmul::--matmul --engine=gpu 16x32:32x8: passed",
        ]
    );
    let skip = "--matmul --engine=gpu --dt=f64:f64:f64 16x32:32x8";
    assert_eq!(run.message(skip), "Data type not supported");
    assert_eq!(run.missing() + &run.warnings(), "");
}

#[test]
fn benchdnns_list_of_failures_counts_nothing_twice() {
    let failure = "1:UNIMPLEMENTED __REPRO: --mode=C --conv b\n";
    let log = format!(
        "0:MISTRUSTED __REPRO: --mode=C --conv a\n{failure}\
         = Failed cases summary (--summary=no-failures to disable) =\n{failure}\
         tests:2 passed:0 skipped:0 mistrusted:1 unimplemented:1 failed:1\n"
    );
    let run = read_text("run.log", &log.repeat(2));
    assert_eq!(
        run.tests(),
        [
            "conv::--mode=C --conv a: skipped",
            "conv::--mode=C --conv b: failed"
        ]
    );
    assert_eq!(run.missing(), "");
}

#[test]
fn deqps_log_names_its_tests_as_deqp_runner_does() {
    let csv = "dEQP-VK.compute.basic.empty_shader,Pass,0\n\
               dEQP-VK.compute.basic.copy_ssbo,Fail,0\n\
               dEQP-VK.compute.basic.shared_atomic,Skip,0\n\
               dEQP-VK.compute.basic.barrier,Pass,0\n";
    let run = read(&[fixture("deqp/deqp-vk.log")]);
    assert_eq!(run.tests(), read_text("results.csv", csv).tests());
    assert_eq!(
        run.message("dEQP-VK.compute.basic.copy_ssbo"),
        "Comparison failed"
    );
    assert_eq!(run.missing() + &run.warnings(), "");
}

#[test]
fn a_log_that_does_not_meet_its_totals_is_incomplete() {
    let benchdnn = fixture_text("benchdnn/matmul.log");
    let deqp = fixture_text("deqp/deqp-vk.log");
    let (until_crash, _) = deqp.split_once("  Fail (").unwrap();
    let table = [
        (
            benchdnn.replace("1:PASSED", "garbled"),
            "benchdnn counted 2 passed tests, and the file names 1",
        ),
        (benchdnn.replace("tests:4", ""), "breaks off after 4 tests"),
        (until_crash.to_owned(), "breaks off after 2 tests"),
        (format!("{deqp}Test run was ABORTED!\n"), "dEQP stopped"),
    ];
    for (log, why) in table {
        assert_says(&read_text("run.log", &log).missing(), why);
    }

    let crashed = read_text("run.log", until_crash).tests();
    assert_says(&crashed[0], "copy_ssbo: failed, crash");
}
