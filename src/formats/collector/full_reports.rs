//! Finds out whether a file that leaves tests unnamed has a report beside it that names them.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;

use super::identity::Resolved;
use crate::formats::results::{Cases, Format, FullReport};
use crate::parity::{Cause, PartKey, StoredId};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Runner {
    Pytest,
    Lit,
    Other,
}

#[derive(Default)]
pub struct FullReports {
    /// For each googletest report: how many tests ran, alone and with each of its classes.
    googletest: HashSet<(u64, Option<String>)>,
    /// The most targets in one file of build events.
    bazel_targets: u64,
    /// A tree of test logs has a report for each target that ran.
    pub targets_in_tree: u64,
    by_runner: BTreeMap<(PartKey, Runner), Files>,
}

/// One runner's files in one part.
#[derive(Default)]
struct Files {
    /// The tests of the full reports, once for each report.
    reported: Vec<StoredId>,
    others: Vec<Other>,
}

struct Other {
    file: usize,
    named: Vec<StoredId>,
    needed: Vec<(FullReport, String)>,
}

impl FullReports {
    /// `file` is the caller's number for it.
    pub fn add(&mut self, key: &PartKey, file: usize, cases: &mut Cases, resolved: &[Resolved]) {
        use Format::*;
        match cases.format {
            GoogletestXml | GoogletestJson => {
                let is_test = |cause| !matches!(cause, Some(Cause::Disabled | Cause::Setup));
                let ran = cases
                    .cases
                    .iter()
                    .filter(|case| is_test(case.outcome.cause))
                    .count() as u64;
                let classes = cases
                    .parents
                    .iter()
                    .map(|parent| Some(parent.class.clone()));
                self.googletest
                    .extend(classes.chain([None]).map(|class| (ran, class)));
            }
            BazelEvents if cases.incomplete.is_none() => {
                self.bazel_targets = self
                    .bazel_targets
                    .max((cases.cases.len() + cases.skipped_targets.len()) as u64);
            }
            _ => {}
        }
        let runner = match cases.format {
            Junit | Pytest | PytestJson | PytestReportlog | PytestLog => Runner::Pytest,
            LitXml | LitJson | LitLog => Runner::Lit,
            _ if cases.needed.is_empty() => return,
            _ => Runner::Other,
        };
        let files = self.by_runner.entry((key.clone(), runner)).or_default();
        let tests = resolved.iter().map(|one| one.test);
        if matches!(cases.format, PytestLog | LitLog) || !cases.needed.is_empty() {
            files.others.push(Other {
                file,
                named: tests.collect(),
                needed: std::mem::take(&mut cases.needed),
            });
        } else {
            files.reported.extend(tests);
        }
    }

    /// Each file whose report is absent, with its part and its problem.
    pub fn lacking(&self) -> Vec<(&PartKey, usize, &str)> {
        let mut lacking = Vec::new();
        for ((key, _), files) in &self.by_runner {
            let has_reports_for = files.covered();
            for other in &files.others {
                let is_there = |report: &FullReport| match report {
                    FullReport::Tests { .. } => has_reports_for(other),
                    FullReport::Googletest { tests, class } => {
                        self.googletest.contains(&(*tests, class.clone()))
                    }
                    FullReport::Bazel { targets } => {
                        self.bazel_targets.max(self.targets_in_tree) >= *targets
                    }
                    FullReport::BazelEvents { targets } => self.bazel_targets >= *targets,
                    FullReport::Deqp => false,
                };
                let absent = other.needed.iter().find(|(report, _)| !is_there(report));
                lacking.extend(absent.map(|(_, problem)| (key, other.file, problem.as_str())));
            }
        }
        lacking
    }
}

impl Files {
    /// The reports make up for a file if they share a test with it, and have as many further tests as are unnamed.
    fn covered(&self) -> impl Fn(&Other) -> bool + use<> {
        let session = |(report, _): &(FullReport, String)| match *report {
            FullReport::Tests { at_least, millis } => Some((at_least, millis)),
            _ => None,
        };
        let sessions: BTreeSet<_> = self
            .others
            .iter()
            .flat_map(|other| &other.needed)
            .filter_map(session)
            .collect();
        let reported: HashSet<_> = self
            .reported
            .iter()
            .filter(|_| !sessions.is_empty())
            .collect();
        let named = self.others.iter().flat_map(|other| &other.named);
        let shared: HashSet<_> = named
            .filter(|test| reported.contains(test))
            .copied()
            .collect();
        let unnamed = sessions
            .iter()
            .map(|(tests, _)| *tests)
            .fold(0, u64::saturating_add);
        let are_enough = (reported.len() - shared.len()) as u64 >= unnamed;
        move |Other { named, .. }| {
            are_enough && (named.is_empty() || named.iter().any(|test| shared.contains(test)))
        }
    }
}
