//! lit's JSON and console output, against the XML of the same run.

use super::support::*;

fn output(name: &str) -> File {
    fixture(&format!("lit/{name}"))
}

const TESTS: [&str; 9] = [
    "Kernels-v1.Kernels-v1::top.ll: passed",
    "Kernels-v1.Ops/gpu_v2::add (1 of 2).ll: passed",
    "Kernels-v1.Ops::double.ll: skipped",
    "Kernels-v1.Ops::empty.ll: error",
    "Kernels-v1.Ops::imitates.ll: failed",
    "Kernels-v1.Ops::race.ll: passed, flaky",
    "Kernels-v1.Ops::xfail.ll: xfailed",
    "Kernels-v1.Ops::xpass.ll: failed, unexpected pass",
    "Kernels-v1.lower::add.ll: passed",
];

#[test]
fn every_format_gives_the_same_tests_and_corrects_the_xml() {
    for name in ["odd.json", "odd.log", "all.log", "lists.log"] {
        for run in [
            read(&[output(name)]),
            read(&[output("odd.xml"), output(name)]),
        ] {
            assert_eq!(run.tests(), TESTS, "{name}");
            assert_eq!(
                (run.missing(), run.warnings()),
                (String::new(), String::new()),
                "{name}"
            );
        }
    }
}

#[test]
fn the_xml_alone_warns_that_it_hides_expected_failures() {
    let run = read(&[output("odd.xml")]);
    assert_eq!(run.counts(), "5 passed, 3 failed, 1 skipped");
    assert_says(&run.warnings(), "XFAIL");
    assert_eq!(read(&[passing("a")]).warnings(), "");
}

#[test]
fn a_message_is_the_tools_first_error() {
    for name in ["odd.xml", "odd.json", "odd.log"] {
        assert_eq!(
            read(&[output(name)]).message("imitates.ll"),
            "imitates.ll:3: error: expected string not found"
        );
    }
}

#[test]
fn output_that_leaves_tests_out_is_incomplete() {
    for name in ["succinct.log", "quiet.log"] {
        assert_says(
            &read(&[output(name)]).missing(),
            "lit counted 9 tests, and the file names 3",
        );
        assert_eq!(read(&[output(name), output("odd.json")]).missing(), "");
    }
    for name in ["stopped.log", "stopped.xml"] {
        assert_says(
            &read(&[output(name), output("odd.json")]).missing(),
            "lit stopped",
        );
    }
    assert_eq!(read(&[output("filtered.log")]).missing(), "");
}

#[test]
fn verdicts_that_a_test_prints_do_not_count() {
    let log = fixture_text("lit/all.log").replace("# | PASS", "PASS");
    assert_eq!(read_text("a.log", &log).tests(), TESTS);
    let log = "PASS: S :: a (1 of 2)\nPASS: S :: ghost (1 of 1)\n\
               NOEXE: S :: b (2 of 2)\nPASS: T :: c (1 of 1)";
    assert_eq!(
        read_text("a.log", log).tests(),
        ["S.S::a: passed", "S.S::b: error", "T.T::c: passed"]
    );
}
