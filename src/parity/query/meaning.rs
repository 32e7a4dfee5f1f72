//! From terms as they are written to what they mean in one project.

use std::ops::Bound::{Excluded, Included, Unbounded};

use itertools::Itertools;
use time::Duration;

use super::syntax::{self, Style, Written};
use super::{Here, Mistake, Term, TestQuery, Value};
use crate::parity::display::first_few;
use crate::parity::rules::dtypes;
use crate::parity::rules::tags::{CATEGORY, DTYPE, OWNER, RESULT_KEYS};
use crate::parity::{Cause, Platform, Rules, Status, glob};

const STATES: [(&str, Here); 5] = [
    ("new", Here::New),
    ("flaky", Here::Flaky),
    ("explained", Here::Explained),
    ("expired", Here::Expired),
    ("gap", Here::Gap),
];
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

/// How much a list knows of its tests. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Facts {
    Names,
    Results,
    History,
}

/// What a query may speak of.
pub struct Language<'a> {
    pub rules: &'a Rules,
    pub platforms: &'a [Platform],
    pub facts: Facts,
}

/// Why a term means nothing.
#[derive(Debug, thiserror::Error)]
enum Nonsense {
    #[error("there is no {what} `{given}`; {advice}")]
    Unknown {
        what: &'static str,
        given: String,
        advice: String,
    },
    #[error("{}", .0.to_string().lines().last().unwrap_or_default().replace("error: ", "in the pattern, "))]
    Pattern(#[from] regex::Error),
    #[error("{0}")]
    Other(&'static str),
}

fn unknown(what: &'static str, given: &str, known: &[&str]) -> Nonsense {
    let distance = |name: &&&str| strsim::damerau_levenshtein(&given.to_lowercase(), name);
    let advice = match known.iter().min_by_key(distance) {
        Some(nearest) if distance(&nearest) <= 2 => format!("did you mean `{nearest}`?"),
        Some(nearest) => format!("the nearest is `{nearest}`, of {}", first_few(known, 30)),
        None => "there are none".into(),
    };
    Nonsense::Unknown {
        what,
        given: given.into(),
        advice,
    }
}

fn choice<T: Clone>(what: &'static str, given: &str, all: &[(&str, T)]) -> Result<T, Nonsense> {
    let found = all
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(&given.replace([' ', '-'], "_")));
    let names = || all.iter().map(|(name, _)| *name).collect_vec();
    found
        .map(|(_, meaning)| meaning.clone())
        .ok_or_else(|| unknown(what, given, &names()))
}

fn age(text: &str) -> Result<Here, Nonsense> {
    let invalid = || Nonsense::Other("write an age in days or weeks, like age:>30 or age:<2w");
    let (_, [sign, number, unit]) = regex::regex!("^([<>]=?|)([0-9]{1,5})([dw]?)$")
        .captures(text)
        .ok_or_else(invalid)?
        .extract();
    let age = Duration::days(
        number.parse::<i64>().map_err(|_| invalid())? * if unit == "w" { 7 } else { 1 },
    );
    Ok(match sign {
        ">" => Here::Age(Excluded(age), Unbounded),
        ">=" => Here::Age(Included(age), Unbounded),
        "<" => Here::Age(Unbounded, Excluded(age)),
        "<=" => Here::Age(Unbounded, Included(age)),
        _ => Here::Age(Included(age), Excluded(age + Duration::DAY)),
    })
}

impl Written<'_> {
    fn whole(&self) -> Result<Value, regex::Error> {
        match self.style {
            Style::Regex => Value::regex(&self.value),
            Style::Bare if self.value.eq_ignore_ascii_case("none") => Ok(Value::None),
            Style::Bare if glob::is_wild(&self.value) => Value::glob(&self.value),
            Style::Bare | Style::Quoted => Value::spelled(&self.value),
        }
    }

    fn anywhere(&self) -> Result<Value, regex::Error> {
        match self.style {
            Style::Bare if self.value.contains('*') && !self.value.contains('[') => {
                Value::glob(&format!("*{}*", self.value))
            }
            Style::Bare if self.key.is_some() && self.value.eq_ignore_ascii_case("none") => {
                Ok(Value::None)
            }
            Style::Bare | Style::Quoted => Value::within(&self.value),
            Style::Regex => Value::regex(&self.value),
        }
    }
}

impl Language<'_> {
    pub fn parse(&self, text: &str) -> Result<TestQuery, Mistake> {
        syntax::parse(text)?.try_map(&mut |written| {
            let mistake = |cause| Mistake {
                text: text.into(),
                place: written.place.clone(),
                cause,
            };
            self.term(written)
                .and_then(|term| self.allowed(term))
                .map_err(|why| mistake(why.to_string()))
        })
    }

    pub fn keys(&self) -> Vec<&str> {
        self.rules
            .tag_keys()
            .into_iter()
            .chain([OWNER, CATEGORY])
            .chain(RESULT_KEYS)
            .unique()
            .collect()
    }

    /// The values of a key, where they are the same for every test.
    pub fn fixed_values(&self, key: &str) -> Vec<&str> {
        match key {
            "status" => Status::ALL.map(Status::name).into(),
            "cause" => CAUSES.map(|(name, _)| name).into(),
            "is" => STATES.map(|(name, _)| name).into(),
            "age" => vec![">7", ">30", ">90", "<7"],
            "gap" | "only" => self.platforms.iter().map(Platform::as_str).collect(),
            _ if key.parse::<Status>().is_ok() => self.fixed_values("gap"),
            _ => Vec::new(),
        }
    }

    fn term(&self, written: &Written<'_>) -> Result<Term, Nonsense> {
        let Some(key) = written.key.map(str::to_lowercase) else {
            return Ok(Term::Name(written.anywhere()?));
        };
        let text = &written.value;
        if let Ok(status) = key.parse() {
            return Ok(Term::Has(status, self.matching(text)?));
        }
        Ok(Term::Here(match key.as_str() {
            "gap" => return Ok(Term::GapOn(self.matching(text)?)),
            "only" => return Ok(Term::Only(self.matching(text)?)),
            "status" => Here::Status(choice(
                "status",
                text,
                &Status::ALL.map(|status| (status.name(), status)),
            )?),
            "cause" => Here::Cause(choice("cause", text, &CAUSES)?),
            "is" => choice("state", text, &STATES)?,
            "age" => age(text)?,
            "message" => Here::Message(written.anywhere()?),
            "reason" => Here::Reason(written.anywhere()?),
            "ticket" => Here::Ticket(written.whole()?),
            "group" => Here::Group(text.clone()),
            OWNER => Here::Owner(written.whole()?),
            CATEGORY => Here::Category(written.whole()?),
            DTYPE
                if !self.rules.own_tag_keys().contains(&DTYPE) && written.style != Style::Regex =>
            {
                let known = dtypes::spelled(text).filter(|_| !glob::is_wild(text));
                return Ok(Term::Tag(
                    key,
                    known.map_or_else(|| written.whole(), Value::spelled)?,
                ));
            }
            _ if self.rules.tag_keys().contains(&key.as_str()) => {
                return Ok(Term::Tag(key, written.whole()?));
            }
            _ => return Err(unknown("key", &key, &self.keys())),
        }))
    }

    fn allowed(&self, term: Term) -> Result<Term, Nonsense> {
        let needed = match term {
            Term::Name(_) | Term::Tag(..) | Term::Here(Here::Owner(_) | Here::Category(_)) => {
                Facts::Names
            }
            Term::Here(Here::New | Here::Flaky | Here::Age(..)) => Facts::History,
            _ => Facts::Results,
        };
        match self.facts {
            known if known >= needed => Ok(term),
            Facts::Names => Err(Nonsense::Other(
                "only names and tags can be used here, since results change over time",
            )),
            _ => Err(Nonsense::Other(
                "this term needs a project's history, which files and releases do not have",
            )),
        }
    }

    /// A backend stands for all its platforms.
    fn matching(&self, pattern: &str) -> Result<Vec<Platform>, Nonsense> {
        let glob = Value::glob(pattern)?;
        let is_exact = self
            .platforms
            .iter()
            .any(|platform| platform.as_str().eq_ignore_ascii_case(pattern));
        let is_named =
            |it: &&Platform| glob.matches(it.as_str()) || !is_exact && glob.matches(it.backend());
        let found = self
            .platforms
            .iter()
            .filter(is_named)
            .cloned()
            .collect_vec();
        if found.is_empty() {
            Err(unknown("platform", pattern, &self.fixed_values("gap")))
        } else {
            Ok(found)
        }
    }
}
