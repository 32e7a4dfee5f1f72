//! Finds a test by the id that its runner prints.
//!
//! Examples are `tests/test_ops.py::TestOps::test_add` and `Gemm.Fp16`.

use regex::regex;

use crate::parity::ingest::parameters::name_stem;
use crate::parity::python_place::PythonPlace;
use crate::parity::{Catalog, Group, GroupId, RenamedId};

/// The test's name must begin within this many parts of the id.
const MAX_PARTS: usize = 16;

/// A runner's id, resolved against the groups of one catalog.
pub struct RunnerId {
    by_group: Vec<Selection>,
}

/// The tests of one group that an id selects.
#[derive(PartialEq)]
enum Selection {
    Nothing,
    Everything,
    Named(String),
}

/// One way to split an id into the path of a group and the name of a test.
struct Split<'a> {
    group_path: String,
    name: &'a str,
}

impl RunnerId {
    /// Reads a text as an id. Returns None unless it names some group.
    pub fn new(text: &str, catalog: &Catalog<RenamedId>) -> Option<Self> {
        // googletest's names are stored without this prefix.
        let text = &*regex!(r"(^|[./])DISABLED_").replace_all(text, "$1");
        let splits = splits(text);
        // A Python file or a Bazel label may name whole groups.
        let may_name_groups = text.contains(".py") || text.starts_with("//");
        if splits.is_empty() && !may_name_groups {
            return None;
        }
        let whole_path = may_name_groups.then(|| dotted(text));

        let by_group: Vec<_> = catalog
            .groups()
            .iter()
            .map(|group| select(group, whole_path.as_deref(), &splits))
            .collect();
        if by_group
            .iter()
            .all(|selection| *selection == Selection::Nothing)
        {
            return None;
        }
        Some(Self { by_group })
    }

    /// Returns true if the id selects the test.
    ///
    /// An id without parameters stands for all of them, as it does for the runner.
    pub fn matches(&self, test: RenamedId, group: GroupId, catalog: &Catalog<RenamedId>) -> bool {
        match &self.by_group[group as usize] {
            Selection::Nothing => false,
            Selection::Everything => true,
            Selection::Named(wanted) => {
                let name = catalog.name(test);
                wanted.eq_ignore_ascii_case(name) || wanted.eq_ignore_ascii_case(name_stem(name))
            }
        }
    }
}

/// Returns every way to split the id at a `::` or a dot.
fn splits(text: &str) -> Vec<Split<'_>> {
    let mut splits = Vec::new();
    for separator in regex!(r"::|\.").find_iter(text).take(MAX_PARTS) {
        let name = &text[separator.end()..];
        let is_file_extension = name == "py" || name.starts_with("py::");
        if !name.is_empty() && !is_file_extension {
            let group_path = dotted(&text[..separator.start()]);
            splits.push(Split { group_path, name });
        }
    }
    splits
}

/// Returns what an id selects in one group. `whole_path` is the id read as a path without a name.
fn select(group: &Group, whole_path: Option<&str>, splits: &[Split<'_>]) -> Selection {
    let suite_path = dotted(&group.suite);
    let class_path = format!("{suite_path}{}", dotted(&group.class));
    if let Some(path) = whole_path {
        let places = [&suite_path, &class_path, &file_path(group)];
        if places.iter().any(|place| is_same_place(path, place)) {
            return Selection::Everything;
        }
    }

    for split in splits {
        if is_same_place(&split.group_path, &class_path) {
            return Selection::Named(split.name.to_owned());
        }
    }
    Selection::Nothing
}

/// Writes a path, module, class or Bazel label in lower case, with a dot before each part.
fn dotted(text: &str) -> String {
    let text = text.strip_suffix(".py").unwrap_or(text);
    let text = text.replace(".py::", ".").to_lowercase();
    text.split(['.', '/', '\\', ':'])
        .filter(|part| !part.is_empty())
        .flat_map(|part| [".", part])
        .collect()
}

/// Returns the dotted path of the Python file that holds a group.
fn file_path(group: &Group) -> String {
    let place = PythonPlace::new(&group.suite, &group.class);
    dotted(&place.module(place.likely_file()))
}

/// Returns true if one dotted path ends with the other.
///
/// A runner's paths may begin in another folder than those of its report.
fn is_same_place(a: &str, b: &str) -> bool {
    if a.is_empty() || b.is_empty() {
        return false;
    }
    a.ends_with(b) || b.ends_with(a)
}
