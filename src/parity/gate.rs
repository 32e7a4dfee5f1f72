//! Decides whether a run passes the gate, and chooses the earlier run to judge it against.

use std::cmp::Reverse;
use std::sync::Arc;

use itertools::Itertools;

use super::display::plural;
use super::ledger::message_pattern::Source;
use super::{Explained, ExplainedGap, Pairing, RenamedId, Run, Tally, Timeline};

/// What the caller of the gate demands of a run.
#[derive(Clone, Copy)]
pub struct Thresholds {
    pub min_parity: Option<f64>,
    pub allow_unexplained: bool,
}

/// The gate's decision. In each list of gaps, the failures come first.
#[derive(Default)]
pub struct Verdict<'a> {
    /// Why the run does not pass. Empty if it passes.
    pub objections: Vec<String>,
    pub new_unexplained: Vec<&'a ExplainedGap>,
    pub new_explained: Vec<&'a ExplainedGap>,
    pub expired: Vec<&'a ExplainedGap>,
    pub regressions: Vec<&'a ExplainedGap>,
}

/// Judges a run by its gaps and its scores.
///
/// `is_regression` is true for the tests that a strict gate refuses, whatever explains them.
pub fn judge<'a>(
    incomplete_because: &[String],
    total: &Tally,
    explained: &'a Explained,
    is_new: impl Fn(RenamedId) -> bool,
    is_regression: impl Fn(RenamedId) -> bool,
    thresholds: Thresholds,
) -> Verdict<'a> {
    let mut verdict = Verdict::default();

    // The gaps of an incomplete run are mostly tests that have not arrived, so they are not listed.
    if !incomplete_because.is_empty() {
        for reason in incomplete_because {
            verdict.objections.push(format!("Incomplete: {reason}"));
        }
        return verdict;
    }

    let failures_first = explained
        .gaps
        .iter()
        .sorted_by_key(|gap| !gap.status.is_failure());
    for gap in failures_first {
        if is_new(gap.test) {
            // A skip list does not satisfy the gate, since that is where gaps get forgotten.
            if matches!(explained.why(gap).source, Source::Rule | Source::Triage) {
                verdict.new_explained.push(gap);
            } else if gap.expired.is_none() {
                verdict.new_unexplained.push(gap);
            }
        }
        if gap.expired.is_some() {
            verdict.expired.push(gap);
        }
        if is_regression(gap.test) {
            verdict.regressions.push(gap);
        }
    }

    verdict.objections = objections_to_gaps(&verdict, thresholds);
    verdict
        .objections
        .extend(objections_to_scores(total, thresholds));
    verdict
}

fn objections_to_gaps(verdict: &Verdict, thresholds: Thresholds) -> Vec<String> {
    let mut objections = Vec::new();
    if !verdict.new_unexplained.is_empty() && !thresholds.allow_unexplained {
        let gaps = plural(verdict.new_unexplained.len(), "new gap");
        objections.push(format!(
            "{gaps} that no [[known]] rule or triage note explains"
        ));
    }
    if !verdict.regressions.is_empty() {
        let gaps = plural(verdict.regressions.len(), "gap");
        objections.push(format!(
            "{gaps} where the reference run passed, which a strict gate does not excuse"
        ));
    }
    if !verdict.expired.is_empty() {
        let gaps = plural(verdict.expired.len(), "gap");
        objections.push(format!("{gaps} whose explanation has expired"));
    }
    objections
}

fn objections_to_scores(total: &Tally, thresholds: Thresholds) -> Vec<String> {
    let mut objections = Vec::new();
    let matrix = &total.counted;

    let has_no_tests = matrix.tests() + total.excluded.tests() == 0;
    if matrix.present_on_both() == 0 && (matrix.passed_on_baseline() > 0 || has_no_tests) {
        let objection = "The two sides have no test in common; do their names need a [[rename]]?";
        objections.push(objection.into());
    }

    if let Some(minimum) = thresholds.min_parity
        && matrix.parity().is_none_or(|parity| parity < minimum)
    {
        let parity = percent_rounded_down(matrix.parity());
        objections.push(format!(
            "Parity is {parity}, below the minimum of {minimum}%"
        ));
    }
    objections
}

/// Formats a parity with four decimals. Rounding up could make it look as high as the minimum.
fn percent_rounded_down(parity: Option<f64>) -> String {
    const FOUR_DECIMALS: f64 = 10_000.0;
    match parity {
        Some(parity) => format!("{:.4}%", (parity * FOUR_DECIMALS).floor() / FOUR_DECIMALS),
        None => "n/a".into(),
    }
}

/// Returns the runs that could be the gate's reference, best first.
///
/// They are whole runs of the same series: those at the merge base, then earlier ones on the
/// default branch, then later ones there, then earlier ones on the run's own branch.
pub fn references<'a>(
    timeline: &'a Timeline,
    run: &'a Run,
    base_commit: Option<&String>,
) -> Vec<&'a Arc<Run>> {
    let default_branch = timeline.default_branch.as_str();
    let mut candidates = Vec::new();

    if let Some(base_commit) = base_commit.or(run.tags.base_commit.as_ref()) {
        candidates.extend(timeline.runs_at(&run.platform, base_commit));
        candidates.sort_by_key(|&candidate| {
            let is_branch_run = !candidate.is_pull_request();
            Reverse((
                LabelMatch::of(run, candidate),
                is_branch_run,
                candidate.order(),
            ))
        });
    }

    candidates.extend(earlier_runs(timeline, run, default_branch));

    // A pull request must not pass just because it is older than the whole history.
    if !run.is_on(default_branch) {
        let later = runs_of_other_commits(timeline, run, default_branch)
            .filter(|candidate| candidate.order() > run.order());
        candidates.extend(later);
    }

    candidates.extend(earlier_runs(timeline, run, timeline.home_branch(run)));

    // Nor must it pass because its labels make a series that the default branch does not have.
    let mut series_runs = timeline.runs_in(&run.platform, &run.series, default_branch);
    if series_runs.next().is_some() {
        candidates.retain(|candidate| candidate.series == run.series);
    }

    candidates.retain(|candidate| candidate.id != run.id && !candidate.tags.partial);
    candidates
}

/// How alike two runs' labels are. The greater value is the closer match.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LabelMatch {
    is_identical: bool,
    shared: usize,
}

impl LabelMatch {
    fn of(run: &Run, candidate: &Run) -> Self {
        Self {
            is_identical: candidate.tags.labels == run.tags.labels,
            shared: run.labels_shared_with(candidate),
        }
    }
}

/// Returns the branch's runs before `run`: newest first, and then by how alike their labels are.
fn earlier_runs<'a>(timeline: &'a Timeline, run: &'a Run, branch: &'a str) -> Vec<&'a Arc<Run>> {
    let mut earlier = runs_of_other_commits(timeline, run, branch)
        .filter(|candidate| candidate.order() < run.order())
        .collect_vec();
    earlier.sort_by_key(|&candidate| {
        Reverse((
            candidate.time,
            LabelMatch::of(run, candidate),
            candidate.order(),
        ))
    });
    earlier
}

/// Returns the platform's runs on the branch, oldest first. Other builds of the run's own commit
/// are left out, since they have the same regressions.
fn runs_of_other_commits<'a>(
    timeline: &'a Timeline,
    run: &'a Run,
    branch: &'a str,
) -> impl Iterator<Item = &'a Arc<Run>> {
    timeline
        .runs_on(&run.platform, branch)
        .filter(|candidate| !candidate.is_at(&run.commit))
}

/// Returns true if the gate should wait, because the baseline has not run this commit and series
/// yet, but usually does. The `reference` comparison shows what is usual.
pub fn expects_baseline(
    timeline: &Timeline,
    pairing: &Pairing,
    reference: Option<&Pairing>,
) -> bool {
    let has_wrong_series = reference.is_some_and(|reference| {
        reference.baseline.series != pairing.baseline.series
            && shared_labels(reference) > shared_labels(pairing)
    });
    if timeline.is_aligned(pairing) && !has_wrong_series {
        return false;
    }

    let usually_runs_the_commit = reference.is_none_or(|reference| timeline.is_aligned(reference));
    if !usually_runs_the_commit {
        return false;
    }

    // Some baselines never run pull requests.
    if pairing.target.is_pull_request() {
        let baseline_runs = timeline.runs_of(&pairing.baseline.platform);
        return baseline_runs.iter().any(|run| run.is_pull_request());
    }
    true
}

fn shared_labels(pairing: &Pairing) -> usize {
    pairing.target.labels_shared_with(&pairing.baseline)
}
