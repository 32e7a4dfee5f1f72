//! Checks Bazel's test logs against what its build events or its console say about each target.
//!
//! This is needed because a tree of test logs keeps the files of earlier builds.

use std::collections::BTreeMap;

use crate::formats::results::Cases;
use crate::parity::display::first_few;
use crate::parity::{Cause, Outcome, Status};

const MAX_LABELS_IN_A_WARNING: usize = 5;

#[derive(Default)]
pub struct BazelTargets {
    by_label: BTreeMap<String, Target>,
    /// Some file lists all the targets of its build.
    has_full_list: bool,
    /// A log names all the targets that ran, and not all that failed to build.
    unnamed_did_not_run: bool,
}

#[derive(Default)]
struct Target {
    // What Bazel says about the target as a whole.
    is_in_build: bool,
    ran: bool,
    passed: bool,
    failed: bool,

    // What its reports say.
    has_report: bool,
    has_cases: bool,
    has_failed_case: bool,
}

impl Target {
    fn learn_verdict(&mut self, outcome: Outcome) {
        self.is_in_build = true;
        self.ran |= outcome.status != Status::Skipped && outcome.cause != Some(Cause::Build);
        self.passed |= outcome.passed();
        self.failed |= outcome.status.is_failure();
    }

    fn learn_case(&mut self, status: Status) {
        self.has_cases = true;
        self.has_failed_case |= status.is_failure();
    }

    fn is_stale(&self) -> bool {
        self.is_in_build && !self.ran
    }

    fn has_stale_report(&self) -> bool {
        self.has_report && self.is_stale()
    }

    fn has_report_outside_build(&self) -> bool {
        self.has_report && !self.is_in_build
    }

    fn failed_outside_its_cases(&self) -> bool {
        let always_failed = self.failed && !self.passed;
        always_failed && self.has_cases && !self.has_failed_case
    }
}

impl BazelTargets {
    /// Learns from build events or a console log.
    pub fn learn_verdicts(&mut self, cases: &Cases) {
        self.has_full_list |= cases.needed.is_empty() && cases.incomplete.is_none();
        self.unnamed_did_not_run |= cases.unnamed_targets_did_not_run;
        for label in &cases.skipped_targets {
            self.target(label).is_in_build = true;
        }
        for case in &cases.cases {
            let target = self.target(&cases.parents[case.parent].module);
            if case.outcome.stand_in {
                target.learn_verdict(case.outcome);
            } else {
                target.learn_case(case.outcome.status);
            }
        }
    }

    /// Learns from a file in the target's folder. All verdicts must have been learnt before.
    pub fn learn_report(&mut self, label: &str, cases: &Cases) {
        let unnamed_did_not_run = self.unnamed_did_not_run;
        let target = self.target(label);
        target.has_report = true;
        target.is_in_build |= unnamed_did_not_run;
        if target.is_stale() {
            return;
        }
        for case in &cases.cases {
            if !case.outcome.stand_in {
                target.learn_case(case.outcome.status);
            }
        }
    }

    fn target(&mut self, label: &str) -> &mut Target {
        self.by_label.entry(label.to_owned()).or_default()
    }

    /// Whether the target did not run, so that any files of it are from an earlier build.
    pub fn is_stale(&self, label: &str) -> bool {
        self.by_label.get(label).is_some_and(Target::is_stale)
    }

    /// Returns how many targets have a report, or a reason to have none.
    pub fn accounted_for(&self) -> usize {
        self.by_label
            .values()
            .filter(|target| target.has_report || target.is_stale())
            .count()
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(labels) = self.labels_where(Target::has_stale_report) {
            warnings.push(format!(
                "{labels}: did not build or run, so the reports of an earlier build were left out"
            ));
        }
        if self.has_full_list
            && let Some(labels) = self.labels_where(Target::has_report_outside_build)
        {
            warnings.push(format!(
                "{labels}: counted, though not in this build; \
                 the reports may be stale, so clear bazel-testlogs before a run"
            ));
        }
        if let Some(labels) = self.labels_where(Target::failed_outside_its_cases) {
            warnings.push(format!(
                "{labels}: failed, though no test case did, \
                 as after a leak check or a crash at exit"
            ));
        }
        warnings
    }

    /// Names the first few targets that meet the condition. Returns None if there is none.
    fn labels_where(&self, condition: fn(&Target) -> bool) -> Option<String> {
        let labels = self
            .by_label
            .iter()
            .filter(|(_, target)| condition(target))
            .map(|(label, _)| label);
        let labels = first_few(labels, MAX_LABELS_IN_A_WARNING);
        if labels.is_empty() {
            None
        } else {
            Some(labels)
        }
    }
}
