//! A plain list: a name, googletest filter, pytest node id or Bazel label on each line.
//!
//! Comments start with `#`. The lists of Triton, which pytest-skip reads, and those of the array
//! API and Keras are of this kind.

use regex::regex;

use super::builder::{ListBuilder, new_listing};
use super::heading::{lines_with_headings, set_reason};
use super::plain_line::{self, split_comment};
use super::removal::Layout;
use super::{FileError, expression, file, python_ids};
use crate::formats::text;
use crate::parity::glob::is_wild;
use crate::parity::ledger::skip_lists::SkipMatcher;

/// How much of a line an error quotes.
const QUOTED_CHARACTERS: usize = 60;

pub fn read(text: &str, is_only_file: bool, list: &mut ListBuilder) -> Result<(), FileError> {
    list.set_layout(Layout::Lines);
    check_is_list(text, is_only_file, list.file_name())?;
    if is_only_file && text.trim().is_empty() {
        list.warn(1, "the file is empty");
    }
    let has_literal_stars = has_literal_stars(list.file_name(), text);
    let has_substrings = has_substrings(list.file_name(), text);

    for line in lines_with_headings(text) {
        let (content, comment) = split_comment(line.content);
        let Some(tests) = plain_line::parse(content) else {
            continue;
        };
        let comment = text::message(comment);

        for (test, mut matcher) in tests.into_matchers() {
            if let SkipMatcher::Parameters { expression, .. } = &matcher {
                expression::check(expression, line.number, list)?;
            }
            if has_literal_stars && has_wildcard_in_parameters(test) {
                matcher = python_ids::exact(test);
            }
            if has_substrings && matches!(matcher, SkipMatcher::Name | SkipMatcher::Node { .. }) {
                matcher = SkipMatcher::Substring;
            }
            let mut listing = new_listing(test, line.number);
            set_reason(&mut listing, &comment, &line.heading);
            list.add(listing, matcher)?;
        }
    }
    Ok(())
}

/// Whether the list is Triton's or the array API's.
///
/// Their tools know no patterns, and their tests' parameters hold stars, such as `*fp32`.
fn has_literal_stars(file_name: &str, text: &str) -> bool {
    let sign_of_such_a_list =
        regex!(r"(?m)\]@regexp|^\s*array_api_tests/|::.*\[\*(?:[fiu]|bf)p?\d");
    file_name.contains("xfail") || sign_of_such_a_list.is_match(text)
}

/// Whether the list is like Keras', which skips each test whose node id contains a line.
///
/// Most of its lines are `Class::test`. pytest takes no such id, since it lacks the file.
fn has_substrings(file_name: &str, text: &str) -> bool {
    let is_id_without_file = |line: &str| regex!(r"^\w+::test").is_match(line);
    file_name.contains("excluded_concrete_tests") || file::most_lines(text, is_id_without_file)
}

fn has_wildcard_in_parameters(test: &str) -> bool {
    match test.split_once('[') {
        Some((_, parameters)) => parameters.ends_with(']') && is_wild(parameters),
        None => false,
    }
}

/// Checks that the file is a list, and that every line of it can be read.
///
/// Any file of single words could be a list. It is taken for one if half its lines are spelt as
/// only tests are, if its name says so, or if it is the only file.
fn check_is_list(text: &str, is_only_file: bool, file_name: &str) -> Result<(), FileError> {
    // Triton keeps a `.txt` file for each suite, even if it skips nothing.
    if text.trim().is_empty() && !file_name.ends_with(".txt") {
        return Err(FileError::unrelated("it is empty"));
    }

    let mut lines = 0;
    let mut lines_like_tests = 0;
    let mut first_mistake = None;
    for (number, line) in file::content_lines(text) {
        let (content, _comment) = split_comment(line);
        lines += 1;
        if plain_line::parse(content).is_none() {
            first_mistake.get_or_insert_with(|| unreadable_line_error(number, content));
        } else if is_spelt_like_a_test(content) {
            lines_like_tests += 1;
        }
    }

    let looks_like_a_list = lines_like_tests * 2 >= lines;
    match first_mistake {
        Some(mistake) if looks_like_a_list => Err(mistake),
        Some(mistake) => Err(mistake.into_unrelated()),
        None if looks_like_a_list || is_only_file || is_named_like_a_list(file_name) => Ok(()),
        None => Err(FileError::unrelated(
            "its lines do not look like tests; if they are, put `skip` in its name",
        )),
    }
}

fn unreadable_line_error(number: usize, content: &str) -> FileError {
    let start: String = content.chars().take(QUOTED_CHARACTERS).collect();
    let problem = format!(
        "{start:?} is no test name or pattern; put a name that has spaces in double quotes"
    );
    FileError::invalid(number, problem)
}

fn is_spelt_like_a_test(content: &str) -> bool {
    let sign_of_a_test = regex!(
        r"(?x)
        :: | //\S | \*                              # A node id, a label or a pattern.
        | \p{Lu}.*[_.] | [_.].*\p{Lu}               # A capital letter, and a separator.
        | (?i:(?:\b|_)tests?(?:\b|_)) | \bTest      # The word itself.
        | ^\d\d[a-z]?-[a-z]                         # A numbered tutorial, such as 01-vector-add.
        "
    );
    sign_of_a_test.is_match(content)
}

fn is_named_like_a_list(file_name: &str) -> bool {
    regex!(r"(?i)(?:skip|disable|exclu|fail|flak|ignore|block|deny)[^/]*$").is_match(file_name)
}
