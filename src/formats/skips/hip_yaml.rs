//! hip-tests' YAML: groups of tests, each with the platforms where it is disabled or unsupported.
//!
//! ```yaml
//! memory:
//!   Unit_copy:
//!     <<: *level_1
//!     disabled: [amd_windows]
//!     unsupported: {targets: [nvidia_linux], reason: No such call}
//! ```

use super::builder::new_listing;
use super::heading::set_reason;
use super::misplaced_keys::MisplacedKeys;
use super::removal::Layout;
use super::yaml::{Node, Value, all_comments};
use super::{FileError, ListBuilder};
use crate::parity::ledger::skip_lists::{Listing, SkipMatcher};

pub const DISABLED: &str = "disabled";
/// The field that makes a permanent entry.
pub const UNSUPPORTED: &str = "unsupported";
const SKIP_FIELDS: [&str; 2] = [DISABLED, UNSUPPORTED];

/// Whether the file has the anchors that the groups' files use.
pub fn has_definitions(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("definitions:")) && text.contains("&level_")
}

pub fn recognises(root: &Node) -> bool {
    tests(root).any(|(_name, test)| {
        level(test).is_some() || test.get(DISABLED).is_some() || test.get(UNSUPPORTED).is_some()
    })
}

pub fn read(root: &Node, list: &mut ListBuilder) -> Result<(), FileError> {
    list.set_layout(Layout::HipYaml);
    let mut misplaced = MisplacedKeys::new(&SKIP_FIELDS);
    for (name, test) in tests(root) {
        read_test(name, test, &mut misplaced, list)?;
    }

    let advice = "only `disabled` and `unsupported` count, directly under a group's test";
    for (name, group) in groups(root) {
        misplaced.report(name, group, advice, list);
    }
    Ok(())
}

/// Returns each group's name and its mapping of tests.
fn groups(root: &Node) -> impl Iterator<Item = &(Node, Node)> {
    root.pairs()
        .iter()
        .filter(|(name, _)| !matches!(name.text(), Some("definitions" | "cmd_options")))
}

/// Returns each test's name and its mapping of fields.
fn tests(root: &Node) -> impl Iterator<Item = &(Node, Node)> {
    groups(root).flat_map(|(_, group)| group.pairs())
}

fn is_skip_field(key: &Node) -> bool {
    key.text().is_some_and(|name| SKIP_FIELDS.contains(&name))
}

/// Adds an entry for each of the test's fields that switches it off somewhere.
fn read_test(
    name: &Node,
    test: &Node,
    misplaced: &mut MisplacedKeys,
    list: &mut ListBuilder,
) -> Result<(), FileError> {
    if is_skip_field(name) {
        let problem = "this line belongs under a test's name; check its indentation";
        return Err(FileError::invalid(name.line, problem));
    }
    misplaced.mark_known(name);
    if test.text().is_some() || test.is_list() {
        let warning = "the line is left out: a test needs fields, such as `disabled: [amd_linux]`";
        list.warn(name.line, warning);
    }

    for field in SKIP_FIELDS {
        let Some((key, value)) = test.field(field) else {
            continue;
        };
        misplaced.mark_known(key);
        let Some(on) = platforms(key, value)? else {
            continue;
        };
        let mut listing = Listing {
            on,
            permanent: field == UNSUPPORTED,
            tags: test.texts_of("tags"),
            level: level(test),
            ..new_listing(name.text().unwrap_or_default(), name.line)
        };
        let own_reason = field_reason(key, value);
        set_reason(&mut listing, &own_reason, &test_comments(name, test));
        list.add(listing, SkipMatcher::Name)?;
    }
    Ok(())
}

/// Returns a field's list of platforms, which is either its value or the `targets` in that.
fn targets(value: &Node) -> &Node {
    value.get("targets").unwrap_or(value)
}

/// Returns where a field switches its test off: None for nowhere, and an empty list for everywhere.
fn platforms(key: &Node, value: &Node) -> Result<Option<Vec<String>>, FileError> {
    let targets = targets(value);
    if targets.items().into_iter().any(Node::is_map) {
        let field = key.text().unwrap_or_default();
        let problem = format!("{field} must be a list of platforms, or have targets and reason");
        return Err(FileError::invalid(key.line, problem));
    }

    let platforms = targets.texts();
    let single_word = targets.text().unwrap_or_default().to_ascii_lowercase();
    match single_word.as_str() {
        "true" | "yes" => Ok(Some(Vec::new())),
        "false" | "no" => Ok(None),
        _ if platforms.is_empty() => Ok(None),
        _ => Ok(Some(platforms)),
    }
}

/// Returns a field's `reason`, together with the comments on the field and on its platforms.
fn field_reason(key: &Node, value: &Node) -> String {
    let mut nodes = vec![key];
    nodes.extend(value.keys());
    nodes.extend(targets(value).items());
    let comments = all_comments(nodes);

    let stated = value.get("reason").and_then(Node::text).unwrap_or_default();
    if stated.is_empty() {
        comments
    } else if comments.is_empty() {
        stated.to_owned()
    } else {
        format!("{stated} ({comments})")
    }
}

/// Returns the comments on the test's name and on its other fields.
fn test_comments(name: &Node, test: &Node) -> String {
    let mut nodes = vec![name];
    nodes.extend(test.keys().filter(|key| !is_skip_field(key)));
    all_comments(nodes)
}

/// Returns the test's level. Without the file of definitions, an alias's name still gives it.
fn level(test: &Node) -> Option<String> {
    if let Some(level) = test.get("level") {
        return Some(level_of_alias(level).unwrap_or_else(|| level.texts().join(", ")));
    }
    if let Some(level) = level_of_alias(test) {
        return Some(level);
    }
    test.merged().into_iter().find_map(level_of_alias)
}

/// Returns `2` for the undefined alias `*level_2`.
fn level_of_alias(node: &Node) -> Option<String> {
    match &*node.value {
        Value::Undefined(anchor) => anchor.strip_prefix("level_").map(str::to_owned),
        _ => None,
    }
}
