//! Chooses which points of a long line to draw, so that it keeps its shape.

use std::collections::BTreeSet;

use itertools::Itertools;
use time::{Duration, OffsetDateTime};

/// For each time, whether an unusually long pause came before it. A line is not drawn across one.
pub fn after_pauses(times: &[OffsetDateTime]) -> Vec<bool> {
    let pauses = times.windows(2).map(|two| two[1] - two[0]).collect_vec();
    let usual = pauses
        .iter()
        .filter(|pause| pause.is_positive())
        .sorted()
        .collect_vec();
    let longest = usual
        .get(usual.len().saturating_sub(1) / 2)
        .map_or(Duration::MAX, |usual| Duration::WEEK.max(**usual * 4_i32));
    times
        .first()
        .map(|_| false)
        .into_iter()
        .chain(pauses.iter().map(|pause| *pause > longest))
        .collect()
}

/// The indexes of about `most` values, in order: those `needed`, the newest few, an even spread, and then always the
/// one that lies farthest from the line so far. That keeps every peak and dip, and both sides of every step.
pub fn kept(values: &[f64], needed: impl IntoIterator<Item = usize>, most: usize) -> Vec<usize> {
    if values.len() <= most {
        return (0..values.len()).collect();
    }
    let spread = (0..values.len()).step_by(values.len().div_ceil(most / 4 + 1));
    let mut kept: BTreeSet<_> = needed
        .into_iter()
        .chain(spread)
        .chain(values.len() - most / 4 - 1..values.len())
        .collect();
    let farthest = |(from, to): (usize, usize)| {
        let slope = (values[to] - values[from]) / (to - from) as f64;
        let distances = (from + 1..to).map(|at| {
            (
                (values[at] - values[from] - slope * (at - from) as f64).abs(),
                at,
            )
        });
        distances
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(distance, at)| (distance, [from, at, to]))
    };
    let mut stretches = kept
        .iter()
        .copied()
        .tuple_windows()
        .filter_map(farthest)
        .collect_vec();
    for _ in 0..most / 2 {
        let Some(worst) = stretches.iter().position_max_by(|a, b| a.0.total_cmp(&b.0)) else {
            break;
        };
        let (_, [from, at, to]) = stretches.swap_remove(worst);
        kept.insert(at);
        stretches.extend([(from, at), (at, to)].into_iter().filter_map(farthest));
    }
    kept.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dip_of_one_night_and_the_day_of_a_break_are_kept_wherever_they_fall() {
        for day in 100..130 {
            let value = |at: usize| if at == day { 55.0 } else if at >= 500 + day { 80.0 } else { 95.0 } + (at % 7) as f64 / 10.0;
            let kept = kept(&(0..1000).map(value).collect_vec(), [], 20);
            assert!(
                [day, 499 + day, 500 + day, 0, 999]
                    .iter()
                    .all(|at| kept.contains(at))
                    && kept.len() <= 22,
                "{kept:?}"
            );
        }
    }

    #[test]
    fn a_pause_is_long_by_the_lines_own_rhythm() {
        let breaks = |days: &[i64]| {
            after_pauses(
                &days
                    .iter()
                    .map(|day| OffsetDateTime::UNIX_EPOCH + Duration::days(*day))
                    .collect_vec(),
            )
        };
        assert_eq!(
            breaks(&[1, 2, 5, 6, 55]),
            [false, false, false, false, true]
        );
        assert_eq!(breaks(&[1, 31, 61]), [false; 3]);
        assert_eq!(breaks(&[]), [false; 0]);
    }
}
