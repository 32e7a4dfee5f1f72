//! The one language in which every list of tests is filtered.

mod filter;
mod meaning;
mod runner_id;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

use std::ops::{Bound, Range};

use itertools::Itertools;
use time::Duration;

pub use self::filter::{Elsewhere, Evidence, Filter, Reads};
pub use self::meaning::{Facts, Language};
pub use self::value::Value;
use crate::parity::{Cause, Platform, Status};

#[derive(Clone, Debug)]
pub enum Tree<T> {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    Term(T),
}

pub type TestQuery = Tree<Term>;

#[derive(Clone, Debug)]
pub enum Term {
    /// The name has the text, or the text is a runner's id of the test.
    Name(Value),
    Tag(String, Value),
    /// On one of these platforms.
    Has(Status, Vec<Platform>),
    GapOn(Vec<Platform>),
    /// A gap on one of these platforms, and on no other.
    Only(Vec<Platform>),
    Here(Here),
}

/// What holds on the platform of a row.
#[derive(Clone, Debug)]
pub enum Here {
    Status(Status),
    Cause(Option<Cause>),
    Message(Value),
    BaselineMessage(Value),
    Reason(Value),
    Owner(Value),
    Category(Value),
    Ticket(Value),
    Group(String),
    Gap,
    Explained,
    Expired,
    New,
    Flaky,
    Age(Bound<Duration>, Bound<Duration>),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the query has a mistake at character {}: {cause}", self.text[..self.place.start].chars().count() + 1)]
pub struct Mistake {
    pub text: String,
    /// In bytes. Empty where something is missing.
    pub place: Range<usize>,
    pub cause: String,
}

impl Mistake {
    /// The text before the mistake, the mistake, and the rest.
    pub fn parts(&self) -> (&str, &str, &str) {
        (
            &self.text[..self.place.start],
            &self.text[self.place.clone()],
            &self.text[self.place.end..],
        )
    }
}

impl<T> Tree<T> {
    /// True if it holds for every test, because nothing was asked.
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::All(parts) if parts.iter().all(Self::is_empty))
    }

    pub fn terms(&self) -> Vec<&T> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::terms).collect(),
            Self::Not(part) => part.terms(),
            Self::Term(term) => vec![term],
        }
    }

    fn try_map<'a, U, E>(
        &'a self,
        change: &mut impl FnMut(&'a T) -> Result<U, E>,
    ) -> Result<Tree<U>, E> {
        let mut each = |parts: &'a [Self]| {
            parts
                .iter()
                .map(|part| part.try_map(change))
                .collect::<Result<_, E>>()
        };
        Ok(match self {
            Self::All(parts) | Self::Any(parts) if parts.len() == 1 => {
                return parts[0].try_map(change);
            }
            Self::All(parts) => Tree::All(each(parts)?),
            Self::Any(parts) => Tree::Any(each(parts)?),
            Self::Not(part) => Tree::Not(Box::new(part.try_map(change)?)),
            Self::Term(term) => Tree::Term(change(term)?),
        })
    }

    fn map<'a, U>(&'a self, mut change: impl FnMut(&'a T) -> U) -> Tree<U> {
        let Ok(changed) = self.try_map(&mut |term| Ok::<_, std::convert::Infallible>(change(term)));
        changed
    }

    fn holds(&self, is_true: &impl Fn(&T) -> bool) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(is_true)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(is_true)),
            Self::Not(part) => !part.holds(is_true),
            Self::Term(term) => is_true(term),
        }
    }
}

impl From<Here> for TestQuery {
    fn from(term: Here) -> Self {
        Self::Term(Term::Here(term))
    }
}

impl TestQuery {
    pub fn tag(key: &str, value: Value) -> Self {
        Self::Term(Term::Tag(key.into(), value))
    }

    /// The tests that have the text in their suite, class or name, or whose id it is.
    pub fn in_full_name(text: &Value) -> Self {
        let in_group = ["suite", "class"].map(|key| Self::tag(key, text.clone()));
        Self::Any(
            in_group
                .into_iter()
                .chain([Self::Term(Term::Name(text.clone()))])
                .collect(),
        )
    }

    /// The tests of a suite, or of a class where there is no suite.
    pub fn in_area(area: &str) -> Self {
        Self::tag("suite", Value::Exactly(area.into()))
    }

    /// For a list whose rows are of several platforms: a status may be that of any of them.
    pub fn on_any_of(&self, platforms: &[Platform]) -> Self {
        self.map(|term| match term {
            Term::Here(Here::Status(status)) => Term::Has(*status, platforms.to_vec()),
            other => other.clone(),
        })
    }

    /// The platforms whose statuses it asks for.
    pub fn needs_statuses_of(&self) -> Vec<&Platform> {
        let lists = self.terms().into_iter().filter_map(|term| {
            if let Term::Has(_, all) = term {
                Some(all)
            } else {
                None
            }
        });
        lists.flatten().unique().collect()
    }

    pub fn needs_gaps_of(&self, platform: &Platform) -> bool {
        self.terms().into_iter().any(|term| match term {
            Term::GapOn(platforms) => platforms.contains(platform),
            other => matches!(other, Term::Only(_)),
        })
    }

    pub fn asks(&self, is_wanted: impl Fn(&Here) -> bool) -> bool {
        self.terms()
            .into_iter()
            .any(|term| matches!(term, Term::Here(here) if is_wanted(here)))
    }
}

/// The term for one value of a key, or for the tests that lack the key.
pub fn tag_term(key: &str, value: Option<&str>) -> String {
    format!("{key}:{}", value.map_or("none".into(), syntax::quoted))
}

/// The term for the tests that have this text in their name.
pub fn name_term(text: &str) -> String {
    syntax::quoted(text)
}

/// The text of a query for which both hold.
pub fn both(one: &str, other: &str) -> String {
    let closed = |text: &str| match regex::regex!(r"(?i)\bor\b").is_match(text) {
        true => format!("({text})"),
        false => text.to_owned(),
    };
    format!("{} {}", closed(one.trim()), closed(other.trim()))
        .trim()
        .to_owned()
}
