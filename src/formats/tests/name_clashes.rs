//! Different tests never share an identity unnoticed, and one test never has two.

use super::support::*;

fn case(classname: &str, verdict: &str) -> String {
    format!(r#"<testcase classname="{classname}" name="t">{verdict}</testcase>"#)
}

#[test]
fn under_a_named_suite_a_test_that_modules_share_has_one_name_and_the_worst_result() {
    let [a, b] = [case("p.a", "<failure/>"), case("p.b", "")];
    let together = read_as("unit", &[file("r.xml", junit(&format!("{a}{b}")))]);
    let apart = read_as(
        "unit",
        &[file("1.xml", junit(&a)), file("2.xml", junit(&b))],
    );
    assert_eq!([together.tests(), apart.tests()], [["unit::t: failed"]; 2]);
    assert_says(&together.warnings(), "different tests share a name");
    assert_eq!(
        read_as("unit", &[file("r.xml", junit(&b))]).tests(),
        ["unit::t: passed"]
    );
}

#[test]
fn files_that_disagree_are_named() {
    let files = [
        file("blas/r.xml", junit(&case("Smoke", "<failure/>"))),
        file("fft/r.xml", junit(&case("Smoke", ""))),
    ];
    assert_says(
        &read_as("@file", &files).warnings(),
        "blas/r.xml and fft/r.xml disagree on 1 test",
    );
    assert_says(&read(&files).warnings(), "set suite=@file");
}

#[test]
fn a_file_is_known_by_the_folder_that_was_typed() {
    let top = tempfile::tempdir().unwrap();
    let folder = top.path().join("blas");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("r.xml"), passing("a").1).unwrap();
    for typed in [folder.join("r.xml"), folder] {
        assert_eq!(read_path(&typed).reading.files[0].path, "blas/r.xml");
    }
}

#[test]
fn pytorchs_raw_and_rewritten_reports_give_one_identity() {
    let read = |attributes: &str| {
        let path = "test-reports/python-pytest/dist.test_foo/r.xml";
        read(&[file(
            path,
            junit(&format!(r#"<testcase name="t" {attributes}/>"#)),
        )])
        .tests()
    };
    assert_eq!(
        read(r#"classname="test_foo" file="dist.py""#),
        read(r#"classname="test.dist.test_foo""#)
    );
    assert_eq!(
        read(r#"classname="In" file="dist/test_foo/Out.py""#),
        read(r#"classname="test.dist.test_foo.Out.In""#)
    );
}

#[test]
fn a_disabled_duplicate_leaves_the_plain_name_to_the_test_that_runs() {
    let entries = r#"
        <testcase classname="S" name="DISABLED_Big" status="notrun" result="suppressed"/>
        <testcase classname="S" name="Big" status="run" result="completed"/>"#;
    let run = read_text(
        "r.xml",
        &format!(
            r#"<testsuites name="AllTests"><testsuite name="S">{entries}</testsuite></testsuites>"#
        ),
    );
    assert_eq!(
        run.tests(),
        ["S::Big #2: skipped, disabled", "S::Big: passed"]
    );
}

#[test]
fn a_zip_with_two_entries_of_one_name_is_incomplete() {
    let packed = zip(&[file("1.xml", passing("a").1), file("2.xml", passing("b").1)]);
    let alike = regex::bytes::Regex::new("2[.]xml")
        .unwrap()
        .replace_all(&packed, &b"1.xml"[..])
        .into_owned();
    assert_says(
        &read(&[file("r.zip", alike)]).missing(),
        "several entries of one name",
    );
}

#[test]
fn an_unreadable_packing_is_a_loss_unless_it_is_a_core_dump() {
    let missing = |name| read(&[passing("a"), file(name, b"\xfd7zXZ\0")]).missing();
    assert_eq!(missing("core.xz"), "");
    assert_says(&missing("report.xz"), "truncated or damaged");
}

#[test]
fn different_tests_of_one_name_in_one_file_are_not_retries() {
    let verdict =
        |number, word| format!("{number}/2 Test #{number}: smoke ....{word}    0.01 sec\n");
    let log = format!(
        "Test project /b\n{}{}50% tests passed, 1 tests failed out of 2\n",
        verdict(1, "***Failed"),
        verdict(2, "   Passed")
    );
    let suite = |name, verdict| {
        format!(
            r#"<testsuite name="{name}">{}</testsuite>"#,
            case("test", verdict)
        )
    };
    let xml = format!(
        "<testsuites>{}{}</testsuites>",
        suite("gemm", "<failure/>"),
        suite("fft", "")
    );
    for (run, want) in [
        (read_text("ctest.log", &log), "smoke: failed"),
        (read_text("r.xml", &xml), "test::t: failed"),
    ] {
        assert_eq!(run.tests(), [want]);
        assert_says(&run.warnings(), "different tests share a name");
    }
}
