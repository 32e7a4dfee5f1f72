//! What holds for any output of pytest, lit, TAP and Go.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::properties::seeded;
use super::support::*;
use super::writers::{Case, Format, RUNNER_FORMATS, Status};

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

/// Tests with distinct names, whose parameters hold text that looks like pytest's own output.
fn cases() -> impl Strategy<Value = Vec<Case>> {
    let parameters = "(\\[([a-z :@é-]|::| - | PASSED | SKIPPED \\(){1,4}\\])?";
    let status = select(&[Status::Passed, Status::Failed, Status::Skipped]);
    let tests = prop::collection::btree_map(("m[ab]", "(Ca)?", parameters), status, 1..12);
    tests.prop_map(|tests| {
        let mut cases = Vec::new();
        for ((suite, class, parameters), status) in tests {
            cases.push(Case {
                suite,
                class,
                name: format!("test_a{parameters}"),
                status,
                millis: 1250,
                message: "no \"fp64\"".into(),
            });
        }
        cases
    })
}

/// Returns the line that [`Run::tests`] should have for a case.
fn expected_line(case: &Case) -> String {
    let status = format!("{:?}", case.status).to_lowercase();
    if case.class.is_empty() {
        format!("{}::{}: {status}", case.suite, case.name)
    } else {
        format!("{}::{}::{}: {status}", case.suite, case.class, case.name)
    }
}

fn sorted_statuses(lines: &[String]) -> Vec<String> {
    let mut statuses: Vec<_> = lines
        .iter()
        .map(|line| line.rsplit(' ').next().unwrap().to_owned())
        .collect();
    statuses.sort();
    statuses
}

/// A line of a file, a position in it, and the text to insert there.
fn damaged_line() -> impl Strategy<Value = (Index, Index, &'static str)> {
    (
        any::<Index>(),
        any::<Index>(),
        select(&["\n", "", "é", " "]),
    )
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn results_survive_a_write_and_a_read(cases in cases()) {
        let mut want: Vec<_> = cases.iter().map(expected_line).collect();
        want.sort();
        for Format { name: format, file_name, write } in RUNNER_FORMATS {
            let mut bytes = Vec::new();
            write(&mut bytes, &cases).unwrap();
            let run = read(&[file(file_name, bytes)]);
            prop_assert_eq!(run.missing(), "", "{}", format);
            prop_assert_eq!(run.warnings(), "", "{}", format);
            prop_assert_eq!(sorted_statuses(&run.tests()), sorted_statuses(&want), "{}", format);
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
        let cut = try_run(&[file(&name, &bytes[..length.index(bytes.len())])]);
        if let Ok(run) = cut
            && run.missing().is_empty()
        {
            prop_assert_eq!(run.tests(), read(&[(name, bytes)]).tests());
        }
    }

    #[test]
    fn lines_in_any_order_and_cut_anywhere_are_read_without_a_panic(
        path in select(&WHOLE_RUNS),
        pieces in prop::collection::vec(damaged_line(), 1..40),
    ) {
        let text = fixture_text(path);
        let lines = Vec::from_iter(text.lines());
        let mut mixed = format!("{}\n", lines[0]);
        for (line, position, inserted) in pieces {
            let line = line.get(&lines);
            let position = line.floor_char_boundary(position.index(line.len() + 1));
            let (start, end) = line.split_at(position);
            mixed.extend([start, inserted, end, "\n"]);
        }
        drop(try_run(&[file("", mixed)]));
    }
}
