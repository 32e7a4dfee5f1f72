//! The lists that Mesa's drivers give to deqp-runner: `*-fails.txt`, `*-skips.txt` and `*-flakes.txt`.

use regex::regex;

use super::heading::{lines_with_headings, with_reason};
use super::removal::Layout;
use super::{FileError, ListBuilder, expression, file};
use crate::parity::ledger::skip_lists::{Listing, MAY_PASS, SkipMatcher};

/// The name, the status and, in a copy of `results.csv`, the time.
fn result(line: &str) -> Option<(&str, &str, bool)> {
    let pattern = regex!(
        r"(?x) ^(.+?)\ *,\ *(Pass|Fail|Crash|Skip|Flake|KnownFlake|Warn|Missing|ExpectedFail|Timeout
        |UnexpectedPass|UnexpectedImprovement\(\w+\))(,[0-9.]*)?$"
    );
    let found = pattern.captures(line)?;
    Some((
        found.get(1)?.as_str(),
        found.get(2)?.as_str(),
        found.get(3).is_some(),
    ))
}

pub fn recognises_fails(name: &str, text: &str) -> bool {
    file::most_lines(text, |line| {
        result(line).is_some_and(|(.., has_time)| !has_time || name.ends_with("fails.txt"))
    })
}

pub fn read_fails(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    list.set_layout(Layout::Lines);
    for (line, content, above) in lines_with_headings(text) {
        let no_status = || {
            FileError::Invalid(
                line,
                "expected a test's name, a comma and a status such as Fail".into(),
            )
        };
        let (name, status, _) = result(content).ok_or_else(no_status)?;
        if !matches!(status, "Pass" | "Warn") {
            let listing = Listing {
                test: name.to_owned(),
                tags: vec![status.to_owned()],
                line,
                ..Listing::default()
            };
            let matcher = SkipMatcher::Literal {
                module: String::new(),
                name: name.to_owned(),
            };
            list.add(with_reason(listing, "", &above), matcher)?;
        }
    }
    Ok(())
}

/// Plain lists have such names too, so one with node ids, labels or filters stays a plain list.
pub fn recognises_patterns(name: &str, text: &str) -> bool {
    (name.ends_with("-skips.txt") || name.ends_with("-flakes.txt"))
        && !regex!(r#"(?m)^[ \t]*(?:[*"-]|@?\w*//|[\w./-]+\.py\b)"#).is_match(text)
        && !file::most_lines(text, |line| line.contains("::"))
}

pub fn read_patterns(text: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    list.set_layout(Layout::Lines);
    let tags = Vec::from_iter(
        list.file
            .to_lowercase()
            .ends_with("-flakes.txt")
            .then(|| MAY_PASS.to_owned()),
    );
    for (line, content, above) in lines_with_headings(text) {
        if result(content).is_some() {
            return Err(FileError::Invalid(
                line,
                "a line with a status belongs in the fails file".into(),
            ));
        }
        // Dots alone do not make an expression.
        let is_literal = !content.contains(|letter| r"*+?()[]{}|^$\".contains(letter));
        if !is_literal {
            expression::check(content, line, list)?;
        }
        let expression = if is_literal {
            regex::escape(content)
        } else {
            content.to_owned()
        };
        let listing = Listing {
            test: content.to_owned(),
            tags: tags.clone(),
            line,
            ..Listing::default()
        };
        list.add_or_merge(
            with_reason(listing, "", &above),
            SkipMatcher::Regex { expression },
        )?;
    }
    Ok(())
}
