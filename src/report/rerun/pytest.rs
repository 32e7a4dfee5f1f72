//! Writes node ids for pytest.

use foldhash::HashSet;

use super::sorted_lines;
use crate::parity::python_place::PythonPlace;
use crate::parity::rerun::{Presence, RerunTests};
use crate::parity::{TestName, WHOLE_SUITE};

/// Without ids pytest runs everything. These arguments collect no file that was not named
/// elsewhere, and deselect every test.
const NO_TESTS: &str = "--ignore-glob=*\n--deselect=\n";

/// Returns a file of arguments. It leaves out absent tests, since an unknown id stops pytest.
pub fn arguments(tests: &RerunTests) -> String {
    let mut known_modules = HashSet::default();
    for group in &tests.groups {
        let place = PythonPlace::new(&group.suite, &group.class);
        known_modules.insert(place.module(place.likely_file()));
    }

    let present = tests
        .tests
        .iter()
        .filter(|test| test.presence != Presence::Absent);
    let ids = sorted_lines(present.map(|test| node_id(&test.name, &known_modules)));
    if ids.is_empty() { NO_TESTS.into() } else { ids }
}

/// Returns pytest's id of the test: `path/file.py::Class::name`.
fn node_id(test: &TestName, known_modules: &HashSet<String>) -> String {
    let place = PythonPlace::new(&test.suite, &test.class);
    let mut id = place.id(place.file(known_modules));

    let name = runnable_name(&test.name);
    if !name.is_empty() && name != WHOLE_SUITE {
        if !id.is_empty() {
            id += "::";
        }
        id += name;
    }
    id
}

/// Drops the parameters of a name that was cut short or spans lines. Such a test can be run only
/// together with all its parameter sets.
fn runnable_name(name: &str) -> &str {
    match name.split_once('[') {
        Some((function, _)) if name.contains(['…', '\n']) => function,
        _ => name,
    }
}
