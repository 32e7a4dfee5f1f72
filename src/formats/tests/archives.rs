//! Packed uploads, whole and damaged.

use super::support::*;

fn two() -> [File; 2] {
    [passing("a"), passing("b")]
}

#[test]
fn archives_are_detected_by_content_and_may_nest_once() {
    let table = [
        ("tar", tar(&two())),
        ("zip", zip(&two())),
        ("tar.gz", gzip(&tar(&two()))),
        (
            "tar.zst",
            zstd::encode_all(tar(&two()).as_slice(), 1).unwrap(),
        ),
        ("zip.gz", gzip(&zip(&two()))),
        (
            "joined gzips",
            [gzip(&passing("a").1), gzip(&passing("b").1)].concat(),
        ),
        (
            "zip in zip",
            zip(&[file("x", zip(&[passing("a")])), passing("b")]),
        ),
        ("zip in tar.gz", gzip(&tar(&[file("x", zip(&two()))]))),
        ("tar.gz in zip", zip(&[file("x", gzip(&tar(&two())))])),
        (
            "a model in a nested zip",
            tar(&[file(
                "x",
                zip(&[&two()[..], &[file("m.pt", zip(&[passing("c")]))]].concat()),
            )]),
        ),
        ("paths that climb", zip(&under("../../", &two()))),
    ];
    for (kind, bytes) in table {
        let run = read(&[file("", bytes)]);
        assert_eq!(
            run.tests(),
            ["m::C::a: passed", "m::C::b: passed"],
            "{kind}"
        );
        assert_eq!(run.missing(), "", "{kind}");
    }
}

#[test]
fn a_truncated_archive_is_refused_alone_and_incomplete_beside_others() {
    // A tar is whole once its first closing block has been followed by anything.
    let plain = tar(&two());
    for whole in [
        plain[..plain.len() - 511].to_vec(),
        gzip(&plain),
        zip(&two()),
        zstd::encode_all(&*plain, 1).unwrap(),
    ] {
        for length in (0..whole.len()).rev().step_by(whole.len() / 16) {
            let cut = file("cut.tar", &whole[..length]);
            assert_says(&refusal(std::slice::from_ref(&cut)), "cut.tar");
            assert_says(&read(&[cut, passing("c")]).missing(), "cut.tar");
        }
    }
    assert_says(&refusal(&[file("a.tar", &plain[..1024])]), "closing blocks");
}

#[test]
fn a_damaged_entry_fails_its_checksum() {
    let long = file("a.xml", junit(&r#"<testcase name="a"/>"#.repeat(8000)));
    for (sound, damaged) in [("name=\"a\"", "name=\"x\""), ("<testsuite ", "<testsuiXe ")] {
        let mut bytes = zip(&[long.clone(), passing("b")]);
        let at = memchr::memmem::find(&bytes, sound.as_bytes()).unwrap();
        bytes[at..at + damaged.len()].copy_from_slice(damaged.as_bytes());
        let run = read(&[file("r.zip", bytes)]);
        assert_eq!(run.tests(), ["m::C::b: passed"]);
        assert_says(&run.missing(), "r.zip/a.xml");
    }
}

#[test]
fn the_second_of_two_joined_tars_is_not_lost_silently() {
    let joined = [gzip(&tar(&[passing("a")])), gzip(&tar(&[passing("b")]))].concat();
    assert_says(&refusal(&[file("a.tar.gz", joined)]), "more data follows");
}
