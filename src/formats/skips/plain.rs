//! One name, googletest filter, pytest node id or Bazel label a line, with `#` comments.
//!
//! The lists of Triton, which pytest-skip reads, and of the array API are of this kind.

use regex::regex;

use super::builder::ListBuilder;
use super::heading::{lines_with_headings, with_reason};
use super::removal::Layout;
use super::{FileError, expression, python_ids, pytorch};
use crate::formats::layout::canonical_label;
use crate::formats::text;
use crate::parity::glob::is_wild;
use crate::parity::ledger::skip_lists::{Listing, SkipMatcher};

pub fn read(text: &str, is_alone: bool, list: &mut ListBuilder) -> Result<(), FileError> {
    list.set_layout(Layout::Lines);
    check(text, is_alone, &list.file)?;
    if is_alone && text.trim().is_empty() {
        list.warn(1, "the file is empty");
    }
    // The tools of Triton and the array API know no patterns, and their parameters hold stars.
    let is_literal = list.file.contains("xfail")
        || regex!(r"(?m)\]@regexp|^\s*array_api_tests/|::.*\[\*(?:[fiu]|bf)p?\d").is_match(text);
    for (line, content, above) in lines_with_headings(text) {
        let (content, beside) = split_comment(content);
        for (test, matcher) in tests_in(content).into_iter().flatten() {
            if let SkipMatcher::Parameters { expression, .. } = &matcher {
                expression::check(expression, line, list)?;
            }
            let has_stars =
                test.ends_with(']') && test.split_once('[').is_some_and(|(_, rest)| is_wild(rest));
            let matcher = if is_literal && has_stars {
                python_ids::exact(test)
            } else {
                matcher
            };
            let listing = Listing {
                test: test.into(),
                line,
                ..Listing::default()
            };
            list.add(
                with_reason(listing, &text::message(beside.unwrap_or_default()), &above),
                matcher,
            )?;
        }
    }
    Ok(())
}

/// Any file of single words could be a list. It is taken for one when half its lines are spelt as only tests are.
fn check(text: &str, is_alone: bool, file: &str) -> Result<(), FileError> {
    let like_a_test = regex!(
        r"::|//\S|\*|\p{Lu}.*[_.]|[_.].*\p{Lu}|(?i:(?:\b|_)tests?(?:\b|_))|\bTest|^\d\d[a-z]?-[a-z]"
    );
    let list_file_name = regex!(r"(?i)(?:skip|disable|exclu|fail|flak|ignore|block|deny)[^/]*$");
    // Triton keeps a file for each suite, even if it skips nothing.
    if text.trim().is_empty() && !file.ends_with(".txt") {
        return Err(FileError::Unrelated("it is empty".into()));
    }
    let mut lines = 0;
    let mut like_tests = 0;
    let mut first_mistake = None;
    let contents = (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    for (line, content) in contents.map(|(line, content)| (line, split_comment(content).0)) {
        lines += 1;
        if tests_in(content).is_some() {
            like_tests += usize::from(like_a_test.is_match(content));
        } else {
            first_mistake.get_or_insert((line, content));
        }
    }
    let is_list = like_tests * 2 >= lines;
    match first_mistake {
        Some((line, content)) => {
            let start: String = content.chars().take(60).collect();
            let cause = format!(
                "{start:?} is no test name or pattern; put a name that has spaces in double quotes"
            );
            Err(FileError::Invalid(line, cause).unrelated_unless(is_list))
        }
        None if is_list || is_alone || list_file_name.is_match(file) => Ok(()),
        None => Err(FileError::Unrelated(
            "its lines do not look like tests; if they are, put `skip` in its name".into(),
        )),
    }
}

/// A `#` inside brackets or quotes, or with no space before it, is part of the name.
fn split_comment(line: &str) -> (&str, Option<&str>) {
    // An expression's brackets need not be balanced.
    if let Some(end) = line.rfind("]@regexp").map(|at| at + "]@regexp".len()) {
        match line[end..].trim_start() {
            "" => return (line, None),
            rest if rest.starts_with('#') => return (&line[..end], Some(&rest[1..])),
            _ => {}
        }
    }
    let mut open = 0_usize;
    let mut is_quoted = false;
    for (at, letter) in line.char_indices() {
        match letter {
            '[' => open += 1,
            ']' => open = open.saturating_sub(1),
            '"' if open == 0 => is_quoted = !is_quoted,
            '#' if open == 0 && !is_quoted && line[..at].ends_with(char::is_whitespace) => {
                return (line[..at].trim_end(), Some(&line[at + 1..]));
            }
            _ => {}
        }
    }
    (line, None)
}

/// None for a line that names no test.
fn tests_in(content: &str) -> Option<Box<dyn Iterator<Item = (&str, SkipMatcher)> + '_>> {
    let name_pattern =
        regex!(r"^[\w*?./\\:+@-]*[\pL*][\w*?./\\:+@-]*(?:\[.*\]|<.*>| - .+|\{.*\}\S*)?$");
    let (content, is_quoted) = unquoted(content).map_or((content, false), |inner| (inner, true));
    let one = |test, matcher| {
        Some(Box::new(std::iter::once((test, matcher))) as Box<dyn Iterator<Item = _>>)
    };
    if let Some(id) = content.strip_suffix("@regexp") {
        let Some((function, source)) = id.strip_suffix("\"]").and_then(|id| id.rsplit_once("[r\""))
        else {
            return one(id, python_ids::matcher(id).unwrap_or_default());
        };
        return one(
            content,
            python_ids::with_parameters(
                function,
                format!("^(?:{})", expression::from_python(source)),
            ),
        );
    }
    let label = content.strip_prefix('-').unwrap_or(content);
    if let Some(globs) = bazel_targets(label) {
        return one(label, SkipMatcher::Suites { globs });
    }
    if let Some(patterns) = filtered_out(content) {
        return Some(Box::new(
            patterns
                .split_terminator(':')
                .map(|pattern| (pattern, SkipMatcher::Filter)),
        ));
    }
    let is_name =
        (!content.starts_with('-') && !content.contains("://") && name_pattern.is_match(content))
            || (is_quoted && !content.is_empty())
            || (content.contains("::") && content.ends_with(']'));
    let by_name = || is_name.then(|| python_ids::matcher(content).unwrap_or_default());
    one(content, pytorch::matcher(content).or_else(by_name)?)
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| {
        text.trim_end_matches(',')
            .strip_prefix(quote)?
            .strip_suffix(quote)
    })
}

/// A googletest filter's patterns: those after its dash, or all of a list that has none.
fn filtered_out(content: &str) -> Option<&str> {
    let filters = regex!(r"^[\w*?./]+(?::[\w*?./]+)*:?$");
    let flag = content
        .strip_prefix("--gtest_filter=")
        .or(content.strip_prefix("GTEST_FILTER="));
    let filter = flag.map_or(content, |filter| unquoted(filter).unwrap_or(filter));
    let Some((run, left_out)) = filter.split_once('-') else {
        return (flag.is_none() && filter.contains(':') && filters.is_match(filter))
            .then_some(filter);
    };
    // Names hold dashes too: `Unit_copy-D2D`, `gemm.fp16-large`.
    let selects = filters.is_match(run)
        && (run.contains(':') || run.contains('.') && run.contains(['*', '?']));
    let is_filter = flag.is_some()
        || ["", "*"].contains(&run)
        || selects && left_out.contains(['.', '*']) && !left_out.ends_with(".py");
    (is_filter && filters.is_match(left_out)).then_some(left_out)
}

/// Globs for the labels that a Bazel target pattern stands for.
fn bazel_targets(target_pattern: &str) -> Option<Vec<String>> {
    let label_pattern =
        regex!(r"^(?<repository>@@?[\w.~+-]*)?//(?<package>[\w.*?/+-]*)(?::(?<target>[^\s:]+))?$");
    let found = label_pattern.captures(target_pattern)?;
    let repository = found.name("repository").map_or("", |it| it.as_str());
    let package = &found["package"];
    let label =
        |package: &str, target: &str| canonical_label(&format!("{repository}//{package}:{target}"));
    let tree = package
        .strip_suffix("...")
        .map(|tree| tree.trim_end_matches('/'));
    Some(
        match (tree, found.name("target").map(|target| target.as_str())) {
            (Some(""), _) => vec![label("", "*").replace(":*", "*")],
            (Some(tree), _) => vec![label(tree, "*"), label(&format!("{tree}/*"), "*")],
            (None, Some("all" | "all-targets")) => vec![label(package, "*")],
            (None, Some(target)) => vec![label(package, target)],
            (None, None) => vec![label(
                package,
                package.rsplit('/').next().filter(|last| !last.is_empty())?,
            )],
        },
    )
}
