//! Matchers for the ways in which pytest and unittest name a folder, a file, a class or a test.

use regex::regex;

use crate::parity::glob::is_wild;
use crate::parity::ledger::skip_lists::SkipMatcher;

/// An id with dots for separators, split in two because a run may omit the folders.
struct SplitId {
    folder: String,
    /// The module, the class and the name, as far as the id has them.
    rest: String,
}

/// Reads `tests/test_a.py::TestB::test_c[x]`, any start of it, or `tests.test_a.TestB.test_c`.
///
/// Returns None for anything that is not clearly a Python id.
pub fn matcher(id: &str) -> Option<SkipMatcher> {
    let (start, in_file) = id.split_once("::").unwrap_or((id, ""));
    if let Some(path) = start.strip_suffix(".py") {
        let in_file = if in_file.is_empty() { "*" } else { in_file };
        return Some(node(path, in_file));
    }

    if id.contains("::") {
        // An id may omit its file, but C++ and Rust names have `::` too.
        if start.is_empty() || start.starts_with("Test") || in_file.starts_with("test") {
            return Some(node("", id.trim_start_matches(':')));
        }
        return None;
    }
    if is_folder(id) {
        return Some(node(id.trim_end_matches("/*"), "*"));
    }
    if is_dotted_id(id) {
        let SplitId { folder, rest } = split_dotted_id(id);
        return Some(SkipMatcher::Node { folder, rest });
    }
    None
}

/// Matches just the test with this id, in which `*` and `?` are plain text.
pub fn exact(id: &str) -> SkipMatcher {
    let SplitId { folder, rest } = split_node_id(id);
    SkipMatcher::Id { folder, rest }
}

/// Matches the function with this id or bare name, where the expression is in its parameters.
pub fn with_parameters(id: &str, expression: String) -> SkipMatcher {
    let SplitId { folder, rest } = split_node_id(id);
    SkipMatcher::Parameters {
        folder,
        rest,
        expression,
    }
}

/// Matches all the tests in a folder.
pub fn folder(path: &str) -> SkipMatcher {
    let SplitId { folder, rest } = split_path(path);
    SkipMatcher::Node { folder, rest }
}

/// Matches what `in_file`, such as `TestB::test_c`, names in the file at `path`.
fn node(path: &str, in_file: &str) -> SkipMatcher {
    let SplitId {
        folder,
        rest: module,
    } = split_path(path);
    let rest = if module.is_empty() {
        in_file.to_owned()
    } else {
        format!("{module}.{in_file}")
    };
    SkipMatcher::Node {
        folder,
        rest: rest.replace("::", "."),
    }
}

/// Whether the text is a path that ends in a slash, or that starts with a folder such as `tests`.
fn is_folder(id: &str) -> bool {
    regex!(r"^(?:[\w*?./\\-]+[/\\]|(?:\./)?(?:test|\w*tests)[/\\][\w*?/\\-]+)$").is_match(id)
}

/// Whether the text is like `package.module.Class`.
///
/// With only two segments it is more likely googletest's `suite.name`, unless it starts with
/// `test`.
fn is_dotted_id(id: &str) -> bool {
    let pattern = regex!(r"^(?:test\w*|[a-z_]\w*\.[\w*?]+)(?:\.[\w*?]+)+(?:\[.*\])?$");
    pattern.is_match(id) && !id.contains("DISABLED_")
}

/// Splits before the first segment that is named like a test module.
fn split_dotted_id(id: &str) -> SplitId {
    let segments: Vec<&str> = id.split('.').collect();
    let module_index = segments
        .iter()
        .position(|segment| segment.starts_with("test_") || segment.ends_with("_test"));
    split_segments(&segments, module_index.unwrap_or(0))
}

fn split_node_id(id: &str) -> SplitId {
    let (path, in_file) = match id.split_once(".py::") {
        // After a bracket, `.py::` is only a part of a parameter.
        Some((path, in_file)) if !path.contains('[') => (path, in_file),
        _ => ("", id),
    };
    let SplitId {
        folder,
        rest: module,
    } = split_path(path);
    let rest = format!("{module}.{in_file}").replace("::", ".");
    SplitId {
        folder,
        rest: rest.trim_start_matches('.').to_owned(),
    }
}

/// Splits a path before its last segment that has no wildcard.
///
/// A pattern for files so keeps one folder: `fft/test_*.py` is not about every `test_*`.
fn split_path(path: &str) -> SplitId {
    let segments: Vec<&str> = path
        .split(['/', '\\', '.'])
        .filter(|segment| !segment.is_empty())
        .collect();
    let last_literal = segments.iter().rposition(|segment| !is_wild(segment));
    split_segments(&segments, last_literal.unwrap_or(0))
}

fn split_segments(segments: &[&str], folder_count: usize) -> SplitId {
    let (folder, rest) = segments.split_at(folder_count);
    SplitId {
        folder: folder.join("."),
        rest: rest.join("."),
    }
}
