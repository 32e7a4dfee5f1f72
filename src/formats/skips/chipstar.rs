//! chipStar's `known_failures.yaml`: regular expressions for `ctest -E`, by machine and backend.
//!
//! ```yaml
//! ANY:
//!   OPENCL_GPU:
//!     Unit_copy.*: Times out
//! ```

use itertools::Itertools;

use super::builder::new_listing;
use super::heading::set_reason;
use super::yaml::{Node, Value, all_comments};
use super::{FileError, ListBuilder, expression};
use crate::parity::ledger::skip_lists::SkipMatcher;

/// The one key at the top that is no machine.
const TOTAL_KEY: &str = "TOTAL_TESTS";
const ANY_MACHINE: &str = "ANY";
const ALL_BACKENDS: &str = "ALL";

pub fn recognises(root: &Node) -> bool {
    if root.get(TOTAL_KEY).is_some() {
        return true;
    }
    let any_machine = root.get(ANY_MACHINE);
    any_machine.is_some_and(|backends| backends.get(ALL_BACKENDS).is_some())
}

pub fn read(root: &Node, list: &mut ListBuilder) -> Result<(), FileError> {
    for (key, block) in root.pairs() {
        if key.text() == Some(TOTAL_KEY) {
            continue;
        }
        // Early revisions have no machines, so their keys at the top are backends.
        if holds_tests(block) {
            add_tests(block, &platform_name(&[key]), list)?;
            continue;
        }
        for (backend, tests) in pairs_of(block)? {
            add_tests(tests, &platform_name(&[key, backend]), list)?;
        }
    }
    Ok(())
}

/// Whether the block's values are reasons, and not further blocks.
fn holds_tests(block: &Node) -> bool {
    let pairs = block.pairs();
    !pairs.is_empty() && pairs.iter().all(|(_, value)| value.text().is_some())
}

/// Returns the pairs of a block that must be a mapping, or empty.
fn pairs_of(block: &Node) -> Result<&[(Node, Node)], FileError> {
    match *block.value {
        Value::Null | Value::Map(_) => Ok(block.pairs()),
        _ => {
            let problem = "`test: reason` belongs under a machine and a backend";
            Err(FileError::invalid(block.line, problem))
        }
    }
}

/// Joins a machine and a backend. The name is empty if they stand for all platforms.
fn platform_name(keys: &[&Node]) -> String {
    keys.iter()
        .filter_map(|key| key.text())
        .filter(|name| ![ANY_MACHINE, ALL_BACKENDS].contains(name))
        .join("_")
}

fn add_tests(tests: &Node, platform: &str, list: &mut ListBuilder) -> Result<(), FileError> {
    for (key, value) in pairs_of(tests)? {
        let test = key.text().unwrap_or_default();
        if test.is_empty() {
            continue;
        }
        let expression = expression::from_python(test) + "$";
        expression::check(&expression, key.line, list)?;

        let mut listing = new_listing(test, key.line);
        if !platform.is_empty() {
            listing.on.push(platform.to_owned());
        }
        let reason = value.text().unwrap_or_default();
        set_reason(&mut listing, reason, &all_comments([key]));
        list.add(listing, SkipMatcher::Regex { expression })?;
    }
    Ok(())
}
