//! Finds today's names of the tests that onpar 0.1 and 0.2 stored.
//!
//! Their readers kept some things in names that today's readers remove. Results, notes and
//! releases refer to tests by id, so the stored names stay as they are. Instead, loading the
//! catalog notes the current spelling beside each, which joins the old history to the new.
//!
//! Only the ids below `catalogs.second_release_tests` are treated like this.

use regex::regex;

use crate::parity::ingest::{native_names, python_names};
use crate::parity::{Group, Test};

/// The version of onpar that first stored a name.
#[derive(Clone, Copy)]
pub enum StoredBy {
    FirstRelease,
    SecondRelease,
}

/// Returns the group and name that today's readers give the test, or None if they are the same.
pub fn current_spelling(test: Test<'_>, stored_by: StoredBy) -> Option<(Group, String)> {
    let Test { group, name } = test;
    if let Some((class, name)) = native_names::googletest_class(&group.class, name) {
        let group = Group {
            class,
            ..group.clone()
        };
        return Some((group, name.to_owned()));
    }

    let reported_name = match stored_by {
        StoredBy::FirstRelease => without_module(name),
        StoredBy::SecondRelease => name,
    };
    let python_name = python_names::without_xdist_group(reported_name);
    // CTest's tests have no class.
    let current_name = if group.class.is_empty() {
        native_names::ctest_name(python_name)
    } else {
        python_name.into()
    };
    if current_name == name {
        return None;
    }
    Some((group.clone(), current_name.into_owned()))
}

/// Returns `test_a` for `test_a (pkg.test_b)`.
///
/// onpar 0.1 added the module if two modules of one suite had a test of the same name.
fn without_module(name: &str) -> &str {
    if !name.starts_with("test") || !name.ends_with(')') {
        return name;
    }
    match regex!(r"(?-u) \((?:\w+\.)*(?:test_\w+|\w+_test)\)$").find(name) {
        Some(module) => &name[..module.start()],
        None => name,
    }
}
