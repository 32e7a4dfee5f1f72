//! Laws that hold for any results.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::compare::movement;
use super::*;

const TESTS: usize = 12;

fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    let group = catalog.intern_group(&Group {
        config: DEFAULT_CONFIG.into(),
        suite: "s".into(),
        class: "C".into(),
    });
    for index in 0..TESTS {
        catalog.intern(group, &format!("t{index}"));
    }
    catalog
}

fn outcome() -> impl Strategy<Value = Outcome> {
    let status = prop_oneof![Just(Status::Passed), select(&Status::ALL[..])];
    (status, 0..3_u32, 0..3_u64).prop_map(|(status, millis, message)| Outcome {
        millis,
        message: MessageKey(message),
        ..Outcome::new(status)
    })
}

fn part() -> impl Strategy<Value = Part> {
    (1..4_i64, 0..4_u16, vec(outcome(), TESTS)).prop_map(|(number, shard, outcomes)| Part {
        key: PartKey {
            slot: Slot {
                config: DEFAULT_CONFIG.into(),
                job: String::new(),
                shard: Shard::new(shard, 3),
            },
            attempt: Attempt { number, round: 0 },
        },
        findings: Findings::default(),
        results: (0..)
            .map(StoredId)
            .zip(outcomes)
            .filter(|(_, outcome)| outcome.is_present())
            .collect(),
        details: Default::default(),
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::with_cases(200) })]

    #[test]
    fn merging_is_independent_of_order_and_repetition(
        (parts, mut shuffled) in vec(part(), 1..6).prop_flat_map(|parts| (Just(parts.clone()), Just(parts).prop_shuffle())),
        repeats in vec(any::<(Index, Index)>(), 0..4),
    ) {
        for (which, place) in repeats {
            shuffled.insert(place.index(shuffled.len() + 1), which.get(&parts).clone());
        }
        let catalog = catalog();
        let [one, other] = [&parts, &shuffled].map(|parts| Results::from_parts(parts, &catalog));
        for test in catalog.ids() {
            prop_assert_eq!(one.get(test), other.get(test));
            prop_assert_eq!(one.origin(test).map(|part| &part.key), other.origin(test).map(|part| &part.key));
        }
        prop_assert_eq!(RunSummary::of(&one, &catalog), RunSummary::of(&other, &catalog));
    }

    #[test]
    fn the_parts_of_a_movement_add_up_exactly(
        runs in [part(), part(), part(), part()],
        rules in select(&[
            "",
            "[[exclude]]\nname = 't1*'\nreason = 'x'",
            "[[rename]]\nfield = 'name'\nfrom = '[2-4]'\nto = '5'",
        ][..]),
    ) {
        let catalog = catalog();
        let rules = Rules::parse(rules).unwrap();
        let catalog = Arc::new(RenamedCatalog::new(&catalog, &rules.renames));
        let excluded = Arc::new(ExcludedTests::new(&ScoringRules::new(&rules, None, None, time::Date::MIN), &catalog.names));
        let [a, b, c, d] = runs.map(|part| catalog.rename_results(Results::from_parts(&[part], &catalog.stored)));
        let [before, after] = [(a, b), (c, d)].map(|(baseline, target)| {
            Pair::new(Arc::clone(&catalog), Arc::clone(&excluded), [baseline, target], Partial::default())
        });
        let gaps = |pair: &Pair| i64::from(pair.score().scores.total().counted.gaps());
        let moves = movement::between(&before, &after);
        let net: i64 = moves.iter().map(|moved| if moved.change.opens_a_gap() { 1 } else { -1 }).sum();
        prop_assert_eq!(net, gaps(&after) - gaps(&before));
    }
}
