//! Measures how much smaller a run is than an earlier one.

use std::collections::BTreeMap;

use crate::parity::display::{percent, thousands};
use crate::parity::rules::ShrinkBounds;
use crate::parity::{Catalog, Counts, ExcludedTests, Inclusion, RenamedId, Results, Role, share};

/// A run's counts, by the name that each config has after renames. Empty configs have no entry.
pub type ConfigCounts = BTreeMap<String, Counts>;

/// Counts a run's tests without the excluded ones.
pub fn counted_tests(
    results: &Results<RenamedId>,
    names: &Catalog<RenamedId>,
    excluded: &ExcludedTests,
) -> ConfigCounts {
    let mut by_group = vec![Counts::default(); names.groups().len()];
    for (test, outcome) in results.present() {
        let group = names.group_of(test);
        if excluded.inclusion_of(test, group) == Inclusion::Counted {
            Counts::add(&mut by_group[group as usize], outcome);
        }
    }

    let mut configs = ConfigCounts::new();
    for (group, counts) in names.groups().iter().zip(by_group) {
        if counts.tests() > 0 {
            *configs.entry(group.config.clone()).or_default() += counts;
        }
    }
    configs
}

pub fn total(configs: &ConfigCounts) -> Counts {
    configs.values().copied().sum()
}

/// Returns true if under half of the tests are left, or under half of a baseline's passes.
pub fn is_collapse(now: Counts, before: Counts, role: Role) -> bool {
    let lost_most_tests = now.tests() * 2 < before.tests();
    let lost_most_passes = now.passed * 2 < before.passed;
    lost_most_tests || (role == Role::Baseline && lost_most_passes)
}

/// Describes each config that has shrunk since `previous`, the complete run at commit `since`.
pub fn losses(
    run: &ConfigCounts,
    previous: &ConfigCounts,
    since: &str,
    role: Role,
    bounds: ShrinkBounds,
) -> Vec<String> {
    let gain = largest_gain(run, previous);
    let mut reasons = Vec::new();
    for (config, before) in previous {
        let Some(now) = run.get(config) else {
            let hint = moved_hint(gain, before.tests());
            reasons.push(format!(
                "config {config} is absent, which the last complete run, {since}, had{hint}"
            ));
            continue;
        };

        if let Some(loss) = describe_loss("tests", before.tests(), now.tests(), since, bounds) {
            let hint = moved_hint(gain, before.tests() - now.tests());
            reasons.push(format!("config {config} has {loss}{hint}"));
        } else if role == Role::Baseline
            && let Some(loss) = describe_loss("passes", before.passed, now.passed, since, bounds)
        {
            reasons.push(format!(
                "config {config} has {loss}; a sick baseline would raise parity"
            ));
        }
    }
    reasons
}

/// Describes a drop in a count of tests or passes. Returns None if it is within the bounds.
fn describe_loss(
    noun: &str,
    before: u32,
    now: u32,
    since: &str,
    bounds: ShrinkBounds,
) -> Option<String> {
    let lost = before.saturating_sub(now);
    let lost_percent = share(lost, before)?;
    let exceeds_bounds = lost_percent > bounds.percent && lost > bounds.tests;
    if !exceeds_bounds {
        return None;
    }
    Some(format!(
        "{} fewer {noun} ({}) than the last complete run, {since}: {} → {}",
        thousands(lost),
        percent(Some(lost_percent)),
        thousands(before),
        thousands(now)
    ))
}

/// How many more tests a config has than it had in the previous run.
#[derive(Clone, Copy)]
struct Gain<'a> {
    config: &'a str,
    tests: u32,
}

fn largest_gain<'a>(run: &'a ConfigCounts, previous: &ConfigCounts) -> Option<Gain<'a>> {
    let gains = run.iter().map(|(config, now)| {
        let before = previous.get(config).map_or(0, Counts::tests);
        Gain {
            config,
            tests: now.tests().saturating_sub(before),
        }
    });
    gains.max_by_key(|gain| gain.tests)
}

/// Returns a hint if another config gained at least half of the `lost` tests, and otherwise "".
fn moved_hint(largest_gain: Option<Gain>, lost: u32) -> String {
    match largest_gain {
        Some(gain) if lost > 0 && gain.tests >= lost.div_ceil(2) => format!(
            "; config {} gained {}, so tests may have moved there",
            gain.config,
            thousands(gain.tests)
        ),
        _ => String::new(),
    }
}
