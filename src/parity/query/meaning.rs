//! Resolves the terms of a query, as they are written, to what they mean in one project.

use std::ops::Bound::{Excluded, Included, Unbounded};

use itertools::Itertools;
use regex::regex;
use time::Duration;

use super::syntax::{self, Style, WrittenTerm};
use super::{QueryError, RowTerm, Term, TestQuery, Unknown, Value, platforms_matching};
use crate::parity::rules::dtypes;
use crate::parity::rules::tags::{CATEGORY, DTYPE, OWNER, RESULT_KEYS};
use crate::parity::{Cause, Platform, Rules, Status, glob};

/// The values of `is:`.
const STATES: [(&str, RowTerm); 5] = [
    ("new", RowTerm::New),
    ("flaky", RowTerm::Flaky),
    ("explained", RowTerm::Explained),
    ("expired", RowTerm::Expired),
    ("gap", RowTerm::Gap),
];
/// The values of `cause:`.
const CAUSES: [(&str, Option<Cause>); 9] = [
    ("timeout", Some(Cause::Timeout)),
    ("crash", Some(Cause::Crash)),
    ("out_of_memory", Some(Cause::OutOfMemory)),
    ("build", Some(Cause::Build)),
    ("collection", Some(Cause::Collection)),
    ("setup", Some(Cause::Setup)),
    ("unexpected_pass", Some(Cause::UnexpectedPass)),
    ("disabled", Some(Cause::Disabled)),
    ("none", None),
];

/// How much a list knows about its tests. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Facts {
    Names,
    Results,
    History,
}

/// The keys, platforms and kinds of fact that a query may use in one place.
pub struct Language<'a> {
    pub rules: &'a Rules,
    pub platforms: &'a [Platform],
    pub facts: Facts,
}

/// Why a term has no meaning.
#[derive(Debug, thiserror::Error)]
enum TermError {
    #[error(transparent)]
    Unknown(#[from] Unknown),
    #[error("{}", describe_pattern_error(.0))]
    Pattern(#[from] regex::Error),
    #[error("write an age in days or weeks, like age:>30 or age:<2w")]
    BadAge,
    #[error("only names and tags can be used here, since results change over time")]
    NeedsResults,
    #[error("this term needs a project's history, which files and releases do not have")]
    NeedsHistory,
}

/// Keeps only the cause, which the regex crate gives after drawing the pattern over several lines.
fn describe_pattern_error(error: &regex::Error) -> String {
    let report = error.to_string();
    let cause = report.lines().last().unwrap_or_default();
    cause.replace("error: ", "in the pattern, ")
}

/// Looks a word up among the choices. Case is ignored, and a space or hyphen counts as `_`.
fn choose<T: Clone>(
    what: &'static str,
    given: &str,
    choices: &[(&str, T)],
) -> Result<T, TermError> {
    let normalized = given.replace([' ', '-'], "_");
    for (name, meaning) in choices {
        if name.eq_ignore_ascii_case(&normalized) {
            return Ok(meaning.clone());
        }
    }
    let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
    Err(Unknown::new(what, given, &names).into())
}

/// Parses the value of `age:`, such as `>30` or `<=2w`. A bare number means that whole day.
fn parse_age(text: &str) -> Result<RowTerm, TermError> {
    let captures = regex!("^([<>]=?|)([0-9]{1,5})([dw]?)$")
        .captures(text)
        .ok_or(TermError::BadAge)?;
    let (_, [comparison, number, unit]) = captures.extract();
    let number: i64 = number.parse().map_err(|_| TermError::BadAge)?;
    let age = match unit {
        "w" => Duration::weeks(number),
        _ => Duration::days(number),
    };

    Ok(match comparison {
        ">" => RowTerm::Age(Excluded(age), Unbounded),
        ">=" => RowTerm::Age(Included(age), Unbounded),
        "<" => RowTerm::Age(Unbounded, Excluded(age)),
        "<=" => RowTerm::Age(Unbounded, Included(age)),
        _ => RowTerm::Age(Included(age), Excluded(age + Duration::DAY)),
    })
}

impl WrittenTerm<'_> {
    /// Reads the value as a condition on a whole text, such as a tag's value.
    fn whole_text(&self) -> Result<Value, regex::Error> {
        match self.style {
            Style::Regex => Value::regex(&self.value),
            Style::Bare if self.is_none() => Ok(Value::None),
            Style::Bare if glob::is_wild(&self.value) => Value::glob(&self.value),
            Style::Bare | Style::Quoted => Value::spelled(&self.value),
        }
    }

    /// Reads the value as something to find anywhere in a text, such as a name or a message.
    fn part_of_text(&self) -> Result<Value, regex::Error> {
        // A star in a pasted test's `[parameters]` is not a wildcard.
        let is_glob = self.value.contains('*') && !self.value.contains('[');
        match self.style {
            Style::Regex => Value::regex(&self.value),
            Style::Bare if self.is_none() => Ok(Value::None),
            Style::Bare if is_glob => Value::glob(&format!("*{}*", self.value)),
            Style::Bare | Style::Quoted => Value::within(&self.value),
        }
    }

    /// Returns true for `key:none`. Without a key, `none` is just a word to find in names.
    fn is_none(&self) -> bool {
        self.key.is_some() && self.value.eq_ignore_ascii_case("none")
    }
}

impl Term {
    /// Returns how much a list must know about its tests to decide this term.
    fn needed_facts(&self) -> Facts {
        match self {
            Self::Name(_) | Self::Tag(..) => Facts::Names,
            // Tags can give these two.
            Self::Row(RowTerm::Owner(_) | RowTerm::Category(_)) => Facts::Names,
            Self::Row(RowTerm::New | RowTerm::Flaky | RowTerm::Age(..)) => Facts::History,
            _ => Facts::Results,
        }
    }
}

impl Language<'_> {
    /// Parses a query, and checks that each of its terms may be used here.
    pub fn parse(&self, text: &str) -> Result<TestQuery, QueryError> {
        let written = syntax::parse(text)?;
        written.try_map(&mut |term| {
            self.allowed_term(term)
                .map_err(|error| QueryError::new(text, term.place.clone(), error))
        })
    }

    /// Returns every key that a term may have.
    pub fn keys(&self) -> Vec<&str> {
        self.rules
            .tag_keys()
            .into_iter()
            .chain([OWNER, CATEGORY])
            .chain(RESULT_KEYS)
            .unique()
            .collect()
    }

    /// Returns the values to suggest for a key, if they do not depend on the tests.
    pub fn fixed_values(&self, key: &str) -> Vec<&str> {
        match key {
            "status" => Status::ALL.map(Status::name).into(),
            "cause" => CAUSES.map(|(name, _)| name).into(),
            "is" => STATES.map(|(name, _)| name).into(),
            "age" => vec![">7", ">30", ">90", "<7"],
            "gap" | "only" => self.platform_names(),
            _ if key.parse::<Status>().is_ok() => self.platform_names(),
            _ => Vec::new(),
        }
    }

    fn platform_names(&self) -> Vec<&str> {
        self.platforms.iter().map(Platform::as_str).collect()
    }

    /// Resolves a term, and refuses it if it needs facts that are not known here.
    fn allowed_term(&self, written: &WrittenTerm<'_>) -> Result<Term, TermError> {
        let term = self.term(written)?;
        if term.needed_facts() <= self.facts {
            return Ok(term);
        }
        match self.facts {
            Facts::Names => Err(TermError::NeedsResults),
            Facts::Results | Facts::History => Err(TermError::NeedsHistory),
        }
    }

    fn term(&self, written: &WrittenTerm<'_>) -> Result<Term, TermError> {
        let Some(key) = written.key else {
            return Ok(Term::Name(written.part_of_text()?));
        };
        let key = key.to_lowercase();
        let text = &written.value;
        if let Ok(status) = key.parse::<Status>() {
            return Ok(Term::StatusOn(status, self.platforms_matching(text)?));
        }

        let term = match key.as_str() {
            "gap" => Term::GapOn(self.platforms_matching(text)?),
            "only" => Term::Only(self.platforms_matching(text)?),
            "status" => {
                let statuses = Status::ALL.map(|status| (status.name(), status));
                Term::Row(RowTerm::Status(choose("status", text, &statuses)?))
            }
            "cause" => Term::Row(RowTerm::Cause(choose("cause", text, &CAUSES)?)),
            "is" => Term::Row(choose("state", text, &STATES)?),
            "age" => Term::Row(parse_age(text)?),
            "message" => Term::Row(RowTerm::Message(written.part_of_text()?)),
            "reason" => Term::Row(RowTerm::Reason(written.part_of_text()?)),
            "ticket" => Term::Row(RowTerm::Ticket(written.whole_text()?)),
            "group" => Term::Row(RowTerm::Group(text.clone())),
            OWNER => Term::Row(RowTerm::Owner(written.whole_text()?)),
            CATEGORY => Term::Row(RowTerm::Category(written.whole_text()?)),
            DTYPE => Term::Tag(key, self.dtype_value(written)?),
            _ if self.rules.tag_keys().contains(&key.as_str()) => {
                Term::Tag(key, written.whole_text()?)
            }
            _ => return Err(Unknown::new("key", &key, &self.keys()).into()),
        };
        Ok(term)
    }

    /// Reads the value of `dtype:`, where `half` and `fp16` both mean `float16`.
    ///
    /// If rules give the key, their values are taken as they are spelt.
    fn dtype_value(&self, written: &WrittenTerm<'_>) -> Result<Value, regex::Error> {
        let rules_give_dtypes = self.rules.own_tag_keys().contains(&DTYPE);
        let is_pattern = written.style == Style::Regex || glob::is_wild(&written.value);
        if !rules_give_dtypes
            && !is_pattern
            && let Some(dtype) = dtypes::canonical_name(&written.value)
        {
            return Value::spelled(dtype);
        }
        written.whole_text()
    }

    /// Returns the platforms that a glob or a backend names, of which there must be some.
    fn platforms_matching(&self, pattern: &str) -> Result<Vec<Platform>, Unknown> {
        let found = platforms_matching(pattern, self.platforms);
        if found.is_empty() {
            return Err(Unknown::platform(pattern, self.platforms));
        }
        Ok(found)
    }
}
