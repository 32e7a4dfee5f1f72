//! Any results survive each runner's format, and no cut turns one into a pass. The seed is fixed.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::support::*;
use super::writers::{Case, Format, NATIVE_FORMATS, Status};
use crate::parity::Status as Read;

/// Each name ends in its position, as `_n3_`.
fn cases() -> impl Strategy<Value = Vec<Case>> {
    let status = prop::sample::select(&[Status::Passed, Status::Failed, Status::Skipped][..]);
    let case = (
        "s[ab]",
        "C[ab]",
        "[a-z][a-z,;<>é ]{0,8}",
        status,
        0..100_000_u32,
        "[a-z \"\\\\,é]{0,12}",
    );
    prop::collection::vec(case, 1..12).prop_map(|cases| {
        let case = |(position, (suite, class, name, status, millis, message))| Case {
            suite,
            class,
            name: format!("{name}_n{position}_"),
            status,
            millis,
            message,
        };
        cases.into_iter().enumerate().map(case).collect()
    })
}

fn status_at(run: &Run, position: usize) -> Option<Read> {
    let mark = format!("_n{position}_");
    let mut tests = run
        .results
        .present()
        .map(|(id, outcome)| (run.reading.catalog.test(id), outcome.status));
    tests
        .find(|(test, _)| test.name.contains(&mark) || test.group.suite.contains(&mark))
        .map(|(_, status)| status)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn results_survive_every_format(cases in cases(), length: Index) {
        for Format { name: format, file_name, write } in NATIVE_FORMATS {
            let mut bytes = Vec::new();
            write(&mut bytes, &cases).unwrap();
            let whole = read(&[file(file_name, &bytes)]);
            prop_assert_eq!(whole.tests().len(), cases.len(), "{}", format);
            prop_assert_eq!(whole.missing(), "", "{}", format);

            let cut = try_run(&[file(file_name, &bytes[..length.index(bytes.len())])]).ok();
            for (position, case) in cases.iter().enumerate() {
                let want = [Read::Passed, Read::Failed, Read::Skipped][case.status as usize];
                prop_assert_eq!(status_at(&whole, position), Some(want), "{}", format);
                let after_cut = cut.as_ref().and_then(|run| status_at(run, position));
                prop_assert!(after_cut != Some(Read::Passed) || want == Read::Passed, "{}", format);
            }
        }
    }
}
