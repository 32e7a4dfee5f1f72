//! Joins the names that earlier versions stored to those that the same tests have now.

use std::borrow::Cow;

use super::{native_names, python_names};
use crate::parity::{Group, Test};

/// None if today's readers would give the test the same name.
pub fn corrected(Test { group, name }: Test<'_>) -> Option<(Cow<'_, Group>, String)> {
    if let Some((class, name)) = native_names::googletest_class(&group.class, name) {
        return Some((
            Cow::Owned(Group {
                class,
                ..group.clone()
            }),
            name.to_owned(),
        ));
    }
    let shorter = python_names::without_xdist_group(without_module(name));
    let new = if group.class.is_empty() {
        native_names::ctest_name(shorter)
    } else {
        shorter.into()
    };
    (new != name).then(|| (Cow::Borrowed(group), new.into_owned()))
}

/// Returns `test_a` for `test_a (pkg.test_b)`.
///
/// onpar 0.1 added the module if two modules of one suite had a test of the same name.
fn without_module(name: &str) -> &str {
    if !name.starts_with("test") || !name.ends_with(')') {
        return name;
    }
    match regex::regex!(r"(?-u) \((?:\w+\.)*(?:test_\w+|\w+_test)\)$").find(name) {
        Some(module) => &name[..module.start()],
        None => name,
    }
}
