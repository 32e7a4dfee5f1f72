//! Groups the tests that differ only in their parameters.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::ingest::parameters::name_stem;
use crate::parity::{Catalog, Group, RenamedId, Status, Test};

/// A test's name without its parameters. All parameter sets of a test have the same family.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Family<'a> {
    config: &'a str,
    suite: &'a str,
    class: &'a str,
    name: &'a str,
}

impl<'a> Family<'a> {
    pub fn of(test: Test<'a>) -> Self {
        let group = test.group;
        Self {
            config: &group.config,
            suite: &group.suite,
            class: class_stem(&group.class),
            name: name_stem(test.name),
        }
    }

    /// Returns, for each of `tests`, all of its parameter sets, including itself, sorted by name.
    pub fn members(names: &Catalog<RenamedId>, tests: &[RenamedId]) -> Vec<Vec<RenamedId>> {
        let family_of = |test: RenamedId| Family::of(names.test(test));
        let mut members = HashMap::default();
        for &test in tests {
            members.insert(family_of(test), Vec::new());
        }

        let mut candidates = find_candidates(names, members.keys());
        candidates.sort_by_key(|&test| names.test(test));
        for test in candidates {
            if let Some(family_members) = members.get_mut(&family_of(test)) {
                family_members.push(test);
            }
        }

        tests
            .iter()
            .map(|&test| members[&family_of(test)].clone())
            .collect()
    }
}

/// Returns the tests that have the class of one of the families, and the name of one of them.
fn find_candidates<'a>(
    names: &Catalog<RenamedId>,
    families: impl Iterator<Item = &'a Family<'a>>,
) -> Vec<RenamedId> {
    let mut classes = HashSet::default();
    let mut stems = HashSet::default();
    for family in families {
        classes.insert((family.config, family.suite, family.class));
        stems.insert(family.name);
    }

    // Finding a name's stem is slow, so most names are ruled out by their first bytes.
    let prefix_len = stems.iter().map(|stem| stem.len()).min().unwrap_or(0);
    let prefixes: HashSet<_> = stems
        .iter()
        .map(|stem| &stem.as_bytes()[..prefix_len])
        .collect();

    names.find_all(
        |group: &Group| classes.contains(&(&group.config, &group.suite, class_stem(&group.class))),
        |name| match name.as_bytes().get(..prefix_len) {
            Some(prefix) => prefixes.contains(prefix) && stems.contains(name_stem(name)),
            None => false,
        },
    )
}

/// How many of a test's parameter sets share a gap's status.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct ParameterSets {
    /// How many of the `of` sets have the gap's status on the target.
    pub alike: u32,
    /// How many of the test's parameter sets pass on the baseline.
    pub of: u32,
}

impl ParameterSets {
    /// Counts the sets that have `gap_status`. Returns None if there is only one set.
    ///
    /// `on_target` has the target's status of each counted set that passes on the baseline.
    pub fn new(gap_status: Status, on_target: impl Iterator<Item = Status>) -> Option<Self> {
        let mut sets = Self { alike: 0, of: 0 };
        for status in on_target {
            sets.of += 1;
            if status == gap_status {
                sets.alike += 1;
            }
        }
        (sets.of > 1).then_some(sets)
    }
}

/// Removes a class's parameters, as in CuPy's `TestX_param_2_{…}` or googletest's `Typed/1`.
pub fn class_stem(class: &str) -> &str {
    let class = match class.split_once("_param_") {
        Some((stem, _)) => stem,
        None => class,
    };
    match class.rsplit_once('/') {
        Some((stem, index)) if index.parse::<u32>().is_ok() => stem,
        _ => class,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameter_sets_share_a_stem() {
        let names = [
            "t[a/b]",
            "t/3",
            "t - half, 2",
            "t0 (1, 'f32')",
            "t_float32_int8",
            "t_qint8",
            "t_float8_e4m3fn",
            "t",
        ];
        assert!(names.iter().all(|name| name_stem(name) == "t"));
        for name in ["Sizes/Value.Even", "t_interpolate2", "t_to_int"] {
            assert_eq!(name_stem(name), name);
        }
        assert_eq!(class_stem("TestX_param_2_{a=1}"), "TestX");
        assert_eq!(class_stem("Typed/1"), "Typed");
        assert_eq!(class_stem("Sizes/Value"), "Sizes/Value");
    }
}
