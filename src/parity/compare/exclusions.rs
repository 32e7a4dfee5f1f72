//! Which tests a comparison counts.

use time::Date;

use super::key::RulesKey;
use crate::parity::rules::Rule;
use crate::parity::{Catalog, Group, GroupId, Platform, RenamedId, Rules, TestId};

/// The rules that decide one pair of platforms' scores, on one day.
#[derive(Clone, Debug)]
pub struct ScoringRules {
    excludes: Vec<Rule>,
    /// The only configs compared, where rules name them for either side.
    configs: Option<Vec<String>>,
    pub key: RulesKey,
}

impl ScoringRules {
    pub fn new(
        rules: &Rules,
        baseline: Option<&Platform>,
        target: Option<&Platform>,
        today: Date,
    ) -> Self {
        let applies = |rule: &&Rule| {
            rule.selector.matches_platform(target) && !rule.reason.has_expired(today)
        };
        let excludes: Vec<Rule> = rules.excludes.iter().filter(applies).cloned().collect();
        let named = [baseline, target]
            .into_iter()
            .flatten()
            .filter_map(|platform| rules.configs(platform));
        let configs = named
            .map(<[String]>::to_vec)
            .reduce(|a, b| a.into_iter().filter(|c| b.contains(c)).collect());
        let key = RulesKey::new(&excludes, configs.as_deref(), &rules.renames_key());
        Self {
            excludes,
            configs,
            key,
        }
    }

    /// Excludes only the tests that count on none of the targets.
    pub fn shared_by(rules: &Rules, targets: &[Platform], today: Date) -> Self {
        let applies = |rule: &&Rule| match targets {
            [] => rule.selector.matches_platform(None),
            _ => targets
                .iter()
                .all(|target| rule.selector.matches_platform(Some(target))),
        };
        let in_force = rules
            .excludes
            .iter()
            .filter(|rule| !rule.reason.has_expired(today));
        let excludes: Vec<Rule> = in_force.filter(applies).cloned().collect();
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

    pub fn compares(&self, config: &str) -> bool {
        self.configs
            .as_ref()
            .is_none_or(|configs| configs.iter().any(|named| named == config))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inclusion {
    Counted,
    /// By the first matching rule of [`ScoringRules::excludes`].
    Excluded(u16),
    /// Its config is not one that the rules compare.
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
        let numbered = || {
            (0..)
                .map(|index: usize| u16::try_from(index).unwrap_or(u16::MAX))
                .zip(&rules.excludes)
        };
        let of_group = |group: &Group| {
            let mut whole = numbered().filter(|(_, rule)| rule.selector.name.is_none());
            match whole.find(|(_, rule)| rule.selector.matches_group(group)) {
                _ if !rules.compares(&group.config) => Inclusion::NotCompared,
                Some((index, _)) => Inclusion::Excluded(index),
                None => Inclusion::Counted,
            }
        };
        let by_group: Vec<_> = names.groups().iter().map(|group| of_group(group)).collect();
        let mut by_test = Vec::new();
        for (index, rule) in numbered().filter(|(_, rule)| rule.selector.name.is_some()) {
            if by_test.is_empty() {
                by_test.extend(names.group_ids().map(|group| by_group[group as usize]));
            }
            for test in rule.selector.tests(names) {
                let kept = &mut by_test[test.index()];
                if *kept == Inclusion::Counted
                    || matches!(*kept, Inclusion::Excluded(later) if later > index)
                {
                    *kept = Inclusion::Excluded(index);
                }
            }
        }
        Self { by_group, by_test }
    }

    #[inline]
    pub fn of(&self, test: RenamedId, group: GroupId) -> Inclusion {
        *self
            .by_test
            .get(test.index())
            .unwrap_or_else(|| &self.by_group[group as usize])
    }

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
