//! Reasons to distrust a comparison of two runs.

use crate::parity::display::{plural, thousands};
use crate::parity::{Matrix, Scores, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    Baseline,
    Target,
}

/// The configs that only one side has. `is_accepted` is true for a side that an editor has accepted.
pub fn one_sided_configs(scores: &Scores, is_accepted: impl Fn(Role) -> bool) -> Vec<String> {
    let mut reasons = Vec::new();
    for (config, tally) in scores
        .configs
        .iter()
        .filter(|(_, tally)| tally.counted.tests() > 0)
    {
        let present = |on: fn(&Matrix) -> u32| on(&tally.counted) + on(&tally.excluded) > 0;
        if !present(Matrix::present_on_target) && !is_accepted(Role::Target) {
            reasons.push(format!(
                "the target lacks config {config}, which the baseline has"
            ));
        }
        if !present(Matrix::present_on_baseline) && !is_accepted(Role::Baseline) {
            reasons.push(format!(
                "the baseline lacks config {config}, which the target has"
            ));
        }
    }
    if scores.configs.is_empty() && !scores.not_compared.is_empty() {
        reasons.push(format!(
            "the rules' `configs` name none of these runs' ({})",
            scores.not_compared.join(", ")
        ));
    }
    reasons
}

/// What looks wrong with a comparison, without making it incomplete.
pub fn warnings(scores: &Scores) -> Vec<String> {
    let matrix = scores.total().counted;
    let mut warnings = Vec::new();
    let only_here = matrix.passed_only_on_target() - matrix.get(Status::Missed, Status::Passed);
    if only_here > 50 && only_here > matrix.passed_on_both() {
        warnings.push(format!(
            "the baseline skips or fails {} tests that the target passes, and passes only {}; did it lose its device?",
            thousands(only_here),
            thousands(matrix.passed_on_baseline())
        ));
    }
    let shared = matrix.present_on_both();
    let smaller = matrix.present_on_baseline().min(matrix.present_on_target());
    if shared * 2 < smaller {
        warnings.push(format!(
            "the two sides share only {} of {} tests; was the wrong job read, or do names differ between backends?",
            thousands(shared),
            thousands(matrix.present_on_baseline())
        ));
    }
    let absent = matrix.gaps_that_are(Status::Missed);
    if warnings.is_empty() && absent > 50 && absent * 2 > matrix.passed_on_baseline() {
        warnings.push(format!(
            "the target lacks {} of the baseline's {} passing tests; have all of its jobs uploaded?",
            thousands(absent),
            thousands(matrix.passed_on_baseline())
        ));
    }
    if scores.collisions > 0 {
        let count = plural(scores.collisions, "name");
        warnings.push(format!(
            "renames fold several tests into {count}; the worst status was kept"
        ));
    }
    warnings
}
