//! How pytest and unittest name a folder, a file, a class or a test.

use regex::regex;

use crate::parity::glob::is_wild;
use crate::parity::ledger::skip_lists::SkipMatcher;

/// `tests/test_a.py::TestB::test_c[x]`, any start of it, or `tests.test_a.TestB.test_c`.
pub fn matcher(id: &str) -> Option<SkipMatcher> {
    // With two segments it is more likely googletest's `suite.name`.
    let dotted_pattern = regex!(r"^(?:test\w*|[a-z_]\w*\.[\w*?]+)(?:\.[\w*?]+)+(?:\[.*\])?$");
    let (start, below) = id
        .split_once("::")
        .map_or((id, None), |(start, below)| (start, Some(below)));
    if let Some(file) = start.strip_suffix(".py") {
        Some(node(
            file,
            below.filter(|below| !below.is_empty()).unwrap_or("*"),
        ))
    } else if below.is_some() {
        (start.is_empty() || start.starts_with("Test"))
            .then(|| node("", id.trim_start_matches(':')))
    } else if regex!(r"^(?:[\w*?./\\-]+[/\\]|(?:\./)?(?:test|\w*tests)[/\\][\w*?/\\-]+)$")
        .is_match(id)
    {
        Some(node(id.trim_end_matches("/*"), "*"))
    } else if dotted_pattern.is_match(id) && !id.contains("DISABLED_") {
        let folders = id
            .split('.')
            .position(|segment| segment.starts_with("test_") || segment.ends_with("_test"));
        let length: usize = id
            .split('.')
            .take(folders.unwrap_or_default())
            .map(|folder| folder.len() + 1)
            .sum();
        Some(SkipMatcher::Node {
            folder: id[..length.saturating_sub(1)].into(),
            rest: id[length..].into(),
        })
    } else {
        None
    }
}

/// Just the test with this id, in which `*` and `?` are text.
pub fn exact(id: &str) -> SkipMatcher {
    let (folder, rest) = folder_and_rest(id);
    SkipMatcher::Id { folder, rest }
}

/// The function with this id or bare name, where the expression is found in its parameters.
pub fn with_parameters(id: &str, expression: String) -> SkipMatcher {
    let (folder, rest) = folder_and_rest(id);
    SkipMatcher::Parameters {
        folder,
        rest,
        expression,
    }
}

/// All the tests in a folder.
pub fn folder(path: &str) -> SkipMatcher {
    let (folder, rest) = split_path(path);
    SkipMatcher::Node { folder, rest }
}

fn folder_and_rest(id: &str) -> (String, String) {
    let (path, below) = id
        .split_once(".py::")
        .filter(|(path, _)| !path.contains('['))
        .unwrap_or(("", id));
    let (folder, file) = split_path(path);
    (
        folder,
        format!("{file}.{below}")
            .replace("::", ".")
            .trim_start_matches('.')
            .to_owned(),
    )
}

fn split_path(path: &str) -> (String, String) {
    let segments: Vec<_> = path
        .split(['/', '\\', '.'])
        .filter(|segment| !segment.is_empty())
        .collect();
    // A run may omit the folders, so a file pattern keeps one: `fft/test_*.py` is not about every `test_*`.
    let (folder, rest) = segments.split_at(
        segments
            .iter()
            .rposition(|segment| !is_wild(segment))
            .unwrap_or_default(),
    );
    (folder.join("."), rest.join("."))
}

fn node(path: &str, below: &str) -> SkipMatcher {
    let (folder, file) = split_path(path);
    let rest = if file.is_empty() {
        below.to_owned()
    } else {
        format!("{file}.{below}")
    };
    SkipMatcher::Node {
        folder,
        rest: rest.replace("::", "."),
    }
}
