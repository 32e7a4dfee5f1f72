//! Writes the rule that would resolve a suspect, and works out its effect.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::difference::Difference;
use super::evidence::{Extras, are_respelt, have_moved, have_several_chips};
use super::guesses::AbsentArea;
use super::twins::Twins;
use crate::parity::ledger::rule_effects::Effect;
use crate::parity::rules::renames::rename;
use crate::parity::rules::{Field, Rename, one_or_list, quoted};
use crate::parity::{
    Breakdown, Catalog, Group, Matrix, Outcome, Pair, Platform, RenamedId, Row, Rules, Status,
    Test, TestName, glob,
};

/// A suggested rename lists at most so many suites, classes or names that it applies to.
const MAX_LISTED_SUITES: usize = 5;
const MAX_LISTED_CLASSES: usize = 20;
const MAX_LISTED_NAMES: usize = 20;

/// A rule to offer, and what it would do to the scores.
pub struct Suggestion {
    /// Text for `onpar.toml`.
    pub rule: String,
    pub effect: Effect,
}

/// Suggests rules for the suspects of one comparison.
pub struct Suggester<'a> {
    pub pair: &'a Pair,
    pub breakdown: &'a Breakdown,
    platform: Option<&'a Platform>,
    /// The comparison's totals under its present rules.
    totals: Matrix,
    /// Found on first use, since that reads every test.
    extras: OnceLock<Extras<'a>>,
}

impl<'a> Suggester<'a> {
    pub fn new(pair: &'a Pair, breakdown: &'a Breakdown, platform: Option<&'a Platform>) -> Self {
        Self {
            pair,
            breakdown,
            platform,
            totals: breakdown.areas.iter().map(|area| &area.matrix).sum(),
            extras: OnceLock::new(),
        }
    }

    /// Returns true if an absent suite may have run under another name.
    ///
    /// Excluding such a suite would hide its failures.
    pub fn may_be_renamed(&self, area: &str) -> bool {
        let extras = self
            .extras
            .get_or_init(|| Extras::new(self.pair, self.breakdown));
        extras.may_include(self.pair, area)
    }

    /// Suggests an `[[exclude]]` for a suite that is absent from these configs.
    pub fn exclusion(
        &self,
        area: &AbsentArea<'_>,
        configs: &BTreeSet<String>,
    ) -> Option<Suggestion> {
        // As a glob, such a name would take other suites with it.
        if glob::is_wild(area.name) {
            return None;
        }
        let (absent, in_other_configs): (Vec<_>, Vec<_>) = self
            .breakdown
            .areas
            .iter()
            .filter(|tally| tally.area == area.name)
            .partition(|tally| configs.contains(&tally.config));

        let mut rule = String::from("[[exclude]]\n");
        if let Some(platform) = self.platform {
            rule += &format!("platforms = {}\n", quoted(platform.as_str()));
        }
        if !in_other_configs.is_empty() {
            rule += &format!("config = {}\n", one_or_list(configs));
        }
        if area.is_class {
            // An empty suite keeps the rule from matching a class of the same name inside a suite.
            rule += &format!("suite = \"\"\nclass = {}\n", quoted(area.name));
        } else {
            rule += &format!("suite = {}\n", quoted(area.name));
        }
        rule += "reason = \"Never runs here\"\n";

        let excluded: Matrix = absent.iter().map(|tally| &tally.matrix).sum();
        self.suggest_if_helpful(rule, &self.totals.without(&excluded), excluded.tests())
    }

    /// Suggests a `[[rename]]` for each way in which the twins differ, if that is safe.
    pub fn renaming(&self, differences: &[Difference], twins: &[Twins]) -> Option<Suggestion> {
        if have_several_chips(self.pair, differences, twins) {
            return None;
        }
        let is_incidental = differences
            .iter()
            .all(|difference| difference.is_incidental);
        let is_respelt = is_incidental || are_respelt(self.pair, twins);
        if !is_respelt {
            let [difference] = differences else {
                return None;
            };
            if !have_moved(self.pair, difference, twins) {
                return None;
            }
        }

        let scope = RenameScope::new(self.pair.names(), twins, is_respelt);
        let text = differences
            .iter()
            .map(|difference| scope.rule_for(difference))
            .join("\n");
        let renames = Rules::parse(&text).ok()?.renames;
        let joined = self.tests_sharing_a_new_name(&renames);
        if is_incidental && !self.are_only_twins(&joined, twins) {
            return None;
        }
        self.suggest_if_helpful(text, &self.totals_after(joined), 0)
    }

    /// Returns true if each set of tests that would share a name is one test, or a pair of twins.
    fn are_only_twins(&self, joined: &[Vec<RenamedId>], twins: &[Twins]) -> bool {
        let pairs: HashSet<_> = twins
            .iter()
            .map(|twins| (twins.missed, twins.extra))
            .collect();
        joined.iter().all(|tests| {
            let rows = tests.iter().filter_map(|&test| self.pair.row(test));
            match rows.map(|row| row.test).collect_vec()[..] {
                [] | [_] => true,
                [a, b] => pairs.contains(&(a, b)) || pairs.contains(&(b, a)),
                _ => false,
            }
        })
    }

    /// Returns None for a rule that closes no gap. It is useless, or has merged tests that differ.
    fn suggest_if_helpful(
        &self,
        rule: String,
        after: &Matrix,
        excluded: u32,
    ) -> Option<Suggestion> {
        if after.gaps() >= self.totals.gaps() {
            return None;
        }
        let effect = Effect::new(&self.totals, after, excluded.into());
        Some(Suggestion { rule, effect })
    }

    /// Returns the totals as they would be if each of these sets of tests were one test.
    fn totals_after(&self, joined: Vec<Vec<RenamedId>>) -> Matrix {
        let mut removed = Matrix::default();
        let mut added = Matrix::default();
        for tests in joined {
            let rows = tests.into_iter().filter_map(|test| self.pair.row(test));
            let rows: Vec<Row> = rows.filter(Row::is_counted).collect();
            for row in &rows {
                removed.count(row.baseline.status, row.target.status);
            }
            if !rows.is_empty() {
                let [baseline, target] = statuses_when_folded(&rows);
                added.count(baseline, target);
            }
        }
        [self.totals.without(&removed), added].iter().sum()
    }

    /// Returns, for each name that the renames make, all the tests that would then have it.
    ///
    /// The renames may reach more tests than the suspect's own, so they are applied to all.
    fn tests_sharing_a_new_name(&self, renames: &[Rename]) -> Vec<Vec<RenamedId>> {
        let names = self.pair.names();
        let selected = names.ids_in(|group| {
            renames
                .iter()
                .any(|rule| rule.selector.matches_group(group))
        });
        let mut moved = HashSet::default();
        let mut by_new_name = HashMap::<_, Vec<_>>::default();
        for test in selected {
            let renamed = rename(names.test(test), renames);
            if !renamed.changed_by.is_empty() {
                moved.insert(test);
                by_new_name
                    .entry((renamed.group, renamed.name))
                    .or_default()
                    .push(test);
            }
        }

        for ((group, name), tests) in &mut by_new_name {
            let new_name = TestName::from(Test { group, name });
            if let Some(existing) = names.find_test(&new_name)
                && !moved.contains(&existing)
            {
                tests.push(existing);
            }
        }
        by_new_name.into_values().collect()
    }
}

/// Returns the baseline's and the target's status of the test that a rename makes of these rows.
fn statuses_when_folded(rows: &[Row]) -> [Status; 2] {
    let on_baseline = rows
        .iter()
        .map(|row| row.baseline)
        .filter(Outcome::is_present);
    let on_target = rows
        .iter()
        .map(|row| row.target)
        .filter(Outcome::is_present);
    let target_has_fewer = on_target.clone().count() < on_baseline.clone().count();

    let baseline = on_baseline.fold(Outcome::default(), Outcome::worst);
    let target = on_target.fold(Outcome::default(), Outcome::worst);
    if target.passed() && target_has_fewer {
        return [baseline.status, Status::Missed];
    }
    [baseline.status, target.status]
}

/// Where a suspect's twins are, so that its renames can be limited to those places.
struct RenameScope<'a> {
    names: &'a Catalog<RenamedId>,
    twins: &'a [Twins],
    suites: BTreeSet<&'a str>,
    classes: BTreeSet<&'a str>,
    /// True if the twins are only spelt differently, and false if a suite or class has moved.
    is_respelt: bool,
}

impl<'a> RenameScope<'a> {
    fn new(names: &'a Catalog<RenamedId>, twins: &'a [Twins], is_respelt: bool) -> Self {
        let groups: BTreeSet<&Group> = twins
            .iter()
            .flat_map(|twins| [twins.missed, twins.extra])
            .map(|test| names.test(test).group)
            .collect();
        Self {
            names,
            twins,
            suites: groups.iter().map(|group| group.suite.as_str()).collect(),
            classes: groups.iter().map(|group| group.class.as_str()).collect(),
            is_respelt,
        }
    }

    /// Writes the `[[rename]]` for one difference.
    ///
    /// The rule is narrowed, because most tests of a config did not move, and because a moved
    /// suite says nothing about other suites.
    fn rule_for(&self, difference: &Difference) -> String {
        let field = difference.field;
        let from = quoted(&difference.from);
        let to = quoted(&difference.to);
        let mut rule = format!("[[rename]]\nfield = \"{field}\"\nfrom = {from}\nto = {to}\n");

        let has_moved = !self.is_respelt;
        let lists_suites = match field {
            Field::Config => true,
            Field::Suite => has_moved,
            Field::Class | Field::Name => has_moved || self.suites.len() <= MAX_LISTED_SUITES,
        };
        if lists_suites {
            rule += &format!("suite = {}\n", one_or_list(&self.suites));
        }

        let lists_classes = match field {
            Field::Config => self.classes.len() <= MAX_LISTED_CLASSES,
            Field::Class => has_moved,
            Field::Suite | Field::Name => false,
        };
        if lists_classes {
            rule += &format!("class = {}\n", one_or_list(&self.classes));
        }

        if field == Field::Config && self.twins.len() <= MAX_LISTED_NAMES {
            let extras = self.twins.iter().map(|twins| self.names.name(twins.extra));
            let test_names: BTreeSet<_> = extras.collect();
            if !test_names.iter().any(|name| glob::is_wild(name)) {
                rule += &format!("name = {}\n", one_or_list(test_names));
            }
        }
        rule
    }
}
