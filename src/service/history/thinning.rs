//! Chooses the points of a long trend that a chart draws.

use itertools::Itertools;

use crate::parity::history::thinning;
use crate::parity::history::trend_line::Point;

/// Incomplete points are drawn off the line, and there is at most one for this many on it.
const POINTS_PER_INCOMPLETE_POINT: usize = 4;

/// A point that is drawn.
pub(super) struct KeptPoint {
    /// Its position among all the points.
    pub index: usize,
    /// An unusually long time lies between it and the last complete point.
    pub follows_pause: bool,
}

/// Keeps every point.
pub(super) fn keep_all(points: &[&Point]) -> Vec<KeptPoint> {
    let mut pauses = after_pauses(points).into_iter();
    let mut kept = Vec::with_capacity(points.len());
    for (index, point) in points.iter().enumerate() {
        kept.push(KeptPoint {
            index,
            follows_pause: point.complete && pauses.next() == Some(true),
        });
    }
    kept
}

/// Keeps about `limit` points, oldest first, so that the line of `value` keeps its shape.
pub(super) fn keep_about(
    limit: usize,
    points: &[&Point],
    value: impl Fn(&Point) -> f64,
) -> Vec<KeptPoint> {
    let (complete, incomplete): (Vec<_>, Vec<_>) =
        (0..points.len()).partition(|&index| points[index].complete);

    // `pauses`, `values` and each `place` refer to the complete points only.
    let pauses = after_pauses(points);
    let values: Vec<_> = complete.iter().map(|&index| value(points[index])).collect();
    let beside_pauses = pauses
        .iter()
        .positions(|&follows_pause| follows_pause)
        .flat_map(|place| [place - 1, place]);

    let mut kept = Vec::new();
    for place in thinning::points_to_keep(&values, beside_pauses, limit) {
        kept.push(KeptPoint {
            index: complete[place],
            follows_pause: pauses[place],
        });
    }

    let incomplete_limit = limit / POINTS_PER_INCOMPLETE_POINT;
    let stride = incomplete.len().div_ceil(incomplete_limit).max(1);
    for &index in incomplete.iter().rev().step_by(stride) {
        kept.push(KeptPoint {
            index,
            follows_pause: false,
        });
    }

    kept.sort_by_key(|point| point.index);
    kept
}

/// Returns, for each complete point, whether it follows a pause.
fn after_pauses(points: &[&Point]) -> Vec<bool> {
    let complete = points.iter().filter(|point| point.complete);
    let times: Vec<_> = complete.map(|point| point.pairing.target.time).collect();
    thinning::after_pauses(&times)
}
