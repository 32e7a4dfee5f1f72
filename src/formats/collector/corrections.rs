//! What one file of an upload changes in another file of the same run.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::identity::Resolved;
use crate::formats::input::EntryPath;
use crate::formats::results::{self, Cases, Format};
use crate::formats::text::checksum;
use crate::parity::{PartKey, Status, StoredId};

/// CTest's log rounds times to hundredths of a second.
const ROUNDING_MILLIS: u32 = 10;

#[derive(Default)]
pub struct Corrections {
    /// The folders that hold deqp-runner's `results.csv`.
    deqp_folders: HashSet<String>,
    /// The tests in CTest's XML by the checksums of their names, each with its time if it was skipped.
    ctest: HashMap<u32, Option<u32>>,
    lit: BTreeMap<PartKey, Lit>,
}

/// The results that lit's XML cannot spell, and whether a file has named them all.
#[derive(Default)]
struct Lit {
    statuses: HashMap<StoredId, Status>,
    shows_xfails: bool,
}

fn folder(path: &EntryPath) -> &str {
    path.whole.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// True if what the file counts for depends on the other files.
pub fn must_wait(cases: &Cases) -> bool {
    matches!(
        cases.format,
        Format::CtestLog | Format::BazelLog | Format::BazelEvents | Format::LitXml
    ) || cases.format == Format::Deqp && !cases.needed.is_empty()
}

impl Corrections {
    pub fn learn(&mut self, path: &EntryPath, cases: &Cases) {
        match cases.format {
            Format::Deqp if cases.needed.is_empty() => {
                _ = self.deqp_folders.insert(folder(path).to_owned())
            }
            Format::CtestJunit | Format::CtestXml => {
                self.ctest.extend(cases.cases.iter().map(|case| {
                    (
                        checksum(cases.name(case)),
                        (case.outcome.status == Status::Skipped).then_some(case.outcome.millis),
                    )
                }))
            }
            _ => {}
        }
    }

    /// True for a file that says nothing more than the report beside it.
    pub fn repeats(&self, path: &EntryPath, cases: &Cases) -> bool {
        cases.format == Format::Deqp && self.deqp_folders.contains(folder(path))
    }

    pub fn apply(&self, cases: &mut Cases) {
        if cases.format == Format::CtestLog {
            results::choose_programs_or_cases(cases, |name| {
                self.ctest.contains_key(&checksum(name))
            });
            self.discard_false_passes(cases);
        }
    }

    /// Only the XML has the output of a test that passed, which may show that it tested nothing.
    fn discard_false_passes(&self, log: &mut Cases) {
        for entry in 0..if self.ctest.is_empty() {
            0
        } else {
            log.cases.len()
        } {
            let case = &log.cases[entry];
            let skipped_in = self.ctest.get(&checksum(log.name(case))).copied().flatten();
            if case.outcome.passed()
                && skipped_in
                    .is_some_and(|millis| millis.abs_diff(case.outcome.millis) <= ROUNDING_MILLIS)
            {
                log.discard(entry);
            }
        }
    }

    /// Learns from lit's JSON and console, and corrects its XML, which is added after them.
    pub fn apply_to_lit(&mut self, key: &PartKey, cases: &mut Cases, resolved: &mut [Resolved]) {
        if !matches!(
            cases.format,
            Format::LitXml | Format::LitJson | Format::LitLog
        ) {
            return;
        }
        let lit = self.lit.entry(key.clone()).or_default();
        if cases.format != Format::LitXml {
            lit.shows_xfails |= cases.needed.is_empty();
            let statuses = resolved.iter().map(|one| (one.test, one.outcome.status));
            return lit.statuses.extend(
                statuses.filter(|(_, status)| matches!(status, Status::Xfailed | Status::Error)),
            );
        }
        for Resolved { test, outcome, .. } in resolved {
            if let (Status::Passed, Some(&status @ Status::Xfailed))
            | (Status::Failed, Some(&status @ Status::Error)) =
                (outcome.status, lit.statuses.get(test))
            {
                outcome.status = status;
            }
        }
        if !lit.shows_xfails {
            cases.warn("lit's XML writes an expected failure (XFAIL) as a pass; upload the JSON of `lit -o` too");
        }
    }
}
