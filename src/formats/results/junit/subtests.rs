//! unittest's subtests.
//!
//! Once a subtest does not pass, its test gets no entry of its own, and would look absent. So the
//! test is given the verdict of its worst subtest.

use foldhash::HashMap;
use regex::regex;

use super::entry::Entry;
use crate::formats::IndexMap;
use crate::formats::results::{Cases, Result, Verdict, python};
use crate::parity::Status;

#[derive(Default)]
pub struct Subtests {
    /// The worst subtest of each test, by the test's parent and name.
    worst: IndexMap<(usize, String), Verdict>,
}

impl Subtests {
    /// Takes an entry that is a subtest of `test`.
    pub fn add(
        &mut self,
        cases: &mut Cases,
        parent: usize,
        test: &str,
        entry: &Entry,
        verdict: Verdict,
    ) -> Result {
        cases.charge_text(entry.name.len() + verdict.message.len() + verdict.detail.len())?;
        let worst = self.worst.entry((parent, test.to_owned())).or_default();
        let total_millis = worst.millis.saturating_add(verdict.millis);
        if verdict.status.severity() > worst.status.severity() {
            let detail = format!("{}\n{}", entry.name, verdict.detail);
            *worst = verdict.clone().with_detail(detail);
        }

        if is_from_absltest(entry) {
            // absltest lists passing subtests too, so each is a test on both sides of a
            // comparison, and keeps its own time.
            worst.millis = 0;
            return python::add(cases, parent, &entry.name, verdict);
        }
        worst.millis = total_millis;
        Ok(())
    }

    /// Adds the tests, once the whole file has been read.
    pub fn add_to(self, cases: &mut Cases) -> Result {
        if self.worst.is_empty() {
            return Ok(());
        }
        let own_entries = self.find_own_entries(cases);
        for (((parent, name), verdict), own_entry) in self.worst.into_iter().zip(own_entries) {
            let Some(own_entry) = own_entry else {
                cases.add(parent, &name, verdict)?;
                continue;
            };
            let own_status = cases.cases[own_entry].outcome.status;
            if verdict.status.severity() > own_status.severity() {
                cases.add(parent, &name, verdict)?;
                cases.replace_with_last(own_entry);
            }
        }
        Ok(())
    }

    /// Returns the index of each test's own entry. A test has one if it went on to fail or to
    /// skip outside its subtests.
    fn find_own_entries(&self, cases: &Cases) -> Vec<Option<usize>> {
        let mut entries_by_test = HashMap::default();
        for (index, case) in cases.cases.iter().enumerate() {
            entries_by_test.insert((case.parent, cases.name(case)), index);
        }
        self.worst
            .keys()
            .map(|(parent, name)| entries_by_test.get(&(*parent, name.as_str())).copied())
            .collect()
    }
}

fn is_from_absltest(entry: &Entry) -> bool {
    !entry.result.is_empty()
}

/// Returns the test's name, if the entry is a subtest that did not pass. That is `test_a` for
/// `test_a (i=1)`, `test_a [message]` and `test_a (<subtest>)`.
pub fn test_of(entry: &Entry, status: Status) -> Option<&str> {
    // Both of unittest's reporters date their entries, and other runners with such names do not.
    if status == Status::Passed || !entry.has_timestamp {
        return None;
    }
    let (test, description) = entry.name.split_once(' ')?;
    if !test.starts_with("test") {
        return None;
    }
    if description.starts_with('[') || description.starts_with("(<subtest>)") {
        return Some(test);
    }

    // absltest numbers the parameter sets of a test, and spells them the same way: `test_a0 (i=1)`.
    let is_numbered = test.ends_with(|last: char| last.is_ascii_digit());
    if is_numbered && is_from_absltest(entry) {
        return None;
    }
    regex!(r"^\(\w+=").is_match(description).then_some(test)
}
