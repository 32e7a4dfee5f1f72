//! deqp-runner's, piglit's and test-backend-ops's reports, and the packings that piglit uses.

use std::io::Read;

use super::support::*;
use crate::formats::Limits;

const OPS: &str = "\"backend_name\",\"op_name\",\"op_params\",\"test_mode\",\
                   \"supported\",\"error_message\",\"backend_reg_name\"\n";

fn op(backend: &str, parameters: &str, message: &str) -> String {
    format!("\"{backend}\",\"ADD\",\"{parameters}\",\"test\",\"1\",\"{message}\",\"\"\n")
}

#[test]
fn only_what_deqp_runner_saw_pass_is_a_pass() {
    let table = [
        ("Warn", "passed"),
        ("Flake", "passed, flaky"),
        ("KnownFlake", "xfailed"),
        ("Missing", "error"),
        ("UnexpectedImprovement(Pass)", "passed"),
        ("UnexpectedImprovement(Fail)", "failed"),
        ("UnexpectedImprovement(Skip)", "skipped"),
        ("Wobbly", "error"),
    ];
    for (status, want) in table {
        let run = read_text(
            "results.csv",
            &format!("z,Pass,0\nspec@gl 1.0@a (1,2),{status},0.5\n"),
        );
        assert_eq!(
            run.tests(),
            [
                format!("spec@gl 1.0::spec@gl 1.0@a (1,2): {want}"),
                "z: passed".into()
            ]
        );
    }
}

#[test]
fn deqp_runners_failures_need_its_results() {
    let [results, failures] = ["deqp/results.csv", "deqp/failures.csv"].map(fixture);
    assert_says(
        &read(std::slice::from_ref(&failures)).missing(),
        "results.csv",
    );
    let list = file("ci/radv-fails.txt", "dEQP-VK.a.b,Fail\n");
    let other = file("jobs.csv", "job,state\nlint,Pass\nbuild,Fail\n");
    let run = read(&[results, failures, list, other]);
    assert_eq!(
        (run.counts(), run.missing()),
        (
            "3 passed, 3 failed, 1 skipped, 1 xfailed".into(),
            String::new()
        )
    );
}

#[test]
fn a_row_that_breaks_off_is_no_pass() {
    let cut_op = format!(
        "{OPS}{}\"V0\",\"ADD\",\"b\",\"test\",\"1\",\"",
        op("V0", "a", "")
    );
    for text in [
        "a.a,Pass,1\na.b,Pass,1\na.c,Pa",
        "a.a,Pass,1\na.b,Pass,1\na.c",
        &cut_op,
    ] {
        let run = read_text("a.csv", text);
        assert_says(&run.missing(), "line 3");
        assert!(run.summary.counts().tests() < if text == cut_op { 2 } else { 3 });
    }
}

#[test]
fn an_operation_has_its_worst_result() {
    let rows = [
        op("V0", "a", "test failed"),
        op("V0", "a", ""),
        op("V0", "b", ""),
        op("V0", "b", ""),
    ]
    .concat();
    let remark = format!(
        "a log line\n[ADD] NMSE = 0.1 > 0.0 {}",
        op("V0", "c", "test failed")
    );
    let run = read_text(
        "a.csv",
        &format!("found 1 device\n{OPS}{rows}{remark}{OPS}"),
    );
    assert_eq!(
        run.tests(),
        [
            "ADD::ADD(a): failed",
            "ADD::ADD(b): passed",
            "ADD::ADD(c): failed"
        ]
    );
    assert_eq!(run.message("ADD(c)"), "test failed [ADD] NMSE = 0.1 > 0.0");
    assert_eq!(
        (run.missing(), run.warnings()),
        (String::new(), String::new())
    );
    let two = read_text(
        "a.csv",
        &format!("{OPS}{}{}", op("V0", "a", "test failed"), op("V1", "a", "")),
    );
    assert_eq!(two.tests(), ["ADD::ADD(a): failed"]);
    assert_says(&two.warnings(), "several backends");
    let lost = format!("{OPS}failed to allocate tensors [V0] {}", op("V0", "a", ""));
    assert_says(&read_text("a.csv", &lost).missing(), "failed to allocate");
}

#[test]
fn piglits_json_and_xml_agree() {
    let json = r#"{"__type__": "TestrunResult", "tests": {
        "api@gl-1.0@a.b": {"result": "skip", "out": "Test requires GL_ARB_sync\n"},
        "spec@c": {"result": "warn"},
        "spec@d": {"result": "crash", "out": "drawing\n", "err": "Assertion failed\n"},
        "spec@e": {"result": "fail", "out": "Probe differs\n",
            "subtests": {"x.y": "fail", "z": "pass"}}}}"#;
    let xml = r#"<testsuites><testsuite name="piglit">
        <testcase classname="piglit.api_.gl-1_0" name="a_b" status="skip">
            <system-out>bin/a -auto&#10;Test requires GL_ARB_sync</system-out>
            <skipped type="skip"/></testcase>
        <testcase classname="piglit.spec" name="c" status="warn"/>
        <testcase classname="piglit.spec" name="d" status="crash">
            <system-err>Assertion failed&#10;&#10;pid: [7]
            </system-err><system-out>bin/d&#10;drawing</system-out><error type="crash"/></testcase>
        <testsuite name="piglit.spec.e">
            <testcase classname="piglit.spec.e" name="x.y" status="fail">
                <failure type="fail"/></testcase>
            <testcase classname="piglit.spec.e" name="z" status="pass"/>
            <system-out>bin/e&#10;Probe differs</system-out></testsuite></testsuite></testsuites>"#;
    let runs = [
        read_text("results.json", json),
        read_text("results.xml", xml),
    ];
    assert_eq!(runs[0].tests(), runs[1].tests());
    for run in runs {
        assert_eq!(run.counts(), "2 passed, 2 failed, 1 skipped");
        let reasons = ["a_b", "d", "x.y"].map(|name| run.message(name));
        assert_eq!(
            reasons,
            [
                "Test requires GL_ARB_sync",
                "Assertion failed",
                "Probe differs"
            ]
        );
    }
}

#[test]
fn piglits_subtests_hide_no_crash_and_an_unfinished_test_no_loss() {
    let report = |test: &str| format!(r#"{{"results_version": 10, "tests": {{"g@t": {test}}}}}"#);
    let run = read_text(
        "",
        &report(r#"{"result": "crash", "out": "\udcff", "subtests": {"a": "pass"}}"#),
    );
    assert_eq!(
        run.tests(),
        ["piglit.g.t::a: passed", "piglit.g::t: failed, crash"]
    );
    assert_says(
        &read_text("", &report(r#"{"result": "incomplete"}"#)).missing(),
        "never finished",
    );
    let long = report(&format!(
        r#"{{"out": "{}", "result": "fail"}}"#,
        "line\\n".repeat(50_000)
    ));
    assert_eq!(read_text("", &long).counts(), "0 passed, 1 failed");
    assert_says(
        &refusal(&[file("", report("\n{}"))]),
        "missing field `result` at line 2",
    );
}

#[test]
fn bzip2_and_xz_are_read_whole_and_within_the_limit() {
    type Packer = fn(&[u8]) -> Box<dyn Read + '_>;
    let packers: [Packer; 2] = [
        |bytes| {
            Box::new(bzip2::read::BzEncoder::new(
                bytes,
                bzip2::Compression::fast(),
            ))
        },
        |bytes| Box::new(liblzma::read::XzEncoder::new(bytes, 0)),
    ];
    let report = fixture("piglit/results.json");
    for packer in packers {
        let pack = |bytes: &[u8]| {
            let mut packed = Vec::new();
            packer(bytes).read_to_end(&mut packed).unwrap();
            packed
        };
        let packed = [pack(&report.1[..99]), pack(&report.1[99..])].concat();
        assert_eq!(
            read(&[file("", &packed)]).counts(),
            "3 passed, 4 failed, 1 skipped"
        );
        assert_says(
            &read(&[passing("a"), file("r", &packed[..packed.len() - 3])]).missing(),
            "r (default)",
        );
        let limits = Limits {
            max_unpacked_mib: 1,
            ..Limits::DEFAULT
        };
        let padded = pack(junit(&" ".repeat(2 << 20)).as_bytes());
        assert_says(
            &refusal_within(&[file("", padded)], &limits),
            "--max-unpacked-mib",
        );
    }
}

#[test]
fn the_way_a_report_was_saved_changes_nothing() {
    let tables = ["deqp/results.csv", "ggml/support.csv"];
    for path in [
        "piglit/results.json",
        "bazel/console.log",
        "ctest/programs/verbose-j4.log",
    ]
    .iter()
    .chain(&tables)
    {
        let text = fixture_text(path);
        let mut forms = vec![
            format!("\u{feff}\n{}", text.replace('\n', "\r\n")).into_bytes(),
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ];
        if tables.contains(path) {
            for separator in *b",;\t" {
                forms.push(as_saved_by_a_spreadsheet(&text, separator));
            }
        }
        for form in forms {
            let run = read(&[file("", form)]);
            assert_eq!(
                (run.tests(), run.missing()),
                (read(&[fixture(path)]).tests(), String::new()),
                "{path}"
            );
        }
    }
}

#[test]
fn a_piglit_test_may_lie_across_the_end_of_a_buffer() {
    let test = concat!(
        r#""g@té": {"returncode": -9, "time": {"start": 1.5e0, "end": 2.5}, "#,
        r#""result": "crash", "err": null}"#
    );
    let head = r#"{"__type__": "TestrunResult", "tests": {"#;
    for inside in 0..test.len() + 2 {
        let padding = " ".repeat((64 << 10) - head.len() - inside);
        let run = read_text("", &format!("{head}{padding}{test}}}}}"));
        assert_eq!(
            (run.counts(), run.summary.seconds()),
            ("0 passed, 1 failed".into(), 1.0),
            "{inside}"
        );
    }
}

/// Returns a CSV table with a title, empty rows, an empty column and another separator.
fn as_saved_by_a_spreadsheet(table: &str, separator: u8) -> Vec<u8> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(table.as_bytes());
    let mut sheet = csv::WriterBuilder::new()
        .flexible(true)
        .delimiter(separator)
        .from_writer(Vec::new());
    sheet.write_record(["Nightly", "", ""]).unwrap();
    for row in reader.records() {
        sheet.write_record(["", "", ""]).unwrap();
        sheet.write_record(row.unwrap().iter().chain([""])).unwrap();
    }
    sheet.into_inner().unwrap()
}
