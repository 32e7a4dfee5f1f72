//! Decides whether a run may pass.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::display::plural;
use super::ledger::message_pattern::Source;
use super::{Explained, ExplainedGap, Pairing, RenamedId, Run, Tally, Timeline};

#[derive(Clone, Copy)]
pub struct Thresholds {
    pub min_parity: Option<f64>,
    pub allow_unexplained: bool,
}

/// Each list has its failures first.
#[derive(Default)]
pub struct Verdict<'a> {
    /// Empty if the run passes.
    pub objections: Vec<String>,
    pub new_unexplained: Vec<&'a ExplainedGap>,
    pub new_explained: Vec<&'a ExplainedGap>,
    pub expired: Vec<&'a ExplainedGap>,
    pub regressions: Vec<&'a ExplainedGap>,
}

/// `is_regression` is true for the tests that a strict gate refuses, whatever explains them.
pub fn judge<'a>(
    incomplete_because: &[String],
    total: &Tally,
    all: &'a Explained,
    is_new: impl Fn(RenamedId) -> bool,
    is_regression: impl Fn(RenamedId) -> bool,
    thresholds: Thresholds,
) -> Verdict<'a> {
    // The gaps of an incomplete run are mostly tests that have not arrived, so they are not listed.
    if !incomplete_because.is_empty() {
        let objections = incomplete_because
            .iter()
            .map(|reason| format!("Incomplete: {reason}"))
            .collect();
        return Verdict {
            objections,
            ..Verdict::default()
        };
    }
    let gaps = |is_wanted: &dyn Fn(&ExplainedGap) -> bool| {
        all.gaps
            .iter()
            .filter(|gap| is_wanted(gap))
            .sorted_by_key(|gap| !gap.status.is_failure())
            .collect_vec()
    };
    // Putting a test on a skip list is how gaps get forgotten, so a list does not satisfy the gate.
    let is_explained =
        |gap: &ExplainedGap| matches!(all.why(gap).source, Source::Rule | Source::Triage);
    let new_unexplained =
        gaps(&|gap| is_new(gap.test) && !is_explained(gap) && gap.expired.is_none());
    let new_explained = gaps(&|gap| is_new(gap.test) && is_explained(gap));
    let expired = gaps(&|gap| gap.expired.is_some());
    let regressions = gaps(&|gap| is_regression(gap.test));

    let mut objections = Vec::new();
    if !new_unexplained.is_empty() && !thresholds.allow_unexplained {
        let gaps = plural(new_unexplained.len(), "new gap");
        objections.push(format!(
            "{gaps} that no [[known]] rule or triage note explains"
        ));
    }
    if !regressions.is_empty() {
        let gaps = plural(regressions.len(), "gap");
        objections.push(format!(
            "{gaps} where the reference run passed, which a strict gate does not excuse"
        ));
    }
    if !expired.is_empty() {
        objections.push(format!(
            "{} whose explanation has expired",
            plural(expired.len(), "gap")
        ));
    }
    let matrix = &total.counted;
    let is_empty = matrix.tests() + total.excluded.tests() == 0;
    if matrix.present_on_both() == 0 && (matrix.passed_on_baseline() > 0 || is_empty) {
        objections
            .push("The two sides have no test in common; do their names need a [[rename]]?".into());
    }
    if let Some(least) = thresholds
        .min_parity
        .filter(|least| matrix.parity().is_none_or(|parity| parity < *least))
    {
        let exact = matrix.parity().map_or("n/a".into(), |parity| {
            format!("{:.4}%", (parity * 1e4).floor() / 1e4)
        });
        objections.push(format!("Parity is {exact}, below the minimum of {least}%"));
    }
    Verdict {
        objections,
        new_unexplained,
        new_explained,
        expired,
        regressions,
    }
}

/// The runs that could be the reference, best first: at the merge base, then earlier on the default branch.
/// They are of the run's series, and those that share most labels come first.
pub fn references<'a>(
    timeline: &'a Timeline,
    run: &'a Run,
    base_commit: Option<&String>,
) -> Vec<&'a Arc<Run>> {
    let default = timeline.default_branch.as_str();
    let likeness = |other: &Run| {
        (
            other.tags.labels == run.tags.labels,
            run.labels_shared_with(other),
        )
    };
    let base = base_commit.or(run.tags.base_commit.as_ref());
    let at_base = base
        .into_iter()
        .flat_map(|base| timeline.runs_at(&run.platform, base));
    let at_base = at_base
        .sorted_by_key(|other| Reverse((likeness(other), !other.is_pull_request(), other.order())));
    // Another build of the same commit has the same regressions.
    let on = |branch| {
        timeline
            .runs_on(&run.platform, branch)
            .filter(|other| !other.is_at(&run.commit))
    };
    let earlier_on = |branch| {
        let earlier = on(branch).filter(|other| other.order() < run.order());
        earlier.sorted_by_key(|other| Reverse((other.time, likeness(other), other.order())))
    };
    // A pull request must not pass just because it is older than the whole history, or has labels of its own.
    let later = on(default).filter(|other| other.order() > run.order() && !run.is_on(default));
    let takes_any_series = timeline
        .runs_in(&run.platform, &run.series, default)
        .next()
        .is_none();
    let runs = at_base
        .chain(earlier_on(default))
        .chain(later)
        .chain(earlier_on(timeline.home_branch(run)));
    let runs = runs.filter(|other| other.series == run.series || takes_any_series);
    runs.filter(|other| other.id != run.id && !other.tags.partial)
        .collect()
}

/// True if the gate should wait: the baseline has not run this commit and series yet, but usually does.
pub fn expects_baseline(
    timeline: &Timeline,
    pairing: &Pairing,
    reference: Option<&Pairing>,
) -> bool {
    let Pairing { baseline, target } = pairing;
    let runs_requests = || {
        timeline
            .runs_of(&baseline.platform)
            .iter()
            .any(|run| run.is_pull_request())
    };
    let shared_labels = |pairing: &Pairing| pairing.target.labels_shared_with(&pairing.baseline);
    let is_other_series = |usual: &Pairing| {
        usual.baseline.series != baseline.series && shared_labels(usual) > shared_labels(pairing)
    };
    (!timeline.is_aligned(pairing) || reference.is_some_and(is_other_series))
        && reference.is_none_or(|reference| timeline.is_aligned(reference))
        && (!target.is_pull_request() || runs_requests())
}
