//! Reads one line of a plain list.

use itertools::Either;
use regex::regex;

use super::{expression, python_ids, pytorch};
use crate::formats::layout::canonical_label;
use crate::parity::ledger::skip_lists::SkipMatcher;

/// What one line names.
pub enum Tests<'a> {
    One(&'a str, SkipMatcher),
    /// googletest patterns, with colons between them.
    Filter(&'a str),
}

impl<'a> Tests<'a> {
    /// Returns each name or pattern with its matcher.
    pub fn into_matchers(self) -> impl Iterator<Item = (&'a str, SkipMatcher)> {
        match self {
            Self::One(test, matcher) => Either::Left(std::iter::once((test, matcher))),
            Self::Filter(filter) => {
                let patterns = filter.split_terminator(':');
                Either::Right(patterns.map(|pattern| (pattern, SkipMatcher::Filter)))
            }
        }
    }
}

/// Splits a line into its content and its comment, which may be empty.
///
/// A `#` inside brackets or quotes, or with no space before it, is a part of the name.
pub fn split_comment(line: &str) -> (&str, &str) {
    // The brackets in a regular expression need not be balanced, so its end is found first.
    const EXPRESSION_END: &str = "]@regexp";
    if let Some(position) = line.rfind(EXPRESSION_END) {
        let (content, rest) = line.split_at(position + EXPRESSION_END.len());
        let rest = rest.trim_start();
        if rest.is_empty() {
            return (line, "");
        }
        if let Some(comment) = rest.strip_prefix('#') {
            return (content, comment);
        }
    }

    let mut open_brackets: usize = 0;
    let mut is_quoted = false;
    for (position, character) in line.char_indices() {
        let before = &line[..position];
        match character {
            '[' => open_brackets += 1,
            ']' => open_brackets = open_brackets.saturating_sub(1),
            _ if open_brackets > 0 => {}
            '"' => is_quoted = !is_quoted,
            '#' if !is_quoted && before.ends_with(char::is_whitespace) => {
                return (before.trim_end(), &line[position + 1..]);
            }
            _ => {}
        }
    }
    (line, "")
}

/// Reads a line that has no comment. Returns None if it names no test.
pub fn parse(line: &str) -> Option<Tests<'_>> {
    let quoted = unquoted(line);
    let content = quoted.unwrap_or(line);

    if let Some(id) = content.strip_suffix("@regexp") {
        return Some(parse_regexp_line(content, id));
    }
    let label = content.strip_prefix('-').unwrap_or(content);
    if let Some(globs) = bazel_globs(label) {
        return Some(Tests::One(label, SkipMatcher::Suites { globs }));
    }
    if let Some(filter) = filtered_out(content) {
        return Some(Tests::Filter(filter));
    }
    if let Some(matcher) = pytorch::matcher(content) {
        return Some(Tests::One(content, matcher));
    }

    // Any text is a name if it is in quotes.
    let is_quoted_name = quoted.is_some() && !content.is_empty();
    if is_quoted_name || has_shape_of_name(content) {
        return Some(Tests::One(content, name_matcher(content)));
    }
    None
}

/// Matches a Python id as one, and any other text as a name.
fn name_matcher(name: &str) -> SkipMatcher {
    python_ids::matcher(name).unwrap_or_default()
}

/// Reads pytest-skip's `test_a[r"expression"]@regexp`. `id` is the part before the `@`.
fn parse_regexp_line<'a>(content: &'a str, id: &'a str) -> Tests<'a> {
    if let Some(rest) = id.strip_suffix("\"]")
        && let Some((function, source)) = rest.rsplit_once("[r\"")
    {
        let expression = format!("^(?:{})", expression::from_python(source));
        return Tests::One(content, python_ids::with_parameters(function, expression));
    }
    Tests::One(id, name_matcher(id))
}

fn has_shape_of_name(content: &str) -> bool {
    // The parameters of a node id may hold any text.
    if content.contains("::") && content.ends_with(']') {
        return true;
    }
    let is_option_or_url = content.starts_with('-') || content.contains("://");
    let word_with_parameters =
        regex!(r"^[\w*?./\\:+@-]*[\pL*][\w*?./\\:+@-]*(?:\[.*\]|<.*>| - .+|\{.*\}\S*)?$");
    !is_option_or_url && word_with_parameters.is_match(content)
}

/// Returns what is inside the quotes of `"text"` or `'text',`.
fn unquoted(text: &str) -> Option<&str> {
    let text = text.trim_end_matches(',');
    for quote in ['"', '\''] {
        if let Some(rest) = text.strip_prefix(quote) {
            return rest.strip_suffix(quote);
        }
    }
    None
}

/// Returns the patterns that a googletest filter leaves out, or None if the line is no filter.
///
/// They are those after its dash. A bare list of patterns with no dash counts whole.
fn filtered_out(content: &str) -> Option<&str> {
    let option_value = content
        .strip_prefix("--gtest_filter=")
        .or(content.strip_prefix("GTEST_FILTER="));
    if let Some(value) = option_value {
        let filter = unquoted(value).unwrap_or(value);
        let (_selected, left_out) = filter.split_once('-')?;
        return is_pattern_list(left_out).then_some(left_out);
    }

    let Some((selected, left_out)) = content.split_once('-') else {
        let has_several_patterns = content.contains(':') && is_pattern_list(content);
        return has_several_patterns.then_some(content);
    };
    let is_filter = is_pattern_list(left_out) && is_dash_of_filter(selected, left_out);
    is_filter.then_some(left_out)
}

/// Whether the dash between two texts is a filter's, and not that of a name like `gemm.fp16-large`.
fn is_dash_of_filter(before: &str, after: &str) -> bool {
    if before.is_empty() || before == "*" {
        return true;
    }
    let is_wild_test_name = before.contains('.') && before.contains(['*', '?']);
    let selects_several = is_pattern_list(before) && (before.contains(':') || is_wild_test_name);
    let leaves_out_tests = after.contains(['.', '*']) && !after.ends_with(".py");
    selects_several && leaves_out_tests
}

fn is_pattern_list(text: &str) -> bool {
    regex!(r"^[\w*?./]+(?::[\w*?./]+)*:?$").is_match(text)
}

/// Returns globs for the labels that a Bazel target pattern stands for, or None if it is none.
fn bazel_globs(target_pattern: &str) -> Option<Vec<String>> {
    let pattern =
        regex!(r"^(?<repository>@@?[\w.~+-]*)?//(?<package>[\w.*?/+-]*)(?::(?<target>[^\s:]+))?$");
    let captures = pattern.captures(target_pattern)?;
    let repository = captures.name("repository").map_or("", |name| name.as_str());
    let package = &captures["package"];

    if let Some(tree) = package.strip_suffix("...") {
        return Some(globs_for_tree(repository, tree.trim_end_matches('/')));
    }
    let target = match captures.name("target").map(|target| target.as_str()) {
        Some("all" | "all-targets") => "*",
        Some(target) => target,
        // `//a/b` is short for `//a/b:b`.
        None => package.rsplit('/').next()?,
    };
    if target.is_empty() {
        return None;
    }
    Some(vec![label(repository, package, target)])
}

/// Returns globs for all the targets in a package and below it.
fn globs_for_tree(repository: &str, package: &str) -> Vec<String> {
    if package.is_empty() {
        return vec![label(repository, "", "*").replace(":*", "*")];
    }
    let subpackages = format!("{package}/*");
    vec![
        label(repository, package, "*"),
        label(repository, &subpackages, "*"),
    ]
}

fn label(repository: &str, package: &str, target: &str) -> String {
    canonical_label(&format!("{repository}//{package}:{target}"))
}
