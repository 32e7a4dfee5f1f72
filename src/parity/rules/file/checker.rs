//! Reads single values of the rules file, and reports a mistake with its line.

use std::ops::Range;

use regex::Regex;
use time::Date;
use time::format_description::well_known::Iso8601;
use toml::{Spanned, Value};

use super::RulesError;
use super::tables::Given;
use crate::parity::Globs;
use crate::parity::rules::{Selector, quoted};

pub type Checked<T> = Result<T, RulesError>;

/// The keys with which a rule selects tests by their identity.
pub struct IdentityKeys {
    pub config: Given<Value>,
    pub suite: Given<Value>,
    pub class: Given<Value>,
    pub name: Given<Value>,
}

/// Holds the file's text, so that a place in it can be turned into a line number.
pub struct Checker<'a> {
    pub text: &'a str,
}

impl Checker<'_> {
    /// Returns the line on which the span starts, counting from 1.
    pub fn line(&self, span: Range<usize>) -> usize {
        let before = self.text.bytes().take(span.start);
        before.filter(|&byte| byte == b'\n').count() + 1
    }

    pub fn error(&self, span: Range<usize>, message: impl Into<String>) -> RulesError {
        RulesError {
            line: self.line(span),
            message: message.into(),
        }
    }

    /// Reads one text, or a list of texts.
    pub fn texts(&self, value: &Spanned<Value>) -> Checked<Vec<String>> {
        let items = match value.get_ref() {
            Value::Array(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        let mut texts = Vec::new();
        for item in items {
            let Some(text) = item.as_str() else {
                let message = "expected a text in quotes, or a list of them";
                return Err(self.error(value.span(), message));
            };
            texts.push(text.to_owned());
        }
        Ok(texts)
    }

    /// Reads one text, or a list of at least one.
    pub fn non_empty_texts(&self, value: &Spanned<Value>) -> Checked<Vec<String>> {
        let texts = self.texts(value)?;
        if texts.is_empty() {
            return Err(self.error(value.span(), "an empty list matches nothing"));
        }
        Ok(texts)
    }

    pub fn compile_globs(&self, patterns: Vec<String>, span: Range<usize>) -> Checked<Globs> {
        Globs::new(patterns)
            .map_err(|error| self.error(span, format!("the patterns are too large: {error}")))
    }

    /// Compiles globs over the names of platforms, whose case is ignored.
    pub fn platform_globs(&self, patterns: &[String], span: Range<usize>) -> Checked<Globs> {
        let patterns = patterns.iter().map(|glob| glob.to_lowercase()).collect();
        self.compile_globs(patterns, span)
    }

    fn optional_globs(&self, value: Given<Value>) -> Checked<Option<Globs>> {
        let Some(value) = value else {
            return Ok(None);
        };
        let patterns = self.non_empty_texts(&value)?;
        Ok(Some(self.compile_globs(patterns, value.span())?))
    }

    /// Builds a selector that matches on a test's identity alone.
    pub fn selector(&self, keys: IdentityKeys) -> Checked<Selector> {
        Ok(Selector {
            config: self.optional_globs(keys.config)?,
            suite: self.optional_globs(keys.suite)?,
            class: self.optional_globs(keys.class)?,
            name: self.optional_globs(keys.name)?,
            ..Selector::default()
        })
    }

    pub fn regex(&self, pattern: &Spanned<String>) -> Checked<Regex> {
        Regex::new(pattern.get_ref()).map_err(|error| {
            // The regex crate draws the pattern over several lines, and gives the cause last.
            let report = error.to_string();
            let cause = report
                .lines()
                .last()
                .unwrap_or_default()
                .replace("error: ", "");
            let written = quoted(pattern.get_ref());
            self.error(
                pattern.span(),
                format!("{written} is not a regular expression: {cause}"),
            )
        })
    }

    /// Checks that a template such as `${1}_x` refers only to groups that `from` has.
    ///
    /// The regex crate silently replaces any other group with nothing, which would merge
    /// unrelated tests.
    pub fn check_groups(&self, from: &Regex, template: &Spanned<String>) -> Checked<()> {
        let without_escapes = template.get_ref().replace("$$", "");
        for reference in without_escapes.split('$').skip(1) {
            let group = group_name(reference);
            if !group.is_empty() && !has_group(from, &group) {
                let message = format!(
                    "`from` has no group `{group}`; \
                     before a letter, digit or _ write ${{1}}, not $1"
                );
                return Err(self.error(template.span(), message));
            }
        }
        Ok(())
    }

    /// Reads the number under `key`, which must be from 0 to 100.
    pub fn percent(&self, key: &str, value: &Spanned<f64>) -> Checked<f64> {
        let percent = *value.get_ref();
        if !(0.0..=100.0).contains(&percent) {
            return Err(self.error(value.span(), format!("`{key}` must be between 0 and 100")));
        }
        Ok(percent)
    }

    /// Reads the date under `key`, with or without quotes.
    pub fn date(&self, key: &str, value: &Spanned<Value>) -> Checked<Date> {
        let text = match value.get_ref() {
            Value::Datetime(time) => time.date.map(|date| date.to_string()),
            Value::String(text) => Some(text.clone()),
            _ => None,
        };
        if let Some(text) = text
            && let Ok(date) = Date::parse(&text, &Iso8601::DATE)
        {
            return Ok(date);
        }
        let message = format!("`{key}` must be a date, written like 2027-03-01");
        Err(self.error(value.span(), message))
    }
}

/// Returns the name or number at the start of the text that follows a `$`.
fn group_name(reference: &str) -> String {
    reference
        .trim_start_matches('{')
        .chars()
        .take_while(|&letter| letter.is_ascii_alphanumeric() || letter == '_')
        .collect()
}

fn has_group(regex: &Regex, group: &str) -> bool {
    match group.parse::<usize>() {
        Ok(number) => number < regex.captures_len(),
        Err(_) => regex.capture_names().flatten().any(|name| name == group),
    }
}
