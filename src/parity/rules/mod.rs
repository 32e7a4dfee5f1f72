//! A project's `onpar.toml`, checked and ready to match.

pub mod dtypes;
mod file;
pub mod renames;
mod selector;
pub mod tag_index;
pub mod tags;
pub mod words;

use std::collections::BTreeMap;

use regex::Regex;
use serde::Serialize;
use time::Date;
use utoipa::ToSchema;

pub use self::selector::{Selector, one_or_list, quoted};
use super::{Globs, Platform, Test};

#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Exact keys first, then globs from the most to the least specific.
    platforms: Vec<PlatformRule>,
    shrink: ShrinkBounds,
    pub excludes: Vec<Rule>,
    pub known: Vec<Rule>,
    pub renames: Vec<Rename>,
    pub tags: Vec<tags::TagRule>,
    pub goals: Vec<Goal>,
    /// Ticket patterns with their links, in which `{}` stands for the ticket.
    pub tickets: Vec<(Globs, String)>,
    /// The platforms that a skip list's own words, such as `amd_windows`, stand for.
    pub skip_words: BTreeMap<String, Globs>,
}

#[derive(Clone, Debug)]
struct PlatformRule {
    written: String,
    key: Regex,
    configs: Option<Vec<String>>,
    baseline: Option<String>,
    shrink_percent: Option<f64>,
    shrink_tests: Option<u32>,
    settle_runs: Option<u16>,
    series: Option<Vec<String>>,
    pair_by: Option<PairBy>,
    baseline_days: Option<u16>,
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
    /// A loss counts as the new size once this many runs in a row agree on it; 0 for never.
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

/// What a person says about a gap, in a rule or a triage note.
#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize, ToSchema)]
pub struct Reason {
    pub reason: String,
    pub category: Option<String>,
    pub ticket: Option<String>,
    pub owner: Option<String>,
    /// The last day on which it holds.
    pub expires: Option<Date>,
}

impl Reason {
    /// The ids of groups are made from it, and links hold those, so it must not change.
    pub fn key(&self) -> String {
        let expires = self.expires.map(|day| day.to_string());
        let rest = [&self.category, &self.ticket, &self.owner, &expires]
            .map(|text| text.as_deref().unwrap_or_default());
        format!("{}\n{}", self.reason, rest.join("\n"))
    }

    pub fn has_expired(&self, today: Date) -> bool {
        self.expires.is_some_and(|last_day| last_day < today)
    }
}

/// A parity to reach by a date.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Goal {
    pub platform: Platform,
    pub parity: f64,
    pub by: Date,
    /// A query of names and tags, if it is about only some tests.
    pub r#where: Option<String>,
}

/// An `[[exclude]]` or a `[[known]]`.
#[derive(Clone, Debug)]
pub struct Rule {
    pub line: usize,
    pub selector: Selector,
    pub reason: Reason,
}

impl Rule {
    /// How pages and messages refer to the rule on this line.
    pub fn place(line: usize) -> String {
        format!("rules, line {line}")
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Field {
    Config,
    Suite,
    Class,
    Name,
}

impl Field {
    pub fn of<'a>(self, test: Test<'a>) -> &'a str {
        match self {
            Self::Config => &test.group.config,
            Self::Suite => &test.group.suite,
            Self::Class => &test.group.class,
            Self::Name => test.name,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Rename {
    pub line: usize,
    pub selector: Selector,
    pub field: Field,
    pub from: Regex,
    pub to: String,
}

impl Rules {
    fn platform_rules(&self, platform: &Platform) -> impl Iterator<Item = &PlatformRule> {
        self.platforms
            .iter()
            .filter(|rule| rule.key.is_match(platform.as_str()))
    }

    /// The only configs that the platform runs, where rules name them.
    pub fn configs(&self, platform: &Platform) -> Option<&[String]> {
        self.platform_rules(platform)
            .find_map(|rule| rule.configs.as_deref())
    }

    /// The platform's own baseline, with what the key's stars matched carried over.
    pub fn baseline(&self, platform: &Platform) -> Option<Platform> {
        let (rule, baseline) = self
            .platform_rules(platform)
            .find_map(|rule| Some((rule, rule.baseline.as_ref()?)))?;
        let matched = rule.key.captures(platform.as_str())?;
        let stars = matched
            .iter()
            .skip(1)
            .flatten()
            .map(|star| star.as_str())
            .take(baseline.matches('*').count());
        baseline
            .split('*')
            .zip(stars.chain([""]))
            .flat_map(<[&str; 2]>::from)
            .collect::<String>()
            .parse()
            .ok()
    }

    /// The key and the `baseline` of the rule that gives the platform a baseline of its own.
    pub fn baseline_rule(&self, platform: &Platform) -> Option<(&str, &str)> {
        self.platform_rules(platform)
            .find_map(|rule| Some((rule.written.as_str(), rule.baseline.as_deref()?)))
    }

    pub fn shrink_bounds(&self, platform: &Platform) -> ShrinkBounds {
        ShrinkBounds {
            percent: self
                .platform_rules(platform)
                .find_map(|rule| rule.shrink_percent)
                .unwrap_or(self.shrink.percent),
            tests: self
                .platform_rules(platform)
                .find_map(|rule| rule.shrink_tests)
                .unwrap_or(self.shrink.tests),
            settle_runs: (self
                .platform_rules(platform)
                .find_map(|rule| rule.settle_runs))
            .unwrap_or(self.shrink.settle_runs),
        }
    }

    /// The labels that split the platform into series, where rules name them.
    pub fn series_keys(&self, platform: &Platform) -> Option<&[String]> {
        self.platform_rules(platform)
            .find_map(|rule| rule.series.as_deref())
    }

    pub fn pair_by(&self, platform: &Platform) -> Option<&PairBy> {
        self.platform_rules(platform)
            .find_map(|rule| rule.pair_by.as_ref())
    }

    /// How much older than its target a baseline run of another commit may be.
    pub fn baseline_days(&self, platform: &Platform) -> u16 {
        self.platform_rules(platform)
            .find_map(|rule| rule.baseline_days)
            .unwrap_or(7)
    }

    pub fn names_platforms(&self) -> bool {
        !self.platforms.is_empty()
            || self
                .excludes
                .iter()
                .chain(&self.known)
                .any(|rule| rule.selector.platforms.is_some())
    }

    /// The parts of the file that match the first name and not the second, in words.
    pub fn naming_only(&self, one: &Platform, other: &Platform) -> Vec<String> {
        let only = |matches: &dyn Fn(&Platform) -> bool| matches(one) && !matches(other);
        let mut parts = Vec::new();
        for rule in &self.platforms {
            let table = format!("[platforms.{}]", quoted(&rule.written));
            let baseline = Globs::new(rule.baseline.iter().cloned().collect());
            if baseline.is_ok_and(|globs| only(&|it| globs.matches(it.as_str()))) {
                parts.push(format!("the baseline of {table}"));
            }
            parts.extend(only(&|it| rule.key.is_match(it.as_str())).then_some(table));
        }
        let rules = self.excludes.iter().chain(&self.known);
        let rules = rules.filter(|rule| only(&|it| rule.selector.matches_platform(Some(it))));
        parts.extend(rules.map(|rule| format!("the rule on line {}", rule.line)));
        let words = self
            .skip_words
            .iter()
            .filter(|(_, globs)| only(&|it| globs.matches(it.as_str())));
        parts.extend(words.map(|(word, _)| format!("`{word}` under [skip_words]")));
        parts
    }

    /// Equal exactly when two sets of rules rename alike.
    pub fn renames_key(&self) -> String {
        self.renames
            .iter()
            .map(|rename| format!("{rename}\n"))
            .collect()
    }
}

/// Stored keys are made from this text, so it must not change.
impl std::fmt::Display for Rename {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}: {} → {}",
            self.field,
            quoted(self.from.as_str()),
            quoted(&self.to)
        )?;
        if self.selector.is_empty() {
            Ok(())
        } else {
            write!(f, " where {}", self.selector)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn platform(name: &str) -> Platform {
        name.parse().unwrap()
    }

    #[test]
    fn a_glob_carries_its_match_over_and_an_exact_key_wins() {
        let text = r#"
            [platforms."rocm/*/j16"]
            baseline = "rocm/*/j1"
            configs = ["default"]
            [platforms."ROCm/gfx90a/j16"]
            baseline = "cuda/h100"
            [platforms."rocm/*"]
            shrink_tests = 3
        "#;
        let rules = Rules::parse(text).unwrap();
        assert_eq!(
            rules.baseline(&platform("rocm/gfx942/j16")),
            Some(platform("rocm/gfx942/j1"))
        );
        assert_eq!(
            rules.baseline(&platform("rocm/gfx90a/j16")),
            Some(platform("cuda/h100"))
        );
        assert_eq!(rules.baseline(&platform("rocm/gfx942/j1")), None);
        assert_eq!(
            rules.configs(&platform("rocm/gfx90a/j16")),
            Some(&["default".to_owned()][..])
        );
        assert_eq!(
            rules.shrink_bounds(&platform("rocm/x")),
            ShrinkBounds {
                tests: 3,
                ..ShrinkBounds::default()
            }
        );
    }

    #[test]
    fn a_mistake_is_reported_with_its_line() {
        let cases = [
            ("[[exclude]]\nsuite = 'a'\nreson = 'x'\n", 3, "reson"),
            ("\n[[exclude]]\nsuite = 'a'\n", 2, "reason"),
            ("[[exclude]]\nsuite = 'a'\nreason = ' '\n", 3, "reason"),
            (
                "[[exclude]]\nreason = 'x'\nstatus = 'skipped'\n",
                3,
                "raise parity",
            ),
            (
                "[[exclude]]\nreason = 'x'\nsuite = 'a'\nmessage = 'y'\n",
                4,
                "raise parity",
            ),
            ("[[exclude]]\nreason = 'x'\n", 1, "every test"),
            (
                "[[known]]\nreason = 'x'\nmessage = '('\n",
                3,
                "regular expression",
            ),
            ("[[known]]\nreason = 'x'\nstatus = 'skiped'\n", 3, "skiped"),
            ("[[known]]\nreason = 'x'\nname = []\n", 3, "empty"),
            (
                "[[known]]\nreason = 'x'\nname = 'a'\nexpires = '1/2/2027'\n",
                4,
                "2027-03-01",
            ),
            (
                "[[rename]]\nfield = 'name'\nfrom = '(a)'\nto = '$1_b'\n",
                4,
                "${1}",
            ),
            ("[platforms.'a/b']\nbaseline = 'c/*'\n", 2, "*"),
            ("[tickets]\n'A-*' = 'javascript:alert(1)'\n", 2, "http"),
            ("[completeness]\nshrink_percent = 120\n", 2, "100"),
            (
                "[platforms.'a/b']\npair_by = 'torch'\nbaseline_commit = '1f3c9ab'\n",
                3,
                "not both",
            ),
            ("[platforms.'a/b']\npair_by = []\n", 2, "empty"),
            (
                "[platforms.'a/b']\nseries = ['python=3.12']\n",
                2,
                "label's key",
            ),
            ("[[exclued]]\n", 1, "exclued"),
        ];
        for (text, line, word) in cases {
            let error = Rules::parse(text).unwrap_err();
            assert!(
                error.line == line && error.message.contains(word),
                "{text}: {error}"
            );
        }
    }

    #[test]
    fn a_reason_holds_through_its_last_day() {
        let rules = Rules::parse(
            "\u{feff}[[known]]\r\nname = 'a'\r\nreason = 'x'\r\nexpires = 2027-03-01\r\n",
        )
        .unwrap();
        assert!(
            !rules.known[0]
                .reason
                .has_expired(time::macros::date!(2027 - 03 - 01))
        );
        assert!(
            rules.known[0]
                .reason
                .has_expired(time::macros::date!(2027 - 03 - 02))
        );
    }
}
