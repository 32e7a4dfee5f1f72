//! Gathers the tests to run again, with what a runner's list must know about them.

use std::sync::Arc;

use foldhash::HashSet;

use super::{Cause, Group, RenamedCatalog, RenamedId, Results, Status, TestName};

/// What became of a test in the run whose tests are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Ran,
    Skipped,
    Disabled,
    Absent,
    /// The list is of no one run, or that run's results were pruned.
    Unknown,
}

/// A test under the name that result files give it.
pub struct RerunTest {
    pub name: TestName,
    pub presence: Presence,
}

#[derive(Default)]
pub struct RerunTests {
    pub tests: Vec<RerunTest>,
    /// Every known group, listed or not. They show which parts of a dotted name are files.
    pub groups: HashSet<Arc<Group>>,
}

impl RerunTests {
    /// Returns tests of which only the names are known.
    pub fn of_names(names: &[TestName]) -> Self {
        let tests = names.iter().map(|name| RerunTest {
            name: name.clone(),
            presence: Presence::Unknown,
        });
        Self {
            tests: tests.collect(),
            groups: names.iter().map(|name| Arc::new(name.group())).collect(),
        }
    }

    /// Returns tests of one run, under the names that its own files give them.
    pub fn of_run(
        catalog: &RenamedCatalog,
        run: &Results,
        ids: impl IntoIterator<Item = RenamedId>,
    ) -> Self {
        let mut tests = Vec::new();
        for id in ids {
            let presence = presence_in(run, id, catalog);
            for name in catalog.as_written(id, run) {
                tests.push(RerunTest { name, presence });
            }
        }
        let groups = catalog.stored.groups().iter().cloned().collect();
        Self { tests, groups }
    }

    /// Adds the tests of another run.
    pub fn append(&mut self, other: Self) {
        self.tests.extend(other.tests);
        self.groups.extend(other.groups);
    }

    /// Returns the tests that none of the runs has, in any config.
    pub fn absent(&self) -> Vec<TestName> {
        fn without_config(test: &TestName) -> (&str, &str, &str) {
            (&test.suite, &test.class, &test.name)
        }

        let mut present = HashSet::default();
        let mut absent = Vec::new();
        for test in &self.tests {
            if test.presence == Presence::Absent {
                absent.push(&test.name);
            } else {
                present.insert(without_config(&test.name));
            }
        }
        absent.retain(|name| !present.contains(&without_config(name)));
        absent.into_iter().cloned().collect()
    }
}

/// Where renames make one test of several, the one that is hardest to run decides.
fn presence_in(run: &Results, test: RenamedId, catalog: &RenamedCatalog) -> Presence {
    if run.parts().is_empty() {
        return Presence::Unknown;
    }

    let mut presence = Presence::Absent;
    for id in catalog.stored_ids(test) {
        let outcome = run.get(id);
        match outcome.status {
            Status::Missed => {}
            Status::Skipped if outcome.cause == Some(Cause::Disabled) => return Presence::Disabled,
            Status::Skipped => presence = Presence::Skipped,
            _ if presence == Presence::Absent => presence = Presence::Ran,
            _ => {}
        }
    }
    presence
}
