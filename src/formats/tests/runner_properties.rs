//! What holds for any output of pytest, lit, TAP and Go.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::properties::seeded;
use super::support::*;
use super::writers::{Case, Status, python};
use crate::formats::{Limits, Placement};

const WHOLE_RUNS: [&str; 9] = [
    "pytest-output/odd.log",
    "pytest-output/odd-xdist.log",
    "pytest-output/odd-summary.log",
    "pytest-output/odd.json",
    "pytest-output/crash-xdist.jsonl",
    "lit/odd.log",
    "lit/odd.json",
    "tap/odd.tap",
    "go/repeat-and-bench.jsonl",
];

#[test]
fn the_way_a_file_was_saved_changes_nothing() {
    for path in WHOLE_RUNS {
        let text = fixture_text(path);
        let mut forms = vec![
            text.replace('\n', "\r\n").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            text.replace('\n', "\n\n").into_bytes(),
            text.trim_end().into(),
            format!("\u{feff}\n{text}").into_bytes(),
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
        ];
        if !path.contains(".json") || path.starts_with("go/") {
            let job =
                format!("##[group]Run tests\n{text}##[error]Process completed with exit code 1.");
            forms.push(
                job.lines()
                    .flat_map(|line| ["2026-01-05T06:00:00.1234567Z ", line, "\n"])
                    .collect::<String>()
                    .into(),
            );
        }
        let want = read(&[fixture(path)]).tests();
        for (form, bytes) in forms.into_iter().enumerate() {
            let run = read(&[file("", bytes)]);
            assert_eq!(
                (run.tests(), run.missing()),
                (want.clone(), String::new()),
                "{path}, form {form}"
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn results_survive_a_write_and_a_read(
        tests in prop::collection::btree_map(
            ("m[ab]", "(Ca)?", "(\\[([a-z :@é-]|::| - | PASSED | SKIPPED \\(){1,4}\\])?"),
            select(&[Status::Passed, Status::Failed, Status::Skipped]),
            1..12,
        ),
    ) {
        let case = |((suite, class, parameters), status): ((String, String, String), Status)| {
            Case { suite, class, name: format!("test_a{parameters}"), status, millis: 1250, message: "no \"fp64\"".into() }
        };
        let cases = Vec::from_iter(tests.into_iter().map(case));
        let mut want = Vec::from_iter(cases.iter().map(|case| {
            let test = format!("{}::{}::{}", case.suite, case.class, case.name).replacen("::::", "::", case.class.is_empty().into());
            format!("{test}: {}", format!("{:?}", case.status).to_lowercase())
        }));
        want.sort();
        let statuses = |tests: &[String]| {
            let mut statuses = Vec::from_iter(tests.iter().map(|test| test.rsplit(' ').next().unwrap().to_owned()));
            statuses.sort();
            statuses
        };
        for (format, name, write) in python::WRITERS {
            let mut bytes = Vec::new();
            write(&mut bytes, &cases).unwrap();
            let run = read(&[file(name, bytes)]);
            prop_assert_eq!((run.missing(), run.warnings()), (String::new(), String::new()), "{}", format);
            prop_assert_eq!(statuses(&run.tests()), statuses(&want), "{}", format);
            if format.starts_with("pytest") || *format == "JSON Lines" {
                prop_assert_eq!(&run.tests(), &want, "{}", format);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_cut_file_is_refused_or_incomplete_or_whole(path in select(&WHOLE_RUNS), length: Index) {
        let (name, bytes) = fixture(path);
        let cut = try_read(&[file(&name, &bytes[..length.index(bytes.len())])], &Placement::default(), &Limits::DEFAULT);
        if let Ok(run) = cut.map(Run::of) {
            prop_assert!(!run.missing().is_empty() || run.tests() == read(&[(name, bytes)]).tests());
        }
    }

    #[test]
    fn lines_in_any_order_and_cut_anywhere_are_read_without_a_panic(
        path in select(&WHOLE_RUNS),
        pieces in prop::collection::vec((any::<Index>(), any::<Index>(), select(&["\n", "", "é", " "])), 1..40),
    ) {
        let text = fixture_text(path);
        let lines = Vec::from_iter(text.lines());
        let mut mixed = format!("{}\n", lines[0]);
        for (line, at, inserted) in pieces {
            let line = line.get(&lines);
            let (start, end) = line.split_at(line.floor_char_boundary(at.index(line.len() + 1)));
            mixed.extend([start, inserted, end, "\n"]);
        }
        drop(try_read(&[file("", mixed)], &Placement::default(), &Limits::DEFAULT));
    }
}
