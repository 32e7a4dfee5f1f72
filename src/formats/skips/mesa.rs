//! The lists that Mesa's drivers give to deqp-runner.
//!
//! `*-fails.txt` has `name,Status` on each line. `*-skips.txt` and `*-flakes.txt` have a regular
//! expression on each line.

use regex::regex;

use super::builder::new_listing;
use super::heading::{lines_with_headings, set_reason};
use super::removal::Layout;
use super::{FileError, ListBuilder, expression, file};
use crate::parity::ledger::skip_lists::{MAY_PASS, SkipMatcher};

/// A line with any of these is a regular expression. Dots alone do not make one.
const REGEX_SYNTAX: &str = r"*+?()[]{}|^$\";

/// A line of a fails file.
struct ResultLine<'a> {
    name: &'a str,
    status: &'a str,
    /// Only a line that was copied from `results.csv` has a time.
    has_time: bool,
}

fn parse_result(line: &str) -> Option<ResultLine<'_>> {
    let pattern = regex!(
        r"(?x)
        ^(?<name>.+?) \ *,\ *
        (?<status>
            Pass | Fail | Crash | Skip | Flake | KnownFlake | Warn | Missing | ExpectedFail
            | Timeout | UnexpectedPass | UnexpectedImprovement\(\w+\)
        )
        (?<time>,[0-9.]*)?$"
    );
    let captures = pattern.captures(line)?;
    Some(ResultLine {
        name: captures.name("name")?.as_str(),
        status: captures.name("status")?.as_str(),
        has_time: captures.name("time").is_some(),
    })
}

/// A file with times holds a run's results, unless it is named like a list.
pub fn recognises_fails(name: &str, text: &str) -> bool {
    let may_have_times = name.ends_with("fails.txt");
    file::most_lines(text, |line| {
        parse_result(line).is_some_and(|result| may_have_times || !result.has_time)
    })
}

pub fn read_fails(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    list.set_layout(Layout::Lines);
    for line in lines_with_headings(text) {
        let Some(result) = parse_result(line.content) else {
            let problem = "expected a test's name, a comma and a status such as Fail";
            return Err(FileError::invalid(line.number, problem));
        };
        if matches!(result.status, "Pass" | "Warn") {
            continue;
        }

        let mut listing = new_listing(result.name, line.number);
        listing.tags.push(result.status.to_owned());
        set_reason(&mut listing, "", &line.heading);
        let matcher = SkipMatcher::Literal {
            module: String::new(),
            name: result.name.to_owned(),
        };
        list.add(listing, matcher)?;
    }
    Ok(())
}

/// Plain lists have such names too, so a file with node ids, labels or filters stays a plain list.
pub fn recognises_patterns(name: &str, text: &str) -> bool {
    if !name.ends_with("-skips.txt") && !name.ends_with("-flakes.txt") {
        return false;
    }
    let line_of_plain_list = regex!(r#"(?m)^[ \t]*(?:[*"-]|@?\w*//|[\w./-]+\.py\b)"#);
    let is_plain_list =
        line_of_plain_list.is_match(text) || file::most_lines(text, |line| line.contains("::"));
    !is_plain_list
}

pub fn read_patterns(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    list.set_layout(Layout::Lines);
    let lists_flakes = list.file_name().to_lowercase().ends_with("-flakes.txt");

    for line in lines_with_headings(text) {
        let pattern = line.content;
        if parse_result(pattern).is_some() {
            let problem = "a line with a status belongs in the fails file";
            return Err(FileError::invalid(line.number, problem));
        }
        let expression = if pattern.contains(|character| REGEX_SYNTAX.contains(character)) {
            expression::check(pattern, line.number, list)?;
            pattern.to_owned()
        } else {
            regex::escape(pattern)
        };

        let mut listing = new_listing(pattern, line.number);
        if lists_flakes {
            listing.tags.push(MAY_PASS.to_owned());
        }
        set_reason(&mut listing, "", &line.heading);
        list.add_or_merge(listing, SkipMatcher::Regex { expression })?;
    }
    Ok(())
}
