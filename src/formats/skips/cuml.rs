//! cuML's `xfail-list.yaml`: groups of `module::name` ids, each group with one reason.

use super::builder::new_listing;
use super::heading::set_reason;
use super::yaml::{Node, all_comments};
use super::{FileError, ListBuilder};
use crate::formats::text;
use crate::parity::ledger::skip_lists::{MAY_PASS, SkipMatcher};

pub fn recognises(root: &Node) -> bool {
    root.is_list() && root.items().into_iter().any(is_group)
}

fn is_group(node: &Node) -> bool {
    node.get("reason").is_some() && node.get("tests").is_some()
}

pub fn read(root: &Node, list: &mut ListBuilder) -> Result<(), FileError> {
    for group in root.items() {
        read_group(group, list)?;
    }
    Ok(())
}

fn read_group(group: &Node, list: &mut ListBuilder) -> Result<(), FileError> {
    let (Some(reason), Some(tests)) = (group.get("reason"), group.get("tests")) else {
        let problem = "a group needs a `reason` and `tests`";
        return Err(FileError::invalid(group.line, problem));
    };
    let reason = text::message(reason.text().unwrap_or_default());
    let tags = tags_of(group);

    for item in tests.items() {
        let id = item.text().unwrap_or_default();
        let Some((module, name)) = id.split_once("::") else {
            let problem = "expected a test as \"dotted.module::name\"";
            return Err(FileError::invalid(item.line, problem));
        };

        let mut listing = new_listing(id, item.line);
        listing.tags = tags.clone();
        set_reason(&mut listing, &reason, &all_comments([item]));
        let matcher = SkipMatcher::Literal {
            module: module.to_owned(),
            name: name.to_owned(),
        };
        list.add_or_merge(listing, matcher)?;
    }
    Ok(())
}

/// Returns the group's marker and condition, and a tag if its tests are allowed to pass.
fn tags_of(group: &Node) -> Vec<String> {
    let marker = group.get("marker").and_then(Node::text);
    let condition = group.get("condition").and_then(Node::text);
    let strict = group.get("strict").and_then(Node::text);

    let mut tags = Vec::new();
    tags.extend(marker.map(str::to_owned));
    tags.extend(condition.map(str::to_owned));
    // A condition is on a package's version, which results do not give, so it may not hold.
    let is_lenient = strict.is_some_and(|value| value.eq_ignore_ascii_case("false"));
    if condition.is_some() || is_lenient {
        tags.push(MAY_PASS.to_owned());
    }
    tags
}
