//! Tells the names of two parameter sets from two spellings of one name.

use foldhash::HashMap;
use regex::regex;

use super::backend_words::replace_backend_words;
use super::checkout::first_path;
use super::similarity::is_data_type;

/// Returns true if the names give different values, as `max_bias=8` and `max_bias=0` do.
///
/// A backend's or a chip's name is no value. One name may have more values than the other, since
/// a later version of a suite may add a parameter.
pub fn differ_in_a_value(a: &str, b: &str) -> bool {
    let a = replace_backend_words(a, "_gpu");
    let b = replace_backend_words(b, "_gpu");

    let named_in_a: HashMap<_, _> = named_values(&a).collect();
    let named_in_b: HashMap<_, _> = named_values(&b).collect();
    for (key, value) in named_in_a {
        if named_in_b.get(key).is_some_and(|&other| other != value) {
            return true;
        }
    }

    let in_a = values(&a);
    let in_b = values(&b);
    !is_subsequence(&in_a, &in_b) && !is_subsequence(&in_b, &in_a)
}

/// Returns the key and the value of each `key=value`.
fn named_values(name: &str) -> impl Iterator<Item = (&str, &str)> {
    regex!(r"\w+=(?:\[[^\]]*\]|\([^)]*\)|-?[\w.]+)")
        .find_iter(name)
        .filter_map(|found| found.as_str().split_once('='))
}

/// Returns the numbers and data types before the name's parameters, and then every parameter.
fn values(name: &str) -> Vec<&str> {
    let (stem, parameters) = name.split_at(start_of_parameters(name));

    let mut values = Vec::new();
    for word in stem.split(|letter: char| !letter.is_alphanumeric()) {
        if is_data_type(word) {
            values.push(word);
        } else {
            let numbers = word.split(|letter: char| !letter.is_ascii_digit());
            values.extend(numbers.filter(|number| !number.is_empty()));
        }
    }

    // A dash is a minus sign unless it follows a word, where it separates two parameters.
    for found in regex!(r"(?:\B-)?[\w.]+=?").find_iter(parameters) {
        let is_key = found.as_str().ends_with('=');
        if !is_key {
            values.push(found.as_str());
        }
    }
    values
}

/// Finds the first bracket, Catch2's ` - ` or path. Returns the length if there is none.
fn start_of_parameters(name: &str) -> usize {
    let starts = [
        name.find(['[', '(', '{', '<']),
        name.find(" - "),
        first_path(name).map(|path| path.start),
    ];
    starts.into_iter().flatten().min().unwrap_or(name.len())
}

/// Returns true if `whole` has all the values of `part`, in the same order.
fn is_subsequence(part: &[&str], whole: &[&str]) -> bool {
    let mut rest = whole.iter();
    part.iter().all(|value| rest.any(|other| other == value))
}
