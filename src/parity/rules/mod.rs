//! A project's `onpar.toml`, checked and ready to match.

pub mod dtypes;
mod file;
mod platforms;
pub mod renames;
mod selector;
pub mod tag_index;
pub mod tags;
pub mod words;

use std::collections::BTreeMap;
use std::fmt;

use regex::Regex;
use serde::{Deserialize, Serialize};
use time::Date;
use utoipa::ToSchema;

use self::platforms::PlatformRule;
pub use self::platforms::{PairBy, ShrinkBounds};
pub use self::selector::{Selector, one_or_list, quoted};
use super::{Globs, Platform, Test};

/// A project's rules. The default is an empty file's.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Exact keys first, then globs from the most to the least specific.
    platforms: Vec<PlatformRule>,
    /// The bounds for the platforms that have none of their own.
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

/// What a person says about a gap, in a rule or a triage note.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reason {
    pub reason: String,
    pub category: Option<String>,
    pub ticket: Option<String>,
    pub owner: Option<String>,
    /// The last day on which it holds.
    pub expires: Option<Date>,
}

impl Reason {
    /// Returns a text that identifies the reason.
    ///
    /// Group ids are hashed from it, and links hold those ids, so it must not change.
    pub fn key(&self) -> String {
        let expires = self.expires.map(|day| day.to_string());
        let lines = [
            self.reason.as_str(),
            self.category.as_deref().unwrap_or_default(),
            self.ticket.as_deref().unwrap_or_default(),
            self.owner.as_deref().unwrap_or_default(),
            expires.as_deref().unwrap_or_default(),
        ];
        lines.join("\n")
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
    /// Returns how pages and messages refer to the rule on this line.
    pub fn place(line: usize) -> String {
        format!("rules, line {line}")
    }
}

/// One of the four parts of a test's identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Field {
    Config,
    Suite,
    Class,
    Name,
}

impl Field {
    /// Returns this part of the test's identity.
    pub fn of<'a>(self, test: Test<'a>) -> &'a str {
        match self {
            Self::Config => &test.group.config,
            Self::Suite => &test.group.suite,
            Self::Class => &test.group.class,
            Self::Name => test.name,
        }
    }
}

/// A `[[rename]]`, which replaces `from` with `to` in one field of the selected tests.
#[derive(Clone, Debug)]
pub struct Rename {
    pub line: usize,
    pub selector: Selector,
    pub field: Field,
    pub from: Regex,
    pub to: String,
}

impl Rules {
    /// Returns a cache key that is equal exactly when two sets of rules rename alike.
    pub fn renames_key(&self) -> String {
        self.renames
            .iter()
            .map(|rename| format!("{rename}\n"))
            .collect()
    }
}

/// Stored keys are made from this text, so it must not change.
impl fmt::Display for Rename {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let from = quoted(self.from.as_str());
        let to = quoted(&self.to);
        write!(f, "{}: {from} → {to}", self.field)?;
        if !self.selector.is_empty() {
            write!(f, " where {}", self.selector)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use time::macros::date;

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
        let text = "\u{feff}[[known]]\r\nname = 'a'\r\nreason = 'x'\r\nexpires = 2027-03-01\r\n";
        let rules = Rules::parse(text).unwrap();
        let reason = &rules.known[0].reason;
        assert!(!reason.has_expired(date!(2027 - 03 - 01)));
        assert!(reason.has_expired(date!(2027 - 03 - 02)));
    }
}
