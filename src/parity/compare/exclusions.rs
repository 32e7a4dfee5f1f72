//! Decides which tests a comparison counts.

use time::Date;

use super::key::RulesKey;
use crate::parity::rules::Rule;
use crate::parity::{Catalog, Group, GroupId, Platform, RenamedId, Rules, TestId};

/// The rules that decide one pair of platforms' scores, on one day.
#[derive(Clone, Debug)]
pub struct ScoringRules {
    excludes: Vec<Rule>,
    /// The only configs that are compared. None if the rules name none for either side.
    configs: Option<Vec<String>>,
    pub key: RulesKey,
}

impl ScoringRules {
    /// Selects the rules that are in force today for this baseline and target.
    pub fn new(
        rules: &Rules,
        baseline: Option<&Platform>,
        target: Option<&Platform>,
        today: Date,
    ) -> Self {
        let excludes: Vec<Rule> = unexpired_excludes(rules, today)
            .filter(|rule| rule.selector.matches_platform(target))
            .cloned()
            .collect();

        let baseline_configs = baseline.and_then(|platform| rules.configs(platform));
        let target_configs = target.and_then(|platform| rules.configs(platform));
        let configs = match (baseline_configs, target_configs) {
            (Some(baseline_configs), Some(target_configs)) => {
                let mut shared = baseline_configs.to_vec();
                shared.retain(|config| target_configs.contains(config));
                Some(shared)
            }
            (Some(configs), None) | (None, Some(configs)) => Some(configs.to_vec()),
            (None, None) => None,
        };

        let key = RulesKey::new(&excludes, configs.as_deref(), &rules.renames_key());
        Self {
            excludes,
            configs,
            key,
        }
    }

    /// Selects only the exclusions that apply to every one of the targets.
    pub fn shared_by(rules: &Rules, targets: &[Platform], today: Date) -> Self {
        let excludes: Vec<Rule> = unexpired_excludes(rules, today)
            .filter(|rule| applies_to_all(rule, targets))
            .cloned()
            .collect();
        let key = RulesKey::new(&excludes, None, &rules.renames_key());
        Self {
            excludes,
            configs: None,
            key,
        }
    }

    pub fn excludes(&self) -> &[Rule] {
        &self.excludes
    }

    /// Returns true if the rules let this config be compared.
    pub fn compares(&self, config: &str) -> bool {
        match &self.configs {
            Some(configs) => configs.iter().any(|named| named == config),
            None => true,
        }
    }

    /// Returns the exclusions, each with the index that [`Inclusion::Excluded`] holds.
    fn indexed_excludes(&self) -> impl Iterator<Item = (u16, &Rule)> {
        self.excludes
            .iter()
            .enumerate()
            .map(|(index, rule)| (u16::try_from(index).unwrap_or(u16::MAX), rule))
    }

    /// Applies the rules that select whole groups, and ignores those that select tests by name.
    fn inclusion_of_group(&self, group: &Group) -> Inclusion {
        if !self.compares(&group.config) {
            return Inclusion::NotCompared;
        }
        for (index, rule) in self.indexed_excludes() {
            if rule.selector.name.is_none() && rule.selector.matches_group(group) {
                return Inclusion::Excluded(index);
            }
        }
        Inclusion::Counted
    }
}

fn unexpired_excludes(rules: &Rules, today: Date) -> impl Iterator<Item = &Rule> {
    rules
        .excludes
        .iter()
        .filter(move |rule| !rule.reason.has_expired(today))
}

fn applies_to_all(rule: &Rule, targets: &[Platform]) -> bool {
    if targets.is_empty() {
        return rule.selector.matches_platform(None);
    }
    targets
        .iter()
        .all(|target| rule.selector.matches_platform(Some(target)))
}

/// Whether a test counts in the scores, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inclusion {
    Counted,
    /// Holds the index of the first matching rule in [`ScoringRules::excludes`].
    Excluded(u16),
    /// The test's config is not one that the rules compare.
    NotCompared,
}

/// [`ScoringRules`] applied to every test of a catalog: whether it counts, and if not, why.
#[derive(Clone, Debug)]
pub struct ExcludedTests {
    by_group: Vec<Inclusion>,
    /// Empty unless a rule selects by name.
    by_test: Vec<Inclusion>,
}

impl ExcludedTests {
    pub fn new(rules: &ScoringRules, names: &Catalog<RenamedId>) -> Self {
        let by_group: Vec<_> = names
            .groups()
            .iter()
            .map(|group| rules.inclusion_of_group(group))
            .collect();

        let mut by_test = Vec::new();
        for (index, rule) in rules.indexed_excludes() {
            if rule.selector.name.is_none() {
                continue;
            }
            if by_test.is_empty() {
                by_test.extend(names.group_ids().map(|group| by_group[group as usize]));
            }
            for test in rule.selector.tests(names) {
                let is_first_match = match by_test[test.index()] {
                    Inclusion::Counted => true,
                    Inclusion::Excluded(other_index) => index < other_index,
                    Inclusion::NotCompared => false,
                };
                if is_first_match {
                    by_test[test.index()] = Inclusion::Excluded(index);
                }
            }
        }
        Self { by_group, by_test }
    }

    /// Returns whether the test counts, or why not. `group` must be the test's group.
    #[inline]
    pub fn inclusion_of(&self, test: RenamedId, group: GroupId) -> Inclusion {
        match self.by_test.get(test.index()) {
            Some(inclusion) => *inclusion,
            None => self.by_group[group as usize],
        }
    }

    /// Estimates the memory that this takes in a cache.
    pub fn bytes(&self) -> usize {
        (self.by_group.len() + self.by_test.len()) * size_of::<Inclusion>()
    }
}

impl From<Vec<Inclusion>> for ExcludedTests {
    fn from(by_test: Vec<Inclusion>) -> Self {
        Self {
            by_group: Vec::new(),
            by_test,
        }
    }
}
