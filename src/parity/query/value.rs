//! The texts that a term matches.

use regex::{Regex, RegexBuilder};

use crate::parity::glob;

/// Limits the memory that a user's pattern may take.
const MAX_COMPILED_BYTES: usize = 1024 * 1024;

/// A condition on a text, such as a name, a message or a tag's value.
#[derive(Clone, Debug)]
pub enum Value {
    /// Matches where there is no text.
    None,
    /// Matches exactly this text.
    Exactly(String),
    /// Matches this text in any case. See [`Self::match_each`] for an exception.
    Spelled(String, Regex),
    /// Matches any text that contains this one, in any case.
    Within(String, Regex),
    /// Matches a glob or a regular expression.
    Pattern(Regex),
}

fn compile_ignoring_case(pattern: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(pattern)
        .case_insensitive(true)
        .size_limit(MAX_COMPILED_BYTES)
        .build()
}

impl Value {
    /// Matches the whole text, in any case.
    pub fn spelled(text: &str) -> Result<Self, regex::Error> {
        let regex = compile_ignoring_case(&format!("^{}$", regex::escape(text)))?;
        Ok(Self::Spelled(text.into(), regex))
    }

    /// Matches anywhere in a text, in any case.
    pub fn within(text: &str) -> Result<Self, regex::Error> {
        let regex = compile_ignoring_case(&regex::escape(text))?;
        Ok(Self::Within(text.into(), regex))
    }

    /// Matches a glob over the whole text, in any case.
    pub(super) fn glob(pattern: &str) -> Result<Self, regex::Error> {
        let expression = glob::expression(pattern, ".*");
        let regex = compile_ignoring_case(&format!("^(?s:{expression})$"))?;
        Ok(Self::Pattern(regex))
    }

    /// Matches a regular expression anywhere in a text, with its case as written.
    pub(super) fn regex(pattern: &str) -> Result<Self, regex::Error> {
        let regex = RegexBuilder::new(pattern)
            .size_limit(MAX_COMPILED_BYTES)
            .build()?;
        Ok(Self::Pattern(regex))
    }

    /// Returns true if the text matches. An empty text stands for a missing one.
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

    /// Returns, for each text, whether it matches.
    ///
    /// If one of the texts has exactly the case of a [`Self::Spelled`], other cases do not match.
    /// That lets a query choose between two values that differ only in case.
    pub(super) fn match_each<'a>(&self, texts: impl Iterator<Item = &'a str> + Clone) -> Vec<bool> {
        if let Self::Spelled(wanted, _) = self
            && texts.clone().any(|text| text == wanted)
        {
            return texts.map(|text| text == wanted).collect();
        }
        texts.map(|text| self.matches(text)).collect()
    }
}
