//! The one language in which every list of tests is filtered.
//!
//! A query goes through three steps: `syntax` parses its text, `meaning` resolves each term for
//! one project, and `filter` compiles the terms for one catalog.

mod filter;
mod meaning;
mod runner_id;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;
mod unknown;
mod unknown_values;
mod value;

use std::ops::{Bound, Range};

use itertools::Itertools;
use regex::regex;
use time::Duration;

pub use self::filter::{ExpectedReads, Filter, PlatformResults, RowEvidence};
pub use self::meaning::{Facts, Language};
pub use self::tree::Tree;
pub use self::unknown::{Unknown, platforms_matching};
pub use self::unknown_values::KnownValues;
pub use self::value::Value;
use crate::parity::{Cause, Platform, Status};

/// A parsed query.
pub type TestQuery = Tree<Term>;

/// One condition on a test.
#[derive(Clone, Debug)]
pub enum Term {
    /// The test's name has the text, or the text is a runner's id of the test.
    Name(Value),
    /// The test has a matching value for this key.
    Tag(String, Value),
    /// The test has this status on one of these platforms.
    StatusOn(Status, Vec<Platform>),
    /// The test is a gap on one of these platforms.
    GapOn(Vec<Platform>),
    /// The test is a gap on one of these platforms, and on no other.
    Only(Vec<Platform>),
    Row(RowTerm),
}

/// A condition on a test, on whichever platform the row being filtered is about.
#[derive(Clone, Debug)]
pub enum RowTerm {
    Status(Status),
    Cause(Option<Cause>),
    Message(Value),
    BaselineMessage(Value),
    Reason(Value),
    Owner(Value),
    Category(Value),
    Ticket(Value),
    /// The gap's reason has this group id.
    Group(String),
    Gap,
    /// A person has given the gap a reason.
    Explained,
    /// The gap's reason has expired.
    Expired,
    /// The test is a gap, and was not one in the previous run.
    New,
    Flaky,
    /// The gap's age is between these bounds.
    Age(Bound<Duration>, Bound<Duration>),
}

/// An error in a query's text.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the query has a mistake at character {}: {cause}", self.column())]
pub struct QueryError {
    /// The whole query.
    pub text: String,
    /// Where the mistake is, in bytes. It is empty where something is missing.
    pub place: Range<usize>,
    pub cause: String,
}

impl QueryError {
    fn new(text: &str, place: Range<usize>, cause: impl ToString) -> Self {
        Self {
            text: text.to_owned(),
            place,
            cause: cause.to_string(),
        }
    }

    /// Returns the number of the character at which the mistake starts, counting from 1.
    fn column(&self) -> usize {
        self.text[..self.place.start].chars().count() + 1
    }

    /// Returns the text before the mistake, the mistake, and the text after it.
    pub fn parts(&self) -> (&str, &str, &str) {
        (
            &self.text[..self.place.start],
            &self.text[self.place.clone()],
            &self.text[self.place.end..],
        )
    }
}

impl From<RowTerm> for TestQuery {
    fn from(term: RowTerm) -> Self {
        Self::Term(Term::Row(term))
    }
}

impl TestQuery {
    /// Selects the tests that have a matching value for the key.
    pub fn tag(key: &str, value: Value) -> Self {
        Self::Term(Term::Tag(key.into(), value))
    }

    /// Selects the tests that have the text in their suite, class or name, or whose id it is.
    pub fn in_full_name(text: &Value) -> Self {
        Self::Any(vec![
            Self::tag("suite", text.clone()),
            Self::tag("class", text.clone()),
            Self::Term(Term::Name(text.clone())),
        ])
    }

    /// Selects the tests of a suite, or of a class where there is no suite.
    pub fn in_area(area: &str) -> Self {
        Self::tag("suite", Value::Exactly(area.into()))
    }

    /// Adapts the query to rows that span several platforms: a status may be on any of them.
    pub fn on_any_of(&self, platforms: &[Platform]) -> Self {
        self.map(|term| match term {
            Term::Row(RowTerm::Status(status)) => Term::StatusOn(*status, platforms.to_vec()),
            unchanged => unchanged.clone(),
        })
    }

    /// Returns the platforms whose statuses the query asks for, each once.
    pub fn needs_statuses_of(&self) -> Vec<&Platform> {
        let mut needed = Vec::new();
        for term in self.terms() {
            if let Term::StatusOn(_, platforms) = term {
                needed.extend(platforms);
            }
        }
        needed.into_iter().unique().collect()
    }

    /// Returns true if the platform's gaps must be known to answer the query.
    pub fn needs_gaps_of(&self, platform: &Platform) -> bool {
        self.terms().into_iter().any(|term| match term {
            Term::GapOn(platforms) => platforms.contains(platform),
            Term::Only(_) => true,
            _ => false,
        })
    }

    /// Returns true if the query has a term about the row for which `is_wanted` holds.
    pub fn asks(&self, is_wanted: impl Fn(&RowTerm) -> bool) -> bool {
        self.terms()
            .into_iter()
            .any(|term| matches!(term, Term::Row(here) if is_wanted(here)))
    }
}

/// Writes the term for one value of a key, or for the tests that lack the key.
pub fn tag_term(key: &str, value: Option<&str>) -> String {
    match value {
        Some(value) => format!("{key}:{}", syntax::quoted(value)),
        None => format!("{key}:none"),
    }
}

/// Writes the term for the tests that have this text in their name.
pub fn name_term(text: &str) -> String {
    syntax::quoted(text)
}

/// Writes a query that holds where both of these do. Either may be empty.
pub fn both(first: &str, second: &str) -> String {
    let first = bracket_alternatives(first.trim());
    let second = bracket_alternatives(second.trim());
    format!("{first} {second}").trim().to_owned()
}

/// Puts brackets around a query that may have an `or`, so that terms can be added to it.
fn bracket_alternatives(query: &str) -> String {
    if regex!(r"(?i)\bor\b").is_match(query) {
        format!("({query})")
    } else {
        query.to_owned()
    }
}
