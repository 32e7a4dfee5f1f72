//! Picks one backend's tests from a report that holds several.
//!
//! The backend is taken out of the tests' names, so that they match those of the other backends.

use std::cmp::Reverse;
use std::fmt;
use std::ops::Range;

use foldhash::HashMap;
use itertools::Itertools;
use regex::Regex;

use super::fields::{self, BadField};
use super::results::Cases;

const MAX_SELECTION_CHARACTERS: usize = 250;
const MAX_ALTERNATIVES: usize = 10_000;
const MAX_ALTERNATIVE_BYTES: usize = 100;
const MAX_SUGGESTIONS: usize = 8;
/// A parameter with a higher Jaro-Winkler similarity to what was typed is suggested first.
const MIN_SIMILARITY: f64 = 0.85;

/// Which tests to keep.
#[derive(Clone, Debug)]
pub enum Selection {
    /// Those with this parameter, such as `numpy` in `test_fft[numpy]`.
    Parameter(String),
    /// Those in whose class or name this is found.
    Regex(Regex),
}

/// The parameters that could have been selected, for the error when a selection matches nothing.
#[derive(Default)]
pub struct Alternatives {
    tests_by_parameter: HashMap<String, u32>,
}

impl Alternatives {
    pub fn extend(&mut self, more: Self) {
        for (parameter, tests) in &more.tests_by_parameter {
            self.add(parameter, *tests);
        }
    }

    fn add(&mut self, parameter: &str, tests: u32) {
        if let Some(count) = self.tests_by_parameter.get_mut(parameter) {
            *count += tests;
            return;
        }
        let could_name_a_backend =
            parameter.len() <= MAX_ALTERNATIVE_BYTES && parameter.contains(char::is_alphabetic);
        if could_name_a_backend && self.tests_by_parameter.len() < MAX_ALTERNATIVES {
            self.tests_by_parameter.insert(parameter.to_owned(), tests);
        }
    }

    /// Returns a few parameters: first those that resemble what was typed, then the most common.
    fn suggestions(&self, typed: &str) -> Vec<&str> {
        let typed = typed.to_lowercase();
        let mut ranked = self.tests_by_parameter.iter().collect_vec();
        ranked.sort_by_cached_key(|&(parameter, tests)| {
            let is_similar = resembles(&parameter.to_lowercase(), &typed);
            (Reverse(is_similar), Reverse(tests), parameter)
        });
        ranked
            .into_iter()
            .take(MAX_SUGGESTIONS)
            .map(|(parameter, _)| parameter.as_str())
            .collect()
    }
}

fn resembles(parameter: &str, typed: &str) -> bool {
    parameter.contains(typed) || strsim::jaro_winkler(parameter, typed) > MIN_SIMILARITY
}

impl Selection {
    /// Checks the `select` and `select_regex` fields. Returns None if neither is given.
    pub fn new(parameter: Option<&str>, regex: Option<&str>) -> Result<Option<Self>, BadField> {
        let parameter = checked_field("select", parameter)?;
        let regex = checked_field("select_regex", regex)?;
        match (parameter, regex) {
            (None, None) => Ok(None),
            (Some(parameter), None) => Ok(Some(Self::Parameter(parameter))),
            (None, Some(regex)) => Ok(Some(Self::Regex(fields::regex("select_regex", &regex)?))),
            (Some(_), Some(_)) => {
                let rule = "not be given with `select_regex`";
                Err(BadField::Must("select", rule.into()))
            }
        }
    }

    /// Returns a name or a class without the selected text, or None if it does not have that text.
    pub fn take_from(&self, text: &str) -> Option<String> {
        match self {
            Self::Parameter(parameter) => without_parameter(text, parameter),
            Self::Regex(regex) => {
                if !regex.is_match(text) {
                    return None;
                }
                Some(regex.replace_all(text, "").replace("[]", ""))
            }
        }
    }

    /// Returns the parameters of the file's tests, or None if any of those tests is selected.
    pub fn alternatives_if_unused(&self, cases: &Cases) -> Option<Alternatives> {
        let names = cases.cases.iter().map(|case| cases.name(case));
        let classes = cases.parents.iter().map(|parent| parent.class.as_str());
        let texts = names.chain(classes);
        if texts.clone().any(|text| self.take_from(text).is_some()) {
            return None;
        }

        let mut alternatives = Alternatives::default();
        for text in texts {
            for range in parameter_ranges(text) {
                alternatives.add(&text[range], 1);
            }
        }
        Some(alternatives)
    }

    /// Returns the error message for a selection that matched no test.
    pub fn no_match_message(&self, alternatives: &Alternatives) -> String {
        let problem = match self {
            Self::Parameter(parameter) => format!("no test has the parameter `{parameter}`"),
            Self::Regex(regex) => format!("no test's class or name matches `{regex}`"),
        };
        let typed = match self {
            Self::Parameter(parameter) => parameter,
            Self::Regex(regex) => regex.as_str(),
        };

        let suggestions = alternatives.suggestions(typed).join(", ");
        if suggestions.is_empty() {
            format!("{problem}; no test has parameters, so use `select_regex` for a part of a name")
        } else {
            format!("{problem}; the likely parameters are {suggestions}")
        }
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Parameter(parameter) => write!(formatter, "select={parameter}"),
            Self::Regex(regex) => write!(formatter, "select_regex={regex}"),
        }
    }
}

/// Refuses an empty value, because an unset variable must not let every backend through.
fn checked_field(field: &'static str, value: Option<&str>) -> Result<Option<String>, BadField> {
    match value {
        Some(value) => Ok(Some(fields::line(field, value, MAX_SELECTION_CHARACTERS)?)),
        None => Ok(None),
    }
}

/// Returns the text without the first whole parameter that is `value`, if it has one.
///
/// The value may span several parameters, as `torch-cpu` does.
fn without_parameter(text: &str, value: &str) -> Option<String> {
    if !text.contains(value) {
        return None;
    }
    let ranges = parameter_ranges(text);
    for range in &ranges {
        if !text[range.start..].starts_with(value) {
            continue;
        }
        let end = range.start + value.len();
        let ends_with_a_parameter = ranges.binary_search_by_key(&end, |range| range.end).is_ok();
        if ends_with_a_parameter {
            return Some(join_around_parameter(&text[..range.start], &text[end..]));
        }
    }
    None
}

/// Returns where `a` and `b` are in pytest's `test[a-b]`, or in googletest's and Go's `Test/a/b`.
///
/// A separator inside further brackets does not count, so `a[x-y]` is one parameter.
fn parameter_ranges(text: &str) -> Vec<Range<usize>> {
    let (list, separator) = match text.find('[') {
        Some(bracket) if text.ends_with(']') => (bracket + 1..text.len() - 1, b'-'),
        _ if text.contains('/') => (0..text.len(), b'/'),
        _ => return Vec::new(),
    };
    let is_balanced = text.matches('[').count() == text.matches(']').count();

    let mut ranges = Vec::new();
    let mut start = list.start;
    let mut depth = 0;
    for position in list.clone() {
        let byte = text.as_bytes()[position];
        let is_nested = is_balanced && depth > 0;
        if byte == b'[' {
            depth += 1;
        } else if byte == b']' {
            depth -= 1;
        } else if byte == separator && !is_nested {
            ranges.push(start..position);
            start = position + 1;
        }
    }
    ranges.push(start..list.end);
    ranges
}

/// Joins the text before and after a parameter, and drops the separator that is left over.
fn join_around_parameter(before: &str, after: &str) -> String {
    // The only parameter takes its brackets with it.
    if after == "]"
        && let Some(function) = before.strip_suffix('[')
    {
        return function.to_owned();
    }

    let is_last_parameter = after == "]" || after.is_empty();
    if is_last_parameter {
        format!("{}{after}", &before[..before.len().saturating_sub(1)])
    } else {
        format!("{before}{}", &after[1..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_parameter_is_taken() {
        let cases = [
            ("numpy", "test_fft[numpy]", Some("test_fft")),
            (
                "dask.array",
                "test_fft[float32-dask.array]",
                Some("test_fft[float32]"),
            ),
            ("numpy", "test_fft[a-numpy--1]", Some("test_fft[a--1]")),
            (
                "torch-cpu",
                "test_fit[torch-cpu-float64]",
                Some("test_fit[float64]"),
            ),
            (
                "polars[eager]",
                "test_sum[polars[eager]-1]",
                Some("test_sum[1]"),
            ),
            ("cuda", "Gemm/cuda", Some("Gemm")),
            ("cuda", "cuda/Gemm/0", Some("Gemm/0")),
            ("pandas", "test_sum[pandas[pyarrow]]", None),
            ("pyarrow", "test_sum[pandas[a-pyarrow-b]]", None),
            ("dask", "test_fft[dask.array]", None),
            ("numpy", "test_numpy[é]", None),
            ("numpy", "numpy", None),
        ];
        for (value, name, want) in cases {
            assert_eq!(
                Selection::Parameter(value.into())
                    .take_from(name)
                    .as_deref(),
                want,
                "{value} in {name}"
            );
        }
    }
}
