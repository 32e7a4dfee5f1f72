//! Measures how much smaller a run is than an earlier one.

use std::collections::BTreeMap;

use crate::parity::display::{percent, thousands};
use crate::parity::rules::ShrinkBounds;
use crate::parity::{Catalog, Counts, ExcludedTests, Inclusion, RenamedId, Results, Role, share};

/// By the configs' new names. A config without tests has no entry.
pub type ConfigCounts = BTreeMap<String, Counts>;

/// A run's counts without its excluded tests.
pub fn counted_tests(
    results: &Results<RenamedId>,
    names: &Catalog<RenamedId>,
    excluded: &ExcludedTests,
) -> ConfigCounts {
    let mut by_group = vec![Counts::default(); names.groups().len()];
    let is_counted = |test| excluded.of(test, names.group_of(test)) == Inclusion::Counted;
    for (test, outcome) in results.present().filter(|(test, _)| is_counted(*test)) {
        Counts::add(&mut by_group[names.group_of(test) as usize], outcome);
    }
    let mut configs = ConfigCounts::new();
    for (group, counts) in names
        .groups()
        .iter()
        .zip(by_group)
        .filter(|(_, counts)| counts.tests() > 0)
    {
        *configs.entry(group.config.clone()).or_default() += counts;
    }
    configs
}

pub fn total(configs: &ConfigCounts) -> Counts {
    configs.values().copied().sum()
}

/// True if under half of the tests are left, or of a baseline's passes.
pub fn is_collapse(now: Counts, before: Counts, role: Role) -> bool {
    now.tests() * 2 < before.tests() || role == Role::Baseline && now.passed * 2 < before.passed
}

/// Describes each config that has shrunk since `previous`, the complete run at commit `since`.
pub fn losses(
    run: &ConfigCounts,
    previous: &ConfigCounts,
    since: &str,
    role: Role,
    bounds: ShrinkBounds,
) -> Vec<String> {
    let loss = |what: &str, before: u32, now: u32| {
        let lost = before.saturating_sub(now);
        let part =
            share(lost, before).filter(|&part| part > bounds.percent && lost > bounds.tests)?;
        let lost = thousands(lost);
        let part = percent(Some(part));
        let before = thousands(before);
        let now = thousands(now);
        Some(format!(
            "{lost} fewer {what} ({part}) than the last complete run, {since}: {before} → {now}"
        ))
    };
    let gain = |config, now: &Counts| {
        now.tests()
            .saturating_sub(previous.get(config).map_or(0, Counts::tests))
    };
    let largest_gain = run
        .iter()
        .map(|(config, now)| (gain(config, now), config))
        .max();
    let moved_hint = |lost: u32| match &largest_gain {
        Some((gained, config)) if lost > 0 && *gained >= lost.div_ceil(2) => {
            format!(
                "; config {config} gained {}, so tests may have moved there",
                thousands(*gained)
            )
        }
        _ => String::new(),
    };
    let check = |(config, before): (&String, &Counts)| {
        let Some(now) = run.get(config) else {
            let hint = moved_hint(before.tests());
            return Some(format!(
                "config {config} is absent, which the last complete run, {since}, had{hint}"
            ));
        };
        let fewer_passes = || {
            let loss =
                loss("passes", before.passed, now.passed).filter(|_| role == Role::Baseline)?;
            Some(format!("{loss}; a sick baseline would raise parity"))
        };
        let fewer_tests = loss("tests", before.tests(), now.tests());
        let loss = fewer_tests
            .map(|loss| loss + &moved_hint(before.tests() - now.tests()))
            .or_else(fewer_passes)?;
        Some(format!("config {config} has {loss}"))
    };
    previous.iter().filter_map(check).collect()
}
