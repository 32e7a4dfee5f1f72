//! Checks Bazel's test logs against what it said of each target. A tree keeps the files of earlier builds.

use std::collections::{BTreeMap, BTreeSet};

use crate::formats::results::Cases;
use crate::parity::display::first_few;
use crate::parity::{Cause, Status};

#[derive(Default)]
pub struct BazelTargets {
    targets: BTreeMap<String, Target>,
    /// Some file lists all the targets of its build.
    has_a_list: bool,
    stale: BTreeSet<String>,
}

#[derive(Default)]
struct Target {
    is_mentioned: bool,
    ran: bool,
    passed: bool,
    failed: bool,
    has_report: bool,
    has_cases: bool,
    has_failed_case: bool,
}

impl Target {
    fn learn_case(&mut self, status: Status) {
        self.has_cases = true;
        self.has_failed_case |= status.is_failure();
    }
}

impl BazelTargets {
    /// From build events or a console log.
    pub fn learn_verdicts(&mut self, cases: &Cases) {
        self.has_a_list |= cases.needed.is_empty() && cases.incomplete.is_none();
        for label in &cases.skipped_targets {
            self.targets.entry(label.clone()).or_default().is_mentioned = true;
        }
        for case in &cases.cases {
            let target = self
                .targets
                .entry(cases.parents[case.parent].module.clone())
                .or_default();
            let outcome = case.outcome;
            if !outcome.stand_in {
                target.learn_case(outcome.status);
                continue;
            }
            target.is_mentioned = true;
            target.ran |= outcome.status != Status::Skipped && outcome.cause != Some(Cause::Build);
            target.passed |= outcome.passed();
            target.failed |= outcome.status.is_failure();
        }
    }

    /// True if the target did not run, so that its files are from an earlier build.
    pub fn is_stale(&self, label: &str) -> bool {
        self.targets
            .get(label)
            .is_some_and(|target| target.is_mentioned && !target.ran)
    }

    /// Takes note of a file in the target's folder. False if it must not count.
    pub fn admits(&mut self, label: &str, cases: &Cases) -> bool {
        if self.is_stale(label) {
            self.stale.insert(label.to_owned());
            return false;
        }
        let target = self.targets.entry(label.to_owned()).or_default();
        target.has_report = true;
        cases
            .cases
            .iter()
            .filter(|case| !case.outcome.stand_in)
            .for_each(|case| target.learn_case(case.outcome.status));
        true
    }

    /// How many targets have a report, or a reason to have none.
    pub fn accounted_for(&self) -> usize {
        self.targets
            .values()
            .filter(|target| target.has_report || target.is_mentioned && !target.ran)
            .count()
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let labels = |fits: &dyn Fn(&Target) -> bool| {
            first_few(
                self.targets
                    .iter()
                    .filter(|(_, target)| fits(target))
                    .map(|(label, _)| label),
                5,
            )
        };
        let warnings = [
            (
                first_few(&self.stale, 5),
                "did not build or run, so the reports of an earlier build were left out",
            ),
            (
                labels(&|target| self.has_a_list && target.has_report && !target.is_mentioned),
                "counted, though not in this build; the reports may be stale, so clear bazel-testlogs before a run",
            ),
            (
                labels(&|target| {
                    target.failed && !target.passed && target.has_cases && !target.has_failed_case
                }),
                "failed, though no test case did, as after a leak check or a crash at exit",
            ),
        ];
        warnings
            .into_iter()
            .filter(|(labels, _)| !labels.is_empty())
            .map(|(labels, what)| format!("{labels}: {what}"))
    }
}
