//! cuML's `xfail-list.yaml`: groups of `module::name` ids with one reason.

use super::heading::with_reason;
use super::yaml::{Node, Value, comments};
use super::{FileError, ListBuilder};
use crate::formats::text;
use crate::parity::ledger::skip_lists::{Listing, MAY_PASS, SkipMatcher};

pub fn recognises(root: &Node) -> bool {
    matches!(*root.value, Value::List(_))
        && root
            .items()
            .iter()
            .any(|group| group.get("reason").and(group.get("tests")).is_some())
}

pub fn read(root: &Node, list: &mut ListBuilder) -> Result<(), FileError> {
    for group in root.items() {
        let Some((reason, tests)) = group.get("reason").zip(group.get("tests")) else {
            return Err(FileError::Invalid(
                group.line,
                "a group needs a `reason` and `tests`".into(),
            ));
        };
        let reason = text::message(reason.text().unwrap_or_default());
        let field = |key| group.get(key).and_then(Node::text);
        // A condition is on a package's version, which results do not give.
        let may_pass = field("condition").is_some()
            || field("strict").is_some_and(|it| it.eq_ignore_ascii_case("false"));
        let tags = [
            field("marker"),
            field("condition"),
            may_pass.then_some(MAY_PASS),
        ];
        for item in tests.items() {
            let id = item.text().unwrap_or_default();
            let Some((module, name)) = id.split_once("::") else {
                return Err(FileError::Invalid(
                    item.line,
                    "expected a test as \"dotted.module::name\"".into(),
                ));
            };
            let tags = tags.into_iter().flatten().map(str::to_owned).collect();
            let listing = Listing {
                test: id.to_owned(),
                tags,
                line: item.line,
                ..Listing::default()
            };
            let matcher = SkipMatcher::Literal {
                module: module.to_owned(),
                name: name.to_owned(),
            };
            list.add_or_merge(with_reason(listing, &reason, &comments([item])), matcher)?;
        }
    }
    Ok(())
}
