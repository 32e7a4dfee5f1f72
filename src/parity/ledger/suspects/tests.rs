use std::sync::Arc;

use super::*;
use crate::parity::ledger::annotations::Annotations;
use crate::parity::*;

/// Builds one side's passing tests from `suite|class|name,name…`, with spaces between classes.
fn passing_part(side: &str, catalog: &mut Catalog) -> Part {
    let mut results = Vec::new();
    for written in side.split(' ').chain(["shared||test_ok"]) {
        let [suite, class, names] = written.split('|').collect::<Vec<_>>()[..] else {
            panic!("{written}")
        };
        let group = catalog.intern_group(&Group {
            config: DEFAULT_CONFIG.into(),
            suite: suite.into(),
            class: class.into(),
        });
        for name in names.split(',') {
            results.push((catalog.intern(group, name), Outcome::new(Status::Passed)));
        }
    }
    results.sort_by_key(|(test, _)| *test);

    let slot = Slot {
        config: DEFAULT_CONFIG.into(),
        job: String::new(),
        shard: None,
    };
    let attempt = Attempt {
        number: 1,
        round: 0,
    };
    Part {
        key: PartKey { slot, attempt },
        findings: Findings::default(),
        results: results.into_iter().collect(),
        details: Default::default(),
    }
}

/// Returns the first line of each rule that is offered. See [`passing_part`] for the sides.
fn offered(baseline: &str, target: &str) -> String {
    let mut catalog = Catalog::default();
    let baseline = passing_part(baseline, &mut catalog);
    let target = passing_part(target, &mut catalog);
    let sides = [
        Results::from_parts(&[baseline], &catalog),
        Results::from_parts(&[target], &catalog),
    ];

    let rules = Rules::default();
    let today = time::Date::MIN;
    let catalog = Arc::new(RenamedCatalog::new(&catalog, &[]));
    let scoring = ScoringRules::new(&rules, None, None, today);
    let pair = Pair::with_rules(&scoring, catalog.clone(), sides, Partial::default());
    let breakdown = pair.score().breakdown;

    let explainer = Explainer {
        rules: &rules,
        annotations: &Annotations::default(),
        platform: None,
        catalog: &catalog,
        today,
    };
    let explained = explainer.explain(&breakdown, Arc::default());
    find(&pair, &breakdown, &explained, None)
        .iter()
        .filter_map(|suspect| suspect.rule.as_ref()?.lines().next())
        .collect()
}

#[test]
fn another_backends_word_or_a_moved_suite_is_offered_a_rename() {
    for (baseline, target) in [
        (
            "m|TestFFTCUDA|test_a_cuda_int8",
            "m|TestFFTXPU|test_a_xpu_int8",
        ),
        ("m||test_cudnn_conv[cuda]", "m||test_miopen_conv[cuda]"),
        ("nvidia.test_cufft|T|a", "amd.test_rocfft|T|a"),
        ("|CublasGemm|a", "|RocblasGemm|a"),
        ("m|T_param_1_{x=1}|a", "m|T_param_2_{x=1}|a"),
        ("tests.test_a|T|a", "test_a|T|a"),
        ("old.solvers|T|a,b,c,d", "linalg.direct|T|a,b,c"),
        ("|Sort|a,b,c", "|DeviceSort|a,b,c"),
        (
            "m|Fast_new_MathOperations|a,b,c",
            "m|Fast_MathOperations|a,b,c",
        ),
    ] {
        assert_eq!(offered(baseline, target), "[[rename]]", "{baseline}");
    }
}

#[test]
fn another_test_is_offered_none() {
    for (baseline, target) in [
        (
            "m||test_round_trip[dtype0],b",
            "m||test_round_trip[dtype1],b",
        ),
        ("m||test_reduce_min,b", "m||test_reduce_max,b"),
        ("m||test_move_to_cuda,b", "m||test_move_to,b"),
        ("m||test_param_1_sum,b", "m||test_param_2_sum,b"),
        ("m||test_plan_cublas,b", "m||test_plan_rocfft,b"),
        ("m|TestConv2d|a,b,c m||z", "m|TestConv3d|a,b,c m||z"),
        ("m|TestReduceMin|a,b,c m||z", "m|TestReduceMax|a,b,c m||z"),
        ("m|TestOpsCUDA|a,b,c m||z", "m|TestOpsCPU|a,b,c m||z"),
        ("|Typed/0|a,b,c", "|Typed/1|a,b,c"),
        ("test_fft||a,b,c,d", "test_fft||d test_ifft||a,b,c"),
    ] {
        assert_eq!(offered(baseline, target), "", "{baseline}");
    }
}

#[test]
fn a_suite_that_may_have_run_under_another_name_is_offered_no_exclusion() {
    assert_eq!(offered("solvers|T|a,b,c", "other|U|x"), "[[exclude]]");
    for target in [
        "linalg|U|a,b,c",
        "one|T|a two|T|b three|T|c",
        "new.solvers|U|x",
        "solver|U|x",
    ] {
        assert_eq!(offered("solvers|T|a,b,c", target), "", "{target}");
    }
}
