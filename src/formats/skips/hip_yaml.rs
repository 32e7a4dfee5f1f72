//! hip-tests' YAML: groups of tests, each with the platforms on which it is `disabled` or `unsupported`.

use super::heading::with_reason;
use super::misplaced_keys::MisplacedKeys;
use super::removal::Layout;
use super::yaml::{Node, Value, comments};
use super::{FileError, ListBuilder};
use crate::parity::ledger::skip_lists::{Listing, SkipMatcher};

const FIELDS: [(&str, bool); 2] = [("disabled", false), ("unsupported", true)];

/// Whether the file has the anchors that the groups' files use.
pub fn has_definitions(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("definitions:")) && text.contains("&level_")
}

pub fn recognises(root: &Node) -> bool {
    tests(root).any(|(_, test)| {
        level(test).is_some() || FIELDS.iter().any(|(field, _)| test.get(field).is_some())
    })
}

fn groups(root: &Node) -> impl Iterator<Item = &(Node, Node)> {
    root.pairs()
        .iter()
        .filter(|(name, _)| !matches!(name.text(), Some("definitions" | "cmd_options")))
}

fn tests(root: &Node) -> impl Iterator<Item = &(Node, Node)> {
    groups(root).flat_map(|(_, group)| group.pairs())
}

pub fn read(root: &Node, list: &mut ListBuilder) -> Result<(), FileError> {
    list.set_layout(Layout::HipYaml);
    let mut misplaced = MisplacedKeys::new(&["disabled", "unsupported"]);
    for (name, test) in tests(root) {
        if FIELDS.iter().any(|(field, _)| name.text() == Some(field)) {
            let why = "this line belongs under a test's name; check its indentation";
            return Err(FileError::Invalid(name.line, why.into()));
        }
        misplaced.mark_known(name);
        if matches!(*test.value, Value::Text(_) | Value::List(_)) {
            list.warn(
                name.line,
                "the line is left out: a test needs fields, such as `disabled: [amd_linux]`",
            );
        }
        for (field, permanent) in FIELDS {
            let Some((key, value)) = test.field(field) else {
                continue;
            };
            misplaced.mark_known(key);
            let Some(on) = platforms(key, value)? else {
                continue;
            };
            let listing = Listing {
                test: name.text().unwrap_or_default().to_owned(),
                on,
                line: name.line,
                permanent,
                tags: test.get("tags").map(Node::texts).unwrap_or_default(),
                level: level(test),
                ..Listing::default()
            };
            list.add(
                with_reason(listing, &field_reason(key, value), &test_reason(name, test)),
                SkipMatcher::Name,
            )?;
        }
    }
    for group in groups(root) {
        misplaced.report(
            group,
            "only `disabled` and `unsupported` count, directly under a group's test",
            list,
        );
    }
    Ok(())
}

/// None when the test is enabled everywhere.
fn platforms(key: &Node, value: &Node) -> Result<Option<Vec<String>>, FileError> {
    let targets = value.get("targets").unwrap_or(value);
    if targets
        .items()
        .iter()
        .any(|item| matches!(*item.value, Value::Map(_)))
    {
        let why = format!(
            "{} must be a list of platforms, or have targets and reason",
            key.text().unwrap_or_default()
        );
        return Err(FileError::Invalid(key.line, why));
    }
    Ok(
        match targets.text().map(str::to_ascii_lowercase).as_deref() {
            Some("true" | "yes") => Some(Vec::new()),
            Some("false" | "no") => None,
            _ => Some(targets.texts()).filter(|on| !on.is_empty()),
        },
    )
}

/// The `reason` field, and the comments on the list of platforms.
fn field_reason(key: &Node, value: &Node) -> String {
    let inner_keys = value.pairs().iter().map(|(key, _)| key);
    let comment = comments(
        [key]
            .into_iter()
            .chain(inner_keys)
            .chain(value.get("targets").unwrap_or(value).items()),
    );
    match value
        .get("reason")
        .and_then(Node::text)
        .filter(|stated| !stated.is_empty())
    {
        Some(stated) if comment.is_empty() => stated.to_owned(),
        Some(stated) => format!("{stated} ({comment})"),
        None => comment,
    }
}

fn test_reason(name: &Node, test: &Node) -> String {
    let keys = test.pairs().iter().map(|(key, _)| key);
    comments(
        [name]
            .into_iter()
            .chain(keys.filter(|key| FIELDS.iter().all(|(field, _)| key.text() != Some(field)))),
    )
}

fn level(test: &Node) -> Option<String> {
    let by_alias = |node: &Node| match &*node.value {
        Value::Undefined(anchor) => anchor.strip_prefix("level_").map(str::to_owned),
        _ => None,
    };
    let stated = test
        .get("level")
        .map(|level| by_alias(level).unwrap_or_else(|| level.texts().join(", ")));
    stated
        .or_else(|| by_alias(test))
        .or_else(|| test.merged().into_iter().find_map(by_alias))
}
