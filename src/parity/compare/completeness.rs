//! Reasons to distrust a comparison of two runs.

use crate::parity::display::{plural, thousands};
use crate::parity::{Matrix, Scores, Status};

/// A warning about some kind of test needs more than this many of them.
const WARNING_THRESHOLD: u32 = 50;

/// The side that a run takes in a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Baseline,
    Target,
}

/// Describes each config that only one side has, which makes the comparison incomplete.
///
/// `is_accepted` is true for a side that an editor has accepted. Such a side may lack configs.
pub fn one_sided_configs(scores: &Scores, is_accepted: impl Fn(Role) -> bool) -> Vec<String> {
    let mut reasons = Vec::new();
    for (config, tally) in &scores.configs {
        if tally.counted.tests() == 0 {
            continue;
        }

        let on_target = tally.counted.present_on_target() + tally.excluded.present_on_target();
        if on_target == 0 && !is_accepted(Role::Target) {
            reasons.push(format!(
                "the target lacks config {config}, which the baseline has"
            ));
        }

        let on_baseline =
            tally.counted.present_on_baseline() + tally.excluded.present_on_baseline();
        if on_baseline == 0 && !is_accepted(Role::Baseline) {
            reasons.push(format!(
                "the baseline lacks config {config}, which the target has"
            ));
        }
    }

    if scores.configs.is_empty() && !scores.not_compared.is_empty() {
        let configs = scores.not_compared.join(", ");
        reasons.push(format!(
            "the rules' `configs` name none of these runs' ({configs})"
        ));
    }
    reasons
}

/// Describes what looks wrong with a comparison, but does not make it incomplete.
pub fn warnings(scores: &Scores) -> Vec<String> {
    let matrix = scores.total().counted;
    let mut warnings = Vec::new();
    warnings.extend(broken_baseline_warning(&matrix));
    warnings.extend(few_shared_tests_warning(&matrix));
    if warnings.is_empty() {
        warnings.extend(missing_tests_warning(&matrix));
    }

    if scores.collisions > 0 {
        let count = plural(scores.collisions, "name");
        warnings.push(format!(
            "renames fold several tests into {count}; the worst status was kept"
        ));
    }
    warnings
}

/// Warns if the baseline skips or fails most of the shared tests that the target passes.
fn broken_baseline_warning(matrix: &Matrix) -> Option<String> {
    let absent_on_baseline = matrix.get(Status::Missed, Status::Passed);
    let skipped_or_failed = matrix.passed_only_on_target() - absent_on_baseline;
    if skipped_or_failed <= WARNING_THRESHOLD || skipped_or_failed <= matrix.passed_on_both() {
        return None;
    }
    Some(format!(
        "the baseline skips or fails {} tests that the target passes, and passes only {}; \
         did it lose its device?",
        thousands(skipped_or_failed),
        thousands(matrix.passed_on_baseline())
    ))
}

/// Warns if the two sides share under half of the smaller side's tests.
fn few_shared_tests_warning(matrix: &Matrix) -> Option<String> {
    let shared = matrix.present_on_both();
    let smaller_side = matrix.present_on_baseline().min(matrix.present_on_target());
    // An entry for a failed import has no counterpart, and explains the absent tests itself.
    let target_errors = matrix.get(Status::Missed, Status::Error);
    let has_only_errors = target_errors == matrix.present_on_target();
    if shared * 2 >= smaller_side || has_only_errors {
        return None;
    }
    Some(format!(
        "the two sides share only {} of {} tests; \
         was the wrong job read, or do names differ between backends?",
        thousands(shared),
        thousands(matrix.present_on_baseline())
    ))
}

/// Warns if the target lacks over half of the tests that pass on the baseline.
fn missing_tests_warning(matrix: &Matrix) -> Option<String> {
    let absent = matrix.gaps_that_are(Status::Missed);
    if absent <= WARNING_THRESHOLD || absent * 2 <= matrix.passed_on_baseline() {
        return None;
    }
    Some(format!(
        "the target lacks {} of the baseline's {} passing tests; have all of its jobs uploaded?",
        thousands(absent),
        thousands(matrix.passed_on_baseline())
    ))
}
