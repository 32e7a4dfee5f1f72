//! Turns the names that a file gives its tests into those that they have on every platform.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use memchr::memmem::Finder;
use regex::regex;

use super::place::Place;
use crate::formats::layout::{Suite, without_module};
use crate::formats::results::{Case, Cases, Format, Parent, WHOLE_SUITE};
use crate::formats::selection::Selection;
use crate::parity::ingest::native_names;
use crate::parity::{Cause, Group};

/// How a memory address starts in the `repr` of a Python object.
const ADDRESS_PREFIX: &str = "at 0x";
/// googletest does not run a test or a suite whose name starts with this.
const DISABLED_PREFIX: &str = "DISABLED_";

/// The groups and names under which one file's tests go into the catalog.
pub struct Names<'a> {
    cases: &'a Cases,
    selection: Option<&'a Selection>,
    /// One search of the whole file usually spares every name its own.
    may_have_unstable_names: bool,
    /// The group of each parent.
    pub groups: Vec<Arc<Group>>,
    /// For each parent, whether its class matches the selection.
    is_class_selected: Vec<bool>,
}

impl<'a> Names<'a> {
    pub fn new(cases: &'a Cases, place: &Place, selection: Option<&'a Selection>) -> Self {
        let mut groups = Vec::with_capacity(cases.parents.len());
        let mut is_class_selected = Vec::with_capacity(cases.parents.len());
        for parent in &cases.parents {
            let mut group = group_of(parent, place);
            let selected_class = selection.and_then(|selection| selection.take_from(&group.class));
            is_class_selected.push(selected_class.is_some());
            if let Some(class) = selected_class {
                group.class = class;
            }
            groups.push(Arc::new(group));
        }

        let has_googletest = cases.parents.iter().any(|parent| parent.is_googletest);
        let may_have_disabled_test = has_googletest && cases.may_have_in_a_name(DISABLED_PREFIX);
        let may_have_address = cases.may_have_in_a_name(ADDRESS_PREFIX);
        Self {
            cases,
            selection,
            may_have_unstable_names: may_have_disabled_test || may_have_address,
            groups,
            is_class_selected,
        }
    }

    /// Returns the test's name, or None if the selection leaves the test out.
    #[inline]
    pub fn of(&self, case: &Case) -> Option<Cow<'a, str>> {
        let name = self.before_selection(case);
        let Some(selection) = self.selection else {
            return Some(name);
        };
        match selection.take_from(&name) {
            // No test may have an empty name.
            Some(rest) if rest.is_empty() => Some(name),
            Some(rest) => Some(Cow::Owned(rest)),
            None if self.is_class_selected[case.parent] => Some(name),
            // An entry that stands for a whole module belongs to every selection.
            None if case.outcome.cause == Some(Cause::Collection) => Some(name),
            None if name == WHOLE_SUITE => Some(name),
            None => None,
        }
    }

    #[inline]
    fn before_selection(&self, case: &Case) -> Cow<'a, str> {
        let name = self.cases.name(case);
        if self.may_have_unstable_names
            && let Cow::Owned(changed) = stable_name(name, &self.cases.parents[case.parent])
        {
            return Cow::Owned(self.apply_rules_of_runner(&changed).into_owned());
        }
        self.apply_rules_of_runner(name)
    }

    #[inline]
    fn apply_rules_of_runner<'n>(&self, name: &'n str) -> Cow<'n, str> {
        match self.cases.format {
            Format::CtestLog | Format::CtestJunit | Format::CtestXml => {
                native_names::ctest_name(name)
            }
            _ => Cow::Borrowed(name),
        }
    }
}

/// Returns the config, suite and class of a parent's tests.
fn group_of(parent: &Parent, place: &Place) -> Group {
    let (suite, class) = match &place.suite {
        Suite::Folder { module, suite } if !parent.is_fixed => {
            (suite, pytorch_class(parent, module))
        }
        Suite::Named(suite) if !parent.is_fixed => (suite, Cow::from(&parent.class)),
        _ => (&parent.module, Cow::from(&parent.class)),
    };
    Group {
        config: place.key.slot.config.clone(),
        suite: suite.clone(),
        class: stable_name(&class, parent).into_owned(),
    }
}

/// Returns the class of a test in the report folder of the PyTorch module `module`.
fn pytorch_class<'a>(parent: &'a Parent, module: &str) -> Cow<'a, str> {
    // PyTorch rewrites some reports so that `classname` is only its last segment, and `file` has
    // the rest. For a nested class, that rest is the module and the outer class.
    if parent.written == parent.class
        && let Some(rest) = parent.module.strip_prefix(module)
        && let Some(outer_class) = rest.strip_prefix('.')
    {
        return Cow::Owned(format!("{outer_class}.{}", parent.class));
    }
    // For a test outside any class, the last segment is that of the module.
    if module.rsplit('.').next() == Some(&parent.written) {
        return Cow::Borrowed("");
    }
    Cow::Borrowed(without_module(&parent.written, module))
}

/// Removes what differs between runs or backends: `DISABLED_`, and memory addresses.
///
/// A value such as `[0x10]` is no address, and stays.
fn stable_name<'a>(name: &'a str, parent: &Parent) -> Cow<'a, str> {
    static ADDRESS: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(ADDRESS_PREFIX));

    if parent.is_googletest && name.contains(DISABLED_PREFIX) {
        regex!(r"(^|/)DISABLED_").replace_all(name, "$1")
    } else if ADDRESS.find(name.as_bytes()).is_some() {
        regex!(r"(?-u:\b|(_))at 0x[0-9a-fA-F]{6,}").replace_all(name, "${1}at 0x…")
    } else {
        Cow::Borrowed(name)
    }
}
