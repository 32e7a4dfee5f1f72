//! The indexes in pytest's ids, such as the 95 of `test_op[128-opts95]`.
//!
//! pytest names a value that it cannot print by its argument and its case's position. So where one
//! side leaves a case out, the ids of all later cases shift.

use itertools::Itertools;

use super::similarity::is_data_type;

/// A parameter that is an argument's name and an index.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Indexed<'a> {
    pub argument: &'a str,
    pub index: i64,
}

impl<'a> Indexed<'a> {
    pub fn parse(parameter: &'a str) -> Option<Self> {
        let argument = parameter.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let index = parameter[argument.len()..].parse().ok()?;
        let is_identifier = argument.starts_with(char::is_alphabetic)
            && argument
                .chars()
                .all(|letter| letter.is_alphanumeric() || letter == '_');
        if !is_identifier || is_data_type(parameter) {
            return None;
        }
        Some(Self { argument, index })
    }
}

/// A pytest id that has parameters.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CaseId<'a> {
    pub function: &'a str,
    pub parameters: Vec<&'a str>,
}

impl<'a> CaseId<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (function, parameters) = name.strip_suffix(']')?.split_once('[')?;
        Some(Self {
            function,
            parameters: parameters.split('-').collect(),
        })
    }

    pub fn indexed(&self) -> impl Iterator<Item = Indexed<'a>> {
        self.parameters.iter().copied().filter_map(Indexed::parse)
    }
}

/// Returns the arguments whose indexes differ, or None unless the names differ only in those.
pub fn shifted_arguments<'a>(a: &'a str, b: &'a str) -> Option<Vec<&'a str>> {
    let a = CaseId::parse(a)?;
    let b = CaseId::parse(b)?;
    if a == b || a.function != b.function || a.parameters.len() != b.parameters.len() {
        return None;
    }

    let mut arguments = Vec::new();
    for (in_a, in_b) in a.parameters.into_iter().zip(b.parameters) {
        if in_a == in_b {
            continue;
        }
        let argument = Indexed::parse(in_a)?.argument;
        if Indexed::parse(in_b)?.argument != argument {
            return None;
        }
        arguments.push(argument);
    }
    Some(arguments.into_iter().unique().collect())
}
