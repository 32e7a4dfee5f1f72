//! Checks the `[platforms]` tables.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use toml::{Spanned, Value};

use super::checker::{Checked, Checker};
use super::tables::{Given, PlatformTable};
use crate::parity::rules::{PairBy, PlatformRule, quoted};
use crate::parity::{Platform, glob};

impl Checker<'_> {
    /// Returns the rules in their order of precedence.
    pub fn platform_rules(
        &self,
        tables: BTreeMap<Spanned<String>, PlatformTable>,
    ) -> Checked<Vec<PlatformRule>> {
        tables
            .into_iter()
            .sorted_by_key(|(key, _)| precedence(key))
            .map(|(key, table)| self.platform_rule(&key, table))
            .collect()
    }

    fn platform_rule(&self, key: &Spanned<String>, table: PlatformTable) -> Checked<PlatformRule> {
        if let Some(baseline) = &table.baseline {
            self.check_baseline_stars(key, baseline)?;
        }
        let written = self.platform_pattern(key)?;
        let matcher =
            glob::capturing(&written).map_err(|error| self.error(key.span(), error.to_string()))?;

        let mut rule = PlatformRule {
            written,
            key: matcher,
            configs: None,
            baseline: None,
            shrink_percent: None,
            shrink_tests: table.shrink_tests,
            settle_runs: table.settle_runs,
            series: None,
            pair_by: None,
            baseline_days: table.baseline_days,
        };
        if let Some(configs) = &table.configs {
            rule.configs = Some(self.non_empty_texts(configs)?);
        }
        if let Some(baseline) = &table.baseline {
            rule.baseline = Some(self.platform_pattern(baseline)?);
        }
        if let Some(percent) = &table.shrink_percent {
            rule.shrink_percent = Some(self.percent("shrink_percent", percent)?);
        }
        if let Some(series) = &table.series {
            let keys = self.texts(series)?;
            rule.series = Some(self.label_keys(&keys, series.span())?);
        }
        rule.pair_by = self.pair_by(table.pair_by, table.baseline_commit)?;
        Ok(rule)
    }

    /// Reads a platform's name or a glob over such names, in lower case.
    fn platform_pattern(&self, pattern: &Spanned<String>) -> Checked<String> {
        let text = pattern.get_ref();
        if !Platform::is_glob(text) {
            return Err(self.error(
                pattern.span(),
                format!("{} is not a platform", quoted(text)),
            ));
        }
        Ok(text.to_lowercase())
    }

    /// Checks that every wildcard in `baseline` can be filled from what the key matched.
    fn check_baseline_stars(
        &self,
        key: &Spanned<String>,
        baseline: &Spanned<String>,
    ) -> Checked<()> {
        let key_stars = key.get_ref().matches('*').count();
        let baseline_stars = baseline.get_ref().matches('*').count();
        if baseline.get_ref().contains('?') || baseline_stars > key_stars {
            let message = "each * in `baseline` needs a * in the key to take its text from";
            return Err(self.error(baseline.span(), message));
        }
        Ok(())
    }

    /// Checks the keys of labels, and returns them trimmed, sorted and each once.
    fn label_keys(&self, keys: &[String], span: Range<usize>) -> Checked<Vec<String>> {
        for key in keys {
            if key.trim().is_empty() || key.contains(['=', ',']) {
                let key = quoted(key);
                let message = format!("{key} is not a label's key; list keys like [\"python\"]");
                return Err(self.error(span, message));
            }
        }
        let trimmed = keys.iter().map(|key| key.trim().to_owned());
        Ok(trimmed.sorted().dedup().collect())
    }

    fn pair_by(&self, labels: Given<Value>, commit: Given<String>) -> Checked<Option<PairBy>> {
        match (labels, commit) {
            (Some(_), Some(commit)) => {
                let message = "give `pair_by` or `baseline_commit`, not both";
                Err(self.error(commit.span(), message))
            }
            (Some(labels), None) => {
                let keys = self.non_empty_texts(&labels)?;
                let keys = self.label_keys(&keys, labels.span())?;
                Ok(Some(PairBy::Labels(keys)))
            }
            (None, Some(commit)) => Ok(Some(PairBy::Commit(commit.get_ref().trim().to_owned()))),
            (None, None) => Ok(None),
        }
    }
}

/// Sorts exact keys first, then globs with more fixed characters, and then by place in the file.
fn precedence(key: &Spanned<String>) -> impl Ord + use<> {
    let text = key.get_ref();
    let fixed_characters = text
        .chars()
        .filter(|letter| !matches!(letter, '*' | '?'))
        .count();
    (
        glob::is_wild(text),
        Reverse(fixed_characters),
        key.span().start,
    )
}
