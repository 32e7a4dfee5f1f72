//! TensorRT-LLM's `waives.txt`, whose lines are `[full:GPU/]id MARKER [(reason)]`.

use regex::regex;

use super::builder::new_listing;
use super::heading::{Line, lines_with_headings, set_reason};
use super::removal::Layout;
use super::{FileError, ListBuilder, file, python_ids};
use crate::parity::ledger::skip_lists::{MAY_PASS, SkipMatcher};

pub fn recognises(_name: &str, text: &str) -> bool {
    let waive = regex!(r"^[^\s#]*(?:\.py|/)[^#]*\s(?:SKIP|XFAIL|UNSTABLE|TIMEOUT)\s*(?:[(#]|$)");
    file::most_lines(text, |line| waive.is_match(line))
}

pub fn read(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    list.set_layout(Layout::Lines);
    for line in lines_with_headings(text) {
        read_line(&line, list)?;
    }
    Ok(())
}

fn read_line(line: &Line<'_>, list: &mut ListBuilder) -> Result<(), FileError> {
    let waive = regex!(
        r"(?x)
        ^(?:full:(?<gpu>[^/]+)/)?
        (?<id>[^\#]+?)
        (?:\s+TIMEOUT\s*\(\d+\))?
        \s+(?<marker>SKIP|XFAIL|UNSTABLE)\b
        (?<rest>.*)"
    );
    let Some(captures) = waive.captures(line.content) else {
        // A line that only sets a timeout is valid, and waives nothing.
        if !line.content.contains(" TIMEOUT") {
            let warning = "the line is left out: it has no SKIP, XFAIL or UNSTABLE";
            list.warn(line.number, warning);
        }
        return Ok(());
    };

    let id = &captures["id"];
    let mut listing = new_listing(id, line.number);
    if let Some(gpu) = captures.name("gpu") {
        listing.on.push(gpu.as_str().to_owned());
    }
    if &captures["marker"] == "UNSTABLE" {
        listing.tags.push(MAY_PASS.to_owned());
    }
    let (reason, comment) = split_reason_and_comment(captures["rest"].trim());
    set_reason(&mut listing, reason, &format!("{comment} {}", line.heading));
    list.add(listing, matcher(id))
}

/// Splits `(reason) # comment`. In any other form, all the text is the reason.
fn split_reason_and_comment(text: &str) -> (&str, &str) {
    let pattern = regex!(r"^\((?<reason>.*?)\)\s*(?:#(?<comment>.*))?$");
    let Some(captures) = pattern.captures(text) else {
        return (text.trim_matches(['#', '(', ')', ' ', '\t']), "");
    };
    let reason = captures.name("reason").map_or("", |found| found.as_str());
    let comment = captures.name("comment").map_or("", |found| found.as_str());
    (reason, comment)
}

fn matcher(id: &str) -> SkipMatcher {
    // TensorRT-LLM runs each unit test as a parameter of one wrapping test.
    if id.starts_with("unittest/") {
        python_ids::exact(&format!("test_unittests.py::test_unittests_v2[{id}]"))
    } else {
        python_ids::exact(id)
    }
}
