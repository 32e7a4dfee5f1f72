//! What holds for any input. The seed is fixed, so a failure repeats.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use quick_xml::escape::escape;

use super::support::*;
use crate::formats::{self, Limits, Placement};
use crate::parity::{Catalog, Merge, Outcome, Results, RunSummary, Status, TestName};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Written {
    status: Status,
    flaky: bool,
    millis: u32,
    message: String,
}

type Report = BTreeMap<TestName, Written>;

/// `name` is a pattern: a narrow one makes reports share tests.
fn report(name: &'static str) -> impl Strategy<Value = Report> {
    let test = ("m[ab](\\.n)?", "(Ca|Cb\\.In)?", name).prop_map(|(suite, class, name)| TestName {
        config: "default".into(),
        suite,
        class,
        name,
    });
    let result = (
        select(&Status::ALL[..5]),
        any::<bool>(),
        0..10_000_000_u32,
        "[a-z<&\"é]([ -~]{0,12}[a-z])?",
    );
    let result = result.prop_map(|(status, flaky, millis, message)| {
        let passed = status == Status::Passed;
        Written {
            status,
            flaky: flaky && passed,
            millis,
            message: if passed { String::new() } else { message },
        }
    });
    prop::collection::btree_map(test, result, 1..12)
}

fn as_junit(report: &Report) -> String {
    let entry = |(test, result): (&TestName, &Written)| {
        let message = escape(&result.message);
        let child = match result.status {
            Status::Passed if result.flaky => "<rerun/>".to_owned(),
            Status::Passed => String::new(),
            Status::Failed => format!(r#"<failure message="{message}"/>"#),
            Status::Xfailed => format!(r#"<skipped type="pytest.xfail" message="{message}"/>"#),
            status => format!(r#"<{status} message="{message}"/>"#),
        };
        let classname = format!("{}.{}", test.suite, test.class);
        let classname = classname.trim_end_matches('.');
        let name = escape(&test.name);
        let time = f64::from(result.millis) / 1e3;
        format!(
            r#"<testcase classname="{classname}" name="{name}" time="{time}">{child}</testcase>"#
        )
    };
    junit(&report.iter().map(entry).collect::<String>())
}

fn as_json_lines(report: &Report) -> String {
    let line = |(test, result): (&TestName, &Written)| {
        let record = serde_json::json!({
            "suite": test.suite,
            "class": test.class,
            "name": test.name,
            "status": result.status,
            "flaky": result.flaky,
            "seconds": f64::from(result.millis) / 1e3,
            "message": result.message,
        });
        format!("{record}\n")
    };
    report.iter().map(line).collect()
}

fn read_back(text: &str) -> Report {
    let run = read_text("", text);
    let written = |outcome: &Outcome| Written {
        status: outcome.status,
        flaky: outcome.is_flaky(),
        millis: outcome.millis,
        message: run.reading.messages.text(outcome.message).to_owned(),
    };
    run.results
        .present()
        .map(|(id, outcome)| (run.reading.catalog.test(id).into(), written(outcome)))
        .collect()
}

/// The run that these uploads make, in terms that do not depend on test ids.
fn merged<'a>(
    uploads: impl Iterator<Item = &'a [File]>,
) -> (BTreeMap<TestName, Outcome>, RunSummary) {
    // Whether a file looks like a rerun of failures depends on what is uploaded with it. Where the
    // best result counts either way, that makes no difference.
    let placement = Placement {
        merge: Some(Merge::Best),
        ..Placement::default()
    };
    let mut catalog = Catalog::default();
    let mut parts = Vec::new();
    for files in uploads {
        let reading = formats::read(&inputs(files), &placement, catalog, &Limits::DEFAULT).unwrap();
        catalog = reading.catalog;
        parts.extend(reading.parts);
    }
    let results = Results::from_parts(&parts, &catalog);
    let tests = results
        .present()
        .map(|(id, outcome)| (catalog.test(id).into(), *outcome))
        .collect();
    (tests, RunSummary::of(&results, &catalog))
}

/// Generated reports that disagree on some tests, among real files that report some runs twice.
fn files_of_a_run() -> impl Strategy<Value = Vec<File>> {
    prop::collection::vec((report("[xy]"), 1..3, any::<bool>()), 1..5).prop_map(|reports| {
        let mut files = under("bazel-testlogs/", &fixtures_in("runners/bazel/testlogs"));
        let real = [
            "bazel/build-events.json",
            "ctest/repeat-until-pass.log",
            "ctest/repeat-until-pass.junit.xml",
        ];
        files.extend(real.map(fixture));
        for (number, (report, attempt, is_xml)) in reports.iter().enumerate() {
            let text = if *is_xml {
                as_junit(report)
            } else {
                as_json_lines(report)
            };
            files.push(file(
                &format!("test-reports-runattempt{attempt}-test-slow-1-1-gpu_1/{number}"),
                text,
            ));
        }
        files
    })
}

/// The files of a run, and the same files in another order.
fn files_in_two_orders() -> impl Strategy<Value = (Vec<File>, Vec<File>)> {
    files_of_a_run().prop_flat_map(|files| (Just(files.clone()), Just(files).prop_shuffle()))
}

/// A position in a file, how many bytes to remove there, and the bytes to insert.
fn edit() -> impl Strategy<Value = (Index, usize, Vec<u8>)> {
    let inserted = prop::collection::vec(any::<u8>(), 0..4);
    (any::<Index>(), 0..40_usize, inserted)
}

static SAMPLES: LazyLock<Vec<File>> = LazyLock::new(|| {
    let mut samples = fixtures_in("runners");
    let some = [fixture("gtest/repeat.xml"), fixture("gtest/crash.log")];
    samples.extend([
        file("a.tar", tar(&some)),
        file("a.zip", zip(&some)),
        file("a.tgz", gzip(&tar(&some))),
    ]);
    samples
});

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn results_survive_a_write_and_a_read(report in report("[ -~éλ語🙂]{1,20}")) {
        prop_assert_eq!(&read_back(&as_junit(&report)), &report);
        prop_assert_eq!(&read_back(&as_json_lines(&report)), &report);
    }

    #[test]
    fn any_order_or_split_of_the_same_files_gives_the_same_run(
        (files, shuffled) in files_in_two_orders(),
        per_upload in 1..8_usize,
    ) {
        let (tests, summary) = merged(shuffled.chunks(per_upload));
        let (want_tests, want) = merged([&*files].into_iter());
        prop_assert_eq!(tests, want_tests);
        prop_assert_eq!(summary.configs, want.configs);
        prop_assert_eq!(summary.millis, want.millis);
        prop_assert_eq!(summary.missing, want.missing);
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn a_truncated_report_is_refused_or_whole(sample: Index, length: Index) {
        let (name, bytes) = sample.get(&SAMPLES);
        let cut = try_run(&[file(name, &bytes[..length.index(bytes.len())])]);
        // Logs, CSV and JSON Lines have no end that could be missed.
        let has_no_end = [".log", ".csv", ".jsonl"].iter().any(|ending| name.ends_with(ending));
        if let Ok(run) = cut
            && !has_no_end
            && run.missing().is_empty()
        {
            prop_assert_eq!(run.tests(), read(&[file(name, bytes)]).tests(), "{}", name);
        }
    }

    #[test]
    fn a_mutated_file_is_refused_or_gives_text_that_can_be_stored(
        sample: Index,
        edits in prop::collection::vec(edit(), 1..4),
    ) {
        let (name, mut bytes) = sample.get(&SAMPLES).clone();
        for (position, removed, inserted) in edits {
            let start = position.index(bytes.len() + 1);
            let end = bytes.len().min(start + removed);
            bytes.splice(start..end, inserted);
        }
        let text = match try_run(&[(name, bytes)]) {
            Ok(run) => run.tests().concat() + &run.facts().concat() + &run.warnings(),
            Err(refusal) => refusal.to_string(),
        };
        prop_assert!(!text.contains('\0'), "{text:?}");
    }
}
