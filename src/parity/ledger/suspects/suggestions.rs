//! Writes the rule that would resolve a suspect, and works out its effect.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::difference::Difference;
use super::evidence::{Extras, are_respelt, have_moved};
use crate::parity::ledger::rule_effects::Effect;
use crate::parity::rules::renames::rename;
use crate::parity::rules::{Field, Rename, one_or_list, quoted};
use crate::parity::{Breakdown, Group, Matrix, Pair, Platform, RenamedId, Row, Rules, Test, glob};

/// Text for `onpar.toml`, and what it would do.
pub type Suggestion = (String, Effect);

pub struct Suggester<'a> {
    pub pair: &'a Pair,
    pub breakdown: &'a Breakdown,
    platform: Option<&'a Platform>,
    whole: Matrix,
    extras: OnceLock<Extras<'a>>,
}

impl<'a> Suggester<'a> {
    pub fn new(pair: &'a Pair, breakdown: &'a Breakdown, platform: Option<&'a Platform>) -> Self {
        let whole = breakdown.areas.iter().map(|area| &area.matrix).sum();
        Self {
            pair,
            breakdown,
            platform,
            whole,
            extras: OnceLock::new(),
        }
    }

    /// Excluding a suite that ran under another name would hide its failures.
    pub fn may_be_renamed(&self, area: &str) -> bool {
        self.extras
            .get_or_init(|| Extras::new(self.pair, self.breakdown))
            .may_hold(self.pair, area)
    }

    /// A rule that closes no gap is useless, or has merged tests that differ.
    fn if_it_helps(&self, rule: String, after: &Matrix, excluded: u32) -> Option<Suggestion> {
        (after.gaps() < self.whole.gaps())
            .then(|| (rule, Effect::new(&self.whole, after, excluded.into())))
    }

    pub fn exclusion(
        &self,
        area: &str,
        is_class: bool,
        configs: &BTreeSet<String>,
    ) -> Option<Suggestion> {
        // As a glob, such a name would take other suites with it.
        if glob::is_wild(area) {
            return None;
        }
        let of_area = || {
            self.breakdown
                .areas
                .iter()
                .filter(|tally| tally.area == area)
        };
        let mut rule = String::from("[[exclude]]\n");
        rule.extend(
            self.platform
                .map(|platform| format!("platforms = {}\n", quoted(platform.as_str()))),
        );
        if of_area().any(|tally| !configs.contains(&tally.config)) {
            rule += &format!("config = {}\n", one_or_list(configs));
        }
        // An empty suite keeps the rule from matching a class of the same name inside a suite.
        let key = if is_class {
            "suite = \"\"\nclass"
        } else {
            "suite"
        };
        rule += &format!("{key} = {}\nreason = \"Never runs here\"\n", quoted(area));
        let taken: Matrix = of_area()
            .filter(|tally| configs.contains(&tally.config))
            .map(|tally| &tally.matrix)
            .sum();
        self.if_it_helps(rule, &self.whole.less(&taken), taken.tests())
    }

    /// The whole matrix as it would be with these renames. They may reach more tests than the suspect's own.
    fn renamed(&self, renames: &[Rename]) -> Matrix {
        let names = self.pair.names();
        let may_change = |group: &Group| {
            renames
                .iter()
                .any(|rule| rule.selector.matches_group(group))
        };
        let mut moved = HashSet::default();
        let mut by_new_name = HashMap::<_, Vec<_>>::default();
        for test in names.ids_in(may_change) {
            let (group, name, changed_by) = rename(names.test(test), renames);
            if !changed_by.is_empty() {
                moved.insert(test);
                by_new_name.entry((group, name)).or_default().push(test);
            }
        }
        let mut taken = Matrix::default();
        let mut joined = Matrix::default();
        for ((group, name), tests) in by_new_name {
            let existing = names
                .find_test(
                    &Test {
                        group: &group,
                        name: &name,
                    }
                    .into(),
                )
                .filter(|test| !moved.contains(test));
            let rows = tests
                .into_iter()
                .chain(existing)
                .filter_map(|test| self.pair.row(test))
                .filter(Row::is_counted);
            let rows = rows.inspect(|row| taken.count(row.baseline.status, row.target.status));
            let sides = rows.map(|row| (row.baseline, row.target));
            if let Some((baseline, target)) = sides.reduce(|a, b| (a.0.worst(b.0), a.1.worst(b.1)))
            {
                joined.count(baseline.status, target.status);
            }
        }
        [self.whole.less(&taken), joined].iter().sum()
    }

    /// `tests` are the missed ones, each with its twin.
    pub fn renaming(
        &self,
        differences: &[Difference],
        tests: &[(RenamedId, Option<RenamedId>)],
    ) -> Option<Suggestion> {
        let names = self.pair.names();
        let twins = tests
            .iter()
            .filter_map(|&(test, twin)| Some((test, twin?)))
            .collect_vec();
        let is_respelt = are_respelt(self.pair, &twins);
        if !is_respelt && !matches!(differences, [only] if have_moved(self.pair, only, &twins)) {
            return None;
        }
        let ids = twins.iter().flat_map(|&(test, twin)| [test, twin]);
        let groups: BTreeSet<&Group> = ids.map(|id| names.test(id).group).collect();
        let suites: BTreeSet<&str> = groups.iter().map(|group| group.suite.as_str()).collect();
        let classes: BTreeSet<&str> = groups.iter().map(|group| group.class.as_str()).collect();
        let rule = |Difference {
                        field, from, to, ..
                    }: &Difference| {
            let mut rule = format!(
                "[[rename]]\nfield = \"{field}\"\nfrom = {}\nto = {}\n",
                quoted(from),
                quoted(to)
            );
            // Narrow the rule: most tests of a config did not move, and a moved suite says nothing of others.
            if *field == Field::Config || !is_respelt || suites.len() <= 5 && *field != Field::Suite
            {
                rule += &format!("suite = {}\n", one_or_list(&suites));
            }
            if *field == Field::Config && classes.len() <= 20
                || *field == Field::Class && !is_respelt
            {
                rule += &format!("class = {}\n", one_or_list(&classes));
            }
            if *field == Field::Config && tests.len() <= 20 {
                let moved: BTreeSet<_> = twins.iter().map(|(_, twin)| names.name(*twin)).collect();
                if !moved.iter().any(|name| glob::is_wild(name)) {
                    rule += &format!("name = {}\n", one_or_list(moved));
                }
            }
            rule
        };
        let text = differences.iter().map(rule).join("\n");
        let renames = Rules::parse(&text).ok()?.renames;
        self.if_it_helps(text, &self.renamed(&renames), 0)
    }
}
