//! Laws that hold for any results.

mod doubt;

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::compare::movement;
use super::*;

const TESTS: usize = 12;

/// Returns a catalog of the tests `t0`, `t1` and so on, all in one class.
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
    let attempts = 1..4_i64;
    let shards = 0..4_u16;
    (attempts, shards, vec(outcome(), TESTS))
        .prop_map(|(attempt, shard, outcomes)| new_part(attempt, shard, outcomes))
}

fn new_part(attempt: i64, shard: u16, outcomes: Vec<Outcome>) -> Part {
    let key = PartKey {
        slot: Slot {
            config: DEFAULT_CONFIG.into(),
            job: String::new(),
            shard: Shard::new(shard, 3),
        },
        attempt: Attempt {
            number: attempt,
            round: 0,
        },
    };
    let results: Vec<_> = (0..)
        .map(StoredId)
        .zip(outcomes)
        .filter(|(_, outcome)| outcome.is_present())
        .collect();
    Part {
        key,
        findings: Findings {
            tests: results.len() as u32,
            ..Findings::default()
        },
        results,
        details: Default::default(),
    }
}

/// Generates some parts, and the same parts in another order.
fn parts_and_shuffled() -> impl Strategy<Value = (Vec<Part>, Vec<Part>)> {
    vec(part(), 1..6).prop_flat_map(|parts| (Just(parts.clone()), Just(parts).prop_shuffle()))
}

fn rules_text() -> impl Strategy<Value = &'static str> {
    select(vec![
        "",
        "[[exclude]]\nname = 't1*'\nreason = 'x'",
        "[[rename]]\nfield = 'name'\nfrom = '[2-4]'\nto = '5'",
    ])
}

/// Pairs a baseline run and a target run that have one part each.
fn pair(rules: &Rules, catalog: &Arc<RenamedCatalog>, parts: [Part; 2]) -> Pair {
    let rules = ScoringRules::new(rules, None, None, time::Date::MIN);
    let sides = parts.map(|part| Results::from_parts(&[part], &catalog.stored));
    Pair::with_rules(&rules, Arc::clone(catalog), sides, Partial::default())
}

fn gaps(pair: &Pair) -> u32 {
    pair.score().scores.total().counted.gaps()
}

fn config() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::with_cases(200)
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn merging_is_independent_of_order_and_repetition(
        (parts, mut shuffled) in parts_and_shuffled(),
        repeats in vec(any::<(Index, Index)>(), 0..4),
    ) {
        for (repeated, position) in repeats {
            let position = position.index(shuffled.len() + 1);
            shuffled.insert(position, repeated.get(&parts).clone());
        }

        let catalog = catalog();
        let expected = Results::from_parts(&parts, &catalog);
        let actual = Results::from_parts(&shuffled, &catalog);

        for test in catalog.ids() {
            prop_assert_eq!(expected.get(test), actual.get(test));
            prop_assert_eq!(
                expected.origin(test).map(|part| &part.key),
                actual.origin(test).map(|part| &part.key)
            );
        }
        prop_assert_eq!(RunSummary::of(&expected, &catalog), RunSummary::of(&actual, &catalog));
    }

    #[test]
    fn the_parts_of_a_movement_add_up_exactly(
        before in [part(), part()],
        after in [part(), part()],
        rules in rules_text(),
    ) {
        let rules = Rules::parse(rules).unwrap();
        let catalog = Arc::new(RenamedCatalog::new(&catalog(), &rules.renames));
        let before = pair(&rules, &catalog, before);
        let after = pair(&rules, &catalog, after);

        let moves = movement::between(&before, &after);
        let opened = moves.iter().filter(|moved| moved.change.opens_a_gap()).count() as u32;
        let closed = moves.len() as u32 - opened;
        prop_assert_eq!(gaps(&before) + opened, gaps(&after) + closed);
    }
}
