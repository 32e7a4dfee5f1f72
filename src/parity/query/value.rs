//! The texts that a term matches.

use regex::{Regex, RegexBuilder};

use crate::parity::glob;

#[derive(Clone, Debug)]
pub enum Value {
    /// There is no text.
    None,
    Exactly(String),
    /// In any case, unless a value is spelled just so.
    Spelled(String, Regex),
    /// Anywhere in the text, in any case.
    Within(String, Regex),
    Pattern(Regex),
}

fn compile(pattern: &str, ignores_case: bool) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern)
        .case_insensitive(ignores_case)
        .size_limit(1 << 20)
        .build()
}

impl Value {
    pub fn spelled(text: &str) -> Result<Self, regex::Error> {
        Ok(Self::Spelled(
            text.into(),
            compile(&format!("^{}$", regex::escape(text)), true)?,
        ))
    }

    pub fn within(text: &str) -> Result<Self, regex::Error> {
        Ok(Self::Within(
            text.into(),
            compile(&regex::escape(text), true)?,
        ))
    }

    /// Over the whole text, in any case.
    pub(super) fn glob(pattern: &str) -> Result<Self, regex::Error> {
        compile(&format!("^(?s:{})$", glob::expression(pattern, ".*")), true).map(Self::Pattern)
    }

    pub(super) fn regex(pattern: &str) -> Result<Self, regex::Error> {
        compile(pattern, false).map(Self::Pattern)
    }

    /// An empty text is one that is lacking.
    #[inline]
    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::None => text.is_empty(),
            Self::Exactly(wanted) => text == wanted,
            Self::Spelled(_, regex) | Self::Within(_, regex) | Self::Pattern(regex) => {
                !text.is_empty() && regex.is_match(text)
            }
        }
    }

    pub(super) fn among<'a>(&self, all: impl Iterator<Item = &'a str> + Clone) -> Vec<bool> {
        match self {
            Self::Spelled(wanted, _) if all.clone().any(|text| text == wanted) => {
                all.map(|text| text == wanted).collect()
            }
            _ => all.map(|text| self.matches(text)).collect(),
        }
    }
}
