//! unittest's subtests. Once one of them does not pass, its test has no entry, and would look absent.

use foldhash::HashMap;
use regex::regex;

use super::entry::Entry;
use crate::formats::IndexMap;
use crate::formats::results::{Cases, Result, Verdict};
use crate::parity::Status;

/// By parent and name of the test: its worst subtest.
#[derive(Default)]
pub struct Subtests(IndexMap<(usize, String), Verdict>);

impl Subtests {
    /// Gives the verdict back if the entry is a test in its own right.
    pub fn take(
        &mut self,
        cases: &mut Cases,
        parent: usize,
        entry: &Entry,
        verdict: Verdict,
    ) -> Result<Option<Verdict>> {
        let Some(test) = test_of(entry, verdict.status) else {
            return Ok(Some(verdict));
        };
        cases.charge_text(entry.name.len() + verdict.message.len() + verdict.detail.len())?;
        // absltest lists passing subtests too, so they are tests on both sides, and keep their own time.
        let stays = is_from_absltest(entry);
        let worst = self.0.entry((parent, test.to_owned())).or_default();
        let millis = if stays {
            0
        } else {
            worst.millis.saturating_add(verdict.millis)
        };
        if verdict.status.severity() > worst.status.severity() {
            *worst = Verdict {
                detail: format!("{}\n{}", entry.name, verdict.detail),
                ..verdict.clone()
            };
        }
        worst.millis = millis;
        Ok(stays.then_some(verdict))
    }

    pub fn add_to(self, cases: &mut Cases) -> Result {
        if self.0.is_empty() {
            return Ok(());
        }
        // A test that goes on to fail or skip by itself does have an entry.
        let own_entries: Vec<_> = {
            let by_name: HashMap<_, _> = cases
                .cases
                .iter()
                .enumerate()
                .map(|(at, case)| ((case.parent, cases.name(case)), at))
                .collect();
            self.0
                .keys()
                .map(|(parent, name)| by_name.get(&(*parent, name.as_str())).copied())
                .collect()
        };
        for (((parent, name), verdict), own) in self.0.into_iter().zip(own_entries) {
            if own.is_none_or(|own| {
                verdict.status.severity() > cases.cases[own].outcome.status.severity()
            }) {
                cases.add(parent, &name, verdict)?;
                own.into_iter().for_each(|own| cases.replace_with_last(own));
            }
        }
        Ok(())
    }
}

fn is_from_absltest(entry: &Entry) -> bool {
    !entry.result.is_empty()
}

/// `test_a` of `test_a (i=1)`, `test_a [message]` and `test_a (<subtest>)`.
fn test_of(entry: &Entry, status: Status) -> Option<&str> {
    // Both of unittest's reporters date their entries, and other runners with such names do not.
    if status == Status::Passed || !entry.is_dated {
        return None;
    }
    let (test, rest) = entry
        .name
        .split_once(' ')
        .filter(|(test, _)| test.starts_with("test"))?;
    // absltest numbers the parameter sets of a test, and spells them the same way: `test_a0 (i=1)`.
    let may_be_parameters =
        is_from_absltest(entry) && test.ends_with(|last: char| last.is_ascii_digit());
    let is_subtest = regex!(r"^(?:\[|\(<subtest>\))").is_match(rest);
    (is_subtest || !may_be_parameters && regex!(r"^\(\w+=").is_match(rest)).then_some(test)
}
