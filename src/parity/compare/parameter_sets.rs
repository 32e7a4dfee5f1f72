//! Tests that differ only in their parameters.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::parity::ingest::parameters::name_stem;
use crate::parity::{Catalog, Group, RenamedId, Status, Test};

/// What the parameter sets of one test share.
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

    /// For each test: all its parameter sets, itself among them, by name.
    pub fn members(names: &Catalog<RenamedId>, tests: &[RenamedId]) -> Vec<Vec<RenamedId>> {
        let mut members: HashMap<_, _> = tests
            .iter()
            .map(|&test| (Family::of(names.test(test)), Vec::new()))
            .collect();
        let classes: HashSet<_> = members
            .keys()
            .map(|family| (family.config, family.suite, family.class))
            .collect();
        let may_hold = |group: &Group| {
            classes.contains(&(&group.config, &group.suite, class_stem(&group.class)))
        };
        // Most names are ruled out by their first letters, and nearly all others by their stem.
        let stems: HashSet<_> = members.keys().map(|family| family.name).collect();
        let shortest = stems
            .iter()
            .map(|stem| stem.len())
            .min()
            .unwrap_or_default();
        let starts: HashSet<_> = stems
            .iter()
            .map(|stem| &stem.as_bytes()[..shortest])
            .collect();
        let has_start = |name: &str| {
            name.as_bytes()
                .get(..shortest)
                .is_some_and(|start| starts.contains(start))
        };
        let candidates = names.find_all(may_hold, |name| {
            has_start(name) && stems.contains(name_stem(name))
        });
        for id in candidates.into_iter().sorted_by_key(|&id| names.test(id)) {
            members
                .get_mut(&Family::of(names.test(id)))
                .into_iter()
                .for_each(|members| members.push(id));
        }
        tests
            .iter()
            .map(|&test| members[&Family::of(names.test(test))].clone())
            .collect()
    }
}

/// Of a test's parameter sets that pass on the baseline, how many have this gap's status on the target.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct ParameterSets {
    pub alike: u32,
    pub of: u32,
}

impl ParameterSets {
    /// `on_target` has the status of each counted set that passes on the baseline. None for a single set.
    pub fn new(own: Status, on_target: impl Iterator<Item = Status>) -> Option<Self> {
        let count = |sets: Self, status| Self {
            alike: sets.alike + u32::from(status == own),
            of: sets.of + 1,
        };
        Some(on_target.fold(Self { alike: 0, of: 0 }, count)).filter(|sets| sets.of > 1)
    }
}

/// CuPy's `TestX_param_2_{…}` and googletest's `Typed/1`.
pub fn class_stem(class: &str) -> &str {
    let class = class.split_once("_param_").map_or(class, |(stem, _)| stem);
    class
        .rsplit_once('/')
        .filter(|(_, index)| index.parse::<u32>().is_ok())
        .map_or(class, |(stem, _)| stem)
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
        assert_eq!(
            [
                class_stem("TestX_param_2_{a=1}"),
                class_stem("Typed/1"),
                class_stem("Sizes/Value")
            ],
            ["TestX", "Typed", "Sizes/Value"]
        );
    }
}
