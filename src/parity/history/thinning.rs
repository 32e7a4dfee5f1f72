//! Chooses which points of a long line to draw, so that it keeps its shape.

use std::collections::BTreeSet;

use itertools::Itertools;
use time::{Duration, OffsetDateTime};

/// A pause is unusually long if it is over a week, and over this many times the median pause.
const LONG_PAUSE_FACTOR: i32 = 4;

/// Returns, for each time, whether an unusually long pause came before it.
///
/// A chart does not draw its line across such a pause.
pub fn after_pauses(times: &[OffsetDateTime]) -> Vec<bool> {
    if times.is_empty() {
        return Vec::new();
    }
    let pauses = times
        .iter()
        .tuple_windows()
        .map(|(&earlier, &later)| later - earlier)
        .collect_vec();
    let longest_usual = longest_usual_pause(&pauses);

    // No pause comes before the first time.
    let mut is_after_pause = vec![false];
    is_after_pause.extend(pauses.iter().map(|&pause| pause > longest_usual));
    is_after_pause
}

fn longest_usual_pause(pauses: &[Duration]) -> Duration {
    let sorted = pauses
        .iter()
        .copied()
        .filter(|pause| pause.is_positive())
        .sorted()
        .collect_vec();
    if sorted.is_empty() {
        return Duration::MAX;
    }
    let median = sorted[(sorted.len() - 1) / 2];
    Duration::WEEK.max(median * LONG_PAUSE_FACTOR)
}

/// Chooses about `limit` of the values, besides those `needed`, and returns their indexes in order.
///
/// A quarter are spread evenly, and a quarter are the newest. The other half are added one at a
/// time: always the value that lies farthest from the line through those chosen so far. That keeps
/// every peak and dip, and both sides of every step.
pub fn points_to_keep(
    values: &[f64],
    needed: impl IntoIterator<Item = usize>,
    limit: usize,
) -> Vec<usize> {
    if values.len() <= limit {
        return (0..values.len()).collect();
    }

    let quarter = limit / 4 + 1;
    let mut kept: BTreeSet<_> = needed.into_iter().collect();
    kept.extend((0..values.len()).step_by(values.len().div_ceil(quarter)));
    kept.extend(values.len() - quarter..values.len());

    let mut segments = Vec::new();
    for (&start, &end) in kept.iter().tuple_windows() {
        segments.extend(Segment::new(values, start, end));
    }

    for _ in 0..limit / 2 {
        let errors = segments.iter().map(|segment| segment.error);
        let Some(worst) = errors.position_max_by(f64::total_cmp) else {
            break;
        };
        let segment = segments.swap_remove(worst);
        kept.insert(segment.farthest);
        segments.extend(Segment::new(values, segment.start, segment.farthest));
        segments.extend(Segment::new(values, segment.farthest, segment.end));
    }
    kept.into_iter().collect()
}

/// The straight line between two kept values, which stands in for the values between them.
struct Segment {
    start: usize,
    end: usize,
    /// The index of the value that lies farthest from the line.
    farthest: usize,
    /// How far that value lies from the line.
    error: f64,
}

impl Segment {
    /// Returns None if no value lies between the two indexes.
    fn new(values: &[f64], start: usize, end: usize) -> Option<Self> {
        let slope = (values[end] - values[start]) / (end - start) as f64;
        let error_at = |index: usize| {
            let rise = values[index] - values[start];
            (rise - slope * (index - start) as f64).abs()
        };
        let farthest =
            (start + 1..end).max_by(|&left, &right| error_at(left).total_cmp(&error_at(right)))?;
        Some(Self {
            start,
            end,
            farthest,
            error: error_at(farthest),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a slightly noisy parity that dips for one day, and later drops for good.
    fn parity_on(day: usize, dip_day: usize, drop_day: usize) -> f64 {
        let noise = (day % 7) as f64 / 10.0;
        if day == dip_day {
            55.0 + noise
        } else if day >= drop_day {
            80.0 + noise
        } else {
            95.0 + noise
        }
    }

    #[test]
    fn a_dip_of_one_night_and_the_day_of_a_break_are_kept_wherever_they_fall() {
        for dip_day in 100..130 {
            let drop_day = dip_day + 500;
            let values = (0..1000)
                .map(|day| parity_on(day, dip_day, drop_day))
                .collect_vec();

            let kept = points_to_keep(&values, [], 20);

            for day in [0, dip_day, drop_day - 1, drop_day, 999] {
                assert!(kept.contains(&day), "{day} is not in {kept:?}");
            }
            assert!(kept.len() <= 22, "{kept:?}");
        }
    }

    fn breaks(days: &[i64]) -> Vec<bool> {
        let times = days
            .iter()
            .map(|&day| OffsetDateTime::UNIX_EPOCH + Duration::days(day));
        after_pauses(&times.collect_vec())
    }

    #[test]
    fn a_pause_is_long_by_the_lines_own_rhythm() {
        assert_eq!(
            breaks(&[1, 2, 5, 6, 55]),
            [false, false, false, false, true]
        );
        assert_eq!(breaks(&[1, 31, 61]), [false; 3]);
        assert!(breaks(&[]).is_empty());
    }
}
