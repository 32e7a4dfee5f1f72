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
    let shorter = python_names::without_xdist_group(python_names::without_module(name));
    let new = if group.class.is_empty() {
        native_names::ctest_name(shorter)
    } else {
        shorter.into()
    };
    (new != name).then(|| (Cow::Borrowed(group), new.into_owned()))
}
