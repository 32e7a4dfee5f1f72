//! Picks one backend's tests from a report that holds several, and takes the backend out of their names.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use itertools::Itertools;
use regex::{Regex, RegexBuilder};

use super::fields::{self, BadField};
use super::results::Cases;

const MOST_ALTERNATIVES: usize = 10_000;
const SUGGESTED: usize = 8;

#[derive(Clone, Debug)]
pub enum Selection {
    Parameter(String),
    Regex(Regex),
}

/// Parameters, each with the number of tests that have it.
#[derive(Default)]
pub struct Alternatives(HashMap<String, u32>);

impl Alternatives {
    pub fn extend(&mut self, other: Self) {
        other
            .0
            .iter()
            .for_each(|(value, tests)| self.add(value, *tests));
    }

    fn add(&mut self, value: &str, tests: u32) {
        if let Some(count) = self.0.get_mut(value) {
            *count += tests;
        } else if self.0.len() < MOST_ALTERNATIVES
            && value.len() <= 100
            && value.contains(char::is_alphabetic)
        {
            self.0.insert(value.to_owned(), tests);
        }
    }
}

impl Selection {
    pub fn new(value: Option<&str>, regex: Option<&str>) -> Result<Option<Self>, BadField> {
        // An empty value, as from an unset variable, must not let every backend through.
        let line =
            |field, text: Option<&str>| text.map(|text| fields::line(field, text, 250)).transpose();
        match (line("select", value)?, line("select_regex", regex)?) {
            (Some(_), Some(_)) => Err(BadField::Must(
                "select",
                "not be given with `select_regex`".into(),
            )),
            (Some(value), None) => Ok(Some(Self::Parameter(value))),
            (None, Some(regex)) => match RegexBuilder::new(&regex).size_limit(1 << 20).build() {
                Ok(regex) => Ok(Some(Self::Regex(regex))),
                Err(error) => Err(BadField::Must(
                    "select_regex",
                    format!("be a regular expression: {error}"),
                )),
            },
            (None, None) => Ok(None),
        }
    }

    /// A name or a class without the selected text, if it has it.
    pub fn take_from(&self, text: &str) -> Option<String> {
        match self {
            Self::Regex(regex) if regex.is_match(text) => {
                Some(regex.replace_all(text, "").replace("[]", ""))
            }
            Self::Regex(_) => None,
            Self::Parameter(value) => {
                if !text.contains(value.as_str()) {
                    return None;
                }
                // A value may span several parameters, as `torch-cpu` does.
                let all = parameters(text);
                let ends_one = |end| all.binary_search_by_key(&end, |one| one.end).is_ok();
                let mut starts = all.iter().map(|one| one.start);
                let start = starts.find(|&at| {
                    text[at..].starts_with(value.as_str()) && ends_one(at + value.len())
                })?;
                Some(joined(&text[..start], &text[start + value.len()..]))
            }
        }
    }

    /// None if it selects any of the file's tests.
    pub fn alternatives_if_unused(&self, cases: &Cases) -> Option<Alternatives> {
        let classes = cases.parents.iter().map(|parent| parent.class.as_str());
        let texts = cases
            .cases
            .iter()
            .map(|case| cases.name(case))
            .chain(classes);
        if texts.clone().any(|text| self.take_from(text).is_some()) {
            return None;
        }
        let mut alternatives = Alternatives::default();
        for text in texts {
            parameters(text)
                .into_iter()
                .for_each(|one| alternatives.add(&text[one], 1));
        }
        Some(alternatives)
    }

    pub fn why_nothing(&self, Alternatives(all): &Alternatives) -> String {
        let (what, typed) = match self {
            Self::Parameter(value) => (
                format!("no test has the parameter `{value}`"),
                value.to_lowercase(),
            ),
            Self::Regex(regex) => (
                format!("no test's class or name matches `{regex}`"),
                regex.as_str().to_lowercase(),
            ),
        };
        let is_alike = |value: &str| {
            let value = value.to_lowercase();
            value.contains(&typed) || strsim::jaro_winkler(&value, &typed) > 0.85
        };
        let likely = all
            .iter()
            .sorted_by_cached_key(|(value, tests)| (Reverse((is_alike(value), **tests)), *value));
        match likely.take(SUGGESTED).map(|(value, _)| value).join(", ") {
            likely if likely.is_empty() => {
                format!(
                    "{what}; no test has parameters, so use `select_regex` for a part of a name"
                )
            }
            likely => format!("{what}; the likely parameters are {likely}"),
        }
    }
}

impl std::fmt::Display for Selection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Parameter(value) => write!(f, "select={value}"),
            Self::Regex(regex) => write!(f, "select_regex={regex}"),
        }
    }
}

/// The places of `a` and `b` in pytest's `test[a-b]`, else in googletest's and Go's `Test/a/b`. `a[x-y]` is one.
fn parameters(text: &str) -> Vec<Range<usize>> {
    let (inside, separator) = match text.find('[').filter(|_| text.ends_with(']')) {
        Some(open) => (open + 1..text.len() - 1, b'-'),
        None if text.contains('/') => (0..text.len(), b'/'),
        None => return Vec::new(),
    };
    let is_balanced = text.matches('[').count() == text.matches(']').count();
    let mut all = Vec::new();
    let mut start = inside.start;
    let mut depth = 0;
    for (at, byte) in inside.clone().zip(text[inside.clone()].bytes()) {
        depth += i32::from(byte == b'[') - i32::from(byte == b']');
        if byte == separator && (depth <= 0 || !is_balanced) {
            all.push(start..at);
            start = at + 1;
        }
    }
    all.push(start..inside.end);
    all
}

/// The text around a parameter, with one separator less.
fn joined(before: &str, after: &str) -> String {
    match (before.strip_suffix('['), after) {
        (Some(function), "]") => function.to_owned(),
        (_, "]" | "") => format!("{}{after}", &before[..before.len().saturating_sub(1)]),
        _ => format!("{before}{}", &after[1..]),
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
