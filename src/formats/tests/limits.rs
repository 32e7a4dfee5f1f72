//! Input that is too large, or made to become so.

use super::support::*;
use crate::formats::Limits;

#[test]
fn a_refusal_names_its_limit() {
    let entries = |count, width| -> String {
        (0..count)
            .map(|n| format!(r#"<testcase name="{n:0width$}"/>"#))
            .collect()
    };
    let padded = junit(&" ".repeat(2 << 20));
    let small = Limits {
        max_unpacked_mib: 1,
        max_entries: 3,
        max_tests: 100,
        ..Limits::DEFAULT
    };
    let table = [
        (gzip(padded.as_bytes()), &small, "--max-unpacked-mib"),
        (
            gzip(&zip(&[file("a.xml", &padded)])),
            &small,
            "--max-unpacked-mib",
        ),
        (
            gzip(&tar(&[file("unrelated.bin", &padded)])),
            &small,
            "--max-unpacked-mib",
        ),
        (
            tar(&["a", "b", "c", "d"].map(passing)),
            &small,
            "--max-entries",
        ),
        (
            zip(&["a", "b", "c", "d"].map(passing)),
            &small,
            "--max-entries",
        ),
        (junit(&entries(101, 1)).into_bytes(), &small, "--max-tests"),
        (
            zip(&[file("x", tar(&[file("y", zip(&[passing("a")]))]))]),
            &small,
            "--max-nesting",
        ),
        (
            junit(&entries(1100, 1000)).into_bytes(),
            &Limits {
                max_text_mib: 1,
                ..Limits::DEFAULT
            },
            "--max-text-mib",
        ),
    ];
    for (bytes, limits, flag) in table {
        assert_says(&refusal_within(&[file("", bytes)], limits), flag);
    }
}

#[test]
fn a_zip_that_announces_too_many_entries_is_not_opened() {
    let record = [
        &b"PK\x06\x06\x2c"[..],
        &[0; 27],
        &u64::to_le_bytes(10_000_000),
    ]
    .concat();
    assert_says(
        &refusal(&[file(
            "",
            [
                &b"PK\x03\x04"[..],
                &record,
                b"PK\x06\x07",
                &[0; 16],
                b"PK\x05\x06",
                &[0; 18],
            ]
            .concat(),
        )]),
        "--max-entries",
    );
}

#[test]
fn endless_nesting_is_refused() {
    assert_says(
        &refusal(&[file("a.xml", "<testsuite>".repeat(5000))]),
        "deep",
    );
    assert_says(
        &refusal(&[file("a.gz", gzip(&gzip(&gzip(&passing("a").1))))]),
        "three times",
    );
}

#[test]
fn entities_are_neither_fetched_nor_expanded() {
    let doctype =
        r#"<!DOCTYPE t [<!ENTITY a "aa"><!ENTITY b "&a;&a;"><!ENTITY f SYSTEM "secret.txt">]>"#;
    let report = junit(r#"<testcase name="&b;&lt;&#x41;"><failure>&f;</failure></testcase>"#);
    let run = read_text("a.xml", &format!("{doctype}{report}"));
    assert_eq!(run.tests(), ["s::&b;<A: failed"]);
    assert_eq!(run.message("&b;<A"), "&f;");
}

#[test]
fn long_detail_keeps_its_head_and_tail() {
    let body = format!("head\n{}tail", "line\n".repeat(100_000));
    let run = read_text(
        "a.xml",
        &junit(&format!(
            r#"<testcase name="t"><failure>{body}</failure></testcase>"#
        )),
    );
    let detail = &run.reading.parts[0].details[&crate::parity::StoredId(0)];
    assert!(
        detail.starts_with("head") && detail.ends_with("tail") && detail.len() < 17_000,
        "{}",
        detail.len()
    );
}
