//! What the rules say about each platform: its configs, baseline, series and completeness.

use regex::Regex;

use super::{Rules, quoted};
use crate::parity::{Globs, Platform};

const DEFAULT_BASELINE_DAYS: u16 = 7;

/// One `[platforms."KEY"]` table. For each setting, the first matching table that has it counts.
#[derive(Clone, Debug)]
pub(super) struct PlatformRule {
    /// The key as the file has it, in lower case.
    pub written: String,
    /// Matches the key's platforms, and captures the text of each `*`.
    pub key: Regex,
    pub configs: Option<Vec<String>>,
    pub baseline: Option<String>,
    pub shrink_percent: Option<f64>,
    pub shrink_tests: Option<u32>,
    pub settle_runs: Option<u16>,
    pub series: Option<Vec<String>>,
    pub pair_by: Option<PairBy>,
    pub baseline_days: Option<u16>,
}

impl PlatformRule {
    fn matches(&self, platform: &Platform) -> bool {
        self.key.is_match(platform.as_str())
    }

    /// Returns true if the rule's `baseline`, read as a glob, matches the platform.
    fn baseline_matches(&self, platform: &Platform) -> bool {
        let Some(baseline) = &self.baseline else {
            return false;
        };
        Globs::new(vec![baseline.clone()]).is_ok_and(|globs| globs.matches(platform.as_str()))
    }
}

/// How to find the baseline run of a platform that shares no commits with its baseline.
#[derive(Clone, Debug, PartialEq)]
pub enum PairBy {
    Labels(Vec<String>),
    Commit(String),
}

/// A run has shrunk if its loss of tests exceeds both bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ShrinkBounds {
    pub percent: f64,
    pub tests: u32,
    /// A loss counts as the new size once this many runs in a row agree on it. 0 means never.
    pub settle_runs: u16,
}

impl Default for ShrinkBounds {
    fn default() -> Self {
        Self {
            percent: 5.0,
            tests: 50,
            settle_runs: 3,
        }
    }
}

impl Rules {
    /// Returns a setting from the most specific rule that matches the platform and has it.
    fn setting<'a, T>(
        &'a self,
        platform: &Platform,
        read: impl Fn(&'a PlatformRule) -> Option<T>,
    ) -> Option<T> {
        self.platforms
            .iter()
            .filter(|rule| rule.matches(platform))
            .find_map(read)
    }

    /// Returns the only configs that the platform runs, if a rule names them.
    pub fn configs(&self, platform: &Platform) -> Option<&[String]> {
        self.setting(platform, |rule| rule.configs.as_deref())
    }

    /// Returns the platform's own baseline, if a rule gives it one.
    ///
    /// Each `*` in the rule's `baseline` is replaced by what the same `*` of its key matched.
    pub fn baseline(&self, platform: &Platform) -> Option<Platform> {
        let (rule, template) = self.rule_with_baseline(platform)?;
        let captures = rule.key.captures(platform.as_str())?;

        let mut baseline = template.to_owned();
        for star in captures.iter().skip(1).flatten() {
            baseline = baseline.replacen('*', star.as_str(), 1);
        }
        baseline.parse().ok()
    }

    /// Returns the key and the `baseline` of the rule that gives the platform its own baseline.
    pub fn baseline_rule(&self, platform: &Platform) -> Option<(&str, &str)> {
        let (rule, baseline) = self.rule_with_baseline(platform)?;
        Some((&rule.written, baseline))
    }

    fn rule_with_baseline(&self, platform: &Platform) -> Option<(&PlatformRule, &str)> {
        self.setting(platform, |rule| Some((rule, rule.baseline.as_deref()?)))
    }

    /// Returns the platform's bounds, filled in from the project's where it has none.
    pub fn shrink_bounds(&self, platform: &Platform) -> ShrinkBounds {
        let percent = self.setting(platform, |rule| rule.shrink_percent);
        let tests = self.setting(platform, |rule| rule.shrink_tests);
        let settle_runs = self.setting(platform, |rule| rule.settle_runs);
        ShrinkBounds {
            percent: percent.unwrap_or(self.shrink.percent),
            tests: tests.unwrap_or(self.shrink.tests),
            settle_runs: settle_runs.unwrap_or(self.shrink.settle_runs),
        }
    }

    /// Returns the labels that split the platform into series, if a rule names them.
    pub fn series_keys(&self, platform: &Platform) -> Option<&[String]> {
        self.setting(platform, |rule| rule.series.as_deref())
    }

    /// Returns how to pair the platform's runs, if a rule says that it is not by commit.
    pub fn pair_by(&self, platform: &Platform) -> Option<&PairBy> {
        self.setting(platform, |rule| rule.pair_by.as_ref())
    }

    /// Returns how many days older than its target a baseline run of another commit may be.
    pub fn baseline_days(&self, platform: &Platform) -> u16 {
        self.setting(platform, |rule| rule.baseline_days)
            .unwrap_or(DEFAULT_BASELINE_DAYS)
    }

    /// Returns true if some rule applies to only some platforms.
    pub fn names_platforms(&self) -> bool {
        let mut rules = self.excludes.iter().chain(&self.known);
        !self.platforms.is_empty() || rules.any(|rule| rule.selector.platforms.is_some())
    }

    /// Describes the parts of the file that match the first platform and not the second.
    pub fn parts_matching_only(&self, first: &Platform, second: &Platform) -> Vec<String> {
        let mut parts = Vec::new();
        for rule in &self.platforms {
            let table = format!("[platforms.{}]", quoted(&rule.written));
            if rule.baseline_matches(first) && !rule.baseline_matches(second) {
                parts.push(format!("the baseline of {table}"));
            }
            if rule.matches(first) && !rule.matches(second) {
                parts.push(table);
            }
        }
        for rule in self.excludes.iter().chain(&self.known) {
            let selector = &rule.selector;
            if selector.matches_platform(Some(first)) && !selector.matches_platform(Some(second)) {
                parts.push(format!("the rule on line {}", rule.line));
            }
        }
        for (word, globs) in &self.skip_words {
            if globs.matches(first.as_str()) && !globs.matches(second.as_str()) {
                parts.push(format!("`{word}` under [skip_words]"));
            }
        }
        parts
    }
}
