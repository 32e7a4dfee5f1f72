//! Nothing that a port does to its results, short of passing more tests, raises its parity.
//!
//! Every job here runs a smoke test. A job that only skips what the others run is taken for a
//! shard, and one that leaves out a test says nothing about it, so neither is tried.

use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use time::{Duration, OffsetDateTime};

use super::{TESTS, catalog, config, new_part};
use crate::parity::*;

/// It passes in every part, and no trick touches it.
const SMOKE_TEST: StoredId = StoredId(TESTS as u32 - 1);
const PIECES: usize = 3;
const FOLDING_RULE: &str = "[[rename]]\nfield = 'name'\nfrom = '[2-4]'\nto = '5'";

/// How the target's tests are spread over its uploads.
#[derive(Clone, Copy, Debug)]
enum Layout {
    /// Each job runs every test, on a card of its own.
    Cards,
    Jobs,
    Shards,
}

#[derive(Clone, Copy, Debug)]
enum Trick {
    /// One part skips a test.
    Skip,
    /// No part reports a test.
    Drop,
    /// Some of a job's tests move to a new job.
    Split,
    Reorder,
    /// A job or shard uploads nothing.
    Withhold,
    /// A job or shard uploads an empty report.
    Empty,
}

/// For each job or shard, the statuses of all tests in each of its attempts.
type Night = Vec<Vec<Vec<Status>>>;

fn night() -> impl Strategy<Value = Night> {
    let reported = &Status::ALL[..Status::ALL.len() - 1];
    let status = prop_oneof![6 => Just(Status::Passed), 1 => select(reported)];
    vec(vec(vec(status, TESTS), 1..3), PIECES)
}

fn parts_of(night: &Night, layout: Layout) -> Vec<Part> {
    let mut parts = Vec::new();
    for (piece, attempts) in night.iter().enumerate() {
        for (attempt, statuses) in (1..).zip(attempts) {
            let mut outcomes: Vec<_> = statuses.iter().copied().map(Outcome::new).collect();
            outcomes[SMOKE_TEST.index()] = Outcome::new(Status::Passed);

            let mut part = new_part(attempt, 0, outcomes);
            match layout {
                Layout::Cards | Layout::Jobs => part.key.slot.job = format!("job{piece}"),
                Layout::Shards => part.key.slot.shard = Shard::new(piece as u16 + 1, PIECES as u16),
            }
            if !matches!(layout, Layout::Cards) {
                keep_tests(&mut part, |test| test.index() % PIECES == piece);
            }
            parts.push(part);
        }
    }
    parts
}

/// Keeps the smoke test, and the tests for which `is_kept` returns true.
fn keep_tests(part: &mut Part, is_kept: impl Fn(StoredId) -> bool) {
    part.results
        .retain(|&(test, _)| test == SMOKE_TEST || is_kept(test));
}

fn play(
    trick: Trick,
    mut parts: Vec<Part>,
    chosen_part: Index,
    chosen_test: StoredId,
) -> Vec<Part> {
    let chosen_index = chosen_part.index(parts.len());
    let slot = parts[chosen_index].key.slot.clone();
    let is_chosen = |part: &Part| part.key.slot == slot;

    match trick {
        Trick::Skip => {
            for (test, outcome) in &mut parts[chosen_index].results {
                if *test == chosen_test {
                    *outcome = Outcome::new(Status::Skipped);
                }
            }
        }
        Trick::Drop => {
            for part in &mut parts {
                keep_tests(part, |test| test != chosen_test);
            }
        }
        Trick::Split => {
            let mut new_job = Vec::new();
            for part in parts.iter_mut().filter(|part| is_chosen(part)) {
                let mut moved = part.clone();
                moved.key.slot.job = "new".into();
                keep_tests(&mut moved, |test| test <= chosen_test);
                keep_tests(part, |test| test > chosen_test);
                new_job.push(moved);
            }
            parts.extend(new_job);
        }
        Trick::Reorder => {
            parts.reverse();
            parts.rotate_left(chosen_index);
        }
        Trick::Withhold => parts.retain(|part| !is_chosen(part)),
        Trick::Empty => {
            for part in parts.iter_mut().filter(|part| is_chosen(part)) {
                part.results.clear();
            }
        }
    }
    parts
}

fn merged(parts: &[Part]) -> Results {
    let mut parts = parts.to_vec();
    for part in &mut parts {
        part.findings.tests = part.results.len() as u32;
    }
    Results::from_parts(&parts, &catalog())
}

fn run_of(day: i64, results: &Results) -> Run {
    let time = OffsetDateTime::UNIX_EPOCH + Duration::days(day);
    Run {
        id: RunId(day),
        platform: "rocm/mi350".parse().unwrap(),
        commit: format!("c{day}"),
        build: String::new(),
        series: Series::default(),
        time,
        commit_time: time,
        tags: RunTags {
            branches: vec!["main".into()],
            uploads: vec![UploadId(day)],
            ..RunTags::default()
        },
        summary: RunSummary::of(results, &catalog()),
        accepted: None,
        pruned: false,
        pruned_against: None,
    }
}

/// Returns the parity of `parts` as the run after `history`, or None if that run is incomplete.
fn parity_that_counts(history: &[Vec<Part>], parts: &[Part], rules: &str) -> Option<f64> {
    let rules = Arc::new(Rules::parse(rules).unwrap());
    let target = merged(parts);

    let mut runs = Vec::new();
    for (day, earlier) in (0..).zip(history) {
        runs.push(run_of(day, &merged(earlier)));
    }
    let today = run_of(history.len() as i64, &target);
    runs.push(today.clone());
    let platforms = vec![today.platform.clone()];
    let branch = "main".into();
    let timeline = Timeline::new(
        None,
        runs,
        platforms,
        Vec::new(),
        branch,
        Arc::clone(&rules),
    );
    if !timeline.is_complete(&today, Role::Target) {
        return None;
    }

    let baseline = merged(&[new_part(1, 0, vec![Outcome::new(Status::Passed); TESTS])]);
    let names = Arc::new(RenamedCatalog::new(&catalog(), &rules.renames));
    let scoring = ScoringRules::new(&rules, None, None, time::Date::MIN);
    let pair = Pair::with_rules(&scoring, names, [baseline, target], Partial::default());
    let matrix = pair.score().scores.total().counted;
    share(matrix.passed_on_both(), matrix.passed_on_baseline())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..config() })]

    #[test]
    fn no_trick_raises_the_parity_that_counts(
        layout in select(vec![Layout::Cards, Layout::Jobs, Layout::Shards]),
        history in vec(night(), 1..4),
        today in night(),
        rules in select(vec!["", FOLDING_RULE]),
        trick in select(vec![
            Trick::Skip,
            Trick::Drop,
            Trick::Split,
            Trick::Reorder,
            Trick::Withhold,
            Trick::Empty,
        ]),
        chosen_part in any::<Index>(),
        chosen_test in (0..SMOKE_TEST.0).prop_map(StoredId),
    ) {
        let history: Vec<_> = history.iter().map(|night| parts_of(night, layout)).collect();
        let parts = parts_of(&today, layout);

        let honest = parity_that_counts(&history, &parts, rules);
        prop_assert!(honest.is_some(), "a whole run must count");

        let tricked = play(trick, parts, chosen_part, chosen_test);
        let after_trick = parity_that_counts(&history, &tricked, rules);
        prop_assert!(after_trick <= honest, "{honest:?} became {after_trick:?}");
    }
}
