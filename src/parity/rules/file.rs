//! The syntax of `onpar.toml`, and every check that turns it into [`Rules`].

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use regex::Regex;
use serde::Deserialize;
use time::Date;
use time::format_description::well_known::Iso8601;
use toml::{Spanned, Value};

use super::tags::{self, TagRule, TagSource};
use super::words::{Vocabulary, Words};
use super::{Field, Goal, PairBy, PlatformRule, Rename, Rule, Selector, ShrinkBounds, quoted};
use crate::parity::query::{Facts, Language};
use crate::parity::status::BadStatus;
use crate::parity::{Globs, Platform, Reason, Rules, glob};

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct RulesError {
    pub line: usize,
    pub message: String,
}

type Given<T> = Option<Spanned<T>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    completeness: Completeness,
    platforms: BTreeMap<Spanned<String>, PlatformTable>,
    exclude: Vec<Spanned<RuleTable>>,
    known: Vec<Spanned<RuleTable>>,
    rename: Vec<Spanned<RenameTable>>,
    tag: Vec<Spanned<TagTable>>,
    goal: Vec<GoalTable>,
    tickets: BTreeMap<String, Spanned<String>>,
    skip_words: BTreeMap<String, Spanned<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Completeness {
    shrink_percent: Given<f64>,
    shrink_tests: Option<u32>,
    settle_runs: Option<u16>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlatformTable {
    configs: Given<Value>,
    baseline: Given<String>,
    shrink_percent: Given<f64>,
    shrink_tests: Option<u32>,
    settle_runs: Option<u16>,
    series: Given<Value>,
    pair_by: Given<Value>,
    baseline_commit: Given<String>,
    baseline_days: Option<u16>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleTable {
    platforms: Given<Value>,
    config: Given<Value>,
    suite: Given<Value>,
    class: Given<Value>,
    name: Given<Value>,
    status: Given<Value>,
    message: Given<String>,
    reason: Spanned<String>,
    category: Option<String>,
    ticket: Option<String>,
    owner: Option<String>,
    expires: Given<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RenameTable {
    field: Field,
    from: Spanned<String>,
    to: Spanned<String>,
    config: Given<Value>,
    suite: Given<Value>,
    class: Given<Value>,
    name: Given<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TagTable {
    key: Spanned<String>,
    value: Given<String>,
    values: Given<Value>,
    prefix: Given<String>,
    from: Given<String>,
    field: Option<Field>,
    config: Given<Value>,
    suite: Given<Value>,
    class: Given<Value>,
    name: Given<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GoalTable {
    platform: Platform,
    parity: Spanned<f64>,
    by: Spanned<Value>,
    r#where: Given<String>,
}

impl Rules {
    pub fn parse(text: &str) -> Result<Self, RulesError> {
        let checker = Checker {
            text: text.trim_start_matches('\u{feff}'),
        };
        if let Some(at) = checker.text.find('\0').or(checker.text.find("\\u0000")) {
            return Err(checker.error(at..at, "a NUL character cannot be stored; remove it"));
        }
        let file: File = toml::from_str(checker.text)
            .map_err(|error| checker.error(error.span().unwrap_or_default(), error.message()))?;
        let defaults = ShrinkBounds::default();
        let platforms = file.platforms.into_iter().sorted_by_key(|(key, _)| {
            let fixed = key
                .get_ref()
                .chars()
                .filter(|letter| !"*?".contains(*letter))
                .count();
            (
                glob::is_wild(key.get_ref()),
                std::cmp::Reverse(fixed),
                key.span().start,
            )
        });
        let rules = Self {
            goals: Vec::new(),
            shrink: ShrinkBounds {
                percent: checker
                    .percent(file.completeness.shrink_percent)?
                    .unwrap_or(defaults.percent),
                tests: file.completeness.shrink_tests.unwrap_or(defaults.tests),
                settle_runs: file
                    .completeness
                    .settle_runs
                    .unwrap_or(defaults.settle_runs),
            },
            platforms: each(platforms, |(key, table)| checker.platform(&key, table))?,
            excludes: each(file.exclude, |table| checker.exclude(table))?,
            known: each(file.known, |table| checker.rule(table))?,
            renames: each(file.rename, |table| checker.rename(table))?,
            tags: each(file.tag, |table| checker.tag(table))?,
            tickets: each(file.tickets, |(pattern, link)| {
                checker.ticket(pattern, link)
            })?,
            skip_words: each(file.skip_words, |(word, platforms)| {
                let patterns = checker
                    .texts(&platforms)?
                    .iter()
                    .map(|pattern| pattern.to_lowercase())
                    .collect();
                Ok((
                    word.to_lowercase(),
                    checker.compile(patterns, platforms.span())?,
                ))
            })?,
        };
        Ok(Self {
            goals: each(file.goal, |table| checker.goal(table, &rules))?,
            ..rules
        })
    }
}

fn each<T, U, C: FromIterator<U>>(
    items: impl IntoIterator<Item = T>,
    check: impl FnMut(T) -> Result<U, RulesError>,
) -> Result<C, RulesError> {
    items.into_iter().map(check).collect()
}

struct Checker<'a> {
    text: &'a str,
}

impl Checker<'_> {
    fn line(&self, span: Range<usize>) -> usize {
        self.text
            .bytes()
            .take(span.start)
            .filter(|&byte| byte == b'\n')
            .count()
            + 1
    }

    fn error(&self, span: Range<usize>, message: impl Into<String>) -> RulesError {
        RulesError {
            line: self.line(span),
            message: message.into(),
        }
    }

    fn texts(&self, value: &Spanned<Value>) -> Result<Vec<String>, RulesError> {
        let items = value
            .get_ref()
            .as_array()
            .map_or(std::slice::from_ref(value.get_ref()), Vec::as_slice);
        let texts: Option<Vec<_>> = items
            .iter()
            .map(|item| item.as_str().map(str::to_owned))
            .collect();
        texts
            .ok_or_else(|| self.error(value.span(), "expected a text in quotes, or a list of them"))
    }

    fn some_texts(&self, value: &Spanned<Value>) -> Result<Vec<String>, RulesError> {
        let texts = self.texts(value)?;
        if texts.is_empty() {
            Err(self.error(value.span(), "an empty list matches nothing"))
        } else {
            Ok(texts)
        }
    }

    fn compile(&self, patterns: Vec<String>, span: Range<usize>) -> Result<Globs, RulesError> {
        Globs::new(patterns)
            .map_err(|error| self.error(span, format!("the patterns are too large: {error}")))
    }

    fn globs(&self, value: Given<Value>) -> Result<Option<Globs>, RulesError> {
        value
            .map(|value| self.compile(self.some_texts(&value)?, value.span()))
            .transpose()
    }

    fn regex(&self, pattern: &Spanned<String>) -> Result<Regex, RulesError> {
        Regex::new(pattern.get_ref()).map_err(|error| {
            let cause = error
                .to_string()
                .lines()
                .last()
                .unwrap_or_default()
                .replace("error: ", "");
            self.error(
                pattern.span(),
                format!(
                    "{} is not a regular expression: {cause}",
                    quoted(pattern.get_ref())
                ),
            )
        })
    }

    fn percent(&self, value: Given<f64>) -> Result<Option<f64>, RulesError> {
        match value {
            Some(value) if !(0.0..=100.0).contains(value.get_ref()) => {
                Err(self.error(value.span(), "`shrink_percent` must be between 0 and 100"))
            }
            value => Ok(value.map(Spanned::into_inner)),
        }
    }

    fn goal(
        &self,
        GoalTable {
            platform,
            parity,
            by,
            r#where,
        }: GoalTable,
        rules: &Rules,
    ) -> Result<Goal, RulesError> {
        if !(0.0..=100.0).contains(parity.get_ref()) {
            return Err(self.error(parity.span(), "`parity` must be between 0 and 100"));
        }
        if let Some(query) = &r#where {
            let language = Language {
                rules,
                platforms: &[],
                facts: Facts::Names,
            };
            language
                .parse(query.get_ref())
                .map_err(|mistake| self.error(query.span(), mistake.to_string()))?;
        }
        Ok(Goal {
            platform,
            parity: parity.into_inner(),
            by: self.date("by", &by)?,
            r#where: r#where.map(Spanned::into_inner),
        })
    }

    fn date(&self, key: &str, value: &Spanned<Value>) -> Result<Date, RulesError> {
        let text = match value.get_ref() {
            Value::Datetime(time) => time.date.map(|date| date.to_string()),
            other => other.as_str().map(str::to_owned),
        };
        let date = text.and_then(|text| Date::parse(&text, &Iso8601::DATE).ok());
        date.ok_or_else(|| {
            self.error(
                value.span(),
                format!("`{key}` must be a date, written like 2027-03-01"),
            )
        })
    }

    fn platform(
        &self,
        key: &Spanned<String>,
        table: PlatformTable,
    ) -> Result<PlatformRule, RulesError> {
        let check = |pattern: &Spanned<String>| match Platform::is_glob(pattern.get_ref()) {
            true => Ok(pattern.get_ref().to_lowercase()),
            false => Err(self.error(
                pattern.span(),
                format!("{} is not a platform", quoted(pattern.get_ref())),
            )),
        };
        if let Some(baseline) = &table.baseline
            && (baseline.get_ref().contains('?')
                || baseline.get_ref().matches('*').count() > key.get_ref().matches('*').count())
        {
            return Err(self.error(
                baseline.span(),
                "each * in `baseline` needs a * in the key to take its text from",
            ));
        }
        Ok(PlatformRule {
            written: check(key)?,
            key: glob::capturing(&check(key)?)
                .map_err(|error| self.error(key.span(), error.to_string()))?,
            configs: table
                .configs
                .map(|configs| self.some_texts(&configs))
                .transpose()?,
            baseline: table.baseline.as_ref().map(check).transpose()?,
            shrink_percent: self.percent(table.shrink_percent)?,
            shrink_tests: table.shrink_tests,
            settle_runs: table.settle_runs,
            series: table
                .series
                .map(|keys| self.label_keys(self.texts(&keys)?, keys.span()))
                .transpose()?,
            pair_by: self.pair_by(table.pair_by, table.baseline_commit)?,
            baseline_days: table.baseline_days,
        })
    }

    fn label_keys(&self, keys: Vec<String>, span: Range<usize>) -> Result<Vec<String>, RulesError> {
        if let Some(key) = keys
            .iter()
            .find(|key| key.trim().is_empty() || key.contains(['=', ',']))
        {
            return Err(self.error(
                span,
                format!(
                    "{} is not a label's key; list keys like [\"python\"]",
                    quoted(key)
                ),
            ));
        }
        Ok(keys
            .iter()
            .map(|key| key.trim().to_owned())
            .sorted()
            .dedup()
            .collect())
    }

    fn pair_by(
        &self,
        labels: Given<Value>,
        commit: Given<String>,
    ) -> Result<Option<PairBy>, RulesError> {
        match (labels, commit) {
            (Some(_), Some(commit)) => Err(self.error(
                commit.span(),
                "give `pair_by` or `baseline_commit`, not both",
            )),
            (Some(keys), None) => Ok(Some(PairBy::Labels(
                self.label_keys(self.some_texts(&keys)?, keys.span())?,
            ))),
            (None, commit) => {
                Ok(commit.map(|commit| PairBy::Commit(commit.get_ref().trim().to_owned())))
            }
        }
    }

    fn exclude(&self, table: Spanned<RuleTable>) -> Result<Rule, RulesError> {
        let RuleTable {
            status, message, ..
        } = table.get_ref();
        if let Some(span) = status
            .as_ref()
            .map(Spanned::span)
            .or(message.as_ref().map(Spanned::span))
        {
            let why = "[[exclude]] takes no `status` or `message`, since skipping a test could then raise parity; \
                       use [[known]] to explain such gaps";
            return Err(self.error(span, why));
        }
        self.rule(table)
    }

    fn rule(&self, table: Spanned<RuleTable>) -> Result<Rule, RulesError> {
        let span = table.span();
        let table = table.into_inner();
        if table.reason.get_ref().trim().is_empty() {
            return Err(self.error(table.reason.span(), "`reason` must say why"));
        }
        let platforms = |value: Spanned<Value>| {
            self.compile(
                self.some_texts(&value)?
                    .iter()
                    .map(|text| text.to_lowercase())
                    .collect(),
                value.span(),
            )
        };
        let statuses = |value: Spanned<Value>| {
            let unknown = |why: BadStatus| self.error(value.span(), why.to_string());
            each(self.some_texts(&value)?, |word| {
                word.parse().map_err(unknown)
            })
        };
        let selector = Selector {
            platforms: table.platforms.map(platforms).transpose()?,
            status: table.status.map(statuses).transpose()?,
            message: table
                .message
                .map(|pattern| self.regex(&pattern))
                .transpose()?,
            ..self.identity([table.config, table.suite, table.class, table.name])?
        };
        if selector.is_empty() {
            let why =
                "this rule would match every test; give it a `suite`, `name` or other selector";
            return Err(self.error(span, why));
        }
        let reason = Reason {
            reason: table.reason.into_inner(),
            category: table.category,
            ticket: table.ticket,
            owner: table.owner,
            expires: table
                .expires
                .map(|value| self.date("expires", &value))
                .transpose()?,
        };
        Ok(Rule {
            line: self.line(span),
            selector,
            reason,
        })
    }

    fn identity(
        &self,
        [config, suite, class, name]: [Given<Value>; 4],
    ) -> Result<Selector, RulesError> {
        let config = self.globs(config)?;
        let suite = self.globs(suite)?;
        Ok(Selector {
            config,
            suite,
            class: self.globs(class)?,
            name: self.globs(name)?,
            ..Selector::default()
        })
    }

    fn rename(&self, table: Spanned<RenameTable>) -> Result<Rename, RulesError> {
        let line = self.line(table.span());
        let table = table.into_inner();
        let from = self.regex(&table.from)?;
        self.check_groups(&from, &table.to)?;
        let selector = self.identity([table.config, table.suite, table.class, table.name])?;
        Ok(Rename {
            line,
            selector,
            field: table.field,
            from,
            to: table.to.into_inner(),
        })
    }

    fn check_groups(&self, from: &Regex, template: &Spanned<String>) -> Result<(), RulesError> {
        let Some(group) = unknown_group(from, template.get_ref()) else {
            return Ok(());
        };
        let why = format!(
            "`from` has no group `{group}`; before a letter, digit or _ write ${{1}}, not $1"
        );
        Err(self.error(template.span(), why))
    }

    fn tag(&self, table: Spanned<TagTable>) -> Result<TagRule, RulesError> {
        let span = table.span();
        let table = table.into_inner();
        if let Some(value) = table
            .value
            .as_ref()
            .filter(|value| value.get_ref().trim().is_empty())
        {
            return Err(self.error(value.span(), "`value` must not be empty"));
        }
        if let Some(prefix) = table.prefix.as_ref().filter(|_| table.values.is_none()) {
            return Err(self.error(prefix.span(), "`prefix` needs `values`"));
        }
        let source = match (table.values, table.from, table.value) {
            (Some(values), None, None) => self.listed_values(&values, table.prefix)?,
            (Some(values), ..) => {
                return Err(self.error(values.span(), "`values` takes no `value` or `from`"));
            }
            (None, Some(from), value) => {
                let from = self.regex(&from)?;
                value
                    .iter()
                    .try_for_each(|value| self.check_groups(&from, value))?;
                let usual = if from.captures_len() > 1 {
                    "${1}"
                } else {
                    "${0}"
                };
                TagSource::Captured(from, value.map_or(usual.into(), Spanned::into_inner))
            }
            (None, None, Some(value)) => TagSource::Fixed(value.get_ref().trim().into()),
            (None, None, None) => return Err(self.error(span, "give `value`, `values` or `from`")),
        };
        Ok(TagRule {
            line: self.line(span),
            key: self.tag_key(&table.key)?,
            selector: self.identity([table.config, table.suite, table.class, table.name])?,
            field: table.field.unwrap_or(Field::Name),
            source,
        })
    }

    fn tag_key(&self, written: &Spanned<String>) -> Result<String, RulesError> {
        let key = written.get_ref().trim().to_lowercase();
        let why = if !regex::regex!("^[a-z][a-z0-9_-]{0,39}$").is_match(&key) {
            "a key is 1 to 40 letters, digits, _ and -, and begins with a letter".into()
        } else if tags::of_group(&key).is_some() {
            format!("every test has its own `{key}`; a [[rename]] changes it")
        } else if tags::RESULT_KEYS.contains(&key.as_str()) {
            format!("`{key}` already means something in a query; choose another key")
        } else {
            return Ok(key);
        };
        Err(self.error(written.span(), why))
    }

    fn listed_values(
        &self,
        written: &Spanned<Value>,
        prefix: Given<String>,
    ) -> Result<TagSource, RulesError> {
        let values: Vec<_> = self
            .some_texts(written)?
            .iter()
            .map(|value| value.trim().to_owned())
            .collect();
        if let Some(value) = values
            .iter()
            .find(|value| Words::of(value).letters().is_empty())
        {
            return Err(self.error(
                written.span(),
                format!("{} has no letter or digit to look for", quoted(value)),
            ));
        }
        let vocabulary = Vocabulary::new(&values)
            .map_err(|error| self.error(written.span(), error.to_string()))?;
        Ok(TagSource::Listed(
            values,
            vocabulary,
            prefix.map(|prefix| Words::of(prefix.get_ref()).letters().to_vec()),
        ))
    }

    fn ticket(
        &self,
        pattern: String,
        link: Spanned<String>,
    ) -> Result<(Globs, String), RulesError> {
        if !["https://", "http://"]
            .iter()
            .any(|scheme| link.get_ref().starts_with(scheme))
        {
            return Err(self.error(
                link.span(),
                "a ticket link must start with https:// or http://",
            ));
        }
        Ok((self.compile(vec![pattern], link.span())?, link.into_inner()))
    }
}

/// The regex crate silently replaces a group that does not exist with nothing, which would merge unrelated tests.
fn unknown_group(from: &Regex, to: &str) -> Option<String> {
    let to = to.replace("$$", "");
    let mut named = to.split('$').skip(1).map(|after| {
        after
            .trim_start_matches('{')
            .chars()
            .take_while(|c| c.is_ascii_alphanumeric() || *c == '_')
            .collect::<String>()
    });
    named.find(|group| match group.parse::<usize>() {
        Ok(number) => number >= from.captures_len(),
        Err(_) => !group.is_empty() && !from.capture_names().flatten().any(|name| name == group),
    })
}
