//! Overrules those of a target's passes that stand for less than the baseline's.
//!
//! A run alone cannot show these, since it takes the baseline to know what a pass should cover.

use crate::parity::{Results, TestId};

/// Returns the target's results without its doubtful passes. Both sides must be renamed alike.
///
/// - A test that renames made of several is missed if the target has fewer of them.
/// - A test that one job passes and another skips is skipped, unless the baseline's jobs do so too.
///
/// `is_folded` is false for a test whose several names are only old spellings of one name.
pub fn overrule_passes<Id: TestId>(
    baseline: &Results<Id>,
    target: Results<Id>,
    is_folded: impl Fn(Id) -> bool,
) -> Results<Id> {
    // A release's copy was overruled when it was made, by the rules of that day.
    if target.is_frozen() {
        return target;
    }

    let mut missed = Vec::new();
    for test in baseline.folded_tests() {
        let has_fewer = target.times_reported(test) < baseline.times_reported(test);
        if has_fewer && target.get(test).passed() && is_folded(test) {
            missed.push(test);
        }
    }

    let mut skipped = Vec::new();
    for test in target.skipped_by_another_job() {
        if target.get(test).passed() && !baseline.is_skipped_by_another_job(test) {
            skipped.push(test);
        }
    }

    target.overruled(&missed, &skipped)
}
