//! chipStar's `known_failures.yaml`: machine, then backend, then regular expressions for `ctest -E` with reasons.

use itertools::Itertools;

use super::heading::with_reason;
use super::yaml::{Node, Value, comments};
use super::{FileError, ListBuilder, expression};
use crate::parity::ledger::skip_lists::{Listing, SkipMatcher};

pub fn recognises(root: &Node) -> bool {
    root.get("TOTAL_TESTS")
        .or_else(|| root.get("ANY")?.get("ALL"))
        .is_some()
}

pub fn read(root: &Node, list: &mut ListBuilder) -> Result<(), FileError> {
    for (machine, backends) in root
        .pairs()
        .iter()
        .filter(|(key, _)| key.text() != Some("TOTAL_TESTS"))
    {
        // Early revisions have no machines.
        let is_backend = !backends.pairs().is_empty()
            && backends.pairs().iter().all(|(_, it)| it.text().is_some());
        if is_backend {
            add(backends, &[machine], list)?;
        } else {
            pairs_of(backends)?
                .iter()
                .try_for_each(|(backend, tests)| add(tests, &[machine, backend], list))?;
        }
    }
    Ok(())
}

fn pairs_of(block: &Node) -> Result<&[(Node, Node)], FileError> {
    match *block.value {
        Value::Null | Value::Map(_) => Ok(block.pairs()),
        _ => Err(FileError::Invalid(
            block.line,
            "`test: reason` belongs under a machine and a backend".into(),
        )),
    }
}

fn add(tests: &Node, place: &[&Node], list: &mut ListBuilder) -> Result<(), FileError> {
    let word = place
        .iter()
        .filter_map(|key| key.text())
        .filter(|key| !["ANY", "ALL"].contains(key))
        .join("_");
    let on = Vec::from_iter((!word.is_empty()).then_some(word));
    for (key, reason) in pairs_of(tests)? {
        let Some(test) = key.text().filter(|test| !test.is_empty()) else {
            continue;
        };
        let expression = expression::from_python(test) + "$";
        expression::check(&expression, key.line, list)?;
        let listing = Listing {
            test: test.to_owned(),
            on: on.clone(),
            line: key.line,
            ..Listing::default()
        };
        let listing = with_reason(listing, reason.text().unwrap_or_default(), &comments([key]));
        list.add(listing, SkipMatcher::Regex { expression })?;
    }
    Ok(())
}
